"""Start a run folder or extend one, never mixing in anything that has changed."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Any

import agentlab
from agentlab.agents.launch import INSTRUCTION_NAMES, SKILL_FOLDERS
from agentlab.config.settings import ModelName, ModelSettings
from agentlab.config.stacks import INSTRUCTIONS
from agentlab.core.errors import UserError
from agentlab.core.files import make_output_folder
from agentlab.core.hashing import files_under
from agentlab.core.progress import say
from agentlab.core.records import SCORED, ArmEntry, Forks, Manifest, Preflight, TaskEntry, read_preflights
from agentlab.core.run_folder import MANIFEST, RunFolder
from agentlab.runner.arm import AGENT_CODE, shared_hash
from agentlab.runner.design import design_of
from agentlab.runner.plan import Plan
from agentlab.runner.selection import mining_changes
from agentlab.sandbox.protocol import Resources
from agentlab.tasks.protocol import Task

_DECLARED = {"models": "model", "wires": "provider"}  # settings with an entry for each that the arms use
_HASHED = {
    "hash": "what the agent is given",
    "tests_hash": "its hidden tests",
    "shared_config": "the shared config",
}
# Paths, ids, versions and dates, which differ from one start to the next.
VARYING = re.compile(r"\S*[\d/]\S*|\b(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]*\b")
PROSE_WORDS = 8  # shorter lines list files, or describe the machine


def register(plan: Plan) -> None:
    run = plan.folder
    extended_manifest(plan)  # refuse before making any folder
    make_output_folder(run.path)
    with run.lock():
        manifest = extended_manifest(plan)
        known = run.manifest().tasks if run.exists() else {}
        for task in plan.tasks:
            if known.get(task.id) != manifest.tasks[task.id] or not run.task_copy(task.id).is_dir():
                keep_copy(run, task)
        if not run.exists() or run.manifest() != manifest:
            run.write_manifest(manifest)


def extended_manifest(plan: Plan) -> Manifest:
    """The run's manifest once this plan is part of it. Writes nothing."""
    run, new = plan.folder, _manifest(at_run_prices(plan))
    if not run.exists():
        refuse_foreign_folder(run, plan.experiment.project.root)
        return new.model_copy(update={"design": design_of(plan, None)})
    old = run.manifest()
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
    _refuse_mixing(run, changed)
    if changed:
        return new
    for name in old.tasks.keys() & new.tasks.keys():
        new.tasks[name].image_id = old.tasks[name].image_id
    both = {
        "arms": old.arms | new.arms,
        "tasks": old.tasks | new.tasks,
        "attempts": max(old.attempts, new.attempts),
        "dropped": old.dropped,
    }
    if mining := old.settings.get("mining"):
        new.settings["mining"] = mining | (plan.mining or {})
    if old.forks and new.forks:
        both["forks"] = new.forks.model_copy(update={"changes": old.forks.changes | new.forks.changes})
    new.settings |= joint_declarations(old, new)
    return new.model_copy(update=both | {"baseline": new.baseline or old.baseline})


def at_run_prices(plan: Plan, day: date | None = None) -> Plan:
    """A run keeps the price list of its first day, or of `day`, so that no arm's cost depends on when it ran."""
    day = (plan.folder.manifest().price_day if plan.folder.exists() else None) or day
    return replace(plan, arms=[arm.priced_on(day) for arm in plan.arms])


def price_day(plan: Plan) -> date | None:
    return next((arm.pricer.day for arm in plan.arms if arm.pricer), None)


def _refuse_mixing(run: RunFolder, changed: list[str]) -> None:
    advice = ""
    if any(_HASHED["tests_hash"] in change for change in changed):
        advice += f" To adopt new hidden tests: `agentlab evaluate {run.path} --regrade`."
    if any(re.search("agentlab's|agents now load|its system prompt", change) for change in changed):
        advice += f" The run began with agentlab {run.manifest().agentlab_version}."
    run.refuse_mixing(changed, advice)


def note_dropped(plan: Plan) -> None:
    """Their trials stay in the folder, and count again once the task is part of a plan."""
    run = plan.folder
    if not run.exists() or not (plan.dropped or run.manifest().dropped):
        return
    with run.lock():
        manifest = run.manifest()
        dropped = {*manifest.dropped, *(plan.dropped & manifest.tasks.keys())}
        manifest.dropped = sorted(dropped - {task.id for task in plan.tasks})
        run.write_manifest(manifest)
    for note in run.dropped_notes():
        say(note)


def judged_by_first_request(run: RunFolder) -> set[str]:
    """The arms with scored trials whose parts were not recorded. Their stored first request stands in."""
    arms = unrecorded(run.manifest()) if run.exists() else set()
    return {trial.arm for trial in run.trials() if trial.arm in arms and trial.is_scored()} if arms else arms


def first_request_changes(run: RunFolder, requests: Mapping[str, Preflight]) -> Iterator[str]:
    stored = read_preflights(run.path)
    for arm in sorted(judged_by_first_request(run) & requests.keys()):
        if arm in stored:
            yield from reworded(arm, stored[arm], requests[arm])
        # An image's files are not in the run folder, so the one that was just opened speaks for them.
        manifest, loaded = run.manifest(), requests[arm].from_workspace
        in_images = any(task.image for task in manifest.tasks.values())
        if loaded and in_images and manifest.arms[arm].agent in AGENT_CODE:
            yield f"arm {arm}: agents now load a repository's {loaded[0]}, and its trials ran without"


def refuse_other_requests(run: RunFolder, requests: Mapping[str, Preflight]) -> None:
    _refuse_mixing(run, list(first_request_changes(run, requests)))


def _never_counted(run: RunFolder, arm: str) -> bool:
    """An arm that was invalid, and has no scored or running trial, may be corrected."""
    records = (trial.status() for trial in run.trials() if trial.arm == arm)
    statuses = {record.status if record else None for record in records}
    return "invalid" in statuses and not statuses & {None, *SCORED}


def joint_declarations(old: Manifest, new: Manifest) -> dict[str, Any]:
    kinds = (*_DECLARED, "listed_prices")
    return {kind: old.settings.get(kind, {}) | new.settings.get(kind, {}) for kind in kinds}


def keep_copy(run: RunFolder, task: Task) -> None:
    target = run.task_copy(task.id)
    draft = target.with_name(f".{task.id}")
    shutil.rmtree(draft, ignore_errors=True)
    task.save(draft)
    shutil.rmtree(target, ignore_errors=True)
    draft.rename(target)


def task_entry(task: Task) -> TaskEntry:
    return TaskEntry(
        hash=task.hash,
        tests_hash=task.tests_hash,
        reference_files=task.reference_files,
        image=task.start.image,
        **{name: value for name, value in asdict(task.about).items() if name in TaskEntry.model_fields},
    )


def _manifest(plan: Plan) -> Manifest:
    experiment = plan.experiment
    settings = experiment.settings
    limits = settings.limits.model_dump()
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
            "resources": asdict(plan.resources)
            if plan.sandbox.images or plan.resources != Resources()
            else None,
            "dataset": _dataset(plan),
            **({"mining": plan.mining} if plan.mining else {}),
            "limits": {name: None if value == float("inf") else value for name, value in limits.items()},
            "models": _declared_models(plan),
            "listed_prices": _listed_prices(plan),
            "wires": {
                provider.name: {"wire": provider.wires[0]}
                for arm in plan.arms
                if (provider := arm.setup.provider)
            },
        },
        arms={arm.name: arm.entry() for arm in plan.arms},
        tasks={task.id: task_entry(task) for task in plan.tasks},
        forks=plan.forks,
    )


def _declared_models(plan: Plan) -> dict[str, dict[str, Any]]:
    """Only those in use, since one experiment file may serve runs of several models."""
    settings = plan.experiment.settings
    used = {
        str(ModelName(arm.setup.model.provider, model_id))
        for arm in plan.arms
        for model_id in arm.policy(settings.limits).models
    }
    return {
        name: settings.models.get(name, ModelSettings()).model_dump(exclude_defaults=True)
        for name in sorted(used)
    }


def _listed_prices(plan: Plan) -> dict[str, dict[str, float]]:
    pricers = (
        arm.pricer.for_model(model_id)
        for arm in plan.arms
        if arm.pricer
        for model_id in sorted(arm.policy(plan.experiment.settings.limits).models)
    )
    return {
        str(ModelName(pricer.model.provider, pricer.model.id)): prices
        for pricer in pricers
        if pricer and (prices := pricer.listed_prices())
    }


def _dataset(plan: Plan) -> dict[str, Any] | None:
    """Each task's entry has the revision that it came from."""
    table = plan.experiment.settings.dataset
    return table.model_dump(exclude_none=True) | {"lacking": plan.lacking} if table else None


def changes(old: Manifest, new: Manifest) -> Iterator[str]:
    yield from _differences("", _fixed_settings(old), _fixed_settings(new))
    yield from _other_forks(old.forks, new.forks)
    if old.design and new.design:  # to choose these after seeing results would undo the verdicts' 5%
        before, after = (side.model_dump(include={"metric", "margin"}) for side in (old.design, new.design))
        yield from _differences("", before, after)
        if old.design.judged and new.design.judged and new.baseline not in (None, old.baseline):
            yield f"baseline was {old.baseline}, by which its arms are stopped, and is now {new.baseline}"
    for kind, noun in _DECLARED.items():
        before, after = (side.settings.get(kind, {}) for side in (old, new))
        for name in before.keys() & after.keys():
            yield from _differences(
                f"{noun} {name}: ", before[name], dict.fromkeys(before[name]) | after[name]
            )
    for name in old.arms.keys() & new.arms.keys():
        fields = {"hash", "agent", "agent_version"} | ({"model"} if old.model == new.model else set())
        before, after = (side.arms[name].model_dump(include=fields) for side in (old, new))
        yield from _differences(f"arm {name}: ", before, after)
    for name in old.tasks.keys() & new.tasks.keys():
        before, after = (side.tasks[name].model_dump(include={"hash", "tests_hash"}) for side in (old, new))
        yield from _differences(f"task {name}: ", before, after)
        if len({side.tasks[name].image_id for side in (old, new)} - {None}) > 1:
            yield f"task {name}: its image changed"


def _other_forks(old: Forks | None, new: Forks | None) -> Iterator[str]:
    before, after = (side and side.model_dump(exclude={"run", "changes"}) for side in (old, new))
    if before != after:
        yield "the trials and steps that are forked changed" if old else "it is no run of forks"
    elif old and new:
        yield from _differences("the change of arm ", new.changes | old.changes, new.changes)


def drift(old: Manifest, new: Manifest) -> Iterator[str]:
    """What changed outside the experiment's own files."""
    yield from changed_parts(old.arms, new.arms)
    before, after = (side.settings.get("listed_prices", {}) for side in (old, new))
    for name in before.keys() & after.keys():
        yield from _differences(f"the listed price of {name}: ", before[name], after[name])


def _fixed_settings(manifest: Manifest) -> dict[str, Any]:
    """All that bears on a trial's result. The budget and the number of jobs may change between calls."""
    settings = manifest.settings
    limits = {name: value for name, value in settings["limits"].items() if name != "max_cost"}
    return {
        "model": manifest.model,
        **limits,
        **{name: settings.get(name) for name in ("seed", "sandbox", "resources", "shared_config")},
    }


def _differences(prefix: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name, value in new.items():
        if old.get(name) != value and name in _HASHED:
            yield f"{prefix}{_HASHED[name]} changed"
        elif old.get(name) != value:
            yield f"{prefix}{name} was {old.get(name)}, and is now {value}"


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


def changed_parts(old: Mapping[str, ArmEntry], new: Mapping[str, ArmEntry]) -> Iterator[str]:
    """Across arms too: one that is added later is compared with those that ran before."""
    before, after = (
        {name: value for arm in arms.values() for name, value in (arm.parts or {}).items()}
        for arms in (old, new)
    )
    yield from (f"{name} changed" for name, value in after.items() if before.get(name, value) != value)


def unrecorded(manifest: Manifest) -> set[str]:
    """The arms that began before parts were recorded. Only what they did record can be compared."""
    return {name for name, arm in manifest.arms.items() if arm.parts is None}


def withheld_instructions(run: RunFolder) -> Iterator[str]:
    """Those arms were not given a repository's instructions and skills, unless they ran a command."""
    manifest = run.manifest()
    arms = {name for name in unrecorded(manifest) if manifest.arms[name].agent in AGENT_CODE}
    scored = (t for t in run.trials() if t.arm in arms and t.is_scored())
    for task in sorted({trial.task for trial in scored}):
        if found := next(filter(_guides, files_under(run.task_copy(task) / "repo")), None):
            yield f"task {task}: agents now load its {found}, and its trials ran without"


def _guides(name: str) -> bool:
    path = PurePosixPath(name)
    return path.name in (*INSTRUCTION_NAMES, *INSTRUCTIONS) or any(map(path.is_relative_to, SKILL_FOLDERS))


def reworded(arm: str, old: Preflight, new: Preflight) -> Iterator[str]:
    """How an arm's first request differs from its stored one, in what depends on neither machine nor day."""
    for name in sorted(old.tools.keys() | new.tools.keys()):
        if _words(old.tools.get(name)) != _words(new.tools.get(name)):
            yield f"arm {arm}: its tool {name} changed"
    if _prose(old.system) != _prose(new.system):
        yield f"arm {arm}: its system prompt changed"


def _words(tool: object) -> list[str]:
    return VARYING.sub("", json.dumps(tool, sort_keys=True).replace("\\n", " ")).split()


def _prose(text: str) -> set[str]:
    lines = (VARYING.sub("", line).split() for line in text.splitlines() if not re.match(r"[\da-f]{7}", line))
    return {" ".join(words) for words in lines if len(words) >= PROSE_WORDS}
