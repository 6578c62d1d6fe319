"""Chat Completions, as OpenAI and the servers that are compatible with it speak them."""

import json
import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2
import openai

from git_evolve.budget.pricing import Usage
from git_evolve.config import programs
from git_evolve.llm.reply import Reply, TransientError
from git_evolve.llm.transport import Book, Message, NoToolsError, Request, no_credentials, refused

_STOPS = {"length": "max_tokens", "content_filter": "refusal"}
_ENDS = ("stop", "tool_calls", "function_call")
_NO_TOOLS = re.compile(
    r"--jinja|--enable-auto-tool-choice|(?:not support|endpoints found that support) tool", re.I
)
"""How llama.cpp, vLLM, Ollama and OpenRouter say that they cannot call tools."""
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


class OpenAITransport:
    """Streams one reply through the `openai` SDK."""

    def __init__(self, model: programs.Model) -> None:
        self._model = model
        is_elsewhere = bool(model.base_url or os.environ.get("OPENAI_BASE_URL"))
        # OpenAI's reasoning models refuse `max_tokens`, and Ollama ignores the newer name.
        self._limit = "max_tokens" if is_elsewhere else "max_completion_tokens"
        # A local server needs no key, but the SDK does.
        self._key = os.environ.get("OPENAI_API_KEY") or ("none" if is_elsewhere else None)

    def require_credentials(self) -> None:
        self._client()

    def _client(self) -> openai.AsyncOpenAI:
        try:
            return openai.AsyncOpenAI(
                api_key=self._key, base_url=self._model.base_url, max_retries=0, timeout=None
            )
        except openai.OpenAIError as error:
            raise no_credentials(self._model, error) from None

    async def send(self, request: Request, book: Book) -> Reply:
        try:
            return await self._stream(request, book)
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise TransientError(f"the connection failed ({error})") from None
        except openai.APIError as error:
            return await self._refused(error, request, book)
        except (ValueError, TypeError, AttributeError) as error:
            raise TransientError(f"the reply could not be read ({error})") from None

    async def _refused(self, error: openai.APIError, request: Request, book: Book) -> Reply:
        body = error.body if isinstance(error.body, dict) else {}
        status, headers = body.get("code"), None  # an error in a stream has no other status
        if isinstance(error, openai.APIStatusError):
            status, headers = error.status_code, error.response.headers
        elif not isinstance(status, int):
            status = 400 if error.type == "invalid_request_error" else 500
        kind = " ".join(dict.fromkeys(filter(None, (error.type, error.code)))) or status
        said = f"{kind}: {body.get('message') or error.message}"
        if self._limit == "max_tokens" and "max_completion_tokens" in said and status == 400:
            self._limit = "max_completion_tokens"
            return await self.send(request, book)
        if request.tools and _NO_TOOLS.search(said):
            raise NoToolsError(f"its server takes no tools ({said})") from None
        return refused(self._model, status, said, headers)

    async def _stream(self, request: Request, book: Book) -> Reply:
        body, answer = self._body(request), _Answer()
        async with self._client() as client, await client.chat.completions.create(**body) as stream:
            try:
                async for chunk in _chunks(stream):
                    answer.add(chunk)
            finally:
                if answer.has_begun:
                    book(answer.usage(body), answer.reported.get("cost"))
        return answer.reply()

    def _body(self, request: Request) -> dict[str, Any]:
        model, schema = self._model, request.answer_schema
        turns = (turn for message in request.messages for turn in _turns(message))
        body = {
            "model": model.name,
            self._limit: model.max_tokens,
            "messages": [{"role": "system", "content": request.system}, *turns],
            "tools": [_function(tool) for tool in request.tools],
            "response_format": schema
            and {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
            "reasoning_effort": model.effort,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        return {key: value for key, value in body.items() if value}


@dataclass
class _Answer:
    """A reply, put together from its chunks. Servers leave out, or null, almost any field."""

    has_begun: bool = False
    text: str = ""
    is_refusal: bool = False
    calls: dict[object, dict[str, str]] = field(default_factory=dict)
    finish: str | None = None
    reported: Mapping[str, Any] = field(default_factory=dict)

    def add(self, chunk: Mapping[str, Any]) -> None:
        self.has_begun, self.reported = True, chunk.get("usage") or self.reported
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or choice.get("message") or {}
            self.text += delta.get("content") or ""
            self.is_refusal |= bool(delta.get("refusal"))
            self.finish = choice.get("finish_reason") or self.finish
            for piece in delta.get("tool_calls") or ():
                name = piece.get("id") if piece.get("index") is None else piece["index"]
                call = self.calls.setdefault(name, dict.fromkeys(("id", "name", "arguments"), ""))
                function = piece.get("function") or {}
                call["id"] = piece.get("id") or call["id"]
                call["name"] = function.get("name") or call["name"]
                call["arguments"] += function.get("arguments") or ""

    def usage(self, body: Mapping[str, Any]) -> Usage:
        """The count comes with the last chunk, so a broken stream's has to be estimated."""
        if (prompt := self.reported.get("prompt_tokens")) is None:
            written = json.dumps([self.text, *self.calls.values()])
            return Usage(len(json.dumps(body)) // 3, len(written) // 3)
        cached = (self.reported.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        return Usage(max(prompt - cached, 0), self.reported.get("completion_tokens") or 0, cached)

    def reply(self) -> Reply:
        if self.finish in (None, "error"):
            raise TransientError("the stream ended early")
        text = _THOUGHTS.sub("", self.text).strip()
        content = [{"type": "text", "text": text}] if text else []
        content += [_tool_use(call, number) for number, call in enumerate(self.calls.values())]
        stop = "refusal" if self.is_refusal else _STOPS.get(str(self.finish), str(self.finish))
        if stop in _ENDS:  # tool calls can come with `stop`
            stop = "tool_use" if self.calls else "end_turn"
        return Reply(stop, content)


async def _chunks(stream: Any) -> AsyncIterator[Mapping[str, Any]]:
    """A gateway may answer with one JSON object, and put an error into it."""
    response = stream.response
    if not response.headers.get("content-type", "").startswith("application/json"):
        async for chunk in stream:
            yield chunk.to_dict(warnings=False)
    elif error := (whole := json.loads(await response.aread())).get("error"):
        raise openai.APIError(str(error), response.request, body=error)
    else:
        yield whole


def _tool_use(call: Mapping[str, str], number: int) -> dict[str, Any]:
    """Arguments that are not JSON stay text, for the tool loop to complain of."""
    try:
        arguments = json.loads(call["arguments"] or "{}")
    except ValueError:
        arguments = call["arguments"]
    name = call["id"] or f"call_{number}"
    return {"type": "tool_use", "id": name, "name": call["name"], "input": arguments}


def _function(tool: Mapping[str, Any]) -> dict[str, Any]:
    described = {"name": tool["name"], "description": tool["description"]}
    return {"type": "function", "function": described | {"parameters": tool["input_schema"]}}


def _turns(message: Message) -> Iterator[dict[str, Any]]:
    """Each tool result is a message of its own, and has no flag for an error."""
    blocks = message["content"]
    for result in (block for block in blocks if block["type"] == "tool_result"):
        content = "Error: " * result["is_error"] + result["content"]
        yield {"role": "tool", "tool_call_id": result["tool_use_id"], "content": content}
    text = "\n\n".join(block["text"] for block in blocks if block["type"] == "text")
    if calls := [_tool_call(block) for block in blocks if block["type"] == "tool_use"]:
        yield {"role": "assistant", "content": text or None, "tool_calls": calls}
    elif text:
        yield {"role": message["role"], "content": text}


def _tool_call(use: Mapping[str, Any]) -> dict[str, Any]:
    """Servers parse the arguments of earlier calls, and refuse those that are no object."""
    arguments = use["input"] if isinstance(use["input"], dict) else {}
    function = {"name": use["name"], "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": use["id"], "type": "function", "function": function}
