"""The output of `codex exec --json`. It does not mark where one model reply ends, so each call closes a step."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from agentlab.core.calls import new_call, settle
from agentlab.core.shell import split
from agentlab.core.trajectory import Edit, Json, Step, ToolCall, Trajectory, Usage
from agentlab.logs import values
from agentlab.logs.reader import NEW_SESSION, Reader, extend

_SHELL = re.compile(r"\S*sh -l?c ")
_OUTCOMES = {"completed": True, "failed": False, "declined": False}
_CALLS = ("command_execution", "file_change", "mcp_tool_call", "web_search", "collab_tool_call")


def usage_of(usage: Json) -> Usage:
    kinds = "input", "cached_input", "cache_write_input", "output", "reasoning_output"
    return values.openai_usage(*(usage.get(f"{kind}_tokens") for kind in kinds))


@dataclass
class Stream(Reader):
    format, agent = "codex-exec", "codex"
    marks = {"thread.started": "thread_id", "item.completed": "item", "turn.started turn.completed": ""}
    midway = "item.completed turn.completed"
    _holders: dict[str, Step] = field(default_factory=dict)
    _thread: str | None = None
    _usage: dict[str | None, Usage] = field(default_factory=dict)  # each thread's running total
    _unreported: set[str | None] = field(default_factory=set)  # threads with work since their last total
    _ended: bool = False

    def read(self, log: Iterable[Json]) -> Trajectory:
        handlers = dict.fromkeys(("item.started", "item.updated", "item.completed"), self._item)
        handlers |= {"thread.started": self._open_thread, "turn.started": self._turn, "error": self._error}
        self.dispatch(log, handlers | {"turn.completed": self._completed, "turn.failed": self._failed})
        run = self.run
        # A patch that fails to match leaves no event, so any count of failed edits would be too low.
        run.unknown = frozenset({"steps", "edit_errors"})
        run.usage = Usage.sum(self._usage.values())
        self.error = self.error if self._ended else None
        # A failed turn reports no usage.
        run.complete = run.usage.total_tokens is not None if self.error is None else not self.steps
        run.complete &= self._unreported <= {self._thread}
        return self.end("completed" if self._ended else None)

    def _open_thread(self, event: Json) -> None:
        before, self._thread = self._thread, values.name(event["thread_id"])
        if before not in (None, self._thread):
            self.problems[NEW_SESSION] += 1
        self.learn(session_id=self._thread)

    def _turn(self, event: Json) -> None:
        self._holders, self.error, self._ended = {}, None, False  # a resumed thread numbers its items anew

    def _error(self, event: Json) -> None:
        self.error = values.text(event["message"])

    def _completed(self, event: Json) -> None:
        usage = usage_of(values.mapping(event, "usage"))
        self._usage[self._thread] = usage if usage.total_tokens else Usage()
        self.error, self._ended = None, True
        self._unreported.discard(self._thread)

    def _failed(self, event: Json) -> None:
        self.error, self._ended = values.text(event["error"]["message"]), True

    def _item(self, event: Json) -> None:
        item, done = event["item"], event["type"] == "item.completed"
        if (kind := item.get("type") or item["item_type"]) == "error":  # which is only a warning
            return
        self.error = None
        if kind in _CALLS:
            step = self._holders[item["id"]] = self._holders.get(item["id"]) or self._open_step()
            step.calls = [_call(kind, item, done=done)]
        elif kind == "todo_list":
            self._open_step().todos = new_call(item["id"], kind, item).todos
        elif kind not in ("agent_message", "assistant_message", "reasoning"):
            self.problems[f"unknown items of type {str(kind)[:40]!r} skipped"] += 1
        elif done:
            said = {"reasoning" if kind == "reasoning" else "text": item["text"]}
            extend(self._open_step(), **said)

    def _open_step(self) -> Step:
        self._unreported.add(self._thread)
        if not self.steps or self.steps[-1].calls:
            self.steps.append(Step())
        return self.steps[-1]


def _call(kind: str, item: Json, *, done: bool) -> ToolCall:
    ok = _OUTCOMES.get(item.get("status", "completed")) if done else None
    output = values.name(item.get("aggregated_output"))
    if kind == "command_execution":
        words = split(item["command"]) if _SHELL.match(item["command"]) else []
        call = new_call(item["id"], kind, {"command": words[2] if len(words) == 3 else item["command"]})
        call.exit_code = values.exit_code(item.get("exit_code"))
        ok, output = (True, output or "") if call.exit_code is not None else (ok, output)
    elif kind == "file_change":
        call = new_call(item["id"], kind, {"changes": item["changes"]})
        call.edits = [unseen_edit(change["path"], change.get("kind"), ok) for change in item["changes"]]
    elif kind == "mcp_tool_call":
        tool = f"mcp__{item['server']}__{item['tool']}"
        call = new_call(item["id"], tool, values.arguments(item.get("arguments")))
        said = values.at(item, "result", "content") or values.at(item, "error", "message")
        output = values.text(said) if done else None
    else:
        arguments: Json = {key: item[key] for key in ("query", "prompt") if key in item}
        call = new_call(item["id"], item.get("tool") or kind, arguments)
    settle(call, output, ok)
    return call


def unseen_edit(path: object, kind: object, ok: bool | None) -> Edit:
    """An update had old text to match, though the log does not show it."""
    return Edit(values.name(path), ok, match="unknown" if ok and kind == "update" else None)
