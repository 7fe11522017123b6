"""What all the trials of one call share: installed programs, images, language servers, connections and the budget."""

import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from agentlab.core.errors import InfraError, Stopped, UserError
from agentlab.core.project import starter
from agentlab.core.run_folder import Spend
from agentlab.gateway.ledger import Spending
from agentlab.gateway.upstream import HttpUpstream
from agentlab.runner import language_servers
from agentlab.runner.arm import PreparedArm
from agentlab.runner.grading import grade_trial, release
from agentlab.runner.plan import Plan, Trial
from agentlab.sandbox import SandboxKind, stoppable
from agentlab.sandbox.protocol import Setup, Source
from agentlab.tasks.kinds import graded_in_trial
from agentlab.tasks.protocol import Task

GRADER_ERRORS = 3


class Run:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.limits = plan.experiment.settings.limits
        self.spend: Spending = Spend(plan.folder.path, self.limits.max_cost)
        self.stopping = threading.Event()
        self._grader_errors = 0
        missing = plan.missing()
        self.first_task = missing[0].task if missing else plan.tasks[0]  # its image is needed first anyway
        self._left = Counter(trial.task.start.image for trial in missing)  # trials, by image
        self._counting = threading.Lock()
        tasks = list({trial.task.id: trial.task for trial in missing}.values())
        language_servers.ensure(languages_to_serve(plan.arms, plan.tasks))
        self._pull_ahead(tasks)
        install_agents(plan.arms, plan.sandbox, self.first_task.start.image)
        self.symbols = language_servers.symbol_finder()
        providers = {p.name: p for arm in plan.arms if (p := arm.setup.provider)}
        self.upstreams = {name: HttpUpstream(provider) for name, provider in providers.items()}
        self.keys = [provider.key for provider in providers.values() if provider.key]
        folders = {folder for task in plan.tasks for folder in task.start.secret}
        folders |= {trial.fork.source.path.parents[2] for trial in missing if trial.fork}  # its run
        self.secret = [plan.experiment.project.root, starter(), plan.folder.path, *folders]
        if (repository := plan.experiment.repository) and not repository.is_url:
            self.secret.append(Path(str(repository.repo)))
        if not plan.experiment.settings.scheduler:
            self._install_environments(tasks)

    def _pull_ahead(self, tasks: list[Task]) -> None:
        """All images that will stay on this machine, so that a wrong name costs nothing. Else only the first."""
        one_by_one = self.plan.experiment.removes_images or self.plan.experiment.settings.scheduler
        try:
            for task in tasks[: 1 if one_by_one else None]:
                self.ready_image(task, record=False)
        except InfraError as error:
            raise UserError(f"{error}\nNothing was spent.") from None

    def _install_environments(self, tasks: list[Task]) -> None:
        """Now, so that one that fails costs nothing."""
        for task in tasks:
            if (start := task.start).environment and start.environment.setup:
                where = {name: getattr(start, name) for name in ("environment", "image", "build", "workdir")}
                setup = Setup(start.source, git=False, secret=self.secret, **where)
                try:
                    self.plan.open_sandbox(setup).close()
                except InfraError as error:
                    raise UserError(f"task {task.id}: {error}\nNothing was spent.") from None

    def ready_image(self, task: Task, *, record: bool = True) -> None:
        """Pull or build the task's image and note its id. A tag may move, but a task's trials must share one image."""
        images, run, name = self.plan.sandbox.images, self.plan.folder, task.start.image
        if images is None or name is None:
            return
        found = images.prepare(name, task.start.build, task.start.machine)
        # No two machines build the same id, and a built image's name is its content's.
        if task.start.build or not run.exists():
            return
        with run.lock():
            manifest = run.manifest()
            entry = manifest.tasks.get(task.id)
            if entry is None or entry.hash != task.hash or entry.image_id == found:
                return
            if entry.image_id:
                raise InfraError(
                    f"{name} was {entry.image_id} for this run's earlier trials, and is now {found}. "
                    "Restore that image, or start a new run with `--out NEW_FOLDER`."
                )
            if record:
                entry.image_id = found
                run.write_manifest(manifest)

    def source_of(self, task: Task) -> Source | None:
        """Its starting files, from the run's copy once there is one: the original may be edited during the run."""
        original = task.start.source
        kept = self.plan.folder.task_copy(task.id) / original.name if isinstance(original, Path) else None
        return kept if kept and kept.is_dir() else original

    def after_trial(self, trial: Trial) -> None:
        """Called once for every trial, run or skipped."""
        with self._counting:
            self._left[image := trial.task.start.image] -= 1
            last = self._left[image] == 0
        if image and last and self.plan.experiment.removes_images and not self.stopping.is_set():
            with suppress(Stopped):
                self._grade_and_release(image)
        if verdict := trial.folder(self.plan.folder).verdict():  # some tasks are graded as the run goes
            self._grader_errors = self._grader_errors + 1 if verdict.grade == "grader_error" else 0
            if self._grader_errors >= GRADER_ERRORS:
                raise InfraError(
                    f"the run stopped, since grading failed {GRADER_ERRORS} times in a row: {verdict.reason}\n"
                    "Finished trials are kept. Fix that and run again."
                )

    def _grade_and_release(self, image: str) -> None:
        """Its trials are graded now, or `evaluate` would have to pull it again."""
        for trial in self.plan.trials():
            wanted = trial.task.start.image == image and not graded_in_trial(trial.task)
            if wanted and (folder := trial.folder(self.plan.folder)).is_scored():
                grade_trial(folder, trial.task, stoppable(self.plan.open_sandbox, self.stopping))
        release(self.plan.sandbox, image)

    def close(self) -> None:
        self.symbols.close()


def languages_to_serve(arms: list[PreparedArm], tasks: list[Task]) -> list[str]:
    """Those that need a language server."""
    asked = any("lsp_symbol" in (arm.settings.tools or ()) for arm in arms)
    return sorted({task.about.language for task in tasks}) if asked else []


def install_agents(arms: list[PreparedArm], sandbox: SandboxKind, image: str | None) -> None:
    for arm in arms:
        arm.agent.install(sandbox.platform(image))
