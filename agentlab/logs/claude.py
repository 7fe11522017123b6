"""Claude Code's session files, and the output of `claude -p --output-format stream-json`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from agentlab.core.calls import settle
from agentlab.core.trajectory import Json, Step, Todo, ToolCall, Trajectory, Usage
from agentlab.logs import values
from agentlab.logs.reader import COUNTS, NEW_SESSION, UNCOUNTED, Reader, add_up, extend

_EXIT = re.compile(r"(?:Error: )?Exit code (-?\d{1,9})\b")
_MODEL_USAGE = "inputTokens cacheReadInputTokens cacheCreationInputTokens outputTokens thinkingTokens"
_UNIQUE_ID = re.compile(r"msg_(?:[a-z]+_)?01\w{22}")  # a proxy may number its replies anew in each session
_REFUSED = re.compile(
    r"<tool_use_error>|(Error: )?(The user doesn't want|\[Request interrupted|Claude requested permission"
    r"|Permission (to use|for this)|This (\w+ )?command (requires approval|contains|uses)|InputValidationError"
    r"|No such tool|[^\n]{0,200}(requires? approval|was blocked|blocked by hook|hook error|operation blocked))"
)
_FIRST_WITH_EXIT_CODES = (2, 0, 36)
_HIDE_THE_EXIT_CODE = ("backgroundTaskId", "returnCodeInterpretation", "interrupted")

_SESSION_IGNORED = (
    "summary progress attachment file-history-snapshot queue-operation last-prompt custom-title ai-title "
    "agent-name agent-color agent-setting permission-mode mode pr-link tag worktree-state atis-latch "
    "api-request api-request-route api-request-shape api-request-blob"
)
_MOST_CHARACTERS_PER_TOKEN = 12
_SAVED_EARLY = "replies saved before their output was counted, so totals are lower bounds"
_STREAM_IGNORED = "rate_limit_event stream_event tool_progress tool_use_summary auth_status prompt_suggestion"


@dataclass
class _Messages(Reader):
    """Each content block is an event that repeats its message's usage, so steps are kept by message id."""

    agent = "claude-code"
    _replies: dict[object, Step] = field(default_factory=dict)
    _unfinished: dict[object, Step] = field(default_factory=dict)  # with only the usage from their start
    _tasks: dict[str, Todo] = field(default_factory=dict)

    @classmethod
    def is_midway(cls, event: Json) -> bool:
        """A reply or a tool's result. A session opens with a prompt, and a stream with a notice."""
        content = values.at(event, "message", "content")
        kinds = [values.at(block, "type") for block in content] if isinstance(content, list) else []
        return event["type"] == "assistant" or "tool_result" in kinds

    def _dispatch(self, log: Iterable[Json], ignored: str, handlers: Json) -> None:
        events = self.once_each(log, lambda event: values.name(event.get("uuid")))
        self.dispatch(events, handlers | {"assistant": self._assistant, "user": self._user}, ignored)

    def _assistant(self, event: Json) -> None:
        message = event["message"]
        if message.get("model") == "<synthetic>":  # Claude Code's own words
            if event.get("isApiErrorMessage"):
                self.error = f"API error: {values.text(message['content'])}"
            return
        self.error = None
        key = message.get("id") or len(self._replies)
        step = self._replies.get(key) or self._begin(key, event)
        usage = _usage_of(message)
        if step.usage.output_tokens is None or (usage.output_tokens or 0) > step.usage.output_tokens:
            step.usage = usage
        if message.get("stop_reason"):
            self._unfinished.pop(key, None)
        step.cost_usd = values.price(event.get("costUSD")) or step.cost_usd
        for block in _blocks(message):
            if (kind := block.get("type")) in ("text", "thinking"):
                extend(step, text=block, reasoning=block.get("thinking"))
            elif kind == "tool_use" and not any(call.call_id == block["id"] for call in step.calls):
                step.calls.append(self.call(block["id"], block["name"], block.get("input")))

    def _begin(self, key: object, event: Json) -> Step:
        step = Step(started_at=values.seconds(event.get("timestamp")))
        self._replies[key] = self._unfinished[key] = step
        self.steps.append(step)
        if _UNIQUE_ID.fullmatch(str(key)):
            step.identity = str(key)
        elif step.started_at:
            step.identity = f"{key} {event.get('uuid')} {step.started_at}"
        if event.get("parent_tool_use_id") or event.get("isSidechain"):
            step.purpose = "subagent"
        else:
            self.learn(model=event["message"].get("model"))
        return step

    def _user(self, event: Json) -> None:
        blocks = _blocks(event["message"])
        version = values.name(event.get("version")) or self.run.agent_version
        results = [block for block in blocks if block.get("type") == "tool_result"]
        details = event.get("tool_use_result") or event.get("toolUseResult") if len(results) == 1 else None
        for result in results:
            if call := self.answered(result["tool_use_id"]):
                output, failed = values.text(result.get("content")), bool(result.get("is_error"))
                finish_call(call, output, failed, values.mapping(details), version)
                if call.ok and call.tool in ("TaskCreate", "TaskUpdate"):
                    self._update_tasks(call, values.at(details, "task", "id"))
        if not (results or self.steps or event.get("isMeta")):
            typed = values.text(blocks)
            self.learn(prompt=None if typed.startswith(("<command-", "<local-command-")) else typed)

    def _update_tasks(self, call: ToolCall, created: object) -> None:
        """These tools change one to-do at a time."""
        key = str(call.arguments.get("taskId", created or len(self._tasks) + 1))
        known, status = self._tasks.get(key, Todo("", done=False)), call.arguments.get("status")
        text = values.name(call.arguments.get("subject")) or known.text
        self._tasks[key] = Todo(text, status == "completed" if status else known.done)
        if status == "deleted":
            del self._tasks[key]
        call.todos = list(self._tasks.values())


@dataclass
class Session(_Messages):
    format, marks = "claude-session", {"user assistant": "sessionId message"}
    _first: Json = field(default_factory=dict)
    _last: Json = field(default_factory=dict)
    _interrupted: bool = False
    _compactions: int = 0
    _stated: Usage = field(default_factory=Usage)
    _stated_cost: float | None = None

    @classmethod
    def is_midway(cls, event: Json) -> bool:
        """A subagent's file may open with a reply."""
        return bool(event.get("parentUuid")) and not event.get("isSidechain") and super().is_midway(event)

    def read(self, log: Iterable[Json]) -> Trajectory:
        run, steps = self.run, self.steps
        self._dispatch(log, _SESSION_IGNORED, {"system": self._system, "cost-state": self._cost})
        self._describe(self._first, self._last.get("sessionId"))
        add_up(run)
        if self._stated.total_tokens and self._stated.total_tokens >= (run.usage.total_tokens or 0):
            run.session_usage, run.cost_usd = self._stated, self._stated_cost or run.cost_usd
        self.lacks(UNCOUNTED, self._compactions + sum(step.usage.total_tokens is None for step in steps))
        self.lacks(_SAVED_EARLY, sum(map(_undercounts, self._unfinished.values())))
        if self._interrupted:
            return self.end("interrupted", self._last.get("timestamp"))
        return self.end("completed" if steps and not steps[-1].calls else None, self._last.get("timestamp"))

    def _user(self, event: Json) -> None:
        super()._user(event)
        self._first, self._last = self._first or event, event
        self._interrupted = values.text(event["message"]["content"]).startswith("[Request interrupted")

    def _assistant(self, event: Json) -> None:
        super()._assistant(event)
        self._first, self._last, self._interrupted = self._first or event, event, False
        self._stated = Usage()  # a total from before this reply is out of date

    def _system(self, event: Json) -> None:
        if event.get("subtype") == "compact_boundary" and self.steps:
            self._compactions += 1  # its request is not written to the session
            self._stated = Usage()

    def _cost(self, event: Json) -> None:
        self._stated = _usage_of_models(event["modelUsage"])
        known = not event.get("hasUnknownModelCost")
        self._stated_cost = values.price(event.get("totalCostUSD")) if known else None

    def _describe(self, first: Json, session: object) -> None:
        self.learn(workspace=first.get("cwd"), agent_version=first.get("version"))
        self.run.started_at = values.seconds(first.get("timestamp"))
        if not first.get("isSidechain") or any(step.purpose == "main" for step in self.steps):
            self.learn(session_id=session)
            return
        self.learn(parent_session_id=session, session_id=first.get("agentId"))
        for step in self.steps if self.run.prompt == "Warmup" else ():
            step.purpose = "auxiliary"


def _undercounts(step: Step) -> bool:
    """Many releases never store a stop reason, so only a count too small for the text proves a placeholder."""
    return len(step.text) + len(step.reasoning) > _MOST_CHARACTERS_PER_TOKEN * (step.usage.output_tokens or 0)


@dataclass
class Stream(_Messages):
    format = "claude-stream"
    marks = {"system result": "subtype session_id", "assistant user": "message session_id"}
    _totals: list[tuple[Usage, float | None]] = field(default_factory=list)  # with the cost, of each process
    _last_result: Json = field(default_factory=dict)
    _steps_counted: int = 0
    _unreported: list[Step] = field(default_factory=list)  # of sessions that ended without a result
    _model: object = None
    _session: str | None = None

    def read(self, log: Iterable[Json]) -> Trajectory:
        self._dispatch(log, _STREAM_IGNORED, {"system": self._system, "result": self._result})
        self.learn(model=self._model)
        run, result, uncounted = self.run, self._last_result, self.steps[self._steps_counted :]
        unreported = (step.usage for step in self._unreported + uncounted)
        run.usage = Usage.sum([*(usage for usage, _ in self._totals), *unreported])
        run.cost_usd = values.total_price(cost for _, cost in self._totals)
        run.complete = not self._unreported
        replied = bool(_usage_of(result).output_tokens)
        if replied and not self.steps:  # `--output-format json` writes only the result
            run.unknown = COUNTS
        for step in self._unfinished.values():
            step.usage = replace(step.usage, output_tokens=None, reasoning_tokens=None)
        self.error = None if uncounted else _error_in(result)
        return self.end("completed" if result and not uncounted else None, reached_model=replied)

    def _system(self, event: Json) -> None:
        if event.get("subtype") != "init":
            return
        before, self._session = self._session, values.name(event.get("session_id"))
        if before not in (None, self._session):
            self.problems[NEW_SESSION] += 1
            self._unreported += self.steps[self._steps_counted :]
            self._steps_counted, self._last_result = len(self.steps), {}
        self._model = self._model or event.get("model")
        self.learn(session_id=self._session, workspace=event.get("cwd"))
        self.learn(agent_version=event.get("claude_code_version"))

    def _result(self, event: Json) -> None:
        """`modelUsage` runs on through the turns of one process, while `usage` is of one turn."""
        turn, models = _usage_of(event), values.mapping(event, "modelUsage")
        every = _usage_of_models(models)
        if self._totals and event.get("session_id") == self._last_result.get("session_id"):
            with_turn = (self._totals[-1][0].total_tokens or 0) + (turn.total_tokens or 0)
            if every.total_tokens is not None and every.total_tokens >= with_turn:
                self._totals.pop()
        cost = values.price(event.get("total_cost_usd", event.get("cost_usd")))
        self._totals.append((every if models else turn if turn.total_tokens else Usage(), cost))
        self._last_result, self._steps_counted = event, len(self.steps)
        if milliseconds := values.count(event.get("duration_ms")):
            self.run.wall_s = (self.run.wall_s or 0) + milliseconds / 1000


def _error_in(result: Json) -> str | None:
    subtype, status = result.get("subtype"), result.get("api_error_status")
    if not (result.get("is_error") or str(subtype).startswith("error")):
        return None
    words = subtype != "success" and subtype, result.get("terminal_reason"), status and f"status {status}"
    return ": ".join(str(word) for word in (*words, result.get("result")) if word)


def _blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def finish_call(call: ToolCall, output: str, failed: bool, details: Json, version: str | None) -> None:
    exited = _EXIT.match(output) if failed and call.kind == "shell" else None
    if failed and call.tool == "Bash" and not exited and not _tells_exit_codes(version):
        call.failed = not _REFUSED.match(output)
    settle(call, output, not failed or exited is not None or call.failed)
    if exited:
        call.exit_code = int(exited[1])
    elif call.tool == "Bash" and not failed:
        hidden = call.arguments.get("run_in_background") or any(map(details.get, _HIDE_THE_EXIT_CODE))
        call.exit_code = None if hidden else 0
    if len(call.edits) == 1 and not failed:
        _describe_edit(call, details)


def _tells_exit_codes(version: str | None) -> bool:
    """Older releases mark a failing command like a refused one, and their streams name no version."""
    return tuple(map(int, re.findall(r"\d{1,9}", version or "")[:3])) >= _FIRST_WITH_EXIT_CODES


def _describe_edit(call: ToolCall, details: Json) -> None:
    edit = call.edits[0]
    edit.before = values.name(details.get("originalFile") or details.get("originalFileContents"))
    hunks = [
        "@@ -{oldStart},{oldLines} +{newStart},{newLines} @@\n".format_map(hunk) + "\n".join(hunk["lines"])
        for hunk in details.get("structuredPatch") or ()
    ]
    if hunks:
        edit.diff = "\n".join([f"--- {edit.path}", f"+++ {edit.path}", *hunks])


def _usage_of(reply: Json) -> Usage:
    """A reply may take several requests. An advisor's or a compaction's is only among its `iterations`."""
    usage = values.mapping(reply, "usage")
    stated, iterations = _tokens(usage), [values.mapping(each) for each in usage.get("iterations") or ()]
    apart = [each for each in iterations if each.get("type") in ("advisor_message", "compaction")]
    own = Usage.sum(_tokens(each) for each in iterations if each not in apart)
    if (own.total_tokens or 0) > (stated.total_tokens or 0):
        stated = replace(own, reasoning_tokens=stated.reasoning_tokens)
    whole = Usage.sum([stated, *map(_tokens, apart)]) if apart else stated
    return Usage() if whole.total_tokens == 0 else whole  # a proxy that knows none writes zeros


def _tokens(usage: Json) -> Usage:
    return Usage(
        values.count(usage.get("input_tokens")),
        values.count(usage.get("cache_read_input_tokens")),
        values.count(usage.get("cache_creation_input_tokens")),
        values.count(usage.get("output_tokens")),
        values.count(values.at(usage, "output_tokens_details", "thinking_tokens")),
    )


def _usage_of_models(models: Json) -> Usage:
    """Of a `modelUsage`, which has the totals of each model."""
    return Usage.sum(values.usage(model, _MODEL_USAGE) for model in models.values())
