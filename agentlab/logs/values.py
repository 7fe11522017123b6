"""Counts, times and text out of JSON that other programs wrote."""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import astuple
from datetime import UTC, datetime
from typing import Any

from agentlab.core.trajectory import Json, Usage
from agentlab.logs.source import parse

_LATEST = 4e9  # seconds since the epoch; a larger number is milliseconds


def count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < 2**48 else None
    if isinstance(value, str):
        return count(int(value)) if value.isdecimal() and len(value) < 16 else None
    return count(int(value)) if isinstance(value, float) and value.is_integer() else None


def exit_code(value: Any) -> int | None:
    return value if type(value) is int and abs(value) <= 2**32 else None


def price(value: Any) -> float | None:
    """Agents write 0 for a model whose price they do not know."""
    return float(value) if type(value) in (int, float) and 0 < value < math.inf else None


def total_price(costs: Iterable[float | None]) -> float | None:
    return sum(cost for cost in costs if cost) or None


def seconds(value: Any) -> float | None:
    """Since the epoch, from seconds, milliseconds or ISO 8601. A time without a zone is taken as UTC."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if type(value) not in (int, float) or not 0 < value < _LATEST * 1000:
        return None
    return float(value if value < _LATEST else value / 1000)


def span(start: float | None, end: float | None) -> float | None:
    return end - start if start is not None and end is not None and end >= start else None


def name(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def at(value: Any, *keys: str) -> Any:
    """What lies at the end of these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any, key: str | None = None) -> Json:
    """The object, or the one under its key. Anything else is taken as an empty one."""
    if key and isinstance(value, dict):
        value = value.get(key)
    return value if isinstance(value, dict) else {}


def text(content: Any) -> str:
    """A string, or the text of a list of content blocks."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(text, content)))
    return text(content.get("text")) if isinstance(content, dict) else ""


def arguments(value: Any) -> Json:
    """A call's arguments, which may be an object, JSON in a string, or free text."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = parse(value)
        except ValueError:
            return {"input": value}
    return value if isinstance(value, dict) else {"input": value} if value else {}


def usage(stated: Any, keys: str) -> Usage:
    """`keys` name the counts in the order of Usage's fields."""
    return Usage(*map(count, map(mapping(stated).get, keys.split())))


def openai_usage(prompt: Any, cached: Any, written: Any, output: Any, reasoning: Any = None) -> Usage:
    """In this way of counting, the prompt's tokens include the cached ones."""
    prompt, cached, written = count(prompt), count(cached), count(written)
    uncached = None if prompt is None else count(prompt - (cached or 0) - (written or 0))
    return Usage(uncached, cached, written, count(output), count(reasoning))


def less(usage: Usage, part: Usage) -> Usage | None:
    """None if the first cannot include the second."""
    pairs = list(zip(astuple(usage), astuple(part), strict=True))
    if any((second or 0) > (first or 0) for first, second in pairs):
        return None
    return Usage(*(first and first - (second or 0) for first, second in pairs))


def digest(settings: object) -> str:
    """Short enough to stand in an arm's name."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:6]
