import json
from dataclasses import replace

import pandas as pd

from agentlab import views
from agentlab.views.findings import study_text
from tests.views.runs import write_run


def test_the_seven_columns(tmp_path):
    table = views.study_table(write_run(tmp_path, synthetic=False)).set_index("Arm")
    assert table.loc["legacy"].tolist() == [
        "replace_exact",
        "2 of 4 (7% to 93%)",
        "7,600 (5,546 to 9,654)",
        "7,600",
        "unknown",
        "1.0",
    ]
    assert table.loc["patch", "Resolved"].startswith("2 of 3")


def test_several_attempts_give_pass_at_k(tmp_path):
    results = write_run(tmp_path)
    again = results.trials.assign(attempt=2, resolved=False)
    table = views.study_table(replace(results, trials=pd.concat([results.trials, again])))
    assert table["Resolved (pass@2)"][0].startswith("2 of 4")
    assert "The arms were scored on different tasks." in table.attrs["notes"][-3]
    assert "The pass rate, of one attempt, is: legacy 25%, exact 38%" in table.attrs["notes"][-2]


def test_the_text_names_the_rehearsal_and_the_exclusions(tmp_path):
    text = study_text(write_run(tmp_path))
    assert "Arm (synthetic)" in text and "patch: 1 of 4 trials excluded (1 infra_error)." in text


def test_summary_files(tmp_path):
    results = replace(write_run(tmp_path), warnings=["<b>a | b</b>"])
    markdown = views.write_summary(results, baseline="exact").read_text()
    assert "Synthetic" in markdown and "| legacy | replace_exact |" in markdown
    assert r"\<b\>a \| b\</b\>" in markdown
    record = json.loads((tmp_path / "summary.json").read_text())
    assert record["synthetic"] and record["arms"][0]["cost_usd_mean"] is None
    assert {row["arm"]: row["unpaired"] for row in record["comparisons"]} == {
        "legacy": [],
        "patch": ["task-3"],
    }


def test_what_views_keep_follows_a_change_to_the_trials(tmp_path):
    results = write_run(tmp_path, {"legacy": "FFFFFFFF", "exact": "PPPPPPPP"})
    assert "is better" in repr(views.verdicts(results))
    results.trials["resolved"] = ~results.trials["resolved"]
    assert "is worse" in repr(views.verdicts(results))
    assert views.study_table(results)["Resolved"].str[:6].tolist() == ["8 of 8", "0 of 8"]
