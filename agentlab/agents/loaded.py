"""What an agent took from its config folder and what it left, and the checks that all agents share."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Protocol, runtime_checkable

from agentlab.agents.protocol import Session
from agentlab.config.stacks import INSTRUCTIONS, Files, declared_name
from agentlab.core.files import decode
from agentlab.core.trajectory import Json
from agentlab.gateway.wires import Conversation, parse_object

INSPECTED = ".agentlab/inspected"  # in the home folder of a run that `inspect` will follow
SETTINGS_FILES = ("opencode.json", "opencode.jsonc", "settings.json", ".mcp.json", "mcp.json", "config.toml")
_SKILL_TAG = re.compile(r"<skill>\s*<(?:id|name)>(.+?)</")  # OpenCode
_SKILL_LIST = re.compile(r"(?:skills are available for use.*|### Available skills)\n+((?:.+\n?)+)")


@dataclass
class Loaded:
    kept: dict[str, list[str]] = field(default_factory=dict)  # names, by kind
    dropped: list[str] = field(default_factory=list)  # a clause for each

    def note(self, kind: str, name: str, fault: str | None = None) -> None:
        if fault:
            self.dropped.append(f"{kind} {name} {' '.join(fault.split())[:300].rstrip('.')}")
        elif name not in self.kept.setdefault(f"{kind}s", []):
            self.kept[f"{kind}s"].append(name)


@runtime_checkable
class Configurable(Protocol):
    """An agent that reads a config folder."""

    def inspect(self, session: Session, request: Conversation) -> Loaded:
        """Called after `run`, in the same sandbox, with the first request of that run."""


def words_of(request: Conversation) -> str:
    parts = [request.system, *(message.text for message in request.messages)]
    return "\n\n".join([*parts, *(tool.description for tool in request.tools)])


def offered_skills(request: Conversation) -> list[str]:
    words = words_of(request)
    listed = re.findall(r"^- (\S+?)(?:: | \(|$)", "\n".join(_SKILL_LIST.findall(words)), re.MULTILINE)
    return sorted({*_SKILL_TAG.findall(words), *listed})


def seen_in(request: Conversation, files: Files, settings: Collection[str]) -> Loaded:
    """What the request alone shows. `settings` names the settings files that this agent reads."""
    loaded, skills = Loaded(), offered_skills(request)
    for name, content in files.items():
        path = PurePosixPath(name)
        if name in INSTRUCTIONS and content.strip():
            note_instructions(loaded, name, content, request)
        elif name in SETTINGS_FILES and name not in settings:
            loaded.note("file", name, "is for another agent, and is not read")
        elif path.name.lower() == "skill.md" and path.parts[0] in ("skill", "skills"):
            offered = [each for each in (path.parent.name, declared_name(content)) if each and each in skills]
            fault = None if offered else "is not offered to the model. Check its front matter"
            loaded.note("skill", offered[0] if offered else path.parent.name, fault)
    return loaded


def note_instructions(loaded: Loaded, name: str, content: bytes, request: Conversation) -> None:
    loaded.note("instruction", name, None if arrived(content, request) else "did not reach the model")


def arrived(content: bytes, request: Conversation) -> bool:
    """Any of its longest lines will do, since an agent may strip comments and expand imports."""
    lines = sorted(filter(None, map(str.strip, decode(content).splitlines())), key=len)[-3:]
    words = words_of(request)
    return any(line in words for line in lines)


def note_model(loaded: Loaded, name: str, table: Json) -> None:
    if "model" in table:
        loaded.note("key", f"model in {name}", "gives way to the experiment's. Set `model` in arm.toml")


def events_in(stream: Path) -> Iterator[Json]:
    return filter(None, map(parse_object, stream.read_bytes().splitlines()))
