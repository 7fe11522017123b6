"""An arm's tools as an MCP server, with each call and hook report joined to the call that the model made.

A hook reports only that some tool is about to run. That is enough: the reply's earlier edits are then over, the
ones that the agent refused without a report included, and the next request tells how each went.
"""

import re
import threading
from dataclasses import dataclass, field

from agentlab.config.settings import Wire
from agentlab.core.records import RequestedCall, ToolResult
from agentlab.core.trajectory import Json
from agentlab.gateway import wires
from agentlab.gateway.ledger import Exchange
from agentlab.gateway.policy import Policy
from agentlab.gateway.tools import ToolEndpoint
from agentlab.gateway.wires import string, table

SERVER = "lab"
_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": SERVER, "version": "1"},
}
_SHELL_PATCH = re.compile(r"\bapply_?patch\b.*?(\*\*\* Begin Patch.*\*\*\* End Patch)", re.S)
_SCRIPT_TOOL = "exec"  # Codex's code mode: the model writes a script, which calls the other tools


@dataclass
class _Step:
    """One reply, whose calls the agent may start while it still streams. The sets hold call ids."""

    exchange: Exchange
    reached: set[str] = field(default_factory=set)
    reported: set[str] = field(default_factory=set)
    editing: set[str] = field(default_factory=set)
    served: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)

    @property
    def calls(self) -> list[RequestedCall]:
        reply = self.exchange.answer.reply
        return [call for call in reply.calls if call.call_id not in self.answered] if reply else []


class Bridge:
    def __init__(self, tools: ToolEndpoint, policy: Policy) -> None:
        self._tools, self._policy = tools, policy
        self._steps: list[_Step] = []
        self._lock = threading.Lock()

    def follow(self, exchange: Exchange) -> None:
        self._steps.append(_Step(exchange))

    def mcp(self, request: Json) -> Json:
        """Answer a JSON-RPC request."""
        answer, params = {"jsonrpc": "2.0", "id": request["id"]}, table(request.get("params"))
        match request.get("method"):
            case "initialize":
                return answer | {"result": _GREETING}
            case "ping":
                return answer | {"result": {}}
            case "tools/list":
                return answer | {"result": {"tools": [spec.for_mcp() for spec in self._tools.specs]}}
            case "tools/call":
                tool, arguments = string(params.get("name")), table(params.get("arguments"))
                with self._lock:
                    call_id, called_as = self._claim(tool, arguments)
                    outcome = self._tools.call(call_id, tool, arguments, called_as)
                content = [{"type": "text", "text": outcome.text}]
                return answer | {"result": {"content": content, "isError": not outcome.ok}}
        return answer | {"error": {"code": -32601, "message": "Method not found"}}

    def hook(self, report: Json) -> Json:
        """A PreToolUse report, as Claude Code and Codex send it."""
        with self._lock:
            calls = self._open_calls()
            if named := [pair for pair in calls if pair[1].call_id == report.get("tool_use_id")]:
                step, call = named[0]
                step.reported.add(call.call_id)
                self._reach(step, call)
            elif scripts := [pair for pair in calls if pair[1].tool == _SCRIPT_TOOL]:
                self._reach_in_script(*scripts[0], report)
        return {}

    def note_results(self, wire: Wire, body: Json) -> None:
        with self._lock:
            results = {result.call_id: result for result in wires.read_request(wire, body).results}
            for step in self._steps.copy():
                for call in step.calls:
                    if result := results.get(call.call_id):
                        self._close(step, call, result)
                if step.exchange.settled and not step.calls:
                    self._steps.remove(step)

    def _open_calls(self) -> list[tuple[_Step, RequestedCall]]:
        """Those of the latest reply come first."""
        return [(step, call) for step in reversed(self._steps.copy()) for call in step.calls]

    def _claim(self, tool: str, arguments: Json) -> tuple[str, str]:
        """The id and name of the model's call. MCP carries neither, so it is found by its tool and arguments."""
        waiting = [
            (step, call)
            for step, call in self._open_calls()
            if call.tool in (tool, f"mcp__{SERVER}__{tool}") and call.call_id not in step.served
        ]
        if not waiting:
            return "", tool
        step, call = min(waiting, key=lambda pair: pair[1].arguments != arguments)
        step.served.add(call.call_id)
        self._reach(step, call)
        return call.call_id, call.tool

    def _reach(self, step: _Step, call: RequestedCall) -> None:
        calls = step.calls
        ids = [each.call_id for each in calls]
        for each in calls[: ids.index(call.call_id) + 1] if call.call_id in ids else ():
            if each.call_id not in step.reached:
                step.reached.add(each.call_id)
                for call_id in step.editing:
                    self._tools.pause(call_id)
                self._begin(step, each.call_id, each.tool, each.arguments)

    def _reach_in_script(self, step: _Step, script: RequestedCall, report: Json) -> None:
        step.reported.add(script.call_id)
        self._reach(step, script)
        self._tools.end(script.call_id, None, "")
        tool, text = string(report.get("tool_name")), table(report.get("tool_input")).get("command")
        self._begin(step, script.call_id, tool, {"input" if tool == "apply_patch" else "cmd": text})

    def _begin(self, step: _Step, call_id: str, tool: str, arguments: Json) -> None:
        watched, ours = self._policy.watched_tools, {spec.name for spec in self._tools.specs}
        if "apply_patch" in watched and (patch := _SHELL_PATCH.search(string(arguments.get("cmd")))):
            tool, arguments = "apply_patch", {"input": patch[1]}
        elif tool not in watched or tool in ours:
            return
        step.editing.add(call_id)
        hidden = tool in self._policy.hidden_tools or tool in ours  # ours has then taken its name
        self._tools.begin(call_id, tool, arguments, hidden)

    def _close(self, step: _Step, call: RequestedCall, result: ToolResult) -> None:
        self._reach(step, call)
        step.answered.add(call.call_id)
        if call.call_id in step.editing:
            ok = None if result.is_error is None else not result.is_error
            if call.tool != _SCRIPT_TOOL and "Success. Updated" in result.text:
                ok = True
            self._tools.end(call.call_id, ok, result.text, seen_late=call.call_id not in step.reported)
