"""A model request in one shape, whichever wire format it came in.

The formats are OpenAI's Chat Completions, which most providers and local servers speak, its Responses, and
Anthropic's Messages. Their fields hardly clash, so one reader takes all three.

Gemini's thinking models sign tool calls in `extra_content.google.thought_signature`, and reject a later request
without it. So what is not read here must still pass both ways.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pydantic_core import from_json

from agentlab.config.settings import Wire
from agentlab.core.records import RequestedCall, ToolResult
from agentlab.core.trajectory import Json

PATHS: dict[Wire, str] = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
HISTORY: dict[Wire, str] = {"chat": "messages", "responses": "input", "messages": "messages"}

_SYSTEM_ROLES = ("system", "developer")
_TOOL_CARRIERS = ("additional_tools", "tool_search_output")  # items of Responses that offer further tools
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


@dataclass(frozen=True)
class OfferedTool:
    name: str
    description: str = ""
    schema: Json = field(default_factory=dict)
    freeform: bool = False  # takes text, not JSON arguments
    namespace: str | None = None  # Responses only; a call must repeat it


@dataclass(frozen=True)
class Message:
    """An assistant's message may hold calls, and a user's their results."""

    role: Literal["user", "assistant"]
    text: str = ""
    calls: list[RequestedCall] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)


@dataclass(frozen=True)
class Conversation:
    model: str | None
    system: str = ""
    messages: list[Message] = field(default_factory=list)
    tools: list[OfferedTool] = field(default_factory=list)
    stream: bool = False

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    @property
    def calls(self) -> list[RequestedCall]:
        return [call for message in self.messages for call in message.calls]

    @property
    def results(self) -> list[ToolResult]:
        return [result for message in self.messages for result in message.results]


def read_request(wire: Wire, body: Json) -> Conversation:
    given = body.get(HISTORY[wire])
    items = [{"role": "user", "content": given}] if isinstance(given, str) else tables(given)
    system = [body.get("system"), body.get("instructions")]
    system += [item.get("content") for item in items if item.get("role") in _SYSTEM_ROLES]
    carriers = [body, *(item for item in items if item.get("type") in _TOOL_CARRIERS)]
    messages = [message for item in items if (message := _message(item))]
    return Conversation(
        model=string(body.get("model")) or None,
        system="\n".join(filter(None, map(text_of, system))),
        messages=_join_turns(messages) if wire == "responses" else messages,
        tools=[tool for carrier in carriers for tool in _tools(wire, carrier)],
        stream=body.get("stream") is True,
    )


def calls_in(parts: list[Json]) -> list[RequestedCall]:
    """Among the `tool_calls` of Chat, the items of Responses or the content blocks of Messages."""
    return [call for part in parts if (call := _call(part))]


def _call(part: Json) -> RequestedCall | None:
    if function := table(part.get("function")):
        return call_of(part.get("id"), function.get("name"), function.get("arguments"))
    kind, call_id = string(part.get("type")), part.get("call_id") or part.get("id")
    if kind == "tool_use":
        return call_of(call_id, part.get("name"), part.get("input"))
    if custom := part if kind == "custom_tool_call" else table(part.get("custom")):
        return call_of(call_id, custom.get("name"), {"input": string(custom.get("input"))})
    if kind.endswith("_call"):  # of a function, or of a built-in tool, as web_search_call is
        arguments = part.get("arguments") or part.get("action") or part.get("operation")
        return call_of(call_id, part.get("name") or kind.removesuffix("_call"), arguments)
    return None


def call_of(call_id: object, tool: object, arguments: object) -> RequestedCall:
    """A call whose arguments are an object, or JSON text that should hold one."""
    if isinstance(arguments, str) and arguments.strip():
        parsed = parse_object(arguments)
        arguments = {"input": arguments} if parsed is None else parsed
    return RequestedCall(call_id=string(call_id), tool=string(tool), arguments=table(arguments))


def _message(item: Json) -> Message | None:
    role, content = item.get("role"), item.get("content")
    if role == "tool":
        return Message("user", results=[_result(item.get("tool_call_id"), content)])
    if (kind := string(item.get("type"))).endswith("_call") and (call := _call(item)):
        return Message("assistant", calls=[call])
    if kind.endswith("_output"):
        return Message("user", results=[_result(item.get("call_id"), item.get("output"))])
    if role == "assistant":
        return Message("assistant", text_of(content), calls_in(tables(item.get("tool_calls") or content)))
    if not role or role in _SYSTEM_ROLES:
        return None
    blocks = (block for block in tables(content) if block.get("type") == "tool_result")
    results = [_result(b.get("tool_use_id"), b.get("content"), b.get("is_error") is True) for b in blocks]
    return Message("user", text_of(content), results=results)


def _result(call_id: object, content: object, is_error: bool | None = None) -> ToolResult:
    return ToolResult(call_id=string(call_id), text=text_of(content), is_error=is_error)


def _join_turns(messages: list[Message]) -> list[Message]:
    """Responses splits one reply into an item for its text and one for each call."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role == "assistant":
            last = joined.pop()
            text = "\n".join(filter(None, [last.text, message.text]))
            message = Message("assistant", text, last.calls + message.calls)
        joined.append(message)
    return joined


def _tools(wire: Wire, carrier: Json, namespace: str | None = None) -> Iterator[OfferedTool]:
    for tool in tables(carrier.get("tools")):
        kind, spec = string(tool.get("type")), table(tool.get("function") or tool.get("custom")) or tool
        if kind == "namespace":
            yield from _tools(wire, tool, string(tool.get("name")))
            continue
        name, schema = (
            string(spec.get("name")) or kind,
            table(spec.get("parameters") or spec.get("input_schema")),
        )
        freeform = kind == "custom" and wire != "messages"  # to Anthropic, any tool but its own is custom
        yield OfferedTool(name, string(spec.get("description")), schema, freeform, namespace)


def parse_object(text: str | bytes) -> Json | None:
    """A JSON object that can be stored as UTF-8, or None."""
    try:
        value = from_json(text, cache_strings="keys")  # quick, but strict about encoding and depth
    except (ValueError, TypeError):
        value = _parse_leniently(text.decode(errors="replace") if isinstance(text, bytes) else text)
    return value if isinstance(value, dict) else None


def _parse_leniently(text: str) -> object:
    try:
        value = json.loads(text)
        if _SURROGATE_ESCAPE.search(text):  # JavaScript cuts long output in the middle of an emoji
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value


def text_of(content: object) -> str:
    """The text of a string, or of a list of parts of which some hold text."""
    if isinstance(content, str):
        return content
    return "\n".join(text for part in tables(content) if (text := string(part.get("text"))))


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""
