"""Serves a model on loopback, in the part of OpenAI's Chat Completions that plain text needs."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from git_evolve.errors import ConfigError

HOST = "127.0.0.1"
_PATH = "/v1/chat/completions"

Reply = tuple[str, str]
"""Its text, and its `finish_reason`."""


class Message(BaseModel):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: str


def _as_list(stop: object) -> object:
    return [stop] if isinstance(stop, str) else stop or []


class ChatRequest(BaseModel):
    """The fields of a request that the server heeds."""

    model: str
    messages: list[Message] = Field(min_length=1)
    n: int = Field(1, ge=1, le=16)
    temperature: float = Field(1, ge=0, le=2)
    max_tokens: int = Field(
        256, ge=1, validation_alias=AliasChoices("max_completion_tokens", "max_tokens")
    )
    stop: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_as_list)] = []
    stream: Literal[False] = False
    tools: None = None


@dataclass(frozen=True)
class Completion:
    """The replies to one request. As with OpenAI, the prompt counts once for all of them."""

    replies: list[Reply]
    prompt_tokens: int
    completion_tokens: int


def base_url(port: int) -> str:
    return f"http://{HOST}:{port}/v1"


@contextmanager
def serving(complete: Callable[[ChatRequest], Completion], port: int) -> Iterator[str]:
    """Yields the base URL. `complete` refuses a request by raising ValueError."""

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm, timeout = True, 10

        def do_POST(self) -> None:
            try:
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.path != _PATH:
                    return self._send(404, _refusal(f"This server answers only at {_PATH}."))
                request = ChatRequest.model_validate_json(sent)
                self._send(200, _response(request, complete(request)))
            except ValueError as error:
                self._send(400, _refusal(str(error)))

        def _send(self, status: int, reply: dict[str, Any]) -> None:
            body = json.dumps(reply).encode()
            with suppress(ConnectionError):  # a runner may be ended while it waits
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *arguments: Any) -> None:
            pass

    try:
        server = ThreadingHTTPServer((HOST, port), Handler)
    except OSError as error:
        raise ConfigError(
            f"Could not serve the demo's model on port {port}: {error.strerror}. "
            "If this demo is already running, or serving with --serve, stop that first."
        ) from None
    server.daemon_threads = False  # so that no call is still in the model when Python exits
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield base_url(server.server_port)
        finally:
            server.shutdown()


def _response(request: ChatRequest, completion: Completion) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model,
        "choices": [
            {"index": n, "message": {"role": "assistant", "content": text}, "finish_reason": why}
            for n, (text, why) in enumerate(completion.replies)
        ],
        "usage": {
            "prompt_tokens": completion.prompt_tokens,
            "completion_tokens": completion.completion_tokens,
            "total_tokens": completion.prompt_tokens + completion.completion_tokens,
        },
    }


def _refusal(message: str) -> dict[str, Any]:
    return {"error": {"message": message, "type": "invalid_request_error"}}
