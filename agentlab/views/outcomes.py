"""Charts of outcomes: differences between arms, pass rates, and which tasks each arm resolved."""

from collections.abc import Sequence
from math import ceil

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
from agentlab.views import figure as fig
from agentlab.views.arms import GREY, PALETTE, arm_colours, arm_names, has_many_arms, trial_outcomes
from agentlab.views.figure import Figure, plot, tips
from agentlab.views.findings import arm_comparison, arm_summary, primary_metric
from agentlab.views.html import estimate

GROUPINGS = ("difficulty", "category", "language", "repo", "statement")
MOST_GROUPS = 12
MOST_KS = 12
MOST_LABELLED_TASKS, MOST_LABELLED_ARMS = 60, 24
RATE = {"pass_at_1": "rate", "pass_at_1_low": "low", "pass_at_1_high": "high"}  # a summary's columns
CELL_TIPS = {"task": "Task", "arm": "Arm", "label": "Attempts passed"}
MOST_SHAPES = 5000  # more make a page slow, unless they are drawn as one picture


def forest_plot(results: Results, baseline: str | None = None, metric: str | None = None) -> Figure:
    """Each arm's difference from the baseline, with its interval and verdict."""
    metric = metric or primary_metric(results)
    rows, measure = arm_comparison(results, baseline, metric).dropna(subset="diff"), find_metric(metric)
    if rows.empty:
        return Figure(None, f"No forest plot: no two arms share a task with a known {measure.label}.")
    baseline = str(rows["baseline"].iloc[0])
    rows[["diff", "low", "high"]] *= 100 if measure.kind == "rate" else 1
    verdicts = rows["reads" if "reads" in rows else "verdict"]
    rows["label"] = [f"{v}, {p_text(p)}" for v, p in zip(verdicts, rows["p_adjusted"], strict=True)]
    reach = float(rows[["diff", "low", "high"]].abs().max().max()) or 1.0
    x = alt.X("diff:Q", title=f"Difference from {baseline} ({unit_of(measure)})")
    x = x.scale(domain=[-reach, reach], nice=True)
    x = x.axis(tickCount=7, labelExpr="(datum.value > 0 ? '+' : '') + datum.label")
    tooltip = tips(arm="Arm") + tips("+,.3~r", diff="Difference", **fig.INTERVAL)
    tooltip += tips(tasks="Tasks", wins="Wins", ties="Ties", losses="Losses", label="Verdict")
    base = plot(rows[["arm", "diff", "low", "high", "tasks", "wins", "ties", "losses", "label"]])
    base = base.encode(y=fig.row_names("arm"), tooltip=tooltip)
    marks = base.encode(x=x, color=fig.arm_colour(results))
    layers = [fig.dashed_line(x=0), fig.whiskers(marks, **fig.BOLD), fig.dots(marks, **fig.BIG_DOT)]
    layers.append(fig.labels_beside(base))
    side = "Right" if measure.higher_is_better else "Left"
    allowing = {"repositories": " over repositories", "sequential": " that allow for every look"}
    opening = "Paired by task, with" if (rows["tasks"] > 1).any() else "With"
    how = next((words for method, words in allowing.items() if (rows["method"] == method).any()), "")
    subtitle = f"{opening} 95% intervals{how}; p is Holm-adjusted. {side} of the dashed line is better."
    title = f"Difference in {measure.label} from {baseline}"
    return fig.finish(results, layers, title, subtitle, fig.row_height(results) * len(rows))


def ranking_chart(results: Results, by: str | None = None, highlight: Sequence[str] = ()) -> Figure:
    """Arms by pass rate, best first. `by` groups them by a column, such as agent or model; `highlight` names a pair."""
    rows, names = arm_summary(results).dropna(subset="pass_at_1"), arm_names(results)
    if unknown := [arm for arm in highlight if arm not in names]:
        raise UserError(f"Unknown arm {unknown[0]!r}. {choices(unknown[0], names)}")
    if by is not None and by not in results.trials:
        raise UserError(f"The trials have no column {by!r} to group by. {choices(by, ['agent', 'model'])}")
    if rows.empty:
        return Figure(None, "No ranking: no trial has a verdict.")
    points = rows.rename(columns=RATE)[["arm", "tasks", *RATE.values()]]
    points = points.sort_values("rate", ascending=False, kind="stable")
    places = points["rate"].rank(method="min", ascending=False)
    points["label"] = places.map("{:.0f}. ".format) + points["rate"].map("{:.1%}".format)
    if by:
        groups = results.trials.groupby("arm")[by].first().astype("string")
        points["group"] = points["arm"].map(groups).fillna("not given")
        points = points.iloc[pd.factorize(points["group"])[0].argsort(kind="stable")]
        points["label"] += points["group"].radd("   ").where(~points["group"].duplicated(), "")
    colour = fig.arm_colour(results)
    if highlight:
        colours = dict.fromkeys(names, GREY) | dict(zip(highlight, PALETTE, strict=False))
        colour = alt.Color("arm:N", scale=fig.colour_scale(colours), legend=None)
    base = plot(points).encode(y=fig.row_names("arm", points["arm"]), tooltip=_tooltip("arm"))
    marks = base.encode(x=_rate(alt.X), color=colour)
    layers = [fig.whiskers(marks, opacity=0.7), fig.dots(marks), fig.labels_beside(base)]
    subtitle = "Each line is one arm's 95% interval. To tell two arms apart, compare them task by task."
    title = "Arms ranked by pass rate" + (f", within each {by}" if by else "")
    return fig.finish(results, layers, title, subtitle, fig.row_height(results) * len(points))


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
        x=alt.X("k:O", title="Attempts allowed (k)").axis(labelAngle=0).scale(type="band", paddingInner=0.7),
        xOffset=alt.XOffset("arm:N", sort=None),
        y=_rate(alt.Y, "pass@k"),
        color=fig.arm_colour(results, points["arm"]),
        tooltip=_tooltip("arm", "k"),
    )
    layers = [fig.whiskers(base, along="y"), base.mark_line(point=alt.OverlayMarkDef(size=60))]
    subtitle = "With 95% intervals. A curve is of the same tasks at every k."
    return fig.finish(results, layers, "Tasks resolved within k attempts", subtitle, fig.HEIGHT)


def cost_chart(results: Results) -> Figure:
    """Pass rate against mean cost, or against tokens where most arms' cost is unknown."""
    summary = arm_summary(results).dropna(subset="pass_at_1")
    costs = summary["cost_usd_mean"]
    priced = bool((costs > 0).any()) and enough(costs.count(), summary["total_tokens_mean"].count())
    spent = "cost_usd_mean" if priced else "total_tokens_mean"
    names = RATE | {spent: "spent", f"{spent}_low": "least", f"{spent}_high": "most"}
    points = summary.rename(columns=names).dropna(subset="spent")[["arm", "tasks", *names.values()]]
    if points.empty:
        lack = "no arm has both verdicts and costs or tokens"
        return Figure(None, f"No chart of cost against pass rate: {lack}.")
    title = "Mean cost per trial (USD)" if priced else "Mean tokens per trial"
    base = plot(points).encode(
        x=fig.channel(alt.X, "spent", title, "$,~r" if priced else "~s"),
        y=_rate(alt.Y),
        color=fig.arm_colour(results, points["arm"]),
        tooltip=_tooltip("arm") + tips(",.3~r", spent=title),
    )
    layers = [fig.whiskers(base, "least", "most")] if points["least"].notna().any() else []
    layers += [fig.whiskers(base, along="y"), fig.dots(base, **fig.BIG_DOT)]
    subtitle = "Up and to the left is better. The lines are 95% intervals for each arm alone."
    if left_out := results.trials["arm"].nunique() - len(points):
        subtitle += f" Left out, for lack of either: {counted(left_out, 'arm')}."
    return fig.finish(
        results, layers, f"Pass rate against {'cost' if priced else 'tokens'}", subtitle, fig.HEIGHT
    )


def group_chart(results: Results, by: str | None = None) -> Figure:
    """Pass rates by a column; by default the first of difficulty, category, language and repo that varies."""
    trials = trial_outcomes(results)
    if by is not None and by not in trials:
        raise UserError(f"The trials have no column {by!r} to group by. {choices(str(by), GROUPINGS)}")
    if not trials["passed"].count():
        return Figure(None, "No results by kind of task: no trial has a verdict.")
    if (by := by or next(iter(groupings(results)), None)) is None:
        lack = "no difficulty, category, language or repo tells them apart"
        return Figure(None, f"No results by kind of task: {lack}.")
    coloured = [arm for arm, colour in arm_colours(results).items() if colour != GREY]
    trials = trials[trials["arm"].isin(coloured)].copy()
    trials["group"] = trials[by].astype("string").fillna("not given")
    sizes = trials.dropna(subset="passed").groupby("group", sort=False)["task"].nunique()
    shown = sizes[sizes.rank(method="first", ascending=False) <= MOST_GROUPS]
    arms = [(arm, rows, stopped_at_first_pass(rows)) for arm, rows in trials.groupby("arm", sort=False)]
    points = pd.DataFrame(
        {"arm": arm, "group": f"{group} ({counted(size, 'task')})", **point}
        for arm, rows, stopped in arms
        for group, size in shown.items()
        if (point := _point(rows[rows["group"] == group], METRICS["resolved"], stopped))["tasks"]
    )
    base = plot(points).encode(
        x=_rate(alt.X),
        y=fig.row_names("group", paddingInner=0.3).axis(labelColor=fig.MUTED),
        yOffset=alt.YOffset("arm:N", sort=None),
        color=fig.arm_colour(results, points["arm"]),
        tooltip=_tooltip("arm", "group"),
    )
    cut = f" The {len(shown)} largest of {len(sizes)} groups." if len(shown) < len(sizes) else ""
    cut += " Only the baseline and the leaders." * has_many_arms(results)
    subtitle = f"With 95% intervals. Among many small groups, some differ by chance.{cut}"
    height = len(shown) * (10 * points["arm"].nunique() + 22)
    return fig.finish(results, [fig.whiskers(base), fig.dots(base)], f"Pass rate by {by}", subtitle, height)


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


def _rate(kind: type[fig.Channel], title: str = "Pass rate") -> fig.Channel:
    return fig.channel(kind, "rate", title, fig.PERCENT, 5)


def _tooltip(*names: str) -> list[alt.Tooltip]:
    return tips(**{name: name.title() for name in (*names, "tasks")}) + tips(
        ".1%", rate="Passed", **fig.INTERVAL
    )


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
    if cells["label"].str.len().max() * 7 > fig.WIDTH / len(arms):
        short = {" of ": "/", "not graded": "?", "excluded": "excl."}
        cells["label"] = cells["label"].replace(short, regex=True)
    base = plot(cells).encode(
        x=alt.X("arm:N", scale=alt.Scale(domain=arms), title=None, axis=fig.column_axis(arms, fig.WIDTH)),
        y=alt.Y("task:N", sort=alt.EncodingSortField("rank", op="min"), title=None),
        tooltip=tips(**CELL_TIPS, mean_score="Mean score", excluded="Excluded trials"),
    )
    layers = fig.heat_cells(base, fig.shade(), "label:N")
    subtitle = "Passed of graded attempts, easiest task first. Arms disagree where a row changes shade."
    return fig.finish(results, layers, "Outcome by task and arm", subtitle, fig.CELL * tasks)


def _whole_matrix(results: Results, cells: pd.DataFrame, arms: list[str]) -> Figure:
    """A row for each arm and a sliver for each task, so that hundreds fit and every arm's name can be read."""
    tasks = cells.sort_values("rank")["task"].unique().tolist()
    x = alt.X("task:N", title=f"{counted(len(tasks), 'task')}, easiest first").scale(domain=tasks)
    y = fig.row_names("arm", arms, paddingInner=0.12)
    marks = plot(cells.dropna(subset="rate")[["task", "arm", "rate", "label"]]).mark_rect()
    marks = marks.encode(x=x.axis(labels=False), y=y, color=fig.shade(), tooltip=tips(**CELL_TIPS))
    subtitle = "Arms disagree where a column changes shade. A gap has no verdict."
    shown = fig.finish(
        results, [marks], "Outcome by task and arm", subtitle, fig.row_height(results) * len(arms)
    )
    assert shown.chart is not None
    if len(cells) > MOST_SHAPES:
        shown.chart.usermeta = {"embedOptions": {"renderer": "canvas"}}
    return shown


def _cells(trials: pd.DataFrame) -> pd.DataFrame:
    marked = trials.assign(excluded=trials["outcome"] == "excluded")
    cells = marked.groupby(["task", "arm"], as_index=False).agg(
        rate=("passed", "mean"),
        passed=("passed", "sum"),
        graded=("passed", "count"),
        score=("score", "mean"),
        excluded=("excluded", "sum"),
        outcome=("outcome", "max"),
    )
    fraction = cells["passed"].astype(int).astype(str) + " of " + cells["graded"].astype(str)
    ease = cells.groupby("task")["rate"].mean().rank(method="first", ascending=False, na_option="bottom")
    return cells.assign(
        label=fraction.where(cells["graded"] > 0, cells["outcome"]),
        mean_score=[estimate("{:.0%}".format, score) for score in cells["score"]],
        rank=cells["task"].map(ease),
    )[["task", "arm", "rate", "label", "mean_score", "excluded", "rank"]]
