"""Tell what has changed in a tree while an agent works in it. It also runs inside containers.

Meanwhile, unlike `tree`, it changes no permission, and follows no link even if one takes a folder's place.
"""

import os
import stat
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path

from agentlab.core.hashing import LITTER
from agentlab.sandbox.tree import EXECUTABLE, FILE, LINK, Blob, gitignores, walk

Stamp = tuple[int, ...]
Change = tuple[str, bool, int | None]  # a file's name, whether the tree began without it, and its size if any

_TICK_NS = 20_000_000  # two writes within one tick of the system's clock may leave the same stamp
_SIZE, _CTIME = 0, 1

# No process can set a file's ctime back.
_stamp = attrgetter("st_size", "st_ctime_ns", "st_mtime_ns", "st_ino", "st_mode")


class Watch:
    """It is made before anything has run in the tree."""

    def __init__(self, root: Path, skip: Container[str]) -> None:
        self._root, self._skip, files = root, skip, dict(walk(root, skip))
        self.start: dict[str, Stamp] = {name: _stamp(status) for name, status in files.items()}
        self.gitignores, self._last = gitignores(root, files), self.start

    def changes(self) -> list[Change]:
        """The files that may have changed since the last call. None is read."""
        recent, now = time.time_ns() - _TICK_NS, dict[str, Stamp]()
        self._scan(str(self._root), None, "", now)
        changes = [] if now == self._last else self._between(self._last, now)
        unsure = [name for name, _, _ in changes if name in now and now[name][_CTIME] > recent]
        self._last = now | dict.fromkeys(unsure, ())
        return changes

    def all_changes(self) -> list[Change]:
        """Since the start, once nothing runs."""
        now = {name: _stamp(status) for name, status in walk(self._root, self._skip)}
        return self._between(self.start, now)

    def _between(self, then: dict[str, Stamp], now: dict[str, Stamp]) -> list[Change]:
        changed = [name for name, found in now.items() if found != then.get(name)]
        return [
            (name, name not in self.start, now[name][_SIZE] if name in now else None)
            for name in (*changed, *(then.keys() - now.keys()))
        ]

    def read(self, name: str, size: int) -> Blob | None:
        *folders, base = name.split("/")
        with suppress(FileNotFoundError), _opened(str(self._root), *folders) as folder:
            mode = os.lstat(base, dir_fd=folder).st_mode
            if stat.S_ISLNK(mode):
                return Blob(LINK, os.readlink(os.fsencode(base), dir_fd=folder))
            with os.fdopen(os.open(base, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                return Blob(EXECUTABLE if mode & stat.S_IXUSR else FILE, file.read(size))
        return None

    def _scan(self, folder: str, parent: int | None, prefix: str, found: dict[str, Stamp]) -> None:
        with suppress(FileNotFoundError), _opened(folder, parent=parent) as opened:
            for base in os.listdir(opened):  # noqa: PTH208
                if base in LITTER or (name := prefix + base) in self._skip or base.lower() == ".git":
                    continue
                try:
                    status = os.lstat(base, dir_fd=opened)
                except FileNotFoundError:
                    continue
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    found[name] = _stamp(status)
                elif stat.S_ISDIR(status.st_mode):
                    self._scan(base, opened, f"{name}/", found)


@contextmanager
def _opened(first: str, *inner: str, parent: int | None = None) -> Iterator[int]:
    folder = os.open(first, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if inner:
            with _opened(*inner, parent=folder) as last:
                yield last
        else:
            yield folder
    finally:
        os.close(folder)
