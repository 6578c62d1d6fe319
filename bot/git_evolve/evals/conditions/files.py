"""Facts about the repository's files outside the harness: those that a program depends on."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from git_evolve.config.location import configs_among
from git_evolve.config.paths import (
    CODE,
    PathSet,
    folders_above,
    is_project_note,
    named_paths,
    script_of,
)
from git_evolve.config.programs import Runner
from git_evolve.project.base import Project
from git_evolve.project.python_source import imported_files
from git_evolve.project.tool_files import what_runs
from git_evolve.records import digest

_LINK = 0o120000
_QUOTED_NAME = re.compile(rb"""["'`/]([^"'`/\n]+\.\w+)(?=["'`])""")
_ANY_SUFFIX = "*"


def fact_name(kind: str, path: str) -> str:
    """Names a fact. The path is URL-quoted, since JSON cannot hold one that is not UTF-8."""
    return f"{kind} {quote(os.fsencode(path), safe='/*')}"


class RepositoryFiles:
    """Names the facts that follow from what a program has opened, and hashes each of them.

    | Fact | Changes when |
    |---|---|
    | `file PATH` | That file is edited or deleted |
    | `named PATH` | A file appears that the code at PATH names, and may have looked for |
    | `listed FOLDER/*.txt` | A file appears or goes that a search of this folder would find |
    | `all files` | Any file changes that a program might load |
    | `shown files` | The same, but for those under `sandbox.hide` |
    """

    def __init__(self, project: Project, runner: Runner) -> None:
        self._project, self._files = project, project.files
        grader = project.config.grader
        commands = [what_runs(runner), runner.setup]
        commands += [grader.command, grader.setup] if grader else []
        self._started = {
            path
            for command in filter(None, commands)
            for path in named_paths(command, self._files, project.folder)
        }
        self._named_by = cache(self._find_named)

    def hash_of(self, fact: str) -> str:
        kind, _, path = unquote(fact, errors="surrogateescape").partition(" ")
        match kind:
            case "file":
                return digest(self._files.get(path))
            case "named":
                return digest(sorted(filter(self._may_be_input, self._named_by(path))))
            case "listed":
                return digest(self._listing(path))
        sandbox = self._project.config.sandbox
        hidden = PathSet(sandbox.hide if sandbox and kind == "shown" else [])
        paths = (path for path in self._files if self._may_be_input(path) and path not in hidden)
        return digest({path: self._files[path] for path in paths})

    def facts_from(self, opened: Collection[str], *, is_grader: bool) -> set[str]:
        """Names the facts for these opened files and folders. For a grader, harness files count."""
        project = self._project
        read = {path for path in opened if path in self._files}
        own = {path for path in read if is_grader or path not in project.harness}
        own.discard(project.repo.config_file.path)
        return {
            *(fact_name("file", path) for path in own | self._links),
            *(fact_name("named", path) for path in own if path.endswith(CODE)),
            *(fact_name("listed", search) for search in self._searches(read, set(opened) - read)),
        }

    def likely_loaded(self) -> set[str]:
        """What the commands' scripts import or name, at any depth, without running them."""
        found = list(self._started & self._files.keys())
        for path in found:
            found += self._named_by(path).difference(found)
        return set(filter(self._may_be_input, found))

    def _may_be_input(self, path: str) -> bool:
        """False for a file that is hashed elsewhere, or that a runner is taken not to need."""
        return not (
            path in self._project.harness or path in self._bots_own_files or is_project_note(path)
        )

    @cached_property
    def _bots_own_files(self) -> set[str]:
        project = self._project
        configs = {config.path for config in configs_among(self._files)}
        configs |= {project.repo.config_file.path, *project.policy_files}
        proposer = project.config.proposer and project.config.proposer.command
        script = script_of(proposer, self._files, project.folder) if proposer else None
        return configs | project.task_files | ({script} - self._started if script else set())

    @cached_property
    def _links(self) -> set[str]:
        """The symbolic links. All count, since not every system shows one being followed."""
        links = (path for path, entry in self._files.items() if entry.mode == _LINK)
        return set(filter(self._may_be_input, links))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._files:
            found[posixpath.basename(path)].append(path)
        return found

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        """Each folder's files at any depth."""
        found = defaultdict(list)
        for path in self._files:
            for folder in folders_above(path):
                found[folder].append(path)
        return found

    def _find_named(self, path: str) -> set[str]:
        """The files that this code imports, or whose names it quotes."""
        folder = self._project.folder
        if not (path.endswith(CODE) and (source := self._project.read(path))):
            return set()
        names = {name.decode(errors="replace") for name in _QUOTED_NAME.findall(source)}
        home, spelled = folders_above(path)[0], self._project.repo.config_file.local
        named = {
            other
            for name in names
            for other in self._by_name.get(name, ())
            if home in folders_above(other) or os.fsencode(spelled(other)) in source
        }
        if path.endswith(".py"):
            named.update(imported_files([path], self._files, {path: source}.get, folder))
        return named - {path}

    def _searches(self, read: set[str], listed: set[str]) -> Iterator[str]:
        """Yields the globs that the program seems to have searched for.

        Python lists each folder that it imports from, so a listing alone shows no search. A file
        that was read from a listed folder, although no code names it, does show one.
        """
        asked_for = self._started.union(*map(self._named_by, read))
        with_code = {folders_above(path)[0] for path in read if path.endswith(CODE)}
        for path in read - asked_for:
            home, *above = folders_above(path)
            suffix = PurePosixPath(path).suffix
            if home not in listed or (suffix == ".py" and not self._is_plug_in(path, read)):
                continue
            for folder in (home, *(listed.intersection(above) - with_code - {"."})):
                yield f"{folder}/*{suffix}"
        in_use = {folder for path in read for folder in folders_above(path)}
        yield from (f"{folder}/*{_ANY_SUFFIX}" for folder in listed - in_use)

    def _is_plug_in(self, module: str, read: set[str]) -> bool:
        """Whether every module beside it was loaded too."""
        home = posixpath.dirname(module)
        nearby = self._by_folder[home or "."]
        beside = (p for p in nearby if p.endswith(".py") and posixpath.dirname(p) == home)
        return not module.endswith("__init__.py") and read.issuperset(beside)

    def _listing(self, search: str) -> list[str]:
        """The folder's files with this suffix, and its subfolders that hold such files."""
        folder, _, suffix = search.rpartition("/*")
        found = (
            path
            for path in self._by_folder.get(folder, ())
            if suffix in (_ANY_SUFFIX, PurePosixPath(path).suffix) and self._may_be_input(path)
        )
        if folder == ".":
            return sorted(path for path in found if "/" not in path)
        return sorted({path.removeprefix(f"{folder}/").partition("/")[0] for path in found})
