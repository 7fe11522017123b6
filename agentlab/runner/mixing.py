"""Tell what differs between a run's trials and those that would join them, since the two must not mix."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from agentlab.agents import AGENTS
from agentlab.agents.launch import INSTRUCTION_NAMES, SKILL_FOLDERS
from agentlab.config.stacks import INSTRUCTIONS
from agentlab.core.errors import UserError
from agentlab.core.hashing import files_under
from agentlab.core.records import ArmEntry, Forks, Manifest, Preflight, read_preflights
from agentlab.core.run_folder import RunFolder

_HASHED = {
    "hash": "what the agent is given",
    "tests_hash": "its hidden tests",
    "shared_config": "the shared config",
}
# Paths, ids, versions and dates, which differ from one start to the next.
VARYING = re.compile(r"\S*[\d/]\S*|\b(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]*\b")
PROSE_WORDS = 8  # shorter lines list files, or describe the machine


def refuse_mixing(run: RunFolder, changes: Iterable[str]) -> None:
    if not (changed := "".join(f"\n  {change}" for change in changes)) or not any(run.trials()):
        return
    advice = "Start a new run with `--out NEW_FOLDER`, or undo the changes."
    if _HASHED["tests_hash"] in changed:
        advice += f" To adopt new hidden tests: `agentlab evaluate {run.path} --regrade`."
    if re.search("agentlab's|agents now load|its system prompt", changed):
        advice += f" The run began with agentlab {run.manifest().agentlab_version}."
    raise UserError(
        f"{run.path} holds trials from before these changes, and they must not mix:{changed}\n{advice}"
    )


def changes(old: Manifest, new: Manifest) -> Iterator[str]:
    yield from _differences("", _fixed_settings(old), _fixed_settings(new))
    yield from _other_forks(old.forks, new.forks)
    if old.design and new.design:  # to choose these after seeing results would undo the verdicts' 5%
        yield from _differences("", old.design, new.design, ("metric", "margin"))
        if old.design.judged and new.design.judged and new.baseline not in (None, old.baseline):
            yield f"baseline was {old.baseline}, by which its arms are stopped, and is now {new.baseline}"
    for kind, noun in (("models", "model"), ("wires", "provider")):
        for name, before, after in _in_both(old.settings.get(kind, {}), new.settings.get(kind, {})):
            yield from _differences(f"{noun} {name}: ", before, after, before | after)
    of_arm = ["hash", "agent", "agent_version", *(["model"] if old.model == new.model else [])]
    for name, before, after in _in_both(old.arms, new.arms):
        yield from _differences(f"arm {name}: ", before, after, of_arm)
    for name, before, after in _in_both(old.tasks, new.tasks):
        yield from _differences(f"task {name}: ", before, after, ("hash", "tests_hash"))
        if len({before.image_id, after.image_id} - {None}) > 1:
            yield f"task {name}: its image changed"


def _fixed_settings(manifest: Manifest) -> dict[str, Any]:
    """All that bears on a trial's result. The budget and the number of jobs may change between calls."""
    settings = manifest.settings
    limits = {name: value for name, value in settings["limits"].items() if name != "max_cost"}
    return {
        "model": manifest.model,
        **limits,
        **{name: settings.get(name) for name in ("seed", "sandbox", "resources", "shared_config")},
    }


def _other_forks(old: Forks | None, new: Forks | None) -> Iterator[str]:
    before, after = (side and side.model_dump(exclude={"run", "changes"}) for side in (old, new))
    if before != after:
        yield "the trials and steps that are forked changed" if old else "it is no run of forks"
    elif old and new:
        yield from _differences("the change of arm ", new.changes | old.changes, new.changes)


def mining_changes(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> Iterator[str]:
    if not old or not new:
        return
    if any(old.get(name) and new.get(name) and old[name] != new[name] for name in ("root", "folder")):
        yield "its tasks are from another repository of the same name"
    for name in ("since", "path", "having", "describe"):
        if name in old and name in new and old[name] != new[name]:
            yield f"{name} was {old[name] or 'not set'}, and is now {new[name] or 'not set'}"


def drift(old: Manifest, new: Manifest) -> Iterator[str]:
    """What changed outside the experiment's own files."""
    yield from changed_parts(old.arms, new.arms)
    for name, before, after in _in_both(*(side.settings.get("listed_prices", {}) for side in (old, new))):
        yield from _differences(f"the listed price of {name}: ", before, after)


def changed_parts(old: Mapping[str, ArmEntry], new: Mapping[str, ArmEntry]) -> Iterator[str]:
    """Across arms too: one that is added later is compared with those that ran before."""
    before, after = (
        {name: value for arm in arms.values() for name, value in (arm.parts or {}).items()}
        for arms in (old, new)
    )
    yield from (f"{name} changed" for name, value in after.items() if before.get(name, value) != value)


def _in_both(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    return [(name, old[name], new[name]) for name in new if name in old]


def _differences(prefix: str, old: Any, new: Any, names: Iterable[str] = ()) -> Iterator[str]:
    """Between two dicts or records, in these fields or else in those of the new one."""
    old, new = dict(old), dict(new)
    for name in names or new:
        if (was := old.get(name)) != (now := new.get(name)):
            how = f"{_HASHED[name]} changed" if name in _HASHED else f"{name} was {was}, and is now {now}"
            yield prefix + how


# Arms that began before their parts were recorded. Only what they did record can be compared.


def unrecorded(run: RunFolder) -> dict[str, ArmEntry]:
    return (
        {name: arm for name, arm in run.manifest().arms.items() if arm.parts is None} if run.exists() else {}
    )


def judged_by_first_request(run: RunFolder) -> set[str]:
    """Those with scored trials. Their stored first request stands in."""
    arms = unrecorded(run)
    return {trial.arm for trial in run.trials() if trial.arm in arms and trial.is_scored()} if arms else set()


def first_request_changes(run: RunFolder, requests: Mapping[str, Preflight]) -> Iterator[str]:
    stored = read_preflights(run.path)
    for arm in sorted(judged_by_first_request(run) & requests.keys()):
        if arm in stored:
            yield from reworded(arm, stored[arm], requests[arm])
        # An image's files are not in the run folder, so the one that was just opened speaks for them.
        manifest, loaded = run.manifest(), requests[arm].from_workspace
        in_images = any(task.image for task in manifest.tasks.values())
        if loaded and in_images and manifest.arms[arm].agent in AGENTS:
            yield f"arm {arm}: agents now load a repository's {loaded[0]}, and its trials ran without"


def withheld_instructions(run: RunFolder) -> Iterator[str]:
    """They were not given a repository's instructions and skills, unless they ran a command."""
    arms = {name for name, arm in unrecorded(run).items() if arm.agent in AGENTS}
    scored = (trial for trial in run.trials() if trial.arm in arms and trial.is_scored())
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
