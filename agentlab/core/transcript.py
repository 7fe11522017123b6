"""The trajectory of one of our own trials, and the numbers that sum up any trial."""

import difflib
import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from operator import eq
from typing import Any, Generic, NamedTuple, TypeVar

from agentlab.core.calls import closest_path, error_code, new_call, requested_edits
from agentlab.core.diffs import plain_sections, sections
from agentlab.core.files import whole_lines
from agentlab.core.records import EditRecord, FileRecord, RequestedCall, RequestRecord, ToolResult
from agentlab.core.run_folder import BLOBS, EDITS, EVENTS, PROMPT, STATUS, TrialFolder
from agentlab.core.trajectory import Edit, Json, Step, ToolCall, Trajectory, Usage, make_relative

_CODEX_HEADER = re.compile(r"(?:Chunk ID|Exit code|Wall time):.{0,400}?^Output:", re.S | re.M)
_CONTEXT = 3
_HUNK_START = re.compile(r"^@@ -(\d+)(\S*) \+(\d+)", re.M)
_EXIT = re.compile(r"(?:Exit code:?|Process exited with code) (-?\d{1,9})")
_CODEX_REFUSAL = re.compile(r"unsupported (custom tool )?call|failed to parse|\w+ (verification )?failed[: ]")

# Fills in how an edit matched, given its file before and after (None where there is none) and its tool's record.
Audit = Callable[[ToolCall, Edit, bytes | None, bytes | None, bool], None]


class CallOutcome(NamedTuple):
    call_id: str
    ok: bool
    output: str | None
    exit_code: int | None


_Item = TypeVar("_Item", EditRecord, ToolResult, CallOutcome)


def read_trial(
    folder: TrialFolder,
    requests: list[RequestRecord] | None = None,
    *,
    audit: Audit | None = None,
    damaged: Collection[str] = (),
    diffs: bool = True,
) -> Trajectory:
    """From the gateway's records, so with every agent's subagents and side requests, and true token counts.

    Without an `audit`, edits have their diffs but neither whole files nor a match, which is quicker. The files that
    `damaged` names are not read. Without `diffs`, which no table holds, it is quicker still.
    """
    requests = folder.requests() if requests is None else requests
    calls = _Calls(folder, requests, audit, damaged, diffs)
    steps = [calls.step(request) for request in requests if request.reply is not None]
    billable = (r for r in requests if r.reply or r.http_status == 200 or r.abandoned)
    unreported = sum(request.usage.total_tokens is None for request in billable)
    prompt, status = folder / PROMPT, None if STATUS in damaged else folder.status()
    trajectory = Trajectory(
        format="agentlab",
        steps=steps,
        prompt=prompt.read_text("utf-8", "replace") if prompt.exists() and PROMPT not in damaged else None,
        model=next((r.served_model for r in requests if r.purpose == "main" and r.served_model), None),
        usage=Usage.sum(request.usage for request in requests),
        cost_usd=total_cost(requests),
        complete=not unreported,
        warnings=[f"{unreported} requests ended without usage, so totals are lower bounds"]
        if unreported
        else [],
        workspace=status.workspace if status else None,
        status=status.status if status and status.status != "invalid" else None,
    )
    make_relative(trajectory)
    return trajectory


class _Calls:
    """Joins what the model asked for with what came of it."""

    def __init__(
        self,
        folder: TrialFolder,
        requests: list[RequestRecord],
        audit: Audit | None,
        damaged: Collection[str],
        diffs: bool,
    ) -> None:
        records = [] if EDITS in damaged else folder.edits()
        self._folder, self._audit, self._damaged, self._diffs = folder, audit, damaged, diffs
        self._edit_tools = {record.tool for record in records}
        self._records = _ByCall(records)
        self._results = _ByCall(result for request in requests for result in request.results)
        events = () if EVENTS in damaged else whole_lines(folder / EVENTS)
        self._outcomes = _ByCall(_outcomes_in_events(events))

    def step(self, request: RequestRecord) -> Step:
        assert request.reply is not None
        calls = [call for requested in request.reply.calls for call in self._with_inner(requested)]
        broken = request.error is not None  # the provider cut it short: its tokens count, but it is no step
        return Step(
            text=request.reply.text,
            reasoning=request.reply.reasoning,
            calls=[call for call in calls if not broken or call.ok is not None],
            usage=request.usage,
            cost_usd=request.cost_usd,
            started_at=request.started_at,
            purpose="auxiliary" if broken else request.purpose,
            todos=next((call.todos for call in reversed(calls) if call.todos is not None and call.ok), None),
        )

    def _with_inner(self, requested: RequestedCall) -> list[ToolCall]:
        """One script of Codex's code mode may apply several patches."""
        calls = [self._call(requested)]
        while requested.tool == "exec" and (record := self._records.peek(requested.call_id)):
            inner = RequestedCall(call_id=record.call_id, tool=record.tool, arguments=record.arguments)
            calls.append(self._call(inner))
        return calls

    def _call(self, requested: RequestedCall) -> ToolCall:
        call = new_call(requested.call_id, requested.tool, requested.arguments)
        if requested.tool in self._edit_tools:  # an arm may give a tool any name
            call.kind, call.edits = "edit", requested_edits(requested.arguments)
        elif (record := self._records.peek(call.call_id)) and record.tool in (call.command or ""):
            # Codex takes `apply_patch <<EOF` in the shell for a call of its patch tool.
            call.arguments = call.arguments | record.arguments
            call.kind, call.edits = "edit", requested_edits(record.arguments)
        outcome, result = self._outcomes.take(call.call_id), self._results.take(call.call_id)
        if outcome := outcome or (_outcome_in_result(requested.tool, result) if result else None):
            call.ok, call.output, call.exit_code = outcome.ok, outcome.output, outcome.exit_code
        if result:
            call.output = result.text
            if call.ok is None and result.is_error is not None:
                call.ok = not result.is_error
        if call.kind == "edit":
            self._add_edits(call)
        return call

    def _add_edits(self, call: ToolCall) -> None:
        record = self._records.take(call.call_id)
        if record and record.ok is not None:
            call.ok, call.output = record.ok, call.output or record.message
        call.hidden, error = bool(record and record.hidden), None
        if call.ok is False:
            error = (record and record.error) or error_code(call.output or "")
        if record and record.files:
            call.edits = _per_file(call.edits, [file.path for file in record.files])
        for edit in call.edits:
            edit.ok, edit.error = call.ok, error
        for edit, file in zip(call.edits, record.files if record else (), strict=False):
            self._describe(call, edit, file, native=bool(record and record.native))

    def _describe(self, call: ToolCall, edit: Edit, file: FileRecord, *, native: bool) -> None:
        lost = any(f"{BLOBS}/{name}" in self._damaged for name in (file.before, file.after))
        before = self._folder.blob(file.before) if file.before and not lost else None
        after = self._folder.blob(file.after) if file.after and call.ok and not lost else None
        if call.ok:
            edit.matcher, edit.broke_syntax = file.matcher, file.broke_syntax
            if self._diffs and not lost:  # else only what the tool itself recorded is left
                edit.diff = unified_diff(file.path, before or b"", after or b"")
        if self._audit:
            self._audit(call, edit, before, after, native)


class _ByCall(Generic[_Item]):
    """Hands out each item once, in order: some providers use the same call id in every reply."""

    def __init__(self, items: Iterable[_Item]) -> None:
        self._queues: defaultdict[str, deque[_Item]] = defaultdict(deque)
        for item in items:
            self._queues[item.call_id].append(item)

    def take(self, call_id: str) -> _Item | None:
        queue = self._queues.get(call_id)
        return queue.popleft() if queue else None

    def peek(self, call_id: str) -> _Item | None:
        queue = self._queues.get(call_id)
        return queue[0] if queue else None


def _outcomes_in_events(lines: Iterable[bytes]) -> Iterator[CallOutcome]:
    for line in lines:
        try:
            outcome = _outcome(json.loads(line))
        except (ValueError, KeyError, TypeError, AttributeError):
            continue
        yield outcome


def _outcome(event: Json) -> CallOutcome:
    if event["type"] == "agentlab.call":
        return CallOutcome(*(event[name] for name in CallOutcome._fields))
    part = event["part"]
    state = part["state"]
    # OpenCode reports a call to a tool that it lacks as a completed call to `invalid`.
    ok = state["status"] == "completed" and part["tool"] != "invalid"
    output = state.get("output", state.get("error"))
    metadata = state.get("metadata") or {}
    code = metadata.get("exit", (metadata.get("metadata") or {}).get("exit"))  # version 2 nests it
    return CallOutcome(part.get("callID") or part["id"], ok, output, code)


def _outcome_in_result(tool: str, result: ToolResult) -> CallOutcome | None:
    """What a result's own text tells. Codex's stream has no call ids, and Claude Code's no exit codes."""
    text = result.text
    if tool == "Bash" and result.is_error is not None:
        exited = _EXIT.match(text) if result.is_error else None
        code = int(exited[1]) if exited else None if result.is_error else 0
        return CallOutcome(result.call_id, code is not None, text, code)
    if _CODEX_REFUSAL.match(text):
        return CallOutcome(result.call_id, False, text, None)
    if tool in ("exec_command", "write_stdin", "shell_command") and (header := _CODEX_HEADER.match(text)):
        exited = _EXIT.search(header[0])
        return CallOutcome(result.call_id, True, text, int(exited[1]) if exited else None)
    return None


def _per_file(requested: list[Edit], paths: list[str]) -> list[Edit]:
    """An edit for each file that the call really addressed, with what the model asked of it."""
    if len(requested) == len(paths) == 1:
        return [replace(requested[0], path=paths[0])]
    asked = {closest_path(edit.path or "", paths): edit for edit in requested}
    return [replace(asked.get(path) or Edit(path, None), path=path) for path in paths]


def unified_diff(path: str, before: bytes, after: bytes) -> str:
    old, new = (
        b"\n".join(lines).decode("utf-8", "replace").split("\n") if lines else []
        for lines in (before.splitlines(), after.splitlines())
    )
    # difflib takes time for every line that it is given, so it gets only those near a change.
    head = max(_alike(old, new) - _CONTEXT, 0)
    old, new = old[head:], new[head:]
    tail = max(_alike(old[_CONTEXT:][::-1], new[_CONTEXT:][::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    diff = "\n".join(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", n=_CONTEXT, lineterm=""))
    return _HUNK_START.sub(lambda at: f"@@ -{int(at[1]) + head}{at[2]} +{int(at[3]) + head}", diff)


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines they begin with in common."""
    return sum(takewhile(bool, map(eq, old, new)))


def trajectory_metrics(trajectory: Trajectory) -> dict[str, Any]:
    calls = trajectory.calls
    edits = [call for call in calls if call.kind == "edit"]
    metrics = {
        "steps": sum(step.purpose != "auxiliary" for step in trajectory.steps),
        "tool_calls": len(calls),
        "edit_calls": len(edits),
        "edit_errors": sum(call.ok is False for call in edits),
        **token_columns(trajectory.usage),
        "cost_usd": trajectory.cost_usd,
        "usage_complete": trajectory.complete,
    }
    if trajectory.format == "agentlab":
        metrics["hidden_edit_calls"] = sum(call.hidden for call in edits)
    elif edits and all(call.ok is None for call in edits):
        metrics["edit_errors"] = None
    if trajectory.prompt_tokens is not None and trajectory.usage.output_tokens is not None:
        metrics["total_tokens"] = trajectory.prompt_tokens + trajectory.usage.output_tokens
    return metrics | dict.fromkeys(trajectory.unknown)


def token_columns(usage: Usage) -> dict[str, int | None]:
    return {kind: getattr(usage, kind) for kind in (*Usage.__slots__, "total_tokens")}


def patch_metrics(patch: bytes | None) -> dict[str, int | None]:
    if patch is None:
        return dict.fromkeys(("files_changed", "lines_added", "lines_removed"))
    parts = sections(patch)
    files = len({part.text.partition(b"\n")[0] for part in parts})  # a change of type has two
    if not parts:
        parts = plain_sections(patch)
        files = len(parts)
    return {
        "files_changed": files,
        "lines_added": sum(len(part.lines(b"+")) for part in parts),
        "lines_removed": sum(len(part.lines(b"-")) for part in parts),
    }


def total_cost(requests: list[RequestRecord]) -> float | None:
    return _total([request.cost_usd for request in requests], requests)


def total_billed(requests: list[RequestRecord]) -> float | None:
    return _total([request.billed for request in requests], requests)


def _total(costs: list[float | None], requests: list[RequestRecord]) -> float | None:
    """None if no cost is known, or some tokens have none: a part would pass for the whole."""
    known = [cost for cost in costs if cost is not None]
    unpriced = (cost is None and one.usage.total_tokens for cost, one in zip(costs, requests, strict=True))
    return sum(known) if known and not any(unpriced) else None
