"""A provider's answer, gathered from its bytes as they pass: its reply, its usage, and how it ended."""

import json
import math
import re
from abc import ABC, abstractmethod
from dataclasses import replace

from agentlab.config.settings import Wire
from agentlab.core.records import Reply
from agentlab.core.trajectory import Json, Usage
from agentlab.gateway.prices import Terms
from agentlab.gateway.wires import call_of, calls_in, parse_object, string, table, tables, text_of

_LINE_END = re.compile(rb"\r\n|\n|\r")
_INPUT_COUNTS = ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# The provider gave up on the reply: so say OpenRouter, DeepSeek, OpenAI, vLLM, Z.ai and Zen.
_FAILED_FINISH = re.compile(r"(network[_-])?error|failed|abort(ed)?|cancell?ed|insufficient_system_resource")
_HEARTBEATS = ("ping", "keepalive")  # events that only hold the connection open, as comments do
_QUEUED = b": keep-alive"  # DeepSeek's comment while a request waits for its turn
_APART = ("compaction", "advisor_message")  # Anthropic bills these passes, but leaves them out of its counts


class Answer(ABC):
    """Each wire format fills this in from its own events."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.counts: Json = {}  # the usage object, as the provider wrote it
        self.finish: str | None = None
        self.ended = False  # nothing more is due
        self.closed_early = False  # as when a proxy ends a stream that it has lost
        self.error: str | None = None  # an error that the provider sent, as JSON text
        self.malformed = 0
        self.events = 0  # of a stream, less its heartbeats
        self.queued = 0  # how often the provider said, before any event, that it has not begun
        self._tier: dict[str, str] = {}
        self._line = b""
        self._data: list[bytes] = []

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def read_body(self, body: Json) -> None: ...

    @abstractmethod
    def gathered(self) -> Reply: ...

    @property
    @abstractmethod
    def usage(self) -> Usage: ...

    @property
    def reply(self) -> Reply | None:
        reply = self.gathered()
        said = reply.text or reply.reasoning or reply.calls
        return reply if said or (reply.finish and not self.error) else None

    @property
    def reported_cost(self) -> float | None:
        """OpenRouter's charge. With the user's own key it is only a fee, on top of the provider's bill."""
        parts = [self.counts.get("cost")]
        if self.counts.get("is_byok") is True:
            parts.append(table(self.counts.get("cost_details")).get("upstream_inference_cost"))
        costs = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
        return float(sum(costs)) if len(costs) == len(parts) else None

    def terms(self, request: Json) -> Terms:
        hour = _count(self.counts, "cache_creation", "ephemeral_1h_input_tokens")
        searches = _count(self.counts, "server_tool_use", "web_search_requests")
        return Terms(hour or 0, searches or 0, self._tier, _tier_in(request))

    def feed_body(self, raw: bytes) -> None:
        if (body := parse_object(raw)) is None:
            self.malformed += 1
            return
        self._note(body)
        self.read_body(body)
        self.ended = True

    def feed_stream(self, chunk: bytes) -> None:
        pending = self._line + chunk
        held = b"\r" if pending.endswith(b"\r") else b""  # it may be half of a line end
        *lines, rest = _LINE_END.split(pending.removesuffix(held))
        self._line = rest + held
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line:
                self._dispatch()
            elif line == _QUEUED and not self.events:
                self.queued += 1

    def end_stream(self) -> None:
        """Some servers leave out the blank line after their last event."""
        self.feed_stream(b"\n\n")

    def _dispatch(self) -> None:
        data, self._data = b"\n".join(self._data).strip(), []
        event = parse_object(data)
        if not data or table(event).get("type") in _HEARTBEATS:
            return
        self.events += 1
        if data == b"[DONE]":
            self.ended = True
            self.closed_early = not self.finish and not self.counts
        elif event is not None:
            self._note(event)
            self.read_event(event)
        else:
            self.malformed += 1

    def _note(self, part: Json) -> None:
        """Take the fields that all formats share."""
        self.model = string(part.get("model")) or self.model
        counts = table(part.get("usage"))
        self._tier |= _tier_in(part) | _tier_in(counts)
        # No request is empty, so an input of nothing but zeros only fills the fields.
        fillers = () if any(counts.get(name) for name in _INPUT_COUNTS) else _INPUT_COUNTS
        self.counts |= {key: n for key, n in counts.items() if n is not None and key not in fillers}
        if error := part.get("error") or (part if part.get("type") == "error" else None):
            self.error = json.dumps({"error": error})

    def _note_finish(self, reason: object) -> None:
        self.finish = string(reason) or self.finish
        if self.finish and _FAILED_FINISH.fullmatch(self.finish):
            self.error = self.error or f"the reply ended with {self.finish}"


class _Chat(Answer):
    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[dict[str, str]] = []
        self._open: dict[int | None, dict[str, str]] = {}

    def read_event(self, event: Json) -> None:
        for call in self._read_choice(event, "delta"):
            self._extend(_count(call, "index"), call)

    def read_body(self, body: Json) -> None:
        for index, call in enumerate(self._read_choice(body, "message")):
            self._extend(index, call)

    def gathered(self) -> Reply:
        text, reasoning = "".join(self._text), "".join(self._reasoning)
        calls = [call_of(**call) for call in self._calls]
        return Reply(text=text, reasoning=reasoning, calls=calls, finish=self.finish)

    @property
    def usage(self) -> Usage:
        return _openai_usage(self.counts, "prompt_tokens", "completion_tokens")

    def _read_choice(self, part: Json, name: str) -> list[Json]:
        """Returns its tool calls."""
        choice = next((choice for choice in tables(part.get("choices")) if not choice.get("index")), {})
        self._note(choice)
        self._note_finish(choice.get("finish_reason"))
        message = table(choice.get(name))
        self._text.append(text_of(message.get("content")) or string(message.get("refusal")))
        self._reasoning.append(string(message.get("reasoning_content")) or string(message.get("reasoning")))
        return tables(message.get("tool_calls"))

    def _extend(self, index: int | None, delta: Json) -> None:
        spec = table(delta.get("function")) or table(delta.get("custom"))
        call_id, tool, call = string(delta.get("id")), string(spec.get("name")), self._open.get(index)
        # Google gives parallel calls one index, or none.
        if not call or (tool and call["tool"] and (index is None or call_id not in ("", call["call_id"]))):
            call = self._open[index] = {"call_id": "", "tool": "", "arguments": ""}
            self._calls.append(call)
        arguments = spec.get("arguments") or spec.get("input")
        call["call_id"], call["tool"] = call["call_id"] or call_id, call["tool"] or tool
        call["arguments"] += json.dumps(arguments) if isinstance(arguments, dict) else string(arguments)


class _Responses(Answer):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._open: Json = {}  # the item that is being streamed
        self._deltas: list[str] = []

    def read_event(self, event: Json) -> None:
        kind = string(event.get("type")).removeprefix("response.")
        if kind in ("completed", "incomplete", "failed", "cancelled"):
            self.read_body({"status": kind, **table(event.get("response"))})
            self.ended = True
        elif kind == "output_item.added":
            self._open, self._deltas = table(event.get("item")), []
        elif kind == "output_item.done":
            self._items.append(table(event.get("item")))
            self._open, self._deltas = {}, []
        elif kind.endswith(".delta"):
            self._deltas.append(string(event.get("delta")))
        elif kind == "created":
            self._note(table(event.get("response")))

    def read_body(self, body: Json) -> None:
        self._note(body)
        if items := tables(body.get("output")):
            self._items, self._open, self._deltas = items, {}, []
        self._note_finish(table(body.get("incomplete_details")).get("reason") or body.get("status"))

    def gathered(self) -> Reply:
        items = self._items
        if partial := "".join(self._deltas):
            so_far = dict.fromkeys(("content", "arguments", "input"), partial)
            items = [*items, {"type": "message", **self._open, **so_far}]
        text, reasoning = _said(items, "message"), _said(items, "reasoning")
        return Reply(text=text, reasoning=reasoning, calls=calls_in(items), finish=self.finish)

    @property
    def usage(self) -> Usage:
        return _openai_usage(self.counts, "input_tokens", "output_tokens")

    def terms(self, request: Json) -> Terms:
        actions = (table(item.get("action")) for item in self._items if item.get("type") == "web_search_call")
        searches = sum(action.get("type", "search") == "search" for action in actions)  # a page is free
        return replace(super().terms(request), web_searches=searches)


class _Messages(Answer):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int | None, Json] = {}

    def read_event(self, event: Json) -> None:
        index, delta = _count(event, "index"), table(event.get("delta"))
        match event.get("type"):
            case "message_start":
                self._note(table(event.get("message")))
                self.counts.pop("output_tokens", None)  # a placeholder; message_delta has the count
            case "content_block_start":
                self._blocks[index] = table(event.get("content_block"))
            case "content_block_delta":
                block = self._blocks.setdefault(index, {})
                for name in delta.keys() & {"text", "thinking", "partial_json"}:
                    block[name] = string(block.get(name)) + string(delta[name])
                if block.get("partial_json"):
                    block["input"] = block["partial_json"]
            case "message_delta":
                self._note_finish(delta.get("stop_reason"))
            case "message_stop":
                self.ended = True

    def read_body(self, body: Json) -> None:
        self._blocks = dict(enumerate(tables(body.get("content"))))
        self._note_finish(body.get("stop_reason"))

    def gathered(self) -> Reply:
        blocks = list(self._blocks.values())
        reasoning = "\n".join(text for block in blocks if (text := string(block.get("thinking"))))
        return Reply(text=text_of(blocks), reasoning=reasoning, calls=calls_in(blocks), finish=self.finish)

    @property
    def usage(self) -> Usage:
        return (
            Usage.sum(usage for _, usage in self._passes())
            if self._passes()
            else _anthropic_usage(self.counts)
        )

    def terms(self, request: Json) -> Terms:
        return replace(super().terms(request), passes=self._passes())

    def _passes(self) -> list[tuple[str, Usage]]:
        """Where the provider also compacted or asked an advisor: each pass's model, if another, and its usage."""
        apart = [each for each in tables(self.counts.get("iterations")) if each.get("type") in _APART]
        every = [self.counts, *apart] if apart else []
        return [(string(each.get("model")), _anthropic_usage(each)) for each in every]


def new_answer(wire: Wire) -> Answer:
    return _Chat() if wire == "chat" else _Responses() if wire == "responses" else _Messages()


def _said(items: list[Json], kind: str) -> str:
    own = [item for item in items if item.get("type") == kind and item.get("role") != "user"]
    texts = [text_of(item.get("content")) or text_of(item.get("summary")) for item in own]
    refusals = [string(part.get("refusal")) for item in own for part in tables(item.get("content"))]
    return "\n".join(filter(None, texts + refusals))


def _tier_in(part: Json) -> dict[str, str]:
    """The service tier that a request asks for, or that a reply was served in, in the words of the price list."""
    return {name: value for name in ("service_tier", "speed") if (value := string(part.get(name)))}


def _openai_usage(counts: Json, input_name: str, output_name: str) -> Usage:
    """The input count includes cache reads and writes."""
    given, output, details = _count(counts, input_name), _count(counts, output_name), f"{input_name}_details"
    if not given and not output:  # servers that do not count send zeros
        return Usage()
    places = [("prompt_cache_hit_tokens",), (details, "cached_tokens"), ("cached_tokens",)]
    read = next((tokens for place in places if (tokens := _count(counts, *place)) is not None), None)
    written = _count(counts, details, "cache_write_tokens")
    reasoning = _count(counts, f"{output_name}_details", "reasoning_tokens")
    if given is None:
        return Usage(None, read, written, output, reasoning)
    # Google and xAI bill thinking as output, but count it only in the total.
    unlisted = (_count(counts, "total_tokens") or 0) - given - (output or 0)
    if unlisted > 0:
        reasoning = reasoning or (None if output is None else unlisted)
        output = (output or 0) + unlisted
    uncached = given - (read or 0) - (written or 0)
    return Usage(uncached if uncached >= 0 else None, read, written, output, reasoning)


def _anthropic_usage(counts: Json) -> Usage:
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    tokens = [_count(counts, name) for name in names]
    if not any(tokens):  # servers that do not count send zeros
        return Usage()
    return replace(
        Usage(*tokens), reasoning_tokens=_count(counts, "output_tokens_details", "thinking_tokens")
    )


def _count(value: object, *keys: str) -> int | None:
    """The count that these keys lead to, or None for anything that cannot be one."""
    for key in keys:
        value = table(value).get(key)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**53 else None
