"""What agents' tools are for, and a tool call from its name and arguments, with the edits that those ask for."""

import re
import shlex
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from agentlab.core.diffs import FilePatch, file_patches
from agentlab.core.shell import only_reads
from agentlab.core.trajectory import Edit, Json, Todo, ToolCall, ToolKind

_OUR_EDIT_TOOLS = (
    "replace_exact replace_fuzzy replace_by_anchor insert_by_anchor apply_unified_patch apply_patch "
    "edit_transaction edit_lines lsp_symbol"
)
_NAMES: dict[ToolKind, str] = {
    "read": "read read_lines read_file read_text_file read_many_files notebookread view view_image open goto "
    "scroll_up scroll_down",
    "search": "grep glob find list ls search search_files search_file search_dir find_file grep_files list_dir "
    "list_directory codesearch",
    "edit": f"{_OUR_EDIT_TOOLS} edit multiedit write patch notebookedit file_change create insert str_replace "
    "edit_file write_file ast_grep_replace",
    "shell": "bash shell bash_command shell_command exec_command local_shell command_execution write_stdin "
    "terminal execute_bash run_shell_command powershell exec",
    "todo": "todowrite todoread todo todo_list update_plan taskcreate taskupdate tasklist",
    "subagent": "task agent subagent spawn_agent",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
# OpenCode joins server and tool with one underscore, so only a name that says what it does is safe to find there.
_SERVED = re.compile(rf"_({'|'.join(_OUR_EDIT_TOOLS.split())}|read_lines|read_file|edit_file|write_file)$")
# Another server's `create`, `list` or `task` is seldom about files.
_TOO_COMMON = frozenset({"create", "insert", "open", "list", "view", "task", "agent", "goto", "exec"})
_EDITORS = frozenset({"str_replace_editor", "str_replace_based_edit_tool", "file_editor"})

_NATIVE_ERRORS = {
    "AMBIGUOUS_MATCH": r"multiple matches|found \d+ matches|multiple occurrences|found \d+ occurrences",
    "NO_CHANGES": r"are identical|must be different|no changes to make|produced identical content",
    "OLD_TEXT_EMPTY": r"old(string|text) (cannot|must not) be empty",
    "OLD_TEXT_NOT_FOUND": r"could not find oldstring|oldstring not found|refusing replacement"
    r"|string to replace not found|failed to find (expected lines|context)|did not appear verbatim"
    r"|could not find (the exact text|edits\[)",
    "FILE_NOT_READ": r"has not been read yet|must read (the )?file|modified since (it was last )?read",
    "SYNTAX_ERROR": r"introduced new syntax error",
    "FILE_IS_DIRECTORY": r"is a directory",
    "FILE_NOT_FOUND": r"file .*not found|file does not exist|no such file",
    "PATCH_PARSE_ERROR": r"invalid patch|invalid hunk",
    "INVALID_EDIT_SPEC": r"invalid arguments|invalid input|inputvalidationerror",
    "UNKNOWN_EDIT_TOOL": r"unavailable tool|no tool named|no such tool|unsupported (custom tool )?call",
    "PERMISSION_DENIED": r"requested permissions|rejected (permission|by user)|tool use was rejected",
}
_OUR_ERROR = re.compile(r"(?:Error: )?([A-Z]+(?:_[A-Z]+)+): ")


def new_call(call_id: object, tool: str, arguments: Json) -> ToolCall:
    kind = kind_of(tool, arguments)
    call = ToolCall(str(call_id), tool, kind, arguments)
    if kind == "shell":
        call.command = command_in(arguments)
    elif kind == "todo":
        call.todos = _todos_in(arguments)
    else:
        call.path = path_in(arguments)
    if kind == "edit":
        call.edits = requested_edits(arguments)
    return call


def settle(call: ToolCall, output: str | None, ok: bool | None) -> None:
    """Record how a call ended."""
    call.output, call.ok = output, ok
    for edit in call.edits:
        edit.ok, edit.error = ok, error_code(output or "") if ok is False else None


def kind_of(tool: str, arguments: Mapping[str, Any] | None = None) -> ToolKind:
    if tool in _EDITORS:
        return "read" if arguments and arguments.get("command") == "view" else "edit"
    return _kind_by_name(tool)


@lru_cache(maxsize=1024)
def _kind_by_name(tool: str) -> ToolKind:
    name = tool.lower()
    if name in _KINDS:
        return _KINDS[name]
    bare = re.split(r"__|\.", name)[-1]
    if bare in _KINDS and bare not in _TOO_COMMON:
        return _KINDS[bare]
    served = _SERVED.search(name)
    return _KINDS[served[1]] if served else "other"


def may_write(call: ToolCall) -> bool:
    """A subagent's changes are those of its own steps."""
    if call.kind == "shell":
        return not (call.command and only_reads(call.command))
    return call.kind in ("edit", "other")


def error_code(message: str) -> str:
    """Our code for an agent's own error text, so that arms' errors can be counted together."""
    if ours := _OUR_ERROR.match(message):
        return ours[1]
    start = message[:500].lower()  # which is several times as quick as ignoring case in each search
    matching = (code for code, pattern in _NATIVE_ERRORS.items() if re.search(pattern, start))
    return next(matching, "OTHER")


def requested_edits(arguments: Json) -> list[Edit]:
    """One for each file. Where a call changes several places in a file, `old` and `new` are left to its arguments."""
    path = path_in(arguments)
    if isinstance(parts := arguments.get("edits"), list):
        inner = [edit for part in parts if isinstance(part, dict) for edit in requested_edits(part)]
        for edit in inner:
            edit.path = edit.path or path
        return _one_per_file(inner) or [Edit(path, None)]
    if (patch := patch_in(arguments)) and (files := file_patches(patch)):
        return _one_per_file(list(map(_patch_edit, files)))
    everywhere = arguments.get("replaceAll") is True or arguments.get("replace_all") is True
    old, new = old_text_in(arguments), new_text_in(arguments)
    return [Edit(path, None, old=old, new=new, replace_all=everywhere)]


def _patch_edit(file: FilePatch) -> Edit:
    if not file.in_envelope or len(file.hunks) != 1:
        return Edit(file.path, None)
    old, new = "\n".join(file.hunks[0].old), "\n".join(file.hunks[0].new)
    return Edit(file.path, None, old=old if file.old_path else None, new=new)


def _one_per_file(edits: list[Edit]) -> list[Edit]:
    by_path: dict[str | None, Edit] = {}
    for edit in edits:
        by_path[edit.path] = Edit(edit.path, None) if edit.path in by_path else edit
    return list(by_path.values())


def names_old_text(call: ToolCall, edit: Edit) -> bool:
    """Whether the edit had to find text in the file, in one place or in several."""
    if edit.old is not None or edit.new is not None:
        return bool(edit.old)
    if isinstance(parts := call.arguments.get("edits"), list):
        return any(isinstance(part, dict) and old_text_in(part) for part in parts)
    files = file_patches(patch_in(call.arguments) or "")
    return any(file.old_path and file.old_path == edit.path for file in files)


def closest_path(name: str, paths: list[str]) -> str | None:
    """Which of these paths an agent's spelling means: the longest that it ends with."""
    name = "/" + name.replace("\\", "/").replace("/./", "/").removeprefix("./")
    return max((path for path in paths if name.endswith(f"/{path}")), key=len, default=None)


def path_in(arguments: Mapping[str, Any]) -> str | None:
    return _text(arguments, "filePath", "file_path", "path", "file", "notebook_path")


def old_text_in(arguments: Mapping[str, Any]) -> str | None:
    return _text(arguments, "old", "oldString", "old_string", "old_str", "oldText")


def new_text_in(arguments: Mapping[str, Any]) -> str | None:
    names = "new", "newString", "new_string", "new_text", "content", "new_str", "newText", "file_text"
    return _text(arguments, *names, "new_source")


def patch_in(arguments: Mapping[str, Any]) -> str | None:
    return _text(arguments, "patchText", "patch", "input")


def command_in(arguments: Mapping[str, Any]) -> str | None:
    """The command as the model wrote it, without a `bash -lc` around it."""
    words = arguments.get("command")
    if not isinstance(words, list):
        return _text(arguments, "command", "cmd", "keystrokes")
    wrapped = len(words) == 3 and words[1] in ("-c", "-lc")
    return str(words[2]) if wrapped else shlex.join(map(str, words))


def _todos_in(arguments: Mapping[str, Any]) -> list[Todo] | None:
    items = arguments.get("todos", arguments.get("plan", arguments.get("items")))
    if not isinstance(items, list):
        return None
    return [
        Todo(
            _text(item, "content", "step", "text") or "",
            item.get("status") == "completed" or item.get("completed") is True,
        )
        for item in items
        if isinstance(item, dict)
    ]


def _text(arguments: Mapping[str, Any], *names: str) -> str | None:
    for name in names:
        if isinstance(value := arguments.get(name), str):
            return value
    return None
