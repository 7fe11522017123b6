"""OpenCode 1 and 2, unpatched: a release, a config and one plugin."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from agentlab.agents.launch import MOUNT, Launch, choose, furnish, matching, read
from agentlab.agents.loaded import Loaded
from agentlab.agents.opencode import stack
from agentlab.agents.protocol import (
    AgentSetup,
    ExpectedTools,
    Session,
    require_free_names,
    require_known_editors,
)
from agentlab.config.settings import Wire
from agentlab.config.stacks import Files, acting
from agentlab.core.errors import UserError
from agentlab.core.trajectory import Json
from agentlab.edits.tool import ToolSpec
from agentlab.gateway.wires import Conversation
from agentlab.sandbox.programs import Platform, install_npm, install_ripgrep
from agentlab.sandbox.protocol import Exit

_NAME, _VERSION, _VERSION_2 = "OpenCode", "1.19.5", "2.2.5"
HOME_CONFIG = ".config/opencode"
_SHARED_TOOLS = ("edit", "read", "glob", "grep", "write", "skill")

# Nothing is fetched, and the settings in the task's repository are not read.
SWITCHES = ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "PROJECT_CONFIG")
# Without these OpenCode waits over a minute for an npm install that cannot succeed.
INSTALLED_ALREADY = {
    "node_modules/.keep": b"",
    "package-lock.json": json.dumps(
        {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    ).encode(),
}

Rule = tuple[str, str]  # a regular expression in JavaScript's syntax, and what replaces each match

# OpenCode has a prompt for each family of models. Only the mention changes, so arms' prompts stay as alike as they can.
_MENTIONS = {
    "edit": r"\bEdit(?= \(NOT| for editing| to modify)|'edit'|`edit`|the edit tool",
    "apply_patch": r"`apply_patch`(?: tool)?|\bapply_patch\b",
    "write": r"\bWrite(?= \(NOT| for creating| only when| before Bash)|'write'|`write`|the write tool",
    "read": r"\bRead(?= \(NOT| for reading| to view| with offset| or Glob| tool)|'read'|`read`",
}
_WEB: Rule = (r"^.*\b(?:WebFetch|webfetch)\b.*\n?", "")
# An arm that can change files only through the shell must not be told to keep away from it.
_AGAINST_THE_SHELL: list[Rule] = [
    (r"^ *- (?:Edit|Write) files: Use .*\n", ""),
    (r"\(reading, writing, editing, ", "(reading, "),
    (r"`tail`, `sed`, `awk`, or `echo`", "or `tail`"),
    (r", Edit for editing instead of sed/awk, and Write for creating files .*?shell execution", ""),
    (r"^- (?:Always|Try to) use apply_patch.*\n|^- Do not use Python to read/write files.*\n", ""),
]

_WEB_TOOLS = ("webfetch", "websearch", "codesearch")
_SDKS: dict[Wire, str] = {
    "chat": "@ai-sdk/openai-compatible",
    "responses": "@ai-sdk/openai",
    "messages": "@ai-sdk/anthropic",
}
# OpenCode's catalogue has these, and already speaks to them in a wire format that the gateway reads.
_CATALOGUED = frozenset({"deepseek", "openai", "anthropic", "openrouter", "opencode"})
# Version 2 needs a number for the last.
_TIMEOUTS = {"timeout": False, "headerTimeout": False, "chunkTimeout": 24 * 3600 * 1000}
_DEFAULT_OUTPUT_TOKENS = 32_000


@dataclass(frozen=True)
class _Generation:
    """What differs between the major versions."""

    package: str
    plugin: str
    plugin_place: str
    patch_tool: str
    other_tools: tuple[str, ...]
    instructions: tuple[str, ...]  # it reads the first of these that a repository has
    skills: tuple[str, ...]  # the repository's folders that it overlooks when project config is off


_FIRST = _Generation(
    "opencode",
    "plugin.js",
    "plugins/agentlab.js",
    "apply_patch",
    ("bash", "task", "todowrite", "invalid"),
    ("AGENTS.md", "CLAUDE.md", "CONTEXT.md"),
    (".opencode/skill", ".opencode/skills"),
)
_SECOND = _Generation(
    "@opencode/cli",
    "plugin2.js",
    "plugins/agentlab/index.js",
    "patch",
    ("shell", "subagent", "execute"),
    ("AGENTS.md",),
    (".claude/skills", ".agents/skills", *_FIRST.skills),
)
_GENERATIONS = {"1": _FIRST, "2": _SECOND}


class OpenCode:
    on_host = False

    def __init__(self, setup: AgentSetup, pinned: str = _VERSION) -> None:
        self._setup = setup
        self._program = choose(setup, pinned, self._release, "opencode")
        self.version = self._program.version
        self._generation = generation = _generation(setup, self.version)
        require_known_editors(setup, _NAME, ["apply_patch", generation.patch_tool])
        kept = {name if name == "edit" else generation.patch_tool for name in setup.arm.settings.native_tools}
        self._hidden = _hidden_tools(setup, {"edit", generation.patch_tool} - kept)
        own = {*_SHARED_TOOLS, generation.patch_tool, *generation.other_tools, *_WEB_TOOLS}
        require_free_names(setup, _NAME, own - set(self._hidden))
        # OpenCode offers its patch tool, or else `edit` and `write`. An arm that hides the first needs the others.
        displaced = generation.patch_tool in self._hidden
        self._model_id = _told_id(setup.model.id, needs_write=displaced and generation is _FIRST)
        served = {tool.name for tool in setup.tools}
        required = {*served, *kept, *({"write"} - set(self._hidden) if displaced else ())}
        aliases = {self._model_id: setup.model.id} if self._model_id != setup.model.id else {}
        self.expected = ExpectedTools(
            frozenset(required), frozenset([*self._hidden, *_WEB_TOOLS]) - served, aliases
        )

    def install(self, platform: Platform) -> dict[str, Path]:
        return {MOUNT: self._program.install(platform), "ripgrep": install_ripgrep(platform)}

    def run(self, session: Session) -> Exit:
        setup, sandbox = self._setup, session.sandbox
        files, plugins = setup.config_files(), {self._generation.plugin_place: self._plugin(session)}
        if acting(files) or setup.profile:
            plugins |= stack.witness(sandbox.home)
        furnish(session, HOME_CONFIG, INSTALLED_ALREADY | files | plugins)
        settings = _settings(setup, self._model_id, f"{sandbox.gateway_url}/v1", session.token)
        settings |= self._from_repository(session, files)
        env = self._env(session, files) | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}
        argv = [self._program.path(sandbox), "run", *self._flags()]
        return Launch(argv, env, [sandbox.mounts["ripgrep"]]).run(session)

    def inspect(self, session: Session, request: Conversation) -> Loaded:
        files = self._setup.config_files()
        program = Launch([self._program.path(session.sandbox)], self._env(session, files))
        return stack.inspect(session, request, files, program)

    def _from_repository(self, session: Session, files: Files) -> Json:
        """Config that names the instructions and skills which OpenCode would find there by itself."""
        workspace = session.sandbox.workspace
        settings: Json = {}
        if first := next(iter(read(session, self._generation.instructions)), None):
            settings["instructions"] = [f"{workspace}/{first}"]
        if folders := matching(session, self._generation.skills):
            own = stack.skill_paths(files) if self._generation is _FIRST else []  # ours would replace them
            settings["skills"] = {"paths": [*(f"{workspace}/{folder}" for folder in folders), *own]}
        return settings

    def _env(self, session: Session, files: Files) -> dict[str, str]:
        env = {f"OPENCODE_DISABLE_{switch}": "1" for switch in SWITCHES}
        if acting(files):
            folder = f"{session.sandbox.home}/{HOME_CONFIG}"
            env |= stack.variables(files, folder, network=self._setup.arm.settings.network)
        return {**env, **self._setup.env}

    def _flags(self) -> list[str]:
        model, profile = self._setup.model, self._setup.profile
        name = f"{model.provider}/{model.id}"
        # A fixed title spares a model request.
        flags = ["--format=json", "--auto", "--title=trial", *([f"--agent={profile}"] if profile else [])]
        if self._generation is _FIRST:
            return [*flags, f"--model={name}", *([f"--variant={model.variant}"] if model.variant else [])]
        return [*flags, "--standalone", f"--model={name}" + (f"#{model.variant}" if model.variant else "")]

    def _release(self, version: str, platform: Platform) -> Path:
        package = f"{self._generation.package}-{platform.npm}" + "-baseline" * platform.lacks_avx2
        return install_npm(f"{package}@{version}") / "node_modules" / package / "bin"

    def _plugin(self, session: Session) -> bytes:
        setup = self._setup
        arm = {
            "gateway": session.sandbox.gateway_url,
            "token": session.token,
            "model": {**asdict(setup.model), "told": self._model_id},
            "tools": {tool.name: asdict(tool) for tool in setup.tools},
            "profile": setup.profile,
            "workspace": session.sandbox.workspace,
            "hidden": self._hidden,
            "required": sorted(self.expected.required),
            "rewordings": _rewordings(self.expected, setup.tools),
        }
        parts = (
            Path(__file__).with_name(name).read_bytes() for name in ("turns.js", self._generation.plugin)
        )
        return b"\n".join([f"const ARM = {json.dumps(arm)}".encode(), *parts])


def opencode2(setup: AgentSetup) -> OpenCode:
    agent = OpenCode(setup, _VERSION_2)
    if not agent.version.startswith("2."):
        raise UserError(f"{setup.arm.source}: {agent.version} is not OpenCode 2. Use the agent `opencode`.")
    return agent


def _generation(setup: AgentSetup, version: str) -> _Generation:
    if generation := _GENERATIONS.get(version.partition(".")[0]):
        return generation
    raise UserError(
        f"{setup.arm.source}: agent_version {version!r} is not a release of OpenCode 1 or 2. "
        f"Give one such as {_VERSION}."
    )


def _hidden_tools(setup: AgentSetup, unwanted_editors: set[str]) -> list[str]:
    hidden = sorted(unwanted_editors) if setup.chooses_tools else []
    return hidden + ["write"] * (not setup.arm.settings.write) + ["read"] * setup.replaces_read


def _told_id(real: str, *, needs_write: bool) -> str:
    """The id under which OpenCode is told of the model.

    It takes `edit` and `write` away from GPT ids, unless they contain "oss". The gateway restores the real id.
    """
    patch_only = "gpt-" in real and "oss" not in real and "gpt-4" not in real
    return f"{real}-oss" if patch_only and needs_write else real


def _settings(setup: AgentSetup, told_id: str, base_url: str, token: str) -> Json:
    name = setup.model.provider
    provider: Json = {
        # The gateway backs off for as long as an outage lasts, so OpenCode must not give up first.
        "options": {"baseURL": base_url, "apiKey": token, **_TIMEOUTS},
        "models": {setup.model.id: _model(setup, told_id)},
    }
    if name not in _CATALOGUED:
        provider["npm"] = _SDKS[setup.provider.wires[0] if setup.provider else "chat"]
    return {
        "provider": {name: provider},
        "enabled_providers": [name],
        "permission": dict.fromkeys((*_WEB_TOOLS, "question"), "deny"),
        "share": "disabled",
        "snapshot": False,  # undo history, which costs a git call a step and which nobody will use
    }


def _model(setup: AgentSetup, told_id: str) -> Json:
    """Laid over the catalogue's entry. It declares a new id and restores a deprecated one."""
    entry: Json = {"status": "active"}
    if told_id != setup.model.id:
        entry["id"] = told_id
    if settings := setup.model_settings:
        if settings.context:
            output = settings.output or min(_DEFAULT_OUTPUT_TOKENS, settings.context // 4)
            entry["limit"] = {"context": settings.context, "output": output}
        entry |= settings.model_dump(include={"reasoning", "options"}, exclude_defaults=True)
    return entry


def _rewordings(expected: ExpectedTools, tools: Sequence[ToolSpec]) -> list[Rule]:
    readers = [tool.name for tool in tools if not tool.edits]
    shell_only = {"edit", "write"} <= expected.hidden and expected.required <= set(readers)
    editing = "the shell" if shell_only else "the editing tools"
    instead = dict.fromkeys(_MENTIONS, editing) | {"read": " or ".join(readers)}
    return [
        *(_AGAINST_THE_SHELL if shell_only else ()),
        *((pattern, instead[tool]) for tool, pattern in _MENTIONS.items() if tool in expected.hidden),
        _WEB,
        *((told.replace(".", r"\."), real) for told, real in expected.aliases.items()),
    ]
