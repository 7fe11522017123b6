"""Views beside the main verdict: as good and cheaper, the other metrics, and how a run stopped early."""

import altair as alt
import pandas as pd

from agentlab.core.words import counted, number
from agentlab.stats.cautions import quiet
from agentlab.stats.comparison import compare
from agentlab.stats.sentences import change, limits_text, margin_text, p_text
from agentlab.stats.stopping import narrowing
from agentlab.stats.tradeoff import MARGIN, tradeoff
from agentlab.stats.trials import METRICS, checked, find_metric, representative
from agentlab.tables.results import Results, kept
from agentlab.views import figure as fig
from agentlab.views.figure import Figure, plot, tips
from agentlab.views.findings import baseline_of, design_of, primary_metric
from agentlab.views.outcomes import unit_of

EXPLORATORY = ("resolved", "score", "cost_usd", "total_tokens", "wall_s", "tool_calls")
HEADINGS = ["Arm", "Metric", "Difference", "95% interval", "Adjusted p", "Exploratory verdict"]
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
        margin = margin or (design and design.margin) or MARGIN
        rows = tradeoff(results.trials, baseline, metric, margin=margin)
    return rows.dropna(subset=["diff", "ratio"])


def tradeoff_chart(results: Results, baseline: str | None = None, margin: float | None = None) -> Figure:
    """Is an arm as good, and cheaper? It is if both of its intervals lie in the shaded corner."""
    rows = tradeoffs(results, baseline, margin)
    if rows.empty:
        lack = "no two arms share tasks with verdicts and costs"
        return Figure(None, f"No chart of quality against cost: {lack}.")
    first, metric = rows.iloc[0], find_metric(rows["metric"].iloc[0])
    points = rows[["arm", "answer", "diff", "low", "high", "ratio", "ratio_low", "ratio_high"]].copy()
    points[["diff", "low", "high"]] *= 100
    floor = -100 * first["margin"]
    top = 1.15 * max(points[["diff", "low", "high"]].abs().max().max(), -2 * floor)
    right = max(1.25, 1.1 * points[["ratio", "ratio_high"]].max().max())
    spent = METRICS[first["cost_metric"]].label.capitalize()
    x = alt.X("ratio:Q", title=f"{spent}, times that of {first['baseline']}")
    y = alt.Y("diff:Q", title=f"Difference in {metric.label} (points)")
    x, y = x.scale(domain=[0, right], nice=False), y.scale(domain=[-top, top], nice=False)
    tooltip = tips(arm="Arm", answer="As good, and cheaper?") + tips("+.1f", diff="Points")
    tooltip += tips(".2f", ratio=f"{spent}, times")
    base = plot(points).encode(x=x, y=y, color=fig.arm_colour(results, points["arm"]), tooltip=tooltip)
    corner = plot(pd.DataFrame([{"ratio": 0, "one": 1, "diff": floor, "top": top}]))
    layers = [
        corner.mark_rect(color=GOOD_CORNER, opacity=0.13).encode(x=x, x2="one:Q", y=y, y2="top:Q"),
        fig.dashed_line(y=0),
        fig.dashed_line(x=1),
        fig.whiskers(base, "ratio_low", "ratio_high"),
        fig.whiskers(base, along="y"),
        fig.dots(base, **fig.BIG_DOT),
    ]
    within = margin_text(first["margin"], metric)
    subtitle = f"Yes, if both 95% intervals lie in the shaded corner: cheaper, and no worse by {within}."
    return fig.finish(results, layers, f"As good as {first['baseline']}, and cheaper?", subtitle, fig.HEIGHT)


def exploratory_table(
    results: Results, baseline: str | None = None, metric: str | None = None
) -> pd.DataFrame:
    """Verdicts on the metrics beside the one in question, corrected across all of the table's rows."""
    trials, baseline = checked(results.trials), baseline_of(results, baseline)
    shown = metric or primary_metric(results)
    varying = [name for name in EXPLORATORY if representative(trials, METRICS[name]).nunique() > 1]
    if baseline is None or not (names := [name for name in varying if name != shown]):
        return pd.DataFrame(columns=HEADINGS)
    with quiet():
        rows = compare(results.trials, baseline, names).dropna(subset="diff")
    cells = []
    for row in rows.to_dict("records"):
        measure, p = METRICS[row["metric"]], p_text(row["p_adjusted"])
        diff = change(row["diff"], measure)
        interval = "unknown" if pd.isna(row["low"]) else limits_text(row, measure)
        cells.append([str(row["arm"]), measure.label, diff, interval, p, row["verdict"]])
    table = pd.DataFrame(cells, columns=HEADINGS)
    table.attrs["notes"] = [
        f"Against {baseline}. These are leads for a next study, not this one's answer. "
        f"p is corrected across all {counted(len(cells), 'row')}; the intervals are not."
    ]
    return table


def stopping_chart(results: Results) -> Figure:
    """Each arm's interval as tasks came in, up to where it stopped."""
    design, trials, baseline = design_of(results), results.trials, results.baseline
    if design is None or baseline is None or "judged_tasks" not in trials or trials["arm"].nunique() < 2:
        return Figure(None, "No chart of early stopping: this run was not set to stop early.")
    metric = find_metric(design.metric)
    with quiet():
        looks = narrowing(trials, baseline, design.metric).dropna(subset="diff")
    if looks.empty:
        return Figure(None, "No chart of early stopping: no task has ended in all arms yet.")
    points = looks[["arm", "judged", "diff", "low", "high"]].copy()
    points[["diff", "low", "high"]] *= 100 if metric.kind == "rate" else 1
    reach = 3 * float(points.groupby("arm").tail(1)[["diff", "low", "high"]].abs().max().max()) or 1.0
    reach = min(reach, 100) if metric.kind == "rate" else reach
    planned = int(trials["planned_tasks"].max())
    x = alt.X("judged:Q", title=f"Tasks, of {planned:,} planned").scale(domain=[0, planned], nice=False)
    y = alt.Y("diff:Q", title=f"Difference ({unit_of(metric)})").scale(domain=[-reach, reach], clamp=True)
    tooltip = tips(arm="Arm") + tips(",.3~r", judged="Tasks", diff="Difference", **fig.INTERVAL)
    base = plot(points).encode(
        x=x.axis(tickMinStep=1, tickCount=8), color=fig.arm_colour(results, points["arm"])
    )
    layers = [
        base.mark_area(opacity=0.15).encode(y=fig.moved(y, "low"), y2="high:Q"),
        fig.dashed_line(y=0),
        base.mark_line(point=alt.OverlayMarkDef(size=30)).encode(y=y, tooltip=tooltip),
    ]
    title = f"Difference in {metric.label} from {baseline}, task by task"
    bands = "The bands are 95% intervals that hold at every look together."
    return fig.finish(results, layers, title, f"{bands} A line ends where its arm stopped.", fig.HEIGHT)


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
    whole = counted(planned * len(results.manifest.arms), "trial")
    return [*notes, f"That saved {skipped:,} of {whole}{saved}."]
