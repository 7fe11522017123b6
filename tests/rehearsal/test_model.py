"""Slips, recovery, compaction and token counts."""

import json

import pytest

from agentlab.core.records import Reply, RequestedCall, ToolResult
from agentlab.edits.toolbox import Toolbox
from agentlab.gateway.wires import OfferedTool
from agentlab.rehearsal import tools as results
from agentlab.rehearsal.model import Rehearsal
from agentlab.rehearsal.rendering import render
from agentlab.rehearsal.tools import Call, Tools
from tests.rehearsal.agent import ARMS, SmallAgent, files_in

BEFORE = "".join(f"def step_{n}(value):\n    value += 1\n    return value\n\n\n" for n in range(120))
AFTER = BEFORE.replace("7(value):\n    value += 1", "7(value):\n    value += 2")
ORIGINALS, REFERENCE = {"steps.py": BEFORE.encode()}, {"steps.py": AFTER.encode()}
CHECK = "test $(grep -c '+= 2' steps.py) = 12 || echo FAILED"


@pytest.fixture
def agent(tmp_path, toolboxes):
    def make(arm="exact", folder="work", **options):
        return SmallAgent.start(tmp_path / folder, toolboxes[arm], ORIGINALS, REFERENCE, **options)

    return make


def attempt_with(*kinds, forgets=False, dismisses=False):
    for attempt in range(1, 2000):
        slips = Rehearsal("t", attempt, 0, ORIGINALS, REFERENCE, "/w", None).slips
        drawn = tuple(slip.kind for slip in slips.misquotes), bool(slips.forgotten), slips.dismisses_check
        if drawn == (kinds, forgets, dismisses) and not slips.skips_check:
            return attempt
    raise AssertionError(f"No attempt has {kinds}.")


@pytest.mark.parametrize(
    ("arm", "kind", "error"),
    [
        ("exact", "indentation", "OLD_TEXT_NOT_FOUND"),
        ("exact", "flush", "OLD_TEXT_NOT_FOUND"),
        ("exact", "stale", "OLD_TEXT_NOT_FOUND"),
        ("exact", "ambiguous", "AMBIGUOUS_MATCH"),
        ("patch", "indentation", "PATCH_APPLY_ERROR"),
        ("patch", "stale", "PATCH_APPLY_ERROR"),
        ("codex_patch", "stale", "PATCH_APPLY_ERROR"),
        ("hashline", "stale", "HASH_MISMATCH"),
    ],
)
@pytest.mark.slow
def test_a_refused_slip_is_reread_and_retried(agent, arm, kind, error):
    trial = agent(arm, attempt=attempt_with(kind), slips=True)
    trial.play()
    assert trial.errors == [error]
    assert files_in(trial.root) == REFERENCE
    assert "write" not in trial.used


def test_a_retry_starts_from_what_the_file_holds(agent):
    trial = agent()
    for _ in range(3):  # the plan, and two pages
        trial.step()
    (trial.root / "steps.py").write_text(BEFORE.replace("step_117(", "renamed("))
    trial.play()
    assert trial.errors == ["OLD_TEXT_NOT_FOUND"]
    assert files_in(trial.root) == REFERENCE


def test_it_gives_up_and_says_so(agent, monkeypatch):
    trial = agent("patch")
    run = trial._run
    tries = []

    def refuse(name, arguments):
        if name not in ARMS["patch"]:
            return run(name, arguments)
        tries.append(name)
        return "IO_ERROR: The disk is full."

    monkeypatch.setattr(trial, "_run", refuse)
    assert "Could not finish `steps.py`" in trial.play()
    assert len(tries) == 3


def test_the_last_retry_leaves_a_tool_that_keeps_refusing(tmp_path):
    trial = SmallAgent.start(tmp_path, Toolbox(["lsp_symbol", "replace_exact"]), ORIGINALS, REFERENCE)
    trial.play()
    assert set(trial.errors) == {"LSP_UNAVAILABLE"}
    assert files_in(trial.root) == REFERENCE


def test_every_arm_forgets_the_same_change(agent):
    attempt = attempt_with(forgets=True)
    trials = [agent(arm, arm, attempt=attempt, slips=True) for arm in ("exact", "anchor", "patch")]
    for trial in trials:
        assert "The task is done." in trial.play()
    (left,) = {(trial.root / "steps.py").read_text() for trial in trials}
    assert left.count("+= 2") == AFTER.count("+= 2") - 1


@pytest.mark.parametrize("dismisses", [False, True])
def test_a_failing_check_is_repaired_or_dismissed(agent, dismisses):
    trial = agent(attempt=attempt_with(forgets=True, dismisses=dismisses), slips=True, check=CHECK)
    summary = trial.play()
    assert (files_in(trial.root) != REFERENCE) == ("tests fail" in summary) == dismisses
    assert "`step_7`" in summary or "`step_17`" in summary


@pytest.mark.parametrize("after", range(1, 7))
@pytest.mark.slow
def test_it_goes_on_after_a_compaction_that_hides_the_last_results(agent, after):
    trial = agent(attempt=attempt_with("stale"), slips=True)
    for _ in range(after):
        trial.step()
    summary = trial.ask(tools=[], messages=[{"role": "user", "content": "Summarize."}])
    assert "tool_calls" not in summary
    trial.messages = [summary, {"role": "user", "content": "Continue."}]
    trial.play()
    assert files_in(trial.root) == REFERENCE


def test_a_repeated_request_gets_the_same_reply(agent):
    trial = agent()
    trial.step()
    assert trial.ask() == trial.ask()
    assert trial.model.served[-1] == trial.model.served[-2]
    trial.play()
    assert files_in(trial.root) == REFERENCE


def test_counts_ignore_paths_dates_timings_and_call_order(agent):
    served = []
    for folder, noise in [
        ("a", "2026-1-2 id 4f3a 0.5s /tmp/x"),
        ("long name", "2026-11-22 id b77e1c 12.25s /var/t/y"),
    ]:
        trial = agent(
            folder=folder, attempt=attempt_with("ambiguous"), slips=True, check=f"pwd; echo {noise}"
        )
        trial.order.seed(folder)
        trial.play()
        served.append(trial.model.served)
    assert served[0] == served[1]
    first, second, *_ = served[0]
    assert (first.cache_read_tokens, second.cache_read_tokens) == (0, first.input_tokens)
    assert 0 < first.reasoning_tokens < first.output_tokens


def test_counts_ignore_the_lines_that_an_edit_error_lists(agent):
    counts = set()
    for folder, lines in [("a", "3, 9"), ("b", "3, 9, 14 and 20")]:
        trial = agent(folder=folder)
        trial.ask(messages=[{"role": "tool", "tool_call_id": "c", "content": f"AMBIGUOUS_MATCH: at {lines}"}])
        counts.update(trial.model.served)
    assert len(counts) == 1


def test_prefixed_tools(agent):
    trial = agent("anchor", prefix="mcp__lab__", attempt=attempt_with("stale"), slips=True)
    trial.play()
    assert files_in(trial.root) == REFERENCE
    assert "write" not in trial.used


def tool(name, *arguments):
    return OfferedTool(name, schema={"properties": {each: {} for each in arguments}, "required": arguments})


@pytest.mark.parametrize(
    ("offered", "arguments"),
    [
        (tool("edit", "filePath", "oldString", "newString"), ["/w/f", "a", "b"]),
        (tool("Edit", "file_path", "old_string", "new_string"), ["/w/f", "a", "b"]),
        (tool("renamed", "file", "old", "new"), ["f", "a", "b"]),
    ],
)
def test_arguments_are_spelt_as_the_schema_has_them(offered, arguments):
    tools = Tools([tool("notepad_read", "path"), offered], "/w")
    spelt = dict(zip(offered.schema["required"], arguments, strict=True))
    assert tools.call("replace", "f", old="a", new="b") == Call(offered.name, spelt, ("f",))
    assert "read" not in tools


def test_real_opencode_edit_results_are_told_apart_by_text(corpus):
    logs = corpus.glob("streams/opencode-*/*edit*.jsonl")
    parts = [json.loads(line).get("part", {}) for log in logs for line in log.read_text().splitlines()]
    states = [part["state"] for part in parts if part.get("tool") == "edit"]
    assert {state["status"] for state in states} == {"completed", "error"}
    for state in states:
        result = ToolResult(call_id="c", text=state.get("output") or state["error"])
        assert results.edit_failed(result) == (state["status"] == "error")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_it_calls_tools_on_every_wire(wire, stream):
    schema = {"properties": {"filePath": {}}}
    go = [{"role": "user", "content": "Go"}]
    body = {
        "chat": {"messages": go, "tools": [{"function": {"name": "read", "parameters": schema}}]},
        "responses": {"input": go, "tools": [{"type": "function", "name": "read", "parameters": schema}]},
        "messages": {"messages": go, "tools": [{"name": "read", "input_schema": schema}]},
    }[wire]
    model = Rehearsal("t", 1, 0, ORIGINALS, REFERENCE, "/w", None)
    response = model.respond(wire, body | {"model": "m", "stream": stream})
    (usage,) = model.served
    call = RequestedCall(call_id="call_1_1", tool="read", arguments={"filePath": "/w/steps.py"})
    reply = Reply(reasoning="I should read these files before I change them.", calls=[call])
    assert response == render(wire, reply, usage, "m", stream)
    assert usage.total_tokens > usage.output_tokens > 0
