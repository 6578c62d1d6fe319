"""The kinds of runner. Each turns requests into a process, and its output into results."""

from importlib import import_module

from git_evolve.config.programs import Runner
from git_evolve.evals.runners.exchange import JsonLines, Tool

_CLASSES = {
    "function": "Function",
    "per_task": "PerTask",
    "pytest": "Pytest",
    "junit": "JUnit",
    "harbor": "Harbor",
    "inspect": "Inspect",
    "promptfoo": "Promptfoo",
    "pydantic_evals": "PydanticEvals",
}


def tool_for(runner: Runner, *, is_graded: bool) -> Tool:
    """Returns the runner's kind of tool. With `is_graded`, its results hold an `output`."""
    if runner.kind == "jsonl":
        return JsonLines(runner.command, runner.persistent is True)
    module = import_module(f"{__name__}.{runner.kind if runner.kind in _CLASSES else 'plugin'}")
    tool: Tool = getattr(module, _CLASSES.get(runner.kind, "Plugin"))(runner, is_graded)
    return tool
