"""Read result files of any kind into one table of trials."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.core.errors import UserError
from agentlab.logs import values
from agentlab.tables.schema import COLUMNS, Row, frame
from agentlab.tables.sheets import files, harnesses
from agentlab.tables.sheets.cells import text
from agentlab.tables.sheets.grid import Found, Grid
from agentlab.tables.sheets.trials import holds_trials, trial_rows

# Rows that differ in one of these are separate runs, not copies.
_OCCASIONS = "experiment batch run run_id trial trial_id seed session_id file started_at"
_CONDITIONS = ("experiment", "batch", "run", "scenario", "model", "source")
_COUNTERS = ("trial", "run", "run_id", "seed", "iteration", "sample", "try", "run_index", "trial_index")


def read(paths: list[Path]) -> tuple[pd.DataFrame, list[str]]:
    """The files' trials, and warnings. Among several files, one that cannot be read is only a warning."""
    rows, notes = read_rows(paths)
    return as_frame(rows), notes


def recognises(path: Path) -> bool:
    """Whether the file holds results, by its content. Agent logs do not."""
    data = b""
    try:
        start = files.as_text(data := files.head(path) if path.is_file() else b"")
        if harnesses.kind_of(path, start.lstrip()):
            return True
        return any(map(holds_trials, files.samples(path, data, start)))
    except (OSError, ValueError, RecursionError):  # claim a workbook, so that reading it says what is wrong
        return data.startswith(files.ZIP) and (b"xl/" in data or path.suffix.lower() == ".xlsx")


def read_rows(paths: Sequence[Path], tasks: Iterable[str] = ()) -> Found:
    """`tasks` are those of the logs that the rows are for."""
    detailed = {harnesses.submission(path) / "results" for path in paths if path.name == harnesses.DETAILS}
    paths = [path for path in paths if path.name != "results.json" or path.absolute().parent not in detailed]
    rows: list[Row] = []
    notes: list[str] = []
    manifests: dict[Path, object] = {}  # OpenBench's, by folder
    for path in paths:
        try:
            found, said = _file_rows(path, paths, manifests)
        except UserError as error:
            if len(paths) == 1:
                raise
            found, said = [], [f"Left out a file: {error}"]
        rows += [{"source": str(path)} | row for row in found] if len(paths) > 1 else found
        notes += said
    if paths and not rows:
        raise UserError(" ".join([f"{paths[0]} holds no trials.", *notes[:3]]))
    for row in rows if manifests else ():
        folders = Path(row["source"]).parents if "suite" in row else ()
        if folder := next((folder for folder in folders if folder in manifests), None):
            row["agent_version"] = text(values.at(manifests[folder], "agents", row["arm"], "version")) or None
    rows, unlisted = harnesses.with_unlisted(rows, tasks)
    return rows, notes + unlisted + number_attempts(rows)


def _file_rows(path: Path, paths: Sequence[Path], manifests: dict[Path, object]) -> Found:
    content, arm = files.as_text(data := files.whole(path)), _arm_name(path, paths)
    if (kind := harnesses.kind_of(path, content[: files.HEAD].lstrip())) is None:
        return grid_rows(files.grids(str(path), data, content), path, arm)
    results = files.document(path, content)
    if kind == "manifest":
        manifests[path.parent] = results
        return [], []
    if kind == "pro":
        verdicts = Grid(str(path), ["task", "resolved"], list(enumerate(results.items(), 1)))
        return grid_rows([verdicts], path, arm)
    if kind == "openbench":
        return harnesses.suite_rows(path, results)
    if kind == "swebench":
        return harnesses.run_report(path, results, arm)
    rows_of = harnesses.detail_rows if kind == "details" else harnesses.result_rows
    return rows_of(path, results, _submission_name(path, paths) or arm)


def grid_rows(grids: list[Grid], place: object, arm: str) -> Found:
    if not (tables := [grid for grid in grids if holds_trials(grid)]):
        seen = f" Its columns are: {', '.join(grids[0].header[:20])}." if grids and grids[0].header else ""
        raise UserError(
            f"{place} is no table of results. It needs a header with a column `task`, and either a column "
            f"`resolved` or `score`, or a column of verdicts for each arm.{seen}"
        )
    parts = [trial_rows(grid, grid.sheet if grid.sheet and len(tables) > 1 else arm) for grid in tables]
    return [row for rows, _ in parts for row in rows], [note for _, notes in parts for note in notes]


def _arm_name(path: Path, paths: Sequence[Path]) -> str:
    """For a file that names no arm: its own name, or its folder's where the name tells no arms apart."""
    stem = Path(path.name.removesuffix(".gz")).stem
    shared = sum(other.name == path.name for other in paths) > 1
    if stem == "eval_results" or (shared and stem in ("results", "result", "report", "verdicts", "trials")):
        return path.absolute().parent.name or stem
    return stem


def _submission_name(path: Path, paths: Sequence[Path]) -> str | None:
    """One system may be submitted to several data sets under one name."""
    if path.name.removesuffix(".gz") not in ("results.json", harnesses.DETAILS):
        return None
    folder = harnesses.submission(path)
    twins = {other for other in map(harnesses.submission, paths) if other.name == folder.name}
    return f"{folder.parent.name}/{folder.name}" if len(twins) > 1 else folder.name


def as_frame(rows: list[Row]) -> pd.DataFrame:
    present = dict.fromkeys(name for row in rows for name in row)
    extras = [name for name in present if name not in COLUMNS["trials"] and not name.startswith("_")]
    columns = {name: _extra([row.get(name) for row in rows]) for name in extras}
    return pd.concat([frame("trials", rows), pd.DataFrame(columns)], axis=1)


def _extra(cells: list[Any]) -> "pd.Series[Any]":
    kinds = {type(cell) for cell in cells if cell is not None}
    if kinds and kinds <= {int, float}:
        numbers = pd.Series(cells, dtype="Float64")
        return numbers.astype("Int64") if (numbers.dropna() % 1 == 0).all() else numbers
    return pd.Series(cells, dtype=object).astype("boolean" if kinds == {bool} else "string")


def number_attempts(rows: list[Row]) -> list[str]:
    """Fill in `attempt`, and return what the user should know of it."""
    notes = []
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["task"], row["arm"]].append(row)
    if all(row.get("attempt") is None for row in rows) and (counter := _counter(list(groups.values()))):
        for row in rows:
            row["attempt"] = int(row[counter])
    if from_zero := {row["arm"] for row in rows if row.get("attempt") == 0}:
        notes.append("Attempts were counted from 0, and are now counted from 1.")
        for row in rows:
            if row["arm"] in from_zero and row.get("attempt") is not None:
                row["attempt"] += 1
    repeats_are_usual = 2 * sum(len(group) > 1 for group in groups.values()) > len(groups) > 1
    renumbered = [group for group in groups.values() if _number(group, repeats_are_usual)]
    repeated = (group for group in renumbered if group[0]["_at"] != group[-1]["_at"])
    if pooled := [group for group in repeated if not group[0].get("_no_task")]:
        notes.append(_pooling_note(pooled))
    return notes


def _counter(groups: list[list[Row]]) -> str | None:
    """A column that numbers the attempts in one table, though it names something else in another."""
    most = max(map(len, groups), default=0)
    small = {str(number) for number in range(most + 1)}
    for name in _COUNTERS if most > 1 else ():
        numbers = ({text(row.get(name)) for row in group} & small for group in groups)
        if all(len(found) == len(group) for found, group in zip(numbers, groups, strict=True)):
            return name
    return None


def _number(group: list[Row], repeats_are_usual: bool) -> bool:
    given = [row.get("attempt") for row in group]
    if None not in given and len(set(given)) == len(given):
        return False
    seen: dict[tuple[object, ...], Row] = {}
    for row in group:
        identity = [row.get(name) for name in ("attempt", "attempt_in_row", *_OCCASIONS.split())]
        if row.get("attempt") is None:
            identity.append(row.get("source"))
            if repeats_are_usual:  # then only a copy of the very same measurements gives a duplicate away
                measured = (row.get("wall_s"), row.get("total_tokens"), row.get("cost_usd"))
                identity.append(measured if all(measured) else row["_at"])
        if (first := seen.setdefault(tuple(identity), row)) is not row:
            raise UserError(
                f"{row['_at']}: duplicate trial of task {row['task']!r} in arm {row['arm']!r}, as in "
                f"{first['_at']}. Remove the copy, or give each repetition its own number in a column `attempt`."
            )
    for number, row in enumerate(group, 1):
        row["attempt"], row["_no_attempt"] = number, True
    return True


def _pooling_note(groups: list[list[Row]]) -> str:
    last = groups[0][-1]
    apart = [name for name in _CONDITIONS if any(len({row.get(name) for row in g}) > 1 for g in groups)]
    note = (
        f"{last['_at']} repeats task {last['task']!r} in arm {last['arm']!r} with no attempt number of its own. "
        f"Such repeats ({len(groups)} pairs of task and arm) are numbered as attempts, in order."
    )
    if apart:
        note += f" They differ in {', '.join(apart)}: if that changed the conditions, compare within one."
    return note
