"""What a provider's failure means, and how long to wait for it to pass."""

import math
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from agentlab.core.trajectory import OVERFLOW
from agentlab.gateway.answers import Answer
from agentlab.gateway.wires import parse_object, string, table

Kind = Literal[
    "passing",  # it may go away
    "fatal",  # no trial can work
    "denied",  # the account may not make this request, though it may make others
    "overflow",  # the context is full
    "flagged",  # a content filter took offence at the conversation
    "rejected",  # the request is wrong in itself
]

_MESSAGE_CAP = 500
# Not "quota" alone: Google says that of its limit per minute, which passes.
_ACCOUNT = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|credit balance|billing_(hard_limit|not_active|error)"
    r"|specified (workspace )?API usage limits|RequestsPerDay|API_KEY_INVALID|API key (not valid|expired)"
    r"|pass a valid API key|authentication_error|spend_limit_(reached|exceeded)|credit_balance_exhausted"
    r"|(budget|key) limit exceeded|openrouter_(key_limit|\w+_budget)|free-models-per-day|model_not_found",
    re.IGNORECASE,
)
# OpenRouter sets credit aside for each request under way, and frees it when that one ends.
_IN_FLIGHT = re.compile(r"in_flight_budget")
_FLAGGED = re.compile(
    r"flagged|content.?(policy|filter|management)|prompt injection|request blocked:|data_inspection_failed"
    r"|content exists risk",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(r"rate.?limit.?(reached|exceeded|error)|tokens per (min|day)", re.IGNORECASE)
# Larger than the account's tokens per minute, so no wait helps. OpenAI answers it with 429, and Groq with 413.
_OVER_THE_RATE = re.compile(r"request too large (for|on)\b", re.IGNORECASE)
# OpenRouter's 404, as for an image.
_UNSUPPORTED = re.compile(r"no endpoints found that support", re.IGNORECASE)

_LONGEST_DELAY_S = 60.0
_LONGEST_RETRY_AFTER_S = 3600.0


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str
    retry_after_s: float | None = None


class Backoff:
    """One for each upstream, so that an outage pauses every trial on it."""

    def __init__(self) -> None:
        self.first_delay_s = 0.5
        self.resume_at = 0.0  # on the monotonic clock
        self.reason = ""
        self._rounds = 0

    @property
    def remaining_s(self) -> float:
        return max(0.0, self.resume_at - time.monotonic())

    def delay_s(self, failures: int) -> float:
        growth = 2.0 ** min(failures - 1, 20) * random.uniform(0.75, 1)
        return min(self.first_delay_s * growth, _LONGEST_DELAY_S)

    def failed(self, fault: Fault) -> None:
        if not self.remaining_s:  # requests that fail together are one round
            self._rounds += 1
        delay_s = min(fault.retry_after_s or self.delay_s(self._rounds), _LONGEST_RETRY_AFTER_S)
        self.resume_at = max(self.resume_at, time.monotonic() + delay_s)
        self.reason = fault.message

    def succeeded(self) -> None:
        self._rounds = 0


def of_response(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    text = body.decode(errors="replace")
    return Fault(_kind(status, text), f"HTTP {status}: {_message(text)}", retry_after(headers))


def of_answer(answer: Answer) -> Fault | None:
    """What is wrong with a reply that began as a success, once no more of it will come."""
    if text := answer.error:
        code = table(table(parse_object(text)).get("error")).get("code")
        assumed = 400 if re.search("invalid_request|invalid_prompt|content_policy", text) else 500
        status = code if isinstance(code, int) and 400 <= code < 600 else assumed
        return Fault(_kind(status, text), f"error in the reply: {_message(text)}")
    if answer.closed_early or not (answer.ended or answer.finish):
        problem = "cut short" if answer.reply or not answer.malformed else "malformed"
        return Fault("passing", f"the reply was {problem}")
    if answer.malformed:
        return Fault("passing", f"the reply had malformed chunks: {answer.malformed}")
    if answer.reply is None and answer.usage.total_tokens is None:
        return Fault("passing", "the reply was empty")
    return None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from headers whose names are in lower case."""
    for name, seconds_each in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * seconds_each) < math.inf:
                return seconds
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _kind(status: int, text: str) -> Kind:
    if status in (400, 403) and _FLAGGED.search(text):  # first, since it quotes the conversation
        return "flagged"
    if _IN_FLIGHT.search(text):
        return "passing"
    if status in (401, 402, 405, 407) or status < 400 or _ACCOUNT.search(text):
        return "fatal"
    if status == 429 or _RATE_LIMIT.search(text):
        return "denied" if status == 413 or _OVER_THE_RATE.search(text) else "passing"
    if status == 413 or OVERFLOW.search(text):
        return "overflow"
    if status in (408, 409, 425, 499) or status >= 500:
        return "passing"
    if status in (400, 422) or _UNSUPPORTED.search(text):
        return "rejected"
    return "fatal" if re.search(r"\bkey\b", _message(text), re.IGNORECASE) else "denied"


def _message(text: str) -> str:
    body = table(parse_object(text.strip().strip("[]")))  # Google wraps its error in a list
    error = body.get("error")
    said = string(table(error).get("message")) or string(error) or string(body.get("message")) or text
    return " ".join(said[: _MESSAGE_CAP * 2].split())[:_MESSAGE_CAP] or "no message"
