"""Grade trials as they end, look at the results after each task of the run's order, and drop the arms that are done.

A look counts only the first tasks of the order, once all their trials have ended. So neither slow trials, nor how
many run at once, nor an interruption changes where an arm stops. Trials past that point are kept, but not counted.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from agentlab.core.progress import say
from agentlab.core.records import Design, StopReason
from agentlab.core.run_folder import RunFolder
from agentlab.runner.grading import grade_trial
from agentlab.runner.plan import Plan, Trial
from agentlab.sandbox.protocol import Opener
from agentlab.tasks.kinds import graded_in_trial


@dataclass(frozen=True)
class Look:
    """What the statistics say of one arm."""

    interval: str
    stop: StopReason | None


Judge = Callable[[RunFolder], Mapping[str, Look]]


class EarlyStopping:
    def __init__(self, plan: Plan, judge: Judge, open_sandbox: Opener, queued: Iterable[Trial] = ()) -> None:
        self._plan, self._judge, self._open_sandbox = plan, judge, open_sandbox
        self._queued = {_key(trial) for trial in queued}  # a failure that will be tried again has not ended
        self._lock = threading.Lock()
        self._tasks = {task.id: task for task in plan.tasks}
        self._design = plan.folder.manifest().design or Design()
        self._looked = False
        self.intervals = ""

    def wants(self, trial: Trial, invalid: Collection[str]) -> bool:
        """Only while its arm has another to be compared with."""
        going = {arm.name for arm in self._plan.arms} - {*self._design.stopped, *invalid}
        return len(going) > 1 and {trial.arm.name, self._plan.baseline} <= going

    def after(self, trial: Trial, invalid: Collection[str]) -> None:
        self._has_result(trial)
        self._queued.discard(_key(trial))
        self.catch_up(invalid)

    def catch_up(self, invalid: Collection[str] = ()) -> None:
        """Take every look that the ended trials allow, in turn."""
        with self._lock:
            if not self._looked:  # the last call may have been killed in the middle of one, or graded nothing
                judged = set(self._design.plans[-1].tasks[: max(self._design.judged.values(), default=0)])
                for trial in self._plan.trials():
                    if trial.task.id in judged:
                        self._has_result(trial)
                self._look({}, invalid)
            while counts := self._next_counts(invalid):
                self._look(counts, invalid)

    def _going(self, design: Design, invalid: Collection[str]) -> dict[str, int]:
        """The arms of this call that have looks ahead of them, and how many each has had."""
        names = {arm.name for arm in self._plan.arms} - {*design.stopped, *invalid}
        tasks = len(design.plans[-1].tasks)
        return {name: count for name, count in design.judged.items() if name in names and count < tasks}

    def _next_counts(self, invalid: Collection[str]) -> dict[str, int]:
        """The arms that are furthest behind move on together, once their next task and the baseline's have ended."""
        order, arms = self._design.plans[-1].tasks, {arm.name: arm for arm in self._plan.arms}
        if not (going := self._going(self._design, invalid)):
            return {}
        count = min(going.values())
        names = [name for name in going if going[name] == count]
        if task := self._tasks.get(order[count]):  # else it was dropped, or is not part of this call
            trials = [
                Trial(arms[name], task, attempt)
                for name in (str(self._plan.baseline), *names)
                for attempt in range(1, self._plan.experiment.settings.attempts + 1)
            ]
            if any(_key(trial) in self._queued or not self._has_result(trial) for trial in trials):
                return {}
        return dict.fromkeys(names, count + 1)

    def _has_result(self, trial: Trial) -> bool:
        """Grades it if need be. A fault of the machine or the provider is a result too: the task goes unpaired."""
        folder = trial.folder(self._plan.folder)
        if not folder.has_ended():
            return False
        if folder.is_scored() and not graded_in_trial(trial.task) and folder.verdict() is None:
            grade_trial(folder, trial.task, self._open_sandbox)
        return True

    def _look(self, counts: Mapping[str, int], invalid: Collection[str]) -> None:
        folder = self._plan.folder
        with folder.lock():
            manifest = folder.manifest()
            design = manifest.design
            assert design is not None
            for name, count in counts.items():
                if name not in design.stopped:  # another process may be ahead
                    design.judged[name] = max(design.judged.get(name, 0), count)
            folder.write_manifest(manifest)
            looks = self._judge(folder) if any(design.judged.values()) else {}
            for name, look in sorted(looks.items(), key=lambda pair: design.judged.get(pair[0], 0)):
                going, judged = self._going(design, invalid), design.judged.get(name, 0)
                # An arm waits for one that joined later, whose verdict bears on its own.
                if name not in going or not 0 < judged == min(going.values()):
                    continue
                if look.stop == "sure" or (look.stop and judged > _tasks_of_earlier_plans(design)):
                    design.stopped[name] = look.stop
                    why = "its verdict is sure" if look.stop == "sure" else "a verdict is out of reach"
                    say(f"Stopped {name} after {judged} tasks, since {why}: {look.interval}.")
                    folder.write_manifest(manifest)
        self._design, self._looked = design, True
        self.intervals = "; ".join(f"{name} {look.interval}" for name, look in looks.items())


def _tasks_of_earlier_plans(design: Design) -> int:
    """Up to there a look knows only of an earlier plan, so it cannot say that the extension is hopeless."""
    same = [entry for entry in design.plans[:-1] if entry.attempts == design.plans[-1].attempts]
    return len(same[-1].tasks) if same else 0


def _key(trial: Trial) -> tuple[str, str, int]:
    return trial.arm.name, trial.task.id, trial.attempt
