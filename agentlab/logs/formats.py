"""The log formats, and reading a file in whichever of them its content shows.

A new format is a subclass of `Reader`, a line in `_READERS`, and a sample in tests/logs/samples.py.
"""

import re
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path

from agentlab.core.calls import names_old_text
from agentlab.core.errors import UserError
from agentlab.core.trajectory import Json, Trajectory
from agentlab.logs import atif, claude, codex_exec, codex_rollout, opencode, pi, source, swe_agent
from agentlab.logs.reader import MALFORMED, Reader
from agentlab.logs.source import Problems

# Where one run was kept in several formats, the first here is read: it tells the most.
_READERS: list[type[Reader]] = [
    claude.Stream,
    claude.Session,
    codex_rollout.Rollout,
    opencode.Export,
    opencode.Stream,
    pi.Session,
    swe_agent.Mini,
    swe_agent.Full,
    codex_exec.Stream,
    atif.Atif,
]
FORMATS = {reader.format: reader for reader in _READERS}

_BEGINS_LATE = "the log begins after the run does, so its totals are lower bounds"
_EVENTS_TO_RECOGNISE = 200
_LONGEST_PREAMBLE = 4 * 2**20
# Every format has one of these keys near its start. Other files are passed over without reading them whole.
_LOG_KEY = re.compile(
    rb'"(type|info|messages|schema_version|steps|trajectory|trajectory_format|environment|history)"\s*:'
)
_OPENS_A_DOCUMENT = re.compile(rb'^\s{0,8}\{\s*"(info|schema_version|trajectory|environment)"', re.M)

_Split = Callable[[bytes, Problems], Iterable[Json]]


def parse_log(path: Path) -> Trajectory | None:
    """One file as it stands, or None if it is no log. A log that cannot be read is a UserError."""
    problems = Problems()
    try:
        if not _may_be_a_log(path):
            return None
        data = source.content(path, problems)
        indented = data.startswith((b"{\n", b"{\r\n"))
        trajectory = (
            (None if indented else _read_events(source.events, data, problems))
            or _read_document(data, problems)
            or _read_events(source.indented_events, data, problems)
        )
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    except source.TooDeepError as error:
        raise UserError(f"{path} holds {error}, which is past the limit.") from error
    except MALFORMED as error:
        raise UserError(f"{path} looks like an agent's log, but is cut off or damaged: {error}.") from error
    if trajectory:
        finish(trajectory, problems)
    return trajectory


def _may_be_a_log(path: Path) -> bool:
    if _LOG_KEY.search(start := source.head(path)):
        return True
    # A job's own output, such as that of an install, may come first.
    return b"\0" not in start and bool(_LOG_KEY.search(source.head(path, _LONGEST_PREAMBLE)))


def _read_events(split: _Split, data: bytes, problems: Problems) -> Trajectory | None:
    found, first = Problems(), []
    events = split(data, found)
    for event in islice(events, _EVENTS_TO_RECOGNISE):
        first.append(event)
        for reader in _READERS:
            if reader.marks and reader.recognises(event):
                trajectory = reader(found).read(chain(first, events))
                if reader.is_midway(event):  # as `tail` and a rotated or capped log leave it
                    trajectory.complete = False
                    trajectory.warnings.append(_BEGINS_LATE)
                problems.update(found)
                return trajectory
    return None


def _read_document(data: bytes, problems: Problems) -> Trajectory | None:
    found = Problems()
    try:
        document = source.document(data, found)
    except ValueError as error:
        if isinstance(error, source.TooDeepError) or _OPENS_A_DOCUMENT.search(data[:1000]):
            raise
        return None
    for reader in _READERS if isinstance(document, dict) else ():
        if not reader.marks and reader.recognises(document):
            problems.update(found)
            return reader(problems).read(document)
    return None


def finish(trajectory: Trajectory, problems: Problems) -> None:
    """What holds for every format."""
    if trajectory.steps and trajectory.usage.output_tokens is None:
        trajectory.complete = False
    for step in trajectory.steps:
        for call in step.calls:
            if call.todos is not None and call.ok is not False:
                step.todos = call.todos
            for edit in call.edits:
                if edit.ok and edit.match is None and names_old_text(call, edit):
                    edit.match = "unknown"
    trajectory.warnings += [f"{problem} ({count})" for problem, count in problems.items()]
