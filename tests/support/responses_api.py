"""The stand-in's third protocol: OpenAI's Responses, with the same scripted replies."""

import json

_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


def system(request):
    content = request.get("instructions") or request["input"][0]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def invalid(request):
    """The API's rules that a client most easily breaks."""
    if "cache_control" in json.dumps(request):
        return "unknown parameter cache_control"
    awaited, thoughts = set(), set()
    for item in request["input"]:
        match item.get("type"):
            case "reasoning":
                if request.get("store") is False and item.get("encrypted_content") != "sealed":
                    return "Items are not persisted when `store` is set to false"
                thoughts.add(item["id"].split("_")[1])
            case "function_call":
                if item.get("id") and item["id"].split("_")[1] not in thoughts:
                    return "'function_call' was provided without its required 'reasoning' item"
                awaited.add(item["call_id"])
            case "function_call_output":
                awaited.remove(item["call_id"])
    return "No tool output found for function call" if awaited else None


def stream(request, reply, number, provider):
    events = enumerate(_events(request, reply, number))
    lines = (
        f"event: {e['type']}\ndata: {json.dumps(e | {'sequence_number': n})}" for n, e in events
    )
    return "".join(f"{line}\n\n" for line in lines).encode()


def _events(request, reply, number):
    response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "output": []}
    response |= {"model": request["model"], "status": "in_progress"}
    yield {"type": "response.created", "response": response}
    output = []
    for index, block in enumerate(reply["content"]):
        item, empty, delta = _item(block, f"{number}_{index}", request)
        at = {"output_index": index}
        yield {"type": "response.output_item.added", "item": item | empty, **at}
        if delta:
            yield delta | {"item_id": item["id"], **at}
        yield {"type": "response.output_item.done", "item": item, **at}
        output.append(item)
    if "breaks_with" in reply:
        if reply["breaks_with"]:
            failure = {"status": "failed", "error": {"code": "server_error", "message": "scripted"}}
            yield {"type": "response.failed", "response": response | failure}
        return
    counted = reply["usage"]
    usage = {
        "input_tokens": counted["prompt_tokens"],
        "input_tokens_details": counted["prompt_tokens_details"],
        "output_tokens": counted["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": counted["completion_tokens"] // 2},
        "total_tokens": counted["total_tokens"],
    }
    reason = _INCOMPLETE.get(reply["stop"])
    status = "incomplete" if reason else "completed"
    response = response | {"output": output, "usage": usage, "status": status}
    response["incomplete_details"] = reason and {"reason": reason}
    yield {"type": f"response.{status}", "response": response}


def _item(block, name, request):
    """The whole item, what it lacks when it opens, and the event that brings that."""
    if block["type"] == "thinking":
        is_sealed = "reasoning.encrypted_content" in request.get("include", ())
        item = {"type": "reasoning", "id": f"rs_{name}", "summary": []}
        return item | {"encrypted_content": "sealed" if is_sealed else None}, {}, None
    if block["type"] == "text":
        text = {"type": "output_text", "text": block["text"], "annotations": []}
        item = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": [text]}
        delta = {"type": "response.output_text.delta", "delta": block["text"], "content_index": 0}
        return item | {"status": "completed"}, {"content": []}, delta | {"logprobs": []}
    arguments = json.dumps(block["input"])
    item = {"type": "function_call", "id": f"fc_{name}", "call_id": f"call_{name}"}
    delta = {"type": "response.function_call_arguments.delta", "delta": arguments}
    return item | {"name": block["name"], "arguments": arguments}, {"arguments": ""}, delta
