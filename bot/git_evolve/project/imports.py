"""The folders from which Python must import a checkout's code, ahead of any installed copy."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def import_folders(files: Collection[str], harness: Iterable[str], folder: str) -> list[str]:
    """Those that `pip install -e` would have put on the path for the harness, or for `folder`.

    A folder of loose scripts is not among them, since its `types.py` would hide Python's own.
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
