"""The hidden tests step by step, on real trials of the built-in agent."""

import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import agentlab as lab
from agentlab import views
from agentlab.core.records import HiddenTestResult
from agentlab.core.run_folder import RunFolder
from agentlab.forensics.progress import progress_of
from agentlab.sandbox import SANDBOXES
from agentlab.tasks.folder import FolderTask
from tests.endpoint import ModelEndpoint, in_turn
from tests.support import write_tree
from tests.views.conftest import browser, page  # noqa: F401
from tests.views.runs import MARKUP

pytestmark = pytest.mark.slow

CALC = (
    "def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a * b\n\n\ndef neg(a):\n    return a\n"
)
HIDDEN = """import unittest
import calc

class Test(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
    def test_mul(self):
        self.assertEqual(calc.mul(2, 3), 6)
    def test_neg(self):
        self.assertEqual(calc.neg(2), -2)
"""
TRIAL = {"task": "calc", "arm": "loose", "attempt": 1}


def edit(old, new):
    return [("replace_fuzzy", {"file": "calc.py", "old": old, "new": new})]


STEPS = [
    [("read", {"file": "calc.py"})],
    edit("def neg(a):", "def neg(a)"),  # every test fails, for a while
    edit("def neg(a)", "def neg(a):"),
    [("shell", {"command": "sed -i 's/a - b/a + b/' calc.py"})],
    edit("def mul(a, b):\n  return a * b", "def mul(a, b):\n    return a**b"),  # the cause
    edit("def neg(a):", f"# {MARKUP}\ndef neg(a):"),  # innocent
]


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    with ModelEndpoint() as server, pytest.MonkeyPatch.context() as patch:
        server.model = in_turn(*STEPS)
        files = {
            "tasks/calc/repo/calc.py": CALC,
            "tasks/calc/solution/calc.py": CALC.replace("a - b", "a + b").replace(
                "return a\n", "return -a\n"
            ),
            "tasks/calc/hidden/test_calc.py": HIDDEN,
            "tasks/calc/prompt.md": "Fix it.",
            "tasks/calc/task.json": '{"title": "calc", "runner": "python", "tests": 3}',
            "arms/loose/arm.toml": 'tools = ["replace_fuzzy"]',
            "data/experiments/one.toml": 'agent = "builtin"\nsandbox = "local"\nmodel = "acme/m"\npilot = true\n'
            '[models."acme/m"]\nprices = { input = 1, output = 2, cache_read = 0.5 }',
            ".env": server.dotenv(),
        }
        patch.chdir(write_tree(root, files))
        results = lab.load(lab.evaluate(lab.run("one", arms="loose", tasks="calc", attempts=1)))
        server.shutdown()
        before = views.case_study(results)
        yield results, lab.progress(results, **TRIAL), before


@pytest.fixture
def copy(graded, tmp_path):
    return RunFolder(shutil.copytree(graded[0].path, tmp_path / "run"))


def of_test(table, name):
    return table[table["test"].str.endswith(name)].set_index("step")


def test_the_planted_cause_is_found_and_other_edits_are_cleared(graded):
    results, table, _ = graded
    mul = of_test(table, "test_mul")
    assert (mul["status"] == "passed").to_dict() == {0: True, 2: False, 3: True, 4: True, 5: False, 6: False}
    assert table.loc[table["broke"], ["step", "non_exact", "fate"]].to_numpy().tolist() == [
        [5, True, "broke at step 5"]
    ]
    assert set(of_test(table, "test_neg")["fate"]) == {"never passed"}
    assert table["test"].nunique() == 3
    chain = lab.findings(results).set_index("pattern").loc["fuzzy_chain"]
    assert (chain["first_step"], chain["broke_step"], chain["broken_test"]) == (5, 5, mul.loc[5, "test"])


def test_a_change_by_the_shell_is_seen(graded):
    add = of_test(graded[1], "test_add")
    assert (add.loc[3, "status"], add.loc[4, "status"], add.loc[4, "files"]) == (
        "failed",
        "passed",
        ("calc.py",),
    )


def test_the_cache_holds_for_the_same_tests_only(graded, copy, monkeypatch):
    monkeypatch.setattr(FolderTask, "grade", lambda *_: pytest.fail("graded again"))
    assert lab.progress(lab.load(copy.path)).equals(graded[1])
    manifest = copy.manifest()
    manifest.tasks["calc"].tests_hash = "other"
    copy.write_manifest(manifest)
    assert progress_of(lab.load(copy.path), TRIAL).graded == []


def test_a_flaky_test_blames_no_step(copy):
    results = lab.load(copy.path)
    first = progress_of(results, TRIAL)
    (broke,) = first.breaks
    verdict = first.history.verdicts(broke.after)[0]
    lucky = [
        HiddenTestResult(name=one.name, status="passed") if one.name in broke.tests else one
        for one in verdict.tests
    ]
    first.history.add_verdict(broke.after, verdict.model_copy(update={"tests": lucky}))
    again = progress_of(results, TRIAL)
    assert (again.breaks, again.fates[broke.tests[0]]) == ([], "flaky")


def test_without_states_no_step_is_blamed_past_a_change_by_the_shell(copy):
    folder = copy.trial("loose", "calc", 1)
    (folder / "states.json").unlink()
    (folder / "status.json").write_text(
        json.dumps(json.loads((folder / "status.json").read_text()) | {"files": None})
    )
    mul = of_test(lab.progress(lab.load(copy.path), sandbox="local"), "test_mul")
    assert mul.index.tolist() == [0, 2, 3, 7]
    assert mul.loc[7, "fate"] == "broke in steps 4 to 7"
    assert "do not add up to its patch" in mul.loc[7, "note"]


@pytest.mark.needs("node")
def test_a_format_1_run_gets_what_its_edits_allow_and_says_so(root, tmp_path):
    run = shutil.copytree(root / "tests" / "fixtures" / "format-1" / "run", tmp_path / "run")
    table = lab.progress(lab.load(run), "add", "loose", 2, sandbox="local")
    passing = (table["status"] == "passed").groupby(table["step"]).sum()
    assert passing.diff().tolist()[1:] == [1]
    assert table["note"].str.contains("rebuilt from its stored edits. They add up").all()


def test_a_folder_from_elsewhere_is_not_graded_unconfined_and_its_case_says_so(copy, monkeypatch, capfd):
    shutil.rmtree(copy.path / "tables")
    for name in ("bubblewrap", "docker"):
        monkeypatch.setitem(SANDBOXES, name, replace(SANDBOXES[name], problem=lambda: "not here"))
    results = lab.load(copy.path)
    with pytest.raises(lab.UserError, match="no suitable sandbox"):
        lab.progress(results)
    assert lab.progress(results, cases=6)["fate"].isna().all()
    assert "not all graded: no suitable sandbox" in capfd.readouterr().err
    assert "5 of its 6 states are not graded" in views.case_study(results).html
    logs = replace(results, manifest=None)
    assert lab.progress(logs, cases=6).empty
    assert "only in a run folder" in views.case_study(logs).html


def test_the_case_names_the_step_once_it_is_graded(graded):
    case = views.case_study(graded[0])
    assert len(case.charts) == len(graded[2].charts) + 1
    assert "1 hidden test broke for good at step 5; 1 never passed." in case.charts[0].text
    assert "1 hidden test passed until step 5, and never again" in case.html
    assert "image/png" in case.charts[0]._repr_mimebundle_()[0]


def test_the_explorers_case_shows_the_hidden_tests_step_by_step(graded):
    explorer = views.explore(graded[0])
    explorer.arm.value = "loose"
    explorer.viewer.tabs.selected_index = 1
    assert explorer.viewer.hidden_tests.spec["title"]["text"] == "The hidden tests, step by step"


@pytest.mark.needs("chromium")
def test_a_click_shows_a_steps_diff_and_a_key_leads_to_its_call(graded, tmp_path, page):  # noqa: F811
    site = views.write_report(graded[0], tmp_path / "site")
    page.goto((site.parent / "cases" / "calc--loose--1.html").as_uri())
    chart = page.locator("figure.chart svg.marks").first
    expect(chart).to_contain_text("a**b")
    chart.locator('path[aria-label*="Kind: shell edit"]').click()
    expect(chart).to_contain_text("Step 4: 2 of 3 pass")
    expect(chart).not_to_contain_text("a**b")
    page.locator(".alert h3 a").last.press("Enter")
    expect(page.locator('[id="step-5.1"] pre.diff')).to_be_in_viewport()
    assert page.problems == []
    assert page.evaluate("window.ran") is None
