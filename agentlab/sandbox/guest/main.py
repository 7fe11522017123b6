"""Answer the host's requests until it hangs up, which ends the container.

As process 1 it gets no signal from inside the container, and with one thread it survives a fork bomb.
"""

import asyncio
import contextlib
import ctypes
import inspect
import itertools
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import agentlab.sandbox.guest.files as files
from agentlab.edits.errors import EditError
from agentlab.sandbox.guest.messages import MAX_LINE_BYTES, Message, decode, send
from agentlab.sandbox.guest.runtime import runnable

_MAX_CONNECTIONS = 128  # each takes a thread and two descriptors on the host
_NOT_STARTED = 127
_DRAIN_TURNS = 20
_PR_SET_DUMPABLE = 4


def main() -> None:
    if os.getpid() != 1:  # it ends commands by signalling every process that it can see
        sys.exit("agentlab's guest must be the first process of its container.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes our memory and streams to the agent
    os.umask(0o022)
    asyncio.run(_serve())


async def _serve() -> None:
    parts = (Commands(), Forwarder(), files.Memory(), files)  # the host names one of their functions
    requests = await _reader(sys.stdin, MAX_LINE_BYTES)
    send({"id": 0, "result": None})
    under_way = set()
    while line := await requests.readline():
        request = decode(line)
        operation = next(getattr(part, request["do"]) for part in parts if hasattr(part, request["do"]))
        under_way.add(task := asyncio.create_task(_answer(operation, request)))
        task.add_done_callback(under_way.discard)
    os._exit(0)


async def _answer(operation: Callable[..., Any], request: Message) -> None:
    try:
        result = operation(**request["with"])
        answer = {"result": await result if inspect.isawaitable(result) else result}
    except EditError as error:
        answer = {"refused": [error.code, error.message]}
    except Exception as error:
        answer = {"failed": str(error) or repr(error)}
    if "id" in request:
        send({"id": request["id"], **answer})


class Commands:
    def __init__(self) -> None:
        self._exits: dict[int, asyncio.Future[int]] = {}
        self._group: int | None = None  # of a command whose other processes may linger
        self._outputs: set[asyncio.Task[None]] = set()
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    async def run(self, argv: list[str], merged: bool, cap: int, linger: bool, **start: Any) -> Message:
        try:
            process = _start(runnable(argv), merged=merged, **start)
        except OSError as error:
            complaint = f"{error.filename or argv[0]}: {error.strerror}\n".encode()
            send({"stream": 0 if merged else 1, "data": complaint})
            return {"code": _NOT_STARTED, "dropped": []}
        exited = self._exits[process.pid] = asyncio.get_running_loop().create_future()
        pipes = enumerate([process.stdout, process.stderr])
        room = [cap] if merged else [cap, cap]
        copying = {asyncio.create_task(_copy(pipe, stream, room)) for stream, pipe in pipes if pipe}
        self._outputs = {task for task in self._outputs if not task.done()} | copying
        self._group = process.pid if linger else None
        process.returncode = code = await exited
        if linger:  # a server may hold the pipes open for good
            for _ in range(_DRAIN_TURNS):
                await asyncio.wait(copying, timeout=0.005)
        else:
            while self.stop():
                await asyncio.sleep(0.002)
            await asyncio.gather(*copying)
        dropped = [max(-left, 0) for left in room]
        room[:] = [0] * len(room)
        return {"code": code if code >= 0 else 128 - code, "dropped": dropped}

    def stop(self) -> bool:
        """Kill the command's processes. Says whether there was one."""
        return _signal(-(self._group or 1), signal.SIGKILL)

    def pause(self, paused: bool) -> None:
        _signal(-1, signal.SIGSTOP if paused else signal.SIGCONT)

    def _reap(self) -> None:
        """Orphans become our children too."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if exited := self._exits.pop(ended[0], None):
                    exited.set_result(os.waitstatus_to_exitcode(ended[1]))


def _signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except ProcessLookupError:
        return False
    return True


def _start(
    argv: list[str], env: dict[str, str], cwd: str, stdin: bytes, merged: bool
) -> subprocess.Popen[bytes]:
    with open(os.memfd_create("stdin"), "w+b") as file:  # noqa: PTH123
        file.write(stdin)
        file.seek(0)
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merged else subprocess.PIPE,
            start_new_session=True,
            preexec_fn=_go_first_when_memory_runs_out,
        )


def _go_first_when_memory_runs_out() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


async def _copy(pipe: IO[bytes], stream: int, room: list[int]) -> None:
    """Send bytes to the host while the stream has room, and count the rest."""
    reader = await _reader(pipe)
    while data := await reader.read(2**18):
        if room[stream] > 0:
            send({"stream": stream, "data": data[: room[stream]]})
        room[stream] -= len(data)


async def _reader(pipe: IO[Any], limit: int = 2**16) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(limit)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    return reader


class Forwarder:
    """Carries the connections to a loopback port over to the gateway, on the host."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._clients: dict[int, asyncio.StreamWriter] = {}

    async def listen(self, port: int) -> int:
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", port)
        return int(self._server.sockets[0].getsockname()[1])

    def deliver(self, connection: int, data: bytes) -> None:
        """From the gateway. No data means that it has hung up."""
        if data and connection in self._clients:
            self._clients[connection].write(data)
        elif not data and connection in self._clients:
            self._clients.pop(connection).close()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._clients) >= _MAX_CONNECTIONS:
            writer.close()
            return
        connection = next(self._numbers)
        self._clients[connection] = writer
        send({"connection": connection, "data": None})
        with contextlib.suppress(OSError):
            while data := await reader.read(2**18):
                send({"connection": connection, "data": data})
        send({"connection": connection, "data": b""})
