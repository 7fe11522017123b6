"""Verdicts on forks."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import agentlab as lab
from agentlab.stats.forks import within_trial


def forks(passes, task="t", **columns):
    rows = [
        {"task": task, "arm": arm, "attempt": attempt, "resolved": attempt <= passed}
        for arm, passed in zip(("strict", "control"), passes, strict=True)
        for attempt in range(1, 11)
    ]
    return pd.DataFrame(rows).assign(fork_of=f"fuzzy/{task}/1", fork_step=7, **columns)


@pytest.mark.parametrize(
    ("passes", "p", "verdict"), [((9, 3), 0.01977, "better"), ((8, 3), 0.06978, "inconclusive")]
)
def test_one_trial_gets_fishers_test_and_an_interval_that_agrees(passes, p, verdict):
    (row,) = lab.compare(forks(passes), "control").to_dict("records")
    assert (row["p"], row["verdict"]) == (pytest.approx(p, abs=1e-5), verdict)
    assert (row["low"] > 0) == (verdict == "better")


def test_asking_for_more_forks_after_a_look_takes_stronger_evidence():
    trials = forks((9, 3))
    (row,) = lab.compare(trials.assign(plan_number=(trials["attempt"] > 5) * 1), "control").to_dict("records")
    assert (row["verdict"], row["extensions"]) == ("inconclusive", 1)


def test_the_effect_on_all_trials_weighs_each_task_by_how_often_it_has_the_event():
    shares, gains = [1, 0.5, 0.5, 0.25], [8, 4, 0]  # the last task's events could not be forked
    about = {"event_rate": sum(shares) / 20, "event_tasks": 4, "searched_tasks": 20}
    trials = pd.concat(
        forks((gain, 0), f"t{n}", event_share=shares[n], **about) for n, gain in enumerate(gains)
    )
    (row,) = lab.compare(trials, "control").to_dict("records")
    assert (row["tasks"], row["verdict"], row["diff"]) == (3, "inconclusive", pytest.approx(0.4))
    assert row["overall_diff"] == pytest.approx((0.8 + 0.2) / 2 * 2.25 / 20)
    assert row["overall_low"] < 0 < row["overall_diff"] < row["overall_high"]


@pytest.mark.parametrize("sizes", [(1, 1), (2, 1), (3, 3), (4, 6)])
def test_the_interval_of_one_trial_covers_the_truth_however_few_the_forks(sizes):
    outcomes = list(product(*(range(size + 1) for size in sizes)))
    found = [
        within_trial(
            *(1.0 * (np.arange(size) < won) for size, won in zip(sizes, wins, strict=True)), passes=True
        )
        for wins in outcomes
    ]
    assert all((one.p < 0.05) == (one.low > 0 or one.high < 0) for one in found)
    for rates in product(np.linspace(0.02, 0.98, 13), repeat=2):
        chances = binom.pmf(outcomes, sizes, rates).prod(axis=1)
        assert chances @ [one.low <= rates[0] - rates[1] <= one.high for one in found] >= 0.95, rates


def test_one_pass_against_one_failure_rules_out_little():
    found = within_trial(np.ones(1), np.zeros(1), passes=True)
    assert (found.low, found.high) == pytest.approx((0.05**0.5 - 1, 1), abs=1e-4)
