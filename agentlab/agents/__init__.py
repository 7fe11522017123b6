"""How to install, configure and launch each agent."""

from agentlab.agents.builtin import Builtin
from agentlab.agents.claude import Claude
from agentlab.agents.codex import Codex
from agentlab.agents.opencode import OpenCode, OpenCode2
from agentlab.agents.protocol import Agent
from agentlab.agents.wrappers import Omc, Omx

AGENTS: dict[str, type[Agent]] = {
    "opencode": OpenCode,
    "opencode2": OpenCode2,
    "claude": Claude,
    "codex": Codex,
    "omc": Omc,
    "omx": Omx,
    "builtin": Builtin,
}
