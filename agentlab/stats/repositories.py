"""Tasks from one repository are alike, so they tell less about other repositories than their number suggests."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

FEWEST_REPOSITORIES = 5
# owner__name-123 in SWE-bench, and instance_owner__name-<commit>... in SWE-bench Pro
INSTANCE_ID = r"^(?:instance_)?([\w.-]+?)__([\w.-]+?)-(?:\d+$|[0-9a-f]{40})"
CORRELATION = 0.005  # of two arms' difference within a repository: the median of real submissions to Verified
DOMINATED_DF = 1.5


@dataclass(frozen=True)
class Repositories:
    """The repository of each task, numbered from 0. Variances are CR2, with Imbens and Kolesár's degrees of freedom."""

    numbers: NDArray[np.intp]

    @classmethod
    def of_sizes(cls, sizes: Iterable[int]) -> "Repositories":
        counts = [size for size in sizes if size]
        return cls(np.repeat(np.arange(len(counts)), counts))

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        return np.bincount(self.numbers).astype(float)

    @cached_property
    def df(self) -> float:
        """Where one repository holds most tasks the usual figure is too high, so the worst case stands in."""
        usual = self._df(self.sizes * (1 + CORRELATION * (self.sizes - 1)))
        return usual if usual >= DOMINATED_DF else self._df(self.sizes**2)

    def covariance(self, one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
        """Of the means of two values that each task has."""
        tasks = len(self.numbers)
        sums = [np.bincount(self.numbers, values - values.mean()) for values in (one, other)]
        return float((sums[0] * sums[1] / (1 - self.sizes / tasks)).sum()) / tasks**2

    def standard_error(self, values: NDArray[np.float64]) -> float:
        return float(np.sqrt(self.covariance(values, values)))

    def _df(self, variances: NDArray[np.float64]) -> float:
        """Satterthwaite's, tr(M)² / tr(M²), if the repositories' sums have these variances. M is never built."""
        shares, total = self.sizes / self.sizes.sum(), variances.sum()
        scale = 1 / (1 - shares)
        low_rank = shares * (total * shares - 2 * variances)  # its diagonal; the rest of M is diagonal
        ss, sv, vv = (scale @ product for product in (shares**2, shares * variances, variances**2))
        squares = 2 * ss * vv + 2 * sv**2 + total**2 * ss**2 - 4 * total * ss * sv
        squares += scale**2 @ (variances * (variances + 2 * low_rank))
        return float((scale @ (variances + low_rank)) ** 2 / squares)


def repository_names(trials: "pd.DataFrame") -> "pd.Series[Any]":
    """Indexed by task: its `repo`, or else the one in its id. Missing where there is neither."""
    tasks = trials["task"].drop_duplicates()
    parts = tasks.astype(str).str.extract(INSTANCE_ID)
    names = (parts[0] + "/" + parts[1]).astype(object).set_axis(tasks.to_numpy())
    if "repo" in trials:
        given = trials.loc[trials["repo"].notna() & (trials["repo"] != ""), ["task", "repo"]]
        given = given.drop_duplicates("task")
        names.loc[given["task"].to_numpy()] = given["repo"].astype(str).to_numpy()
    return names


def repositories_of(names: "pd.Series[Any]", tasks: Iterable[Any]) -> Repositories | None:
    """None where these tasks come from too few to speak of others. A task with no repository stands alone."""
    known = names.reindex(list(tasks))
    if known.count() < FEWEST_REPOSITORIES:
        return None
    numbers, distinct = known.str.casefold().factorize()
    if len(distinct) < FEWEST_REPOSITORIES:
        return None
    alone = numbers < 0
    numbers[alone] = len(distinct) + np.arange(alone.sum())
    return Repositories(np.asarray(numbers, dtype=np.intp))
