import pandas as pd
import pytest
from scipy import stats

import agentlab as lab
from agentlab.agents import AGENTS
from agentlab.stats.tradeoff import BENEATH, wrapper_overhead, wrapper_pairs


def arm(name, agent, tokens, model="m"):
    return pd.DataFrame(
        {"task": range(len(tokens)), "arm": name, "attempt": 1, "agent": agent, "model": model}
    ).assign(total_tokens=tokens)


def test_every_wrapper_is_known():
    assert {name: kind.beneath for name, kind in AGENTS.items() if hasattr(kind, "beneath")} == BENEATH


def test_overhead_is_paired_by_task_with_the_wrappers_own_cli():
    plain, wrapped = [100, 200, 300, 400, 500, 600], [130, 250, 390, 410, 720, 800]
    arms = [arm("a", "claude", [*plain, 9999]), arm("b", "omc", wrapped), arm("c", "codex", [1] * 6)]
    (row,) = wrapper_overhead(pd.concat(arms)).to_dict("records")
    assert (row["arm"], row["baseline"], row["metric"], row["tasks"]) == ("b", "a", "total_tokens", 6)
    assert (row["diff"], row["ratio"], row["same_model"]) == (100, pytest.approx(2700 / 2100), True)
    assert (row["low"], row["high"]) == pytest.approx(stats.ttest_rel(wrapped, plain).confidence_interval())


def test_an_amount_that_neither_spent_is_left_out():
    trials = pd.concat([arm("codex", "codex", [1, 2]), arm("omx", "omx", [3, 4])])
    overhead = wrapper_overhead(trials.assign(cost_usd=0.0, resolved=False))
    assert list(overhead["metric"]) == ["resolved", "total_tokens"]


def test_another_model_is_noted():
    trials = pd.concat([arm("codex", "codex", [1, 2]), arm("omx", "omx", [3, 4], model="other")])
    (row,) = wrapper_overhead(trials).to_dict("records")
    assert row["same_model"] is False
    assert any("Arms differ in model" in sentence for sentence in row["warnings"])


@pytest.mark.parametrize(
    ("natives", "expected"), [([], []), (["x", "claude"], ["claude"]), (["x", "y"], ["x", "y"])]
)
def test_which_arm_a_wrapper_is_held_against(natives, expected):
    trials = pd.concat([arm("omc", "omc", [1]), *(arm(name, "claude", [1]) for name in natives)])
    assert wrapper_pairs(trials) == [("omc", name) for name in expected]
    assert len(wrapper_overhead(trials)) == len(expected)


def test_published_results_of_openbench(corpus):
    trials = lab.load(corpus / "results/openbench").trials
    overhead = wrapper_overhead(trials).set_index(["arm", "metric"])
    seconds = trials.groupby("arm")["wall_s"].mean()
    assert overhead.loc[("omx", "wall_s"), "diff"] == pytest.approx(seconds["omx"] - seconds["codex"])
    assert ("omx", "cost_usd") not in overhead.index
