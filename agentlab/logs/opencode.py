"""The output of `opencode run --format json` and of `opencode export`, from OpenCode 1 and 2."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from agentlab.core.calls import new_call, settle
from agentlab.core.trajectory import Edit, Json, Step, ToolCall, Trajectory, Usage, workspace_of
from agentlab.logs import values
from agentlab.logs.reader import NEW_SESSION, Reader, add_up, extend, is_empty

_OUTCOMES = {"completed": True, "error": False}
_PARTS = "step_finish text reasoning tool_use"
_OTHER_PARTS = "step-start patch file snapshot agent retry compaction subtask"
_OTHER_MESSAGES = "idle system synthetic shell skill agent-switched model-switched"


@dataclass
class Stream(Reader):
    format, agent = "opencode-run", "opencode"
    marks, midway = {f"step_start error {_PARTS}": "sessionID"}, _PARTS
    _open: Step | None = None
    _by_message: dict[str, Step] = field(default_factory=dict)
    _started_at: float | None = None
    _last: Json = field(default_factory=dict)
    _stopped: bool = False

    def read(self, log: Iterable[Json]) -> Trajectory:
        handlers = dict.fromkeys(_PARTS.split(), self._part) | {
            "step_start": self._start,
            "error": self._error,
        }
        self.dispatch(map(self._timed, self.once_each(log, _identity)), handlers)
        add_up(self.run)
        return self.end("completed" if self._stopped else None, self._last.get("timestamp"))

    def _timed(self, event: Json) -> Json:
        if "sessionID" in event:
            if not self._last:
                self.learn(session_id=event["sessionID"])
                self.run.started_at = values.seconds(event.get("timestamp"))
            elif event["sessionID"] != self._last["sessionID"]:
                self.problems[NEW_SESSION] += 1
            self._last = event
        return event

    def _start(self, event: Json) -> None:
        self._open, self._by_message, self.error, self._stopped = None, {}, None, False
        self._started_at = values.seconds(event.get("timestamp"))

    def _part(self, event: Json) -> None:
        """A step begins with its first content: OpenCode 2 repeats `step_start` for each retry."""
        kind, part = event["type"], event["part"]
        message = str(part.get("messageID"))
        step = self._open or (self._by_message.get(message) if kind == "tool_use" else None)
        if step is None:
            step = self._open = self._by_message[message] = Step(started_at=self._started_at)
            self.steps.append(step)
        if kind == "tool_use":
            _add_tool_part(self.run, step, part)
        elif kind == "step_finish":
            step.usage, step.cost_usd = _usage_of(part), values.price(part.get("cost"))
            reason, self._open = part.get("reason"), None
            final = reason in ("stop", "length", "content-filter")
            self._stopped = final or (reason is None and not step.calls)
        else:
            extend(step, **{kind: part["text"]})

    def _error(self, event: Json) -> None:
        error = _error_text(event["error"])
        # OpenCode 2 reports a signal as a lost connection to its own server.
        self.error = None if error.startswith("unknown: Transport") else error


def _identity(event: Json) -> tuple[str, str, str] | None:
    part = values.mapping(event, "part")
    name = values.name(part.get("partID") or part.get("id"))
    return (name, str(event.get("type")), str(part.get("messageID"))) if name else None


@dataclass
class Export(Reader):
    format, agent = "opencode-export", "opencode"
    _last: Json = field(default_factory=dict)

    @classmethod
    def recognises(cls, event: Json) -> bool:
        session = str(values.at(event, "info", "id"))
        return isinstance(event.get("messages"), list) and session.startswith("ses")

    def read(self, log: Json) -> Trajectory:
        run, info = self.run, log["info"]
        self.learn(session_id=info["id"], parent_session_id=info.get("parentID"))
        self.learn(agent_version=info.get("version"))
        self.learn(workspace=info.get("directory") or values.at(info, "location", "directory"))
        run.started_at = values.seconds(values.at(info, "time", "created"))
        handlers = {"user": self._user, "assistant": self._assistant, "compaction": self._compaction}
        self.dispatch(map(_flat, map(values.mapping, log["messages"])), handlers, _OTHER_MESSAGES)
        add_up(run)
        last, ended_at = self._last, values.seconds(values.at(self._last, "time", "completed"))
        self.error = _error_text(values.mapping(last["error"])) if last.get("error") else None
        self.end(None if ended_at is None or last.get("finish") == "tool-calls" else "completed", ended_at)
        whole = _usage_of(info)  # in OpenCode 2, with the request for a title
        if (whole.total_tokens or 0) > (run.usage.total_tokens or 0):
            run.usage, run.cost_usd = whole, values.price(info.get("cost")) or run.cost_usd
            run.complete = run.status is not None
        return run

    def _user(self, message: Json) -> None:
        typed = [part for part in message.get("content") or () if not part.get("synthetic")]
        self.learn(prompt=values.text(message.get("text", typed)))

    def _assistant(self, message: Json) -> None:
        self._last = message
        step = Step(
            usage=_usage_of(message),
            cost_usd=values.price(message.get("cost")),
            started_at=values.seconds(values.at(message, "time", "created")),
            purpose="auxiliary" if message.get("summary") is True else "main",
        )
        parts: dict[str, list[Json]] = {"text": [], "reasoning": [], "step-finish": []}
        handlers: Json = {kind: found.append for kind, found in parts.items()}
        handlers["tool"] = lambda part: _add_tool_part(self.run, step, part)
        self.dispatch(message.get("content") or [], handlers, _OTHER_PARTS)
        step.text, step.reasoning = values.text(parts["text"]), values.text(parts["reasoning"])
        # Early releases put a whole turn in one message, with its last request's tokens.
        if len(parts["step-finish"]) > 1:
            step.usage = Usage.sum(map(_usage_of, parts["step-finish"]))
        if step.usage.total_tokens and step.started_at:  # a fork gives its copies new ids, but the old times
            step.identity = f"{message['time']} {step.usage.total_tokens}"
        if step.usage.total_tokens or not is_empty(step):
            self.steps.append(step)
        self.learn(model=message.get("modelID") or values.at(message, "model", "id"))

    def _compaction(self, message: Json) -> None:
        """OpenCode 2's. In 1 it is a reply marked as a summary."""
        cost = values.price(message.get("cost"))
        self.steps.append(Step(usage=_usage_of(message), cost_usd=cost, purpose="auxiliary"))


def _flat(message: Json) -> Json:
    """OpenCode 1 has `info` and `parts`; OpenCode 2 has one object with `content`."""
    info = values.mapping(message.get("info"))
    return {**info, "type": info.get("role"), "content": message.get("parts")} if info else message


def _add_tool_part(trajectory: Trajectory, step: Step, part: Json) -> None:
    state = part["state"]
    tool, arguments = part.get("tool") or part["name"], values.arguments(state.get("input"))
    # OpenCode 2 nests them.
    details = values.mapping(state.get("metadata"), "metadata") or values.mapping(state, "metadata")
    ok, said = _OUTCOMES.get(state["status"]), state.get("output", state.get("error", state.get("content")))
    output = _error_text(said) if isinstance(said, dict) else None if said is None else values.text(said)
    if tool == "invalid":  # how OpenCode 1 reports a tool that it lacks, or arguments that do not fit
        tool, ok = values.name(arguments.get("tool")) or tool, False
    call = new_call(part.get("callID") or part.get("id"), tool, arguments)
    settle(call, output, ok)
    call.exit_code = values.exit_code(details.get("exit"))
    if call.edits and ok:
        _add_diffs(call, details, dedented="callID" in part)
    if trajectory.workspace is None and call.kind in ("read", "edit"):
        file = values.mapping((details.get("files") or [None])[0])
        relative = file.get("relativePath") or file.get("file") or state.get("title")
        trajectory.workspace = workspace_of(file.get("filePath") or call.path, relative)
    step.calls += _inner_calls(call, details) or [call]


def _add_diffs(call: ToolCall, details: Json, *, dedented: bool) -> None:
    files = details.get("files") or [values.mapping(details.get("filediff"))]
    for edit in call.edits:
        file = files[0] if len(files) == len(call.edits) == 1 else _file_of(edit, files)
        whole = details.get("diff") if len(call.edits) == 1 else None
        edit.diff = values.name(file.get("patch") or file.get("diff") or whole)
        edit.diff_dedented = dedented and edit.diff is not None
        edit.before, edit.after = values.name(file.get("before")), values.name(file.get("after"))


def _file_of(edit: Edit, files: list[Json]) -> Json:
    for file in files:
        names = [values.name(file.get(key)) for key in ("filePath", "relativePath", "file")]
        if any(name == edit.path or workspace_of(edit.path, name) for name in names):
            return file
    return {}


def _inner_calls(outer: ToolCall, details: Json) -> list[ToolCall]:
    """OpenCode 2's `execute` runs a script that calls tools, and is `completed` even when they fail."""
    calls = []
    for number, inner in enumerate(details.get("toolCalls") or (), 1):
        call_id = outer.call_id if number == 1 else f"{outer.call_id}.{number}"
        calls.append(call := new_call(call_id, inner["tool"], values.arguments(inner.get("input"))))
        settle(call, outer.output, _OUTCOMES.get(inner.get("status")))
    return calls


def _usage_of(holder: Json) -> Usage:
    tokens = values.mapping(holder, "tokens")
    cache = values.mapping(tokens, "cache")
    fresh, output, reasoning = (values.count(tokens.get(kind)) for kind in ("input", "output", "reasoning"))
    read, written = values.count(cache.get("read")), values.count(cache.get("write"))
    counted = (fresh or 0) + (read or 0) + (written or 0) + (output or 0)
    if not counted:
        return Usage()  # OpenCode writes zeros when the provider sent no usage
    # Early releases count reasoning within output and later ones beside it; their own total tells which.
    if output is not None and reasoning and tokens.get("total") != counted:
        output += reasoning
    return Usage(fresh, read, written, output, reasoning)


def _error_text(error: Json) -> str:
    details = values.mapping(error.get("data")) or error
    status = details.get("statusCode") or details.get("status")
    words = error.get("name") or error.get("type"), status and f"status {status}", details.get("message")
    return ": ".join(str(word) for word in words if word)
