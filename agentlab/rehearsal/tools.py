"""A request's tools, sorted by what they can do, and what the script can tell from their results."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentlab.core.records import ToolResult
from agentlab.core.trajectory import Json
from agentlab.gateway.wires import OfferedTool

_SPELLINGS = {
    "file": ("filePath", "file_path", "path"),
    "old": ("oldString", "old_string"),
    "new": ("newString", "new_string"),
    "command": ("cmd",),
    "patch": ("patchText",),
}
_ABSOLUTE = ("filePath", "file_path")
_MCP_PREFIX = re.compile(r"^(?:mcp__\w+?__|lab_)")

ERROR_CODE = re.compile(r"\b[A-Z]+(?:_[A-Z0-9]+)+: ")
_NATIVE_ERROR = re.compile(
    r"^(?:<tool_use_error>|Error\b|Could not find|Found \w+ matches|No changes to apply|Refusing"
    r"|(?:apply_)?patch verification failed|\{.error.:"
    r"|File .*not found|Tool execution (?:aborted|failed))|invalid arguments|arguments .* are invalid"
)
_FAILING_CHECK = re.compile(
    r"^(?:FAILED|(?:--- )?FAIL\b|ERROR|Traceback|not ok|\W+ fail [1-9]|Exit code [1-9]|Process exited with code [1-9])"
    r"|\b[1-9]\d* (?:failed|failing|errors?)\b",
    re.M,
)
_CODEX_HEADER = re.compile(r"\A(?:Chunk ID|Exit code|Wall time):.{0,400}?^Output:\n?", re.S | re.M)
_NUMBERED_LINE = re.compile(r"^ *(\d+)(?::[0-9a-z]{2,8}\||: ?|\t)(.*?)\r?$", re.M)
_LINE_ID = re.compile(r"^(\d+:[0-9a-z]{2,8})\|", re.M)
_NEXT_PAGE = re.compile(r"^[(\[].*\boffset[=: ]+(\d+)", re.M)
_CUT = re.compile(r"\(line truncated to \d+ chars\)$", re.M)


@dataclass(frozen=True)
class _Role:
    names: tuple[str, ...]
    arguments: tuple[str, ...]
    by_schema: bool = True  # whether the arguments alone identify it


_ROLES = {
    "todo": _Role(("todowrite", "todo_write"), ("todos",)),
    "search": _Role(("grep", "search"), ("pattern",), by_schema=False),
    "read": _Role(("read", "read_file", "read_lines"), ("file",), by_schema=False),
    "shell": _Role(("bash", "shell", "exec_command"), ("command",), by_schema=False),
    "write": _Role(("write", "write_file"), ("file", "content")),
    "replace": _Role(("replace_exact", "replace_fuzzy", "edit"), ("file", "old", "new")),
    "between": _Role(("replace_by_anchor",), ("file", "start_anchor", "end_anchor", "new")),
    "insert": _Role(("insert_by_anchor",), ("file", "anchor", "position", "content")),
    "patch": _Role(("apply_unified_patch",), ("patch",)),
    "codex_patch": _Role(("apply_patch", "patch"), ("patch",), by_schema=False),
    "by_line": _Role(("edit_lines",), ("file", "edits")),
    "symbol": _Role(("lsp_symbol",), ("file", "name", "new_text")),
    "transaction": _Role(("edit_transaction",), ("edits",)),
}
_KNOWN_NAMES = {name for role in _ROLES.values() for name in role.names}


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json
    paths: tuple[str, ...] = ()  # the files that it changes or reads


class Tools:
    def __init__(self, tools: Sequence[OfferedTool], workspace: str) -> None:
        self._workspace = workspace
        self._tools = {name: tool for name, role in _ROLES.items() if (tool := _best(role, tools))}

    def __contains__(self, role: str) -> bool:
        return role in self._tools

    def schema(self, role: str) -> Json:
        return dict(self._tools[role].schema)

    def call(self, role: str, *paths: str, **arguments: Any) -> Call:
        """Spell the arguments as the tool does, leaving out those that are None or that it lacks."""
        tool = self._tools[role]
        if "file" in _ROLES[role].arguments:
            arguments = {"file": paths[0], **arguments}
        if tool.freeform:
            return Call(tool.name, {"input": arguments["patch"]}, paths)
        spelt = {}
        for argument, value in arguments.items():
            if value is not None and (name := _spelling(tool, argument)):
                spelt[name] = posixpath.join(self._workspace, value) if name in _ABSOLUTE else value
        return Call(tool.name, spelt, paths)

    def shell(self, command: str, description: str, *paths: str) -> list[Call]:
        """No call if there is no shell."""
        return (
            [self.call("shell", *paths, command=command, description=description)] if "shell" in self else []
        )

    def transaction(self, calls: list[Call]) -> Call:
        edits = [{"tool": _MCP_PREFIX.sub("", call.tool), **call.arguments} for call in calls]
        paths = dict.fromkeys(path for call in calls for path in call.paths)
        return self.call("transaction", *paths, edits=edits)


def edit_failed(result: ToolResult) -> bool:
    """Only the Messages wire flags errors, so the text decides too."""
    first_line = _CODEX_HEADER.sub("", result.text).lstrip().partition("\n")[0]
    return bool(result.is_error or ERROR_CODE.search(first_line) or _NATIVE_ERROR.search(first_line))


def check_failed(result: ToolResult) -> bool:
    return bool(result.is_error or _FAILING_CHECK.search(result.text))


def next_page(listing: str) -> int | None:
    """The offset at which a read that stopped early goes on."""
    found = _NEXT_PAGE.search(listing)
    return int(found[1]) if found else None


def listed_lines(listing: str) -> list[str] | None:
    """A file's lines from a numbered listing, or None if some are missing or cut."""
    rows = _NUMBERED_LINE.findall(listing)
    if not rows or _CUT.search(listing) or [int(number) for number, _ in rows] != [*range(1, len(rows) + 1)]:
        return None
    pages_left = [offset for offset in _NEXT_PAGE.findall(listing) if int(offset) > len(rows)]
    return None if pages_left else [f"{text}\n" for _, text in rows]


def line_ids(listing: str) -> tuple[str, ...]:
    return tuple(_LINE_ID.findall(listing))


def _best(role: _Role, tools: Sequence[OfferedTool]) -> OfferedTool | None:
    fitting = [(_MCP_PREFIX.sub("", tool.name).lower(), tool) for tool in tools if _fits(role, tool)]
    named = [tool for wanted in role.names for name, tool in fitting if name == wanted]
    renamed = [tool for name, tool in fitting if role.by_schema and name not in _KNOWN_NAMES]
    return next(iter(named or renamed), None)


def _fits(role: _Role, tool: OfferedTool) -> bool:
    if tool.freeform:
        return role is _ROLES["codex_patch"]
    names = {_spelling(tool, argument) for argument in role.arguments}
    return None not in names and set(tool.schema.get("required", ())) <= {*names, "description"}


def _spelling(tool: OfferedTool, argument: str) -> str | None:
    properties = tool.schema.get("properties", {})
    return next((name for name in (argument, *_SPELLINGS.get(argument, ())) if name in properties), None)
