"""The registry's commands as a model's tools."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from git_evolve.redaction import map_strings, redact_secrets
from git_evolve.roles.curriculum.desk import Desk
from git_evolve.roles.model.agent import Tool, work
from git_evolve.roles.model.client import Model, Purpose, prompt

_TURNS = 12


class Finish(BaseModel):
    """Call this when your work is recorded."""


def pattern_tools(desk: Desk) -> dict[str, Tool]:
    def call(command: str, arguments: Mapping[str, Any]) -> str:
        answer = desk.run(command, **map_strings(dict(arguments), redact_secrets))
        return json.dumps(answer, ensure_ascii=False)

    return {
        f"pattern_{name}": Tool(desk.shape(name), partial(call, name)) for name in desk.manifest
    }


def consult(model: Model, role: str, round_index: int, assignment: str, desk: Desk) -> bool:
    """Let a role work at its desk. False if it did not finish, so that the rules fill in."""
    finished = []

    def finish(arguments: Mapping[str, Any]) -> str:
        finished.append(True)
        return "Finished."

    tools = pattern_tools(desk) | {"finish": Tool(Finish, finish, concludes=True)}
    purpose = Purpose("curriculum", attempt=round_index)
    fault = work(model, purpose, prompt(role), [assignment], tools, lambda: bool(finished), _TURNS)
    if fault:
        model.progress.warn(f"The {role}'s model gave up: {fault.detail}. Using the rules.")
    return fault is None
