"""The registry's commands as a model's tools."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from git_evolve.llm.client import Model, Purpose
from git_evolve.llm.prompting import prompt
from git_evolve.llm.tool_loop import Tool, work
from git_evolve.patterns.pattern_commands import PatternCommands
from git_evolve.redaction import map_strings, redact_secrets

_TURNS = 12


class Finish(BaseModel):
    """Call this when your work is recorded."""


def pattern_tools(commands: PatternCommands) -> dict[str, Tool]:
    def call(command: str, arguments: Mapping[str, Any]) -> str:
        answer = commands.run(command, **map_strings(dict(arguments), redact_secrets))
        return json.dumps(answer, ensure_ascii=False)

    return {
        f"pattern_{name}": Tool(commands.shape(name), partial(call, name))
        for name in commands.manifest
    }


async def consult(
    model: Model, role: str, round_index: int, assignment: str, commands: PatternCommands
) -> bool:
    """Let a role use the commands. False if it did not finish, so that the rules fill in."""
    if not model.calls_tools:
        return False
    finished = []

    def finish(arguments: Mapping[str, Any]) -> str:
        finished.append(True)
        return "Finished."

    tools = pattern_tools(commands) | {"finish": Tool(Finish, finish, concludes=True)}
    purpose = Purpose("curriculum", attempt=round_index)
    fault = await work(
        model, purpose, prompt(role), [assignment], tools, lambda: bool(finished), _TURNS
    )
    if fault:
        model.progress.warn(f"The {role}'s model gave up: {fault.detail}. Built-in rules are used.")
    return fault is None
