"""Replace, delete or insert lines that the model addresses by the ids which `read_lines` showed."""

from itertools import pairwise
from typing import Literal

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.hunks import Hunk, LineFile, Placed
from agentlab.edits.tool import Arguments, BoundTool, FilePath, Tool
from agentlab.edits.tools.read_lines import LINE_ID, line_ids, listing

_MAX_OPERATIONS = 1000
_SHOWN_LINES = 60


class Operation(Arguments):
    op: Literal["replace", "insert_before", "insert_after"] = Field(description="What to do at `start`.")
    start: str = Field(description="A line's id, such as `12:a3f`.")
    end: str | None = Field(None, description="To replace several lines, the id of the last.")
    lines: list[str] = Field(description="The new lines, without ids or line breaks. Empty to delete.")


class EditLines(Arguments):
    file: FilePath
    edits: list[Operation] = Field(
        min_length=1, max_length=_MAX_OPERATIONS, description="Every id refers to the file before this call."
    )


def apply(edit: EditLines, draft: Draft, _: BoundTool) -> str:
    path = draft.resolve(edit.file)
    file = LineFile(draft.text(path))
    # Between two lines, what follows the first comes before what precedes the second.
    operations = sorted(edit.edits, key=lambda operation: operation.op != "insert_after")
    changes = sorted((_change(one, file.lines, path) for one in operations), key=lambda c: (c.index, c.end))
    for earlier, later in pairwise(changes):
        if later.index < earlier.end:
            raise EditError("INVALID_EDIT_SPEC", f"Two edits overlap at line {later.index + 1}. Merge them.")
    text, matcher = file.patched(path, changes)
    draft.replace_text(path, text, matcher)
    return "\n".join([f"Edited {path}. The lines there are now:", *_result(changes, LineFile(text).lines)])


def _change(operation: Operation, lines: list[str], path: str) -> Placed:
    new = [line for text in operation.lines for line in text.removesuffix("\n").split("\n")]
    _check_no_ids(new, lines)
    start, stop = _range(operation, lines, path)
    signed = [("-", line) for line in lines[start:stop]] + [("+", line) for line in new]
    return Placed(Hunk(signed), start, "line_hash")


def _range(operation: Operation, lines: list[str], path: str) -> tuple[int, int]:
    if operation.op == "insert_after" and operation.start.strip() == "0":
        return 0, 0
    first = _index(operation.start, lines, path)
    last = _index(operation.end, lines, path) if operation.end else first
    if operation.op != "replace" and last != first:
        raise EditError("INVALID_EDIT_SPEC", f"{operation.op} takes no `end`.")
    if last < first:
        raise EditError("INVALID_EDIT_SPEC", f"`end` (line {last + 1}) is before `start` (line {first + 1}).")
    return first + (operation.op == "insert_after"), last + (operation.op != "insert_before")


def _index(line_id: str, lines: list[str], path: str) -> int:
    parts = LINE_ID.fullmatch(line_id.partition("|")[0].strip().lower())
    if parts is None or int(parts[1]) == 0:
        raise EditError(
            "INVALID_EDIT_SPEC",
            f"{line_id[:80]!r} is not a line's id. Give NUMBER:HASH as shown, like 12:a3f.",
        )
    index = int(parts[1]) - 1
    if line_ids(lines, index, index + 1) != [f"{index + 1}:{parts[2]}"]:
        near = min(index, len(lines))
        present = "\n".join(listing(lines, near - 5, near + 6))
        raise EditError(
            "HASH_MISMATCH",
            f"{parts[0]} is not a line of {path}, which has changed or moved it, and has {len(lines)} lines. "
            f"The lines there are now:\n{present}",
        )
    return index


def _check_no_ids(new: list[str], lines: list[str]) -> None:
    """A line copied from a listing with its id would be written into the file with it."""
    for line in new:
        if (pasted := LINE_ID.match(line)) and line.startswith("|", pasted.end()):
            number = int(pasted[1])
            if number and line_ids(lines, number - 1, number) == [pasted[0]]:
                raise EditError(
                    "INVALID_EDIT_SPEC", f"A new line starts with the id `{pasted[0]}|`. Remove it."
                )


def _result(changes: list[Placed], lines: list[str]) -> list[str]:
    shown: list[str] = []
    shift = done = 0
    for change in changes:
        start, stop = change.index + shift - 1, change.index + shift + len(change.hunk.new) + 1
        shown += listing(lines, max(start, done), min(stop, start + _SHOWN_LINES + 1))
        shift, done = shift + len(change.hunk.new) - (change.end - change.index), stop
        if len(shown) > _SHOWN_LINES:
            return [*shown[:_SHOWN_LINES], "(Read the file for the rest.)"]
    return shown


TOOL = Tool(
    "edit_lines",
    "Edit a file by line ids (`NUMBER:HASH`, as shown when the file is read). Each edit replaces the lines from "
    "`start` to `end`, or inserts before or after `start`. Put all edits to one file in one call, since an edit "
    "changes the ids below it. An id that is out of date is refused. If the edit fails, nothing is changed.",
    EditLines,
    apply,
)
