"""A log file as JSON values, however it was saved: gzipped, with a BOM, as UTF-16, cut off or mixed with text."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from agentlab.core.errors import UserError
from agentlab.core.files import decode
from agentlab.core.trajectory import Json

MAX_BYTES = 256 * 2**20  # once unpacked
_MAX_LINES = 2_000_000
_MAX_DEPTH = 200  # the limit of `from_json`
HEAD_BYTES = 64 * 2**10
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_GZIP = b"\x1f\x8b"
_CUT_OFF = "cut-off last line skipped"
REPEATED = "repeated events counted once"
SKIPPED = "malformed events skipped"

_ARRAY = re.compile(rb"\s*\[\s*\{")
_INDENTED_START = re.compile(rb"^\{\r?$", re.M)
_OPENING = re.compile(r"\s*\{")
_MOST_COPIES = 100


class Problems(Counter[str]):
    """What was wrong in one file, by kind."""


class TooDeepError(ValueError):
    def __str__(self) -> str:
        return f"JSON nested more than {_MAX_DEPTH} levels deep"


def head(path: Path, size: int = HEAD_BYTES) -> bytes:
    """The start of a file as UTF-8."""
    return _as_utf8(unpack(path, size, Problems()), Problems())


def content(path: Path, problems: Problems) -> bytes:
    """The whole file as UTF-8."""
    data = b"" if (large := path.stat().st_size > MAX_BYTES) else unpack(path, MAX_BYTES + 1, problems)
    if large or len(data) > MAX_BYTES:
        raise UserError(f"{path} holds more than {MAX_BYTES >> 20} MB, the limit for one log. Split it.")
    if len(data) > _MAX_LINES and data.count(b"\n") > _MAX_LINES:
        raise UserError(f"{path} has more than {_MAX_LINES:,} lines, the limit for one log. Split it.")
    return _as_utf8(data, problems)


def unpack(path: Path, size: int, problems: Problems) -> bytes:
    """The first bytes, unpacked if the file is gzipped."""
    with path.open("rb") as file:
        if file.peek(2)[:2] != _GZIP:
            return file.read(size) if size < MAX_BYTES else file.read()
        unpacked = io.BytesIO()
        try:
            with gzip.open(file) as packed:
                while (room := size - unpacked.tell()) and (chunk := packed.read1(min(room, 2**20))):
                    unpacked.write(chunk)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            problems["the gzip data is cut off or damaged"] += 1
        return unpacked.getvalue()


def _as_utf8(data: bytes, problems: Problems) -> bytes:
    """JSON is UTF-8 unless a mark says otherwise. So a tool's stray byte spoils only its own line."""
    if not data.startswith(_MARKS):
        return data
    problems["byte order mark ignored"] += 1
    return decode(data).encode()


def parse(data: bytes | str) -> Any:
    try:
        return from_json(data)
    except (ValueError, TypeError) as error:
        if "recursion limit" in str(error):
            raise TooDeepError from None
    # JavaScript cuts text between the halves of an emoji, and editors save Latin-1: the slower parser takes both.
    try:
        return json.loads(data if isinstance(data, str) else data.decode("utf-8", "replace"), strict=False)
    except RecursionError:
        raise TooDeepError from None


def document(data: bytes, problems: Problems) -> Any:
    """The one JSON value of a file, which a program's messages may precede or follow."""
    try:
        return parse(data)
    except TooDeepError:
        raise
    except ValueError:
        start = 0 if data.startswith(b"{") else data.find(b"\n{") + 1 or data.find(b"{")
        value = parse(data[start : data.rfind(b"}") + 1])
    problems["stray text skipped"] += 1
    return value


def events(data: bytes, problems: Problems) -> Iterator[Json]:
    """The objects of a JSON Lines file, or of one array, as `jq -s` and `claude --output-format json` write."""
    if _ARRAY.match(data):
        with suppress(ValueError):
            yield from (event for event in parse(data) if isinstance(event, dict))
            return
    for line in io.BytesIO(_last_copy(data if b"\n" in data else data.replace(b"\r", b"\n"), problems)):
        if line.startswith(b"{") or (line := _from_first_brace(line, problems)):
            try:
                yield parse(line)
            except TooDeepError as error:
                problems[f"lines of {error} skipped"] += 1
            except ValueError:
                yield from _leading_objects(line, problems)


def _last_copy(data: bytes, problems: Problems) -> bytes:
    """Of a log that was appended to itself, or to an earlier state of itself."""
    opening, start, at = data[: data.find(b"\n", data.find(b'{"')) + 1], 0, 0
    for _ in range(_MOST_COPIES if opening else 0):
        if (at := data.find(opening, at + 1)) < 0:
            break
        if data.startswith(memoryview(data)[start:at], at):
            problems[REPEATED] += data.count(b"\n", start, at)
            start = at
    return data[start:]


def _from_first_brace(line: bytes, problems: Problems) -> bytes:
    """A timestamp, a prompt or a joined file's BOM may stand before an event."""
    start = line.find(b'{"')
    if line[: max(start, 0) or None].strip():
        problems["stray text skipped"] += 1
    return line[start:] if start >= 0 else b""


def _leading_objects(line: bytes, problems: Problems) -> Iterator[Json]:
    """Two writers may leave their events on one line, as Claude Code does with a summary."""
    text, decoder, at = line.decode("utf-8", "replace"), json.JSONDecoder(strict=False), 0
    with suppress(ValueError, RecursionError):
        while opening := _OPENING.match(text, at):
            start = opening.end() - 1
            end = decoder.raw_decode(text, start)[1]
            yield parse(text[start:end])  # again, for the limit on nesting
            at = end
    if not at:
        problems["lines that are not JSON skipped" if line.endswith(b"\n") else _CUT_OFF] += 1
    elif text[at:].strip():
        problems["stray text skipped"] += 1


def indented_events(data: bytes, problems: Problems) -> Iterator[Json]:
    """Objects that each span several lines, as `jq .` prints them."""
    for number, piece in enumerate(pieces := _INDENTED_START.split(data)[1:], 1):
        try:
            yield document(b"{" + piece, problems)
        except ValueError:
            problems[_CUT_OFF if number == len(pieces) else SKIPPED] += 1
