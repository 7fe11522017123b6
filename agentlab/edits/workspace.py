"""Where plans are read from and committed to. On the host, no link is followed and a commit can be undone."""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Protocol, Self, TypeVar

from agentlab.edits.errors import EditError

MAX_FILE_BYTES = 16 * 2**20
MAX_PATH_LENGTH = 4096
_MAX_LINKS = 40

T = TypeVar("T")


@dataclass(frozen=True)
class Write:
    """One file's part in a commit. None stands for no file; with no `mode`, the file keeps its own."""

    path: str
    before: bytes | None
    after: bytes | None
    mode: int | None = None


class Workspace(Protocol):
    """An agent's files. Every method fails with `EditError` alone."""

    def resolve(self, path: str) -> str:
        """The relative POSIX path, free of links, of a path as the agent writes it. It need not exist."""

    def read(self, path: str) -> bytes | None:
        """A regular file's bytes, or None if there is no such file."""

    def mode(self, path: str) -> int | None:
        """A file's permission bits, or None if there is no such file."""

    def commit(self, writes: Sequence[Write]) -> None:
        """Make all the writes or none. Refuse if a file no longer holds its `before`."""


class Folder:
    """A workspace in a host folder. `seen_as` is the folder's path inside the agent's sandbox."""

    def __init__(self, root: Path, seen_as: str | None = None) -> None:
        self.root = root.resolve()
        self._disk = Disk(self.root)
        names = [seen_as] if seen_as else [str(self.root), str(root.absolute())]
        self._prefixes = [PurePosixPath(name).parts[1:] for name in names]

    def resolve(self, path: str) -> str:
        _check_spelling(path)
        done: list[str] = []
        ahead, links = self._steps(path, path), 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                if not done:
                    raise _outside(path)
                done.pop()
            elif (target := self._disk.link_target("/".join([*done, name]))) is None:
                done.append(name)
            elif (links := links + 1) > _MAX_LINKS:
                raise EditError("FILE_NOT_FOUND", f"{path} is a loop of symbolic links.")
            else:
                done = [] if target.startswith("/") else done
                ahead += self._steps(target, path)
        if any(name.lower() == ".git" for name in done):
            raise EditError("PATH_OUTSIDE_WORKSPACE", f"{path} is git's own data, which cannot be edited.")
        return "/".join(done) or "."

    def read(self, path: str) -> bytes | None:
        path = self.resolve(path)
        with _coded(f"read {path}"):
            if (status := self._disk.status(path)) is None:
                return None
            _check_regular(path, status)
            # Without O_NONBLOCK, opening a FIFO waits for a writer.
            descriptor = self._disk.at(os.open, path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with os.fdopen(descriptor, "rb") as file:
                _check_regular(path, os.fstat(descriptor))  # it may have been swapped meanwhile
                data = file.read(status.st_size + 1)  # asking for the limit would allocate as much
                if len(data) > status.st_size:
                    data += file.read(MAX_FILE_BYTES)
        check_size(path, len(data))
        return data

    def mode(self, path: str) -> int | None:
        with _coded(f"read {path}"):
            status = self._disk.status(self.resolve(path))
        return None if status is None else status.st_mode & 0o777

    def commit(self, writes: Sequence[Write]) -> None:
        with _Journal(self.root) as journal:
            # Deletions go first, so that a file can take a folder's place and the reverse.
            for write in sorted(writes, key=lambda write: write.after is not None):
                path = self.resolve(write.path)
                if self.read(path) != write.before:
                    raise EditError("HASH_MISMATCH", f"{path} changed during the edit. Read it again.")
                with _coded(f"write {path}"):
                    if write.after is not None:
                        journal.put(path, write.after, write.mode)
                    elif write.before is not None:
                        journal.remove(path)

    def _steps(self, path: str, asked: str) -> list[str]:
        """The names to walk, last first. Those of an absolute path start at the root."""
        names = [name for name in path.split("/") if name not in ("", ".")]
        if not path.startswith("/"):
            return names[::-1]
        for prefix in self._prefixes:
            if tuple(names[: len(prefix)]) == prefix:
                return names[len(prefix) :][::-1]
        raise _outside(asked)


class Disk:
    """The agent's processes run while we write, so each operation walks down from the root by descriptor.

    Paths are relative and resolved. A folder swapped for a link makes the operation fail.
    """

    def __init__(self, root: Path) -> None:
        self._root = root

    @contextmanager
    def _parent(self, path: str) -> Iterator[tuple[int, str]]:
        *folders, name = path.split("/")
        parent = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for folder in folders:
                child = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                os.close(parent)
                parent = child
            yield parent, name
        finally:
            os.close(parent)

    def at(self, operation: Callable[..., T], path: str, *arguments: int, **options: bool) -> T:
        """Call a function of `os` that takes `dir_fd`."""
        with self._parent(path) as (parent, name):
            return operation(name, *arguments, dir_fd=parent, **options)

    def between(self, operation: Callable[..., None], old: str, new: str, **options: bool) -> None:
        with self._parent(old) as (source, old_name), self._parent(new) as (target, new_name):
            operation(old_name, new_name, src_dir_fd=source, dst_dir_fd=target, **options)

    def status(self, path: str) -> os.stat_result | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.at(os.stat, path, follow_symlinks=False)
        return None

    def link_target(self, path: str) -> str | None:
        with suppress(OSError):
            return str(self.at(os.readlink, path))
        return None

    def discard(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.at(os.unlink, path)

    def create(self, path: str, data: bytes, mode: int | None, like: os.stat_result | None) -> None:
        """A new file with the owner and, unless `mode` is given, the mode of `like`."""
        descriptor = self.at(os.open, path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if like is not None:
                kept = like.st_mode & 0o777  # set-id bits stay only with the same owner
                with suppress(OSError):
                    os.fchown(descriptor, like.st_uid, like.st_gid)
                    kept = stat.S_IMODE(like.st_mode)
                mode = kept if mode is None else mode
            if mode is not None:
                os.fchmod(descriptor, mode)


class _Journal(Disk):
    """Changes that are undone if the `with` block fails.

    Old files are kept under spare names until the end, so undoing writes no data and works on a full disk.
    """

    def __enter__(self) -> Self:
        self._undo: list[Callable[[], None]] = []
        self._spares: list[str] = []
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        problems = []
        for step in reversed(self._undo) if failure else ():
            try:
                step()
            except OSError as error:
                problems.append(error)
        if problems:
            raise EditError(
                "IO_ERROR",
                f"A write failed, and so did undoing the earlier ones ({problems[0]}). "
                f"Old contents are in: {', '.join(self._spares)}.",
            )
        for spare in self._spares:
            with suppress(OSError):
                self.discard(spare)

    def put(self, path: str, data: bytes, mode: int | None) -> None:
        """Swap a whole new file in: readers never see half of it, and other hard links keep the old one."""
        for folder in reversed(_folders_above(path)):
            if self.status(folder) is None:
                self.at(os.mkdir, folder)
                self._undo.append(partial(self.at, os.rmdir, folder))
        old, fresh, spare = self.status(path), _spare_beside(path), _spare_beside(path)
        self._undo.append(partial(self.discard, fresh))
        self.create(fresh, data, mode, old)
        if old is not None:
            try:
                self.between(os.link, path, spare, follow_symlinks=False)
            except OSError:  # a file system without hard links
                self.between(os.replace, path, spare)
            self._restore_on_failure(spare, path)
        self.between(os.replace, fresh, path)
        if old is None:
            self._undo.append(partial(self.discard, path))

    def remove(self, path: str) -> None:
        """Delete a file and, as git does, the folders that this leaves empty."""
        self.between(os.replace, path, spare := _spare_beside(""))
        self._restore_on_failure(spare, path)
        with suppress(OSError):  # raised at the first folder that holds something else
            for folder in _folders_above(path):
                if status := self.status(folder):
                    self.at(os.rmdir, folder)
                    self._undo.append(partial(self.at, os.mkdir, folder, stat.S_IMODE(status.st_mode)))

    def _restore_on_failure(self, spare: str, path: str) -> None:
        def restore() -> None:
            self.between(os.replace, spare, path)
            self.discard(spare)  # renaming one hard link onto another leaves both

        self._spares.append(spare)
        self._undo.append(restore)


def _spare_beside(path: str) -> str:
    return posixpath.join(posixpath.dirname(path), f".edit-{os.urandom(8).hex()}")


def check_size(what: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise EditError("FILE_TOO_LARGE", f"{what} is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")


def _folders_above(path: str) -> list[str]:
    """Innermost first, without the root."""
    return [str(folder) for folder in PurePosixPath(path).parents[:-1]]


def _check_spelling(path: str) -> None:
    try:
        usable = 0 < len(os.fsencode(path)) <= MAX_PATH_LENGTH and "\0" not in path
    except UnicodeError:
        usable = False
    if not usable:
        raise EditError("INVALID_EDIT_SPEC", f"{path[:80]!r} is not a file path.")


def _check_regular(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise EditError("FILE_IS_DIRECTORY", f"{path} is a directory. Name a file.")
    if not stat.S_ISREG(status.st_mode):
        raise EditError("FILE_NOT_FOUND", f"{path} is not a regular file.")
    check_size(path, status.st_size)


def _outside(path: str) -> EditError:
    return EditError("PATH_OUTSIDE_WORKSPACE", f"{path} leads outside the workspace. Use a path inside it.")


@contextmanager
def _coded(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Could not {action}: {error.strerror or error}."
        bad_name = error.errno == errno.ENAMETOOLONG
        raise EditError("INVALID_EDIT_SPEC" if bad_name else "IO_ERROR", message) from error
