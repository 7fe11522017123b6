"""Write results in the formats that other tools read."""

import hashlib
import json
import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from agentlab.core.errors import UserError, choices
from agentlab.core.files import write_atomically
from agentlab.core.records import SCORED
from agentlab.core.trajectory import Json, Step, ToolCall, Trajectory, Usage
from agentlab.tables.results import Results
from agentlab.tables.schema import COLUMNS, moment
from agentlab.tables.sheets.cells import escape

_SYNTHETIC = "Synthetic: the model was a script. This is no evidence about models."
_ABOUT = ("task", "arm", "attempt", "synthetic", "status", "grade", "resolved", "score", "wall_s")
_SUFFIXES = {".csv": "csv", ".parquet": "parquet", ".jsonl": "swebench"}  # .json could be atif or pro
_FORMATS = {"atif": ".json", "csv": ".csv", "parquet": ".parquet", "swebench": ".jsonl", "pro": ".json"}
_FILE_SUFFIXES = {*_SUFFIXES, ".json", ".tsv", ".xlsx", ".gz"}


@dataclass(frozen=True)
class _Target:
    path: Path
    one_file: bool
    source: Path  # what the results were loaded from

    def expect(self, count: int, each: str) -> None:
        if self.one_file and count > 1:
            raise UserError(
                f"{self.path} is one file, but there are {count}, one for each {each}. Name a folder."
            )

    def write(self, name: str, content: str | bytes) -> None:
        path = self.path if self.one_file else self.path / name
        if path.resolve() == self.source.resolve():
            raise UserError(f"{path} is the file that the results came from. Export to another place.")
        try:
            write_atomically(path, content)
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}. Export to another place.") from None


def export(results: Results, out: str | Path, format: str | None = None) -> Path:
    """Write `results` as atif, csv, parquet, swebench or pro, and return `out`.

    `out` is a folder, or one file if it has a file's suffix. .csv, .parquet and .jsonl imply their formats.
    """
    if not isinstance(results, Results):
        raise UserError(f"Expected what lab.load returns, and got {type(results).__name__}.")
    path = Path(out).expanduser()
    suffix = path.suffix.lower() if path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir() else None
    if not (name := format.lower() if format else _SUFFIXES.get(suffix or "")):
        raise UserError(f"{path} does not tell which format to write. Name one of: {', '.join(_FORMATS)}.")
    if name not in _FORMATS:
        raise UserError(f"Unknown format {name!r}. {choices(name, _FORMATS)}")
    if suffix not in (None, _FORMATS[name]) and (name, suffix) != ("swebench", ".json"):
        fix = f"Name a folder, or a file ending in {_FORMATS[name]}."
        raise UserError(f"The format {name} cannot go in {path}. {fix}")
    target = _Target(path, one_file=suffix is not None, source=results.path)
    if name == "atif":
        _write_atif(results, target)
    elif name in ("swebench", "pro"):
        for label, patches in _patches(results, target).items():
            target.write(label + _FORMATS[name], _predictions(name, label, patches, suffix))
    else:
        for label in ["trials"] if suffix else COLUMNS:
            table = getattr(results, label)
            target.write(f"{label}.{name}", _csv(table) if name == "csv" else table.to_parquet(index=False))
    return path


def _csv(table: pd.DataFrame) -> bytes:
    safe = pd.DataFrame({escape(str(heading)): _inert(column) for heading, column in table.items()})
    # Excel needs the byte order mark to read UTF-8.
    return safe.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig", "replace")


def _inert(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if is_numeric_dtype(column) or is_datetime64_any_dtype(column):
        return column
    return column.astype(object).map(lambda cell: escape(cell) if isinstance(cell, str) else cell)


def _predictions(format: str, label: str, patches: dict[str, str], suffix: str | None) -> str:
    if format == "pro":
        rows = [{"instance_id": task, "patch": patch, "prefix": label} for task, patch in patches.items()]
    else:  # the grader names its log folders after the model, and would reuse one attempt's report for the next
        rows = [{"instance_id": t, "model_name_or_path": label, "model_patch": p} for t, p in patches.items()]
    lines = [json.dumps(rows, indent=2)] if format == "pro" or suffix == ".json" else map(json.dumps, rows)
    return "".join(f"{line}\n" for line in lines)


def _patches(results: Results, target: _Target) -> dict[str, dict[str, str]]:
    """By arm and attempt, each task's patch. An unscored trial is left out, or it would become a failure."""
    trials = results.trials
    scored = trials[trials["status"].isna() | trials["status"].isin(SCORED)]
    names = file_names(trials["arm"])
    synthetic = trials["synthetic"].fillna(False).any()
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for task, arm, attempt in scored[["task", "arm", "attempt"]].itertuples(index=False):
        if (patch := results.patch(arm, task, attempt)) is not None:
            files[f"{'synthetic.' if synthetic else ''}{names[arm]}.attempt-{attempt}"][task] = patch
    if not files:
        raise UserError(
            f"No scored trial in {results.path} has a patch, so there are no predictions to write."
        )
    target.expect(len(files), "arm and attempt")
    if left := len(trials) - sum(map(len, files.values())):
        warnings.warn(
            f"Left out {left} of {len(trials)} trials, which are not scored or hold no patch.", stacklevel=3
        )
    if garbled := [task for patches in files.values() for task in patches if "\ufffd" in patches[task]]:
        warnings.warn(
            f"{len(garbled)} patches, such as that of {garbled[0]}, held bytes that are not UTF-8. JSON cannot "
            "carry those, so the patches may not apply.",
            stacklevel=3,
        )
    return files


def _write_atif(results: Results, target: _Target) -> None:
    trials = results.trials
    target.expect(len(trials), "trial")
    arms, tasks, written = file_names(trials["arm"]), file_names(trials["task"]), 0
    for trial in trials.to_dict("records"):
        arm, task, attempt = trial["arm"], trial["task"], trial["attempt"]
        try:
            trajectory = results.trajectory(arm, task, attempt)
        except UserError:
            if results.manifest:
                raise
            continue  # a row of a table, which has no log
        text = json.dumps(_portable(document(trajectory, trial)), indent=1, ensure_ascii=False)
        name = f"{arms[arm]}/{tasks[task]}/{attempt}/trajectory.json"
        target.write(name, f"{text}\n".encode(errors="replace"))  # strict parsers refuse lone surrogates
        written += 1
    if not written:
        raise UserError(
            f"No trial in {results.path} has a trajectory. A table of results exports as csv or parquet."
        )
    if written < len(trials):
        warnings.warn(
            f"Left out {len(trials) - written} of {len(trials)} trials, which have no log.", stacklevel=3
        )


def _portable(value: Any) -> Any:
    """A model's arguments can hold NaN, which Python would write and JSON forbids."""
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_portable, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def document(trajectory: Trajectory, trial: dict[Any, Any]) -> Json:
    steps = [] if trajectory.prompt is None else [{"source": "user", "message": trajectory.prompt}]
    steps += map(_step, trajectory.steps)
    steps = steps or [{"source": "system", "message": "No step was recorded."}]  # ATIF needs one
    agent = _known(
        name=trial.get("agent") or trajectory.agent or "unknown",
        version=trial.get("agent_version") or trajectory.agent_version or "unknown",
        model_name=trial.get("model") or trajectory.model,
    )
    totals = _metrics(trajectory.usage, trajectory.cost_usd, prefix="total_")
    totals |= _known(total_prompt_tokens=trajectory.prompt_tokens)
    ours = _known(
        **{name: trial.get(name) for name in _ABOUT},
        usage_complete=trajectory.complete,
        cache_unknown=trajectory.prompt_tokens is not None or None,
        uncounted=sorted(trajectory.unknown) or None,
    )
    return _known(
        schema_version="ATIF-v1.8",
        session_id=trajectory.session_id or f"{trial['arm']}/{trial['task']}/{trial['attempt']}",
        agent=agent,
        steps=[{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        notes=_SYNTHETIC if trial["synthetic"] else None,
        final_metrics={**totals, "total_steps": len(steps)},
        extra={"agentlab": ours},
    )


def _step(step: Step) -> Json:
    calls = [
        {"tool_call_id": c.call_id, "function_name": c.tool, "arguments": c.arguments} for c in step.calls
    ]
    started_at = moment(step.started_at)
    results = [_result(call) for call in step.calls if call.output is not None or call.ok is not None]
    return _known(
        timestamp=started_at and started_at.isoformat(),
        source="agent",
        message=step.text,
        reasoning_content=step.reasoning or None,
        tool_calls=calls or None,
        observation={"results": results} if results else None,
        metrics=_metrics(step.usage, step.cost_usd) or None,
        extra=None if step.purpose == "main" else {"purpose": step.purpose},
    )


def _result(call: ToolCall) -> Json:
    outcome = _known(is_error=None if call.ok is None else not call.ok, exit_code=call.exit_code)
    return _known(source_call_id=call.call_id, content=call.output, extra=outcome or None)


def _known(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _metrics(usage: Usage, cost_usd: float | None, prefix: str = "") -> Json:
    """ATIF's prompt tokens include cache reads and writes. It has no field for writes or for reasoning."""
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    counts = _known(
        prompt_tokens=None if usage.input_tokens is None else usage.input_tokens + cached,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cost_usd=cost_usd,
    )
    extra = _known(
        cache_creation_input_tokens=usage.cache_write_tokens, reasoning_tokens=usage.reasoning_tokens
    )
    prefixed = [{f"{prefix}{name}": count for name, count in part.items()} for part in (counts, extra)]
    return _known(**prefixed[0], extra=prefixed[1] or None)


def file_names(names: Iterable[str]) -> dict[str, str]:
    """A name that had to change gains a hash, so that no two meet, even on a disk that ignores case."""
    found = {name: re.sub(r"[^A-Za-z0-9._-]+", "_", name)[:150].strip(".-") for name in set(names)}
    folded = Counter(name.lower() for name in found)
    for name, safe in found.items():
        if safe != name or not safe or folded[name.lower()] > 1:
            found[name] = f"{safe or 'x'}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
    return found
