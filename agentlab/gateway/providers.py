"""Where a model's provider is, which wire formats it speaks, and its key.

Zen's address is the documented one. OpenCode's own catalogue uses https://opencode.ai/inference/openai/v1, and
.../anthropic/v1 for Claude; OPENCODE_BASE_URL picks one of those.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentlab.config.settings import ModelName, ProviderSettings, Wire
from agentlab.core.errors import UserError, choices

ALL_WIRES: tuple[Wire, ...] = ("chat", "responses", "messages")
LOCAL = frozenset({"ollama", "llamacpp", "vllm"})
KNOWN: dict[str, tuple[str, tuple[Wire, ...]]] = {  # the address, and the formats
    "deepseek": ("https://api.deepseek.com", ALL_WIRES),
    "openai": ("https://api.openai.com/v1", ("responses", "chat")),
    "anthropic": ("https://api.anthropic.com/v1", ("messages",)),
    "openrouter": ("https://openrouter.ai/api/v1", ALL_WIRES),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", ("chat",)),
    "opencode": ("https://opencode.ai/zen/v1", ALL_WIRES),
    "ollama": ("http://127.0.0.1:11434/v1", ALL_WIRES),
    "llamacpp": ("http://127.0.0.1:8080/v1", ALL_WIRES),
    "vllm": ("http://127.0.0.1:8000/v1", ALL_WIRES),
}
_OTHER_KEY_ENVS = {"google": ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")}  # besides <NAME>_API_KEY


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str
    key: str | None = field(default=None, repr=False)
    key_env: str | None = None
    wires: tuple[Wire, ...] = ("chat",)  # its usual one first

    def url(self, wire: Wire, path: str) -> str:
        """The real address of what an agent asks for at `/v1<path>`."""
        if self.name == "deepseek" and wire == "messages" and "/anthropic" not in self.base_url:
            return f"{self.base_url.removesuffix('/v1')}/anthropic/v1{path}"
        return self.base_url + path

    def auth_headers(self, wire: Wire) -> dict[str, str]:
        if not self.key:
            return {}
        bearer, own = {"Authorization": f"Bearer {self.key}"}, {"x-api-key": self.key}
        if wire != "messages":
            return bearer
        # Others who speak Anthropic's format differ in which of the two they read.
        return own if self.name == "anthropic" else bearer | own


def resolve(
    model: ModelName, providers: Mapping[str, ProviderSettings], environ: Mapping[str, str]
) -> Provider:
    name = model.provider
    if model.synthetic:
        return Provider(name, "", wires=ALL_WIRES)
    settings = providers.get(name, ProviderSettings())
    base_url = _base_url(name, settings, environ)
    key_env, key = _key(name, settings, environ)
    if not key and (settings.key_env or name in KNOWN.keys() - LOCAL):
        raise UserError(
            f"model {model} needs a key, and {key_env} is not set. "
            f"Add a line {key_env}=... to .env, or export it."
        )
    wires = (settings.wire,) if settings.wire else KNOWN[name][1] if name in KNOWN else ("chat",)
    return Provider(name, base_url, key, key_env, wires)


def variable(provider: str, suffix: str) -> str:
    return f"{re.sub(r'[^A-Z0-9]', '_', provider.upper())}_{suffix}"


def _base_url(name: str, settings: ProviderSettings, environ: Mapping[str, str]) -> str:
    url_env = variable(name, "BASE_URL")
    if settings.base_url:
        return _checked_url(name, settings.base_url, f"providers.{name}.base_url")
    if given := environ.get(url_env, "").strip():
        return _checked_url(name, given, url_env)
    if name in KNOWN:
        return KNOWN[name][0]
    raise UserError(
        f"unknown provider {name!r}. {choices(name, KNOWN)} For a provider of your own, set {url_env} "
        f"in .env, or base_url under [providers.{name}] in the experiment file."
    )


def _checked_url(name: str, given: str, place: str) -> str:
    """The errors do not quote the address, which may hold a secret."""
    url = given.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UserError(f"{place} must be an http or https address, such as http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        key_env = variable(name, "API_KEY")
        raise UserError(f"{place} must hold no password or query. Put a key in .env as {key_env}.")
    # Anthropic's own clients take a base URL without /v1, and local servers print theirs without it.
    lacks_version = not url.endswith("/v1") if name == "anthropic" else name in LOCAL and not parts.path
    return f"{url}/v1" if lacks_version else url


def _key(name: str, settings: ProviderSettings, environ: Mapping[str, str]) -> tuple[str, str | None]:
    """The first of the provider's variables that is set, and its value. Else the one that should be."""
    names = [*_OTHER_KEY_ENVS.get(name, ()), variable(name, "API_KEY")]
    if settings.key_env is not None:
        if not re.fullmatch(r"[A-Za-z_]\w*", settings.key_env):
            raise UserError(f"providers.{name}.key_env must name a variable. The key itself belongs in .env.")
        names = [settings.key_env]
    key_env = next((each for each in names if environ.get(each, "").strip()), names[0])
    if not re.fullmatch(r"[!-~]*", key := environ.get(key_env, "").strip()):
        raise UserError(f"{key_env} holds a space or a character that no key has. Correct it in .env.")
    return key_env, key or None
