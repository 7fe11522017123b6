"""One trial, from top to bottom: open its sandbox and gateway, run the agent, judge how it ended, and record it."""

import json
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agentlab.agents.protocol import Session
from agentlab.core.errors import DISK_FULL, InfraError, Stopped, explaining_full_disk
from agentlab.core.files import write_atomically
from agentlab.core.records import SCORED, RequestRecord, TrialStatus, Verdict
from agentlab.core.run_folder import EVENTS, LOG, METRICS, PATCH, PROMPT, TRANSCRIPT, TrialFolder
from agentlab.core.secrets import not_from_task, redact, redact_folder
from agentlab.core.trajectory import make_relative
from agentlab.core.transcript import patch_metrics, read_trial, total_billed, trajectory_metrics
from agentlab.edits.errors import EditError
from agentlab.edits.symbols import Symbol, SymbolFinder
from agentlab.gateway.clock import Clock
from agentlab.gateway.policy import Stop
from agentlab.gateway.server import Gateway, Listener
from agentlab.gateway.tools import ToolEndpoint
from agentlab.gateway.upstream import ScriptedUpstream, Upstream
from agentlab.rehearsal.model import Rehearsal
from agentlab.rehearsal.script import Solution
from agentlab.runner.arm import prompt_for
from agentlab.runner.plan import Trial
from agentlab.runner.recording import Record, Recording
from agentlab.runner.run import Run
from agentlab.runner.states import StateKeeper
from agentlab.sandbox import stoppable
from agentlab.sandbox.disk import Share
from agentlab.sandbox.protocol import Endpoint, Exit, Sandbox
from agentlab.tasks import harbor
from agentlab.tasks.command import CommandTask
from agentlab.tasks.kinds import by_patch, graded_in_trial
from agentlab.tasks.protocol import Task

KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)  # as the system reports it, and as a wrapper does
KERNEL_COUNTERS = Path("/proc/vmstat")


def run_trial(run: Run, trial: Trial) -> Stop:
    folder = trial.folder(run.plan.folder)
    folder.begin()
    record, patch = TrialStatus(status="interrupted", started_at=datetime.now(UTC)), None
    try:
        with start(run, trial, folder) as live:
            ended = live.run_agent(run.limits.timeout_s or trial.task.timeout_s)
            patch = live.patch()
            live.states.finish()
            record.wall_s, record.exit_code = round(live.wall_s, 3), ended.code
            record.workspace = live.sandbox.workspace
            stop = live.judge(ended)
            if live.recording and stop.status in SCORED:
                stop = live.recording.shortfall() or stop
            verified = live.verify() if stop.status in SCORED else None
        write_atomically(folder / PATCH, patch)
        if verified:
            _keep_verdict(run, trial, *verified)
    except Stopped:
        stop = Stop("interrupted", "the run was stopped")
    except InfraError as error:
        stop = Stop("infra_error", str(error), fatal=DISK_FULL in str(error))
    stop = _mask_secrets(run, trial, stop, patch or b"")
    record.status, record.reason = stop.status, stop.reason
    _write_summaries(folder, record, patch)
    folder.write_status(record)
    return stop


# Setting up


@contextmanager
def start(
    run: Run, trial: Trial, folder: TrialFolder, stand_in: Upstream | None = None
) -> Iterator["LiveTrial"]:
    """Open a trial's sandbox and gateway. A `stand_in` answers in the model's place, and nothing is charged."""
    arm, clock = trial.arm, Clock()
    if graded_in_trial(trial.task) and (problem := trial.task.problem()):
        raise InfraError(problem)  # a worker has variables of its own
    run.ready_image(trial.task)
    with Listener() as listener, closing(_open_sandbox(run, trial, listener.endpoint)) as sandbox:
        symbols = ReliableSymbols(run.symbols, clock)
        tools = ToolEndpoint(arm.toolbox(symbols), sandbox.files, folder, arm.settings.loose_edits)
        past = Record(trial.fork.source, trial.fork.step, sandbox.workspace) if trial.fork else None
        upstream = stand_in or _model(run, trial, sandbox, past)
        pricer, policy = None if stand_in else arm.pricer, arm.policy(run.limits)
        states = StateKeeper(sandbox, folder)

        def record(request: RequestRecord) -> None:
            folder.add_request(request)
            states.replied(request)

        recording = route = None
        if past and (fork := trial.fork):
            recording = Recording(past, fork.change, folder, states.files, fork.lend(tools, arm, symbols))
            route, policy = recording.route, replace(policy, required_tools=())  # the recording checks them
        gateway = Gateway(
            listener, upstream, policy, run.spend, pricer, record, tools, clock, states.before, route
        )
        yield LiveTrial(run, trial, folder, sandbox, tools, gateway, Share(sandbox), states, recording)


def _open_sandbox(run: Run, trial: Trial, gateway: Endpoint) -> Sandbox:
    arm, start = trial.arm, trial.task.start
    setup = start.setup(
        source=run.source_of(trial.task),
        should_stop=run.stopping.is_set,
        overlay=arm.overlay,
        mounts=arm.agent.install(run.plan.sandbox.platform(start.image)),
        secret=run.secret,
        gateway=None if arm.agent.on_host else gateway,
        network=arm.settings.network,
    )
    return run.plan.open_sandbox(setup)


def _model(run: Run, trial: Trial, sandbox: Sandbox, past: Record | None) -> Upstream:
    """The arm's provider, or else the rehearsal model, which is shown the solution but never the arm."""
    if provider := trial.arm.setup.provider:
        return run.upstreams[provider.name]
    task = trial.task
    try:
        found = {name: sandbox.files.read(name) for name in task.reference_files}
    except EditError as error:
        raise InfraError(f"the solution of {task.id} cannot be rehearsed: {error}") from None
    originals = {name: content for name, content in found.items() if content is not None}
    solution, reference = None, {}
    if graded_in_trial(task):
        solution = Solution(harbor.SOLUTION, task.solution, harbor.solution_variables(task))
    else:
        reference = dict(by_patch(task).solved_files(originals))
    rehearsal = Rehearsal(
        task=task.id,
        attempt=past.source.attempt if past else trial.attempt,
        seed=run.plan.experiment.settings.seed,
        originals=originals,
        reference=reference,
        workspace=sandbox.workspace,
        check_command=_visible_test_command(task),
        solution=solution,
    )
    for recorded in past.replayed if past else ():  # it keeps its own place in its script
        rehearsal.respond(recorded.wire, recorded.body)
    return ScriptedUpstream(rehearsal.respond)


def _visible_test_command(task: Task) -> str | None:
    """The one that the prompt quotes, which the rehearsal model runs as a real one would."""
    if isinstance(task, CommandTask):
        return task.settings.visible_test
    quoted = re.search(r"`((?:python3? -m (?:unittest|pytest)|node --test|npm test)[^`\n]*)`", task.prompt)
    return quoted[1] if quoted else None


@dataclass(frozen=True)
class ReliableSymbols:
    """A server that fails ends the trial. Asking about a file that no server reads stays the model's mistake."""

    finder: SymbolFinder
    clock: Clock  # trials share the servers, and one may be starting

    def symbols(self, path: str, text: str) -> list[Symbol]:
        try:
            with self.clock.paused():
                return self.finder.symbols(path, text)
        except EditError as error:
            if error.__cause__ is None:
                raise
            raise InfraError(error.message) from error


# Running and judging


@dataclass
class LiveTrial:
    """A trial whose sandbox is open."""

    run: Run
    trial: Trial
    folder: TrialFolder
    sandbox: Sandbox
    tools: ToolEndpoint
    gateway: Gateway
    disk: Share
    states: StateKeeper
    recording: Recording | None
    wall_s: float = 0.0

    def run_agent(self, timeout_s: float, work: Callable[[Session], Exit] | None = None) -> Exit:
        """Run the agent, or `work` in its place, to its end. After that the gateway's account is final."""
        prompt, gateway, began = prompt_for(self.trial.task), self.gateway, time.monotonic()
        (self.folder / PROMPT).write_text(prompt, "utf-8")
        timeout_s -= self.recording.model_s if self.recording else 0

        def read_clock() -> None:
            self.wall_s = time.monotonic() - began - gateway.clock.waited_s

        def should_stop() -> bool:
            read_clock()
            if self.wall_s >= timeout_s:
                gateway.call_time()
            over = self.wall_s >= timeout_s or self.disk.watch()
            return over or bool(gateway.stop) or self.run.stopping.is_set()

        session = Session(
            sandbox=self.sandbox,
            prompt=prompt,
            gateway_port=gateway.endpoint.port,
            tools=self.tools,
            token=gateway.token,
            events=self.folder / EVENTS,
            log=self.folder / LOG,
            should_stop=should_stop,
            off_clock=gateway.clock.paused,
        )
        kills, ended = _memory_kills(), Exit(None, "stopped")
        with gateway:
            with self._unless_it_filled_the_disk():
                ended = (work or self.trial.arm.agent.run)(session)
            timed_out = ended.ended == "stopped" and self.wall_s >= timeout_s
            read_clock()
        # A container's own memory limit is part of the experiment; the machine's is not.
        if ended.code in KILLED and not self.run.plan.sandbox.images and _memory_kills() > kills:
            raise InfraError("the machine ran out of memory and killed the agent. Lower `jobs`")
        return Exit(None, "timeout") if timed_out else ended

    def patch(self) -> bytes:
        with self._unless_it_filled_the_disk():
            return self.sandbox.patch()
        return b""

    def judge(self, ended: Exit) -> Stop:
        """The trial's status. Only what the agent sent the model, or did after its reply, counts against its arm."""
        gateway = self.gateway
        how = "timed out" if ended.ended == "timeout" else f"exited with code {ended.code}"
        if self.disk.excess:
            return Stop("limit", f"the agent filled the disk with {self.disk.excess / 2**30:.3g} GiB")
        if ended.ended == "stopped":  # it had no chance to get over a fault or an overflow
            return gateway.stop or Stop("interrupted", "the run was stopped")
        if stop := gateway.outcome():
            return stop
        # A first reply may run past the limit, and then is no step.
        if ended.ended == "timeout" and (gateway.steps or any(each.reply for each in self.folder.requests())):
            return Stop("timeout", "reached the limit timeout_s")
        if gateway.steps == 0:
            return Stop("infra_error", f"the agent {how} before the model's first reply{self._last_words()}")
        if ended.code and not gateway.finished:  # OpenCode exits with 1 even after an error that it got over
            return Stop("agent_error", f"the agent {how}{self._last_words()}")
        return Stop("completed", "")

    def verify(self) -> harbor.Graded | None:
        """The grade of a task whose tests judge this very container. Others are graded later, from the patch."""
        if not graded_in_trial(task := self.trial.task):
            return None
        with self._unless_it_filled_the_disk():
            return harbor.verify(task, self.sandbox, self.run.stopping.is_set)
        reason = "the agent left the verifier no room"
        failed = Verdict(grade="graded", resolved=False, score=0.0, reason=reason, tests_hash=task.tests_hash)
        return failed, b""

    def _last_words(self) -> str:
        """The end of what the agent printed, to follow a sentence about its failure."""
        for path in (self.folder / LOG, self.folder / EVENTS):
            if path.exists() and (size := path.stat().st_size):
                with path.open("rb") as file:
                    file.seek(max(size - 400, 0))
                    return ": " + " ".join(file.read().decode(errors="replace").split())
        return ""

    @contextmanager
    def _unless_it_filled_the_disk(self) -> Iterator[None]:
        """A full disk is the machine's fault, and is raised, unless this agent's files are what fills it."""
        try:
            with explaining_full_disk():
                yield
        except InfraError as error:
            if DISK_FULL not in str(error) or not self.disk.measure():
                raise


def _memory_kills() -> int:
    """How many processes Linux has killed for want of memory since it started; 0 elsewhere."""
    try:
        found = re.search(r"^oom_kill (\d+)$", KERNEL_COUNTERS.read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


# Recording


def _keep_verdict(run: Run, trial: Trial, verdict: Verdict, output: bytes) -> None:
    assert graded_in_trial(trial.task)
    settled = harbor.settle(trial.task, verdict, stoppable(run.plan.open_sandbox, run.stopping))
    trial.folder(run.plan.folder).write_verdict(settled, output)


def _mask_secrets(run: Run, trial: Trial, stop: Stop, patch: bytes) -> Stop:
    """An agent can print its own variables, and .env too if it is not isolated."""
    named = run.plan.experiment.project.task_variables().values()
    secrets = not_from_task([*trial.arm.secrets, *named], patch)
    secrets += () if run.plan.sandbox.isolates else run.keys
    redact_folder(trial.folder(run.plan.folder).path, secrets)
    masked = "a secret was masked in the patch" if redact(patch, secrets) != patch else ""
    reason = "; ".join(filter(None, [stop.reason, masked]))
    return replace(stop, reason=redact(reason, secrets))


def _write_summaries(folder: TrialFolder, record: TrialStatus, patch: bytes | None) -> None:
    """For people and other tools. The tables are built from the raw records instead."""
    requests = folder.requests()
    trajectory = read_trial(folder, requests)
    trajectory.status = None if record.status == "invalid" else record.status
    trajectory.workspace = record.workspace
    make_relative(trajectory)
    (folder / TRANSCRIPT).write_text(json.dumps(trajectory, default=_plain))
    metrics = trajectory_metrics(trajectory) | {"billed_usd": total_billed(requests)} | patch_metrics(patch)
    (folder / METRICS).write_text(json.dumps(metrics, indent=2))


def _plain(part: Any) -> object:
    """A part of a trajectory as JSON, less the whole files that blobs/ already holds."""
    if isinstance(part, set | frozenset):
        return sorted(part)
    names = (field.name for field in fields(part) if field.name not in ("before", "after"))
    return {name: getattr(part, name) for name in names}
