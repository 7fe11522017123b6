"""95% intervals for one arm's mean and for paired differences. One excludes 0 exactly when its p is below ALPHA.

A rate's effective sample size is the number of coin flips that would give the variance seen between tasks, reduced
by (z/t)². Wilson's interval covers as little as 91% on six tasks that pass or fail outright.

The exact paired interval allows that a share u = 1 - 0.025^(1/n) of tasks is unlike all n that were seen. If all
differences are 0 it is ±u, times the baseline's mean size for an amount. If all are d it is d(1 ± 2u). If fewer
than six are not 0, it is the widest of that or Student's, the one that Clopper-Pearson limits on wins against
losses imply, and for a rate diff(1 - u) ± u.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import nan, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from agentlab.stats.repositories import Repositories

ALPHA = 0.05
FEW_TASKS = 20
Floats = NDArray[np.float64]
RESAMPLES = 10_000


class Estimate(NamedTuple):
    value: float = nan
    low: float = nan
    high: float = nan

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Difference:
    diff: float = nan
    low: float = nan
    high: float = nan
    p: float = nan
    method: str = "none"


def t_critical(df: float, alpha: float = ALPHA) -> float:
    return -float(special.stdtrit(df, alpha / 2))


def standard_error(sample: Floats) -> float:
    return float(sample.std(ddof=1)) / sqrt(len(sample))


def is_constant(sample: Floats) -> bool:
    """Equal but for rounding: 0.6 - 0.4 and 0.4 - 0.2 are the same difference."""
    return bool(np.ptp(sample) <= 1e-9 * np.abs(sample).max())


def rate_interval(rates: Floats, trials: int, repos: Repositories | None = None) -> Estimate:
    """Wilson's interval, on an effective sample size between the number of tasks and that of trials.

    Repositories that differ make that size smaller. A few tasks that each pass or fail outright get the exact
    interval, as Wilson's covers too little there.
    """
    from statsmodels.stats.proportion import proportion_confint

    if not len(rates):
        return Estimate()
    mean, size = float(rates.mean()), float(len(rates))

    def coin_flips(error: float, df: float) -> float:
        return mean * (1 - mean) * (float(special.ndtri(ALPHA / 2)) / t_critical(df) / error) ** 2

    if not is_constant(rates):
        size = max(size, min(trials, coin_flips(standard_error(rates), len(rates) - 1)))
        if repos and (error := repos.standard_error(rates)):
            size = min(size, coin_flips(error, repos.df))
    method = "beta" if len(rates) < FEW_TASKS and np.isin(rates, (0, 1)).all() else "wilson"
    low, high = proportion_confint(mean * size, size, alpha=ALPHA, method=method)
    return Estimate(mean, min(mean, max(0.0, float(low))), max(mean, min(1.0, float(high))))


def amount_interval(amounts: Floats, repos: Repositories | None = None) -> Estimate:
    """Student's interval, cut at 0. Tasks that show no spread give none."""
    if not len(amounts):
        return Estimate()
    if is_constant(amounts):
        return Estimate(float(amounts.mean()))
    low, high = _t_limits(amounts, ALPHA, repos)
    return Estimate(float(amounts.mean()), max(0.0, low), high)


def median_interval(amounts: Floats, tasks: NDArray[np.intp], repos: Repositories | None = None) -> Estimate:
    """`tasks` numbers each trial's task from 0. With repositories, the wider of the intervals by task and by those."""
    found = _median_interval(amounts, tasks, tasks.max(initial=0))
    if repos is None:
        return found
    wide = _median_interval(amounts, repos.numbers[tasks], repos.df)
    low, high = np.minimum(found.low, wide.low), np.maximum(found.high, wide.high)
    return Estimate(found.value, float(low), float(high))


def _median_interval(amounts: Floats, tasks: NDArray[np.intp], df: float) -> Estimate:
    """The order statistics that enclose the median of trials.

    Their ranks are the exact ones for an effective sample size, as in Woodruff's method for clusters.
    """
    if not len(amounts):
        return Estimate()
    median, groups = float(np.median(amounts)), int(tasks.max()) + 1
    if special.bdtr(0, groups, 0.5) > ALPHA / 2:  # even the extremes of so few would miss too often
        return Estimate(median)
    sides = np.sign(amounts - median)
    together = float((np.bincount(tasks, sides) ** 2).sum()) * groups / (groups - 1)
    small_sample = (float(special.ndtri(1 - ALPHA / 2)) / t_critical(df)) ** 2
    gain = small_sample * float(np.abs(sides).sum()) / together if together else 1.0
    least = len(amounts) ** 2 / float((np.bincount(tasks) ** 2).sum())  # if a task's attempts were copies
    size = int(max(least, len(amounts) * min(1.0, gain)))
    outside = int((special.bdtr(np.arange(size), size, 0.5) <= ALPHA / 2).sum()) - 1
    if outside < 0:
        return Estimate(median)
    ordered, rank = np.sort(amounts), outside * len(amounts) // size
    return Estimate(median, float(ordered[rank]), float(ordered[-1 - rank]))


def differences(arm: Floats, baseline: Floats) -> Floats:
    """With rounding noise set to 0, so that a tie is a tie."""
    return np.where(np.isclose(arm, baseline, rtol=1e-12, atol=0), 0.0, arm - baseline)


def paired_test(
    arm: Floats, baseline: Floats, *, is_rate: bool, repos: Repositories | None = None, alpha: float = ALPHA
) -> Difference:
    """Student's t on task means, or an exact test where they show too little spread for that.

    With repositories, p and the interval are the more cautious of those and the ones by repository.
    """
    diffs = differences(arm, baseline)
    if not len(diffs):
        return Difference()
    mean, differing = float(diffs.mean()), int(np.count_nonzero(diffs))
    if smallest_p(differing) < alpha and not is_constant(diffs):
        low, high = _t_limits(diffs, alpha)
        p, method = _t_test(mean, standard_error(diffs), len(diffs) - 1), "t"
        if is_rate:  # or six wins and a tie would count for more than seven wins
            p = max(p, smallest_p(differing))
    elif not is_rate and (len(diffs) == 1 or not (arm.any() or baseline.any())):  # nothing gives a scale
        return Difference(mean, p=1.0, method="exact")
    else:
        low, high = _exact_limits(diffs, is_rate, float(np.abs(baseline).mean()), alpha)
        p, method = sign_test(int((diffs > 0).sum()), int((diffs < 0).sum())), "exact"
    if repos and (error := repos.standard_error(diffs)):
        margin = t_critical(repos.df, alpha) * error
        low, high = min(low, mean - margin), max(high, mean + margin)
        p = max(p, _t_test(mean, error, repos.df))
    if is_rate:
        low, high = max(low, -1.0), min(high, 1.0)
    return Difference(mean, low, high, p, method)


def pair_bootstrap(arm: Floats, baseline: Floats, *, is_rate: bool, seed: int) -> Difference:
    """Percentile bootstrap of (task, attempt) pairs. It holds for these tasks only."""
    diffs = differences(arm, baseline)
    if not len(diffs) or is_constant(diffs):
        return paired_test(arm, baseline, is_rate=is_rate)
    random, batch = np.random.default_rng(seed), 100
    draws = [
        random.choice(np.sort(diffs), (batch, len(diffs))).mean(axis=1) for _ in range(RESAMPLES // batch)
    ]
    means = np.sort(np.concatenate(draws))
    means[np.abs(means) < 1e-12 * np.abs(diffs).max()] = 0
    beyond = 1 + min(int((means <= 0).sum()), int((means >= 0).sum()))
    tail = round(RESAMPLES * ALPHA / 2) - 1
    p = min(1.0, 2 * beyond / RESAMPLES)
    return Difference(float(diffs.mean()), float(means[tail - 1]), float(means[-tail]), p, "pair_bootstrap")


def sign_test(wins: int, losses: int) -> float:
    """Exact and two-sided. With one attempt per task this is McNemar's exact test."""
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5))) if wins + losses else 1.0


def smallest_p(differing: int) -> float:
    """The chance that so many tasks all fall the same way by luck."""
    return min(1.0, 2 * 0.5**differing)


def fewest_tasks(arms: int, alpha: float = ALPHA) -> int:
    """With fewer that differ, even winning them all is no evidence: five coins fall alike once in 16 throws."""
    return next(tasks for tasks in count(1) if smallest_p(tasks) * max(arms - 1, 1) < alpha)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment, in which a missing value is no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def ratio_of_means(
    arm: Floats, base: Floats, difference: Difference, repos: Repositories | None = None, alpha: float = ALPHA
) -> Estimate:
    """With an interval that excludes 1 exactly when that of the difference excludes 0."""
    if not len(base) or (size := float(base.mean())) <= 0:
        return Estimate()
    means = np.array([arm.mean(), size])
    if difference.method == "t":
        limits = [*_fieller_limits(means, np.cov(arm, base) / len(arm), t_critical(len(arm) - 1, alpha))]
        if repos:
            spread = [[repos.covariance(one, other) for other in (arm, base)] for one in (arm, base)]
            limits += _fieller_limits(means, np.array(spread), t_critical(repos.df, alpha))
    else:
        limits = [1 + difference.low / size, 1 + difference.high / size]
    return Estimate(float(means[0]) / size, float(np.maximum(0.0, np.min(limits))), float(np.max(limits)))


def _fieller_limits(means: Floats, covariance: Floats, critical: float) -> tuple[float, float]:
    """The ratios r for which a t-test accepts that arm - r * baseline has mean 0."""
    terms = np.outer(means, means) - critical**2 * covariance
    constant, cross, square = float(terms[0, 0]), float(terms[0, 1]), float(terms[1, 1])
    if square <= 0:  # the baseline's mean cannot be told from 0, so the ratio has no bounds
        return nan, nan
    root = sqrt(max(0.0, cross**2 - square * constant))
    return (cross - root) / square, (cross + root) / square


def _t_test(mean: float, error: float, df: float) -> float:
    return 2 * float(special.stdtr(df, -abs(mean) / error))


def _t_limits(values: Floats, alpha: float, repos: Repositories | None = None) -> tuple[float, float]:
    margin = t_critical(len(values) - 1, alpha) * standard_error(values)
    if repos:
        margin = max(margin, t_critical(repos.df, alpha) * repos.standard_error(values))
    return float(values.mean()) - margin, float(values.mean()) + margin


def _exact_limits(diffs: Floats, is_rate: bool, size: float, alpha: float) -> tuple[float, float]:
    mean = float(diffs.mean())
    unseen = float(1 - (alpha / 2) ** (1 / len(diffs)))  # the most tasks that may be unlike all those seen
    limits: list[float] = []
    if not is_constant(diffs):
        limits += [*_t_limits(diffs, alpha), *_sign_limits(diffs, alpha)]
    elif mean:  # the unseen tasks may lie as far off as the opposite difference
        limits += [mean * (1 - 2 * unseen), mean * (1 + 2 * unseen)]
    if not diffs.any() or (is_rate and smallest_p(int(np.count_nonzero(diffs))) >= alpha):
        reach = 1.0 if is_rate else size  # the unseen tasks may be won or lost outright
        limits += [mean * (1 - unseen) - reach * unseen, mean * (1 - unseen) + reach * unseen]
    return min(limits), max(limits)


def _sign_limits(diffs: Floats, alpha: float) -> tuple[float, float]:
    """The mean difference at the Clopper-Pearson limits of the share of differences that are positive."""
    up, down = int((diffs > 0).sum()), int((diffs < 0).sum())
    least = float(special.betaincinv(up, down + 1, alpha / 2)) if up else 0.0
    most = 1 - float(special.betaincinv(down, up + 1, alpha / 2)) if down else 1.0
    size = float(np.abs(diffs).mean())
    return size * (2 * least - 1), size * (2 * most - 1)


def bisect(holds: Callable[[float], bool], low: float, high: float, steps: int) -> float:
    """The least value for which it holds, from above. Importing scipy's solvers would add 50 MB to every run."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
