"""What a model call costs. An unknown price is None, never zero."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache

from git_evolve.budget.ledger import Ledger
from git_evolve.config import programs
from git_evolve.errors import ConfigError

_PRICE_LISTS = {"bedrock": "aws", "vertex": "google", "gemini": "google"}
"""Those that are not named after their provider."""
# The usual multiples of the input price, for a configured price that gives none.
# A server that speaks OpenAI's protocol may give no discount.
_CACHE_READ, _CACHE_WRITE = 0.1, 1.25
_HIDDEN_TOKENS = 1000
"""Allowance for the instructions that the API adds for tools and schemas."""


@dataclass(frozen=True)
class Usage:
    """The tokens that one model call used, from which its price is worked out.

    In tokens. `input` leaves out what was read from or written to the cache.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """Those of `cache_write` that are kept for an hour, which costs more."""
    web_searches: int = 0
    """How many the provider ran. They are no tokens."""

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


def price_of(model: programs.Model, usage: Usage) -> float | None:
    if price := model.price:
        reading = _CACHE_READ if model.speaks_anthropic else 1
        read = price.input * reading if price.cache_read is None else price.cache_read
        write = price.input * _CACHE_WRITE if price.cache_write is None else price.cache_write
        per_million = (
            usage.input * price.input
            + usage.output * price.output
            + usage.cache_read * read
            + usage.cache_write * write
        )
        return per_million / 1e6
    name = model.name.removeprefix("models/")  # as Gemini lists them
    return list_price(_PRICE_LISTS.get(model.service, model.service), name, usage)


def require_price(model: programs.Model, ledger: Ledger) -> None:
    if ledger.caps_dollars and price_of(model, Usage(1)) is None:
        raise ConfigError(
            f"{ledger.dollar_cap}: cannot be enforced, because {model.name} has no "
            f"known price. Give one in dollars per million tokens: "
            f"model: {{name: {model.name}, price: {{input: 2, output: 10}}}}"
        )


def ceiling_of(model: programs.Model, request: object) -> float:
    """The most that a request can cost: no token is shorter than a byte."""
    size = len(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
    return price_of(model, Usage(cache_write=size + _HIDDEN_TOKENS, output=model.max_tokens)) or 0


def price_of_calls(
    provider: str, model: str, total: Usage, calls: Sequence[Usage] = ()
) -> float | None:
    """The list price of several calls. A long prompt raises the price of its own call only.

    What the known `calls` leave of the `total` is priced as short prompts are.
    """
    columns = zip(*map(astuple, (total, *calls)), strict=True)
    rest = Usage(*(whole - sum(parts) for whole, *parts in columns))
    if min(astuple(rest)) < 0:
        calls, rest = (), total
    prices = [list_price(provider, model, call) for call in calls]
    prices.append(list_price(provider, model, rest, is_one_call=False))
    return None if None in prices else sum(filter(None, prices), 0.0)


def list_price(
    provider: str,
    model: str,
    usage: Usage,
    *,
    is_one_call: bool = True,
    terms: Mapping[str, str] | None = None,
) -> float | None:
    """`terms` are those that the provider has billed the call on, such as its `service_tier`."""
    import genai_prices
    from genai_prices.types import ModelPrice, TieredPrices

    if not _is_listed(provider, model):
        return None
    try:
        counted = genai_prices.Usage(
            input_tokens=usage.total - usage.output,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
            web_searches=usage.web_searches,
        )
        found = genai_prices.calc_price(counted, model, provider_id=provider, price_context=terms)
        if is_one_call:
            return float(found.total_price)
        rates = vars(found.model_price).items()
        lowest = {k: v.base if isinstance(v, TieredPrices) else v for k, v in rates}
        return float(ModelPrice(**lowest).calc_price(counted)["total_price"])
    except ValueError:
        return None


@lru_cache
def _is_listed(provider: str, model: str) -> bool:
    """The library remembers only what it has found, and searches again for what it has not."""
    import genai_prices

    try:
        genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider)
    except (LookupError, ValueError):
        return False
    return True
