"""An arm's [workspace] table, from arm.toml to the agent's workspace and the verdict."""

import json
import shutil
from types import SimpleNamespace

import pytest

import agentlab as lab
from agentlab.config.experiment import load_experiment
from agentlab.core.git import STORE, Snapshot, commit_all, git
from agentlab.core.records import read_preflights
from agentlab.runner.manifest import register
from agentlab.runner.overlays import check_overlays
from agentlab.runner.plan import make_plan
from agentlab.sandbox.protocol import Start
from agentlab.views import verdicts
from tests.endpoint import in_turn
from tests.runner.builders import TINY_TASK
from tests.support import working_sandbox, write_tree

pytestmark = pytest.mark.needs("git")

ADVICE = "Always set a to 2."
REMOVE, ADD = 'remove = ["AGENTS.md"]', 'add = "files"'


def task(project, name, files=None):
    return write_tree(project / "tasks" / name, TINY_TASK | (files or {}))


def as_snapshot(folder):
    """Keep its files as a mined task does."""
    commit_all(folder / "repo")
    tree = git("rev-parse", "HEAD^{tree}", cwd=folder / "repo").decode().strip()
    Snapshot(folder / "repo/.git/objects", tree).keep_in(folder.parent / STORE)
    shutil.rmtree(folder / "repo")
    test = "grep -q 'a = 2' m.py && echo '<testsuite><testcase name=\"a\"/></testsuite>' > $JUNIT"
    settings = {"title": "t", "test": test, "fail_to_pass": ["a"], "snapshot": tree}
    write_tree(folder, {"task.json": json.dumps(settings)})


def arm(project, table, files=None):
    settings = {"arm.toml": f'tools = ["replace_exact"]\n[workspace]\n{table}'}
    write_tree(
        project / "arms/mine", settings | {f"files/{name}": text for name, text in (files or {}).items()}
    )


def plan(tasks="one", **parameters):
    chosen = {"arms": "mine", "tasks": tasks, "agent": "builtin", "sandbox": "local"}
    return make_plan(load_experiment(None, chosen | parameters))


@pytest.mark.parametrize("mined", [False, True])
def test_the_agent_finds_the_changes_committed_and_the_patch_lacks_them(
    project, endpoint, sandbox_kind, mined
):
    folder = task(
        project, "one", {"repo/AGENTS.md": ADVICE, "repo/sub/AGENTS.md": ADVICE, "repo/NOTES": "old"}
    )
    (folder / "repo/CLAUDE.md").symlink_to("AGENTS.md")
    if mined:
        as_snapshot(folder)
    arm(project, f"{REMOVE}\n{ADD}", {"NOTES": "replaced", "docs/new.md": "added"})
    look = (
        "cat AGENTS.md CLAUDE.md; grep -rh . *; git status --short; git cat-file --batch-all-objects --batch"
    )
    change = "for f in m.py NOTES docs/new.md AGENTS.md; do echo 'a = 2' > $f; done"
    endpoint.model = in_turn([("shell", {"command": look})], [("shell", {"command": change})])
    run = lab.run(
        arms="mine",
        tasks="one",
        attempts=1,
        agent="builtin",
        sandbox=sandbox_kind.name,
        model="acme/m",
        max_cost="inf",
    )

    seen = endpoint.asked[-1].results[0].text
    assert ADVICE not in str(endpoint.asked[-1].body)
    assert [seen.count(text) for text in ("replaced", "added", "a = 1")] == [2, 2, 2]  # in a file, and in git
    assert [text for text in ("old", "?? ", " D ", " M ") if text in seen] == []
    patch = lab.load(run).patch("mine", "one")
    assert [line for line in patch.splitlines() if line.startswith("diff")] == ["diff --git a/m.py b/m.py"]


def test_it_is_part_of_the_arms_hash_and_no_part_of_its_config(project):
    task(project, "one", {"repo/AGENTS.md": ADVICE})
    write_tree(project / "arms/bare", {"arm.toml": 'tools = ["replace_exact"]'})
    entries = []
    for table, files in [("", {}), (REMOVE, {}), (ADD, {"AGENTS.md": "One."}), (ADD, {"AGENTS.md": "Two."})]:
        arm(project, table, files)
        (prepared,) = plan().arms
        assert prepared.setup.config_files() == {}
        entries.append(prepared.entry())
    assert len({entry.hash for entry in entries}) == len({entry.config_hash for entry in entries}) == 4
    assert (entries[0].hash, entries[0].config_hash) == (plan(arms="bare").arms[0].entry().hash, None)


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('add = "absent"', "absent, which is no folder"),
        ('add = "empty"', "empty is empty"),
        ('add = "linked"', "AGENTS.md leads to no file in the arm's folder"),
        ('add = "../other"', "a folder inside the arm's own"),
        ('add = "."', "a folder inside the arm's own"),
        ('remove = "AGENTS.md"', "valid list"),
        ('remove = ["./AGENTS.md"]', "a pattern as in .gitignore"),
        ('remove = [""]', "a pattern as in .gitignore"),
        ('remove = ["!"]', "a pattern as in .gitignore"),
        ('removes = ["a"]', "unknown key 'workspace.removes'.*remove"),
        ("network = true", "Move it to the top"),
    ],
)
def test_a_bad_table_is_refused(project, table, complaint):
    folder = task(project, "one", {"repo/AGENTS.md": ADVICE})
    arm(project, table)
    write_tree(project / "arms/mine/empty", {})
    (write_tree(project / "arms/mine/linked", {}) / "AGENTS.md").symlink_to(folder / "repo/AGENTS.md")
    with pytest.raises(lab.UserError, match=complaint):
        plan()


@pytest.mark.parametrize("mined", [False, True])
def test_an_arm_that_changes_no_task_is_refused_and_one_that_changes_some_is_noted(project, mined):
    for folder in (task(project, "one", {"repo/AGENTS.md": ADVICE}), task(project, "two")):
        if mined:
            as_snapshot(folder)
    arm(project, REMOVE)
    assert plan("one").notes == []
    assert "mine changes the workspace in only 1 of 2 tasks" in plan("one,two").notes[0]
    with pytest.raises(
        lab.UserError, match=r"changes nothing in 1 task \(no file matches 'remove'\).*--repo"
    ):
        plan("two")
    arm(project, ADD, {"AGENTS.md": ADVICE})
    assert plan("two").notes == []
    with pytest.raises(lab.UserError, match="there already"):
        plan("one")


def test_a_file_of_the_solution_may_be_overlaid_only_if_the_fix_does_not_need_it(project):
    task(project, "one", {"repo/sub/AGENTS.md": "Old.", "solution/sub/AGENTS.md": "New."})
    task(
        project, "docs", {"repo/AGENTS.md": "Old.", "solution/AGENTS.md": "New.", "solution/m.py": "a = 1\n"}
    )
    arm(project, REMOVE)
    assert "in 1 task the solution also changes prose" in plan("one").notes[0]
    with pytest.raises(lab.UserError, match=r"keeps AGENTS\.md out of the patch.*such as docs"):
        plan("one,docs")
    arm(project, ADD, {"m.py": "a = 3\n"})
    with pytest.raises(lab.UserError, match=r"keeps m\.py out of the patch"):
        plan("one")


def test_files_may_be_added_to_a_repository_in_an_image_but_not_removed(project):
    task(project, "one", {"repo/AGENTS.md": ADVICE})
    arm(project, REMOVE)
    held = [SimpleNamespace(id="held", start=Start(image="any"), reference_files=["m.py"])]
    with pytest.raises(lab.UserError, match="cannot keep a file from the agent in task held"):
        check_overlays(plan().arms, held)
    arm(project, ADD, {"AGENTS.md": "New."})
    assert check_overlays(plan().arms, held) == []


def test_a_dask_worker_gets_the_same_changes(project, tmp_path):
    pytest.importorskip("distributed", reason="needs the dask extra")
    from agentlab.runner import cluster

    task(project, "one")
    arm(project, f"{REMOVE}\n{ADD}", {"AGENTS.md": ADVICE})
    (project / "arms/mine/files/CLAUDE.md").symlink_to("AGENTS.md")
    register(planned := plan())
    order = cluster._order(SimpleNamespace(plan=planned), "id")
    shutil.rmtree(project / "arms")
    cluster.unpack(order.files, tmp_path / "worker")

    overlay = cluster._plan(order, tmp_path / "worker").arms[0].overlay
    assert overlay.files == dict.fromkeys(["AGENTS.md", "CLAUDE.md"], ADVICE.encode())
    assert overlay.remove == ["AGENTS.md"]


@pytest.mark.needs("npm")
@pytest.mark.slow
def test_the_shipped_experiment_says_that_useful_instructions_help(project, endpoint, capfd):
    """The scripted model succeeds only if it is given the advice."""
    working_sandbox("bubblewrap")
    names = [task(project, f"t{n}", {"repo/AGENTS.md": ADVICE}).name for n in range(7)]
    fix = in_turn([("Bash", {"command": "echo 'a = 2' > m.py"})])
    endpoint.model = lambda asked: (fix if ADVICE in str(asked.body) else in_turn())(asked)
    model = "anthropic/claude-sonnet-4-5"
    run = lab.run("agents-md", tasks=names, attempts=1, agent="claude", model=model, sandbox="bubblewrap")

    assert "agents_md helps, compared with no_agents_md" in repr(verdicts(lab.load(lab.evaluate(run))))
    said = capfd.readouterr().err
    assert "agents_md loaded:\n  workspace     AGENTS.md" in said
    assert "workspace     adds AGENTS.md" in said
    assert "Warning" not in said
    assert read_preflights(run)["no_agents_md"].from_workspace == []
