from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, quantile_test
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

import agentlab as lab
from agentlab.stats.cautions import DesignWarning
from tests.stats.tables import trials

pytestmark = pytest.mark.filterwarnings("error", "ignore::agentlab.stats.cautions.DesignWarning")


def only(table, **options):
    (row,) = lab.summarize(table, **options).to_dict("records")
    return row


@pytest.mark.parametrize("k", range(1, 6))
def test_pass_at_k_matches_brute_force(k):
    tasks = (np.random.default_rng(1).random((12, 5)) < 0.6).tolist()
    row = only(trials(a=tasks), k=k)
    draws = [draw for task in tasks for draw in combinations(task, k)]
    assert row["pass_at_k"] == pytest.approx(np.mean([any(draw) for draw in draws]))
    assert row["strict_pass_at_k"] == pytest.approx(np.mean([all(draw) for draw in draws]))


@pytest.mark.parametrize("passes", [0, 7, 23])
@pytest.mark.parametrize("copies", [1, 5])
def test_identical_attempts_add_nothing_to_wilsons_interval(passes, copies):
    row = only(trials(a=[[task < passes] * copies for task in range(23)]))
    expected = proportion_confint(passes, 23, method="wilson")
    assert (row["pass_at_1_low"], row["pass_at_1_high"]) == pytest.approx(expected)


def test_tasks_weigh_the_same_whatever_their_attempts():
    row = only(trials("total_tokens", a=[[90, 100, 110], 120, 140, 150]))
    expected = DescrStatsW([100, 120, 140, 150]).tconfint_mean()
    assert (row["total_tokens_mean"], row["total_tokens_median"]) == (127.5, 115)
    assert (row["total_tokens_mean_low"], row["total_tokens_mean_high"]) == pytest.approx(expected)


def test_unscored_trials_count_in_no_metric():
    table = trials(a=[True] + [False] * 6).assign(
        status=["timeout", *["infra_error"] * 3, "invalid", "interrupted", "completed"],
        grade=["graded"] * 6 + ["grader_error"],
        cost_usd=[2.0] + [99.0] * 6,
    )
    row = only(table)
    assert (row["scored"], row["excluded"], row["pass_at_1"], row["cost_usd_mean"]) == (1, 6, 1, 2)
    assert row["exclusions"].startswith("3 infra_error") and "1 grader_error" in row["exclusions"]


def test_unknown_is_missing():
    row = only(trials(a=[None, None]).assign(cost_usd=pd.array([None, None], dtype="Float64")))
    for column in (
        "resolved",
        "pass_at_1",
        "pass_at_k",
        "score",
        "cost_usd_mean",
        "wall_s_median",
        "wave_sd",
    ):
        assert np.isnan(row[column])


def test_cost_per_success_includes_the_failures():
    assert only(trials(a=[1, 0, 1, None]).assign(cost_usd=[1, 4, 1, 50]))["cost_usd_per_success"] == 3
    assert np.isnan(only(trials(a=[0]).assign(cost_usd=1))["cost_usd_per_success"])


def test_wave_sd_uses_tasks_that_are_in_every_wave():
    assert only(trials(a=[[1, 0], [1, 1], [0]]))["wave_sd"] == pytest.approx(np.std([1, 0.5], ddof=1))


def test_one_tasks_extra_attempt_is_no_wave():
    assert only(trials(a=[[1, 0, 1], [0, 1], [1, 1], [0, 0]]))["wave_sd"] == 0
    assert np.isnan(only(trials(a=[[1, 0], 1, 0]))["wave_sd"])


@pytest.mark.parametrize(
    ("by", "words"), [("resolved", "Group by a copy"), (3, "names of columns"), ("tags", "one label")]
)
def test_what_cannot_label_a_group_is_refused(by, words):
    with pytest.raises(lab.UserError, match=words):
        lab.summarize(trials(a=[1, 0]).assign(tags=[["x"], ["y"]]), by=by)


def test_groups_keep_tasks_with_no_label():
    table = trials(a=[1, 0, 1]).assign(difficulty=["easy", "hard", None])
    assert lab.summarize(table, by="difficulty")["pass_at_1"].tolist() == [1, 0, 1]
    with pytest.raises(lab.UserError, match="Did you mean 'difficulty'"):
        lab.summarize(table, by=["dificulty"])


def test_stopping_at_the_first_pass_biases_nothing():
    table = trials(a=[[1], [0, 1], [0, 0, 0], [0, 0, 0]])
    with pytest.warns(DesignWarning, match="stopped at the first pass"):
        row = only(table)
    assert (row["k"], row["pass_at_1"], row["pass_at_k"]) == (3, 0.25, 0.5)
    assert np.isnan(row["strict_pass_at_k"]) and np.isnan(only(table, k=4)["pass_at_k"])


def test_retrying_an_infra_error_is_not_stopping_at_the_first_pass():
    table = trials(a=[[None, 0], 1, 0]).assign(status=["infra_error", *["completed"] * 3])
    assert only(table)["warnings"] == ()


def test_counts_that_stop_at_the_first_pass_in_each_batch(tmp_path):
    rows = ["x,1,1,1", "x,2,2,1", "y,1,3,0", "y,2,3,1"]
    (path := tmp_path / "a.csv").write_text("\n".join(["task,batch,total_runs,passed_runs", *rows]))
    with pytest.warns(DesignWarning, match="stopped at the first pass"):
        row = only(lab.load(path).trials)
    assert (row["k"], row["pass_at_1"], row["pass_at_k"]) == (3, 1 / 4, 3 / 4)


def test_counts_have_no_waves_and_no_pairs(tmp_path):
    rows = ["x,a,3,2", "y,a,3,1", "x,b,3,2", "y,b,3,2"]
    (path := tmp_path / "a.csv").write_text("\n".join(["task,arm,total_runs,passed_runs", *rows]))
    table = lab.load(path).trials
    assert lab.summarize(table)["wave_sd"].isna().all()
    with pytest.raises(lab.UserError, match="which attempts pair"):
        lab.compare(table, "a", method="pair_bootstrap")


def test_no_trials_give_the_same_columns():
    table = trials(a=[1])
    assert list(lab.summarize(table.iloc[:0])) == list(lab.summarize(table))


def test_partial_knowledge_is_named():
    table = trials("cost_usd", a=[1, 3, None]).assign(usage_complete=[True, False, True])
    row = only(table)
    assert row["cost_usd_mean"] == 2
    assert "Only 2 of 3" in row["warnings"][0] and "lower bounds: 1 of 3" in row["warnings"][1]


@pytest.mark.parametrize("passes", range(7))
def test_a_few_tasks_get_the_exact_interval(passes):
    row = only(trials(a=[task < passes for task in range(6)]))
    expected = binomtest(passes, 6).proportion_ci()
    assert (row["pass_at_1_low"], row["pass_at_1_high"]) == pytest.approx(expected)


@pytest.mark.parametrize("tasks", [5, 6, 9, 23, 100])
@pytest.mark.parametrize("copies", [1, 4])
def test_the_median_has_the_exact_interval_and_copies_add_nothing(tasks, copies):
    amounts = np.random.default_rng(0).lognormal(size=tasks)
    row = only(trials("wall_s", a=[[amount] * copies for amount in amounts]))
    expected = quantile_test(amounts).confidence_interval()
    assert (row["wall_s_median_low"], row["wall_s_median_high"]) == pytest.approx(expected, nan_ok=True)


def test_trials_that_ended_after_their_arm_stopped_do_not_count():
    table = pd.DataFrame(
        {"arm": arm, "task": task, "attempt": 1, "resolved": True, "steps": 10 * task, "task_order": task}
        for arm in ("base", "early", "late")
        for task in (1, 2, 3, 4)
    )
    table["judged_tasks"] = table["arm"].map({"early": 2, "late": 3})
    for stopped, means in [({"early"}, [25, 15, 25]), ({"early", "late"}, [20, 15, 20])]:
        table["stopped_early"] = table["arm"].map(dict.fromkeys(stopped, "hopeless"))
        summary = lab.summarize(table)
        assert summary["steps_mean"].tolist() == means
        assert summary["exclusions"][1] == "2 after the stop"
