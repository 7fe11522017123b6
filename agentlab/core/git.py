"""Git on the host: commands, patches, and snapshots that many tasks share."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from agentlab.core.errors import InfraError

# Fixed, so that the same files always give the same commit.
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "dev"), ("EMAIL", "dev@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}
_CONFIG = "[user]\n\tname = dev\n\temail = dev@localhost\n[maintenance]\n\tauto = false\n"
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # in a hook, these name another repository
_NO_CONVERSIONS = "* -text -eol -crlf -ident -filter -working-tree-encoding\n"

# A folder of git packs, beside the tasks' folders. A pack is named by its content, so stores merge by copying.
STORE = "_snapshots"


class PatchRejected(Exception):
    """The patch does not fit the folder, which is unchanged."""


def git(*arguments: str, cwd: Path, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """With nobody's configuration."""
    if (done := _run(arguments, cwd, stdin, env or {})).returncode:
        raise InfraError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def users_git(*arguments: str, cwd: Path, stdin: bytes = b"", timeout_s: float | None = None) -> bytes:
    """With the user's configuration, which has their credentials and says whose folders git may trust."""
    env = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
    env["GIT_TERMINAL_PROMPT"] = "0"
    argv = ["git", "--no-optional-locks", "--no-replace-objects", "-C", str(cwd), *arguments]
    try:
        done = subprocess.run(argv, input=stdin, capture_output=True, env=env, timeout=timeout_s)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InfraError(str(error)) from None
    if done.returncode and (arguments[0], done.returncode) != ("grep", 1):  # which only found nothing
        raise InfraError(done.stderr.decode(errors="replace").strip().removeprefix("fatal: "))
    return done.stdout


def new_repository(folder: Path) -> None:
    """An empty one, in which files keep their bytes: info/attributes outranks the tree's own."""
    for name in ("objects/pack", "refs/heads", "info"):
        (folder / ".git" / name).mkdir(parents=True)
    (folder / ".git" / "HEAD").write_text("ref: refs/heads/main\n")
    (folder / ".git" / "config").write_text(f"[core]\n\tprotectNTFS = false\n{_CONFIG}")
    (folder / ".git" / "info" / "attributes").write_text(_NO_CONVERSIONS)


@contextmanager
def scratch_repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="agentlab-git-") as scratch:
        new_repository(Path(scratch))
        yield Path(scratch)


def commit_all(folder: Path) -> None:
    """Make `folder` a repository whose only commit holds its files."""
    git("init", "--quiet", "--template=", "--initial-branch=main", cwd=folder)
    with (folder / ".git" / "config").open("a") as config:
        config.write(_CONFIG)
    git("add", "--all", cwd=folder)
    git("commit", "--quiet", "--allow-empty", "--message=Initial commit", cwd=folder)


def apply_patch(folder: Path, patch: bytes) -> list[str]:
    """Returns the paths that the patch touches."""
    if not patch.strip():
        return []
    with scratch_repository() as scratch:  # with one of its own, git looks for no enclosing one

        def apply(*flags: str) -> subprocess.CompletedProcess[bytes]:
            place = (f"--git-dir={scratch / '.git'}", "--work-tree=.")
            done = _run([*place, "apply", "--whitespace=nowarn", *flags], folder, patch, {})
            if done.returncode < 0:
                raise InfraError(f"git apply was ended by signal {-done.returncode}")
            return done

        if (check := apply("--check", "--numstat", "-z")).returncode:
            if apply("--check", "--reverse").returncode == 0:
                raise PatchRejected("the patch applies only in reverse")
            raise PatchRejected(f"the patch does not apply: {_complaint(check)}")
        if (done := apply()).returncode:
            raise InfraError(f"git could not write the patched files: {_complaint(done)}")
    return [row.split(b"\t", 2)[-1].decode(errors="replace") for row in check.stdout.split(b"\0") if row]


@dataclass(frozen=True)
class Snapshot:
    store: Path  # any folder of git objects
    tree: str

    def git(self, *arguments: str, cwd: Path, stdin: bytes = b"") -> bytes:
        """Run git in a repository that can read the store for the length of this command."""
        quoted = str(self.store).replace("\\", "\\\\").replace('"', '\\"')
        return git(*arguments, cwd=cwd, stdin=stdin, env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'})

    def check_out(self, folder: Path) -> None:
        """Write the files, byte for byte, and a .git whose index lists them but which holds no object."""
        new_repository(folder)
        self.git("read-tree", "--reset", "-u", self.tree, cwd=folder)

    def files(self) -> dict[str, str]:
        """The id of each file's content, by path."""
        with scratch_repository() as scratch:
            listed = os.fsdecode(self.git("ls-tree", "-r", "-z", self.tree, cwd=scratch))
        entries = (entry.split("\t", 1) for entry in listed.split("\0")[:-1])
        return {name: about.split()[2] for about, name in entries}

    def keep_in(self, store: Path) -> "Snapshot":
        """Add to that store the objects that it lacks."""
        kept = Snapshot(store, self.tree)
        (store / "pack").mkdir(parents=True, exist_ok=True)
        with FileLock(store / ".lock"), scratch_repository() as scratch:
            objects = self.git("rev-list", "--objects", "--no-object-names", self.tree, cwd=scratch)
            found = kept.git("cat-file", "--batch-check", cwd=scratch, stdin=objects).splitlines()
            if lacking := b"".join(line.split()[0] + b"\n" for line in found if line.endswith(b" missing")):
                pack = self.git("pack-objects", "-q", "--stdout", cwd=scratch, stdin=lacking)
                into_store = {"GIT_OBJECT_DIRECTORY": str(store)}
                git("index-pack", "--stdin", cwd=scratch, stdin=pack, env=into_store)
        return kept


def _run(
    arguments: Sequence[str], cwd: Path, stdin: bytes, env: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", **_IDENTITY, **env}
    try:
        return subprocess.run(["git", *arguments], cwd=cwd, env=env, input=stdin, capture_output=True)
    except OSError as error:
        raise InfraError(f"git could not be started: {error.strerror}") from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = done.stderr.decode(errors="replace").splitlines()
    return "; ".join(line.removeprefix("error: ") for line in lines[:4])
