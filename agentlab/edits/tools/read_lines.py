"""Show a file with an id for each line, as in `12:a3f`, for `edit_lines`."""

import re
from bisect import bisect_right
from itertools import accumulate
from zlib import crc32

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.hunks import LineFile
from agentlab.edits.tool import Arguments, BoundTool, FilePath, Tool

_SHOWN_WIDTH = 2000
LINE_ID = re.compile(r"(\d{1,9}):([0-9a-f]{3})")
_WORD = re.compile(r"\w")

_MAX_LINES = 2000
_MAX_BYTES = 45_000  # agents cut a longer result themselves, which would lose the note on where to go on


class ReadLines(Arguments):
    file: FilePath
    offset: int = Field(1, ge=0, description="The first line to show, counted from 1. Default 1.")
    limit: int = Field(
        _MAX_LINES, ge=1, description=f"How many lines to show. Default and at most {_MAX_LINES}."
    )


def apply(read: ReadLines, draft: Draft, _: BoundTool) -> str:
    path = draft.resolve(read.file)
    text = draft.text(path)
    if "\0" in text[:8000]:
        raise EditError("INVALID_EDIT_SPEC", f"{path} is a binary file.")
    lines, start = LineFile(text).lines, max(read.offset - 1, 0)
    if not lines:
        return f"{path} is empty. To add lines, insert_after the line `0`."
    if start >= len(lines):
        raise EditError("INVALID_EDIT_SPEC", f"`offset` is {read.offset}, and {path} has {len(lines)} lines.")
    shown = listing(lines, start, start + min(read.limit, _MAX_LINES))
    sizes = accumulate(len(line.encode("utf-8", "backslashreplace")) + 1 for line in shown)
    shown = shown[: bisect_right(list(sizes), _MAX_BYTES)]
    if (stop := start + len(shown)) < len(lines):
        shown.append(f"(Lines {start + 1} to {stop} of {len(lines)}. Go on with offset={stop + 1}.)")
    return "\n".join(shown)


def line_ids(lines: list[str], start: int, stop: int) -> list[str]:
    """The ids of `lines[start:stop]`. A line's ending is no part of its hash.

    Blank lines and lone brackets are all alike, so their hashes also cover the lines above them, up to one with
    a word. Otherwise an id would often still fit after the lines had moved.
    """
    first = start
    while 0 < first < len(lines) and not _WORD.search(lines[first]):
        first -= 1
    ids, checksum = [], 0
    for number, line in enumerate(lines[first:stop], first + 1):
        data = f"{line.removesuffix(chr(13))}\n".encode("utf-8", "surrogatepass")
        checksum = crc32(data, 0 if _WORD.search(line) else checksum)
        ids.append(f"{number}:{checksum & 0xFFF:03x}")
    return ids[start - first :]


def listing(lines: list[str], start: int, stop: int) -> list[str]:
    """`lines[start:stop]` as the model sees them."""
    start = max(start, 0)
    pairs = zip(line_ids(lines, start, stop), lines[start:stop], strict=True)
    return [f"{line_id}|{_shown(line.removesuffix(chr(13)))}" for line_id, line in pairs]


def _shown(line: str) -> str:
    hidden = len(line) - _SHOWN_WIDTH
    return f"{line[:_SHOWN_WIDTH]} [cut: {hidden} more characters]" if hidden > 0 else line


TOOL = Tool(
    "read_lines",
    "Read a text file. Each line is shown as `NUMBER:HASH|text`, and `NUMBER:HASH` is the id by which an edit "
    "addresses that line.",
    ReadLines,
    apply,
    edits=False,
)
