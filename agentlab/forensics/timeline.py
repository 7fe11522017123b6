"""What each call of a trajectory amounts to: a read, an edit of some match, a check, the claim."""

import re
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from agentlab.core.diffs import hunks_of
from agentlab.core.shell import UNNAMED, is_scratch, removed, shown, written
from agentlab.core.trajectory import Edit, Step, Todo, ToolCall, Trajectory
from agentlab.forensics.checks import check_of

_DONE = re.compile(
    r"\b(done|complete[d]?|finished|fixed|implemented|resolved|added|updated|changed|refactored|renamed|replaced"
    r"|removed|created|committed|migrated|moved|applied|corrected|made|summary|now \w+s|pass(es|ed|ing)?|in place)\b",
    re.I,
)
_GIVES_UP = re.compile(
    r"\b(unable to|not able to|could ?n[o'\u2019]t|can ?n?[o'\u2019]t|failed to|did ?n[o'\u2019]t manage to)"
    r" (fix|complete|finish|resolve|implement|solve|make|get|apply)\b"
    r"|(n[o'\u2019]t|never) (yet |been |fully )*(finished|complete|done|fixed|implemented|resolved)\b|\bg[ia]ve up",
    re.I,
)
_GOES_ON = re.compile(
    r"(^|[.!\n] *)(now,? |next,? )?(let me(?! know)|let's|I['\u2019]ll|I will|I need to)\b[^\n]*$", re.I
)
_SUBMITS = re.compile(r"^\s*submit\b|COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT_FINAL_OUTPUT")
_ADMITS = re.compile(
    r"\bstill fail|\b(tests?|checks?|build) (\w+ ){0,2}fail|\bfailures?\b|pre-?existing", re.I
)
_LISTS_REMAINING = re.compile(
    r"^[#* ]*(remaining( \w+)?|still to do|left to do|not done)[* ]*([:(]|$)", re.I | re.M
)
_OPENING_CHARS = 300

EventKind = Literal[
    "read",
    "search",
    "edit_exact",
    "edit_non_exact",
    "edit_wrong_block",
    "edit_unknown",
    "write",  # an accepted edit that names no old text: a whole file, a symbol, line numbers
    "edit_error",
    "shell_edit",
    "check_passed",
    "check_failed",
    "check_unknown",
    "shell",
    "todo",
    "subagent",
    "other",
    "error",
    "claim",
]
_BY_MATCH: dict[str | None, EventKind] = {
    "exact": "edit_exact",
    "non_exact": "edit_non_exact",
    "unknown": "edit_unknown",
    None: "write",
}


@dataclass(frozen=True)
class Event:
    step: int  # from 1
    kind: EventKind
    path: str | None = None
    detail: str = ""  # the matcher, the error, the command or the claim
    call: ToolCall | None = None  # None for the claim
    edit: Edit | None = None


@dataclass(frozen=True)
class Claim:
    step: int
    summary: str  # empty where only the to-do list or a submission makes the claim
    todos: tuple[str, ...] = ()  # all ticked

    @property
    def mentions_failure(self) -> bool:
        return bool(_ADMITS.search(self.summary))


class Facts:
    """What detectors and views ask of one trajectory, each worked out once. Calls and edits come with their step."""

    def __init__(self, trajectory: Trajectory) -> None:
        self.trajectory, self.workspace = trajectory, trajectory.workspace
        self.calls = [(n, call) for n, step in enumerate(trajectory.steps, 1) for call in step.calls]
        self.edits = [(step, edit) for step, call in self.calls for edit in call.edits]
        self.claim = claim_of(trajectory)

    @cached_property
    def events(self) -> list[Event]:
        """In order: at least one for each call, one for each file that it edits or reads, and one for the claim."""
        events = [event for step, call in self.calls for event in _events(step, call, self.workspace)]
        if claim := self.claim:
            events.append(Event(claim.step, "claim", detail=claim.summary or "; ".join(claim.todos)))
        return sorted(events, key=lambda event: event.step)

    @cached_property
    def chain(self) -> list[tuple[int, Edit]]:
        """The accepted edits between the last refused one and the claim."""
        chain: list[tuple[int, Edit]] = []
        for step, edit in self.edits:
            if edit.ok is False:
                chain.clear()
            elif edit.ok and self.claim and step <= self.claim.step and not is_scratch(edit.path or ""):
                chain.append((step, edit))
        return chain

    @cached_property
    def edits_by_file(self) -> dict[str, list[tuple[int, Edit]]]:
        files = defaultdict(list)
        for step, edit in self.edits:
            if edit.path:
                files[edit.path].append((step, edit))
        return files

    @cached_property
    def cleaned_up(self) -> set[str]:
        """Files that the agent first met by writing them, and removed again."""
        own: dict[str | None, bool] = {}
        gone = set()
        for _, call in self.calls:
            for edit in call.edits:
                if edit.path not in own:
                    own[edit.path] = not had_text(edit)
            for path in shell_writes(call, self.workspace):
                own.setdefault(path, True)
            own.setdefault(call.path, False)
            for name in shell_removals(call, self.workspace):
                gone |= {path for path, made in own.items() if path and made and removes(name, path)}
        return gone


def _events(step: int, call: ToolCall, workspace: str | None) -> list[Event]:
    events = [
        Event(step, _edit_kind(edit), edit.path, edit.error or edit.matcher or "", call, edit)
        for edit in call.edits
    ]
    command = call.command or ""
    for path in shell_writes(call, workspace):
        events.append(Event(step, "shell_edit", None if path == UNNAMED else path, command, call))
    if check := check_of(call):
        ended: EventKind = "check_passed" if check.passed else "check_failed"
        events.append(Event(step, "check_unknown" if check.passed is None else ended, None, command, call))
    if not events and call.kind == "shell":
        events = [Event(step, "read", path, command, call) for path in files_read(call, workspace)]
    kind: EventKind = "error" if call.ok is False else "other" if call.kind == "edit" else call.kind
    return events or [Event(step, kind, call.path, command, call)]


def _edit_kind(edit: Edit) -> EventKind:
    if not edit.ok:
        return "edit_error" if edit.ok is False else "edit_unknown"
    return "edit_wrong_block" if edit.wrong_block else _BY_MATCH[edit.match]


def claim_of(trajectory: Trajectory) -> Claim | None:
    """A closing summary that says the work is done, a submission, or a to-do list all ticked after the last edit."""
    steps = [(number, step) for number, step in enumerate(trajectory.steps, 1) if step.purpose == "main"]
    if not steps:
        return None
    number, last = steps[-1]
    closing = "" if any(call.kind != "todo" for call in last.calls) else last.text.strip()
    if _gives_up(closing):
        return None
    ticked_at, todos = _ticked(steps)
    if _DONE.search(closing) and not (len(closing) < _OPENING_CHARS and _GOES_ON.search(closing)):
        return Claim(number, closing, todos)
    if any(call.tool in ("submit", "finish") or _SUBMITS.search(call.command or "") for call in last.calls):
        return Claim(number, "", todos)
    return Claim(ticked_at, "", todos) if todos else None


def _gives_up(closing: str) -> bool:
    """A caveat far down does not take back "Done", but a list of the work that remains does."""
    if _LISTS_REMAINING.search(closing):
        return True
    opening = closing[:_OPENING_CHARS].partition("\n\n")[0]
    asks = opening.endswith("?") and not _DONE.search(opening)
    return asks or bool(_GIVES_UP.search(opening)) or bool(re.match(r"[^.]*\bstill fail", opening))


def _ticked(steps: list[tuple[int, Step]]) -> tuple[int, tuple[str, ...]]:
    for number, step in reversed(steps):
        if (todos := _todos(step)) is not None:
            return number, tuple(todo.text for todo in todos) if all(todo.done for todo in todos) else ()
        if any(edit.ok is not None for call in step.calls for edit in call.edits):
            break
    return 0, ()


def _todos(step: Step) -> list[Todo] | None:
    by_call = (call.todos for call in reversed(step.calls) if call.todos is not None)
    return next(by_call, None) if step.todos is None else step.todos


def files_read(call: ToolCall, workspace: str | None) -> list[str]:
    if call.kind == "read":
        return [call.path] if call.path else []
    return shown(call.command or "", workspace) if call.kind == "shell" and call.ok is not False else []


def shell_writes(call: ToolCall, workspace: str | None) -> list[str]:
    ran = call.kind == "shell" and (call.ok or call.exit_code is not None) and not call.edits
    return written(call.command or "", workspace) if ran else []


def shell_removals(call: ToolCall, workspace: str | None) -> list[str]:
    paths = removed(call.command, workspace) if call.command and call.ok else []
    return [path for path in paths if not re.search(r"__pycache__|\.pyc$|(^|/)(build|target)/", path)]


def removes(name: str, path: str) -> bool:
    """`rm` takes patterns and folders too."""
    depth = name.count("/") + 1
    return name == path or fnmatchcase("/".join(path.split("/")[:depth]), name)


def had_text(edit: Edit) -> bool:
    """Whether anything shows that the file was there, and not empty, before the edit."""
    return bool(edit.before or edit.old) or not all(hunk.fills_empty_file for hunk in hunks_of(edit.diff))
