"""Connecting to OpenAI's Responses API, and to Chat Completions as other servers speak it."""

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import openai
from openai.types.chat.chat_completion_chunk import ChatCompletionChunk, ChoiceDelta
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIStreamedResponse
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.profiles import InlineDefsJsonSchemaTransformer
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider

from git_evolve.config import programs

_Call = tuple[int | None, str | None, str | None]
_TOOLS_NEED_RESPONSES = "openai_chat_function_tools_require_reasoning_off"


def connect(model: programs.Model, key: str, extra: dict[str, str], form: set[str]) -> Model:
    """An empty one of the `extra` headers is not sent. `form` is what the server has asked for."""
    headers = {name: value or openai.omit for name, value in extra.items()}
    options: dict[str, Any] = {"default_headers": headers, "max_retries": 0, "http_client": _Http()}
    client = openai.AsyncOpenAI(api_key=key or "none", base_url=model.url, **options)
    name, service = model.name, model.service
    if service == "openrouter":
        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client))
    if service == "deepseek":
        return _Chat(name, provider=DeepSeekProvider(openai_client=client))
    needs_responses = (OpenAIProvider.model_profile(name) or {}).get(_TOOLS_NEED_RESPONSES)
    if model.is_at_openai or "responses" in form or (needs_responses and "chat" not in form):
        return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client))
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,
        json_schema_transformer=InlineDefsJsonSchemaTransformer,
        openai_supports_strict_tool_definition=service == "azure",
        # OpenAI's reasoning models refuse `max_tokens`, and Ollama ignores the newer name.
        openai_chat_supports_max_completion_tokens="newer limit" in form,
        openai_chat_streaming_repeats_usage_totals=True,
    )
    provider = OpenAICompatibleProvider("compatible", openai_client=client, profile=profile)
    return _Chat(name, provider=provider)


class _Http(openai.DefaultAsyncHttpxClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """A gateway may answer with one JSON object, which is made a stream of one chunk."""
        response = await super().send(request, **options)
        if not (response.is_success and "/json" in response.headers.get("content-type", "")):
            return response
        whole = json.loads(await response.aread())
        for choice in whole.get("choices") or ():
            choice["delta"] = choice.pop("message", None)
        return httpx2.Response(200, text=f"data: {json.dumps(whole)}\n\n", request=request)


class _Stream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        """Number the tool calls, and keep the parts of the bill that the library drops."""
        calls: list[_Call] = []
        async for chunk in super().validate_chunks():
            if chunk.usage and (bill := chunk.usage.to_dict(warnings=False)):
                chunk.usage.completion_tokens = chunk.usage.completion_tokens or 0
                bill |= getattr(chunk.usage, "cost_details", None) or {}
                self.provider_details = (self.provider_details or {}) | bill
            for choice in chunk.choices or ():
                choice.delta = choice.delta or ChoiceDelta()
                for piece in choice.delta.tool_calls or ():
                    _place(piece, calls)
            yield chunk


def _place(piece: Any, calls: list[_Call]) -> None:
    """Servers leave out a call's index or id, give all calls one index, or repeat the name."""
    name = piece.function and piece.function.name
    is_new = name and piece.index is None and not piece.id
    for number, (index, identity, known) in reversed([*enumerate([] if is_new else calls)]):
        if index == piece.index and piece.id in (None, "", identity):
            calls[number], piece.index = (index, identity, known or name), number
            if known and name:
                piece.function.name = None
            return
    calls.append((piece.index, piece.id, name))
    piece.index = len(calls) - 1


class _Chat(OpenAIChatModel):
    streamed_response_cls = _Stream
