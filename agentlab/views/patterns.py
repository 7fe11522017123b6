"""What the detectors, the match audit and a replay say about all the trials."""

import inspect

import altair as alt
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.forensics import table
from agentlab.forensics.detectors import DETECTORS
from agentlab.forensics.replay import replay
from agentlab.forensics.table import pattern_rates
from agentlab.stats.trials import KEY, checked, enough
from agentlab.tables.results import Results, kept
from agentlab.views import figure as fig
from agentlab.views.arms import arm_colours, arm_names, fragment, note
from agentlab.views.figure import Figure, plot, tips
from agentlab.views.html import Fragment, words
from agentlab.views.spending import sample_trials
from agentlab.views.trace import narrowed

SIDE_EFFECTS = {"wrong_block": "Wrong block", "reindented": "Reindented", "broke_syntax": "Broke syntax"}
OUTCOMES = {"failed": "#c8402f", "passed": "#27496d"}
ESTIMATE = ("trials", "rate", "low", "high")


@kept
def rates_of(results: Results, findings: pd.DataFrame | None, by: str | None = None) -> pd.DataFrame:
    """Commonest pattern first."""
    found = table.findings(results) if findings is None else findings
    rates = pattern_rates(results, found, by) if len(found) else pd.DataFrame(columns=["pattern", "rate"])
    return rates if by else rates.sort_values("rate", ascending=False, kind="stable")


def why_no_patterns(results: Results) -> str:
    return "no trial has a log." if results.steps.empty else "no detector found anything in a scored trial."


def pattern_table(results: Results, findings: pd.DataFrame | None = None) -> Fragment:
    """Each pattern's rate in failed and in passed trials, and their difference within a task."""
    rates = rates_of(results, findings)
    if not rates["rate"].any():
        return note(results, f"No table of patterns: {why_no_patterns(results)}")
    meanings = {one.__name__: (inspect.getdoc(one) or "").partition("\n")[0] for one in DETECTORS}
    rows = rates[rates["rate"] > 0].to_dict("records")
    text = " ".join(f"{row['pattern']}: {row['verdict']}." for row in rows)
    return fragment(results, "patterns.html", text, rows=rows, meanings=meanings)


def match_audit(results: Results) -> Fragment:
    """By arm, how the accepted edits of scored trials really matched."""
    edits = _accepted(results.edits).merge(_scored(results)[KEY], on=KEY)
    if edits.empty:
        return note(results, "No match audit: no scored trial has an edit that is known to be accepted.")
    flags = {name: label for name, label in SIDE_EFFECTS.items() if name in edits and edits[name].count()}
    rows = [
        {
            "arm": arm,
            "accepted": len(own),
            "matches": own["match"].fillna("none").value_counts().to_dict(),
            "rules": own.loc[own["match"].isin(["non_exact"]), "matcher"].value_counts().to_dict(),
            "flags": [_times(own[name]) for name in flags],
        }
        for arm, own in _by_arm(results, edits)
    ]
    text = f"{edits['match'].isin(['non_exact']).sum():,} of {len(edits):,} accepted edits were non-exact."
    return fragment(results, "audit.html", text, rows=rows, flags=flags)


def replay_table(results: Results, tool: str = "replace_exact") -> Fragment:
    """By arm, what `tool` would have made of the accepted edits. A large run gives a seeded sample."""
    editing = _scored(results).merge(_accepted(results.edits)[KEY].drop_duplicates())
    if editing.empty:
        return note(results, "No replay: no scored trial has an edit that is known to be accepted.")
    sample = sample_trials(editing)
    edits = _accepted(replay(narrowed(results, sample), tool))
    refused = edits[edits["outcome"] == "newly_refused"].to_dict("records")
    rows = [(arm, len(own), own["outcome"].value_counts().to_dict()) for arm, own in _by_arm(results, edits)]
    decided = (edits["outcome"] != "unknown").sum()
    text = f"{tool} would have refused {len(refused):,} of the {decided:,} accepted edits that could be replayed."
    left_out = {"reasons": edits["reason"].value_counts().to_dict(), "sampled": (len(sample), len(editing))}
    return fragment(results, "replay.html", text, tool=tool, rows=rows, refused=refused, **left_out)


def _accepted(edits: pd.DataFrame) -> pd.DataFrame:
    return edits[edits["ok"].isin([True])]


def _times(flags: "pd.Series[bool]") -> int | None:
    """What was seen is counted. That nothing was seen means little where most edits could not be judged."""
    return int(flags.sum()) if flags.any() or enough(flags.count(), len(flags)) else None


def _scored(results: Results) -> pd.DataFrame:
    trials = checked(results.trials)
    return trials[trials["exclusion"] == ""]


def _by_arm(results: Results, rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(arm, own) for arm in arm_names(results) if len(own := rows[rows["arm"] == arm])]


def pattern_chart(results: Results, findings: pd.DataFrame | None = None, by: str = "outcome") -> Figure:
    """The share of trials that show each pattern, by "outcome" or by "arm"."""
    if by not in ("outcome", "arm"):
        raise UserError(f"Patterns are charted by 'outcome' or by 'arm', not by {by!r}.")
    overall = rates_of(results, findings)
    if not overall["rate"].any():
        return Figure(None, f"No chart of patterns by {by}: {why_no_patterns(results)}")
    shown = list(overall.loc[overall["rate"] > 0, "pattern"])
    if by == "arm":
        rates = rates_of(results, findings, "arm").rename(columns={"arm": "group"})
        colours = arm_colours(results)
    else:
        rates, colours = pd.concat([_of_outcome(overall, outcome) for outcome in OUTCOMES]), OUTCOMES
    rates = rates.loc[rates["pattern"].isin(shown), ["pattern", "group", *ESTIMATE]].dropna(subset="rate")
    if rates.empty:
        return Figure(None, "No chart of patterns by outcome: no trial with a log has a verdict.")
    colours = {name: colour for name, colour in colours.items() if (rates["group"] == name).any()}
    legend = alt.Legend(title=None, symbolOpacity=1, labelLimit=240)
    tooltip = tips(pattern="Pattern", group="In", trials="Trials")
    base = plot(rates.assign(pattern=rates["pattern"].map(words))).encode(
        x=fig.channel(alt.X, "rate", "Trials with the pattern", fig.PERCENT, 5),
        y=fig.row_names("pattern", map(words, shown), paddingInner=0.4),
        yOffset=alt.YOffset("group:N", scale=alt.Scale(domain=list(colours))),
        color=alt.Color("group:N", scale=fig.colour_scale(colours), legend=legend),
        tooltip=tooltip + tips(".0%", rate="Share of trials", **fig.INTERVAL),
    )
    layers = [fig.whiskers(base), fig.dots(base)]
    title = "Patterns in each arm" if by == "arm" else "Patterns in failed and in passed trials"
    subtitle = "With 95% intervals; tasks weigh the same."
    subtitle += "" if by == "arm" else " A pattern that passing trials share explains nothing."
    return fig.finish(results, layers, title, subtitle, len(shown) * (16 + 10 * len(colours)))


def _of_outcome(rates: pd.DataFrame, outcome: str) -> pd.DataFrame:
    return rates[["pattern"]].assign(group=outcome, **{name: rates[f"{outcome}_{name}"] for name in ESTIMATE})
