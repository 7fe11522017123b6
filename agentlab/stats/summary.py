"""Describe each arm."""

from collections.abc import Sequence
from math import ceil, nan
from typing import Any

import numpy as np
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.stats import cautions
from agentlab.stats.design import after_the_stop
from agentlab.stats.intervals import Estimate, amount_interval, median_interval, rate_interval
from agentlab.stats.repositories import repositories_of, repository_names
from agentlab.stats.trials import (
    AMOUNTS,
    METRICS,
    Metric,
    checked,
    enough,
    exclusions,
    from_counts,
    is_synthetic,
    pass_at,
    representative,
    stopped_at_first_pass,
    task_values,
    usual_attempts,
    values,
)

RESOLVED = METRICS["resolved"]


def summarize(
    trials: pd.DataFrame, by: str | Sequence[str] | None = None, *, k: int | None = None
) -> pd.DataFrame:
    """A row per arm, or per arm and value of the `by` columns, with 95% intervals over tasks and their repositories.

    `k` is that of pass@k; by default, the most attempts that every arm has for half of its tasks.
    docs/reference/analysis.md lists the columns, and docs/why/statistics.md the methods.
    """
    keys = _keys(by)
    trials = checked(trials, keys)
    arms = {str(arm): rows for arm, rows in trials.groupby("arm", observed=True, sort=False)}
    if k is not None and (not pd.api.types.is_integer(k) or k < 1):
        raise UserError(f"k must be a whole number of at least 1, not {k!r}.")
    k = int(k or min(filter(None, map(usual_attempts, arms.values())), default=1))
    shared = list(cautions.between_arms(arms))
    watched = [METRICS[name] for name in AMOUNTS if name in trials]  # for rates, `graded` tells
    stopped = {arm: stopped_at_first_pass(rows) for arm, rows in arms.items()}
    own = {arm: list(cautions.within_arm(arm, rows, watched, stopped)) for arm, rows in arms.items()}
    names = repository_names(trials)
    trials.loc[after_the_stop(trials) & (trials["exclusion"] == ""), "exclusion"] = "after the stop"
    records: list[dict[Any, Any]] = []
    for key, rows in trials.groupby(keys, observed=True, sort=False, dropna=False):
        arm = str(key[0])
        figures = _describe(rows, k, stopped[arm], names) | {"warnings": (*own[arm], *shared)}
        if taken := [name for name in keys if name in {*figures, "exclusion"} - {"synthetic"}]:
            raise UserError(
                f"The summary has its own use for the name {taken[0]!r}. Group by a copy of that column: "
                f"summarize(trials.assign(group=trials[{taken[0]!r}]), by='group')."
            )
        records.append(dict(zip(keys, key, strict=True)) | figures)
    cautions.emit(sentence for record in records for sentence in record["warnings"])
    columns = None if records else [*keys, *_describe(trials, k, False, names), "warnings"]
    return pd.DataFrame(records, columns=columns)


def _keys(by: str | Sequence[str] | None) -> list[str]:
    names: list[object] = [] if by is None else [by]
    if pd.api.types.is_list_like(by) and not isinstance(by, pd.Series | None):
        names = list(by)
    if odd := [name for name in names if not isinstance(name, str)]:
        raise UserError(f"by takes names of columns, such as by='language', not {type(odd[0]).__name__}.")
    return list(dict.fromkeys(["arm", *map(str, names)]))


def _describe(trials: pd.DataFrame, k: int, stopped: bool, names: "pd.Series[Any]") -> dict[str, Any]:
    resolved = values(trials, RESOLVED)
    scored = trials["exclusion"] == ""
    record: dict[str, Any] = {
        "tasks": trials["task"][scored].nunique(),
        "trials": len(trials),
        "scored": int(scored.sum()),
        "graded": int(resolved.count()),
        "resolved": int(resolved.sum()) if resolved.count() else nan,
        **rate_of(trials, RESOLVED, stopped, names).columns("pass_at_1"),
        "k": k,
        "tasks_at_k": len(task_values(trials, pass_at(k), stopped)),
        **rate_of(trials, pass_at(k), stopped, names).columns("pass_at_k"),
        **rate_of(trials, pass_at(k, strict=True), stopped, names).columns("strict_pass_at_k"),
        **rate_of(trials, METRICS["score"], stopped, names).columns("score"),
        "wave_sd": nan if stopped or from_counts(trials) else _wave_sd(trials.assign(resolved=resolved)),
    }
    for name in AMOUNTS:
        record |= _amount(trials, METRICS[name], resolved, names)
    return record | {
        "excluded": int((~scored).sum()),
        "exclusions": exclusions(trials),
        "synthetic": is_synthetic(trials),
    }


def rate_of(trials: pd.DataFrame, metric: Metric, stopped: bool, names: "pd.Series[Any]") -> Estimate:
    """One arm's rate with its interval, given the `repository_names` of its tasks."""
    by_task = task_values(trials, metric, stopped)
    known = int(values(trials, metric).count())
    return rate_interval(by_task.to_numpy().astype(np.float64), known, repositories_of(names, by_task.index))


def _amount(
    trials: pd.DataFrame, metric: Metric, resolved: "pd.Series[float]", names: "pd.Series[Any]"
) -> dict[str, float]:
    known = representative(trials, metric).dropna()
    graded = resolved[known.index].dropna()
    numbers, tasks = pd.factorize(trials["task"][known.index])
    amounts, repos = known.to_numpy().astype(np.float64), repositories_of(names, tasks)
    means = np.bincount(numbers, amounts) / np.bincount(numbers)
    return {
        **amount_interval(means, repos).columns(f"{metric.name}_mean"),
        **median_interval(amounts, numbers, repos).columns(f"{metric.name}_median"),
        f"{metric.name}_per_success": float(known[graded.index].sum() / graded.sum())
        if graded.any() and enough(len(graded), resolved.count())
        else nan,
    }


def _wave_sd(trials: pd.DataFrame) -> float:
    """Over the tasks graded in every wave, so that a change of tasks is not taken for noise."""
    graded = trials.dropna(subset="resolved")
    waves = graded.groupby(["task", "attempt"], observed=True)["resolved"].mean().unstack()
    # One task's extra attempt is no wave, and would leave only that task.
    waves = waves.dropna(axis="columns", thresh=ceil(len(waves) / 2)).dropna()
    return float(waves.mean().std()) if len(waves) else nan
