"""A task as a folder: task.json, prompt.md, repo/, hidden/ and solution/. The plain kind needs nothing installed."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from agentlab.config.settings import Count, Positive, Table
from agentlab.config.validation import check_name, validate
from agentlab.core.diffs import touched
from agentlab.core.errors import UserError
from agentlab.core.files import read_text
from agentlab.core.git import PatchRejected, apply_patch
from agentlab.core.hashing import digest, files_under, folder_digests
from agentlab.core.records import Verdict
from agentlab.sandbox.protocol import Opener, Source, Start
from agentlab.sandbox.tree import clear
from agentlab.sandbox.workspace import copy_files, diff_trees, lay_over, original, working_copy
from agentlab.tasks import drivers
from agentlab.tasks.machinery import (
    HIDDEN,
    PYTEST_DISTRIBUTIONS,
    PYTEST_SHARES,
    mention_flags,
    shadowed_module,
)
from agentlab.tasks.paths import configures_tests
from agentlab.tasks.protocol import About, Graded
from agentlab.tasks.verdicts import grader, not_applied, passed_names, tally

_untouched: dict[tuple[str, str], set[str]] = {}  # the tests that pass with no patch, by the task's hashes


class CommonSettings(Table):
    title: str
    timeout_s: Positive = 600  # for the agent
    test_timeout_s: Positive = 60
    delete: list[str] = []  # files that the solution removes
    difficulty: str | None = None
    category: str | None = None


class FolderSettings(CommonSettings):
    """task.json"""

    runner: Literal["python", "node"]
    tests: Count  # how many hidden tests there are
    may_change: Annotated[list[str], Field(min_length=1)] | None = None  # files or folders; None: any


@dataclass(frozen=True)
class TaskOnDisk(ABC):
    """What a plain task and a command task share."""

    schema: ClassVar[type[CommonSettings]]

    id: str
    folder: Path
    settings: CommonSettings
    statement: str  # prompt.md

    @classmethod
    def load(cls, folder: Path, table: dict[str, Any]) -> Self:
        settings = validate(cls.schema, table, file := folder / "task.json")
        task = cls(check_name(folder.name, "task"), folder, settings, read_prompt(folder))
        if task.source == task.repo and not task.repo.is_dir():
            raise UserError(f"{task.repo} is missing. Put the starting files there.")
        if fault := next(task._faults(file), None):
            raise UserError(fault)
        return task

    @abstractmethod
    def _faults(self, file: Path) -> Iterator[str]: ...

    @property
    def timeout_s(self) -> float:
        return self.settings.timeout_s

    @property
    def repo(self) -> Path:
        return self.folder / "repo"

    @property
    def hidden(self) -> Path:
        return self.folder / "hidden"

    @property
    def solution(self) -> Path:
        return self.folder / "solution"

    @property
    def source(self) -> Source:
        return self.repo

    @property
    @abstractmethod
    def reference(self) -> dict[str, bytes | None]:
        """The files that the solution changes, by path; None deletes one."""

    @property
    def reference_files(self) -> list[str]:
        return sorted(self.reference)

    def solved_files(self, originals: Mapping[str, bytes]) -> Mapping[str, bytes | None]:
        return self.reference

    def solution_patch(self) -> bytes:
        with original(self.source) as base, working_copy(self.source) as solved:
            lay_over(solved, self.solution, self.settings.delete)
            return diff_trees(base, solved)

    def problem(self) -> str | None:
        return None

    def save(self, folder: Path) -> None:
        if isinstance(self.source, Path):
            (folder / "repo").mkdir(parents=True, exist_ok=True)  # it may be empty
        for name in files_under(self.folder):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.folder / name, folder / name, follow_symlinks=False)


@dataclass(frozen=True)
class FolderTask(TaskOnDisk):
    schema = FolderSettings
    settings: FolderSettings

    def _faults(self, file: Path) -> Iterator[str]:
        if not self.test_files:
            yield f"{self.hidden} holds no {self._driver.test_pattern}. Put the hidden tests there."
        for name in sorted(set(self.settings.delete) - set(files_under(self.repo))):
            yield f"{file}: 'delete' names {name!r}, which is not a file in repo/. Correct the path."
        for name in self._out_of_scope(self.reference):
            yield f"{file}: the solution changes {name!r}. Add it to 'may_change'."

    @property
    def prompt(self) -> str:
        if (allowed := self.settings.may_change) is None:
            return self.statement
        return f"{self.statement}\n\nChange only these files: {', '.join(f'`{name}`' for name in allowed)}."

    @property
    def start(self) -> Start:
        return Start(source=self.repo, secret=(self.folder,))

    @property
    def about(self) -> About:
        labels = self.settings.model_dump(include={"title", "tests", "difficulty", "category"})
        return About(language=self._driver.language, **labels)

    @cached_property
    def test_files(self) -> list[str]:
        pattern = self._driver.test_pattern
        return [name for name in files_under(self.hidden) if fnmatch(PurePosixPath(name).name, pattern)]

    @cached_property
    def reference(self) -> dict[str, bytes | None]:
        changed: dict[str, bytes | None] = dict.fromkeys(self.settings.delete)
        for name in files_under(self.solution):
            content, before = (self.solution / name).read_bytes(), self.repo / name
            if not before.is_file() or before.read_bytes() != content:
                changed[name] = content
        return changed

    @cached_property
    def hash(self) -> str:
        return digest(self.prompt, self.settings.timeout_s, folder_digests(self.repo))

    @cached_property
    def tests_hash(self) -> str:
        settings = self.settings
        return digest(settings.runner, settings.tests, settings.test_timeout_s, folder_digests(self.hidden))

    @grader
    def grade(self, patch: bytes, open_sandbox: Opener) -> Graded:
        try:
            results, flags = self._test(patch, open_sandbox)
        except PatchRejected as error:
            return (verdict := not_applied(error)), _summary(verdict)
        if results.flags:
            # A task may hand a test's own file to the code, or have tests that replace an assertion.
            innocent = self._test(self.solution_patch(), open_sandbox)[0].flags - {"forged_results"}
            if results.flags <= innocent:
                results, flags = self._test(patch, open_sandbox, guard=False)
        before = passed = passed_names(results.tests)
        total = max(len(results.tests), self.settings.tests)
        if patch.strip():  # only a partial score depends on what passed without it
            before = self._passing_untouched(open_sandbox) if 0 < len(passed) < total else set()
        verdict = tally(results.tests, passed, before, total, results.problem)
        verdict.flags = sorted({*flags, *results.flags})
        return verdict, results.output + _summary(verdict)

    def _passing_untouched(self, open_sandbox: Opener) -> set[str]:
        if (key := (self.hash, self.tests_hash)) not in _untouched:
            _untouched[key] = passed_names(self._test(b"", open_sandbox, guard=False)[0].tests)
        return _untouched[key]

    def _test(
        self, patch: bytes, open_sandbox: Opener, *, guard: bool = True
    ) -> tuple[drivers.Results, list[str]]:
        """The results, and the patch's flags. With `guard`, the driver watches the code under test."""
        settings = self.settings
        with_pytest = settings.runner == "python" and drivers.needs_pytest(self.hidden, self.test_files)
        job = {"guard": guard, "roots": self._roots, "own_modules": self._own_modules}
        job["replaced"] = sorted(set(PYTEST_DISTRIBUTIONS).intersection(self._own_modules) - {"pytest"})
        with working_copy(self.repo) as patched:
            flags = self._flags(patch, {*apply_patch(patched, patch), *touched(patch)}, patched)
            copy_files(self.hidden, clear(patched, HIDDEN))
            mounts = {"pytest": drivers.pytest_folder()} if with_pytest else {}
            with closing(open_sandbox(self.start.setup(source=patched, git=False, mounts=mounts))) as sandbox:
                results = drivers.run(self._driver, sandbox, self.test_files, job, settings.test_timeout_s)
        return results, flags

    def _flags(self, patch: bytes, names: Collection[str], patched: Path) -> list[str]:
        """One `kind:path` for each suspect file, unless the reference solution changes it too."""
        kinds = {name: self._flag_for(name, patched) for name in names if name not in self.reference}
        return [
            *(f"{kind}:{name}" for name, kind in kinds.items() if kind),
            *(f"out_of_scope:{name}" for name in self._out_of_scope(names)),
            *mention_flags(patch, [HIDDEN], self.reference.values()),
        ]

    def _flag_for(self, name: str, patched: Path) -> str | None:
        path = PurePosixPath(name)
        if path.parts[0] == HIDDEN:
            return "hidden_path"
        if self.settings.runner != "python":
            return None
        if configures_tests(name):
            return "test_config"
        if path.name in PYTEST_SHARES and _pytest_lines(patched / name) != _pytest_lines(self.repo / name):
            return "test_config"
        module = shadowed_module(name)
        return "shadows_module" if module and module not in self._own_modules else None

    def _out_of_scope(self, paths: Iterable[str]) -> list[str]:
        """Those of these paths that `may_change` does not allow."""
        if self.settings.may_change is None:
            return []
        return [path for path in paths if not any(map(Path(path).is_relative_to, self.settings.may_change))]

    @property
    def _driver(self) -> drivers.Driver:
        return drivers.DRIVERS[self.settings.runner]

    @property
    def _roots(self) -> list[str]:
        """Where the workspace's modules are. A src/ that is itself a package is not such a place."""
        sources = [folder / "src" for folder in (self.repo, self.solution)]
        is_package = any((folder / "__init__.py").exists() for folder in sources)
        return [".", "src"] if any(map(Path.is_dir, sources)) and not is_package else ["."]

    @cached_property
    def _own_modules(self) -> list[str]:
        """Top-level names of the task's own files, which alone may take the name of a library module."""
        places = [folder / root for folder in (self.repo, self.solution) for root in self._roots]
        folders = [folder for folder in (*places, self.hidden) if folder.is_dir()]
        return sorted({entry.name.removesuffix(".py") for folder in folders for entry in folder.iterdir()})


def read_prompt(folder: Path) -> str:
    if not (prompt := read_text(folder / "prompt.md").strip()):
        raise UserError(f"{folder / 'prompt.md'} is empty. Write what the agent should do.")
    return prompt


def _pytest_lines(path: Path) -> list[bytes]:
    """The lines of a file's pytest sections."""
    kept, inside = [], False
    for line in path.read_bytes().splitlines() if path.is_file() and not path.is_symlink() else ():
        inside = b"pytest" in line if line.startswith(b"[") else inside
        if inside and line.strip():
            kept.append(line)
    return kept


def _summary(verdict: Verdict) -> bytes:
    entries = [f"{test.status.upper()} {test.name}\n{test.message}".rstrip() for test in verdict.tests]
    return "\n".join(["", *entries, "", verdict.reason, ""]).encode(errors="replace")
