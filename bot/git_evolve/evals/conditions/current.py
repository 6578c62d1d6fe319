"""The conditions that trials run under now, and which stored trials ran under the same.

A condition is recorded as a fact: a name and a hash, for a file, the variables, the copied files
or the image. Trials are filed under a setup key, with the facts that they depend on. Those whose
facts no longer hold stay under their key, and apply again if the conditions return.
"""

import hashlib
import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count, product
from pathlib import Path
from urllib.parse import unquote

from git_evolve import redaction
from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Program, Runner
from git_evolve.errors import ConfigError
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.backends.choice import image_versions
from git_evolve.evals.backends.environment import (
    LARGEST_SETTINGS_FILE,
    dotenv_variables,
    find_copies,
    passed_on,
)
from git_evolve.evals.conditions.files import RepositoryFiles, fact_name
from git_evolve.evals.conditions.observed import ENDED, SEEN, ObservedConditions
from git_evolve.evals.listing import earlier_project
from git_evolve.progress import Progress, Silent
from git_evolve.project.base import Project
from git_evolve.project.setup_key import known_keys, released_keys, setup_key
from git_evolve.records import Task, digest
from git_evolve.store import upgrade
from git_evolve.store.journal.results import Conditions, Fact, Results, measurement_key, suffix_of

VARIABLES, COPIES, IMAGE = "variables", "copies", "image"
ALL_FILES, SHOWN_FILES = "all files", "shown files"
"""Facts for a program whose reads cannot be watched. A sandbox's runner sees only some files."""
WATCHED = "watched"
"""Says that the other facts name each file that the runner was seen to load."""
_MAX_NAMED = 3
_SHARE_OF_TIME = 0.05
"""The most time to spend on checking access times, which takes a system call for each file."""


class CurrentConditions:
    """Checks recorded facts against the project's commit and this machine's settings."""

    def __init__(self, project: Project, runner: Runner, progress: Progress) -> None:
        self.project, self.runner, self.progress = project, runner, progress
        self.files = RepositoryFiles(project, runner)
        self._settings = _Settings(project, runner)
        self._hashes = {WATCHED: ""}

    @cached_property
    def config_key(self) -> str:
        return setup_key(self.project, self.runner)

    @property
    def given(self) -> list[Fact]:
        """The facts that are known before anything runs."""
        return [self.fact(name) for name in (VARIABLES, COPIES, IMAGE)]

    def fact(self, name: str) -> Fact:
        if name not in self._hashes:
            self._hashes[name] = self._hash_now(name)
        return name, self._hashes[name]

    def changed(self, recorded: Collection[Fact]) -> list[str]:
        """Returns the names of the recorded facts that no longer hold."""
        lapsed = upgrade.UNTIL_WATCHED if self.fact(WATCHED) in recorded else None
        checked = (fact for fact in recorded if fact[0] != lapsed and not fact[0].startswith(SEEN))
        return sorted({f[0] for f in checked if f[0].startswith(ENDED) or self.fact(f[0]) != f})

    def observed(self, setup: str, results: Results, ledger: Ledger) -> ObservedConditions:
        """Only a trial brings facts beyond those that are given."""
        recorded = results.conditions(self.config_key).get(setup, ())
        has_trials = any(name not in (VARIABLES, COPIES, IMAGE) for name, _ in recorded)
        warn = self.progress.warn
        return ObservedConditions(self.config_key, setup, results, ledger, warn, has_trials)

    def likely_loaded_at(self, commit: str) -> list[Fact]:
        """Returns facts about the files that the scripts named at a commit with these settings."""
        project = earlier_project(self.project.repo, commit)
        if not project or setup_key(project, self.runner) != self.config_key:
            return []
        files = RepositoryFiles(project, self.runner)
        names = (fact_name("file", path) for path in files.likely_loaded())
        return [(name, files.hash_of(name)) for name in names]

    def require_same_copies(self) -> None:
        """Raises if a file under `copy` has changed, since each new checkout copies it again."""
        for name in (VARIABLES, COPIES):
            if self.fact(name) != (name, self._hash_now(name)):
                raise ConfigError(
                    "A file under `copy` has changed while this command ran, so further trials "
                    "would not compare with the earlier ones. Change it back to go on with those, "
                    "or repeat the command to measure anew."
                )

    def describe(self, name: str) -> str:
        """Describes a changed fact for the user."""
        kind, _, path = unquote(name).partition(" ")
        names = ", ".join(sorted({name for _, name, _ in self._settings.variables()}))
        return {
            VARIABLES: f"a variable (now set: {names or 'none'})",
            COPIES: "a file under `copy`",
            IMAGE: "the sandbox's image",
            ENDED.strip(): path,
            "file": path,
            "named": f"a file that {path} names",
            "listed": f"the list of {path}",
        }.get(kind, "a file that the runner may load")

    def _hash_now(self, name: str) -> str:
        if name == IMAGE:
            return digest(image_versions(self.project, self.progress))
        if name in (VARIABLES, COPIES):
            found = self._settings.variables() if name == VARIABLES else self._settings.copies()
            return _slow_hash(digest(found), self.config_key) if found else ""
        return self.files.hash_of(name)


class _Settings:
    """The variables and copied files as they are now, without their secrets.

    A copied `.env` counts as the variables that it sets, since CI often has those in its place.
    """

    def __init__(self, project: Project, runner: Runner) -> None:
        self._project, self._root = project, project.repo.root
        grader = project.config.grader
        self._programs: dict[str, Program] = {"runner": runner}
        if grader and not grader.rule:
            self._programs["grader"] = grader

    def variables(self) -> list[tuple[str, str, str]]:
        """Returns each variable as the program that gets it, its name and its value."""
        given = [
            (role, name, value)
            for role, program in self._programs.items()
            for variables in self._sources(program)
            for name, value in variables.items()
        ]
        if judge := self._project.config.judge:
            name = f"{judge.provider.upper()}_BASE_URL"
            given.append(("grader", name, judge.base_url or os.environ.get(name, "")))
        found = {(role, name, self._setting(name, value)) for role, name, value in given}
        return sorted(variable for variable in found if variable[2])

    def copies(self) -> list[tuple[str, str]]:
        """Each copied file's path, and a hash of its content."""
        paths = {path for program in self._programs.values() for path in self._copied(program)}
        found = (
            (path.as_posix(), self._content(path)) for path in paths if not _is_variables(path)
        )
        return sorted(copy for copy in found if copy[1])

    def _sources(self, program: Program) -> Iterator[dict[str, str]]:
        # Of the variables that every child gets, the others only describe the machine.
        yield passed_on(["TZ", *program.env])
        for path in filter(_is_variables, self._copied(program)):
            yield dotenv_variables(self._root / path)

    def _setting(self, name: str, value: str) -> str:
        """Returns a value without its secrets or the checkout's path, which differs by clone."""
        if redaction.is_secret_variable(name, value):
            return ""
        return redaction.redact_keys(value).replace(str(self._root), "<checkout>")

    def _copied(self, program: Program) -> Iterator[Path]:
        """Yields the files that `copy` brings into a checkout, but for Python's caches."""
        for named in find_copies(self._root, program.copied):
            top = self._root / named
            for file in top.rglob("*") if top.is_dir() else [top]:
                path = file.relative_to(self._root)
                is_left_out = not {".git", "__pycache__"}.isdisjoint(path.parts)
                if file.is_file() and not (is_left_out or path.as_posix() in self._project.files):
                    yield path

    def _content(self, path: Path) -> str:
        status = (self._root / path).stat()
        if status.st_size > LARGEST_SETTINGS_FILE:
            return _hash_of_data(self._root / path, status.st_ctime_ns)
        text = (self._root / path).read_bytes().decode("latin-1")
        is_one_word = len(text.split()) == 1 and not text.startswith(("{", "["))
        if is_one_word and redaction.is_secret_variable(path.stem, text.strip()):
            return ""
        return digest(redaction.redact_keys(text))


def _is_variables(file: Path) -> bool:
    """Whether it is a dotenv file, unlike `app.env.json` or the script `.envrc`."""
    is_named_so = file.suffix == ".env" or file.name.split(".")[:2] == ["", "env"]
    return is_named_so and file.suffix not in (".json", ".yaml", ".yml", ".toml")


@cache
def _hash_of_data(file: Path, changed_at: int) -> str:
    """Hashes a large file. `changed_at` makes the cache miss once the file has changed."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@cache
def _slow_hash(text: str, salt: str) -> str:
    """Returns a salted, slow and short hash, in case `text` holds an unrecognised secret."""
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=4).hex()


def setups_that_apply(project: Project, results: Results) -> list[str]:
    """The setup keys that fit the project's commit. It ignores what differs between machines."""
    current = CurrentConditions(project, project.config.runner, Silent())
    recorded, local = results.conditions(current.config_key), (VARIABLES, COPIES, IMAGE)
    return [
        key
        for key in known_keys(project, current.runner)
        if not current.changed([fact for fact in recorded.get(key, ()) if fact[0] not in local])
    ]


def key_in_use(
    current: CurrentConditions, results: Results, commits: Sequence[str], tasks: Sequence[Task]
) -> str:
    """Returns the setup key whose conditions hold now, and prefers one with trials of `tasks`.

    If none holds, it begins a new one. What it records waits in `results` for the next commit.
    """
    project, config, wanted = current.project, current.config_key, {task.key for task in tasks}

    def first_with_trials(keys: Sequence[str]) -> str | None:
        for commit, key in product(commits, keys):
            stored = results.trials(measurement_key(project.harness_at(commit), key))
            if any(task in wanted for task, _ in stored):
                return key
        return None

    recorded = results.conditions(config)
    former = released_keys(project, current.runner)
    if released := first_with_trials(upgrade.adoptable_keys(project.repo, former, recorded)):
        sources = current.fact, current.given, current.likely_loaded_at
        results.note(Conditions(config, released, upgrade.assumed_facts(project.repo, *sources)))
    changes = {key: current.changed(facts) for key, facts in sorted(recorded.items())}
    if valid := [key for key, changed in changes.items() if not changed]:
        return first_with_trials(valid) or valid[0]
    if stale := [changes[key] for key in changes if first_with_trials([key])]:
        named = ", ".join(map(current.describe, min(stale, key=len)[:_MAX_NAMED]))
        current.progress.say(f"The stored trials do not apply, since this has changed: {named}.")
    # Two clones that begin a key at the same time get the same one only if they can share it.
    start = (config, current.given, current.fact(ALL_FILES))
    keys = (digest(start, number) + suffix_of(config) for number in count())
    key = next(key for key in keys if key not in recorded)
    results.note(Conditions(config, key, tuple(current.given)))
    return key


@dataclass
class LoadRecorder:
    """Turns what one harness's runner and grader have opened into facts about their setup key."""

    current: CurrentConditions
    setup: str
    results: Results
    launches: list[Launch]
    observed: ObservedConditions
    _seen: dict[str, int] = field(default_factory=dict)
    _next_check: float = 0

    def new_facts(self) -> Conditions | None:
        """Returns the facts that are not recorded yet, to save with the trial that just ended."""
        if (start := time.monotonic()) < self._next_check:
            return None
        found = self._unrecorded()
        self._next_check = start + (time.monotonic() - start) / _SHARE_OF_TIME
        return found

    def finish(self) -> None:
        """Records the last facts before the checkouts are removed, unless no trial has ended."""
        if self._seen and (found := self._unrecorded()):
            self.results.note(found)

    def _unrecorded(self) -> Conditions | None:
        config = self.current.config_key
        names = {name for launch in self.launches for name in self._facts_of(launch)}
        new = set(map(self.current.fact, names)) | self.observed.facts
        new -= self.results.conditions(config).get(self.setup, set())
        return Conditions(config, self.setup, tuple(sorted(new))) if new else None

    def _facts_of(self, launch: Launch) -> Iterable[str]:
        watch, grader = launch.reads, self.current.project.config.grader
        if grader and grader.tests:  # the files are those of the task's own commit
            return []
        if watch is None or watch.has_used_git:
            return [SHOWN_FILES if launch.role == "runner" else ALL_FILES]
        if len(opened := watch.read) == self._seen.get(launch.role):
            return []
        self._seen[launch.role] = len(opened)
        return [WATCHED, *self.current.files.facts_from(opened, is_grader=launch.role == "grader")]
