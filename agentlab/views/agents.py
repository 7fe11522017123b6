"""The section on a run whose arms are different agents: results by kind of task, and wrappers' overhead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isnan

import altair as alt
import pandas as pd

from agentlab.core.words import counted, number
from agentlab.stats.cautions import quiet
from agentlab.stats.intervals import fewest_tasks
from agentlab.stats.sentences import Row
from agentlab.stats.summary import summarize
from agentlab.stats.tradeoff import wrapper_overhead
from agentlab.stats.trials import METRICS
from agentlab.tables.results import Results
from agentlab.views import figure as fig
from agentlab.views.arms import arm_names, render_for
from agentlab.views.figure import Figure, plot, tips
from agentlab.views.findings import estimate_text
from agentlab.views.html import Fragment, escape, estimate, markdown_table

DIFFICULTIES = ("easy", "medium", "hard")
TOKENS = {
    "input": "Uncached input",
    "cache_write": "Cache writes",
    "cache_read": "Cached input",
    "output": "Output",
}
WHOLE = "{:,.0f}".format
READING = (
    "In brackets: 95% intervals over tasks. Strict means that every attempt passed. Per success is all that was "
    "spent, failures included, over the trials that passed. The last four columns are mean tokens per trial."
)


def grouped_summary(results: Results, by: str | None, k: int | None) -> pd.DataFrame:
    """By arm and `group`; empty where the column does not tell tasks apart."""
    trials = results.trials
    if by and (by not in trials or trials[by].nunique() < 2):
        return pd.DataFrame()
    groups = trials[by].astype("string").fillna("not given") if by else "all"
    with quiet():
        summary = summarize(trials.assign(group=groups), "group", k=k)
    kinds = list(dict.fromkeys([*DIFFICULTIES, *sorted(summary["group"])]))
    places = {"group": kinds.index, "arm": arm_names(results).index}
    return summary.sort_values(list(places), key=lambda names: names.astype(str).map(places[str(names.name)]))


def results_table(summary: pd.DataFrame, heading: str, k: int) -> pd.DataFrame:
    rates = {"pass_at_1": "pass@1"}
    rates |= {"pass_at_k": f"pass@{k}", "strict_pass_at_k": f"Strict pass@{k}"} if k > 1 else {}
    return pd.DataFrame(
        {
            "Arm": str(row["arm"]),
            heading: f"{row['group']} ({counted(row['tasks'], 'task')})",
            **{title: estimate_text(row, name, "{:.0%}".format) for name, title in rates.items()},
            "Tokens per success": _per_success(row, "total_tokens", WHOLE),
            "Seconds per success": _per_success(row, "wall_s", number),
            **{title: estimate(WHOLE, row[f"{kind}_tokens_mean"]) for kind, title in TOKENS.items()},
        }
        for row in summary.to_dict("records")
    )


def _notes(trials: pd.DataFrame, overall: pd.DataFrame) -> Iterator[str]:
    yield READING
    if (overall["tasks"] < trials["task"].nunique()).any():
        yield "The arms were not all scored on the same tasks, so their rows cannot be compared directly."
    for row in overall.to_dict("records"):
        if row["k"] > 1 and 0 < row["tasks_at_k"] < row["tasks"]:
            enough = f"{row['tasks_at_k']} of {row['tasks']} tasks with {row['k']} graded attempts"
            yield f"pass@{row['k']} of {row['arm']} rests on its {enough}."
    if "model" in trials and trials["model"].nunique() > 1:
        models = trials.dropna(subset="model").groupby("arm", observed=True, sort=False)["model"].unique()
        listed = "; ".join(f"{arm}: {', '.join(names)}" for arm, names in models.items())
        yield f"The models differ ({listed}), so this compares each agent with its model, not the agents alone."


def _overhead_row(row: Row) -> dict[str, str]:
    metric = METRICS[row["metric"]]
    scale, unit = (100, "%") if metric.kind == "rate" else (1, "")

    def signed(value: float) -> str:
        return "+" * (value > 0) + number(value * scale)

    return {
        "Wrapper": str(row["arm"]),
        "Measure": metric.label
        + {"resolved": ", points", "cost_usd": ", USD", "wall_s": ", s"}.get(metric.name, ""),
        "Against": str(row["baseline"]),
        "Tasks": str(row["tasks"]),
        "CLI alone": number(row["baseline_mean"] * scale) + unit,
        "Wrapped": number(row["arm_mean"] * scale) + unit,
        "Difference": estimate(signed, row["diff"], row["low"], row["high"]),
        "Ratio": "-" if isnan(row["ratio"]) else estimate_text(row, "ratio", "{:.2f}".format),
    }


def _overhead_notes(overhead: pd.DataFrame) -> Iterator[str]:
    yield "Means per trial, paired by task. The 95% intervals are not corrected for the number of measures."
    if overhead["tasks"].min() < fewest_tasks(2):
        yield (
            f"With fewer than {fewest_tasks(2)} tasks every interval includes no difference, however steady "
            "the gap: the means describe these tasks, and more are needed to speak of others."
        )
    for row in overhead.drop_duplicates(["arm", "baseline"]).to_dict("records"):
        pair = f"{row['arm']} and {row['baseline']}"
        if pd.isna(row["same_model"]):
            yield f"It is not recorded whether {pair} ran the same model."
        elif not row["same_model"]:
            yield f"{pair} ran different models, so this is not the wrapper's overhead alone."


def _per_success(row: Row, column: str, show: Callable[[float], str]) -> str:
    return "no success" if row["resolved"] == 0 else estimate(show, row[f"{column}_per_success"])


def category_map(results: Results, summary: pd.DataFrame) -> Figure:
    """From a summary by arm and `group`."""
    cells = summary.assign(rate=summary["pass_at_1"])[["arm", "group", "tasks", "rate"]].dropna(subset="rate")
    if cells.empty:
        return Figure(None, "No map of categories: no trial has a verdict.")
    base = plot(cells).encode(
        x=alt.X("arm:N", sort=None, title=None, axis=alt.Axis(orient="top", labelAngle=0)),
        y=fig.row_names("group"),
        tooltip=tips(arm="Arm", group="Category", tasks="Tasks") + tips(".0%", rate="pass@1"),
    )
    layers = fig.heat_cells(base, fig.shade().legend(None), alt.Text("rate:Q", format=".0%"))
    subtitle = "The table by category has the intervals, which are wide where a category has few tasks."
    return fig.finish(results, layers, "pass@1 by category", subtitle, fig.CELL * cells["group"].nunique())


def overhead_chart(results: Results, overhead: pd.DataFrame) -> Figure:
    known = overhead.dropna(subset="ratio")
    if known.empty:
        return Figure(None, "No chart of overhead: no wrapper and its CLI share a known amount.")
    points = known[["arm", "tasks", "ratio", "ratio_low", "ratio_high"]].assign(
        measure=[METRICS[name].label for name in known["metric"]],
        pair=known["arm"].astype(str) + " / " + known["baseline"].astype(str),
    )
    numbers = {"ratio": "Ratio", "ratio_low": "Interval from", "ratio_high": "Interval to"}
    base = plot(points).encode(
        x=alt.X("ratio:Q", title="Times as much as the CLI alone"),
        y=fig.row_names("measure", paddingInner=0.4),
        yOffset=alt.YOffset("pair:N", sort=None),
        color=fig.arm_colour(results, points["arm"]),
        tooltip=tips(pair="Pair", measure="Measure", tasks="Tasks") + tips(".2f", **numbers),
    )
    layers = [fig.dashed_line(x=1), fig.whiskers(base, "ratio_low", "ratio_high"), fig.dots(base)]
    subtitle = "Ratio of means, paired by task, with 95% intervals."
    subtitle += " At the dashed line a wrapper adds nothing."
    height = points["measure"].nunique() * (10 * points["pair"].nunique() + 18)
    return fig.finish(results, layers, "What each wrapper adds to its CLI", subtitle, height)


@dataclass(frozen=True)
class Part:
    title: str
    table: pd.DataFrame  # of display strings, with the arm first
    notes: list[str]
    chart: Callable[[], Figure] | None = None  # drawn on demand, since a summary needs none

    def __str__(self) -> str:
        return "\n".join([self.title, self.table.to_string(index=False), *self.notes])


@dataclass(frozen=True, repr=False)
class Section:
    """A page takes it as HTML, a notebook shows its parts, and summary.md takes `markdown`."""

    results: Results
    parts: list[Part]

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __html__(self) -> str:
        return render_for(self.results, "agents.html", shown=self.parts, page=True) if self.parts else ""

    def _ipython_display_(self) -> None:
        from IPython.display import display

        for part in self.parts:
            table = Fragment(render_for(self.results, "agents.html", shown=[part], page=False), str(part))
            display(table, *([part.chart()] if part.chart else []))  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.parts))

    @property
    def markdown(self) -> list[str]:
        blocks = []
        for part in self.parts:
            blocks += [f"## {part.title}", markdown_table(part.table), *map(escape, part.notes)]
        return blocks


def agent_section(results: Results) -> Section:
    """Results by difficulty and category, and each wrapper against its CLI. Empty unless agents differ."""
    trials = results.trials
    if "agent" not in trials or trials["agent"].nunique() < 2:
        return Section(results, [])
    overall = grouped_summary(results, None, None)
    k = int(overall["k"].max())
    by_difficulty = pd.concat([overall, grouped_summary(results, "difficulty", k)])
    title = "Agents by difficulty" if len(by_difficulty) > len(overall) else "Agents side by side"
    parts = [Part(title, results_table(by_difficulty, "Difficulty", k), list(_notes(trials, overall)))]
    if len(by_category := grouped_summary(results, "category", k)):
        table = results_table(by_category, "Category", k)
        parts.append(Part("Agents by category", table, [], lambda: category_map(results, by_category)))
    if len(overhead := wrapper_overhead(trials)):
        table = pd.DataFrame(map(_overhead_row, overhead.to_dict("records")))
        notes = list(_overhead_notes(overhead))
        parts.append(Part("Wrappers' overhead", table, notes, lambda: overhead_chart(results, overhead)))
    return Section(results, parts)
