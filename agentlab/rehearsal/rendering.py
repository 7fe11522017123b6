"""A reply and its usage as the bytes that a provider would send."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from agentlab.core.records import Reply, RequestedCall
from agentlab.core.trajectory import Json, Usage
from agentlab.gateway.wires import OfferedTool

_CREATED = 1_700_000_000  # fixed, so that equal replies are equal bytes

_Block = tuple[Json, Json, list[Json]]  # when finished, when started, and the deltas between

_Item = tuple[Json, Json, list[Json]]  # when finished, the fields that start empty, and the events between

Response = tuple[int, str, list[bytes]]  # HTTP status, content type, chunks


@dataclass(frozen=True)
class _Answer:
    key: str  # makes the ids
    model: str
    reply: Reply
    usage: Usage
    tools: dict[str, OfferedTool]

    @property
    def prompt_tokens(self) -> int | None:
        """Input as OpenAI counts it, with the cached part."""
        usage = self.usage
        if usage.input_tokens is None:
            return None
        return usage.input_tokens + (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)

    @property
    def input_details(self) -> Json:
        usage = self.usage
        return _known(cached_tokens=usage.cache_read_tokens, cache_write_tokens=usage.cache_write_tokens)


def render(
    wire: str, reply: Reply, usage: Usage, model: str, stream: bool, *, tools: Iterable[OfferedTool] = ()
) -> Response:
    """Counts that are None are left out. `tools` is needed only for free-form or namespaced ones."""
    whole, events = {
        "chat": (_chat_reply, _chat_events),
        "responses": (_responses_reply, _responses_events),
        "messages": (_messages_reply, _messages_events),
    }[wire]
    key = hashlib.sha256(repr(reply).encode()).hexdigest()[:24]
    answer = _Answer(key, model, reply, usage, {tool.name: tool for tool in tools})
    if not stream:
        return 200, "application/json", [json.dumps(whole(answer)).encode()]
    sent = list(events(answer))
    if wire == "responses":
        sent = [event | {"sequence_number": number} for number, event in enumerate(sent)]
    chunks = [_server_sent(event) for event in sent]
    if wire == "chat":
        chunks.append(b"data: [DONE]\n\n")
    return 200, "text/event-stream", chunks


def _server_sent(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _chat_reply(answer: _Answer) -> Json:
    reply = answer.reply
    message = {"role": "assistant", "content": reply.text or None} | _known(
        reasoning_content=reply.reasoning or None,
        tool_calls=[_chat_call(call, _arguments_text(call)) for call in reply.calls] or None,
    )
    choice = {"index": 0, "message": message, "finish_reason": _chat_finish(reply)}
    return _chat_envelope(answer, "chat.completion", [choice]) | _known(usage=_chat_usage(answer))


def _chat_events(answer: _Answer) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _chat_envelope(answer, "chat.completion.chunk", [choice])

    yield from map(chunk, _chat_deltas(answer.reply))
    yield chunk({}, _chat_finish(answer.reply))
    if usage := _chat_usage(answer):
        yield _chat_envelope(answer, "chat.completion.chunk", []) | {"usage": usage}


def _chat_deltas(reply: Reply) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    yield from ({"reasoning_content": piece} for piece in _pieces(reply.reasoning))
    yield from ({"content": piece} for piece in _pieces(reply.text))
    for index, call in enumerate(reply.calls):
        yield {"tool_calls": [{"index": index, **_chat_call(call, "")}]}
        for piece in _pieces(_arguments_text(call)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _chat_envelope(answer: _Answer, kind: str, choices: list[Json]) -> Json:
    identity = {"id": f"chatcmpl-{answer.key}", "object": kind, "created": _CREATED}
    return identity | {"model": answer.model, "choices": choices}


def _chat_call(call: RequestedCall, text: str) -> Json:
    return {"id": call.call_id, "type": "function", "function": {"name": call.tool, "arguments": text}}


def _chat_finish(reply: Reply) -> str:
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _chat_usage(answer: _Answer) -> Json:
    return _known(
        prompt_tokens=answer.prompt_tokens,
        completion_tokens=answer.usage.output_tokens,
        total_tokens=answer.usage.total_tokens,
        prompt_tokens_details=answer.input_details,
        completion_tokens_details=_known(reasoning_tokens=answer.usage.reasoning_tokens),
    )


def _messages_reply(answer: _Answer) -> Json:
    reply, usage = answer.reply, answer.usage
    return {
        "id": f"msg_{answer.key}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [block for block, _, _ in _blocks(answer)],
        "stop_reason": reply.finish or ("tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": _known(
            input_tokens=usage.input_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
            cache_read_input_tokens=usage.cache_read_tokens,
            output_tokens=usage.output_tokens,
            output_tokens_details=_known(thinking_tokens=usage.reasoning_tokens),
        ),
    }


def _messages_events(answer: _Answer) -> Iterator[Json]:
    message = _messages_reply(answer)
    usage = message["usage"]
    # As from the provider, the first event's output count is a placeholder that the last corrects.
    early = {name: 1 if name == "output_tokens" else usage[name] for name in usage if "details" not in name}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": early}}
    yield {"type": "ping"}
    for index, (_, start, deltas) in enumerate(_blocks(answer)):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _blocks(answer: _Answer) -> Iterator[_Block]:
    reply = answer.reply
    block: Json
    if reply.reasoning:
        block = {"type": "thinking", "thinking": reply.reasoning, "signature": answer.key}
        signed = {"type": "signature_delta", "signature": answer.key}
        deltas = [*_block_deltas("thinking_delta", "thinking", reply.reasoning), signed]
        yield block, block | {"thinking": "", "signature": ""}, deltas
    if reply.text:
        block = {"type": "text", "text": reply.text}
        yield block, block | {"text": ""}, _block_deltas("text_delta", "text", reply.text)
    for call in reply.calls:
        block = {"type": "tool_use", "id": call.call_id, "name": call.tool, "input": call.arguments}
        yield (
            block,
            block | {"input": {}},
            _block_deltas("input_json_delta", "partial_json", _arguments_text(call)),
        )


def _block_deltas(kind: str, field: str, text: str) -> list[Json]:
    return [{"type": kind, field: piece} for piece in _pieces(text)]


def _responses_reply(answer: _Answer) -> Json:
    usage = _known(
        input_tokens=answer.prompt_tokens,
        input_tokens_details=answer.input_details,
        output_tokens=answer.usage.output_tokens,
        output_tokens_details=_known(reasoning_tokens=answer.usage.reasoning_tokens),
        total_tokens=answer.usage.total_tokens,
    )
    cut_short = answer.reply.finish in ("max_output_tokens", "content_filter")
    return {
        "id": f"resp_{answer.key}",
        "object": "response",
        "created_at": _CREATED,
        "model": answer.model,
        "status": "incomplete" if cut_short else "completed",
        "error": None,
        "incomplete_details": {"reason": answer.reply.finish} if cut_short else None,
        "output": [item for item, _, _ in _items(answer)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage or None,
    }


def _responses_events(answer: _Answer) -> Iterator[Json]:
    response = _responses_reply(answer)
    started: Json = response | {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    yield _event("created", response=started)
    yield _event("in_progress", response=started)
    for index, (item, empty, between) in enumerate(_items(answer)):
        yield _event("output_item.added", output_index=index, item=item | empty | {"status": "in_progress"})
        yield from (event | {"item_id": item["id"], "output_index": index} for event in between)
        yield _event("output_item.done", output_index=index, item=item)
    yield _event(response["status"], response=response)


def _items(answer: _Answer) -> Iterator[_Item]:
    if answer.reply.reasoning:
        yield _reasoning(answer.key, answer.reply.reasoning)
    if answer.reply.text:
        yield _message(answer.key, answer.reply.text)
    for call in answer.reply.calls:
        tool = answer.tools.get(call.tool, OfferedTool(call.tool))
        if tool.freeform:
            prefix, kind, field, text = "ctc", "custom_tool_call", "input", call.arguments["input"]
        else:
            prefix, kind, field, text = "fc", "function_call", "arguments", _arguments_text(call)
        item = {"id": f"{prefix}_{call.call_id}", "type": kind, "call_id": call.call_id, "name": call.tool}
        between = _streamed(f"{kind}_{field}", field, text)
        between[-1]["name"] = call.tool
        yield (
            item | _known(namespace=tool.namespace) | {field: text, "status": "completed"},
            {field: ""},
            between,
        )


def _reasoning(key: str, text: str) -> _Item:
    part = {"type": "summary_text", "text": text}
    between = _part("reasoning_summary_part", part, _streamed("reasoning_summary_text", "text", text))
    item = {"id": f"rs_{key}", "type": "reasoning", "summary": [part], "encrypted_content": key}
    return item, {"summary": []}, [event | {"summary_index": 0} for event in between]


def _message(key: str, text: str) -> _Item:
    part = {"type": "output_text", "text": text, "annotations": []}
    deltas: list[Json] = [event | {"logprobs": []} for event in _streamed("output_text", "text", text)]
    between = [event | {"content_index": 0} for event in _part("content_part", part, deltas)]
    item = {"id": f"msg_{key}", "type": "message", "role": "assistant", "status": "completed"}
    return item | {"content": [part]}, {"content": []}, between


def _part(kind: str, part: Json, between: list[Json]) -> list[Json]:
    return [_event(f"{kind}.added", part=part | {"text": ""}), *between, _event(f"{kind}.done", part=part)]


def _streamed(kind: str, field: str, text: str) -> list[Json]:
    deltas = [_event(f"{kind}.delta", delta=piece) for piece in _pieces(text)]
    return [*deltas, _event(f"{kind}.done", **{field: text})]


def _event(kind: str, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, {})}


def _arguments_text(call: RequestedCall) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


def _pieces(text: str) -> list[str]:
    """Halves: enough to make a client join deltas, and few enough to be cheap."""
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]
