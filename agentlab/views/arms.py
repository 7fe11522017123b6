"""What all views of a run share: its arms' order and colours, the label of a rehearsal, and each trial's outcome."""

from typing import Any

import pandas as pd

from agentlab.stats.trials import METRICS, checked, is_synthetic, stopped_at_first_pass, task_values, values
from agentlab.tables.results import Results, kept
from agentlab.views.html import Fragment, render

SYNTHETIC = "Synthetic rehearsal: a script played the model, so this is no evidence about models."
# Okabe and Ito's colour-blind-safe palette, then some that show on light and dark alike.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7a6fd0", "#999933", "#b5446e", "#8c6d46", "#44aa99", "#aa4499"),
)
GREY = "#9aa5b1"
LEADERS = 5  # of many arms, those that keep a colour beside the baseline


def arm_names(results: Results) -> list[str]:
    """Planned arms count even before they have run, so that no colour changes as a run fills. Many are ranked."""
    planned = list(results.manifest.arms) if results.manifest else []
    names = list(dict.fromkeys([*planned, *map(str, results.trials["arm"].unique())]))
    return names if len(names) <= len(PALETTE) else _ranked(results, names)


@kept
def _ranked(results: Results, names: list[str]) -> list[str]:
    rates = {
        arm: task_values(rows, METRICS["resolved"], stopped_at_first_pass(rows)).mean()
        for arm, rows in trial_outcomes(results).groupby("arm")
    }
    return list(pd.Series(rates).reindex(names).sort_values(ascending=False, kind="stable").index)


def has_many_arms(results: Results) -> bool:
    """More than colours can tell apart."""
    return len(arm_names(results)) > len(PALETTE)


def in_order(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of many arms, best pass rate first."""
    if not has_many_arms(results):
        return rows
    place = arm_names(results).index
    return rows.sort_values("arm", key=lambda arms: arms.astype(str).map(place), ignore_index=True)


def arm_colours(results: Results) -> dict[str, str]:
    """No colour stands for two arms. Of many, only the baseline and the leaders have one, and the rest are grey."""
    names = arm_names(results)
    if not has_many_arms(results):
        return dict(zip(names, PALETTE, strict=False))
    coloured = dict.fromkeys([*filter(None, [results.baseline]), *names[:LEADERS]])
    return dict.fromkeys(names, GREY) | dict(zip(coloured, PALETTE, strict=False))


def synthetic_label(results: Results) -> str | None:
    rehearsed = is_synthetic(results.trials) or (results.manifest and results.manifest.synthetic)
    return SYNTHETIC if rehearsed else None


def render_for(results: Results, template: str, /, **context: Any) -> str:
    """The template also gets the arms' `colours` and the `synthetic` label."""
    return render(template, colours=arm_colours(results), synthetic=synthetic_label(results), **context)


def fragment(results: Results, template: str, text: str, /, **context: Any) -> Fragment:
    """Its text bears the label too."""
    label = synthetic_label(results) or ""
    return Fragment(render_for(results, template, **context), f"{text} {label}".strip())


def note(results: Results, reason: str) -> Fragment:
    """Why there is nothing to show."""
    return fragment(results, "no_case.html", reason, reason=reason)


@kept
def trial_outcomes(results: Results) -> pd.DataFrame:
    """The trials, with `passed` (1, 0 or missing), and `outcome` in a word or two."""
    trials = checked(results.trials)
    passed = values(trials, METRICS["resolved"])
    outcome = passed.map({1: "passed", 0: "failed"}).astype(object).fillna("not graded")
    return trials.assign(
        task=trials["task"].astype(str),
        arm=trials["arm"].astype(str),
        passed=passed,
        score=values(trials, METRICS["score"]),
        outcome=outcome.where(trials["exclusion"] == "", "excluded"),
    )
