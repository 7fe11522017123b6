"""Run trials on dask.distributed. Workers share no disk with us, and no key is ever sent to them."""

import io
import math
import shutil
import tarfile
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, get_client

import agentlab
from agentlab import sandbox
from agentlab.config.arm import load_arm
from agentlab.config.experiment import Experiment
from agentlab.core.errors import InfraError, UserError
from agentlab.core.git import STORE
from agentlab.core.project import Project
from agentlab.core.records import Manifest
from agentlab.core.run_folder import RunFolder, Spend
from agentlab.gateway.policy import Stop
from agentlab.runner.arm import prepare, shared_path
from agentlab.runner.mixing import changed_parts
from agentlab.runner.plan import Plan, Trial
from agentlab.runner.run import Run
from agentlab.runner.trial import run_trial
from agentlab.sandbox import janitor
from agentlab.tasks.kinds import load_copy

WATCH_S = 0.5
ORPHANED_S = 20  # with no heartbeat for this long, nobody is left to keep a result
_runs: dict[str, Run] = {}
_lock = threading.Lock()
CONNECT_S = 20
BEAT_S = 0.25
STOP_GRACE_S = 5


@dataclass(frozen=True)
class Order:
    """All that a worker needs of a run."""

    run_id: str
    experiment: Experiment
    manifest: Manifest
    sandbox: str
    files: bytes  # arms/<name>/, tasks/<id>/, and the shared config in shared/


class Cluster:
    def __init__(self, run: Run, address: str) -> None:
        self._run = run
        self._spend = Spend(run.plan.folder.path, run.limits.max_cost)
        self._client = _connect(address)
        self.threads = sum(self._client.nthreads().values())
        run_id = uuid.uuid4().hex
        self._board, self._books = Board(self._client, run_id), Books(self._client, run.plan.folder, run_id)
        self._booking = threading.Lock()
        self._beat()
        # As a task, not scattered data, so that it survives the loss of every worker.
        self._order = self._client.submit(_same, _order(run, run_id), key=f"order-{run_id}")
        self._closing = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._heart.start()

    def run_trial(self, trial: Trial) -> Stop:
        """If its worker dies, the scheduler starts the trial again on another."""
        place = trial.folder(self._run.plan.folder)
        which = place.arm, place.task, place.attempt
        future = self._client.submit(run_remotely, self._order, *which, pure=False)
        try:
            if not self._wait(future):
                return Stop("interrupted", "the run was stopped")
            result: tuple[Stop, bytes] = future.result()
        except KilledWorker:
            return Stop("infra_error", "every worker that took it died")
        finally:
            future.release()
        stop, packed = result
        draft = place.path.with_name(f".{place.attempt}.incoming")
        shutil.rmtree(draft, ignore_errors=True)
        unpack(packed, draft)
        place.adopt(draft)
        with suppress(OSError):  # the next beat meets the same fault, and stops the run
            self._book()  # or more trials would be handed out on a budget that is spent
        return stop

    def close(self) -> None:
        self._closing.set()
        self._heart.join()
        try:
            if self._client.status == "running":
                self._beat()
        finally:
            self._client.close()

    def _wait(self, future: Any) -> bool:
        done, give_up_at = threading.Event(), math.inf
        future.add_done_callback(lambda _: done.set())
        while not done.wait(BEAT_S):
            if self._run.stopping.is_set():
                give_up_at = min(give_up_at, time.monotonic() + STOP_GRACE_S)
            if time.monotonic() > give_up_at:
                return False
        if future.cancelled():
            raise InfraError("the Dask scheduler was lost. Finished trials are kept: start it and run again.")
        return True

    def _keep_beating(self) -> None:
        try:
            while not self._closing.wait(BEAT_S):
                self._beat()
        except Exception:  # without the scheduler, or the disk, spending would go unrecorded
            self._run.stopping.set()

    def _beat(self) -> None:
        self._book()
        self._board.post(["stopping"], self._run.stopping.is_set())
        self._board.post(["heartbeat"], time.time())

    def _book(self) -> None:
        """Book the workers' spending in the run folder, and tell them what other calls have left of the budget."""
        with self._booking:
            total = self._books.update()
            self._board.post(["allowance"], self._spend.max_cost - (self._spend.spent - total))


def _connect(address: str) -> Any:
    """A Client, most of whose methods have no types."""
    try:
        client: Any = Client(address, timeout=CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UserError(
            f"no Dask scheduler answers at {address} ({error}). Start one: `dask scheduler`."
        ) from None
    try:
        client.wait_for_workers(1, timeout=CONNECT_S)
    except TimeoutError:
        client.close()
        raise UserError(f"the Dask scheduler has no worker. Start one: `dask worker {address}`.") from None
    return client


def _order(run: Run, run_id: str) -> Order:
    plan = run.plan
    arms = {f"arms/{arm.name}": arm.setup.arm.folder for arm in plan.arms}
    tasks = {f"tasks/{task.id}": plan.folder.task_copy(task.id) for task in plan.tasks}
    tasks |= {f"tasks/{STORE}": store} if (store := plan.folder.task_copy(STORE)).exists() else {}
    shared = {f"shared/{path.name}": path.resolve()} if (path := shared_path(plan.experiment)) else {}
    files = pack(arms | tasks | shared)
    return Order(run_id, plan.experiment, plan.folder.manifest(), plan.sandbox.name, files)


def _same(order: Order) -> Order:
    return order


def run_remotely(order: Order, arm: str, task: str, attempt: int) -> tuple[Stop, bytes]:
    with _lock:
        if order.run_id not in _runs:
            _runs[order.run_id] = _open_run(order)
        run = _runs[order.run_id]
    arms, tasks = {one.name: one for one in run.plan.arms}, {one.id: one for one in run.plan.tasks}
    trial = Trial(arms[arm], tasks[task], attempt)
    stop = run_trial(run, trial)
    folder = trial.folder(run.plan.folder).path
    packed = pack({".": folder})
    shutil.rmtree(folder)
    return stop, packed


def _open_run(order: Order) -> Run:
    if order.manifest.agentlab_version != agentlab.__version__:
        raise UserError(
            f"a worker has agentlab {agentlab.__version__}. Install {order.manifest.agentlab_version} there."
        )
    scratch = Path(tempfile.mkdtemp(dir=janitor.scratch_root()))
    unpack(order.files, scratch)
    run = Run(_plan(order, scratch))
    run.spend = board = Board(get_client(), order.run_id)
    threading.Thread(target=_watch, args=(order.run_id, run, board, scratch), daemon=True).start()
    return run


def _plan(order: Order, scratch: Path) -> Plan:
    """Keys come from the worker's own environment and .env."""
    shared = next(map(str, scratch.glob("shared/*")), None)
    experiment = replace(order.experiment, project=Project.find())
    experiment = experiment.changed(out=str(scratch / "run"), shared_config=shared)
    try:
        arms = [prepare(load_arm(path), experiment) for path in (scratch / "arms").iterdir()]
        kind = sandbox.choose(order.sandbox)
    except UserError as error:
        raise UserError(f"on a worker: {error}") from None
    arms = [arm.priced_on(order.manifest.price_day) for arm in arms]
    if changed := list(changed_parts(order.manifest.arms, {each.name: each.entry() for each in arms})):
        raise UserError(
            f"on a worker, {changed[0]}. Give every machine the same agentlab, addresses and programs."
        )
    if differing := [each.name for each in arms if each.entry() != order.manifest.arms[each.name]]:
        raise UserError(f"on a worker, arm {differing[0]} is not the same. Install the same agentlab there.")
    tasks = [load_copy(task) for task in (scratch / "tasks").iterdir() if task.name != STORE]
    return Plan(experiment, arms, tasks, kind)


def _watch(run_id: str, run: Run, board: "Board", scratch: Path) -> None:
    """Stop this run's trials when told to, or when whoever started it is gone."""
    beat, heard_at = None, time.monotonic()
    try:
        while time.monotonic() - heard_at < ORPHANED_S:
            notes = board.read()
            if notes.get("stopping"):
                run.stopping.set()
            if notes["heartbeat"] != beat:
                beat, heard_at = notes["heartbeat"], time.monotonic()
            time.sleep(WATCH_S)
    finally:
        run.stopping.set()
        time.sleep(ORPHANED_S)  # for stopped trials to be recorded
        del _runs[run_id]
        run.close()
        janitor.remove(scratch)


class Board:
    """Notes on the scheduler. They outlive the workers and whoever started them, so what any spent still counts.

    To a worker it is the budget, which it asks before each request, so only requests in flight can overshoot.
    """

    def __init__(self, client: Client, run_id: str) -> None:
        self._client: Any = client
        self._key = ["agentlab", run_id]
        self._name, self._own, self._lock = uuid.uuid4().hex, 0.0, threading.Lock()  # for what it adds itself

    def post(self, path: list[str], value: float | bool) -> None:
        self._client.set_metadata([*self._key, *path], value)

    def read(self) -> dict[str, Any]:
        notes: dict[str, Any] = self._client.get_metadata(self._key, {})
        return notes

    @property
    def spent(self) -> float:
        """By all the workers of its call."""
        return float(sum(self.read().get("spent", {}).values()))

    @property
    def exhausted(self) -> bool:
        notes = self.read()
        return bool(sum(notes.get("spent", {}).values()) >= notes["allowance"])

    def add(self, cost: float) -> None:
        with self._lock:
            self._own += cost
            self.post(["spent", self._name], self._own)


class Books:
    """Enters in the run folder what workers post: for this call, and for earlier ones that did not live to do it.

    An entry's id is `dask:<call>:<the call's total so far>`.
    """

    def __init__(self, client: Client, run: RunFolder, run_id: str) -> None:
        self._client, self._run, self._run_id = client, run, run_id
        self._spend = Spend(run.path)
        # Before anything is spent, so that a later call knows to ask.
        self._spend.enter(f"dask:{run_id}:0", 0)
        self._booked = self._totals()

    def update(self) -> float:
        """Returns what this call's workers have spent."""
        posted = {call: round(Board(self._client, call).spent, 10) for call in self._booked}
        if any(total > self._booked[call] for call, total in posted.items()):
            with self._run.lock():  # an earlier call may be alive, and booking too
                self._booked = self._totals()
                for call, total in posted.items():
                    if total > self._booked[call]:
                        self._spend.enter(f"dask:{call}:{total:.10f}", total - self._booked[call])
                        self._booked[call] = total
        return posted[self._run_id]

    def _totals(self) -> dict[str, float]:
        entries = (name.split(":") for name in self._spend.entries if name.count(":") == 2)
        totals: dict[str, float] = {}
        for _, call, total in entries:
            totals[call] = max(totals.get(call, 0), float(total or 0))
        return totals


def pack(folders: Mapping[str, Path]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, folder in folders.items():
            archive.add(folder, name)
    return buffer.getvalue()


def unpack(packed: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder, filter="tar")
