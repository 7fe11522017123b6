"""The report and the explorer on a priced run of several attempts, against plain sums over its tables."""

import json
import re
import shutil
from dataclasses import replace
from html import unescape
from math import comb

import pandas as pd
import pytest
import vl_convert

import agentlab as lab
from agentlab import views
from tests.views.runs import STUDY, write_run, write_study

pytestmark = pytest.mark.slow

BEST = "exact-with-a-long-name"
BOX = """cell => {  // on the page, less its outline
    const {x, y, width} = cell.getBBox(), {e, f} = cell.getScreenCTM();
    return {x: x + e, y: y + f, width};
}"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("runs") / "study")


@pytest.fixture(scope="module")
def index(study):
    return views.write_report(study, cases=2).read_text()


def words(html):
    return " ".join(unescape(re.sub(r"<script.*?</script>|<[^>]+>", " ", html, flags=re.S)).split())


def data(spec, column):
    return pd.DataFrame(row for rows in spec["datasets"].values() for row in rows if column in row)


def chart(page, title, column):
    """The rows of data behind a chart of the page."""
    specs = map(json.loads, re.findall(r'<script type="application/json">(.*?)</script>', page, re.S))
    return data(next(spec for spec in specs if spec["title"]["text"].startswith(title)), column)


def means(study, column):
    return study.trials.groupby("arm")[column].mean().astype(float).to_dict()


def by_arm(rows, column):
    return pytest.approx(rows.groupby("arm")[column].sum().to_dict())


def test_the_table_and_the_verdicts_are_those_of_the_trials(study, index):
    text, rates = words(index), means(study, "resolved")
    assert rates == pytest.approx({arm: sum(map(int, passes)) / 24 for arm, (passes, _) in STUDY.items()})
    for arm, rows in study.trials.groupby("arm"):
        solved, tokens = rows.groupby("task")["resolved"].any().sum(), rows["total_tokens"]
        cells = (
            f"{solved} of 8",
            f"{tokens.mean():,.0f}",
            f"{tokens.median():,.0f}",
            f"{rows['cost_usd'].mean():#.3g}",
        )
        assert re.search(f"{arm} opencode's own " + r" \([^)]+\) ".join(map(re.escape, cells)), text)
    gain = 100 * (rates[BEST] - rates["legacy"])
    assert f"{BEST} is better than legacy: on 8 tasks its pass rate is {gain:.0f} points higher" in text
    assert "patch against legacy is inconclusive" in text


def test_the_charts_are_those_of_the_tables(study, index):
    costs = chart(index, "Pass rate against cost", "spent")
    assert (means(study, "cost_usd"), means(study, "resolved")) == (
        by_arm(costs, "spent"),
        by_arm(costs, "rate"),
    )
    assert means(study, "total_tokens") == by_arm(
        chart(index, "Tokens used", "Mean tokens"), "total_tokens_mean"
    )
    for title, column in [("Tokens by kind", "total_tokens"), ("What fills", "input_tokens")]:
        assert means(study, column) == by_arm(
            chart(index, title, "part").rename(columns={"row": "arm"}), "value"
        )
    errors = chart(index, "Tool errors", "part")[["row", "part", "value"]].to_numpy().tolist()
    assert errors == [["legacy", "OLD_TEXT_NOT_FOUND", pytest.approx(means(study, "edit_errors")["legacy"])]]
    cells = chart(index, "Outcome by task", "label").set_index(["task", "arm"])["label"].to_dict()
    assert cells == (study.trials.groupby(["task", "arm"])["resolved"].sum().astype(str) + " of 3").to_dict()
    curves = chart(index, "Tasks resolved within", "k")
    assert len(curves) == 9
    for arm, k, rate in curves[["arm", "k", "rate"]].itertuples(index=False):
        assert rate == pytest.approx(sum(1 - comb(3 - int(c), k) / comb(3, k) for c in STUDY[arm][0]) / 8)


def test_the_plan_is_priced_as_the_trials_were(study, index):
    labels = chart(index, "What it takes", "label")["label"]
    assert len(labels) == 4
    for label in labels:
        count, dollars = re.search(
            r"(\d+) trials, ([\d.]+) USD", label.replace(",", "").replace("s ", "s, ")
        ).groups()
        assert float(dollars) == pytest.approx(int(count) * study.trials["cost_usd"].mean(), rel=0.005)


def test_a_few_known_values_give_no_figure_in_any_view(study):
    trials, columns = (
        study.trials.copy(),
        [name for name in study.trials if name.endswith(("_usd", "_tokens"))],
    )
    few = (trials["task"] == "task-0") | (trials["arm"] == BEST)
    trials.loc[~few, columns] = None
    steps, calls = (
        table.merge(trials.loc[few, ["task", "arm", "attempt"]]) for table in (study.steps, study.tool_calls)
    )
    partial = replace(study, trials=trials, steps=steps, tool_calls=calls)
    table = views.study_table(partial).set_index("Arm (synthetic)")
    assert set(table.loc[["legacy", "patch"], ["Mean tokens", "Mean cost (USD)"]].to_numpy().ravel()) == {
        "unknown"
    }
    assert set(data(views.token_chart(partial).spec(), "arm")["arm"]) == {BEST}
    for view in (views.token_makeup, views.attribution_chart):
        assert set(data(view(partial).spec(), "row")["row"]) == {BEST}
    assert views.error_chart(partial).chart is None  # legacy's errors are all in the few that are known
    assert "USD" not in json.dumps(views.planning_chart(partial).spec())
    assert set(data(views.variance_chart(partial).spec(), "row")["row"]) == {"pass rate"}
    trials = study.trials.assign(cost_usd=study.trials["cost_usd"].where(study.trials["arm"] == BEST))
    assert views.cost_chart(replace(study, trials=trials)).text.startswith("Pass rate against tokens")


def test_a_task_with_the_network_is_named_beside_the_verdict(index):
    assert "In 1 of 8 tasks (task-7) every arm had the network" in words(index.partition('id="arms"')[0])


def test_naming_a_case_keeps_the_others(study, tmp_path):
    def pages(**choice):
        index = views.write_report(study, tmp_path, **choice).read_text()
        names = {page.name for page in (tmp_path / "cases").iterdir()}
        assert names == set(re.findall(r'href="cases/([^"#]+)"', index))
        return names

    first = pages(cases=1)
    second = pages(task="task-0", arm="patch", attempt=1)
    assert second == first | {"task-0--patch--1.html"}
    assert pages(task="task-1", arm="patch", attempt=2) == second | {"task-1--patch--2.html"}


def test_a_home_folder_in_out_is_the_home_folder(tmp_path, monkeypatch):
    results = write_run(tmp_path / "home" / "runs" / "mine")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert views.write_summary(results, "~/runs/mine") == results.path / "summary.md"
    assert views.status_table("~/runs/mine")["completed"].sum() == 11
    assert not (tmp_path / "~").exists()


def test_the_explorer_shows_each_trial_as_the_tables_have_it(study):
    explorer = views.explore(study)
    cells = data(explorer.heat_map.spec, "outcome").set_index(["task", "arm", "attempt"])
    trials = study.trials.set_index(["task", "arm", "attempt"])
    assert (cells["outcome"] == "passed").to_dict() == trials["resolved"].to_dict()
    explorer.heat_map._handle_custom_msg({"row": int(cells.loc[("task-1", "legacy", 2), "row"])}, [])
    explorer.viewer.tabs.selected_index = 1
    row, case = trials.loc["task-1", "legacy", 2], words(explorer.viewer.case.value)
    assert f"Tokens {row['total_tokens']:,} " in case and f"Cost (USD) {row['cost_usd']:#.3g} " in case
    assert "Edit calls refused 2 0" in case and "Its chain" in case


def search(explorer, text):
    explorer.text.value = text
    return words(explorer.status.value)


def test_a_search_finds_an_error_as_often_as_the_tables_count_it(study):
    explorer, refused = views.explore(study), study.edits.query("error == 'OLD_TEXT_NOT_FOUND'")
    assert (len(refused), len(refused.groupby(["task", "arm", "attempt"]))) == (10, 5)
    assert "Found in 5 of the 72 trials searched: 10 calls." in search(explorer, "old_text_not_found")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("# at   last", "3 patches"),
        ("test_leap_day", "2 outcomes"),
        ("edits in a row", "3 findings"),
        ("exact edit", "9 calls"),
        ("oldString", "13 calls"),
        ("fixed the bug", "3 messages"),
    ],
)
def test_all_that_is_shown_is_found(study, text, found):
    explorer = views.explore(study)
    explorer.arm.value, explorer.task.value = "legacy", "task-0"
    assert search(explorer, text).endswith(f"trials searched: {found}.")
    explorer.hits.index = 0
    assert explorer.viewer.tabs.selected_index == (explorer.hits.value.step is None)
    assert f"<mark>{' '.join(text.lower().split())}</mark>" in explorer.viewer.quote.value.lower()


def test_a_run_that_fails_to_load_shows_no_trials_and_one_that_lost_files_says_so(tmp_path):
    results = write_run(tmp_path / "good")
    for name in ("broken", "cut"):
        shutil.copytree(results.path, tmp_path / name)
    (tmp_path / "broken/experiment.json").write_text("")
    (tmp_path / "cut/exact/task-1/1/model_patch.diff").write_text("")
    explorer = views.explore(results)
    explorer.run.label = "broken"
    explorer.text.value = "done"
    assert "experiment.json is damaged" in explorer.status.value
    assert not (
        explorer.heat_map.spec or explorer.viewer.trace or explorer.arm.options or explorer.hits.options
    )
    explorer.run.label = "cut"
    assert "exact/task-1/1 (model_patch.diff)" in explorer.warnings.value and explorer.viewer.trace
    explorer.run.label = "good"
    assert explorer.warnings.value == ""


@pytest.mark.parametrize("count", [3, 6, 16])
def test_an_arms_name_stands_over_its_own_cells(page, tmp_path, count):
    arms = {f"claude-code-with-the-stack-number-{n:02}": "PF" for n in range(count)}
    results = write_run(tmp_path, arms)
    for spec in (views.heat_map(results).spec(), views.explore(results).heat_map.spec):
        page.set_content(vl_convert.vegalite_to_svg(spec))
        labels = page.locator(
            "[aria-label^='X-axis'] .role-axis-label text", has_text=re.compile(r"\S")
        ).all()
        marks = page.locator(".mark-rect.role-mark path").all()
        cells = [mark.evaluate(BOX) for mark in marks[-2 * count :]]
        columns = sorted({(round(cell["x"]), round(cell["x"] + cell["width"])) for cell in cells})
        for label, arm, (left, right) in zip(labels, arms, columns, strict=True):
            box = label.bounding_box()
            assert label.text_content() == arm
            assert left <= box["x"] and box["x"] + box["width"] <= right
            assert box["y"] + box["height"] <= min(cell["y"] for cell in cells)


def test_what_loading_left_out_is_never_folded_and_names_no_folder(tmp_path):
    write_run(tmp_path / "run", {f"arm{n}": "XUU" for n in range(5)})
    (tmp_path / "runs.csv").write_text("task,arm,resolved\ntask-1,arm0,1\nother,arm0,0\n")
    html = views.verdicts(lab.load(tmp_path / "run", verdicts=tmp_path / "runs.csv")).html
    shown, fold, _ = html.partition("<details>")
    assert fold and "<li>runs.csv: 1 of 2 rows match no log" in shown and str(tmp_path) not in html
