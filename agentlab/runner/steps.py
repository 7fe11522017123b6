"""Run the hidden tests on a trial's workspace as it was after a step."""

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from agentlab.core.errors import InfraError, UserError
from agentlab.core.files import locked
from agentlab.core.history import Checkpoint, History, cache_of
from agentlab.core.progress import Progress
from agentlab.core.project import Project
from agentlab.core.records import Files
from agentlab.core.run_folder import RunFolder
from agentlab.runner.grading import in_sandboxes, sandbox_for
from agentlab.sandbox.protocol import Opener
from agentlab.sandbox.tree import Blob
from agentlab.sandbox.workspace import diff_blobs
from agentlab.tasks.kinds import by_patch, graded_in_trial, load_copy, require_gradable
from agentlab.tasks.protocol import Task

Due = Sequence[tuple[History, Checkpoint]]


def grade_steps(run: RunFolder, due: Due, sandbox: str | None, jobs: int | None, deadline: float) -> None:
    """Grade each once more, into the cache. None is begun after `deadline`, on the monotonic clock."""
    distinct = list({history.place_of(point): (history, point) for history, point in due}.values())
    if not distinct or time.monotonic() >= deadline:
        return
    manifest = run.manifest()
    tasks = {name: _task(run, name) for name in {history.folder.task for history, _ in distinct}}
    require_gradable(tasks.values())
    # A folder from elsewhere must not get its code run unconfined just because it is being read.
    ours = run.path.resolve().is_relative_to((Project.find().root / "data" / "runs").resolve())
    kind = sandbox_for(manifest, sandbox, tasks.values(), trusted=ours, isolated=True)
    with locked(cache_of(run, ".lock")), closing(Progress("Grading steps", len(distinct))) as progress:

        def grade(history: History, point: Checkpoint, open_sandbox: Opener) -> None:
            if time.monotonic() < deadline:
                _grade(history, point, tasks[history.folder.task], open_sandbox)
                progress.advance(f"{history.folder}: step {point.step}")

        work = [(tasks[history.folder.task], partial(grade, history, point)) for history, point in distinct]
        in_sandboxes(work, kind, manifest.settings, jobs, run.path.name)


def _grade(history: History, point: Checkpoint, task: Task, open_sandbox: Opener) -> None:
    def blobs(files: Files) -> dict[str, Blob]:
        return {path: Blob(one.mode, history.folder.blob(one.blob)) for path, one in files.items() if one}

    if (patch := history.patch_of(point)) is None:
        files = point.files or {}
        patch = diff_blobs(blobs({path: history.originals[path] for path in files}), blobs(files))
    verdict, _ = by_patch(task).grade(patch, open_sandbox)
    if verdict.grade != "graded":
        raise InfraError(f"step {point.step} of {history.folder} could not be graded: {verdict.reason}")
    history.add_verdict(point, verdict)


def _task(run: RunFolder, name: str) -> Task:
    task, entry = load_copy(copy := run.task_copy(name)), run.manifest().tasks[name]
    if graded_in_trial(task):
        raise UserError(f"{name} is a Harbor task, which is graded only in the agent's container.")
    if (task.hash, task.tests_hash) != (entry.hash, entry.tests_hash):
        raise UserError(f"{copy} is not the task that the run recorded. `agentlab evaluate` says what to do.")
    return task
