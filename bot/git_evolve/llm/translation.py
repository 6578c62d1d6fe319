"""Turning our requests into pydantic-ai's, and its responses into our replies."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pydantic_ai as ai
from pydantic_ai.messages import INVALID_JSON_KEY
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition

from git_evolve.budget.pricing import Usage
from git_evolve.config import programs
from git_evolve.llm.messages import OUTGROWN, Reply, Request, TransientError

_ENDS = ("stop", "tool_call", "eos")
_STOPS = {"length": "max_tokens", "content_filter": "refusal"}
_BROKEN = ("error", "failed", "insufficient_system_resource")


def arguments(
    model: Model, settings: programs.Model, request: Request, form: Collection[str]
) -> dict[str, Any]:
    """Those of `model_request_stream`. `form` names the corrections that the server needs."""
    parameters = ModelRequestParameters()
    for tool in request.tools:
        definition = ai.ToolDefinition(name=tool["name"], description=tool["description"])
        definition.parameters_json_schema, definition.strict = tool["input_schema"], False
        parameters.function_tools.append(definition)
    if request.answer_schema:
        takes_it = model.profile.get("supports_json_schema_output") and "no schema" not in form
        parameters.output_mode = "native" if takes_it else "prompted"
        parameters.output_object = OutputObjectDefinition(dict(request.answer_schema), "answer")
    effort = "anthropic_effort" if settings.speaks_anthropic else "openai_reasoning_effort"
    options = {
        "max_tokens": None if "no limit" in form else settings.max_tokens,
        "timeout": settings.timeout_seconds,
        # Only a conversation is read again; caching a single question would cost extra.
        "cache": bool(request.tools) or {"messages": False},
        "openai_store": False if model.system == "openai" else None,
        effort: settings.effort,
    }
    return {
        "messages": list(_history(model, request)),
        "model_settings": {key: value for key, value in options.items() if value is not None},
        "model_request_parameters": parameters,
    }


def _history(model: Model, request: Request) -> Iterator[ai.ModelMessage]:
    names: dict[str, str] = {}
    for number, message in enumerate(request.messages):
        content = message["content"]
        if message["role"] == "assistant":
            names = {block["id"]: block["name"] for block in content if "input" in block}
            said = [_part(block, model.system) for block in content]
            yield ai.ModelResponse(said, provider_name=model.system)
            continue
        parts: list[ai.ModelRequestPart] = [
            ai.ToolReturnPart(
                names[call], b["content"], call, outcome="failed" if b["is_error"] else "success"
            )
            for b in content
            if (call := b.get("tool_use_id"))
        ]
        if texts := [block["text"] for block in content if "text" in block]:
            # A round's drafts share their first block.
            marks = request.tools and not number and model.profile.get("supports_cache")
            marked = [texts[0], ai.CachePoint(), *texts[1:]]
            parts.append(ai.UserPromptPart(marked if marks else "\n\n".join(texts)))
        yield ai.ModelRequest(parts, instructions=request.system)


def _part(block: Mapping[str, Any], provider: str) -> ai.ModelResponsePart:
    own = {"provider_name": provider, **block.get("sent_back", {})}
    if block["type"] == "text":
        return ai.TextPart(block["text"], **own)
    if block["type"] == "tool_use":
        # Servers parse the arguments of earlier calls, and refuse those that are no object.
        given = block["input"] if isinstance(block["input"], dict) else {}
        return ai.ToolCallPart(block["name"], given, block["id"], **own)
    if block["type"] == "redacted_thinking":  # as earlier releases saved it
        return ai.ThinkingPart("", id="redacted_thinking", signature=block["data"], **own)
    return ai.ThinkingPart(block["thinking"], signature=block["signature"], **own)


def _blocks(response: ai.ModelResponse) -> Iterator[dict[str, Any]]:
    """Each keeps what its provider wants back with it, such as Gemini's `thought_signature`."""
    for part in response.parts:
        own = {"sent_back": {key: getattr(part, key, None) for key in ("id", "provider_details")}}
        if isinstance(part, ai.TextPart) and part.content.strip():
            yield {"type": "text", "text": part.content, **own}
        elif isinstance(part, ai.ThinkingPart):
            yield {"type": "thinking", "thinking": part.content, "signature": part.signature, **own}
        elif isinstance(part, ai.ToolCallPart):
            given = part.args_as_dict()
            call = {"id": part.tool_call_id, "name": part.tool_name}
            yield {"type": "tool_use", "input": given.get(INVALID_JSON_KEY, given), **call, **own}


def _has_ended(response: ai.ModelResponse) -> bool:
    """The library takes a stream that merely stops for a finished one."""
    return bool({"finish_reason", "refusal"} & (response.provider_details or {}).keys())


def reply(response: ai.ModelResponse, *, has_limit: bool) -> Reply:
    details, content = response.provider_details or {}, list(_blocks(response))
    if not _has_ended(response) or (said := str(details.get("finish_reason"))) in _BROKEN:
        raise TransientError("the stream ended early")
    stop = response.finish_reason or said.partition(":")[0]  # Gemini adds the filter's name
    if stop in _ENDS:  # tool calls can come with `stop`
        return Reply("tool_use" if response.tool_calls else "end_turn", content)
    if said == OUTGROWN or (stop == "length" and not has_limit):
        return Reply(OUTGROWN)
    return Reply(_STOPS.get(stop, said), content, details.get("refusal_category", ""))


def bill(request: Request, response: ai.ModelResponse) -> tuple[Usage, float | None]:
    """The count comes with the last event, so a broken stream's has to be estimated."""
    used, details = response.usage, response.provider_details or {}
    read, written = used.input_tokens, used.output_tokens
    if used.unmeasured_requests or not _has_ended(response):
        read = read or len(str(request)) // 3
        written = max(written, len(str([*_blocks(response)])) // 3)
    written = max(written, (details.get("total_tokens") or 0) - read)  # with Gemini's thinking
    cached = used.cache_read_tokens, used.cache_write_tokens
    usage = Usage(max(read - sum(cached), 0), written, *cached)
    if not isinstance(cost := details.get("cost"), int | float):
        return usage, None if used.cost is None else float(used.cost)
    # With the user's own key, OpenRouter's cost is only its fee, and the provider bills the rest.
    is_own_key = details.get("is_byok", not cost)
    return usage, cost + ((details.get("upstream_inference_cost") or 0) if is_own_key else 0)
