"""One arm's tools: what the model is offered, and the one place where a call is planned and committed."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from pydantic import ValidationError

from agentlab.edits import own, syntax
from agentlab.edits.draft import Draft, FileChange, least_exact
from agentlab.edits.errors import EditError
from agentlab.edits.symbols import SymbolFinder
from agentlab.edits.text import sendable
from agentlab.edits.tool import BoundTool, Options, Tool, ToolSpec, problems
from agentlab.edits.tools import TOOLS
from agentlab.edits.workspace import Workspace


@dataclass(frozen=True)
class Outcome:
    """A call's result. If it failed, `changes` lists the files that it addressed, each as it was."""

    ok: bool
    error: str | None
    matcher: str | None
    message: str
    changes: list[FileChange] = field(default_factory=list)

    @property
    def text(self) -> str:
        """What the model is told."""
        return self.message if self.ok else f"{self.error}: {self.message}"


class Toolbox:
    """`tools` and `options` are as in arm.toml, and `folder` is the arm's. Calls use the names in `specs`."""

    def __init__(
        self,
        tools: Sequence[str],
        options: Mapping[str, Mapping[str, Any]] = MappingProxyType({}),
        symbols: SymbolFinder | None = None,
        *,
        folder: Path | None = None,
    ) -> None:
        found = [_find(name, folder) for name in tools]
        names = [tool.name for tool in found]
        if strays := [name for name in options if name not in names]:
            listed = ", ".join(names) or "none"
            raise ValueError(f"[tool.{strays[0]}] is not one of the arm's tools ({listed}).")
        self._tools: dict[str, BoundTool] = {}
        self._lock = threading.Lock()
        peers: dict[str, BoundTool] = {}
        for tool in found:
            bound = BoundTool(tool, _options(tool, options.get(tool.name, {})), symbols, peers)
            if bound.name in self._tools:
                raise ValueError(f"Two tools are named {bound.name!r}. Remove or rename one.")
            self._tools[bound.name] = bound
            if tool.edits and not tool.compose:
                peers[bound.name] = bound
        if not peers and (composed := [tool.name for tool in found if tool.compose]):
            raise ValueError(f"{composed[0]} runs other edit tools, and there are none. Add one.")

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    @cached_property
    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self._tools.values()]

    def call(self, name: str, arguments: object, workspace: Workspace, *, commit: bool = True) -> Outcome:
        """Plan a call and commit it. Agents send calls in parallel, so they take turns here."""
        tool, draft = self._tools.get(name), Draft(workspace)
        if tool is None:
            message = f"There is no tool {name!r}. The tools are: {', '.join(self._tools)}."
            return Outcome(False, "UNKNOWN_EDIT_TOOL", None, message)
        with self._lock:
            try:
                message = tool.apply(arguments, draft)
                writes = draft.writes()
                if tool.tool.edits and not writes:
                    raise EditError("NO_CHANGES", "The edit leaves every file as it is.")
                message += _syntax_warning(draft)
                if commit and writes:
                    workspace.commit(writes)
            except EditError as error:
                addressed = draft.untouched(tool.files(arguments)) if tool.tool.edits else []
                return Outcome(False, error.code, None, sendable(error.message), addressed)
        changes = draft.changes()
        return Outcome(True, None, least_exact([c.matcher for c in changes]), sendable(message), changes)


def _syntax_warning(draft: Draft) -> str:
    """Empty unless a check is on and finds something. A check that rejects raises instead."""
    if not any(draft.syntax_checks) or not (reports := "\n".join(syntax.introduced(draft.changes())[:5])):
        return ""
    if "reject" in draft.syntax_checks:
        raise EditError("SYNTAX_ERROR", f"Nothing was changed, as the result would not parse: {reports}")
    return f"\nWarning: the edit was made, and the result does not parse: {reports}"


def _find(name: str, folder: Path | None) -> Tool[Any]:
    if name in TOOLS:
        return TOOLS[name]
    if ":" in name or name in own.registered():
        return own.load_tool(name, folder)
    known = ", ".join([*TOOLS, *own.registered()])
    raise ValueError(
        f"There is no edit tool {name!r}. Choose from: {known}; or give your own as FILE.py:FUNCTION."
    )


def _options(tool: Tool[Any], table: Mapping[str, Any]) -> Options:
    try:
        return tool.options.model_validate(dict(table))
    except ValidationError as error:
        keys = ", ".join(tool.options.model_fields)
        raise ValueError(f"[tool.{tool.name}] {problems(error)}. Its keys are: {keys}.") from None
