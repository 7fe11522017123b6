"""The named definitions in a file, and what finds them: real language servers, which stay warm between calls."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Protocol

from agentlab.edits.errors import EditError
from agentlab.edits.text import BOM

if TYPE_CHECKING:
    from lsprotocol import types

    from agentlab.edits.lsp_client import Server


# Servers differ on how wide these are, or on whether they end a line, so they never see them.
_ODD_LETTERS = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")
_ODD_SPACES = re.compile("[\x0b\x1c-\x1e\x85\u2028\u2029]")
_GO_METHOD = re.compile(r"\(\*?(\w+)(?:\[.*\])?\)\.(\w+)")  # as gopls names one: (*Stack[T]).Push
_LINE_BREAK = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Symbol:
    """Offsets count characters of the text that was given. `containers` run from the outermost in."""

    name: str
    containers: tuple[str, ...]
    start: int
    end: int
    name_start: int


class SymbolFinder(Protocol):
    def symbols(self, path: str, text: str) -> list[Symbol]:
        """Every definition in `text`; `path` only tells the language. Fails with `LSP_UNAVAILABLE`."""


@dataclass(frozen=True)
class Launch:
    """How to start a server that speaks on its standard streams, and its `initializationOptions`."""

    command: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Language:
    """`suffixes` maps a file suffix to its LSP language id. `launch` is called on first use."""

    suffixes: Mapping[str, str]
    launch: Callable[[], Launch]


class LanguageServers:
    """A `SymbolFinder` that any thread may call. A server that dies or hangs is replaced."""

    def __init__(self, languages: Mapping[str, Language], timeout_s: float = 30) -> None:
        self._languages, self._timeout_s = languages, timeout_s
        self._locks = {name: threading.Lock() for name in languages}
        self._servers: dict[str, Server] = {}

    def symbols(self, path: str, text: str) -> list[Symbol]:
        suffix = PurePosixPath(path).suffix.lower()
        for name, language in self._languages.items():
            if suffix in language.suffixes:
                skipped = int(text.startswith(BOM))
                shown = _ODD_SPACES.sub(" ", _ODD_LETTERS.sub("x", text[skipped:]))
                with self._locks[name]:
                    found = self._ask(name, suffix, shown)
                starts = [skipped, *(skipped + match.end() for match in _LINE_BREAK.finditer(shown))]
                return sorted(_flatten(found, (), text, starts), key=lambda symbol: symbol.start)
        known = ", ".join(suffix for language in self._languages.values() for suffix in language.suffixes)
        raise EditError(
            "LSP_UNAVAILABLE", f"No language server reads {path}. There are servers for: {known}."
        )

    def close(self) -> None:
        for name, lock in self._locks.items():
            with lock:
                self._stop(name)

    def _ask(self, name: str, suffix: str, text: str) -> Sequence[types.DocumentSymbol]:
        from agentlab.edits.lsp_client import Server

        language, warm = self._languages[name], name in self._servers
        try:
            if not warm:
                launch = language.launch()
                self._servers[name] = Server(launch.command, launch.options, launch.env, self._timeout_s)
            return self._servers[name].symbols(suffix, language.suffixes[suffix], text)
        except Exception as error:  # whatever a server does wrong, the model gets a coded error
            self._stop(name)
            if warm and not isinstance(error, TimeoutError):
                return self._ask(name, suffix, text)
            reason = f"no answer in {self._timeout_s:g} s" if isinstance(error, TimeoutError) else error
            raise EditError("LSP_UNAVAILABLE", f"The {name} language server failed: {reason}") from error

    def _stop(self, name: str) -> None:
        if server := self._servers.pop(name, None):
            server.close()


def _flatten(
    found: Sequence[types.DocumentSymbol], containers: tuple[str, ...], text: str, starts: list[int]
) -> Iterator[Symbol]:
    def offset(position: types.Position) -> int:
        return starts[position.line] + position.character if position.line < len(starts) else len(text)

    for symbol in found:
        name_start = offset(symbol.selection_range.start)
        method = _GO_METHOD.fullmatch(symbol.name)
        holders, listed = ((*containers, method[1]), method[2]) if method else (containers, symbol.name)
        written = text[name_start : name_start + len(listed)]
        name = written if _ODD_LETTERS.sub("x", written) == listed else listed
        yield Symbol(name, holders, offset(symbol.range.start), offset(symbol.range.end), name_start)
        yield from _flatten(symbol.children or [], (*holders, name), text, starts)
