"""Where the system, a program's interpreters and their packages are, so that it may read them."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

_SYSTEM = (
    *("/bin", "/sbin", "/usr", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/proc", "/sys"),
    *("/nix", "/snap", "/home/linuxbrew", "/var/cache/fontconfig", "/etc/resolv.conf"),
    *("/System/Library", "/System/Cryptexes", "/Library", "/Applications", "/private/var/db"),
)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "shm", "nvidia*", "dri", "kfd")
_IN_HOME = (
    # Interpreters and packages that PATH does not lead to.
    *(".local/lib", "Library/Python", ".local/share/uv/python", ".local/share/uv/tools"),
    *(".conda/envs", ".conda/environments.txt", ".tool-versions", ".node_modules"),
    *(".rustup", ".cargo/registry", "go/pkg/mod", ".m2/repository"),
    # Downloads. Hugging Face keeps its token beside them, so its folder is not named whole.
    *(".cache/huggingface/hub", ".cache/torch", ".cache/whisper", ".cache/chroma", "nltk_data"),
    *(".cache/ms-playwright", "Library/Caches/ms-playwright", ".cache/puppeteer"),
)
_PATH_VARIABLES = re.compile(
    r"PYTHONPATH|NODE_PATH|LD_LIBRARY_PATH|PYENV_ROOT|JAVA_HOME|SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|"
    r"NODE_EXTRA_CA_CERTS|HF_HUB_CACHE|TORCH_HOME|NLTK_DATA|PLAYWRIGHT_BROWSERS_PATH"
)
_FROM_THE_ROOT = r"(?:~|\$\{?HOME\}?|(?=/))"
_LONGEST_SCRIPT = 100_000
_PARTS_OF_A_PREFIX = ("lib", "lib64", "libexec", "include")
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
LOCAL_ENVIRONMENTS = (".venv", "venv", "node_modules")
"""The folders in which a project keeps its installed packages."""


def devices() -> list[Path]:
    """Returns the devices that any program may write to."""
    return [path for pattern in _DEVICES for path in Path("/dev").glob(pattern)]


def programs_named_in(script: str) -> list[str]:
    """Finds the programs that a script names by absolute path, as in `#!` or after `exec`."""
    quoted = re.findall(rf"""['"]({_FROM_THE_ROOT}[^'"\n]*/bin/[\w.-]+)['"]""", script)
    return quoted + re.findall(rf"""(?<![\w.])({_FROM_THE_ROOT}[^\s'"]*/bin/[\w.-]+)""", script)


def installed(env: Mapping[str, str], words: Iterable[str]) -> set[Path]:
    """Returns the paths needed to run a command with these words, or any program on its PATH."""
    found = {*map(Path, _SYSTEM), *(Path.home() / path for path in _IN_HOME)}
    for name in filter(_PATH_VARIABLES.fullmatch, env):
        found.update(_absolute(env[name]))
    for name, below in (("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")):
        found.update(path / below for path in _absolute(env.get(name, "")))
    prefixes = _absolute(env.get("VIRTUAL_ENV", "")) + _absolute(env.get("CONDA_PREFIX", ""))
    waiting = {*_absolute(env.get("PATH", "")), *(prefix / "bin" for prefix in prefixes)}
    for program in _programs(words, env.get("PATH", "")):
        waiting |= _folders_of(program)
        found.add(program)
    seen: set[Path] = set()
    while waiting := waiting - seen:
        seen.add(folder := waiting.pop())
        found.update(_installation(folder))
        waiting.update(_linked_folders(folder))
    return found


def editable_sources(prefix: Path) -> Iterator[Path]:
    """The folders from which the editable installs of a Python environment are imported."""
    lib = prefix if prefix.name == "lib" else prefix / "lib"
    for file in lib.glob("python*/site-packages/*.pth"):
        yield from (Path(line) for line in _text(file).splitlines() if line.startswith("/"))
    for file in lib.glob("python*/site-packages/__editable__*finder.py"):
        mapping = next(
            (line for line in _text(file).splitlines() if line.startswith("MAPPING")), ""
        )
        yield from (Path(package).parent for package in re.findall(r"'(/[^']*)'", mapping))


def _programs(words: Iterable[str], search_path: str) -> set[Path]:
    """The files that these words name, and the programs that those start in turn."""

    def files(names: Iterable[str]) -> set[Path]:
        whole = (os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", name)) for name in names)  # noqa: PTH111
        found = (name if "/" in name else shutil.which(name, path=search_path) for name in whole)
        return {Path(name) for name in found if name and name[0] == "/" and os.path.isfile(name)}  # noqa: PTH113

    named = files([*words, sys.executable])
    scripts = (path for path in named if path.stat().st_size < _LONGEST_SCRIPT)
    return named.union(*(files(programs_named_in(_text(path))) for path in scripts))


def _installation(folder: Path) -> Iterator[Path]:
    """Yields a folder of programs, and the libraries and packages installed with them."""
    prefix = folder.parent
    yield folder
    if packages := [each for each in folder.parents if each.name == "node_modules"]:
        yield packages[-1]
    elif folder.name == "shims" or any((prefix / m).exists() for m in _MARKS_OF_AN_ENVIRONMENT):
        yield prefix
    elif folder.name == "bin":  # its prefix may be the home folder, or ~/.local
        yield from (prefix / part for part in _PARTS_OF_A_PREFIX)


def _linked_folders(folder: Path) -> Iterator[Path]:
    """The other folders of programs that those in this one lead to."""
    if base := re.search(r"^home *= *(/.*)", _text(folder.parent / "pyvenv.cfg"), re.MULTILINE):
        yield Path(base[1])
    with suppress(OSError):
        yield from _link_targets(folder, folder.stat().st_mtime_ns)


@cache
def _link_targets(folder: Path, modified_ns: int) -> set[Path]:
    """Follows a folder's links. It is cached until that changes, since /usr/bin has hundreds."""
    with os.scandir(folder) as entries:
        links = {Path(e.path): os.readlink(e.path) for e in entries if e.is_symlink()}  # noqa: PTH115
    leaving = (link for link, to in links.items() if "/" in to and not to.startswith("/etc/"))
    return {found for link in leaving for found in _folders_of(link)}


def _folders_of(program: Path) -> set[Path]:
    """Returns the `bin` folders of a program and of its link's target. No other folder counts."""
    places = {program.parent, Path(os.path.realpath(program)).parent}
    return {p for p in places if p.name in ("bin", "condabin") or "node_modules" in p.parts}


def _absolute(paths: str) -> list[Path]:
    return [Path(path) for path in paths.split(os.pathsep) if path.startswith("/")]


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""
