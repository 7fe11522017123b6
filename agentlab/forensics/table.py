"""`lab.findings` and `lab.pattern_rates`: what the detectors find, joined afterwards with the verdicts."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.files import write_atomically
from agentlab.core.history import cache_of
from agentlab.core.records import FAILING
from agentlab.core.run_folder import RunFolder
from agentlab.forensics.checks import failure_lines
from agentlab.forensics.detectors import DETECTORS, detect
from agentlab.forensics.finding import Detector, FailingTest, Finding, link
from agentlab.forensics.progress import progress_of
from agentlab.stats.intervals import ALPHA, Estimate, holm, paired_test, rate_interval
from agentlab.stats.repositories import repositories_of, repository_names
from agentlab.stats.trials import METRICS, checked, is_synthetic, values
from agentlab.tables.batches import in_batches
from agentlab.tables.results import (
    Key,
    Record,
    Results,
    kept,
    keys_of,
    record_of,
    stamps_of,
    trajectories,
    transcribed,
    undamaged,
    without_syntax,
)
from agentlab.tables.schema import KEY, Row, columns, typed

Found = dict[Key, list[Finding]]

_FINDING_COLUMNS = (
    columns(text="task arm", count="attempt")
    | columns(text="pattern", count="first_step last_step")
    | columns(text="summary")
    | dict.fromkeys(("evidence", "files", "symbols", "numbers"), "object")
    | columns(flag="resolved", text="failing_test shared")
    | columns(count="broke_step", text="broken_test")
    | columns(flag="synthetic")
)

_RATE = ("trials", "rate", "low", "high")
_RATE_COLUMNS = [
    *("pattern", "tasks", *_RATE),
    *(f"{outcome}_{name}" for outcome in ("passed", "failed") for name in _RATE),
    *("paired_tasks", "diff", "diff_low", "diff_high", "p"),
]


def findings(results: Results, detectors: Iterable[Detector | str] | None = None) -> pd.DataFrame:
    """A row for each finding. `detectors` lists your own functions, and built-in ones by their pattern's name.

    In a failed trial, `failing_test` is a test that shares a symbol or file with the finding, and `shared` names it.
    Once `lab.progress` has graded it, `broke_step` is the finding's step at which `broken_test` broke for good.
    """
    trials = undamaged(transcribed(results))
    if detectors is None:
        found = _stored(results, keys_of(trials))
    else:  # a user's detector may keep state, and sees all that the audit tells
        chosen = _chosen(detectors)
        detected = (detect(trajectory, chosen) for _, trajectory in trajectories(results, trials))
        found = dict(zip(keys_of(trials), detected, strict=True))
    return typed(_FINDING_COLUMNS, _rows(results, trials, found))


def _chosen(detectors: Iterable[Detector | str]) -> tuple[Detector, ...]:
    built_in = {detector.__name__: detector for detector in DETECTORS}
    listed = [detectors] if isinstance(detectors, str) or callable(detectors) else list(detectors)
    for one in listed:
        if not callable(one) and str(one) not in built_in:
            raise UserError(
                f"There is no detector {one!r}. Pass a function, or one of: {', '.join(built_in)}."
            )
    return tuple(one if callable(one) else built_in[one] for one in listed)


@kept
def _stored(results: Results, keys: list[Key]) -> Found:
    """Kept by each trial's stamp, so that only new and changed trials are read."""
    path, stamps, found = results.path / "tables" / "findings.json", stamps_of(results, keys), Found()
    with contextlib.suppress(OSError, ValueError, TypeError):
        stored = json.loads(path.read_bytes()) if stamps else {}
        found = {
            key: [Finding(**one) for one in stored[stamp]] for key, stamp in stamps.items() if stamp in stored
        }
    unread = [(key, without_syntax(record_of(results, key))) for key in keys if key not in found]
    for part in in_batches("Looking for findings", _detect_in, unread):
        found |= part
    if unread and stamps:
        with contextlib.suppress(OSError):  # a read-only run folder still works
            write_atomically(path, json.dumps({stamps[key]: found[key] for key in stamps}, default=vars))
    return found


def _detect_in(trials: Sequence[tuple[Key, Record]]) -> Found:
    return {key: detect(record.trajectory()) for key, record in trials}


def _rows(results: Results, trials: pd.DataFrame, found: Found) -> Iterator[Row]:
    failing, about = failing_tests(results), trials[[*KEY, "resolved", "synthetic"]].to_dict("records")
    for key, trial in zip(keys_of(trials), about, strict=True):
        failed = bool(found[key]) and not pd.isna(trial["resolved"]) and not trial["resolved"]
        tests = (failing.get(key) or _from_output(results, key)) if failed else []
        cached = failed and cache_of(RunFolder(results.path), trial["task"]).is_dir()
        graded = progress_of(results, trial) if cached else None
        exact = [one for one in graded.breaks if one.first == one.step] if graded else []
        for finding in found[key]:
            row: dict[Any, Any] = vars(finding) | trial | {"numbers": dict(finding.numbers)}
            if tests and (linked := link(finding, tests)):
                row["failing_test"], row["shared"] = linked
            if within := [one for one in exact if finding.first_step <= one.step <= finding.last_step]:
                row |= {"broke_step": within[0].step, "broken_test": within[0].tests[0]}
            yield row


def failing_tests(results: Results) -> dict[Key, list[FailingTest]]:
    tests = results.tests[results.tests["status"].isin(FAILING)]
    texts = (tests[column].fillna("").tolist() for column in ("name", "file", "message"))
    failing = defaultdict(list)
    for key, name, file, message in zip(keys_of(tests), *texts, strict=True):
        failing[key].append(FailingTest(name, file, message))
    return failing


def _from_output(results: Results, key: Key) -> list[FailingTest]:
    """Where the grader names no test, as after an import error, its lines of failure stand in."""
    lines = failure_lines(record_of(results, key).test_output() or "")
    return [FailingTest(line, message=line) for line in lines[:100]]


_all_findings = findings  # `pattern_rates` has a parameter of that name


def pattern_rates(
    results: Results, findings: pd.DataFrame | None = None, by: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """A row for each pattern in `findings`, and for each group if `by` names columns of the trials, such as "arm".

    A rate is the share of a task's trials that show the pattern, averaged over tasks. `diff` is the rate in failed
    trials less that in passed ones, over the tasks that have both, so that a hard task is not taken for a cause.
    """
    groups = [by] if isinstance(by, str) else list(by or ())
    trials = checked(undamaged(transcribed(results)), groups)
    found = _all_findings(results) if findings is None else findings
    if not isinstance(found, pd.DataFrame) or not {*KEY, "pattern"} <= set(found):
        raise UserError("`findings` needs the columns task, arm, attempt and pattern, as lab.findings gives.")
    scored = trials[trials["exclusion"] == ""]
    rates = pd.DataFrame(_rate_rows(scored, found, groups), columns=[*groups, *_RATE_COLUMNS])
    adjusted = holm(rates["p"].to_numpy(dtype=float))
    direction = np.where(rates["diff"] > 0, "more in failed", "more in passed")
    verdict = np.where(adjusted < ALPHA, direction, "inconclusive")
    return rates.assign(p_adjusted=adjusted, verdict=verdict, synthetic=is_synthetic(trials))


def _rate_rows(trials: pd.DataFrame, found: pd.DataFrame, groups: list[str]) -> Iterator[Row]:
    keys = pd.MultiIndex.from_frame(trials[KEY])
    for pattern, rows in found.groupby("pattern", observed=True):
        marked = trials.assign(shown=keys.isin(pd.MultiIndex.from_frame(rows[KEY])).astype(float))
        for names, group in marked.groupby(groups, dropna=False, sort=False) if groups else [((), marked)]:
            yield dict(zip(groups, names, strict=True)) | {"pattern": pattern} | _compared(group)


def _compared(trials: pd.DataFrame) -> Row:
    resolved, names = values(trials, METRICS["resolved"]), repository_names(trials)
    parts = {"": trials, "passed_": trials[resolved == 1], "failed_": trials[resolved == 0]}
    by_task = {prefix: part.groupby("task")["shown"].mean() for prefix, part in parts.items()}
    row: Row = {"tasks": len(by_task[""])}
    for prefix, rates in by_task.items():
        count = len(parts[prefix])
        estimate = rate_interval(rates.to_numpy(float), count, repositories_of(names, rates.index))
        row |= {prefix + name: value for name, value in zip(_RATE, (count, *estimate), strict=True)}
    failed, passed = by_task["failed_"].align(by_task["passed_"], join="inner")
    repos = repositories_of(names, failed.index)
    test = paired_test(failed.to_numpy(float), passed.to_numpy(float), is_rate=True, repos=repos)
    difference = Estimate(test.diff, test.low, test.high).columns("diff")
    return row | difference | {"paired_tasks": len(failed), "p": test.p}
