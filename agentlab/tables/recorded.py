"""A run folder's tables: built from its raw records, for the trials that are not in the cache as they stand."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import pandas as pd

from agentlab.audit.matches import audit_recorded
from agentlab.core.damage import CheckedTrial
from agentlab.core.files import write_atomically
from agentlab.core.records import ArmEntry, Manifest, TaskEntry, TrialStatus, Verdict
from agentlab.core.run_folder import EDITS, EVENTS, REQUESTS, STATUS, RunFolder, TrialFolder
from agentlab.core.trajectory import Trajectory
from agentlab.core.transcript import patch_metrics, total_billed, total_cost, trajectory_metrics
from agentlab.tables.batches import in_batches
from agentlab.tables.schema import COLUMNS, Row, Tables, trajectory_rows

Frames = dict[str, pd.DataFrame]
Stamps = dict[str, str]  # by <arm>/<task>/<attempt>, in the tables' order


def run_tables(run: RunFolder) -> Frames:
    manifest, trials = run.manifest(), run.counted_trials()
    stamps = trial_stamps(trials, manifest, run.path.name)
    cached, known = _read_cache(run.path / "tables")
    if cached and known == stamps:
        return cached
    changed = [
        (trial, manifest.arms[trial.arm], manifest.tasks[trial.task])
        for trial in trials
        if known.get(str(trial)) != stamps[str(trial)]
    ]
    work = partial(_tables_of, {"run": run.path.name, "synthetic": manifest.synthetic})
    parts = list(in_batches("Reading trials", work, changed)) or [work([])]
    tables = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in COLUMNS}
    kept = [name for name, stamp in stamps.items() if known.get(name) == stamp]
    if kept:
        tables = {name: _merged(cached[name], kept, table, list(stamps)) for name, table in tables.items()}
    _write_cache(run.path / "tables", tables, stamps)
    return tables


def _read_cache(folder: Path) -> tuple[Frames, Stamps]:
    try:
        text = (folder / "stamps.json").read_text("utf-8")
        tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in COLUMNS}
    except (OSError, ValueError):
        return {}, {}
    marks = {table.attrs.pop("fingerprint", None) for table in tables.values()}
    return (tables, json.loads(text)) if marks == {digest(text)} else ({}, {})


def _write_cache(folder: Path, tables: Frames, stamps: Stamps) -> None:
    """Every file is marked with the stamps it was written for, so files of two writers are never mixed."""
    text = json.dumps(stamps)
    with contextlib.suppress(OSError):  # a read-only run folder still opens
        for name, table in tables.items():
            marked = table.copy(deep=False)
            marked.attrs["fingerprint"] = digest(text)
            write_atomically(folder / f"{name}.parquet", marked.to_parquet(index=False))
        write_atomically(folder / "stamps.json", text)


def _tables_of(about: Row, trials: Sequence[tuple[TrialFolder, ArmEntry, TaskEntry]]) -> Frames:
    tables = Tables()
    for trial in trials:
        tables.add(_trial_rows(*trial, about))
    return tables.frames()


def _merged(old: pd.DataFrame, kept: list[str], new: pd.DataFrame, order: list[str]) -> pd.DataFrame:
    table = pd.concat([old[_trial_names(old).isin(kept)], new])
    places = pd.Index(order).get_indexer(pd.Index(_trial_names(table)))
    return table.take(places.argsort(kind="stable")).reset_index(drop=True)


def _trial_names(table: pd.DataFrame) -> "pd.Series[str]":
    return table["arm"] + "/" + table["task"] + "/" + table["attempt"].astype("string")


def trial_stamps(trials: list[TrialFolder], manifest: Manifest, run_name: str) -> Stamps:
    """Each covers all that its trial's rows are made from, and no more: a new arm or task leaves the others'."""
    shared = digest(repr([code_version(), run_name, manifest.synthetic]))
    arms = {name: digest(repr(arm)) for name, arm in manifest.arms.items()}
    tasks = {name: digest(repr(task)) for name, task in manifest.tasks.items()}
    stamps = {}
    for trial in trials:
        files = [sorted(_file_stamps(str(one.path))) for one in (trial, *trial.earlier_tries())]
        stamps[str(trial)] = digest(f"{shared}{arms[trial.arm]}{tasks[trial.task]}{files}")
    return stamps


def _file_stamps(folder: str) -> Iterator[tuple[str, int, int, int]]:
    """A copy can keep a file's size and time of modification over other bytes, but not its time of change."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:  # pathlib would double the time
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _file_stamps(entry.path)
            elif not entry.name.startswith("."):  # locks and drafts
                with contextlib.suppress(OSError):
                    stat = entry.stat()
                    yield entry.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@cache
def code_version() -> str:
    """Any change to the code that builds the tables must rebuild them, or a corrected number would stay wrong."""
    package = Path(__file__).parent.parent
    parts = ("core", "edits", "audit", "logs", "tables", "forensics")
    sources = (path for part in parts for path in sorted((package / part).rglob("*.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def _trial_rows(trial: TrialFolder, arm: ArmEntry, task: TaskEntry, about: Row) -> Iterator[tuple[str, Row]]:
    key = {"task": trial.task, "arm": trial.arm, "attempt": trial.attempt}
    checked = CheckedTrial(trial, audit_recorded, diffs=False)
    # Each file is checked as it is read, so the test output is read too.
    trajectory, patch, verdict, _ = checked.trajectory, checked.patch, checked.verdict, checked.test_output
    if verdict and verdict.tests_hash not in (None, task.tests_hash):
        verdict = None  # made by hidden tests that have since been replaced
    row = {
        **key,
        **about,
        "source": str(trial),
        "served_model": trajectory.model,
        **arm.model_dump(include={"agent", "agent_version", "model"}),
        **task.model_dump(include={"difficulty", "category", "language", "repo", "statement"}),
        **_outcome(checked.status, verdict),
        **trajectory_metrics(trajectory),
        "billed_usd": total_billed(checked.requests or []),
        **patch_metrics(patch),
        **_earlier_tries(checked),
    }
    if checked.damage:
        row |= _unknown(checked.damaged, row) | {"damaged": checked.damage}
        reasons = [row["reason"] if checked.status else None, f"damaged or lost: {checked.damage}"]
        row["reason"] = "; ".join(filter(None, reasons))
    yield "trials", row
    for table, detail in trajectory_rows(trajectory, key) if STATUS not in checked.damaged else ():
        if table == "tool_calls" and checked.damaged & {EDITS, EVENTS}:
            detail |= {"ok": None, "exit_code": None}  # those that are left would pass for all
        if table != "edits" or EDITS not in checked.damaged:
            yield table, detail
    for test in verdict.tests if verdict else ():
        yield "tests", {**key, **test.model_dump()}


def _outcome(status: TrialStatus | None, verdict: Verdict | None) -> Row:
    if status is None:
        return {"status": "interrupted", "grade": "pending", "reason": "still running, or killed"}
    row = status.model_dump(include={"status", "started_at", "wall_s"}) | {"grade": "pending"}
    if verdict:
        row |= verdict.model_dump(include={"grade", "resolved", "score"})
        row["flags"] = ",".join(verdict.flags) or None
    reasons = [record.reason for record in (status, verdict) if record and record.reason]
    return row | {"reason": "; ".join(reasons) or None}


def _earlier_tries(checked: CheckedTrial) -> Row:
    tries = [CheckedTrial(earlier) for earlier in checked.folder.earlier_tries()]
    if lost := {f"../{one.folder.path.name}/{REQUESTS}" for one in tries if one.requests is None}:
        checked.damaged |= lost
        return {"earlier_tries": len(tries), "earlier_cost_usd": None}
    requests = [request for earlier in tries for request in earlier.requests or ()]
    used = any(request.reply or request.usage.total_tokens or request.cost_usd for request in requests)
    return {"earlier_tries": len(tries), "earlier_cost_usd": total_cost(requests) if used else 0}


def _unknown(damaged: set[str], row: Row) -> Row:
    """The columns that come from these files. With no status, nothing says whether the trial counts."""
    counts = [*trajectory_metrics(Trajectory("agentlab")), "billed_usd"]
    columns = {
        STATUS: ["status", *counts, *patch_metrics(None)],
        REQUESTS: counts,
        EDITS: ["edit_calls", "edit_errors", "hidden_edit_calls"],
        EVENTS: ["edit_errors"],
    }
    lost: Row = dict.fromkeys(column for name in damaged for column in columns.get(name, ()))
    return lost | {"usage_complete": row["usage_complete"] and "usage_complete" not in lost}
