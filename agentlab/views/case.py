"""A case study: what one trial did, what the grader found, and how a passing trial differs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from agentlab.core.diffs import touched
from agentlab.forensics import table
from agentlab.forensics.finding import Detector
from agentlab.forensics.progress import progress_of
from agentlab.tables.results import Results
from agentlab.views.arms import fragment, note
from agentlab.views.choice import choose_cases, logged_outcomes, named_trials, strongest_first
from agentlab.views.figure import Figure
from agentlab.views.html import Fragment
from agentlab.views.progress import changes_of, progress_chart, progress_note
from agentlab.views.timeline import timeline_chart
from agentlab.views.trace import Trace, Trial, chain_of, key_moments, name_of, narrowed, rows_of, view_call

Detectors = Iterable[Detector | str] | None
CHART = "<!-- chart -->"  # where the template leaves room for one
NO_FAILURE = {
    "passed": ("Every graded trial with a log passed", "Name a task to see one"),
    "not graded": ("No trial is graded yet", "Evaluate the run, or give `verdicts`"),
    "excluded": ("Every trial was excluded", "Fix the cause and run again"),
}


def passing_peer(trials: pd.DataFrame, trial: Trial) -> Trial | None:
    """From the arm that did best on the task, and the same attempt if that passed."""
    same_task = trials[trials["task"] == trial["task"]]
    peers = same_task.assign(
        rate=same_task.groupby("arm")["passed"].transform("mean"),
        other_arm=same_task["arm"] != trial["arm"],
        same_attempt=same_task["attempt"] == trial["attempt"],
    )
    peers = peers[(peers["outcome"] == "passed") & peers["logged"]]
    if trial["outcome"] == "passed" or peers.empty:
        return None
    best = peers.sort_values(["other_arm", "rate", "same_attempt"], ascending=False, kind="stable")
    return dict(best.head(1).to_dict("records")[0])


@dataclass(frozen=True, repr=False)
class CaseStudy(Fragment):
    """A notebook shows the charts as outputs of their own, so that JupyterLab and GitHub both draw them."""

    charts: tuple[Figure, ...] = ()
    timeline: Figure | None = None  # the chart whose marks are the transcript's calls

    @property
    def parts(self) -> list[Fragment | Figure]:
        first, *rest = self.html.split(CHART)
        parts: list[Fragment | Figure] = [Fragment(first, self.text)]
        for chart, html in zip(self.charts, rest, strict=True):
            parts += [chart, Fragment(html, "")]
        return parts

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self.parts)  # type: ignore[no-untyped-call]


def case_study(
    results: Results,
    task: str | None = None,
    arm: str | None = None,
    attempt: int | None = None,
    *,
    detectors: Detectors = None,
) -> CaseStudy:
    """The trial that is named. What is left open is chosen: the failure with the strongest evidence.

    The hidden tests are shown step by step once `lab.progress` has graded the steps.
    """
    trials = logged_outcomes(results)
    named = named_trials(trials, task, arm, attempt)
    peers = trials["task"].isin(named["task"]) & (trials["outcome"] == "passed")
    shown = trials[peers | trials.index.isin(named.index)]
    found = table.findings(results if named is trials else narrowed(results, shown), detectors)
    if chosen := choose_cases(results, named, trials, found, 1):
        return tell(results, trials, chosen[0], found)
    return CaseStudy(**vars(note(results, why_no_case(trials))))


def tell(
    results: Results,
    trials: pd.DataFrame,
    trial: Trial,
    found: pd.DataFrame,
    *,
    rates: pd.DataFrame | None = None,
    pages: dict[tuple[str, str, int], str] | None = None,
) -> CaseStudy:
    """`found` holds the findings of the trial and of its `passing_peer`.

    On a site, `rates` says how common each pattern is, and `pages` where other trials' cases are.
    """
    trace, findings = Trace.read(results, trial), strongest_first(found, trial)
    passing = passing_peer(trials, trial)
    peer = Trace.read(results, passing) if passing else None
    peer_findings = rows_of(found, passing).to_dict("records") if passing else []
    entry = results.manifest.tasks.get(trial["task"]) if results.manifest else None
    reference, tests = entry.reference_files if entry else [], rows_of(results.tests, trial)
    unpassed = tests[tests["status"] != "passed"].astype(object).fillna("").to_dict("records")
    graded = progress_of(results, trial)
    changes = changes_of(graded, trace) if graded and graded.is_shown else []
    steps = enumerate(trace.trajectory.steps, 1)  # numbered as in the tables and the findings
    told = fragment(
        results,
        "case.html",
        f"{name_of(trial)}: {trial['outcome']}.",
        changes=changes,
        total_tests=len(graded.tests) if graded else 0,
        progress_note=progress_note(graded),
        trial=trial,
        trace=trace,
        peer=peer,
        title=entry.title if entry else "",
        pages=pages,
        siblings=trials[trials["task"] == trial["task"]].sort_values("attempt").to_dict("records"),
        findings=findings,
        rates={} if rates is None else rates.set_index("pattern").to_dict("index"),
        chain=chain_of(trace, findings),
        peer_findings=peer_findings,
        peer_chain=chain_of(peer, peer_findings) if peer else [],
        story=key_moments(trace, findings),
        peer_story=key_moments(peer, peer_findings) if peer else None,
        steps=[(n, step, list(map(view_call, step.calls))) for n, step in steps],
        tests=tests,
        failing=sorted(unpassed, key=lambda test: test["status"] == "skipped"),
        test_output=results.test_output(trial["arm"], trial["task"], trial["attempt"]),
        reference=reference,
        missed=_missed(reference, trace),
    )
    timeline = timeline_chart(results, trace, findings, beside=peer)
    charts = [progress_chart(results, trace, graded, changes), timeline] if graded and changes else [timeline]
    charts += [timeline_chart(results, peer, peer_findings, beside=trace)] if peer else []
    return CaseStudy(told.html, told.text, tuple(charts), timeline)


def _missed(reference: list[str], trace: Trace) -> dict[str, Any] | None:
    """The reference's files that the patch leaves alone, each with the agent's use of it. None with no patch."""
    if trace.patch is None:
        return None
    changed = set(touched(trace.patch.encode(errors="replace")))
    uses = {use.path: use for use in trace.files}
    return {path: uses.get(path) for path in reference if path not in changed}


def why_no_case(trials: pd.DataFrame) -> str:
    outcomes = set(trials.loc[trials["logged"], "outcome"])
    if len(trials) and not outcomes:
        return "No case study: no trial has a log."
    for outcome, (reason, advice) in NO_FAILURE.items():
        if outcome in outcomes:
            return f"{reason}, so there is no failure to study. {advice}."
    return "There are no trials yet."
