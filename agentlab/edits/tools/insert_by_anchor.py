"""Insert text beside an anchor."""

from typing import Literal

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.text import Span, Text, count_lines, nearest
from agentlab.edits.tool import Arguments, BoundTool, FilePath, Tool


class InsertByAnchor(Arguments):
    file: FilePath
    anchor: str = Field(description="The exact text to insert beside.")
    position: Literal["before", "after"] = Field(description="Which side of the anchor.")
    content: str = Field(description="The text to insert, with any line breaks that it needs.")
    expected_matches: int = Field(1, ge=1, description="How many times `anchor` occurs. Default 1.")
    must_not_already_contain: str = Field("", description="If given, refuse when the file holds this text.")
    max_insert_lines: int = Field(200, ge=1, description="Refuse longer content. Default 200.")


def apply(edit: InsertByAnchor, draft: Draft, _: BoundTool) -> str:
    path = draft.resolve(edit.file)
    text = Text(draft.text(path))
    if not edit.anchor:
        raise EditError("INVALID_EDIT_SPEC", "`anchor` is empty. Quote the text to insert beside.")
    if edit.must_not_already_contain and (found := text.find(edit.must_not_already_contain)):
        raise EditError(
            "DUPLICATE_INSERT", f"{path} already holds must_not_already_contain, at {text.where(found)}."
        )
    if (lines := count_lines(edit.content)) > edit.max_insert_lines:
        raise EditError(
            "MAX_CHANGE_LIMIT_EXCEEDED",
            f"`content` has {lines} lines, and max_insert_lines is {edit.max_insert_lines}. Raise it.",
        )
    anchors = _anchors(edit, text, path)
    points = [anchor.start if edit.position == "before" else anchor.end for anchor in anchors]
    spans, matcher = [Span(point, point) for point in points], text.matcher(edit.anchor, anchors)
    content = edit.content if matcher == "exact" else edit.content.replace("\r\n", "\n")
    draft.replace_text(path, text.splice(spans, content, appended=edit.position == "after"), matcher)
    return f"Edited {path} at {text.where(spans)}."


def _anchors(edit: InsertByAnchor, text: Text, path: str) -> list[Span]:
    expected = edit.expected_matches
    spans = text.find_rivals(edit.anchor) if expected == 1 else text.find(edit.anchor)
    if not spans:
        raise EditError("ANCHOR_NOT_FOUND", f"`anchor` is not in {path}. {nearest(text.plain, edit.anchor)}")
    if len(spans) != expected:
        raise EditError(
            "ANCHOR_NOT_UNIQUE" if len(spans) > expected else "OCCURRENCE_MISMATCH",
            f"Expected {expected} of `anchor` in {path} but found {len(spans)}, at {text.where(spans)}. "
            "Change the anchor, or expected_matches.",
        )
    return spans


TOOL = Tool(
    "insert_by_anchor",
    "Edit a file by inserting `content` directly before or after `anchor`; no line break is added. The "
    "anchor must match the file exactly, whitespace included, and must occur once unless `expected_matches` "
    "says otherwise. If the edit fails, nothing is changed.",
    InsertByAnchor,
    apply,
)
