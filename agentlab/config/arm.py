"""An arm: arm.toml, and beside it the agent configuration of that arm."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator

from agentlab.config.settings import Table
from agentlab.config.validation import check_name, read_table, validate
from agentlab.core.errors import UserError
from agentlab.core.hashing import files_under
from agentlab.core.run_folder import RESERVED_NAMES

ARM_FILE = "arm.toml"


def _subfolder(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or ".." in path.parts or name.startswith("~"):
        raise ValueError("It must name a folder inside the arm's own. Copy the files into one")
    return str(path)


def _pattern(text: str) -> str:
    try:
        (pattern,) = GitIgnoreSpec.from_lines([text]).patterns
    except ValueError:
        pattern = None
    if pattern is None or pattern.include is None or text.startswith(("./", "../")) or "\n" in text:
        raise ValueError("It must be a pattern as in .gitignore, such as AGENTS.md, /AGENTS.md or docs/")
    return text


class WorkspaceSettings(Table):
    """How the arm changes the files that its agent starts with."""

    add: Annotated[str, AfterValidator(_subfolder)] | None = None  # its files are laid at their paths
    remove: list[Annotated[str, AfterValidator(_pattern)]] = []  # before those are added


class ArmSettings(Table):
    """arm.toml"""

    description: str = ""
    tools: list[str] | None = None  # agentlab's edit tools, in place of the agent's; None: the agent's own
    native_tools: list[str] = []  # the agent's own edit tools that the arm must have, whatever the model
    loose_edits: bool = True  # False: OpenCode's own edit refuses what it matched loosely
    write: bool = True  # whether the agent keeps its whole-file write
    tool: dict[str, dict[str, Any]] = {}
    agent: str | None = None
    agent_version: str | None = None
    binary: str | None = None  # the user's own executable, in place of a release from npm
    command: list[str] | None = None  # a template that starts any other CLI
    calls_tools: bool = True  # False: that CLI offers the model no tools, and reads its text instead
    profile: str | None = None  # the named agent inside the arm's config
    model: str | None = None
    auxiliary_models: list[str] = []
    env: dict[str, str] | list[str] = {}  # values, or names to pass on from .env and the environment
    network: bool = False
    workspace: WorkspaceSettings = WorkspaceSettings()


@dataclass(frozen=True)
class Arm:
    name: str
    folder: Path
    settings: ArmSettings

    @property
    def source(self) -> Path:
        return self.folder / ARM_FILE

    def changed(self, **settings: object) -> "Arm":
        return replace(self, settings=self.settings.model_copy(update=settings))

    def config_files(self) -> dict[str, bytes]:
        others = (ARM_FILE, ".gitkeep", (self.settings.binary or "").removeprefix("./"))
        names = [name for name in files_under(self.folder) if name not in others]
        if added := self.settings.workspace.add:
            names = [name for name in names if not PurePosixPath(name).is_relative_to(added)]
        return {name: (self.folder / name).read_bytes() for name in names if (self.folder / name).is_file()}

    def workspace_files(self) -> dict[str, bytes]:
        """What it adds to a workspace, by path. A link gives the file that it leads to."""
        if (added := self.settings.workspace.add) is None:
            return {}
        folder = self.folder / added
        if not folder.is_dir():
            raise UserError(
                f"{self.source}: 'workspace.add' names {folder}, which is no folder. "
                "Make it one, and put the files in it at their paths in the repository."
            )
        if not (names := [name for name in files_under(folder) if name != ".gitkeep"]):
            raise UserError(
                f"{folder} is empty. Put the files to add in it, at their paths in the repository."
            )
        for file in (folder / name for name in names):  # only the arm's folder goes to a worker
            if not (file.is_file() and file.resolve().is_relative_to(self.folder.resolve())):
                raise UserError(
                    f"{file} leads to no file in the arm's folder. Put a copy in place of the link."
                )
        return {name: (folder / name).read_bytes() for name in names}


def load_arm(folder: Path) -> Arm:
    if folder.name == ARM_FILE:
        folder = folder.parent
    if check_name(folder.name, "arm") in RESERVED_NAMES | {"all"}:
        raise UserError(f"{folder}: the name {folder.name!r} is reserved. Rename the arm.")
    source = folder / ARM_FILE
    if not source.exists() and (misnamed := [*folder.glob("[Aa][Rr][Mm]*.*"), *folder.glob("*.toml.*")]):
        raise UserError(f"{misnamed[0]} would be ignored. Rename it to {ARM_FILE}.")
    table = read_table(source) if source.exists() else {}
    return Arm(folder.name, folder, validate(ArmSettings, table, source))
