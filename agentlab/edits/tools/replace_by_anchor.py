"""Replace a range that the model names by its two ends."""

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.text import Span, Text, count_lines, nearest
from agentlab.edits.tool import Arguments, BoundTool, FilePath, Sha256, Tool


class ReplaceByAnchor(Arguments):
    file: FilePath
    start_anchor: str = Field(description="The exact text that opens the range.")
    end_anchor: str = Field(description="The exact text that closes the range.")
    new: str = Field(description="The text to put in place of the range.")
    include_start: bool = Field(True, description="Replace the start anchor too. Default true.")
    include_end: bool = Field(True, description="Replace the end anchor too. Default true.")
    max_target_lines: int = Field(200, ge=1, description="Refuse a longer range. Default 200.")
    expected_sha256: Sha256 = ""


def apply(edit: ReplaceByAnchor, draft: Draft, _: BoundTool) -> str:
    path = draft.resolve(edit.file)
    text = Text(draft.text(path, edit.expected_sha256))
    if not (edit.start_anchor and edit.end_anchor):
        raise EditError("INVALID_EDIT_SPEC", "Neither start_anchor nor end_anchor may be empty.")
    start, end = _anchors(edit, text, path)
    span = Span(start.start if edit.include_start else start.end, end.end if edit.include_end else end.start)
    lines = count_lines(Text(text.raw[span.start : span.end]).plain)
    if lines > edit.max_target_lines:
        raise EditError(
            "MAX_CHANGE_LIMIT_EXCEEDED",
            f"The range at {text.where([span])} of {path} has {lines} lines, and max_target_lines is "
            f"{edit.max_target_lines}. Check the anchors, or raise it.",
        )
    exact = text.matcher(edit.start_anchor, [start]) == text.matcher(edit.end_anchor, [end]) == "exact"
    new = edit.new if exact else edit.new.replace("\r\n", "\n")
    draft.replace_text(path, text.splice([span], new), "exact" if exact else "line_endings")
    first = text.line_number(span.start)
    return f"Edited {path} at lines {first} to {first + max(lines - 1, 0)}."


def _anchors(edit: ReplaceByAnchor, text: Text, path: str) -> tuple[Span, Span]:
    starts = text.find_rivals(edit.start_anchor)
    if not starts:
        hint = nearest(text.plain, edit.start_anchor)
        raise EditError("ANCHOR_NOT_FOUND", f"start_anchor is not in {path}. {hint}")
    ends = text.find(edit.end_anchor, after=starts[0].end, limit=1)
    if not ends:
        raise EditError(
            "ANCHOR_NOT_FOUND",
            f"end_anchor does not follow start_anchor ({text.where(starts)}) in {path}. "
            + nearest(text.plain, edit.end_anchor),
        )
    rivals = text.find(edit.start_anchor, after=starts[0].start + 1, limit=1)
    if rivals and text.find(edit.end_anchor, after=rivals[0].end, limit=1):
        raise EditError(
            "ANCHOR_NOT_UNIQUE",
            f"The anchors fit more than one range in {path}: start_anchor is at {text.where(starts)}. "
            "Make it longer.",
        )
    return starts[0], ends[0]


TOOL = Tool(
    "replace_by_anchor",
    "Edit a file by replacing a range with `new`. The range runs from `start_anchor` to the first "
    "`end_anchor` after it, both included by default. Anchors must match the file exactly, whitespace "
    "included, and must fit only one range. If the edit fails, nothing is changed.",
    ReplaceByAnchor,
    apply,
)
