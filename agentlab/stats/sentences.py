"""Say what a comparison found, in one plain sentence."""

import re
from collections.abc import Mapping
from math import isfinite, isnan
from typing import Any

from agentlab.core.words import counted, number, with_and
from agentlab.stats.intervals import ALPHA
from agentlab.stats.repositories import FEWEST_REPOSITORIES
from agentlab.stats.trials import Metric, find_metric

Row = Mapping[Any, Any]

# How an arm stands to its baseline, by every verdict but `inconclusive`.
RELATIONS = {
    "better": "better than",
    "worse": "worse than",
    "equivalent": "equivalent to",
    "no worse": "no worse than",
}
STACK_VERDICTS = {"better": "helps", "worse": "hurts", "inconclusive": "no clear difference"}
SYNTHETIC = "[Synthetic rehearsal] "


def verdict_sentence(row: Row, metric: Metric) -> str:
    label = SYNTHETIC if row["synthetic"] else ""
    if not row["tasks"]:
        return f"{label}No task has a known {metric.label} in both {row['arm']} and {row['baseline']}."
    if row["method"] == "one_trial":
        return f"{label}{'; '.join([_of_one_trial(row, metric), *_looks(row)])}."
    clauses = [_finding(row, metric), _explanation(row), _overall(row, metric), _scope(row, metric)]
    clauses += _looks(row)
    if row["unpaired"]:
        names = [_shortened(str(task)) for task in row["unpaired"][:3]] + ["…"] * (len(row["unpaired"]) > 3)
        clauses.append(f"{counted(len(row['unpaired']), 'task')} could not be paired ({', '.join(names)})")
    return f"{label}{'; '.join(filter(None, clauses))}."


def stack_sentence(row: Row, spending: Mapping[str, Row]) -> str:
    """A row's sentence in the words of config stacks, then the same arms' comparisons of `cost_usd` and `wall_s`."""
    verdict = row["sentence"]
    if reads := STACK_VERDICTS.get(row["verdict"]):
        does = f"makes {reads}" if row["verdict"] == "inconclusive" else reads
        verdict = verdict.replace(_opening(row), f"{row['arm']} {does}, compared with {row['baseline']}", 1)
    cost, time = spent(spending.get("cost_usd"), "USD"), spent(spending.get("wall_s"), "s")
    return f"{verdict} Cost per trial: {cost}. Time per trial: {time}."


def _opening(row: Row) -> str:
    if row["verdict"] == "inconclusive":
        return f"{row['arm']} against {row['baseline']} is inconclusive"
    return f"{row['arm']} is {RELATIONS[row['verdict']]} {row['baseline']}"


def _adjusted_p(row: Row) -> str:
    return ("adjusted " if row["p_adjusted"] != row["p"] else "") + p_text(row["p_adjusted"])


def _finding(row: Row, metric: Metric) -> str:
    opening, limits, p = _opening(row), limits_text(row, metric), _adjusted_p(row)
    observed = f"on {counted(row['tasks'], 'task')} its {metric.label} is {gap_text(row['diff'], metric)}"
    if not isnan(row["ratio"]):
        observed += f" ({_ratio(row['ratio'])} times as much)"
    if row["verdict"] in ("equivalent", "no worse"):
        opening += f", within {margin_text(row['margin'], metric)}"
        return f"{opening}: {observed}, with a 95% interval from {limits}"
    if row["verdict"] != "inconclusive":
        return f"{opening}: {observed}, with a 95% interval from {limits} ({p})"
    if row["p"] < ALPHA:
        return f"{opening}: {observed}, with an uncorrected 95% interval from {limits} ({p})"
    possible = "any size of effect" if isnan(row["low"]) else f"anything from {limits}"
    return f"{opening}: {observed}, and {possible} is still possible ({p})"


def _of_one_trial(row: Row, metric: Metric) -> str:
    arm, control = row["samples"]
    seen = f"over {len(arm)} and {len(control)} forks its {metric.label} is {gap_text(row['diff'], metric)}"
    if metric.column == "resolved":
        seen = f"{arm.sum():.0f} of {counted(len(arm), 'fork')} passed, against {control.sum():.0f} of {len(control)}"
    if not isnan(row["low"]):
        seen += f", with a 95% interval from {limits_text(row, metric)}"
    start = f"From step {row['fork_step']} of {row['fork_of']}"
    return f"{start}, {_opening(row)}: {seen} ({_adjusted_p(row)}); this speaks of that trial alone"


def _overall(row: Row, metric: Metric) -> str | None:
    if "overall_diff" not in row:
        return None
    overall = change(row["overall_diff"], metric)
    if not isnan(row["overall_low"]):
        overall += f" (95% interval from {limits_text(row, metric, 'overall_')})"
    where = f"that is where the event occurs, in {row['event_rate']:.0%} of trials"
    return f"{where}, and over all trials it comes to {overall}"


def margin_text(margin: float, metric: Metric) -> str:
    unit = {"rate": " points", "amount": "%"}.get(metric.kind)
    return f"{margin * 100:g}{unit}" if unit else f"{margin:g}"


def gap_text(diff: float, metric: Metric) -> str:
    return change(diff, metric) if diff else "the same"


def limits_text(row: Row, metric: Metric, prefix: str = "") -> str:
    return " to ".join(change(row[prefix + end], metric) for end in ("low", "high"))


def _explanation(row: Row) -> str | None:
    """Wherever two columns of the row seem to disagree, say why."""
    differing = row["wins"] + row["losses"]
    decided = row["verdict"] != "inconclusive"
    tally = f"{row['wins']} won, {row['losses']} lost, {p_text(row['p_sign'])}"
    if row["verdict"] in ("equivalent", "no worse"):
        return "it does lose, but by less than that margin" if row["p_adjusted"] < ALPHA else None
    if row["p_adjusted"] < ALPHA and not decided:
        return "the arm that seems to spend less lacks some usage in most trials, which may be the whole gap"
    if not decided and 0 < differing < row["fewest"] and not row["these_tasks_only"]:
        return (
            f"they differ on only {counted(differing, 'task')}, and a verdict needs at least {row['fewest']}"
        )
    if row["p"] < ALPHA and not decided:
        return f"the interval excludes 0, but {p_text(row['p'])} fails Holm's correction for several arms"
    if decided and row["p_sign"] >= ALPHA:
        return f"this rests on the size of the differences, as the sign test alone would not decide ({tally})"
    if row["p_sign"] < ALPHA <= row["p"] and row["method"] not in ("repositories", "sequential"):
        return f"tasks do lean one way ({tally}), but their differences vary too much to settle the mean"
    if row["p_sign"] < ALPHA and decided and (row["wins"] > row["losses"]) != (row["verdict"] == "better"):
        return f"most tasks go the other way ({tally}), and a few large differences outweigh them"
    return None


def _scope(row: Row, metric: Metric) -> str | None:
    """What the verdict speaks of."""
    if row["these_tasks_only"]:
        return "this bootstrap of (task, attempt) pairs holds for these tasks only"
    if len(names := row["repo_names"]) >= FEWEST_REPOSITORIES:
        return f"this speaks of these {len(names)} repositories only"
    if names:
        return f"this speaks of {with_and(names)} only"
    if not row["repos"] or isnan(row["these_low"]):
        return None
    limits = limits_text(row, metric, "these_")
    return f"for these {row['repos']} repositories only, it is {row['these_verdict']} ({limits})"


def _looks(row: Row) -> list[str]:
    clauses = []
    if row["stopped_early"] and not isnan(row["share_of_plan"]):
        sure = row["stopped_early"] == "sure"
        why = "which inflates the estimate" if sure else "since a verdict was out of reach"
        clauses.append(f"it stopped early, at {row['share_of_plan']:.0%} of its plan, {why}")
    elif not isnan(row["share_of_plan"]):
        done = "" if row["share_of_plan"] == 1 else f", of which {row['share_of_plan']:.0%} is in"
        clauses.append(f"this allows for looking at any time during the plan{done}")
    if row["extensions"]:
        times = "once" if row["extensions"] == 1 else f"{row['extensions']} times"
        clauses.append(
            f"the run was extended {times} after its results could be seen, so a verdict takes stronger evidence"
        )
    return clauses


def _shortened(task: str) -> str:
    """Some benchmarks put whole commit hashes in a task's id."""
    return re.sub(r"(?<![^\W_])([0-9a-f]{7})[0-9a-f]{33}\b.*", r"\1…", task)


def spent(row: Row | None, unit: str) -> str:
    if row is None or not row["tasks"]:
        return "unknown"
    means = f"{number(row['arm_mean'])} against {number(row['baseline_mean'])} {unit}"
    if isnan(row["ratio"]):
        return means
    bounded = isfinite(row["ratio_low"]) and isfinite(row["ratio_high"])
    interval = f", 95% interval {_ratio(row['ratio_low'])} to {_ratio(row['ratio_high'])}" if bounded else ""
    return f"{means} ({_ratio(row['ratio'])} times as much{interval})"


def _ratio(ratio: float) -> str:
    return number(ratio, 2) if 0 < ratio < 0.1 else f"{ratio:.2f}"


def p_text(p: float) -> str:
    if p < 0.001:
        return "p < 0.001"
    return f"p = {min(p, 0.049) if p < ALPHA else p:.{3 if p < 0.1 else 2}f}"  # never rounded across the line


def change(value: float, metric: Metric) -> str:
    if isnan(value) or not value:
        return "no change"
    if metric.kind == "rate":
        size = f"{number(abs(value) * 100, 2)} points"
    elif metric.column == "cost_usd":
        size = f"{number(abs(value))} USD"
    else:
        unit = " tokens" if metric.column.endswith("_tokens") else " s" if metric.column == "wall_s" else ""
        size = number(abs(value)) + unit
    return f"{size} {'higher' if value > 0 else 'lower'}"


def interval_text(row: Row) -> str:
    """Short enough for a line of progress."""
    if isnan(row["low"]):
        return "unknown"
    if find_metric(row["metric"]).kind == "rate":
        return f"{100 * row['low']:+.0f} to {100 * row['high']:+.0f} points"
    return f"{row['low']:+,.3g} to {row['high']:+,.3g}"
