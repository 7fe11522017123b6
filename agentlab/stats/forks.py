"""What forks add to a comparison: a test within one trial, and an effect scaled to the trials without the event."""

from math import comb, nan

import numpy as np
import pandas as pd
from scipy import special

from agentlab.stats.intervals import ALPHA, Difference, Estimate, Floats, bisect, is_constant, paired_test

_EVEN_STEPS = (np.arange(4000) + 0.5) / 4000


def one_trial(*sides: pd.DataFrame) -> tuple[str, int] | None:
    """The trial and step, if all these are forks of one."""
    if any(not {"fork_of", "fork_step"} <= set(side) for side in sides):
        return None
    points = pd.concat([side[["fork_of", "fork_step"]] for side in sides]).drop_duplicates()
    if len(points) != 1 or points.isna().any(axis=None):
        return None
    return str(points["fork_of"].iloc[0]), int(points["fork_step"].iloc[0])


def within_trial(arm: Floats, control: Floats, *, passes: bool, alpha: float = ALPHA) -> Difference:
    """Forks of one trial are independent. Passes get Fisher's test and its interval, and amounts Welch's."""
    from scipy import stats

    if not len(arm) or not len(control):
        return Difference()
    diff, low, high = float(arm.mean() - control.mean()), nan, nan
    luck = min(1.0, 2 / comb(len(arm) + len(control), len(arm)))  # that the two would not overlap at all
    if passes:
        counts = [(int(side.sum()), int((1 - side).sum())) for side in (arm, control)]
        tails = (stats.fisher_exact(np.array(counts), side).pvalue for side in ("less", "greater"))
        p = min(1.0, 2 * float(min(tails)))
        low, high = _lowest_gain(counts[0], counts[1], alpha), -_lowest_gain(counts[1], counts[0], alpha)
    elif is_constant(arm) and is_constant(control):
        p = 1.0 if is_constant(np.concatenate([arm, control])) else luck
    elif min(len(arm), len(control)) < 2:
        p = 1.0
    else:
        from statsmodels.stats.weightstats import CompareMeans

        means = CompareMeans.from_data(arm, control)
        p = max(float(means.ttest_ind(usevar="unequal")[1]), luck)
        low, high = means.tconfint_diff(alpha, usevar="unequal")
    if p >= alpha and not np.isnan(low):  # the two must agree
        low, high = min(low, 0.0), max(high, 0.0)
    return Difference(diff, float(low), float(high), p, "one_trial")


def _lowest_gain(arm: tuple[int, int], control: tuple[int, int], alpha: float) -> float:
    """From passes and failures: the melded limit of Fay, Proschan and Brittain, which holds for the fewest forks too.

    It is a quantile of the difference between the arm's lower Clopper-Pearson distribution and the control's upper.
    """
    upper = special.betaincinv(control[0] + 1, control[1], _EVEN_STEPS) if control[1] else np.ones(1)
    if not arm[0]:
        return -float(special.betaincinv(control[0] + 1, control[1], 1 - alpha / 2)) if control[1] else -1.0

    def is_above(gain: float) -> bool:
        return bool(special.betainc(arm[0], arm[1] + 1, np.clip(upper + gain, 0, 1)).mean() > alpha / 2)

    return bisect(is_above, -1, 1, 24)


def on_all_trials(
    pairs: pd.DataFrame, trials: pd.DataFrame, weighted: Difference, *, is_rate: bool, alpha: float
) -> Estimate:
    """The effect times how often the event occurs, with no effect in the tasks that never show it.

    `pairs` are task means times each task's share of trials with the event, and `weighted` is their difference.
    Events that could not be forked are taken to be like those that were. The interval is the wider of two: one
    allows for how many tasks have the event, and the other for their repositories.
    """
    about = trials.iloc[0]
    share = float(event_shares(trials).reindex(pairs.index).mean())
    # As many tasks without the event as keep the proportion, where some with it have no pair.
    without = np.zeros(round(len(pairs) * (about["searched_tasks"] / about["event_tasks"] - 1)))
    arm, control = (np.concatenate([pairs[side].to_numpy(float), without]) for side in ("arm", "baseline"))
    padded = paired_test(arm, control, is_rate=is_rate, alpha=alpha)
    scale = float(about["event_rate"]) / share
    limits = np.array(
        [[weighted.low, weighted.high], np.array([padded.low, padded.high]) * len(arm) / len(pairs)]
    )
    low, high = limits[:, 0].min() * scale, limits[:, 1].max() * scale
    return Estimate(weighted.diff * scale, *(np.clip([low, high], -1, 1) if is_rate else (low, high)))


def event_shares(trials: pd.DataFrame) -> "pd.Series[float]":
    """By task. Empty unless the trials were forked at an event."""
    if not {"event_share", "event_rate", "event_tasks", "searched_tasks"} <= set(trials):
        return pd.Series(dtype=float)
    return trials.groupby("task", observed=True)["event_share"].first().dropna().astype(float)
