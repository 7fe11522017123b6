"""What a log format must provide, and what formats share: the loop, the endings and subagents."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from agentlab.core.calls import new_call
from agentlab.core.trajectory import OVERFLOW, Ending, Json, Step, ToolCall, Trajectory, Usage
from agentlab.logs import values
from agentlab.logs.source import REPEATED, SKIPPED, Problems

# What reading an event raises when it lacks a field, or holds another type there.
MALFORMED = (KeyError, TypeError, AttributeError, IndexError, ValueError)
NEW_SESSION = "changes of session within the file, all counted as one trial"
COUNTS = frozenset({"steps", "tool_calls", "edit_calls", "edit_errors"})  # the columns that need the steps
UNCOUNTED = "requests whose usage is not in the log, so totals are lower bounds"
_LIMIT = re.compile(
    rf"{OVERFLOW.pattern}|context.?(overflow|window|length|size|limit)|OutputLength|output token maximum"
    r"|max.?(turns|budget|steps)",
    re.I,
)
_INTERRUPTED = re.compile(r"abort|(?<!to )interrupt|cancel", re.I)
# Its advice, such as to shorten the prompt, can read like a full context.
_THROTTLED = re.compile(r"rate.?limit|too many requests|(?<![\w,.])429(?![\w,]|\.\d)(?! tokens)", re.I)
_PROVIDER = re.compile(
    r"api.?(\w+)?(error|key)|provider|auth(?!ors?\b)|(status|http|code):? [45]\d\d|usage limit|limit reached"
    r"|hit your limit|quota|credit|billing|overloaded|high demand|stream disconnected|ECONN|timed out|litellm\."
    r"|(internal.?)?server.?error|service.?unavailable|bad.?gateway|connection.?(error|refused|reset|closed|aborted)"
    r"|(BadRequest|PermissionDenied|\bNotFound)Error|throttl|docker daemon|cannot connect",
    re.I,
)

_Handlers = Mapping[Any, Callable[[Json], object]]


@dataclass
class Reader(ABC):
    """Reads one log into `run`. Each format is a subclass, whose fields are what it must remember meanwhile."""

    format: ClassVar[str]
    agent: ClassVar[str | None] = None
    # Of a format with one JSON object a line: the types of event that show it, with the keys that they have.
    marks: ClassVar[dict[str, str]] = {}
    midway: ClassVar[str] = ""  # those of the types that no whole log begins with
    problems: Problems
    error: str | None = None  # the last, if nothing was answered after it

    def __post_init__(self) -> None:
        self.run = Trajectory(self.format, agent=self.agent)
        self.steps = self.run.steps
        self.calls: dict[str, ToolCall] = {}

    @classmethod
    def recognises(cls, event: Json) -> bool:
        """Asked about each of the first few events. A format without `marks` is asked about the whole document."""
        for kinds, keys in cls.marks.items():
            if event.get("type") in kinds.split():
                paths = (key.split(".") for key in keys.split())
                return all(last in values.mapping(event, *outer) for *outer, last in paths)
        return False

    @classmethod
    def is_midway(cls, event: Json) -> bool:
        """Asked about the first event that was recognised."""
        return event.get("type") in cls.midway.split()

    @abstractmethod
    def read(self, log: Any) -> Trajectory:
        """From the events, or the document."""

    def dispatch(
        self, events: Iterable[Json], handlers: _Handlers, ignored: str = "", key: str = "type"
    ) -> None:
        """Give each event to the handler of its type. One that cannot be read costs a warning.

        So does one whose type has no handler, unless that is among the words of `ignored`.
        """
        harmless = frozenset(ignored.split())
        for event in events:
            try:
                if handler := handlers.get(kind := event.get(key)):
                    handler(event)
                elif kind not in harmless:
                    self.problems[f"unknown events of type {str(kind)[:40]!r} skipped"] += 1
            except MALFORMED:
                self.problems[SKIPPED] += 1

    def once_each(self, events: Iterable[Json], identify: Callable[[Json], Hashable]) -> Iterator[Json]:
        """A log that was teed twice, or resumed, repeats its events. One without an identity is always kept."""
        seen = set()
        for event in events:
            if (identity := identify(event)) and identity in seen:
                self.problems[REPEATED] += 1
            else:
                seen.add(identity)
                yield event

    def learn(self, **facts: object) -> None:
        """Set texts of the run, such as its model. The first that the log states holds."""
        for name, value in facts.items():
            if getattr(self.run, name) is None:
                setattr(self.run, name, values.name(value))

    def call(self, call_id: object, tool: str, arguments: object) -> ToolCall:
        call = self.calls[str(call_id)] = new_call(call_id, tool, values.arguments(arguments))
        return call

    def answered(self, call_id: str) -> ToolCall | None:
        if call_id not in self.calls:
            self.problems["tool results without a call skipped"] += 1
        return self.calls.get(call_id)

    def lacks(self, problem: str, count: int) -> None:
        """Of usage that is missing."""
        if count:
            self.problems[problem], self.run.complete = count, False

    def end(self, status: Ending | None, at: object = None, *, reached_model: bool = False) -> Trajectory:
        """An error overrules `status`. With neither, it stays unknown: a timeout and Ctrl-C leave the same log."""
        run = self.run
        if at is not None:
            run.wall_s = values.span(run.started_at, values.seconds(at))
        if self.error is not None:
            run.reason = self.error[:300]
            run.status = cause_of(self.error[:2000]) or blame(run, self.error, reached_model=reached_model)
        elif status:
            run.status = status
        else:
            run.complete, run.reason = False, "the log ends before the run does"
        return run


def extend(step: Step, *, text: object = "", reasoning: object = "") -> None:
    """Add a paragraph to what the model said, or thought."""
    if text and (more := values.text(text)):
        step.text = f"{step.text}\n\n{more}" if step.text else more
    if reasoning and (more := values.text(reasoning)):
        step.reasoning = f"{step.reasoning}\n\n{more}" if step.reasoning else more


def is_empty(step: Step) -> bool:
    return not (step.text or step.reasoning or step.calls)


def cause_of(error: str) -> Ending | None:
    """The status of a run whose last word was this error. None if the words do not tell."""
    if _THROTTLED.search(error):
        return "infra_error"
    if _LIMIT.search(error):
        return "limit"
    if _PROVIDER.search(error):
        return "infra_error"
    return "interrupted" if _INTERRUPTED.search(error) else None


def blame(run: Trajectory, error: str, *, reached_model: bool) -> Ending:
    """The status of a run that ended for an unknown cause."""
    if not (reached_model or run.steps):
        return "infra_error"
    name = error.partition(":")[0][:60]
    run.warnings.append(f"runs that ended with {name!r}, taken as the agent's fault (1)")
    return "agent_error"


def add_up(trajectory: Trajectory) -> None:
    """For a log whose totals are those of its steps."""
    steps = trajectory.steps
    trajectory.usage = Usage.sum(step.usage for step in steps)
    trajectory.cost_usd = values.total_price(step.cost_usd for step in steps)
    trajectory.complete &= all(step.usage.total_tokens is not None for step in steps)


def adopt(parent: Trajectory, children: list[Trajectory], *, may_be_counted: bool) -> None:
    """Add subagents' steps, tokens and cost to the run that started them.

    Some writers of ATIF count subagents in the parent's totals, which then exceed its steps by as much.
    """
    output = sum(child.usage.output_tokens or 0 for child in children)
    counted = may_be_counted and 0 < output <= output_beyond_steps(parent)
    for child in children:
        for step in child.steps:
            step.purpose = "subagent" if step.purpose == "main" else step.purpose
        start = child.started_at
        later = (n for n, step in enumerate(parent.steps) if start and (step.started_at or 0) > start)
        place = next(later, len(parent.steps))
        parent.steps[place:place] = child.steps
        if not counted:
            add_totals(parent, child)


def output_beyond_steps(trajectory: Trajectory) -> int:
    in_steps = sum(step.usage.output_tokens or 0 for step in trajectory.steps)
    return (trajectory.usage.output_tokens or 0) - in_steps


def add_totals(whole: Trajectory, part: Trajectory) -> None:
    whole.usage = Usage.sum([whole.usage, part.usage])
    whole.cost_usd = values.total_price([whole.cost_usd, part.cost_usd])
    whole.complete &= part.complete
    if whole.prompt_tokens and part.prompt_tokens:
        whole.prompt_tokens += part.prompt_tokens
