"""The statistics of a run as every view uses them: verdicts in words, the headline table, and statuses."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from agentlab.core.errors import UserError, choices
from agentlab.core.records import FAILING, Design, doubts, read_preflights
from agentlab.core.run_folder import RunFolder
from agentlab.core.words import aligned, counted, number
from agentlab.stats.cautions import condensed, quiet
from agentlab.stats.comparison import COLUMNS, compare
from agentlab.stats.sentences import STACK_VERDICTS, Row, stack_sentence
from agentlab.stats.summary import summarize
from agentlab.stats.trials import find_metric
from agentlab.tables.results import Results, damage_notes, kept, load_run
from agentlab.views.arms import in_order, render_for, synthetic_label
from agentlab.views.html import UNKNOWN, Fragment, estimate, known_columns

BESIDE = ("cost_usd", "wall_s")
MOST_UNFOLDED = 8


@dataclass(frozen=True)
class Findings:
    baseline: str | None
    metric: str
    summary: pd.DataFrame
    comparison: pd.DataFrame
    sentences: list[str]
    cautions: list[str]
    unfolded: int  # so many of the cautions are always in view


def verdicts(results: Results, baseline: str | None = None, metric: str | None = None) -> Fragment:
    """A sentence for each arm against the baseline, then what to bear in mind."""
    found = findings(results, baseline, metric)
    text = "\n".join([*found.sentences, *found.cautions])
    return Fragment(render_for(results, "verdicts.html", found=found), text)


def findings(results: Results, baseline: str | None, metric: str | None) -> Findings:
    metric = metric or primary_metric(results)
    summary, comparison = arm_summary(results), arm_comparison(results, baseline, metric)
    counts = Counter(sentence for row in summary["warnings"] for sentence in row)
    warned = [sentence for sentence, _ in counts.most_common()]  # what concerns most arms comes first
    declared, used = results.manifest.baseline if results.manifest else None, baseline_of(results, baseline)
    # What is not in the tables, or could void a verdict, comes first and is never folded away.
    pressing = list(results.warnings)
    if baseline is None and declared not in (None, used) and len(summary) > 1:
        pressing.append(
            f"This run has no trial of {declared}, the experiment file's baseline, so {used} stands in."
        )
    pressing += stack_cautions(results)
    cautions = [*pressing, *condensed([*uncounted(summary), *warned])]
    return Findings(
        baseline=used,
        metric=metric,
        summary=summary,
        comparison=comparison,
        sentences=_sentences(comparison, metric, len(summary)),
        cautions=list(dict.fromkeys(cautions)),
        unfolded=len(set(pressing)) + MOST_UNFOLDED,
    )


@kept
def arm_summary(results: Results) -> pd.DataFrame:
    with quiet():
        return in_order(results, summarize(results.trials))


@kept
def arm_comparison(results: Results, baseline: str | None, metric: str | None) -> pd.DataFrame:
    metric, design = metric or primary_metric(results), design_of(results)
    find_metric(metric, list(results.trials.columns))
    if (baseline := baseline_of(results, baseline)) is None:
        return pd.DataFrame(columns=list(COLUMNS))
    primary = metric == primary_metric(results)
    with quiet():
        rows = compare(results.trials, baseline, metric, margin=design.margin if design and primary else None)
        rows = in_order(results, worded_for_stacks(results, rows))
    if design and not primary:
        rows["sentence"] += f" This is exploratory: the run's primary metric is {design.metric}."
    return rows


def design_of(results: Results) -> Design | None:
    return results.manifest.design if results.manifest else None


def primary_metric(results: Results) -> str:
    return design.metric if (design := design_of(results)) else "resolved"


def uncounted(summary: pd.DataFrame) -> list[str]:
    """By arm, the trials that are excluded or have no verdict."""
    notes = []
    for row in summary.to_dict("records"):
        if row["excluded"]:
            share = f"{row['excluded']} of {counted(row['trials'], 'trial')}"
            notes.append(f"{row['arm']}: {share} excluded ({row['exclusions']}).")
        if (waiting := row["scored"] - row["graded"]) and summary["graded"].any():
            notes.append(f"{row['arm']}: {counted(waiting, 'trial')} not graded.")
    if summary["scored"].any() and not summary["graded"].any():
        notes.append("No trial is graded. Evaluate the run, or join a table of verdicts to the logs.")
    return notes


def baseline_of(results: Results, named: str | None) -> str | None:
    if named is None:
        return results.baseline
    if str(named) not in (present := set(map(str, results.trials["arm"].unique()))):
        raise UserError(f"Unknown baseline {named!r}. {choices(str(named), present)}")
    return str(named)


def _sentences(comparison: pd.DataFrame, metric: str, arms: int) -> list[str]:
    if comparison["tasks"].any():
        return list(comparison["sentence"])
    if arms < 2:
        return [f"{'Only one arm has' if arms else 'No arm has'} trials, so there is nothing to compare."]
    label, baseline = find_metric(metric).label, comparison["baseline"].iloc[0]
    lack = f"No task has a known {label} in both {baseline} and another arm"
    return [f"{lack}, so there is nothing to compare."]


def worded_for_stacks(results: Results, comparison: pd.DataFrame) -> pd.DataFrame:
    """A stack's row gets its own `sentence`, and in `reads` its verdict in that sentence's words."""
    rows, trials = dict(enumerate(comparison.to_dict("records"))), results.trials
    if not (stacks := {at: row for at, row in rows.items() if row["tasks"] and _is_stack(results, row)}):
        return comparison
    baseline, worded = rows[0]["baseline"], comparison.assign(reads=comparison["verdict"])
    beside = {name: compare(trials, baseline, name).to_dict("records") for name in BESIDE if name in trials}
    for at, row in stacks.items():
        worded.loc[at, "reads"] = STACK_VERDICTS.get(row["verdict"], row["verdict"])
        worded.loc[at, "sentence"] = stack_sentence(row, {name: beside[name][at] for name in beside})
    return worded


def stack_cautions(results: Results) -> list[str]:
    """What the preflight doubted, and which arms and tasks could reach the network."""
    if results.manifest is None:
        return []
    present = set(map(str, results.trials["arm"].unique()))
    arms = {name: arm for name, arm in read_preflights(results.path).items() if name in present}
    online = [name for name, arm in results.manifest.arms.items() if arm.network and name in present]
    notes = [*doubts(arms), *(f"{name} had the network, where a solution may be found." for name in online)]
    tried = set(map(str, results.trials["task"].unique()))
    if tasks := [name for name, task in results.manifest.tasks.items() if task.network and name in tried]:
        names = ", ".join(tasks[:3] + ["…"] * (len(tasks) > 3))
        share = f"{len(tasks):,} of {counted(len(tried), 'task')}"
        notes.append(f"In {share} ({names}) every arm had the network, where a solution may be found.")
    return notes


def _is_stack(results: Results, row: Row) -> bool:
    """Whether the two differ in config or workspace alone. Where no manifest can tell, a baseline named stock does."""
    arm, baseline = str(row["arm"]), str(row["baseline"])
    entries = results.manifest.arms if results.manifest else {}
    if arm not in entries or baseline not in entries:
        return baseline == "stock"
    one, other = entries[arm], entries[baseline]
    alike = (one.agent, one.model, one.tools) == (other.agent, other.model, other.tools)
    return alike and (one.config_hash != other.config_hash or baseline == "stock")


def study_table(results: Results) -> pd.DataFrame:
    """A row per arm: its tools, tasks resolved, tokens, cost and tool calls, with 95% intervals.

    `attrs["notes"]` holds the lines that belong under the table.
    """
    summary, synthetic = arm_summary(results), synthetic_label(results)
    k = max(summary["k"], default=1)
    columns: dict[str, Callable[[Row], str]] = {
        "Arm (synthetic)" if synthetic else "Arm": lambda row: str(row["arm"]),
        "Tools": lambda row: _tools(results, row["arm"]),
        "Resolved" if k == 1 else f"Resolved (pass@{k})": _resolved,
        "Mean tokens": lambda row: estimate_text(row, "total_tokens_mean", "{:,.0f}".format),
        "Median tokens": lambda row: estimate_text(row, "total_tokens_median", "{:,.0f}".format),
        "Mean cost (USD)": lambda row: estimate_text(row, "cost_usd_mean", number),
        "Mean tool calls": lambda row: estimate_text(row, "tool_calls_mean", "{:,.1f}".format),
    }
    rows = [[cell(row) for cell in columns.values()] for row in summary.to_dict("records")]
    table = pd.DataFrame(rows, columns=list(columns))
    reading = "In brackets: 95% intervals with the task as the unit. Tokens, cost and calls are per trial."
    notes = [synthetic, reading] if synthetic else [reading]
    if summary.loc[summary["tasks"] > 0, "tasks"].nunique() > 1:
        notes.append(
            "The arms were scored on different tasks. The verdicts compare them on those they share."
        )
    if k > 1:  # verdicts and charts speak of the pass rate, which a table of pass@k does not show
        graded = summary.dropna(subset="pass_at_1").to_dict("records")
        rates = ", ".join(f"{row['arm']} {row['pass_at_1']:.0%}" for row in graded)
        notes.append(f"Resolved: in any of {k} attempts. The pass rate, of one attempt, is: {rates}.")
    table.attrs["notes"] = [*notes, *condensed(uncounted(summary)), *damage_notes(results.trials)]
    return table


def study_text(results: Results) -> str:
    """The table and its notes, for a terminal."""
    table = study_table(results)
    shown = known_columns(table)
    lines = aligned([list(shown.columns), *shown.to_numpy().tolist()])
    return "\n".join([*lines, "", *table.attrs["notes"]])


def _tools(results: Results, arm: str) -> str:
    entry = results.manifest.arms.get(arm) if results.manifest else None
    if entry is None:
        return UNKNOWN
    return f"{entry.agent}'s own" if entry.tools is None else ", ".join(entry.tools) or "none"


def _resolved(row: Row) -> str:
    if not row["tasks_at_k"]:
        return UNKNOWN if row["graded"] else "not graded" if row["scored"] else "all excluded"
    count = f"{row['pass_at_k'] * row['tasks_at_k']:.1f}".removesuffix(".0")
    return f"{count} of {row['tasks_at_k']} ({row['pass_at_k_low']:.0%} to {row['pass_at_k_high']:.0%})"


def estimate_text(row: Row, column: str, show: Callable[[float], str]) -> str:
    return estimate(show, row[column], row[f"{column}_low"], row[f"{column}_high"])


def status_table(folder: str | Path) -> pd.DataFrame:
    """A row per arm: trials by status, then by verdict. Empty if nothing has run yet."""
    if not (run := RunFolder(Path(folder).expanduser())).exists():
        return pd.DataFrame()
    trials = load_run(run).trials
    graded = trials["resolved"].map({True: "resolved", False: "unresolved"}).astype("string")
    kinds = (trials["status"], graded.fillna(trials["grade"]))
    table = pd.concat([pd.crosstab(trials["arm"], kind) for kind in kinds], axis=1)
    return _labelled(table.drop(columns="pending", errors="ignore"), trials)


def failing_tests(results: Results, most: int = 30) -> pd.DataFrame:
    """The tests that failed most often, with the number of failures in each arm."""
    failed = results.tests[results.tests["status"].isin(FAILING)]
    counts = pd.crosstab([failed["task"], failed["name"]], failed["arm"])
    worst = counts.sum(axis=1).sort_values(ascending=False, kind="stable").index[:most]
    table = counts.reindex(index=worst, columns=results.trials["arm"].unique(), fill_value=0)
    return _labelled(table, results.trials)


def _labelled(table: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    return table.rename_axis(columns="synthetic: rehearsal model" if trials["synthetic"].any() else None)
