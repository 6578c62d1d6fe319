"""A model that works with tools until it is done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from git_evolve.errors import ConfigError
from git_evolve.llm.client import Model, Purpose, user_turn
from git_evolve.llm.reply import Unusable
from git_evolve.records import shorten
from git_evolve.redaction import map_strings, redact, redact_secrets

_WARNING_TURNS = 3


class ToolError(Exception):
    """A tool call failed, and the model should be told why.

    Told to the model, which may try again. Nothing has changed.
    """


@dataclass(frozen=True)
class Tool:
    """A function that a model may call, with the schema of its arguments."""

    shape: type[BaseModel]
    """Its docstring is the tool's description."""
    call: Callable[[Mapping[str, Any]], str]
    concludes: bool = False
    """Not run if an earlier call of its turn failed, since it would build on that call."""


def work(
    model: Model,
    purpose: Purpose,
    system: str,
    assignment: Sequence[str],
    tools: Mapping[str, Tool],
    is_done: Callable[[], bool],
    max_turns: int,
) -> Unusable | None:
    """Only `tools` can run, whatever the model asks for. None once `is_done`."""
    definitions = [
        {"name": name, "description": t.shape.__doc__, "input_schema": t.shape.model_json_schema()}
        for name, t in tools.items()
    ]
    messages = [user_turn(*assignment)]
    reminded = False
    for turns_left in reversed(range(max_turns)):
        reply = model.ask(purpose, system, messages, tools=definitions)
        if reply.fault:
            return reply.fault
        answer = _run(reply.tool_calls, tools)
        if is_done():
            return None
        if not answer:
            if reminded:
                said = shorten(" ".join(redact(reply.text).split()), 200)
                return Unusable("unfinished", f"it stopped before it had finished, saying: {said}")
            reminded = True
            answer = user_turn("You have not finished. Carry on with the tools.")["content"]
        if turns_left == _WARNING_TURNS:
            answer += user_turn(f"You have {turns_left} turns left in which to finish.")["content"]
        messages += [
            {"role": "assistant", "content": [_echo(block) for block in reply.content]},
            {"role": "user", "content": answer},
        ]
    return Unusable("unfinished", f"it had not finished after {max_turns} turns")


def _echo(block: dict[str, Any]) -> Any:
    """Thinking is signed, and must go back as it came."""
    return block if "thinking" in block["type"] else map_strings(block, redact_secrets)


def _run(calls: Sequence[Mapping[str, Any]], tools: Mapping[str, Tool]) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = []
    concluded = False
    for call in calls:
        try:
            if (tool := tools.get(call["name"])) is None:
                raise ToolError(f"You have no tool '{call['name']}'. Yours: {', '.join(tools)}.")
            if concluded:
                raise ToolError("Not run, because you have already finished.")
            if tool.concludes and any(result["is_error"] for result in results):
                raise ToolError("Not run, because an earlier call of this turn failed.")
            content, failed, concluded = tool.call(call["input"]), False, tool.concludes
        except (ToolError, ConfigError) as error:
            content, failed = str(error), True
        result = {"tool_use_id": call["id"], "content": redact_secrets(content), "is_error": failed}
        results.append({"type": "tool_result", **result})
    return results
