"""One trial's gateway: checks who asks for what, then relays to the model or serves the arm's tools."""

import asyncio
import json
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from agentlab.config.settings import Wire
from agentlab.core.errors import InfraError
from agentlab.core.records import RequestRecord
from agentlab.core.trajectory import Json
from agentlab.gateway import wires
from agentlab.gateway.bridge import Bridge
from agentlab.gateway.clock import Clock
from agentlab.gateway.ledger import Exchange, Ledger, Spending
from agentlab.gateway.policy import Policy, Stop
from agentlab.gateway.prices import Pricer
from agentlab.gateway.relay import Relay, refuse, whole
from agentlab.gateway.tools import ToolEndpoint
from agentlab.gateway.upstream import Request, Upstream, UpstreamError, background
from agentlab.gateway.wires import parse_object, table
from agentlab.sandbox.protocol import Endpoint

BODY_CAP = 64 * 2**20
_TOOL_GRACE_S = 5.0  # for an edit that is under way when the gateway closes
_LONGEST_TEMP_PATH = 70  # a socket's whole path must fit in about 100 bytes

_COUNT_TOKENS, _COMPACT = "/v1/messages/count_tokens", "/v1/responses/compact"
MCP, HOOK = "/agentlab/mcp", "/agentlab/hook"
_MODEL_PATHS: dict[str, Wire] = {
    **{f"/v1{path}": wire for wire, path in wires.PATHS.items()},
    _COUNT_TOKENS: "messages",
    _COMPACT: "responses",
}
_DROPPED = {
    *("authorization", "x-api-key", "api-key", "x-goog-api-key", "proxy-authorization", "cookie"),
    *("host", "connection", "keep-alive", "te", "upgrade", "expect", "transfer-encoding"),
    *("content-length", "content-encoding"),
}

_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    """What a fork makes of a request: another body, and up to its step a recorded reply."""

    body: Json
    upstream: Upstream | None = None  # None: the model is live
    replays: RequestRecord | None = None


class Listener:
    """A loopback port and a unix socket. They are opened first, since a sandbox is built around them."""

    def __init__(self) -> None:
        self._handling: set[asyncio.Task[Any]] = set()
        self._servers: list[asyncio.Server] = []

    def __enter__(self) -> Self:
        usual = tempfile.gettempdir()
        parent = usual if len(usual.encode()) <= _LONGEST_TEMP_PATH else "/tmp"
        try:
            with ExitStack() as undo:
                folder = Path(tempfile.mkdtemp(prefix="agentlab-", dir=parent))
                undo.callback(shutil.rmtree, folder, ignore_errors=True)
                self._tcp = undo.enter_context(socket.create_server(("127.0.0.1", 0)))
                self._unix = undo.enter_context(socket.socket(socket.AF_UNIX))
                self.endpoint = Endpoint(self._tcp.getsockname()[1], folder / "gateway.sock")
                self._unix.bind(str(self.endpoint.socket))
                self._unix.listen()
                self._cleanup = undo.pop_all()
        except OSError as error:
            raise InfraError(f"the gateway could not listen: {error}") from error
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def serve(self, handler: _Handler) -> None:
        self._handler = handler
        background().run(self._start())

    def close(self) -> None:
        """Cancel what is being handled, and wait until those handlers have cleaned up."""
        if self._servers:
            background().run(self._stop())
        self._cleanup.close()

    async def _start(self) -> None:
        loop = asyncio.get_running_loop()
        self._http = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._servers.append(await loop.create_server(self._http, sock=self._tcp))
        self._servers.append(await loop.create_unix_server(self._http, sock=self._unix))

    async def _stop(self) -> None:
        while self._servers:
            self._servers.pop().close()
        for task in self._handling:
            task.cancel()
        await asyncio.gather(*self._handling, return_exceptions=True)
        for connection in self._http.connections:
            connection.force_close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        if not self._servers or task is None:
            raise web.HTTPGone
        self._handling.add(task)
        try:
            return await self._handler(request)
        finally:
            self._handling.discard(task)


class Gateway(Ledger):
    """A ledger that serves inside its `with` block. Leaving that closes the listener and the tools.

    `record` and `spend` are called on the loop that all trials share, so they must be quick. So is `before`, which may
    return slow work. The request is held for that, off the trial's clock, as it is for a fork's `route`.
    """

    def __init__(
        self,
        listener: Listener,
        upstream: Upstream,
        policy: Policy,
        spend: Spending,
        pricer: Pricer | None,
        record: Callable[[RequestRecord], None],
        tools: ToolEndpoint | None = None,
        clock: Clock | None = None,
        before: Callable[[RequestRecord], Callable[[], None] | None] = lambda _: None,
        route: Callable[[Wire, Json], Route | Stop] | None = None,
    ) -> None:
        super().__init__(policy, spend, pricer, record, clock or Clock())
        self.token = f"agentlab-{secrets.token_hex(16)}"
        self.endpoint = listener.endpoint
        self._listener, self._upstream, self._tools = listener, upstream, tools
        self._bridge = Bridge(tools, policy) if tools and policy.watched_tools else None
        self._tool_paths = _tool_paths(tools, self._bridge) if tools else {}
        self._before, self._route = before, route
        self._tool_work: set[Future[Json | None]] = set()

    def __enter__(self) -> Self:
        self._listener.serve(self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.close()
        wait(self._tool_work.copy(), timeout=_TOOL_GRACE_S)
        if self._tools:
            self._tools.close()

    async def _handle(self, agent: web.BaseRequest) -> web.StreamResponse:
        keys = agent.headers.get("authorization", "").partition(" ")[2], agent.headers.get("x-api-key", "")
        token = self.token.encode()
        if not any(secrets.compare_digest(key.strip().encode(errors="replace"), token) for key in keys):
            return refuse(401, "this gateway serves one trial, and needs that trial's token")
        if agent.method != "POST" and agent.path == MCP:
            return web.Response(status=405, headers={"allow": "POST"})  # it has no stream of its own to open
        tool = self._tool_paths.get(agent.path)
        if agent.method != "POST" or not (tool or agent.path in _MODEL_PATHS):
            return refuse(404, "no such path")
        if (raw := await _read(agent)) is None:
            return refuse(413, f"a request may hold at most {BODY_CAP // 2**20} MiB")
        if (body := parse_object(raw)) is None:
            return refuse(400, "the body must be a JSON object")
        if agent.path == MCP and "id" not in body:
            return web.Response(status=202)  # a notification
        if tool:  # it gets the arguments as they were sent, which `body` may have mended
            return await self._in_worker(tool, json.loads(raw.decode(errors="replace")))
        if self.stop:
            return refuse(400, self.stop.reason)
        return await self._forward(agent, raw, body)

    async def _in_worker(self, job: Callable[..., Json | None], *arguments: object) -> web.Response:
        """Tools block, so they stay off the shared loop."""
        work = background().workers.submit(job, *arguments)
        self._tool_work.add(work)
        work.add_done_callback(self._tool_work.discard)
        try:
            return web.json_response(await asyncio.wrap_future(work) or {})
        except Exception as error:
            self.halt(Stop("infra_error", f"a tool of agentlab's failed: {error!r}"))
            return refuse(500, "the tool failed")

    async def _forward(self, agent: web.BaseRequest, raw: bytes, body: Json) -> web.StreamResponse:
        wire, path, query = (
            _MODEL_PATHS[agent.path],
            agent.path.removeprefix("/v1"),
            agent.rel_url.raw_query_string,
        )
        headers = {name.lower(): text for name, text in agent.headers.items() if name.lower() not in _DROPPED}
        request = Request(
            wire, path, self._amended(wire, raw, body), query, headers, body.get("stream") is True
        )
        if agent.path == _COUNT_TOKENS:
            return await self._count_tokens(request, body)
        if self._bridge:
            await self._in_worker(self._bridge.note_results, wire, body)
        route = await self._routed(wire, body)
        if isinstance(route, Stop):
            self.halt(route)
            return refuse(400, route.reason)
        if route.body is not body:
            body = route.body
            request = replace(request, body=self._amended(wire, json.dumps(body).encode(), body))
        exchange = self.admit(wire, body, len(raw), agent.path == _COMPACT, headers)
        exchange.replays = route.replays
        if self._bridge:
            self._bridge.follow(exchange)
        if exchange.refusal is None:
            await self._hold(exchange)
            return await Relay(route.upstream or self._upstream, self, exchange, request, agent).run()
        exchange.record.error = f"not sent: {exchange.refusal}"
        self.settle(exchange)
        return refuse(400 if self.stop else 403, exchange.refusal)

    async def _routed(self, wire: Wire, body: Json) -> Route | Stop:
        if self._route is None:
            return Route(body)
        try:
            with self.clock.paused():
                return await asyncio.wrap_future(background().workers.submit(self._route, wire, body))
        except Exception as error:
            return Stop("infra_error", f"the replay failed: {error!r}")

    async def _hold(self, exchange: Exchange) -> None:
        if (work := self._before(exchange.record)) is None:
            return
        try:
            with self.clock.paused():
                await self._in_worker(work)
        except asyncio.CancelledError:
            exchange.refusal = exchange.record.error = "not sent: the agent hung up"
            self.settle(exchange)
            raise
        exchange.began = time.monotonic()

    def _amended(self, wire: Wire, raw: bytes, body: Json) -> bytes:
        """The bytes as they came, unless they name an alias or would get a stream without its usage."""
        changes: Json = {}
        if (model := self.policy.model_of(body)) != body.get("model"):
            changes["model"] = model
        options = table(body.get("stream_options"))
        if wire == "chat" and body.get("stream") is True and options.get("include_usage") is not True:
            changes["stream_options"] = {**options, "include_usage": True}
        if not changes:
            return raw
        return json.dumps(json.loads(raw.decode(errors="replace")) | changes, separators=(",", ":")).encode()

    async def _count_tokens(self, request: Request, body: Json) -> web.Response:
        """Counting is free and agents do without it, so it is not recorded and its failure stops nothing."""
        if refusal := self.policy.refusal(request.wire, body):
            return refuse(403, refusal)
        try:
            async with self._upstream.send(request) as response:
                return whole(response, await response.read())
        except UpstreamError as error:
            return refuse(502, str(error))


def _tool_paths(tools: ToolEndpoint, bridge: Bridge | None) -> dict[str, Callable[[Json], Json | None]]:
    """Claude Code and Codex come by MCP and a hook. OpenCode's plugin knows each call's id, and comes direct."""

    def call(body: Json) -> Json:
        outcome = tools.call(body["call_id"], body["tool"], body["arguments"])
        return {"ok": outcome.ok, "text": outcome.text}

    return {
        "/agentlab/call": call,
        "/agentlab/begin": lambda body: tools.begin(body["call_id"], body["tool"], body["arguments"]),
        "/agentlab/end": lambda body: {"refusal": tools.end(body["call_id"], body["ok"], body["message"])},
        **({MCP: bridge.mcp, HOOK: bridge.hook} if bridge else {}),
    }


async def _read(agent: web.BaseRequest) -> bytes | None:
    if (agent.content_length or 0) <= BODY_CAP:
        with suppress(web.HTTPRequestEntityTooLarge):
            return await agent.clone(client_max_size=BODY_CAP).read()
    return None
