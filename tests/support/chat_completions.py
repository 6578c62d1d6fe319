"""The stand-in's other protocol: OpenAI's Chat Completions, with the same scripted replies."""

import json

USAGE = {
    "prompt_tokens": 3000,
    "prompt_tokens_details": {"cached_tokens": 1000},
    "completion_tokens": 1000,
    "total_tokens": 4000,
}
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
    "assistant": {"content", "tool_calls"},
    "tool": {"content", "tool_call_id"},
}


def invalid(request):
    """The API's rules that a client most easily breaks."""
    if "cache_control" in json.dumps(request):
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


def stream(request, reply, number):
    common = {"id": f"c{number}", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    lines = [json.dumps(common | chunk) for chunk in _chunks(request, reply, number)]
    lines += [] if "breaks_with" in reply else ["[DONE]"]
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def _chunks(request, reply, number):
    def chunk(finish=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": None}

    yield chunk(role="assistant", content=None, refusal=reply.get("refusal"))
    yield from (chunk(content=block["text"]) for block in reply["content"] if "text" in block)
    for index, use in enumerate(block for block in reply["content"] if "input" in block):
        text = use["input"] if isinstance(use["input"], str) else json.dumps(use["input"])
        opening = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        yield chunk(tool_calls=[opening | {"function": {"name": use["name"], "arguments": ""}}])
        for half in (text[: len(text) // 2], text[len(text) // 2 :]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    if "breaks_with" in reply:
        if reply["breaks_with"]:
            yield {"error": {"type": reply["breaks_with"], "message": "scripted"}}
        return
    yield chunk(_FINISH.get(reply["stop"], reply["stop"]))
    if request.get("stream_options", {}).get("include_usage"):
        yield {"choices": [], "usage": reply.get("usage", USAGE)}
