"""Run several of the toolbox's edits as one."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.tool import Arguments, BoundTool, Tool, ToolSpec

_MAX_EDITS = 1000


class EditTransaction(Arguments):
    edits: list[dict[str, Any]] = Field(
        min_length=1, max_length=_MAX_EDITS, description="The edits, in order."
    )


def apply(transaction: EditTransaction, draft: Draft, bound: BoundTool) -> str:
    messages = []
    for number, edit in enumerate(transaction.edits, 1):
        try:
            arguments = {key: value for key, value in edit.items() if key != "tool"}
            messages.append(_tool(edit, bound).apply(arguments, draft))
        except EditError as error:
            place = f"Edit {number} of {len(transaction.edits)} failed, so none was applied."
            raise EditError(error.code, f"{place} {error.message}") from error
    return "\n".join(messages)


def _tool(edit: Mapping[str, Any], bound: BoundTool) -> BoundTool:
    name, known = edit.get("tool"), ", ".join(bound.peers)
    if not isinstance(name, str):
        raise EditError("INVALID_EDIT_SPEC", f"It needs `tool`, one of: {known}.")
    if name not in bound.peers:
        raise EditError("UNKNOWN_EDIT_TOOL", f"`tool` is {name[:80]!r}, and must be one of: {known}.")
    return bound.peers[name]


def _files(arguments: Mapping[str, Any], bound: BoundTool) -> list[str]:
    edits, paths = arguments.get("edits"), []
    for edit in edits[:_MAX_EDITS] if isinstance(edits, list) else []:
        if not isinstance(edit, Mapping):
            continue
        if tool := bound.peers.get(str(edit.get("tool"))):
            paths += tool.files(edit)
        elif isinstance(edit.get("file"), str):
            paths.append(edit["file"])
    return paths


def _compose(spec: ToolSpec, bound: BoundTool) -> ToolSpec:
    """An edit is one flat object with every peer's arguments, as not all providers take a union."""
    properties: dict[str, Any] = {}
    users: dict[str, list[str]] = {}
    for name, peer in bound.peers.items():
        for argument, schema in peer.spec.schema["properties"].items():
            users.setdefault(argument, []).append(name)
            properties[argument] = schema | {"description": f"As in {', '.join(users[argument])}."}
    tool = {"type": "string", "enum": list(bound.peers), "description": "The tool that makes this edit."}
    item = {"type": "object", "properties": {"tool": tool} | properties, "required": ["tool"]}
    schema = spec.schema | {"properties": {"edits": spec.schema["properties"]["edits"] | {"items": item}}}
    return ToolSpec(spec.name, spec.description.format(tools=" or ".join(bound.peers)), schema)


TOOL = Tool(
    "edit_transaction",
    "Make several edits, in one or more files, as one. Each edit has `tool` ({tools}) and that tool's "
    "arguments. Later edits see the results of earlier ones. If any edit fails, nothing is changed.",
    EditTransaction,
    apply,
    files=_files,
    compose=_compose,
)
