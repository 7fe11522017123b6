from agentlab.core.records import Reply, RequestedCall, ToolResult
from agentlab.gateway.ledger import Threads
from agentlab.gateway.wires import Conversation, Message, OfferedTool


def talk(opening, *later, tools="ab"):
    return Conversation("m", "", [Message("user", opening), *later], [OfferedTool(name) for name in tools])


def results(*pairs):
    return Message("user", results=[ToolResult(call_id=call_id, text=text) for call_id, text in pairs])


def calling(call_id, **arguments):
    return Reply(calls=[RequestedCall(call_id=call_id, tool="a", arguments=arguments)])


def test_a_subagent_with_the_same_tools_is_known_by_its_brief():
    threads = Threads()
    assert threads.purpose(talk("Fix it.")) == "main"
    threads.replied(calling("c", prompt="Find the bug."))
    assert threads.purpose(talk("Find the bug.")) == "subagent"
    assert threads.purpose(talk("Fix it.", Message("assistant"))) == "main"


def test_the_main_loop_survives_late_tools_and_compaction():
    threads = Threads()
    summarize = [Message("assistant"), Message("user", "Create a detailed summary of the conversation.")]
    requests = [
        talk("Fix it."),
        talk("Fix it.", tools="abc"),
        talk("Fix it.", *summarize),
        talk("So far", tools="abc"),
    ]
    assert [threads.purpose(request) for request in requests] == ["main", "main", "auxiliary", "main"]


def test_a_result_is_new_once_even_if_pruned_and_again_if_its_id_is_reused():
    threads = Threads()
    threads.replied(calling("c"))
    assert [result.text for result in threads.new_results(talk("", results(("c", "long"))))] == ["long"]
    assert threads.new_results(talk("", results(("c", "[cleared]")))) == []
    threads.replied(calling("c"))
    again = threads.new_results(
        talk("", results(("c", "[cleared]")), Message("assistant"), results(("c", "second")))
    )
    assert [result.text for result in again] == ["second"]
