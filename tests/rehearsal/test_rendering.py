"""The providers' own SDKs accept what `render` makes, and find the reply and the usage in it."""

import json

import anthropic
import httpx2
import openai
import pytest

from agentlab.core.records import Reply, RequestedCall
from agentlab.core.trajectory import Usage
from agentlab.gateway.wires import OfferedTool
from agentlab.rehearsal.rendering import render

CALLS = [
    RequestedCall(call_id="call_1", tool="read", arguments={"file": 'café "1".py'}),
    RequestedCall(call_id="call_2", tool="bash", arguments={"command": "ls\nls"}),
]
REPLY = Reply(text="Looking.\n\nNow.", reasoning="Read first.", calls=CALLS)
USAGE = Usage(100, 40, 10, 25, 5)
EXPECTED_CALLS = [(call.call_id, call.tool, call.arguments) for call in CALLS]
MESSAGES = [{"role": "user", "content": "Go"}]

both_ways = pytest.mark.parametrize("stream", [False, True])


def client(sdk, wire, stream, reply=REPLY, **options):
    status, content_type, chunks = render(wire, reply, USAGE, "m", stream, **options)
    response = httpx2.Response(status, headers={"content-type": content_type}, content=iter(chunks))
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: response))
    return sdk(
        api_key="dummy", base_url="http://127.0.0.1", http_client=http, _strict_response_validation=True
    )


def complete(api, stream, final, **request):
    if not stream:
        return api.create(model="m", **request)
    with api.stream(model="m", **request) as events:
        return getattr(events, final)()


@both_ways
def test_chat(stream):
    api = client(openai.OpenAI, "chat", stream).chat.completions
    completion = complete(api, stream, "get_final_completion", messages=MESSAGES)
    (choice,), usage = completion.choices, completion.usage
    calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls]
    assert calls == EXPECTED_CALLS
    assert (choice.message.content, choice.message.reasoning_content) == (REPLY.text, REPLY.reasoning)
    assert choice.finish_reason == "tool_calls"
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (150, 25, 175)
    assert usage.prompt_tokens_details.cached_tokens == 40
    assert usage.completion_tokens_details.reasoning_tokens == 5


@both_ways
def test_responses(stream):
    api = client(openai.OpenAI, "responses", stream).responses
    response = complete(api, stream, "get_final_response", input="Go")
    (reasoning, _, *calls), usage = response.output, response.usage
    assert [(c.call_id, c.name, json.loads(c.arguments)) for c in calls] == EXPECTED_CALLS
    assert (response.output_text, reasoning.summary[0].text) == (REPLY.text, REPLY.reasoning)
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (150, 25, 175)
    assert (usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens) == (40, 5)


@both_ways
def test_messages(stream):
    api = client(anthropic.Anthropic, "messages", stream).messages
    message = complete(api, stream, "get_final_message", messages=MESSAGES, max_tokens=99)
    (thinking, text, *calls), usage = message.content, message.usage
    assert [(call.id, call.name, call.input) for call in calls] == EXPECTED_CALLS
    assert (text.text, thinking.thinking, message.stop_reason) == (REPLY.text, REPLY.reasoning, "tool_use")
    assert (usage.input_tokens, usage.output_tokens) == (100, 25)
    assert (usage.cache_read_input_tokens, usage.cache_creation_input_tokens) == (40, 10)


def test_responses_deltas_add_up_for_free_form_and_namespaced_tools():
    patch = RequestedCall(call_id="call_3", tool="apply_patch", arguments={"input": "*** Begin Patch\n"})
    tools = [OfferedTool("apply_patch", freeform=True), OfferedTool("read", namespace="mcp__lab")]
    api = client(openai.OpenAI, "responses", True, Reply(calls=[patch, CALLS[0]]), tools=tools).responses
    events = list(api.create(model="m", input="Go", stream=True))
    deltas = [event.delta for event in events if event.type == "response.custom_tool_call_input.delta"]
    custom, function = events[-1].response.output
    assert "".join(deltas) == custom.input == "*** Begin Patch\n"
    assert function.namespace == "mcp__lab"
    assert [event.sequence_number for event in events] == list(range(len(events)))


@both_ways
@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_unknown_counts_are_left_out(wire, stream):
    _, _, chunks = render(wire, Reply(text="Hi"), Usage(), "m", stream)
    assert b"_tokens" not in b"".join(chunks)
