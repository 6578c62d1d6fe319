"""What a model call costs. An unknown price is None, never zero."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from git_evolve.config import programs

_PRICE_LISTS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google", "openai": "openai"}
# Anthropic's usual multiples of the input price, for a configured price that gives none.
# A server that speaks OpenAI's protocol may give no discount.
_CACHE_READ, _CACHE_WRITE = 0.1, 1.25


@dataclass(frozen=True)
class Usage:
    """The tokens that one model call used, from which its price is worked out.

    In tokens. `input` leaves out what was read from or written to the cache.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


def price_of(model: programs.Model, usage: Usage) -> float | None:
    if price := model.price:
        reading, writing = (1, 1) if model.provider == "openai" else (_CACHE_READ, _CACHE_WRITE)
        read = price.input * reading if price.cache_read is None else price.cache_read
        write = price.input * writing if price.cache_write is None else price.cache_write
        per_million = (
            usage.input * price.input
            + usage.output * price.output
            + usage.cache_read * read
            + usage.cache_write * write
        )
        return per_million / 1e6
    return list_price(_PRICE_LISTS[model.provider], model.name, usage)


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
    provider: str, model: str, usage: Usage, *, is_one_call: bool = True
) -> float | None:
    import genai_prices
    from genai_prices.types import ModelPrice, TieredPrices

    try:
        counted = genai_prices.Usage(
            input_tokens=usage.total - usage.output,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        found = genai_prices.calc_price(counted, model, provider_id=provider)
        if is_one_call:
            return float(found.total_price)
        rates = vars(found.model_price).items()
        lowest = {k: v.base if isinstance(v, TieredPrices) else v for k, v in rates}
        return float(ModelPrice(**lowest).calc_price(counted)["total_price"])
    except (LookupError, ValueError):
        return None
