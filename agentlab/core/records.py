"""The records in a run folder. These classes are the stored format: add fields only with defaults."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from agentlab.core.trajectory import Purpose, Usage

FORMAT_VERSION = 1
PREFLIGHT = "preflight"  # the folder of <arm>.json
NON_EXACT = "non_exact"  # the one event to fork at that is no pattern
CONTROL = "control"  # the arm of the forks that change nothing
Status = Literal["completed", "timeout", "limit", "agent_error", "infra_error", "interrupted", "invalid"]
StopReason = Literal["sure", "hopeless"]
SCORED: frozenset[Status] = frozenset({"completed", "timeout", "limit", "agent_error"})
FAILING = ("failed", "error")  # statuses of a test; a skipped one neither passes nor fails


class ArmEntry(BaseModel):
    hash: str
    description: str = ""
    agent: str
    agent_version: str
    model: str
    tools: list[str] | None = None  # None: the agent's own
    network: bool = False
    # Of its agent's config, the shared one included, and of its [workspace]. None: it has neither.
    config_hash: str | None = None
    profile: str | None = None
    # Hashes of what it takes from outside its own files, by name. None: they were not recorded.
    parts: dict[str, str] | None = None


class TaskEntry(BaseModel):
    hash: str  # of all that the agent sees
    tests_hash: str  # of all that grading uses
    title: str = ""
    difficulty: str | None = None
    category: str | None = None
    language: str | None = None
    repo: str | None = None
    statement: str | None = None  # what a mined task's prompt was made from
    network: bool | None = None  # True: the task gives the agent the network in every arm
    reference_files: list[str] = []  # the files that the reference solution changes
    source: str | None = None  # an instance's data set, at its revision
    image: str | None = None
    image_id: str | None = None  # what that name stood for when the task's first trial began


class PlanEntry(BaseModel):
    tasks: list[str]  # those of earlier plans too, in the order in which a run that may stop early takes them
    attempts: int
    planned_tasks: int | None = None  # the most that it may grow to
    sequential: bool = False  # its results were, or may be, looked at on the way


class Design(BaseModel):
    """What the verdicts must allow for."""

    metric: str = "resolved"  # the primary one
    margin: float | None = None
    plans: list[PlanEntry] = []  # the first, then one for each extension made after results could be seen
    stop_early: bool = False
    judged: dict[str, int] = {}  # by arm, how many tasks of the order its verdict counts
    stopped: dict[str, StopReason] = {}


class ForkPoint(BaseModel):
    """A recorded trial, and the last of its steps that its forks replay."""

    task: str
    attempt: int
    step: int
    requests_hash: str  # tells it from another trial that has taken its place
    replayed_tokens: int | None = None  # what the trial used up to there
    replayed_cost_usd: float | None = None
    rest_cost_usd: float | None = None  # and from there on


class Forks(BaseModel):
    """What the trials of a run of forks go on from."""

    run: str  # its folder's name
    arm: str
    at: str | None = None  # the event; None: a step was named
    points: list[ForkPoint]
    trials: dict[str, int] = {}  # by task, how many were searched for the event
    events: dict[str, int] = {}  # and how many had it, whether or not they could be forked
    changes: dict[str, str] = {}  # by arm, in words

    @property
    def where(self) -> str:
        first = self.points[0]
        event = "non-exact edit" if self.at == NON_EXACT else (self.at or "").replace("_", " ")
        if len(self.points) > 1:
            return (
                f"the first {event} in {len(self.points)} of {sum(self.trials.values())} trials of {self.arm}"
            )
        step = f"step {first.step} of {self.arm}/{first.task}/{first.attempt}"
        return f"{step} (its first {event})" if event else step

    def attempts(self, task: str, wave: int) -> dict[int, ForkPoint]:
        """A wave forks each of a task's trials once, so more waves leave the earlier numbers as they are."""
        points = [point for point in self.points if point.task == task]
        return dict(enumerate(points, (wave - 1) * len(points) + 1))


class Manifest(BaseModel):
    """experiment.json"""

    format_version: int = FORMAT_VERSION
    agentlab_version: str
    experiment: str
    model: str
    synthetic: bool
    baseline: str | None = None
    attempts: int
    price_day: date | None = None  # `cost_usd` is at the prices that were listed for this day
    settings: dict[str, Any]
    arms: dict[str, ArmEntry]
    tasks: dict[str, TaskEntry]
    dropped: list[str] = []  # tasks that a person dropped after they ran, whose trials do not count
    design: Design | None = None  # None: it was not recorded
    forks: Forks | None = None


def is_unfinished(manifest: Manifest, ended: Mapping[str, int]) -> bool:
    """Whether the arms that have begun, with so many trials ended each, lack more than a tenth of theirs."""
    wave = manifest.forks.points if manifest.forks else manifest.tasks.keys() - set(manifest.dropped)
    planned = len(wave) * manifest.attempts
    counts = [count for count in ended.values() if count]
    return sum(counts) < 0.9 * planned * len(counts)


class TrialStatus(BaseModel):
    """status.json"""

    status: Status
    reason: str = ""
    started_at: datetime
    wall_s: float | None = None  # the agent's running time, less its waits for the provider and for us
    exit_code: int | None = None
    workspace: str | None = None  # the workspace's path as the agent saw it
    files: dict[str, str] | None = None  # sha256 of each raw record as the trial left it; None: not taken


class RequestedCall(BaseModel):
    call_id: str
    tool: str
    arguments: dict[str, Any]  # {"input": text} for free-form or unparsable arguments


class ToolResult(BaseModel):
    call_id: str
    text: str
    is_error: bool | None = None  # only some wire formats say


class Reply(BaseModel):
    text: str = ""
    reasoning: str = ""
    calls: list[RequestedCall] = []
    finish: str | None = None


class RequestRecord(BaseModel):
    """A line of requests.jsonl.gz: one model request, as the gateway saw it."""

    index: int
    started_at: float
    duration_s: float
    wire: str
    purpose: Purpose
    model: str | None
    tools: list[str]
    body: dict[str, Any]  # only what is new since an earlier request
    results: list[ToolResult] = []  # tool results that no earlier request carried
    http_status: int | None = None
    error: str | None = None
    waited_s: float = 0.0  # spent backing off
    abandoned: bool = False  # cut off while the provider had it, so it may be billed
    served_model: str | None = None
    reply: Reply | None = None  # None when the model sent nothing
    usage: Usage = Usage()
    cost_usd: float | None = None  # on the run's price list
    billed_usd: float | None = None  # at the prices of its hour, or as the provider reported
    replayed: bool = False  # a fork got this reply from the record, for no tokens

    @property
    def billed(self) -> float | None:
        """A record from before the two were told apart has what was billed as its cost."""
        return self.cost_usd if self.billed_usd is None else self.billed_usd


class FileRecord(BaseModel):
    path: str
    before: str | None = None  # sha256, the name of a file in blobs/; None where there was no file
    after: str | None = None
    matcher: str | None = None
    broke_syntax: bool | None = None  # judged at the time, so that it is the same on any machine


class EditRecord(BaseModel):
    """A line of edits.jsonl: one call of a file-changing tool, ours or the agent's own."""

    call_id: str
    tool: str
    native: bool = False
    hidden: bool = False  # the arm hides this tool, and the model reached it all the same
    arguments: dict[str, Any]
    ok: bool | None  # None when the trial ended during the call
    error: str | None = None
    message: str = ""
    files: list[FileRecord] = []


class Version(BaseModel, frozen=True):
    """One file at one time."""

    mode: int  # as git has it
    blob: str  # sha256, the name of a file in blobs/


Files = dict[str, Version | None]  # by path; None where there is no file


class State(BaseModel):
    requests: list[int]  # those whose replies can have made this change; several if agents worked at once
    before: int | None = None  # the request that was held while it was taken. None: the agent had ended
    files: Files  # those that were written since the last state


class States(BaseModel):
    """states.json: the workspace after each step that changed it, as far as a patch would hold it."""

    originals: Files = {}  # each of those files as the agent found it
    states: list[State] = []
    problem: str | None = None  # why the later ones are missing
    lost_from: int | None = None  # the first request whose effects are missing; None: those after the last

    def at(self, request: int | None = None) -> Files:
        """The files that differed from the start when that request went to the model, or else at the end."""
        files: Files = {}
        for state in self.states:
            if request is None or (state.before is not None and state.before <= request):
                files |= state.files
        return {path: version for path, version in files.items() if version != self.originals.get(path)}


class HiddenTestResult(BaseModel):
    name: str
    status: Literal["passed", "failed", "error", "skipped"]
    file: str | None = None
    message: str = ""


class Verdict(BaseModel):
    """eval/verdict.json"""

    grade: Literal["graded", "grader_error"]
    resolved: bool | None = None
    score: float | None = None
    reason: str = ""
    flags: list[str] = []
    tests: list[HiddenTestResult] = []
    tests_hash: str | None = None
    score_rule: int = 1  # 1: the share of all tests that pass; 2: of those that the fix must turn
    network: bool = False  # whether the tests were given the network
    patch_hash: str | None = None  # sha256 of the patch that was graded
    output_hash: str | None = None  # and of test_output.txt


class Preflight(BaseModel):
    """What an arm's model was first told, and what its agent loaded or dropped."""

    wire: str
    system: str
    tools: dict[str, dict[str, Any]]
    mentions_of_hidden_tools: dict[str, list[str]] = {}
    messages: list[str] = []  # some agents put their instructions and skills here
    skills: list[str] = []
    prompt_chars: int = 0  # the system prompt and the messages, less the task's own words
    tool_chars: int = 0  # names, descriptions and schemas
    fingerprint: str | None = None  # of the request, less what varies from one sandbox to the next
    config_hash: str | None = None
    loaded: dict[str, list[str]] = {}  # from the arm's config, by kind
    dropped: list[str] = []
    from_workspace: list[str] = []  # the first task's instruction files and skills that reached the model


def read_preflights(run: Path) -> dict[str, Preflight]:
    """By arm. A damaged file is left out, since no result depends on it."""
    found = {}
    for path in sorted((run / PREFLIGHT).glob("*.json")):
        try:
            found[path.stem] = Preflight.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            continue
    return found


def doubts(arms: Mapping[str, Preflight]) -> Iterator[str]:
    """Signs that an arm is not what its folder describes."""
    for name, arm in arms.items():
        yield from (f"In {name}, {clause}." for clause in arm.dropped)
    for (name, arm), (other_name, other) in combinations(arms.items(), 2):
        if arm.config_hash != other.config_hash and arm.fingerprint and arm.fingerprint == other.fingerprint:
            yield (
                f"{name} and {other_name} send the same first request although their configs differ. "
                "Unless the difference acts later, as a hook does, they are one treatment."
            )
