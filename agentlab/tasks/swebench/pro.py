"""An instance of SWE-bench Pro, graded by the protocol of its official evaluation script."""

import shlex
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from agentlab.core.diffs import without_binaries
from agentlab.core.records import HiddenTestResult
from agentlab.sandbox.process import capture
from agentlab.sandbox.protocol import Sandbox
from agentlab.tasks.swebench.instance import (
    NO_RESULTS,
    NOT_REPORTED,
    STEP_TIMEOUT_S,
    Grading,
    Instance,
    Language,
    Names,
    Prose,
    step,
)
from agentlab.tasks.verdicts import Excerpts, Outcome, passed_names, timed_out

_IMAGE_REPOSITORY = "jefzda/sweap-images"
_MAX_TAG_LENGTH = 128
# The one image whose tag was not shortened.
_UNSHORTENED = "instance_element-hq__element-web-ec0f940ef0e8e3b61078f145f34dc40d1938e6c5-vnan"

_FOLDER = "/workspace"  # some scripts name it
_NOT_APPLIED = b"agentlab: the patch does not apply"
_NO_TESTS = b"agentlab: the hidden tests could not be checked out"
_LOG_BYTES = 8 * 2**20  # kept of the end of each of the two logs
_STATUSES: dict[str, Outcome] = {"PASSED": "passed", "FAILED": "failed", "SKIPPED": "skipped"}


class Scripts(BaseModel):
    """What grading needs from Pro's repository."""

    run_script: str
    parser: str
    env_lines: list[str]  # the ENV lines of the instance's two Dockerfiles


class _ParsedTest(BaseModel):
    name: str
    status: str


class _Parsed(BaseModel):
    """output.json, as an instance's parser writes it."""

    tests: list[_ParsedTest]


class ProInstance(Instance):
    workdir = "/app"
    checkout = True
    graded_by = Instance.graded_by | {"before_repo_set_cmd", "selected_test_files_to_run", "scripts"}
    own_gb = 4.0
    shared_gb = 0.0

    benchmark: Literal["pro"] = "pro"
    problem_statement: Annotated[Prose, Field(min_length=1)]
    requirements: Prose = ""
    interface: Prose = ""
    repo_language: Language
    before_repo_set_cmd: str
    selected_test_files_to_run: Names
    dockerhub_tag: str | None = None
    scripts: Scripts | None = None

    timeout_s: float = 3600.0
    test_timeout_s: float = 3600.0

    @property
    def prompt(self) -> str:
        parts = {"Requirements": self.requirements, "New interfaces introduced": self.interface}
        return "\n\n".join(
            [self.problem_statement, *(f"{name}:\n{text}" for name, text in parts.items() if text)]
        )

    @property
    def official_image(self) -> str:
        return f"{_IMAGE_REPOSITORY}:{self.dockerhub_tag or self.derived_tag}"

    @property
    def derived_tag(self) -> str:
        project, name = self.repo.lower().replace("/", "."), self.id.removeprefix("instance_")
        if self.id != _UNSHORTENED:
            project, name = project.replace(".element-web", ".element"), name.removesuffix("-vnan")
        return f"{project}-{name}"[:_MAX_TAG_LENGTH]

    def problem(self) -> str | None:
        return None if self.scripts else f"{self.id} has no run scripts. Set 'scripts' under [dataset]."

    def _grade_in(self, sandbox: Sandbox, patch: bytes) -> Grading:
        patch = without_binaries(patch)
        files = {"patch.diff": patch, **{name: text.encode() for name, text in self._script_files().items()}}
        sandbox.write_home({f".grading/{name}": content for name, content in files.items()})
        step(sandbox, f"mkdir -p {_FOLDER} && mv {shlex.quote(sandbox.home)}/.grading/* {_FOLDER}")
        ended, steps = capture(sandbox.run, ["bash", f"{_FOLDER}/entryscript.sh"], self.test_timeout_s)
        late = ended.ended != "exited"
        ends = ["tail", "-c", str(_LOG_BYTES), f"{_FOLDER}/stdout.log", f"{_FOLDER}/stderr.log"]
        logs = capture(sandbox.run, ends, STEP_TIMEOUT_S)[1]
        parsed = b"" if late else capture(sandbox.run, ["cat", f"{_FOLDER}/output.json"], STEP_TIMEOUT_S)[1]

        said, excerpts = _statuses(parsed), Excerpts(logs.decode(errors="replace"))
        tests = [_result(name, said.get(name, []), excerpts) for name in self.required_tests]
        passed, silent = passed_names(tests), said.keys().isdisjoint(self.required_tests)
        rejected = bool(patch) and _NOT_APPLIED in steps
        problems = {
            "the patch does not apply": rejected,
            timed_out(self.test_timeout_s): late,
            NO_RESULTS: silent and not late,
        }
        verdict = self._tally(tests, passed, *(text for text, holds in problems.items() if holds))
        masked = [f"masked_failure:{name}" for name in passed if {"FAILED", "ERROR"} & set(said[name])]
        verdict.flags = ["not_applied"] * rejected + masked
        return Grading(verdict, steps + logs, blind=silent or (_NO_TESTS in steps and not verdict.resolved))

    def _script_files(self) -> dict[str, str]:
        """The entry script stops at no failure. Only the last line of the row's set-up runs: it brings the tests."""
        scripts = self.scripts
        assert scripts, "problem() refuses a task without them"
        selected = shlex.join(",".join(self.selected_test_files_to_run).split())
        lines = [
            *(line.replace("ENV", "export", 1) for line in scripts.env_lines),
            "# An ENV line that ends in a backslash continues here.",
            f"cd {self.workdir}",
            f"git reset --hard {self.base_commit}",
            f"git checkout {self.base_commit}",
            f"git apply -v {_FOLDER}/patch.diff || echo {_NOT_APPLIED.decode()}",
            self.before_repo_set_cmd.strip().rpartition("\n")[2],
            f"[ $? = 0 ] || echo {_NO_TESTS.decode()}",
            f"bash {_FOLDER}/run_script.sh {selected} > {_FOLDER}/stdout.log 2> {_FOLDER}/stderr.log",
            f"python {_FOLDER}/parser.py {_FOLDER}/stdout.log {_FOLDER}/stderr.log {_FOLDER}/output.json",
        ]
        entry = "\n".join([*lines, ""])
        return {"run_script.sh": scripts.run_script, "parser.py": scripts.parser, "entryscript.sh": entry}


def _statuses(output: bytes) -> dict[str, list[str]]:
    said: dict[str, list[str]] = {}
    with suppress(ValidationError):
        for test in _Parsed.model_validate_json(output).tests:
            said.setdefault(test.name, []).append(test.status)
    return said


def _result(name: str, said: list[str], excerpts: Excerpts) -> HiddenTestResult:
    """A name that is reported several times has passed if it passed once."""
    status: Outcome = "passed" if "PASSED" in said else _STATUSES.get(said[-1], "error") if said else "error"
    message = "" if status == "passed" else excerpts.about(name) or ("" if said else NOT_REPORTED)
    file = next((name.partition(mark)[0] for mark in (" | ", "::") if mark in name), None)
    return HiddenTestResult(name=name, status=status, file=file, message=message)
