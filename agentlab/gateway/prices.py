"""What a request costs: from declared prices, or else from the data that ships with genai-prices.

A listed price applies only where the provider lists the id itself, give or take a date or `-latest`. Declared
prices hold whatever the service tier.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from functools import cache
from typing import TYPE_CHECKING

from agentlab.config.settings import ModelName, ModelSettings, Prices
from agentlab.core.trajectory import Usage
from agentlab.gateway.providers import LOCAL

if TYPE_CHECKING:
    from genai_prices import types

_FREE = Prices(input=0, output=0)
_PRICED_AT = time(12, tzinfo=UTC)  # off peak at DeepSeek, as most of the week is
_PREMIUM_TIERS = ("priority", "fast", "ultrafast")
_UNLISTED_PREMIUM = 6  # times the standard price: the dearest tier that is listed for any model
_SNAPSHOT_SUFFIX = re.compile(r"(-latest|[-@]\d{8}|-\d{4}-\d\d-\d\d)$")


@dataclass(frozen=True)
class Terms:
    """What bears on a request's price besides its tokens."""

    hour_cache_tokens: int = 0  # those of its cache writes that are kept for an hour
    web_searches: int = 0
    served: Mapping[str, str] = field(default_factory=dict)  # the tier that the reply names
    asked: Mapping[str, str] = field(default_factory=dict)  # it holds where the reply names none
    passes: Sequence[tuple[str, Usage]] = ()  # its tokens by pass, the main one first; "" is its own model


_PLAIN = Terms()


@dataclass(frozen=True)
class Pricer:
    model: ModelName
    declared: Prices | None = None  # None: the listed prices
    others: Mapping[str, ModelSettings] = field(default_factory=dict)  # declared models, by provider/id
    day: date | None = None  # whose listed prices apply, whatever the hour; None: those of this moment

    @property
    def now(self) -> "Pricer":
        return replace(self, day=None)

    def cost(self, usage: Usage, terms: Terms = _PLAIN) -> float | None:
        """Dollars for one request."""
        if self.declared == _FREE:
            return 0.0
        if usage.total_tokens is None:
            return None
        if terms.passes:
            return self._cost_by_pass(terms)
        if (prices := self.declared) is None:
            return self._listed_cost(usage, terms)
        parts = [
            (usage.input_tokens, prices.input),
            (usage.cache_read_tokens, prices.cache_read),
            (usage.cache_write_tokens, prices.cache_write),
            (usage.output_tokens, prices.output),
        ]
        return sum((n or 0) * (prices.input if price is None else price) for n, price in parts) / 1e6

    def charge(self, usage: Usage, terms: Terms, reported: float | None) -> tuple[float | None, float | None]:
        """A request's cost on the run's price list, by which arms are compared, and what was billed for it."""
        cost = self.cost(usage, terms)
        if reported is None:
            return cost, self.now.cost(usage, terms)
        # A list without a price for cached input would charge most of an agent's tokens many times over.
        fits = self.declared or (self._listed and self._listed.cache_read_mtok is not None)
        return cost if fits and cost is not None else reported, reported

    def guess(self, usage: Usage, terms: Terms) -> float | None:
        """For the limits, which must hold with a tier or an advisor that has no listed price too."""
        if (cost := self.cost(usage, terms)) is not None:
            return cost
        standard = self.cost(usage, replace(terms, served={}, passes=()))
        return standard and standard * _UNLISTED_PREMIUM

    def for_model(self, model_id: str) -> "Pricer | None":
        """The pricer of a model of the same provider, such as an arm's auxiliary one."""
        if model_id == self.model.id or self.model.synthetic:
            return self
        other = ModelName(self.model.provider, model_id)
        return price_of(other, self.others.get(str(other)), day=self.day)

    def listed_prices(self) -> dict[str, float]:
        """Dollars per million tokens, by which a run notices another price list. Empty for declared ones."""
        kinds = ("input", "cache_read", "cache_write", "output")
        prices = {kind: getattr(self._listed, f"{kind}_mtok", None) for kind in kinds}
        return {kind: float(getattr(price, "base", price)) for kind, price in prices.items() if price}

    def _cost_by_pass(self, terms: Terms) -> float | None:
        total, rest = 0.0, replace(terms, passes=())
        for model_id, usage in terms.passes:
            pricer = self.for_model(model_id) if model_id else self
            if pricer is None:
                return None
            cost = 0.0 if usage == Usage() else pricer.cost(usage, _PLAIN if model_id else rest)
            if cost is None:
                return None
            total, rest = total + cost, replace(rest, hour_cache_tokens=0, web_searches=0)
        return total

    def _listed_cost(self, usage: Usage, terms: Terms) -> float | None:
        import genai_prices

        if not (listing := _listing(self.model.provider, self.model.id)):
            return None
        (provider, listed), served = listing, dict(terms.served)
        if provider.id == "anthropic":
            served.pop("service_tier", None)  # its priority tier is capacity bought ahead, at no other price
        priced = {pair for variant in listed.price_variants or () for pair in variant.when.items()}
        if any(tier in _PREMIUM_TIERS and (name, tier) not in priced for name, tier in served.items()):
            return None
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        counts = genai_prices.Usage(
            input_tokens=(usage.input_tokens or 0) + read + written,  # its input includes the cache
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=min(terms.hour_cache_tokens, written),
            output_tokens=usage.output_tokens,
            web_searches=terms.web_searches,
        )
        tier = {**terms.asked, **served}
        price = listed.calc_price(counts, provider, genai_request_timestamp=self._moment, price_context=tier)
        return float(price.total_price)

    @property
    def _moment(self) -> datetime:
        return datetime.combine(self.day, _PRICED_AT) if self.day else datetime.now(UTC)

    @property
    def _listed(self) -> "types.ModelPrice | None":
        listing = None if self.declared else _listing(self.model.provider, self.model.id)
        return listing[1].get_prices(self._moment) if listing else None


def price_of(
    model: ModelName,
    settings: ModelSettings | None,
    others: Mapping[str, ModelSettings] | None = None,
    day: date | None = None,
) -> Pricer | None:
    prices = settings.prices if settings else None
    if prices is None and (model.synthetic or model.provider in LOCAL):
        prices = _FREE
    return Pricer(model, prices, others or {}, day) if prices or _listing(model.provider, model.id) else None


@cache
def _listing(provider_id: str, model_id: str) -> "tuple[types.Provider, types.ModelInfo] | None":
    from genai_prices.data import providers

    provider = next((provider for provider in providers if provider.id == provider_id), None)
    listed = provider.find_model(model_id) if provider else None
    if provider is None or listed is None:
        return None
    names = {model_id.lower(), _SNAPSHOT_SUFFIX.sub("", model_id.lower())}
    exact = listed.id.lower() in names or any(_spells_out(listed.match, name) for name in names)
    return (provider, listed) if exact else None


def _spells_out(rule: "types.MatchLogic", name: str) -> bool:
    """The library also matches by prefix, which would price a new `x-pro` as the old `x`."""
    from genai_prices import types

    match rule:
        case types.ClauseOr(or_=rules):
            return any(_spells_out(inner, name) for inner in rules)
        case types.ClauseRegex(regex=pattern):
            return re.fullmatch(pattern, name) is not None
        case (
            types.ClauseEquals(equals=text)
            | types.ClauseStartsWith(starts_with=text)
            | types.ClauseContains(contains=text)
        ):
            return text.lower() == name
    return False
