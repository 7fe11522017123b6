"""Grade the trials of a run folder that need it, by the run's own copy of each task."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

from agentlab.config.experiment import load_experiment
from agentlab.core.damage import CheckedTrial
from agentlab.core.errors import InfraError, UserError
from agentlab.core.files import locked
from agentlab.core.progress import Progress, say
from agentlab.core.project import Project
from agentlab.core.records import Manifest, Verdict
from agentlab.core.run_folder import PATCH, TEST_OUTPUT, VERDICT, RunFolder, TrialFolder
from agentlab.core.words import some
from agentlab.runner.manifest import keep_copy
from agentlab.runner.plan import choose_sandbox
from agentlab.runner.selection import load_tasks, project_tasks, with_descriptions
from agentlab.sandbox import SANDBOXES, SandboxKind, grading_pool, jobs_that_fit, opener, resources_from
from agentlab.sandbox.protocol import Opener
from agentlab.tasks.kinds import by_patch, graded_in_trial, load_copy, load_task, require_gradable
from agentlab.tasks.protocol import Task

Result = TypeVar("Result")
Due = dict[TrialFolder, Task]


def grade(run: RunFolder, sandbox: str | None, jobs: int | None, *, regrade: bool) -> None:
    manifest = run.manifest()
    if regrade:
        _adopt_present_tests(run)
    refuse_changed_copies(run, regrade)
    if regrade:  # only verdicts by the tests that the manifest names are counted, and grading uses the copies
        with run.amending() as amended:
            for name, entry in amended.tasks.items():
                entry.tests_hash = load_copy(run.task_copy(name)).tests_hash
    due = to_grade(run, regrade)
    _explain_ungradable({trial: due.pop(trial) for trial in list(due) if graded_in_trial(due[trial])})
    if outdated := {} if regrade else _scored_another_way(run, growing=bool(due)):
        say(
            f"{len(outdated)} trials were scored by an older rule. They are graded again, so that scores compare."
        )
        due, regrade = due | outdated, True
    if due:
        kind = sandbox_for(manifest, sandbox, due.values(), trusted=True, isolated=not manifest.synthetic)
        grade_trials(run, due, kind, jobs, regrade=regrade)


def grade_trials(
    run: RunFolder, due: Due, kind: SandboxKind, jobs: int | None, *, regrade: bool
) -> list[Verdict]:
    require_gradable(due.values())
    with closing(Progress("Grading", len(due))) as progress:

        def grade_one(trial: TrialFolder, open_sandbox: Opener) -> Verdict:
            verdict = grade_trial(trial, due[trial], open_sandbox, regrade)
            if verdict.grade == "grader_error":
                progress.advance(f"{trial}: grader error, {verdict.reason}", notable=True)
            else:
                progress.advance(f"{trial}: {'resolved' if verdict.resolved else 'unresolved'}")
            return verdict

        work = [(task, partial(grade_one, trial)) for trial, task in due.items()]
        return in_sandboxes(work, kind, run.manifest().settings, jobs, run.path.name)


def sandbox_for(
    run: Manifest, name: str | None, tasks: Collection[Task], *, trusted: bool, isolated: bool
) -> SandboxKind:
    """The run's own, if it works here and isolates or is `trusted`. A patch is code that a model wrote."""
    own = SANDBOXES.get(run.settings.get("sandbox", ""))
    if name is None and own and (own.isolates or trusted) and own.problem() is None:
        return own
    return choose_sandbox(name, tasks, isolated=isolated)


def in_sandboxes(
    work: Sequence[tuple[Task, Callable[[Opener], Result]]],
    kind: SandboxKind,
    settings: Mapping[str, Any],
    jobs: int | None,
    run: str = "",
) -> list[Result]:
    """Do work on tasks in parallel, as a run's or an experiment's `settings` say of resources and images."""
    resources = resources_from(settings.get("resources"), kind)
    left, lock = Counter(task.start.image for task, _ in work), threading.Lock()

    def do(task: Task, piece: Callable[[Opener], Result]) -> Result:
        result = piece(opening)
        with lock:
            left[image := task.start.image] -= 1
            last = not left[image]
        if last and (settings.get("dataset") or {}).get("remove_images"):
            release(kind, image)
        return result

    with grading_pool(opener(kind, resources, run), jobs or jobs_that_fit(kind, resources)) as (
        pool,
        opening,
    ):
        return list(pool.map(lambda pair: do(*pair), work))


def grade_trial(trial: TrialFolder, task: Task, open_sandbox: Opener, regrade: bool = False) -> Verdict:
    with locked((trial / VERDICT).with_name(".lock")):
        earlier = _current_verdict(trial, task)
        if earlier and not regrade:
            return earlier  # another process was first
        checked = CheckedTrial(trial)
        if (patch := checked.patch) is None:
            reason = f"{trial}/{PATCH} is damaged or lost. Restore it from a copy, and evaluate again"
            verdict = Verdict(grade="grader_error", reason=reason)
            if not (trial / VERDICT).exists():  # one that is there holds again once the patch is back
                trial.write_verdict(verdict, reason.encode())
            return verdict
        verdict, output = by_patch(task).grade(patch, open_sandbox)
        digests = {"patch_hash": patch, "output_hash": output}
        verdict = verdict.model_copy(update={k: hashlib.sha256(v).hexdigest() for k, v in digests.items()})
        # A machine that cannot run the tests must not wipe out a good verdict.
        if verdict.grade == "graded" or not _is_by_its_tests(checked.verdict, task):
            trial.write_verdict(verdict, output)
        return verdict


def to_grade(run: RunFolder, regrade: bool = False) -> Due:
    """The scored trials that lack a verdict from today's tests, task by task; with `regrade`, all scored trials."""
    scored = sorted((one for one in run.trials() if CheckedTrial(one).scored), key=lambda trial: trial.task)
    tasks = {name: load_copy(run.task_copy(name)) for name in {trial.task for trial in scored}}
    pairs = ((trial, tasks[trial.task]) for trial in scored)
    return {trial: task for trial, task in pairs if regrade or not _current_verdict(trial, task)}


def _explain_ungradable(left: Due) -> None:
    lacking = [trial for trial, task in left.items() if not _current_verdict(trial, task)]
    checked = map(CheckedTrial, lacking)
    damaged = [str(one.folder) for one in checked if one.verdict is None and VERDICT in one.damaged]
    why = "A Harbor task is graded in the agent's container, which is gone."
    if kept := len(left) - len(lacking):
        say(f"{kept} of the trials cannot be graded again, and keep their verdicts. {why}")
    if damaged:
        say(f"The verdict is damaged in {', '.join(damaged)}. {why} Restore it from a copy.")
    if names := [name for name in map(str, lacking) if name not in damaged]:
        say(
            f"No verdict by the run's tests can be had for {some(names)}. {why} "
            "Once `agentlab check` passes, move those trials' folders out of the run, and run it again."
        )


def refuse_changed_copies(run: RunFolder, regrade: bool) -> None:
    """A damaged copy of a task would fail every patch. Only `regrade` says that its tests were changed on purpose."""
    for name, entry in run.manifest().tasks.items():
        task = load_copy(copy := run.task_copy(name))
        if task.hash != entry.hash and not graded_in_trial(task):
            raise UserError(
                f"The prompt or repository in {copy} is not what the trials were given. Restore it from a copy."
            )
        if task.tests_hash != entry.tests_hash and (graded_in_trial(task) or not regrade):
            meant = "" if graded_in_trial(task) else " If you changed them, evaluate with --regrade."
            raise UserError(
                f"The hidden tests in {copy} are not those that the run recorded. Restore them from a copy.{meant}"
            )


def _current_verdict(trial: TrialFolder, task: Task) -> Verdict | None:
    """None where grading would mend it: it is damaged, or came from other tests or other bytes."""
    checked = CheckedTrial(trial)
    if (verdict := checked.verdict) is None or not _is_by_its_tests(verdict, task):
        return None
    if graded_in_trial(task):
        return verdict
    # Format 1 does not say which bytes were graded, and a patch that git wrote seldom fails to apply.
    doubted = verdict.patch_hash is None and "the patch does not apply" in verdict.reason
    return None if doubted or (checked.test_output is None and TEST_OUTPUT in checked.damaged) else verdict


def _is_by_its_tests(verdict: Verdict | None, task: Task) -> bool:
    return verdict is not None and verdict.grade == "graded" and verdict.tests_hash == task.tests_hash


def release(kind: SandboxKind, image: str | None) -> None:
    """Remove an image if agentlab pulled it. Failing to is no reason to stop."""
    try:
        if image and kind.images and kind.images.release(image):
            say(f"Removed the image {image}.")
    except InfraError as error:
        say(f"The image {image} stays: {error}")


def _scored_another_way(run: RunFolder, *, growing: bool) -> Due:
    """A run that is wholly by the older rule stays as it was published. Scores of 0 and 1 are the same by both."""
    old = set()
    for trial in run.trials():
        with suppress(UserError):  # a damaged verdict is due anyway
            if (verdict := trial.verdict()) and 0 < (verdict.score or 0) < 1 and verdict.score_rule == 1:
                old.add(trial)
            elif verdict and verdict.score_rule > 1:
                growing = True
    scored = to_grade(run, True) if old and growing else {}
    return {trial: task for trial, task in scored.items() if trial in old and not graded_in_trial(task)}


def _adopt_present_tests(run: RunFolder) -> None:
    """Take over corrected hidden tests, for the tasks whose prompt and repository are still the run's."""
    present = _present_tasks(run)
    with run.lock():
        manifest = run.manifest()
        for task in present:
            if (kept := manifest.tasks.get(task.id)) is None:
                continue
            if task.hash != kept.hash:
                say(
                    f"{task.id}: its prompt or repository has changed, so the run's own hidden tests are used."
                )
            elif graded_in_trial(task):
                if task.tests_hash != kept.tests_hash:
                    say(f"{task.id}: its changed tests need a new run, with `--out NEW_FOLDER`.")
            elif not (task.tests_hash == kept.tests_hash == load_copy(run.task_copy(task.id)).tests_hash):
                say(f"{task.id}: using the changed hidden tests.")
                keep_copy(run, task)


def _present_tasks(run: RunFolder) -> list[Task]:
    manifest = run.manifest()
    if not manifest.settings.get("dataset"):
        folders = project_tasks(Project.find())
        for name in sorted(manifest.tasks.keys() - folders.keys()):
            say(
                f"{name}: it is not in this project's tasks/, so the run's own hidden tests are used. "
                f"To change them, edit {run.task_copy(name)}."
            )
        tasks = [load_task(folders[name]) for name in manifest.tasks if name in folders]
        return with_descriptions(tasks, manifest.settings.get("mining", {}).get("describe"), manifest)
    try:
        return load_tasks(load_experiment(manifest.experiment)).tasks
    except UserError as error:
        say(f"The run's own copies of its instances are used: {error}")
        return []
