"""What the runner gives an agent, and what it asks of one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from agentlab.config.arm import Arm
from agentlab.config.settings import ModelName, ModelSettings
from agentlab.config.stacks import Files, layered
from agentlab.core.errors import UserError
from agentlab.edits.tool import ToolSpec
from agentlab.gateway.providers import Provider
from agentlab.gateway.tools import ToolEndpoint
from agentlab.sandbox.programs import Platform
from agentlab.sandbox.protocol import Exit, Sandbox

OWN_EDITOR = "edit"  # in `native_tools` it means the agent's own edit tool, whatever that is called


@dataclass(frozen=True)
class AgentSetup:
    """All that an agent is told of its arm. It is the same for every trial of that arm."""

    arm: Arm
    version: str | None  # None: the agent's pinned default
    model: ModelName
    model_settings: ModelSettings | None
    provider: Provider | None  # None for the rehearsal model
    tools: Sequence[ToolSpec]  # agentlab's edit tools, which the gateway serves
    env: Mapping[str, str] = field(repr=False)
    profile: str | None = None  # the named agent inside its config
    shared: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # config that all arms have

    def config_files(self) -> dict[str, bytes]:
        """What goes into the agent's config home. It is read once, so an edit in mid-run cannot mix in."""
        return dict(self._config_files)

    def refusal(self, reason: str) -> UserError:
        return UserError(f"{self.arm.source}: {reason}")

    @cached_property
    def _config_files(self) -> dict[str, bytes]:
        try:
            return layered(self.shared, self.arm.config_files())
        except ValueError as error:
            raise UserError(f"arm {self.arm.name}: {error}. Correct it.") from None

    @property
    def chooses_tools(self) -> bool:
        """Whether the arm says how files are edited, and does not leave that to the agent."""
        return self.arm.settings.tools is not None or bool(self.arm.settings.native_tools)

    @property
    def replaces_read(self) -> bool:
        """An arm with a reading tool of its own takes the agent's away, or the model could ignore it."""
        return any(not tool.edits for tool in self.tools)


@dataclass(frozen=True)
class ExpectedTools:
    """What the model must and must not be offered, for a trial to count."""

    required: frozenset[str]
    hidden: frozenset[str]
    aliases: Mapping[str, str] = field(default_factory=dict)  # model ids that the agent sends, to real ones
    watched: frozenset[str] = frozenset()  # its own edit tools, if it uses the gateway's hook and MCP server


@dataclass(frozen=True)
class Session:
    """One trial, as its agent sees it."""

    sandbox: Sandbox
    prompt: str
    gateway_port: int  # on the host; inside the sandbox the gateway is at `sandbox.gateway_url`
    tools: ToolEndpoint
    token: str  # admits it to this trial's gateway
    events: Path
    log: Path
    should_stop: Callable[[], bool]
    off_clock: Callable[[], AbstractContextManager[None]]  # for setting up and tidying


class Agent(Protocol):
    """Built from an `AgentSetup`, which it refuses with a UserError if it cannot honour it."""

    version: str
    expected: ExpectedTools
    on_host: bool  # its loop runs in this process, so its sandbox needs no gateway
    code: tuple[str, ...] = ()  # patterns in agents/ of what decides all that it is told and offered
    config_names: Mapping[str, str] = {}  # what it calls a lone file of config, by suffix

    def __init__(self, setup: AgentSetup) -> None: ...

    @staticmethod
    def profiles(files: Files) -> set[str]:
        """The named agents that these files define."""
        return set()

    def install(self, platform: Platform) -> dict[str, Path]:
        """Install it if need be. Returns the folders that its sandbox must mount, by name."""

    def run(self, session: Session) -> Exit: ...
