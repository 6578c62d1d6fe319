"""Calls `module:function` for each request on standard input."""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from git_evolve_report import causes, report


def call(function: Callable[..., Any], request: dict[str, Any]) -> Any:
    """Parameters are filled by their names. A first one that names nothing gets the task."""
    task = request["task"]
    offered = {"seed": request["seed"], "trial": request["trial"], **task, "task": task}
    offered.update(request["arguments"])
    by_position, by_name = [], {}
    parameters = inspect.signature(function).parameters
    for index, parameter in enumerate(parameters.values()):
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_needed = not index and parameter.default is parameter.empty
        if not is_variadic and (parameter.name in offered or is_needed):
            value = offered.get(parameter.name, task)
            if parameter.kind == parameter.POSITIONAL_ONLY:
                by_position.append(value)
            else:
                by_name[parameter.name] = value
    by_name.update({k: v for k, v in request["arguments"].items() if k not in parameters})
    value = function(*by_position, **by_name)
    return event_loop().run_until_complete(value) if inspect.isawaitable(value) else value


@functools.cache
def event_loop() -> Any:
    """One for all calls, since a client that a module keeps is bound to the first it meets."""
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def format_traceback(error: BaseException) -> str:
    """Without our own frames or the worktree's path, so that one fault always reads the same."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return text.replace(f"{Path(__file__).parents[1]}/", "")


def main() -> None:
    # The function gets an empty input, so that it cannot read the next request.
    requests = map(json.loads, os.fdopen(os.dup(0), encoding="utf-8"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    module, _, name = sys.argv.pop(1).partition(":")
    function: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    for request in requests:
        try:
            start = time.perf_counter()
            value = call(function, request)
            report({"id": request["id"], "value": value, "seconds": time.perf_counter() - start})
        except Exception as error:
            report(
                {"id": request["id"], "cause": causes(error), "traceback": format_traceback(error)}
            )


if __name__ == "__main__":
    main()
