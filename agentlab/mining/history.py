"""Read a repository's history as a list of changes. Nothing here writes to the user's repository.

The history is that of HEAD, by first parents. A candidate changes both source and tests. Its test files are hidden,
its source and support files are the solution, and docs, changelogs and lock files are left out.
"""

import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from filelock import FileLock

from agentlab.config.settings import RepositorySettings
from agentlab.core.diffs import sections
from agentlab.core.errors import InfraError, UserError
from agentlab.core.files import decode
from agentlab.core.git import users_git
from agentlab.core.hashing import digest
from agentlab.core.mined import Origin
from agentlab.core.progress import say
from agentlab.core.project import cache_root
from agentlab.sandbox.programs import built_once
from agentlab.tasks.paths import Role, imported_by_source, may_import, role

MAX_FILES, MAX_LINES = 20, 600  # of a solution
_SUBMODULE, _LINK = "160000", "120000"  # git's modes
_NO_BLOB = ("000000", _SUBMODULE)
_PULL_REQUEST = re.compile(r"\(#\d+\)$|^Merge pull request |^Merged in ")
_BATCH = 200  # commits


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: list[str]
    date: datetime
    subject: str


@dataclass(frozen=True)
class ChangedFile:
    path: str
    mode: str  # after the change
    before: str | None  # ids of blobs; None where there is no file
    after: str | None
    role: Role
    link: bool  # before the change or after it


@dataclass(frozen=True)
class Diff:
    """A commit against its first parent: for a merge, all that the branch brought."""

    commit: Commit
    files: list[ChangedFile]

    def of(self, *roles: Role) -> list[ChangedFile]:
        return [file for file in self.files if file.role in roles and file.mode != _SUBMODULE]

    @property
    def solution(self) -> list[ChangedFile]:
        return self.of("source", "support")

    @property
    def lacks(self) -> str | None:
        """Why it is no candidate."""
        if not self.commit.parents:
            return "is the first commit"
        if not self.of("source"):
            return "changes no source"
        return None if any(file.after for file in self.of("test")) else "changes no test"


class Repository:
    def __init__(self, settings: RepositorySettings) -> None:
        assert settings.repo is not None
        self.settings, self.name, self._place = settings, settings.name, settings.repo
        self.folder = _clone(settings.repo) if settings.is_url else Path(settings.repo)
        self.git = partial(users_git, cwd=self.folder)
        self._check()
        self.objects = (self.folder / self.text("rev-parse", "--git-path", "objects")).resolve()
        origin = settings.repo if settings.is_url else self.text("config", "--default=", "remote.origin.url")
        hosted = re.search(r"(?://[^/]+/|@[^/]+:)(?:.*/)?([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin)
        self.label = hosted[1] if hosted else self.name
        self._commits: dict[str, Commit] = {}

    def text(self, *arguments: str) -> str:
        return self.git(*arguments).decode(errors="replace").strip()

    def _check(self) -> None:
        if shutil.which("git") is None:
            raise UserError("mining needs git, which is not on PATH. Install git.")
        try:
            shallow, hashing, inside = (
                self.text("rev-parse", flag)
                for flag in ("--is-shallow-repository", "--show-object-format", "--show-prefix")
            )
        except InfraError as error:
            raise UserError(
                f"{self.folder} is not a git repository ({error}). Give the folder of a clone, or a git URL."
            ) from None
        if inside:
            top = self.text("rev-parse", "--show-toplevel")
            raise UserError(f"{self.folder} is only a part of a repository. Give {top}, with --path {inside}")
        if shallow == "true":
            raise UserError(
                f"{self.folder} is a shallow clone, which lacks the history. Run `git fetch --unshallow` there."
            )
        if re.search(r"(?m)^remote\..*\.promisor=true", self.text("config", "--local", "--list")):
            raise UserError(f"{self.folder} is a partial clone, which lacks old files. Give its URL instead.")
        if hashing != "sha1":
            raise UserError(
                f"{self.folder} names its objects by {hashing}. Only sha1 repositories can be mined."
            )

    def commit(self, name: str) -> Commit:
        if name not in self._commits:
            try:
                name = self.text("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
            except InfraError:
                fix = "Commit something first." if name == "HEAD" else "Give a hash that `git log` shows."
                raise UserError(f"{self.folder} has no commit {name}. {fix}") from None
            for line in self._log(f"--max-count={10 * _BATCH}", name, form="%H%x1f%T%x1f%P%x1f%ct%x1f%s"):
                known, tree, parents, time, subject = line.split("\x1f", 4)
                date = datetime.fromtimestamp(int(time or 0), UTC)
                self._commits[known] = Commit(known, tree, parents.split(), date, subject)
        return self._commits[name]

    def origin(self, known: Origin | None) -> Origin | None:
        """What to record of it. None if `known` is another repository's."""
        head = self.commit("HEAD").id
        root = self.text("rev-list", "--first-parent", "--max-parents=0", head)
        if known is None:
            return Origin(root=root, head=head, places=[self._place])
        if known.root != root or not (self._place in known.places or known.head in self.history):
            return None
        return known.model_copy(update={"places": sorted({*known.places, self._place})})

    @cached_property
    def history(self) -> set[str]:
        return set(self.text("rev-list", self.commit("HEAD").id).split())

    def _log(self, *arguments: str, form: str) -> list[str]:
        listed = self.text("rev-list", "--encoding=UTF-8", f"--format=%x00{form}%x00", *arguments, "--")
        return listed.split("\0")[1::2]

    def ancestors(self, commit: Commit) -> Iterator[Commit]:
        """It and its first parents, newest first."""
        yield commit
        while commit.parents:
            yield (commit := self.commit(commit.parents[0]))

    def changes(self, line: Iterator[Commit]) -> Iterator[Diff]:
        """A merge of one piece of work is one change. One of several, such as a release branch, is looked into."""
        while batch := list(islice(line, _BATCH)):
            for diff in self.diffs(batch):
                branch = self._branch(diff.commit) if not diff.lacks else []
                if len(branch) > 1 and (self._holds_merged_work(branch, diff.commit) or self.too_large(diff)):
                    yield from self.changes(iter(branch))
                else:
                    yield diff

    def _branch(self, merge: Commit) -> list[Commit]:
        if len(merge.parents) < 2:
            return []
        brought = set(self.text("rev-list", merge.parents[1], f"^{merge.parents[0]}").split())
        line = islice(self.ancestors(self.commit(merge.parents[1])), len(brought))
        return [commit for commit in line if commit.id in brought]

    def _holds_merged_work(self, branch: list[Commit], merge: Commit) -> bool:
        """A branch that only caught up with the main line has merges too, but they bring nothing of its own."""
        if any(_PULL_REQUEST.search(commit.subject) for commit in branch):
            return not _PULL_REQUEST.search(merge.subject) or any(len(each.parents) > 1 for each in branch)
        others = [parent for commit in branch for parent in commit.parents[1:]]
        return bool(others and self.text("rev-list", "--max-count=1", *others, f"^{merge.parents[0]}"))

    def diffs(self, commits: Sequence[Commit]) -> Iterator[Diff]:
        pairs = "".join(f"{commit.id} {commit.parents[0]}\n" for commit in commits if commit.parents)
        listed = self.git("diff-tree", "--stdin", "-r", "-z", "--no-renames", stdin=pairs.encode())
        files: dict[str, list[ChangedFile]] = {commit.id: [] for commit in commits}
        fields = iter(os.fsdecode(listed).split("\0")[:-1])
        for field in fields:
            if not field.startswith(":"):
                current = files[field]
                continue
            old_mode, mode, old, new, _ = field[1:].split()
            before, after = None if old_mode in _NO_BLOB else old, None if mode in _NO_BLOB else new
            path = next(fields)
            current.append(ChangedFile(path, mode, before, after, role(path), _LINK in (old_mode, mode)))
        for commit in commits:
            yield Diff(commit, [self._by_its_use(file, commit) for file in files[commit.id]])

    def diff(self, name: str) -> Diff:
        return next(self.diffs([self.commit(name)]))

    def _by_its_use(self, file: ChangedFile, commit: Commit) -> ChangedFile:
        search = partial(self._search, commit.id if file.after else commit.parents[0])
        misnamed = file.role == "test" and imported_by_source(file.path, search)
        return replace(file, role="source") if misnamed else file

    def _search(self, commit: str, word: str) -> dict[str, str]:
        listed = os.fsdecode(self.git("grep", "--no-color", "-lzFI", "-e", word, commit, "--")).split("\0")
        found = {name: entry for entry in listed[:-1] if may_import(name := entry.partition(":")[2])}
        return {name: decode(data) for name, data in self.contents(found).items()}

    def changed_lines(self, diff: Diff) -> list[bytes]:
        """Those that the solution adds and removes, each after its sign."""
        paths = [f":(literal){file.path}" for file in diff.solution[: 10 * MAX_FILES]]
        patch = self.git("diff-tree", "-p", "-U0", diff.commit.parents[0], diff.commit.id, "--", *paths)
        return [sign + line for part in sections(patch) for sign in (b"+", b"-") for line in part.lines(sign)]

    def too_large(self, diff: Diff) -> bool:
        return len(diff.solution) > MAX_FILES or len(self.changed_lines(diff)) > MAX_LINES

    def messages(self, commit: Commit) -> list[str]:
        brought = ["--no-merges", "--reverse", *commit.parents[1:], f"^{commit.parents[0]}"]
        own = self._log("--max-count=1", commit.id, form="%B")
        return own + (self._log(*brought, form="%B") if len(commit.parents) > 1 else [])

    @cached_property
    def people(self) -> set[str]:
        lines = self._log("--max-count=20000", "HEAD", form="%an%n%ae%n%cn%n%ce")
        return {name for line in lines for name in line.split("\n") if name}

    def contents(self, blobs: Mapping[str, str | None]) -> dict[str, bytes]:
        """Of those files that exist, given the id of each one's blob."""
        present = {name: blob for name, blob in blobs.items() if blob}
        asked = os.fsencode("".join(f"{blob}\n" for blob in present.values()))
        stream, found = io.BytesIO(self.git("cat-file", "--batch", stdin=asked) if asked else b""), {}
        for name, blob in present.items():
            if (size := stream.readline().split()[-1]) == b"missing":
                raise InfraError(f"the repository lacks the file {blob}")
            found[name] = stream.read(int(size) + 1)[:-1]
        return found

    def last_change(self, commit: Commit, patterns: Sequence[str]) -> str:
        """The id of the newest of its first parents, itself included, that changed such files."""
        paths = [f":(glob)**/{pattern}" for pattern in patterns]
        return self.text("rev-list", "--first-parent", "--max-count=1", commit.id, "--", *paths)

    def version(self, commit: Commit) -> str:
        """That of its last release."""
        described = self.text(
            "describe", "--tags", "--abbrev=0", "--always", "--match=*[0-9].[0-9]*", commit.id
        )
        return found[0] if (found := re.search(r"\d+(\.\d+)+", described)) else "0.1"


class Tree:
    """A commit's files, read on demand."""

    def __init__(self, repository: Repository, commit: Commit, over: Sequence[ChangedFile] = ()) -> None:
        self._repository = repository
        listed = os.fsdecode(repository.git("ls-tree", "-r", "-z", "--full-tree", commit.tree))
        pairs = (entry.split("\t", 1) for entry in listed.split("\0")[:-1])
        entries = {name: about.split() for about, name in pairs}
        self.submodules = [name for name, (mode, *_) in entries.items() if mode == _SUBMODULE]
        blobs = {name: blob for name, (mode, _, blob) in entries.items() if mode != _SUBMODULE}
        self._blobs = {name: blob for name, blob in (blobs | {f.path: f.after for f in over}).items() if blob}

    def __contains__(self, name: str) -> bool:
        return name in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._blobs)

    def read(self, name: str) -> str:
        """Empty if there is no such file."""
        return decode(self._repository.contents({name: self._blobs[name]})[name]) if name in self else ""

    def stored_elsewhere(self) -> str | None:
        """Names what the repository only points to."""
        if self.submodules:
            return f"the submodule {self.submodules[0]}"
        for name in (name for name in self if name.endswith(".gitattributes")):
            if rule := re.search(r"(?m)^([^#\s]\S*).*\bfilter=lfs", self.read(name)):
                return f"files in Git LFS ({rule[1]})"
        return None


def _clone(url: str) -> Path:
    if re.match(r"https?://[^/]*@", url):
        raise UserError(
            "the repository's URL holds a user or a token, which would be stored with the run. "
            "Leave that to a git credential helper, or clone it and give the folder."
        )

    def clone(draft: Path) -> None:
        say(f"Cloning {url} ...")
        users_git("clone", "--quiet", "--bare", "--", url, str(draft), cwd=Path())

    folder = cache_root() / "repositories" / f"{digest(url)}.git"
    try:
        if not folder.exists():
            return built_once(folder, clone)
        say(f"Fetching {url} ...")
        with FileLock(folder.with_suffix(".lock")):
            users_git(
                "fetch", "--quiet", "--tags", "--force", "origin", "+refs/heads/*:refs/heads/*", cwd=folder
            )
    except InfraError as error:
        if not folder.exists():
            raise UserError(
                f"{url} cannot be cloned: {error}\nCheck the URL, or give a clone's folder."
            ) from None
        say(f"That failed, so the last copy is used: {error}")
    return folder
