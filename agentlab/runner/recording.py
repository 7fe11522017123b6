"""A recorded trial as an upstream: it serves its replies, proves that they have the same effects, and hands over."""

import json
import posixpath
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from agentlab.config.settings import Wire
from agentlab.core.damage import CheckedTrial
from agentlab.core.errors import InfraError
from agentlab.core.records import Files, Reply, RequestRecord, Version
from agentlab.core.run_folder import TrialFolder
from agentlab.core.trajectory import Json
from agentlab.edits.symbols import SymbolFinder
from agentlab.edits.tool import ToolSpec
from agentlab.gateway import wires
from agentlab.gateway.deltas import rebuild
from agentlab.gateway.history import History, Turn, replies_in, steady, turns_of, with_tools
from agentlab.gateway.policy import Stop
from agentlab.gateway.server import Route
from agentlab.gateway.tools import ToolEndpoint
from agentlab.gateway.upstream import ScriptedUpstream
from agentlab.rehearsal.rendering import render
from agentlab.runner.arm import PreparedArm

_QUOTED = 120


@dataclass(frozen=True)
class ToolSwap:
    """Another set of tools. The agent has both sets throughout, and the model is shown one at a time."""

    withdrawn: frozenset[str]
    required: frozenset[str]
    specs: Mapping[str, ToolSpec]  # those that the gateway serves from the step on
    both: Sequence[ToolSpec]


@dataclass(frozen=True)
class Change:
    """What a fork does otherwise, from its step on. The control's is empty."""

    edits: bool = False  # the step's own calls may end otherwise
    swap: ToolSwap | None = None
    message: str | None = None


@dataclass(frozen=True)
class Fork:
    source: TrialFolder
    arm: PreparedArm  # the source's, whose tools answer before the step
    step: int
    change: Change = field(default_factory=Change)

    def lend(self, tools: ToolEndpoint, own: PreparedArm, symbols: SymbolFinder) -> Callable[[], None]:
        """Have the source's edit tools answer. Returns what gives the fork's own arm its turn."""
        swap = self.change.swap
        tools.answer_with(self.arm.toolbox(symbols), self.arm.settings.loose_edits)
        tools.specs = list(swap.both) if swap else tools.specs
        withdrawn = swap.withdrawn if swap else ()
        return lambda: tools.answer_with(own.toolbox(symbols), own.settings.loose_edits, withdrawn)


class Unforkable(InfraError):
    """Its message completes "it cannot be forked, since"."""


@dataclass(frozen=True, eq=False)
class Recorded:
    """A request, with its whole body."""

    record: RequestRecord
    body: Json
    step: int  # that of its reply

    @property
    def wire(self) -> Wire:
        return cast(Wire, self.record.wire)

    @cached_property
    def turns(self) -> list[Turn]:
        return turns_of(self.wire, self.body)

    @cached_property
    def place(self) -> Hashable:
        return bool(self.record.tools), replies_in(self.turns)


class Record:
    """What a fork needs of its source. With a `workspace`, paths are as a trial there would have had them."""

    def __init__(self, source: TrialFolder, step: int, workspace: str | None = None) -> None:
        checked = CheckedTrial(source)
        requests, states, _ = checked.requests, checked.states, checked.trajectory
        if checked.damage or requests is None or checked.status is None:
            raise Unforkable(f"its files are damaged or lost ({checked.damage})")
        if states is None:
            raise Unforkable("it ran before workspaces were kept step by step, so no replay could be proved")
        replied = [request for request in requests if request.reply is not None]
        if step > len(replied):
            raise Unforkable(f"it has only {len(replied)} steps")
        if (at := replied[step - 1]).purpose != "main" or at.error:
            raise Unforkable(f"step {step} is no whole reply of the main agent")
        if states.problem and (states.lost_from or 0) <= at.index:
            raise Unforkable(f"its workspace was not kept that far ({states.problem})")
        self.source, self.states = source, states
        self.edit_calls = {(edit.call_id, edit.tool) for edit in source.edits()}  # an id may be used again
        self._places = (checked.status.workspace or "", workspace or checked.status.workspace or "")
        end = next((one.index for one in replied[step:] if one.purpose == "main"), requests[-1].index)
        bodies = rebuild(needed := [request for request in requests if request.index <= end])
        steps = {request.index: number for number, request in enumerate(replied, 1)}
        found = [self._moved(one, bodies[one.index], steps.get(one.index, step + 1)) for one in needed]
        self.replayed = [one for one in found if one.step <= step and not one.record.error]
        self.at, later = self.replayed[-1], [one for one in found if one.record.index > at.index]
        self.rest = requests[requests.index(at) + 1 :]
        # Only the request that follows a reply holds it as the provider wants it back.
        carriers = (one for one in later if one.record.purpose != "subagent" and replies_in(one.turns))
        after = next(
            (one for one in carriers if replies_in(one.turns)[:-1] == replies_in(self.at.turns)), None
        )
        if after is None:
            raise Unforkable(f"the conversation does not go on from step {step}. Choose an earlier one")
        self.after = after
        self.delegates = any(one.record.purpose == "subagent" for one in later)

    def move(self, text: str) -> str:
        """The local sandbox has a new folder each time, with the workspace and the home in it."""
        old, new = (posixpath.dirname(place).lstrip("/") for place in self._places)
        return text.replace(old, new) if old else text

    def _moved(self, record: RequestRecord, body: Json, step: int) -> Recorded:
        if self._places[0] != self._places[1]:
            reply = record.reply and Reply(**json.loads(self.move(json.dumps(record.reply.model_dump()))))
            record, body = record.model_copy(update={"reply": reply}), json.loads(self.move(json.dumps(body)))
        return Recorded(record, body, step)


class _Diverged(Exception):
    pass


class Recording:
    """`files` tells how the live workspace differs from its start. `at_step` is called before the step's reply."""

    def __init__(
        self,
        record: Record,
        change: Change,
        folder: TrialFolder,
        files: Callable[[], Files | None],
        at_step: Callable[[], None],
    ) -> None:
        self._record, self._change, self._folder = record, change, folder
        self._files, self._at_step = files, at_step
        self._history = History(record.at.wire, keeps_tools=change.swap is None)
        self._waiting, self._served = list(record.replayed), list[Recorded]()
        self._step = 0  # the latest that was served
        self._reached = self._proved = False
        self._lock = threading.Lock()

    @property
    def model_s(self) -> float:
        """What the replayed replies took in the trial, and a fork's time limit therefore lacks."""
        main = (one.record for one in self._record.replayed if one.record.purpose == "main")
        return sum(record.duration_s - record.waited_s for record in main)

    def route(self, wire: Wire, body: Json) -> Route | Stop:
        with self._lock:
            try:
                return self._route(wire, body)
            except _Diverged as error:
                return self._diverged(str(error))

    def shortfall(self) -> Stop | None:
        """Once the agent has ended. A change of tools may itself be why it never came back from the step."""
        if self._proved or (self._reached and (self._change.edits or self._record.delegates)):
            return None
        return self._diverged("the agent ended there, and the recorded one went on")

    def _diverged(self, how: str) -> Stop:
        return Stop("invalid", f"diverged {f'at step {self._step}' if self._step else 'at the start'}: {how}")

    def _route(self, wire: Wire, body: Json) -> Route:
        record, turns = self._record, turns_of(wire, body)
        if wire != record.at.wire:
            raise _Diverged(f"the agent speaks the {wire} format, and the record is in {record.at.wire}")
        offered = wires.read_request(wire, body).tool_names
        place = bool(offered), replies_in(turns)
        if not self._proved and place[1] == replies_in(record.after.turns) and self._reached:
            self._hand_over(body, turns, offered)
        elif (offered or not self._reached) and (recorded := self._match(place, turns)):
            return self._replay(recorded, body, turns)
        elif offered and not self._reached:  # one without tools may be a title that the trial never got
            raise _Diverged("the agent sent a conversation that the record does not have")
        return Route(self._live(body))

    def _match(self, place: Hashable, turns: list[Turn]) -> Recorded | None:
        """Subagents that start together stand at one place, and differ in what they are asked."""
        waiting = [one for one in self._waiting if one.place == place]
        again = [] if self._reached else [one for one in self._served if one.place == place]
        if len(found := waiting or again) < 2:
            return next(iter(found), None)
        from rapidfuzz.fuzz import ratio

        return max(found, key=lambda one: ratio(_last_words(one.turns), _last_words(turns)))

    def _replay(self, recorded: Recorded, body: Json, turns: list[Turn]) -> Route:
        self._prove(recorded, turns)
        self._history.learn(body, recorded.body)
        if recorded in self._waiting:
            self._waiting.remove(recorded)
            self._served.append(recorded)
        if recorded.record.purpose != "auxiliary":
            self._step = max(self._step, recorded.step)
        if recorded is self._record.at:
            self._reached = True  # a subagent in the background may still ask for its earlier steps
            self._history.learn(after := self._record.after.body, after, but_last=True)
            self._at_step()
        asked, kept = wires.read_request(recorded.wire, body), recorded.record
        # With the recorded counts, the agent compacts where it did.
        reply = render(
            kept.wire, kept.reply or Reply(), kept.usage, asked.model or "", asked.stream, tools=asked.tools
        )
        return Route(recorded.body | {"model": body.get("model")}, ScriptedUpstream(lambda *_: reply), kept)

    def _hand_over(self, body: Json, turns: list[Turn], offered: list[str]) -> None:
        record, swap = self._record, self._change.swap
        if not (self._change.edits or record.delegates):
            self._prove(record.after, turns)
        if swap and offered and (missing := swap.required.difference(offered)):
            raise _Diverged(f"the agent does not offer {', '.join(sorted(missing))}")
        if not swap and (other := set(offered) ^ set(record.after.record.tools)):
            raise _Diverged(f"the tools on offer differ from the record's in {', '.join(sorted(other))}")
        self._history.learn(body, record.after.body, but_last=True)
        self._proved = True

    def _live(self, body: Json) -> Json:
        message, swap = self._change.message, self._change.swap
        added = (replies_in(self._record.after.turns)[-1], message) if message else None
        body = self._history.restore(body, added)
        return with_tools(body, swap.withdrawn, swap.specs) if swap else body

    def _prove(self, recorded: Recorded, turns: list[Turn]) -> None:
        """An edit is judged by the files, since its answer depends on which of a reply's edits ran first."""
        if recorded.record.purpose == "main":
            self._prove_workspace(self._record.states.at(recorded.record.index))
        if not turns:
            return
        now = {result.call_id: result for result in turns[-1].said.results}
        tools = {call.call_id: call.tool for turn in turns[-2:] for call in turn.said.calls}
        for then in recorded.turns[-1].said.results:
            if (then.call_id, tools.get(then.call_id)) not in self._record.edit_calls:
                text = now[then.call_id].text if then.call_id in now else ""
                if difference := _difference(then.text, text):
                    raise _Diverged(f"{tools.get(then.call_id, 'a tool')} answered {difference}")

    def _prove_workspace(self, then: Files) -> None:
        if (now := self._files()) is None:
            raise _Diverged("the workspace could not be read, so nothing shows that it is the record's")
        for path in sorted(then.keys() | now.keys()):
            if (path in then) != (path in now) or not self._is_same(then[path], now[path]):
                raise _Diverged(f"{path} is not as in the record")

    def _is_same(self, then: Version | None, now: Version | None) -> bool:
        if then is None or now is None or then.blob == now.blob or then.mode != now.mode:
            return then == now
        blobs = self._record.source.blob(then.blob), self._folder.blob(now.blob)
        old, new = (blob.decode(errors="surrogateescape") for blob in blobs)
        return steady(self._record.move(old)) == steady(new)


def _last_words(turns: list[Turn]) -> str:
    return "\n".join(message.text for turn in turns[-1:] for message in turn.said.messages)[-2000:]


def _difference(then: str, now: str) -> str | None:
    """Lines may come in any order, as those of a search do."""
    old, new = (Counter(" ".join(line.split()) for line in steady(text).splitlines()) for text in (then, now))
    if old == new:
        return None
    came, lacking = (next(iter(lines), "")[:_QUOTED] for lines in (new - old, old - new))
    return f"{came!r}, where the record has {lacking!r}"
