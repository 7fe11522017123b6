"""Lay out the files that a sandbox starts with, and turn what became of them into a patch.

The workspace's own .git is never consulted: the agent may have committed, switched branch, deleted it, or planted
hooks and filters there.
"""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from agentlab.core.git import Snapshot, commit_all, git, scratch_repository
from agentlab.core.hashing import digest, files_under, folder_digests
from agentlab.sandbox import installation, janitor, tree
from agentlab.sandbox.protocol import Overlay, Setup, Source
from agentlab.sandbox.tree import Blob, clear
from agentlab.sandbox.watch import Change

_MAX_NEW_FILE_BYTES = 32 * 2**20
_MAX_FILE_BYTES = 256 * 2**20


def lay_out(setup: Setup, scratch: Path, installed: Path | None, mounts: Mapping[str, str]) -> set[str]:
    """Fill the empty workspace/ and home/ in `scratch`. Returns the paths that a patch leaves out."""
    assert setup.source is not None
    workspace = scratch / "workspace"
    _write_out(setup.source, workspace)
    removed = removed_by(setup.overlay, files_under(workspace)) if setup.overlay.remove else []
    tree.overlay(workspace, removed, setup.overlay.files)
    changed = [*removed, *setup.overlay.files]
    if isinstance(setup.source, Snapshot):
        _commit_index(setup.source, workspace, changed)
    elif setup.git:
        _make_repository(workspace)
    added = installation.furnish(installed, scratch, mounts) if installed else []
    if added and (workspace / ".git").is_dir():
        (workspace / ".git" / "info").mkdir(exist_ok=True)
        (workspace / ".git" / "info" / "exclude").write_bytes(os.fsencode(tree.ignore_rules(added)))
    return {*changed, *added}


def _write_out(source: Source, folder: Path) -> None:
    if isinstance(source, Snapshot):
        source.check_out(folder)
    else:
        copy_files(source, folder)


def _commit_index(snapshot: Snapshot, workspace: Path, changed: list[str]) -> None:
    """The repository gets this commit's objects and no other, since the store holds later ones."""
    tree = snapshot.tree
    if changed:
        names = b"".join(os.fsencode(name) + b"\0" for name in changed)
        flags = ("--add", "--remove", "--replace", "-z", "--stdin")
        snapshot.git("update-index", *flags, cwd=workspace, stdin=names)
        tree = snapshot.git("write-tree", cwd=workspace).decode().strip()
    commit = snapshot.git("commit-tree", "-m", "Initial commit", tree, cwd=workspace)
    flags = ("-q", "--revs", "--window=0", "--threads=1", ".git/objects/pack/pack")
    snapshot.git("-c", "core.fsync=none", "pack-objects", *flags, cwd=workspace, stdin=commit)
    (workspace / ".git" / "refs" / "heads" / "main").write_bytes(commit)


def _make_repository(workspace: Path) -> None:
    """The same files always give the same .git, and copying that is much cheaper than three git commands."""
    modes = [(workspace / name).lstat().st_mode for name in files_under(workspace)]
    kept = janitor.scratch_root() / f"git-{digest(folder_digests(workspace), modes)}"
    if kept.is_dir():
        shutil.copytree(kept, workspace / ".git", copy_function=shutil.copyfile)
        return
    commit_all(workspace)
    draft = shutil.copytree(workspace / ".git", workspace.with_name("git"))
    with contextlib.suppress(OSError):  # another trial was first
        draft.rename(kept)


def removed_by(overlay: Overlay, names: Iterable[str]) -> list[str]:
    return list(map(str, GitIgnoreSpec.from_lines(overlay.remove).match_files(names)))


def original(source: Source) -> contextlib.AbstractContextManager[Path]:
    """A folder with the source's files, to read."""
    return contextlib.nullcontext(source) if isinstance(source, Path) else working_copy(source)


def originals(source: Source, names: Sequence[str]) -> dict[str, Blob]:
    """Some of the source's files, without writing out the rest."""
    if isinstance(source, Path):
        return {name: tree.read(source / name) for name in names}
    with scratch_repository() as scratch:
        source.git("read-tree", source.tree, cwd=scratch)
        listed = b"".join(os.fsencode(name) + b"\0" for name in names)
        source.git("checkout-index", "-z", "--stdin", cwd=scratch, stdin=listed)
        return {name: tree.read(scratch / name) for name in names}


@contextlib.contextmanager
def working_copy(source: Source) -> Iterator[Path]:
    """A temporary folder with the source's files, to change."""
    with tempfile.TemporaryDirectory(dir=janitor.scratch_root()) as scratch:
        _write_out(source, Path(scratch))
        janitor.remove(Path(scratch, ".git"))
        yield Path(scratch)


def copy_files(source: Path, target: Path) -> None:
    """Copy as git would check out: writable, keeping only links and the run bit."""
    for name in files_under(source):
        file, copy = source / name, target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy, follow_symlinks=False)
        if not copy.is_symlink():
            copy.chmod(0o755 if file.stat().st_mode & stat.S_IXUSR else 0o644)


def lay_over(folder: Path, files: Path, delete: Iterable[str]) -> None:
    """Copy `files` over `folder`, whatever stands in their place there."""
    for name in (*delete, *files_under(files)):
        clear(folder, name)
    copy_files(files, folder)


class Scope:
    """Which files may be part of a patch, given the .gitignore files that the workspace began with."""

    def __init__(self, gitignores: Mapping[str, str], left_out: Collection[str] = ()) -> None:
        self._left_out = set(left_out)  # files and folders
        self._rules = {
            PurePosixPath(name).parent: GitIgnoreSpec.from_lines(text.splitlines())
            for name, text in gitignores.items()
        }

    def admits(self, name: str, size: int, *, is_new: bool) -> bool:
        if self._left_out and not self._left_out.isdisjoint([name, *map(str, PurePosixPath(name).parents)]):
            return False
        if is_new:
            return size <= _MAX_NEW_FILE_BYTES and not self._ignores(PurePosixPath(name))
        return size <= _MAX_FILE_BYTES

    def within(
        self, changes: Iterable[Change], most_bytes: float = inf, most_files: float = inf
    ) -> list[Change]:
        admitted = [
            (name, new, size) for name, new, size in changes if self.admits(name, size or 0, is_new=new)
        ]
        if len(admitted) > most_files or sum(size or 0 for _, _, size in admitted) > most_bytes:
            raise OverflowError("the files that changed were too many or too large to keep")
        return admitted

    def _ignores(self, path: PurePosixPath) -> bool:
        for folder in path.parents:
            rules = self._rules.get(folder)
            if rules and (found := rules.check_file(path.relative_to(folder)).include) is not None:
                return found
        return False


def diff_trees(base: Path, changed: Path, left_out: Collection[str] = ()) -> bytes:
    """A git binary diff."""
    old, new = dict(tree.walk(base, left_out)), dict(tree.walk(changed, left_out))
    scope = Scope(tree.gitignores(base, old))
    before: dict[str, Blob] = {}
    after: dict[str, Blob] = {}
    for name in old.keys() | new.keys():
        if name in new and not scope.admits(name, new[name].st_size, is_new=name not in old):
            continue
        was = tree.read(base / name) if name in old else None
        now = tree.read(changed / name) if name in new else None
        if was and was != now:
            before[name] = was
        if now and now != was:
            after[name] = now
    return diff_blobs(before, after)


def diff_blobs(before: Mapping[str, Blob], after: Mapping[str, Blob]) -> bytes:
    if not before and not after:
        return b""
    with scratch_repository() as scratch:
        commits = _commit(b"before", before) + _commit(b"after", after)
        git("fast-import", "--quiet", cwd=scratch, stdin=commits)
        return git("diff-tree", "--patch", "--binary", "before", "after", cwd=scratch)


def _commit(branch: bytes, blobs: Mapping[str, Blob]) -> bytes:
    parts = [b"commit refs/heads/%b\ncommitter dev <dev@localhost> 0 +0000\ndata 0\n" % branch]
    for name, (mode, content) in blobs.items():
        quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(name))
        parts.append(b'M %o inline "%b"\ndata %d\n%b\n' % (mode, quoted, len(content), content))
    return b"".join(parts)
