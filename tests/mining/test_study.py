"""A study on a repository, from the command to the site."""

import json
import re
import shutil
import subprocess

import pytest

import agentlab as lab
from tests.mining.histories import SHELL_TESTS, python_project
from tests.support import BIN

pytestmark = [pytest.mark.slow, pytest.mark.needs("git")]

KEY_LIKE = "sk-0123456789abcdefghij"
QUICK = {"arms": "exact", "agent": "builtin", "test": SHELL_TESTS}


@pytest.mark.needs("npm")
def test_one_command_mines_runs_the_real_agent_grades_and_writes_the_site(tmp_path, project, out):
    repo = python_project(tmp_path / KEY_LIKE / "shapes").folder
    argv = [BIN / "agentlab", "study", "stack", "--repo", repo, "--path", "src", "--attempts", "1"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "caught in kernel" not in done.stdout + done.stderr
    run = lab.locate("stack", repo=repo)
    assert run.name == "stack--shapes--rehearsal"
    results = lab.load(run)
    trials = results.trials
    assert trials[["status", "grade", "repo"]].to_numpy().tolist() == [["completed", "graded", "shapes"]] * 4
    assert trials["resolved"].any()
    assert set(lab.summarize(trials, by="statement")["statement"]) == {"message+failures"}
    calls = results.trajectory("stock", trials["task"][0], 1).calls
    assert any(" passed" in (call.output or "") for call in calls if call.kind == "shell")
    assert "gave 2 tasks" in (run / "notebooks" / "fetch.ipynb").read_text()
    executed = "".join(path.read_text() for path in (run / "notebooks").iterdir())
    assert "[redacted]/shapes" in executed and KEY_LIKE not in executed
    assert (run / "report" / "index.html").exists()


def test_a_run_keeps_its_tasks_when_commits_come_and_grades_again_without_their_source(history, project, out):
    history.fix("a")
    run = lab.evaluate(lab.run(repo=history.folder, limit=1, **QUICK))
    first = lab.load(run).trials
    history.fix("b")
    assert lab.load(lab.run(repo=history.folder, limit=1, **QUICK)).trials["task"].equals(first["task"])
    other = lab.run(repo=history.folder, limit=1, out=project / "other", **QUICK)
    merged = lab.merge([run, other], project / "merged")
    for gone in (history.folder, project / "data" / "tasks", run, other):
        shutil.rmtree(gone)
    again = lab.load(lab.evaluate(merged, regrade=True)).trials
    assert again["grade"].tolist() == ["graded"] * 2
    assert again.set_index("task")["score"][first["task"][0]] == first["score"][0]


def test_a_repository_table_uses_the_tasks_that_mine_wrote(history, mine, project, out):
    history.fix("a")
    (name,) = mine()["task"]
    table = f"[repository]\nrepo = {json.dumps(str(history.folder))}\nsince = 2023-01-01\nlimit = 1\n"
    (project / "data" / "experiments" / "own.toml").write_text(
        f'arms = ["exact"]\nagent = "builtin"\n{table}'
    )
    inventory = lab.fetch("own")
    assert (inventory.mined, inventory.tasks["task"].tolist()) == (out, [name])


def test_a_bad_arm_is_refused_before_mining_and_a_mining_flag_needs_a_repository(history, project):
    with pytest.raises(lab.UserError, match="unknown arm 'nope'"):
        lab.run(repo=history.folder, arms="nope")
    assert not (project / "data" / "tasks").exists()
    with pytest.raises(lab.UserError, match="'limit' is for mining a repository"):
        lab.run(limit=3)


def test_a_dry_run_gives_the_price_before_it_mines(history, endpoint, capfd):
    history.fix("a")
    lab.run(repo=history.folder, limit=1, **QUICK | {"model": "deepseek/deepseek-flash"}, dry_run=True)
    before, _, after = capfd.readouterr().err.partition("[1/1]")
    price = re.search(r"If the repository gives 1 task: About (\$[\d.]+) ", before)[1]
    assert f"will cost   about {price} " in after
