"""What a wrapper adds to the CLI beneath it, task by task."""

import pandas as pd

from agentlab.stats.cautions import quiet
from agentlab.stats.comparison import COLUMNS, compare
from agentlab.stats.trials import (
    checked,
)

BENEATH = {"omc": "claude", "omx": "codex"}
MEASURES = (
    *("resolved", "total_tokens", "input_tokens", "cache_write_tokens", "cache_read_tokens"),
    *("output_tokens", "cost_usd", "wall_s", "tool_calls"),
)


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
                (row,) = compare(both, native, measure).to_dict("records")
            unspent = measure != "resolved" and row["arm_mean"] == row["baseline_mean"] == 0
            if row["tasks"] and not unspent:
                rows.append(row | {"same_model": _same_model(both)})
    return pd.DataFrame(rows, columns=[*COLUMNS, "same_model"]).astype({"same_model": "boolean"})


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
