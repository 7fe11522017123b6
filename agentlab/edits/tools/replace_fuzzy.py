"""Replace text that the model quotes, by the first of an arm's rules that finds it."""

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.fuzzy import RULES, Rule, find_match
from agentlab.edits.text import Text, nearest
from agentlab.edits.tool import Arguments, BoundTool, FilePath, Options, Tool


class ReplaceFuzzy(Arguments):
    file: FilePath
    old: str = Field(description="The text to replace, as it stands in the file.")
    new: str = Field(description="The text to put in its place.")


class FuzzyOptions(Options):
    rules: list[Rule] = list(RULES)


def apply(edit: ReplaceFuzzy, draft: Draft, bound: BoundTool) -> str:
    assert isinstance(bound.options, FuzzyOptions)
    path = draft.resolve(edit.file)
    text = Text(draft.text(path))
    if not edit.old:
        raise EditError("OLD_TEXT_EMPTY", "`old` is empty. Quote the text to replace.")
    if edit.old == edit.new:
        raise EditError("NO_CHANGES", "`old` and `new` are the same.")
    match = find_match(text.raw, edit.old, bound.options.rules)
    if match is None:
        raise EditError("OLD_TEXT_NOT_FOUND", f"`old` is not in {path}. {nearest(text.plain, edit.old)}")
    if len(match.spans) > 1:
        raise EditError(
            "AMBIGUOUS_MATCH",
            f"`old` fits more than one place in {path}, at {text.where(match.spans)}. "
            "Quote more of the text around it.",
        )
    draft.replace_text(path, text.splice(match.spans, edit.new, edit.old), match.rule)
    # No wording tells the model which rules are on or fired, so that arms differ in the rules alone.
    return f"Edited {path} at {text.where(match.spans)}."


TOOL = Tool(
    "replace_fuzzy",
    "Edit a file by replacing `old` with `new`. Copy `old` from the file, whitespace included, with enough "
    "lines that it occurs once. If the edit fails, nothing is changed.",
    ReplaceFuzzy,
    apply,
    FuzzyOptions,
)
