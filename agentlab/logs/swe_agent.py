"""The `.traj` of SWE-agent and the `.traj.json` of mini-swe-agent 1 and 2. Their tools are commands in a shell."""

import re
from dataclasses import dataclass
from itertools import pairwise

from agentlab.core.calls import kind_of, new_call, settle
from agentlab.core.shell import split
from agentlab.core.trajectory import Ending, Json, Step, ToolCall, Trajectory, Usage
from agentlab.logs import values
from agentlab.logs.reader import MALFORMED, Reader
from agentlab.logs.source import SKIPPED

_TOOLS = "open goto scroll_up scroll_down search_dir search_file find_file edit create insert str_replace_editor submit"
_SHOWN_FILE = re.compile(r"\n\[File: (.+?) \(\d+ lines total\)\]")  # with ^, the search takes far longer
_LINE_EDIT = re.compile(r"edit \d+:\d+[^\n]*\n(.*?)\n?end_of_edit", re.S)
_REFUSED = re.compile(
    r"Your proposed edit has introduced|Your edit was not applied|No replacement was performed|No file open"
    r"|(Error: )?File .* (already exists|not found)|Usage: |The path .* (does not exist|is not an absolute)"
    r"|Parameter .* is required|Invalid `|File already exists"
)
_ENDINGS: dict[Ending, str] = {
    "limit": r"cost|context|LimitsExceeded",
    "timeout": r"total_execution_time|TimeExceeded",
    "infra_error": r"exit_api|exit_environment|early_exit|RetryError|Docker|CalledProcessError|Timeout$",
    "agent_error": r"exit_(format|command_timeout)|FormatError",
    "completed": r"^(submitted$|submitted \((?!exit_error)|exit_command|exit_forfeit)",
}

_DIFF = ("diff --git ", "--- ")
_ACTION = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.S)
_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,9})</returncode>")


class _Submitter(Reader):
    def _conclude(self, info: Json, cause: str) -> Trajectory:
        """From `model_stats`, `exit_status` and `submission`, which both agents write. `cause` is the error's text."""
        submission, status = values.text(info.get("submission")), values.name(info.get("exit_status"))
        self.run.cost_usd = values.price(values.at(info, "model_stats", "instance_cost"))
        if submission.lstrip().startswith(_DIFF):
            self.run.patch = submission.lstrip("\r\n")
        if status is None:
            return self.end(None)
        error = f"{status}: {cause}" if cause else status
        known = next((ending for ending, words in _ENDINGS.items() if re.search(words, status, re.I)), None)
        self.error = None if known else error
        self.run.reason = None if known == "completed" else error[:300]
        return self.end(known)


class Full(_Submitter):
    format = agent = "swe-agent"

    @classmethod
    def recognises(cls, event: Json) -> bool:
        return isinstance(event.get("trajectory"), list) and ("history" in event or "environment" in event)

    def read(self, log: Json) -> Trajectory:
        info, cause = values.mapping(log, "info"), ""
        model = values.at(values.arguments(log.get("replay_config")), "agent", "model", "name")
        asked = (e for e in log.get("history") or () if e.get("role") == "user" and not e.get("is_demo"))
        prompt = values.text(values.at(next(asked, None), "content"))
        self.learn(agent_version=info.get("swe_agent_version"), model=model, prompt=prompt)
        stats = values.mapping(info, "model_stats")
        sent, received = values.count(stats.get("tokens_sent")), values.count(stats.get("tokens_received"))
        self.run.usage = Usage(input_tokens=sent, output_tokens=received) if sent else Usage()
        for number, entry in enumerate(log["trajectory"], 1):
            try:
                said = values.text(entry.get("thought") or entry.get("response"))
                if said.startswith("Exit due to") and not entry.get("action"):  # SWE-agent's own words
                    cause = said
                else:
                    self._step(entry, f"step_{number}")
            except MALFORMED:
                self.problems[SKIPPED] += 1
        return self._conclude(info, cause)

    def _step(self, entry: Json, call_id: str) -> None:
        state, action = values.arguments(entry.get("state")), values.text(entry["action"]).strip()
        self.learn(workspace=state.get("working_dir"))
        calls = [_call(call_id, action, values.text(entry.get("observation")), state)] if action else []
        self.steps.append(Step(text=values.text(entry.get("thought")), calls=calls))


def _call(call_id: str, action: str, output: str, state: Json) -> ToolCall:
    tool = action.split(maxsplit=1)[0]
    if tool not in _TOOLS.split():
        call = new_call(call_id, "bash", {"command": action})
        settle(call, output, True)
        return call
    arguments = _arguments(tool, action)
    if kind_of(tool) in ("read", "edit") and tool != "str_replace_editor":
        shown, open_file = _SHOWN_FILE.search(f"\n{output}"), state.get("open_file")
        path = shown[1] if shown else arguments.get("path") or (None if open_file == "n/a" else open_file)
        arguments["path"] = path
    call = new_call(call_id, tool, arguments)
    settle(call, output, not _REFUSED.match(output.lstrip()))
    return call


def _arguments(tool: str, action: str) -> Json:
    if by_lines := _LINE_EDIT.match(action):
        return {"lines": action.split()[1], "new": by_lines[1]}
    words = split(action)[1:]
    if tool == "str_replace_editor":
        options = {word[2:]: value for word, value in pairwise(words[2:]) if word[:2] == "--"}
        return dict(zip(("command", "path"), words, strict=False)) | options
    names = {"open": "path line", "create": "path", "edit": "old new replace_all", "insert": "new line"}
    arguments: Json = dict(zip(names.get(tool, "query where").split(), words, strict=False))
    if "replace_all" in arguments:
        arguments["replace_all"] = arguments["replace_all"].lower() == "true"
    return arguments


@dataclass
class Mini(_Submitter):
    format = agent = "mini-swe-agent"
    _now: float | None = None

    @classmethod
    def recognises(cls, event: Json) -> bool:
        unmarked = "messages" in event and "model_stats" in values.mapping(event, "info")
        return unmarked or str(event.get("trajectory_format")).startswith("mini-swe-agent")

    def read(self, log: Json) -> Trajectory:
        run, steps, info, messages = self.run, self.steps, values.mapping(log, "info"), log["messages"]
        self.learn(model=values.at(info, "config", "model", "model_name"))
        self.learn(agent_version=info.get("mini_version"))
        self.learn(workspace=values.at(info, "config", "environment", "cwd"))
        run.about = {"task": values.name(log.get("instance_id"))}
        run.unknown = frozenset({"edit_calls", "edit_errors"})
        handlers = {"assistant": self._reply, "user": self._observation, "tool": self._observation}
        self.dispatch(map(_with_role, messages), handlers, "system exit", "role")
        run.usage = Usage.sum(step.usage for step in steps)
        requests = max(len(steps), values.count(values.at(info, "model_stats", "api_calls")) or 0)
        run.complete = sum(step.usage.total_tokens is not None for step in steps) >= requests
        run.started_at = steps[0].started_at if steps else None
        run.wall_s = values.span(run.started_at, self._now)
        raised = values.at(messages[-1], "extra", "exception_str") if messages else None
        # Version 1 puts the exception's text where the submission would be.
        cause = values.text(raised or info.get("exception_str") or info.get("submission"))
        return self._conclude(info, "" if cause.lstrip().startswith(_DIFF) else cause)

    def _reply(self, message: Json) -> None:
        extra, time = values.mapping(message, "extra"), self._time(message)
        response = values.mapping(extra, "response") or message
        step = Step(
            text=values.text(message.get("content")) if message["role"] == "assistant" else "",
            reasoning=values.text(message.get("reasoning_content")),
            usage=_usage(values.mapping(response, "usage")),
            cost_usd=values.price(extra.get("cost")),
            started_at=values.seconds(response.get("created")) or time,
        )
        fenced = [{"command": command} for command in _ACTION.findall(step.text)]
        for action in extra.get("actions", fenced if len(fenced) == 1 else ()):
            call_id = action.get("tool_call_id") or f"step_{len(self.steps) + 1}_{len(step.calls) + 1}"
            step.calls.append(new_call(call_id, "bash", {"command": action["command"]}))
        self.steps.append(step)

    def _observation(self, message: Json) -> None:
        extra, text = values.mapping(message, "extra"), values.text(message.get("content"))
        self._time(message)
        if "response" in extra:  # a reply in the wrong format is kept only here, with the complaint about it
            self._reply(message)
        elif not self.steps:
            self.learn(prompt=text)
        waiting = (call for step in self.steps[-1:] for call in step.calls if call.output is None)
        if call := next((c for c in waiting if message.get("tool_call_id") in (None, c.call_id)), None):
            shown = _RETURN_CODE.search(text[:1000])
            call.exit_code = values.exit_code(extra.get("returncode", shown and int(shown[1])))
            settle(call, text, not extra.get("exception_info"))

    def _time(self, message: Json) -> float | None:
        time = values.seconds(values.at(message, "extra", "timestamp") or message.get("timestamp"))
        self._now = time or self._now
        return time


def _usage(usage: Json) -> Usage:
    prompt = values.mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    output = values.mapping(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    return values.openai_usage(
        usage.get("prompt_tokens", usage.get("input_tokens")),
        prompt.get("cached_tokens", usage.get("cache_read_input_tokens")),
        usage.get("cache_creation_input_tokens"),
        usage.get("completion_tokens", usage.get("output_tokens")),
        output.get("reasoning_tokens"),
    )


def _with_role(message: object) -> Json:
    """With the Responses API, replies and tool outputs are stored as that API shapes them."""
    message = values.mapping(message)
    if message.get("object") == "response":
        return message | {"role": "assistant", "content": [item.get("content") for item in message["output"]]}
    if message.get("type") == "function_call_output":
        output, call_id = message.get("output"), message.get("call_id")
        return message | {"role": "tool", "content": output, "tool_call_id": call_id}
    return message
