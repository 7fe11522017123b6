"""A session file of the pi coding agent, or the output of `pi --mode json`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from agentlab.core.calls import settle
from agentlab.core.trajectory import Ending, Json, Purpose, Step, Trajectory, Usage
from agentlab.logs import values
from agentlab.logs.reader import NEW_SESSION, Reader, add_up, extend, is_empty

_IGNORED = (
    "model_change thinking_level_change custom custom_message label session_info agent_start agent_end "
    "agent_settled turn_start turn_end message_start message_update tool_execution_start tool_execution_update "
    "tool_execution_end queue_update compaction_start auto_retry_start auto_retry_end"
)
_EXIT = re.compile(r"Command (?:exited with code (-?\d{1,9})|timed out after \S+ seconds)\s*$")
_ENDINGS: dict[str, Ending] = {"stop": "completed", "length": "limit", "aborted": "interrupted"}


@dataclass
class Session(Reader):
    """A session is a tree. Its abandoned branches were paid for too, so every entry counts, in the file's order."""

    format = agent = "pi"
    marks = {"session": "id cwd", "message": "parentId message.role", "message_end": "message.role"}
    midway = "message message_end"
    _now: float | None = None
    _ending: Ending | None = None

    def read(self, log: Iterable[Json]) -> Trajectory:
        handlers = {"session": self._header, "compaction_end": self._compacted}
        handlers |= dict.fromkeys(("message", "message_end"), self._message)
        handlers |= dict.fromkeys(("compaction", "branch_summary", "usage"), self._side_request)
        self.dispatch(map(self._timed, self.once_each(log, _identity)), handlers, _IGNORED)
        add_up(self.run)
        self.run.complete &= self._ending != "interrupted"
        return self.end(self._ending, self._now)

    def _timed(self, event: Json) -> Json:
        stamp = event.get("timestamp") or values.at(event, "message", "timestamp")
        self._now = values.seconds(stamp) or self._now
        return event

    def _header(self, event: Json) -> None:
        if self.run.session_id is None:
            self.learn(session_id=event["id"], workspace=event.get("cwd"))
            self.run.started_at = self._now
        elif event["id"] != self.run.session_id:
            self.problems[NEW_SESSION] += 1

    def _message(self, event: Json) -> None:
        message = event["message"]
        if message["role"] == "assistant":
            self._reply(self._step(event, message, "main"), message)
        elif message["role"] == "toolResult":
            self._result(self._step(event, message, "subagent"), message)
        elif message["role"] == "user":
            self.learn(prompt=values.text(message["content"]))
            self._ending = self.error = None

    def _side_request(self, event: Json) -> None:
        """Such as for a summary, whose usage older releases do not keep."""
        self.steps.append(self._step(event, event, "auxiliary"))

    def _compacted(self, event: Json) -> None:
        if event.get("result"):
            self._side_request(event["result"])

    def _step(self, event: Json, message: Json, purpose: Purpose) -> Step:
        usage = values.usage(message.get("usage"), "input cacheRead cacheWrite output reasoning")
        return Step(
            usage=usage if usage.total_tokens else Usage(),  # zeros stand for a provider that sent none
            cost_usd=values.price(values.at(message, "usage", "cost", "total")),
            started_at=self._now,
            purpose=purpose,
            identity=_identity(event),
        )

    def _reply(self, step: Step, message: Json) -> None:
        stop = str(message.get("stopReason"))  # which is `error` only when the request to the provider fails
        self.error = f"API error: {values.text(message.get('errorMessage'))}" if stop == "error" else None
        self._ending = _ENDINGS.get(stop)
        for block in message["content"]:
            extend(step, text=block, reasoning=block.get("thinking"))
            if block["type"] == "toolCall":
                step.calls.append(self.call(block["id"], block["name"], block.get("arguments")))
        if step.usage.total_tokens or not is_empty(step):
            self.steps.append(step)
        self.learn(model=message.get("model"))

    def _result(self, step: Step, message: Json) -> None:
        if step.usage.total_tokens:  # the tool asked a model
            self.steps.append(step)
        if (call := self.answered(message["toolCallId"])) is None:
            return
        output, failed = values.text(message.get("content")), bool(message.get("isError"))
        ran = _EXIT.search(output[-100:]) if failed and call.kind == "shell" else None
        settle(call, output, not failed or ran is not None)
        if call.kind == "shell":
            call.exit_code = int(ran[1]) if ran and ran[1] else None if failed else 0
        if call.ok and len(call.edits) == 1:
            call.edits[0].diff = values.name(values.at(message, "details", "patch"))


def _identity(event: Json) -> str | None:
    """A fork copies entries with their ids and times."""
    return f"{event['id']} {event['timestamp']}" if event.get("id") and event.get("timestamp") else None
