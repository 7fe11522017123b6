"""The container engine: the connection, which containers are ours, and the volumes that carry programs."""

import os
import re
import tarfile
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from filelock import FileLock, Timeout

import agentlab
from agentlab.core.errors import InfraError
from agentlab.core.hashing import digest
from agentlab.core.project import cache_root
from agentlab.sandbox import local

if TYPE_CHECKING:
    from docker import APIClient

# Labels, by which all that is ours is known.
OWNER, RUN, CACHE = "agentlab.owner", "agentlab.run", "agentlab.cache"
TIMEOUT_S = 300
_PING_TIMEOUT_S = 10
_REMOVAL_S = 30
_VOLUME = "/volume"  # where one is mounted while it is filled
CONTENT = "files"  # the folder in a volume, which is there whole or not at all
_PACKAGES = Path(agentlab.__file__).parent.parent

_lock = threading.Lock()


@contextmanager
def failing_as(action: str) -> Iterator[None]:
    """The engine's faults are the machine's, and never an arm's."""
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError

    try:
        yield
    except (DockerException, HTTPError, OSError) as error:
        raise InfraError(f"could not {action}: {getattr(error, 'explanation', None) or error}") from error


class Engine:
    def __init__(self) -> None:
        import docker

        self.api: APIClient = docker.from_env(timeout=_PING_TIMEOUT_S, max_pool_size=64).api
        self.api.timeout = TIMEOUT_S
        self.version = self.api.version()
        address = getattr(self.api.get_adapter(self.api.base_url), "socket_path", None)
        name = digest(address or os.environ.get("DOCKER_HOST"), self.api.base_url)
        self._notes = cache_root() / "engines" / name
        self._owner = uuid.uuid4().hex
        # The system frees this lock however the process ends, so it tells the dead from the living.
        self._alive = FileLock(self.note("owners", self._owner), thread_local=False)

    def note(self, topic: str, name: str) -> Path:
        """A file on this machine about something on this engine."""
        (self._notes / topic).mkdir(parents=True, exist_ok=True)
        return self._notes / topic / name

    def lock(self, name: str) -> FileLock:
        return FileLock(self.note("locks", digest(name)))

    def image(self, name: str) -> dict[str, Any]:
        details: dict[str, Any] = self.api.inspect_image(name)  # type: ignore[no-untyped-call]
        return details

    def create(
        self, image: str, argv: list[str], limits: dict[str, Any], run: str = "", **options: Any
    ) -> str:
        """A container of ours, whatever the image says of its user, entry point and health checks."""
        with _lock:
            if not self._alive.is_locked:
                self.sweep()
                self._alive.acquire()
        created = self.api.create_container(
            image,
            entrypoint=argv[:1],
            command=argv[1:],
            user="0:0",
            working_dir="/",
            healthcheck={"test": ["NONE"]},
            labels={OWNER: self._owner, RUN: run},
            name=f"agentlab-{uuid.uuid4().hex[:12]}",
            host_config=self.api.create_host_config(**limits),
            use_config_proxy=False,
            **options,
        )
        for warning in created.get("Warnings") or ():  # such as a limit that this kernel cannot enforce
            warnings.warn(f"the container engine says: {warning}", stacklevel=1)
        return str(created["Id"])

    def remove(self, container: str) -> None:
        """It may be gone already, or going. What is left is swept once this process has ended."""
        with suppress(InfraError), failing_as("kill a container"):
            self.api.kill(container)  # Podman's forced removal would first wait for it to stop
        with suppress(InfraError), failing_as("remove a container"):
            self.api.remove_container(container, force=True, v=True)
            return
        with suppress(InfraError), failing_as("wait for a container"):  # its image is in use until it is gone
            until = time.monotonic() + _REMOVAL_S
            while self.api.containers(all=True, filters={"id": container}) and time.monotonic() < until:
                time.sleep(0.1)

    def sweep(self) -> None:
        """Remove the containers of this machine's dead processes. Other machines' are never touched."""
        for note in self.note("owners", self._owner).parent.iterdir():
            with suppress(Timeout), FileLock(note, timeout=0):
                for container in self._containers_of(note.name):
                    self.remove(container)
                if not self._containers_of(note.name):
                    note.unlink(missing_ok=True)

    def _containers_of(self, owner: str) -> list[str]:
        return [found["Id"] for found in self.api.containers(all=True, filters={"label": f"{OWNER}={owner}"})]


def connect() -> Engine:
    with _lock, failing_as("reach a container engine"):
        return _engine(os.getpid(), os.environ.get("DOCKER_HOST"), cache_root())


@cache
def _engine(*_circumstances: object) -> Engine:
    return Engine()


def problem() -> str | None:
    try:
        system = connect().version.get("Os")
    except InfraError as error:
        if "paramiko" in str(error):
            return "an ssh:// engine needs one more library. Run: pip install 'docker[ssh]'"
        if "Permission denied" in str(error):
            return "you may not use the engine's socket. Join the group `docker`, or use a rootless engine."
        place = f"at {os.environ['DOCKER_HOST']}" if os.environ.get("DOCKER_HOST") else "here"
        return f"no engine answers {place}. Start Docker, or set DOCKER_HOST to Podman's API socket."
    return local.problem() if system == "linux" else "the engine must run Linux containers."


def run_once(
    engine: Engine, image: str, script: str, volume: str | None = None, archive: IO[bytes] | None = None
) -> str:
    """Returns the script's output. `volume` is mounted at VOLUME, and `archive` is unpacked there first."""
    limits: dict[str, Any] = {"network_mode": "none", "binds": [f"{volume}:{_VOLUME}"] if volume else []}
    with failing_as("run the default image"):
        container = engine.create(image, ["sh", "-ec", script], limits)
        try:
            if archive:
                engine.api.put_archive(container, _VOLUME, archive)
            output = engine.api.attach(container, stream=True)
            engine.api.start(container)
            printed = b"".join(output).decode(errors="replace")
            code = engine.api.wait(container, timeout=TIMEOUT_S)["StatusCode"]
        finally:
            engine.remove(container)
    if code:
        raise InfraError(
            f"the default image is not fit for use: {printed.strip()[-500:]}. "
            "AGENTLAB_BASE_IMAGE must name an image based on Debian 12 or newer."
        )
    return printed


def runtime_volume(engine: Engine, default_image: str) -> str:
    """The volume with the guest and all that it needs to run."""
    files, version = _guest_files()
    name = f"agentlab-runtime-{digest(default_image, version)}"
    return _filled(engine, default_image, name, files, "python3 -I {0}/agentlab/sandbox/guest/runtime.py {0}")


def program_volume(engine: Engine, default_image: str, folder: Path) -> str | None:
    """The volume for a folder of the cache, whose path stands for its content. None for any other folder."""
    if not folder.is_relative_to(cache_root()):
        return None
    name = f"agentlab-program-{digest(folder.relative_to(cache_root()).as_posix())}"
    return _filled(engine, default_image, name, {"": folder}, ":")


@cache
def _guest_files() -> tuple[dict[str, Path], str]:
    """The guest's modules and those of ours that they import, and a hash of them all."""
    sources: dict[str, str] = {}
    pending = ["agentlab.sandbox.guest.main"]
    while pending:
        if (name := pending.pop().replace(".", "/") + ".py") not in sources:
            sources[name] = (_PACKAGES / name).read_text("utf-8")
            pending += re.findall(r"(?m)^(?:from|import) (agentlab[\w.]+)", sources[name])
    return {name: _PACKAGES / name for name in sources}, digest(sources)


def _filled(engine: Engine, image: str, name: str, files: Mapping[str, Path], finish: str) -> str:
    """Through a draft, since another machine may be filling or using the same volume."""
    note, draft = engine.note("volumes", name), f"draft-{uuid.uuid4().hex}"
    owned_by_root = partial(tarfile.TarInfo.replace, uid=0, gid=0, deep=False)
    with failing_as(f"fill the volume {name}"), engine.lock(name):
        born = _made(engine, name)
        if note.exists() and note.read_text() == born:  # or else it was pruned since we filled it
            return name
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                for inside, path in files.items():
                    tar.add(path, f"{draft}/{inside}".rstrip("/"), filter=owned_by_root)
                end = archive.tell() + 2 * tarfile.BLOCKSIZE
            archive.truncate(
                end
            )  # Podman stops reading at the end mark, and padding after it can break its pipe
            archive.seek(0)
            finished = f"cd {_VOLUME}; [ -d {CONTENT} ] || {finish.format(draft)}"
            run_once(engine, image, f"{finished}; mv -T {draft} {CONTENT} || rm -r {draft}", name, archive)
        note.write_text(_made(engine, name))
    return name


def _made(engine: Engine, name: str) -> str:
    """Create the volume unless it is there. Returns a mark that tells it from an earlier one of that name."""
    from docker.errors import NotFound

    try:
        volume = engine.api.inspect_volume(name)
    except NotFound:
        volume = engine.api.create_volume(name, labels={CACHE: uuid.uuid4().hex})
    return str((volume["Labels"] or {}).get(CACHE) or volume["CreatedAt"])
