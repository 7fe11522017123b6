"""What the hidden tests say of a trial step by step, and after which step each one broke. It reads the cache only."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentlab.core.history import Checkpoint, History
from agentlab.core.records import Verdict
from agentlab.core.run_folder import RunFolder
from agentlab.tables.results import Results
from agentlab.tables.schema import Row

NOT_RUN, FLAKY = "not run", "flaky"


@dataclass(frozen=True)
class Break:
    """Tests that passed at `before`, and at no checkpoint from `after` on."""

    before: Checkpoint
    after: Checkpoint
    first: int  # the earliest step that can be to blame
    tests: list[str]

    @property
    def step(self) -> int:
        return self.after.step

    @property
    def when(self) -> str:
        return f"at step {self.step}" if self.first == self.step else f"in steps {self.first} to {self.step}"


class Progress:
    def __init__(self, history: History) -> None:
        self.history, self.points = history, history.checkpoints
        self.runs = [history.verdicts(point) for point in self.points]
        # A masked secret can keep a step's files from fitting the task, which says nothing about its tests.
        self._usable = [[one for one in runs if one.tests or "appl" not in one.reason] for runs in self.runs]
        self.graded = [at for at, runs in enumerate(self._usable) if runs]

    @property
    def is_shown(self) -> bool:
        """The end alone, which every graded trial has, shows no progress."""
        return bool(self.tests) and {0, len(self.points) - 1} <= set(self.graded) and bool(self.points[1:])

    @cached_property
    def tests(self) -> list[str]:
        """A file that fails to load is reported in the place of its tests, and is not one more of them."""
        verdicts = [self._usable[at][0] for at in reversed(self.graded)]
        if not verdicts:
            return []
        fullest = max(verdicts, key=lambda one: (len(one.tests), len(_passed(one))))
        names = [test.name for test in fullest.tests] + [name for one in verdicts for name in _passed(one)]
        counted = set(_passed(verdicts[0]) if verdicts[0].resolved else names)
        return [name for name in dict.fromkeys(names) if name in counted]

    @cached_property
    def statuses(self) -> dict[int, dict[str, str]]:
        """By the place of each graded checkpoint, and by test."""
        found: dict[int, dict[str, str]] = {}
        for at in self.graded:
            first, *others = ({test.name: test.status for test in one.tests} for one in self._usable[at])
            found[at] = {
                name: FLAKY
                if len({run.get(name) == "passed" for run in (first, *others)}) > 1
                else first.get(name, NOT_RUN)
                for name in self.tests
            }
        return found

    def ever(self, status: str) -> set[str]:
        return {name for found in self.statuses.values() for name in found if found[name] == status}

    @cached_property
    def breaks(self) -> list[Break]:
        """In order. A test that gave two results on the same files blames no step."""
        found: list[Break] = []
        spared = self.ever(FLAKY)
        for before, after in reversed(list(zip(self.graded, self.graded[1:], strict=False))):
            spared |= {name for name, status in self.statuses[after].items() if status == "passed"}
            broke = [
                name for name, was in self.statuses[before].items() if was == "passed" and name not in spared
            ]
            if broke and self.is_shown:
                first = min(point.first for point in self.points[before + 1 : after + 1])
                found.insert(0, Break(self.points[before], self.points[after], first, broke))
        return found

    @cached_property
    def fates(self) -> dict[str, str]:
        """What became of each test that does not surely pass in the end."""
        whole = len(self.graded) == len(self.points) and self.points[-1].files is not None
        never = "never passed" if whole else "passed at no graded step"
        flaky, passed = self.ever(FLAKY), self.ever("passed")
        fates = {name: f"broke {one.when}" for one in self.breaks for name in one.tests}
        fates |= {name: never for name in self.tests if name not in passed}
        return fates | {name: FLAKY for name in self.tests if name in flaky}

    def ungraded(self) -> list[Checkpoint]:
        return [point for point, runs in zip(self.points, self.runs, strict=True) if not runs]

    def unconfirmed(self) -> list[Checkpoint]:
        """Both sides of a break are graded twice, so that a flaky test seldom gets an innocent step blamed."""
        sides = [side for one in self.breaks for side in (one.before, one.after)]
        graded = zip(self.points, self.runs, strict=True)
        return [point for point, runs in graded if point in sides and len(runs) < 2]

    def rows(self) -> Iterator[Row]:
        broke = {(one.step, name) for one in self.breaks for name in one.tests}
        for at, point in enumerate(self.points):
            files = tuple(self.history.changes(point))
            for name in self.tests:
                yield {
                    **{"step": point.step, "first_step": point.first, "files": files, "test": name},
                    "status": self.statuses.get(at, {}).get(name),
                    "broke": (point.step, name) in broke if at in self.statuses else None,
                    "fate": self.fates.get(name, "passes") if self.is_shown or not self.points[1:] else None,
                    "note": self.history.note or None,
                }


def progress_of(results: Results, trial: Mapping[Any, Any]) -> Progress | None:
    """None unless the results are one run folder's."""
    if results.manifest is None:
        return None
    run, task = RunFolder(results.path), trial["task"]
    folder = run.trial(trial["arm"], task, int(trial["attempt"]))
    return Progress(History(run, folder, results.manifest.tasks[task]))


def _passed(verdict: Verdict) -> list[str]:
    return [test.name for test in verdict.tests if test.status == "passed"]
