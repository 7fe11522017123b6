"""What forks showed: for each recorded trial, how its forks ended with the change and without."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.records import CONTROL, SCORED, Forks, Manifest
from agentlab.core.run_folder import FORKS, MANIFEST, RunFolder
from agentlab.core.words import counted, number
from agentlab.tables.results import Results, load_run
from agentlab.views.arms import arm_colours, render_for
from agentlab.views.findings import findings
from agentlab.views.html import Fragment

MOST_ROWS = 30
MOST_REASONS = 5


def fork_section(results: Results) -> Fragment | None:
    """Of a run of forks, or of those in a run's forks/ folder. None if there are none."""
    if results.manifest is None:
        return None
    runs, notes = [results] * bool(results.manifest.forks), []
    for path in sorted((results.path / FORKS).glob(f"*/{MANIFEST}")):
        try:
            runs.append(load_run(RunFolder(path.parent)))
        except UserError as error:
            notes.append(f"Left out {FORKS}/{path.parent.name}: {error}")
    shown = [
        _show(run, run.manifest, run.manifest.forks)
        for run in runs
        if run.manifest and run.manifest.forks and len(run.trials)
    ]
    if not (shown or notes):
        return None
    lines = [line for one in shown for line in (*one["sentences"], *one["notes"])]
    return Fragment(render_for(results, "forks.html", shown=shown, notes=notes), "\n".join([*lines, *notes]))


def _show(results: Results, manifest: Manifest, forks: Forks) -> dict[str, Any]:
    """One run of forks."""
    trials = results.trials
    arms = sorted(trials["arm"].unique(), key=lambda arm: arm != CONTROL)
    rows = [_row(results, group, arms) for _, group in trials.groupby("fork_of")]
    return {
        "title": f"Forked at {forks.where}",
        "changes": {arm: manifest.arms[arm].description or forks.changes.get(arm, "") for arm in arms},
        "sentences": findings(results, None, None).sentences,
        "arms": arms,
        "colours": arm_colours(results),
        "rows": sorted(rows, key=lambda row: -row["gap"])[:MOST_ROWS],
        "notes": list(_notes(trials, forks, len(rows))),
    }


def _row(results: Results, forks: pd.DataFrame, arms: list[str]) -> dict[str, Any]:
    """The edits are the control's, which are proved to be the trial's."""
    task, step = forks["task"].iloc[0], int(forks["fork_step"].iloc[0])
    graded = forks[forks["status"].isin(SCORED)].dropna(subset="resolved")
    passes = {arm: graded.loc[graded["arm"] == arm, "resolved"].tolist() for arm in arms}
    rates = [sum(passed) / len(passed) for passed in passes.values() if passed]
    edits = results.edits.merge(graded.loc[graded["arm"] == CONTROL, ["task", "arm", "attempt"]].head(1))
    loose = edits[(edits["step"] == step) & edits["match"].isin(["non_exact"])]
    return {
        "task": task,
        "attempt": forks["fork_of"].iloc[0].rpartition("/")[2],
        "step": step,
        "loose": loose[["path", "matcher", "broke_syntax"]].to_dict("records"),
        "passes": passes,
        "gap": max(rates) - min(rates) if rates else 0,
    }


def _notes(trials: pd.DataFrame, forks: Forks, rows: int) -> Iterator[str]:
    if rows > MOST_ROWS:
        yield f"The {MOST_ROWS} largest gaps of {rows} are shown."
    live, replayed = (trials[column].sum() for column in ("total_tokens", "replayed_tokens"))
    cost = f" and {number(dollars)} USD" if (dollars := trials["cost_usd"].sum()) else ""
    yield f"The live steps took {counted(live, 'token')}{cost}. Another {replayed:,} were replayed, at no cost."
    if left := sum(forks.events.values()) - len(forks.points) if forks.at else 0:
        yield f"{counted(left, 'more trial')} had the event, and could not be forked."
    if len(diverged := trials[trials["status"].isin(["invalid"])]):
        reasons = (diverged["fork_of"] + " " + diverged["reason"]).unique()[:MOST_REASONS]
        yield f"Not scored: {counted(len(diverged), 'fork')}. {'; '.join(reasons)}."
