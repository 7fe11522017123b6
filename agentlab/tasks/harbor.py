"""A task in Harbor's format. Its verifier judges the agent's container, so a trial is graded before that closes."""

import json
import re
import shutil
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, ByteSize, Field, FiniteFloat, TypeAdapter, field_validator

from agentlab.config.settings import Positive
from agentlab.config.validation import check_name, read_table, validate
from agentlab.core.errors import InfraError, Stopped, UserError
from agentlab.core.files import read_text
from agentlab.core.hashing import digest, files_under, folder_digests
from agentlab.core.records import HiddenTestResult, Verdict
from agentlab.sandbox import tree
from agentlab.sandbox.container.box import Container
from agentlab.sandbox.container.startup import filled, run_script
from agentlab.sandbox.process import tail
from agentlab.sandbox.protocol import Healthcheck, Machine, Opener, Sandbox, Start
from agentlab.sandbox.tree import Blob
from agentlab.sandbox.workspace import Scope
from agentlab.tasks.protocol import About
from agentlab.tasks.protocol import Graded as Graded

SETTINGS, INSTRUCTION = "task.toml", "instruction.md"
FOLDERS = ("environment", "tests", "solution")
_TESTS, SOLUTION, _REWARDS = "/tests", "/solution", "/logs/verifier"  # in the container
_VERIFY = f"rm -f {_REWARDS}/reward.json {_REWARDS}/reward.txt; {_TESTS}/test.sh"
_IGNORE_FILE = ".harborignore"
_OUTPUT_CAP = 2**22
_MESSAGE_BYTES = 2000
# Marks by which a benchmark is found in training data. They are not for the agent.
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*", re.I)

NetworkMode = Literal["public", "no-network", "allowlist"]
Variables = dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]]

_NAMED_REWARDS = TypeAdapter(Annotated[dict[str, FiniteFloat], Field(min_length=1)])

_proved: set[tuple[str, str]] = set()  # tasks whose verifier has been seen to work in this process


class _Phase(BaseModel):
    """Like Harbor, these tables pass over keys that they do not know."""

    network_mode: NetworkMode | None = None
    user: str | int | None = None


class _Agent(_Phase):
    timeout_sec: Positive = 3600


class _Verifier(_Phase):
    timeout_sec: Positive = 600
    env: Variables = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: dict[str, Any] | None = None
    collect: list[Any] = []


class _Solution(BaseModel):
    env: Variables = {}


class _Environment(BaseModel):
    docker_image: str | None = None
    build_timeout_sec: Positive = 600
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    cpus: Positive | None = None
    memory_mb: Positive | None = None
    memory: ByteSize | None = None  # in older tasks
    network_mode: NetworkMode | None = None
    allow_internet: bool = True  # in older tasks
    env: Variables = {}
    healthcheck: Healthcheck | None = None

    os: str = "linux"
    gpus: int | None = None
    tpu: dict[str, Any] | None = None
    mcp_servers: list[Any] = []
    skills_dir: str | None = None

    @field_validator("memory", mode="before")
    @classmethod
    def _in_binary_units(cls, size: object) -> str | None:
        return f"{size.strip()}iB" if isinstance(size, str) else None


class HarborSettings(BaseModel):
    """task.toml"""

    task: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    environment: _Environment = _Environment()
    solution: _Solution = _Solution()
    steps: list[Any] = []

    @property
    def network_modes(self) -> set[NetworkMode]:
        """The agent's and the verifier's."""
        given = self.environment
        base = given.network_mode or ("public" if given.allow_internet else "no-network")
        return {phase.network_mode or base for phase in (self.agent, self.verifier)}


@dataclass(frozen=True)
class HarborTask:
    id: str
    folder: Path
    settings: HarborSettings
    prompt: str

    @classmethod
    def load(cls, folder: Path) -> "HarborTask":
        settings = validate(HarborSettings, read_table(folder / SETTINGS), folder / SETTINGS)
        if fault := next(_faults(folder, settings), None):
            raise UserError(fault)
        if not (prompt := _CANARY.sub("", read_text(folder / INSTRUCTION)).strip()):
            raise UserError(f"{folder / INSTRUCTION} is empty. Write what the agent should do.")
        return cls(check_name(folder.name, "task"), folder, settings, prompt)

    @property
    def timeout_s(self) -> float:
        return self.settings.agent.timeout_sec

    @cached_property
    def machine(self) -> Machine:
        given, files = self.settings.environment, self.folder / "environment"
        memory = given.memory_mb * 2**20 if given.memory_mb else given.memory
        return Machine(
            network=self.settings.network_modes == {"public"},
            cpus=given.cpus,
            memory_gb=memory / 2**30 if memory else None,
            variables=given.env,
            files=files if files.is_dir() and not (files / "Dockerfile").exists() else None,
            healthcheck=given.healthcheck,
            guarded=(_TESTS, _REWARDS),
            build_timeout_s=given.build_timeout_sec,
        )

    @cached_property
    def start(self) -> Start:
        given = self.settings.environment
        return Start(
            image=given.docker_image or f"agentlab-task:{self._content}",
            build=None if given.docker_image else self.folder / "environment",
            machine=self.machine,
            workdir=given.workdir or "",
            secret=(self.folder,),
        )

    @cached_property
    def _content(self) -> str:
        """Of environment/, where a repository's history and a script's run bit matter too."""
        folder = self.folder / "environment"
        runnable = [name for name in files_under(folder) if (folder / name).lstat().st_mode & 0o100]
        return digest([folder_digests(each) for each in (folder, *sorted(folder.rglob(".git")))], runnable)

    @property
    def about(self) -> About:
        labels = {name: str(value) for name, value in self.settings.metadata.items() if value}
        return About(
            title=str(self.settings.task.get("name") or self.id),
            language=labels.get("language", "other").lower(),
            tests=1,
            difficulty=labels.get("difficulty"),
            category=labels.get("category"),
            network=self.machine.network or None,
        )

    @property
    def reference_files(self) -> list[str]:
        return []  # the solution is a script

    @cached_property
    def solution(self) -> dict[str, Blob]:
        """The files of solution/; none if it has no solve.sh."""
        return _uploads(self.folder / "solution", "solve.sh")

    @cached_property
    def hash(self) -> str:
        machine = asdict(self.machine) | {"files": None, "build_timeout_s": None}
        return digest(
            self.prompt, self.timeout_s, self.start.image, self.start.workdir, self._content, machine
        )

    @cached_property
    def tests_hash(self) -> str:
        verifier = self.settings.verifier
        return digest(verifier.timeout_sec, verifier.env, folder_digests(self.folder / "tests"))

    def problem(self) -> str | None:
        settings = self.settings
        try:
            for variables in (settings.environment.env, settings.verifier.env, settings.solution.env):
                filled(variables)
        except InfraError as error:
            return f"task {self.id}: {error}."
        return None

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (SETTINGS, INSTRUCTION):
            shutil.copyfile(self.folder / name, folder / name)
        for name in FOLDERS:
            if (self.folder / name).is_dir():
                shutil.copytree(self.folder / name, folder / name, symlinks=True)


def solution_variables(task: HarborTask) -> dict[str, str]:
    return {"DEBIAN_FRONTEND": "noninteractive"} | filled(task.settings.solution.env)


def verify(task: HarborTask, sandbox: Sandbox, should_stop: Callable[[], bool] | None = None) -> Graded:
    """Run the verifier in this container. With no reward, the verdict is a grader error for `settle` to judge."""
    container, verifier = cast(Container, sandbox), task.settings.verifier
    output = b""
    rewards: dict[str, float] | str = f"{_TESTS} and {_REWARDS} could not be emptied"
    if container.restore():
        container.put(_TESTS, _uploads(task.folder / "tests", "test.sh").items())
        options = {"env": filled(verifier.env), "output_cap": _OUTPUT_CAP, "should_stop": should_stop}
        ended, output = run_script(container.run, _VERIFY, verifier.timeout_sec, **options)
        if ended.ended == "stopped":
            raise Stopped
        late = f"the verifier timed out after {verifier.timeout_sec:g} s"
        rewards = _rewards(container) if ended.ended == "exited" else late
    if isinstance(rewards, str):
        verdict = Verdict(grade="grader_error", reason=rewards)
    else:
        verdict = _verdict(rewards, tail(output, _MESSAGE_BYTES))
    verdict.tests_hash, verdict.network = task.tests_hash, container.setup.network
    return verdict, output + f"\n{verdict.reason}\n".encode(errors="replace")


def verify_fresh(task: HarborTask, open_sandbox: Opener, *, solved: bool) -> Graded:
    """Verify a new container, with the reference solution or untouched."""
    try:
        with closing(open_sandbox(task.start.setup())) as sandbox:
            said = b""
            if solved:
                cast(Container, sandbox).put(SOLUTION, task.solution.items())
                script, env = f"{SOLUTION}/solve.sh", solution_variables(task)
                said = run_script(sandbox.run, script, task.timeout_s, env=env, output_cap=_OUTPUT_CAP)[1]
            verdict, output = verify(task, sandbox)
            return verdict, said + output
    except InfraError as error:
        return Verdict(grade="grader_error", reason=str(error)), b""


def settle(task: HarborTask, verdict: Verdict, open_sandbox: Opener) -> Verdict:
    """No reward, or one of 0, is the agent's failure only where the verifier works without that agent.

    Verifiers download their tools, and many give 0 when they cannot.
    """
    key = task.hash, task.tests_hash
    if verdict.score:
        _proved.add(key)
        return verdict
    if key not in _proved and (task.solution or verdict.grade != "graded"):
        control = verify_fresh(task, open_sandbox, solved=bool(task.solution))[0]
        if control.grade != "graded" or (task.solution and not control.score):
            whose = "the task's own solution" if task.solution else "an untouched container"
            reason = f"{verdict.reason}, and {whose} earns no reward here either: {control.reason}"
            blank: dict[str, object] = {"resolved": None, "score": None, "tests": []}
            return verdict.model_copy(update={"grade": "grader_error", "reason": reason, **blank})
        _proved.add(key)
    return verdict.model_copy(update={"grade": "graded", "resolved": False, "score": 0.0})


def _uploads(folder: Path, script: str) -> dict[str, Blob]:
    if not (folder / script).is_file():
        return {}
    names = files_under(folder)
    rules = {name: read_text(folder / name) for name in names if Path(name).name == _IGNORE_FILE}
    scope = Scope(rules, left_out=rules)
    blobs = {name: tree.read(folder / name) for name in names if scope.admits(name, 0, is_new=True)}
    return blobs | {script: Blob(tree.EXECUTABLE, (folder / script).read_bytes().replace(b"\r\n", b"\n"))}


def _faults(folder: Path, settings: HarborSettings) -> Iterator[str]:
    environment, verifier, modes = settings.environment, settings.verifier, settings.network_modes
    composed = any(folder.glob("environment/docker-compose.y*ml"))
    separate = verifier.environment_mode == "separate" or verifier.environment is not None
    needs = {
        "several steps ([[steps]])": settings.steps,
        "Docker Compose (environment/docker-compose.yaml)": composed,
        "GPUs (gpus)": environment.gpus,
        "a TPU (tpu)": environment.tpu,
        f"{environment.os} containers (os)": environment.os.lower() != "linux",
        "MCP servers (mcp_servers)": environment.mcp_servers,
        "skills of the task's own (skills_dir)": environment.skills_dir,
        "a list of allowed hosts (network_mode)": "allowlist" in modes,
        "one network for the agent and another for the verifier (network_mode)": len(modes) > 1,
        "a verifier in a separate container (environment_mode)": separate,
        "commands that collect state ([[verifier.collect]])": verifier.collect,
        "a user other than root (user)": {settings.agent.user, verifier.user} - {None, "root", 0, "0"},
    }
    if unsupported := "; ".join(name for name, needed in needs.items() if needed):
        yield f"{folder} needs what agentlab does not support: {unsupported}. Leave it out."
    if not (environment.docker_image or (folder / "environment" / "Dockerfile").is_file()):
        yield f"{folder} has no image. Add environment/Dockerfile, or docker_image under [environment]."
    if not (script := folder / "tests" / "test.sh").is_file():
        yield f"{script} is missing. It must write {_REWARDS}/reward.txt."
    for part in (folder / "tests", folder / "solution"):
        for path in (part / name for name in files_under(part)):
            if path.is_symlink() and not path.resolve().is_relative_to(part.resolve()):
                yield f"{path} is a link that leads out of {part.name}/. Put a copy in its place."


def _rewards(container: Container) -> dict[str, float] | str:
    """By name, or else why there are none."""
    for name in ("reward.json", "reward.txt"):
        if (content := container.read(_REWARDS, name)) is not None:
            try:
                found = json.loads(content) if name == "reward.json" else {"reward": float(content)}
                return dict(_NAMED_REWARDS.validate_python(found))
            except (ValueError, RecursionError):
                return f"{_REWARDS}/{name} holds no reward: {content[:80].decode(errors='replace')!r}"
    return f"the verifier wrote no reward to {_REWARDS}"


def _verdict(rewards: dict[str, float], log: str) -> Verdict:
    counted = {"reward": rewards["reward"]} if "reward" in rewards else rewards
    score = statistics.fmean(min(max(value, 0), 1) for value in counted.values())
    tests = [
        HiddenTestResult(name=name, status="passed")
        if value >= 1
        else HiddenTestResult(name=name, status="failed", message=log)
        for name, value in counted.items()
    ]
    reason = "the verifier gave " + ", ".join(f"{name} {value:g}" for name, value in rewards.items())
    return Verdict(grade="graded", resolved=score == 1, score=score, reason=reason, tests=tests)
