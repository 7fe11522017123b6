"""Put a table's verdicts on the trials that were read from logs."""

from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.records import SCORED
from agentlab.tables.schema import KEY, Row
from agentlab.tables.sheets.grid import Grid
from agentlab.tables.sheets.reading import as_frame, grid_rows, number_attempts, read_rows, recognises

_Matches = dict[int, Row]  # by the trial's position
_WHICH_ATTEMPT = "Some tasks were tried several times, and the verdicts do not say which attempt they judge."


def join(trials: pd.DataFrame, verdicts: pd.DataFrame | Path) -> tuple[pd.DataFrame, list[str]]:
    """The trials with their verdicts, in the same order and with the same index, and warnings.

    A trial that is matched by its log's file takes the table's task, arm and attempt.
    """
    if isinstance(verdicts, pd.DataFrame):
        table = verdicts.reset_index(allow_duplicates=True) if any(verdicts.index.names) else verdicts
        cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        grid = Grid(place := "The verdicts", list(map(str, table.columns)), list(enumerate(cells, 1)))
        rows, notes = grid_rows([grid], place, "verdicts")
        notes += number_attempts(rows)
    else:
        place, path = str(verdicts), Path(verdicts).expanduser()
        paths = sorted(filter(recognises, path.rglob("*"))) if path.is_dir() else [path]
        rows, notes = read_rows(paths, map(str, trials["task"]))
    logs: list[Row] = [{str(k): v for k, v in row.items()} for row in trials.to_dict("records")]
    by_file = _by_file(logs, rows)
    matches = by_file or _by_key(logs, rows, notes)
    if not matches:
        raise UserError(
            f"{place}: no row matches a trial. The table has {_examples(rows)}; the logs have {_examples(logs)}. "
            "Use the same tasks and arms, or add a column `file` that names each log."
        )
    joined = _with_verdicts(trials.reset_index(drop=True), matches, notes)
    if by_file:
        _rename(joined, logs, matches)
    if left := [log for index, log in enumerate(logs) if index not in matches]:
        notes.append(f"{place}: no verdict for {len(left)} of {len(logs)} trials, such as {_examples(left)}.")
    used = set(map(id, matches.values()))
    if spare := [row for row in rows if id(row) not in used]:
        count = f"{len(spare)} of {len(rows)}"
        notes.append(f"{place}: {count} rows match no log and are left out, such as {_examples(spare)}.")
    return joined.set_axis(trials.index), notes


def _parts(path: object) -> tuple[str, ...]:
    names = str(path).replace("\\", "/").removesuffix(".gz").split("/")
    return tuple(name for name in names if name not in ("", ".", ".."))


def _by_file(logs: list[Row], rows: list[Row]) -> _Matches:
    """Either path may be the end of the other, as the table and the logs are seldom named from one folder."""
    ending: dict[tuple[str, ...], list[int]] = defaultdict(list)
    whole: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, log in enumerate(logs):
        if isinstance(log.get("source"), str):
            whole[parts := _parts(log["source"])].append(index)
            for start in range(len(parts)):
                ending[parts[start:]].append(index)
    matches: _Matches = {}
    for row in rows:
        at, parts = row["_at"], _parts(row.get("file") or row.get("source") or "")
        tails = (parts[start:] for start in range(len(parts)))
        found = ending.get(parts) or next((whole[tail] for tail in tails if tail in whole), [])
        if len(found) > 1:
            raise UserError(f"{at}: {'/'.join(parts)} fits {len(found)} trials. Give more of its path.")
        if found and (first := matches.setdefault(found[0], row)) is not row:
            raise UserError(f"{at} and {first['_at']} both name {logs[found[0]]['source']}. Keep one.")
    return matches


def _by_key(logs: list[Row], rows: list[Row], notes: list[str]) -> _Matches:
    arms, named = {log["arm"] for log in logs}, {row["arm"] for row in rows}
    alone = len(arms) == len(named) == 1 and all(row.get("_no_arm") for row in rows)
    table = {(row["task"], next(iter(arms)) if alone else row["arm"], row["attempt"]): row for row in rows}
    in_logs = Counter((str(log["task"]), log["arm"]) for log in logs)
    in_table = Counter(key[:2] for key in table)
    matches, unsure = {}, 0
    for index, log in enumerate(logs):
        pair = str(log["task"]), log["arm"]
        if row := table.get((*pair, log["attempt"])):
            if row.get("_no_attempt") and max(in_logs[pair], in_table[pair]) > 1:
                unsure += 1
            else:
                matches[index] = row
    if unsure:
        notes.append(f"{_WHICH_ATTEMPT} Add a column `attempt` or `file`.")
        if not matches:
            raise UserError(notes[-1])
    return matches


def _with_verdicts(trials: pd.DataFrame, matches: _Matches, notes: list[str]) -> pd.DataFrame:
    """The table decides the verdict. In all else the logs come first, and the table fills their gaps."""
    table = as_frame(list(matches.values())).set_axis(list(matches)).reindex(trials.index)
    judged = table["grade"].isin(["graded", "grader_error"])
    unscored = table["status"].notna() & ~table["status"].isin(SCORED)
    decides = dict.fromkeys(["resolved", "score", "grade"], judged | unscored)
    decides["status"] = table["status"].notna() & (table["status"] != "completed").fillna(False)
    joined = trials.copy()
    for name in table.columns.difference([*KEY, "source", "file"], sort=False):
        if name not in trials or trials[name].isna().all():
            joined[name] = table[name]
        elif trials[name].dtype == table[name].dtype or name in decides:
            column = trials[name].astype(table[name].dtype)
            joined[name] = column.mask(column.isna() | decides.get(name, False), table[name])
    # One trial's token counts come from one source, or its parts would not add up.
    counted = trials.filter(like="_tokens").notna().any(axis=1)
    for name in table.filter(like="_tokens").columns.intersection(trials.columns):
        joined[name] = trials[name].astype(table[name].dtype).where(counted, table[name])
    # A log that only stops short says less than a table whose grader saw the result.
    overruled = (joined["status"] == "interrupted").fillna(False) & (table["grade"] == "graded").fillna(False)
    joined.loc[overruled, "status"] = "completed"
    excluded = joined["status"].notna() & ~joined["status"].isin(SCORED)
    joined.loc[excluded, ["resolved", "score"]] = None
    joined.loc[excluded, "grade"] = "pending"
    if count := int(overruled.sum()):
        notes.append(f"{count} trials have logs that stop short, but have verdicts, so they are scored.")
    if count := int((excluded & (table["grade"] == "graded")).sum()):
        notes.append(
            f"{count} trials have verdicts, but their logs show an infra error, so they are not scored."
        )
    return joined


def _rename(joined: pd.DataFrame, logs: list[Row], matches: _Matches) -> None:
    keys: dict[tuple[str, str, int], int] = {}
    for index in sorted(range(len(logs)), key=lambda index: index not in matches):
        row = matches.get(index, {})
        task, arm, attempt = (row[k] if row and not row.get(f"_no_{k}") else logs[index][k] for k in KEY)
        if row.get("_no_attempt") and not row.get("_no_task"):
            attempt = 1
        while keys.setdefault((task, arm, attempt), index) != index:
            attempt += 1
    joined[KEY] = pd.DataFrame(list(keys), list(keys.values()), KEY).astype(joined.dtypes[KEY])


def _examples(rows: list[Row]) -> str:
    return ", ".join(f"{row['arm']}/{row['task']}/{row['attempt']}" for row in rows[:3]) or "none"
