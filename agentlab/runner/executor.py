"""From a plan to finished trials: check, run what is missing in parallel, and stop when going on would be a waste."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec

from filelock import FileLock, Timeout

from agentlab.core.errors import InfraError, Stopped, UserError, explaining_full_disk
from agentlab.core.files import write_atomically
from agentlab.core.progress import Progress, say
from agentlab.core.records import PREFLIGHT, SCORED, read_preflights
from agentlab.core.run_folder import Spend, to_json
from agentlab.gateway.policy import Stop
from agentlab.runner import preflight
from agentlab.runner.early_stopping import EarlyStopping, Judge
from agentlab.runner.manifest import extended_manifest, note_dropped, register
from agentlab.runner.mixing import first_request_changes, judged_by_first_request, refuse_mixing
from agentlab.runner.plan import Plan, Trial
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
    settings, judge = plan.experiment.settings, judge if plan.stops_early else None
    note_dropped(plan)
    missing, spend = plan.missing(), Spend(plan.folder.path, settings.limits.max_cost)
    if missing and not spend.exhausted:
        with explaining_full_disk(), closing(Run(plan)) as run:
            _prepare(run, missing)
            Executor(run, missing, judge).run()
    elif not missing:
        manifest = plan.folder.recorded()
        if (manifest and settings.baseline not in (None, manifest.baseline)) or settings.stop_early is False:
            register(plan)
        if judge and plan.folder.manifest().design:
            EarlyStopping(plan, judge, plan.open_sandbox).catch_up()
    if (left := len(plan.missing())) and spend.exhausted:
        say(
            f"The budget is spent (${spend.spent:.2f}), with {left} trials to go. Raise max_cost and run again."
        )
    elif left:
        say(f"{left} trials are unfinished or unscored. Run again to do only those.")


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
    refuse_mixing(plan.folder, first_request_changes(plan.folder, records))
    arms = read_preflights(plan.folder.path) | records
    for line in preflight.account(arms, plan.experiment.settings.baseline, sorted(records)):
        say(line)
    if not plan.experiment.model.synthetic:
        preflight.prove_gradable(plan, list({trial.task.id: trial.task for trial in missing}.values()))
    preflight.probe_models(run, requests)
    register(plan)
    for name, record in records.items():
        write_atomically(plan.folder.path / PREFLIGHT / f"{name}.json", to_json(record, indent=2))


class Executor:
    def __init__(self, run: Run, trials: list[Trial], judge: Judge | None) -> None:
        self._run, self._total, self._waiting = run, len(trials), iter(trials)  # which the threads share
        self._run_trial: Callable[[Trial], Stop] = partial(run_trial, run)
        opener = stoppable(run.plan.open_sandbox, run.stopping)
        self._early = EarlyStopping(run.plan, judge, opener, trials) if judge else None
        self._invalid: dict[str, str] = {}  # why, by arm
        self._fatal: str | None = None
        self._refused: Counter[str] = Counter()

    def run(self) -> None:
        settings = self._run.plan.experiment.settings
        if self._early:
            self._early.catch_up()
        if settings.scheduler:
            from agentlab.runner.cluster import Cluster

            with closing(Cluster(self._run, settings.scheduler)) as cluster:
                self._run_trial = cluster.run_trial
                self._run_in_threads(settings.jobs or cluster.threads)
        else:
            self._run_in_threads(self._run.plan.jobs)
        for arm, reason in self._invalid.items():
            say(f"Arm {arm} was stopped as invalid: {reason}.")
        if self._fatal:
            raise InfraError(
                f"the run stopped: {self._fatal}\nFinished trials are kept. Fix that and run again."
            )

    def _run_in_threads(self, jobs: int) -> None:
        """On any exception, Ctrl-C included, the running trials are ended and recorded before it is raised."""
        with closing(Progress("Running", self._total)) as progress, ThreadPoolExecutor(jobs) as pool:
            try:
                for worker in [pool.submit(self._work, progress) for _ in range(jobs)]:
                    worker.result()
            finally:
                self._run.stopping.set()

    def _work(self, progress: Progress) -> None:
        run, invalid = self._run, self._invalid
        try:
            while not (run.stopping.is_set() or run.spend.exhausted) and (trial := next(self._waiting, None)):
                if trial.arm.name not in invalid and (not self._early or self._early.wants(trial, invalid)):
                    self._run_unless_taken(trial, progress)
                else:
                    progress.skip()
                run.after_trial(trial)
        except BaseException:
            run.stopping.set()
            raise

    def _run_unless_taken(self, trial: Trial, progress: Progress) -> None:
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
                self._early.after(trial, self._invalid)
            note = self._early.intervals
        notable = stop is not None and stop.status not in SCORED
        progress.advance(f"{folder}: {event}", self._run.spend.spent, notable=notable, note=note)

    def _heed(self, trial: Trial, stop: Stop) -> None:
        name = trial.arm.name
        if stop.status == "invalid" and not trial.fork:  # one that diverges says nothing of the others
            self._invalid[name] = stop.reason
        if stop.status in SCORED:
            self._refused[name] = 0
        # A few trials that are refused every time must not bar the way to the rest in each later call.
        elif stop.recurring and not trial.folder(self._run.plan.folder).earlier_tries():
            self._refused[name] += 1
        if stop.fatal or (stop.recurring and self._refused[name] >= MOST_IN_A_ROW):
            self._fatal = stop.reason
            self._run.stopping.set()
