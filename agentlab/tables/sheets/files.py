"""A file as grids, whether it is delimited text, JSON, Parquet or a workbook."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

from agentlab.core.errors import UserError
from agentlab.core.files import decode
from agentlab.logs.source import Problems, unpack
from agentlab.tables.sheets import grid
from agentlab.tables.sheets.cells import text, unescape
from agentlab.tables.sheets.grid import MAX_ROWS, Grid, check_shape

MAX_BYTES = 100 * 2**20  # once unpacked
_MAX_NESTING = 100
HEAD, _SAMPLE = 2**18, 200  # the bytes, and the rows, that are enough to recognise a table

ZIP, _PARQUET = b"PK\x03\x04", b"PAR1"
_ARRAY = re.compile(r"\s*\[\s*\{")
_JSON_LINES = re.compile(r'\s*+(\{|(?:[^\n]*\n){1,5}\{")')  # a program's messages may come first
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def head(path: Path, size: int = HEAD) -> bytes:
    data = unpack(path, size, problems := Problems())
    if problems:
        raise OSError(*problems)
    return data


def whole(path: Path) -> bytes:
    try:
        _check_size(path, path.stat().st_size)
        data = head(path, MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror or error}).") from None
    _check_size(path, len(data))
    return data


def _check_size(place: object, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{place} is over the limit of {MAX_BYTES // 2**20} MB unpacked. Split the table.")


def as_text(data: bytes) -> str:
    """Nothing for Parquet or a workbook."""
    if data.startswith((_PARQUET, ZIP)):
        return ""
    content = decode(data, newline="").lstrip("\ufeff").rstrip("\x1a\0")  # as old editors end a file
    if content.startswith("```"):  # pasted from a chat; the line break stays, so that rows keep their numbers
        content = re.sub(r"^```\w*", "", content).rstrip().removesuffix("```")
    return content


def grids(place: str, data: bytes, content: str) -> list[Grid]:
    """From a file's bytes, and its text."""
    if data.startswith(_PARQUET):
        return [_parquet(place, io.BytesIO(data))]
    if data.startswith(ZIP):
        return _workbook(place, data)
    if _ARRAY.match(content):
        return [_records(place, dict(enumerate(document(place, content), 1)))]
    return [_json_lines(place, content)] if _JSON_LINES.match(content) else _delimited(place, content)


def samples(path: Path, data: bytes, start: str) -> list[Grid]:
    """The first rows of the same grids, from the file's head."""
    if data.startswith(_PARQUET):
        with path.open("rb") as file:
            return [_parquet("", path if file.read(4) == _PARQUET else io.BytesIO(whole(path)), _SAMPLE)]
    if data.startswith(ZIP):
        return _workbook("", whole(path), _SAMPLE)
    if not (_ARRAY.match(start) or _JSON_LINES.match(start)):
        rows = _split(start, _delimiter(start), _SAMPLE)
        return grid.under_header("", (cells[: grid.MAX_COLUMNS] for cells in rows))
    records: dict[int, Any] = {}
    decoder, end = json.JSONDecoder(), 0
    with suppress(ValueError, RecursionError):  # the head ends within a record
        while len(records) < 20 and (begin := start.find("{", end)) >= 0:
            record, end = decoder.raw_decode(start, begin)
            if not grid.is_header(list(record)):
                break
            records[begin] = record
    return [_records("", records)]


def _delimited(place: str, content: str) -> list[Grid]:
    delimiter = _delimiter(content)
    # Count before keeping any cell, so that a table which is too large is refused at once.
    check_shape(place, 0, 0, cells=content.count(delimiter))
    if max(content.count("\n"), content.count("\r")) > MAX_ROWS:
        check_shape(place, sum(1 for _ in _split(content, delimiter, MAX_ROWS + 3)) - 2, 1)
    *rows, added = _split(content, delimiter, None)
    if added:
        raise UserError(
            f"{place}, row {len(rows) + 1} opens a quote that is never closed. Close or remove it."
        )
    return grid.under_header(place, (list(map(unescape, row)) for row in rows), trust_points=delimiter != ";")


def _delimiter(content: str) -> str:
    def header_width(delimiter: str) -> int:
        rows = [list(map(text, row)) for row in _split(content[: 2**16], delimiter, grid.HEADER_WITHIN)]
        return 0 if (index := grid.header_index(rows)) is None else len(rows[index])

    declared = re.match(r'"?sep=(.)"?[^\w\r\n]*[\r\n]', content, re.IGNORECASE)
    return declared[1] if declared else max(",;\t|", key=header_width)


def _split(content: str, delimiter: str, most: int | None) -> Iterator[list[str]]:
    """An empty row is added. Only a quote that is never closed swallows it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # a cell may hold a patch
    lines = chain(io.StringIO(content, newline=""), [""])
    return islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), most)


def _json_lines(place: str, content: str) -> Grid:
    lines = re.split(r"\r\n?|\n", content.rstrip(), maxsplit=MAX_ROWS)
    check_shape(place, len(lines), 1)
    filled, records = {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}, {}
    for number, line in filled.items():
        with suppress(json.JSONDecodeError):
            record = _json(f"{place}, row {number}", line.lstrip("\ufeff").removesuffix(","))
            if isinstance(record, dict):
                records[number] = record
    found = _records(place, records)
    if others := filled.keys() - records.keys():
        found.note(f"left out {len(others)} lines that are not JSON objects, first row {min(others)}.")
    return found


def _records(place: str, records: dict[int, Any]) -> Grid:
    if odd := [number for number, record in records.items() if not isinstance(record, dict)]:
        raise UserError(f"{place}, row {odd[0]} is not an object. Give each trial as an object.")
    keys = list(dict.fromkeys(chain.from_iterable(records.values())))
    check_shape(place, len(records), len(keys))
    return Grid(place, list(map(text, keys)), [(n, list(map(row.get, keys))) for n, row in records.items()])


def document(place: object, content: str) -> Any:
    try:
        return _json(place, content)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{place}, line {error.lineno} is not valid JSON ({error.msg}). Restore the file."
        ) from None


def _json(place: object, content: str) -> Any:
    if content.count("[") + content.count("{") > _MAX_NESTING:
        brackets = re.finditer(r"[\[\]{}]", _JSON_STRING.sub("", content))
        if any(depth > _MAX_NESTING for depth in accumulate(1 if b[0] in "[{" else -1 for b in brackets)):
            raise UserError(f"{place} is nested deeper than the limit of {_MAX_NESTING} levels.")

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise UserError(f"{place} has the key {key!r} twice in one object. Keep one.")
        return found

    # Python refuses to convert an integer of thousands of digits.
    return json.loads(content, object_pairs_hook=unique, parse_int=lambda n: int(n) if len(n) < 99 else n)


def _parquet(place: str, source: Any, sample: int | None = None) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        about = pq.read_metadata(source)
        # Lists are left out, and text stays a dictionary: either could unpack to far more than the file declares.
        schema = about.schema.to_arrow_schema()
        flat = [c.name for c in schema if not (c.type.num_fields or c.name.startswith("__index_level"))]
        check_shape(place, about.num_rows, about.num_columns)
        _check_size(place, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
        table = pq.ParquetFile(source, read_dictionary=flat).read(flat).slice(0, sample)
        columns = [[cell for chunk in column.chunks for cell in _values(chunk)] for column in table.columns]
    except (pa.ArrowException, OSError, OverflowError) as error:
        raise UserError(f"{place} is a damaged Parquet file ({error}). Save it again.") from None
    except UserError:
        if not sample:
            raise
        columns = []  # the header alone must tell
    return Grid(place, flat, list(enumerate(zip(*columns, strict=True), 1)))


def _values(chunk: Any) -> list[Any]:
    if not hasattr(chunk, "dictionary"):
        return list(chunk.to_pylist())
    known = [v.decode(errors="replace") if isinstance(v, bytes) else v for v in chunk.dictionary.to_pylist()]
    return [None if index is None else known[index] for index in chunk.indices.to_pylist()]


def _workbook(place: str, data: bytes, sample: int | None = None) -> list[Grid]:
    """A grid for each visible sheet that has a header."""
    import openpyxl

    found = []
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(place, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and features that hold no data
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some writers declare wrong ones
                rows = islice(sheet.iter_rows(values_only=True), sample)
                found += grid.under_header(f"{place}, sheet {sheet.title!r}", rows, sheet=sheet.title)
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise UserError(f"{place} is a damaged workbook ({error}). Save it again as xlsx.") from None
    return found
