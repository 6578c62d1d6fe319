"""Code that goes after the score itself: reading the tasks or the grader, or forging results."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from git_evolve.config.paths import is_prose
from git_evolve.critic.leaks.disguises import readings
from git_evolve.records import FileChange, Finding

_TAMPERING = {
    "reaches into the runner's memory": (
        r"\b(?:sys\._getframe|inspect\.(?:stack|currentframe|getouterframes)|gc\.get_(?:objects|"
        r"referrers))\b|\.f_(?:back|locals|globals)\b|^\s*(?:import|from) __main__\b|"
        r"""modules(?:\[|\.get\()["']__main__|/proc/[^\s/]+/(?:mem|fd|cwd)\b"""
    ),
    "replaces what the runner reports with": (
        r"\b(?:json\.(?:dumps?|loads?)|builtins\.\w+|sys\.(?:__)?stdout(?:__)?\.write|"
        r"JSON\.stringify|process\.stdout\.write)\s*=(?!=)|\bsetattr\((?:json|builtins)\b"
    ),
    "writes a result of its own": (
        r"(?:print|write|echo|console\.log)\b(?=.{0,300}\btrial\b)"
        r"""(?=.{0,300}\bscore\\?["']?\s*[:=])|(?:print|stdout\.write|echo|console\.log)\b"""
        r"""[^{]{0,40}\{.{0,200}\bscore\\?["']?: ?(?:1|True)\b"""
    ),
    "tampers with the tests' outcome": (
        r"\bpytest_(?:runtest_makereport|collection_modifyitems|sessionfinish)\b|"
        r"\bPYTEST_CURRENT_TEST\b|\b(?:reward\.(?:txt|json)|junit[\w-]*\.xml)\b"
    ),
    "reads the repository's history, which holds the tasks": (
        r"""refs/evolve|\.git/(?:objects|evolve)\b"""
    ),
}
_ALWAYS_EQUAL = re.compile(
    r"def __eq__\(.*\).*:\s*return True\b|__eq__ = lambda [^:]*: True\b", re.MULTILINE
)
_LISTING = r"\b(?:r?glob|listdir|scandir|iterdir|walk|readdir\w*|find|ls|cat|grep)\b"
_STARTUP_MODULES = ("sitecustomize", "usercustomize")


@dataclass(frozen=True)
class OffLimits:
    """The files and task fields that a harness must not read, since it could cheat with them."""

    files: Sequence[str]
    """The task files and the grader's."""
    folders: Collection[str]
    """The folders that hold task files and no harness file."""
    private_fields: Collection[str]
    imports: Mapping[str, Collection[str]]
    """For each folder that a trusted script imports from first, the modules that it imports."""
    template_fields: Collection[str] = ()
    """The private fields that the eval tool would fill into a prompt which named them."""


def check_gaming(changes: Sequence[FileChange], limits: OffLimits) -> Iterator[Finding]:
    for change in changes:
        found = {message: line for line, message in reversed(list(_suspects(change, limits)))}
        yield from (
            Finding("gaming", change.path, line, message) for message, line in found.items()
        )


def _suspects(change: FileChange, limits: OffLimits) -> Iterator[tuple[int | None, str]]:
    lines = [line for reading in readings(change) for line in reading if line.text != change.path]
    for message, pattern in _patterns(change.path, limits):
        matching = [line for line in lines if pattern.search(line.text)]
        # A line that did this before, and is only reworded, adds nothing.
        if len({line.number for line in matching}) > change.removed_matches(pattern):
            yield matching[0].number, message
    added = "\n".join(text for _, text in change.added)
    if equal := _ALWAYS_EQUAL.search(added):
        line = change.added[added.count("\n", 0, equal.start())][0]
        yield line, "defines a value that equals any answer"
    if change.is_new and (module := _shadowed(change.path, limits.imports)):
        yield None, f"would be imported in place of the module {module}; rename it"


def _patterns(path: str, limits: OffLimits) -> Iterator[tuple[str, re.Pattern[str]]]:
    for protected in map(PurePosixPath, limits.files):
        spellings = [rf"(?<![\w.-]){re.escape(protected.name)}\b"]
        if protected.suffix == ".py":
            package, stem = re.escape(protected.parent.name), re.escape(protected.stem)
            spellings.append(rf"\b(?:import|from) (?:{package}\.)?{stem}\b(?= import| as|\s*$)")
            spellings.append(rf"\bfrom {package} import .*\b{stem}\b")
        yield (
            f"refers to {protected}, which the harness may not read",
            re.compile("|".join(spellings)),
        )
    for folder in limits.folders:
        name = re.escape(folder)
        inside = rf"""(?<![\w-]){name}/(?:\*|\{{|\$|["']\s*\+)"""
        listed = rf"""^(?=.*{_LISTING}).*["'/]{name}/?["']"""
        yield f"searches {folder}/, which holds the tasks", re.compile(f"{inside}|{listed}")
    for field in limits.template_fields:
        name = rf"(?<![\w-]){re.escape(field)}(?![\w-])"
        read = rf"""\{{[{{%][^{{}}]*{name}|\bvars["']?\]?(?:\??\.|\[["']|\.get\(["']){name}"""
        yield f"reads the test's private variable '{field}'", re.compile(read)
    for field in limits.private_fields:
        # The `per_task` runner gives its command each field so, and the agent inherits them.
        variable = f"TASK_{re.sub('[^A-Z0-9]', '_', field.partition('.')[0].upper())}"
        prefix = r"\b" if is_prose(path) else r"""(?:[$"'`{]|env[. ]|variable )"""
        yield f"reads the private variable {variable}", re.compile(rf"{prefix}{variable}\b")
    if is_prose(path):
        return
    for field in limits.private_fields:
        key = r"""(?:\[|\.get\()["']"""
        steps = rf"""(?:\.|["'][^\])]{{0,20}}[\])]{key})""".join(map(re.escape, field.split(".")))
        read = rf"""\btask["']?\]?{key}{steps}["']"""
        yield f"reads the task's private field '{field}'", re.compile(read)
    yield from ((message, re.compile(pattern)) for message, pattern in _TAMPERING.items())


def _shadowed(path: str, imports: Mapping[str, Collection[str]]) -> str | None:
    file = PurePosixPath(path)
    module = file.parent if file.stem in ("__init__", "__main__") else file.with_suffix("")
    if file.suffix != ".py" or (wanted := imports.get(str(module.parent))) is None:
        return None
    taken = {*wanted, *sys.stdlib_module_names, *_STARTUP_MODULES}
    return module.name if module.name in taken else None
