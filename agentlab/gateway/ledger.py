"""One trial's account of its requests: admits each, records it, and says when the trial must stop."""

import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple, Protocol

from agentlab.config.settings import Wire
from agentlab.core.records import Reply, RequestedCall, RequestRecord, ToolResult
from agentlab.core.trajectory import Json, Purpose, Usage
from agentlab.gateway import wires
from agentlab.gateway.answers import Answer, new_answer
from agentlab.gateway.clock import Clock
from agentlab.gateway.deltas import Bodies
from agentlab.gateway.faults import Fault
from agentlab.gateway.policy import Policy, Stop
from agentlab.gateway.prices import Pricer
from agentlab.gateway.wires import Conversation, table

# Some agents keep their tools in the request that asks for a summary.
_SUMMARY_REQUEST = re.compile(
    r"create a detailed summary of (the|this) conversation|CONTEXT CHECKPOINT COMPACTION"
    r"|(create|update) (a new|the) anchored summary|You MUST summarize the conversation above"
    r"|did not fill in the required summary template",
    re.IGNORECASE,
)
_SUBAGENT_HEADERS = frozenset({"x-claude-code-agent-id", "x-codex-parent-thread-id"})
_SHORTEST_PROMPT = 20  # a shorter argument could end a prompt by chance

BYTES_PER_TOKEN = 3  # on the dear side for code; only for limits, where a provider reports no usage


class Spending(Protocol):
    """A budget. It may be asked from several threads."""

    @property
    def exhausted(self) -> bool: ...

    @property
    def spent(self) -> float: ...

    def add(self, cost: float) -> None: ...


@dataclass
class Exchange:
    """A request under way. Its record is filled in as things happen."""

    record: RequestRecord
    conversation: Conversation
    answer: Answer
    body: Json
    size: int
    refusal: str | None = None
    fault: Fault | None = None
    settled: bool = False
    replays: RequestRecord | None = None  # the recorded request whose reply it gets
    began: float = field(default_factory=time.monotonic)


class _Ending(NamedTuple):
    """How a request ended."""

    request: int = -1
    fault: Fault | None = None
    final: bool = False  # a whole reply that calls no tool


class _Thread(NamedTuple):
    """What stays the same from one request of a conversation to the next."""

    opening: tuple[str, ...]
    tools: frozenset[str]

    @classmethod
    def of(cls, conversation: Conversation) -> "_Thread":
        opening = takewhile(lambda message: message.role == "user", conversation.messages)
        return cls(tuple(message.text.strip() for message in opening), frozenset(conversation.tool_names))


class Ledger:
    def __init__(
        self,
        policy: Policy,
        spend: Spending,
        pricer: Pricer | None,
        record: Callable[[RequestRecord], None],
        clock: Clock,
    ) -> None:
        self.policy, self.clock = policy, clock
        self.stop: Stop | None = None  # set once the trial must end; every model request is then refused
        self.steps = 0  # whole replies to the main loop and to subagents
        self.first_request: Conversation | None = None
        self.first_wire: Wire | None = None
        self._spend, self._pricer, self._record = spend, pricer, record
        self._threads, self._bodies = Threads(policy.calls_tools), Bodies()
        self._requests = self._tokens = self._replayed_steps = 0
        self._cost = 0.0
        self._refusal: str | None = None
        self._last = self._last_main = _Ending()
        self._out_of_time = False

    @property
    def finished(self) -> bool:
        """Whether the main loop's last reply was whole and called no tool, as a final answer is."""
        return self._last_main.final

    def call_time(self) -> None:
        """The trial's time is used up. How the requests that this cuts off end says nothing of the provider."""
        self._out_of_time = True

    def halt(self, stop: Stop | None) -> None:
        """The first reason stands, unless a later one concerns the whole run."""
        if stop and (self.stop is None or (stop.fatal and not self.stop.fatal)):
            self.stop = stop

    def admit(self, wire: Wire, body: Json, size: int, auxiliary: bool, headers: Collection[str]) -> Exchange:
        """Decide on a request before anything is forwarded. Every exchange must then be settled."""
        conversation = wires.read_request(wire, body)
        refusal = self.policy.refusal(wire, body)
        index, self._requests = self._requests, self._requests + 1
        record = RequestRecord(
            index=index,
            started_at=time.time(),
            duration_s=0.0,
            wire=wire,
            purpose="auxiliary" if refusal or auxiliary else self._threads.purpose(conversation, headers),
            model=self.policy.model_of(body) or None,
            tools=conversation.tool_names,
            body=self._bodies.add(index, _Thread.of(conversation), body),
            results=self._threads.new_results(conversation),
        )
        if refusal:
            self._refusal = refusal
        else:
            self._check(wire, conversation, record)
        refusal = self.stop.reason if self.stop else refusal
        return Exchange(record, conversation, new_answer(wire), body, size, refusal)

    def check_budget(self) -> None:
        if self._spend.exhausted:
            self.halt(Stop("interrupted", "the experiment's budget, max_cost, is spent"))

    def settle(self, exchange: Exchange) -> None:
        if exchange.settled:
            return
        exchange.settled = True
        record, answer = exchange.record, exchange.answer
        record.duration_s = time.monotonic() - exchange.began
        record.served_model, record.reply, record.usage = answer.model, answer.reply, answer.usage
        # A bill with no reply is in order only for a side request, such as the provider's own compaction.
        if answer.ended and record.reply is None and record.purpose != "auxiliary":
            exchange.fault = exchange.fault or Fault("passing", "the reply was empty")
        record.error = exchange.fault.message if exchange.fault else record.error
        if exchange.replays:
            record.replayed, record.served_model, record.usage = True, None, Usage(0, None, None, 0)
        if record.reply and record.error:
            record.reply.calls = _whole_calls(record.reply.calls, exchange.conversation)
        if exchange.refusal is None:
            self._note_ending(record, exchange.fault)
        try:
            try:
                self._charge(exchange)
            finally:
                self._record(record)
        except Exception as error:  # a trial whose account is not whole must not be scored
            self.halt(Stop("infra_error", f"a request could not be recorded: {error}"))

    def outcome(self) -> Stop | None:
        """What overrides the agent's own exit, if anything. Final once every exchange is settled."""
        if self.stop:
            return self.stop
        # While the main loop has work left, a failed summary or subagent ends the agent too.
        last = self._last_main if self.finished or not self._last.fault else self._last
        if last.fault:
            return self._ended_by(last.fault)
        if self.first_request is None and self._refusal:
            return Stop("infra_error", self._refusal)
        if self.first_request is None and self._requests:
            return self.policy.check_tools([], first_of_main_loop=True)
        return None

    def _ended_by(self, fault: Fault) -> Stop:
        """What the agent sent is the arm's doing, and is scored. A second roll would hide it."""
        if fault.kind == "overflow":
            return Stop("limit", f"the context overflowed: {fault.message}")
        # A first request that is wrong in itself shows settings that do not suit the model, and rolled nothing.
        if fault.kind == "flagged" or (fault.kind == "rejected" and self.steps > self._replayed_steps):
            return Stop("agent_error", f"the provider rejected what the agent sent: {fault.message}")
        if fault.kind in ("denied", "rejected"):
            return denial(fault)
        return Stop("infra_error", f"the last request failed at the provider: {fault.message}")

    def _check(self, wire: Wire, conversation: Conversation, record: RequestRecord) -> None:
        first = record.purpose == "main" and self.first_request is None
        if first:
            self.first_request, self.first_wire = conversation, wire
        self.halt(self.policy.check_tools(record.tools, first))
        steps = 0 if record.purpose == "auxiliary" else self.steps
        self.halt(self.policy.check_limits(steps, self._tokens, self._cost))
        self.check_budget()

    def _note_ending(self, record: RequestRecord, fault: Fault | None) -> None:
        whole = record.reply if record.error is None else None
        ending = _Ending(record.index, fault, final=whole is not None and not whole.calls)
        if not self._out_of_time:
            if record.index > self._last.request:
                self._last = ending
            if record.purpose == "main" and record.index > self._last_main.request:
                self._last_main = ending
        if record.reply and record.reply.finish:
            self._threads.replied(record.reply)
        if whole and record.purpose != "auxiliary":
            self.steps += 1
            self._replayed_steps += record.replayed

    def _charge(self, exchange: Exchange) -> None:
        record, answer = exchange.record, exchange.answer
        if recorded := exchange.replays:  # free, but a fork has only the allowance that its trial had left
            record.cost_usd = record.billed_usd = 0.0
            self._tokens += recorded.usage.total_tokens or 0
            self._cost += recorded.cost_usd or 0.0
            return
        if record.reply is None and record.usage == Usage() and not record.abandoned:
            return
        pricer = self._pricer and self._pricer.for_model(record.model or "")
        terms = answer.terms(exchange.body)
        record.cost_usd = record.billed_usd = answer.reported_cost
        if pricer:
            record.cost_usd, record.billed_usd = pricer.charge(record.usage, terms, answer.reported_cost)
        # What is unknown stays unknown in the record, but must not make the limits endless.
        usage, cost, billed = _estimate(exchange), record.cost_usd, record.billed_usd
        if (cost is None or billed is None) and (nearest := pricer or self._pricer):
            cost = nearest.guess(usage, terms) if cost is None else cost
            billed = nearest.now.guess(usage, terms) if billed is None else billed
        if billed:
            self._spend.add(billed)
        if exchange.fault is None:  # a provider's failure does not use up the arm's allowance
            self._tokens += usage.total_tokens or 0
            self._cost += cost or 0.0


class Threads:
    """Tells the main loop's requests from a subagent's and from side requests."""

    def __init__(self, calls_tools: bool = True) -> None:
        self._calls_tools = calls_tools
        self._purposes: dict[_Thread, Purpose] = {}
        self._main: _Thread | None = None
        self._arguments: set[str] = set()  # texts that the model passed to tools; one may prompt a subagent
        self._awaited: set[str] = set()
        self._answered: set[str] = set()

    def purpose(self, conversation: Conversation, headers: Collection[str] = ()) -> Purpose:
        thread = _Thread.of(conversation)
        if (self._calls_tools and not thread.tools) or self._asks_for_summary(conversation):
            return "auxiliary"
        if not _SUBAGENT_HEADERS.isdisjoint(headers):
            return "subagent"
        if thread not in self._purposes:
            self._purposes[thread] = "main" if self._continues_main(thread) else "subagent"
        if self._purposes[thread] == "main":
            self._main = thread
        return self._purposes[thread]

    def new_results(self, conversation: Conversation) -> list[ToolResult]:
        """Judged by id, since agents shorten old results. Some servers use an id again for a later call."""
        latest = takewhile(lambda message: message.role == "user", reversed(conversation.messages))
        awaited = {
            id(result) for message in latest for result in message.results if result.call_id in self._awaited
        }
        new = [r for r in conversation.results if r.call_id not in self._answered or id(r) in awaited]
        self._answered.update(result.call_id for result in new)
        self._awaited.difference_update(result.call_id for result in new)
        return new

    def replied(self, reply: Reply) -> None:
        self._awaited.update(call.call_id for call in reply.calls)
        values = (value for call in reply.calls for value in call.arguments.values())
        self._arguments.update(value.strip() for value in values if isinstance(value, str) and value.strip())

    def _continues_main(self, thread: _Thread) -> bool:
        """Compaction changes the opening and keeps the tools; a late tool server does the reverse."""
        if self._main is None:
            return True
        if any(self._is_from_model(text) for text in thread.opening):
            return False
        return thread.opening == self._main.opening or thread.tools >= self._main.tools

    def _is_from_model(self, text: str) -> bool:
        long = tuple(argument for argument in self._arguments if len(argument) >= _SHORTEST_PROMPT)
        return text in self._arguments or text.endswith(long)

    def _asks_for_summary(self, conversation: Conversation) -> bool:
        if self._main is None or not conversation.messages:
            return False
        last = conversation.messages[-1]
        asked = last.role == "user" and _SUMMARY_REQUEST.search(last.text) is not None
        return asked and last.text.strip() not in self._main.opening


def denial(fault: Fault) -> Stop:
    return Stop("infra_error", f"the provider refused: {fault.message}", recurring=True)


def _whole_calls(calls: list[RequestedCall], conversation: Conversation) -> list[RequestedCall]:
    """A call whose arguments broke off in transit would otherwise count as the model's failed call."""
    tools = conversation.tools
    take_input = {t.name for t in tools if t.freeform or "input" in table(t.schema.get("properties"))}
    return [call for call in calls if call.tool in take_input or call.arguments.keys() - {"input"}]


def _estimate(exchange: Exchange) -> Usage:
    usage, reply = exchange.record.usage, exchange.record.reply
    if usage.input_tokens is None:
        usage = replace(usage, input_tokens=exchange.size // BYTES_PER_TOKEN)
    if usage.output_tokens is None:
        usage = replace(usage, output_tokens=len(reply.model_dump_json()) // BYTES_PER_TOKEN if reply else 0)
    return usage
