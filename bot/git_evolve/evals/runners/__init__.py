"""The kinds of runner. Each turns requests into a process, and its output into results."""

from importlib import import_module

from git_evolve.config.programs import Runner
from git_evolve.evals.runners.exchange import JsonLines, Tool
from git_evolve.project.base import Project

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


def tool_at(project: Project, runner: Runner, commit: str) -> Tool:
    """Returns the runner's kind of tool, to run the harness of `commit` with."""
    if runner.agent:
        from git_evolve.evals.runners.agent import AgentTool

        return AgentTool(project, commit)
    return tool_for(runner, is_graded=project.config.grader is not None)


def tool_for(runner: Runner, *, is_graded: bool) -> Tool:
    """Returns a tool that needs only its settings. With `is_graded`, its results hold `output`."""
    if runner.kind == "jsonl":
        return JsonLines(runner.command, runner.persistent is True)
    module = import_module(f"{__name__}.{runner.kind if runner.kind in _CLASSES else 'plugin'}")
    tool: Tool = getattr(module, _CLASSES.get(runner.kind, "Plugin"))(runner, is_graded)
    return tool
