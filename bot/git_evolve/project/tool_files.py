"""Finding the files in which an eval tool keeps its tasks, its scoring and its other inputs."""

import posixpath
import re
from collections.abc import Callable, Collection

from git_evolve.config.location import rooted
from git_evolve.config.parsing import Document
from git_evolve.config.paths import PathSet, modules_of, named_paths, values_of, words_of
from git_evolve.config.programs import Runner
from git_evolve.project.python_source import imported_files, module_file
from git_evolve.project.task_files import is_task_file

Read = Callable[[str], bytes | None]

_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_PYTEST_SETTINGS = re.compile(r"(^|/)(conftest\.py|pytest\.ini)$")
_PYDANTIC_SUITE = re.compile(rb"\b(?:Dataset|Case|\w*Evaluator\w*)\b")
_CASES = re.compile(rb"(?i)\b(?:cases|inputs?|expected\w*|answer|question)\b[\"']?[:,]")
"""What tells a file of cases from the agent's settings, which a script may load too."""
STATIC = (".yaml", ".yml", ".json")
_PROMPTFOO_CONFIG = re.compile(r"promptfooconfig\.\w+")


def what_runs(runner: Runner) -> str | list[str]:
    """Returns the runner's command or, for a function, a command that names its module."""
    if runner.function is None:
        return runner.command
    module = runner.function.partition(":")[0]
    path = module.replace(".", "/")
    return ["python", "-m", module, f"{path}/__init__.py", f"src/{path}.py"]


def suite_files(runner: Runner, files: Collection[str], read: Read, folder: str) -> set[str]:
    """Returns the files that hold a tool's tasks and their scoring. No candidate may edit them."""
    named = named_paths(runner.command, files, folder)
    match runner.kind:
        case "pytest":
            tests = {path for path in _under(named or [folder], files) if _PYTEST_FILE.search(path)}
            settings = set(filter(_PYTEST_SETTINGS.search, files))
            above = {
                path for path in settings if folder in _under([posixpath.dirname(path)], [folder])
            }
            return tests | above | _under([folder, *named], settings)
        case "harbor":
            return _given(runner, files, folder, "-p", "--path")
        case "inspect":
            solvers = {_script(word, folder) for word in values_of(runner.command, "--solver")}
            scripts = _scripts(runner, files, folder) - solvers
            return scripts.union(*(_datasets(path, read(path), files) for path in scripts))
        case "promptfoo":
            configs = promptfoo_configs(runner, files, folder)
            given = _given(runner, files, folder, "-t", "--tests")
            return given.union(configs, *(_promptfoo_tests(c, read(c), files) for c in configs))
        case "pydantic_evals":
            return _pydantic_suite(_started(runner, files, folder), files, read, folder)
        case "junit":
            return {path for path in _under(named, files) if re.search("test|spec|eval", path)}
    return set()


def other_inputs(runner: Runner, files: Collection[str], read: Read, folder: str) -> set[str]:
    """Returns the tool's data and helper files, as far as they can be found without running it."""
    suite = suite_files(runner, files, read, folder)
    if runner.kind == "promptfoo":
        return suite.union(
            *(mentioned(c, read(c), files) for c in promptfoo_configs(runner, files, folder))
        )
    if runner.kind == "pydantic_evals":
        return suite.union(imported_files(_started(runner, files, folder), files, read, folder))
    if runner.kind in ("pytest", "inspect"):
        named = [path for path in named_paths(runner.command, files, folder) if path in suite]
        scripts = _scripts(runner, files, folder) if runner.kind == "inspect" else named
        return suite | _under(set(map(posixpath.dirname, scripts)) - {"", folder}, files)
    return suite


def _pydantic_suite(
    scripts: list[str], files: Collection[str], read: Read, folder: str
) -> set[str]:
    """The scripts, the modules that define their cases and evaluators, and their dataset files."""
    texts = {path: read(path) or b"" for path in imported_files(scripts, files, read, folder)}
    code = {p for p, t in texts.items() if b"pydantic_evals" in t and _PYDANTIC_SUITE.search(t)}
    # A path is often joined from its pieces, so only a file's name can be told.
    source = b" ".join(texts[path] for path in (*scripts, *code)).decode(errors="replace")
    names = set(re.findall(r"""[^/"'\n]+\.\w+(?=["'])""", source))
    named = (p for p in _under([folder], files) if posixpath.basename(p) in names)
    return {
        *scripts,
        *code,
        *(p for p in named if is_task_file(p) and _CASES.search(read(p) or b"")),
    }


def _started(runner: Runner, files: Collection[str], folder: str) -> list[str]:
    roots = [folder, rooted(folder, "src")]
    modules = (module_file(module, files, roots) for module in modules_of(runner.command))
    named = named_paths(runner.command, files, folder)
    return [path for path in (*named, *modules) if path and path.endswith(".py")]


def promptfoo_configs(runner: Runner, files: Collection[str], folder: str) -> set[str]:
    split = (posixpath.split(path) for path in files)
    usual = (
        rooted(at, name) for at, name in split if at == folder and _PROMPTFOO_CONFIG.fullmatch(name)
    )
    return _given(runner, files, folder, "-c", "--config") or set(usual)


def _promptfoo_tests(path: str, content: bytes | None, files: Collection[str]) -> set[str]:
    """The files that a promptfoo config's tests name. One that is a program gives none."""
    data = Document.parse(path, content or b"").data if path.endswith(STATIC) else None
    sections = [data.get("tests"), data.get("defaultTest")] if isinstance(data, dict) else []
    return mentioned(path, str(sections).encode(), files)


def mentioned(path: str, content: bytes | None, files: Collection[str]) -> set[str]:
    """The files that the text at `path` names, from its own folder."""
    words = re.findall(r"[\w./*-]+\.\w+", (content or b"").decode(errors="replace"))
    folder = posixpath.dirname(path)
    wanted = {posixpath.normpath(posixpath.join(folder, w.removeprefix("//"))) for w in words}
    globs = PathSet(word for word in wanted if "*" in word)
    return {file for file in files if file in wanted or file in globs}


def _datasets(path: str, content: bytes | None, files: Collection[str]) -> set[str]:
    """Returns the files that a script gives to Inspect's `json_dataset` or `csv_dataset`."""
    calls = b" ".join(re.findall(rb"_dataset\([^,]*", content or b""))
    return set(filter(is_task_file, mentioned(path, calls, files)))


def _scripts(runner: Runner, files: Collection[str], folder: str) -> set[str]:
    """Inspect's task files, which may be named as `file.py@task`."""
    return {path for word in words_of(runner.command) if (path := _script(word, folder)) in files}


def _script(word: str, folder: str) -> str:
    path = rooted(folder, word.partition("@")[0])
    return path if path.endswith(".py") else ""


def _given(runner: Runner, files: Collection[str], folder: str, *flags: str) -> set[str]:
    return _under([rooted(folder, path) for path in values_of(runner.command, *flags)], files)


def _under(paths: Collection[str], files: Collection[str]) -> set[str]:
    return set(filter(PathSet(map(posixpath.normpath, paths)).__contains__, files))
