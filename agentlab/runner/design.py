"""Record how a run was planned, extended and looked at, so that its verdicts can allow for that."""

from collections import Counter
from collections.abc import Iterable

from agentlab.core.records import Design, Manifest, PlanEntry
from agentlab.core.run_folder import VERDICT, RunFolder
from agentlab.runner.plan import Plan, in_seeded_order

GRADED_METRICS = ("resolved", "score", "pass@")


def design_of(plan: Plan, old: Manifest | None) -> Design:
    """The run's design once this plan is part of it."""
    settings = plan.experiment.settings
    design = _recorded(old) if old and any(True for _ in plan.folder.trials()) else Design()
    design.metric, design.margin = settings.metric, settings.margin
    if settings.stop_early is not None:
        design.stop_early = settings.stop_early
    seen = bool(design.plans) and could_be_seen(plan.folder, design.metric)
    runs = bool(plan.missing())
    if seen and runs and plan.folder.is_unfinished():
        design.plans[-1].sequential = True
    design.stopped = plan.standing_stops(design)
    _grow(design, plan.task_order(), settings.attempts, settings.planned_tasks, seen=seen)
    for name in (arm.name for arm in plan.arms if arm.name not in design.stopped):
        if settings.stop_early is False or (runs and not plan.stops_early):
            design.judged.pop(name, None)  # no look will follow these trials, and they must count
        elif plan.stops_early and name != plan.baseline and runs:
            ended = _tasks_ended(plan, name, design.plans[-1].tasks)
            judged = design.judged[name] = min(design.judged.get(name, ended), ended)
            for entry in design.plans:
                entry.sequential |= judged < len(entry.tasks) and entry.attempts == design.plans[-1].attempts
    return design


def _tasks_ended(plan: Plan, arm: str, order: list[str]) -> int:
    """How many come before the first that this call has yet to run, in the arm or the baseline."""
    asked, attempts = {task.id for task in plan.tasks}, range(1, plan.experiment.settings.attempts + 1)
    for count, task in enumerate(order):
        trials = (plan.folder.trial(name, task, n) for name in (arm, str(plan.baseline)) for n in attempts)
        if task in asked and not all(trial.has_ended() for trial in trials):
            return count
    return len(order)


def joint_design(runs: Iterable[RunFolder], target: RunFolder, seed: int) -> Design | None:
    """Of merged runs. What is merged into a run whose results could be seen extends it."""
    manifests = [run.manifest() for run in runs]
    if all(manifest.design == manifests[0].design for manifest in manifests) and manifests[0].design:
        return manifests[0].design
    if not any(manifest.design for manifest in manifests):
        return None
    designs = [_recorded(manifest) for manifest in manifests]
    joint = max(designs, key=lambda design: len(design.plans)).model_copy(deep=True)
    joint.judged, joint.stopped = {}, {}
    if all(design.plans[-1].tasks == joint.plans[-1].tasks for design in designs):  # else no one order holds
        holders = Counter(arm for manifest in manifests for arm in manifest.arms)
        for design in designs:
            joint.judged |= {arm: count for arm, count in design.judged.items() if holders[arm] == 1}
            joint.stopped |= {arm: why for arm, why in design.stopped.items() if holders[arm] == 1}
    joint.plans[-1].sequential = any(design.plans[-1].sequential for design in designs)
    tasks = in_seeded_order({task for manifest in manifests for task in manifest.tasks}, seed)
    seen = target.exists() and could_be_seen(target, joint.metric)
    _grow(joint, tasks, max(manifest.attempts for manifest in manifests), None, seen=seen)
    return joint


def could_be_seen(run: RunFolder, metric: str) -> bool:
    """Whether two arms could be compared on this metric."""
    needs_grade = any(name in metric for name in GRADED_METRICS)
    arms: set[str] = set()
    for trial in run.trials():
        if trial.arm not in arms and ((trial / VERDICT).exists() if needs_grade else trial.is_scored()):
            arms.add(trial.arm)
    return len(arms) > 1


def _recorded(manifest: Manifest) -> Design:
    """A run that recorded no design had one plan, of all that it holds."""
    if manifest.design:
        return manifest.design.model_copy(deep=True)
    return Design(plans=[PlanEntry(tasks=list(manifest.tasks), attempts=manifest.attempts)])


def _grow(design: Design, tasks: list[str], attempts: int, planned: int | None, *, seen: bool) -> None:
    """Growth within `planned_tasks`, or before any result could be seen, is part of the same plan."""
    last = design.plans[-1] if design.plans else PlanEntry(tasks=[], attempts=attempts)
    grown = PlanEntry(tasks=list(dict.fromkeys([*last.tasks, *tasks])), attempts=max(last.attempts, attempts))
    if design.plans and seen and (grown.tasks, grown.attempts) == (last.tasks, last.attempts):
        return
    foreseen = grown.attempts == last.attempts and len(grown.tasks) <= (last.planned_tasks or 0)
    grown.planned_tasks = last.planned_tasks if seen and foreseen else planned or last.planned_tasks
    if grown.planned_tasks and grown.planned_tasks < len(grown.tasks):
        grown.planned_tasks = None
    same_plan = foreseen or not seen
    grown.sequential = bool(grown.planned_tasks) or (same_plan and last.sequential)
    design.plans = [*design.plans[: -1 if same_plan else None], grown]
