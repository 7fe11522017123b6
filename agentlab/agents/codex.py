"""Codex, unpatched: a config, a model catalogue, and the gateway as its MCP server and hook."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from agentlab.agents.launch import Cli, Launch
from agentlab.agents.loaded import Loaded, events_in, note_model, seen_in, words_of
from agentlab.agents.protocol import AgentSetup, ExpectedTools, Session
from agentlab.config.stacks import merged, of_codex, section, table_in
from agentlab.core.errors import InfraError, UserError
from agentlab.core.files import decode
from agentlab.core.trajectory import Json
from agentlab.gateway.bridge import SERVER
from agentlab.gateway.server import MCP
from agentlab.gateway.tools import WRITE_FILE
from agentlab.gateway.wires import Conversation
from agentlab.sandbox.programs import Platform, install_npm

_PLAIN_MODEL = "gpt-5.5"  # in Codex's catalogue, and calls its tools directly
_SETTINGS = "config.toml"
_HOOK_SCRIPT = ".agentlab/hook.sh"
_EDITOR = "apply_patch"
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_INSTRUCTIONS = "developer_instructions"
_TOKEN_VARIABLE = "AGENTLAB_TOKEN"
# An arm may set these otherwise.
_DEFAULTS: Json = {
    "allow_login_shell": False,  # /etc/profile would give it another PATH than other agents have
    "features": {"plugins": False, "apps": False},
}


class Codex(Cli):
    name, pinned, inside, config_home = "Codex", "0.177.3", "bin/codex", ".codex"
    code: tuple[str, ...] = ("launch.py", "codex.py", "hook.sh", "../gateway/bridge.py")
    config_names = {".toml": "config.toml", ".md": "AGENTS.md"}
    profiles = staticmethod(of_codex)

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self.require_model("responses", _EFFORTS)
        settings = setup.arm.settings
        # Codex makes new files with its patch tool, so all edit arms get `write_file` alike.
        self._gets_write = setup.chooses_tools and settings.write
        self._keeps_editor = bool(settings.native_tools) or not setup.chooses_tools
        added = [WRITE_FILE.name] * self._gets_write
        self.require_tools([_EDITOR], taken=[*added, *[_EDITOR] * self._keeps_editor, "exec_command"])
        self.model_id = _PLAIN_MODEL if setup.model.synthetic else setup.model.id
        self._own_config = _with_ready_servers(self.read_config(_SETTINGS), setup.env)
        # Codex ignores a profile that it lacks, and the run would carry a false label.
        arm, file, named = setup.arm, f"{setup.profile}.config.toml", self._own_config.get("profiles", ())
        if setup.profile and file not in setup.config_files() and setup.profile not in named:
            raise UserError(f"arm {arm.name} has no profile {setup.profile!r}. Add {arm.folder / file}.")
        self._catalogue: bytes | None = None
        served = {tool.name for tool in setup.tools}
        self.expected = ExpectedTools(
            required=frozenset([*served, *added, *[_EDITOR] * bool(settings.native_tools)]),
            hidden=frozenset(["web_search", *[_EDITOR] * (not self._keeps_editor)]) - served,
            aliases={self.model_id: setup.model.id},
            watched=frozenset([_EDITOR]),
        )

    @staticmethod
    def release(version: str, platform: Platform) -> Path:
        packages = install_npm(f"@openai/codex@{version}-{platform.npm}") / "node_modules"
        return next((packages / "@openai" / "codex" / "vendor").iterdir())

    def inspect(self, session: Session, request: Conversation) -> Loaded:
        files = self.setup.config_files()
        loaded, config = seen_in(request, files, [_SETTINGS]), table_in(files, _SETTINGS)
        words = "\n".join([words_of(request), *(f"{tool.namespace}__" for tool in request.tools)])
        for name in sorted(of_codex(files)):
            loaded.note("profile", name)
        for name in _enabled(config, "plugins"):
            fault = "left no trace in the first request. It needs `plugins = true` under [features], and its files"
            used = section(config, "features").get("plugins") and name.partition("@")[0] in words
            loaded.note("plugin", name, None if used else fault)
        for name in _enabled(config, "mcp_servers"):
            offered = any(f"mcp__{each}__" in words for each in (name, re.sub(r"\W", "_", name)))
            fault = "offers the model no tool. It may have failed to start"
            loaded.note("MCP server", name, None if offered else fault)
        items = (section(event, "item") for event in events_in(session.events))
        complaints = "\n".join(str(item.get("message", "")) for item in items)
        ignored = dict.fromkeys(re.findall(r"([^/\s]+\.toml)\): `(.+?)` is ignored", complaints))
        for file, key in ignored:
            if key.rpartition(".")[2] in decode(files.get(file, b"")):  # a wrapper adds keys of its own
                loaded.note("key", f"{key} in {file}", "is unknown to this Codex")
        note_model(loaded, _SETTINGS, config)
        for key in config:
            if key != "model" and (_SETTINGS, key) not in ignored:
                loaded.note("key", key)
        return loaded

    def prepare(self, session: Session) -> Launch:
        """Put the arm's files in place, and add ours to the config as it then stands: a wrapper adds to it."""
        setup, sandbox, place = self.setup, session.sandbox, f"{self.config_home}/{_SETTINGS}"
        config = tomli_w.dumps(merged(_DEFAULTS, self._own_config)).encode()
        self.furnish(session, setup.config_files() | {_SETTINGS: config})
        files = {_HOOK_SCRIPT: Path(__file__).with_name("hook.sh").read_bytes()}
        ours = self._config(session)
        if setup.chooses_tools:
            self._catalogue = self._catalogue or self._edited_catalogue(session)
            files[".agentlab/models.json"] = self._catalogue
            ours["model_catalog_json"] = f"{sandbox.home}/.agentlab/models.json"
        theirs = _restored(tomllib.loads((sandbox.read_home(place) or b"").decode()), self._own_config)
        sandbox.write_home(files | {place: tomli_w.dumps(merged(theirs, ours)).encode()})
        if self._gets_write:
            session.tools.add_write_file()
        argv = [self.program(session), "exec", "--json", "--skip-git-repo-check", "--model", self.model_id]
        argv += ["--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust"]
        argv += ["--profile", setup.profile] if setup.profile else []
        return Launch(argv, {**setup.env, _TOKEN_VARIABLE: session.token}, [sandbox.mounts["ripgrep"]])

    def _config(self, session: Session) -> Json:
        url, settings = session.sandbox.gateway_url, self.setup.model_settings
        provider = {
            "name": "agentlab",
            "base_url": f"{url}/v1",
            "env_key": _TOKEN_VARIABLE,
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 2,  # for a reply that breaks off; the gateway repeats all else
            "stream_idle_timeout_ms": 24 * 3600 * 1000,
        }
        server = {
            "url": f"{url}{MCP}",
            "bearer_token_env_var": _TOKEN_VARIABLE,
            "required": True,
            "startup_timeout_sec": 120,
            "tool_timeout_sec": 600,
            "omit_tools_from": ["deferred"],  # or they hide behind a search
        }
        # Codex has no HTTP hooks, and any MCP server would add tools to an arm that should have only its own.
        report = ["bash", f"{session.sandbox.home}/{_HOOK_SCRIPT}", str(urlsplit(url).port), session.token]
        hook = {"type": "command", "command": shlex.join(report)}
        chosen = {
            "model_reasoning_effort": self.setup.model.variant,
            "model_context_window": settings and settings.context,
        }
        return {
            "model_provider": "agentlab",
            "model_providers": {"agentlab": provider},
            "mcp_servers": {SERVER: server} if self.setup.tools or self._gets_write else {},
            "hooks": {"PreToolUse": [{"hooks": [hook]}]},
            "web_search": "disabled",
            "features": {"unbounded_connection_retries": False},
            "analytics": {"enabled": False},
            **{key: value for key, value in chosen.items() if value},
        }

    def _edited_catalogue(self, session: Session) -> bytes:
        """The catalogue decides a model's tools. In an edit arm, every model calls them directly."""
        listed = Launch([self.program(session), "debug", "models"]).output(session)
        models = {model["slug"]: model for model in json.loads(listed)["models"]}
        if (known := models.get(self.model_id) or models.get(_PLAIN_MODEL)) is None:
            raise InfraError(f"Codex {self.program_version} knows neither {self.model_id} nor {_PLAIN_MODEL}")
        models[self.model_id] = known | {"slug": self.model_id}
        direct = {
            "apply_patch_tool_type": "freeform" if self._keeps_editor else None,
            "tool_mode": None,
            "supports_search_tool": False,
        }
        entries = [model | direct for model in models.values()]
        if _EDITOR in self.expected.hidden:  # the shell still has it, so the prompts must not recommend it
            can_edit = self._gets_write or any(tool.edits for tool in self.setup.tools)
            rule = (f"`{_EDITOR}`", "the editing tools") if can_edit else (f"(?m)^.*`{_EDITOR}`.*\n?", "")
            entries = [_reworded(entry, *rule) for entry in entries]
        return json.dumps({"models": entries}).encode()


def _with_ready_servers(config: Json, variables: Iterable[str]) -> Json:
    """By itself Codex skips a slow server, hides its tools behind a search, and gives it few variables."""
    servers = {}
    for name, server in _enabled(config, "mcp_servers").items():
        servers[name] = {"omit_tools_from": ["deferred"], **server}
        if "command" in server and isinstance(passed := server.get("env_vars", []), list):
            servers[name]["env_vars"] = passed + [each for each in variables if each not in passed]
    if not servers:
        return config
    return {"mcp_optional_startup_grace_ms": 0, **config, "mcp_servers": config["mcp_servers"] | servers}


def _enabled(config: Json, key: str) -> dict[str, Json]:
    entries = section(config, key).items()
    return {name: entry for name, entry in entries if isinstance(entry, dict) and entry.get("enabled", True)}


def _reworded(value: object, pattern: str, instead: str) -> object:
    if isinstance(value, dict):
        return {key: _reworded(inner, pattern, instead) for key, inner in value.items()}
    return re.sub(pattern, instead, value) if isinstance(value, str) else value


def _restored(config: Json, arms: Json) -> Json:
    """Put back the arm's settings that a wrapper's set-up replaced. The instructions of both are kept."""
    result = config | {key: value for key, value in arms.items() if not isinstance(value, dict | list)}
    if (own := arms.get(_INSTRUCTIONS)) and str(own) not in (other := config.get(_INSTRUCTIONS, "")):
        result[_INSTRUCTIONS] = f"{other}\n\n{own}".strip()
    elif _INSTRUCTIONS in config:
        result[_INSTRUCTIONS] = config[_INSTRUCTIONS]
    return result
