"""What follows an accepted edit whose old text was not exactly in the file?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from agentlab.core.errors import UserError
from agentlab.forensics.detectors.completion import local_success_chain
from agentlab.forensics.table import findings
from agentlab.forensics.timeline import Facts
from agentlab.stats.intervals import ALPHA, Estimate, holm, paired_test, rate_interval
from agentlab.stats.trials import KEY
from agentlab.studies.sources import Source
from agentlab.studies.writing import interval, interval_chart, table
from agentlab.tables.results import Results, trajectories
from agentlab.views.figure import Figure
from agentlab.views.html import Fragment

SOON = 5  # steps
SEQUELS = {
    "in_chain": "It is part of a chain",
    "edited_again": f"Its file is edited again within {SOON} steps",
    "refused": f"An edit to its file is refused within {SOON} steps",
    "check_fails": "The next check fails",
    "run_fails": "The run fails the hidden tests",
}
_COLUMNS = [*KEY, "step", "tool", "path", "match", "matcher", "wrong_block", *SEQUELS]


def accepted_edits(results: Results) -> pd.DataFrame:
    """A row for each accepted edit that named old text, with its `match` and each of the `SEQUELS`: 1, 0 or missing."""
    rows = [
        trial | row | {"run_fails": None if pd.isna(trial["resolved"]) else not trial["resolved"]}
        for trial, trajectory in trajectories(results, results.trials[[*KEY, "resolved"]])
        for row in _edit_rows(Facts(trajectory))
    ]
    if not rows:
        raise UserError(f"No log in {results.path} holds an accepted edit that names old text.")
    return pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(SEQUELS, float))


def _edit_rows(facts: Facts) -> Iterator[dict[str, Any]]:
    events = facts.events
    chained = {id(edit) for _, edit in facts.chain} if any(local_success_chain(facts)) else set()
    for at, event in enumerate(events):
        if not (event.call and (edit := event.edit) and edit.ok and edit.match):
            continue
        # Edits of the same step were sent before the agent saw this one's result.
        soon = [
            later.edit
            for later in events[at:]
            if later.edit and later.path == edit.path and 0 < later.step - event.step <= SOON
        ]
        checks = (later.kind for later in events[at:] if later.kind.startswith("check_"))
        yield {
            "step": event.step,
            "tool": event.call.tool,
            "path": edit.path,
            "match": edit.match,
            "matcher": edit.matcher,
            "wrong_block": bool(edit.wrong_block),
            "in_chain": id(edit) in chained,
            "edited_again": bool(soon),
            "refused": any(later.ok is False for later in soon),
            "check_fails": {"check_failed": True, "check_passed": False}.get(next(checks, "")),
        }


def non_exact_rate(edits: pd.DataFrame) -> Estimate:
    """Among the edits that the log decides, averaged over tasks."""
    decided = edits[edits["match"] != "unknown"]
    by_task = (decided["match"] == "non_exact").groupby(decided["task"]).mean()
    return rate_interval(np.asarray(by_task, dtype=np.float64), len(decided))


def sequels(edits: pd.DataFrame) -> pd.DataFrame:
    """For each of the `SEQUELS`, its rate after non-exact edits less that after exact ones, in tasks with both."""
    rows = {}
    for name in SEQUELS:
        known = edits.dropna(subset=name)
        sides = (known[known["match"] == match].groupby("task")[name] for match in ("non_exact", "exact"))
        loose, exact = (side.agg(["mean", "count"]) for side in sides)
        loose, exact = loose.align(exact, join="inner", axis="index")
        test = paired_test(loose["mean"].to_numpy(float), exact["mean"].to_numpy(float), is_rate=True)
        rows[name] = {
            "tasks": len(loose),
            "edits": loose["count"].sum(),
            "non_exact": loose["mean"].mean(),
            "exact": exact["mean"].mean(),
            **{part: getattr(test, part) for part in ("diff", "low", "high", "p")},
        }
    found = pd.DataFrame.from_dict(rows, orient="index")
    return found.assign(label=pd.Series(SEQUELS), sure=holm(found["p"].to_numpy(float)) < ALPHA)


def chains(results: Results) -> pd.DataFrame:
    """The findings of chains, with how many of each one's edits are `non_exact` and how many `unknown`."""
    if (found := findings(results, ["local_success_chain"])).empty:
        raise UserError(f"No log in {results.path} holds a chain, so there is nothing to study.")
    return found.join(pd.DataFrame(found["numbers"].tolist())[["non_exact", "unknown"]])


def all_exact(found: pd.DataFrame) -> int:
    """How many of the `chains` hold no edit that is, or may be, other than exact."""
    return int((found["non_exact"] + found["unknown"] == 0).sum())


def worst_edit(edits: pd.DataFrame) -> "pd.Series[Any]":
    """A non-exact edit if there is one: first one in the wrong block, then one whose run failed."""
    order = ["loose", "wrong_block", "run_fails"]
    marked = edits.assign(loose=edits["match"] == "non_exact")
    return marked.sort_values(order, ascending=False, kind="stable").iloc[0]


def match_table(edits: pd.DataFrame) -> Fragment:
    names = {"exact": "Exact", "non_exact": "Not exact", "unknown": "Undecided"}
    counts = pd.crosstab(edits["tool"], edits["match"]).reindex(columns=list(names), fill_value=0)
    counts["In the wrong block"] = edits.groupby("tool")["wrong_block"].sum()
    note = "Undecided: the log shows too little of the file. An edit in the wrong block is also not exact."
    return table(counts.rename(columns=names).map("{:,}".format).reset_index(names="Tool"), note)


def sequel_table(found: pd.DataFrame) -> Fragment:
    cells = [
        {
            "After the edit": row["label"],
            "Not exact": interval(row["non_exact"], form=".0%", scale=1),
            "Exact": interval(row["exact"], form=".0%", scale=1),
            "Difference in points": interval(row["diff"], row["low"], row["high"], "+.0f"),
            "Non-exact edits": row["edits"],
            "Tasks": row["tasks"],
        }
        for row in found.to_dict("records")
    ]
    note = "Rates are averaged over tasks that have both kinds. An edit with no known sequel is left out of that row."
    return table(pd.DataFrame(cells), note)


def sequel_chart(found: pd.DataFrame, source: Source) -> Figure:
    rows = (100 * found[["diff", "low", "high"]]).rename(columns={"diff": "value"})
    lines = [
        "Lines are 95% intervals over tasks. A difference that can be told from zero has a diamond.",
        source.credit,
    ]
    title = "What follows a non-exact edit, against an exact one in the same task"
    return interval_chart(rows.join(found[["label", "sure"]]), title, lines, "Difference (points)")
