"""The keys of `evolve.yaml` that name a model."""

from typing import Literal

from pydantic import Field

from git_evolve.config.fields import Shorthand
from git_evolve.config.parsing import Section


class Price(Section):
    """What a model costs, in dollars per million tokens."""

    input: float = Field(ge=0, examples=["input: 2"])
    output: float = Field(ge=0, examples=["output: 10"])
    cache_read: float | None = Field(None, ge=0, examples=["cache_read: 0.2"])
    cache_write: float | None = Field(None, ge=0, examples=["cache_write: 2.5"])


class Model(Shorthand):
    """Which language model to call, where to reach it, and how long to wait for it."""

    main_key = "name"

    name: str = Field(min_length=1, examples=["name: claude-sonnet-5-5"])
    provider: Literal["anthropic", "bedrock", "vertex", "openai"] = "anthropic"
    base_url: str | None = Field(None, pattern="^https?://", examples=["base_url: https://host"])
    region: str | None = None
    project: str | None = None
    price: Price | None = Field(None, examples=["price: {input: 2, output: 10}"])
    max_tokens: int = Field(16_000, ge=1, examples=["max_tokens: 16000"])
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    tools: bool = Field(True, examples=["tools: false"])
    timeout_seconds: float = Field(900, gt=0, examples=["timeout_seconds: 900"])
    retries: int = Field(5, ge=0, examples=["retries: 5"])
    backoff_seconds: float = Field(1, ge=0, examples=["backoff_seconds: 2"])
