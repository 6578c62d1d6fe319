"""A stand-in for an agent's provider in all three protocols. One request always gets one reply.

The user's message is a task's id, and the words in it choose what goes wrong.
"""

import gzip
import json
import re
import time
from collections import Counter

from support import chat_completions, responses_api
from support.agents_provider import KEY, AgentsProvider, Handler
from support.model_server import calls, message_events, says
from support.providers import Provider

_OPENAI_USAGE = {"prompt_tokens": 7000, "completion_tokens": 500, "total_tokens": 7500}
_OPENAI_USAGE["prompt_tokens_details"] = {"cached_tokens": 2000, "cache_write_tokens": 1000}
_OPENAI_USD = (4000 * 10 + 2000 * 1 + 1000 * 12.5 + 500 * 50) / 1e6
"""At the list price of gpt-6-astra."""
_ANTHROPIC_USAGE = {
    "input_tokens": 4000,
    "cache_read_input_tokens": 2000,
    "cache_creation_input_tokens": 1000,
    "cache_creation": {"ephemeral_5m_input_tokens": 700, "ephemeral_1h_input_tokens": 300},
}
_ANTHROPIC_USD = (4000 * 2 + 2000 * 0.1 + 700 * 2.5 + 300 * 4 + 1000 * 10) / 1e6
"""At that of claude-sonnet-5-5, with 1,000 tokens of output."""


class SdkProvider(AgentsProvider):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.asked, self.bills = Counter(), Counter()
        """By task."""


class _Handler(Handler):
    wbufsize = 0

    def do_GET(self):
        self._send(200, {"data": [{"id": self.path, "object": "model"}], "object": "list"})

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        request, protocol = json.loads(text), self.path.partition("?")[0].rpartition("/")[2]
        if KEY not in (self.headers["authorization"] or self.headers["x-api-key"]):
            return self._send(401, {"error": {"message": "Incorrect API key"}})
        if protocol == "count_tokens":
            return self._send(200, {"input_tokens": len(text)})
        task = re.search(r"Task: ([\w-]+)", text)[1]
        self.server.asked[task] += 1
        self.server.bills[task] += _ANTHROPIC_USD if protocol == "messages" else _OPENAI_USD
        reply = calls(("look_up", {"room": "café"}))
        reply["content"][1:1] = says("Let me look.")["content"]
        if "it is 417" in text:
            reply = says("The number is 417.")
        if {"breaks", "errs", "left"} & set(task.split("-")):
            reply["breaks_with"] = "overloaded_error" if "errs" in task else None
        whole, stream = _SPEAKERS[protocol](request, reply, 1 + ("it is 417" in text))
        if request.get("stream"):
            return self._stream(stream, task)
        return self._compressed(json.dumps(whole).encode())

    def _compressed(self, content):
        self._begin("application/json", {"content-encoding": "gzip"})
        self._chunk(gzip.compress(content))
        self._chunk(b"")

    def _stream(self, content, task):
        self._begin("text/event-stream", {})
        for start in range(0, len(content), 97):  # so that lines come in pieces
            self._chunk(content[start : start + 97])
        while "left" in task:  # until the reader hangs up
            self._chunk(b": still thinking\n\n")
            time.sleep(0.05)
        if "breaks" in task:
            self.close_connection = True
        else:
            self._chunk(b"")

    def _begin(self, kind, headers):
        self.send_response(200)
        for header in {"content-type": kind, "transfer-encoding": "chunked", **headers}.items():
            self.send_header(*header)
        self.end_headers()

    def _chunk(self, content):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))


def _completions(request, reply, number):
    reply = reply | {"usage": _OPENAI_USAGE}
    message = {"role": "assistant", "content": "".join(b.get("text", "") for b in reply["content"])}
    for use in (block for block in reply["content"] if "input" in block):
        function = {"name": use["name"], "arguments": json.dumps(use["input"])}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    whole = json.loads(chat_completions.stream(request, reply | {"whole": message}, number, None))
    whole |= {"object": "chat.completion", "model": request["model"]}
    return whole, chat_completions.stream(request, reply, number, Provider())


def _responses(request, reply, number):
    stream = responses_api.stream(request, reply | {"usage": _OPENAI_USAGE}, number, None)
    return json.loads(stream.rpartition(b"data: ")[2]).get("response"), stream


def _messages(request, reply, number):
    events = list(message_events(reply, number, is_free=False))
    message = events[0]["message"]
    message |= {"model": request["model"], "usage": _ANTHROPIC_USAGE | {"output_tokens": 1}}
    content = [b | ({"id": "toolu_1"} if "input" in b else {}) for b in reply["content"]]
    whole = message | {"content": content, "stop_reason": reply["stop"]}
    whole["usage"] = _ANTHROPIC_USAGE | {"output_tokens": 1000}
    return whole, "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


_SPEAKERS = {"completions": _completions, "responses": _responses, "messages": _messages}
