"""Views beside the main verdict: as good and cheaper, the other metrics, and how a run stopped early."""

from typing import Any

import altair as alt
import pandas as pd

from agentlab.core.words import counted, number
from agentlab.stats.cautions import quiet
from agentlab.stats.comparison import compare
from agentlab.stats.sentences import change, margin_text, p_text
from agentlab.stats.stopping import narrowing
from agentlab.stats.tradeoff import MARGIN, tradeoff
from agentlab.stats.trials import METRICS, checked, find_metric, representative
from agentlab.tables.results import Results, kept
from agentlab.views.figure import HEIGHT, INTERVAL, Figure, arm_colour, dashed_line, finish, plot, tips
from agentlab.views.findings import baseline_of, design_of, primary_metric
from agentlab.views.outcomes import unit_of

EXPLORATORY = ("resolved", "score", "cost_usd", "total_tokens", "wall_s", "tool_calls")
GOOD_CORNER = "#2e9e6b"


@kept
def tradeoffs(results: Results, baseline: str | None = None, margin: float | None = None) -> pd.DataFrame:
    """The rows of `lab.tradeoff` that have both an outcome and a cost. The margin is by default the run's own."""
    design, metric = design_of(results), primary_metric(results)
    if find_metric(metric).kind != "rate":
        design, metric = None, "resolved"
    baseline = baseline_of(results, baseline)
    if baseline is None or not {"resolved", "cost_usd"} <= set(results.trials):
        return pd.DataFrame(columns=["sentence"])
    with quiet():
        rows = tradeoff(
            results.trials, baseline, metric, margin=margin or (design and design.margin) or MARGIN
        )
    return rows.dropna(subset=["diff", "ratio"])


def tradeoff_chart(results: Results, baseline: str | None = None, margin: float | None = None) -> Figure:
    """Is an arm as good, and cheaper? It is if both of its intervals lie in the shaded corner."""
    rows = tradeoffs(results, baseline, margin)
    if rows.empty:
        return Figure(
            None, "No chart of quality against cost: no two arms share tasks with verdicts and costs."
        )
    first, metric = rows.iloc[0], find_metric(rows["metric"].iloc[0])
    points = rows[["arm", "answer", "diff", "low", "high", "ratio", "ratio_low", "ratio_high"]].copy()
    points[["diff", "low", "high"]] *= 100
    floor = -100 * first["margin"]
    top = 1.15 * max(points[["diff", "low", "high"]].abs().max().max(), -2 * floor)
    right = max(1.25, 1.1 * points[["ratio", "ratio_high"]].max().max())
    spent = METRICS[first["cost_metric"]].label.capitalize()
    across: dict[str, Any] = {
        "title": f"{spent}, times that of {first['baseline']}",
        "scale": alt.Scale(domain=[0, right], nice=False),
    }
    up: dict[str, Any] = {
        "title": f"Difference in {metric.label} (points)",
        "scale": alt.Scale(domain=[-top, top], nice=False),
    }
    x, y = alt.X("ratio:Q", **across), alt.Y("diff:Q", **up)
    tooltip = tips(arm="Arm", answer="As good, and cheaper?") + tips("+.1f", diff="Points")
    tooltip += tips(".2f", ratio=f"{spent}, times")
    base = plot(points).encode(color=arm_colour(results, points["arm"]), tooltip=tooltip)
    corner = plot(pd.DataFrame([{"ratio": 0, "one": 1, "diff": floor, "top": top}]))
    whisker = base.mark_rule(opacity=0.55, strokeWidth=2)
    layers = [
        corner.mark_rect(color=GOOD_CORNER, opacity=0.13).encode(x=x, x2="one:Q", y=y, y2="top:Q"),
        dashed_line(y=0),
        dashed_line(x=1),
        whisker.encode(x=alt.X("ratio_low:Q", **across), x2="ratio_high:Q", y=y),
        whisker.encode(x=x, y=alt.Y("low:Q", **up), y2="high:Q"),
        base.mark_circle(size=150, opacity=1, stroke="white").encode(x=x, y=y),
    ]
    within = margin_text(first["margin"], metric)
    subtitle = f"Yes, if both 95% intervals lie in the shaded corner: cheaper, and no worse by {within}."
    return finish(results, layers, f"As good as {first['baseline']}, and cheaper?", subtitle, HEIGHT)


def exploratory_table(
    results: Results, baseline: str | None = None, metric: str | None = None
) -> pd.DataFrame:
    """Verdicts on the metrics beside the one in question, corrected across all of the table's rows."""
    trials, baseline = checked(results.trials), baseline_of(results, baseline)
    shown = metric or primary_metric(results)
    names = [
        name for name in EXPLORATORY if name != shown and representative(trials, METRICS[name]).nunique() > 1
    ]
    table = pd.DataFrame(
        columns=["Arm", "Metric", "Difference", "95% interval", "Adjusted p", "Exploratory verdict"]
    )
    if baseline is None or not names:
        return table
    with quiet():
        rows = compare(results.trials, baseline, names).dropna(subset="diff")
    cells = []
    for row in rows.to_dict("records"):
        diff, low, high = (change(row[name], METRICS[row["metric"]]) for name in ("diff", "low", "high"))
        interval = "unknown" if pd.isna(row["low"]) else f"{low} to {high}"
        cells.append(
            [
                str(row["arm"]),
                METRICS[row["metric"]].label,
                diff,
                interval,
                p_text(row["p_adjusted"]),
                row["verdict"],
            ]
        )
    table = pd.DataFrame(cells, columns=table.columns)
    table.attrs["notes"] = [
        f"Against {baseline}. These are leads for a next study, not this one's answer. "
        f"p is corrected across all {counted(len(cells), 'row')}; the intervals are not."
    ]
    return table


def stopping_chart(results: Results) -> Figure:
    """Each arm's interval as tasks came in, up to where it stopped."""
    design, trials = design_of(results), results.trials
    if (
        design is None
        or "judged_tasks" not in trials
        or results.baseline is None
        or trials["arm"].nunique() < 2
    ):
        return Figure(None, "No chart of early stopping: this run was not set to stop early.")
    metric = find_metric(design.metric)
    with quiet():
        looks = narrowing(trials, results.baseline, design.metric).dropna(subset="diff")
    if looks.empty:
        return Figure(None, "No chart of early stopping: no task has ended in all arms yet.")
    points = looks[["arm", "judged", "diff", "low", "high"]].copy()
    points[["diff", "low", "high"]] *= 100 if metric.kind == "rate" else 1
    reach = 3 * float(points.groupby("arm").tail(1)[["diff", "low", "high"]].abs().max().max()) or 1.0
    reach = min(reach, 100) if metric.kind == "rate" else reach
    planned = int(trials["planned_tasks"].max())
    x = alt.X(
        "judged:Q",
        title=f"Tasks, of {planned:,} planned",
        scale=alt.Scale(domain=[0, planned], nice=False),
        axis=alt.Axis(tickMinStep=1, tickCount=8),
    )
    up: dict[str, Any] = {
        "title": f"Difference ({unit_of(metric)})",
        "scale": alt.Scale(domain=[-reach, reach], clamp=True),
    }
    tooltip = tips(arm="Arm") + tips(",.3~r", judged="Tasks", diff="Difference", **INTERVAL)
    base = plot(points).encode(x=x, color=arm_colour(results, points["arm"]))
    layers = [
        base.mark_area(opacity=0.15).encode(y=alt.Y("low:Q", **up), y2="high:Q"),
        dashed_line(y=0),
        base.mark_line(point=alt.OverlayMarkDef(size=30)).encode(y=alt.Y("diff:Q", **up), tooltip=tooltip),
    ]
    subtitle = (
        "The bands are 95% intervals that hold at every look together. A line ends where its arm stopped."
    )
    return finish(
        results,
        layers,
        f"Difference in {metric.label} from {results.baseline}, task by task",
        subtitle,
        HEIGHT,
    )


def stopping_notes(results: Results) -> list[str]:
    """Why each arm stopped, and what that saved at each arm's own mean cost."""
    if (design := design_of(results)) is None or not design.stopped or results.manifest is None:
        return []
    tasks = len({*design.plans[-1].tasks} - {*results.manifest.dropped})
    reasons = {"sure": "its verdict was sure", "hopeless": "the rest were unlikely to give a verdict"}
    notes = [
        f"{arm} stopped after {design.judged[arm]:,} of {counted(tasks, 'task')}: {reasons[reason]}."
        for arm, reason in design.stopped.items()
    ]
    ended = {*design.stopped, *([results.baseline] if design.judged.keys() <= design.stopped.keys() else ())}
    planned, skipped, dollars = tasks * results.manifest.attempts, 0, 0.0
    for arm, trials in checked(results.trials).groupby("arm", observed=True):
        if arm in ended:
            skipped += (left := max(planned - len(trials), 0))
            dollars += left * representative(trials, METRICS["cost_usd"]).mean()
    saved = f", about {number(dollars)} USD" if dollars > 0 else ""
    return [
        *notes,
        f"That saved {skipped:,} of {counted(planned * len(results.manifest.arms), 'trial')}{saved}.",
    ]
