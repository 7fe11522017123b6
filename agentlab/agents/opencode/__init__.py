"""OpenCode 1 and 2, unpatched: a release, a config and one plugin."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from agentlab.agents.launch import Cli, Launch, matching, read
from agentlab.agents.loaded import Loaded
from agentlab.agents.opencode import stack
from agentlab.agents.protocol import AgentSetup, ExpectedTools, Session
from agentlab.config.settings import Wire
from agentlab.config.stacks import Files, acting, of_opencode
from agentlab.core.trajectory import Json
from agentlab.gateway.wires import Conversation
from agentlab.sandbox.programs import Platform, install_npm

HOME_CONFIG = ".config/opencode"
_SHARED_TOOLS = ("edit", "read", "glob", "grep", "write", "skill")

# Nothing is fetched, and the settings in the task's repository are not read.
SWITCHES = ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "PROJECT_CONFIG")
# Without these OpenCode waits over a minute for an npm install that cannot succeed.
_LOCK = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
INSTALLED_ALREADY = {"node_modules/.keep": b"", "package-lock.json": json.dumps(_LOCK).encode()}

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


class OpenCode(Cli):
    name, pinned, inside, config_home = "OpenCode", "1.19.5", "opencode", HOME_CONFIG
    code = ("launch.py", "opencode/*.py", "opencode/*.js")
    config_names = {".json": "opencode.json", ".jsonc": "opencode.jsonc", ".md": "AGENTS.md"}
    profiles = staticmethod(of_opencode)

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        if (generation := _GENERATIONS.get(self.version.partition(".")[0])) is None:
            problem = f"agent_version {self.version!r} is not a release of OpenCode 1 or 2"
            raise setup.refusal(f"{problem}. Give one such as {OpenCode.pinned}.")
        self._generation, settings, real = generation, setup.arm.settings, setup.model.id
        kept = {name if name == "edit" else generation.patch_tool for name in settings.native_tools}
        unwanted = sorted({"edit", generation.patch_tool} - kept) if setup.chooses_tools else []
        self._hidden = unwanted + ["write"] * (not settings.write) + ["read"] * setup.replaces_read
        own = {*_SHARED_TOOLS, generation.patch_tool, *generation.other_tools, *_WEB_TOOLS}
        self.require_tools(["apply_patch", generation.patch_tool], taken=own - set(self._hidden))
        # OpenCode offers its patch tool, or else `edit` and `write`. An arm that hides the first needs the others.
        displaced = generation.patch_tool in self._hidden
        # Version 1 takes those two away from GPT ids, unless they contain "oss". The gateway restores the real id.
        patch_only = generation is _FIRST and "gpt-" in real and "oss" not in real and "gpt-4" not in real
        self._told_id = f"{real}-oss" if patch_only and displaced else real
        served = {tool.name for tool in setup.tools}
        required = frozenset([*served, *kept, *({"write"} - set(self._hidden) if displaced else ())])
        aliases = {self._told_id: real} if self._told_id != real else {}
        self.expected = ExpectedTools(required, frozenset([*self._hidden, *_WEB_TOOLS]) - served, aliases)

    def release(self, version: str, platform: Platform) -> Path:
        package = f"{self._generation.package}-{platform.npm}" + "-baseline" * platform.lacks_avx2
        return install_npm(f"{package}@{version}") / "node_modules" / package / "bin"

    def prepare(self, session: Session) -> Launch:
        files, plugins = self.setup.config_files(), {self._generation.plugin_place: self._plugin(session)}
        if acting(files) or self.setup.profile:
            plugins |= stack.witness(session.sandbox.home)
        self.furnish(session, INSTALLED_ALREADY | files | plugins)
        settings = self._settings(session) | self._from_repository(session, files)
        env = self._env(session, files) | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}
        argv = [self.program(session), "run", *self._flags()]
        return Launch(argv, env, [session.sandbox.mounts["ripgrep"]])

    def inspect(self, session: Session, request: Conversation) -> Loaded:
        files = self.setup.config_files()
        program = Launch([self.program(session)], self._env(session, files))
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
            env |= stack.variables(files, folder, network=self.setup.arm.settings.network)
        return {**env, **self.setup.env}

    def _flags(self) -> list[str]:
        model, profile = self.setup.model, self.setup.profile
        name = f"{model.provider}/{model.id}"
        # A fixed title spares a model request.
        flags = ["--format=json", "--auto", "--title=trial", *([f"--agent={profile}"] if profile else [])]
        if self._generation is _FIRST:
            return [*flags, f"--model={name}", *([f"--variant={model.variant}"] if model.variant else [])]
        return [*flags, "--standalone", f"--model={name}" + (f"#{model.variant}" if model.variant else "")]

    def _plugin(self, session: Session) -> bytes:
        setup = self.setup
        arm = {
            "gateway": session.sandbox.gateway_url,
            "token": session.token,
            "model": {**asdict(setup.model), "told": self._told_id},
            "tools": {tool.name: asdict(tool) for tool in setup.tools},
            "profile": setup.profile,
            "workspace": session.sandbox.workspace,
            "hidden": self._hidden,
            "required": sorted(self.expected.required),
            "rewordings": self._rewordings(),
        }
        parts = (Path(__file__).with_name(name) for name in ("turns.js", self._generation.plugin))
        return b"\n".join([f"const ARM = {json.dumps(arm)}".encode(), *map(Path.read_bytes, parts)])

    def _rewordings(self) -> list[Rule]:
        expected, readers = self.expected, [tool.name for tool in self.setup.tools if not tool.edits]
        shell_only = {"edit", "write"} <= expected.hidden and expected.required <= set(readers)
        editing = "the shell" if shell_only else "the editing tools"
        instead = dict.fromkeys(_MENTIONS, editing) | {"read": " or ".join(readers)}
        return [
            *(_AGAINST_THE_SHELL if shell_only else ()),
            *((pattern, instead[tool]) for tool, pattern in _MENTIONS.items() if tool in expected.hidden),
            _WEB,
            *((told.replace(".", r"\."), real) for told, real in expected.aliases.items()),
        ]

    def _settings(self, session: Session) -> Json:
        setup, name = self.setup, self.setup.model.provider
        # Laid over the catalogue's entry. It declares a new id and restores a deprecated one.
        model: Json = {"status": "active"} | ({"id": self._told_id} if self.expected.aliases else {})
        if declared := setup.model_settings:
            if declared.context:
                output = declared.output or min(_DEFAULT_OUTPUT_TOKENS, declared.context // 4)
                model["limit"] = {"context": declared.context, "output": output}
            model |= declared.model_dump(include={"reasoning", "options"}, exclude_defaults=True)
        # The gateway backs off for as long as an outage lasts, so OpenCode must not give up first.
        options = {"baseURL": f"{session.sandbox.gateway_url}/v1", "apiKey": session.token, **_TIMEOUTS}
        provider: Json = {"options": options, "models": {setup.model.id: model}}
        if name not in _CATALOGUED:
            provider["npm"] = _SDKS[setup.provider.wires[0] if setup.provider else "chat"]
        return {
            "provider": {name: provider},
            "enabled_providers": [name],
            "permission": dict.fromkeys((*_WEB_TOOLS, "question"), "deny"),
            "share": "disabled",
            "snapshot": False,  # undo history, which costs a git call a step and which nobody will use
        }


class OpenCode2(OpenCode):
    pinned = "2.2.5"

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        if self._generation is not _SECOND:
            raise setup.refusal(f"{self.version} is not OpenCode 2. Use the agent `opencode`.")
