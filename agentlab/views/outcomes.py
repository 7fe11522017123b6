"""Charts of outcomes: differences between arms, pass rates, and which tasks each arm resolved."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import altair as alt
import pandas as pd

from agentlab.core.errors import UserError, choices
from agentlab.core.words import counted
from agentlab.stats.repositories import repository_names
from agentlab.stats.sentences import p_text
from agentlab.stats.summary import rate_of
from agentlab.stats.trials import (
    METRICS,
    Metric,
    enough,
    find_metric,
    pass_at,
    stopped_at_first_pass,
    task_values,
    usual_attempts,
)
from agentlab.tables.results import Results
from agentlab.views.arms import GREY, PALETTE, arm_colours, arm_names, has_many_arms, trial_outcomes
from agentlab.views.figure import (
    CELL,
    HEIGHT,
    INK,
    INTERVAL,
    MUTED,
    WIDTH,
    Figure,
    arm_colour,
    colour_scale,
    column_axis,
    dashed_line,
    finish,
    labels_beside,
    plot,
    row_height,
    tips,
)
from agentlab.views.findings import arm_comparison, arm_summary, primary_metric

GROUPINGS = ("difficulty", "category", "language", "repo", "statement")
MOST_GROUPS = 12
MOST_KS = 12
MOST_LABELLED_TASKS, MOST_LABELLED_ARMS = 60, 24
UNGRADED = "#f1f3f5"
MOST_SHAPES = 5000  # more make a page slow, unless they are drawn as one picture


def forest_plot(results: Results, baseline: str | None = None, metric: str | None = None) -> Figure:
    """Each arm's difference from the baseline, with its interval and verdict."""
    metric = metric or primary_metric(results)
    rows = arm_comparison(results, baseline, metric).dropna(subset="diff")
    if rows.empty:
        return Figure(
            None, f"No forest plot: no two arms share a task with a known {find_metric(metric).label}."
        )
    measure, baseline = find_metric(metric), str(rows["baseline"].iloc[0])
    rows[["diff", "low", "high"]] *= 100 if measure.kind == "rate" else 1
    verdicts = rows["reads" if "reads" in rows else "verdict"]
    rows["label"] = [f"{v}, {p_text(p)}" for v, p in zip(verdicts, rows["p_adjusted"], strict=True)]
    reach = float(rows[["diff", "low", "high"]].abs().max().max()) or 1.0
    axis: dict[str, Any] = {
        "title": f"Difference from {baseline} ({unit_of(measure)})",
        "scale": alt.Scale(domain=[-reach, reach], nice=True),
        "axis": alt.Axis(tickCount=7, labelExpr="(datum.value > 0 ? '+' : '') + datum.label"),
    }
    tooltip = tips(arm="Arm") + tips("+,.3~r", diff="Difference", **INTERVAL)
    tooltip += tips(tasks="Tasks", wins="Wins", ties="Ties", losses="Losses", label="Verdict")
    base = plot(rows[["arm", "diff", "low", "high", "tasks", "wins", "ties", "losses", "label"]]).encode(
        y=alt.Y("arm:N", sort=None, title=None), tooltip=tooltip
    )
    layers = [
        dashed_line(x=0),
        base.mark_rule(strokeWidth=3, strokeCap="round").encode(
            x=alt.X("low:Q", **axis), x2="high:Q", color=arm_colour(results)
        ),
        base.mark_circle(size=150, opacity=1, stroke="white").encode(
            x=alt.X("diff:Q", **axis), color=arm_colour(results)
        ),
        labels_beside(base),
    ]
    side = "Right" if measure.higher_is_better else "Left"
    allowing = {"repositories": " over repositories", "sequential": " that allow for every look"}
    opening = "Paired by task, with" if (rows["tasks"] > 1).any() else "With"
    how = next((words for method, words in allowing.items() if (rows["method"] == method).any()), "")
    subtitle = f"{opening} 95% intervals{how}; p is Holm-adjusted. {side} of the dashed line is better."
    return finish(
        results,
        layers,
        f"Difference in {measure.label} from {baseline}",
        subtitle,
        row_height(results) * len(rows),
    )


def ranking_chart(results: Results, by: str | None = None, highlight: Sequence[str] = ()) -> Figure:
    """Arms by pass rate, best first. `by` groups them by a column, such as agent or model; `highlight` names a pair."""
    rows, names = arm_summary(results).dropna(subset="pass_at_1"), arm_names(results)
    if unknown := [arm for arm in highlight if arm not in names]:
        raise UserError(f"Unknown arm {unknown[0]!r}. {choices(unknown[0], names)}")
    if by is not None and by not in results.trials:
        raise UserError(f"The trials have no column {by!r} to group by. {choices(by, ['agent', 'model'])}")
    if rows.empty:
        return Figure(None, "No ranking: no trial has a verdict.")
    ends = {"pass_at_1": "rate", "pass_at_1_low": "low", "pass_at_1_high": "high"}
    points = rows.rename(columns=ends)[["arm", "tasks", *ends.values()]].sort_values(
        "rate", ascending=False, kind="stable"
    )
    points["label"] = [
        f"{rank}. {rate:.1%}"
        for rank, rate in zip(
            points["rate"].rank(method="min", ascending=False).astype(int), points["rate"], strict=True
        )
    ]
    if by:
        points["group"] = (
            points["arm"].map(results.trials.groupby("arm")[by].first().astype("string")).fillna("not given")
        )
        points = points.iloc[pd.factorize(points["group"])[0].argsort(kind="stable")]
        points["label"] += points["group"].radd("   ").where(~points["group"].duplicated(), "")
    colour = arm_colour(results)
    if highlight:
        colours = dict.fromkeys(names, GREY) | dict(zip(highlight, PALETTE, strict=False))
        colour = alt.Color("arm:N", scale=colour_scale(colours), legend=None)
    base = plot(points).encode(
        y=alt.Y("arm:N", scale=alt.Scale(domain=list(points["arm"])), title=None), tooltip=_tooltip("arm")
    )
    layers = [
        base.mark_rule(strokeWidth=2, opacity=0.7).encode(
            x=_rate(alt.X, "low", "Pass rate"), x2="high:Q", color=colour
        ),
        base.mark_circle(size=80, opacity=1).encode(x=_rate(alt.X, "rate", "Pass rate"), color=colour),
        labels_beside(base),
    ]
    subtitle = "Each line is one arm's 95% interval. To tell two arms apart, compare them task by task."
    title = "Arms ranked by pass rate" + (f", within each {by}" if by else "")
    return finish(results, layers, title, subtitle, row_height(results) * len(points))


def unit_of(metric: Metric) -> str:
    if metric.kind == "rate":
        return "percentage points"
    unit = {"cost_usd": "USD", "wall_s": "seconds"}.get(metric.column, metric.column.replace("_", " "))
    return f"{unit} per trial"


def pass_at_k_chart(results: Results) -> Figure:
    """The chance that any of k attempts passes, by arm."""
    arms = trial_outcomes(results).groupby("arm", sort=False)
    points = pd.DataFrame([{"arm": arm, **point} for arm, rows in arms for point in _curve(rows)])
    if points.empty:
        return Figure(None, "No pass@k curves: no trial has a verdict.")
    if points["k"].max() == 1:
        return Figure(None, "No pass@k curves: they need at least two graded attempts of most tasks.")
    base = plot(points).encode(
        x=alt.X(
            "k:O",
            title="Attempts allowed (k)",
            axis=alt.Axis(labelAngle=0),
            scale=alt.Scale(type="band", paddingInner=0.7),
        ),
        xOffset=alt.XOffset("arm:N", sort=None),
        color=arm_colour(results, points["arm"]),
        tooltip=_tooltip("arm", "k"),
    )
    layers = [
        base.mark_rule(opacity=0.45, strokeWidth=2).encode(y=_rate(alt.Y, "low", "pass@k"), y2="high:Q"),
        base.mark_line(point=alt.OverlayMarkDef(size=60)).encode(y=_rate(alt.Y, "rate", "pass@k")),
    ]
    subtitle = "With 95% intervals. A curve is of the same tasks at every k."
    return finish(results, layers, "Tasks resolved within k attempts", subtitle, HEIGHT)


def cost_chart(results: Results) -> Figure:
    """Pass rate against mean cost, or against tokens where most arms' cost is unknown."""
    summary = arm_summary(results).dropna(subset="pass_at_1")
    costs = summary["cost_usd_mean"]
    priced = bool((costs > 0).any()) and enough(costs.count(), summary["total_tokens_mean"].count())
    spent = "cost_usd_mean" if priced else "total_tokens_mean"
    names = {"pass_at_1": "rate", "pass_at_1_low": "low", "pass_at_1_high": "high", spent: "spent"}
    names |= {f"{spent}_low": "least", f"{spent}_high": "most"}
    points = summary.rename(columns=names).dropna(subset="spent")[["arm", "tasks", *names.values()]]
    if points.empty:
        return Figure(
            None, "No chart of cost against pass rate: no arm has both verdicts and costs or tokens."
        )
    title = "Mean cost per trial (USD)" if priced else "Mean tokens per trial"
    axis: dict[str, Any] = {"title": title, "axis": alt.Axis(tickCount=6, format="$,~r" if priced else "~s")}
    tooltip = _tooltip("arm") + tips(",.3~r", spent=title)
    base = plot(points).encode(color=arm_colour(results, points["arm"]), tooltip=tooltip)
    x, y = alt.X("spent:Q", **axis), _rate(alt.Y, "rate", "Pass rate")
    whisker = base.mark_rule(opacity=0.45, strokeWidth=2)
    across = whisker.encode(x=alt.X("least:Q", **axis), x2="most:Q", y=y)
    layers = [
        *([across] if points["least"].notna().any() else []),
        whisker.encode(x=x, y=_rate(alt.Y, "low", "Pass rate"), y2="high:Q"),
        base.mark_circle(size=150, opacity=1, stroke="white").encode(x=x, y=y),
    ]
    subtitle = "Up and to the left is better. The lines are 95% intervals for each arm alone."
    if left_out := results.trials["arm"].nunique() - len(points):
        subtitle += f" Left out, for lack of either: {counted(left_out, 'arm')}."
    return finish(results, layers, f"Pass rate against {'cost' if priced else 'tokens'}", subtitle, HEIGHT)


def group_chart(results: Results, by: str | None = None) -> Figure:
    """Pass rates by a column; by default the first of difficulty, category, language and repo that varies."""
    trials = trial_outcomes(results)
    if by is not None and by not in trials:
        raise UserError(f"The trials have no column {by!r} to group by. {choices(str(by), GROUPINGS)}")
    if not trials["passed"].count():
        return Figure(None, "No results by kind of task: no trial has a verdict.")
    if (by := by or next(iter(groupings(results)), None)) is None:
        return Figure(
            None, "No results by kind of task: no difficulty, category, language or repo tells them apart."
        )
    coloured = [arm for arm, colour in arm_colours(results).items() if colour != GREY]
    trials = trials[trials["arm"].isin(coloured)].copy()
    trials["group"] = trials[by].astype("string").fillna("not given")
    sizes = trials.dropna(subset="passed").groupby("group", sort=False)["task"].nunique()
    shown = sizes[sizes.rank(method="first", ascending=False) <= MOST_GROUPS]
    points = pd.DataFrame(
        {"arm": arm, "group": f"{group} ({counted(size, 'task')})", **point}
        for arm, rows, stopped in [
            (a, r, stopped_at_first_pass(r)) for a, r in trials.groupby("arm", sort=False)
        ]
        for group, size in shown.items()
        if (point := _point(rows[rows["group"] == group], METRICS["resolved"], stopped))["tasks"]
    )
    base = plot(points).encode(
        y=alt.Y(
            "group:N",
            sort=None,
            title=None,
            scale=alt.Scale(paddingInner=0.3),
            axis=alt.Axis(labelColor=MUTED),
        ),
        yOffset=alt.YOffset("arm:N", sort=None),
        color=arm_colour(results, points["arm"]),
        tooltip=_tooltip("arm", "group"),
    )
    layers = [
        base.mark_rule(opacity=0.45, strokeWidth=2).encode(x=_rate(alt.X, "low", "Pass rate"), x2="high:Q"),
        base.mark_circle(size=70, opacity=1).encode(x=_rate(alt.X, "rate", "Pass rate")),
    ]
    cut = f" The {len(shown)} largest of {len(sizes)} groups." if len(shown) < len(sizes) else ""
    cut += " Only the baseline and the leaders." * has_many_arms(results)
    subtitle = f"With 95% intervals. Among many small groups, some differ by chance.{cut}"
    return finish(
        results, layers, f"Pass rate by {by}", subtitle, len(shown) * (10 * points["arm"].nunique() + 22)
    )


def groupings(results: Results) -> list[str]:
    return [name for name in GROUPINGS if name in results.trials and results.trials[name].nunique() > 1]


def _curve(trials: pd.DataFrame) -> list[dict[str, float]]:
    most, stopped = usual_attempts(trials), stopped_at_first_pass(trials)
    if not most:
        return []
    if not stopped:  # or the curve could fall, as tasks with fewer attempts drop out
        trials = trials[trials.groupby("task")["passed"].transform("count") >= most]
    ks = sorted({*range(1, most, ceil(most / MOST_KS)), most})
    return [{"k": k, **point} for k in ks if (point := _point(trials, pass_at(k), stopped))["tasks"]]


def _point(trials: pd.DataFrame, metric: Metric, stopped: bool) -> dict[str, float]:
    rate, low, high = rate_of(trials, metric, stopped, repository_names(trials))
    return {"rate": rate, "low": low, "high": high, "tasks": len(task_values(trials, metric, stopped))}


def _rate(channel: Any, field: str, title: str) -> Any:
    return channel(
        f"{field}:Q", title=title, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format=".0%", tickCount=5)
    )


def _tooltip(*names: str) -> list[alt.Tooltip]:
    return tips(**{name: name.title() for name in (*names, "tasks")}) + tips(".1%", rate="Passed", **INTERVAL)


def heat_map(results: Results) -> Figure:
    """The share of attempts that passed, by task and arm."""
    if results.trials.empty:
        return Figure(None, "No heat map: there are no trials.")
    cells = _cells(trial_outcomes(results))
    if results.manifest is None and cells["rate"].isna().all():
        return Figure(None, "No heat map: no trial has a verdict. A table of verdicts can be joined to logs.")
    tasks = cells["task"].nunique()
    arms = [arm for arm in arm_names(results) if (cells["arm"] == arm).any()]
    if len(arms) > MOST_LABELLED_ARMS or tasks > MOST_LABELLED_TASKS:
        return _whole_matrix(results, cells, arms)
    if cells["label"].str.len().max() * 7 > WIDTH / len(arms):
        cells["label"] = cells["label"].replace(
            {" of ": "/", "not graded": "?", "excluded": "excl."}, regex=True
        )
    base = plot(cells).encode(
        x=alt.X("arm:N", scale=alt.Scale(domain=arms), title=None, axis=column_axis(arms, WIDTH)),
        y=alt.Y("task:N", sort=alt.EncodingSortField("rank", op="min"), title=None),
        tooltip=tips(
            task="Task",
            arm="Arm",
            label="Attempts passed",
            mean_score="Mean score",
            excluded="Excluded trials",
        ),
    )
    ink = alt.ExprRef(f"!isValid(datum.rate) ? '{MUTED}' : datum.rate > 0.55 ? 'white' : '{INK}'")
    layers = [
        base.mark_rect(fill=UNGRADED, stroke="white", strokeWidth=2),
        base.transform_filter("isValid(datum.rate)")
        .mark_rect(stroke="white", strokeWidth=2)
        .encode(color=_shade()),
        base.mark_text(fontSize=12, color=ink).encode(text="label:N"),
    ]
    subtitle = "Passed of graded attempts, easiest task first. Arms disagree where a row changes shade."
    return finish(results, layers, "Outcome by task and arm", subtitle, CELL * tasks)


def _whole_matrix(results: Results, cells: pd.DataFrame, arms: list[str]) -> Figure:
    """A row for each arm and a sliver for each task, so that hundreds fit and every arm's name can be read."""
    tasks = cells.sort_values("rank")["task"].unique().tolist()
    marks = (
        plot(cells.dropna(subset="rate")[["task", "arm", "rate", "label"]])
        .mark_rect()
        .encode(
            x=alt.X(
                "task:N",
                scale=alt.Scale(domain=tasks),
                title=f"{counted(len(tasks), 'task')}, easiest first",
                axis=alt.Axis(labels=False),
            ),
            y=alt.Y("arm:N", scale=alt.Scale(domain=arms, paddingInner=0.12), title=None),
            color=_shade(),
            tooltip=tips(task="Task", arm="Arm", label="Attempts passed"),
        )
    )
    subtitle = "Arms disagree where a column changes shade. A gap has no verdict."
    figure = finish(results, [marks], "Outcome by task and arm", subtitle, row_height(results) * len(arms))
    assert figure.chart is not None
    if len(cells) > MOST_SHAPES:
        figure.chart.usermeta = {"embedOptions": {"renderer": "canvas"}}
    return figure


def _shade() -> alt.Color:
    return alt.Color(
        "rate:Q",
        title="Passed",
        scale=alt.Scale(domain=[0, 1], range=["#f6e3d7", "#2f5d92"], interpolate="lab"),
        legend=alt.Legend(format=".0%", gradientLength=100, values=[0, 0.5, 1]),
    )


def _cells(trials: pd.DataFrame) -> pd.DataFrame:
    cells = (
        trials.assign(excluded=trials["outcome"] == "excluded")
        .groupby(["task", "arm"], as_index=False)
        .agg(
            rate=("passed", "mean"),
            passed=("passed", "sum"),
            graded=("passed", "count"),
            score=("score", "mean"),
            excluded=("excluded", "sum"),
            outcome=("outcome", "max"),
        )
    )
    fraction = cells["passed"].astype(int).astype(str) + " of " + cells["graded"].astype(str)
    ease = cells.groupby("task")["rate"].mean().rank(method="first", ascending=False, na_option="bottom")
    return cells.assign(
        label=fraction.where(cells["graded"] > 0, cells["outcome"]),
        mean_score=["unknown" if pd.isna(score) else f"{score:.0%}" for score in cells["score"]],
        rank=cells["task"].map(ease),
    )[["task", "arm", "rate", "label", "mean_score", "excluded", "rank"]]
