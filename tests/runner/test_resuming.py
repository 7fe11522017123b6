"""A later call notices what changed outside the experiment's own files, and nothing else."""

import json
import shutil

import pytest

import agentlab as lab
from agentlab.agents import AGENTS
from agentlab.core.records import Preflight
from agentlab.runner import arm as prepared
from agentlab.runner.mixing import reworded
from tests.endpoint import declare_model
from tests.runner.builders import CLIENT, ONE
from tests.support import write_tree

pytestmark = [pytest.mark.slow, pytest.mark.needs("git")]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_another_base_url_is_refused_and_none_is_stored(project, endpoint):
    declare_model(project)
    run = lab.run(**ONE)
    edit(project / ".env", "/v1", "/account-7/v1")
    with pytest.raises(lab.UserError, match="the base URL of provider acme changed"):
        lab.run(**ONE, attempts=2)
    other = lab.run(**ONE, wave=2, out="other")
    with pytest.raises(lab.UserError, match="the base URL of provider acme changed"):
        lab.merge([run, other], "all")
    assert "account-7" not in (other / "experiment.json").read_text()


@pytest.mark.parametrize("kind", ["program", "script", "package"])
def test_a_changed_program_of_a_command_is_refused(project, endpoint, kind):
    declare_model(project)
    starter = '#!/bin/sh\n[ "$1" = --version ] && echo 1.0.0 && exit\nexec python3 "$@"\n'
    files = {"mine": starter, "client.py": CLIENT, "node_modules/p/cli": starter, "node_modules/p/lib.js": ""}
    own = write_tree(project / "own", files)
    program, changed = {
        "program": (own / "mine", "mine"),
        "script": ("python3", "client.py"),
        "package": (own / "node_modules/p/cli", "node_modules/p/lib.js"),
    }[kind]
    for name in files:
        (own / name).chmod(0o755)
    command = [str(program), str(own / "client.py"), "{base_url}", "{token}", "", "m"]
    write_tree(project, {"arms/own/arm.toml": f"command = {json.dumps(command)}\ncalls_tools = false"})
    lab.run(**ONE | {"arms": "own"})
    (own / changed).write_text(f"{files[changed]}\n# another build\n")
    with pytest.raises(lab.UserError, match="the program of arm own changed"):
        lab.run(**ONE | {"arms": "own"}, attempts=2)


def test_another_agentlab_cannot_add_to_a_run_but_opens_a_finished_one(project, endpoint, monkeypatch):
    declare_model(project)
    run = lab.run(**ONE)
    manifest = (run / "experiment.json").read_text()
    monkeypatch.setattr(prepared, "RULES", "Be quick.")
    for more in ({"attempts": 2}, {"arms": "patch"}):
        with pytest.raises(lab.UserError, match="agentlab's prompt changed"):
            lab.run(**ONE | more)
    assert (lab.run(**ONE) / "experiment.json").read_text() == manifest


def test_a_change_to_our_tools_or_agent_counts_and_a_comment_does_not(
    project, endpoint, tmp_path, monkeypatch
):
    declare_model(project)
    copy = shutil.copytree(prepared.PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    lab.run(**ONE)
    monkeypatch.setattr(prepared, "PACKAGE", copy)
    monkeypatch.setattr(prepared, "_code_digest", prepared._code_digest.__wrapped__)
    edit(copy / "edits/fuzzy.py", "\n\n\ndef ", "\n\n\n# A remark.\n\ndef ")
    lab.run(**ONE, attempts=2, dry_run=True)
    edit(copy / "edits/fuzzy.py", " == ", " != ")
    edit(copy / "agents/builtin.py", "a software engineer", "an engineer")
    with pytest.raises(lab.UserError, match=r"(?s)set-up of the agent builtin changed.*edit tools changed"):
        lab.run(**ONE, attempts=2)


def test_every_agent_has_code_to_compare():
    assert all(agent.code for agent in AGENTS.values())
    for pattern in {pattern for agent in AGENTS.values() for pattern in agent.code}:
        assert list((prepared.PACKAGE / "agents").glob(pattern))


def test_a_run_keeps_its_price_list(project, endpoint):
    options = ONE | {"model": "deepseek/deepseek-v4-pro"}
    run = lab.run(**options)
    manifest = json.loads((run / "experiment.json").read_text()) | {"price_day": "2026-08-01"}
    (run / "experiment.json").write_text(json.dumps(manifest))
    with pytest.raises(lab.UserError, match="the listed price of deepseek/deepseek-v4-pro: input was"):
        lab.run(**options, attempts=2)

    manifest["settings"]["listed_prices"] = {}  # as if it had begun on that day
    (run / "experiment.json").write_text(json.dumps(manifest))
    trials = lab.load(lab.run(**options, attempts=2)).trials
    assert trials["cost_usd"][1] == pytest.approx((1000 * 0.435 + 50 * 0.87) / 1e6, rel=0.01)
    assert trials["billed_usd"][1] > 1.4 * trials["cost_usd"][1]


@pytest.fixture
def format_1(root, project):
    return shutil.copytree(root / "tests/fixtures/format-1", project, dirs_exist_ok=True) / "run"


def resume(run, **options):
    sandbox = json.loads((run / "experiment.json").read_text())["settings"]["sandbox"]
    return lab.load(lab.run("kept", attempts=3, sandbox=sandbox, out=run, **options))


@pytest.mark.needs("node")
def test_a_run_of_format_1_resumes_and_is_watched_from_then_on(format_1):
    results = resume(format_1)
    assert results.trials["status"].tolist() == ["completed"] * 6
    assert results.trials["billed_usd"].tolist() == results.trials["cost_usd"].tolist()
    assert all(arm.parts for arm in results.manifest.arms.values())


@pytest.mark.needs("node")
@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("call no tool.", "call no tool. Prefer the Edit tool.", "arm mine: its system prompt changed"),
        ('"description": "', '"description": "Use Edit instead. ', "arm mine: its tool"),
    ],
)
def test_it_does_not_if_its_stored_first_request_was_another(format_1, old, new, change):
    edit(format_1 / "preflight/mine.json", old, new)
    stored = (format_1 / "preflight/mine.json").read_text()
    with pytest.raises(lab.UserError, match=change):
        resume(format_1)
    assert (format_1 / "preflight/mine.json").read_text() == stored


@pytest.mark.needs("node")
def test_nor_if_its_trials_ran_without_the_repositorys_instructions(format_1):
    write_tree(format_1 / "inputs/tasks/add/repo", {"lib/AGENTS.md": "Use tabs."})
    with pytest.raises(lab.UserError, match=r"task add: agents now load its lib/AGENTS\.md"):
        resume(format_1, dry_run=True)


def test_another_day_folder_or_repository_is_no_other_request():
    def request(day, folder, commit):
        system = (
            f"You are an agent that works alone in {folder} and asks nobody.\nToday's date: {day}\n{commit}"
        )
        return Preflight(
            wire="chat", system=system, tools={"bash": {"description": f"Runs in {folder}.\n{day[4:]}"}}
        )

    one = request(
        "Mon March 2 2026", "/tmp/a/workspace", "abc1234 Fix the parser so that it reads all of the lines"
    )
    assert list(reworded("a", one, request("Tue June 9 2027", "/testbed", "def5678 Start"))) == []
