"""Finding installed copies of the user's own packages, which may hold a task's solution."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from glob import escape, iglob
from pathlib import Path

from git_evolve.project.base import Project

_PYTHON_NAME = re.compile(r"(?:src/|lib/)?(\w+)(?:/__init__)?\.py")
_MANIFESTS = ("package.json", "Cargo.toml", "go.mod")
_DECLARED_NAME = re.compile(rb"""(?m)(?:"name"\s*:\s*"|^name\s*=\s*"|^module\s+)([\w@./-]+)""")
_STORES = ("lib/python*/*-packages", "python*/*-packages", "lib/node_modules", "node_modules")
"""Where packages lie below a folder that the sandbox allows, or up to two folders further down."""
_IN_A_STORE = (
    *("{}", "{}.py", "__pycache__/{}.*.pyc", "*/_vendor/{}"),
    *("*/node_modules/{}", ".pnpm/*/node_modules/{}"),
    *("src/*/{}-[0-9]*", "cache/*/{}-[0-9]*", "{}@v*", "cache/download/{}"),  # Cargo's and Go's
)
_WHOLE_STORES = ("node_modules", "registry", "mod")


def installed_copies(
    project: Project, readable: Collection[Path], editable: Collection[Path]
) -> set[Path]:
    """Returns the packages under `readable` that have the name of one of the project's own.

    `editable` has the source folders of editable installs, which may lie in another clone.
    """
    roots = [path for path in readable if path.parts[1:2] not in (("proc",), ("sys",))]
    stores = {store for root in roots for store in _stores_under(root)}
    stores.update(path for path in roots if path in editable or path.name in _WHOLE_STORES)
    names = set(map(escape, _package_names(project)))
    found = _find(stores, (form.format(name) for name in names for form in _IN_A_STORE))
    return {path for path in found if not path.is_symlink()}


@cache
def _stores_under(root: Path) -> set[Path]:
    """It is cached, since each harness would search thousands of the system's folders again."""
    return _find([root], (f"{'*/' * depth}{store}" for depth in range(3) for store in _STORES))


def _package_names(project: Project) -> Iterator[str]:
    for path in project.files:
        if found := _PYTHON_NAME.fullmatch(path.removeprefix(f"{project.folder}/")):
            yield found[1]
        elif path.endswith(_MANIFESTS) and path.count("/") <= 2:
            declared = _DECLARED_NAME.findall(project.read(path) or b"")
            yield from (name.decode() for name in declared[:1])


def _find(folders: Collection[Path], patterns: Iterable[str]) -> set[Path]:
    return {
        folder / found
        for pattern in patterns
        for folder in folders
        for found in iglob(pattern, root_dir=folder)  # noqa: PTH207  (skips what it cannot read)
    }
