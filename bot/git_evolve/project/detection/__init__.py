"""What `init` finds in a folder: its eval tool, tasks, harness and environment variables."""

import re
from collections.abc import Mapping

from git_evolve.config.paths import PathSet
from git_evolve.project.detection import tools
from git_evolve.project.detection.folder import Folder, Found
from git_evolve.project.detection.own_runner import own_runner
from git_evolve.project.tool_files import mentioned

_MODEL = "INSPECT_EVAL_MODEL"
_USUAL = ("anthropic", "openai", "gemini")
_PREFIXES = ("google", "mistral", "groq", "deepseek", "openrouter", "together", "ollama", "xai")
"""These count only in a model's name, as in `groq:llama`, since they may be other things too."""
_VENDOR = re.compile(
    rf"(?i)\b({'|'.join(_USUAL)})\b|(?<![\w./-])({'|'.join(_PREFIXES)})(?:-gla)?[:/]\w"
)
_JUDGED = re.compile(r"llm-rubric|model-graded|factuality|g-eval|type: similar|\bLLMJudge\b")
"""Unless they name another, promptfoo and pydantic-evals judge with one of OpenAI's models."""
_READ = re.compile(
    r"""\b(?:(?:environ(?:\.get\(|\[)|getenv\(|env\[)\s*["']|env\.)([A-Z][A-Z0-9_]*)\b"""
)
_NOT_PASSED = re.compile(r"PATH|HOME|USER|PWD|TMPDIR|CI|(?:PYTHON|PYTEST_|GITHUB_|ACTIONS_)\w*")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".yaml", ".yml", ".json")


def detect(folder: Folder, tasks: str, environment: Mapping[str, str]) -> Found:
    """Finds what the config should say. `tasks` is the task file, if the user has named it."""
    finders = (tools.promptfoo, tools.harbor, tools.inspect, tools.pydantic_evals, tools.pytest)
    found = next(filter(None, (finder(folder) for finder in finders)), None)
    if found is None:
        found = own_runner(folder, tasks)
        if not (tasks or "command" in found.runner) and (found.tasks or not found.runner):
            found = tools.other_tests(folder, found.tasks) or found
    found.tasks = tasks or found.tasks
    found.harness = found.harness or folder.usual_harness
    found.env = _needed_variables(folder, found, environment)
    return found


def _needed_variables(folder: Folder, found: Found, environment: Mapping[str, str]) -> list[str]:
    harness = PathSet(path.rstrip("/") for path in found.harness)
    named = (f for path in found.programs for f in mentioned(path, folder.read(path), folder.files))
    own = [*found.programs, *sorted(named), *(path for path in folder.files if path in harness)]
    used = "\n".join(map(folder.text, folder.reached_from(p for p in own if p.endswith(_CODE))))
    said, variables = "\n".join([used, *folder.sources.values()]), []
    if found.runner.get("kind") == "inspect":
        # With its value in the config, stored results stop applying when the model changes.
        model = environment.get(_MODEL, "")
        variables = [f"{_MODEL}={model}", f"{_MODEL}_*"] if model else [f"{_MODEL}*"]
        said += f"\n{model}" if model or _VENDOR.search(said) else "\nanthropic openai"
    vendors = {"".join(groups).upper() for groups in _VENDOR.findall(said)}
    vendors |= {"OPENAI"} if _JUDGED.search(used) else set()
    variables += [f"{v}_{key}" for v in sorted(vendors) for key in ("API_KEY", "BASE_URL")]
    variables += [name for name in _READ.findall(used) if not _NOT_PASSED.fullmatch(name)]
    return list(dict.fromkeys(variables))
