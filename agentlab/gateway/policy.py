"""What a trial may ask of its gateway, and why it must stop."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from agentlab.config.settings import Limits, Wire
from agentlab.core.records import Status
from agentlab.core.trajectory import Json
from agentlab.gateway.providers import ALL_WIRES
from agentlab.gateway.wires import string


@dataclass(frozen=True)
class Stop:
    status: Status
    reason: str
    fatal: bool = False  # no other trial can work either
    recurring: bool = False  # others may end the same way, and a few in a row stop the run


@dataclass(frozen=True)
class Policy:
    models: frozenset[str]  # the provider's ids
    wires: Collection[Wire] = ALL_WIRES
    required_tools: Collection[str] = ()
    hidden_tools: Collection[str] = ()
    limits: Limits = field(default_factory=Limits)
    aliases: Mapping[str, str] = field(default_factory=dict)  # an id that the agent sends -> the real one
    watched_tools: Collection[str] = ()  # the agent's own edit tools, where it reports its calls by a hook
    calls_tools: bool = True  # False: the agent's main loop offers none
    patience_s: float = 600.0  # how long one request may back off

    def model_of(self, body: Json) -> str:
        sent = string(body.get("model"))
        return self.aliases.get(sent, sent)

    def refusal(self, wire: Wire, body: Json) -> str | None:
        if wire not in self.wires:
            return f"the agent speaks the {wire} format, and the provider only {', '.join(self.wires)}"
        fallbacks = body.get("models")  # OpenRouter tries these in turn
        for model in [self.model_of(body), *map(str, fallbacks if isinstance(fallbacks, list) else [])]:
            if model not in self.models:
                return f"the agent asked for model {model[:100]!r}, not {', '.join(sorted(self.models))}"
        return None

    def check_tools(self, tools: Collection[str], first_of_main_loop: bool) -> Stop | None:
        if shown := sorted(set(self.hidden_tools).intersection(tools)):
            return Stop("invalid", f"a request offered {', '.join(shown)}, which this arm hides")
        if first_of_main_loop and (missing := sorted(set(self.required_tools).difference(tools))):
            had = ", ".join(tools) or "no tools"
            return Stop("invalid", f"the first request lacked {', '.join(missing)}; it offered {had}")
        return None

    def check_limits(self, steps: int, tokens: int, cost: float) -> Stop | None:
        limits = self.limits
        uses = [
            ("steps", steps, limits.steps),
            ("tokens", tokens, limits.tokens),
            ("trial_cost", cost, limits.trial_cost),
        ]
        for name, used, limit in uses:
            if limit is not None and used >= limit:
                return Stop("limit", f"reached the limit {name} = {limit}")
        return None
