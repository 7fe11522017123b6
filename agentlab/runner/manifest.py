"""Start a run folder or extend one, never mixing in anything that has changed."""

import shutil
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

import agentlab
from agentlab.config.settings import ModelName, ModelSettings
from agentlab.core.errors import UserError
from agentlab.core.files import make_output_folder
from agentlab.core.progress import say
from agentlab.core.records import SCORED, Manifest, TaskEntry
from agentlab.core.run_folder import MANIFEST, RunFolder
from agentlab.runner.arm import shared_hash
from agentlab.runner.design import design_of
from agentlab.runner.mixing import changes, drift, mining_changes, refuse_mixing, withheld_instructions
from agentlab.runner.plan import Plan
from agentlab.sandbox.protocol import Resources
from agentlab.tasks.protocol import Task


def register(plan: Plan) -> None:
    """Of a plan that `extended_manifest` has accepted, so that no folder is made only to be refused."""
    run = plan.folder
    make_output_folder(run.path)
    with run.lock():
        old, manifest = run.recorded(), extended_manifest(plan)
        known = old.tasks if old else {}
        for task in plan.tasks:
            if known.get(task.id) != manifest.tasks[task.id] or not run.task_copy(task.id).is_dir():
                keep_copy(run, task)
        if old != manifest:
            run.write_manifest(manifest)


def extended_manifest(plan: Plan) -> Manifest:
    """The run's manifest once this plan is part of it. Writes nothing."""
    run, new = plan.folder, _manifest(at_run_prices(plan))
    if (old := run.recorded()) is None:
        refuse_foreign_folder(run, plan.experiment.project.root)
        return new.model_copy(update={"design": design_of(plan, None)})
    new.design = design_of(plan, old)
    for name in old.arms.keys() & new.arms.keys():
        if old.arms[name] != new.arms[name] and _never_counted(run, name):
            old.arms[name] = new.arms[name]
    changed = [*mining_changes(old.settings.get("mining"), plan.mining), *changes(old, new)]
    if plan.missing():
        changed += [*drift(old, new), *withheld_instructions(run)]
    else:  # nothing will run, so a finished study can be opened with any agentlab
        new.settings["listed_prices"] = old.settings.get("listed_prices", {})
        for name in old.arms.keys() & new.arms.keys():
            new.arms[name].parts = old.arms[name].parts
    refuse_mixing(run, changed)
    if changed:  # it holds no trial yet
        return new
    for name in old.tasks.keys() & new.tasks.keys():
        new.tasks[name].image_id = old.tasks[name].image_id
    if mining := old.settings.get("mining"):
        new.settings["mining"] = mining | (plan.mining or {})
    new.tasks, new.baseline = old.tasks | new.tasks, new.baseline or old.baseline
    join(old, new, into=new)
    return new


def join(old: Manifest, new: Manifest, *, into: Manifest) -> None:
    """Give one of two manifests that do not conflict the arms, attempts, changes and declarations of both."""
    into.arms, into.attempts = old.arms | new.arms, max(old.attempts, new.attempts)
    into.dropped = sorted({*old.dropped, *new.dropped})
    if old.forks and new.forks and into.forks:
        into.forks = into.forks.model_copy(update={"changes": old.forks.changes | new.forks.changes})
    for kind in ("models", "wires", "listed_prices"):
        into.settings[kind] = old.settings.get(kind, {}) | new.settings.get(kind, {})


def at_run_prices(plan: Plan, day: date | None = None) -> Plan:
    """A run keeps the price list of its first day, or of `day`, so that no arm's cost depends on when it ran."""
    day = (plan.folder.manifest().price_day if plan.folder.exists() else None) or day
    return replace(plan, arms=[arm.priced_on(day) for arm in plan.arms])


def price_day(plan: Plan) -> date | None:
    return next((arm.pricer.day for arm in plan.arms if arm.pricer), None)


def note_dropped(plan: Plan) -> None:
    """Their trials stay in the folder, and count again once the task is part of a plan."""
    run = plan.folder
    if not run.exists() or not (plan.dropped or run.manifest().dropped):
        return
    with run.amending() as manifest:
        dropped = {*manifest.dropped, *(plan.dropped & manifest.tasks.keys())}
        manifest.dropped = sorted(dropped - {task.id for task in plan.tasks})
    for note in run.dropped_notes():
        say(note)


def _never_counted(run: RunFolder, arm: str) -> bool:
    """An arm that was invalid, and has no scored or running trial, may be corrected."""
    records = (trial.status() for trial in run.trials() if trial.arm == arm)
    statuses = {record.status if record else None for record in records}
    return "invalid" in statuses and not statuses & {None, *SCORED}


def keep_copy(run: RunFolder, task: Task) -> None:
    target = run.task_copy(task.id)
    draft = target.with_name(f".{task.id}")
    shutil.rmtree(draft, ignore_errors=True)
    task.save(draft)
    shutil.rmtree(target, ignore_errors=True)
    draft.rename(target)


def _manifest(plan: Plan) -> Manifest:
    """Of this plan alone. It has only the models in use, since one experiment file may serve runs of several."""
    experiment, settings = plan.experiment, plan.experiment.settings
    used = [(arm, ModelName(arm.setup.model.provider, name)) for arm in plan.arms for name in arm.models]
    declared = {str(model): settings.models.get(str(model), ModelSettings()) for _, model in used}
    pricers = filter(None, (arm.pricer and arm.pricer.for_model(model.id) for arm, model in used))
    listed = {str(ModelName(one.model.provider, one.model.id)): one.listed_prices() for one in pricers}
    providers = filter(None, (arm.setup.provider for arm in plan.arms))
    has_resources = plan.sandbox.images or plan.resources != Resources()
    # Each task's entry has the revision that it came from.
    dataset = settings.dataset and settings.dataset.model_dump(exclude_none=True) | {"lacking": plan.lacking}
    return Manifest(
        agentlab_version=agentlab.__version__,
        experiment=experiment.name,
        model=str(experiment.model),
        synthetic=experiment.model.synthetic,
        baseline=plan.baseline if plan.stops_early else settings.baseline,
        attempts=settings.attempts,
        price_day=price_day(plan),
        settings={
            "description": settings.description,
            "seed": settings.seed,
            "shared_config": shared_hash(experiment),
            "sandbox": plan.sandbox.name,
            "resources": asdict(plan.resources) if has_resources else None,
            "dataset": dataset,
            **({"mining": plan.mining} if plan.mining else {}),
            "limits": {name: None if value == float("inf") else value for name, value in settings.limits},
            "models": {name: declared[name].model_dump(exclude_defaults=True) for name in sorted(declared)},
            "listed_prices": {name: prices for name, prices in listed.items() if prices},
            "wires": {provider.name: {"wire": provider.wires[0]} for provider in providers},
        },
        arms={arm.name: arm.entry() for arm in plan.arms},
        tasks={task.id: _task_entry(task) for task in plan.tasks},
        forks=plan.forks,
    )


def _task_entry(task: Task) -> TaskEntry:
    return TaskEntry(
        hash=task.hash,
        tests_hash=task.tests_hash,
        reference_files=task.reference_files,
        image=task.start.image,
        **{name: value for name, value in asdict(task.about).items() if name in TaskEntry.model_fields},
    )


def refuse_foreign_folder(run: RunFolder, project: Path) -> None:
    if file := next((path for path in (run.path, *run.path.parents) if path.is_file()), None):
        raise UserError(f"{file} is a file. Give `out` a folder.")
    if run.path == project:
        raise UserError(
            f"{project} is the project itself, whose notebooks a run would overwrite. Give `out` a new folder."
        )
    if any(run.path.glob("*/*/*/status.json")):
        raise UserError(
            f"{run.path} holds trials but no {MANIFEST}. Restore that file, or choose another `out`."
        )
