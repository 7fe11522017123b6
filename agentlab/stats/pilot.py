"""Learn from a pilot's trials how tasks vary, and what a trial costs. Unlike a plan, this needs pandas."""

from dataclasses import replace
from itertools import pairwise
from math import nan

import numpy as np
import pandas as pd
from scipy import optimize

from agentlab.stats.intervals import Floats, standard_error
from agentlab.stats.power import WEIGHTS, Pilot, Population
from agentlab.stats.repositories import repositories_of, repository_names
from agentlab.stats.trials import (
    METRICS,
    checked,
    is_synthetic,
    representative,
    stopped_at_first_pass,
    task_values,
    values,
)

PRIOR_WIDTH = 0.7  # of the log of each SD: a small pilot moves the assumed values only a little


def read_pilot(trials: pd.DataFrame) -> Pilot:
    trials = checked(trials)
    graded = trials.assign(passed=values(trials, METRICS["resolved"])).dropna(subset="passed")
    if len(graded):  # an arm with no verdict, such as a stray log, is no part of the study
        trials = trials[trials["arm"].isin(graded["arm"])]
    arms = trials[trials["exclusion"] == ""].groupby("arm", observed=True)
    # The plan runs every arm equally often, so one arm's unknown cost leaves the price unknown.
    costs = [representative(rows, METRICS["cost_usd"]).mean() for _, rows in arms]
    return Pilot(
        population=_with_repositories(_fit(graded), graded) if len(graded) else None,
        arms=trials["arm"].nunique(),
        tasks=graded["task"].nunique(),
        trial_cost=float(np.mean(costs)) if costs else nan,
        synthetic=is_synthetic(trials),
    )


def _fit(graded: pd.DataFrame) -> Population:
    """The most likely SDs. The prior settles what one arm or one attempt cannot tell apart."""
    tasks = pd.Index(graded["task"].unique())
    arms = [_cells(rows, tasks) for _, rows in graded.groupby("arm", observed=True)]
    assumed = np.log([Population.task_sd, Population.interaction_sd])

    def surprise(log_sds: Floats) -> float:
        population = Population(0.5, *np.exp(log_sds))
        likelihood = sum(
            np.log(population.chances(rate, *counts.T) + 1e-300)[:, which] for rate, counts, which in arms
        )
        by_task = np.logaddexp.reduce(np.log(WEIGHTS)[:, None] + likelihood, axis=0)
        return float((((log_sds - assumed) / PRIOR_WIDTH) ** 2).sum() / 2 - by_task.sum())

    best = optimize.minimize(surprise, assumed, method="Powell", bounds=[(-3, 2.2)] * 2, tol=0.01)
    task_sd, interaction_sd = map(float, np.exp(best.x))
    return Population(float(np.mean([rate for rate, _, _ in arms])), task_sd, interaction_sd)


def _cells(arm: pd.DataFrame, tasks: pd.Index) -> tuple[float, Floats, list[int]]:
    """The arm's pass rate, its distinct (passes, attempts), and which of those each task has."""
    rates = task_values(arm, METRICS["resolved"], stopped_at_first_pass(arm))
    edge = 0.5 / (len(rates) + 1)  # a pilot with no pass does not show that none is possible
    cells = arm.groupby("task", observed=True)["passed"].agg(["sum", "count"]).reindex(tasks, fill_value=0)
    counts, which = np.unique(cells.to_numpy(dtype=float), axis=0, return_inverse=True)
    return float(np.clip(rates.mean(), edge, 1 - edge)), counts, which.ravel().tolist()


def _with_repositories(population: Population, graded: pd.DataFrame) -> Population:
    """What the arms' differences vary between repositories, beyond what their tasks explain."""
    names = repository_names(graded)
    if (everyone := repositories_of(names, names.index)) is None:
        return population
    rates, excess = graded.pivot_table("passed", "task", "arm", observed=True), []
    for one, other in pairwise(rates.columns):
        diffs = (rates[one] - rates[other]).dropna()
        if repos := repositories_of(names, diffs.index):
            sample, shares = diffs.to_numpy().astype(np.float64), repos.sizes / len(diffs)
            between = repos.covariance(sample, sample) - standard_error(sample) ** 2
            excess.append(between / (shares @ shares))
    spread = max(0.0, float(np.mean(excess))) ** 0.5 if excess else 0.0
    return replace(population, repo_sizes=tuple(map(int, everyone.sizes)), repo_sd=spread)
