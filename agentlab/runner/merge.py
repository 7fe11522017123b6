"""Merge run folders of one experiment, from several machines, into one."""

import hashlib
import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from agentlab.core.errors import UserError
from agentlab.core.files import whole_lines
from agentlab.core.git import STORE
from agentlab.core.project import Project
from agentlab.core.records import Manifest, read_preflights
from agentlab.core.run_folder import MANIFEST, REQUESTS, STATUS, RunFolder, Spend, TrialFolder
from agentlab.runner.design import joint_design
from agentlab.runner.manifest import join, refuse_foreign_folder
from agentlab.runner.mixing import changes, drift, first_request_changes, unrecorded, withheld_instructions

CRUMB = 1e-7  # dollars that may be only rounding

Key = tuple[str, str, int]
Tries = dict[str, TrialFolder]  # by identity, so that a copy of a try is not a second one


def merge(runs: Iterable[str | Path], out: str | Path) -> Path:
    """Copy the runs' trials into `out`, which may be new or a run itself. On a conflict nothing is written."""
    target = RunFolder(Path(out).expanduser().resolve())
    sources = [RunFolder(Path(path).expanduser().resolve()) for path in runs]
    if not sources:
        raise UserError("name at least one run folder to merge.")
    if not target.exists():
        refuse_foreign_folder(target, Project.find().root)
    everyone = list(dict.fromkeys([target] * target.exists() + sources))
    manifest, tries = _joint_manifest(everyone), _all_tries(everyone)
    manifest.design = joint_design(everyone, target, manifest.settings.get("seed", 0))
    _refuse_conflicts(tries)
    with target.lock():
        for source in everyone:
            _copy_missing(source.path / "inputs" / "tasks", target.path / "inputs" / "tasks")
            _copy_missing(source.task_copy(STORE) / "pack", target.task_copy(STORE) / "pack")
            _copy_missing(source.path / "preflight", target.path / "preflight")
        target.write_manifest(manifest)
        _merge_spending(everyone, target)
        for key, found in tries.items():
            place = target.trial(*key)
            for new, outdated in _lacking(place, found):
                _adopt(place, new, outdated)
    return target.path


def _joint_manifest(runs: Sequence[RunFolder]) -> Manifest:
    joint = runs[0].manifest()
    for run in runs[1:]:
        other = run.manifest()
        _refuse_other(run, "the runs before it", [*changes(joint, other), *drift(joint, other)])
        join(joint, other, into=joint)
        joint.tasks |= {
            name: task for name, task in other.tasks.items() if task.image_id or name not in joint.tasks
        }
        joint.price_day = joint.price_day or other.price_day
    older = [run for run in runs if unrecorded(run)]
    for old, new in product(older, (run for run in runs if run not in older)):
        requests = read_preflights(new.path)
        _refuse_other(new, old.path, [*withheld_instructions(old), *first_request_changes(old, requests)])
    return joint


def _refuse_other(run: RunFolder, than: Path | str, changed: list[str]) -> None:
    if changed:
        raise UserError("\n  ".join([f"{run.path} is not the same experiment as {than}:", *changed]))


def _all_tries(runs: Sequence[RunFolder]) -> dict[Key, Tries]:
    tries: dict[Key, Tries] = defaultdict(dict)
    for trial in (trial for run in runs for trial in run.trials()):
        found = tries[trial.arm, trial.task, trial.attempt]
        for each in (*trial.earlier_tries(), trial):
            if identity := _identity(each):
                found[identity] = max(found.get(identity, each), each, key=_progress)
    return tries


def _identity(trial: TrialFolder) -> str | None:
    """The same in a copy that was made while the try ran. None if it has recorded nothing."""
    if first := next(whole_lines(trial / REQUESTS), None):
        return str(json.loads(first)["started_at"])
    return hashlib.sha256((trial / STATUS).read_bytes()).hexdigest() if (trial / STATUS).exists() else None


def _progress(trial: TrialFolder) -> tuple[bool, int, bool]:
    """Orders the copies of one try."""
    ended, verdict = (trial / STATUS).exists(), trial.verdict()
    return ended, 0 if ended else len(trial.requests()), verdict is not None and verdict.grade == "graded"


def _merge_spending(runs: Sequence[RunFolder], target: RunFolder) -> None:
    """All that any of them spent, and once: preflights and estimates too, which no trial records."""
    entries = {name: cost for run in runs for name, cost in _spending(run).items()}
    booked, spend = _spending(target), Spend(target.path)
    for name, cost in entries.items():
        if name not in booked:
            spend.enter(name, cost)


def _spending(run: RunFolder) -> dict[str, float]:
    """By id. Lines without one are known by the requests that they paid for, and what is left by the first."""
    spend = Spend(run.path)
    entries = spend.entries
    if (nameless := spend.spent - sum(entries.values())) < CRUMB:
        return entries
    tries = (each for trial in run.trials() for each in (*trial.earlier_tries(), trial))
    requests = {
        name: request.cost_usd
        for each in tries
        for request in each.requests()
        if request.cost_usd
        and request.billed_usd is None
        and (name := f"at:{request.started_at}") not in entries
    }
    first = min(requests, default=hashlib.sha256((run.path / MANIFEST).read_bytes()).hexdigest()[:16])
    rest = nameless - sum(requests.values())
    return entries | requests | ({f"beside:{first}": rest} if rest >= CRUMB else {})


def _refuse_conflicts(tries: dict[Key, Tries]) -> None:
    scored = ([str(trial.path) for trial in found.values() if trial.is_scored()] for found in tries.values())
    if conflicts := [" and ".join(paths) for paths in scored if len(paths) > 1]:
        heading = f"{len(conflicts)} trials were scored more than once, and choosing would bias them:"
        raise UserError(
            "\n  ".join([heading, *conflicts[:10]])
            + "\nNothing was merged. Give each machine its own arms, tasks or wave, or leave one run out."
        )


def _lacking(place: TrialFolder, found: Tries) -> Iterator[tuple[TrialFolder, TrialFolder | None]]:
    """The tries that the target needs, the scored one last, each with the target's copy from before it ended."""
    for identity, trial in sorted(found.items(), key=lambda pair: pair[1].is_scored()):
        if trial.path.parent == place.path.parent:
            continue
        copy = next((own for own in (*place.earlier_tries(), place) if _identity(own) == identity), None)
        if copy is None or copy.status() is None:
            yield trial, copy


def _adopt(place: TrialFolder, trial: TrialFolder, outdated: TrialFolder | None) -> None:
    complete = _copy_beside(trial.path, place.path)
    if outdated:
        later = [] if outdated == place else place.earlier_tries()[-1:]
        shutil.rmtree(outdated.path)
        if later and later[0] != outdated:
            later[0].path.rename(outdated.path)  # their numbers must have no gap
    place.adopt(complete)


def _copy_missing(source: Path, target: Path) -> None:
    for entry in source.glob("[!.]*"):
        if not (target / entry.name).exists():
            _copy_beside(entry, target / entry.name).rename(target / entry.name)


def _copy_beside(source: Path, place: Path) -> Path:
    """A copy that one rename puts in place, so that an interrupted merge can simply be repeated."""
    draft = place.with_name(f".{place.name}.incoming")
    shutil.rmtree(draft, ignore_errors=True)
    draft.parent.mkdir(parents=True, exist_ok=True)
    return Path(
        shutil.copytree(source, draft, symlinks=True) if source.is_dir() else shutil.copyfile(source, draft)
    )
