"""The section on a run whose arms are different agents: results by kind of task, and wrappers' overhead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isnan

import altair as alt
import pandas as pd

from agentlab.core.words import counted, number
from agentlab.stats.cautions import quiet
from agentlab.stats.intervals import fewest_tasks
from agentlab.stats.overhead import wrapper_overhead
from agentlab.stats.summary import summarize
from agentlab.stats.trials import METRICS
from agentlab.tables.results import Results
from agentlab.views.arms import arm_colours, arm_names, synthetic_label
from agentlab.views.figure import CELL, INK, Figure, arm_colour, dashed_line, finish, plot, tips
from agentlab.views.findings import Row, estimate_text, interval_text, value_text
from agentlab.views.html import Fragment, escape, markdown_table, render

DIFFICULTIES = ("easy", "medium", "hard")
TOKENS = {
    "input": "Uncached input",
    "cache_write": "Cache writes",
    "cache_read": "Cached input",
    "output": "Output",
}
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
    order = {
        "group": list(dict.fromkeys([*DIFFICULTIES, *sorted(summary["group"])])),
        "arm": arm_names(results),
    }
    return summary.sort_values(
        list(order), key=lambda column: column.astype(str).map(order[str(column.name)].index)
    )


def results_table(summary: pd.DataFrame, heading: str, k: int) -> pd.DataFrame:
    rates = {"pass_at_1": "pass@1"}
    rates |= {"pass_at_k": f"pass@{k}", "strict_pass_at_k": f"Strict pass@{k}"} if k > 1 else {}
    return pd.DataFrame(
        {
            "Arm": str(row["arm"]),
            heading: f"{row['group']} ({counted(row['tasks'], 'task')})",
            **{title: estimate_text(row, name, "{:.0%}".format) for name, title in rates.items()},
            "Tokens per success": _per_success(row, "total_tokens", "{:,.0f}".format),
            "Seconds per success": _per_success(row, "wall_s", number),
            **{
                title: value_text(row[f"{kind}_tokens_mean"], "{:,.0f}".format)
                for kind, title in TOKENS.items()
            },
        }
        for row in summary.to_dict("records")
    )


def gap_notes(trials: pd.DataFrame, overall: pd.DataFrame) -> Iterator[str]:
    if (overall["tasks"] < trials["task"].nunique()).any():
        yield "The arms were not all scored on the same tasks, so their rows cannot be compared directly."
    for row in overall.to_dict("records"):
        if row["k"] > 1 and 0 < row["tasks_at_k"] < row["tasks"]:
            enough = f"{row['tasks_at_k']} of {row['tasks']} tasks with {row['k']} graded attempts"
            yield f"pass@{row['k']} of {row['arm']} rests on its {enough}."


def model_notes(trials: pd.DataFrame) -> list[str]:
    if "model" not in trials or trials["model"].nunique() < 2:
        return []
    models = trials.dropna(subset="model").groupby("arm", observed=True, sort=False)["model"].unique()
    listed = "; ".join(f"{arm}: {', '.join(names)}" for arm, names in models.items())
    return [
        f"The models differ ({listed}), so this compares each agent with its model, not the agents alone."
    ]


def overhead_table(overhead: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(map(_overhead_row, overhead.to_dict("records")))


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
        "Difference": interval_text(row["diff"], row["low"], row["high"], signed),
        "Ratio": "-" if isnan(row["ratio"]) else estimate_text(row, "ratio", "{:.2f}".format),
    }


def overhead_notes(overhead: pd.DataFrame) -> list[str]:
    notes = [
        "Means per trial, paired by task. The 95% intervals are not corrected for the number of measures."
    ]
    if overhead["tasks"].min() < fewest_tasks(2):
        notes.append(
            f"With fewer than {fewest_tasks(2)} tasks every interval includes no difference, however steady "
            "the gap: the means describe these tasks, and more are needed to speak of others."
        )
    for row in overhead.drop_duplicates(["arm", "baseline"]).to_dict("records"):
        pair = f"{row['arm']} and {row['baseline']}"
        if pd.isna(row["same_model"]):
            notes.append(f"It is not recorded whether {pair} ran the same model.")
        elif not row["same_model"]:
            notes.append(f"{pair} ran different models, so this is not the wrapper's overhead alone.")
    return notes


def _per_success(row: Row, column: str, show: Callable[[float], str]) -> str:
    return "no success" if row["resolved"] == 0 else value_text(row[f"{column}_per_success"], show)


def category_map(results: Results, summary: pd.DataFrame) -> Figure:
    """From a summary by arm and `group`."""
    cells = summary.dropna(subset="pass_at_1")[["arm", "group", "tasks", "pass_at_1"]]
    if cells.empty:
        return Figure(None, "No map of categories: no trial has a verdict.")
    base = plot(cells).encode(
        x=alt.X("arm:N", sort=None, title=None, axis=alt.Axis(orient="top", labelAngle=0)),
        y=alt.Y("group:N", sort=None, title=None),
        tooltip=tips(arm="Arm", group="Category", tasks="Tasks") + tips(".0%", pass_at_1="pass@1"),
    )
    scale = alt.Scale(domain=[0, 1], range=["#f6e3d7", "#27496d"], interpolate="lab")
    ink = alt.ExprRef(f"datum.pass_at_1 > 0.55 ? 'white' : '{INK}'")
    layers = [
        base.mark_rect(stroke="white", strokeWidth=2).encode(
            color=alt.Color("pass_at_1:Q", scale=scale, legend=None)
        ),
        base.mark_text(fontSize=12, color=ink).encode(text=alt.Text("pass_at_1:Q", format=".0%")),
    ]
    subtitle = "The table by category has the intervals, which are wide where a category has few tasks."
    return finish(results, layers, "pass@1 by category", subtitle, CELL * cells["group"].nunique())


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
        y=alt.Y("measure:N", sort=None, title=None, scale=alt.Scale(paddingInner=0.4)),
        yOffset=alt.YOffset("pair:N", sort=None),
        color=arm_colour(results, points["arm"]),
        tooltip=tips(pair="Pair", measure="Measure", tasks="Tasks") + tips(".2f", **numbers),
    )
    title = "Times as much as the CLI alone"
    layers = [
        dashed_line(x=1),
        base.mark_rule(opacity=0.45, strokeWidth=2).encode(
            x=alt.X("ratio_low:Q", title=title), x2="ratio_high:Q"
        ),
        base.mark_circle(size=70, opacity=1).encode(x=alt.X("ratio:Q", title=title)),
    ]
    subtitle = (
        "Ratio of means, paired by task, with 95% intervals. At the dashed line a wrapper adds nothing."
    )
    height = points["measure"].nunique() * (10 * points["pair"].nunique() + 18)
    return finish(results, layers, "What each wrapper adds to its CLI", subtitle, height)


@dataclass(frozen=True)
class Part:
    title: str
    table: pd.DataFrame  # of display strings, with the arm first
    notes: list[str]
    chart: Callable[[], Figure] | None = None  # drawn on demand, since a summary needs none


@dataclass(frozen=True, repr=False)
class Section:
    """A page takes it as HTML, a notebook shows its parts, and summary.md takes `markdown`."""

    results: Results
    parts: list[Part]

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __html__(self) -> str:
        return self._html(self.parts, page=True) if self.parts else ""

    def _ipython_display_(self) -> None:
        from IPython.display import display

        for part in self.parts:
            shown = [
                Fragment(self._html([part], page=False), _text(part)),
                *([part.chart()] if part.chart else []),
            ]
            display(*shown)  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        return "\n\n".join(map(_text, self.parts))

    @property
    def markdown(self) -> list[str]:
        blocks = []
        for part in self.parts:
            blocks += [f"## {part.title}", markdown_table(part.table), *map(escape, part.notes)]
        return blocks

    def _html(self, parts: list[Part], page: bool) -> str:
        colours, synthetic = arm_colours(self.results), synthetic_label(self.results)
        return render("agents.html", shown=parts, page=page, colours=colours, synthetic=synthetic)


def agent_section(results: Results) -> Section:
    """Results by difficulty and category, and each wrapper against its CLI. Empty unless agents differ."""
    trials = results.trials
    if "agent" not in trials or trials["agent"].nunique() < 2:
        return Section(results, [])
    overall = grouped_summary(results, None, None)
    k = int(overall["k"].max())
    by_difficulty = pd.concat([overall, grouped_summary(results, "difficulty", k)])
    title = "Agents by difficulty" if len(by_difficulty) > len(overall) else "Agents side by side"
    parts = [
        Part(
            title,
            results_table(by_difficulty, "Difficulty", k),
            [READING, *gap_notes(trials, overall), *model_notes(trials)],
        )
    ]
    if len(by_category := grouped_summary(results, "category", k)):
        table = results_table(by_category, "Category", k)
        parts.append(Part("Agents by category", table, [], lambda: category_map(results, by_category)))
    if len(overhead := wrapper_overhead(trials)):
        table, notes = overhead_table(overhead), overhead_notes(overhead)
        parts.append(Part("Wrappers' overhead", table, notes, lambda: overhead_chart(results, overhead)))
    return Section(results, parts)


def _text(part: Part) -> str:
    return "\n".join([part.title, part.table.to_string(index=False), *part.notes])
