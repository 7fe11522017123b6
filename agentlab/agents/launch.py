"""Starting an agent's program: the release, its config home, and what the task's repository tells it."""

import hashlib
import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from agentlab.agents.protocol import OWN_EDITOR, Agent, AgentSetup, ExpectedTools, Session
from agentlab.config.arm import Arm
from agentlab.config.settings import Wire
from agentlab.config.stacks import parse
from agentlab.core.errors import InfraError, UserError, choices
from agentlab.core.hashing import digest, files_under, folder_digests
from agentlab.core.trajectory import Json
from agentlab.edits.errors import EditError
from agentlab.sandbox.local import Local
from agentlab.sandbox.programs import Platform, cached, install_ripgrep
from agentlab.sandbox.protocol import Command, Exit, Setup

RELEASE = r"\d+\.\d+\.\d+(?:-[\w.]+)?"
MOUNT = "agent"

_SET_UP_S = 120  # for a command that is not the agent's work

# Each CLI has one switch for these and for the repository's settings, which could redirect the model, change the
# tools or wait for npm. So the settings stay off, and each agent is pointed at the rest by other means.
INSTRUCTION_NAMES = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CONTEXT.md")
SKILL_FOLDERS = (".claude/skills", ".agents/skills", ".opencode/skill", ".opencode/skills", ".codex/skills")


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()

    def run(self, session: Session, *, prompt_on_stdin: bool = True) -> Exit:
        stdin = session.prompt.encode() if prompt_on_stdin else b""
        outputs = session.events, session.log
        return session.sandbox.run(
            Command(self.argv, *outputs, stdin, self.env, self.path, should_stop=session.should_stop)
        )

    def output(self, session: Session) -> bytes:
        """Run something that is not the agent's work, and return its standard output."""
        out, err = (session.log.with_name(f".set-up-{name}") for name in ("out", "err"))
        try:
            ended = session.sandbox.run(Command(self.argv, out, err, b"", self.env, self.path, _SET_UP_S))
            if ended.code != 0:
                said = (out.read_bytes() + err.read_bytes())[-400:].decode(errors="replace")
                raise InfraError(f"`{' '.join(self.argv)}` failed: {' '.join(said.split())}")
            return out.read_bytes()
        finally:
            out.unlink(missing_ok=True)
            err.unlink(missing_ok=True)


class Binary:
    """The user's own program. Its folder may be their home, so only a copy or its npm packages are mounted."""

    def __init__(self, arm: Arm, given: str) -> None:
        path = arm.folder / Path(given).expanduser()
        if not path.is_file() and "/" not in given:
            path = Path(shutil.which(given) or path)
        if not path.is_file() or not os.access(path, os.X_OK):
            raise UserError(f"{arm.source}: {path} is not a program that can be run. Correct the path.")
        self.path = path.resolve()
        self._packages = next((up for up in reversed(self.path.parents) if up.name == "node_modules"), None)
        self.inside = self.path.relative_to(self._packages.parent if self._packages else self.path.parent)

    @cached_property
    def digest(self) -> str:
        return content_digest(self.path)

    @cached_property
    def whole_digest(self) -> str:
        """With the rest of its npm package: the file that is started often only loads others."""
        return content_digest(self._packages / self._package) if self._packages else self.digest

    @property
    def _package(self) -> Path:
        parts = self.inside.parts[1:]
        return Path(*parts[: 2 if parts[0].startswith("@") else 1])

    @cached_property
    def folder(self) -> Path:
        """`inside` leads from here to the program."""
        stamp = f"{self.path}:{self.path.stat().st_mtime_ns}:{self.whole_digest}"
        return cached(f"own/{hashlib.sha256(stamp.encode()).hexdigest()[:16]}", self._copy)

    def _copy(self, folder: Path) -> None:
        if self._packages is None:
            helpers = self.path.parent.glob(f"{self.path.name}-*-host")  # Codex's
            for path in (self.path, *helpers):
                shutil.copy2(path, folder)
            return
        # A global install keeps a package's dependencies inside it, and a local one beside it.
        part = self._package if self._packages.parent.name == "lib" else Path()
        shutil.copytree(self._packages / part, folder / "node_modules" / part, symlinks=True)

    @cached_property
    def version(self) -> str | None:
        """What it answers to `--version`, asked with an empty home."""
        with tempfile.TemporaryDirectory() as scratch:
            (empty := Path(scratch, "empty")).mkdir()
            answer = Path(scratch, "answer")
            with closing(Local(Setup(empty, git=False))) as sandbox:
                ended = sandbox.run(Command([str(self.path), "--version"], answer, timeout_s=60))
            found = re.search(rf"{RELEASE}|\d+\.\d+", answer.read_text(errors="replace"))
        return found[0] if found and ended.code == 0 else None


class Cli(Agent, ABC):
    """An agent that is a program: a release of it, or the user's own binary."""

    on_host = False
    name: str
    pinned: str
    inside: str  # where the program is in a release
    config_home: str  # in the home folder
    needs_ripgrep = True
    expected: ExpectedTools

    def __init__(self, setup: AgentSetup) -> None:
        self.setup, own = setup, setup.arm.settings.binary
        self._binary = None if own is None else Binary(setup.arm, own)
        self.version = self.program_version = self._chosen_version()  # a wrapper adds its own to the first

    @abstractmethod
    def release(self, version: str, platform: Platform) -> Path:
        """Install a version. Returns the folder that holds `inside`."""

    @abstractmethod
    def prepare(self, session: Session) -> Launch: ...

    def install(self, platform: Platform) -> dict[str, Path]:
        folder = self._binary.folder if self._binary else self.release(self.program_version, platform)
        return {MOUNT: folder} | ({"ripgrep": install_ripgrep(platform)} if self.needs_ripgrep else {})

    def run(self, session: Session) -> Exit:
        return self.prepare(session).run(session)

    def program(self, session: Session) -> str:
        return f"{session.sandbox.mounts[MOUNT]}/{self._binary.inside if self._binary else self.inside}"

    def furnish(self, session: Session, files: Mapping[str, bytes]) -> None:
        """Write files into its config home. Scripts become executable, as hooks and MCP servers must be."""
        placed = {f"{self.config_home}/{name}": content for name, content in files.items()}
        session.sandbox.write_home(placed)
        if scripts := [name for name, content in placed.items() if content[:2] == b"#!"]:
            Launch(["chmod", "+x", *(f"{session.sandbox.home}/{name}" for name in scripts)]).output(session)

    def read_config(self, name: str) -> Json:
        """One of the arm's JSON or TOML files, read as strictly as its agent will; empty if it has none."""
        try:
            return parse(name, self.setup.config_files().get(name, b""), loosely=False)
        except ValueError as error:
            source = own if (own := self.setup.arm.folder / name).exists() else f"{name} of shared_config"
            raise UserError(f"{source} cannot be read: {error}. Correct it.") from None

    def require_model(self, wire: Wire, variants: Collection[str]) -> None:
        arm, provider, variant = self.setup.arm, self.setup.provider, self.setup.model.variant
        if provider and wire not in provider.wires:
            raise UserError(
                f"arm {arm.name}: {self.name} speaks the {wire} format, and {provider.name} only "
                f"{', '.join(provider.wires)}. Set another 'model' in {arm.source}."
            )
        if variant and variant not in variants:
            raise UserError(f"{self.name} has no variant {variant!r}. {choices(variant, variants)}")

    def require_tools(self, editors: Collection[str], taken: Collection[str] = ()) -> None:
        """The arm may keep only edit tools that the agent has, and must not give its own a `taken` name."""
        setup, known = self.setup, {OWN_EDITOR, *editors}
        for name in setup.arm.settings.native_tools:
            if name not in known:
                raise setup.refusal(f"{self.name} has no edit tool {name!r}. {choices(name, known)}")
        for tool in setup.tools:
            if tool.name in taken:
                raise setup.refusal(f"{self.name} has its own {tool.name!r}. Give the tool another name.")

    def _chosen_version(self) -> str:
        asked, binary, refusal = self.setup.version, self._binary, self.setup.refusal
        if binary is None:
            if asked and not re.fullmatch(RELEASE, asked):
                raise refusal(f"agent_version {asked!r} is not a release. Give one such as {self.pinned}.")
            return asked or self.pinned
        if binary.version is None:
            raise refusal(f"`{binary.path} --version` gives no version. Is it the agent's program?")
        if asked not in (None, binary.version):
            raise refusal(f"'binary' is version {binary.version}, not {asked}. Remove 'agent_version'.")
        return binary.version


def shell(session: Session, script: str, *arguments: str) -> str:
    """What a script prints that is not the agent's work. Its arguments start at $0."""
    return Launch(["sh", "-c", script, *arguments]).output(session).decode(errors="replace")


def matching(session: Session, patterns: Iterable[str]) -> list[str]:
    """The paths in the workspace that these shell patterns name."""
    return _listed(session, f'for p in {" ".join(patterns)}; do [ -e "$p" ] && printf "%s\\0" "$p"; done')


def anywhere(session: Session, names: Iterable[str]) -> list[str]:
    """The files and folders with these names, outside git's and the installed ones."""
    skipped, wanted = (" -o -name ".join(some) for some in ((".git", "node_modules", ".venv"), names))
    return _listed(session, rf"find . \( -name {skipped} \) -prune -o \( -name {wanted} \) -prune -print0")


def read(session: Session, names: Iterable[str]) -> dict[str, bytes]:
    """Those that are files of the workspace, in order. A link that leads out of it is none."""
    found = {}
    for name in names:
        with suppress(EditError):
            if (content := session.sandbox.files.read(name)) is not None:
                found[name] = content
    return found


def content_digest(path: Path) -> str:
    """Of a file or a folder. A program can be large, so it is read again only if it has changed."""
    parts = [path / name for name in files_under(path)] or [path.resolve()]
    states = ((str(part), part.lstat()) for part in parts)
    stamps = ((name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states)
    return _hashed(path, tuple(stamps))


@lru_cache(maxsize=64)
def _hashed(path: Path, _state: object) -> str:
    if path.is_dir():
        return digest(folder_digests(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _listed(session: Session, script: str) -> list[str]:
    with session.off_clock():
        return os.fsdecode(Launch(["sh", "-c", f"{script}; :"]).output(session)).split("\0")[:-1]
