"""What a verdict costs, in experiments drawn from how often real arms disagree."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from numbers import Real

import altair as alt
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agentlab.core.errors import UserError
from agentlab.stats.intervals import ALPHA, Floats
from agentlab.stats.looks import PLANNED_POWER
from agentlab.stats.simulation import (
    Endings,
    at_the_end,
    cost_of_chosen_tasks,
    stopping_by_plan,
    stopping_early,
)
from agentlab.stats.trials import enough
from agentlab.studies.sources import Source
from agentlab.studies.writing import interval, table
from agentlab.views.arms import PALETTE
from agentlab.views.figure import INK, Figure, channel, dashed_line, plot, row_names, styled, tips, whiskers
from agentlab.views.html import Fragment

NEAR = 1.0  # points: a real pair this close to a gap stands for it
SMALLEST_GAP, MOST_EXPERIMENTS = 2, 10_000  # beyond these, the draws take gigabytes
FIXED, EARLY, CHOSEN, BOTH = "All planned tasks", "Stop early", "Chosen tasks", "Chosen tasks and stop early"
_LONGEST_PLAN = 14  # times variance / gap². One look needs about 8, and early stopping about 10.
_CHOSEN_SHARE = 0.4  # of the tasks. Up to about here none is sure to be drawn, so the saving is constant.
_RESAMPLES = 2_000


@dataclass(frozen=True)
class Arms:
    """Real arms' results and costs, with a row for each task that all of them have a verdict on."""

    passed: Floats
    costs: Floats  # NaN throughout for an arm whose costs are mostly unknown

    @classmethod
    def of(cls, trials: pd.DataFrame) -> "Arms":
        numbers = trials.astype({"resolved": float, "cost_usd": float})
        passed = numbers.pivot_table("resolved", "task", "arm").dropna()
        costs = numbers.pivot_table("cost_usd", "task", "arm").reindex_like(passed)
        means = costs.mean().where(costs.count().map(lambda count: enough(count, len(costs))))
        return cls(passed.to_numpy(), np.where(means.notna(), costs.fillna(means), np.nan))

    @property
    def prices(self) -> "pd.Series[float]":
        """Each arm's mean cost of a trial."""
        return pd.Series(self.costs.mean(axis=0)).dropna()

    def pairs(self, gap: float) -> NDArray[np.intp]:
        """The real pairs that are about so many points apart."""
        pairs = np.array(list(combinations(range(self.passed.shape[1]), 2)), dtype=np.intp).reshape(-1, 2)
        rates = 100 * self.passed.mean(axis=0)
        if not len(near := pairs[abs(abs(rates[pairs[:, 0]] - rates[pairs[:, 1]]) - gap) <= NEAR]):
            raise UserError(f"No two of these arms are about {gap:g} points apart. Choose another gap.")
        return np.asarray(near)


@dataclass(frozen=True)
class Verdicts:
    """`plans` has a row for each gap and design, and `curves` the chance of a verdict by the number of tasks."""

    plans: pd.DataFrame
    curves: pd.DataFrame
    savings: pd.DataFrame

    @classmethod
    def simulate(
        cls, arms: Arms, gaps: Iterable[float], experiments: int, usd_per_trial: float
    ) -> "Verdicts":
        """Each plan is the smallest that gives the right verdict in `PLANNED_POWER` of the experiments."""
        gaps = list(gaps) if isinstance(gaps, Iterable) else [gaps]
        if not gaps or not all(isinstance(gap, Real) and gap >= SMALLEST_GAP for gap in gaps):
            raise UserError(f"`gaps` is {gaps!r}. Give points from {SMALLEST_GAP} up, such as [3, 5, 10].")
        if not (isinstance(experiments, int) and 100 <= experiments <= MOST_EXPERIMENTS):
            raise UserError(f"`experiments` is {experiments!r}. Give 100 to {MOST_EXPERIMENTS:,}.")
        if not (isinstance(usd_per_trial, Real) and usd_per_trial > 0):
            raise UserError(f"`usd_per_trial` is {usd_per_trial!r}. Give a price above 0.")
        random, plans, curves, savings = np.random.default_rng(0), [], [], []
        for gap in sorted(set(gaps)):
            savings += (saved := list(_savings(arms, gap, random)))
            designs, curve = _designs(arms, gap, experiments, random)
            curves += curve
            for name, chosen, design in zip((FIXED, EARLY), (CHOSEN, BOTH), designs, strict=True):
                for label, share in ((name, 1), (chosen, saved[-1]["share"])):
                    usd = {
                        f"usd{part}": 2 * usd_per_trial * share * design[f"tasks{part}"]
                        for part in ("", "_low", "_high", "_if_equal")
                    }
                    plans.append({"gap": gap, "design": label} | (design if label == name else {}) | usd)
        return cls(pd.DataFrame(plans), pd.DataFrame(curves), pd.DataFrame(savings))

    def by_gap(self, design: str) -> pd.DataFrame:
        return self.plans[self.plans["design"] == design].set_index("gap")

    def saving(self, design: str, column: str = "usd") -> "pd.Series[float]":
        """By gap, as a share of what all planned tasks cost."""
        return 1 - self.by_gap(design)[column] / self.by_gap(FIXED)[column]

    def cost_chart(self, source: Source) -> Figure:
        gaps = self.plans["gap"].map("{:g} points, ".format)
        rows = self.plans.assign(label=gaps + self.plans["design"].str.lower())
        x, y = channel(alt.X, "usd", "Mean cost of both arms (USD)", ticks=7), row_names("label")
        base = plot(rows).encode(x=x, y=y, tooltip=tips(label="Plan") + tips(",.0f", usd="USD"))
        scale = alt.Scale(domain=[FIXED, CHOSEN, EARLY, BOTH], range=[PALETTE[at] for at in (0, 4, 1, 2)])
        bars = base.mark_bar().encode(color=alt.Color("design:N", scale=scale, legend=None))
        layers = [bars, whiskers(base, "usd_low", "usd_high", color=INK, strokeWidth=1, opacity=1)]
        line = f"For the right verdict {PLANNED_POWER:.0%} of the time. Lines are 95% intervals."
        return styled(layers, "Dollars to a verdict, by the true gap", [line, source.credit], 24 * len(rows))

    def power_chart(self, source: Source) -> Figure:
        rows = self.curves.assign(label=self.curves["gap"].map("{:g} points".format))
        scale = alt.Scale(domain=rows["label"].unique().tolist(), range=list(PALETTE))
        base = plot(rows).encode(
            x=channel(alt.X, "tasks", "Tasks, each tried once by both arms", ticks=8),
            y=channel(alt.Y, "chance", "Chance of the right verdict", "%", 5),
            color=alt.Color("label:N", scale=scale).legend(title="True gap", orient="bottom-right"),
            tooltip=tips(tasks="Tasks") + tips(".0%", chance="Chance"),
        )
        layers = [dashed_line(y=PLANNED_POWER), base.mark_line(point=alt.OverlayMarkDef(size=25))]
        return styled(layers, "How many tasks it takes", ["With one look, at the end.", source.credit], 280)

    def plan_table(self) -> Fragment:
        cells = pd.DataFrame(
            {
                "Gap and design": f"{row['gap']:g} points, {row['design'].lower()}",
                "Tasks planned": f"{row['planned']:,.0f}",
                "Tasks run": interval(row["tasks"], row["tasks_low"], row["tasks_high"], ",.0f", 1),
                "USD": interval(row["usd"], row["usd_low"], row["usd_high"], ",.0f", 1),
                "USD if equal": f"{row['usd_if_equal']:,.0f}",
                "False verdicts": f"{row['false']:.1%}",
            }
            for row in self.plans.dropna(subset="planned").to_dict("records")
        )
        note = "Means, with 95% intervals. The last two columns are for arms that are in truth equal."
        return table(cells, note)

    def saving_table(self) -> Fragment:
        cells = pd.DataFrame(
            {
                "Gap": f"{row['gap']:g} points",
                "Earlier arms": row["earlier"],
                "Cost, against a random draw": interval(row["share"], row["low"], row["high"], ".0%", 1),
            }
            for row in self.savings.to_dict("records")
        )
        spread = cells.pivot(index="Earlier arms", columns="Gap", values="Cost, against a random draw")
        note = "Cost against a random draw that is as precise: the median pair, and the middle 80% of pairs."
        return table(spread[cells["Gap"].unique()].reset_index(), note)


def _designs(
    arms: Arms, gap: float, experiments: int, random: np.random.Generator
) -> tuple[list[dict[str, float]], list[dict[str, float]]]:
    """An experiment disagrees as often as a real pair does, with wins and losses tilted to exactly the gap."""
    pairs, effect = arms.pairs(gap), gap / 100
    differs = arms.passed[:, pairs[:, 0]] != arms.passed[:, pairs[:, 1]]
    shares = np.maximum(random.choice(differs.mean(axis=0), (experiments, 1)), effect)
    variance = shares.mean() - effect**2
    draws = random.random((experiments, max(50, round(_LONGEST_PLAN * variance / effect**2))))
    real, equal = (
        np.where(draws < (shares + true) / 2, 1.0, np.where(draws < shares, -1.0, 0.0))
        for true in (effect, 0)
    )
    # The tasks needed grow in step with the variance, which other real tasks would have put elsewhere.
    resampled = random.choice(differs.mean(axis=1), (_RESAMPLES, len(differs))).mean(axis=1)
    low, high = 1 + (np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2]) - differs.mean()) / variance

    def fixed(tasks: int) -> Endings:
        return at_the_end(real[:, :tasks])

    def design(run: Callable[[int], Endings], rule: Callable[[Floats], Endings]) -> dict[str, float]:
        sizes = range(2, real.shape[1] + 1)
        planned = sizes[bisect_left(sizes, PLANNED_POWER, key=lambda tasks: _power(run(tasks)))]
        tasks, null = float(run(planned).tasks.mean()), rule(equal[:, :planned])
        found = {"planned": planned, "tasks": tasks, "tasks_low": low * tasks, "tasks_high": high * tasks}
        return found | {"tasks_if_equal": null.tasks.mean(), "false": (null.verdict != 0).mean()}

    sizes = np.linspace(0, real.shape[1], 21)[1:].round().astype(int).tolist()
    curve = [{"gap": gap, "tasks": tasks, "chance": _power(fixed(tasks))} for tasks in sizes]
    return [design(fixed, at_the_end), design(stopping_by_plan(real), stopping_early)], curve


def _power(endings: Endings) -> float:
    return float((endings.verdict > 0).mean())


def _savings(arms: Arms, gap: float, random: np.random.Generator) -> Iterator[dict[str, float]]:
    """With 2, 5 and all other arms' results to choose the tasks by."""
    passed, costs = arms.passed, arms.costs
    priced = [pair for pair in arms.pairs(gap) if np.isfinite(costs[0, pair]).all()]
    if not priced:
        raise UserError(f"No two arms with known costs are about {gap:g} points apart. Choose another gap.")
    others = passed.shape[1] - 2
    for earlier in sorted({min(2, others), min(5, others), others}):
        shares = [
            cost_of_chosen_tasks(
                passed[:, one] - passed[:, other],
                costs[:, one] + costs[:, other],
                random.permutation(np.delete(passed, [one, other], axis=1), axis=1)[:, :earlier],
                round(_CHOSEN_SHARE * len(passed)),
            )
            for one, other in priced
        ]
        share, low, high = np.quantile(shares, [0.5, 0.1, 0.9])
        yield {"gap": gap, "earlier": earlier, "share": share, "low": low, "high": high}
