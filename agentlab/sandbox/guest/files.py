"""The container's files: put them in, clean an image's repository, edit them, and tell which have changed."""

import os
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Any

from agentlab.edits.workspace import Folder, Write
from agentlab.sandbox.guest.messages import BATCH_BYTES
from agentlab.sandbox.guest.runtime import MOUNTS, RUNTIME, with_runtime_libraries
from agentlab.sandbox.tree import Blob, clear, ignore_rules, overlay, read, walk, write
from agentlab.sandbox.watch import Change, Watch

# Some agents use a login shell, and /etc/profile overwrites PATH.
_KEEP_PATH = 'if [ -n "${AGENTLAB_PATH:-}" ]; then PATH=$AGENTLAB_PATH; fi\n'
# No part of a workspace that is the whole file system.
_SYSTEM = ("bin", "dev", "lib", "lib64", "logs", "proc", "run", "sbin", "sys", "tmp", "usr", "var")
_GIT_VARIABLES = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
_KEPT_SETTINGS = ("core.filemode", "core.autocrlf", "core.eol", "core.symlinks")
_SUBMODULE = "160000 "


def prepare(workspace: str, home: str, empty: bool, made: list[str]) -> str:
    """Make the folders that commands count on. Returns the image's best shell."""
    if empty:
        shutil.rmtree(workspace, ignore_errors=True)
    elif workspace not in made and not Path(workspace).is_dir():
        raise FileNotFoundError(f"the image has no folder {workspace}")
    for folder in (*made, workspace, home, "/tmp"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    if Path("/etc/profile.d").is_dir():
        Path("/etc/profile.d/00-agentlab.sh").write_text(_KEEP_PATH)
    if Path(workspace).stat().st_uid:  # git distrusts another user's repository, even as root
        with Path(home, ".gitconfig").open("a") as config:
            config.write("\n[safe]\n\tdirectory = *\n")
    return shutil.which("bash", path="/bin:/usr/bin:/usr/local/bin") or "/bin/sh"


def put(root: str, blobs: dict[str, tuple[int, bytes]]) -> None:
    for name, (mode, content) in blobs.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        write(path, mode, content)


def get(root: str, names: list[str]) -> list[Blob | None]:
    """As many of the first as fit one message."""
    blobs: list[Blob | None] = []
    size = 0
    for path in (Path(root, name) for name in names):
        blobs.append(blob := read(path) if path.is_symlink() or path.is_file() else None)
        if blob and (size := size + len(blob.content)) > BATCH_BYTES:
            break
    return blobs


def look(root: str, method: str, path: str) -> Any:
    return getattr(Folder(Path(root)), method)(path)


def commit(root: str, writes: list[dict[str, Any]]) -> None:
    Folder(Path(root)).commit([Write(**fields) for fields in writes])


def free_bytes() -> int:
    return shutil.disk_usage("/").free


def killed_by_machine(cgroup: str = "/sys/fs/cgroup") -> bool:
    """Whether a process was killed for memory although the container never reached its own limit."""

    def words(pattern: str) -> list[str]:
        return [word for file in Path(cgroup).glob(pattern) for word in file.read_text().split()]

    events = words("memory.events") + words("memory/memory.oom_control")  # cgroups of version 2, and 1
    counts = dict(zip(events[::2], map(int, events[1::2]), strict=True))
    failed = counts.get("oom") or any(map(int, words("memory/memory*.failcnt")))
    peak, limit = words("memory/memory.max_usage_in_bytes"), words("memory/memory.limit_in_bytes")
    return bool(counts.get("oom_kill") and not failed and not (peak and int(peak[0]) >= int(limit[0])))


class Memory:
    """What the files were like at the start, kept where no process of the container can reach."""

    def watch(self, root: str, from_image: bool, home: str | None = None) -> dict[str, str]:
        """Returns the tree's .gitignore files."""
        top = Path(root).resolve()
        self._watch = Watch(top, _Skipped(top, _ignored(top) if from_image else set(), home))
        return self._watch.gitignores

    def watched(self) -> list[str]:
        return list(self._watch.start)

    def changed(self, lately: bool = False) -> list[Change]:
        return self._watch.changes() if lately else self._watch.all_changes()

    def guard(self, folders: list[str]) -> None:
        self._kept = {
            folder: {name: read(Path(folder, name)) for name, _ in walk(Path(folder))} for folder in folders
        }

    def restore(self) -> bool:
        """Put the guarded folders back. False if what was left there cannot be removed."""
        try:
            for folder, blobs in self._kept.items():
                clear(Path("/"), folder.lstrip("/")).mkdir()
                put(folder, dict(blobs))
        except (OSError, RecursionError):
            return False
        return True


class _Skipped:
    """Where the workspace holds the home, the dot files there are the agent program's own."""

    def __init__(self, root: Path, names: set[str], home: str | None) -> None:
        outside = (Path("/", name) for name in (*_SYSTEM, Path(RUNTIME).parent, MOUNTS))
        self._names = names | {str(path.relative_to(root)) for path in outside if root in path.parents}
        inside = home and Path(home).is_relative_to(root)
        self._dotted = (f"{Path(home).relative_to(root)}/.".removeprefix("./"),) if home and inside else ()

    def __contains__(self, name: object) -> bool:
        return name in self._names or str(name).startswith(self._dotted)


# An image's repository


def check_out(root: str, commit: str) -> None:
    """Reset the tracked files to `commit`, as the grader will. A patch against the image's changes would not apply."""
    repository = Path(root)
    _git(repository, "update-index", "-q", "--refresh", allow=(0, 1))
    _git(repository, "read-tree", "--reset", "-u", _commit(repository, commit))


def erase_future(root: str, commit: str, checked_out: bool) -> None:
    """Swap .git for a new one that holds `commit` and its ancestors. Nothing is copied that could hold more."""
    repository = Path(root)
    commit = _commit(repository, commit)
    for submodule in _submodules(repository):
        erase_future(str(submodule), "HEAD", checked_out=True)
    old = Path(_git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir"))
    new = repository / ".git-new"
    _copy_ancestry(repository, old, new, commit)
    _configure(repository, old, new)
    # Set-up commits often make every file executable, which would now show as a change to each.
    if not checked_out and commit != _commit(repository, "HEAD"):
        _git(repository, "config", "--file", str(new / "config"), "core.filemode", "false")
    for path in (*_borrowed_objects(old), old, repository / ".git"):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    new.rename(repository / ".git")
    _git(repository, "read-tree", commit)
    _git(repository, "update-index", "-q", "--refresh", allow=(0, 1))


def _copy_ancestry(repository: Path, old: Path, new: Path, commit: str) -> None:
    hashes = _git(repository, "rev-parse", "--show-object-format")
    layout = ("--bare", "--template=", "--initial-branch=main", f"--object-format={hashes}")
    _git(repository, "init", *layout, str(new))
    # Deltas are reused as they are, so this is a copy and not a compression.
    pack = ("pack-objects", "--quiet", "--revs", "--window=0", "--delta-base-offset")
    _git(repository, *pack, str(new / "objects/pack/pack"), stdin=f"{commit}\n")
    (new / "refs/heads/main").write_text(f"{commit}\n")
    if (old / "shallow").exists():
        ends = set((old / "shallow").read_text().split()) & set(_git(repository, "rev-list", commit).split())
        if ends:
            (new / "shallow").write_text("".join(f"{end}\n" for end in sorted(ends)))


def _configure(repository: Path, old: Path, new: Path) -> None:
    settings = {name: _git(repository, "config", name, allow=(0, 1)) for name in _KEPT_SETTINGS}
    settings |= {"core.bare": "false", "user.name": "dev", "user.email": "dev@localhost", "gc.auto": "0"}
    for name, value in settings.items():
        if value:
            _git(repository, "config", "--file", str(new / "config"), name, value)
    if (old / "info/exclude").is_file():
        (new / "info").mkdir(exist_ok=True)
        shutil.copyfile(old / "info/exclude", new / "info/exclude")


def _submodules(repository: Path) -> list[Path]:
    entries = _git(repository, "ls-files", "-z", "--stage").split("\0")
    folders = [repository / entry.partition("\t")[2] for entry in entries if entry.startswith(_SUBMODULE)]
    return [folder for folder in folders if (folder / ".git").exists()]


def _borrowed_objects(git_folder: Path) -> list[Path]:
    listing = git_folder / "objects/info/alternates"
    lines = listing.read_text().splitlines() if listing.exists() else []
    return [(git_folder / "objects" / line).resolve() for line in lines if line and not line.startswith("#")]


def _ignored(repository: Path) -> set[str]:
    """The untracked files and folders that git ignores, such as node_modules and build products."""
    if not (repository / ".git").exists():
        return set()
    listed = _git(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    # That also lists a folder which is not ignored itself, but so far holds only ignored files.
    names = _git(repository, "check-ignore", "-z", "--stdin", stdin=listed, allow=(0, 1))
    return {name.rstrip("/") for name in names.split("\0")}


def lay_overlay(root: str, removed: list[str], added: dict[str, bytes]) -> None:
    """Its changes are kept out of `git status`. A commit would change HEAD, which tests may name."""
    repository, names = Path(root), [*removed, *added]
    overlay(repository, removed, added)
    if not (repository / ".git").exists():
        return
    tracked = set(_git(repository, "ls-files", "-z").split("\0"))
    listing = "".join(f"{name}\0" for name in names if name in tracked)
    _git(repository, "update-index", "--skip-worktree", "-z", "--stdin", stdin=listing)
    exclude = repository / _git(repository, "rev-parse", "--git-path", "info/exclude")
    exclude.parent.mkdir(exist_ok=True)
    with exclude.open("a") as file:
        file.write(f"\n{ignore_rules(set(names) - tracked)}")


def _commit(repository: Path, name: str) -> str:
    found = _git(
        repository, "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}", allow=(0, 1)
    )
    if not found:
        raise LookupError(f"the repository at {repository} has no commit {name}")
    return found


def _git(repository: Path, *arguments: str, stdin: str = "", allow: Collection[int] = (0,)) -> str:
    # With its folder named, git does not mind who owns it.
    place = [] if arguments[0] == "init" else ["--git-dir=.git", "--work-tree=."]
    argv = with_runtime_libraries(f"{RUNTIME}/bin/git", "-c", "core.fsmonitor=false", *place, *arguments)
    done = subprocess.run(
        argv, cwd=repository, env=_GIT_VARIABLES, input=os.fsencode(stdin), capture_output=True
    )
    if done.returncode not in allow:
        raise RuntimeError(f"git {arguments[0]} failed in {repository}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")
