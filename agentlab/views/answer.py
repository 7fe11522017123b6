"""A report's first screen: what was asked, the one answer with its reason, and what to do next."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

from agentlab.core.records import Manifest
from agentlab.core.words import counted, number, with_and
from agentlab.stats.planning import smallest_design
from agentlab.stats.sentences import RELATIONS, Row, change, gap_text, margin_text
from agentlab.stats.trials import Metric, find_metric
from agentlab.tables.results import Results
from agentlab.views.arms import synthetic_label
from agentlab.views.findings import Findings
from agentlab.views.spending import next_designs

MOST_NAMED = 3
PLANNED_GAIN = 0.1


@dataclass(frozen=True)
class Answer:
    question: str
    headline: str
    reason: str
    next_step: str
    command: str | None


def answer(results: Results, found: Findings) -> Answer:
    metric = find_metric(found.metric, list(results.trials.columns))
    asked = results.manifest.settings.get("description") if results.manifest else None
    question = asked or f"Does any arm differ from {found.baseline or 'the others'} in {metric.label}?"
    rows = [row for row in found.comparison.to_dict("records") if row["tasks"]]
    rows.sort(key=lambda row: -row["diff"] if metric.higher_is_better else row["diff"])
    decided = [row for row in rows if row["verdict"] != "inconclusive"]
    if not rows:
        next_step, command = _how_to_compare(results, found)
        return Answer(question, "There is nothing to compare yet.", found.sentences[0], next_step, command)
    if decided:
        headline, reason = _verdicts(rows), _evidence(decided[0], metric) + _locally(rows)
    else:
        who = "No arm is" if len(rows) > 1 else f"{rows[0]['arm']} is not"
        headline, reason = f"{who} shown to be better or worse than {found.baseline}.", _why_not(rows, metric)
    if results.manifest and results.manifest.forks:  # their sentences say which test was made, and of what
        again = "Run the same fork command with more `--attempts`."
        next_step = "Read the cases below." if decided else again
        return Answer(question, headline, " ".join(found.sentences), next_step, None)
    return Answer(question, headline, reason, *_next_step(results, metric, decided=bool(decided)))


def _verdicts(rows: Sequence[Row]) -> str:
    sentences = [
        f"{_names(arms)} {'is' if len(arms) == 1 else 'are'} {words} {rows[0]['baseline']}."
        for verdict, words in RELATIONS.items()
        if (arms := [str(row["arm"]) for row in rows if row["verdict"] == verdict])
    ]
    if rest := [str(row["arm"]) for row in rows if row["verdict"] == "inconclusive"]:
        sentences.append(f"{_names(rest)} cannot be told from it.")
    return " ".join(sentences)


def _names(arms: Sequence[str]) -> str:
    return counted(len(arms), "arm") if len(arms) > MOST_NAMED else with_and(arms)


def _evidence(row: Row, metric: Metric) -> str:
    seen = f"the {metric.label} of {row['arm']} is {gap_text(row['diff'], metric)}"
    likely = f"between {change(row['low'], metric)} and {change(row['high'], metric)}"
    reason = f"On {counted(row['tasks'], 'task')}, {seen}. The true difference is likely {likely}"
    if row["verdict"] in ("equivalent", "no worse"):
        return f"{reason}, so it loses less than {margin_text(row['margin'], metric)}."
    stopped = " The arm stopped early, which inflates the estimate." if row["stopped_early"] == "sure" else ""
    return f"{reason}.{stopped}"


def _locally(rows: Sequence[Row]) -> str:
    """The verdicts that only the allowance for other repositories withholds."""
    differing = (row for row in rows if row["verdict"] != row["these_verdict"])
    local = [{**row, "verdict": row["these_verdict"]} for row in differing]
    if not local:
        return ""
    return f" On these {rows[0]['repos']} repositories alone, more can be said: {_verdicts(local)}"


def _why_not(rows: Sequence[Row], metric: Metric) -> str:
    tasks = max(row["tasks"] for row in rows)
    looked = any(not isnan(row["share_of_plan"]) for row in rows)
    fewest = smallest_design(len(rows) + 1 if metric.kind == "rate" else 2, sequential=looked)
    seen = [row["diff"] for row in rows]
    least, most = (change(gap, metric) for gap in (min(seen), max(seen)))
    observed = f"Here the differences in {metric.label} ran from {least} to {most}."
    if least == most:
        observed = f"Here the {metric.label} was {most if any(seen) else 'the same'}."
    if tasks < fewest:
        return (
            f"There are too few tasks. A verdict among {len(rows) + 1} arms needs at least {fewest} on which they "
            f"differ, and this run has {tasks} in all. {observed}"
        )
    if locally := _locally(rows):
        return f"{observed}{locally} These repositories are too few, or too unlike, to speak of others."
    lows, highs = ([row[end] for row in rows if not isnan(row[end])] for end in ("low", "high"))
    reason = f"{observed} Chance alone can do that on {counted(tasks, 'task')}."
    if not lows:
        return reason
    low, high = change(min(lows), metric), change(max(highs), metric)
    return f"{reason} That does not make the arms equal: the truth may be from {low} to {high}."


def _how_to_compare(results: Results, found: Findings) -> tuple[str, str | None]:
    if len(found.summary) < 2:
        return "Add a second arm on the same tasks.", None
    if results.manifest:
        return "Grade the trials, and write this report again.", "agentlab evaluate RUN_FOLDER"
    return "Join a table that says which trials passed.", "agentlab report LOGS --verdicts TABLE"


def _next_step(results: Results, metric: Metric, *, decided: bool) -> tuple[str, str | None]:
    study = _same_study(results.manifest) if results.manifest else None
    if synthetic_label(results):
        command = study and f"{study} --repo PATH --limit 100 --model PROVIDER/ID --dry-run"
        return "See what a real model would cost, and could show, on tasks from your own repository.", command
    if decided and results.steps.empty:
        logs = "With the trials' logs, this report would also show how they failed."
        return f"Check what each arm cost. {logs}", None
    if decided:
        return "Read the case studies below to see how trials failed, and check what each arm cost.", None
    designs = next_designs(results, PLANNED_GAIN).dropna(subset="tasks") if metric.kind == "rate" else None
    if designs is None or designs.empty:
        return "Start a new run with more tasks, from more repositories if these come from several.", None
    best = designs.iloc[0]
    price = f", about {number(best['cost_usd'])} USD" if best["cost_usd"] > 0 else ""
    size = f"{counted(best['tasks'], 'task')} with {counted(best['attempts'], 'attempt')} each{price}"
    flags = f"--repo PATH --limit {best['tasks']} --stop-early --out NEW --dry-run"
    command = study and f"{study} {flags}"
    return f"To find a change of {PLANNED_GAIN * 100:g} points, start a new run of {size}.", command


def _same_study(manifest: Manifest) -> str:
    """Its arms and agent are spelled out, since they may not be those of the experiment's file."""
    agents = {arm.agent for arm in manifest.arms.values()}
    agent = ["--agent", *agents] if len(agents) == 1 else []
    return shlex.join(["agentlab", "study", manifest.experiment, "--arms", ",".join(manifest.arms), *agent])
