"""Claude Code, unpatched: flags, a settings file, and the gateway as its hook and MCP server.

Three mentions of hidden tools cannot be deleted: the lists of each subagent's tools, a bundled skill's "don't Read
the file", and "Write/Edit" in an argument of `Workflow`.
"""

import json
import re
from pathlib import Path, PurePosixPath

from agentlab.agents.launch import Cli, Launch, anywhere, shell
from agentlab.agents.loaded import Loaded, events_in, note_model, seen_in
from agentlab.agents.protocol import OWN_EDITOR, AgentSetup, ExpectedTools, Session
from agentlab.config.stacks import Files, declared_name, merged, section, table_in
from agentlab.core.trajectory import Json
from agentlab.gateway.bridge import SERVER
from agentlab.gateway.server import HOOK, MCP
from agentlab.gateway.wires import Conversation
from agentlab.sandbox.programs import Platform, install_npm

_REHEARSED_AS = "claude-sonnet-4-5"
_SETTINGS = "settings.json"
_SERVER_FILES = ("mcp.json", ".mcp.json")
_KNOWN_KEY = "permissions"  # every Claude Code has this setting
_STAND_IN = ".agentlab/project"  # in the home folder: where it looks for the repository's settings
_EDITORS = ("Edit", "MultiEdit", "NotebookEdit")
_WEB_TOOLS = ("WebFetch", "WebSearch")
# Nobody is there to answer, and work in another tree would miss the patch.
_UNUSABLE_TOOLS = ("AskUserQuestion", "EnterWorktree", "ExitWorktree")
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_SWITCHES = {
    "IS_SANDBOX": "1",  # or it refuses to skip permissions as root
    "ENABLE_TOOL_SEARCH": "false",  # or MCP tools are missing from the request
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_MAX_RETRIES": "2",  # for a reply that breaks off; the gateway repeats all else
    "API_TIMEOUT_MS": str(24 * 3600 * 1000),
}

# Claude Code can be given strings to delete, but none to put in their place. It has a prompt for each generation of
# models, and passes over a string that one lacks.
_ALL_THREE = " (Read, Edit, Write)"
_NO_READING_FIRST = (
    "The Edit tool's description says you must Read a file before editing it. That no longer holds for files "
    "inside the working directory: Edit works there without a prior Read. "
)
_MENTIONS = {
    "Edit": [
        _ALL_THREE,
        " - Edit files: Use Edit (NOT sed/awk)\n",
        "Prefer the Edit tool for modifying existing files — it only sends the diff. ",
        " For partial changes, use Edit instead.",
        _NO_READING_FIRST,
    ],
    "Write": [
        _ALL_THREE,
        " - Write files: Use Write (NOT echo >/cat <<EOF)\n",
        " — do not Write it to a file first",
    ],
    "Read": [
        _ALL_THREE,
        " - Read files: Use Read (NOT cat/head/tail)\n",
        _NO_READING_FIRST,
        "Read or ",
        " (readable via Read)",
        "- If this is an existing file, you MUST use the Read tool first to read the file's contents. "
        "This tool will fail if you did not read the file first.\n",
        ", or fully replacing one you've already Read. Overwriting an existing file you haven't Read will fail",
    ],
}
_NO_REREADING = (
    " — Edit/Write would have errored if the change failed, and the harness tracks file state for you"
)
# An arm that can change files only through the shell must not be told to keep away from it.
_AGAINST_THE_SHELL = [
    " - Prefer dedicated tools over Bash when one fits (Read, Edit, Write) — reserve Bash for shell-only operations.\n",
    ", `sed`, `awk`, or `echo`",
]


class Claude(Cli):
    name, pinned, inside, config_home = "Claude Code", "2.1.358", "claude", ".claude"
    needs_ripgrep = False
    editors: tuple[str, ...] = _EDITORS
    code: tuple[str, ...] = ("launch.py", "claude.py", "../gateway/bridge.py")
    config_names = {".json": "settings.json", ".md": "CLAUDE.md"}

    @staticmethod
    def profiles(files: Files) -> set[str]:
        names = (declared_name(files[path]) for path in files if re.fullmatch(r"agents/.+\.md", path))
        return set(filter(None, names))

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self.require_model("messages", _EFFORTS)
        self.require_tools(_EDITORS)
        self._model_id = _REHEARSED_AS if setup.model.synthetic else setup.model.id
        self._servers = merged(*map(self.read_config, _SERVER_FILES))
        self.read_config(_SETTINGS)  # Claude Code would skip a broken one in silence
        settings = setup.arm.settings
        kept = {"Edit" if name == OWN_EDITOR else name for name in settings.native_tools}
        hidden = {*_WEB_TOOLS, *(set(self.editors) - kept if setup.chooses_tools else ())}
        hidden.update(["Write"] * (not settings.write), ["Read"] * setup.replaces_read)
        required = {*kept, *(f"mcp__{SERVER}__{tool.name}" for tool in setup.tools)}
        required |= {"Write"} - hidden if setup.chooses_tools else set()
        aliases, watched = {self._model_id: setup.model.id}, frozenset([*self.editors, "Write"])
        self.expected = ExpectedTools(frozenset(required), frozenset(hidden), aliases, watched)

    @staticmethod
    def release(version: str, platform: Platform) -> Path:
        package = f"@anthropic-ai/claude-code-{platform.npm}"
        return install_npm(f"{package}@{version}") / "node_modules" / package

    def prepare(self, session: Session) -> Launch:
        setup, sandbox, project = self.setup, session.sandbox, _stand_in(session)
        # Claude Code lays these over the arm's own, and runs the hooks of both.
        hook = {"matcher": "*", "hooks": [_at_gateway(session, HOOK)]}
        settings: Json = {"env": _connection(session), "hooks": {"PreToolUse": [hook]}}
        if project:
            settings["claudeMdExcludes"] = _above(sandbox.workspace)
        servers = {"mcpServers": {SERVER: _at_gateway(session, MCP)} if setup.tools else {}}
        ours = {"settings.json": settings, "mcp.json": merged(self._servers, servers)}
        self.furnish(session, setup.config_files())
        sandbox.write_home({f".agentlab/{name}": json.dumps(table).encode() for name, table in ours.items()})
        options = {
            "output-format": "stream-json",
            "model": self._model_id,
            "effort": setup.model.variant,
            "agent": setup.profile,
            "setting-sources": "user,project" if project else "user",
            "project-config-root": project,
            "settings": f"{sandbox.home}/.agentlab/settings.json",
            "mcp-config": f"{sandbox.home}/.agentlab/mcp.json",
            "disallowedTools": ",".join([*sorted(self.expected.hidden), *_UNUSABLE_TOOLS]),
        }
        argv = [self.program(session), "--print", "--verbose", "--dangerously-skip-permissions"]
        argv += [f"--{name}={value}" for name, value in options.items() if value]
        return Launch(argv, self._env(session))

    def inspect(self, session: Session, request: Conversation) -> Loaded:
        files = self.setup.config_files()
        loaded = seen_in(request, files, (_SETTINGS, *_SERVER_FILES))
        _note_start(loaded, session, files)
        if settings := table_in(files, _SETTINGS):
            note_model(loaded, _SETTINGS, settings)
            self._note_keys(loaded, session, settings)
        return loaded

    def _note_keys(self, loaded: Loaded, session: Session, settings: Json) -> None:
        keys = [key for key in settings if not key.startswith(("$", "//", "model"))]
        doctor = Launch(["sh", "-c", '"$0" doctor; :', self.program(session)], self._env(session))
        report = doctor.output(session).decode(errors="replace")
        for path, why in re.findall(rf"^- .*/{re.escape(_SETTINGS)} \W (\S+): (.+)", report, re.M):
            loaded.note("key", f"{path} in {_SETTINGS}", f"is invalid, which can void the whole file: {why}")
        if "mcpServers" in keys:
            loaded.note("key", f"mcpServers in {_SETTINGS}", "is not read there. Move it to .mcp.json")
        # Claude Code accepts any key in silence, but cannot be reading one that its executable does not hold.
        script = 'for key; do LC_ALL=C grep -qaF -e "$key" "$0" || printf "%s\\n" "$key"; done'
        absent = shell(session, script, self.program(session), _KNOWN_KEY, *keys).splitlines()
        if _KNOWN_KEY not in absent:  # or the executable is only a launcher
            for key in absent:
                loaded.note("key", f"{key} in {_SETTINGS}", "is unknown to this Claude Code")

    def _env(self, session: Session) -> dict[str, str]:
        """Subagents and side requests name a family, which means the arm's model unless it allows another."""
        setup, env = self.setup, _SWITCHES | self._rewording()
        allowed = [] if setup.model.synthetic else setup.arm.settings.auxiliary_models
        others = [name.removeprefix(f"{setup.model.provider}/") for name in allowed]
        for family in ("haiku", "sonnet", "opus"):
            chosen = next((name for name in others if family in name), self._model_id)
            env[f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"] = chosen
        if settings := setup.model_settings:
            sizes = {"CONTEXT": settings.context, "OUTPUT": settings.output}
            env |= {f"CLAUDE_CODE_MAX_{kind}_TOKENS": str(size) for kind, size in sizes.items() if size}
        config = f"{session.sandbox.home}/{self.config_home}"
        return {**env, **setup.env, **_connection(session), "CLAUDE_CONFIG_DIR": config}

    def _rewording(self) -> dict[str, str]:
        """Variables that take the mentions of hidden tools out of the prompt."""
        hidden = [tool for tool in _MENTIONS if tool in self.expected.hidden]
        if not (hidden or self.setup.chooses_tools):
            return {}
        shell_only = "Edit" in hidden and "Write" in hidden and not any(t.edits for t in self.setup.tools)
        strings = [
            *(_AGAINST_THE_SHELL if shell_only else ()),
            *(text for tool in hidden for text in _MENTIONS[tool]),
            *([_NO_REREADING] if "Edit" in hidden or "Write" in hidden else ()),
        ]
        return {
            "CLAUDE_CODE_REMOVE_PROMPT_STRINGS": json.dumps(list(dict.fromkeys(strings))),
            # The newest models get a message that weighs sed against Edit. Deleting does not reach messages, so
            # it is off, and in every edit arm alike.
            "CLAUDE_CODE_THRIFTY_SONIC": "0",
        }


def _connection(session: Session) -> dict[str, str]:
    return {"ANTHROPIC_BASE_URL": str(session.sandbox.gateway_url), "ANTHROPIC_API_KEY": session.token}


def _stand_in(session: Session) -> str | None:
    """A project folder that has the repository's skills and none of its settings. None if it has nothing to load.

    Claude Code takes settings, MCP servers, subagents and skills from there, and instructions from the workspace.
    """
    if not anywhere(session, ["CLAUDE.md", "AGENTS.md", ".claude"]):
        return None
    folder = f"{session.sandbox.home}/{_STAND_IN}"
    link = 'mkdir -p "$0/.claude" && ln -s "$1/.claude/skills" "$1/.claude/commands" "$0/.claude"'
    with session.off_clock():
        shell(session, link, folder, session.sandbox.workspace)
    return folder


def _above(workspace: str) -> list[str]:
    """Claude Code reads instructions up to the root of the file system, which without a sandbox is the user's."""
    plain = re.sub(r"[^\w/. -]", "?", workspace)  # its globs have more special characters than Python's
    folders = (str(folder).rstrip("/") for folder in PurePosixPath(plain).parents)
    return [f"{folder}/{name}" for folder in folders for name in ("*.md", ".claude/*.md", ".claude/rules/**")]


def _at_gateway(session: Session, path: str) -> Json:
    headers = {"Authorization": f"Bearer {session.token}"}
    return {"type": "http", "url": f"{session.sandbox.gateway_url}{path}", "headers": headers}


def _note_start(loaded: Loaded, session: Session, files: Files) -> None:
    """The agents, plugins and servers that Claude Code lists as it starts."""
    started = next((event for event in events_in(session.events) if event.get("subtype") == "init"), {})
    for path in (path for path in files if re.fullmatch(r"agents/.+\.md", path)):
        known = (name := declared_name(files[path])) in started.get("agents", ())
        fault = None if known else "was not loaded. Its front matter needs a name and a description"
        loaded.note("agent", name or path, fault)
    plugins = {plugin.get("source") for plugin in started.get("plugins", ())}
    for name, wanted in section(table_in(files, _SETTINGS), "enabledPlugins").items():
        if wanted:
            fault = "was not loaded. The arm's folder must hold it, or the marketplace that has it"
            loaded.note("plugin", name, None if name in plugins else fault)
    states = {server["name"]: server["status"] for server in started.get("mcp_servers", ())}
    for name in (name for file in _SERVER_FILES for name in section(table_in(files, file), "mcpServers")):
        state = states.get(name, "unknown to Claude Code")
        loaded.note("MCP server", name, None if state == "connected" else f"did not connect ({state})")
