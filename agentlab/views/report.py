"""Write a run's report: a static site with an index and a page for each case."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.records import FAILING
from agentlab.core.secrets import Redactor
from agentlab.core.words import counted
from agentlab.forensics import table
from agentlab.forensics.progress import progress_of
from agentlab.stats.trials import KEY
from agentlab.tables.results import Results
from agentlab.views import decisions, outcomes, patterns, spending
from agentlab.views.agents import agent_section
from agentlab.views.answer import answer
from agentlab.views.arms import arm_names, has_many_arms, render_for
from agentlab.views.case import Detectors, tell, why_no_case
from agentlab.views.choice import choose_cases, logged_outcomes, named_trials, strongest_first
from agentlab.views.findings import findings, study_table, verdicts
from agentlab.views.forks import fork_section
from agentlab.views.html import asset, chart_library
from agentlab.views.progress import headline
from agentlab.views.site import INDEX, case_pages, check_folder, executed_notebooks, write_site
from agentlab.views.summary import output_folder, versions
from agentlab.views.trace import Trial, key_of, name_of, rows_of


def write_report(
    results: Results,
    out: str | Path | None = None,
    *,
    baseline: str | None = None,
    metric: str | None = None,
    task: str | None = None,
    arm: str | None = None,
    attempt: int | None = None,
    cases: int = 6,
    detectors: Detectors = None,
) -> Path:
    """Write the folder `out`, by default report/ in `output_folder`, and return the path of its index.html.

    `baseline` and `metric` choose the comparison. Up to `cases` trials get a page, from those that `task`, `arm`
    and `attempt` name. Naming one adds to the cases that the report in that folder has.
    """
    if not str(cases).isdecimal():
        raise UserError(f"`cases` is {cases!r}. Give a whole number from 0.")
    folder = Path(out).expanduser() if out else output_folder(results) / "report"
    check_folder(folder)
    trials = logged_outcomes(results)
    named, comparison = named_trials(trials, task, arm, attempt), verdicts(results, baseline, metric)
    found = table.findings(results, detectors)
    chosen = choose_cases(results, named, trials, found, int(cases))
    names = _page_names(trials)
    if named is not trials:
        had = case_pages(folder) - {names[key_of(trial)] for trial in chosen}
        chosen += [trial for trial in trials.to_dict("records") if names[key_of(trial)] in had]
    pages = {key_of(trial): names[key_of(trial)] for trial in chosen}
    notebooks = executed_notebooks(results.path) if results.manifest else {}
    charts = [patterns.pattern_chart(results, found, by) for by in ("outcome", "arm")]
    page = partial(render_for, results, versions=versions())
    index = page(
        "report.html",
        title=results.name,
        root="",
        **_statistics(results, baseline, metric),
        pattern_charts=[chart for chart in charts if chart.chart is not None],
        patterns=patterns.pattern_table(results, found),
        audit=patterns.match_audit(results),
        replay=patterns.replay_table(results),
        verdicts=comparison,
        by_name=named is not trials,
        cases=[_card(results, trials, trial, found) | {"page": pages[key_of(trial)]} for trial in chosen],
        no_case=why_no_case(trials) if int(cases) else "No case study was asked for.",
        notebooks=notebooks,
    )
    files = {"assets/vega.js": chart_library(), ".nojekyll": ""}
    files |= {f"assets/{name}": asset(name) for name in ("site.js", "style.css", "page.css")}
    for trial in chosen:
        case = tell(results, trials, trial, found, rates=patterns.rates_of(results, found), pages=pages)
        told = page("case_page.html", title=name_of(trial), root="../", run=results.name, case=case)
        files[f"cases/{pages[key_of(trial)]}"] = told
    write_site(folder, notebooks | files | {INDEX: index})
    return folder / INDEX


def _statistics(results: Results, baseline: str | None, metric: str | None) -> dict[str, Any]:
    found, entries = findings(results, baseline, metric), results.manifest.arms if results.manifest else {}
    groups = [outcomes.group_chart(results, by) for by in outcomes.groupings(results)]
    return {
        "answer": answer(results, found),
        "baseline": found.baseline,
        "arms": {name: entries[name].description if name in entries else "" for name in arm_names(results)},
        "ranking": outcomes.ranking_chart(results) if has_many_arms(results) else None,
        "design": _design(results),
        "agents": agent_section(results),
        "forks": fork_section(results),
        "of_forks": bool(results.manifest and results.manifest.forks),
        "table": study_table(results),
        "forest": outcomes.forest_plot(results, baseline, metric),
        "stopping": decisions.stopping_chart(results),
        "stopping_notes": decisions.stopping_notes(results),
        "tradeoff": decisions.tradeoff_chart(results, baseline),
        "tradeoffs": decisions.tradeoffs(results, baseline, None)["sentence"].tolist(),
        "exploratory": decisions.exploratory_table(results, baseline, metric),
        "heat_map": outcomes.heat_map(results),
        "tokens": spending.token_chart(results),
        "curves": outcomes.pass_at_k_chart(results),
        "groups": groups or [outcomes.group_chart(results)],
        "cost": outcomes.cost_chart(results),
        "makeup": spending.token_makeup(results),
        "attribution": spending.attribution_chart(results),
        "variance": spending.variance_chart(results),
        "errors": spending.error_chart(results),
        "planning": spending.planning_chart(results),
    }


def _card(results: Results, trials: pd.DataFrame, trial: Trial, found: pd.DataFrame) -> dict[str, Any]:
    others = trials.loc[(trials["task"] == trial["task"]) & (trials["arm"] != trial["arm"]), "passed"]
    tests = rows_of(results.tests, trial)
    return {
        "trial": trial,
        "findings": strongest_first(found, trial),
        "others": others.dropna().tolist(),
        "failing": tests.loc[tests["status"].isin(FAILING), "name"].tolist(),
        "broke": headline(progress_of(results, trial)),
    }


def _page_names(trials: pd.DataFrame) -> dict[Any, str]:
    """Named for the trial, so that a link to a case outlives a change of ranking."""
    redactor, names, taken = Redactor.here(), dict[Any, str](), Counter[str]()
    for trial in trials[KEY].to_dict("records"):
        parts = (redactor.text(str(trial[column])).lower() for column in ("task", "arm", "attempt"))
        stem = "--".join(re.sub(r"[^a-z0-9_]+", "-", part).strip("-_")[:100] or "x" for part in parts)
        taken[stem] += 1
        names[key_of(trial)] = f"{stem}--{taken[stem]}.html" if taken[stem] > 1 else f"{stem}.html"
    return names


def _design(results: Results) -> list[str]:
    trials = results.trials
    facts = [counted(trials[column].nunique(), column) for column in ("arm", "task", "attempt")]
    facts.append(counted(len(trials), "trial"))
    for column in ("agent", "model"):
        if column in trials and (names := sorted(map(str, trials[column].dropna().unique()))):
            facts.append(f"{column} {', '.join(names)}" if len(names) <= 3 else counted(len(names), column))
    return facts
