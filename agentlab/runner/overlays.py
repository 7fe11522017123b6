"""Check what arms add to and remove from the workspace, against the tasks that they will get."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from agentlab.agents.launch import INSTRUCTION_NAMES
from agentlab.config.validation import Problems
from agentlab.core.hashing import blob_id, files_under
from agentlab.core.words import counted
from agentlab.runner.arm import PreparedArm
from agentlab.sandbox import tree
from agentlab.sandbox.protocol import Source
from agentlab.sandbox.workspace import removed_by
from agentlab.tasks.paths import role
from agentlab.tasks.protocol import Task

Listing = Mapping[str, str]  # git's id of each file's content, by path


def check_overlays(arms: Sequence[PreparedArm], tasks: Sequence[Task]) -> list[str]:
    """Notes for the plan. Raises a UserError for an arm whose trials would be a sure tie or a sure loss."""
    arms = [arm for arm in arms if arm.overlay.files or arm.overlay.remove]
    if not arms or not tasks:
        return []
    listings = {task.id: _listing(task.start.source) for task in tasks}
    problems, notes = Problems(), list[str]()
    for arm in arms:
        with problems.collect():
            notes += _check(arm, tasks, listings)
    problems.raise_all()
    return notes


def _check(arm: PreparedArm, tasks: Sequence[Task], listings: Mapping[str, Listing]) -> Iterator[str]:
    if arm.overlay.remove and (held := [task.id for task in tasks if task.start.source is None]):
        raise arm.setup.refusal(
            f"'workspace.remove' cannot keep a file from the agent in task {held[0]}, whose "
            "image has it in the repository's history. Use mined tasks (`--repo PATH`) or ones with a repo/ folder."
        )
    added = {name: blob_id(content) for name, content in arm.overlay.files.items()}
    changed, harmless, needed = 0, [], []
    for task in tasks:
        files = listings[task.id]
        touched = {*removed_by(arm.overlay, files), *added}
        changed += any(files.get(name) != added.get(name) for name in touched)
        if shared := sorted(touched.intersection(task.reference_files)):
            if vital := [name for name in shared if _is_needed(name, task.reference_files)]:
                needed.append((task.id, vital[0]))
            else:
                harmless.append(shared[0])
    if not changed:
        why = "the files of 'add' are there already" if arm.overlay.files else "no file matches 'remove'"
        raise arm.setup.refusal(
            f"[workspace] changes nothing in {counted(len(tasks), 'task')} ({why}), so its trials would measure "
            "nothing. Run on a repository that it changes, with `--repo PATH`, or correct the table."
        )
    if needed:
        raise arm.setup.refusal(
            f"[workspace] keeps {needed[0][1]} out of the patch, so the arm could not solve "
            f"{counted(len(needed), 'task')} whose solution changes such a file, such as {needed[0][0]}. "
            "Take the file out of [workspace], or leave out those tasks."
        )
    if changed < len(tasks):
        yield (
            f"Note: {arm.name} changes the workspace in only {changed} of {len(tasks)} tasks. "
            "The others cost as much, and draw its measured effect towards zero."
        )
    if harmless:
        yield (
            f"Note: in {counted(len(harmless), 'task')} the solution also changes prose that {arm.name} keeps "
            f"out of the patch, such as {harmless[0]}."
        )


def _is_needed(name: str, solution: Collection[str]) -> bool:
    """A fix often updates the docs too. They count only where they are all of it."""
    return not _is_prose(name) or all(map(_is_prose, solution))


def _is_prose(name: str) -> bool:
    return PurePosixPath(name).name in INSTRUCTION_NAMES or role(name) == "prose"


def _listing(source: Source | None) -> Listing:
    if source is None:  # the files are in an image, which is not pulled for this
        return {}
    if isinstance(source, Path):
        return {name: blob_id(tree.read(source / name).content) for name in files_under(source)}
    return source.files()
