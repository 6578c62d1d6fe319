"""`init`'s look at a repository: which eval tool it uses, and where its harness is."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from git_evolve.config.paths import is_prose
from git_evolve.config.prompt_blocks import prompt_blocks
from git_evolve.errors import ConfigError
from git_evolve.project.task_files import is_task_file, read_rows
from git_evolve.project.tool_files import mentioned, promptfoo_section
from git_evolve.records import as_text

_EVALS = re.compile(r"(^|/)(evals?|evaluations?|benchmarks?)(/|_|\.)")
_NOT_HARNESS = re.compile(r"(^|/)(\.|tests?/|test_|docs?/|node_modules/|README|AGENTS|CLAUDE)")
_HARNESS_FOLDER = re.compile(r"(.*/)?(agents?|prompts?|harness|skills)/")
_PROMPT = re.compile(r"(?i)prompt|system|instruction")
_ANSWERS = ("answer", "expected", "target", "label", "gold", "reference", "solution")
_ENTRY = re.compile(r"^(?:async )?def (answer|solve|respond|run_agent|predict|run)\(", re.MULTILINE)
_QUANTITY = re.compile(r"(\A|#### )-?(0|[1-9]\d*(,\d{3})*)\Z")
"""A whole number, alone or closing a worked solution. 007 and 3.10 may be names."""
_KEYS = re.compile(r"(?i)\b(anthropic|openai|gemini)\b")


@dataclass
class Found:
    """The harness, runner and tasks that `init` detected, from which it writes `evolve.yaml`.

    What was not found is left empty.
    """

    harness: list[str] = field(default_factory=list)
    runner: dict[str, str] = field(default_factory=dict)
    tasks: str = ""
    answer: str = ""
    """The field of a task that holds it."""
    grader: dict[str, str | bool] = field(default_factory=dict)
    env: list[str] = field(default_factory=list)
    copy: list[str] = field(default_factory=list)


class Detector:
    """Looks through a repository for its eval tool, tasks and harness, on behalf of `init`."""

    def __init__(self, files: Sequence[str], read: Callable[[str], bytes]) -> None:
        self._files, self._read = sorted(files, key=lambda p: (p.count("/"), p)), read
        self._sources = {
            path: read(path).decode(errors="replace")
            for path in self._files
            if path.endswith(".py")
        }

    def find(self) -> Found:
        finders = (self._promptfoo, self._harbor, self._inspect, self._pytest, self._own_runner)
        found = next(filter(None, (finder() for finder in finders)), Found())
        found.harness = found.harness or self._harness()
        configs = (self._read(p).decode(errors="replace") for p in self._files if "promptfooc" in p)
        vendors = {v.upper() for t in (*self._sources.values(), *configs) for v in _KEYS.findall(t)}
        found.env = [f"{vendor}_API_KEY" for vendor in sorted(vendors)]
        return found

    def _promptfoo(self) -> Found | None:
        for path in (p for p in self._files if re.search(r"(^|/)promptfooconfig\.\w+$", p)):
            prompts = promptfoo_section(path, self._read(path), "prompts")
            has_own = any(posixpath.basename(each) == "package.json" for each in self._files)
            command = f"{'npx ' * has_own}promptfoo eval -c {shlex.quote(path)}"
            runner = {"kind": "promptfoo", "command": command}
            return Found(sorted(mentioned(path, prompts, self._files)), runner)
        return None

    def _harbor(self) -> Found | None:
        tasks = (PurePosixPath(p) for p in self._files if p.endswith("/task.toml"))
        folder = _commonest(str(path.parent.parent) for path in tasks)
        agents = self._matches(r"^class (\w+)\((?:Base\w*Agent|Terminus\w*)\)", "harbor")
        if not (folder or agents):
            return None
        source = f"-p {shlex.quote(folder)}" if folder else "-d terminal-bench@2.0"
        agent = f" -a {_module(agents[0][0])}:{agents[0][1]}" if agents else ""
        runner = {"kind": "harbor", "command": f"harbor run {source}{agent}"}
        return Found([_home(path) for path, _ in agents[:1]], runner)

    def _inspect(self) -> Found | None:
        for path, _ in self._matches(r"^@(task)\b", "inspect_ai"):
            return Found(runner={"kind": "inspect", "command": f"inspect eval {shlex.quote(path)}"})
        return None

    def _pytest(self) -> Found | None:
        tests = [p for p, _ in self._matches(r"^\s*(?:async )?def (test)_", "") if _EVALS.search(p)]
        if not tests:
            return None
        where = shlex.quote(posixpath.commonpath(tests) or ".")
        return Found(runner={"kind": "pytest", "command": f"pytest {where}"})

    def _own_runner(self) -> Found | None:
        found = self._tasks()
        scripts = [path for path, _ in self._matches(r"(sys\.stdin)", '"trial"')]
        entries = [(p, m[1]) for p, text in self._sources.items() if (m := _ENTRY.search(text))]
        entries = [entry for entry in entries if not _NOT_HARNESS.search(entry[0])]
        if scripts:
            found.runner = {"command": f"python -m {_module(scripts[0])}"}
        elif entries and found.answer:
            found.runner = {"function": f"{_module(entries[0][0])}:{entries[0][1]}"}
            found.harness = self._harness() or [_home(entries[0][0])]
        return found

    def _tasks(self) -> Found:
        named = re.compile(r"(?i)tasks|cases|dataset|questions")
        likely = (p for p in self._files if _EVALS.search(p) or named.search(p))
        best: tuple[int, Found] = 0, Found()
        for path in filter(is_task_file, likely):
            try:
                rows = read_rows(path, self._read(path))
            except ConfigError:
                continue
            answer = next((key for key in rows[0].record if key.lower() in _ANSWERS), "")
            if len(rows) > best[0]:
                grader = _grader_for(answer, [row.record.get(answer) for row in rows])
                best = len(rows), Found(tasks=path, answer=answer, grader=grader)
        return best[1]

    def _harness(self) -> list[str]:
        files = [p for p in self._files if not _NOT_HARNESS.search(p) and not _EVALS.search(p)]
        folders = {found[0] for path in files if (found := _HARNESS_FOLDER.match(path))}
        outermost = {f for f in folders if not f.startswith(tuple(folders - {f}))}
        prompts = filter(self._holds_a_prompt, files)
        return [*sorted(outermost), *(p for p in prompts if not p.startswith(tuple(outermost)))][:8]

    def _holds_a_prompt(self, path: str) -> bool:
        if path.endswith((".yaml", ".yml")):
            return any(prompt_blocks(path, self._read(path).decode(errors="replace")))
        return bool(_PROMPT.search(path)) and (is_prose(path) or path in self._sources)

    def _matches(self, pattern: str, word: str) -> list[tuple[str, str]]:
        sources = ((path, text) for path, text in self._sources.items() if word in text)
        return [(p, found[1]) for p, text in sources if (found := re.search(pattern, text, re.M))]


def _grader_for(name: str, answers: Sequence[object]) -> dict[str, str | bool]:
    """Models explain a yes or a no, and show their work on a number."""
    texts = {as_text(answer).strip().lower() for answer in answers}
    if texts <= {"yes", "no", "true", "false", "maybe"}:
        return {"contains": name, "whole_words": True, "ignore_case": True}
    return {"numeric" if all(map(_QUANTITY.search, texts)) else "exact": name}


def _module(path: str) -> str:
    return path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _home(path: str) -> str:
    return f"{folder}/" if (folder := posixpath.dirname(path)) else path


def _commonest(values: Iterable[str]) -> str:
    return next((value for value, _ in Counter(values).most_common(1)), "")
