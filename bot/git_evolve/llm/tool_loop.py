"""A model that works with tools until it is done."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from git_evolve.errors import ConfigError
from git_evolve.llm.client import Model, Purpose
from git_evolve.llm.messages import Request, Unusable, user_turn
from git_evolve.records import shorten
from git_evolve.redaction import map_strings, redact, redact_secrets

ShapeT = TypeVar("ShapeT", bound=BaseModel)

_WARNING_TURNS = 3
_FAILED_TURNS, _FRUITLESS_ATTEMPTS = 5, 3
_CARRY_ON = "You have not finished. Carry on with the tools."


class ToolError(Exception):
    """A tool call failed and changed nothing. The model is told why, and may try again."""


@dataclass(frozen=True)
class Tool:
    """A function that a model may call, with the schema of its arguments."""

    shape: type[BaseModel]
    """Its docstring is the tool's description."""
    call: Callable[[Mapping[str, Any]], str | Awaitable[str]]
    concludes: bool = False
    """Not run if an earlier call of its turn failed, since it would build on that call."""


def tool(
    shape: type[ShapeT],
    action: Callable[[ShapeT], str | Awaitable[str]],
    *,
    concludes: bool = False,
) -> Tool:
    """One whose arguments are checked against `shape` first."""

    def call(arguments: Mapping[str, Any]) -> str | Awaitable[str]:
        try:
            parsed = shape.model_validate(arguments)
        except ValidationError as invalid:
            raise ToolError(first_problem(invalid)) from None
        try:
            return action(parsed)
        except UnicodeError:
            raise ToolError("That is not UTF-8 text.") from None
        except OSError as error:
            if "path" not in arguments:
                raise
            raise ToolError(f"{arguments['path']}: {error.strerror}.") from None

    return Tool(shape, call, concludes)


def first_problem(invalid: ValidationError) -> str:
    error = invalid.errors()[0]
    return f"{'.'.join(map(str, error['loc'])) or 'the reply'}: {error['msg']}"


async def work(
    model: Model,
    purpose: Purpose,
    system: str,
    assignment: Sequence[str],
    tools: Mapping[str, Tool],
    is_done: Callable[[], bool],
    max_turns: int,
) -> Unusable | None:
    """Only `tools` can run, whatever the model asks for. None once `is_done`."""
    if not model.calls_tools:
        return Unusable("unfinished", "it calls no tools")
    fault = await converse(model, purpose, system, assignment, tools, is_done, max_turns)
    if fault is None or model.has_called_a_tool or fault.outcome == "refused":
        return fault
    # A small model may talk until it is cut off, or have no room for the tools' descriptions.
    model.fruitless_attempts += 1
    if fault.outcome == "unfinished" or model.fruitless_attempts == _FRUITLESS_ATTEMPTS:
        model.calls_tools = False
        model.progress.warn(
            f"{model.settings.name} made no tool call that worked: {fault.detail}. It is offered "
            "no more tools. Set `tools: false` for this model to skip that attempt."
        )
    return fault


async def converse(
    model: Model,
    purpose: Purpose,
    system: str,
    assignment: Sequence[str],
    tools: Mapping[str, Tool],
    is_done: Callable[[], bool],
    max_turns: int,
) -> Unusable | None:
    definitions = [
        {"name": name, "description": t.shape.__doc__, "input_schema": t.shape.model_json_schema()}
        for name, t in tools.items()
    ]
    messages, reminded, failed_turns = [user_turn(*assignment)], False, 0
    for turns_left in reversed(range(max_turns)):
        reply = await model.ask(purpose, Request(system, messages, definitions))
        # A model may take its tools' results for the end of its turn, and say nothing.
        is_lull = reply.fault and reply.fault.outcome == "empty" and len(messages) > 1
        if reply.fault and (reminded or not is_lull):
            return reply.fault
        results = await _run(reply.tool_calls, tools)
        has_worked = any(not result["is_error"] for result in results)
        model.has_called_a_tool |= has_worked
        if is_done():
            return None
        if reminded and not results:
            said = shorten(" ".join(redact(reply.text).split()), 200)
            return Unusable("unfinished", f"it stopped before it had finished, saying: {said}")
        reminded, failed_turns = reminded or not results, 0 if has_worked else failed_turns + 1
        if failed_turns == _FAILED_TURNS:
            return Unusable("unfinished", f"its calls failed {failed_turns} turns in a row")
        if results and turns_left == _WARNING_TURNS:
            results[-1]["content"] += f"\n\n[You have {turns_left} turns left in which to finish.]"
        if not is_lull:
            messages = [*messages, {"role": "assistant", "content": [*map(_echo, reply.content)]}]
        answer = {"role": "user", "content": results} if results else user_turn(_CARRY_ON)
        messages = [*messages, answer]
    return Unusable("unfinished", f"it had not finished after {max_turns} turns")


def _echo(block: dict[str, Any]) -> Any:
    """Thinking and signatures must go back as they came."""
    said = {key: block[key] for key in ("text", "input") if key in block}
    return block | map_strings(said, redact_secrets)


async def _run(
    calls: Sequence[Mapping[str, Any]], tools: Mapping[str, Tool]
) -> list[dict[str, Any]]:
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
            if not isinstance(call["input"], dict):
                raise ToolError("Not run, because its arguments are not a valid JSON object.")
            answer = tool.call(call["input"])
            content = answer if isinstance(answer, str) else await answer
            failed, concluded = False, tool.concludes
        except (ToolError, ConfigError) as error:
            content, failed = str(error), True
        result = {"tool_use_id": call["id"], "content": redact_secrets(content), "is_error": failed}
        results.append({"type": "tool_result", **result})
    return results
