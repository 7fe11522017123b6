"""Take secrets out of what providers send, what trials leave behind, and what is shown or published."""

import gzip
import json
import os
import re
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any, AnyStr

from agentlab.core.errors import UserError
from agentlab.core.files import write_atomically
from agentlab.core.hashing import digest
from agentlab.core.project import Project

MASK = "[redacted]"
_SHORTEST_KEY = 4  # anything shorter is found inside ordinary words
_SHORTEST_SECRET = 12
_PASSWORD = re.compile(r"(?=.*[A-Za-z])(?=.*\d).{6,}")

_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)(?:_\d+)?$", re.I)
# A word starts after punctuation, or after an escaped line break, as in JSON.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
_KEYS = re.compile(
    _START + r"(?:(?:sk|xai|glpat|xox[abeprs])-(?=[\w-]{0,200}[\dA-Z])[\w-]{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?:gh[opsur]|hf|gsk|npm|[sr]k_live)_[A-Za-z0-9]{20,}|github_pat_\w{20,}|AIza[\w-]{30,}"
    r"|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"
)
# Letters and digits together tell a secret from the name of a variable that holds one.
_LABELLED = re.compile(
    r"""((?:(?:api|access|secret|private|auth)[_-]?key|token|secret|password)\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?"""
    r"|\bBearer |\bAuthorization: Basic )(?=[\w+/-]{0,200}\d)(?=[\w+/-]{0,200}[a-z])[\w+/=-]{16,}(?:\.[\w+/=-]{6,})*",
    re.I,
)
_IN_ADDRESS = re.compile(r"(://[^\s/:@]{1,100}:)[^\s/@]{1,300}(?=@)")
_HOMES = re.compile(
    r"(?:(?<![\w.~}-])|(?<=\\[nt])|(?<=\s[ab]))(?:(?:/var|/mnt/[a-z])?/(?:home|Users)/\w[\w.@-]*|/root(?![\w.-]))"
    r"|\b[A-Za-z]:[\\/]{1,2}Users[\\/]{1,2}(?:\w[\w .-]{0,40}(?=[\\/])|\w[\w.-]*)"
    r"|(?<=/)-(?:home|Users)-\w+"
)
# Every match of the patterns above holds one of its hints, which are far quicker to look for.
_KEY_HINTS = (
    *("sk-", "xai-", "glpat-", "xox", "AKIA", "ASIA", "ghp_", "gho_", "ghs_", "ghu_"),
    *("ghr_", "hf_", "gsk_", "npm_", "k_live_", "github_pat_", "AIza", "eyJ", "-BEGIN"),
)
_LABEL_HINT = re.compile(r"""(?:key|token|secret|password)\\?["']?\s{0,3}[:=]|bearer |on: bas""")
_HOME_HINTS = ("home", "Users", "/root")
# Colour codes, control characters, and what UTF-8 or an SVG cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff](?:(?<=\x1b)\[[0-9;?]*[A-Za-z])?"
)


class Masker:
    """Puts `MASK` wherever one of these values stands, as it is or escaped for JSON."""

    def __init__(self, values: Iterable[str | None]) -> None:
        found = {value for value in values if value and len(value) >= _SHORTEST_KEY}
        for _ in range(2):  # a tool call's arguments are JSON inside JSON
            quoted = {json.dumps(each, ensure_ascii=plain)[1:-1] for each in found for plain in (True, False)}
            found |= quoted | {each.replace("/", "\\/") for each in quoted}
        self.spellings = sorted(found, key=len, reverse=True)  # one may be part of another
        self._encoded = [spelling.encode(errors="replace") for spelling in self.spellings]

    def mask(self, content: AnyStr) -> AnyStr:
        if isinstance(content, str):
            for spelling in self.spellings:
                content = content.replace(spelling, MASK)
        else:
            for encoded in self._encoded:
                content = content.replace(encoded, MASK.encode())
        return content

    async def mask_stream(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Holds back only an end that could begin a secret, which the end of an event never does."""
        held = b""
        async for chunk in chunks:
            data = self.mask(held + chunk)
            cut = len(data) - max((_overlap(data, secret) for secret in self._encoded), default=0)
            held = data[cut:]
            if cut:
                yield data[:cut]
        if held:
            yield held


def is_secret(key: str | None) -> bool:
    """False for a placeholder such as "ollama", which may well be a word of the model's reply."""
    return key is not None and (len(key) >= _SHORTEST_SECRET or key.startswith("sk-"))


def redact(content: AnyStr, values: Iterable[str]) -> AnyStr:
    return _masker_of(values).mask(content)


def redact_folder(folder: Path, values: Iterable[str]) -> None:
    masker = _masker_of(values)
    for path in filter(Path.is_file, folder.rglob("*")) if masker.spellings else ():
        packed = path.suffix == ".gz"
        original = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
        if (clean := masker.mask(original)) != original:
            write_atomically(path, gzip.compress(clean) if packed else clean)


def not_from_task(values: Iterable[str], patch: bytes) -> list[str]:
    """What the task's own files hold is no secret, and a patch in which it was masked would not apply."""
    original = b"\n".join(line for line in patch.split(b"\n") if line.startswith((b" ", b"-")))
    return [value for value in values if value.encode(errors="replace") not in original]


class Redactor:
    """For what is shown or published. It knows this machine's secrets by value, and other people's by shape."""

    def __init__(self, secrets: Iterable[str], home: str) -> None:
        self._known, self._home = Masker(secrets), home

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Redactor) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @classmethod
    def here(cls) -> "Redactor":
        try:
            variables = [*Project.find().environ().items(), *os.environ.items()]
        except UserError:  # a broken .env is no reason to withhold a page
            variables = list(os.environ.items())
        values = {value for name, value in variables if _SECRET_NAME.search(name)}
        secrets = [value for value in values if len(value) >= _SHORTEST_SECRET]
        home = Path.home()
        return cls(secrets, str(home) if len(home.parts) > 2 else "")

    @property
    def fingerprint(self) -> str:
        """It changes with what is masked by value, so that text which was redacted earlier can be told."""
        return digest(sorted(self._known.spellings), self._home)

    def text(self, text: str) -> str:
        text = _UNPRINTABLE.sub("", text)  # first, since grep colours the part of a key that it matched
        text = self._known.mask(text)
        if self._home and self._home in text:
            text = re.sub(re.escape(self._home) + r"(?![\w-])", "~", text)
        if any(hint in text for hint in _KEY_HINTS):
            text = _KEYS.sub(MASK, text)
        if _LABEL_HINT.search(text.casefold()):
            text = _LABELLED.sub(rf"\1{MASK}", text)
        text = _IN_ADDRESS.sub(rf"\1{MASK}", text)
        return _HOMES.sub("~", text) if any(hint in text for hint in _HOME_HINTS) else text

    def data(self, value: Any) -> Any:
        """Every text in a JSON value, apart from a notebook's encoded pictures."""
        seen: dict[str, str] = {}

        def clean(part: Any) -> Any:
            if isinstance(part, str):
                return seen.get(part) or seen.setdefault(part, self.text(part))
            if isinstance(part, dict):
                return {
                    clean(k): v if k in ("image/png", "image/jpeg") else clean(v) for k, v in part.items()
                }
            return [clean(item) for item in part] if isinstance(part, list | tuple) else part

        return clean(value)


def _masker_of(values: Iterable[str]) -> Masker:
    """A short value, or a plain word or number, is a setting; masking it would damage the patch."""
    return Masker(value for value in values if is_secret(value) or _PASSWORD.fullmatch(value))


def _overlap(data: bytes, secret: bytes) -> int:
    if data.endswith(b"\n"):
        return 0
    return next((size for size in range(len(secret) - 1, 0, -1) if data.endswith(secret[:size])), 0)
