import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentlab.core.trajectory import Usage
from agentlab.gateway.answers import new_answer
from agentlab.gateway.wires import read_request
from tests.gateway.samples import USAGE, WIRES, reply, request, sse

FIELDS = (
    "type role content messages input tools function choices delta usage index item response output message"
)
WORDS = st.sampled_from(
    [*FIELDS.split(), "assistant", "tool_use", "content_block_delta", "response.completed"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@pytest.mark.parametrize("wire", WIRES)
def test_every_wire_gives_the_same_conversation(wire):
    conversation = read_request(wire, request(wire, turns=2))
    assert (conversation.model, conversation.system, conversation.stream) == ("m", "Be brief.", True)
    assert [message.role for message in conversation.messages] == ["user", *["assistant", "user"] * 2]
    assert [call.call_id for call in conversation.calls] == ["c0", "c1"]
    assert [result.text for result in conversation.results] == ["result 0", "result 1"]


def test_finds_tools_wherever_responses_puts_them():
    namespace = {"type": "namespace", "name": "mcp__lab", "tools": [{"type": "function", "name": "replace"}]}
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "exec"}]},
        {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "1"},
    ]
    conversation = read_request("responses", {"tools": [namespace, {"type": "web_search"}], "input": items})
    assert [(tool.name, tool.namespace, tool.freeform) for tool in conversation.tools] == [
        ("replace", "mcp__lab", False),
        ("web_search", None, False),
        ("exec", None, True),
    ]
    assert conversation.calls[0].arguments == {"input": "1"}


def test_a_custom_tool_of_anthropics_takes_json():
    (tool,) = read_request(
        "messages", {"tools": [{"type": "custom", "name": "t", "input_schema": {"a": 1}}]}
    ).tools
    assert (tool.name, tool.schema, tool.freeform) == ("t", {"a": 1}, False)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("wire", WIRES)
def test_a_stream_reads_the_same_byte_by_byte(wire, line_end):
    answer = new_answer(wire)
    for byte in b": keep-alive\n\n".join(reply(wire).parts).rstrip().replace(b"\n", line_end):
        answer.feed_stream(bytes([byte]))
    answer.end_stream()
    assert (answer.usage, answer.ended, answer.malformed) == (USAGE, True, 0)
    assert answer.reply.calls[0].arguments == {"path": "é.py"}


@pytest.mark.parametrize(
    ("extra", "usage"),
    [
        ({"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36}, Usage(36, 64, None, 10)),
        ({"total_tokens": 150}, Usage(100, None, None, 50, 40)),
        (
            {"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}},
            Usage(100, None, None, 50, 40),
        ),
        ({"prompt_tokens_details": None, "total_tokens": 110}, Usage(100, None, None, 10)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, Usage()),
        ({"prompt_tokens": 0}, Usage(output_tokens=10)),
        ({"prompt_tokens": -1, "completion_tokens": "many"}, Usage()),
    ],
)
def test_usage_as_chat_providers_write_it(extra, usage):
    answer = new_answer("chat")
    answer.feed_body(json.dumps({"usage": {"prompt_tokens": 100, "completion_tokens": 10} | extra}).encode())
    assert answer.usage == usage


@pytest.mark.parametrize(
    ("first", "last", "usage"),
    [
        ((700, 200), (0, 0), Usage(700, 200, None, 50)),
        ((0, 0), (700, 200), Usage(700, 200, None, 50)),
        ((900, 0), (0, 900), Usage(0, 900, None, 50)),
        ((0, 0), (0, 0), Usage(output_tokens=50)),
    ],
)
def test_zeros_that_only_fill_a_field_are_no_count(first, last, usage):
    names, answer = ("input_tokens", "cache_read_input_tokens"), new_answer("messages")
    early, late = (dict(zip(names, counts, strict=True)) for counts in (first, last))
    answer.feed_stream(sse({"type": "message_start", "message": {"usage": early}}))
    answer.feed_stream(sse({"type": "message_delta", "usage": late | {"output_tokens": 50}}))
    assert answer.usage == usage


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_parallel_calls_without_their_own_index_stay_apart(index):
    answer = new_answer("chat")
    for name in "ab":
        call = {"id": name, "function": {"name": "read", "arguments": json.dumps({"path": name})}, **index}
        answer.feed_stream(sse({"choices": [{"delta": {"tool_calls": [call]}}]}))
    assert [call.arguments for call in answer.reply.calls] == [{"path": "a"}, {"path": "b"}]


@pytest.mark.slow
@given(st.sampled_from(WIRES), st.dictionaries(WORDS, VALUES, max_size=5))
def test_json_of_any_shape_is_read_without_inventing_usage(wire, body):
    answer = new_answer(wire)
    answer.feed_stream(sse(body))
    answer.feed_body(json.dumps(body).encode())
    assert read_request(wire, body).model is None
    assert answer.usage == Usage()
    assert isinstance(answer.gathered().text, str)
