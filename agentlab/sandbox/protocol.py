"""What a sandbox starts from, and what the runner and the graders may ask of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from agentlab.core.git import Snapshot
from agentlab.edits.workspace import Workspace
from agentlab.sandbox.programs import Platform
from agentlab.sandbox.tree import Blob

Source = Path | Snapshot

_OUTPUT_CAP = 64 * 2**20


@dataclass(frozen=True)
class Environment:
    """What a task's tests need installed. Tasks with equal ones share one installation."""

    setup: str | None  # a shell command. None: there is nothing to install
    source: Source  # the files that it runs in
    content: str  # a hash of those
    variables: Mapping[str, str] = field(default_factory=dict)
    programs: tuple[str, ...] = ()  # of the host, beyond Python, Node and git
    date: str | None = None  # installers take no release from after it
    packages: tuple[str, ...] = ()  # the project's own, of which the host may have a later release
    repo: str | None = None  # the set-ups of one repository share their downloads


@dataclass(frozen=True)
class Healthcheck:
    """A shell command that must succeed before the agent starts."""

    command: str
    interval_sec: float = 5
    timeout_sec: float = 30
    start_period_sec: float = 0  # failures within it do not count
    start_interval_sec: float = 5
    retries: int = 3


@dataclass(frozen=True)
class Machine:
    """A container that is judged as a whole. Its entry point runs, and processes outlive their commands."""

    network: bool = False
    cpus: float | None = None  # this and the next take the place of the experiment's
    memory_gb: float | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # a value may be ${NAME} or ${NAME:-default}
    files: Path | None = None  # copied into the working folder
    healthcheck: Healthcheck | None = None
    guarded: tuple[str, ...] = ()  # folders that can be put back as they were at the start
    build_timeout_s: float | None = None


@dataclass(frozen=True)
class Endpoint:
    """Where a trial's gateway listens on the host."""

    port: int
    socket: Path


@dataclass(frozen=True)
class Resources:
    """What a sandbox may use. Only a container's CPUs are limited."""

    memory_gb: float = 8.0  # GiB, with no swap
    cpus: float = 2.0
    processes: int = 4096  # threads count too


@dataclass(frozen=True)
class Overlay:
    """An arm's changes to the workspace. `git status` does not show them, and they are no part of the patch."""

    files: Mapping[str, bytes] = field(default_factory=dict)  # added or replaced, by path
    remove: Sequence[str] = ()  # patterns, as in .gitignore


@dataclass(frozen=True)
class Start:
    """Where a task's workspace comes from: files on the host, or a repository inside an image."""

    source: Source | None = None  # its copy is the workspace. None: the image holds that, at `workdir`
    environment: Environment | None = None  # installed on first use
    secret: Sequence[Path] = ()  # of the host, and kept invisible even inside something that is mounted
    # The rest is for containers.
    image: str | None = None  # None: the default image for folder tasks
    build: Path | None = None  # a folder with a Dockerfile, from which `image` is built
    machine: Machine | None = None
    workdir: str = "/workspace"  # "": the image's own
    base_commit: str | None = None  # HEAD moves here, and all history but its ancestors is erased
    checkout: bool = True  # the tracked files are reset to `base_commit` too. False keeps the image's changes

    def setup(self, **more: Any) -> "Setup":
        return Setup(**vars(self) | more)


@dataclass(frozen=True)
class Setup(Start):
    """A task's start, with what a trial or a grader adds to it."""

    git: bool = True  # make a copied source a repository with one commit
    mounts: Mapping[str, Path] = field(default_factory=dict)  # read-only folders, by name
    gateway: Endpoint | None = None
    network: bool = False
    overlay: Overlay = Overlay()
    installing: Mapping[str, Path] = field(default_factory=dict)  # writable folders, for an installation
    should_stop: Callable[[], bool] | None = None  # ends an installation
    resources: Resources = Resources()
    login: bool = True  # False: a container's commands get only the image's ENV, as under `docker exec`
    run: str = ""  # a label, by which people can tell whose container it is


@dataclass(frozen=True)
class Command:
    """A program to run in the workspace. Its environment is `env` on top of a clean HOME, PATH and locale."""

    argv: Sequence[str]
    stdout: Path  # a file on the host
    stderr: Path | None = None  # None: merged into stdout
    stdin: bytes = b""
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()  # folders put first on PATH
    timeout_s: float | None = None
    should_stop: Callable[[], bool] | None = None  # asked several times a second
    output_cap: int = _OUTPUT_CAP  # bytes kept of each stream
    login: bool = True  # False: in a container, as `Setup.login` says


@dataclass(frozen=True)
class Exit:
    code: int | None  # None unless it exited by itself
    ended: Literal["exited", "timeout", "stopped"]


class Sandbox(Protocol):
    """A workspace and a home. `python3`, `node` and `git` are on its PATH where the host or image has them."""

    workspace: str  # paths as seen inside
    home: str
    mounts: dict[str, str]
    installed: Path | None  # on the host: the task's environment
    gateway_url: str | None
    files: Workspace

    def run(self, command: Command) -> Exit: ...

    def write_home(self, files: Mapping[str, bytes]) -> None:
        """Put files under the home folder, before anything untrusted has run."""

    def read_home(self, path: str) -> bytes | None:
        """A file under the home folder; None if it is missing or not a plain file."""

    def patch(self) -> bytes:
        """What changed in the workspace since it was opened, as a git binary diff."""

    def watch(self) -> None:
        """Prepare for `changes`, before anything has run."""

    def changes(self, most_bytes: int, most_files: int) -> dict[str, tuple[bool, Blob | None]]:
        """Each file of a patch that may have changed since the last call: whether it is new, and what it holds.

        It disturbs nothing that runs. Past either limit it raises OverflowError.
        """

    def originals(self, names: Sequence[str]) -> dict[str, Blob]:
        """These files as the agent found them."""

    def free_bytes(self) -> int:
        """On the disk that holds its files."""

    def written_bytes(self) -> int:
        """How much of that disk it has taken since it was opened."""

    def keep(self, folder: Path) -> None:
        """After an installation: leave in `folder` what was written to it, and workspace/ and home/ too."""

    def close(self) -> None:
        """End every process and delete everything."""


Opener = Callable[[Setup], Sandbox]


class Images(Protocol):
    """The images of a sandbox that runs containers. None stands for the default image."""

    def prepare(self, image: str, build: Path | None, machine: Machine | None) -> str:
        """Pull it, or build it from a Dockerfile, unless it is there. It must suit the task. Returns its id."""

    def memory_gb(self) -> float:
        """What all containers share."""

    def release(self, image: str) -> bool:
        """Remove it if agentlab pulled it and no container uses it. Says whether it did."""

    def platform(self, image: str | None) -> Platform:
        """What programs must be built for to run in it."""
