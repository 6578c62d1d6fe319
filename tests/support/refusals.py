"""A stand-in for three providers that refuses every request, in each one's own format."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _anthropic(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}, "request_id": "req_1"}


def _openai(kind, code, message):
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _gemini(code, status, message):
    return code, {"error": {"code": code, "message": message, "status": status}}


_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_LOW = "Your credit balance is too low to access the Anthropic API."
REFUSALS = {
    "anthropic": {
        "limit": (429, _anthropic("rate_limit_error", "This request would exceed your limit.")),
        "overload": (529, _anthropic("overloaded_error", "Overloaded")),
        "key": (401, _anthropic("authentication_error", "invalid x-api-key")),
        "balance": (400, _anthropic("invalid_request_error", _LOW)),
        "own": (400, _anthropic("invalid_request_error", "prompt is too long: 200429 tokens")),
    },
    "openai": {
        "limit": (429, _openai("tokens", "rate_limit_exceeded", "Rate limit reached for gpt-5.5")),
        "overload": (503, _openai("server_error", None, "The engine is currently overloaded.")),
        "key": (401, _openai("invalid_request_error", "invalid_api_key", "Incorrect API key")),
        "balance": (429, _openai("insufficient_quota", "insufficient_quota", _QUOTA)),
        "own": (400, _openai("invalid_request_error", "context_length_exceeded", "Too long.")),
    },
    "gemini": {
        "limit": _gemini(429, "RESOURCE_EXHAUSTED", _QUOTA),
        "overload": _gemini(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
        "key": _gemini(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
        "balance": _gemini(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
        "own": _gemini(400, "INVALID_ARGUMENT", "The input token count exceeds the maximum."),
    },
}
"""`own` is no outage: the agent has sent too much."""
IN_STREAM = {
    "overload": _openai(
        "service_unavailable_error", "server_is_overloaded", "Our servers are currently overloaded."
    ),
    "fault": _openai(
        "server_error", None, "The server had an error while processing your request."
    ),
    "terse": _openai("server_error", "server_error", "Please try again."),
    "own": _openai("invalid_request_error", "context_length_exceeded", "The input is too long."),
}
"""OpenAI's errors in a stream that began with status 200."""


class RefusingServer(ThreadingHTTPServer):
    """A path that starts with /PROVIDER/REFUSAL gets that refusal."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refused = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *arguments):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        _, provider, refusal, *_ = self.path.split("/")
        self.server.refused.add((provider, refusal))
        if provider == "stream":
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(IN_STREAM[refusal])}\n\n".encode())
            return
        status, body = REFUSALS[provider][refusal]
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
