"""Which trials become case studies: those with the strongest evidence, and no two with the same story."""

from collections import Counter

import pandas as pd

from agentlab.core.errors import UserError, choices
from agentlab.forensics.progress import progress_of
from agentlab.forensics.table import failing_tests
from agentlab.stats.sentences import Row
from agentlab.stats.trials import KEY
from agentlab.tables.results import Results, keys_of
from agentlab.views.arms import trial_outcomes
from agentlab.views.trace import Trial, rows_of

# Strongest first. An edit that did not do as it was told is a fact about the tool; the rest are habits.
_OF_THE_TOOL = ("wrong_block", "fuzzy_chain", "non_exact")
_EVIDENCE = (*_OF_THE_TOOL, "failing_check", "retry_loop", "unchecked_claim", "churn")
_FEWEST_CANDIDATES = 8


def logged_outcomes(results: Results) -> pd.DataFrame:
    """`trial_outcomes`, and whether each trial has a record to open."""
    trials = trial_outcomes(results)
    return trials.assign(logged=True if results.manifest else among(trials, results.steps))


def among(trials: pd.DataFrame, rows: pd.DataFrame) -> "pd.Series[bool]":
    keys = set(keys_of(rows[KEY].drop_duplicates()))
    return pd.Series([key in keys for key in keys_of(trials)], index=trials.index, dtype=bool)


def named_trials(
    trials: pd.DataFrame, task: str | None, arm: str | None, attempt: int | None
) -> pd.DataFrame:
    wanted = {"task": task, "arm": arm, "attempt": attempt}
    named = {column: str(value) for column, value in wanted.items() if value not in (None, "")}
    for column, value in named.items():
        known = trials[column].astype(str)
        if not (known == value).any():
            place = " and ".join(f"{name} {given!r}" for name, given in named.items())
            raise UserError(f"No trial has {place}: check the {column}. {choices(value, set(known))}")
        trials = trials[known == value]
    return trials


def strongest_first(found: pd.DataFrame, trial: Trial) -> list[Row]:
    """The trial's findings."""

    def strength(finding: Row) -> tuple[int, bool]:
        pattern, unlinked = finding["pattern"], not isinstance(finding["failing_test"], str)
        return _EVIDENCE.index(pattern) if pattern in _EVIDENCE else len(_EVIDENCE), unlinked

    return sorted(rows_of(found, trial).to_dict("records"), key=strength)


def choose_cases(
    results: Results, named: pd.DataFrame, trials: pd.DataFrame, found: pd.DataFrame, most: int
) -> list[Trial]:
    """Of the shortlist, first those where a test broke at a non-exact edit, then those where one broke at all."""
    listed = shortlist(results, named, trials, found, most) if most else []
    return _varied(sorted(listed, key=lambda trial: -_proof(results, trial)), most) if listed[1:] else listed


def shortlist(
    results: Results, named: pd.DataFrame, trials: pd.DataFrame, found: pd.DataFrame, most: int
) -> list[Trial]:
    """The trials whose steps are worth grading. It does not depend on which have been graded.

    A trial that was asked for, or is the only one, is listed even if nothing went wrong in it.
    """
    if ranked := _ranked(results, named, trials, found):
        return _varied(ranked, max(most + 2, _FEWEST_CANDIDATES))
    if named is not trials:
        return list(named.sort_values("logged", ascending=False, kind="stable").head(1).to_dict("records"))
    return list(trials[trials["logged"]].to_dict("records")) if len(trials) == 1 else []


def _ranked(results: Results, named: pd.DataFrame, trials: pd.DataFrame, found: pd.DataFrame) -> list[Trial]:
    """Failures, wrong-block edits, and ungraded trials with a finding; the best of each story."""
    rates = trials.groupby(["task", "arm"])["passed"].mean()
    by_task = rates.groupby("task")
    gaps = pd.DataFrame({"gap": by_task.transform("max") - rates, "ease": by_task.transform("mean")})
    shown = {pattern: found[found["pattern"] == pattern] for pattern in _EVIDENCE}
    shown["non_exact"] = results.edits[results.edits["match"].isin(["non_exact"])]
    leads = {key: pattern for pattern in reversed(_EVIDENCE) for key in keys_of(shown[pattern])}
    failing = {key: frozenset(test.name for test in tests) for key, tests in failing_tests(results).items()}
    keys = keys_of(named)
    ranked = named.join(gaps, on=["task", "arm"]).assign(
        lead=[leads.get(key, "") for key in keys],
        failing=pd.Series([failing.get(key, frozenset()) for key in keys], named.index, dtype=object),
        failed=named["outcome"] == "failed",
        **{pattern: among(named, shown[pattern]) for pattern in _OF_THE_TOOL},
        linked=among(named, found.dropna(subset="failing_test")),
        noted=among(named, found),
        finished=named["status"].isin(["completed"]),
    )
    open_ended = ranked["noted"] & (ranked["outcome"] == "not graded")
    ranked = ranked[ranked["logged"] & (ranked["failed"] | ranked["wrong_block"] | open_ended)]
    order = ["failed", *_OF_THE_TOOL, "gap", "linked", "noted", "finished", "ease", "score"]
    best: dict[object, Trial] = {}
    for trial in ranked.sort_values(order, ascending=False, kind="stable").to_dict("records"):
        best.setdefault(_story(trial), trial)
    return list(best.values())


def _story(trial: Trial) -> object:
    """Where the same tests of a task fail, a difference of habits makes no other story."""
    lead = "loose" if trial["lead"] in _OF_THE_TOOL[1:] else trial["lead"]
    habit = trial["failing"] and trial["lead"] not in _OF_THE_TOOL
    return trial["task"], trial["outcome"], trial["finished"], trial["failing"], "" if habit else lead


def _varied(ranked: list[Trial], most: int) -> list[Trial]:
    """Each task has a turn before any has two, and within a round so has each kind of evidence."""
    left, chosen, tasks, leads = list(ranked), list[Trial](), Counter[str](), Counter[str]()
    while left and len(chosen) < most:
        turns = [(tasks[one["task"]], not one["failed"], leads[one["lead"]]) for one in left]
        chosen.append(trial := left.pop(turns.index(min(turns))))
        tasks[trial["task"]] += 1
        leads[trial["lead"]] += 1
    return chosen


def _proof(results: Results, trial: Trial) -> int:
    graded = progress_of(results, trial)
    steps = {one.step for one in graded.breaks if one.first == one.step} if graded else set()
    edits = rows_of(results.edits, trial)
    return bool(steps) + bool(steps & set(edits.loc[edits["match"].isin(["non_exact"]), "step"]))
