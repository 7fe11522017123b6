"""The workspace's states: what is kept, for which step, and that keeping them changes nothing."""

import json
import time
from contextlib import closing

import pytest

import agentlab as lab
from agentlab.core.git import Snapshot, commit_all, git
from agentlab.core.records import Reply, RequestRecord, ToolResult
from agentlab.core.run_folder import RunFolder, TrialFolder
from agentlab.runner.states import StateKeeper
from agentlab.sandbox.local import HostFolders, Local
from agentlab.sandbox.protocol import Command, Setup
from tests.endpoint import KEY, calls, declare_model, in_turn
from tests.runner.builders import NOTE, ONE, TASK, first_trial
from tests.support import files_holding, write_tree

FILES = {"a.py": "a\n", "b.py": "b\n", ".gitignore": "build/\n"}


def shell(command):
    return "shell", {"command": command}


def request(index, purpose="main", making=(), answering=()):
    record = RequestRecord(
        index=index, started_at=0, duration_s=0, wire="chat", purpose=purpose, model="m", tools=[], body={}
    )
    record.results = [ToolResult(call_id=f"r{earlier}c0", text="") for earlier in answering]
    record.reply = calls(*making, tag=f"r{index}c") if making else Reply(text="Done.")
    return record


def send(keeper, record):
    if work := keeper.before(record):
        work()
    keeper.replied(record)
    return work is not None


def texts(folder, files):
    return {path: version and folder.blob(version.blob).decode() for path, version in files.items()}


def test_every_sandbox_sees_what_the_shell_did(sandbox_kind, tmp_path):
    folder = TrialFolder(tmp_path, "a", "t", 1)
    lines = [
        "echo one > a.py; mkdir build; echo x > build/x; ln -s /etc/passwd link",
        "touch b.py; echo a > a.py",
        "rm b.py link; chmod +x a.py",
    ]
    with closing(sandbox_kind.open(Setup(write_tree(tmp_path / "repo", FILES)))) as sandbox:
        keeper = StateKeeper(sandbox, folder)
        for index, line in enumerate(lines):
            send(keeper, request(index, making=[shell(line)]))
            sandbox.run(Command(["sh", "-c", line], tmp_path / "out"))
        live = keeper.files()
        keeper.finish()
    kept = folder.states()
    assert [texts(folder, kept.at(index)) for index in (0, 1, 2, None)] == [
        {},
        {"a.py": "one\n", "link": "/etc/passwd"},
        {"link": "/etc/passwd"},
        {"a.py": "a\n", "b.py": None},
    ]
    assert live == kept.at()
    assert live["a.py"].mode == 0o100755
    assert [state.requests for state in kept.states] == [[0], [1], [2]]


def test_the_originals_of_a_snapshot_are_kept_until_too_much_changes(tmp_path, monkeypatch):
    commit_all(repo := write_tree(tmp_path / "repo", FILES))
    source = Snapshot(repo / ".git" / "objects", git("write-tree", cwd=repo).decode().strip())
    folder = TrialFolder(tmp_path, "a", "t", 1)
    monkeypatch.setattr("agentlab.runner.states.MOST_BYTES", 10)
    with closing(Local(Setup(source))) as sandbox:
        keeper = StateKeeper(sandbox, folder)
        for index, files in enumerate([{"a.py": "one"}, {"b.py": "too much text"}]):
            send(keeper, request(index, making=[NOTE]))
            write_tree(sandbox.scratch / "workspace", files)
        keeper.finish()
        assert keeper.files() is None
    kept = folder.states()
    assert (texts(folder, kept.originals), len(kept.states), kept.lost_from) == ({"a.py": "a\n"}, 1, 1)


def test_readers_and_side_requests_cost_nothing_and_subagents_share_what_they_did_at_once(tmp_path):
    folder = TrialFolder(tmp_path, "a", "t", 1)
    with closing(Local(Setup(write_tree(tmp_path / "repo", FILES)))) as sandbox:
        keeper, root = StateKeeper(sandbox, folder), sandbox.scratch / "workspace"
        early = [
            request(0, making=[shell("ls"), ("read", {"file": "a.py"})]),
            request(1, making=[("task", {"prompt": "x"})]),
            request(2, "subagent", [NOTE]),
        ]
        assert [send(keeper, one) for one in early] == [False] * 3
        send(keeper, request(3, "subagent", [NOTE]))
        write_tree(root, {"a.py": "half"})
        assert not send(keeper, request(4, "auxiliary"))
        write_tree(root, {"a.py": "whole"})
        send(keeper, request(5, "subagent", [shell("ls")], answering=[2]))
        write_tree(root, {"b.py": "late"})
        send(keeper, request(6, "subagent", [shell("ls")], answering=[3]))
        keeper.finish()
    assert [(state.requests, texts(folder, state.files)) for state in folder.states().states] == [
        ([2, 3], {"a.py": "whole"}),
        ([3], {"b.py": "late"}),
    ]


@pytest.mark.slow
def test_states_are_masked_checked_and_merged(project, endpoint):
    declare_model(project)
    endpoint.model = in_turn([shell(f"cp {project}/.env copy")], [shell("rm copy")], [NOTE])
    run = lab.merge([lab.run(**ONE)], project / "merged")
    folder = RunFolder(run).trial("exact", TASK, 1)
    copy = folder.states().at(1)["copy"].blob
    assert b"[redacted]" in folder.blob(copy)
    assert files_holding(run, KEY) == []
    assert lab.load(run).trials["damaged"].isna().all()
    (folder / "blobs" / copy).unlink()
    assert first_trial(run)["damaged"] == "blobs"
    (folder / "states.json").write_text(json.dumps({"states": []}))
    assert "states.json" in first_trial(run)["damaged"]


@pytest.mark.slow
def test_a_slow_and_failing_record_leaves_the_trial_as_it_is(project, endpoint, monkeypatch):
    def fail(*_):
        time.sleep(1.5)
        raise OSError("no luck")

    declare_model(project)
    monkeypatch.setattr(HostFolders, "changes", fail)
    endpoint.model = in_turn([shell("ls")], [NOTE])
    run = lab.run(**ONE)
    trial, kept = first_trial(run), RunFolder(run).trial("exact", TASK, 1).states()
    assert (trial["status"], trial["files_changed"]) == ("completed", 1)
    assert trial["wall_s"] < 1.5
    assert (kept.problem, kept.lost_from) == ("no luck", 1)
