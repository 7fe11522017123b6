import shutil
import subprocess
import sys

import pandas as pd
import pyarrow
import pytest

import agentlab as lab
from agentlab import views
from agentlab.core import damage
from agentlab.views.explorer.search import Catalog, Search
from tests.forensics import cases
from tests.views.runs import write_run

SCRIPT = """
import pandas, agentlab as lab
from agentlab.tables import batches
from agentlab.views.explorer.search import Catalog, Search

batches.BATCH, batches.LONG_SECONDS = 2, 0
results = lab.load("run")
pandas.to_pickle([results.trials, results.tool_calls, lab.findings(results)], "tables.pickle")
catalog = Catalog(results)
print(Search(catalog, catalog.trials, "fixed it in").summary)
"""


def cells(explorer):
    (rows,) = explorer.heat_map.spec["datasets"].values()
    return [(row["task"], row["arm"], row["attempt"]) for row in rows]


@pytest.fixture(scope="module")
def published():
    return cases.results_of(cases.published_trials())


def test_choices_narrow_the_heat_map_and_open_a_trial_at_its_finding(published):
    explorer = views.explore(published)
    assert len(cells(explorer)) == 16
    explorer.finding.value = "failing_check"
    explorer.arm.value = "patch"
    assert cells(explorer) == [("catalog", "patch", 1)]
    assert explorer.viewer.step.value == 37 and "1 failed, 40 passed" in explorer.viewer.detail.value
    explorer.task.value = "forum"
    assert explorer.heat_map.note == "No trial matches." and explorer.viewer.trace is None


def test_a_large_run_is_shown_whole_and_reads_only_the_trial_that_is_opened(monkeypatch):
    trials = [cases.Trial(f"task-{n:02}", "a", cases.careful(f"file{n}.py"), True) for n in range(30)]
    results, read = cases.results_of(trials), set()
    monkeypatch.setattr(
        cases._Record, "trajectory", lambda one: read.add(one.trial.task) or one.trial.trajectory
    )
    explorer = views.explore(results)
    assert len(cells(explorer)) == 30 and len(read) == 1
    explorer.text.value = "FILE29"
    explorer.hits.index = 1
    assert (explorer.viewer.trace.trial["task"], explorer.viewer.step.value) == ("task-29", 2)
    assert explorer.heat_map.signals == {"opened": 29, "matches": {"29": len(explorer.hits.options)}}


def test_a_hit_opens_its_call_and_shows_the_text_that_a_page_would_cut():
    long = "filler\n" * 2000
    batch = [cases.shell("ls"), cases.shell("cat log", f"{long}a <b>\n  Needle\n{long}")]
    trial = cases.Trial("t", "a", cases.trajectory(cases.read("a.py"), batch), False)
    explorer = views.explore(cases.results_of([trial]))
    explorer.text.value = "<b> needle"
    explorer.heat_map._handle_custom_msg({"row": 0}, [])
    shown = explorer.viewer.detail.value
    assert "Call 2 of 2" in shown and "<mark>&lt;b&gt;\n  Needle</mark>" in shown


def test_all_hits_are_counted_though_only_some_are_listed(published, monkeypatch):
    catalog = Catalog(published)
    every = Search(catalog, catalog.trials, "edit applied")
    monkeypatch.setattr("agentlab.views.explorer.search.MOST_LISTED", 3)
    some = Search(catalog, catalog.trials, "edit applied")
    assert len(some.hits) == 3 < len(every.hits) == some.by_row.total()
    assert some.summary.startswith(f"{every.summary} 3 are listed")


def test_a_call_that_broke_syntax_is_found():
    steps = cases.trajectory([cases.edit("a.py"), cases.edit("b.py", broke_syntax=True)])
    catalog = Catalog(cases.results_of([cases.Trial("t", "a", steps, False)]))
    assert [(hit.step, hit.nth) for hit in Search(catalog, catalog.trials, "broke syntax").hits] == [(1, 1)]


def found(path, text):
    catalog = Catalog(lab.load(path))
    return Search(catalog, catalog.trials, text).by_row.total()


def test_a_secret_is_neither_found_nor_kept_even_if_it_was_indexed_before_it_was_known(tmp_path, monkeypatch):
    path, shaped = write_run(tmp_path / "run", {"a": "P"}).path, "sk-" + "A1b2" * 6
    (path / "a/task-0/1/eval/test_output.txt").write_text(f"{shaped} and plain-looking-words")
    assert (found(path, shaped[:12]), found(path, "plain-looking")) == (0, 1)
    monkeypatch.setenv("MY_TOKEN", "plain-looking-words")
    assert (found(path, "plain-looking"), found(path, "[redacted] and [redacted]")) == (0, 1)
    (file,) = (path / "tables/search").iterdir()
    kept = str(pyarrow.ipc.open_file(file).read_all().to_pylist())
    assert shaped not in kept and "plain-looking" not in kept


def test_one_more_trial_is_all_that_is_read_and_a_damaged_index_is_made_anew(tmp_path, monkeypatch):
    path = write_run(tmp_path / "run", {"a": "PF"}).path
    assert found(path, "fixed it in a") == 2
    shutil.copytree(path / "a/task-0/1", path / "a/task-0/2")
    read, real = set(), damage.read_trial
    monkeypatch.setattr(
        damage, "read_trial", lambda trial, *rest, **how: read.add(str(trial)) or real(trial, *rest, **how)
    )
    assert found(path, "fixed it in a") == 3 and read == {"a/task-0/2"}
    for file in (path / "tables/search").iterdir():
        file.write_bytes(file.read_bytes()[:-20])
    assert found(path, "fixed it in a") == 3


def test_a_run_whose_cache_cannot_be_written_is_searched(tmp_path):
    path = write_run(tmp_path / "run", {"a": "PF"}).path
    shutil.rmtree(path / "tables")
    (path / "tables").touch()
    assert found(path, "fixed it in a") == 2


@pytest.mark.slow
def test_workers_give_the_same_results_under_a_script_with_no_main_guard(tmp_path):
    results = write_run(tmp_path / "run")
    expected = [results.trials, results.tool_calls, lab.findings(results)]
    shutil.rmtree(results.path / "tables")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "Found in 12 of the 12 trials searched: 12 messages.\n", done.stderr
    assert all(f"[10/10] {work}" in done.stderr for work in ("Reading", "Looking", "Indexing"))
    for table, same in zip(pd.read_pickle(tmp_path / "tables.pickle"), expected, strict=True):
        pd.testing.assert_frame_equal(table, same)


def test_of_a_step_with_many_calls_the_one_that_was_clicked_is_opened():
    batch = [cases.edit(f"file{n}.py") for n in range(3)]
    viewer = views.explore(cases.results_of([cases.Trial("t", "a", cases.trajectory(batch), False)])).viewer
    marks = [row for data in viewer.timeline.spec["datasets"].values() for row in data if "nth" in row]
    viewer.timeline._handle_custom_msg(marks[2], [])
    assert "Call 3 of 3" in viewer.detail.value
    assert "file2.py" in viewer.detail.value.split(" open>")[1].partition("</summary>")[0]
    assert viewer.detail.value.count(" open>") == 1
