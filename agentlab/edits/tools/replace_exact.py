"""Replace text that the model quotes exactly."""

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.text import Span, Text, nearest
from agentlab.edits.tool import Arguments, BoundTool, FilePath, Sha256, Tool


class ReplaceExact(Arguments):
    file: FilePath
    old: str = Field(description="The text to replace, exactly as it stands in the file.")
    new: str = Field(description="The text to put in its place.")
    expected_occurrences: int = Field(1, ge=1, description="How many times `old` occurs. Default 1.")
    replace_all: bool = Field(False, description="Replace every occurrence. Default false.")
    expected_sha256: Sha256 = ""


def apply(edit: ReplaceExact, draft: Draft, _: BoundTool) -> str:
    path = draft.resolve(edit.file)
    text = Text(draft.text(path, edit.expected_sha256))
    if not edit.old:
        raise EditError("OLD_TEXT_EMPTY", "`old` is empty. Quote the text to replace.")
    if edit.old == edit.new:
        raise EditError("NO_CHANGES", "`old` and `new` are the same.")
    spans = _matches(edit, text, path)
    draft.replace_text(path, text.splice(spans, edit.new, edit.old), text.matcher(edit.old, spans))
    return f"Edited {path} at {text.where(spans)}."


def _matches(edit: ReplaceExact, text: Text, path: str) -> list[Span]:
    expected = edit.expected_occurrences
    only_one = expected == 1 and not edit.replace_all
    spans = text.find_rivals(edit.old) if only_one else text.find(edit.old)
    if not spans:
        raise EditError("OLD_TEXT_NOT_FOUND", f"`old` is not in {path}. {nearest(text.plain, edit.old)}")
    if only_one and len(spans) > 1:
        raise EditError(
            "AMBIGUOUS_MATCH",
            f"`old` occurs {len(spans)} times in {path}, at {text.where(spans)}. "
            "Quote more of the text around it, or set replace_all.",
        )
    if expected not in (1, len(spans)):
        raise EditError(
            "OCCURRENCE_MISMATCH",
            f"Expected `old` {expected} times in {path} but found {len(spans)}, at {text.where(spans)}.",
        )
    return spans


TOOL = Tool(
    "replace_exact",
    "Edit a file by replacing `old` with `new`. `old` must match the file exactly, whitespace included, and "
    "must occur once unless `expected_occurrences` or `replace_all` says otherwise. "
    "If the edit fails, nothing is changed.",
    ReplaceExact,
    apply,
)
