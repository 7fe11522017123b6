import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from agentlab.config.settings import Limits
from agentlab.core.run_folder import TrialFolder
from agentlab.edits.toolbox import Toolbox
from agentlab.edits.workspace import Folder
from agentlab.gateway.server import BODY_CAP
from agentlab.gateway.tools import ToolEndpoint
from agentlab.gateway.upstream import ScriptedUpstream
from agentlab.gateway.wires import PATHS
from tests.gateway.provider import KEY, Budget, Play, ask, begin, failure, until
from tests.gateway.samples import COUNTS, USAGE, WIRES, reply, request

EDIT = {"call_id": "c", "tool": "replace_exact", "arguments": {"file": "a.py", "old": "1", "new": "2"}}


@pytest.fixture
def tools(tmp_path):
    """`replace_exact` on a workspace whose reads call `tools.on_read` first."""

    class Watched(Folder):
        def read(self, path):
            endpoint.on_read(path)
            return super().read(path)

    (tmp_path / "a.py").write_text("x = 1\n")
    folder = TrialFolder(tmp_path / "run", "arm", "task", 1)
    folder.begin()
    endpoint = ToolEndpoint(Toolbox(["replace_exact"]), Watched(tmp_path), folder)
    return endpoint


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("wire", WIRES)
def test_passes_bytes_through_and_records_them(provider, open_gateway, wire, stream):
    play, budget = reply(wire, stream), Budget(10)
    provider.play(play)
    gateway = open_gateway(budget=budget)
    sent = json.dumps(request(wire, stream, turns=1), indent=3).encode()

    assert ask(gateway, wire, sent) == (200, b"".join(play.parts))

    (seen,), (record,) = provider.seen, gateway.records
    assert (seen.path, seen.body) == (f"/v1{PATHS[wire]}", sent)
    assert seen.headers["authorization"] == f"Bearer {KEY}"
    assert gateway.token not in str(seen.headers)
    assert (record.usage, record.cost_usd, budget.spent) == (USAGE, 1.0, 1.0)
    assert (record.model, record.served_model, record.purpose, record.error) == ("m", "m-1", "main", None)
    assert (record.reply.text, record.reply.reasoning) == ("Reading.", "Hm.")
    assert [(c.call_id, c.tool, c.arguments) for c in record.reply.calls] == [
        ("c0", "read", {"path": "é.py"})
    ]
    assert [(result.call_id, result.text) for result in record.results] == [("c0", "result 0")]
    assert (gateway.first_wire, gateway.first_request.system) == (wire, "Be brief.")
    assert (record.tools, gateway.steps, gateway.clock.waited_s, gateway.outcome()) == (
        ["read", "edit"],
        1,
        0,
        None,
    )


def test_a_chunk_arrives_before_the_next_is_sent(provider, open_gateway):
    first, *rest = reply().parts
    go_on = threading.Event()
    provider.play(Play([first, go_on, *rest]))
    gateway = open_gateway()
    response = begin(gateway, "chat", request()).getresponse()
    assert response.read(len(first)) == first
    assert not gateway.records
    go_on.set()
    assert response.read() == b"".join(rest)


def test_only_usage_and_aliases_change_a_body(provider, open_gateway):
    gateway = open_gateway(aliases={"m-oss": "m"})
    ask(gateway, "chat", request(model="m-oss") | {"stream_options": {"other": 1}})
    assert json.loads(provider.seen[0].body) == request() | {
        "stream_options": {"other": 1, "include_usage": True}
    }
    assert (gateway.records[0].model, gateway.records[0].cost_usd) == ("m", 1.0)


def test_anthropic_gets_its_header_query_and_token_count(provider, connect, open_gateway):
    provider.play(failure(404), reply("messages"))
    gateway = open_gateway(connect("anthropic"))
    headers = {"x-api-key": gateway.token, "anthropic-beta": "x"}
    assert ask(gateway, "/v1/messages/count_tokens", request("messages"), headers)[0] == 404
    assert ask(gateway, "/v1/messages?beta=true", request("messages"), headers)[0] == 200
    assert [seen.path for seen in provider.seen] == ["/v1/messages/count_tokens", "/v1/messages?beta=true"]
    sent = provider.seen[1].headers
    assert (sent["x-api-key"], sent["anthropic-beta"], sent.get("authorization")) == (KEY, "x", None)
    assert (len(gateway.records), gateway.outcome()) == (1, None)


def test_refuses_other_tokens_paths_models_and_wires(provider, open_gateway, tools):
    gateway, other = open_gateway(wires=("chat",), tools=tools), open_gateway()
    assert ask(gateway, "chat", request(), {})[0] == 401
    assert ask(gateway, "/agentlab/call", EDIT, {"x-api-key": other.token})[0] == 401
    assert ask(gateway, "/v1/embeddings", request())[0] == 404
    assert ask(gateway, "responses", b"", method="GET")[0] == 404
    assert ask(gateway, "chat", b"[" * 100_000)[0] == 400
    assert ask(gateway, "chat", b"", {"x-api-key": gateway.token, "content-length": BODY_CAP + 1})[0] == 413
    assert ask(gateway, "messages", request("messages"))[0] == 403
    assert ask(gateway, "chat", request() | {"models": ["dear"]})[0] == 403
    assert ask(gateway, "chat", request(model="dear"))[0] == 403
    assert not provider.seen
    assert gateway.outcome().status == "infra_error"
    assert "'dear'" in gateway.outcome().reason


def test_a_body_of_unstated_length_is_capped_too(open_gateway, monkeypatch):
    monkeypatch.setattr("agentlab.gateway.server.BODY_CAP", 100)
    gateway = open_gateway()
    with closing(HTTPConnection("127.0.0.1", gateway.endpoint.port, timeout=20)) as connection:
        connection.request("POST", "/v1/responses", iter([b" " * 60] * 2), {"x-api-key": gateway.token})
        assert connection.getresponse().status == 413


def test_tools_answer_on_the_socket_and_may_block(open_gateway, tools, tmp_path):
    release = threading.Event()
    tools.on_read = lambda path: release.wait(20)
    gateway, body = open_gateway(tools=tools), json.dumps(EDIT)
    assert list(gateway.endpoint.socket.parent.iterdir()) == [gateway.endpoint.socket]
    assert gateway.endpoint.socket.parent.stat().st_mode & 0o077 == 0
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(gateway.endpoint.socket))
        head = f"POST /agentlab/call HTTP/1.0\r\nx-api-key: {gateway.token}\r\ncontent-length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        assert ask(gateway, "chat", request())[0] == 200
        assert (tmp_path / "a.py").read_text() == "x = 1\n"
        release.set()
        assert client.makefile("rb").read().endswith(b'{"ok": true, "text": "Edited a.py at line 1."}')
    assert (tmp_path / "a.py").read_text() == "x = 2\n"


def test_our_own_failures_are_not_the_arms(open_gateway, tools):
    def fail(_):
        raise OSError("no space left")

    tools.on_read = fail
    broken_tool, full_disk = open_gateway(tools=tools), open_gateway(record=fail)
    broken_script = open_gateway(ScriptedUpstream(lambda wire, body: fail(body)))
    assert ask(broken_tool, "/agentlab/call", EDIT)[0] == 500
    ask(full_disk, "chat", request())
    ask(broken_script, "chat", request())
    for gateway in (broken_tool, full_disk, broken_script):
        assert gateway.stop.status == "infra_error"
        assert "no space left" in gateway.stop.reason


@pytest.mark.parametrize("tools", [("read",), ("read", "edit", "patch")])
def test_wrong_tools_are_invalid_before_anything_is_paid(provider, open_gateway, tools):
    gateway = open_gateway(required_tools={"edit"}, hidden_tools={"patch"})
    assert ask(gateway, "chat", request(tools=tools))[0] == 400
    assert (gateway.stop.status, provider.seen, gateway.records[0].tools) == ("invalid", [], list(tools))


def test_side_requests_may_offer_fewer_tools_but_no_hidden_one(open_gateway):
    gateway = open_gateway(required_tools={"edit"}, hidden_tools={"patch"})
    ask(gateway, "chat", request(tools=(), prompt="A title?"))
    assert gateway.outcome().status == "invalid"  # were the agent to end here
    ask(gateway, "chat", request())
    ask(gateway, "chat", request(tools=("read",), prompt="Look around."))
    ask(gateway, "chat", request(tools=(), turns=1))
    ask(gateway, "chat", request(prompt="The story so far."))
    assert [r.purpose for r in gateway.records] == ["auxiliary", "main", "subagent", "auxiliary", "main"]
    assert (gateway.steps, gateway.outcome()) == (3, None)
    ask(gateway, "chat", request(tools=("patch",), prompt="Look again."))
    assert gateway.stop.status == "invalid"


@pytest.mark.parametrize("limit", [{"steps": 2}, {"tokens": 2100}, {"trial_cost": 2}])
def test_a_limit_stops_only_the_request_past_it(provider, open_gateway, limit):
    gateway = open_gateway(limits=Limits(**limit))
    assert [ask(gateway, "chat", request(turns=turns))[0] for turns in range(2)] == [200, 200]
    assert gateway.outcome() is None
    assert ask(gateway, "chat", request(turns=2))[0] == 400
    assert (gateway.stop.status, len(provider.seen)) == ("limit", 2)
    assert [result.text for result in gateway.records[2].results] == ["result 1"]


def test_trials_share_the_budget(provider, open_gateway):
    budget = Budget(2, spent=1.5)
    first, second = open_gateway(budget=budget), open_gateway(budget=budget)
    ask(first, "chat", request())
    ask(second, "chat", request())
    assert (first.outcome(), second.stop.status, len(provider.seen)) == (None, "interrupted", 1)


def test_a_reported_cost_is_what_was_billed_and_another_model_has_its_own_price(provider, open_gateway):
    byok = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    provider.play(*(reply(counts=COUNTS["chat"] | extra) for extra in ({"cost": 0.25}, byok, {})))
    gateway = open_gateway(budget=(budget := Budget(100)), models=("m", "small"))
    for model in ("m", "m", "small"):
        ask(gateway, "chat", request(model=model))
    assert [record.billed_usd for record in gateway.records] == [0.25, 5.25, None]
    assert [record.cost_usd for record in gateway.records] == [1, 1, None]
    assert budget.spent == 0.25 + 5.25 + 1  # the last at the price of the arm's own model


def test_closing_records_what_was_in_flight(provider, open_gateway):
    parts, never = reply("messages").parts[:3], threading.Event()
    provider.play(Play([*parts, never]))
    gateway = open_gateway()
    response = begin(gateway, "messages", request("messages")).getresponse()
    response.read(len(b"".join(parts)))
    gateway.__exit__()
    never.set()
    (record,) = gateway.records
    assert (record.usage.input_tokens, record.usage.output_tokens, record.cost_usd) == (700, None, None)
    assert (record.reply.text, record.error) == ("Reading.", "cancelled before the reply ended")
    assert gateway.outcome() is None
    assert not gateway.endpoint.socket.parent.exists()


def test_works_under_a_running_loop_with_a_script(open_gateway):
    async def cell():
        gateway = open_gateway(
            ScriptedUpstream(lambda wire, body: (200, "text/event-stream", reply(wire).parts))
        )
        ask(gateway, "responses", request("responses"))
        return gateway.records[0].usage

    assert asyncio.run(cell()) == USAGE


def test_many_trials_wait_on_a_slow_model_at_once(provider, connect, open_gateway):
    release, upstream = threading.Event(), connect()
    provider.play(Play(reply().parts, hold=release))
    gateways = [open_gateway(upstream) for _ in range(64)]
    with ThreadPoolExecutor(64) as pool:
        answers = pool.map(lambda gateway: ask(gateway, "chat", request())[0], gateways)
        until(lambda: len(provider.seen) == 64)
        release.set()
        assert set(answers) == {200}


def test_half_an_emoji_is_forwarded_and_can_be_stored(provider, open_gateway):
    gateway = open_gateway()
    ask(gateway, "chat", request(prompt="cut \ud83d"))
    assert b"cut \\ud83d" in provider.seen[0].body
    assert (len(gateway.records), gateway.stop) == (1, None)
