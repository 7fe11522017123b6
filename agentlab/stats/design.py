"""What the columns of a run's trials say of how it was planned and looked at."""

from math import nan

import numpy as np
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.stats.intervals import fewest_tasks
from agentlab.stats.looks import Looks
from agentlab.stats.trials import Metric, values


def looks_at_tasks(
    arm: pd.DataFrame, base: pd.DataFrame, paired: pd.Index, metric: Metric, planned_tasks: int | None
) -> Looks:
    if not len(paired) or not (planned_tasks or {"planned_tasks", "plan_number"} & set(arm)):
        return Looks()
    sides = [side[side["task"].isin(paired)] for side in (arm, base)]
    sides = [trials[values(trials, metric).notna()] for trials in sides]
    both, extensions = pd.concat(sides), 0
    if "plan_number" in both:
        # An earlier plan counts as a look if both arms had enough of it for a verdict.
        plans = [_numbers(one, "plan_number").groupby(one["task"], observed=True).min() for one in sides]
        first = pd.concat(plans, axis=1)
        numbers = _numbers(both, "plan_number")
        earlier = numbers[numbers < numbers.max()].unique()
        extensions = sum(int((first.max(axis=1) <= number).sum()) >= fewest_tasks(2) for number in earlier)
        both = both[~(numbers < numbers.groupby(_runs(both)).transform("max"))]
    planned = planned_tasks or _planned_tasks(both, pd.concat(sides))
    if planned is None:
        return Looks(None, extensions)
    if len(paired) > planned:
        raise UserError(
            f"{arm['arm'].iloc[0]} and {base['arm'].iloc[0]} share {len(paired)} tasks, and a sequential verdict "
            f"holds only up to the {planned:g} that were planned. Compare the first {planned:g}."
        )
    done = float(len(paired))
    if attempts := largest(both, "planned_attempts"):
        wave = "fork_wave" if "fork_wave" in both else "attempt"  # a wave forks several trials of a task
        waves = [trials.groupby("task", observed=True)[wave].nunique() for trials in sides]
        done = float((pd.concat(waves, axis=1).min(axis=1) / attempts).clip(upper=1).sum())
    return Looks(done / planned, extensions)


def looks_at_trial(arm: pd.DataFrame, base: pd.DataFrame) -> Looks:
    """Each time that more attempts were asked for, there had been a look."""
    both = pd.concat([arm, base])
    planned, done = largest(both, "planned_attempts"), min(len(arm), len(base))
    return Looks(min(done / planned, 1) if planned else None, int(largest(both, "plan_number") or 0))


def beyond_last_look(both: pd.DataFrame) -> pd.Index:
    """A run that may stop early counts the first tasks of its order, never those that happened to finish first."""
    reached = _numbers(both, "judged_tasks").groupby(_runs(both)).transform("min")
    return both.index[_numbers(both, "task_order") > reached]


def after_the_stop(trials: pd.DataFrame) -> "pd.Series[bool]":
    """Trials that were under way when their arm stopped. The baseline stops with the last of the others."""
    if not {"judged_tasks", "task_order", "stopped_early"} <= set(trials):
        return pd.Series(False, index=trials.index)
    runs, stopped = _runs(trials), trials["stopped_early"].isin(["sure", "hopeless"])
    last = _numbers(trials, "judged_tasks")
    only_baseline_goes = trials["arm"].where(~stopped).groupby(runs).transform("nunique") == 1
    of_baseline = last.groupby(runs).transform("max").where(only_baseline_goes & last.isna())
    return _numbers(trials, "task_order") > last.where(stopped, of_baseline)


def why_stopped(side: pd.DataFrame) -> str | None:
    reasons = side["stopped_early"].dropna() if "stopped_early" in side else ()
    return next((reason for reason in reasons if reason in ("sure", "hopeless")), None)


def largest(trials: pd.DataFrame, column: str) -> float | None:
    most = _numbers(trials, column).max() if column in trials else nan
    return None if np.isnan(most) else float(most)


def _planned_tasks(latest: pd.DataFrame, paired: pd.DataFrame) -> float | None:
    """Where runs of different tasks are put together, their plans add up. One that recorded none was finished."""
    if largest(latest, "planned_tasks") is None:
        return None
    planned = _numbers(latest, "planned_tasks").groupby(_runs(latest)).max()
    sizes = _runs(paired.drop_duplicates("task")).value_counts().astype(float)
    return float(max(planned.max(), planned.reindex(sizes.index).combine_first(sizes).sum()))


def _runs(trials: pd.DataFrame) -> "pd.Series[str]":
    return trials["run"].astype(str).fillna("") if "run" in trials else pd.Series("", index=trials.index)


def _numbers(trials: pd.DataFrame, column: str) -> "pd.Series[float]":
    return pd.to_numeric(trials[column], errors="coerce").astype(float)
