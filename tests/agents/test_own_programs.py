"""The user's own binary, and any other CLI through a command."""

import pytest

import agentlab as lab
from agentlab.agents.claude import Claude
from agentlab.core.run_folder import RunFolder
from agentlab.sandbox import programs
from tests.agents.tiny import TASK, rows
from tests.endpoint import in_turn
from tests.support import files_holding, write_tree

pytestmark = [pytest.mark.slow, pytest.mark.needs("git")]

SECRET = 'pa"ss-w0rd-é'
CLI = """#!/usr/bin/env python3
import json, os, subprocess, sys, urllib.request
if sys.argv[1] == "--version":
    sys.exit(print("mini 0.3.1"))
tools = [{"type": "function", "function": {"name": "bash"}}] if sys.argv[3:] else []
messages = [{"role": "user", "content": sys.argv[2]}]
while True:
    body = json.dumps({"model": sys.argv[1], "messages": messages, "tools": tools}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    for call in messages[-1].get("tool_calls") or sys.exit():
        told = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": told})
"""


def arm_with(project, settings):
    write_tree(project / "arms" / "mine", {"arm.toml": settings})
    (write_tree(project / "bin", {"mini": CLI}) / "mini").chmod(0o755)


def test_a_command_gets_tokens_and_tool_calls_and_its_secrets_are_not_kept(project, endpoint, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    arm_with(project, 'command = ["../../bin/mini", "{model}", "{prompt}", "-t"]\nenv = ["SERVICE_TOKEN"]')
    write_tree(project / "tasks" / "tiny", TASK)
    endpoint.model = in_turn([("bash", {"command": 'echo "$SERVICE_TOKEN"; echo x > new.txt'})])
    results = lab.load(lab.run(arms="mine", tasks="tiny", model="acme/m", max_cost="inf"))

    assert endpoint.asked[-1].results[0].text == SECRET
    assert files_holding(results.path, "w0rd") == []
    columns = "agent", "status", "tool_calls", "total_tokens", "files_changed"
    assert rows(results.trials, *columns) == [["command", "completed", 1, 2500, 1]]
    assert RunFolder(results.path).manifest().arms["mine"].agent_version == "0.3.1"


def test_a_command_that_offers_no_tools_says_so(project, trial, endpoint):
    arm_with(project, 'command = ["../../bin/mini", "{model}", "{prompt}"]')
    with pytest.raises(lab.UserError, match="calls_tools = false"):
        lab.run(arms="mine", tasks="tiny", model="acme/m", max_cost="inf")
    arm_with(project, 'command = ["../../bin/mini", "{model}", "{prompt}"]\ncalls_tools = false')
    results, _ = trial("mine", model="acme/m")
    assert rows(results.trials, "status", "steps") == [["completed", 1]]


@pytest.mark.needs("npm")
def test_an_own_binary_runs_and_its_version_is_recorded(project, trial, endpoint):
    program = Claude.release(Claude.pinned, programs.host()) / "claude"
    arm_with(project, f'agent = "claude"\nbinary = "{program}"')
    results, folder = trial("mine", model="anthropic/claude-sonnet-4-5")
    assert folder.status().status == "completed"
    assert RunFolder(results.path).manifest().arms["mine"].agent_version == Claude.pinned


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("command = []", "'command' is empty"),
        ('command = ["x", "{promt}"]', r"no field \{promt\}"),
        ('command = ["x"]\ntools = ["replace_exact"]', "keeps its own tools"),
        ('agent = "codex"\nbinary = "gone/codex"', "not a program that can be run"),
        ('agent = "codex"\nbinary = "../../bin/mini"\nagent_version = "9.0.0"', "is version 0.3.1"),
        ('agent = "codex"\nprofile = "nope"', "no profile 'nope'"),
        ('agent = "claude"\nagent_version = "latest"', "not a release"),
        ('agent = "omx"\nagent_version = "0.21.6+claude-2.1.0"', "not a release"),
        ('agent = "opencode2"\nagent_version = "1.19.5"', "not OpenCode 2"),
    ],
)
def test_what_cannot_run_is_refused(project, settings, complaint):
    arm_with(project, settings)
    with pytest.raises(lab.UserError, match=complaint):
        lab.run(arms="mine", dry_run=True)
