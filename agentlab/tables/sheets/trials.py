"""A grid as rows of trials, whether it has a row for each, a column for each arm, or counts of runs."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from agentlab.core.errors import UserError
from agentlab.tables.schema import COLUMNS, COUNT, FLAG, NUMBER, TEXT, TIME, Row
from agentlab.tables.sheets import cells
from agentlab.tables.sheets.cells import field_of, flag, is_blank, readings, snake
from agentlab.tables.sheets.grid import Column, Found, Grid, Line, check_shape, is_header, trimmed
from agentlab.tables.sheets.outcomes import add_outcomes, settle, why_no_verdicts

_WEAK_TASK_NAMES = ("id", "name")  # all manner of files have these
# Our export writes these beside the trials.
_OUR_DETAILS = [set(columns) for table, columns in COLUMNS.items() if table != "trials"]
_SUMMARIES = {"total", "sum", "mean", "average", "avg", "any", "all", "diff", "difference", "delta", "index"}
_NO_ARMS = _SUMMARIES | {"", "notes", "note", "comment", "comments"}
_PROPERTY = re.compile(r"(is|has)_")
_NO_MEASURES = ("", "task", "arm", "attempt", "agent", "model", "run")
# Words such as `repo` and `state` begin the names of arms, so only these may stand before one.
_LEADING_MEASURES = ("resolved", "score", "cost_usd", "total_tokens", "output_tokens", "wall_s", "wall_ms")
_GAP = re.compile(r"[\s_.:/-]+")
_ATTEMPT = re.compile(
    r"(?:(.*?)[\s_.:/(-]+)?(?:attempt|wave|trial|run|rep|seed|try)[\s_#-]*(\d{1,4})\)?", re.I
)

_AMOUNTS = ("_tokens", "_usd", "wall_s", "steps", "_calls", "score")

_TYPES = COLUMNS["trials"] | {"file": TEXT, "wall_ms": NUMBER, "wall_min": NUMBER}
_TYPES |= dict.fromkeys(["prompt_tokens", "cached_tokens", "runs", "passes", "failures", "errors"], COUNT)
_OUTCOMES = ("resolved", "status", "infra_error", "timed_out")
_ONLY_IN_TALLIES = ("failures", "errors")
_ARM_LIKE = ("harness", "scaffold", "system", "method", "approach", "strategy", "setup", "tool", "edit_tool")


class _Series(NamedTuple):
    """What a group of columns is about. Either may be left to another column."""

    arm: str | None
    attempt: int | None


_Wide = dict[_Series, dict[str, Column]]  # by measure: "patch", or "patch resolved" and "patch cost"


def holds_trials(grid: Grid) -> bool:
    at = grid.fields
    if not is_header(grid.header) or any(set(grid.header) >= names for names in _OUR_DETAILS):
        return False
    if "task" in at and any(isinstance(cell, dict | list) for cell in at["task"].stored):
        return False
    if any({True, False} & set(at[field].flags) for field in ("resolved", "status") if field in at):
        return True
    if "task" not in at or at["task"].name in _WEAK_TASK_NAMES:
        return ("arm" in at and grid.has("resolved", "score")) or len(_wide(grid)) > 1
    measured = "arm" in at and grid.has("cost_usd", "total_tokens", "output_tokens", "wall_s", "wall_ms")
    # One column of yes and no among others is more often a list of tasks than an arm.
    return measured or grid.has("resolved", "score", "passes") or len(_wide(grid)) > (len(grid.header) > 2)


def trial_rows(found: Grid, default_arm: str) -> Found:
    """Each row's `_at` names its place. Its attempt is None where the table gives none."""
    grid = trimmed(found)
    if wide := _wide(grid):
        grid = _row_per_trial(grid, wide)
    columns = {"_at": list(map(grid.at, range(len(grid.lines))))} | _values(grid)
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    _name_trials(grid, rows, default_arm)
    _check_scores(grid, rows)
    add_outcomes(grid, rows)
    _check_spelling(grid, rows)
    if not grid.is_our_export:
        _convert_tokens(grid, rows)
    _to_seconds(grid, rows)
    if grid.has("passes") and grid.has("runs", "failures") and not grid.has("resolved"):
        rows = _runs(grid, rows)
    if rows and all(row.get("resolved") is None for row in rows):
        grid.notes.append(f"{grid.place} gives no verdicts: {why_no_verdicts(grid, rows)}.")
    return rows, grid.notes


def _wide(grid: Grid) -> _Wide:
    """Nothing if the table has a row for each trial already."""
    if grid.has("resolved", "score", "passes"):
        return {}
    labelled = [c for c in grid.columns if not (c.field or c.name in _NO_ARMS or _PROPERTY.match(c.name))]
    # Beside `control`, a column named `treatment` is one arm, and not the list of arms.
    if (arms := grid.fields.get("arm")) and _kind(arms) and any(map(_kind, labelled)):
        keys = (grid.fields[key].cells for key in ("task", "attempt") if grid.has(key))
        if len(set(zip(*keys, strict=True))) == len(grid.lines):
            labelled, arms = [column for column in grid.columns if column in (arms, *labelled)], None
    found: _Wide = {}
    for column in labelled:
        label, measure = _split(column.heading, grid.header) or (column.heading, _kind(column))
        numbered = None if grid.has("attempt") else _ATTEMPT.fullmatch(label[:200])
        series = _Series(numbered[1] or None, int(numbered[2])) if numbered else _Series(label, None)
        if measure and not (series.arm and arms):
            found.setdefault(series, {})[measure] = column
    found = {series: own for series, own in found.items() if _verdicts(own)}
    return found if any(column.filled for own in found.values() for column in _verdicts(own)) else {}


def _verdicts(own: dict[str, Column]) -> list[Column]:
    judging = (column for name, column in own.items() if field_of(name) in ("resolved", "score"))
    return list(filter(_kind, judging))


def _kind(column: Column) -> str | None:
    """Half is enough, so that a stray word is refused by its row and does not hide a whole arm."""
    others = [cell for cell in column.filled if flag(cell) is None]
    scores = sum(0 <= min(readings(cell).values(), default=-1) <= 1 for cell in others)
    return None if 2 * (len(others) - scores) > len(column.filled) else "score" if scores else "resolved"


def _split(name: str, header: list[str]) -> tuple[str, str] | None:
    """The series and the measure of "patch cost" or "cost_patch"."""
    halves = [(name[: gap.start()], name[gap.end() :]) for gap in _GAP.finditer(name[:200])]
    for label, measure in halves:
        if label and field_of(measure) not in _NO_MEASURES:
            return label, snake(measure)
    for measure, label in reversed(halves):
        repeated = sum(other.startswith(measure) for other in header) > 1
        if label and repeated and field_of(measure) in _LEADING_MEASURES:
            return label, snake(measure)
    return None


def _row_per_trial(grid: Grid, wide: _Wide) -> Grid:
    # Beside an arm with scores, an arm with only 0 and 1 has scores too.
    if any("score" in own and "resolved" not in own for own in wide.values()):
        for own in wide.values():
            if "resolved" in own and "score" not in own and all(map(readings, own["resolved"].filled)):
                own["score"] = own.pop("resolved")
    taken = {column for own in wide.values() for column in own.values()}
    measures = list(dict.fromkeys(name for own in wide.values() for name in own))
    shared = [column for column in grid.columns if column not in taken and column.heading not in measures]
    keys = [key for key in _Series._fields if any(getattr(series, key) is not None for series in wide)]
    check_shape(grid.place, len(grid.lines) * len(wide), len(shared) + len(measures))
    lines: list[Line] = []
    for (arm, attempt), own in wide.items():
        named = [arm if key == "arm" else 1 if attempt is None else attempt for key in keys]
        for index, (number, _) in enumerate(grid.lines):
            measured = (own[name].stored[index] if name in own else None for name in measures)
            lines.append((number, [*(column.stored[index] for column in shared), *named, *measured]))
    if "attempt" in keys:
        grid.note("columns that end in a number, such as run 1, are read as attempts.")
    if others := [column.heading for column in shared if column.heading and not column.field]:
        grid.note(f"these columns hold no verdicts, so they are not arms: {', '.join(others)}.")
    return replace(grid, header=[*(column.heading for column in shared), *keys, *measures], lines=lines)


def _values(grid: Grid) -> dict[str, list[Any]]:
    known = {field: at for field, at in grid.fields.items() if field in _TYPES and field not in _OUTCOMES}
    numeric = (column for field, column in known.items() if _TYPES[field] in (COUNT, NUMBER))
    marks = cells.proven_marks(cell for column in numeric for cell in column.stored)
    values = {field: _typed(column, field, marks) for field, column in known.items()}
    used = {*known.values(), *map(grid.fields.get, _OUTCOMES)}
    for column in grid.columns:
        if column not in used and (name := column.name) and not name.startswith("unnamed_"):
            while (name in _TYPES and name not in _ONLY_IN_TALLIES) or name in values:
                name += "_reported"
            values[name] = _extra(column, marks)
    return values


def _typed(column: Column, field: str, marks: set[str]) -> list[Any]:
    kind, notes = _TYPES[field], column.grid.notes
    if kind == TEXT:
        exact, pairs = column.grid.is_our_export, zip(column.stored, column.cells, strict=True)
        return [(stored if exact and isinstance(stored, str) else cell) or None for stored, cell in pairs]
    if kind in (FLAG, TIME):
        values: list[Any] = column.flags if kind == FLAG else cells.moments(column.cells)
        odd = [at for at, cell in enumerate(column.cells) if values[at] is None and not is_blank(cell)]
        if odd and kind == FLAG:
            raise UserError(column.fault(odd[0], "is neither true nor false"))
        if odd:
            cause = f"is no clear date, so {len(odd)} times are left missing"
            notes.append(column.fault(odd[0], f"{cause}. Write them like 2026-01-31 12:00"))
        return values
    for index, cell in enumerate(column.cells if field == "cost_usd" else ()):
        if cells.OTHER_CURRENCY.search(cell):
            notes.append(column.fault(index, "is not in US dollars, so cost is left missing"))
            return [None] * len(column.cells)
    return _numbers(column, marks, whole=kind == COUNT, signed=field == "score")


def _numbers(column: Column, marks: set[str], *, whole: bool, signed: bool) -> list[Any]:
    marks, values = cells.proven_marks(column.stored) or marks, []
    for index, cell in enumerate(column.stored):
        try:
            value = cells.number(cell, marks, whole=whole, trust_points=column.grid.trust_points)
        except ValueError as cause:
            raise UserError(column.fault(index, str(cause))) from None
        if value is not None and value < 0 and not signed:
            raise UserError(column.fault(index, "is negative. Leave the cell empty where it is unknown"))
        values.append(value)
    return values


def _extra(column: Column, marks: set[str]) -> list[Any]:
    """A column that we do not know: numbers if every cell is one and none looks like an id, else text."""
    if not any(cell[:1] == "0" and cell[1:2].isdigit() for cell in column.cells):
        with suppress(UserError):
            return _numbers(column, marks, whole=False, signed=True)
    if all(cell.lower() in ("true", "false", "") for cell in column.cells):
        return column.flags
    return [cell or None for cell in column.cells]


def _name_trials(grid: Grid, rows: list[Row], default_arm: str) -> None:
    at = grid.fields
    present = [column for column in ("agent", "model") if any(row.get(column) for row in rows)]
    varying = [column for column in present if len({row[column] for row in rows}) > 1]
    varying += [] if "arm" in at else [column for column in _ARM_LIKE if _tells_apart(rows, column)]
    for row in rows:
        if "task" not in at:
            row["task"], row["_no_task"] = PureWindowsPath(row.get("file") or "").stem or None, True
        if "arm" not in at:
            parts = [row[column] for column in varying or present]
            row["arm"] = None if None in parts else " ".join(parts) or default_arm
            row["_no_arm"] = not parts
        for key in ("task", "arm", "attempt") if "attempt" in at else ("task", "arm"):
            if row[key] is None:
                raise UserError(f"{row['_at']} has no {key}. Fill it in, or remove the row.")
    weak = [column.heading for column in grid.columns if column.name in _WEAK_TASK_NAMES]
    if len(weak) > 1 and (taken := at["task"].heading) in weak:
        fix = "Head the right one `task`."
        grid.notes.append(f"{grid.place} has {' and '.join(weak)}, and {taken} was taken as the task. {fix}")


def _tells_apart(rows: list[Row], column: str) -> bool:
    """Whether it holds names, which differ between rows that would otherwise be the same trial."""
    if not all(isinstance(row.get(column), str) for row in rows):
        return False
    trials = {tuple(map(row.get, ("task", "attempt", "agent", "model", column))) for row in rows}
    return len(trials) > len({trial[:-1] for trial in trials})


def _check_scores(grid: Grid, rows: list[Row]) -> None:
    if odd := [index for index, row in enumerate(rows) if not 0 <= (row.get("score") or 0) <= 1]:
        error = grid.fields["score"].fault(odd[0], "is not from 0 to 1")
        if "resolved" not in grid.fields:
            raise UserError(f"{error} Divide by the highest possible score, or write a % sign.")
        grid.notes.append(f"{error} The column is kept as score_reported.")
        for row in rows:
            row["score_reported"] = row.pop("score")


def _check_spelling(grid: Grid, rows: list[Row]) -> None:
    for key in ("task", "arm"):
        seen: dict[str, str] = {}
        for name in dict.fromkeys(row[key] for row in rows):
            if (other := seen.setdefault(cells.word(name), name)) != name:
                place = next(row["_at"] for row in rows if row[key] == name)
                fix = "If they are the same, spell them alike."
                grid.notes.append(f"{place}: {key} {name!r} is kept apart from {other!r}. {fix}")
                break


def _convert_tokens(grid: Grid, rows: list[Row]) -> None:
    """To our counts, in which input is uncached and output includes reasoning."""
    if grid.has("prompt_tokens") and not grid.has("input_tokens"):
        _split_input(grid, rows, "prompt_tokens", True)
    elif grid.has("cached_tokens") and not grid.has("cache_read_tokens"):
        _split_input(grid, rows, "input_tokens", _includes(rows, "input_tokens", "cached_tokens"))
    if grid.has("reasoning_tokens") and grid.has("output_tokens"):
        _add_reasoning(grid, rows)
    # tokens_in with no cache column is what OpenCode's harnesses write, and it leaves out most of the input.
    partial = grid.name_of("input_tokens") == "tokens_in"
    for row in rows:
        row.pop("cached_tokens", None)
        row.pop("prompt_tokens", None)
        if row.get("total_tokens") is None and not (partial and row.get("cache_read_tokens") is None):
            row["total_tokens"] = total_tokens(row)


def _split_input(grid: Grid, rows: list[Row], field: str, includes: bool | None) -> None:
    for index, row in enumerate(rows):
        row["input_tokens"] = row.get(field)
        cached = row.setdefault("cache_read_tokens", row.get("cached_tokens"))
        if includes and row["input_tokens"] is not None:
            row["input_tokens"] -= (cached or 0) + (row.get("cache_write_tokens") or 0)
            if row["input_tokens"] < 0:
                cause = "is less than the cached tokens that it includes"
                raise UserError(grid.fields[field].fault(index, cause))
    if includes is None:
        fix = "Rename it prompt_tokens if it does, or else rename the cached column cache_read_tokens"
        _set_aside(grid, rows, "input_tokens", "cached tokens", fix)


def _set_aside(grid: Grid, rows: list[Row], field: str, part: str, fix: str) -> None:
    for row in rows:
        row[f"{field}_reported"], row[field] = row[field], None
    doubt = f"does not show whether {field} includes {part}"
    grid.notes.append(f"{grid.place} {doubt}, so it is kept as {field}_reported. {fix}.")


def _includes(rows: list[Row], whole: str, part: str) -> bool | None:
    """Whether one column counts the other's tokens too. None if the numbers cannot tell."""
    telling = [row for row in rows if row.get(part) and row.get(whole) is not None]
    if not telling or any(row[part] > row[whole] for row in telling):
        return False
    totals = (row for row in telling if row.get("total_tokens"))
    if not (gaps := [(row["total_tokens"] - (total_tokens(row) or 0), row) for row in totals]):
        return None
    if all(gap == 0 for gap, _ in gaps):
        return True
    return False if all(gap - row[part] in (0, row.get("reasoning_tokens")) for gap, row in gaps) else None


def _add_reasoning(grid: Grid, rows: list[Row]) -> None:
    named = grid.name_of("output_tokens")
    # opencode-stack-bench copies OpenCode's counts, which keep the two apart.
    apart = named == "tokens_out" and grid.name_of("reasoning_tokens") == "tokens_reasoning"
    includes = False if apart else _includes(rows, "output_tokens", "reasoning_tokens")
    defined = named == "completion_tokens" or (named == "output_tokens" and not grid.has("cached_tokens"))
    if includes is None and not defined:
        _set_aside(grid, rows, "output_tokens", "reasoning", "Rename it completion_tokens if it does")
    elif includes is False and any(row["reasoning_tokens"] for row in rows):
        for row in rows:
            if row["output_tokens"] is not None:
                row["output_tokens"] += row["reasoning_tokens"] or 0
        grid.note("its output tokens left out reasoning, which is now added.")


def total_tokens(row: Row) -> int | None:
    if row.get("input_tokens") is None or row.get("output_tokens") is None:
        return None
    return sum(row.get(f"{kind}_tokens") or 0 for kind in ("input", "cache_read", "cache_write", "output"))


def _to_seconds(grid: Grid, rows: list[Row]) -> None:
    for row in rows:
        millis, minutes = row.pop("wall_ms", None), row.pop("wall_min", None)
        if row.get("wall_s") is None:
            row["wall_s"] = millis / 1000 if millis is not None else minutes and minutes * 60
    if (unitless := grid.fields.get("wall_unitless")) and not grid.has("wall_s", "wall_ms", "wall_min"):
        grid.note(f"{unitless.heading} has no unit, so wall_s is missing. Add _s or _ms to its name.")


def _runs(grid: Grid, tallies: list[Row]) -> list[Row]:
    """A trial for each run that the rows count."""
    for tally in tallies:
        passes, failures, errors = (tally.get(count) or 0 for count in ("passes", "failures", "errors"))
        if (runs := tally.setdefault("runs", passes + failures + errors)) is None:
            raise UserError(f"{tally['_at']} has no number of runs. Fill it in, or remove the row.")
        if passes > runs:
            raise UserError(f"{tally['_at']} has {passes} passes in {runs} runs. Correct the counts.")
        # More than the runs that did not pass are errors of another kind, such as those of tools.
        tally["errors"] = errors if errors <= runs - passes - failures else 0
    check_shape(grid.place, sum(tally["runs"] for tally in tallies), len(grid.header))
    caveat = ", so figures by attempt or wave mean nothing."
    if max((t["passes"] or 0 for t in tallies), default=0) == 1 and len({t["runs"] for t in tallies}) > 1:
        caveat = ". They seem to have stopped at the first pass, so a plain mean of `resolved` is biased."
    grid.notes.append(
        f"{grid.place} counts runs and passes. Each run became a trial, with a row's passes last{caveat}"
    )
    if errors := sum(tally["errors"] for tally in tallies):
        grid.note(f"{errors} runs that {grid.fields['errors'].heading} counts are not scored.")
    return [_run(tally, number) for tally in tallies for number in range(1, tally["runs"] + 1)]


def _run(tally: Row, number: int) -> Row:
    # An amount may be the runs' sum or their mean; either way it is not one run's.
    row = {
        f"{name}_reported" if name.endswith(_AMOUNTS) else name: value
        for name, value in tally.items()
        if name not in ("runs", "passes", "failures", "errors", "attempt") and value is not None
    }
    resolved = None if tally["passes"] is None else number > tally["runs"] - tally["passes"]
    if number <= tally["errors"]:
        row["status"] = "infra_error"
    return settle(row | {"resolved": resolved, "attempt_in_row": number})
