"""The five tables: their columns and types, and the rows that a trajectory gives them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from agentlab.core.calls import path_in
from agentlab.core.trajectory import Trajectory
from agentlab.core.transcript import token_columns

TEXT, COUNT, NUMBER, FLAG, TIME = "string", "Int64", "Float64", "boolean", "datetime64[us, UTC]"
_BATCH = 20_000

Row = dict[str, Any]
_OF_EDIT = ("path", "ok", "error", "match", "matcher", "reindented", "wrong_block", "broke_syntax")


def columns(**names_by_type: str) -> dict[str, str]:
    types = {"text": TEXT, "count": COUNT, "number": NUMBER, "flag": FLAG, "time": TIME}
    return {name: types[kind] for kind, names in names_by_type.items() for name in names.split()}


_KEY = columns(text="task arm", count="attempt")
KEY = list(_KEY)
_TOKENS = columns(
    count="input_tokens cache_read_tokens cache_write_tokens output_tokens reasoning_tokens total_tokens",
    number="cost_usd",
)


COLUMNS: dict[str, dict[str, str]] = {
    "trials": columns(text="run")
    | _KEY
    | columns(text="agent model served_model", time="started_at", flag="synthetic")
    | columns(
        text="status grade", flag="resolved", number="score", count="steps tool_calls edit_calls edit_errors"
    )
    | _TOKENS
    | columns(number="wall_s", count="files_changed lines_added lines_removed")
    | columns(text="agent_version difficulty category language repo reason flags", flag="usage_complete")
    | columns(count="earlier_tries", number="earlier_cost_usd", text="source")
    | columns(count="hidden_edit_calls", text="statement damaged", number="billed_usd"),
    "steps": _KEY
    | columns(count="step", text="purpose", time="started_at")
    | columns(count="tool_calls")
    | _TOKENS,
    "tool_calls": _KEY
    | columns(count="step", text="call_id tool kind path", flag="ok")
    | columns(count="exit_code output_chars"),
    "edits": _KEY
    | columns(count="step", text="call_id tool path", flag="ok")
    | columns(text="error match matcher", flag="reindented wrong_block broke_syntax hidden"),
    "tests": _KEY | columns(text="name status file message"),
}


def frame(table: str, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """A table with all its columns in order, even when it has no rows."""
    return typed(COLUMNS[table], rows)


def typed(types: Mapping[str, str], rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    listed = list(rows)
    return pd.DataFrame(
        {name: _column([row.get(name) for row in listed], dtype) for name, dtype in types.items()}
    )


def _column(values: list[Any], dtype: str) -> "pd.Series[Any]":
    if dtype == TEXT:  # Arrow refuses the lone surrogates that stand for bytes which are not UTF-8
        values = [
            text if text is None or text.isascii() else text.encode(errors="replace").decode()
            for text in values
        ]
    return pd.Series(values, dtype=pd.api.types.pandas_dtype(dtype))


class Tables:
    """Collects rows, and packs them in batches: a row takes ten times the memory as a dict."""

    def __init__(self) -> None:
        self._rows: dict[str, list[Mapping[str, Any]]] = {name: [] for name in COLUMNS}
        self._packed: dict[str, list[pd.DataFrame]] = {name: [] for name in COLUMNS}

    def add(self, named_rows: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
        for name, row in named_rows:
            self._rows[name].append(row)
            if len(self._rows[name]) == _BATCH:
                self._packed[name].append(frame(name, self._rows[name]))
                self._rows[name].clear()

    def frames(self) -> dict[str, pd.DataFrame]:
        return {
            name: pd.concat([*self._packed[name], frame(name, rows)], ignore_index=True)
            for name, rows in self._rows.items()
        }


def trajectory_rows(trajectory: Trajectory, key: Mapping[str, Any]) -> Iterator[tuple[str, Row]]:
    """Pairs of a table's name and a row. Steps count from 1."""
    for number, step in enumerate(trajectory.steps, 1):
        row = {**key, "step": number, "purpose": step.purpose, "started_at": moment(step.started_at)}
        row |= {"tool_calls": len(step.calls), "cost_usd": step.cost_usd}
        yield "steps", row | token_columns(step.usage)
        for call in step.calls:
            where = {**key, "step": number, "call_id": call.call_id, "tool": call.tool}
            size = None if call.output is None else len(call.output)
            about = {"kind": call.kind, "path": call.path or path_in(call.arguments), "output_chars": size}
            yield "tool_calls", where | about | {"ok": call.ok, "exit_code": call.exit_code}
            for edit in call.edits:
                row = {name: getattr(edit, name) for name in _OF_EDIT}
                yield "edits", where | row | {"hidden": call.hidden}


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
