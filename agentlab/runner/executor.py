"""From a plan to finished trials: check, run what is missing in parallel, and stop when going on would be a waste."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from queue import Empty, SimpleQueue

from filelock import FileLock, Timeout

from agentlab.core.errors import InfraError, Stopped, UserError, explaining_full_disk
from agentlab.core.progress import Progress, say
from agentlab.core.records import SCORED, read_preflights
from agentlab.core.run_folder import Spend
from agentlab.gateway.policy import Stop
from agentlab.runner import preflight
from agentlab.runner.early_stopping import EarlyStopping, Judge
from agentlab.runner.manifest import (
    extended_manifest,
    judged_by_first_request,
    note_dropped,
    refuse_other_requests,
    register,
)
from agentlab.runner.plan import Plan, Trial
from agentlab.runner.preflight import account
from agentlab.runner.run import Run
from agentlab.runner.trial import run_trial
from agentlab.sandbox import stoppable

MOST_IN_A_ROW = 3  # trials of one arm that the provider refuses


def vet(plan: Plan) -> None:
    """Refuse a plan that does not fit its run folder or its executor. It writes nothing."""
    extended_manifest(plan)
    settings = plan.experiment.settings
    if settings.executor == "dask" and not settings.scheduler:
        raise UserError(
            "executor dask needs a scheduler's address, such as `--scheduler tcp://127.0.0.1:8786`."
        )
    if settings.scheduler and settings.executor == "threads":
        raise UserError("'scheduler' is for the executor dask. Remove one of the two.")
    if settings.scheduler and find_spec("distributed") is None:
        raise UserError("executor dask needs Dask. Run: pip install 'dask[distributed]'")


def carry_out(plan: Plan, judge: Judge | None = None) -> None:
    """A run that may stop early needs a `judge`."""
    note_dropped(plan)
    missing = plan.missing()
    if missing and not _spend(plan).exhausted:
        with explaining_full_disk(), closing(Run(plan)) as run:
            _prepare(run, missing)
            _execute(run, missing, judge if plan.stops_early else None)
    elif not missing:
        if _baseline_changed(plan) or plan.experiment.settings.stop_early is False:
            register(plan)
        if judge and plan.stops_early and plan.folder.manifest().design:
            EarlyStopping(plan, judge, plan.open_sandbox).catch_up()
    _say_what_is_left(plan)


def _baseline_changed(plan: Plan) -> bool:
    return plan.folder.exists() and plan.experiment.settings.baseline not in (
        None,
        plan.folder.manifest().baseline,
    )


def _prepare(run: Run, missing: list[Trial]) -> None:
    plan = run.plan
    if plan.forks:  # a replay shows all that a preflight would, and as freely
        if not plan.experiment.model.synthetic:
            preflight.prove_gradable(plan, plan.tasks)
        register(plan)
        return
    needed = {trial.arm.name for trial in missing} | judged_by_first_request(plan.folder)
    say("Preflight: starting each arm's agent to see what it offers the model ...")
    requests = preflight.first_requests(run, [arm for arm in plan.arms if arm.name in needed])
    for request in requests:
        say(f"  {request.arm.name}: {', '.join(request.conversation.tool_names)}")
    records = {request.arm.name: request.record for request in requests}
    refuse_other_requests(plan.folder, records)
    arms = read_preflights(plan.folder.path) | records
    for line in account(arms, plan.experiment.settings.baseline, sorted(records)):
        say(line)
    if not plan.experiment.model.synthetic:
        preflight.prove_gradable(plan, list({trial.task.id: trial.task for trial in missing}.values()))
    preflight.probe_models(run, requests)
    register(plan)
    for request in requests:
        request.save(plan.folder.path)


def _execute(run: Run, missing: list[Trial], judge: Judge | None) -> None:
    early = None
    if judge:
        early = EarlyStopping(run.plan, judge, stoppable(run.plan.open_sandbox, run.stopping), missing)
        early.catch_up()
    with _workers(run) as (run_one, jobs):
        executor = Executor(run, missing, run_one, early)
        executor.run(jobs)
    for arm, reason in executor.invalid_arms.items():
        say(f"Arm {arm} was stopped as invalid: {reason}.")
    if executor.fatal:
        raise InfraError(
            f"the run stopped: {executor.fatal}\nFinished trials are kept. Fix that and run again."
        )


@contextmanager
def _workers(run: Run) -> Iterator[tuple[Callable[[Trial], Stop], int]]:
    """How to run one trial, and how many to run at once."""
    settings = run.plan.experiment.settings
    if settings.scheduler:
        from agentlab.runner.cluster import Cluster

        with closing(Cluster(run, settings.scheduler)) as cluster:
            yield cluster.run_trial, settings.jobs or cluster.threads
    else:
        yield partial(run_trial, run), run.plan.jobs


class Executor:
    def __init__(
        self,
        run: Run,
        trials: list[Trial],
        run_trial: Callable[[Trial], Stop],
        early: EarlyStopping | None = None,
    ) -> None:
        self._run, self._run_trial, self._early = run, run_trial, early
        self._queue: SimpleQueue[Trial] = SimpleQueue()
        for trial in trials:
            self._queue.put(trial)
        self._progress = Progress("Running", len(trials))
        self.invalid_arms: dict[str, str] = {}
        self.fatal: str | None = None
        self._refused: Counter[str] = Counter()

    def run(self, jobs: int) -> None:
        """On any exception, Ctrl-C included, the running trials are ended and recorded before it is raised."""
        with closing(self._progress), ThreadPoolExecutor(jobs) as pool:
            try:
                for worker in [pool.submit(self._work) for _ in range(jobs)]:
                    worker.result()
            finally:
                self._run.stopping.set()

    def _work(self) -> None:
        try:
            while trial := self._next():
                invalid = self.invalid_arms
                if trial.arm.name not in invalid and (not self._early or self._early.wants(trial, invalid)):
                    self._run_unless_taken(trial)
                else:
                    self._progress.skip()
                self._run.after_trial(trial)
        except BaseException:
            self._run.stopping.set()
            raise

    def _next(self) -> Trial | None:
        if self._run.stopping.is_set() or self._run.spend.exhausted:
            return None
        try:
            return self._queue.get_nowait()
        except Empty:
            return None

    def _run_unless_taken(self, trial: Trial) -> None:
        """Another process may be filling the same run. The system frees its locks if it dies."""
        folder = trial.folder(self._run.plan.folder)
        folder.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder.path.with_name(f".{trial.attempt}.lock"), blocking=False):
                stop = None if folder.is_scored() else self._run_trial(trial)
        except Timeout:
            stop = None
        event, note = "left to another process", ""
        if stop:
            self._heed(trial, stop)
            event = ", ".join(filter(None, [stop.status, stop.reason]))
        if self._early:
            with suppress(Stopped):
                self._early.after(trial, self.invalid_arms)
            note = self._early.intervals
        notable = stop is not None and stop.status not in SCORED
        self._progress.advance(f"{folder}: {event}", self._run.spend.spent, notable=notable, note=note)

    def _heed(self, trial: Trial, stop: Stop) -> None:
        name = trial.arm.name
        if stop.status == "invalid" and not trial.fork:  # one that diverges says nothing of the others
            self.invalid_arms[name] = stop.reason
        if stop.status in SCORED:
            self._refused[name] = 0
        # A few trials that are refused every time must not bar the way to the rest in each later call.
        elif stop.recurring and not trial.folder(self._run.plan.folder).earlier_tries():
            self._refused[name] += 1
        if stop.fatal or (stop.recurring and self._refused[name] >= MOST_IN_A_ROW):
            self.fatal = stop.reason
            self._run.stopping.set()


def _say_what_is_left(plan: Plan) -> None:
    if not (left := len(plan.missing())):
        return
    if (spend := _spend(plan)).exhausted:
        say(
            f"The budget is spent (${spend.spent:.2f}), with {left} trials to go. Raise max_cost and run again."
        )
    else:
        say(f"{left} trials are unfinished or unscored. Run again to do only those.")


def _spend(plan: Plan) -> Spend:
    return Spend(plan.folder.path, plan.experiment.settings.limits.max_cost)
