"""Rows of cells as a grid: its header among the titles, its columns' roles, and its rows without totals and notes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

from agentlab.core.errors import UserError
from agentlab.tables.schema import Row
from agentlab.tables.sheets.cells import field_of, flag, is_blank, ranked_field, readings, snake, text

MAX_ROWS, MAX_COLUMNS = 500_000, 2_000
_LIMITS = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": 20_000_000}
HEADER_WITHIN = 50  # rows

Line = tuple[int, Sequence[Any]]  # a row's number as its user sees it, and its cells
Found = tuple[list[Row], list[str]]  # trials, and what the user should know of them

# These names mean other things too, so they count runs only beside a count of passes.
_REPEATS = "trials attempts samples tries repeats repetitions rollouts epochs seeds"
_IN_TALLIES = {
    "runs": rf"((n|num|total)_)?({_REPEATS.replace(' ', '|')})|(run|trial|attempt|sample)_count",
    "failures": r"((n|num)_)?(fails|failures|failed)|(fail|failure|failed)_count|failed_(runs|trials)",
    "errors": r"((n|num)_)?(infra_)?(errors|errored)|error_count|errored_(runs|trials)",
}
_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?( \(.*\))?:?|gesamt|summe", re.IGNORECASE)
_SUMMING = (
    r"sum|mean|average|avg|median|overall|count|accuracy|total|score|pass@\d+|(pass|resolve|solve|success) rate"
    r"|(tasks )?(un)?(re)?solved|passed|passes|failed|successes"
)
_MAYBE_TOTAL = re.compile(rf"([#%] ?)?({_SUMMING})( ({_SUMMING}))?( ?%| \(.*\))?:?", re.IGNORECASE)
_SHARE = re.compile(r"[\d.,]+ ?%|\d+ ?(/|of) ?\d+")
_RULE = re.compile(r":?-{3,}:?")  # under the header of a Markdown table
_OUR_COLUMNS = {"run", "served_model", "synthetic", "status", "grade", "resolved", "edit_errors", "wall_s"}


class Column:
    def __init__(self, grid: "Grid", position: int) -> None:
        self.grid, self.position, self.heading = grid, position, grid.header[position]
        self.name, self.field = snake(self.heading), field_of(self.heading)
        self.stored = [cells[position] for _, cells in grid.lines]  # numbers may be numbers, and not text

    @cached_property
    def cells(self) -> list[str]:
        return list(map(text, self.stored))

    @property
    def flags(self) -> list[bool | None]:
        return list(map(flag, self.cells))

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if not is_blank(cell)]

    def fault(self, index: int, cause: str) -> str:
        return f"{self.grid.at(index)}: {self.heading} = {self.cells[index][:60]!r} {cause}."


@dataclass(frozen=True)
class Grid:
    place: str
    header: list[str]
    lines: list[Line]
    sheet: str | None = None
    trust_points: bool = True  # false where the delimiter suggests a country that writes 1.234 for 1234
    notes: list[str] = field(default_factory=list)

    @cached_property
    def columns(self) -> list[Column]:
        return [Column(self, position) for position in range(len(self.header))]

    @cached_property
    def fields(self) -> dict[str, Column]:
        """The column of each field that the table has."""
        ranked = sorted(self.columns, key=lambda column: ranked_field(column.heading))
        found = {column.field: column for column in reversed(ranked) if column.field}
        if "resolved" not in found or found.keys() & {"passes", "attempt"}:
            return self._with_tally(found) if "passes" in found and "resolved" not in found else found
        # Beside a count of runs, a column of verdicts that holds a 2 counts passes. So does `passed` of `trials`.
        tally = self._with_tally({"passes" if name == "resolved" else name: at for name, at in found.items()})
        passed, cells = tally["passes"].name == "passed", tally["passes"].filled
        counts = set(cells) - {"0", "1"} or (passed and "runs" in tally and tally["runs"].name == "trials")
        counted = counts and all(map(str.isdecimal, cells)) and tally.keys() & {"runs", "failures"}
        return tally if counted or (passed and "runs" in found) else found

    def _with_tally(self, found: dict[str, Column]) -> dict[str, Column]:
        """The fields of a table that counts passes. Beside `n_passed`, a bare `total` may count tests."""
        totals = ["n", "total", "count", "k"] if found["passes"].name in ("passes", "successes") else []
        more: dict[str, Column] = {}
        for name, pattern in [*_IN_TALLIES.items(), *(("runs", total) for total in totals)]:
            for column in self.columns:
                if re.fullmatch(pattern, column.name):
                    more.setdefault(name, column)
        return more | found

    @cached_property
    def is_our_export(self) -> bool:
        return set(self.header) >= _OUR_COLUMNS

    def has(self, *fields: str) -> bool:
        """Any of them."""
        return not self.fields.keys().isdisjoint(fields)

    def name_of(self, field: str) -> str:
        return self.fields[field].name if field in self.fields else ""

    def at(self, index: int) -> str:
        return f"{self.place}, row {self.lines[index][0]}"

    def note(self, note: str) -> None:
        self.notes.append(f"{self.place}: {note}")


def check_shape(place: object, rows: int, columns: int, cells: int = 0) -> None:
    for count, (unit, limit) in zip((rows, columns, cells or rows * columns), _LIMITS.items(), strict=True):
        if count > limit:
            raise UserError(f"{place} is over the limit of {limit:,} {unit}. Split the table.")


def under_header(place: str, rows: Iterable[Sequence[Any]], **about: Any) -> list[Grid]:
    """The grid that follows any titles and empty rows, if there is a header."""
    filled: list[Line] = []
    width = 0
    for count, cells in enumerate(rows):
        check_shape(place, count, width := max(width, len(cells)))
        if any(map(text, cells)):
            filled.append((count + 1, cells))
    top = [list(map(text, cells)) for _, cells in filled[: HEADER_WITHIN + 1]]
    if (start := header_index(top[:HEADER_WITHIN])) is None:
        return []
    header = top[start]
    for last in start, start + 1:
        if 0 < last < len(top) and (joined := _two_rows(top[last - 1], top[last])):
            header, start = joined, last
            break
    if not is_header(header):
        header[0] = "task"
    padding = [None] * len(header)
    body: list[Line] = [(n, [*cells, *padding[len(cells) :]]) for n, cells in filled[start + 1 :]]
    *others, last = (len(cells) for _, cells in filled[start:])
    cut = f"{place}, row {filled[-1][0]} is shorter than the others. The file may have been cut off."
    is_cut = len(body) > 1 and 1 < last < len(header) <= min(others)
    return [Grid(place, header, body, notes=[cut] if is_cut else [], **about)]


def is_header(cells: Sequence[str]) -> bool:
    found = set(map(field_of, cells))
    return sum(map(bool, cells)) > 1 and ("task" in found or {"file", "resolved"} <= found)


def header_index(rows: list[list[str]]) -> int | None:
    """A title such as "Name, Edit tools" can look like a header, so the row with most known names wins."""
    if found := [index for index, cells in enumerate(rows) if is_header(cells)]:
        return max(found, key=lambda at: (len(set(map(field_of, rows[at])) - {""}), sum(map(bool, rows[at]))))
    # A matrix of tasks by arms often leaves its corner empty.
    return next((at for at, row in enumerate(rows) if len(row) > 2 and not row[0] and all(row[1:])), None)


def _two_rows(upper: list[str], lower: list[str]) -> list[str] | None:
    """A header whose arms stand in merged cells above their measures."""
    measures = Counter(lower)
    repeated = {field_of(name) for name, count in measures.items() if count > 1}
    if len(repeated - {""}) < 2:  # one repeated word, such as "passed", may be a row of verdicts
        return None
    header, arm = [], ""
    for above, below in zip_longest(upper, lower, fillvalue=""):
        arm = above or arm
        header.append(f"{arm} {below}" if measures[below] > 1 and below else below or above)
    return header if is_header(header) and len(set(header)) == len(header) else None


class _Row(NamedTuple):
    line: Line
    cells: list[str]
    label: str  # its first text
    keys: list[str]  # the cells that name a trial

    @property
    def sums_up(self) -> bool:
        """Outside the columns that name a trial, a word such as "passed" is its verdict."""
        is_verdict = self.label not in self.keys and flag(self.label) is not None
        return bool(_MAYBE_TOTAL.fullmatch(self.label)) and not is_verdict


def trimmed(grid: Grid) -> Grid:
    """Only the rows that are trials: no totals, footnotes or repeated headers."""
    named, width = Counter(name.lower() for name in grid.header if name), len(grid.header)
    if twice := [name for name, count in named.items() if count > 1]:
        raise UserError(f"{grid.place} has two columns named {twice[0]!r}. Rename or remove one.")
    if grid.is_our_export:
        return grid
    rows, keys = [], [grid.fields[key].position for key in ("task", "arm", "attempt") if grid.has(key)]
    for line in grid.lines:
        filled = list(filter(None, cells := list(map(text, line[1]))))
        if cells[:width] != grid.header and not (filled and all(map(_RULE.fullmatch, filled))):
            rows.append(_Row(line, cells, filled[0] if filled else "", [cells[key] for key in keys]))
    end = len(rows)
    while end and _is_footer(grid, rows[end - 1]):
        end -= 1
    start = int(bool(rows) and _is_units(rows[0]))
    kept = [row.line for row in rows[start:end] if not _is_total(grid, row)]
    if skipped := sorted({row.line[0] for row in rows} - {number for number, _ in kept}):
        grid.note(f"left out as totals or notes: row {', '.join(map(str, skipped[:10]))}.")
    if long := [number for number, cells in kept if any(map(text, cells[width:]))]:
        fix = "Put quotes around any value that holds the delimiter."
        raise UserError(f"{grid.place}, row {long[0]} has more cells than the header's {width}. {fix}")
    return replace(grid, lines=kept)


def _is_footer(grid: Grid, row: _Row) -> bool:
    if sum(map(bool, row.cells)) <= 1:
        return " " in row.label or not any(row.keys)
    only_task = len(row.keys) == 1 or (not grid.has("attempt") and all(map(readings, row.keys[1:])))
    if only_task and not grid.has("resolved") and (row.sums_up or _is_share_of_verdicts(grid, row)):
        return True
    return _is_total(grid, row) or (len(row.keys) > 1 and not any(row.keys))


def _is_share_of_verdicts(grid: Grid, row: _Row) -> bool:
    """Under any label: a row of nothing but cells like 67% or 2/3, below columns of plain verdicts."""
    filled = [position for position, cell in enumerate(row.cells[: len(grid.header)]) if cell][1:]
    if not all(_SHARE.fullmatch(row.cells[position]) for position in filled):
        return False
    above = (text(line[1][position]) for line in grid.lines if line is not row.line for position in filled)
    verdicts = [cell for cell in above if not is_blank(cell)]
    return bool(verdicts) and None not in map(flag, verdicts)


def _is_total(grid: Grid, row: _Row) -> bool:
    """A task may well be called "sum" or "total", so the rest of the row must not look like a trial's."""
    total = bool(_TOTAL.fullmatch(row.label))
    if not all(row.keys):
        return total or row.sums_up or row.label.startswith("#")
    if not grid.has("resolved"):
        return total
    verdict = row.cells[grid.fields["resolved"].position]
    return flag(verdict) is None and not is_blank(verdict) and (total or row.sums_up)


def _is_units(row: _Row) -> bool:
    """A second header row, which holds neither a trial's name nor any value."""
    values = (flag(cell) is not None or re.search(r"\d", cell) for cell in row.cells)
    return all(map(is_blank, row.keys)) and not any(values)
