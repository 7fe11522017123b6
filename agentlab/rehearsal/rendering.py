"""A reply and its usage as the bytes that a provider would send."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from agentlab.core.records import Reply, RequestedCall
from agentlab.core.trajectory import Json, Usage
from agentlab.gateway.wires import OfferedTool

Response = tuple[int, str, list[bytes]]  # HTTP status, content type, chunks
_Part = tuple[Json, Json, list[Json]]  # when finished, the fields that start empty, and what is sent between

_CREATED = 1_700_000_000  # fixed, so that equal replies are equal bytes


def render(
    wire: str, reply: Reply, usage: Usage, model: str, stream: bool, *, tools: Iterable[OfferedTool] = ()
) -> Response:
    """Counts that are None are left out. `tools` is needed only for free-form or namespaced ones."""
    key = hashlib.sha256(repr(reply).encode()).hexdigest()[:24]
    writer = _Writer(key, model, reply, usage, {tool.name: tool for tool in tools})
    written = {"chat": writer.chat, "responses": writer.responses, "messages": writer.messages}[wire]()
    whole = next(written)
    if not stream:
        return 200, "application/json", [json.dumps(whole).encode()]
    chunks = []
    for number, event in enumerate(written):
        name = f"event: {event['type']}\n" if "type" in event else ""
        numbered = event | {"sequence_number": number} if wire == "responses" else event
        chunks.append(f"{name}data: {json.dumps(numbered)}\n\n".encode())
    return 200, "text/event-stream", [*chunks, b"data: [DONE]\n\n"] if wire == "chat" else chunks


@dataclass(frozen=True)
class _Writer:
    """The method of each wire format yields the whole response first, and then the events that stream it."""

    key: str  # makes the ids
    model: str
    reply: Reply
    usage: Usage
    tools: dict[str, OfferedTool]

    def chat(self) -> Iterator[Json]:
        reply, usage = self.reply, self._openai_usage("prompt", "completion")
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        calls = [_chat_call(call, _arguments(call)) for call in reply.calls]
        message = {"role": "assistant", "content": reply.text or None}
        message |= _known(reasoning_content=reply.reasoning or None, tool_calls=calls or None)
        identity = {"id": f"chatcmpl-{self.key}", "created": _CREATED, "model": self.model}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        yield {**identity, "object": "chat.completion", "choices": [choice], **_known(usage=usage)}

        deltas: list[Json] = [{"role": "assistant", "content": ""}]
        deltas += _pieces("reasoning_content", reply.reasoning) + _pieces("content", reply.text)
        for index, call in enumerate(reply.calls):
            pieces = [{"function": piece} for piece in _pieces("arguments", _arguments(call))]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in [_chat_call(call, ""), *pieces]]
        chunk: Json = {**identity, "object": "chat.completion.chunk"}
        for delta in deltas:
            yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        if usage:
            yield chunk | {"choices": [], "usage": usage}

    def messages(self) -> Iterator[Json]:
        blocks = list(self._blocks())
        reason = self.reply.finish or ("tool_use" if self.reply.calls else "end_turn")
        ending = {"stop_reason": reason, "stop_sequence": None}
        usage = _known(
            input_tokens=self.usage.input_tokens,
            cache_creation_input_tokens=self.usage.cache_write_tokens,
            cache_read_input_tokens=self.usage.cache_read_tokens,
            output_tokens=self.usage.output_tokens,
            output_tokens_details=_known(thinking_tokens=self.usage.reasoning_tokens),
        )
        head: Json = {"id": f"msg_{self.key}", "type": "message", "role": "assistant", "model": self.model}
        yield (whole := head | {"content": [block for block, _, _ in blocks], **ending, "usage": usage})

        # As from the provider, the first event's output count is a placeholder that the last corrects.
        early = {key: 1 if key == "output_tokens" else usage[key] for key in usage if "details" not in key}
        started: Json = whole | {"content": [], "stop_reason": None, "usage": early}
        yield {"type": "message_start", "message": started}
        yield {"type": "ping"}
        for index, (block, empty, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}

    def _blocks(self) -> Iterator[_Part]:
        block: Json
        if text := self.reply.reasoning:
            block = {"type": "thinking", "thinking": text, "signature": self.key}
            signed = {"type": "signature_delta", "signature": self.key}
            deltas = [*_pieces("thinking", text, "thinking_delta"), signed]
            yield block, {"thinking": "", "signature": ""}, deltas
        if text := self.reply.text:
            yield {"type": "text", "text": text}, {"text": ""}, _pieces("text", text, "text_delta")
        for call in self.reply.calls:
            block = {"type": "tool_use", "id": call.call_id, "name": call.tool, "input": call.arguments}
            yield block, {"input": {}}, _pieces("partial_json", _arguments(call), "input_json_delta")

    def responses(self) -> Iterator[Json]:
        items, cut_short = list(self._items()), self.reply.finish in ("max_output_tokens", "content_filter")
        whole: Json = {
            "id": f"resp_{self.key}",
            "object": "response",
            "created_at": _CREATED,
            "model": self.model,
            "status": "incomplete" if cut_short else "completed",
            "error": None,
            "incomplete_details": {"reason": self.reply.finish} if cut_short else None,
            "output": [item for item, _, _ in items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": self._openai_usage("input", "output") or None,
        }
        yield whole

        started: Json = whole | {
            "status": "in_progress",
            "incomplete_details": None,
            "output": [],
            "usage": None,
        }
        yield _event("created", response=started)
        yield _event("in_progress", response=started)
        for index, (item, empty, between) in enumerate(items):
            added = item | empty | {"status": "in_progress"}
            yield _event("output_item.added", output_index=index, item=added)
            yield from (event | {"item_id": item["id"], "output_index": index} for event in between)
            yield _event("output_item.done", output_index=index, item=item)
        yield _event(whole["status"], response=whole)

    def _items(self) -> Iterator[_Part]:
        item: Json
        if text := self.reply.reasoning:
            part: Json = {"type": "summary_text", "text": text}
            deltas = _streamed("reasoning_summary_text", "text", text)
            between = _around("reasoning_summary_part", part, deltas, summary_index=0)
            item = {"id": f"rs_{self.key}", "type": "reasoning", "summary": [part]}
            yield item | {"encrypted_content": self.key}, {"summary": []}, between
        if text := self.reply.text:
            part = {"type": "output_text", "text": text, "annotations": []}
            deltas = [event | {"logprobs": []} for event in _streamed("output_text", "text", text)]
            between = _around("content_part", part, deltas, content_index=0)
            item = {"id": f"msg_{self.key}", "type": "message", "role": "assistant", "status": "completed"}
            yield item | {"content": [part]}, {"content": []}, between
        for call in self.reply.calls:
            tool = self.tools.get(call.tool, OfferedTool(call.tool))
            if tool.freeform:
                prefix, kind, field, text = "ctc", "custom_tool_call", "input", call.arguments["input"]
            else:
                prefix, kind, field, text = "fc", "function_call", "arguments", _arguments(call)
            item = {"id": f"{prefix}_{call.call_id}", "type": kind, "call_id": call.call_id}
            item |= _known(name=call.tool, namespace=tool.namespace) | {field: text, "status": "completed"}
            between = _streamed(f"{kind}_{field}", field, text)
            between[-1]["name"] = call.tool
            yield item, {field: ""}, between

    def _openai_usage(self, given: str, made: str) -> Json:
        """Its input count includes the cached part."""
        usage, read, written = self.usage, self.usage.cache_read_tokens, self.usage.cache_write_tokens
        total = None if usage.input_tokens is None else usage.input_tokens + (read or 0) + (written or 0)
        counts = {
            f"{given}_tokens": total,
            f"{given}_tokens_details": _known(cached_tokens=read, cache_write_tokens=written),
            f"{made}_tokens": usage.output_tokens,
            f"{made}_tokens_details": _known(reasoning_tokens=usage.reasoning_tokens),
        }
        return _known(**counts, total_tokens=usage.total_tokens)


def _chat_call(call: RequestedCall, text: str) -> Json:
    return {"id": call.call_id, "type": "function", "function": {"name": call.tool, "arguments": text}}


def _around(kind: str, part: Json, deltas: list[Json], **place: int) -> list[Json]:
    events = [_event(f"{kind}.added", part=part | {"text": ""}), *deltas, _event(f"{kind}.done", part=part)]
    return [event | place for event in events]


def _streamed(kind: str, field: str, text: str) -> list[Json]:
    return [*_pieces("delta", text, f"response.{kind}.delta"), _event(f"{kind}.done", **{field: text})]


def _event(kind: str, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, {})}


def _arguments(call: RequestedCall) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


def _pieces(field: str, text: str, kind: str | None = None) -> list[Json]:
    """Halves: enough to make a client join deltas, and few enough to be cheap."""
    middle = len(text) // 2
    return [_known(type=kind) | {field: piece} for piece in (text[:middle], text[middle:]) if piece]
