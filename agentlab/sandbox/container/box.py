"""The `docker` sandbox: a container with no network, no host mount and limited resources."""

import posixpath
import tarfile
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

from agentlab.core.errors import InfraError
from agentlab.edits.errors import EditError
from agentlab.edits.workspace import Workspace, Write
from agentlab.sandbox import installation, janitor, tree
from agentlab.sandbox.container import images, startup
from agentlab.sandbox.container.engine import CONTENT, connect, failing_as, program_volume, runtime_volume
from agentlab.sandbox.container.running import Guest
from agentlab.sandbox.disk import needed, require
from agentlab.sandbox.guest.runtime import MOUNTS, RUNTIME
from agentlab.sandbox.protocol import Command, Exit, Machine, Setup
from agentlab.sandbox.toolchain import INSTALLED, defaults, for_command
from agentlab.sandbox.tree import Blob
from agentlab.sandbox.workspace import Scope, diff_blobs, lay_out, originals, removed_by

_LOGS = ("/logs/agent", "/logs/artifacts", "/logs/verifier")  # a machine's scripts count on them
_MACHINE_PATCH_BYTES = 32 * 2**20  # its patch is only for reading, and agents install whole toolchains

_logins: dict[tuple[str, str], dict[str, str]] = {}  # by image and working folder


class Container:
    def __init__(self, setup: Setup) -> None:
        if setup.image:
            images.prepare(setup.image, setup.build, setup.machine)
        self._engine, image = connect(), images.details(setup.image)
        self.setup = setup = _with_machine(setup)
        self._image, declared = image["Id"], startup.declared_variables(image)
        self.workspace = posixpath.normpath(setup.workdir or image["Config"].get("WorkingDir") or "/")
        # An image keeps toolchains and package caches in its own home.
        self.home = declared["HOME"] if setup.image else "/home/agent"
        self.installed = installation.ensure(
            setup, Container, self._image, partial(images.platform, setup.image)
        )
        self._folders = {**setup.mounts, **installation.mount(self.installed)}
        self.mounts = {name: f"{MOUNTS}/{name}/{CONTENT}" for name in (*self._folders, *setup.installing)}
        self._originals: dict[str, Blob | None] = {}
        with ExitStack() as stack:
            self._guest = self._start(images.default(image["Architecture"])["Id"], stack)
            self.id, self.put = self._guest.id, self._guest.put
            self.gateway_url = f"http://127.0.0.1:{self._guest.port}" if setup.gateway else None
            self._require_space()
            self.files: Workspace = _Files(self._guest, self.workspace)
            self._prepare(declared, image["Config"].get("Entrypoint") or ())
            stack.pop_all()

    def run(self, command: Command) -> Exit:
        base = self._env if command.login else self._declared
        env = for_command(command, base, self.setup.environment, self.workspace, self.mounts)
        if self.setup.login and command.login:
            env["AGENTLAB_PATH"] = env["PATH"]
        ended = self._guest.run(command, env, self.workspace)
        if self._guest.call("killed_by_machine"):
            raise InfraError("the engine's machine ran out of memory and killed a process. Lower `jobs`")
        self._require_space()
        return ended

    def write_home(self, files: Mapping[str, bytes]) -> None:
        self.put(self.home, ((name, Blob(tree.FILE, content)) for name, content in files.items()))

    def read_home(self, path: str) -> bytes | None:
        return self.read(self.home, path)

    def read(self, folder: str, path: str) -> bytes | None:
        try:
            return _Files(self._guest, folder).read(path)
        except EditError:
            return None

    def restore(self) -> bool:
        """Put the machine's guarded folders back as they were. Says whether that could be done."""
        return bool(self._guest.call("restore"))

    def patch(self) -> bytes:
        self._require_space()
        self._guest.call("pause", paused=True)
        changed = self._scope.within(self._guest.call("changed"))
        if self.setup.machine:
            changed.sort(key=lambda change: (change[0].count("/"), change[2] or 0))
            totals = list(accumulate(size or 0 for _, _, size in changed))
            del changed[bisect_right(totals, _MACHINE_PATCH_BYTES) :]
        after = self._guest.get(self.workspace, [name for name, _, size in changed if size is not None])
        self._guest.call("pause", paused=False)
        return diff_blobs(self.originals([name for name, is_new, _ in changed if not is_new]), after)

    def watch(self) -> None:
        """It has watched since it started."""

    def changes(self, most_bytes: int, most_files: int) -> dict[str, tuple[bool, Blob | None]]:
        changed = self._scope.within(self._guest.call("changed", lately=True), most_bytes, most_files)
        found = self._guest.get(self.workspace, [name for name, _, size in changed if size is not None])
        return {name: (is_new, found.get(name)) for name, is_new, _ in changed}

    def originals(self, names: Sequence[str]) -> dict[str, Blob]:
        """An image's come from a second container, which no agent has touched."""
        if (source := self.setup.source) is not None:
            return originals(source, names)
        if lacking := [name for name in names if name not in self._originals]:
            quiet = replace(self.setup, gateway=None, network=False)
            with closing(Guest(self._engine, self._image, self._runtime, quiet)) as untouched:
                self._check_out(untouched)
                self._originals |= dict.fromkeys(lacking) | untouched.get(self.workspace, lacking)
        return {name: blob for name in names if (blob := self._originals[name])}

    def free_bytes(self) -> int:
        return int(self._guest.call("free_bytes"))

    def written_bytes(self) -> int:
        with failing_as("measure a container"):
            found = self._engine.api.containers(all=True, size=True, filters={"id": self.id})
        return sum(int(container.get("SizeRw") or 0) for container in found)

    def keep(self, folder: Path) -> None:
        for name, inside in {"": self.mounts[INSTALLED], "workspace": self.workspace}.items():
            with failing_as(f"copy {inside} out of a container"), tempfile.TemporaryFile() as file:
                file.writelines(self._engine.api.get_archive(self.id, f"{inside}/.")[0])
                file.seek(0)
                with tarfile.open(fileobj=file) as archive:
                    archive.extractall(tree.clear(folder, name) if name else folder, filter="tar")
        home = tree.clear(folder, "home")
        home.mkdir()
        written = self._guest.get(self.home, [name for name, _, _ in self._guest.call("changed")])
        for name, blob in written.items():
            tree.write(tree.clear(home, name), *blob)

    def close(self) -> None:
        self._guest.close()

    def _require_space(self) -> None:
        require(self.free_bytes(), "the container engine's storage")

    def _start(self, default_image: str, stack: ExitStack) -> Guest:
        self._runtime = {posixpath.dirname(RUNTIME): runtime_volume(self._engine, default_image)}
        mounts = self._folders
        cached = {name: program_volume(self._engine, default_image, path) for name, path in mounts.items()}
        programs = {f"{MOUNTS}/{name}": volume for name, volume in cached.items() if volume}
        guest = stack.enter_context(
            closing(Guest(self._engine, self._image, self._runtime | programs, self.setup))
        )
        for name in mounts:
            if not cached[name]:
                guest.put(self.mounts[name], _blobs(mounts[name]))
        return guest

    def _prepare(self, declared: dict[str, str], entry_point: Sequence[str]) -> None:
        """Bring the files and the environment to where the agent finds them, and watch for changes from then on."""
        setup = self.setup
        copied = setup.source is not None
        made = [self.workspace, *_LOGS] if setup.machine else []
        shell = self._guest.call("prepare", workspace=self.workspace, home=self.home, empty=copied, made=made)
        left_out = self._lay_out_workspace() if copied else None
        if not copied:
            self._check_out(self._guest)
            if commit := setup.base_commit:
                self._guest.call(
                    "erase_future", root=self.workspace, commit=commit, checked_out=setup.checkout
                )
        self._declared = declared | {"HOME": self.home}
        self._env = self._environment(self._declared, shell)
        if setup.machine:
            self._boot(setup.machine, entry_point)
        if setup.installing:  # no patch is taken, and of its home only what the set-up writes is kept
            self._guest.call("watch", root=self.home, from_image=False)
        else:
            rules = self._guest.call("watch", root=self.workspace, from_image=not copied, home=self.home)
            self._scope = Scope(rules, self._overlay() if left_out is None else left_out)

    def _lay_out_workspace(self) -> set[str]:
        """Returns the paths that the patch leaves out. A .git is made here, since the image may have no git."""
        setup, root = self.setup, janitor.scratch_root()
        with needed(root), tempfile.TemporaryDirectory(dir=root) as scratch:
            workspace, home = Path(scratch, "workspace"), Path(scratch, "home")
            workspace.mkdir()
            left_out = lay_out(setup, Path(scratch), self.installed, self.mounts)
            self._guest.put(self.workspace, _blobs(workspace))
            self._guest.put(f"{self.workspace}/.git", _blobs(workspace / ".git"))
            self._guest.put(self.home, _blobs(home))
        return left_out

    def _check_out(self, guest: Guest) -> None:
        setup = self.setup
        if setup.base_commit and setup.checkout:
            guest.call("check_out", root=self.workspace, commit=setup.base_commit)
        if setup.machine and setup.machine.files:
            guest.put(self.workspace, _blobs(setup.machine.files))

    def _overlay(self) -> set[str]:
        """Make the arm's changes to an image's files, and return their paths."""
        overlay = self.setup.overlay
        removed = removed_by(overlay, self._guest.call("watched")) if overlay.remove else []
        if removed or overlay.files:
            self._guest.call("lay_overlay", root=self.workspace, removed=removed, added=dict(overlay.files))
        return {*removed, *overlay.files}

    def _boot(self, wanted: Machine, entry_point: Sequence[str]) -> None:
        variables = startup.filled(wanted.variables)
        self._env, self._declared = self._env | variables, self._declared | variables
        self._guest.lingers = True
        startup.boot(self.run, entry_point, wanted.healthcheck)
        self._guest.call("guard", folders=wanted.guarded)

    def _environment(self, declared: dict[str, str], shell: str) -> dict[str, str]:
        if not self.setup.login:
            return declared
        env = defaults(workspace=self.workspace, home=self.home, tmp="/tmp") | {"SHELL": shell} | declared
        if self.setup.image is None:
            return env
        if (key := (self._image, self.workspace)) not in _logins:
            _logins[key] = startup.after_login(self._guest, shell, env, self.workspace)
        return _logins[key]


class _Files:
    """A folder in the container. The guest runs the same `Folder` as the other sandboxes do on the host."""

    def __init__(self, guest: Guest, root: str) -> None:
        self._guest, self._root = guest, root

    def resolve(self, path: str) -> Any:
        return self._guest.call("look", root=self._root, method="resolve", path=path)

    def read(self, path: str) -> bytes | None:
        return cast(bytes | None, self._guest.call("look", root=self._root, method="read", path=path))

    def mode(self, path: str) -> Any:
        return self._guest.call("look", root=self._root, method="mode", path=path)

    def commit(self, writes: Sequence[Write]) -> None:
        self._guest.call("commit", root=self._root, writes=[asdict(write) for write in writes])


def _with_machine(setup: Setup) -> Setup:
    if (wanted := setup.machine) is None:
        return setup
    given = setup.resources
    limits = replace(given, cpus=wanted.cpus or given.cpus, memory_gb=wanted.memory_gb or given.memory_gb)
    return replace(setup, resources=limits, network=setup.network or wanted.network)


def _blobs(folder: Path) -> Iterator[tuple[str, Blob]]:
    folder = folder.resolve()
    return ((name, tree.read(folder / name)) for name, _ in tree.walk(folder))
