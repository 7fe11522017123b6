"""Go through a history, newest first, until enough commits have become tasks."""

import shutil
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path, PurePosixPath

from dateutil import parser as dates
from filelock import FileLock, Timeout
from tqdm import tqdm

from agentlab import sandbox
from agentlab.config.experiment import Experiment
from agentlab.config.settings import RepositorySettings
from agentlab.core.errors import UserError, explaining_full_disk
from agentlab.core.files import make_output_folder, write_atomically
from agentlab.core.hashing import digest
from agentlab.core.mined import MinedCommit, MinedFolder, funnel
from agentlab.core.progress import say
from agentlab.core.run_folder import Spend
from agentlab.mining import validation
from agentlab.mining.describe import Describer
from agentlab.mining.history import MAX_FILES, MAX_LINES, Diff, Repository, Tree
from agentlab.mining.validation import Rejected, Validator
from agentlab.sandbox import default_jobs, grading_pool, janitor, opener, resources_from
from agentlab.sandbox.protocol import Opener
from agentlab.tasks.command import CommandTask
from agentlab.tasks.kinds import load_task
from agentlab.tasks.paths import role

_TOO_LARGE = f"changes over {MAX_FILES} files or {MAX_LINES} lines"
_REPEAT = "repeats a newer commit"
_ELSEWHERE = "needs submodules or LFS"
# These say that the recipe no longer fits the history. Mining ends once those in a row weigh 1.
_SETBACKS = {validation.HANGS: 1 / 2} | dict.fromkeys(
    (validation.SETUP_FAILS, validation.NO_REPORT, validation.FAIL_AFTER, validation.NO_RUNNER), 1 / 8
)


def mine_for(
    experiment: Experiment,
    folder: Path,
    payer: Path | None,
    *,
    commit: str | None = None,
    retry: bool = False,
) -> list[MinedCommit]:
    """What a model's prompts cost is booked in the folder `payer`. With none, no model is asked.

    Returns the record of each commit that was looked at, in this call or an earlier one.
    """
    settings, wanted = experiment.settings, experiment.repository
    assert wanted is not None
    kind = sandbox.choose(settings.sandbox or ("docker" if wanted.image else None), isolated=True)
    describer = None
    if wanted.describe and payer:
        spend = Spend(payer, settings.limits.max_cost)
        describer = Describer(wanted.describe, settings, experiment.project.environ(), spend)
        make_output_folder(payer)
    open_sandbox = opener(kind, resources_from(settings.resources.model_dump(), kind))
    # More at once than there are cores would only make tests time out.
    jobs = min(settings.jobs or default_jobs(), default_jobs())
    with explaining_full_disk():
        repository = Repository(wanted)
        _check(repository, commit)
        diffs = iter([repository.diff(commit)]) if commit else _history(repository)
        with _claim(folder, wanted), tempfile.TemporaryDirectory(dir=janitor.scratch_root()) as drafts:
            validator = Validator(repository, Path(drafts), kind.images is not None)
            miner = _Miner(repository, MinedFolder(folder), validator, retry)
            records = list(miner.examine_all(diffs, open_sandbox, jobs))
            if describer:
                miner.describe(describer, records)
    if not any(record.kept for record in records):
        raise UserError(_why_none(repository, records))
    say(_account(records, wanted))
    return records


def _check(repository: Repository, commit: str | None) -> None:
    if commit:
        if lacks := repository.diff(commit).lacks:
            raise UserError(f"commit {commit} {lacks}. A task needs one that changes source and tests.")
        return
    head = Tree(repository, repository.commit("HEAD"))
    if not any(role(name) == "test" for name in head):
        raise UserError(
            f"{repository.label} has no tests, and only a commit with tests can become a task. Tests are found "
            "by their names: a folder such as tests/, or files such as test_x.py, x.test.js and x_test.go."
        )
    if (absent := head.stored_elsewhere()) and not repository.settings.partial:
        raise UserError(
            f"{repository.label} has {absent}, whose content a task would lack. "
            "If the tests can do without it, add --partial."
        )


def _history(repository: Repository) -> Iterator[Diff]:
    settings = repository.settings
    paths, having, since = settings.path, settings.having, _date(settings.since)
    line = repository.ancestors(repository.commit("HEAD"))
    for diff in repository.changes(takewhile(lambda commit: commit.date >= since, line)):
        changed = [PurePosixPath(file.path) for file in diff.files if diff.lacks or file.role == "source"]
        if diff.commit.date < since:
            continue
        if paths and not any(name.is_relative_to(path) for name in changed for path in paths):
            continue
        if diff.lacks or not having or repository.text("ls-tree", diff.commit.parents[0], "--", *having):
            yield diff


def _claim(folder: Path, settings: RepositorySettings) -> AbstractContextManager[object]:
    if folder.is_file() or (folder / "task.json").exists() or folder == Path(str(settings.repo)):
        raise UserError(f"{folder} is in use. Give `out` a folder for the tasks to go in.")
    make_output_folder(folder)
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"another process is mining into {folder}. Wait for it to end.") from None


class _Miner:
    """With `retry`, it looks again at the candidates that were rejected."""

    def __init__(
        self, repository: Repository, folder: MinedFolder, validator: Validator, retry: bool
    ) -> None:
        self._repository, self._folder, self._validator = repository, folder, validator
        if (origin := repository.origin(folder.origins().get(repository.name))) is None:
            raise UserError(
                f"{folder.path} holds the tasks of another repository named {repository.name}. "
                "Mine this one into a new folder, with `agentlab mine --out`."
            )
        folder.set_origin(repository.name, origin)
        tried_with = {"setup", "test", "image", "test_timeout_s", "partial"}
        self._options = digest(repository.settings.model_dump(include=tried_with))
        self._known = self._settled(retry)
        tasks = [each for each in self._known.values() if (each.task or "").startswith(f"{repository.name}-")]
        self._seen = {each.change: each.commit for each in tasks if each.commit in repository.history}
        self._rebased = {each.change: each for each in tasks if each.commit not in repository.history}

    def examine_all(self, diffs: Iterator[Diff], open_sandbox: Opener, jobs: int) -> Iterator[MinedCommit]:
        """In the history's order, however many run at once, and never more than could still be needed."""
        waiting: deque[Future[MinedCommit] | MinedCommit] = deque()
        limit, kept, setbacks = self._repository.settings.limit, 0, 0.0
        began, new = time.monotonic(), 0
        with grading_pool(open_sandbox, jobs) as (pool, opener):
            while kept < limit and setbacks < 1:
                hopeful = sum(isinstance(each, Future) or each.kept for each in waiting)
                if hopeful < min(limit - kept, 2 * jobs) and (diff := next(diffs, None)):
                    record = self._known.get(diff.commit.id) or self._screen(diff)
                    unproved = record.kept and record.task is None
                    waiting.append(pool.submit(self._examine, diff, record, opener) if unproved else record)
                    if isinstance(waiting[0], Future):
                        continue
                if not waiting:
                    return
                record = first.result() if isinstance(first := waiting.popleft(), Future) else first
                kept += record.kept
                if isinstance(first, Future):
                    new += record.kept
                    say(_progress(record, kept, limit, (time.monotonic() - began) / new if new else None))
                ran = record.task or record.reason in (validation.PASS_BEFORE, validation.FLAKY)
                setbacks = 0 if ran else setbacks + _SETBACKS.get(str(record.reason), 0)
                yield record
        if kept and setbacks >= 1:
            say(
                f"Stopped at {record.date}, since {record.reason} for several commits in a row. {record.detail}\n"
                "If that was a passing fault, mine again with --retry."
            )

    def _settled(self, retry: bool) -> dict[str, MinedCommit]:
        """Earlier results that hold. A setback is tried again while there is no task: its cause may be mended."""
        known = self._folder.commits()
        any_task = any(record.task for record in known.values())

        def holds(record: MinedCommit) -> bool:
            if record.task or not record.candidate:
                return True
            if record.reason == _REPEAT and record.detail not in self._repository.history:
                return False
            again = retry or (record.reason in _SETBACKS and not any_task)
            return record.options == self._options and not again

        return {commit: record for commit, record in known.items() if holds(record)}

    def _screen(self, diff: Diff) -> MinedCommit:
        """All that can be told without running anything. A commit that was rebased keeps its task."""
        repository, commit = self._repository, diff.commit
        record = MinedCommit(
            commit=commit.id,
            repo=repository.label,
            date=f"{commit.date:%Y-%m-%d}",
            subject=commit.subject,
            candidate=not diff.lacks,
            reason=diff.lacks,
        )
        if record.candidate:
            lines = repository.changed_lines(diff)
            record.files, record.lines, record.options = len(diff.solution), len(lines), self._options
            record.change = digest(repr(lines), [file.path for file in diff.of("source", "test")])
            if record.files > MAX_FILES or record.lines > MAX_LINES:
                record.reason = _TOO_LARGE
            elif (twin := self._seen.setdefault(record.change, commit.id)) != commit.id:
                record.reason, record.detail = _REPEAT, twin
            elif earlier := self._rebased.get(record.change):
                return earlier.model_copy(update={"commit": commit.id})
            elif not repository.settings.partial and (absent := Tree(repository, commit).stored_elsewhere()):
                record.reason = _ELSEWHERE
                record.detail = f"It has {absent}. If the tests can do without, add --partial."
        if record.reason:
            self._folder.add(record)
        return record

    def _examine(self, diff: Diff, record: MinedCommit, opener: Opener) -> MinedCommit:
        try:
            task, record.flaky = self._validator.validate(diff, opener)
        except Rejected as rejection:
            record.reason = rejection.reason
            record.detail = rejection.detail.encode(errors="replace").decode()
        else:
            draft, home = self._folder.path / f".{task.id}", self._folder.path / task.id
            for leftover in (draft, home):  # of a call that was killed before its record
                shutil.rmtree(leftover, ignore_errors=True)
            task.save(draft)
            draft.rename(home)
            settings = task.settings
            record.task, record.statement = task.id, settings.statement
            record.fail_to_pass, record.pass_to_pass = len(settings.fail_to_pass), len(settings.pass_to_pass)
            record.prompt, record.proof = digest(task.statement), task.proof
        self._folder.add(record)
        return record

    def describe(self, describer: Describer, records: list[MinedCommit]) -> None:
        """Each prompt goes beside the task's own, which other runs use. One that a person edited needs none."""
        left, model = 0, str(self._repository.settings.describe)
        for record in (record for record in records if record.kept):
            task = load_task(self._folder.path / str(record.task))
            if not isinstance(task, CommandTask) or digest(task.statement) != record.prompt:
                continue
            if not (file := task.description_file(model)).exists():
                change = self._validator.change(self._repository.diff(record.commit))
                if (statement := describer.describe(change)) is None:
                    left += 1
                    continue
                write_atomically(file, statement.text)
                say(f"{task.id}: {statement.title}")
            record.statement = "model"
        if left:
            say(
                f"{left} tasks keep the prompt from their commit: the budget is spent, or the reply was unfit."
            )


def _date(text: str | None) -> datetime:
    try:
        date = dates.isoparse(text or "1970")
    except ValueError:
        raise UserError(f"'since' is {text!r}. Give a date such as 2025-06-30.") from None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _progress(record: MinedCommit, kept: int, limit: int, seconds_each: float | None) -> str:
    subject = "".join(filter(str.isprintable, record.subject[:60]))
    left = f"  ({tqdm.format_interval(seconds_each * (limit - kept))} left)" if seconds_each else ""
    return f"[{kept}/{limit}] {record.commit[:8]} {subject}: {record.reason or 'kept'}{left}"


def _account(records: list[MinedCommit], settings: RepositorySettings) -> str:
    """The funnel, for a terminal."""
    candidates = [record for record in records if record.candidate]
    lines = [
        f"{len(records):>5} commits",
        f"{len(candidates):>5} change both source and tests{_having(settings)}",
    ]
    (_, kept), *rejected = funnel(candidates)
    return "\n".join([*lines, *(f"{-count:>5}   {reason}" for reason, count in rejected), f"{kept:>5} tasks"])


def _having(settings: RepositorySettings) -> str:
    return f" and already had {' or '.join(settings.having)}" if settings.having else ""


def _why_none(repository: Repository, records: list[MinedCommit]) -> str:
    settings, candidates = repository.settings, [record for record in records if record.candidate]
    if not candidates:
        narrowed = " or ".join(repr(name) for name in ("since", "path", "having") if getattr(settings, name))
        fix = f"Widen {narrowed}." if narrowed else "Give a repository whose fixes come with tests."
        return f"no commit of {repository.label} changes both source and tests{_having(settings)}. {fix}"
    commonest = Counter(record.reason for record in candidates).most_common()[0][0]
    first = next(record for record in candidates if record.reason == commonest)
    detail = first.detail or "A task needs a commit whose tests fail without its change to the source."
    example = f"{first.commit[:8]}: {commonest}. {detail}"
    return f"no commit of {repository.label} gives a task.\n{_account(records, settings)}\n{example}"
