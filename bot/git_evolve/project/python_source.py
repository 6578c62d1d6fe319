"""Reading the user's Python without running it."""

import ast
import posixpath
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from git_evolve.config.location import rooted

Function = ast.FunctionDef | ast.AsyncFunctionDef
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def parse(source: str | bytes) -> ast.Module:
    """Parses Python. Raises ValueError if it is not valid for this interpreter."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(str(error)) from None


def parse_or_empty(source: str | bytes | None) -> ast.Module:
    with suppress(ValueError):
        return parse(source or "")
    return ast.Module([], [])


def last_name(node: ast.AST) -> str:
    """`Agent` for `Agent`, `pydantic_ai.Agent` and `Agent[None, str]`."""
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def module_file(module: str, files: Collection[str], roots: Iterable[str]) -> str | None:
    stems = (rooted(root, module.replace(".", "/")) for root in roots)
    paths = (stem + end for stem in stems for end in (".py", "/__init__.py"))
    return next((path for path in paths if path in files), None)


def imported_files(
    paths: Iterable[str], files: Collection[str], read: Callable[[str], bytes | None], folder: str
) -> list[str]:
    """Returns `paths` and the repository's modules that they import, directly or not."""
    found = list(dict.fromkeys(paths))
    for path in found:
        for module, roots in _imports(path, parse_or_empty(read(path)), folder):
            if (file := module_file(module, files, roots)) and file not in found:
                found.append(file)
    return found


def _imports(path: str, tree: ast.Module, folder: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each imported module, with the folders in which it may lie."""
    home = posixpath.dirname(path)
    usual = [home, folder, rooted(folder, "src")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, usual) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            roots = [rooted(home, "../" * (node.level - 1))] if node.level else usual
            inside = (f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names)
            yield from ((module, roots) for module in (node.module, *inside) if module)


def import_folders(files: Collection[str], harness: Iterable[str], folder: str) -> list[str]:
    """Returns the folders from which Python must import the checkout's code, not an installed copy.

    They are those that `pip install -e` would put on the path, for the harness or for `folder`. A
    folder of loose scripts is left out, since its `types.py` would hide Python's own.
    """

    def has(place: PurePosixPath, *names: str) -> bool:
        return any((place / name).as_posix() in files for name in names)

    sources = {p for path in files if path.endswith(".py") for p in PurePosixPath(path).parents}
    places = {PurePosixPath(folder), *(p for path in harness for p in PurePosixPath(path).parents)}
    found = set()
    for place in places & sources:
        if has(place, "__init__.py"):
            packages = (each for each in (place, *place.parents) if has(each, "__init__.py"))
            found.add(min(packages, key=lambda each: len(each.parts)).parent)
        elif place / "src" in sources and not has(place / "src", "__init__.py"):
            found.add(place / "src")
        elif has(place, *_PROJECT_FILES):
            found.add(place)
    return [place.as_posix() for place in sorted(found, key=lambda p: (-len(p.parts), p))]
