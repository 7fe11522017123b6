"""Run a command, held to a deadline, to its memory, and to a cap on its output."""

import contextlib
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Literal

import psutil

from agentlab.core.errors import InfraError
from agentlab.sandbox import janitor
from agentlab.sandbox.disk import needed, writing
from agentlab.sandbox.protocol import Command, Exit, Resources

Run = Callable[[Command], Exit]  # a sandbox's `run`

POLL_S = 0.05
_LOOK_S = 0.5  # between two looks at its memory
_DRAIN_S = 0.25  # an orphan may hold the pipes open for ever


class CappedFile:
    """Keeps the first `cap` bytes and counts the rest."""

    def __init__(self, path: Path, cap: int) -> None:
        with writing(path):
            self._file: BinaryIO = path.open("wb", buffering=0)
        self._path, self._room = path, cap

    def write(self, data: bytes) -> None:
        if self._room > 0:
            with writing(self._path):
                self._file.write(data[: self._room])
        self._room -= len(data)

    def count(self, dropped: int) -> None:
        """Bytes past the cap that never came here."""
        self._room -= dropped

    def close(self) -> None:
        with writing(self._path), self._file:
            if self._room < 0:
                self._file.write(f"\n[{-self._room} more bytes were not kept]\n".encode())


class Deadline:
    """Says when a command must be ended, and why."""

    def __init__(self, command: Command) -> None:
        self._should_stop = command.should_stop
        self._at = None if command.timeout_s is None else time.monotonic() + command.timeout_s

    def reached(self) -> Literal["timeout", "stopped"] | None:
        if self._should_stop and self._should_stop():
            return "stopped"
        return "timeout" if self._at is not None and time.monotonic() >= self._at else None


def capture(run: Run, argv: Sequence[str], timeout_s: float, **options: Any) -> tuple[Exit, bytes]:
    """Run a command in a sandbox, for its output. `options` are further fields of `Command`."""
    with tempfile.NamedTemporaryFile(prefix="agentlab-output-") as file:
        output = Path(file.name)
        return run(Command(argv, output, timeout_s=timeout_s, **options)), output.read_bytes()


def tail(output: bytes, size: int = 600) -> str:
    """The end of a command's output, for a message."""
    return output[-size:].decode(errors="replace").strip()


def run(
    argv: Sequence[str], command: Command, env: Mapping[str, str], cwd: Path, resources: Resources
) -> Exit:
    """Run `argv` on the host, with the command's streams and limits. Its process group does not outlive the call."""
    with needed(janitor.scratch_root()), contextlib.ExitStack() as stack:
        pipes = stack.enter_context(selectors.DefaultSelector())
        process = stack.enter_context(_start(argv, command, env, cwd))
        stack.callback(_kill_group, process)
        for pipe, path in ((process.stdout, command.stdout), (process.stderr, command.stderr)):
            if pipe and path:
                sink = stack.enter_context(contextlib.closing(CappedFile(path, command.output_cap)))
                pipes.register(pipe, selectors.EVENT_READ, sink)
        deadline, watch, ended = Deadline(command), _Watch(process.pid, resources), None
        while process.poll() is None and not (ended := deadline.reached()):
            watch.enforce()
            if pipes.get_map():
                _copy_ready(pipes)
            else:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_S)
        _kill_group(process)
        until = time.monotonic() + _DRAIN_S
        while pipes.get_map() and time.monotonic() < until:
            _copy_ready(pipes)
    return Exit(process.returncode, "exited") if ended is None else Exit(None, ended)


def _start(
    argv: Sequence[str], command: Command, env: Mapping[str, str], cwd: Path
) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as stdin:  # a file never blocks us, and ends: agents wait on an open stdin
        stdin.write(command.stdin)
        stdin.seek(0)
        try:
            return subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if command.stderr else subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise InfraError(f"{argv[0]} could not be started: {error.strerror}") from None


def _copy_ready(pipes: selectors.BaseSelector) -> None:
    for key, _ in pipes.select(POLL_S):
        if data := os.read(key.fd, 2**16):
            key.data.write(data)
        else:
            pipes.unregister(key.fileobj)


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class _Watch:
    """A user without root has no cgroup to give, and limits on address space break JavaScript engines."""

    def __init__(self, pid: int, resources: Resources) -> None:
        self._pid, self._resources, self._looked_at = pid, resources, time.monotonic()

    def enforce(self) -> None:
        """As in a container, the largest process is killed for memory. Too many processes end them all."""
        if (now := time.monotonic()) - self._looked_at < _LOOK_S:
            return
        self._looked_at, children = now, _children(int(now / _LOOK_S))
        family = [self._pid]
        for pid in family:
            family += children.get(pid, ())
        memory = {}
        for pid in family:
            with contextlib.suppress(psutil.Error):
                used = (process := psutil.Process(pid)).memory_info()
                memory[process] = used.rss - getattr(used, "shared", 0)
        doomed = list(memory) if len(memory) > self._resources.processes else []
        if sum(memory.values()) > self._resources.memory_gb * 2**30:
            doomed.append(max(memory, key=memory.__getitem__))
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()


@lru_cache(maxsize=1)
def _children(_moment: int) -> dict[int, list[int]]:
    """By parent. All the trials that run share one look at the machine's processes."""
    children = defaultdict(list)
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            children[psutil.Process(pid).ppid()].append(pid)
    return children
