"""A stand-in for the hosted models. It speaks their real streaming protocols on loopback."""

import base64
import json
import struct
import threading
import time
import zlib
from collections import defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

from support import chat_completions, responses_api
from support.providers import PROVIDERS, Provider

USAGE = {"input_tokens": 1000, "cache_creation_input_tokens": 1000, "cache_read_input_tokens": 1000}
OUTPUT_TOKENS = 1000
PRICE = 0.0146
"""Of one reply from claude-sonnet-5-5."""

_ROLES = {
    "You are improving": "proposer",
    "You make one": "one_reply",
    "You analyse": "analyst",
    "You condense": "digest",
    "You review": "critic",
    "You name": "symptoms",
    "You file": "extractor",
    "You rate": "prioritizer",
    "You decide": "controller",
    "You draw": "reflector",
    "You choose": "evolver",
    "You grade": "judge",
    "You turn": "task_writer",
    "You are a helpful": "mini",
    "You test your tools": "tool_test",
    "You test a format": "format_test",
    "You test a connection": "filter_test",
}
_PATIENCE_SECONDS = 20
NEVER_ENDS = {"never_ends": True}
"""A reply that only keeps the connection alive."""


def says(text, stop="end_turn", **extra):
    text = text if isinstance(text, str) else json.dumps(text)
    return {"content": [{"type": "text", "text": text}] if text else [], "stop": stop, **extra}


def calls(*tools, stop="tool_use"):
    thinking = {"type": "thinking", "thinking": "Let me see.", "signature": "signed"}
    uses = [{"type": "tool_use", "name": name, "input": arguments} for name, arguments in tools]
    return {"content": [thinking, *uses], "stop": stop}


def fails(status, kind, code=None, message=None, **headers):
    """The code stands where either protocol has it."""
    error = {"type": kind, "message": message or f"scripted {kind}"}
    if code:
        error |= {"code": code, "details": {"error_code": code}}
    return {"status": status, "error": error, "headers": headers}


def _tests_tools(request):
    has_looked = '"417"' in json.dumps(request)
    return calls(("report", {"number": 417}) if has_looked else ("look_up", {"room": "library"}))


_DEFAULTS = {
    "tool_test": _tests_tools,
    "format_test": says({"sums": [{"total": 5}]}),
    "filter_test": says("OK"),
    "proposer": calls(("submit", {"edits": []})),
    "one_reply": says(""),
    "analyst": says({"failure_modes": ["Gives up early."], "capability_gaps": [], "habits": []}),
    "digest": says("It wandered."),
    "critic": says({"objections": []}),
    "symptoms": says({"symptoms": []}),
    "extractor": calls(("finish", {})),
    "prioritizer": calls(("finish", {})),
    "controller": calls(("finish", {})),
    "reflector": says({"lessons": []}),
    "evolver": says({"action": "continue", "candidate": None}),
}


class ModelServer(ThreadingHTTPServer):
    """Under `/NAME/`, it refuses and bills as that one of `PROVIDERS` does.

    Elsewhere it is a plain server, which neither charges for the bot's tests nor lists their paths.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = defaultdict(deque)
        self.requests = defaultdict(list)
        self.paths = []
        self.keys = set()
        self.headers = []
        self.refusals = []
        """What a provider has refused by its own rules."""
        self.bill = 0
        self.flagged = None
        """A word that the content filter refuses."""
        self.window = None
        """In tokens, of four characters each."""
        self.was_waited_for = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def will(self, role, *replies):
        self.script[role].extend(replies)

    def tool_results(self, turn):
        messages = self.requests["proposer"][turn]["messages"]
        if messages[-1]["role"] != "tool":
            return [
                result | {"content": "".join(part["text"] for part in result["content"])}
                for result in messages[-1]["content"]
            ]
        return [*takewhile(lambda message: message["role"] == "tool", messages[::-1])][::-1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        provider = PROVIDERS.get(path.split("/")[1])
        protocol = {"completions": chat_completions, "responses": responses_api}.get(
            path.rpartition("/")[2]
        )
        system = protocol.system(request) if protocol else request["system"][0]["text"]
        server.keys.add(self.headers["authorization"] or self.headers["x-api-key"])
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        role = next(role for opening, role in _ROLES.items() if system.startswith(opening))
        server.requests[role].append(request)
        is_free = provider is None and role.endswith("_test")
        server.paths += [] if is_free else [path]
        number = len(server.headers)
        if reply := provider and provider.refusal(server, path, request):
            server.refusals.append(reply)
        else:
            reply = server.script[role].popleft() if server.script[role] else _DEFAULTS[role]
            reply = reply(request) if callable(reply) else reply
        if role != "mini" and (problem := (protocol.invalid if protocol else _invalid)(request)):
            reply = fails(400, f"invalid_request_error: {problem}")
        if "status" in reply:
            body = reply.get("body") or {"type": "error", "error": reply["error"]}
            self._send(reply["status"], "application/json", json.dumps(body).encode(), reply)
            return
        if "never_ends" in reply:
            self._keep_alive()
            return
        speaker = provider or Provider()
        usage, price = Provider().charge(request, 0) if is_free else speaker.charge(request)
        server.bill += price
        if protocol:
            body = protocol.stream(request, {"usage": usage} | reply, number, speaker)
            self._send(200, "application/json" if "whole" in reply else "text/event-stream", body)
            return
        events = list(message_events(reply, number, is_free))
        if role == "mini":  # it does not stream
            uses = [b | {"id": f"toolu_{number}"} for b in reply["content"] if "input" in b]
            whole = events[0]["message"] | {"content": uses, "stop_reason": reply["stop"]}
            self._send(200, "application/json", json.dumps(whole).encode())
        elif path.endswith("invoke-with-response-stream"):
            self._send(200, "application/vnd.amazon.eventstream", b"".join(map(_aws_frame, events)))
        else:
            lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
            self._send(200, "text/event-stream", "".join(lines).encode())

    def _keep_alive(self):
        self._send(200, "text/event-stream", b"")
        with suppress(OSError):  # the client has hung up
            for _ in range(_PATIENCE_SECONDS * 20):
                self.wfile.write(b": OPENROUTER PROCESSING\n\n")
                time.sleep(0.05)
            self.server.was_waited_for = True

    def _send(self, status, content_type, body, reply=None):
        self.send_response(status)
        for name, value in {
            "content-type": content_type,
            **(reply or {}).get("headers", {}),
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


_BLOCK_KEYS = {
    "text": {"text"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input"},
    "tool_result": {"tool_use_id", "content", "is_error"},
}


def _invalid(request):
    """The API's rules that a client most easily breaks."""
    if json.dumps(request).count('"cache_control"') > 4:
        return "too many cache breakpoints"
    awaited = set()
    for message in request["messages"]:
        blocks = message["content"]
        if not blocks or any(block.get("text") == "" for block in blocks):
            return "empty content"
        if any(block.get("signature", "signed") != "signed" for block in blocks):
            return "Invalid `signature` in `thinking` block"
        if any(set(b) - {"type", "cache_control"} != _BLOCK_KEYS[b["type"]] for b in blocks):
            return "unexpected keys in a block"
        if awaited != {block["tool_use_id"] for block in blocks if "tool_use_id" in block}:
            return "every tool_use needs its tool_result"
        awaited = {block["id"] for block in blocks if block["type"] == "tool_use"}
    return None


def message_events(reply, number, is_free):
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted"}
    usage = (
        dict.fromkeys(USAGE, 0) | {"output_tokens": 0} if is_free else USAGE | {"output_tokens": 1}
    )
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    for index, block in enumerate(reply["content"]):
        start, deltas = _pieces(block, f"toolu_{number}_{index}")
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    if "breaks_with" in reply:
        if reply["breaks_with"]:
            yield {"type": "error", "error": {"type": reply["breaks_with"], "message": "scripted"}}
        return
    delta = {"stop_reason": reply["stop"], "stop_details": reply.get("stop_details")}
    usage = {"output_tokens": 0 if is_free else OUTPUT_TOKENS}
    yield {"type": "message_delta", "delta": delta, "usage": usage}
    yield {"type": "message_stop"}


def _pieces(block, identity):
    if block["type"] == "text":
        return block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        return block | {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    text = json.dumps(block["input"])
    halves = (text[: len(text) // 2], text[len(text) // 2 :])
    deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
    return block | {"id": identity, "input": {}}, deltas


def _aws_frame(event):
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    headers = b"".join(
        bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
        for name, value in ((b":message-type", b"event"), (b":event-type", b"chunk"))
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
