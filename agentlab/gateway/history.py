"""Put a recorded history in place of the one that an agent rebuilt, so that a fork's model reads what the trial's did.

Signed and encrypted reasoning is then as the provider wrote it, and so is all that came before it.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from agentlab.config.settings import Wire
from agentlab.core.trajectory import Json
from agentlab.edits.tool import ToolSpec
from agentlab.gateway import wires
from agentlab.gateway.bridge import SERVER
from agentlab.gateway.wires import Conversation, string, table, tables

_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_NOISE = re.compile(
    "|".join(
        [
            r"(?<![\w.])(?:/private)?(?:/var)?/(?:tmp|folders)/[^\s\"'\\:,)<]*",
            r"\b\d{4}[-/]\d\d[-/]\d\d(?:T(?=\d))?(?:\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?",
            rf"\b(?:{_DAY})?(?:{_MONTH} +\d\d?|\d\d? {_MONTH} \d{{4}})\b",
            r"\b\d\d?:\d\d:\d\d(?:[.,]\d+)?|(?<![\w.:])\d\d:\d\d\b(?!:)",
            r"\b\d+(?:\.\d+)?(?:e-\d+)? ?(?:[mµun]?s|secs?|(?:milli)?seconds?)\b",
            r"(?i:\b(?:duration\w*|elapsed|pid|port|chunk id|cch|token count)\W{1,3})[\da-f.]+\b",
            r"(?<=localhost:)\d+|(?<=127\.0\.0\.1:)\d+",
            r"\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b",
            r"(?<![\w.])(?:0x)?(?=[a-f]*\d)[\da-f]{7,}(?:\.\d+)?\b",  # hashes, addresses, seconds since 1970
            r"\b[a-z]+_(?=[a-zA-Z]*\d)[a-zA-Z\d]{16,}\b",
        ]
    )
)
_MARK = "cache_control"
_SEALS = ("signature", "encrypted_content", "thought_signature")


def steady(text: str) -> str:
    """Less the times, durations, ids and temporary paths, which differ each time that a command runs."""
    return _NOISE.sub("…", text)


@dataclass(frozen=True)
class Turn:
    """One reply of the model, or all that stands between two."""

    key: Hashable  # the same in every request that carries it
    items: list[Json]
    said: Conversation
    by_model: bool


def turns_of(wire: Wire, body: Json) -> list[Turn]:
    turns, seen, field = list[Turn](), Counter[Hashable](), wires.HISTORY[wire]
    for by_model, group in groupby(tables(body.get(field)), _is_models):
        said = wires.read_request(wire, {field: (items := list(group))})
        texts = tuple(message.text for message in said.messages)
        key: Hashable
        if by_model:
            name = tuple(call.call_id for call in said.calls) or "".join("".join(texts).split())
            seen[name] += 1  # some servers use an id again
            key = name, seen[name]
        else:
            results = tuple(result.text for result in said.results)
            key = turns[-1].key if turns else None, said.system, texts, results
        turns.append(Turn(key, items, said, by_model))
    return turns


def replies_in(turns: list[Turn]) -> tuple[Hashable, ...]:
    """Where a conversation stands."""
    return tuple(turn.key for turn in turns if turn.by_model)


class History:
    """Learns, from pairs of requests, what the agent's words stand for in the record."""

    def __init__(self, wire: Wire, *, keeps_tools: bool) -> None:
        self._wire = wire
        self._fields = ("system", "instructions", *["tools"] * keeps_tools)
        self._recorded: dict[Hashable, object] = {}

    def learn(self, sent: Json, recorded: Json, *, but_last: bool = False) -> None:
        """The two must stand at the same reply."""
        for name in self._fields:
            if name in sent and name in recorded:
                self._recorded[_field_key(name, sent)] = recorded[name]
        pairs = list(zip(turns_of(self._wire, sent), turns_of(self._wire, recorded), strict=False))
        for own, kept in pairs[: -1 if but_last else None]:
            self._recorded[own.key] = [_unmarked(item) for item in kept.items]

    def restore(self, sent: Json, message: tuple[Hashable, str] | None = None) -> Json:
        """What the agent has shortened since stays short. `message` follows the results of the reply with that key."""
        body = sent | {
            name: self._recorded.get(_field_key(name, sent), sent[name])
            for name in self._fields
            if name in sent
        }
        items, previous = list[Json](), None
        for turn in (turns := turns_of(self._wire, sent)):
            items += tables(self._recorded.get(turn.key, turn.items))
            if message and previous == message[0]:
                items.append({"role": "user", "content": message[1]})
            previous = turn.key
        return body | {wires.HISTORY[self._wire]: items} if turns else body


def with_tools(body: Json, withdrawn: Collection[str], specs: Mapping[str, ToolSpec]) -> Json:
    """Without some tools, and with the words and schemas of `specs`."""
    if "tools" not in body:
        return body

    def offered(tools: object) -> Iterator[Json]:
        for tool in tables(tools):
            own = table(tool.get("function")) or tool
            name = string(own.get("name"))
            if tool.get("type") == "namespace":
                yield from [tool | {"tools": inner}] if (inner := list(offered(tool.get("tools")))) else []
            elif spec := specs.get(name.removeprefix(f"mcp__{SERVER}__")):
                schema = "input_schema" if "input_schema" in own else "parameters"
                worded = own | {"description": spec.description, schema: spec.schema}
                yield worded if own is tool else tool | {"function": worded}
            elif name not in withdrawn:
                yield tool

    return body | {"tools": list(offered(body["tools"]))}


def is_sealed(wire: Wire, body: Json) -> bool:
    """Whether the model's replies hold reasoning that is signed or encrypted."""

    def sealed(part: object) -> bool:
        if isinstance(part, list):
            return any(map(sealed, part))
        own = {name: value for name, value in table(part).items() if name != "input"}  # a call's arguments
        hidden = own.get("type") in ("redacted_thinking", "reasoning.encrypted")
        return hidden or any(own.get(name) for name in _SEALS) or any(map(sealed, own.values()))

    return any(sealed(turn.items) for turn in turns_of(wire, body) if turn.by_model)


def _field_key(name: str, body: Json) -> Hashable:
    return name, steady(json.dumps(body[name]))


def _is_models(item: Json) -> bool:
    kind = string(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _unmarked(item: Json) -> Json:
    """A request may hold only four cache marks, and the agent sets its own on the latest messages."""
    inner = {
        name: [_unmarked(part) for part in item[name]]
        for name in ("content", "tool_calls")
        if isinstance(item.get(name), list) and item[name] == tables(item[name])
    }
    return {name: value for name, value in (item | inner).items() if name != _MARK}
