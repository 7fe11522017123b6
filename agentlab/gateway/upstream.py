"""Where a gateway sends requests: to a provider over HTTP, or to a script in this process."""

import asyncio
import atexit
import ipaddress
import json
import os
import ssl
import threading
import time
import urllib.request
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Protocol, TypeVar
from urllib.parse import urlsplit

import aiohttp
import certifi

from agentlab.config.settings import ModelName, Wire
from agentlab.core.errors import UserError
from agentlab.core.secrets import Masker, is_secret
from agentlab.core.trajectory import Json
from agentlab.gateway import faults, wires
from agentlab.gateway.answers import Answer, new_answer
from agentlab.gateway.faults import Backoff, Fault
from agentlab.gateway.providers import Provider, variable

T = TypeVar("T")

_WORKERS = 512  # started only as needed; an edit tool that blocks must not hold up other trials

_starting = threading.Lock()

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

_CONNECT_S = 30.0
_STALL_S = 240.0  # under the five minutes after which most agents hang up
SLOW_STALL_S = 900.0  # a reply that is not streamed, or a local server, is silent for long in good health
_TRIES = 3
LONGEST_WAIT_S = 20.0


@dataclass(frozen=True)
class Request:
    wire: Wire
    path: str  # after /v1
    body: bytes
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case, here and below
    stream: bool = False


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])

    def fault(self, body: bytes, answer: Answer) -> Fault | None:
        """What is wrong with it, once it has come whole. A success is read into `answer`."""
        if self.status >= 300:
            return faults.of_response(self.status, self.headers, body)
        answer.feed_body(body)
        return faults.of_answer(answer)


@dataclass(frozen=True)
class Try:
    status: int | None  # None: no whole response came
    answer: Answer
    fault: Fault | None


class UpstreamError(Exception):
    """The connection failed, broke or fell silent."""


class Upstream(Protocol):
    backoff: Backoff

    def send(self, request: Request) -> AbstractAsyncContextManager[Response]:
        """One try. Raises UpstreamError, also while the chunks are read."""


class HttpUpstream:
    """The only holder of the key: it adds it on the way out and removes it from all that comes back."""

    def __init__(self, provider: Provider, stall_s: float | None = None) -> None:
        self.provider = provider
        self.backoff = Backoff()
        self.proxy = proxy_for(provider.base_url)
        self._masker = Masker([provider.key])
        self._stall_s = stall_s or (SLOW_STALL_S if _is_loopback(provider.base_url) else None)
        self._tls = _trusted_certificates() if provider.base_url.startswith("https") else None

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        provider = self.provider
        stall_s = self._stall_s or (_STALL_S if request.stream else SLOW_STALL_S)
        own = {"content-type": "application/json", "accept-encoding": "identity"}
        try:
            async with asyncio.timeout(stall_s):
                reply = await background().session.post(
                    provider.url(request.wire, request.path) + (f"?{request.query}" if request.query else ""),
                    data=request.body,
                    headers={**request.headers, **own, **provider.auth_headers(request.wire)},
                    timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_S, sock_read=stall_s),
                    proxy=self.proxy,
                    ssl=self._tls or True,
                    allow_redirects=False,  # the key goes to the named host and no other
                )
            async with reply:
                # A placeholder may be a word of a good reply, so it is masked only in errors.
                masker = self._masker if reply.status >= 300 or is_secret(provider.key) else Masker([])
                headers = {name.lower(): masker.mask(value) for name, value in reply.headers.items()}
                yield Response(reply.status, headers, masker.mask_stream(reply.content.iter_any()))
        except TimeoutError:
            raise UpstreamError(f"{provider.name} stalled: it sent nothing in time") from None
        except aiohttp.ClientError as error:
            # The text of a response error quotes the proxy's address, with its password.
            said = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise UpstreamError(
                f"the connection to {provider.name} failed: {self._masker.mask(said)}"
            ) from None


class ScriptedUpstream:
    """`respond(wire, body)` gives a status, a content type and chunks. It runs in a worker thread."""

    def __init__(self, respond: Callable[[Wire, Json], tuple[int, str, list[bytes]]]) -> None:
        self.backoff = Backoff()
        self._respond = respond

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        if request.path == wires.PATHS[request.wire]:
            work = background().workers.submit(self._respond, request.wire, json.loads(request.body))
            status, content_type, chunks = await asyncio.wrap_future(work)
        else:
            status, content_type, chunks = 404, "text/plain", [b"a scripted model has no such path"]
        yield Response(status, {"content-type": content_type}, _each(chunks))


class Background:
    """The event loop, worker threads and HTTP connections that all gateways of a process share."""

    def __init__(self, pid: int) -> None:
        self.loop = asyncio.new_event_loop()
        self.workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="agentlab-gateway")
        self._pid = pid
        threading.Thread(target=self.loop.run_forever, name="agentlab-gateway", daemon=True).start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for a coroutine from another thread, which may run a loop of its own, as in Jupyter."""
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        atexit.register(self._close)
        connector = aiohttp.TCPConnector(limit=0)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    def _close(self) -> None:
        if self._pid == os.getpid():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self.session.close(), self.loop).result(timeout=1)


_of_process = cache(Background)  # a forked child does not inherit the thread


def background() -> Background:
    with _starting:
        return _of_process(os.getpid())


def ask(provider: Provider, wire: Wire, body: Json) -> Iterator[Try]:
    """Send a request of our own, and again after a fault that may pass. Each try may have been billed."""
    upstream = HttpUpstream(provider)
    headers = {"anthropic-version": "2023-06-01"} if wire == "messages" else {}
    request = Request(wire, wires.PATHS[wire], json.dumps(body).encode(), headers=headers)
    for tries in range(1, _TRIES + 1):
        yield (last := background().run(_try(upstream, request)))
        if last.fault is None or last.fault.kind != "passing" or tries == _TRIES:
            return
        time.sleep(min(last.fault.retry_after_s or upstream.backoff.delay_s(tries), LONGEST_WAIT_S))


def question(provider: Provider, model_id: str, wire: Wire, text: str, max_tokens: int) -> Json:
    """The body of a request with one message and no tools."""
    messages = [{"role": "user", "content": text}]
    if wire == "responses":
        return {"model": model_id, "input": messages, "max_output_tokens": max_tokens, "store": False}
    cap = "max_completion_tokens" if provider.name == "openai" else "max_tokens"
    return {"model": model_id, "messages": messages, cap: max_tokens}


def probe(provider: Provider, model: ModelName, wire: Wire) -> Answer:
    """Check the key and the model with one tiny live request."""
    *_, last = ask(provider, wire, question(provider, model.id, wire, "Say OK.", 16))
    if last.fault:
        raise UserError(f"a test request for {model} failed: {explain(provider, last.status, last.fault)}")
    return last.answer


def explain(provider: Provider, status: int | None, fault: Fault) -> str:
    """What went wrong, and what the user can do about it."""
    url_env = variable(provider.name, "BASE_URL")
    address = f"that {provider.base_url} is the right address ({url_env} changes it)"
    if status is None or status < 400:
        fix = f"Check that the server is running, and {address}."
    elif fault.kind == "passing":
        fix = "The provider is busy or down. Try again later."
    elif fault.kind == "fatal" and status not in (404, 405):
        fix = f"Check {provider.key_env} in .env, and that its account has credit and may use this model."
    else:
        fix = f"Check the model's id, and {address}."
    return f"{fault.message.rstrip('.')}. {fix}"


async def _try(upstream: Upstream, request: Request) -> Try:
    answer = new_answer(request.wire)
    try:
        async with upstream.send(request) as response:
            fault = response.fault(await response.read(), answer)
    except UpstreamError as error:
        return Try(None, answer, Fault("passing", str(error)))
    if fault and fault.kind == "denied" and response.status in (403, 404):  # we ask for nothing special
        fault = replace(fault, kind="fatal")
    return Try(response.status, answer, fault)


async def _each(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or _is_loopback(url) or urllib.request.proxy_bypass(parts.netloc):
        return None
    if proxy.startswith("socks"):
        raise UserError(
            "SOCKS proxies are not supported. Set HTTPS_PROXY to an HTTP proxy, or unset ALL_PROXY."
        )
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusted_certificates() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # some builds of Python find none of the system's
    for name in _CA_VARIABLES:
        if path := os.environ.get(name):
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise UserError(
                    f"{name} names {path}, which holds no certificates. Correct or unset it."
                ) from error
    return context
