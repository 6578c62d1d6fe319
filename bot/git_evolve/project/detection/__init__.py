"""What `init` finds in a folder: its eval tool, tasks, harness and environment variables."""

import ast
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from git_evolve.config.parsing import Document
from git_evolve.config.paths import PathSet
from git_evolve.config.programs import Runner
from git_evolve.diffs.words import strings
from git_evolve.errors import ConfigError
from git_evolve.project import tool_files
from git_evolve.project.detection.coding_agent import skill
from git_evolve.project.detection.folder import Folder, Found, module_of, outermost
from git_evolve.project.detection.own_runner import own_runner
from git_evolve.project.inline.files import has_prompts
from git_evolve.project.python_source import last_name, parse_or_empty
from git_evolve.project.task_files import is_task_file
from git_evolve.project.tool_files import STATIC, mentioned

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
_EVAL_TESTS = re.compile(r"(^|[/_])(evals?|evaluations?|benchmarks?)[/_.]")
_TEST = r"^\s*(?:async )?def (test)_"
_REFERENCE = re.compile(r"(?:file://|exec:).*|\S+\.\w+(?::[\w.]+)?")


def detect(folder: Folder, tasks: str, environment: Mapping[str, str]) -> Found:
    """Finds what the config should say. `tasks` is the task file, if the user has named it."""
    finders = (promptfoo, harbor, inspect, pydantic_evals, pytest)
    found = next(filter(None, (finder(folder) for finder in finders)), None)
    if found is None:
        found = own_runner(folder, tasks)
        is_own = found.runner and not found.tasks.endswith("evals/evals.json")
        if not is_own and (of_skill := skill(folder, tasks, environment)):
            return of_skill
        if not (tasks or "command" in found.runner) and (found.tasks or not found.runner):
            found = other_tests(folder, found.tasks) or found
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


def promptfoo(folder: Folder) -> Found | None:
    for path in (p for p in folder.files if re.search(r"(^|/)promptfooconfig\.\w+$", p)):
        content = folder.read(path)
        has_own = any(posixpath.basename(each) == "package.json" for each in folder.files)
        command = f"{'npx ' * has_own}promptfoo eval -c {shlex.quote(path)}"
        found = Found(runner={"kind": "promptfoo", "command": command}, programs=[path])
        config = Document.parse(path, content).data if path.endswith(STATIC) else None
        if not isinstance(config, dict):
            return found
        files = mentioned(path, str(config.get("prompts")).encode(), folder.files)
        for listed in [file for file in files if file.endswith(STATIC)]:
            for start in (path, listed):
                files |= mentioned(start, folder.read(listed), folder.files)
        suite = _suite(folder, found)
        inline = [path] if _has_text(config.get("prompts")) and has_prompts(path, content) else []
        found.harness = outermost([*inline, *(sorted(files - suite) or folder.usual_harness)])
        tests = config.get("tests")
        written = sum(isinstance(t, dict) for t in tests) if isinstance(tests, list) else 0
        found.task_count = written + _rows_in(folder, suite - {path})
        return found
    return None


def harbor(folder: Folder) -> Found | None:
    tasks = (PurePosixPath(p) for p in folder.files if p.endswith("/task.toml"))
    homes = [home for home, _ in Counter(str(p.parent.parent) for p in tasks).most_common(1)]
    agents = folder.matches(r"^class (\w+)\((?:Base\w*Agent|Terminus\w*)\)", "harbor")[:1]
    if not (homes or agents):
        return None
    source = f"-p {shlex.quote(homes[0])}" if homes else "-d terminal-bench@2.0"
    agent = "".join(f" -a {module_of(path)}:{name}" for path, name in agents)
    paths = [path for path, _ in agents]
    harness = [f"{home}/" if (home := posixpath.dirname(path)) else path for path in paths]
    return Found(harness, {"kind": "harbor", "command": f"harbor run {source}{agent}"}, paths)


def inspect(folder: Folder) -> Found | None:
    for path, _ in folder.matches(r"^@(task)\b", "inspect_ai"):
        found = _of_scripts(folder, "inspect", f"inspect eval {shlex.quote(path)}", [path])
        found.task_count = _count(folder, _suite(folder, found), "Sample")
        return found
    return None


def pydantic_evals(folder: Folder) -> Found | None:
    calls = (path for path, _ in folder.matches(r"\.(evaluate)(?:_sync)?\("))
    for path in sorted(calls, key=lambda path: not _EVAL_TESTS.search(path)):
        if any("pydantic_evals" in folder.sources[each] for each in folder.reached_from([path])):
            found = _of_scripts(folder, "pydantic_evals", _command_for(folder, path), [path])
            found.task_count = _count(folder, _suite(folder, found), "Case")
            return found
    return None


def _command_for(folder: Folder, script: str) -> str:
    if posixpath.basename(script).startswith("test_"):
        return f"pytest -s {shlex.quote(script)}"  # it would capture the cases' results
    is_module = re.search(r"^from \.", folder.sources[script], re.M)
    return f"python3 -m {module_of(script)}" if is_module else f"python3 {shlex.quote(script)}"


def pytest(folder: Folder) -> Found | None:
    return _of_tests(
        folder, [path for path, _ in folder.matches(_TEST) if _EVAL_TESTS.search(path)]
    )


def other_tests(folder: Folder, task_file: str) -> Found | None:
    """Tests that are not named as evals: those that read the task file or, without one, all."""
    return _of_tests(
        folder, [path for path, _ in folder.matches(_TEST, posixpath.basename(task_file))]
    )


def _of_tests(folder: Folder, tests: list[str]) -> Found | None:
    if not tests:
        return None
    shared = posixpath.commonpath(tests)
    beside = (path for path, _ in folder.matches(_TEST) if path.startswith(f"{shared}/"))
    where = shlex.join([shared] if shared and set(beside) <= set(tests) else tests)
    homes = {posixpath.dirname(path) for path in tests}
    fixtures = [p for home in homes if (p := posixpath.join(home, "conftest.py")) in folder.files]
    return _of_scripts(folder, "pytest", f"pytest {where}", [*tests, *sorted(fixtures)])


def _of_scripts(folder: Folder, kind: str, command: str, scripts: list[str]) -> Found:
    found = Found(runner={"kind": kind, "command": command}, programs=scripts)
    suite = _suite(folder, found) | set(scripts)
    around = [path for path in folder.harness_for(scripts, suite) if path not in suite]
    own = (path for path in sorted(suite) if path in folder.sources)
    inline = [path for path in own if has_prompts(path, folder.read(path))]
    found.harness = [*around, *inline]
    return found


def _suite(folder: Folder, found: Found) -> set[str]:
    return tool_files.suite_files(
        Runner.model_validate(found.runner), folder.files, folder.read, ""
    )


def _has_text(prompts: object) -> bool:
    """Whether `prompts` holds a prompt itself, and not only the names of files."""
    entries = prompts if isinstance(prompts, list) else [prompts]
    texts = (entry.get("raw") if isinstance(entry, dict) else entry for entry in entries)
    return any(not _REFERENCE.fullmatch(text) for text in strings(list(texts)))


def _count(folder: Folder, suite: Collection[str], constructor: str) -> int:
    """Counts the rows of the suite's data files, or else the tasks that its code lists."""
    trees = (parse_or_empty(folder.sources.get(path)) for path in suite)
    lists = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.List))
    calls = (item for each in lists for item in each.elts if isinstance(item, ast.Call))
    return _rows_in(folder, suite) or sum(last_name(call.func) == constructor for call in calls)


def _rows_in(folder: Folder, paths: Iterable[str]) -> int:
    rows = 0
    for path in filter(is_task_file, paths):
        with suppress(ConfigError):
            rows += len(folder.records(path))
    return rows
