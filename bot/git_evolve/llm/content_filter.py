"""Going on without the tasks and traces that a provider's content filter refuses."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from git_evolve.llm.messages import Reply, Request, user_turn
from git_evolve.redaction import map_strings

_Send = Callable[[Request], Awaitable[Reply]]
_TAGGED = re.compile(r'^<(\w+)(?: id=(".*?"))?[^\n]*>\n(?s:.*?)\n</\1>', re.MULTILINE)
_REFUSED = ("filtered", "refusal")
_PROBE = "You test a connection. Reply with the one word OK."


class ContentFilter:
    """Finds out which parts of a request are refused, and leaves them out from then on."""

    def __init__(self, model: str, warn: Callable[[str], None]) -> None:
        self._model, self._warn, self._refused = model, warn, list[str]()

    async def send(self, request: Request, send: _Send) -> Reply:
        turns = [map_strings(m, self._cut) if m["role"] == "user" else m for m in request.messages]
        reply = await send(replace(request, messages=turns))
        if reply.stop_reason not in _REFUSED or not (fault := reply.fault):
            return reply
        # The earlier turns have passed, so the fault is in a task or a tool's result in the last.
        calls = {b.get("id"): b for turn in turns[-2:-1] for b in turn["content"] if "input" in b}
        names: dict[str, str] = {}
        for block in turns[-1]["content"]:
            if (call := calls.get(block.get("tool_use_id"))) and block["content"]:
                names[block["content"]] = f"the result of {call['name']} {call['input']}"[:200]
            parts = _TAGGED.finditer(block.get("text", ""))
            names |= {part[0]: f"the task {part[2]}" for part in parts if part[2]}
        for text in (found := await _flagged(list(names), send)):
            self._refused.append(text)
            self._warn(f"{self._model} is not shown {names[text]}: {fault.detail}.")
        turns = [*turns[:-1], map_strings(turns[-1], self._cut)]
        return await send(replace(request, messages=turns)) if found else reply

    def _cut(self, text: str) -> str:
        for part in self._refused:
            text = text.replace(part, "(left out, since a content filter refuses it)")
        return text


async def _flagged(texts: list[str], send: _Send) -> list[str]:
    """Halves what is refused. Each text that passes is paid for once."""
    if not texts or (await send(Request(_PROBE, [user_turn(*texts)]))).stop_reason not in _REFUSED:
        return []
    if not (half := len(texts) // 2):
        return texts
    return await _flagged(texts[:half], send) + await _flagged(texts[half:], send)
