"""The files that `init` looks through, and what it finds in them."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from git_evolve.config.paths import is_prose
from git_evolve.config.prompt_blocks import prompt_blocks
from git_evolve.project.python_source import imported_files
from git_evolve.project.task_files import read_rows

EVALS = re.compile(r"(^|/)(evals?|evaluations?|benchmarks?)(/|_|\.)")
NOT_HARNESS = re.compile(r"(^|/)(\.|tests?/|test_|docs?/|node_modules/|README|AGENTS|CLAUDE)")
_HARNESS_FOLDER = re.compile(r"(.*/)?(agents?|prompts?|harness|skills)/")
_PROMPT = re.compile(r"(?i)prompt|system|instruction")
_SCORING = re.compile(r"(?i)scor|grad(?:e|ing)|judg|metric|dataset|conftest")
_MAX_PATHS = 8


@dataclass
class Found:
    """What `init` detected, from which it writes `evolve.yaml`. What it did not find is empty."""

    harness: list[str] = field(default_factory=list)
    runner: dict[str, str | dict[str, str]] = field(default_factory=dict)
    programs: list[str] = field(default_factory=list)
    """The files that the runner starts from."""
    tasks: str = ""
    task_count: int = 0
    """The number of tasks, or 0 if only running the tool would tell."""
    problem: str = ""
    """Why a file that may hold the tasks cannot be read, if no other was found."""
    id_field: str = ""
    fields: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    grader: dict[str, str | bool] = field(default_factory=dict)
    env: list[str] = field(default_factory=list)
    copy: list[str] = field(default_factory=list)


class Folder:
    """The files of the folder that a config is written for, by their paths from it."""

    def __init__(self, files: Iterable[str], read: Callable[[str], bytes]) -> None:
        self.files = dict.fromkeys(sorted(files, key=lambda p: (p.count("/"), p))).keys()
        self.read = read
        self.sources = {path: self.text(path) for path in self.files if path.endswith(".py")}

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", "replace")

    def records(self, path: str) -> list[dict[str, Any]]:
        """Reads a task file, or a folder of tasks. Raises ConfigError if it is neither."""
        inside = () if path in self.files else (p for p in self.files if p.startswith(f"{path}/"))
        content = {p.removeprefix(f"{path}/"): self.read(p) for p in inside} or self.read(path)
        return [row.record for row in read_rows(path, content)]

    def matches(self, pattern: str, word: str = "") -> list[tuple[str, str]]:
        """The Python files that hold the word and match, each with the first group."""
        sources = ((path, text) for path, text in self.sources.items() if word in text)
        return [(p, found[1]) for p, text in sources if (found := re.search(pattern, text, re.M))]

    def reached_from(self, scripts: Iterable[str]) -> list[str]:
        return imported_files(scripts, self.files, self.read, "")

    @cached_property
    def usual_harness(self) -> list[str]:
        """The files and folders that are named like an agent's or a prompt's."""
        files = [p for p in self.files if not NOT_HARNESS.search(p) and not EVALS.search(p)]
        folders = {found[0] for path in files if (found := _HARNESS_FOLDER.match(path))}
        return outermost([*sorted(folders), *filter(self._holds_a_prompt, files)])[:_MAX_PATHS]

    def harness_for(self, scripts: Sequence[str], suite: Collection[str]) -> list[str]:
        """Returns the usual harness, and the code and prompts outside `suite` that scripts use."""
        reached = self.reached_from(scripts)
        code = [p for p in reached if p not in suite and self._is_agent_code(p)]
        homes = [self._home(path, suite) for path in code]
        words = set(re.findall(r"[\w.-]+", " ".join(self.sources.get(p, "") for p in reached)))
        named = (p for p in self.files if posixpath.basename(p) in words and p not in suite)
        prompts = [p for p in named if self._holds_a_prompt(p) and not NOT_HARNESS.search(p)]
        return outermost([*self.usual_harness, *homes, *prompts])

    def _is_agent_code(self, path: str) -> bool:
        name, text = posixpath.basename(path), self.sources[path]
        if not text.strip() or NOT_HARNESS.search(path) or _SCORING.search(name):
            return False
        if re.search(r"^@(?:scorer|metric|task)\b", text, re.M):
            return False
        return not EVALS.search(path) or bool(re.search(r"agent|solver|prompt|tool", name))

    def _home(self, path: str, suite: Collection[str]) -> str:
        """Returns the file's package or folder or, if that also holds evals, the file alone."""
        home = posixpath.dirname(path)
        while f"{posixpath.dirname(home)}/__init__.py" in self.files:
            home = posixpath.dirname(home)
        inside = [p for p in self.files if p.startswith(f"{home}/")]
        is_shared = any(p in suite or EVALS.search(p) or "/test" in p for p in inside)
        return path if not home or is_shared else f"{home}/"

    def _holds_a_prompt(self, path: str) -> bool:
        if path.endswith((".yaml", ".yml")):
            return any(prompt_blocks(path, self.text(path)))
        return bool(_PROMPT.search(path)) and (is_prose(path) or path in self.sources)


def outermost(paths: Sequence[str]) -> list[str]:
    """Drops the paths that lie inside one of the others."""
    folders = {path for path in paths if path.endswith("/")}
    return [path for path in dict.fromkeys(paths) if not path.startswith(tuple(folders - {path}))]


def module_of(path: str) -> str:
    return path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
