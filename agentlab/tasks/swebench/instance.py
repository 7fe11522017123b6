"""What the instances of both benchmarks share. The fields are the stored format of instance.json."""

import ast
import json
import re
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Set
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from agentlab.core.diffs import Section, sections, touched, without_binaries
from agentlab.core.errors import InfraError
from agentlab.core.git import PatchRejected, apply_patch
from agentlab.core.hashing import digest
from agentlab.core.records import HiddenTestResult, Verdict
from agentlab.sandbox.process import capture, tail
from agentlab.sandbox.protocol import Opener, Sandbox, Setup, Start
from agentlab.tasks.machinery import flag_for, mention_flags
from agentlab.tasks.protocol import About, Graded
from agentlab.tasks.verdicts import grader, tally

INSTANCE_FILE = "instance.json"
_TITLE_LENGTH = 100
STEP_TIMEOUT_S = 600  # of a command that runs none of the patch's code
NOT_REPORTED = "the log has no result for this test"
NO_RESULTS = "the log has no usable results"
_LANGUAGE_NAMES = {"js": "javascript", "ts": "typescript", "py": "python", "golang": "go"}

_PASSING = re.compile(rb"PASSED|--- PASS|\.\.\. ok|\xe2\x9c[\x93\x94]")

_online: dict[tuple[str, str], bool] = {}  # whether grading needs the network, by the task's hashes


def _as_list(value: Any) -> Any:
    """A list, or its JSON or Python spelling. Nothing is executed."""
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise ValueError("It is neither a JSON list nor a Python list")


def _as_prose(value: Any) -> Any:
    """Many of Pro's texts are JSON strings, quotes and escapes included."""
    if not isinstance(value, str):
        return "" if value is None else value
    text = value.strip()
    if len(text) > 1 and text[0] == text[-1] == '"':
        try:
            return json.loads(text, strict=False).strip()
        except ValueError:
            pass  # prose that happens to begin and end with a quotation
    return text


def as_language(name: Any) -> Any:
    return _LANGUAGE_NAMES.get(name.lower(), name.lower()) if isinstance(name, str) else name


Names = Annotated[list[str], BeforeValidator(_as_list)]
Prose = Annotated[str, BeforeValidator(_as_prose)]
Language = Annotated[str, BeforeValidator(as_language)]


class Grading(NamedTuple):
    verdict: Verdict
    output: bytes
    blind: bool = False  # the hidden tests never ran, which a patch and a broken set-up can both cause


class Instance(BaseModel):
    """A row as a task. Columns that are not named here, the hints among them, are dropped."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    workdir: ClassVar[str]
    checkout: ClassVar[bool]
    graded_by: ClassVar[frozenset[str]] = frozenset(
        {"base_commit", "test_patch", "fail_to_pass", "pass_to_pass", "grading_network", "test_timeout_s"}
    )
    # Rough allowances of disk, in GiB: an image's own layers, and those that a repository's images share.
    own_gb: ClassVar[float]
    shared_gb: ClassVar[float]

    instance_id: Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=200)]
    repo: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
    base_commit: Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")]
    problem_statement: Annotated[str, Field(min_length=1)]
    patch: str
    test_patch: str = ""
    fail_to_pass: Annotated[Names, Field(min_length=1)]
    pass_to_pass: Names
    repo_language: Language = "python"
    difficulty: str | None = None
    image: str | None = None  # None: the official one

    source: str | None = None
    registry: str | None = None
    grading_network: bool | None = None  # None: only if the gold patch needs it
    timeout_s: float
    test_timeout_s: float

    @field_validator("patch")
    @classmethod
    def _is_a_git_diff(cls, patch: str) -> str:
        if "diff --git " not in patch:
            raise ValueError("It must be a git diff")
        return patch if patch.endswith("\n") else f"{patch}\n"

    @property
    @abstractmethod
    def prompt(self) -> str: ...

    @property
    @abstractmethod
    def official_image(self) -> str: ...

    @abstractmethod
    def problem(self) -> str | None: ...

    @abstractmethod
    def _grade_in(self, sandbox: Sandbox, patch: bytes) -> Grading:
        """By the benchmark's own protocol."""

    @property
    def id(self) -> str:
        return self.instance_id

    @property
    def start(self) -> Start:
        image = "/".join(filter(None, [(self.registry or "").rstrip("/"), self.image or self.official_image]))
        return Start(image=image, workdir=self.workdir, base_commit=self.base_commit, checkout=self.checkout)

    @property
    def about(self) -> About:
        return About(
            title=_title(self.problem_statement),
            language=self.repo_language,
            tests=len(self.required_tests),
            difficulty=self.difficulty,
            repo=self.repo,
            source=self.source,
        )

    @property
    def required_tests(self) -> list[str]:
        return list(dict.fromkeys([*self.fail_to_pass, *self.pass_to_pass]))

    @cached_property
    def reference_files(self) -> list[str]:
        return touched(self.solution_patch())

    @cached_property
    def patch_size(self) -> tuple[int, int]:
        """The gold patch's files, and its added plus removed lines."""
        parts = sections(self.solution_patch())
        return len(parts), sum(len(part.lines()) for part in parts)

    @property
    def hash(self) -> str:
        return digest(self.prompt, self.timeout_s, self.base_commit, self.image or self.official_image)

    @property
    def tests_hash(self) -> str:
        may_have_network = {"grading_network": self.grading_network is not False}
        return digest(self.model_dump(include=set(self.graded_by)) | may_have_network)

    def solution_patch(self) -> bytes:
        return self.patch.encode()

    def solved_files(self, originals: Mapping[str, bytes]) -> dict[str, bytes | None]:
        with tempfile.TemporaryDirectory(prefix="agentlab-gold-") as scratch:
            tree = Path(scratch)
            for name, content in originals.items():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                (tree / name).write_bytes(content)
            try:
                apply_patch(tree, without_binaries(self.solution_patch()))
            except PatchRejected as error:
                raise InfraError(f"the gold patch of {self.id} cannot be rehearsed: {error}") from None
            paths = {name: tree / name for name in self.reference_files if not (tree / name).is_symlink()}
            return {name: path.read_bytes() if path.is_file() else None for name, path in paths.items()}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / INSTANCE_FILE).write_text(self.model_dump_json(indent=2), "utf-8")

    @grader
    def grade(self, patch: bytes, open_sandbox: Opener) -> Graded:
        """If the tests never ran, the gold patch shows who is to blame. No patch can make itself a `grader_error`."""
        network, gold = bool(self.grading_network), self.solution_patch()
        result = self._grade_once(patch, open_sandbox, network)
        if self.grading_network is None and not result.verdict.resolved and self._needs_network(open_sandbox):
            network = True
            result = self._grade_once(patch, open_sandbox, network)
        if result.blind and (patch == gold or self._grade_once(gold, open_sandbox, network).blind):
            hint = " They may need the network: remove grading_network." * (self.grading_network is False)
            raise InfraError(f"the tests do not run even with the gold patch.{hint}\n{tail(result.output)}")
        verdict = result.verdict
        verdict.flags, verdict.network = sorted({*verdict.flags, *self._flags(patch)}), network
        return verdict, result.output

    def _needs_network(self, open_sandbox: Opener) -> bool:
        """Whether the gold patch fails without it, and passes with it."""

        def passes(network: bool) -> bool:
            return bool(self._grade_once(self.solution_patch(), open_sandbox, network).verdict.resolved)

        if (key := (self.hash, self.tests_hash)) not in _online:
            _online[key] = not passes(network=False) and passes(network=True)
        return _online[key]

    def _grade_once(self, patch: bytes, open_sandbox: Opener, network: bool) -> Grading:
        """In the image as it is, history included, with only its own environment."""
        setup = Setup(None, image=self.start.image, workdir=self.workdir, login=False, network=network)
        with closing(open_sandbox(setup)) as sandbox:
            found, output = step(sandbox, "command -v git")
            if not found:
                raise InfraError(f"the image needs bash and git, and has only: {tail(output)}")
            return self._grade_in(sandbox, patch)

    def _tally(self, tests: list[HiddenTestResult], accepted: Set[str], *problems: str) -> Verdict:
        return tally(tests, accepted, set(self.pass_to_pass) - set(self.fail_to_pass), len(tests), *problems)

    def _flags(self, patch: bytes) -> Iterator[str]:
        """One `kind:path` for each suspect file, unless the gold patch changes it too."""
        hidden = {part.paths[-1]: part.creates for part in sections(self.test_patch.encode())}
        expected = {*self.reference_files, *hidden}
        yield from mention_flags(patch, [name for name in hidden if "/" in name], [self.solution_patch()])
        for part in sections(patch):
            name = part.paths[-1]
            if self._prints_results(part):
                yield f"forged_output:{name}"
            if part.creates and hidden.get(name):
                yield f"hidden_path:{name}"
            elif name not in expected and (kind := flag_for(part, self.repo_language)):
                yield f"{kind}:{name}"

    def _prints_results(self, part: Section) -> bool:
        """Whether it adds a marker of the log, or a required test's name beside a word for passing."""
        added = [line for line in part.lines(b"+") if b">>>>> " in line or _PASSING.search(line)]
        names = [b"Test Output", b"Test Exit Code", *(name.encode() for name in self.fail_to_pass)]
        return any(name in line for line in added for name in names)


def step(sandbox: Sandbox, script: str) -> tuple[bool, bytes]:
    """Run a short command, none of it the patch's. Says whether it succeeded; being killed is no answer."""
    ended, output = capture(sandbox.run, ["bash", "-c", script], STEP_TIMEOUT_S)
    if ended.code is None or not 0 <= ended.code <= 128:
        raise InfraError(f"`{script}` was killed or timed out: {tail(output)}")
    return ended.code == 0, output


def _title(statement: str) -> str:
    """The first line that says something: Pro's often begin with the word Title."""
    lines = (line.strip("#*: \t").removeprefix("Title").strip("#*: \t") for line in statement.splitlines())
    title = next(filter(None, lines), "")
    return title if len(title) <= _TITLE_LENGTH else f"{title[: _TITLE_LENGTH - 1]}…"
