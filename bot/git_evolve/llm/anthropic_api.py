"""Connecting to Anthropic's Messages API, directly or on Bedrock or Vertex."""

from typing import Any

import anthropic
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from git_evolve.config import programs


def connect(
    model: programs.Model, key: str, extra: dict[str, str], form: set[str]
) -> AnthropicModel:
    # The SDK's own retries obey any `retry-after`, however long, and could not be booked.
    options: dict[str, Any] = {"base_url": model.base_url, "max_retries": 0}
    if model.provider == "bedrock":
        client: Any = anthropic.AsyncAnthropicBedrock(aws_region=model.region, **options)
    elif model.provider == "vertex":
        place = {"region": model.region, "project_id": model.project}
        options |= {name: value for name, value in place.items() if value}
        client = anthropic.AsyncAnthropicVertex(**options)
    else:
        headers: Any = {name: value or anthropic.omit for name, value in extra.items()}
        client = anthropic.AsyncAnthropic(api_key=key or None, default_headers=headers, **options)
    profile: Any = {"supports_json_schema_output": True}  # also if the library lacks its name
    provider = AnthropicProvider(anthropic_client=client)
    return AnthropicModel(model.name, provider=provider, profile=profile)
