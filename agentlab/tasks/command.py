"""A task with dependencies and a test command of its own, mined or written by hand."""

import json
import secrets
import shlex
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import AfterValidator, Field

from agentlab.config.settings import Positive
from agentlab.core.diffs import sections, touched
from agentlab.core.errors import InfraError
from agentlab.core.files import read_text, write_atomically
from agentlab.core.git import STORE, PatchRejected, Snapshot, apply_patch
from agentlab.core.hashing import digest, files_under, folder_digests
from agentlab.core.mined import DESCRIBED, MinedFolder
from agentlab.core.records import FAILING, HiddenTestResult, Verdict
from agentlab.sandbox.process import capture
from agentlab.sandbox.protocol import Environment, Exit, Opener, Sandbox, Source, Start
from agentlab.sandbox.workspace import lay_over, working_copy
from agentlab.tasks.folder import CommonSettings, TaskOnDisk, read_prompt
from agentlab.tasks.machinery import flag_for, mention_flags, put_back
from agentlab.tasks.protocol import About, Graded
from agentlab.tasks.verdicts import (
    TEST_OUTPUT_CAP,
    grader,
    not_applied,
    passed_names,
    read_reports,
    tally,
    timed_out,
)

_NOT_REPORTED = "the report has no result for this test"

_proved: set[tuple[str, str]] = set()  # tasks whose solution has passed in this process


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("It must be a path inside the repository")
    return name


Relative = Annotated[str, AfterValidator(_inside)]
Tree = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Word = Annotated[str, Field(pattern=r"^@?\w[\w.+-]*(/\w[\w.+-]*)?$")]


class CommandSettings(CommonSettings):
    """task.json"""

    test: Annotated[str, Field(min_length=1)]  # a shell command, which writes its report to $JUNIT
    fail_to_pass: Annotated[list[str], Field(min_length=1)]
    pass_to_pass: list[str] = []
    reports: Relative | None = None  # a shell pattern, for a runner that writes its reports where it likes
    visible_test: str | None = None  # the command that the prompt gives the agent
    timeout_s: Positive = 900
    test_timeout_s: Positive = 300
    delete: list[Relative] = []
    delete_tests: list[Relative] = []  # files that go when the hidden tests come

    setup: str | None = None
    date: str | None = None
    env: dict[str, str] = {}
    programs: list[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]] = []
    image: str | None = None
    workdir: Annotated[str, Field(pattern=r"^/[^/].*")] = "/workspace"
    packages: list[Word] = []  # the project's own, whose releases on the host are hidden from the agent

    snapshot: Tree | None = None  # in place of repo/
    setup_snapshot: Tree | None = None  # the files that the set-up runs in, if not the task's own

    language: str = "other"
    repo: str | None = None
    commit: str | None = None
    statement: str | None = None


@dataclass(frozen=True)
class TestRun:
    tests: list[HiddenTestResult]
    ending: Exit
    output: bytes
    seconds: float
    installed: Path | None  # the environment's folder on the host
    restored: list[str]  # the test command's scripts and settings that the patch had changed

    @cached_property
    def passed(self) -> set[str]:
        return passed_names(self.tests)

    @cached_property
    def failed(self) -> dict[str, HiddenTestResult]:
        return {test.name: test for test in self.tests if test.status in FAILING}


@dataclass(frozen=True)
class CommandTask(TaskOnDisk):
    schema = CommandSettings
    settings: CommandSettings

    def _faults(self, file: Path) -> Iterator[str]:
        settings, folder = self.settings, self.folder
        if settings.snapshot and not (folder.parent / STORE / "pack").is_dir():
            yield f"{folder} keeps its starting files in {STORE}/ beside it, which is missing. Copy that too."
        if settings.image and (folder / "environment" / "Dockerfile").exists():
            yield f"{file} names an 'image', and environment/ has a Dockerfile. Remove one of the two."
        if settings.workdir != "/workspace" and not self.start.image:
            yield f"{file}: 'workdir' is for a task with an image or a Dockerfile. Remove it."
        for name in sorted(set(settings.fail_to_pass) & set(settings.pass_to_pass)):
            yield f"{file}: {name!r} is in 'fail_to_pass' and in 'pass_to_pass'. Remove one."

    @property
    def prompt(self) -> str:
        command = self.settings.visible_test
        return f"{self.statement}\n\nThe tests run with `{command}`." if command else self.statement

    @property
    def source(self) -> Source:
        snapshot = self.settings.snapshot
        return Snapshot(self.folder.parent / STORE, snapshot) if snapshot else self.repo

    @cached_property
    def start(self) -> Start:
        settings, build = self.settings, self.folder / "environment"
        built = (build / "Dockerfile").is_file()
        return Start(
            source=self.source,
            environment=self._environment,
            image=f"agentlab-task:{digest(folder_digests(build))}" if built else settings.image,
            build=build if built else None,
            workdir=settings.workdir,
            secret=(self.folder, self.folder.parent / STORE, *MinedFolder(self.folder.parent).clones()),
        )

    @cached_property
    def _environment(self) -> Environment:
        settings = self.settings
        other = settings.setup_snapshot
        source = Snapshot(self.folder.parent / STORE, other) if other else self.source
        return Environment(
            settings.setup,
            source,
            other or self._content,
            variables=settings.env,
            programs=tuple(settings.programs),
            date=settings.date,
            packages=tuple(settings.packages),
            repo=settings.repo,
        )

    @cached_property
    def _content(self) -> str:
        return self.settings.snapshot or digest(folder_digests(self.repo))

    @property
    def about(self) -> About:
        labels = {"title", "language", "difficulty", "category", "repo", "statement"}
        return About(tests=len(self.required_tests), **self.settings.model_dump(include=labels))

    @property
    def required_tests(self) -> list[str]:
        return list(dict.fromkeys([*self.settings.fail_to_pass, *self.settings.pass_to_pass]))

    @cached_property
    def reference(self) -> dict[str, bytes | None]:
        files = {name: self.solution / name for name in files_under(self.solution)}
        written = {name: file.read_bytes() for name, file in files.items() if not file.is_symlink()}
        return dict.fromkeys(self.settings.delete) | written

    @cached_property
    def hash(self) -> str:
        installed = self._given("setup", "setup_snapshot", "date", "env", "programs", "workdir", "packages")
        return digest(self.prompt, self.timeout_s, self._content, self.start.image, installed)

    @cached_property
    def tests_hash(self) -> str:
        graded_by = ("test", "reports", "fail_to_pass", "pass_to_pass", "test_timeout_s", "delete_tests")
        return digest(self._given(*graded_by), folder_digests(self.hidden))

    @property
    def proof(self) -> str:
        """A hash of all that makes it sound, which its prompt does not."""
        files = [folder_digests(self.hidden), folder_digests(self.solution)]
        return digest(self.settings.model_dump(exclude={"title", "statement"}, exclude_defaults=True), files)

    def _given(self, *names: str) -> dict[str, Any]:
        return self.settings.model_dump(include=set(names))

    def description_file(self, model: str) -> Path:
        """Where the prompt that this model wrote is kept, beside the task's own."""
        return self.folder / DESCRIBED / f"{quote(model, safe='')}.md"

    def described_by(self, model: str) -> "CommandTask":
        if not (file := self.description_file(model)).exists():
            return self
        return replace(self.having(statement="model"), statement=read_text(file).strip())

    def having(self, **settings: object) -> "CommandTask":
        return replace(self, settings=self.settings.model_copy(update=settings))

    def write_statement(self, folder: Path) -> None:
        """Writes prompt.md and task.json."""
        table = self.settings.model_dump(exclude_defaults=True)
        lists_last = sorted(table.items(), key=lambda field: field[0].endswith("_to_pass"))
        write_atomically(folder / "prompt.md", f"{self.statement}\n".encode(errors="replace"))
        write_atomically(folder / "task.json", json.dumps(dict(lists_last), indent=2) + "\n")

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.statement != read_prompt(folder):
            self.write_statement(folder)
        for source in {self.source, self._environment.source}:
            if isinstance(source, Snapshot):
                source.keep_in(folder.parent / STORE)

    @grader
    def grade(self, patch: bytes, open_sandbox: Opener) -> Graded:
        """A failure counts only where the reference solution passes, since an environment can rot or be built wrong."""
        verdict, output = self._grade_once(patch, open_sandbox)
        if (key := (self.hash, self.tests_hash)) not in _proved and not verdict.resolved:
            if patch == (solution := self.solution_patch()):
                return verdict, output
            if not (control := self._grade_once(solution, open_sandbox)[0]).resolved:
                raise InfraError(f"the task's own solution does not pass here: {control.reason}")
        _proved.add(key)
        return verdict, output

    def _grade_once(self, patch: bytes, open_sandbox: Opener) -> Graded:
        try:
            run = self.run_tests(patch, open_sandbox, self.settings.test_timeout_s)
        except PatchRejected as error:
            return not_applied(error), b""
        verdict = self._verdict(run)
        verdict.flags = self._flags(patch, run)
        return verdict, run.output + f"\n{verdict.reason}\n".encode()

    def run_tests(self, patch: bytes, open_sandbox: Opener, timeout_s: float) -> TestRun:
        """Every test's result with this patch."""
        settings, report = self.settings, f"{secrets.token_hex(8)}.xml"
        clean_up = f"rm -rf -- {settings.reports}\n" if settings.reports else ""  # a patch may bring its own
        with working_copy(self.source) as folder:
            apply_patch(folder, patch)
            restored = put_back(self.source, folder, touched(patch), settings.test, self.reference)
            lay_over(folder, self.hidden, settings.delete_tests)
            with closing(open_sandbox(self.start.setup(source=folder, git=False))) as sandbox:
                began = time.monotonic()
                ending, output = _shell(sandbox, clean_up + settings.test, report, timeout_s)
                seconds, reports = time.monotonic() - began, self._reports(sandbox, report)
        tests = read_reports(_relative(each, sandbox).decode(errors="replace") for each in reports)
        return TestRun(tests, ending, _relative(output, sandbox), seconds, sandbox.installed, restored)

    def _reports(self, sandbox: Sandbox, name: str) -> list[bytes]:
        if self.settings.reports is None:
            return [sandbox.read_home(name) or b""]
        gather = f'n=0; for f in {self.settings.reports}; do cp -- "$f" "$JUNIT.$n" && n=$((n+1)); done'
        _shell(sandbox, gather, name, self.settings.test_timeout_s)
        reports: list[bytes] = []
        while (report := sandbox.read_home(f"{name}.{len(reports)}")) is not None:
            reports.append(report)
        return reports

    def _verdict(self, run: TestRun) -> Verdict:
        settings, required = self.settings, self.required_tests
        found = {test.name: test for test in run.tests}
        tests = [
            found.get(name) or HiddenTestResult(name=name, status="error", message=_NOT_REPORTED)
            for name in required
        ]
        if absent := next((test for test in tests if test.name not in found), None):
            others = found.keys() - required
            causes = [test.message for name, test in run.failed.items() if name in others]
            if cause := causes[0] if causes else run.output[-2000:].decode(errors="replace"):
                absent.message += f". Perhaps because of this:\n{cause}"
        passed, to_turn, to_keep = passed_names(tests), set(settings.fail_to_pass), set(settings.pass_to_pass)
        turned, broken = len(to_turn & passed), len(to_keep - passed)
        reason = f"{turned} of {len(to_turn)} failing tests now pass, and {broken} passing ones broke"
        if run.ending.ended != "exited":
            reason = f"{timed_out(settings.test_timeout_s)}; {reason}"
        elif not run.tests:
            reason = f"the test command reported no test (exit code {run.ending.code}); {reason}"
        return tally(tests, passed, to_keep, len(tests)).model_copy(update={"reason": reason})

    def _flags(self, patch: bytes, run: TestRun) -> list[str]:
        own = [part for part in sections(patch) if part.paths[-1] not in self.reference]
        kinds = {part.paths[-1]: flag_for(part, self.settings.language) for part in own}
        kinds |= dict.fromkeys(run.restored, "test_config")
        tests = [name for name in files_under(self.hidden) if "/" in name]
        found = [f"{kind}:{name}" for name, kind in kinds.items() if kind]
        return sorted([*found, *mention_flags(patch, tests, self.reference.values())])


def _shell(sandbox: Sandbox, script: str, report: str, timeout_s: float) -> tuple[Exit, bytes]:
    """$JUNIT is not exported, and its name cannot be guessed, so the code under test does not simply find it."""
    argv = ["sh", "-c", f"JUNIT={shlex.quote(f'{sandbox.home}/{report}')}\n{script}"]
    return capture(sandbox.run, argv, timeout_s, env={"CI": "1", "NO_COLOR": "1"}, output_cap=TEST_OUTPUT_CAP)


def _relative(text: bytes, sandbox: Sandbox) -> bytes:
    """A test then has the same name, and its failure the same words, in every sandbox."""
    workspace = f"{sandbox.workspace}/".encode()
    return text.replace(b"file://" + workspace, b"").replace(workspace, b"")
