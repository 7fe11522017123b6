"""`lab.replay`: give recorded edits to another tool, each on the file as it was at the time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from agentlab.audit.landing import UNSEEN, Replacement, named_replacements
from agentlab.audit.matches import is_whole, known_files, text_after
from agentlab.core.calls import closest_path, patch_in
from agentlab.core.diffs import hunks_of
from agentlab.core.errors import UserError
from agentlab.core.trajectory import Edit, ToolCall, Trajectory
from agentlab.edits.draft import least_exact
from agentlab.edits.text import decode
from agentlab.edits.toolbox import Toolbox
from agentlab.edits.tools import TOOLS
from agentlab.edits.workspace import Write
from agentlab.forensics.timeline import Facts
from agentlab.tables.results import Results, trajectories, transcribed
from agentlab.tables.schema import KEY, Row, columns, typed

_REPLACERS = ("replace_exact", "replace_fuzzy")
_RECORDED = ("path", "ok", "error", "match", "matcher")
_COLUMNS = (
    columns(text="task arm", count="attempt step")
    | columns(text="call_id tool path", flag="ok")
    | columns(text="error match matcher outcome", flag="replay_ok")
    | columns(text="replay_error replay_matcher", flag="differs")
    | columns(text="reason", flag="synthetic")
)
_Known = list[tuple[Edit, str | None]]


@dataclass(frozen=True)
class _Request:
    tool: str
    arguments: Mapping[str, Any]
    path: str | None = None  # None: any file of the call


@dataclass
class _Memory:
    """A workspace that holds just the files of one call."""

    files: dict[str, bytes | None]

    def resolve(self, path: str) -> str:
        only = next(iter(self.files)) if len(self.files) == 1 else path
        return closest_path(path, list(self.files)) or only

    def read(self, path: str) -> bytes | None:
        return self.files.get(path)

    def mode(self, path: str) -> int | None:
        return None if self.read(path) is None else 0o644

    def commit(self, writes: Sequence[Write]) -> None:
        self.files.update({write.path: write.after for write in writes})


def replay(results: Results, tool: str, **options: Any) -> pd.DataFrame:
    """A row for each recorded edit, with what `tool` would have made of it. `options` are those of an arm.

    `outcome` is `same`, `newly_refused`, `newly_accepted`, `different_bytes` or `unknown`, which has a `reason`.
    """
    trials, toolbox = transcribed(results), _toolbox(tool, options)
    trials = trials.merge(results.edits[KEY].drop_duplicates(), on=KEY)[[*KEY, "synthetic"]]
    played = trajectories(results, trials)
    return typed(_COLUMNS, (trial | row for trial, one in played for row in _rows(one, tool, toolbox)))


def _toolbox(tool: str, options: Mapping[str, Any]) -> Toolbox:
    usable = [name for name, one in TOOLS.items() if one.edits and not one.compose and name != "lsp_symbol"]
    if tool not in usable:
        raise UserError(f"Edits cannot be replayed through {tool!r}. Choose from: {', '.join(usable)}.")
    try:
        return Toolbox(usable, {tool: {key: value for key, value in options.items() if key != "name"}})
    except ValueError as error:
        raise UserError(f"The options do not fit: {error}") from None


def _rows(trajectory: Trajectory, tool: str, toolbox: Toolbox) -> Iterator[Row]:
    texts = (text if edit.before is None else edit.before for _, edit, text in known_files(trajectory))
    for step, call in Facts(trajectory).calls:
        known = [(edit, next(texts)) for edit in call.edits]
        where = {"step": step, "call_id": call.call_id, "tool": call.tool}
        for edit, replayed in zip(call.edits, _replayed(call, known, tool, toolbox), strict=True):
            yield where | {name: getattr(edit, name) for name in _RECORDED} | replayed


def _replayed(call: ToolCall, known: _Known, tool: str, toolbox: Toolbox) -> list[Row]:
    """A call stands or falls whole, so its files share one answer."""
    requests = _requests_for(tool, call, [edit.path or "" for edit, _ in known]) if known else []
    involved = [pair for pair in known if any(one.path in (None, pair[0].path) for one in requests)]
    foreign = _unknown(f"{tool} cannot express it")
    if not involved or not all(_is_known(edit, text) for edit, text in involved):
        return [_unknown("the file is not known") if pair in involved else foreign for pair in known]
    memory = _Memory({edit.path or "": _bytes(text) for edit, text in known})
    error, matchers = _run(requests, toolbox, memory)
    return [
        _compared(call, edit, text, error, memory) | {"replay_matcher": matchers.get(edit.path or "")}
        if (edit, text) in involved
        else foreign
        for edit, text in known
    ]


def _run(requests: list[_Request], toolbox: Toolbox, memory: _Memory) -> tuple[str | None, Row]:
    """The first error, or else the least exact matcher of each file."""
    matchers: Row = {}
    for request in requests:
        outcome = toolbox.call(request.tool, request.arguments, memory)
        if not outcome.ok:
            return outcome.error, {}
        for change in outcome.changes:
            matchers[change.path] = least_exact([matchers.get(change.path), change.matcher])
    return None, matchers


def _unknown(reason: str) -> Row:
    return {"outcome": "unknown", "reason": reason}


def _is_known(edit: Edit, text: str | None) -> bool:
    if edit.before is not None or text is not None:
        return edit.before is not None or is_whole(text)
    created = edit.after is not None or any(hunk.fills_empty_file for hunk in hunks_of(edit.diff))
    return created or edit.error == "FILE_NOT_FOUND"


def _bytes(text: str | None) -> bytes | None:
    try:
        return None if text is None else text.encode("utf-8", "surrogateescape")
    except UnicodeError:  # a log may hold half of a surrogate pair
        return (text or "").encode("utf-8", "replace")


def _compared(call: ToolCall, edit: Edit, before: str | None, error: str | None, memory: _Memory) -> Row:
    row: Row = {"replay_ok": not error, "replay_error": error}
    if edit.ok is None:
        return row | _unknown("the call's end is not recorded")
    if edit.error == "PERMISSION_DENIED":
        return row | _unknown("the call was not permitted, so no tool judged it")
    if edit.ok == bool(error):
        return row | {"outcome": "newly_refused" if error else "newly_accepted", "differs": True}
    differs = False if error else _differs(call, edit, before, memory.read(edit.path or ""))
    if differs is None:
        return row | _unknown("the file after the edit is not known")
    return row | {"outcome": "different_bytes" if differs else "same", "differs": differs}


def _differs(call: ToolCall, edit: Edit, before: str | None, replayed: bytes | None) -> bool | None:
    if edit.after is not None:
        return replayed != _bytes(edit.after)
    if replayed is None:
        return False  # the call deleted the file
    after = text_after(before and before.replace("\r\n", "\n"), call, edit)
    if after is None:
        return None
    # A log shows neither line endings nor the spaces on a blank line.
    ours, theirs = (
        [line if line.strip() else "" for line in text.replace(UNSEEN, "").splitlines()]
        for text in (decode(replayed), after)
    )
    return ours != theirs


def _requests_for(tool: str, call: ToolCall, paths: list[str]) -> list[_Request]:
    """Nothing if the tool cannot express the call. In a transaction, parts of other kinds keep their own tool."""
    listed = call.arguments.get("edits")
    if _is_call_of(tool, call.tool, call.arguments) or not isinstance(listed, list):
        return _translated(tool, call.tool, call.arguments, paths)
    requests, changed = list[_Request](), False
    for part in listed:
        if not isinstance(part, dict):
            return []
        name, arguments = str(part.get("tool")), {key: value for key, value in part.items() if key != "tool"}
        if translated := _translated(tool, name, arguments, paths):
            requests, changed = requests + translated, True
        elif name in TOOLS and name != "lsp_symbol":
            requests.append(_Request(name, arguments))
        else:
            return []
    return requests if changed else []


def _is_call_of(tool: str, name: str, arguments: Mapping[str, Any]) -> bool:
    """Agents put a server's name in front of a tool's, and call their own patch tool by several."""
    native_patch = tool == "apply_patch" and "*** Begin Patch" in (patch_in(arguments) or "")
    return native_patch or name == tool or name.endswith((f"_{tool}", f".{tool}"))


def _translated(tool: str, name: str, arguments: Mapping[str, Any], paths: list[str]) -> list[_Request]:
    if _is_call_of(tool, name, arguments):
        return [_Request(tool, {"patch": patch_in(arguments)} if tool == "apply_patch" else arguments)]
    by_path: dict[str | None, list[_Request | None]] = {}
    for spelling, one in named_replacements(arguments) if tool in _REPLACERS else ():
        if one and one.whole_lines and one.old == one.new:
            continue  # a hunk of context alone only moves the search along
        path = paths[0] if len(paths) == 1 else closest_path(spelling or "", paths)
        by_path.setdefault(path, []).append(_request(tool, path, one) if one and path else None)
    return [request for requests in by_path.values() if all(requests) for request in requests if request]


def _request(tool: str, path: str, one: Replacement) -> _Request | None:
    if one.everywhere and tool != "replace_exact":
        return None
    trim = one.whole_lines and one.new  # the file's last line may have no ending
    old, new = (text.removesuffix("\n") if trim else text for text in (one.old, one.new))
    arguments = {"file": path, "old": old, "new": new, **({"replace_all": True} if one.everywhere else {})}
    return _Request(tool, arguments, path)
