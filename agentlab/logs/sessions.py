"""Log files as runs of an agent: each main log with its continuations and subagents, and copied history once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from agentlab.audit.matches import audit_log
from agentlab.core.errors import UserError
from agentlab.core.progress import shown_if_long
from agentlab.core.trajectory import Trajectory, Usage, make_relative
from agentlab.logs import source, values
from agentlab.logs.formats import parse_log
from agentlab.logs.reader import add_totals, add_up, adopt, output_beyond_steps
from agentlab.logs.source import Problems

_LINK = re.compile(rb'"(?:continued_trajectory_ref|trajectory_path)"\s*:\s*"')
_ORPHAN = "subagents' logs without their parent's, each taken as a trial (1)"
_DEEPEST = 20  # subagents within subagents
_COUNT_SUBAGENTS = ("claude-stream", "atif")  # these formats' totals cover them, even without their steps

# Only an agent's own record of a session can be a subagent's, or hold another session's history.
_MAY_BE_RELATED = re.compile(
    rb'"(?:sessionId"|isSidechain"|session_meta"|id":\s*"ses|type":\s*"(?:session|thread\.started)")'
)


class _History:
    """As much of a log as shows what it shares with others."""

    def __init__(self, path: Path, log: Trajectory) -> None:
        self.path, self.session, self.parent = path, log.session_id, log.parent_session_id
        self.replies = [step.identity for step in log.steps]
        # Claude Code copies times too. Then the original is the log that stops, or goes its own way, first.
        self.seniority = self.parent is not None, log.started_at or 0, [s.started_at or 0 for s in log.steps]
        self.thread_usage = log.usage if log.format == "codex-exec" else Usage()  # with its earlier turns


@dataclass(frozen=True)
class Log:
    """Where a run's files are, so that it can be read again when it is asked for."""

    path: Path
    subagent_logs: tuple["Log", ...] = ()
    copied_steps: int = 0
    inherited: Usage | None = None

    def trajectory(self) -> Trajectory:
        return self.whole(_parse(self.path))

    def whole(self, parsed: Trajectory) -> Trajectory:
        trajectory, adopted = self._own(parsed), 0
        _follow(self.path, trajectory, {self.path})
        for log in self.subagent_logs:
            adopt(trajectory, [child := log._own(_parse(log.path))], may_be_counted=False)
            trajectory.warnings += child.warnings
            adopted += any(step.purpose == "subagent" for step in child.steps)
        _account_for_subagents(trajectory, adopted)
        make_relative(trajectory)
        audit_log(trajectory)
        return trajectory

    def _own(self, parsed: Trajectory) -> Trajectory:
        if self.copied_steps:
            _drop_copied(parsed, self.copied_steps)
        if self.inherited:
            parsed.usage = values.less(parsed.usage, self.inherited) or parsed.usage
        return parsed

    def patch(self) -> str | None:
        return _parse(self.path).patch

    def test_output(self) -> str | None:
        return None


class Sessions:
    """Reads files one at a time. Afterwards it knows which were no logs, and which could not be read."""

    def __init__(self, paths: list[Path]) -> None:
        self.others: list[Path] = []
        self.errors: list[UserError] = []
        self._children: defaultdict[str, list[tuple[Path, str | None]]] = defaultdict(list)
        histories = list(_histories(paths))
        self._copied = _copied_steps(histories)
        self._inherited = _inherited_usage(histories)
        for history in histories:
            if history.parent:
                self._children[history.parent].append((history.path, history.session))
        waiting = {history.path for history in histories if history.parent} | _followers(paths)
        self._paths = [path for path in paths if path not in waiting]

    def __iter__(self) -> Iterator[tuple[Log, Trajectory]]:
        for path in shown_if_long("Reading logs", self._paths):
            yield from self._read(path)
        while self._children:
            waiting = {session for children in self._children.values() for _, session in children}
            parent = min(self._children, key=lambda session: session in waiting)
            for path, _ in self._children.pop(parent):
                for log, trajectory in self._read(path):
                    trajectory.warnings.append(_ORPHAN)
                    yield log, trajectory

    def _read(self, path: Path) -> Iterator[tuple[Log, Trajectory]]:
        try:
            if (main := parse_log(path)) is None:
                self.others.append(path)
                return
            session = None if main.format in _COUNT_SUBAGENTS else main.session_id
            children = tuple(self._claim(session, path.parent))
            log = Log(path, children, self._copied.get(path, 0), self._inherited.get(path))
            whole = log.whole(main)
            if log.copied_steps and not whole.steps:
                raise UserError(f"{path} only repeats the history of another session.")
        except UserError as error:
            self.errors.append(error)
        else:
            yield log, whole

    def _claim(self, session: str | None, folder: Path) -> Iterator[Log]:
        """Each subagent goes to one parent: where a session was copied, to the copy beside it."""
        children = self._children.pop(session or "", [])
        near = [child for child in children if folder in child[0].parents] or children
        if rest := [child for child in children if child not in near]:
            self._children[session or ""] = rest
        for path, its_session in near:
            yield Log(path, copied_steps=self._copied.get(path, 0))
            yield from self._claim(its_session, folder)


def read_log(path: Path) -> Trajectory:
    return Log(path).trajectory()


def _parse(path: Path) -> Trajectory:
    if (trajectory := parse_log(path)) is None:
        raise UserError(
            f"{path} is not an agent's log in a format that agentlab reads. See docs/reference/imports.md."
        )
    return trajectory


def _histories(paths: list[Path]) -> Iterator[_History]:
    for path in paths:
        with suppress(OSError, UserError):  # it is reported when its turn comes
            if _MAY_BE_RELATED.search(source.head(path)) and (trajectory := parse_log(path)):
                yield _History(path, trajectory)


def _copied_steps(histories: Iterable[_History]) -> dict[Path, int]:
    """For each log, how many of its first steps belong to another session's."""
    owners: dict[str, str | None] = {}
    copied = {}
    for history in sorted(histories, key=lambda history: history.seniority):
        for count, reply in enumerate(history.replies, 1):
            if reply and owners.setdefault(reply, history.session) != history.session:
                copied[history.path] = count
    return copied


def _inherited_usage(histories: Iterable[_History]) -> dict[Path, Usage]:
    """For each stream that resumed a thread, the tokens that an earlier stream has reported already."""
    streams = [history for history in histories if history.thread_usage.total_tokens and history.session]
    totals: dict[str | None, list[Usage]] = defaultdict(list)
    inherited = {}
    for stream in sorted(streams, key=lambda stream: stream.thread_usage.total_tokens or 0):
        usage, earlier = stream.thread_usage, totals[stream.session]
        if before := [total for total in earlier if total != usage and values.less(usage, total)]:
            inherited[stream.path] = before[-1]
        earlier.append(usage)
    return inherited


def _drop_copied(trajectory: Trajectory, count: int) -> None:
    steps = trajectory.steps = trajectory.steps[count:]
    trajectory.session_usage = None
    add_up(trajectory)
    trajectory.warnings.append(f"steps copied from another session, counted only there ({count})")
    if steps and trajectory.started_at and trajectory.wall_s is not None:
        ended_at, trajectory.started_at = trajectory.started_at + trajectory.wall_s, steps[0].started_at
        trajectory.wall_s = values.span(trajectory.started_at, ended_at)


def _account_for_subagents(trajectory: Trajectory, adopted: int) -> None:
    """Some may be missing, unless the agent states a total of its own, which includes them."""
    started = sum(call.kind == "subagent" and call.ok is not False for call in trajectory.calls)
    inline = not adopted and any(step.purpose == "subagent" for step in trajectory.steps)
    if started > adopted and not inline and trajectory.format not in _COUNT_SUBAGENTS:
        _lower_bound(trajectory, "subagents whose tokens and calls are not in the log", started - adopted)
    stated = trajectory.session_usage
    if stated and (stated.total_tokens or 0) >= (trajectory.usage.total_tokens or 0):
        trajectory.usage, trajectory.complete = stated, trajectory.status is not None
        trajectory.warnings = [warning for warning in trajectory.warnings if "lower bounds" not in warning]


def _followers(paths: Iterable[Path]) -> set[Path]:
    """The files that are a part of another file's run."""
    found: set[Path] = set()
    for path in paths:
        with suppress(OSError, UserError):  # it is reported when its turn comes
            links = b'"ATIF' in source.head(path) and _LINK.search(source.content(path, Problems()))
            if links and path not in found and (trajectory := parse_log(path)):
                _follow(path, trajectory, seen := {path})
                found |= seen - {path}
    return found


def _follow(path: Path, whole: Trajectory, seen: set[Path], depth: int = _DEEPEST) -> None:
    """Add all that the file links to, and note those files in `seen`."""
    part, named = whole, [(path, name) for name in whole.subagent_files]
    while part.continued_in:
        if (found := _open(path, part.continued_in, seen)) is None:
            _lower_bound(whole, "ATIF logs whose continuations are missing or unreadable")
            break
        path, part = found
        _continue(whole, part)
        named += [(path, name) for name in part.subagent_files]
    children = []
    for parent, name in named:
        if depth and (found := _open(parent, name, seen)):
            _follow(*found, seen, depth - 1)
            children.append(found[1])
            whole.warnings += found[1].warnings
    if len(children) < len(named) and not output_beyond_steps(whole):
        _lower_bound(whole, "ATIF logs whose subagents' files are missing or unreadable")
    adopt(whole, children, may_be_counted=True)


def _open(beside: Path, name: str, seen: set[Path]) -> tuple[Path, Trajectory] | None:
    """Only within the linking file's folder. A path on the writer's machine is looked for there by its name."""
    link = PurePosixPath(name.replace("\\", "/"))
    within = [] if link.is_absolute() or ".." in link.parts else [str(link)]
    for path in (beside.parent / f"{place}{gz}" for place in (*within, link.name) for gz in ("", ".gz")):
        with suppress(OSError, ValueError, UserError):
            if path not in seen and path.is_file() and (part := parse_log(path)) and part.format == "atif":
                seen.add(path)
                return path, part
    return None


def _lower_bound(whole: Trajectory, cause: str, count: int = 1) -> None:
    whole.complete = False
    whole.warnings.append(f"{cause}, so totals are lower bounds ({count})")


def _continue(whole: Trajectory, part: Trajectory) -> None:
    """Harbor's totals run on from file to file, and others' start again. The steps show which."""
    if 0 < (whole.usage.output_tokens or 0) <= output_beyond_steps(part):
        whole.usage, whole.prompt_tokens = part.usage, part.prompt_tokens
        whole.cost_usd = part.cost_usd or whole.cost_usd
        whole.complete = part.complete and any(step.usage.output_tokens for step in part.steps)
    else:
        add_totals(whole, part)
    whole.steps += part.steps
    whole.warnings += part.warnings
    if whole.started_at and part.started_at:
        whole.wall_s = max(whole.wall_s or 0, part.started_at + (part.wall_s or 0) - whole.started_at)
