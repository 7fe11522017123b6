"""The same trials, laid out as different people would."""

import json

import pytest

from agentlab.tables.sheets import reading
from tests.tables.sheets import saving
from tests.tables.sheets.saving import cells


@pytest.fixture
def read(tmp_path):
    def trials_and_notes(content):
        trials, notes = saving.read(tmp_path, content.replace(" / ", "\n"), "sheet.csv")
        return trials.sort_values(["arm", "task", "attempt"]), " ".join(notes)

    return trials_and_notes


@pytest.mark.parametrize(
    "content",
    [
        "task,control,treatment / t1,1,0 / t2,0,0",
        "task,is_hard,control,treatment / t1,yes,1,0 / t2,no,0,0 / Success rate,,0.5,0",
        "task,method,resolved / t1,control,1 / t1,treatment,0 / t2,control,0 / t2,treatment,0",
        "| task | control | treatment | / |---|:---|---:| / | t1 | ✅ | ❌ | / | t2 | ❌ | ❌ |",
        "task,arm,status,score / t1,control,passed,0.9 / t2,control,failed,0.5"
        " / t1,treatment,failed,0 / t2,treatment,failed,0",
    ],
)
def test_two_arms(read, content):
    assert cells(read(content)[0], "arm", "task", "resolved") == [
        ("control", "t1", True),
        ("control", "t2", False),
        ("treatment", "t1", False),
        ("treatment", "t2", False),
    ]


@pytest.mark.parametrize(
    "header",
    [
        "task,cost_a,resolved_a,cost_b,resolved_b",
        "task,cost_a,a,cost_b,b",
        ",a,a,b,b / task,cost,resolved,cost,resolved",
        "task,a,,b, / ,cost,passed,cost,passed",
    ],
)
def test_a_cost_below_one_is_not_a_score(read, header):
    trials, _ = read(f"{header} / t1,0.5,1,0.25,0")
    assert cells(trials, "arm", "resolved", "cost_usd") == [("a", True, 0.5), ("b", False, 0.25)]
    assert trials["score"].isna().all()


@pytest.mark.parametrize(
    "content",
    [
        "task,a_run1,a_run2,b_run1,b_run2 / t,0,1,1,1",
        "task,arm,Wave 1,Wave 2 / t,a,0,1 / t,b,1,1",
        "task,arm,trial,passed / t,a,2,1 / t,a,1,0 / t,b,1,1 / t,b,2,1",
        "task,arm,attempt,passed / t,a,0,0 / t,a,1,1 / t,b,1,1 / t,b,2,1",
        " / ".join(
            json.dumps({"task": "t", "arm": arm, "trial": trial, "passed": passed})
            for arm, trial, passed in [("a", 2, True), ("a", 1, False), ("b", 1, True), ("b", 2, True)]
        ),
    ],
)
def test_two_attempts(read, content):
    assert cells(read(content)[0], "arm", "attempt", "resolved") == [
        ("a", 1, False),
        ("a", 2, True),
        ("b", 1, True),
        ("b", 2, True),
    ]


def test_an_arm_of_whole_scores_stays_comparable(read):
    trials, _ = read("task,a,b,c / t1,100%,60%,1 / t2,0%,20%,0")
    assert trials["score"].tolist() == [1, 0, 0.6, 0.2, 1, 0]


def test_a_measurement_or_a_numbered_treatment_does_not_make_arms(read):
    assert set(read("task,setup,passed / t1,1.5,1 / t1,2.5,0 / t2,3,1 / t2,4,1")[0]["arm"]) == {"sheet"}
    assert set(read("task,treatment,passed / t1,0,1 / t1,1,0")[0]["arm"]) == {"0", "1"}


def test_two_verdicts_that_disagree_are_named(read):
    _, notes = read("task,success,verdict / t1,true,pass / t2,true,fail")
    assert "row 3: verdict = 'fail' disagrees with success" in notes


def test_passed_beside_runs_is_a_count_even_if_it_is_only_0_or_1(tmp_path):
    (tmp_path / "t.csv").write_text("task,runs,passed\na,3,1\nb,3,0\n")
    trials, _ = reading.read([tmp_path / "t.csv"])
    assert (len(trials), trials["resolved"].sum()) == (6, 1)


def test_a_guess_between_id_and_name_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("id,name,resolved\n1,a,yes\n2,b,no\n")
    assert any("id was taken as the task" in note for note in reading.read([tmp_path / "t.csv"])[1])
