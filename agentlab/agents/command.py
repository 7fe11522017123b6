"""Any other CLI, started from a template in arm.toml."""

import os
import re
import shutil
from pathlib import Path

from agentlab.agents.launch import MOUNT, Binary, Launch, content_digest
from agentlab.agents.protocol import Agent, AgentSetup, ExpectedTools, Session
from agentlab.core.errors import choices
from agentlab.core.hashing import digest
from agentlab.sandbox import toolchain
from agentlab.sandbox.programs import Platform
from agentlab.sandbox.protocol import Exit
from agentlab.sandbox.toolchain import SYSTEM_PATH

_FIELDS = ("prompt", "prompt_file", "model", "base_url", "token", "workspace", "home", "profile", "variant")
_FIELD = re.compile(r"(?<!\$)\{([a-z_]+)\}")  # other braces, as of JSON or a shell, stay as they are
_PROMPT_FILE = ".agentlab/prompt.txt"
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")
_SHELLS = ("sh", "bash", "dash", "zsh", "env")


class CommandAgent(Agent):
    on_host = False
    expected = ExpectedTools(frozenset(), frozenset())

    def __init__(self, setup: AgentSetup) -> None:
        self._setup, settings = setup, setup.arm.settings
        self._argv = settings.command or []
        self._templates = settings.env if isinstance(settings.env, dict) else {}
        self._fields = set(_FIELD.findall("\n".join([*self._argv, *self._templates.values()])))
        self._refuse_impossible()
        own = settings.binary or (None if self._is_inside(self._argv[0]) else self._argv[0])
        self._binary = Binary(setup.arm, own) if own else None
        asked = self._binary and (self._binary.version or f"sha256-{self._binary.digest}")
        self.version = asked or setup.version or "unknown"
        others = list(map(content_digest, self._others()))
        self.digest = digest(self._binary and self._binary.whole_digest, others)

    def install(self, platform: Platform) -> dict[str, Path]:
        return {MOUNT: self._binary.folder} if self._binary else {}

    def run(self, session: Session) -> Exit:
        sandbox = session.sandbox
        values = {
            "prompt": session.prompt,
            "prompt_file": f"{sandbox.home}/{_PROMPT_FILE}",
            "model": self._setup.model.id,
            "base_url": f"{sandbox.gateway_url}/v1",
            "token": session.token,
            "workspace": sandbox.workspace,
            "home": sandbox.home,
            "profile": self._setup.profile or "",
            "variant": self._setup.model.variant or "",
        }

        def filled(text: str) -> str:
            return _FIELD.sub(lambda found: values[found[1]], text)

        sandbox.write_home(self._setup.config_files() | {_PROMPT_FILE: session.prompt.encode()})
        argv = [filled(word) for word in self._argv]
        if self._binary:
            argv[0] = f"{sandbox.mounts[MOUNT]}/{self._binary.inside}"
        env = {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), values["base_url"]),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), session.token),
            **dict.fromkeys(("OPENAI_MODEL", "ANTHROPIC_MODEL"), values["model"]),
            "ANTHROPIC_BASE_URL": str(sandbox.gateway_url),
            **self._setup.env,
            **{name: filled(text) for name, text in self._templates.items()},
        }
        return Launch(argv, env).run(session, prompt_on_stdin=not self._fields & {"prompt", "prompt_file"})

    def _others(self) -> list[Path]:
        """What else of the host it runs: a program of the system, and scripts that it names by their paths."""
        program, *arguments = self._argv
        interprets = Path(program).name in (*_SHELLS, *toolchain.programs())
        system = None if self._binary or interprets else shutil.which(program)
        scripts = [word for word in arguments if word.startswith("/") and word.endswith(_SCRIPTS)]
        readable = [Path(name) for name in (system, *scripts) if name and os.access(name, os.R_OK)]
        return [path for path in readable if path.is_file()]

    def _is_inside(self, program: str) -> bool:
        """Whether the sandbox has it, or at least the host does not."""
        if _FIELD.search(program) or program in toolchain.programs():
            return True
        beside = self._setup.arm.folder / Path(program).expanduser()
        found = beside if beside.is_file() else shutil.which(program)
        if found is None:
            return True
        system = str(Path(found).parent) in SYSTEM_PATH
        return system and "node_modules" not in Path(found).resolve().parts

    def _refuse_impossible(self) -> None:
        setup = self._setup
        if not self._argv:
            raise setup.refusal("'command' is empty. Give the program and its arguments.")
        if unknown := sorted(self._fields.difference(_FIELDS)):
            raise setup.refusal(f"there is no field {{{unknown[0]}}}. {choices(unknown[0], _FIELDS)}")
        if setup.chooses_tools or not setup.arm.settings.write:
            raise setup.refusal("a 'command' keeps its own tools. Remove 'tools', 'native_tools', 'write'.")
        for name, value in (("profile", setup.profile), ("variant", setup.model.variant)):
            if value and name not in self._fields:
                raise setup.refusal(
                    f"the {name} {value!r} would have no effect. Use {{{name}}} in 'command'."
                )
