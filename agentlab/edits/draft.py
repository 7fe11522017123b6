"""A plan in the making: the workspace as a tool's changes would leave it, held in memory."""

import hashlib
import posixpath
from contextlib import suppress
from dataclasses import dataclass, field

from agentlab.edits.errors import EditError
from agentlab.edits.text import decode, encode, sendable
from agentlab.edits.workspace import MAX_PATH_LENGTH, Workspace, Write, check_size


@dataclass(frozen=True)
class FileChange:
    """A file that a call addressed. None stands for no file, and for one that could not be read."""

    path: str
    before: bytes | None
    after: bytes | None
    matcher: str | None = None


@dataclass
class _File:
    before: bytes | None
    after: bytes | None
    mode: int | None = None
    matchers: list[str | None] = field(default_factory=list)


class Draft:
    """Tools read and write here. Paths come from `resolve`, so two names for one file share an entry."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        #: What the tools that wrote here ask for, so that a transaction is no way round a check.
        self.syntax_checks: set[str | None] = set()
        self._files: dict[str, _File] = {}

    def resolve(self, path: str) -> str:
        return self.workspace.resolve(path)

    def is_link(self, path: str) -> bool:
        folder, name = posixpath.split(path.rstrip("/"))
        return posixpath.normpath(f"{self.resolve(folder or '.')}/{name}") != self.resolve(path)

    def read(self, path: str) -> bytes | None:
        return self._file(path).after

    def text(self, path: str, expected_sha256: str | None = None) -> str:
        """The text of a file that must exist."""
        data = self.read(path)
        if data is None:
            raise EditError("FILE_NOT_FOUND", f"{path} does not exist.")
        self.check_hash(path, expected_sha256)
        return decode(data)

    def check_hash(self, path: str, expected: str | None) -> None:
        if not expected:
            return
        data = self.read(path)
        actual = "no file" if data is None else hashlib.sha256(data).hexdigest()
        if actual != expected.strip().lower():
            raise EditError(
                "HASH_MISMATCH", f"{path} does not have the expected SHA-256 (found {actual}). Read it again."
            )

    def write_text(self, path: str, text: str, matcher: str | None) -> None:
        """Set a file's text, in the encoding that it has."""
        self.write(path, encode(text, like=self.read(path) or b""), matcher)

    def replace_text(self, path: str, text: str, matcher: str | None) -> None:
        """Like `write_text`, but an edit that changes nothing is refused."""
        current = self.read(path)
        self.write_text(path, text, matcher)
        if self.read(path) == current:
            raise EditError("NO_CHANGES", f"The new text equals the old text in {path}.")

    def write(self, path: str, data: bytes | None, matcher: str | None = None) -> None:
        """Set a file's bytes; None deletes it."""
        check_size(f"The new {path}", len(data or b""))
        file = self._file(path)
        file.after = data
        file.matchers.append(matcher)

    def mode(self, path: str) -> int | None:
        planned = self._file(path).mode
        return self.workspace.mode(path) if planned is None else planned

    def set_mode(self, path: str, mode: int | None) -> None:
        self._file(path).mode = mode

    def expect_vacated(self, path: str) -> None:
        """Treat a folder as gone, as the plan deletes files in it. The commit checks that it is."""
        self._files.setdefault(path, _File(None, None))

    def writes(self) -> list[Write]:
        writes = []
        for path, file in self._files.items():
            sets_mode = file.after is not None and file.mode is not None
            if file.after != file.before or (sets_mode and file.mode != self.workspace.mode(path)):
                writes.append(Write(path, file.before, file.after, file.mode))
        return writes

    def changes(self) -> list[FileChange]:
        return [
            FileChange(path, file.before, file.after, least_exact(file.matchers))
            for path, file in self._files.items()
            if file.matchers
        ]

    def untouched(self, paths: list[str]) -> list[FileChange]:
        """The records of a failed call that addressed these paths, usable or not."""
        found: dict[str, bytes | None] = {}
        for path in paths:
            name, data = sendable(path[:MAX_PATH_LENGTH]), None
            with suppress(EditError):
                name = self.resolve(path)
                data = self._file(name).before
            found[name] = data
        return [FileChange(path, data, data) for path, data in found.items()]

    def _file(self, path: str) -> _File:
        if path not in self._files:
            data = self.workspace.read(path)
            self._files[path] = _File(data, data)
        return self._files[path]


class Files:
    """A draft as a user's own tool sees it. Its changes are written together, and only if the tool returns."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def exists(self, path: str) -> bool:
        return self._draft.read(self._draft.resolve(path)) is not None

    def read(self, path: str) -> str:
        """A file's text with its own line endings. Writing it back gives the same bytes."""
        return self._draft.text(self._draft.resolve(path))

    def write(self, path: str, text: str, *, matcher: str | None = None) -> None:
        """Create or replace a file. `matcher` names the rule that found the place, for the match audit."""
        if not isinstance(text, str) or not isinstance(matcher, str | None):
            raise TypeError("Files.write takes its text and matcher as str")
        self._draft.write_text(self._draft.resolve(path), text, matcher)

    def delete(self, path: str) -> None:
        if self._draft.is_link(path):
            raise EditError("INVALID_EDIT_SPEC", f"{path} is a symbolic link, which cannot be removed.")
        self.read(path)
        self._draft.write(self._draft.resolve(path), None)


def least_exact(matchers: list[str | None]) -> str | None:
    """Any fuzzy rule outranks the named ones; among fuzzy rules, the first is reported."""
    order = [None, "symbol", "line_hash", "exact", "line_endings"]
    return max(matchers, key=lambda name: order.index(name) if name in order else len(order), default=None)
