"""Sandboxes whose files live on the host, and the plainest of them, `local`, which isolates nothing."""

import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

import psutil

from agentlab.core.errors import UserError
from agentlab.edits.errors import EditError
from agentlab.edits.workspace import Folder, Workspace
from agentlab.sandbox import installation, janitor, process, toolchain
from agentlab.sandbox.disk import needed, writing, written_since
from agentlab.sandbox.programs import host
from agentlab.sandbox.protocol import Command, Exit, Opener, Setup
from agentlab.sandbox.tree import Blob, clear
from agentlab.sandbox.watch import Watch
from agentlab.sandbox.workspace import Scope, diff_trees, lay_out, original, originals

_IDS_HOLD_S = 5  # too short for the system to go through all its process ids and use one again


def problem() -> str | None:
    return None if shutil.which("git") else "git is not on PATH. Install git."


class HostFolders:
    """A scratch folder holding workspace/, home/ and tmp/. `mount_point` is where named folders are seen."""

    workspace: str
    home: str

    def __init__(self, setup: Setup, opener: Opener, mount_point: str | None) -> None:
        if setup.image or setup.source is None:
            raise UserError(f"the image {setup.image} needs a container. Run with `--sandbox docker`.")
        self.setup, self._source = setup, setup.source
        self.programs = setup.environment.programs if setup.environment else ()
        machine = [mount_point, toolchain.identity(self.programs)] if setup.environment else None
        self.installed = installation.ensure(setup, opener, machine, host)
        self.folders = {**setup.mounts, **setup.installing, **installation.mount(self.installed)}
        self.mounts = {
            name: f"{mount_point}/{name}" if mount_point else str(path) for name, path in self.folders.items()
        }
        with needed(Path(tempfile.gettempdir())):
            self.scratch = Path(tempfile.mkdtemp(prefix="", dir=janitor.scratch_root()))
            for name in ("workspace", "home", "tmp"):
                (self.scratch / name).mkdir()
            self._left_out = lay_out(setup, self.scratch, self.installed, self.mounts)
        self._opened_at = time.time()

    def write_home(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            with writing(self.scratch / "home" / name):
                clear(self.scratch / "home", name).write_bytes(content)

    def read_home(self, path: str) -> bytes | None:
        try:
            return Folder(self.scratch / "home").read(path)
        except EditError:
            return None

    def patch(self) -> bytes:
        with needed(self.scratch), original(self._source) as base:
            return diff_trees(base, self.scratch / "workspace", self._left_out)

    def watch(self) -> None:
        self._watch = Watch(self.scratch / "workspace", self._left_out)
        self._scope = Scope(self._watch.gitignores)

    def changes(self, most_bytes: int, most_files: int) -> dict[str, tuple[bool, Blob | None]]:
        return {
            name: (is_new, None if size is None else self._watch.read(name, size))
            for name, is_new, size in self._scope.within(self._watch.changes(), most_bytes, most_files)
        }

    def originals(self, names: Sequence[str]) -> dict[str, Blob]:
        return originals(self._source, names)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.scratch).free

    def written_bytes(self) -> int:
        return written_since(self.scratch, self._opened_at)

    def keep(self, folder: Path) -> None:
        for name in ("workspace", "home"):
            shutil.move(self.scratch / name, clear(folder, name))

    def close(self) -> None:
        janitor.remove(self.scratch)

    def _variables(self, command: Command, tmp: str, tools: str) -> dict[str, str]:
        """All that the command gets. `tools` is where the toolchain's links are seen."""
        base = toolchain.defaults(workspace=self.workspace, home=self.home, tmp=tmp)
        base["PATH"] = ":".join([tools, *toolchain.SYSTEM_PATH])
        return toolchain.for_command(command, base, self.setup.environment, self.workspace, self.mounts)


class Local(HostFolders):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, Local, None)
        self.workspace = str(self.scratch / "workspace")
        self.home = str(self.scratch / "home")
        self.gateway_url = f"http://127.0.0.1:{setup.gateway.port}" if setup.gateway else None
        self.files: Workspace = Folder(self.scratch / "workspace")
        self._listed_at, self._older = time.monotonic(), set(psutil.pids())
        self._commands = count()

    def run(self, command: Command) -> Exit:
        env = self._variables(command, str(self.scratch / "tmp"), str(toolchain.bin_folder(self.programs)))
        env[janitor.MARKER] = str(mark := self.scratch / f"command-{next(self._commands)}")
        try:
            return process.run(command.argv, command, env, self.scratch / "workspace", self.setup.resources)
        finally:  # as in the other sandboxes, or one that left its group could write after the agent has ended
            self._end_processes(mark)

    def close(self) -> None:
        self._end_processes(self.scratch)
        super().close()

    def _end_processes(self, mark: Path) -> None:
        """Looking at every process would take a third of a short trial's time."""
        recent = time.monotonic() - self._listed_at < _IDS_HOLD_S
        janitor.kill_processes(mark, spared=self._older if recent else ())
