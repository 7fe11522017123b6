"""Rows to tasks: the real data sets, their encodings, selections, and where rows and scripts come from."""

import gzip
import json
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

import agentlab as lab
from agentlab.config.experiment import load_experiment
from agentlab.config.settings import DatasetSettings
from agentlab.core.diffs import sections, touched
from agentlab.core.hashing import folder_digests
from agentlab.runner.plan import Plan, make_plan, prepare_arms
from agentlab.runner.selection import load_tasks
from agentlab.sandbox import SANDBOXES
from agentlab.tasks.kinds import load_copy
from agentlab.tasks.swebench.dataset import from_row, read_ids, read_instances, select
from tests.support import write_tree
from tests.tasks.swebench import hub
from tests.tasks.swebench.lookalikes import commit, new_file, write_experiment
from tests.tasks.swebench.pro_instance import make_row, scripts_for

ROW = {
    "instance_id": "acme__calc-1",
    "repo": "acme/calc",
    "base_commit": "a" * 40,
    "problem_statement": "Doubling é is wrong",
    "hints_text": "A HINT",
    "patch": new_file("calc.py", "x = 1").decode(),
    "FAIL_TO_PASS": '["test[a b]"]',
    "PASS_TO_PASS": "[]",
    "eval_script": "true",
}
ROWS = [ROW, ROW | {"instance_id": "acme__calc-2"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture(scope="module")
def verified(corpus):
    return read_instances(corpus / "datasets" / "swe_bench_verified.parquet")


def chosen(instances, **table):
    return [each.id for each in select(instances, DatasetSettings(name="verified", **table), None)]


@pytest.mark.slow
def test_every_real_row_is_a_task_that_survives_being_stored(corpus, verified, tmp_path):
    pro = [each for path in (corpus / "datasets").glob("*pro*.jsonl") for each in read_instances(path)]
    assert (len(verified), len(pro)) == (500, 28)
    for task in [*verified, *pro]:
        assert task.about.title
        assert task.about.language in ("python", "go", "javascript", "typescript")
        assert all(f"b/{name}" in task.patch or f"from {name}" in task.patch for name in task.reference_files)
        task.save(tmp_path)
        copy = load_copy(tmp_path)
        assert (copy.hash, copy.tests_hash, copy.start) == (task.hash, task.tests_hash, task.start)
    assert all(task.image == task.official_image for task in verified)
    assert [task.dockerhub_tag == task.derived_tag for task in pro if task.dockerhub_tag] == [True] * 5
    assert not any(task.prompt.startswith('"') or "\\n\\n" in task.prompt for task in pro)


def test_the_shipped_pro_experiment(corpus, project):
    rows, file = (
        corpus / "datasets" / "swe_bench_pro_selected.jsonl",
        project / "data/experiments/edit-tools-pro.toml",
    )
    for task in read_instances(rows):
        write_tree(project / "pro", scripts_for(task.id))
    file.write_text(file.read_text().replace("[dataset]", f"[dataset]\nfile = '{rows}'\nscripts = 'pro'"))
    experiment = load_experiment("edit-tools-pro")
    tasks = load_tasks(experiment).tasks

    trials = Plan(experiment, prepare_arms(experiment), tasks, SANDBOXES["docker"]).trials()

    assert {task.id for task in tasks} == set(read_ids(corpus / "selections" / "pro-23.txt"))
    assert len(chosen(tasks, min_files=10, min_lines=400)) == 23
    assert len(trials) == 5 * 23 * 5
    assert all(len({trial.task.id for trial in trials[at : at + 25]}) == 1 for at in range(0, 575, 25))
    assert all(len({trial.arm.name for trial in trials[at : at + 5]}) == 5 for at in range(0, 575, 5))


def test_fetch_names_the_ids_that_a_set_lacks_and_needs_no_image(corpus, project, capfd):
    rows = corpus / "datasets" / "swe_bench_verified.parquet"
    table = (
        f"arms = ['exact']\n[dataset]\nfile = '{rows}'\nselection = 'openbench-49'\nregistry = 'localhost'"
    )
    write_tree(project, {"data/experiments/open.toml": table})
    listed = pd.read_csv(corpus / "selections" / "openbench-49.csv")

    inventory = lab.fetch("open")

    assert inventory.lacking == list(listed["instance_id"][~listed["in_verified"]])
    assert all(name in said for said in [capfd.readouterr().err] for name in inventory.lacking)
    assert len(inventory.tasks) == inventory.selection["tasks"].sum() == 20
    assert (inventory.selection["disk_gb"] > 0).all()
    assert lab.check("open", strict=True, max_images=3)["ok"].isna().all()


def test_conditions_combine_and_samples_nest(verified):
    assert len(chosen(verified, repo="Django/Django")) == 231
    assert len(chosen(verified, difficulty=["1-4 hours", ">4 hours"], language="py")) == 45
    assert len(chosen(verified, max_files=1)) + len(chosen(verified, min_files=2)) == 500
    assert len(chosen(verified, max_lines=10)) + len(chosen(verified, min_lines=11)) == 500
    assert chosen(verified, repo="mwaskom/seaborn", exclude="mwaskom__seaborn-3069") == [
        "mwaskom__seaborn-3187"
    ]
    ten = set(chosen(verified, sample=10))
    assert ten == set(chosen(verified[::-1], sample=10)) != set(chosen(verified, sample=10, seed=1))
    assert ten < set(chosen(verified, sample=20))


def test_a_sample_can_be_spread_evenly_over_repositories(verified):
    spread = chosen(verified, sample=53, spread=True)
    assert sorted(Counter(name.rpartition("-")[0] for name in spread).values()) == [1, 2, *[5] * 10]
    assert set(chosen(verified[::-1], sample=20, spread=True)) < set(spread)


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        ("ids = ['acme__calc-1', 'x', 'y']", {}, "the data set lacks x, y"),
        (
            "ids = ['acme__calc-1']",
            {"tasks": "acme__calc-2"},
            "the experiment's selection lacks acme__calc-2",
        ),
        ("repo = 'acme/calk'", {}, "Did you mean 'acme/calc'"),
        ("min_files = 2", {}, "'min_files' rules out the last 2"),
        ("sample = 3", {}, "only 2 instances"),
        ("selection = 'pro-32'", {}, "Did you mean 'pro-23'"),
        ("smaple = 1", {}, "Did you mean 'sample'"),
        ("", {"sandbox": "local"}, "sandbox 'local' cannot run"),
    ],
)
def test_a_bad_table_is_refused(project, table, parameters, message):
    with pytest.raises(lab.UserError, match=message):
        make_plan(load_experiment(write_experiment(project, ROWS, table), {"sandbox": "local"} | parameters))


def test_a_run_that_could_not_be_graded_is_refused(project, monkeypatch):
    with pytest.raises(lab.UserError, match="no 'eval_script'"):
        lab.run(write_experiment(project, [ROW | {"eval_script": None}]), sandbox="local")
    monkeypatch.setattr("agentlab.tasks.swebench.verified.version", lambda name: "4.1.0")
    with pytest.raises(lab.UserError, match="pip install 'swebench"):
        lab.run(write_experiment(project, ROWS), sandbox="local")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("windows.jsonl", ("\ufeff" + LINES + "\n").replace("\n", "\r\n").encode()),
        ("wide.jsonl", LINES.encode("utf-16")),
        ("list.json", json.dumps(ROWS, indent=2).encode()),
        ("twice.jsonl.gz", gzip.compress(LINES.encode() * 2, mtime=0)),
        ("repr.jsonl", json.dumps([row | {"FAIL_TO_PASS": "['test[a b]']"} for row in ROWS]).encode()),
        ("lists.parquet", pd.DataFrame([row | {"FAIL_TO_PASS": ["test[a b]"]} for row in ROWS]).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rows_read_the_same_however_they_were_saved(tmp_path, name, content):
    found = read_instances(write_tree(tmp_path, {name: content}) / name)
    assert found == [from_row(row, "row") for row in ROWS]
    assert "A HINT" not in found[0].model_dump_json()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no rows"),
        (LINES[:-20], "valid JSON Lines.*line 2"),
        ("PAR1 and no more", "damaged Parquet"),
        ("[" * 10**5, "nested too deeply"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (json.dumps(ROW | {"instance_id": "../up"}), "row 1: 'instance_id'"),
        (
            json.dumps(ROW | {"FAIL_TO_PASS": "[open('ran', 'w').name]"}),
            "neither a JSON list nor a Python list",
        ),
        (LINES + json.dumps(ROW | {"repo": "a/b"}), "row 3: acme__calc-1 is there twice"),
    ],
    ids=range(8),
)
def test_bad_rows_are_refused(project, content, message):
    with pytest.raises(lab.UserError, match=message):
        read_instances(write_tree(project, {"rows": content}) / "rows")
    assert not (project / "ran").exists()


def test_ids_may_come_as_a_table(tmp_path):
    write_tree(
        tmp_path, {"ids.csv": '\ufeffMy tasks\r\nlevel;Instance ID\r\neasy;"a-1"\r\n;\r\nhard;b-2 # slow\r\n'}
    )
    assert read_ids(tmp_path / "ids.csv") == ["a-1", "b-2"]
    write_tree(tmp_path, {"ids.txt": "```\na__a-1, a__a-2\na__a-3, easy\n```\n"})
    assert read_ids(tmp_path / "ids.txt") == ["a__a-1", "a__a-2", "a__a-3"]


def test_a_diffs_paths_and_lines():
    patch = (
        b'diff --git "a/caf\\303\\251.py" "b/caf\\303\\251.py"\n--- x\n+++ x\n@@ -1 +1 @@\n--- a\n+++ b\n'
        b"diff --git a/old b/new name\nsimilarity index 100%\nrename from old\nrename to new name\n"
    ) + new_file("a b/c.py", "x")
    assert touched(patch) == ["a b/c.py", "café.py", "new name", "old"]
    assert [len(part.lines()) for part in sections(patch)] == [2, 0, 1]


@pytest.mark.needs("git")
def test_scripts_are_cloned_once_at_the_pinned_commit(project, tmp_path):
    row, origin = make_row(tmp_path / "image"), tmp_path / "origin"
    files = scripts_for(row["instance_id"])
    pinned = commit(origin, files | {"traj/big.json": "{}"})
    commit(origin, dict.fromkeys(files, "later"))
    name = write_experiment(project, [row], f"scripts_url = '{origin.as_uri()}'\nscripts_commit = '{pinned}'")

    (task,) = load_tasks(load_experiment(name)).tasks
    origin.rename(tmp_path / "gone")

    assert task.scripts.env_lines == ["ENV SHOP=open", "ENV TILL=1 \\"]
    assert load_tasks(load_experiment(name)).tasks == [task]
    assert not list(project.glob("data/cache/*/traj"))
    with pytest.raises(lab.UserError, match="could not be cloned"):
        load_tasks(load_experiment(write_experiment(project, [row], f"scripts_url = '{origin.as_uri()}'")))


@pytest.mark.needs("git")
def test_cloning_from_within_a_git_hook_leaves_the_hooks_repository_alone(project, tmp_path, monkeypatch):
    row, origin, own = make_row(tmp_path / "image"), tmp_path / "origin", tmp_path / "own"
    pinned = commit(origin, scripts_for(row["instance_id"]))
    commit(own, {"paper.md": "Draft\n"})
    before = folder_digests(own / ".git")
    monkeypatch.setenv("GIT_DIR", str(own / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(own / ".git" / "index"))
    name = write_experiment(project, [row], f"scripts_url = '{origin.as_uri()}'\nscripts_commit = '{pinned}'")
    assert load_tasks(load_experiment(name)).tasks[0].scripts
    assert folder_digests(own / ".git") == before


@pytest.mark.slow
def test_the_hub_is_asked_once_and_the_commit_recorded(project, tmp_path):
    write_tree(project, {"data/experiments/hub.toml": f"[dataset]\nname = '{hub.NAME}'"})
    code = (
        "from agentlab.runner.selection import *; from agentlab.config.experiment import *;"
        "print(*(task.about.source for task in load_tasks(load_experiment('hub')).tasks))"
    )
    with hub.serving(pd.DataFrame(ROWS).to_parquet(), tmp_path) as (server, env):
        for cached in (False, True):
            server.asked.clear()
            done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
            assert Counter(done.stdout.split()) == {f"{hub.NAME}@{hub.COMMIT}": 2}, (
                done.stderr,
                server.asked,
            )
            assert bool(server.asked) != cached
