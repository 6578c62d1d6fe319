"""The stand-in's other protocol: OpenAI's Chat Completions, with the same scripted replies."""

import json

_FINISH = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}
_KEYS = {
    "system": {"content"},
    "user": {"content"},
    "assistant": {"content", "tool_calls", "reasoning", "reasoning_content", "reasoning_details"},
    "tool": {"content", "tool_call_id"},
}


def system(request):
    content = request["messages"][0]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def invalid(request):
    """The API's rules that a client most easily breaks."""
    if "cache_control" in json.dumps(request) and not request["model"].startswith("anthropic/"):
        return "unknown parameter cache_control"
    awaited = set()
    for message in request["messages"]:
        if set(message) - {"role"} - _KEYS[message["role"]]:
            return "unexpected keys in a message"
        if message["role"] == "tool":
            awaited.remove(message["tool_call_id"])
            continue
        if awaited or not (message["content"] or message.get("tool_calls")):
            return "every tool call needs its result, and every message its content"
        for call in message.get("tool_calls", ()):
            awaited.add(call["id"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
    return "every tool call needs its result" if awaited else None


def stream(request, reply, number, provider):
    """A reply may give its own `deltas`, or be sent `whole`, as one JSON object."""
    common = {"id": f"c{number}", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    if "whole" in reply:
        choice = {"index": 0, "message": reply["whole"], "finish_reason": "stop"}
        return json.dumps(common | {"choices": [choice], "usage": reply["usage"]}).encode()
    lines = [json.dumps(common | chunk) for chunk in _chunks(request, reply, number, provider)]
    lines += [] if "breaks_with" in reply else ["[DONE]"]
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def _chunks(request, reply, number, provider):
    def chunk(finish=None, **delta):
        usage = reply["usage"] if provider.repeats_usage else None
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage}

    yield chunk(role="assistant", content=None, refusal=reply.get("refusal"))
    yield from (chunk(**delta) for delta in reply.get("deltas", ()))
    for block in reply["content"]:
        if "thinking" in block and (thought := provider.thought(block["thinking"])):
            yield chunk(**thought)
    yield from (chunk(content=block["text"]) for block in reply["content"] if "text" in block)
    for index, use in enumerate(block for block in reply["content"] if "input" in block):
        text = use["input"] if isinstance(use["input"], str) else json.dumps(use["input"])
        pieces = provider.pieces(index, f"call_{number}_{index}", use["name"], text)
        yield from (chunk(tool_calls=[piece]) for piece in pieces)
    if "breaks_with" in reply:
        if reply["breaks_with"]:
            yield {"error": {"type": reply["breaks_with"], "message": "scripted"}}
        return
    yield chunk(provider.finish(_FINISH.get(reply["stop"], reply["stop"])))
    if request.get("stream_options", {}).get("include_usage"):
        yield {"choices": [], "usage": reply["usage"]}
