"""One trial as the views need it: its events, and the few edits, checks and claims that tell its story."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from agentlab.core.trajectory import Edit, ToolCall
from agentlab.core.words import number
from agentlab.forensics.checks import telling_lines
from agentlab.forensics.timeline import Event, Facts
from agentlab.stats.trials import KEY
from agentlab.tables.results import Record, Results, record_of, undamaged

Trial = Mapping[Any, Any]  # a row of `trial_outcomes`
ACCEPTED = {"edit_exact", "edit_non_exact", "edit_wrong_block", "edit_unknown", "write", "shell_edit"}
LOOSE = {"edit_non_exact", "edit_wrong_block"}
CHECKS = {"check_passed", "check_failed", "check_unknown"}
OPENERS = dict.fromkeys(("wrong_block", "fuzzy_chain"), LOOSE)  # by pattern, the events that may begin it
OPENERS |= {"failing_check": {"check_failed"}, "retry_loop": {"edit_error"}}
SUBJECT_KEYS = ("command", "cmd", "file", "filePath", "file_path", "pattern", "path", "description")
MOST_MOMENTS = 7
CHAIN = "local_success_chain"
LABELS = {
    "read": "read",
    "search": "search or other call",
    "edit_exact": "exact edit",
    "edit_non_exact": "non-exact edit",
    "edit_wrong_block": "wrong block",
    "edit_unknown": "edit, match unknown",
    "write": "write",
    "shell_edit": "shell edit",
    "edit_error": "refused edit",
    "error": "failed call",
    "check_passed": "check passed",
    "check_failed": "check failed",
    "check_unknown": "check, end unknown",
    "todo": "to-do list",
    "claim": "claim",
}
Findings = Sequence[Mapping[Any, Any]]


@dataclass(frozen=True)
class FileUse:
    path: str
    reads: int
    edits: int
    loose: int
    undecided: int
    refused: int

    @property
    def touches(self) -> int:
        return self.reads + self.edits + self.refused


class Trace(Facts):
    def __init__(self, trial: Trial, record: Record) -> None:
        super().__init__(record.trajectory())
        self.trial, self.patch = trial, record.patch()

    @classmethod
    def read(cls, results: Results, trial: Trial) -> "Trace":
        return cls(trial, record_of(results, (trial["task"], trial["arm"], int(trial["attempt"]))))

    def nth(self, event: Event) -> int | None:
        """Which of its step's calls it is, from 0."""
        calls = self.trajectory.steps[event.step - 1].calls
        return next((nth for nth, call in enumerate(calls) if call is event.call), None)

    def anchor(self, event: Event) -> str:
        """Its place in a page's transcript."""
        nth = self.nth(event)
        return f"step-{event.step}" if nth is None else f"step-{event.step}.{nth + 1}"

    def opening(self, finding: Mapping[Any, Any]) -> str:
        """The anchor of the call with which a finding begins."""
        kinds = OPENERS.get(finding["pattern"], ACCEPTED)
        about = [event for event in self.events if event.kind in kinds]
        event = _opener(about, finding)
        return self.anchor(event) if event else f"step-{finding['first_step']}"

    @cached_property
    def files(self) -> list[FileUse]:
        """Most touched first."""
        kinds: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for event in self.events:
            if event.path:
                kinds[event.path]["edit" if is_accepted(event) else event.kind] += 1
                kinds[event.path]["loose"] += event.kind in LOOSE
                kinds[event.path]["undecided"] += event.kind == "edit_unknown"
        uses = [
            FileUse(path, n["read"], n["edit"], n["loose"], n["undecided"], n["edit_error"])
            for path, n in kinds.items()
        ]
        return sorted((use for use in uses if use.touches), key=lambda use: (-use.touches, -use.edits))

    @property
    def summary(self) -> dict[str, str | None]:
        """None where the log does not tell."""
        kinds, trial = Counter[str](event.kind for event in self.events), self.trial
        undecided = f", {kinds['edit_unknown']} undecided" if kinds["edit_unknown"] else ""
        hidden = f", {kinds['check_unknown']} unknown" if kinds["check_unknown"] else ""
        counts = {
            "File reads": f"{kinds['read']:,}",
            "Edits accepted": f"{sum(map(is_accepted, self.events)):,}",
            "Non-exact edits": f"{sum(event.kind in LOOSE for event in self.events):,}{undecided}",
            "Edit calls refused": _shown(trial.get("edit_errors")),
            "Checks": f"{kinds['check_passed']} passed, {kinds['check_failed']} failed{hidden}",
        }
        whole = self.trajectory.steps and len(undamaged(pd.DataFrame([trial])))
        return {
            "Steps": _shown(trial.get("steps")),
            "Tool calls": _shown(trial.get("tool_calls")),
            **(counts if whole else dict.fromkeys(counts)),
            "Tokens": _shown(trial.get("total_tokens")),
            "Cost (USD)": None if pd.isna(trial.get("cost_usd")) else number(trial["cost_usd"]),
            "Seconds": _shown(trial.get("wall_s")),
        }


def is_accepted(event: Event) -> bool:
    return event.kind in ACCEPTED and (event.edit is None or bool(event.edit.ok))


def key_of(trial: Trial) -> tuple[str, str, int]:
    return trial["arm"], trial["task"], int(trial["attempt"])


def name_of(trial: Trial) -> str:
    return f"{trial['task']}, arm {trial['arm']}, attempt {trial['attempt']}"


def rows_of(table: pd.DataFrame, trial: Trial) -> pd.DataFrame:
    for column in KEY:
        table = table[table[column].isin([trial[column]])]
    return table


def narrowed(results: Results, trials: pd.DataFrame) -> Results:
    """Only these trials. It has no manifest, so nothing computed from it is cached as the whole run's."""
    keys = trials[KEY].astype(results.trials[KEY].dtypes.to_dict())
    tasks = keys["task"].unique()
    tables = {name: getattr(results, name) for name in ("trials", "steps", "tool_calls", "edits", "tests")}
    kept = {name: table[table["task"].isin(tasks)].merge(keys, on=KEY) for name, table in tables.items()}
    return replace(results, manifest=None, **kept)


def _shown(value: Any) -> str | None:
    return None if pd.isna(value) else f"{value:,.0f}"


@dataclass(frozen=True)
class CallView:
    tool: str
    subject: str
    note: str
    failed: bool
    misplaced: list[Edit]
    arguments: dict[str, str]
    diffs: list[str]
    output: str | None


def view_call(call: ToolCall) -> CallView:
    paths = dict.fromkeys(edit.path for edit in call.edits if edit.path)
    named = (str(call.arguments[key]) for key in SUBJECT_KEYS if call.arguments.get(key))
    return CallView(
        tool=call.tool,
        subject=", ".join(paths) or next(named, ""),
        note=_note(call),
        failed=call.ok is False or bool(call.exit_code) or any(edit.ok is False for edit in call.edits),
        misplaced=[edit for edit in call.edits if edit.wrong_block],
        arguments={
            name: value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
            for name, value in call.arguments.items()
        },
        diffs=[edit.diff for edit in call.edits if edit.diff and edit.ok],
        output=call.output,
    )


def _note(call: ToolCall) -> str:
    if errors := [edit.error for edit in call.edits if edit.error]:
        return errors[0]
    if call.exit_code:
        return f"exit {call.exit_code}"
    if call.ok is False:
        return "failed"
    if any(edit.wrong_block for edit in call.edits):
        return "wrong block"
    loose = [edit.matcher or "unknown rule" for edit in call.edits if edit.match == "non_exact"]
    return f"non-exact match: {loose[0]}" if loose else ""


@dataclass(frozen=True)
class Moment:
    event: Event
    skipped: int  # edits and checks left out just before it
    chained: bool

    @property
    def label(self) -> str:
        return LABELS[self.event.kind]

    @property
    def diff(self) -> str | None:
        """What changed. For a log with no diff, what the agent asked for."""
        edit = self.event.edit
        if edit is None or edit.ok is False:
            return None
        if edit.diff:
            return edit.diff
        sides = (("-", edit.old), ("+", edit.new))
        return "\n".join(sign + line for sign, text in sides for line in (text or "").splitlines())

    @property
    def output(self) -> str:
        """Why an edit was refused, or how a check ended."""
        text = (self.event.call.output or "") if self.event.call else ""
        if self.event.kind == "edit_error":
            return text
        passed = {"check_passed": True, "check_failed": False}.get(self.event.kind)
        return "\n".join(telling_lines(text, passed)) if self.event.kind in CHECKS else ""


def chain_of(trace: Trace, findings: Findings) -> list[int]:
    """The local-success chain's edits and claim, as places in `trace.events`. A step may hold other calls too."""
    if not (trace.claim and any(one["pattern"] == CHAIN for one in findings)):
        return []
    edits = {id(edit) for _, edit in trace.chain}
    return [at for at, event in enumerate(trace.events) if id(event.edit) in edits or event.kind == "claim"]


def key_moments(trace: Trace, findings: Findings) -> tuple[list[Moment], int]:
    """The moments in order, and how many were left out after the last."""
    events = [event for event in trace.events if event.kind in {*ACCEPTED, *CHECKS, "edit_error", "claim"}]
    chain = [trace.events[at] for at in chain_of(trace, findings)]
    last_check = next((event for event in reversed(events) if event.kind in CHECKS), None)
    openers = {id(_opener(chain if one["pattern"] == CHAIN else events, one)) for one in findings}
    chained = set(map(id, chain))
    ranks = [
        0 if event is last_check else _rank(event, findings, id(event) in openers, id(event) in chained)
        for event in events
    ]
    kept = sorted(sorted(range(len(events)), key=lambda at: (ranks[at], -at))[:MOST_MOMENTS])
    moments = [
        Moment(events[at], at - before - 1, id(events[at]) in chained)
        for before, at in zip([-1, *kept], kept, strict=False)
    ]
    return moments, len(events) - kept[-1] - 1 if kept else 0


def _opener(events: list[Event], finding: Mapping[Any, Any]) -> Event | None:
    """The call of the finding's first step that it is about."""
    step = [event for event in events if event.step == finding["first_step"]]
    return next(iter([event for event in step if event.path in finding["files"]] or step), None)


def _rank(event: Event, findings: Findings, opens_finding: bool, chained: bool) -> int:
    """Lower is more telling."""
    changed = f"{event.path} {event.edit.diff or event.edit.new}" if event.edit else ""
    reasons = [
        event.kind in ("edit_wrong_block", "claim"),
        event.kind == "edit_non_exact",
        opens_finding,
        bool(event.edit and event.edit.broke_syntax),
        any(isinstance(one["shared"], str) and one["shared"] in changed for one in findings),
        event.kind in ("check_failed", "edit_error"),
        chained,
        event.kind in ACCEPTED,
        True,
    ]
    return reasons.index(True)
