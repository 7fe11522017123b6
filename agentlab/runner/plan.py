"""An experiment, checked and laid out as trials."""

import math
import random
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentlab import sandbox
from agentlab.config.experiment import Experiment, load_experiment
from agentlab.config.settings import REHEARSAL
from agentlab.config.validation import Problems
from agentlab.core.errors import UserError, choices
from agentlab.core.hashing import digest
from agentlab.core.records import Design, Forks, StopReason
from agentlab.core.run_folder import RunFolder, TrialFolder
from agentlab.runner.arm import PreparedArm, prepare, shared_path
from agentlab.runner.overlays import check_overlays
from agentlab.runner.recording import Fork
from agentlab.runner.selection import load_tasks
from agentlab.sandbox import SandboxKind, jobs_that_fit, opener, resources_from, toolchain
from agentlab.sandbox.protocol import Opener, Resources
from agentlab.tasks.kinds import has_solution, require_gradable
from agentlab.tasks.protocol import Task


@dataclass(frozen=True, slots=True)
class Trial:
    arm: PreparedArm
    task: Task
    attempt: int
    fork: Fork | None = None

    def folder(self, run: RunFolder) -> TrialFolder:
        return run.trial(self.arm.name, self.task.id, self.attempt)


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    arms: list[PreparedArm]
    tasks: list[Task]
    sandbox: SandboxKind
    notes: list[str] = field(default_factory=list)  # about the selection of tasks
    lacking: list[str] = field(default_factory=list)  # selected ids that the data set does not have
    dropped: set[str] = field(default_factory=set)  # this and the next are a TaskSet's
    mining: dict[str, Any] | None = None
    forks: Forks | None = None
    _scored: set[TrialFolder] = field(default_factory=set)  # these stay so, and are read only once

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.experiment.out)

    @property
    def jobs(self) -> int:
        return self.experiment.settings.jobs or jobs_that_fit(self.sandbox, self.resources)

    @cached_property
    def resources(self) -> Resources:
        return resources_from(self.experiment.settings.resources.model_dump(), self.sandbox)

    @property
    def open_sandbox(self) -> Opener:
        return opener(self.sandbox, self.resources, self.folder.path.name)

    @property
    def baseline(self) -> str | None:
        return self.experiment.settings.baseline or (self.arms[0].name if len(self.arms) > 1 else None)

    @cached_property
    def _recorded(self) -> Design:
        """As it was when this call began."""
        return (self.folder.manifest().design if self.folder.exists() else None) or Design()

    @property
    def stops_early(self) -> bool:
        """As the run does, unless this call says otherwise. One arm or one wave alone cannot be judged."""
        settings, names = self.experiment.settings, [arm.name for arm in self.arms]
        asked = self._recorded.stop_early if settings.stop_early is None else settings.stop_early
        return asked and len(names) > 1 and self.baseline in names and settings.wave is None

    def standing_stops(self, design: Design) -> dict[str, StopReason]:
        """Another arm or more attempts raise the bar, so a verdict that was sure is judged again."""
        settings, names = self.experiment.settings, {arm.name for arm in self.arms}
        judging = self.stops_early and bool(design.stopped)
        if settings.stop_early is False or (judging and settings.attempts > design.plans[-1].attempts):
            return {name: why for name, why in design.stopped.items() if name not in names}
        if judging and names - design.judged.keys() - {self.baseline}:
            return {name: why for name, why in design.stopped.items() if name not in names or why != "sure"}
        return design.stopped

    def stopped_arms(self, design: Design) -> set[str]:
        """The baseline stops with the last of the others: those of this call, or with none, those of the run."""
        stopped = set(self.standing_stops(design))
        if not stopped or self.experiment.settings.stop_early is False:
            return stopped
        manifest = self.folder.manifest()
        baseline = {str(manifest.baseline)}
        others = {arm.name for arm in self.arms} - baseline or manifest.arms.keys() - baseline
        return stopped | baseline if others <= stopped else stopped

    def task_order(self) -> list[str]:
        """Those that the run has, as it has them, and then the new ones in a seeded order."""
        had = self._recorded.plans[-1].tasks if self._recorded.plans else []
        place = {task: number for number, task in enumerate(had)}
        drawn = in_seeded_order((task.id for task in self.tasks), self.experiment.settings.seed)
        return sorted(drawn, key=lambda task: place.get(task, len(had)))

    def trials(self) -> list[Trial]:
        """In a seeded order, so that no arm has the provider's better hours.

        They go by image, then wave, then task; or task by task, where the run may stop early.
        """
        settings = self.experiment.settings
        shuffler = random.Random(settings.seed)
        if self.stops_early:
            tasks = {task.id: task for task in self.tasks}
            return [
                Trial(arm, tasks[name], attempt)
                for name in self.task_order()
                for attempt in range(1, settings.attempts + 1)
                for arm in shuffler.sample(self.arms, len(self.arms))
            ]
        by_image: dict[str | None, list[Task]] = {}
        for task in self.tasks:
            by_image.setdefault(task.start.image, []).append(task)
        trials = [
            Trial(arm, task, attempt)
            for alike in random.Random(settings.seed).sample(list(by_image.values()), len(by_image))
            for attempt in range(1, settings.attempts + 1)
            for task in shuffler.sample(alike, len(alike))
            for arm in shuffler.sample(self.arms, len(self.arms))
        ]
        return [trial for trial in trials if settings.wave in (None, trial.attempt)]

    def missing(self) -> list[Trial]:
        run = self.folder
        stopped = self.stopped_arms((run.manifest().design if run.exists() else None) or Design())
        wanted = {trial.folder(run): trial for trial in self.trials() if trial.arm.name not in stopped}
        self._scored.update(folder for folder in wanted.keys() - self._scored if folder.is_scored())
        return [trial for folder, trial in wanted.items() if folder not in self._scored]


def in_seeded_order(tasks: Iterable[str], seed: int) -> list[str]:
    """No task's place among the others depends on which those are."""
    return sorted(tasks, key=lambda task: digest("order", seed, task))


def make_plan(experiment: Experiment, *, dry_run: bool = False) -> Plan:
    """Raises one UserError that lists everything wrong."""
    problems = Problems()
    with problems.collect():
        arms = prepare_arms(experiment)
        for arm in arms:
            require_price(arm, experiment)
    if experiment.repository:  # mining takes too long to wait for
        problems.raise_all()
    tasks: list[Task] = []
    with problems.collect():
        found = load_tasks(experiment, may_spend=not dry_run)
        tasks = found.tasks
        if experiment.model.synthetic and (idle := [task.id for task in tasks if not has_solution(task)]):
            raise UserError(
                f"the solution of {idle[0]} changes nothing, so there is nothing to rehearse. Add one."
            )
        require_gradable(tasks)
    with problems.collect():
        kind = choose_sandbox(experiment.settings.sandbox, tasks, isolated=not experiment.model.synthetic)
        needy = [task.id for task in tasks if task.about.language == "javascript"]
        if needy and kind.images is None and "node" not in toolchain.programs():
            raise UserError(f"task {needy[0]} needs node, which is not on PATH. Install Node.js 20 or newer.")
    problems.raise_all()
    notes = [*found.notes, *check_overlays(arms, tasks)]
    return Plan(experiment, arms, tasks, kind, notes, found.lacking, found.dropped, found.mining)


def prepare_arms(experiment: Experiment) -> list[PreparedArm]:
    problems, arms = Problems(), []
    shared_path(experiment)  # a fault in it is told once, not for each arm
    for name in experiment.arms:
        with problems.collect():
            arms.append(prepare(experiment.arm(name), experiment))
    problems.raise_all()
    names = [arm.name for arm in arms]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"two arms are named {twice[0]!r}, and would share their results. Rename one.")
    _require_profile(experiment, arms)
    return arms


def choose_sandbox(name: str | None, tasks: Collection[Task], *, isolated: bool = False) -> SandboxKind:
    """Tasks that live in images need a sandbox that runs images, and a set-up runs other people's code."""
    if not any(task.start.image for task in tasks):
        installs = any(task.start.environment and task.start.environment.setup for task in tasks)
        return sandbox.choose(name, isolated=isolated or installs)
    able = [kind.name for kind in sandbox.SANDBOXES.values() if kind.images]
    if name in sandbox.SANDBOXES and name not in able:
        raise UserError(f"these tasks live in images, which sandbox {name!r} cannot run. Use {able[0]}.")
    return sandbox.choose(name or able[0])


def _require_profile(experiment: Experiment, arms: list[PreparedArm]) -> None:
    """The file's own profile is meant for the file's arms, which separate calls may run one at a time."""
    if not (profile := experiment.settings.profile) or any(arm.setup.profile == profile for arm in arms):
        return
    saved = load_experiment(experiment.source, {"agent": experiment.settings.agent, "model": REHEARSAL})
    if saved.settings.profile == profile and set(saved.arms) - set(experiment.arms):
        prepare_arms(saved)
        return
    defined = {name for arm in arms for name in arm.agent.profiles(arm.setup.config_files())}
    names = ", ".join(arm.name for arm in arms)
    advice = choices(profile, defined) if defined else "Define it in an arm's config, or leave `profile` out."
    raise UserError(f"no arm defines the agent {profile!r} (looked in {names}). {advice}")


def require_price(arm: PreparedArm, experiment: Experiment) -> None:
    limits, model, pricer = experiment.settings.limits, arm.setup.model, arm.pricer
    unpriced = [name for name in arm.models if pricer.for_model(name) is None] if pricer else [model.id]
    if unpriced and (math.isfinite(limits.max_cost) or limits.trial_cost):
        name = f"{model.provider}/{unpriced[0]}"
        raise UserError(
            f"no price is known for {name}, so a cost limit could not be kept. In {experiment.source} add\n"
            f'  [models."{name}"]\n'
            "  prices = { input = 0.3, output = 1.2 }  # its real dollars per million tokens\n"
            "or run without a limit: --max-cost inf."
        )
