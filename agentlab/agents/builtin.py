"""The built-in agent: ask the model, run the tools it calls, repeat. The clean control, and the fast one."""

import json
import re
import selectors
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from agentlab.agents.launch import read
from agentlab.agents.protocol import Agent, AgentSetup, ExpectedTools, Session
from agentlab.config.stacks import INSTRUCTIONS
from agentlab.core.errors import UserError
from agentlab.core.files import decode
from agentlab.core.records import Reply, RequestedCall
from agentlab.core.trajectory import Json
from agentlab.core.transcript import CallOutcome
from agentlab.edits.errors import EditError
from agentlab.edits.tool import ToolSpec
from agentlab.gateway import wires
from agentlab.gateway.answers import new_answer
from agentlab.gateway.tools import WRITE_FILE
from agentlab.sandbox.programs import Platform
from agentlab.sandbox.protocol import Command, Exit

_MESSAGES_OUTPUT_TOKENS = 16_000  # the Messages format has no default

_POLL_S = 0.1
_TRIES = 3  # for replies that arrive broken; the gateway has already waited out the provider's refusals

_OUTPUT_CHARS = 30_000
_PAGE_LINES = 2000
_COMMAND_BYTES = 16 * 2**20
_ARGUMENT_BYTES = 100_000  # Linux takes no single argument over 128 KiB
_LONGEST_WAIT_S = 10**6  # a model may send a number that no clock can hold
_PICK_SHELL = "s=sh; command -v bash >/dev/null && s=bash"

_VERSION = "1"
_SYSTEM = (
    "You are a software engineer working alone in the repository at {workspace}. "
    "Use the tools to carry out the task. When it is done, reply with a short summary and call no tool."
)


class Shell(BaseModel):
    """Run a shell command in the repository. Each call starts a new shell."""

    command: str
    timeout_s: int = Field(120, gt=0, description="Seconds to wait. Default: 120.")


class Read(BaseModel):
    """Show a file with line numbers."""

    file: str
    offset: int = Field(1, ge=0, description="The first line to show. Default: 1.")
    limit: int = Field(_PAGE_LINES, gt=0, description=f"The most lines to show. Default: {_PAGE_LINES}.")


class Search(BaseModel):
    """List the lines that match an extended regular expression."""

    pattern: str
    path: str = Field(".", description="A file or folder. Default: the whole repository.")


_ARGUMENTS: dict[str, type[BaseModel]] = {"shell": Shell, "read": Read, "search": Search}


class _Stopped(Exception):
    """The trial must end."""


class _ModelError(Exception):
    pass


class Builtin(Agent):
    version = _VERSION
    on_host = True
    code = ("builtin.py",)

    def __init__(self, setup: AgentSetup) -> None:
        own = [ToolSpec(name, kind.__doc__ or "", _schema(kind)) for name, kind in _ARGUMENTS.items()]
        own.append(replace(WRITE_FILE, name="write"))
        off = {"read": setup.replaces_read, "write": not setup.arm.settings.write}
        self._setup, self._tools = setup, [*(tool for tool in own if not off.get(tool.name)), *setup.tools]
        self._names = [tool.name for tool in self._tools]
        _refuse_impossible(setup, self._names)
        self.expected = ExpectedTools(required=frozenset(self._names), hidden=frozenset())

    def install(self, platform: Platform) -> dict[str, Path]:
        return {}

    def run(self, session: Session) -> Exit:
        session.log.touch()
        model, tools = _Model(self._setup, session, self._tools), _Tools(self._setup, session, self._names)
        with closing(model.connection), session.events.open("w", buffering=1) as events:
            try:
                while calls := model.ask().calls:
                    outcomes = []
                    for call in calls:
                        outcomes.append(outcome := tools.use(call))
                        events.write(json.dumps({"type": "agentlab.call", **outcome._asdict()}) + "\n")
                    model.tell(outcomes)
            except _Stopped:
                return Exit(None, "stopped")
            except _ModelError as error:
                session.log.write_text(f"{error}\n", errors="replace")
                return Exit(1, "exited")
        return Exit(0, "exited")


class _Model:
    """A conversation through the gateway, in the provider's usual wire format."""

    def __init__(self, setup: AgentSetup, session: Session, tools: Sequence[ToolSpec]) -> None:
        self._session, self._tools = session, tools
        self._system = _SYSTEM.format(workspace=session.sandbox.workspace)
        for name, content in list(read(session, INSTRUCTIONS).items())[:1]:  # AGENTS.md, or else CLAUDE.md
            self._system += f"\n\nThe repository's {name} says:\n\n{decode(content, newline='')}"
        self._wire = setup.provider.wires[0] if setup.provider else "chat"
        options = setup.model_settings.options if setup.model_settings else {}
        self._fields = {"model": setup.model.id, **options}
        self._history: list[Json] = [{"role": "user", "content": session.prompt}]
        self.connection = HTTPConnection("127.0.0.1", session.gateway_port)

    def ask(self) -> Reply:
        body = json.dumps(self._request() | self._fields)
        for _ in range(_TRIES):
            if self._session.should_stop():
                raise _Stopped
            status, raw = self._post(body)
            answer = new_answer(self._wire)
            answer.feed_body(raw)
            if status == 200 and not answer.error and (reply := answer.reply):
                self._history += self._said(json.loads(raw.decode(errors="replace")))
                return reply
            if 400 <= status < 500:
                break
        raise _ModelError(f"HTTP {status}: {raw.decode(errors='replace')[:1000]}")

    def tell(self, outcomes: Sequence[CallOutcome]) -> None:
        told: list[Json] = []
        for call_id, ok, text, _ in outcomes:
            if self._wire == "chat":
                told.append({"role": "tool", "tool_call_id": call_id, "content": text})
            elif self._wire == "responses":
                told.append({"type": "function_call_output", "call_id": call_id, "output": text})
            else:
                told.append(
                    {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": not ok}
                )
        self._history += [{"role": "user", "content": told}] if self._wire == "messages" else told

    def _request(self) -> Json:
        schema = "input_schema" if self._wire == "messages" else "parameters"
        tools = [{"name": t.name, "description": t.description, schema: t.schema} for t in self._tools]
        if self._wire == "chat":
            return {
                "messages": [{"role": "system", "content": self._system}, *self._history],
                "tools": [{"type": "function", "function": tool} for tool in tools],
            }
        if self._wire == "responses":
            return {
                "instructions": self._system,
                "input": self._history,
                "tools": [{"type": "function", "strict": False, **tool} for tool in tools],
                "store": False,
                "include": ["reasoning.encrypted_content"],
            }
        # Messages caches nothing unasked, so the last block is marked.
        *earlier, last = self._history
        content = last["content"]
        *blocks, final = content if isinstance(content, list) else [{"type": "text", "text": content}]
        marked = last | {"content": [*blocks, final | {"cache_control": {"type": "ephemeral"}}]}
        conversation = {"system": self._system, "messages": [*earlier, marked]}
        return {**conversation, "tools": tools, "max_tokens": _MESSAGES_OUTPUT_TOKENS}

    def _said(self, body: Json) -> list[Json]:
        """What a response adds to the history."""
        if self._wire == "messages":
            return [{"role": "assistant", "content": body["content"]}]
        return [body["choices"][0]["message"]] if self._wire == "chat" else list(body["output"])

    def _post(self, body: str) -> tuple[int, bytes]:
        headers = {"authorization": f"Bearer {self._session.token}", "content-type": "application/json"}
        if self._wire == "messages":
            headers["anthropic-version"] = "2023-06-01"
        try:
            self.connection.request("POST", f"/v1{wires.PATHS[self._wire]}", body.encode(), headers)
            with selectors.DefaultSelector() as selector:
                selector.register(self.connection.sock, selectors.EVENT_READ)
                while not selector.select(_POLL_S):
                    if self._session.should_stop():
                        raise _Stopped
            response = self.connection.getresponse()
            return response.status, response.read()
        except (OSError, HTTPException) as error:
            self.connection.close()
            return 502, str(error).encode()


class _Tools:
    """Runs the agent's own tools in its sandbox, and passes the arm's on to the tool endpoint."""

    def __init__(self, setup: AgentSetup, session: Session, names: list[str]) -> None:
        self._session, self._files, self._env = session, session.sandbox.files, setup.env
        self._names, self._served = names, [tool.name for tool in setup.tools]

    def use(self, call: RequestedCall) -> CallOutcome:
        if self._session.should_stop():
            raise _Stopped
        if call.tool in self._served or (call.tool == "write" and "write" in self._names):
            run = self._session.tools.call if call.tool in self._served else self._session.tools.write
            outcome = run(call.call_id, call.tool, call.arguments)
            return CallOutcome(call.call_id, outcome.ok, outcome.text, None)
        try:
            match arguments := self._arguments(call):
                case Shell():
                    text, code = self._shell(arguments.command, min(arguments.timeout_s, _LONGEST_WAIT_S))
                case Search():
                    text, code = self._search(arguments.pattern, arguments.path), None
                case Read():
                    text, code = self._read(arguments), None
        except EditError as error:
            return CallOutcome(call.call_id, False, str(error), None)
        return CallOutcome(call.call_id, True, text, code)

    def _arguments(self, call: RequestedCall) -> BaseModel:
        if call.tool not in self._names:
            raise EditError("UNKNOWN_EDIT_TOOL", f"The tools are: {', '.join(self._names)}.")
        given = {name: value for name, value in call.arguments.items() if value is not None}
        try:
            return _ARGUMENTS[call.tool].model_validate(given)
        except ValidationError as error:
            faults = (f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise EditError("INVALID_EDIT_SPEC", "; ".join(faults)) from None

    def _shell(self, script: str, timeout_s: int) -> tuple[str, int | None]:
        text = script.encode(errors="replace").replace(b"\0", b"")
        if len(text) < _ARGUMENT_BYTES:
            as_argument = f'{_PICK_SHELL}; exec $s -c "$1"'
            output, code = self._run(["sh", "-c", as_argument, "sh", text.decode()], timeout_s)
        else:
            from_stdin = f'{_PICK_SHELL}; f=$(mktemp) && cat >"$f" && exec $s "$f" </dev/null'
            output, code = self._run(["sh", "-c", from_stdin], timeout_s, text)
        ending = f"Stopped after {timeout_s} s." if code is None else f"Exit code {code}." if code else ""
        return "\n".join(filter(None, [output.rstrip("\n"), ending])) or "(no output)", code

    def _search(self, pattern: str, path: str) -> str:
        script = (
            'find "./$2" -name .git -prune -o -type f -exec grep -InHE -e "$1" {} + | sort -t: -k1,1 -k2,2n'
        )
        plain = pattern.replace("\0", "").encode(errors="replace").decode()[:10_000]
        output, _ = self._run(["sh", "-c", script, "search", plain, self._files.resolve(path)], 60)
        return re.sub(r"(?m)^(\./)+", "", output) or "No line matches."

    def _run(self, argv: list[str], timeout_s: int, stdin: bytes = b"") -> tuple[str, int | None]:
        session = self._session
        spool = session.log.with_name(".command-output")
        command = Command(
            argv,
            spool,
            stdin=stdin,
            env=self._env,
            timeout_s=timeout_s,
            should_stop=session.should_stop,
            output_cap=_COMMAND_BYTES,
        )
        ended = session.sandbox.run(command)
        output = spool.read_bytes().decode(errors="replace")
        spool.unlink()
        if (extra := len(output) - _OUTPUT_CHARS) > 0:
            output = f"{output[: _OUTPUT_CHARS // 2]}\n[{extra} characters left out]\n{output[-_OUTPUT_CHARS // 2 :]}"
        return output, ended.code

    def _read(self, read: Read) -> str:
        if (content := self._files.read(read.file)) is None:
            raise EditError("FILE_NOT_FOUND", f"There is no file {read.file}.")
        lines = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
        first, shown, room = max(read.offset, 1), [], 2 * _OUTPUT_CHARS
        for number, line in enumerate(lines[first - 1 : first - 1 + read.limit], first):
            cut = f" (line truncated to {_OUTPUT_CHARS} chars)" if len(line) > _OUTPUT_CHARS else ""
            shown.append(f"{number}: {line[:_OUTPUT_CHARS]}{cut}")
            if (room := room - len(shown[-1])) < 0:
                break
        if (rest := first + len(shown)) <= len(lines):
            shown.append(f"(The file has {len(lines)} lines. Go on with offset={rest}.)")
        return "\n".join(shown) or f"(The file has only {len(lines)} lines.)"


def _schema(kind: type[BaseModel]) -> Json:
    full = kind.model_json_schema()
    properties = {
        name: {key: value for key, value in field.items() if key in ("type", "description")}
        for name, field in full["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": full["required"]}


def _refuse_impossible(setup: AgentSetup, tools: list[str]) -> None:
    arm, settings = setup.arm, setup.arm.settings
    if settings.tools is None or settings.native_tools:
        raise UserError(
            f"arm {arm.name} uses the agent's own edit tool, and the builtin agent has none. "
            "Use the arm `fuzzy`, which matches as OpenCode's edit does, or run with `--agent opencode`."
        )
    if twice := [name for name in tools if tools.count(name) > 1]:
        raise setup.refusal(f"the builtin agent has its own {twice[0]!r}. Give the tool another name.")
    if settings.binary or setup.profile:
        raise setup.refusal("the builtin agent takes neither 'binary' nor 'profile'. Remove it.")
    if setup.version not in (None, _VERSION):
        raise UserError(
            f"arm {arm.name}: the builtin agent has only version {_VERSION}. Remove 'agent_version'."
        )
    if ignored := [name for name in setup.config_files() if not name.endswith(".py")]:
        raise UserError(f"{arm.folder / ignored[0]} would have no effect: the builtin agent reads no config.")
    if setup.model.variant:
        raise UserError(
            f"the builtin agent has no variants. Remove #{setup.model.variant}, and give the provider's own "
            f'request fields as `options` under [models."{setup.model.provider}/{setup.model.id}"].'
        )
