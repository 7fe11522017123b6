"""The rehearsal model as an endpoint: requests in, provider-shaped responses out."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping

from agentlab.config.settings import Wire
from agentlab.core.records import Reply, RequestedCall, ToolResult
from agentlab.core.trajectory import Json, Usage
from agentlab.gateway.wires import Conversation, read_request
from agentlab.rehearsal.rendering import Response, render
from agentlab.rehearsal.script import EditScript, ShellScript, Solution, Steps
from agentlab.rehearsal.slips import Slips, draw_slips, happens
from agentlab.rehearsal.tools import ERROR_CODE, Tools

_CHARACTERS_PER_TOKEN = 4
_CODED_ERROR_CHARACTERS = 160
# Absolute paths, and words with a digit in them: dates, ids, hashes, timings.
_VARYING = re.compile(r"(?<![\w.])(?:/[\w.@+/-]+|[^\W\d]*+\d[\w.]*)")

_GIVES_UP = 0.25  # the share of trials that never run a solution's program
_LIKES_TRANSACTIONS = 0.3  # the share of trials that bundle their edits where they can


class Rehearsal:
    """One trial's model. It keeps its own place in the script, so a compaction does not lose it."""

    def __init__(
        self,
        task: str,
        attempt: int,
        seed: int,
        originals: Mapping[str, bytes],
        reference: Mapping[str, bytes | None],
        workspace: str,
        check_command: str | None,
        slips: bool = True,
        solution: Solution | None = None,  # in place of `reference`
    ) -> None:
        key = f"{seed}/{task}/{attempt}"
        self.served: list[Usage] = []
        self.slips = draw_slips(key, originals, reference) if slips else Slips()
        tools = Tools([], workspace)  # each request brings its own
        self._script: EditScript | ShellScript
        if solution:
            self._script = ShellScript(solution, slips and happens(key, "gives up", _GIVES_UP), tools)
        else:
            bundles = happens(key, "transactions", _LIKES_TRANSACTIONS)
            self._script = EditScript(originals, reference, check_command, self.slips, bundles, tools)
        self._steps: Steps[str] = self._script.play()
        self._task, self._workspace = task, workspace
        self._cached: set[int] = set()  # hashes of the prefixes of its requests
        self._answers: dict[bytes, tuple[Reply, Usage]] = {}
        self._results: dict[str, ToolResult] = {}
        self._replies: list[Reply] = []

    def respond(self, wire: Wire, body: Json) -> Response:
        conversation = read_request(wire, body)
        request = hashlib.sha256(json.dumps([wire, body], sort_keys=True).encode()).digest()
        if request not in self._answers:
            reply = self._reply(conversation)
            self._answers[request] = reply, self._usage(wire, conversation, reply)
        reply, usage = self._answers[request]
        self.served.append(usage)
        model = conversation.model or "rehearsal"
        return render(wire, reply, usage, model, conversation.stream, tools=conversation.tools)

    def _reply(self, conversation: Conversation) -> Reply:
        self._results |= {each.call_id: each for each in conversation.results}
        if not conversation.tools:
            # The count keeps the requests after two compactions from looking like a repeat.
            return Reply(text=f"Working on {self._task}; steps so far: {len(self._replies)}.")
        if not self._replies or self._replies[-1].calls:
            self._script.tools = Tools(conversation.tools, self._workspace)
            self._replies.append(self._next_reply())
        return self._replies[-1]

    def _next_reply(self) -> Reply:
        try:
            if self._replies:
                turn = self._steps.send([self._results.get(call.call_id) for call in self._replies[-1].calls])
            else:
                turn = next(self._steps)
            while not turn.calls:  # nothing to do at this step, or no tool for it
                turn = self._steps.send([])
        except StopIteration as end:
            return Reply(text=end.value, reasoning="All that is left is to sum up.")
        step = len(self._replies) + 1
        calls = [
            RequestedCall(call_id=f"call_{step}_{number}", tool=call.tool, arguments=call.arguments)
            for number, call in enumerate(turn.calls, 1)
        ]
        return Reply(reasoning=turn.reasoning, calls=calls)

    def _usage(self, wire: Wire, conversation: Conversation, reply: Reply) -> Usage:
        cached = fresh = prefix = 0
        for part in _parts(conversation):
            prefix = hash((prefix, part))
            if prefix in self._cached:
                cached += self._count(part)
            else:
                fresh += self._count(part)
            self._cached.add(prefix)
        reasoning = self._count(reply.reasoning)
        output = reasoning + self._count(reply.text + _calls(reply.calls))
        if wire == "messages":  # the one wire on which filling the cache is billed apart
            uncached = min(fresh, 3)
            return Usage(uncached, cached, fresh - uncached, output, reasoning)
        return Usage(fresh, cached, 0, output, reasoning)

    def _count(self, text: str) -> int:
        steady = _VARYING.sub("####", text.replace(self._workspace, "/workspace"))
        return math.ceil(len(steady) / _CHARACTERS_PER_TOKEN)


def _parts(conversation: Conversation) -> Iterator[str]:
    yield "\n".join(f"{t.name} {t.description} {json.dumps(t.schema)}" for t in conversation.tools)
    yield conversation.system
    for message in conversation.messages:
        yield f"{message.role} {message.text}{_calls(message.calls)}"
        for result in message.results:
            # The lines that an edit error lists depend on which concurrent edit ran first.
            code = ERROR_CODE.search(result.text.partition("\n")[0])
            yield code[0].ljust(_CODED_ERROR_CHARACTERS) if code else result.text


def _calls(calls: Iterable[RequestedCall]) -> str:
    return "".join(f" {call.tool} {json.dumps(call.arguments, ensure_ascii=False)}" for call in calls)
