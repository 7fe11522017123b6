"""Carries one request to the provider and its reply back, trying again while the agent has got nothing."""

import asyncio
import time

from aiohttp import web

from agentlab.core.trajectory import Usage
from agentlab.gateway import faults
from agentlab.gateway.answers import new_answer
from agentlab.gateway.faults import Fault
from agentlab.gateway.ledger import Exchange, Ledger, denial
from agentlab.gateway.policy import Stop
from agentlab.gateway.upstream import SLOW_STALL_S, Request, Response, Upstream, UpstreamError

_REPLY_HEADERS = ("content-type", "request-id", "x-request-id")
# After this much silence the trial's clock waits to see whether the provider is slow or has stalled.
QUIET_S = 30.0
HEARTBEAT = b": waiting\n\n"  # a comment, which says nothing and so can be followed by another try


class Relay:
    def __init__(
        self, upstream: Upstream, ledger: Ledger, exchange: Exchange, request: Request, agent: web.BaseRequest
    ) -> None:
        self.upstream, self.ledger, self.exchange = upstream, ledger, exchange
        self.request, self.agent, self.clock = request, agent, ledger.clock
        self.stream: web.StreamResponse | None = None
        self.delivering = False  # once set, the agent has part of a reply
        self.began = self.tried_at = self.heard_at = time.monotonic()
        self.backing_off = False

    async def run(self) -> web.StreamResponse:
        try:
            response = await self._persist()
            if self.stream is None or self.delivering:
                return response
            self._break_off()  # heartbeats have gone out under status 200, so this answer cannot follow
            return self.stream
        except asyncio.CancelledError:
            self._abandon()
            raise
        except Exception as error:
            self.exchange.fault = Fault("rejected", f"the gateway failed: {error!r}")
            self.ledger.halt(Stop("infra_error", self.exchange.fault.message))
            if self.stream is not None:
                self._break_off()
            return refuse(400, self.exchange.fault.message) if self.stream is None else self.stream
        finally:
            self._settle()

    async def _persist(self) -> web.StreamResponse:
        backoff, failures = self.upstream.backoff, 0
        while await self._wait(failures):
            if (response := await self._try()) is not None:
                return response
            assert self.exchange.fault is not None
            failures += 1
            backoff.failed(self.exchange.fault)
        reason = self.ledger.stop.reason if self.ledger.stop else "stopped"
        self.exchange.record.error = f"not sent: {reason}"
        return refuse(400, reason)

    async def _wait(self, failures: int) -> bool:
        """Sit out the back-off. False if the request must not be sent after all."""
        backoff, patience_s = self.upstream.backoff, self.ledger.policy.patience_s
        if not failures and not backoff.remaining_s:
            return True
        self.backing_off = True
        self.clock.suspect(self, self.began)
        # Other trials' successes shorten the shared delay, but not that of a request which always fails.
        ready_at = time.monotonic() + (backoff.delay_s(failures) if failures else 0)
        while not self.ledger.stop and (left_s := max(ready_at, backoff.resume_at) - time.monotonic()) > 0:
            if (patience_left_s := self.began + patience_s - time.monotonic()) > 0:
                await asyncio.sleep(min(left_s, patience_left_s))
            else:
                reason = f"the provider failed for {patience_s:g} s: {backoff.reason}"
                self.ledger.halt(Stop("infra_error", reason))
        self.ledger.check_budget()
        if self.ledger.stop:
            return False
        self.backing_off, self.tried_at = False, time.monotonic()
        self._lose_until(self.tried_at)
        return True

    async def _try(self) -> web.StreamResponse | None:
        """One try. None if it failed in a way that may pass, before the agent got anything."""
        exchange = self.exchange
        exchange.answer, exchange.record.http_status = new_answer(self.request.wire), None
        self._heard()
        try:
            async with self.upstream.send(self.request) as response:
                exchange.record.http_status = response.status
                kind = response.headers.get("content-type", "")
                streams = "event-stream" in kind or (self.request.stream and "json" not in kind)
                if streams and response.status < 300:
                    return await self._pass_stream(response)
                return await self._pass_whole(response)
        except UpstreamError as error:
            if exchange.settled:
                return self.stream
            cut = Fault("passing", f"the reply was cut short: {error}" if self.delivering else str(error))
            exchange.fault = faults.of_answer(exchange.answer) if exchange.answer.error else cut
            if not self.delivering:
                return None
            self._break_off()
            return self.stream

    async def _pass_whole(self, response: Response) -> web.Response | None:
        chunks = []
        async for chunk in response.chunks:
            chunks.append(chunk)
            if chunk.strip():
                self._heard()
            else:
                self._kept_waiting()
        body = b"".join(chunks)
        self.exchange.fault = response.fault(body, self.exchange.answer)
        if self._worth_repeating():
            return None
        self.upstream.backoff.succeeded()
        return whole(response, body)

    async def _pass_stream(self, response: Response) -> web.StreamResponse | None:
        """What comes before the first event is held back, so that the request can still be tried again."""
        exchange, answer, held = self.exchange, self.exchange.answer, b""
        async for chunk in response.chunks:
            if not exchange.settled:
                self._take_in(chunk)
                exchange.fault = faults.of_answer(answer) if answer.ended or answer.error else None
                if self._worth_repeating():
                    return None
                if answer.ended:
                    self._settle()  # before the agent can send its next request, which the limits must see
            held += chunk
            if answer.events:
                await self._deliver(response, held)
                held = b""
            elif time.monotonic() - self.began > QUIET_S:
                # Or the agent would hang up on a provider that is there.
                await self._write(response, HEARTBEAT)
        if not exchange.settled:
            answer.end_stream()
            exchange.fault = faults.of_answer(answer)
            if self._worth_repeating():
                return None
            if held:
                await self._deliver(response, held)
            if not (answer.ended or answer.finish or answer.error):
                self._break_off()
        return self.stream

    def _take_in(self, chunk: bytes) -> None:
        answer = self.exchange.answer
        events, queued = answer.events, answer.queued
        answer.feed_stream(chunk)
        if answer.events > events:
            self._heard()
            return
        if answer.queued > queued:  # a place in the provider's queue is no time of the model's
            self.tried_at = time.monotonic()
            self._lose_until(self.tried_at)
            self.clock.suspect(self, self.tried_at)
        self._kept_waiting()

    async def _deliver(self, response: Response, chunk: bytes) -> None:
        if not self.delivering:
            self.delivering = True
            self.upstream.backoff.succeeded()
        await self._write(response, chunk)

    def _worth_repeating(self) -> bool:
        """A try that was charged for is never repeated here, so that each charge has its record."""
        fault, answer = self.exchange.fault, self.exchange.answer
        passing = fault is not None and fault.kind == "passing"
        return passing and not self.delivering and answer.reply is None and answer.usage == Usage()

    async def _write(self, response: Response, chunk: bytes) -> None:
        try:
            if self.stream is None:
                self.stream = web.StreamResponse(status=response.status, headers=_headers(response))
                await self.stream.prepare(self.agent)
            await self.stream.write(chunk)
        except ConnectionError:
            raise asyncio.CancelledError from None  # the agent hung up; not to be taken for the provider

    def _break_off(self) -> None:
        """Drop the connection, so that the agent cannot take half a reply for a whole one."""
        self._settle()
        if self.agent.transport:
            self.agent.transport.close()

    def _abandon(self) -> None:
        """The agent hung up or the gateway closed. The provider is to blame only if it was failing."""
        exchange, answer = self.exchange, self.exchange.answer
        if exchange.settled:
            return
        exchange.record.abandoned = not self.backing_off
        silent_s = time.monotonic() - self.heard_at
        if answer.error or answer.malformed:
            exchange.fault = faults.of_answer(answer)
        elif self.backing_off:
            exchange.fault = Fault("passing", f"cancelled while backing off: {self.upstream.backoff.reason}")
        elif silent_s > QUIET_S:
            exchange.fault = Fault("passing", f"cancelled after {silent_s:.0f} s of silence")
        elif exchange.fault is None and not answer.finish:
            exchange.record.error = "cancelled before the reply ended"

    def _heard(self) -> None:
        self.heard_at = time.monotonic()
        self.clock.suspect(self, self.heard_at + QUIET_S)

    def _kept_waiting(self) -> None:
        """Comments, pings and empty lines hold the connection open, but are silence all the same."""
        if time.monotonic() - self.heard_at > SLOW_STALL_S:
            raise UpstreamError("the provider stalled: it only kept the connection alive")

    def _lose_until(self, moment: float) -> None:
        self.exchange.record.waited_s = moment - self.began
        self.clock.settle(self, (self.began, moment) if moment > self.began else None)

    def _settle(self) -> None:
        if self.exchange.settled:
            return
        fault = self.exchange.fault
        wasted = self.backing_off or (fault is not None and fault.kind == "passing")
        self._lose_until(time.monotonic() if wasted else self.tried_at)
        if fault and fault.kind == "fatal":
            self.ledger.halt(Stop("infra_error", f"the provider refused: {fault.message}", fatal=True))
        elif fault and fault.kind == "denied" and self.exchange.record.http_status == 429:
            # The agent would take it for a limit that passes, and wait out its time.
            self.ledger.halt(denial(fault))
        self.ledger.settle(self.exchange)


def refuse(status: int, reason: str) -> web.Response:
    """An error in a shape that clients of all three formats read, and do not retry."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": f"agentlab: {reason}"}}
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})


def whole(response: Response, body: bytes) -> web.Response:
    return web.Response(status=response.status, body=body, headers=_headers(response))


def _headers(response: Response) -> dict[str, str]:
    return {name: response.headers[name] for name in _REPLY_HEADERS if name in response.headers}
