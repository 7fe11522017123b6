"""Measure each arm's CLI apart from any model: start-up time, peak memory and install size."""

import os
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import psutil

from agentlab.config.experiment import load_experiment
from agentlab.config.settings import REHEARSAL, Wire
from agentlab.core.errors import InfraError, UserError
from agentlab.core.files import write_atomically
from agentlab.core.parameters import Names, as_count, as_text
from agentlab.core.run_folder import TrialFolder
from agentlab.gateway.upstream import ScriptedUpstream
from agentlab.runner import preflight
from agentlab.runner.arm import PreparedArm
from agentlab.runner.plan import Plan, Trial, make_plan
from agentlab.runner.run import Run
from agentlab.runner.trial import start
from agentlab.sandbox import janitor
from agentlab.sandbox.bubblewrap import OURS
from agentlab.sandbox.protocol import Command, Exit, Sandbox

if TYPE_CHECKING:
    import pandas as pd

INTERVAL_S = 0.05
TASK = "practical-one-file-bug"
REPEATS = 5
MB = 10**6


def runtime(
    experiment: str | Path | None = None,
    *,
    arms: Names = None,
    repeats: int | None = None,
    sandbox: str | None = None,
    out: str | Path | None = None,
) -> "pd.DataFrame":
    """A row per arm and repeat, of a session in which a stand-in for the model answers at once. It is free.

    The experiment, by default `agents`, only supplies the arms. They take turns, after a round to warm up.
    `out` names a CSV file for the rows.
    """
    import pandas as pd

    rounds = as_count("repeats", repeats) or REPEATS
    file = Path(name).expanduser() if (name := as_text(out)) else None
    if file and (file.suffix.lower() != ".csv" or file.is_dir()):
        raise UserError(f"'out' is {file}. Name a file that ends in .csv.")
    with tempfile.TemporaryDirectory(dir=janitor.scratch_root()) as scratch:
        plan = _plan(as_text(experiment) or "agents", arms, sandbox, Path(scratch))
        with closing(Run(plan)) as run:
            installed = {arm.name: _installed(arm, plan) for arm in plan.arms}
            rows = [
                installed[arm.name] | {"repeat": repeat} | _session(run, arm, repeat)
                for repeat in range(rounds + 1)
                for arm in plan.arms
            ]
    measured = pd.DataFrame([row for row in rows if row["repeat"]])
    if file:
        write_atomically(file, measured.to_csv(index=False))
    return measured


def _plan(name: str, arms: Names, sandbox: str | None, out: Path) -> Plan:
    given = {"arms": arms, "sandbox": sandbox, "model": REHEARSAL, "out": out}
    plan = make_plan(load_experiment(name, given).changed(tasks=[TASK], dataset=None))
    if plan.sandbox.images:
        raise UserError("a container's processes cannot be watched. Name the sandbox bubblewrap or local.")
    for arm in plan.arms:
        if arm.agent.on_host:
            raise UserError(
                f"arm {arm.name}: {arm.agent_name} is no CLI, and starts no process. Leave it out."
            )
    return plan


def _installed(arm: PreparedArm, plan: Plan) -> dict[str, Any]:
    folders = arm.agent.install(plan.sandbox.platform()).values()
    return {
        "arm": arm.name,
        "agent": arm.agent_name,
        "agent_version": arm.agent.version,
        "sandbox": plan.sandbox.name,
        "install_mb": disk_bytes(folders) / MB if folders else float("nan"),
    }


def _session(run: Run, arm: PreparedArm, repeat: int) -> dict[str, float]:
    asked: list[float] = []

    def answer(wire: Wire, body: dict[str, Any]) -> tuple[int, str, list[bytes]]:
        asked.append(time.monotonic())
        return preflight.say_done(wire, body)

    folder = TrialFolder(Path(tempfile.mkdtemp(dir=run.plan.folder.path)), arm.name, TASK, repeat)
    with start(run, Trial(arm, run.plan.tasks[0], repeat), folder, ScriptedUpstream(answer)) as live:
        watched = _Watched(live.sandbox)
        live.sandbox = cast(Sandbox, watched)
        stop = live.judge(live.run_agent(preflight.TIMEOUT_S))
    if stop.status != "completed":
        raise InfraError(f"arm {arm.name} could not be measured: {stop.reason}")
    # The command that made the request, and not one that set the agent up or cleared away after it.
    began, memory = next(each for each in reversed(watched.runs) if each[0] < asked[0])
    return {
        "startup_s": asked[0] - began,
        "peak_memory_mb": memory.peak_bytes / MB or float("nan"),
        "processes": memory.processes,
        "load": os.getloadavg()[0] / (os.cpu_count() or 1),
    }


class _Watched:
    """A sandbox that notes when each of its commands began, and what memory it took."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.runs: list[tuple[float, MemoryWatch]] = []

    def run(self, command: Command) -> Exit:
        with MemoryWatch() as memory:
            self.runs.append((time.monotonic(), memory))
            return self._sandbox.run(command)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sandbox, name)


class MemoryWatch:
    """A context manager that samples the processes which this one starts inside it, the sandbox's own aside."""

    def __init__(self) -> None:
        self.peak_bytes = self.processes = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._earlier = set(psutil.Process().children(recursive=True))
        self._seen: set[psutil.Process] = set()  # kept, since an orphan leaves the tree

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(INTERVAL_S):
            self._seen.update(set(psutil.Process().children(recursive=True)) - self._earlier)
            self._seen = {process for process in self._seen if process.is_running()}
            sizes = [size for process in self._seen if (size := _resident_bytes(process))]
            self.peak_bytes = max(self.peak_bytes, sum(sizes))
            self.processes = max(self.processes, len(sizes))


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        argv, parent = process.cmdline(), process.parent()
        if process.name() == "bwrap" or f"{OURS}/forwarder.py" in argv:
            return 0
        # Between fork and exec a child shows all of its parent's memory as its own.
        if parent is None or argv != parent.cmdline():
            return process.memory_info().rss
    return 0


def disk_bytes(folders: Iterable[Path]) -> int:
    """The sizes of their files. One with several names counts once."""
    found = (
        Path(place, name).lstat()
        for folder in folders
        for place, _, names in os.walk(folder)
        for name in names
    )
    return sum({(file.st_dev, file.st_ino): file.st_size for file in found}.values())
