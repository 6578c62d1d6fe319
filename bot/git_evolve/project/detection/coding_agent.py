"""Where a coding agent is the runner: which one, which keys it needs, and a skill's own evals."""

import posixpath
import re
import shutil
from collections.abc import Mapping

from git_evolve.config.programs import AGENT_PROGRAMS
from git_evolve.errors import ConfigError
from git_evolve.project.detection.folder import Folder, Found

_MODEL = "claude-sonnet-5-5"
_EVALS = "evals/evals.json"
_RUBRICS = ("expectations", "assertions", "expected_output")
"""Anthropic's skill-creator writes `expectations`, and the Agent Skills guide `assertions`."""
_JUDGE = (
    "The output is the agent's reply and the files that it wrote. Score the share of the task's "
    "expectations or assertions that it meets. With none, score 1 if it fits expected_output."
)


def agent_runner(environment: Mapping[str, str], agent: str | None, model: str | None) -> Found:
    """Returns the runner for this agent, or else for the first that is installed."""
    path = environment.get("PATH")
    installed = (
        name for name, program in AGENT_PROGRAMS.items() if shutil.which(program, path=path)
    )
    agent = agent or next(installed, "claude-code")
    vendor = "OPENAI" if agent == "codex" else "ANTHROPIC"
    if agent == "mini-swe-agent":
        model = model or f"anthropic/{_MODEL}"
        named = re.match(r"(\w+)/", model)
        vendor = named[1].upper() if named else vendor if "claude" in model else "OPENAI"
    key = "CODEX_API_KEY" if agent == "codex" else f"{vendor}_API_KEY"
    found = Found(runner={"agent": agent}, env=[key, f"{vendor}_BASE_URL"])
    found.runner |= {"model": model} if model else {}
    return found


def skill(folder: Folder, tasks: str, environment: Mapping[str, str]) -> Found | None:
    """Finds a skill that has evals of its own. `tasks` is the task file, if the user named it."""
    homes = (
        p.removesuffix("SKILL.md") for p in folder.files if posixpath.basename(p) == "SKILL.md"
    )
    wanted = [tasks] if tasks else folder.files
    if (home := next((home for home in homes if home + _EVALS in wanted), None)) is None:
        return None
    found = agent_runner(environment, None, None)
    found.tasks, found.grader = home + _EVALS, {"judge": _JUDGE, "model": _MODEL}
    inside = (path.removeprefix(home) for path in folder.files if path.startswith(home))
    parts = {"".join(path.partition("/")[:2]) for path in inside if not path.startswith(".")}
    found.harness = [home + part for part in sorted(parts - {"evals/", "evolve.yaml"})]
    try:
        records = folder.records(found.tasks)
    except ConfigError as error:
        found.problem = str(error)
        return found
    found.task_count = len(records)
    found.private = [name for name in _RUBRICS if any(name in record for record in records)]
    return found
