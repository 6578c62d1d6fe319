"""A hosted model for the eval tools to call. It reverses a word only if told to take care."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Reverser(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.prompts = []
        self.refusals = 0
        """So many of the next requests meet an empty balance."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.refusals:
            self.server.refusals -= 1
            self._send(402, {"error": {"message": "Top up.", "type": "payment"}})
            return
        self.server.prompts.append(prompt := json.dumps(request["messages"]))
        word = re.findall(r"Word: (\w+)", prompt)[-1]
        text = word[::-1] if "letter by letter" in prompt else word
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        reply = {"id": "c", "object": "chat.completion", "created": 1, "model": request["model"]}
        more = len(self.server.prompts) % 2  # so that repeats differ, as a model's do
        usage = {"prompt_tokens": 990, "completion_tokens": 10 + more, "total_tokens": 1000 + more}
        self._send(200, reply | {"choices": [choice | {"finish_reason": "stop"}], "usage": usage})

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
