"""How a run was planned and looked at, as columns of its trials, so that `compare` allows for it wherever they go."""

from collections import Counter
from statistics import fmean

import pandas as pd

from agentlab.core.records import Manifest, is_unfinished
from agentlab.tables.schema import columns, typed

_OF_FORKS = columns(text="fork_of", count="fork_step fork_wave replayed_tokens", number="replayed_cost_usd")
_OF_EVENTS = columns(number="event_share event_rate", count="event_tasks searched_tasks")


def with_design(trials: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    return _with_plans(_with_forks(trials, manifest), manifest)


def _with_forks(trials: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """What each fork goes on from, and how often the event occurs in its task and in the mean task."""
    if (forks := manifest.forks) is None:
        return trials
    shares = {task: forks.events.get(task, 0) / searched for task, searched in forks.trials.items()}
    overall = {
        "event_rate": fmean(shares.values()) if shares else None,
        "event_tasks": len(forks.events),
        "searched_tasks": len(shares),
    }
    rows = {
        (task, attempt): point.model_dump()
        | {"fork_of": f"{forks.arm}/{task}/{point.attempt}", "fork_step": point.step, "fork_wave": wave}
        | {"event_share": shares.get(task), **overall}
        for task in manifest.tasks
        for wave in range(1, manifest.attempts + 1)
        for attempt, point in forks.attempts(task, wave).items()
    }
    keys = zip(trials["task"], trials["attempt"], strict=True)
    return trials.join(typed(_OF_FORKS | (_OF_EVENTS if shares else {}), (rows.get(key, {}) for key in keys)))


def _with_plans(trials: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """A run of one plan that was looked at only when it was finished needs none."""
    design = manifest.design
    if design is None or not design.plans or trials.empty:
        return trials
    ended = trials.loc[trials["status"].notna() & (trials["status"] != "interrupted"), "arm"]
    sequential = [plan.sequential for plan in design.plans]
    sequential[-1] |= is_unfinished(manifest, Counter(ended))
    if sequential == [False]:
        return trials
    number = pd.Series(len(design.plans) - 1, index=trials.index)
    wave = trials["fork_wave" if manifest.forks else "attempt"]
    for earlier, plan in reversed(list(enumerate(design.plans))):
        number[trials["task"].isin(plan.tasks) & (wave <= plan.attempts)] = earlier
    looked_at = {n: plan for n, plan in enumerate(design.plans) if sequential[n]}
    sizes = {
        n: plan.planned_tasks or len({*plan.tasks} - {*manifest.dropped}) for n, plan in looked_at.items()
    }
    counts = {
        "plan_number": number,
        "planned_tasks": number.map(sizes),
        "planned_attempts": number.map({n: plan.attempts for n, plan in looked_at.items()}),
    }
    if design.judged:
        order = {task: place for place, task in enumerate(design.plans[-1].tasks, 1)}
        counts |= {"task_order": trials["task"].map(order), "judged_tasks": trials["arm"].map(design.judged)}
    trials = trials.assign(**{name: column.astype("Int64") for name, column in counts.items()})
    if design.judged:
        trials["stopped_early"] = trials["arm"].map(design.stopped).astype("string")
    return trials
