"""Many arms on the same tasks: agents that share a model, the frontier of cost, and which places are sure."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.stats.cautions import quiet
from agentlab.stats.comparison import compare
from agentlab.stats.intervals import ALPHA, holm, paired_test
from agentlab.stats.repositories import repositories_of, repository_names
from agentlab.stats.sentences import p_text
from agentlab.stats.trials import enough
from agentlab.studies.sources import Source
from agentlab.studies.writing import AMBER, BLUE, interval, interval_chart, table
from agentlab.views.figure import INK, MUTED, Figure, channel, dots, plot, row_names, styled, tips, whiskers
from agentlab.views.html import Fragment

RANK_ROW = 20
_TWO_INTERVALS = "95% intervals: the bar for these repositories, the line for others like them."
_TESTS = {
    "task": "By task",
    "task_corrected": "By task, corrected",
    "repository": "By repository",
    "repository_corrected": "By repository, corrected",
}


def same_model(trials: pd.DataFrame, agent: str, metric: str = "resolved") -> pd.DataFrame:
    """The rows of `compare` for each other agent against this one with the same model, corrected across them all.

    `sure` says that a difference holds for other repositories, and `these_sure` that it holds for these.
    """
    compared = []
    for _, shared in trials.groupby("model"):
        if len(own := shared.loc[shared["agent"] == agent, "arm"]) and shared["arm"].nunique() > 1:
            with quiet():
                rows, these = (compare(shared, own.iloc[0], metric, method=way) for way in (None, "tasks"))
            compared.append(rows.join(these[["ratio_low", "ratio_high"]].add_prefix("these_")))
    if not compared:
        raise UserError(f"No other agent shares a model with {agent!r}.")
    # Their verdicts are corrected only within one model.
    rows = pd.concat(compared).drop(columns=["verdict", "these_verdict", "sentence"]).dropna(subset="diff")
    rows = rows.sort_values("diff", ascending=False, ignore_index=True)
    for prefix in ("", "these_"):
        rows[f"{prefix}p_adjusted"] = holm(rows[f"{prefix}p"].to_numpy(float))
        rows[f"{prefix}sure"] = rows[f"{prefix}p_adjusted"] < ALPHA
    rows["days_apart"] = np.nan
    if "submitted" in trials:
        dates = pd.to_datetime(trials.groupby("arm")["submitted"].first())
        rows["days_apart"] = (rows["arm"].map(dates) - rows["baseline"].map(dates)).dt.days.abs()
    return rows


def repository_sizes(trials: pd.DataFrame) -> "pd.Series[int]":
    """In tasks, the largest first."""
    return repository_names(trials).value_counts()


def pass_rate_chart(rows: pd.DataFrame, agent: str, source: Source) -> Figure:
    names = {"diff": "value", "these_low": "inner_low", "these_high": "inner_high"}
    points = (100 * rows[["low", "high", *names]]).rename(columns=names)
    lines = [
        _TWO_INTERVALS,
        f"A diamond holds for these repositories, after correcting for {len(rows)} comparisons.",
        "Observed, not an experiment: a pair's runs may differ in date and version.",
        source.credit,
    ]
    points = points.assign(label=rows["arm"], sure=rows["these_sure"])
    axis = f"Pass rate less that of {agent} (points)"
    title = "Same model, another agent: does it pass more of SWE-bench Verified?"
    return interval_chart(points, title, lines, axis)


def cost_chart(rows: pd.DataFrame, agent: str, source: Source) -> Figure:
    names = {"arm": "label", "ratio": "value", "ratio_low": "low", "ratio_high": "high", "sure": "sure"}
    names |= {"these_ratio_low": "inner_low", "these_ratio_high": "inner_high"}
    lines = [
        _TWO_INTERVALS,
        f"A diamond holds for other repositories, after correcting for {len(rows)} comparisons.",
        source.credit,
    ]
    points = rows[list(names)].rename(columns=names).sort_values("value")
    axis = f"Cost of a task, times that of {agent}"
    return interval_chart(points, "Same model, another agent: does it cost more?", lines, axis, null=1)


def pair_table(rows: pd.DataFrame) -> Fragment:
    cells = pd.DataFrame(
        {
            "Arm": row["arm"],
            "Wins": row["wins"],
            "Losses": row["losses"],
            "Points, by task": interval(row["diff"], row["these_low"], row["these_high"]),
            "p, by task": p_text(row["these_p_adjusted"]),
            "Points, by repository": interval(row["diff"], row["low"], row["high"]),
            "p, by repository": p_text(row["p_adjusted"]),
        }
        for row in rows.to_dict("records")
    )
    if rows["days_apart"].notna().all():
        cells["Days apart"] = rows["days_apart"]
    note = f"A win is a task that only this arm passed. p is corrected across the {len(rows)} rows; intervals are not."
    return table(cells, note)


@dataclass(frozen=True)
class Leaderboard:
    """`arms` is in order of pass rate. `pairs` says for every two of them which tests tell them apart."""

    arms: pd.DataFrame
    pairs: pd.DataFrame

    @classmethod
    def of(cls, trials: pd.DataFrame) -> "Leaderboard":
        passed = trials.astype({"resolved": float}).pivot_table("resolved", "task", "arm")
        costs = trials.groupby("arm")["cost_usd"]
        cost = costs.mean().where(costs.count().combine(costs.size(), enough).astype(bool))
        arms = pd.DataFrame({"rate": passed.mean(), "cost": cost}).dropna(subset="rate")
        arms = arms.sort_values(["rate", "cost"], ascending=[False, True]).reset_index(names="arm")
        pairs = _pairs(passed[arms["arm"]], repository_names(trials))
        apart, places = pairs[pairs["task_corrected"]], range(len(arms))
        return cls(
            arms.assign(
                place=arms["rate"].rank(method="min", ascending=False).astype(int),
                best=1 + apart["behind"].value_counts().reindex(places, fill_value=0),
                worst=len(arms) - apart["ahead"].value_counts().reindex(places, fill_value=0),
                frontier=(arms["cost"] == arms["cost"].cummin()) & ~arms["cost"].duplicated(),
            ),
            pairs,
        )

    @property
    def neighbours(self) -> pd.DataFrame:
        """The pairs that stand next to each other, with their `names`."""
        pairs, names = self.pairs[self.pairs["neighbours"]], self.arms["arm"]
        return pairs.assign(names=pairs["ahead"].map(names) + " over " + pairs["behind"].map(names))

    def frontier_chart(self, source: Source) -> Figure:
        priced = self.arms.dropna(subset="cost").assign(rate=100 * self.arms["rate"])
        x = alt.X("cost:Q", title="Mean cost of a task (USD, log scale)")
        x = x.scale(type="log", nice=False, domain=[priced["cost"].min() / 3, 1.2 * priced["cost"].max()])
        x = x.axis(values=[0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20], format="~g")
        y = channel(alt.Y, "rate", "Pass rate (%)", ticks=7).scale(zero=False)
        tooltip = tips(arm="Arm") + tips(".1f", rate="Pass rate (%)") + tips(".2f", cost="USD a task")
        best, rest = (
            plot(priced[priced["frontier"] == on]).encode(x=x, y=y, tooltip=tooltip) for on in (True, False)
        )
        layers = [
            best.mark_line(color=AMBER, interpolate="step-after", strokeWidth=1.5),
            rest.mark_circle(color=BLUE, size=60, opacity=0.6),
            best.mark_point(color=AMBER, shape="diamond", filled=True, size=150, opacity=1),
            best.mark_text(color=INK, align="right", dx=-8, dy=-8, fontSize=11).encode(text="model:N"),
        ]
        layers[-1] = layers[-1].transform_calculate(model="peek(split(datum.arm, ' / '))")
        lines = [
            "Diamonds are the frontier: no other arm is both cheaper and better. Point at a mark for its arm."
        ]
        return styled(layers, "Pass rate against cost", [*lines, source.credit], 400)

    def place_chart(self, source: Source) -> Figure:
        arms = self.arms.assign(label=self.arms["arm"] + self.arms["rate"].map(", {:.1%}".format))
        x = alt.X("place:Q", title="Place").scale(domain=[0, len(arms) + 1], nice=False)
        base = plot(arms).encode(
            x=x.axis(orient="top", values=[1, *range(5, len(arms) + 1, 5)]),
            y=row_names("label").axis(labelLimit=340),
            tooltip=tips(arm="Arm", place="Place", best="At best", worst="At worst"),
        )
        bars = whiskers(base, "best", "worst", color=MUTED, strokeWidth=7, opacity=0.35, strokeCap="round")
        line = "The bars hold together with 95% confidence, for tasks from these repositories."
        title, height = "The places that each arm could have", RANK_ROW * len(arms)
        return styled([bars, dots(base, 60, color=BLUE)], title, [line, source.credit], height)

    def apart_table(self) -> Fragment:
        cells = pd.DataFrame(
            {"Pairs told apart": name, "Of": f"{len(pairs):,}"}
            | {title: f"{pairs[test].sum():,}" for test, title in _TESTS.items()}
            for name, pairs in (("Neighbours", self.neighbours), ("Any two arms", self.pairs))
        )
        note = "The correction is across all pairs, since the results chose who is whose neighbour."
        return table(cells, note)


def _pairs(passed: pd.DataFrame, repositories: "pd.Series[Any]") -> pd.DataFrame:
    results, rows = passed.to_numpy(float).T, []
    everywhere = repositories_of(repositories, passed.index)
    for first, second in combinations(range(len(results)), 2):
        both = ~np.isnan(results[first] + results[second])
        repos = everywhere if both.all() else repositories_of(repositories, passed.index[both])
        by_task, by_repository = (
            paired_test(results[first, both], results[second, both], is_rate=True, repos=allowed)
            for allowed in (None, repos)
        )
        order = (first, second) if by_task.diff >= 0 else (second, first)
        rows.append((*order, second == first + 1, by_task.p, by_repository.p))
    pairs = pd.DataFrame(rows, columns=["ahead", "behind", "neighbours", "task", "repository"])
    for test in ("task", "repository"):
        p = pairs[test].to_numpy(float)
        pairs[test], pairs[f"{test}_corrected"] = p < ALPHA, holm(p) < ALPHA
    return pairs
