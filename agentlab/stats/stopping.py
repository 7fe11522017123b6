"""When to stop an arm early: once its verdict is sure, or once the rest of the plan is unlikely to give one."""

from math import inf, isnan, sqrt
from typing import Literal

import pandas as pd

from agentlab.stats.comparison import compare
from agentlab.stats.intervals import ALPHA
from agentlab.stats.looks import HOPELESS, Looks, chance_of_verdict
from agentlab.stats.sentences import Row
from agentlab.stats.trials import Metric, find_metric


def look(
    trials: pd.DataFrame, baseline: str, metric: str = "resolved", margin: float | None = None
) -> pd.DataFrame:
    """The rows of `compare` for a run under way, with `stop`: `sure`, `hopeless`, or None to go on."""
    rows = compare(trials, baseline, metric, margin=margin)
    measure = find_metric(metric, list(trials.columns))
    reasons = [_reason(row, measure, len(rows)) for row in rows.to_dict("records")]
    return rows.assign(stop=pd.Series(reasons, dtype=object))


def _reason(row: Row, metric: Metric, comparisons: int) -> Literal["sure", "hopeless"] | None:
    """Giving up goes by the tasks' own error, so it never cuts short the verdict on these repositories."""
    share, error = row["share_of_plan"], row["se"]
    if row["verdict"] != "inconclusive":
        return "sure"
    if isnan(share) or isnan(error):
        return None
    alpha = Looks(None, row["extensions"]).level(ALPHA / comparisons)
    z = abs(row["diff"]) / error if error else inf if row["diff"] else 0.0
    chance = chance_of_verdict(z, share, alpha)
    if not isnan(row["margin"]):  # the chance of `no worse`, if the arms are in truth equal
        room = row["margin"] * (row["baseline_mean"] if metric.kind == "amount" else 1)
        gain = row["diff"] if metric.higher_is_better else -row["diff"]
        if not error:
            return None
        drift = room / error / sqrt(share)
        chance = max(chance, chance_of_verdict((gain + room) / error, share, alpha, drift))
    return "hopeless" if chance < HOPELESS else None


def narrowing(
    trials: pd.DataFrame, baseline: str, metric: str = "resolved", points: int = 25
) -> pd.DataFrame:
    """The rows of `compare` as they stood at some of the looks, with `judged`: after how many tasks of the order."""
    reached = trials.groupby("arm", observed=True)["judged_tasks"].max().dropna().astype(int)
    most = int(reached.max()) if len(reached) else 0
    counts = sorted({*range(most, 0, -max(1, most // points)), *reached} - {0})
    looks = []
    for count in counts:
        rows = compare(trials.assign(judged_tasks=trials["judged_tasks"].clip(upper=count)), baseline, metric)
        looks.append(rows[rows["arm"].map(reached) >= count].assign(judged=count))
    return pd.concat(looks, ignore_index=True) if looks else pd.DataFrame(columns=["arm", "judged", "diff"])
