"""Where tokens and variance go, and what a next study would cost."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import altair as alt
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.words import counted, number
from agentlab.stats.attribution import SOURCES, attributable, token_attribution
from agentlab.stats.planning import plan
from agentlab.stats.trials import KEY, METRICS, checked, of_covered_arms, representative_by_arm
from agentlab.stats.variance import variance_shares
from agentlab.tables.results import Results, kept
from agentlab.views.arms import arm_names, trial_outcomes
from agentlab.views.figure import (
    INK,
    ROW,
    WIDTH,
    Figure,
    arm_colour,
    colour_scale,
    finish,
    labels_beside,
    plot,
    row_height,
    tips,
)
from agentlab.views.findings import arm_summary

MOST_TRAJECTORIES = 300
SPLIT_METRICS = ("resolved", "total_tokens", "cost_usd", "wall_s")
# Paul Tol's light palette: pale, so that no part is taken for an arm and dark labels stay legible.
PARTS = (
    "#77aadd",
    "#ee8866",
    "#eedd88",
    "#44bb99",
    "#ffaabb",
    "#bbcc33",
    "#99ddff",
    "#c3a6d8",
    "#c9a27e",
    "#9aa5b1",
)
GREY = "#dddddd"
TOKEN_KINDS = {
    "cache_read_tokens": "cache reads",
    "cache_write_tokens": "cache writes",
    "input_tokens": "uncached input",
    "output_tokens": "output",
}
VARIANCE_SOURCES = ("task", "arm", "interaction", "chance", "interaction and chance")
MOST_CODES, MOST_DOTS = 9, 3000
BAR_ROW = 48
MEANS = {
    "total_tokens_mean": "Mean tokens",
    "total_tokens_mean_low": "Interval from",
    "total_tokens_mean_high": "Interval to",
    "input_tokens_mean": "Uncached input",
    "cache_read_tokens_mean": "Cache reads",
    "cache_write_tokens_mean": "Cache writes",
    "output_tokens_mean": "Output",
}


def sample_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """As many as are worth reading. A large run gives a seeded sample, the same tasks in each arm."""
    tasks = trials["task"].drop_duplicates().sample(frac=1, random_state=0)
    order = {task: rank for rank, task in enumerate(tasks)}
    ranked = trials.assign(rank=trials["task"].map(order)).sort_values(["attempt", "rank"])
    if len(trials) <= MOST_TRAJECTORIES:
        return ranked
    return ranked.groupby("arm").head(max(1, MOST_TRAJECTORIES // trials["arm"].nunique()))


def attributed_trials(results: Results) -> pd.DataFrame:
    return of_covered_arms(attributable(results), checked(results.trials))


@kept
def attribution_by_arm(results: Results) -> pd.DataFrame:
    """Mean context tokens by arm and source, in a sample of the trials."""
    found = token_attribution(results, sample_trials(attributed_trials(results)))
    if found.empty:
        return pd.DataFrame(columns=["arm", "source", "tokens", "share", "trials"])
    by_trial = found.groupby(["arm", "task", "attempt", "source"])["tokens"].sum().unstack(fill_value=0)
    means = by_trial.groupby(["arm", "task"]).mean().groupby("arm").mean().reset_index()
    table = means.melt("arm", var_name="source", value_name="tokens")
    return table.assign(
        share=table["tokens"] / table.groupby("arm")["tokens"].transform("sum"),
        trials=table["arm"].map(by_trial.groupby("arm").size()),
    )


@kept
def variance_by_metric(results: Results) -> pd.DataFrame:
    tables = [variance_shares(results.trials, metric).assign(metric=metric) for metric in SPLIT_METRICS]
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


@kept
def next_designs(results: Results, effect: float) -> pd.DataFrame:
    """With these trials as the pilot. A pass rate with no room to rise so far is planned for a drop."""
    trials = trial_outcomes(results)
    if not trials["passed"].count():
        return pd.DataFrame(columns=["tasks"])
    try:
        return plan(results.trials, effect=effect)
    except UserError:
        if not (isinstance(effect, float) and 0 < effect < 1):
            raise
        return plan(results.trials, effect=-effect)


def token_makeup(results: Results) -> Figure:
    """Each arm's mean tokens, by kind."""
    trials = checked(results.trials)
    kinds = pd.DataFrame(
        {label: representative_by_arm(trials, METRICS[name]) for name, label in TOKEN_KINDS.items()}
    )
    kinds = kinds.dropna(subset=["uncached input", "output"]).dropna(axis=1, how="all")
    if kinds.empty:
        return Figure(None, "No token make-up: in no arm do half of the scored trials have tokens by kind.")
    # As in the total, a cache that a log does not mention adds nothing.
    means = kinds.fillna(0).groupby([trials["arm"], trials["task"]]).mean().groupby("arm").mean()
    parts = means.reset_index().melt("arm", var_name="part").rename(columns={"arm": "row"})
    layers = _bars(parts, arm_names(results), _colours(*TOKEN_KINDS.values()), "Mean tokens per trial", "~s")
    subtitle = "Cache reads are the cheapest kind, and output the dearest. Tasks weigh the same."
    return finish(results, layers, "Tokens by kind", subtitle, row_height(results) * len(means))


def attribution_chart(results: Results) -> Figure:
    """Each arm's context tokens, by what put them into the context."""
    table = attribution_by_arm(results)
    if table.empty:
        return Figure(None, "No token attribution: it needs logs that count tokens step by step.")
    parts = table.rename(columns={"arm": "row", "source": "part", "tokens": "value"})
    colours = dict(zip(SOURCES, (*PARTS, GREY), strict=True))
    layers = _bars(parts, arm_names(results), colours, "Mean context tokens per trial", "~s")
    read, known = int(table.groupby("arm")["trials"].first().sum()), len(attributed_trials(results))
    sample = f" From {read:,} of {known:,} trials." if read < known else ""
    subtitle = (
        f"A token counts every time that it is sent. Totals are measured; the split is estimated.{sample}"
    )
    return finish(
        results, layers, "What fills the context", subtitle, row_height(results) * table["arm"].nunique()
    )


def variance_chart(results: Results) -> Figure:
    """The share of variance due to the task, the arm, their interaction and chance."""
    table = variance_by_metric(results)
    if table.empty:
        return Figure(
            None, "No variance shares: they need values that vary, on tasks run in two arms or twice."
        )
    labels = [METRICS[name].label for name in table["metric"]]
    parts = pd.DataFrame({"row": labels, "part": table["source"], "value": table["share"]})
    layers = _bars(parts, labels, _colours(*VARIANCE_SOURCES), "Share of the variance between trials", ".0%")
    subtitle = (
        "Interaction: an arm suits some tasks more than others. With few tasks or arms these are rough."
    )
    return finish(results, layers, "Why trials differ", subtitle, ROW * len(set(labels)))


def error_chart(results: Results) -> Figure:
    """Failed tool calls per trial: edits by their code, and other tools by their kind."""
    trials = checked(results.trials)
    told = pd.concat(
        [results.tool_calls.dropna(subset="ok")[KEY], trials.loc[trials["tool_calls"].isin([0]), KEY]]
    )
    scored = trials.loc[trials["exclusion"] == "", KEY].merge(told.drop_duplicates(), on=KEY)
    scored = of_covered_arms(scored, trials)
    calls = results.tool_calls.merge(scored, on=KEY).dropna(subset="ok")
    if calls.empty:
        return Figure(None, "No chart of tool errors: too few logs say whether their tool calls worked.")
    call = [*KEY, "step", "call_id"]
    codes = results.edits.dropna(subset="error").drop_duplicates(call)[[*call, "error"]]
    failed = calls[~calls["ok"]].merge(codes, on=call, how="left")
    if failed.empty:
        return Figure(None, f"No chart of tool errors: none of {len(calls):,} tool calls failed.")
    part = failed["error"].replace("OTHER", pd.NA).fillna(failed["kind"] + " tool, no code")
    common = list(part.value_counts().index[:MOST_CODES])
    counts = failed.assign(part=part.where(part.isin(common), "rarer errors")).groupby(["arm", "part"]).size()
    rates = counts.unstack(fill_value=0).reindex(scored["arm"].unique(), fill_value=0)
    rates = rates.div(scored["arm"].value_counts(), axis=0).rename_axis("row").reset_index()
    colours = _colours(*common) | {"rarer errors": GREY}
    layers = _bars(
        rates.melt("row", var_name="part"), arm_names(results), colours, "Failed calls per trial", "~g"
    )
    subtitle = f"{len(failed):,} of {len(calls):,} calls failed. Trials whose logs do not say are left out."
    return finish(results, layers, "Tool errors by code", subtitle, row_height(results) * len(rates))


def _colours(*parts: str) -> dict[str, str]:
    return dict(zip(parts, cycle(PARTS)))


def _bars(
    parts: pd.DataFrame, rows: list[str], colours: Mapping[str, str], title: str, form: str
) -> list[alt.Chart]:
    """`parts` has a row, a part and a value. Parts stack in the order of `colours`.

    Small counts are labelled with their values, and all else with shares.
    """
    rows = [row for row in dict.fromkeys(rows) if (parts["row"] == row).any()]
    parts = parts.astype({"value": float}).query("value > 0")
    shown = [part for part in colours if (parts["part"] == part).any()]
    parts = parts.sort_values("part", key=lambda column: column.map(shown.index))[["row", "part", "value"]]
    by_row = parts.groupby("row")["value"]
    parts = parts.assign(end=by_row.cumsum(), share=parts["value"] / by_row.transform("sum"))
    parts = parts.assign(start=parts["end"] - parts["value"], middle=parts["end"] - parts["value"] / 2)
    base = plot(parts.assign(wide=parts["value"] / parts["end"].max() * WIDTH > 30)).encode(
        y=alt.Y("row:N", scale=alt.Scale(domain=rows, paddingInner=0.25), title=None),
        tooltip=tips(part="Part") + tips(",.3~r", value=title) + tips(".1%", share="Share"),
    )
    colour = alt.Color(
        "part:N",
        scale=colour_scale({part: colours[part] for part in shown}),
        legend=alt.Legend(orient="bottom", title=None, columns=4, labelLimit=220, symbolType="square"),
    )
    scale = alt.Scale(domain=[0, 1]) if form.endswith("%") else alt.Scale()
    x = alt.X("start:Q", title=title, scale=scale, axis=alt.Axis(format=form, tickCount=6))
    label = alt.Text("value:Q", format=".2~r") if form == "~g" else alt.Text("share:Q", format=".0%")
    labels = base.transform_filter("datum.wide").mark_text(
        color="#111", fontSize=11
    )  # on pale bars, in either theme
    return [
        base.mark_bar(stroke="white").encode(x=x, x2="end:Q", color=colour),
        labels.encode(x="middle:Q", text=label),
    ]


def token_chart(results: Results) -> Figure:
    """Each scored trial's tokens, and each arm's mean with its interval."""
    trials = checked(results.trials)
    trials = trials.assign(tokens=representative_by_arm(trials, METRICS["total_tokens"])).dropna(
        subset="tokens"
    )
    if trials.empty:
        return Figure(None, "No token chart: in no arm do half of the scored trials have a token count.")
    means = arm_summary(results).dropna(subset="total_tokens_mean")[["arm", *MEANS]]
    # Formatted here, because a tooltip would print a missing number as 0 or null.
    for name, title in MEANS.items():
        means[title] = means[name].map("{:,.0f}".format).where(means[name].notna(), "unknown")
    axis: dict[str, Any] = {"title": "Total tokens per trial", "axis": alt.Axis(format="~s", tickCount=7)}
    y = alt.Y("arm:N", scale=alt.Scale(domain=list(means["arm"])), title=None)
    sampled = f" (one of {MOST_DOTS:,} drawn at random)" * (len(trials) > MOST_DOTS)
    trials = trials.sample(MOST_DOTS, random_state=0) if sampled else trials
    dots = plot(trials[["arm", "task", "attempt", "tokens"]]).mark_circle(size=55, opacity=0.6, yOffset=-8)
    mean = plot(means).encode(y=y, tooltip=tips(arm="Arm", **{title: title for title in MEANS.values()}))
    interval = mean.mark_rule(strokeWidth=3, strokeCap="round", yOffset=6).encode(
        x=alt.X("total_tokens_mean_low:Q", **axis), x2="total_tokens_mean_high:Q", color=arm_colour(results)
    )
    layers = [
        dots.encode(
            x=alt.X("tokens:Q", **axis),
            y=y,
            color=arm_colour(results),
            tooltip=tips(arm="Arm", task="Task", attempt="Attempt") + tips(",", tokens="Tokens"),
        ),
        *([interval] if means["total_tokens_mean_low"].notna().any() else []),
        mean.mark_point(shape="diamond", filled=True, size=110, opacity=1, color=INK, yOffset=6).encode(
            x=alt.X("total_tokens_mean:Q", **axis)
        ),
    ]
    subtitle = f"A dot is a scored trial{sampled}. The diamond is the mean over tasks, on its 95% interval."
    return finish(results, layers, "Tokens used by each arm", subtitle, BAR_ROW * len(means))


def planning_chart(results: Results, effect: float = 0.1) -> Figure:
    """The tasks, attempts and dollars that a next study needs, with these trials as its pilot."""
    designs = next_designs(results, effect)
    if designs.empty:
        return Figure(
            None, "No plan: no trial has a verdict. lab.plan(effect=0.1, rate=0.4) assumes a rate instead."
        )
    first = designs.iloc[0]
    if designs["tasks"].isna().any():
        return Figure(None, str(first["sentence"]))
    designs["design"] = [counted(attempts, "attempt") for attempts in designs["attempts"]]
    designs["label"] = [
        f"{counted(row['tasks'], 'task')}, {counted(row['trials'], 'trial')}"
        + (f", {number(row['cost_usd'])} USD" if row["cost_usd"] > 0 else "")
        for row in designs.to_dict("records")
    ]
    base = plot(designs[["design", "tasks", "label"]]).encode(
        y=alt.Y("design:N", sort=None, title=None, scale=alt.Scale(paddingInner=0.3)),
        tooltip=tips(design="Each task", label="Needs"),
    )
    layers = [
        base.mark_bar(color="#4a7ab0").encode(
            x=alt.X("tasks:Q", title="Tasks needed", axis=alt.Axis(tickCount=6))
        ),
        labels_beside(base),
    ]
    change = f"{'gain' if first['effect'] > 0 else 'drop'} of {abs(first['effect']) * 100:g} points"
    pilot = counted(trial_outcomes(results).dropna(subset="passed")["task"].nunique(), "graded task")
    subtitle = (
        f"Each row has a chance of {first['power']:.0%} among {first['arms']} arms. "
        f"From a pilot of {pilot}, taking the pass rate as {first['rate']:.0%}."
    )
    return finish(results, layers, f"What it takes to detect a {change}", subtitle, ROW * len(designs))
