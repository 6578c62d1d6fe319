"""A stand-in for the provider that the user's agent calls. It samples and bills its replies."""

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from random import Random

KEY = "sk-real-Zq81hTk3LmW0pXv7Rb52"
MODEL = "gpt-4o"
USD_IN, USD_OUT = 2.5e-6, 10e-6
"""That model's list prices for a token."""


class AgentsProvider(ThreadingHTTPServer):
    """Speaks Chat Completions.

    `answer` gives the model's message, an iterator of the words to stream, or an HTTP status.
    """

    daemon_threads, request_queue_size = True, 512

    def __init__(self, answer=None, seed=0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.chance, self.lock = Random(seed), threading.Lock()
        self.answer = answer or (lambda request: {"content": f"{self.chance.random():.6f}"})
        self.model_for = lambda request: request["model"]
        self.requests, self.tokens, self.bill = [], 0, 0
        """Of the calls that it has answered."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *ending):
        self.shutdown()
        self.server_close()

    def charge(self, request, message):
        prompt, output = len(json.dumps(request["messages"])) // 4, len(json.dumps(message)) // 4
        with self.lock:
            self.requests.append(request)
            self.tokens += prompt + output
            self.bill += prompt * USD_IN + output * USD_OUT
        return {"prompt_tokens": prompt, "completion_tokens": output}


class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if (key := self.headers["authorization"]) != f"Bearer {KEY}":
            self._send(401, {"error": {"message": f"Incorrect API key provided: {key}"}})
        elif isinstance(message := self.server.answer(request), int):
            self._send(message, {"error": {"message": f"Scripted, for the key {KEY}"}})
        elif isinstance(message, Iterator):
            self._stream(message)
        else:
            usage = self.server.charge(request, message)
            choice = {"message": {"role": "assistant", **message}, "finish_reason": "stop"}
            model = self.server.model_for(request)
            self._send(200, {"model": model, "choices": [choice], "usage": usage})

    def _stream(self, words):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        deltas = ({"delta": {"content": word}} for word in words)
        for choice in chain(deltas, [{"finish_reason": "stop"}]):
            event = json.dumps({"model": MODEL, "choices": [choice]})
            self.wfile.write(f"data: {event}\n\n".encode())
            self.wfile.flush()

    def _send(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
