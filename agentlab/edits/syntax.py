"""Whether a file parses, judged from its name and bytes alone."""

import ast
import json
import re
import threading
import tomllib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import PurePosixPath
from typing import NoReturn

from agentlab.edits.draft import FileChange
from agentlab.edits.text import BOM, Text, decode

_MAX_CHECKED_BYTES = 2 * 2**20
_JSON_WITH_COMMENTS = re.compile(r"(^|/)([tj]sconfig[^/]*|\.eslintrc|\.?devcontainer|\.vscode/[^/]*)\.json$")
_WARNINGS = threading.Lock()  # their filters belong to the whole process


@dataclass(frozen=True)
class SyntaxProblem:
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


def syntax_problem(path: str, data: bytes) -> SyntaxProblem | None:
    """The first syntax error. None if there is none, and for a file that `can_check` rules out."""
    if not can_check(path, data):
        return None
    try:
        return _PARSERS[PurePosixPath(path).suffix.lower()](data)
    except (RecursionError, MemoryError):  # nested too deeply to tell
        return None


def can_check(path: str, data: bytes) -> bool:
    known = PurePosixPath(path).suffix.lower() in _PARSERS and not _JSON_WITH_COMMENTS.search(path)
    return known and len(data) <= _MAX_CHECKED_BYTES


def broke_syntax(path: str, before: bytes | None, after: bytes | None) -> bool | None:
    """Whether a file that parsed, or is new, does not parse after an edit. None if we cannot parse its kind."""
    if after is None or not can_check(path, after):
        return None
    return bool(syntax_problem(path, after)) and not (before and syntax_problem(path, before))


def introduced(changes: Sequence[FileChange]) -> list[str]:
    """A report on each file that these changes break. One that was broken already is not their doing."""
    removed = [change for change in changes if change.after is None]
    reports = []
    for change in changes:
        if change.after is None or not (problem := syntax_problem(change.path, change.after)):
            continue
        origins = removed if change.before is None else [change]  # a new file may be an old one, moved
        if not any(old.before and syntax_problem(old.path, old.before) for old in origins):
            reports.append(f"{change.path}, {problem}\n{_excerpt(change.after, problem.line)}")
    return reports


def parse_python(source: str | bytes) -> ast.Module:
    """Quietly, and one at a time: on Python 3.11.7 and some before it, two threads at once raise SystemError."""
    with _WARNINGS, warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _excerpt(data: bytes, line: int) -> str:
    first = max(line - 3, 0)
    lines = _text(data).removesuffix("\n").split("\n")[first : line + 2]
    return "\n".join(f"{number}| {text[:200]}" for number, text in enumerate(lines, first + 1))


def _text(data: bytes) -> str:
    return Text(decode(data)).plain.removeprefix(BOM)


def _python(data: bytes) -> SyntaxProblem | None:
    """Compiling runs nothing, and finds more than parsing does, such as a `return` outside its function."""
    try:
        with _WARNINGS, warnings.catch_warnings(action="ignore"):
            compile(data, "<edited>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return SyntaxProblem(error.lineno or 1, error.msg)
    except ValueError as error:
        return SyntaxProblem(1, str(error))
    return None


def _json(data: bytes) -> SyntaxProblem | None:
    text = _text(data)

    def refuse(word: str) -> NoReturn:
        raise json.JSONDecodeError(f"{word} is not JSON", text, text.find(word))

    try:
        json.loads(text, parse_int=str, parse_constant=refuse)
    except json.JSONDecodeError as error:
        return SyntaxProblem(error.lineno, error.msg)
    return None


def _toml(data: bytes) -> SyntaxProblem | None:
    text = _text(data)
    try:
        tomllib.loads(text)
    except ValueError as error:
        message, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        return SyntaxProblem(int(line[1]) if line else text.rstrip().count("\n") + 1, message)
    return None


def _tree_sitter(package: str, grammar: str, data: bytes) -> SyntaxProblem | None:
    from tree_sitter import Language, Parser

    source = f"{_text(data)}\n".encode("utf-8", "replace")
    node = Parser(Language(getattr(import_module(package), grammar)())).parse(source).root_node
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error or child.is_missing), None):
        node = inner
    line = source.count(b"\n", 0, min(node.start_byte, len(source.rstrip()))) + 1
    return SyntaxProblem(line, f"missing {node.type}" if node.is_missing else "invalid syntax")


_PARSERS: dict[str, Callable[[bytes], SyntaxProblem | None]] = {
    **dict.fromkeys([".py", ".pyi"], _python),
    **dict.fromkeys(
        [".js", ".mjs", ".cjs", ".jsx"], partial(_tree_sitter, "tree_sitter_javascript", "language")
    ),
    **dict.fromkeys(
        [".ts", ".mts", ".cts"], partial(_tree_sitter, "tree_sitter_typescript", "language_typescript")
    ),
    ".tsx": partial(_tree_sitter, "tree_sitter_typescript", "language_tsx"),
    ".go": partial(_tree_sitter, "tree_sitter_go", "language"),
    ".json": _json,
    ".toml": _toml,
}
