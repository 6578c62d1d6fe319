"""What a confined program may read and write, from the config's rules to paths on one machine."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from git_evolve.config.fields import Command
from git_evolve.config.location import rooted
from git_evolve.config.paths import named_paths, words_of
from git_evolve.config.programs import Runner
from git_evolve.config.schema import Sandbox
from git_evolve.evals.backends.confined import kernel
from git_evolve.evals.backends.confined.installed import (
    LOCAL_ENVIRONMENTS,
    devices,
    editable_sources,
    installed,
    programs_named_in,
)
from git_evolve.evals.backends.confined.kernel import SWITCH, is_switched_off
from git_evolve.evals.backends.environment import child_environment, given_values
from git_evolve.evals.backends.visible_files import hidden_files
from git_evolve.project.base import Project

_FRESH_IN_HOME = {
    *(".cache", ".local", "Library", ".npm", ".npmrc", ".conda", ".gitconfig", ".docker"),
    *(".promptfoo", ".claude", ".claude.json", ".codex", ".ipython", ".matplotlib", ".keras"),
    *(".config/git", ".config/matplotlib", ".config/mini-swe-agent", ".nv", ".triton"),
}
"""Tools keep their state here, or fail if they cannot read it. They start with none."""
_PACKAGE_CACHES = {"PIP_CACHE_DIR": "pip", "UV_CACHE_DIR": "uv", "npm_config_cache": "npm"}

_REFUSED = re.compile(r"(?i)permission denied|operation not permitted|\bE(?:ACCES|PERM)\b")
_MISSING = re.compile(r"(?i)no such file|not exist|not found|FileNotFound|cannot open|\bENOENT\b")
_DOCKER = re.compile(
    r"(?i)connect to (?:the )?docker|docker daemon is not running|while fetching server API"
)
_PATH = re.compile(r"""['"`]([^'"`\n]*[/.][^'"`\n]*)['"`]|(?<![\w.'"`])([\w.-]*/[^\s:,'"`)]+)""")
_LONGEST_LINE = 2000


@dataclass(frozen=True)
class Rules:
    """What a program may access, according to the config. The rules are valid on any machine."""

    read: tuple[str, ...]
    write: tuple[str, ...]
    """Both `read` and `write` hold absolute paths, or paths that start with `~`."""
    programs: tuple[str, ...]
    """The words of its commands, and the interpreters that the project holds or names."""
    packages: tuple[str, ...]
    """The folders in the user's checkout that hold only installed packages."""
    private: tuple[str, ...]
    """The user's checkout and its git folder."""
    git_folder: str
    """The git folder's path from the config's folder, for messages."""
    folder: str
    """Where in its checkout the program starts."""
    hidden: tuple[str, ...]
    """The committed files that are left out of that checkout."""
    key: str
    """Where in the config these rules are set."""


@dataclass(frozen=True)
class Confinement:
    """The paths that one program may read and write on one machine."""

    rules: Rules
    readable: set[Path]
    writable: set[Path]
    real_home: Path
    scratch: Path
    """The folder that holds the program's `HOME` and `TMPDIR`."""
    variables: Mapping[str, str]
    """The variables that point the program to its own folders."""
    given: Mapping[str, str]
    """The variables that the config sets, which take precedence over `variables`."""
    masked: Collection[Path] = ()
    """What it may not read, although it lies in a readable folder."""
    ports: Collection[int] = ()
    """If there are any, they are all of the network that it may use."""

    @cached_property
    def restrict(self) -> Callable[[], None]:
        return kernel.restriction(self.readable, self.writable, self.masked, self.ports)

    def can_read(self, path: Path) -> bool:
        return kernel.is_within(path, self.readable | self.writable)

    def explain_denials(self, said: str, *, is_here: bool = True) -> list[str]:
        """Explains each refusal in a program's output, the last first, with the line to add.

        Unless the program ran `is_here`, its machine's files cannot be looked at.
        """
        lines = (line[-_LONGEST_LINE:] for line in reversed(said.splitlines()))
        found = dict.fromkeys(next(self._denied(line, is_here), None) for line in lines)
        return [
            f"The sandbox does not let it {access} {path}. If it should, add this to evolve.yaml: "
            f"`{self.rules.key}: {{{access}: [{path}]}}`"
            for access, path in filter(None, found)
        ]

    def with_package_cache(self, folder: Path) -> "Confinement":
        """Adds a package cache for `setup`, so that each checkout need not download again.

        The runner cannot reach that cache, and gets copies of its files and no links to them.
        """
        caches = {name: str(folder / tool) for name, tool in _PACKAGE_CACHES.items()}
        variables = {**self.variables, **caches, "UV_LINK_MODE": "copy"}
        return replace(self, writable=self.writable | {folder}, variables=variables)

    def _denied(self, line: str, is_here: bool) -> Iterator[tuple[str, str]]:
        """Yields each refused access and path that this line of output may be about."""
        is_refused, is_missing = _REFUSED.search(line), _MISSING.search(line)
        words = map("".join, _PATH.findall(line)) if is_refused or is_missing else ()
        home = self.scratch / "home"
        for word in words:
            if is_missing:
                yield from (("read", file) for file in self._hidden_like(word))
            if not word.startswith("/") or word.startswith(("/proc/", "/sys/")):
                continue
            path = Path(word)
            if is_linked := path.is_relative_to(home):
                path = self.real_home / path.relative_to(home)
            exists = os.path.exists(path)  # noqa: PTH110  (never raises)
            if kernel.is_within(path, self.writable):
                continue
            if is_missing and exists and is_linked and not self.can_read(path):
                yield "read", self._from_home(path)
            elif is_refused and (exists or not is_here) and not self.can_read(path):
                yield "write" if path.is_socket() else "read", self._from_home(path)
            elif is_refused and os.access(target := path if exists else path.parent, os.W_OK):
                yield "write", self._from_home(target)
        if "not a git repository" in line and "/worktrees/git-evolve-" in line:
            yield "read", self.rules.git_folder
        if _DOCKER.search(line) and not any(path.is_socket() for path in self.writable):
            yield "write", str(kernel.docker_socket())

    def _hidden_like(self, word: str) -> list[str]:
        """The hidden files that this path may mean, as the config would name them."""
        named, start = f"/{os.path.normpath(word).removeprefix('../')}", f"/{self.rules.folder}"
        files = (os.path.relpath(f"/{path}", start) for path in self.rules.hidden)
        return [file for file in files if named.endswith(f"/{file}") or f"/{file}".endswith(named)]

    def _from_home(self, path: Path) -> str:
        """Spells a path from `~`, so that the suggested line also works on another machine."""
        is_in_home = self.real_home in path.parents
        return f"~/{path.relative_to(self.real_home)}" if is_in_home else str(path)


class BuiltInSandbox:
    """Confines each start of one program. Its interpreters are looked up only once."""

    def __init__(self, rules: Rules, named: Collection[str], workspace: Path) -> None:
        """`named` is the program's `env`, and `workspace` holds the folders of all candidates."""
        kernel.require_support()
        self._rules, self._home, self.given = rules, Path.home(), given_values(named)
        env = child_environment(named)
        needed = installed(env, rules.programs)
        self.editable = sorted({path for prefix in needed for path in editable_sources(prefix)})
        """The folders from which editable installs are imported."""
        needed |= {*self.editable, *map(Path, rules.packages)}
        closed = [Path(path).resolve() for path in (*rules.private, str(workspace))]
        allowed = _without(needed, closed, self._home.resolve())
        self._readable = {*allowed, *(Path(each).expanduser() for each in rules.read)}
        self._writable = {
            *_without(devices(), closed, self._home.resolve()),
            *(_created(Path(each).expanduser()) for each in rules.write),
        }
        self._caches = Path(env.get("XDG_CACHE_HOME") or self._home / ".cache")

    def confine(self, scratch: Path, own: Path, also_read: Collection[Path] = ()) -> Confinement:
        """The program may write to `own`, and keeps its home and temporary files in `scratch`."""
        home, temporary = scratch / "home", scratch / "tmp"
        if not any(scratch.glob("*")):  # never in a folder that edited code has written to
            (home / ".config").mkdir(parents=True)
            allowed = self._readable | self._writable
            _link(_usual_entries(self._home), self._home, home)
            _link(allowed, self._caches, home / ".cache")
            _link(allowed, self._home, home)
            temporary.mkdir()
        variables = {"TMPDIR": str(temporary)}
        if not kernel.is_within(self._home, self._writable):
            variables |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}
        readable, writable = self._readable | {*also_read}, self._writable | {own, scratch}
        return Confinement(
            self._rules, readable, writable, self._home, scratch, variables, self.given
        )


def _created(path: Path) -> Path:
    """Creates a missing path, since only what exists can be allowed. A suffix means a file."""
    if not os.path.lexists(path) and path.suffix != ".sock":
        with suppress(OSError):
            (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
            path.touch()
    return path


def _without(paths: Iterable[Path], closed: Collection[Path], home: Path) -> Iterator[Path]:
    """Yields these paths, without the `closed` folders or the whole of the home folder.

    The kernel only takes paths to allow, so one that holds a closed folder, as /usr holds
    /usr/src/app, gives way to its other parts.
    """
    for path in paths:
        real = Path(os.path.realpath(path))
        if real in (home, *closed) or not os.path.exists(real):  # noqa: PTH110  (never raises)
            continue
        if any(each.is_relative_to(real) for each in (home, *closed)):
            with suppress(OSError):
                parts = [part for part in real.iterdir() if not part.is_symlink()]
                yield from _without(parts, closed, home)
        elif not any(map(real.is_relative_to, closed)) or _holds_packages(real):
            yield path


def _holds_packages(path: Path) -> bool:
    """Whether a folder inside the user's checkout is an environment, or node's packages."""
    is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return is_environment or path.name == "node_modules"


def _usual_entries(home: Path) -> list[Path]:
    """Lists what a program's private home folder links to, whether or not it may be read.

    Following a link to what is not allowed fails with an error that names it. If the link were
    missing, a program that looks for its settings there would go on without them in silence.
    """
    entries = [*home.glob("*"), *home.glob(".config/*")]
    return [path for path in entries if path.relative_to(home).as_posix() not in _FRESH_IN_HOME]


def _link(paths: Iterable[Path], real: Path, own: Path) -> None:
    """Gives each of the paths that lie in `real` a link at the same place in `own`."""
    for target in sorted(path for path in paths if path.parts[: len(real.parts)] == real.parts):
        link = own / target.relative_to(real)
        if not any(above.is_symlink() for above in link.parents if own.parent in above.parents):
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(target)


def built_in(settings: Sandbox | None) -> Sandbox | None:
    """Returns the built-in sandbox's settings, or None for Docker or for no sandbox."""
    settings = settings or Sandbox()
    return None if is_switched_off() or settings.is_off or settings.is_docker else settings


def runner_rules(project: Project, settings: Sandbox, runner: Runner, command: Command) -> Rules:
    hidden = hidden_files(project, settings, runner)
    return _rules(project, settings, [command, runner.command, runner.setup], hidden)


def proposer_rules(project: Project, settings: Sandbox, command: Command) -> Rules:
    proposer = project.config.proposer
    return _rules(project, settings, [command, proposer.command if proposer else None])


def _rules(
    project: Project,
    settings: Sandbox,
    commands: Iterable[Command | None],
    hidden: Collection[str] = (),
) -> Rules:
    root, start = project.repo.root, project.repo.root / project.folder

    def on_disk(configured: list[str], variable: str) -> tuple[str, ...]:
        """Resolves the allowed paths, but for committed files, which its own checkout has."""
        paths = [*configured, *filter(None, os.environ.get(variable, "").split(os.pathsep))]
        own = (p for p in paths if rooted(project.folder, p) not in project.files)
        return tuple(p if p.startswith("~") else os.path.normpath(start / p) for p in own)

    given = [command for command in commands if command]
    named = [word for command in given for word in words_of(command)]
    for path in (
        p for command in given for p in named_paths(command, project.files, project.folder)
    ):
        if path in project.files and path not in project.harness:
            named += programs_named_in((project.read(path) or b"").decode(errors="replace"))
    packages = [folder / name for folder in (start, root) for name in LOCAL_ENVIRONMENTS]
    proposer = project.config.proposer
    return Rules(
        read=on_disk(settings.read, f"{SWITCH}_READ"),
        write=on_disk(settings.write, f"{SWITCH}_WRITE"),
        programs=(*named, *(str(folder / "bin/python") for folder in packages)),
        packages=tuple(map(str, packages)),
        private=(str(root), str(project.repo.local.parent)),
        git_folder=os.path.relpath(project.repo.local.parent, start),
        folder=project.folder,
        hidden=tuple(sorted(hidden)),
        key="proposer.sandbox" if proposer and settings is proposer.sandbox else "sandbox",
    )
