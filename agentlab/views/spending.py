"""Where tokens and variance go, and what a next study would cost."""

from collections.abc import Mapping
from itertools import cycle

import altair as alt
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.words import counted, number
from agentlab.stats.attribution import SOURCES, attributable, token_attribution
from agentlab.stats.planning import plan
from agentlab.stats.trials import KEY, METRICS, checked, of_covered_arms, representative_by_arm
from agentlab.stats.variance import variance_shares
from agentlab.tables.results import Results, kept
from agentlab.views import figure as fig
from agentlab.views.arms import arm_names, trial_outcomes
from agentlab.views.figure import Figure, plot, tips
from agentlab.views.findings import arm_summary

MOST_TRAJECTORIES = 300
SPLIT_METRICS = ("resolved", "total_tokens", "cost_usd", "wall_s")
# Paul Tol's light palette: pale, so that no part is taken for an arm and dark labels stay legible.
PARTS = (
    *("#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb"),
    *("#bbcc33", "#99ddff", "#c3a6d8", "#c9a27e", "#9aa5b1"),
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
    known = {label: representative_by_arm(trials, METRICS[name]) for name, label in TOKEN_KINDS.items()}
    kinds = pd.DataFrame(known).dropna(subset=["uncached input", "output"]).dropna(axis=1, how="all")
    if kinds.empty:
        return Figure(None, "No token make-up: in no arm do half of the scored trials have tokens by kind.")
    # As in the total, a cache that a log does not mention adds nothing.
    means = kinds.fillna(0).groupby([trials["arm"], trials["task"]]).mean().groupby("arm").mean()
    parts = means.reset_index().melt("arm", var_name="part").rename(columns={"arm": "row"})
    layers = _bars(parts, arm_names(results), _colours(*TOKEN_KINDS.values()), "Mean tokens per trial", "~s")
    subtitle = "Cache reads are the cheapest kind, and output the dearest. Tasks weigh the same."
    return fig.finish(results, layers, "Tokens by kind", subtitle, fig.row_height(results) * len(means))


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
    subtitle = "A token counts every time that it is sent. Totals are measured; the split is estimated."
    height = fig.row_height(results) * table["arm"].nunique()
    return fig.finish(results, layers, "What fills the context", subtitle + sample, height)


def variance_chart(results: Results) -> Figure:
    """The share of variance due to the task, the arm, their interaction and chance."""
    table = variance_by_metric(results)
    if table.empty:
        need = "values that vary, on tasks run in two arms or twice"
        return Figure(None, f"No variance shares: they need {need}.")
    labels = [METRICS[name].label for name in table["metric"]]
    parts = pd.DataFrame({"row": labels, "part": table["source"], "value": table["share"]})
    layers = _bars(parts, labels, _colours(*VARIANCE_SOURCES), "Share of the variance between trials", ".0%")
    subtitle = "Interaction: an arm suits some tasks more than others."
    subtitle += " With few tasks or arms these are rough."
    return fig.finish(results, layers, "Why trials differ", subtitle, fig.ROW * len(set(labels)))


def error_chart(results: Results) -> Figure:
    """Failed tool calls per trial: edits by their code, and other tools by their kind."""
    trials = checked(results.trials)
    idle = trials.loc[trials["tool_calls"].isin([0]), KEY]
    told = pd.concat([results.tool_calls.dropna(subset="ok")[KEY], idle])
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
    colours, parts = _colours(*common) | {"rarer errors": GREY}, rates.melt("row", var_name="part")
    layers = _bars(parts, arm_names(results), colours, "Failed calls per trial", "~g")
    subtitle = f"{len(failed):,} of {len(calls):,} calls failed. Trials whose logs do not say are left out."
    return fig.finish(results, layers, "Tool errors by code", subtitle, fig.row_height(results) * len(rates))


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
    base = plot(parts.assign(wide=parts["value"] / parts["end"].max() * fig.WIDTH > 30)).encode(
        y=fig.row_names("row", rows, paddingInner=0.25),
        tooltip=tips(part="Part") + tips(",.3~r", value=title) + tips(".1%", share="Share"),
    )
    colour = alt.Color("part:N", scale=fig.colour_scale({part: colours[part] for part in shown}))
    colour = colour.legend(orient="bottom", title=None, columns=4, labelLimit=220, symbolType="square")
    x = fig.channel(alt.X, "start", title, form)
    label = alt.Text("value:Q", format=".2~r") if form == "~g" else alt.Text("share:Q", format=".0%")
    # Dark in either theme, since the bars are pale.
    labels = base.transform_filter("datum.wide").mark_text(color="#111", fontSize=11)
    bars = base.mark_bar(stroke="white").encode(x=x, x2="end:Q", color=colour)
    return [bars, labels.encode(x="middle:Q", text=label)]


def token_chart(results: Results) -> Figure:
    """Each scored trial's tokens, and each arm's mean with its interval."""
    trials = checked(results.trials)
    trials["tokens"] = representative_by_arm(trials, METRICS["total_tokens"])
    trials = trials.dropna(subset="tokens")
    if trials.empty:
        return Figure(None, "No token chart: in no arm do half of the scored trials have a token count.")
    means = arm_summary(results).dropna(subset="total_tokens_mean")[["arm", *MEANS]]
    # Formatted here, because a tooltip would print a missing number as 0 or null.
    for name, title in MEANS.items():
        means[title] = means[name].map("{:,.0f}".format).where(means[name].notna(), "unknown")
    x = fig.channel(alt.X, "total_tokens_mean", "Total tokens per trial", "~s", 7)
    y, colour = fig.row_names("arm", means["arm"]), fig.arm_colour(results)
    sampled = f" (one of {MOST_DOTS:,} drawn at random)" * (len(trials) > MOST_DOTS)
    trials = trials.sample(MOST_DOTS, random_state=0) if sampled else trials
    tooltip = tips(arm="Arm", task="Task", attempt="Attempt") + tips(",", tokens="Tokens")
    each = plot(trials[[*KEY, "tokens"]]).encode(x=fig.moved(x, "tokens"), y=y, color=colour, tooltip=tooltip)
    mean = plot(means).encode(x=x, y=y, tooltip=tips(arm="Arm", **{title: title for title in MEANS.values()}))
    interval = fig.whiskers(mean, "total_tokens_mean_low", "total_tokens_mean_high", **fig.BOLD, yOffset=6)
    layers = [
        fig.dots(each, 55, opacity=0.6, yOffset=-8),
        *([interval.encode(color=colour)] if means["total_tokens_mean_low"].notna().any() else []),
        mean.mark_point(shape="diamond", filled=True, size=110, opacity=1, color=fig.INK, yOffset=6),
    ]
    subtitle = f"A dot is a scored trial{sampled}. The diamond is the mean over tasks, on its 95% interval."
    return fig.finish(results, layers, "Tokens used by each arm", subtitle, BAR_ROW * len(means))


def planning_chart(results: Results, effect: float = 0.1) -> Figure:
    """The tasks, attempts and dollars that a next study needs, with these trials as its pilot."""
    designs = next_designs(results, effect)
    if designs.empty:
        instead = "lab.plan(effect=0.1, rate=0.4) assumes a rate instead"
        return Figure(None, f"No plan: no trial has a verdict. {instead}.")
    first = designs.iloc[0]
    if designs["tasks"].isna().any():
        return Figure(None, str(first["sentence"]))
    designs["design"] = [counted(attempts, "attempt") for attempts in designs["attempts"]]
    designs["label"] = [
        f"{counted(row['tasks'], 'task')}, {counted(row['trials'], 'trial')}"
        + (f", {number(row['cost_usd'])} USD" if row["cost_usd"] > 0 else "")
        for row in designs.to_dict("records")
    ]
    y, tooltip = fig.row_names("design", paddingInner=0.3), tips(design="Each task", label="Needs")
    base = plot(designs[["design", "tasks", "label"]]).encode(y=y, tooltip=tooltip)
    bars = base.mark_bar(color="#4a7ab0").encode(x=fig.channel(alt.X, "tasks", "Tasks needed"))
    layers = [bars, fig.labels_beside(base)]
    change = f"{'gain' if first['effect'] > 0 else 'drop'} of {abs(first['effect']) * 100:g} points"
    pilot = counted(trial_outcomes(results).dropna(subset="passed")["task"].nunique(), "graded task")
    subtitle = (
        f"Each row has a chance of {first['power']:.0%} among {first['arms']} arms. "
        f"From a pilot of {pilot}, taking the pass rate as {first['rate']:.0%}."
    )
    return fig.finish(
        results, layers, f"What it takes to detect a {change}", subtitle, fig.ROW * len(designs)
    )
