"""A `rollout-*.jsonl` from Codex's `sessions` folder."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from agentlab.core.calls import command_in, requested_edits, settle
from agentlab.core.trajectory import Json, Step, ToolCall, Trajectory, Usage, workspace_of
from agentlab.logs import source, values
from agentlab.logs.codex_exec import unseen_edit, usage_of
from agentlab.logs.reader import UNCOUNTED, Reader, add_up, extend, is_empty

_HEADER = re.compile(r"(?:Chunk ID|Exit code|Wall time):.{0,400}?^Output:\n?", re.S | re.M)
_EXIT = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,9})")
_RUNNING = re.compile(r"Process running with session ID (\d+)")
_REFUSED = re.compile(r"unsupported (custom tool )?call|failed to parse|\w+ failed[: ]|aborted")
_QUOTED_PATCH = re.compile(r'"\*\*\* Begin Patch(?:[^"\\]|\\["\\/bfnrtu])*+"')
_TEMPLATE_PATCH = re.compile(r"`(\*\*\* Begin Patch[^`]*)`")

_Size = tuple[int, int]  # input and output

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "web_search_call", "tool_search_call")
_OUTPUTS = (*(f"{kind}_output" for kind in _CALLS[:3]), "tool_search_output")
_IGNORED = "state world_state ghost_snapshot compaction compaction_summary additional_tools"
_INJECTED = ("<environment_context>", "<user_instructions>", "# AGENTS.md", "<permissions", "<INSTRUCTIONS>")


@dataclass
class _Requests(Reader):
    """A rollout may tell of a request in a `token_usage_record`, a `token_count` or both.

    The running total of the second is no series to take differences in: it is repeated, inherited, restarted and
    interleaved with another, and it leaves out compaction. So it serves to tell one request from the next.
    """

    _now: object = None
    _origin: object = None  # the turn's id, or before turns had one, the first session's
    _responses: set[str] = field(default_factory=set)
    _totals: set[_Size] = field(default_factory=set)
    _latest: set[_Size] = field(default_factory=set)  # where each running total stands
    _previous: Usage = field(default_factory=Usage)
    _recorded: dict[_Size, Step] = field(default_factory=dict)  # told of in one way, and not yet in the other
    _counted: _Size | None = None
    _skipped: int = 0  # times that a total grew by more than its request

    def _record(self, event: Json) -> None:
        record = event["payload"]
        usage, response = usage_of(record["usage"]), values.name(record.get("response_id"))
        if not usage.total_tokens or response in self._responses:
            return
        self._responses |= {response} if response else set()
        if self._counted != _size(usage):
            step = self._recorded[_size(usage)] = self._charge(usage)
            step.identity = response and f"{self._origin} {response}"
        self._counted = None

    def _count(self, info: object) -> None:
        total, own = (usage_of(values.mapping(info, f"{key}_token_usage")) for key in ("total", "last"))
        now = _size(total)
        if not now[0] or now in self._latest or (now in self._totals and not self._awaits_usage()):
            return
        if own.total_tokens is None:
            own = values.less(total, self._previous) or total
        before = now[0] - _size(own)[0], now[1] - _size(own)[1]
        if _size(own)[0]:  # after a compaction, Codex writes only its estimate of the context here
            if (step := self._recorded.pop(_size(own), None)) is None:
                self._skipped += bool(self._latest) and before > max(self._latest)
                step, self._counted = self._charge(own), _size(own)
            if self._origin:  # a fork gives its copies new times
                step.identity = f"{self._origin} {now}"
        self._latest = self._latest - {before} | {now}
        self._totals.add(now)
        self._previous = total

    def _awaits_usage(self) -> bool:
        return bool(self.steps) and self.steps[-1].usage.total_tokens is None

    def _charge(self, usage: Usage) -> Step:
        step = self.steps[-1] if self._awaits_usage() else self._new_step()
        step.usage = usage
        return step

    def _new_step(self) -> Step:
        self.steps.append(Step(started_at=values.seconds(self._now)))
        return self.steps[-1]


def _size(usage: Usage) -> _Size:
    output = usage.output_tokens or 0
    return (usage.total_tokens or output) - output, output


@dataclass
class Rollout(_Requests):
    format, agent = "codex-rollout", "codex"
    marks, midway = {"session_meta response_item turn_context": "payload"}, "response_item turn_context"
    _replying: bool = False
    _ending: str | None = None  # of the last turn; the first releases do not mark turns
    _running: dict[str, ToolCall] = field(default_factory=dict)
    _script: ToolCall | None = None  # in code mode the model calls tools from JavaScript

    @classmethod
    def recognises(cls, event: Json) -> bool:
        return super().recognises(event) or event.get("record_type") == "state"

    def read(self, log: Iterable[Json]) -> Trajectory:
        handlers: Json = dict.fromkeys(_CALLS, self._call) | dict.fromkeys(_OUTPUTS, self._output)
        handlers |= {"message": self._message, "reasoning": self._reasoning, "compacted": self._compacted}
        handlers |= {"session_meta": self._meta, "turn_context": self._context, "event_msg": self._notice}
        self.dispatch(self._unwrapped(log), handlers | {"token_usage_record": self._record}, _IGNORED)
        steps = self.steps
        if steps and is_empty(steps[-1]):
            steps[-1].purpose = "auxiliary"
        add_up(self.run)
        self.lacks(UNCOUNTED, max(sum(step.usage.total_tokens is None for step in steps), self._skipped))
        spoke_last = bool(steps and steps[-1].text and not steps[-1].calls)
        if self._ending == "complete" or (self._ending is None and spoke_last):
            return self.end("completed" if steps else "infra_error", self._now)
        return self.end("interrupted" if self._ending == "aborted" else None, self._now)

    def _unwrapped(self, events: Iterable[Json]) -> Iterator[Json]:
        """Response items as the first releases stored them: bare."""
        for event in events:
            self._now = event.get("timestamp", self._now)
            if event.get("type") == "response_item":
                yield values.mapping(event, "payload")
            elif "type" in event:
                yield event
            elif "id" in event:
                yield {"type": "session_meta", "payload": event}

    def _meta(self, event: Json) -> None:
        meta = event["payload"]
        self._origin = meta["id"]  # a fork repeats its parent's after its own
        if self.run.session_id is None:
            self.learn(session_id=meta["id"], workspace=meta.get("cwd"))
            spawner = values.at(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
            self.learn(parent_session_id=spawner or meta.get("parent_thread_id"))
            self.learn(agent_version=meta.get("cli_version"))
            self.run.started_at = values.seconds(self._now)

    def _context(self, event: Json) -> None:
        self.learn(model=event["payload"].get("model"))
        self._origin = event["payload"].get("turn_id") or self._origin

    def _step(self) -> Step:
        """The reply under way. Early releases record a reply's usage before its content."""
        steps = self.steps
        if not steps or steps[-1].purpose == "auxiliary" or not (self._replying or is_empty(steps[-1])):
            self._new_step()
        self._replying, self.error = True, None
        return steps[-1]

    def _message(self, item: Json) -> None:
        text = values.text(item["content"])
        if item["role"] == "assistant":
            extend(self._step(), text=text)
        elif item["role"] == "user":
            self._replying = False
            self.learn(prompt=None if text.startswith(_INJECTED) else text)

    def _reasoning(self, item: Json) -> None:
        extend(self._step(), reasoning=item.get("summary") or item.get("content"))

    def _compacted(self, event: Json) -> None:
        """The request for the summary is the last step if Codex recorded it, which some releases do not."""
        if not self.steps:  # a fork may open with its parent's summary
            return
        last, summary = self.steps[-1], values.text(values.at(event, "payload", "message"))
        fits = is_empty(last) or (last.text and summary.rstrip().endswith(last.text.strip()))
        step = last if fits and last.purpose == "main" and not last.calls else self._new_step()
        step.purpose = "auxiliary"

    def _notice(self, event: Json) -> None:
        notice = event["payload"]
        if (kind := notice["type"]) == "token_count":
            self._count(notice.get("info"))
        elif kind in ("task_started", "task_complete", "turn_started", "turn_complete", "turn_aborted"):
            self._replying, self._ending = False, kind.partition("_")[2]
            self._origin = notice.get("turn_id") or self._origin
            self.error = values.name(values.at(notice, "error", "message")) or self.error
        elif kind == "error":
            self.error = values.text(notice["message"])
        else:
            self._about_call(notice["item"] if kind == "item_completed" else notice)

    def _call(self, item: Json) -> None:
        step, tool = self._step(), item.get("name") or item["type"].removesuffix("_call")
        if str(item.get("namespace")).startswith("mcp__"):
            tool = f"{item['namespace'].rstrip('_')}__{tool}"
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        call = self.call(item.get("call_id") or item.get("id") or f"call_{len(self.calls)}", tool, arguments)
        if item["type"] == "web_search_call":  # the provider runs it, and no output follows
            call.ok = item.get("status") == "completed"
        elif tool == "exec":
            self._script = call
            if patch := _patches_in(values.text(item.get("input"))):
                call.arguments["patch"] = patch
                call.kind, call.edits = "edit", requested_edits(call.arguments)
        step.calls.append(call)

    def _output(self, item: Json) -> None:
        self._replying = False
        if (call := self.answered(item["call_id"])) is None:
            return
        header, output = _split(item.get("output"))
        if call.tool == "exec":
            self._script, failed = None, output.startswith("Script failed") or "verification failed" in output
            if call.ok is None:
                settle(call, output, False if failed else None if call.edits else True)
        elif call.tool == "apply_patch":
            settle(call, output, "Success. Updated" in output)
        else:
            ran = bool(header) or not _REFUSED.match(output)
            settle(call, output, ran if call.ok is None else call.ok)
        if call.kind == "shell":
            # A slow command's exit code comes with a later poll, and belongs to the call that began it.
            began = self._running.get(str(call.arguments.get("session_id")), call)
            if exited := _EXIT.search(header):
                call.exit_code = began.exit_code = int(exited[1])
            elif running := _RUNNING.search(header):
                self._running[running[1]] = began

    def _about_call(self, facts: Json) -> None:
        """A call that is told of only here was made by a script, and not by the model."""
        kind, call_id = facts["type"], str(facts.get("call_id") or facts.get("id"))
        call, script = self.calls.get(call_id), self._script
        if kind in ("patch_apply_end", "FileChange"):
            self._changes(call or (script if script and script.edits else None), call_id, facts)
        elif kind in ("exec_command_end", "CommandExecution"):
            if call is None and script:
                call = script
                if script.kind != "shell" or script.command is not None:
                    self._step().calls.append(call := ToolCall(call_id, "exec_command", "shell", {}))
                call.command = command_in(facts)
                settle(call, values.text(facts.get("aggregated_output")), True)
            if call:
                call.exit_code = values.exit_code(facts.get("exit_code"))
        elif call and kind == "mcp_tool_call_end":
            result = values.mapping(facts["result"])
            settle(call, call.output, "Ok" in result and not result["Ok"].get("isError"))
        elif call and kind == "McpToolCall":
            settle(call, call.output, facts.get("status") == "completed")

    def _changes(self, call: ToolCall | None, call_id: str, facts: Json) -> None:
        changes = values.mapping(facts, "changes")
        ok = bool(facts.get("success", facts.get("status") == "completed"))
        if call is None:
            edits = [unseen_edit(path, change.get("type"), ok) for path, change in changes.items()]
            self._step().calls.append(call := ToolCall(call_id, "apply_patch", "edit", {}, edits=edits))
        if call.edits:
            settle(call, values.text(facts.get("stdout") or facts.get("stderr")), ok)
        for edit in call.edits if ok else ():
            for path, change in changes.items():
                if path == edit.path or workspace_of(path, edit.path):
                    hunks = values.name(change.get("unified_diff"))
                    edit.diff = hunks and f"--- {edit.path}\n+++ {edit.path}\n{hunks}"


def _patches_in(script: str) -> str:
    """Those that a script holds as plain JavaScript strings."""
    quoted = (source.parse(text) for text in _QUOTED_PATCH.findall(script))
    return "\n".join([*quoted, *_TEMPLATE_PATCH.findall(script)])


def _split(output: object) -> tuple[str, str]:
    """What Codex says of a command, and what the command printed."""
    text = values.text(output.get("content") if isinstance(output, dict) else output)
    wrapped = values.arguments(text) if text.startswith('{"output":') else {}
    if isinstance(wrapped.get("output"), str):
        return f"Exit code: {values.at(wrapped, 'metadata', 'exit_code')}", wrapped["output"]
    header = _HEADER.match(text)
    return (header[0], text[header.end() :]) if header else ("", text)
