"""What an arm gives for what it spends: whether it is as good and cheaper, and what a wrapper adds to its CLI."""

from math import isnan

import pandas as pd

from agentlab.stats import comparison
from agentlab.stats.cautions import quiet
from agentlab.stats.sentences import SYNTHETIC, Row, limits_text, margin_text, spent
from agentlab.stats.trials import METRICS, Metric, checked, enough, find_metric, values

MARGIN = 0.05
AS_GOOD = ("better", "equivalent", "no worse")
COLUMNS = (
    *("arm", "baseline", "tasks", "answer", "sentence", "metric", "margin", "verdict", "diff", "low", "high"),
    *("cost_metric", "cost_verdict", "ratio", "ratio_low", "ratio_high", "synthetic"),
)
BENEATH = {"omc": "claude", "omx": "codex"}
MEASURES = (
    *("resolved", "total_tokens", "input_tokens", "cache_write_tokens", "cache_read_tokens"),
    *("output_tokens", "cost_usd", "wall_s", "tool_calls"),
)


def tradeoff(
    trials: pd.DataFrame,
    baseline: str,
    metric: str = "resolved",
    *,
    margin: float = MARGIN,
    cost: str | None = None,
) -> pd.DataFrame:
    """A row per other arm, whose `answer` is `yes`, `no` or `not shown`.

    Yes needs two verdicts at once: no worse by `margin`, and cheaper. So neither needs a correction for the other.
    `cost` is by default `cost_usd`, or `total_tokens` where most trials have no price.
    """
    cost = cost or _cost_metric(checked(trials))
    quality = comparison.compare(trials, baseline, metric, margin=margin).to_dict("records")
    spending = comparison.compare(trials, baseline, cost).to_dict("records")
    measure = find_metric(metric, list(trials.columns))
    rows = [_row(*pair, measure) for pair in zip(quality, spending, strict=True)]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def _cost_metric(trials: pd.DataFrame) -> str:
    dollars, tokens = (values(trials, METRICS[name]) for name in ("cost_usd", "total_tokens"))
    priced = (dollars > 0).any() and enough(dollars.count(), tokens.count())
    return "cost_usd" if priced or "total_tokens" not in trials else "total_tokens"


def _row(quality: Row, spending: Row, metric: Metric) -> Row:
    margin, base = margin_text(quality["margin"], metric), quality["baseline"]
    good = {
        "better": f"is better than {base}",
        "worse": f"is worse than {base}",
        "inconclusive": f"may be more than {margin} worse than {base}",
    }.get(quality["verdict"], f"is as good as {base}, within {margin}")
    cheap = {"better": "cheaper", "worse": "dearer"}.get(spending["verdict"], "not shown to be cheaper")
    answer = "yes" if quality["verdict"] in AS_GOOD and spending["verdict"] == "better" else "not shown"
    answer = "no" if "worse" in (quality["verdict"], spending["verdict"]) else answer
    interval = "unknown" if isnan(quality["low"]) else f"from {limits_text(quality, metric)}"
    unit = "USD" if spending["metric"] == "cost_usd" else spending["metric"].rpartition("_")[2]
    sentence = (
        f"{SYNTHETIC * quality['synthetic']}As good, and cheaper? {answer.capitalize()}: {quality['arm']} {good} "
        f"({metric.label} {interval}), and is {cheap}, at {spent(spending, unit)}."
    )
    ratios = {name: spending[name] for name in ("ratio", "ratio_low", "ratio_high")}
    costs = {"cost_metric": spending["metric"], "cost_verdict": spending["verdict"]}
    return {**quality, **ratios, **costs, "answer": answer, "sentence": sentence}


def wrapper_overhead(trials: pd.DataFrame) -> pd.DataFrame:
    """The rows of `compare` for each wrapper's arm against its CLI's, and each measure that both know.

    An amount that is 0 in both, such as a rehearsal's cost, is left out.
    `same_model` is false if the two ran different models, and missing if that is not known.
    """
    trials, rows = checked(trials), []
    for wrapper, native in wrapper_pairs(trials):
        both = trials[trials["arm"].isin([wrapper, native])]
        for measure in (name for name in MEASURES if name in trials):
            with quiet():
                (row,) = comparison.compare(both, native, measure).to_dict("records")
            unspent = measure != "resolved" and row["arm_mean"] == row["baseline_mean"] == 0
            if row["tasks"] and not unspent:
                rows.append(row | {"same_model": _same_model(both)})
    return pd.DataFrame(rows, columns=[*comparison.COLUMNS, "same_model"]).astype({"same_model": "boolean"})


def wrapper_pairs(trials: pd.DataFrame) -> list[tuple[str, str]]:
    """Of several arms that run the CLI, the one named after it; failing that, each of them."""
    if "agent" not in trials:
        return []
    agents = trials.groupby("arm", observed=True, sort=False)["agent"].first().dropna()
    pairs: list[tuple[str, str]] = []
    for arm, agent in agents.items():
        natives = [name for name, other in agents.items() if other == BENEATH.get(agent)]
        namesakes = [name for name in natives if name == BENEATH[agent]]
        pairs += ((str(arm), str(native)) for native in namesakes or natives)
    return pairs


def _same_model(trials: pd.DataFrame) -> bool | None:
    if "model" not in trials or (trials.groupby("arm", observed=True)["model"].count() == 0).any():
        return None
    return trials["model"].nunique() == 1
