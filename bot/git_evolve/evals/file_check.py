"""Checking, on a command's first rollouts, that the runner loads the harness's files.

An agent that is installed, or that is loaded from the user's checkout, would give every
candidate the same scores. Watching which files are opened costs no rollout.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from git_evolve.config.paths import CODE, as_shell
from git_evolve.config.programs import Runner
from git_evolve.errors import ConfigError
from git_evolve.evals.backends.environment import named_environment
from git_evolve.evals.backends.reads import ReadWatch
from git_evolve.project.base import Project
from git_evolve.records import Trial, counted
from git_evolve.store.journal.results import Results, Void

FIX = (
    "The runner probably uses a copy that is installed, or that lies in your checkout. Load code "
    "and files by relative paths, and take absolute ones out of PYTHONPATH and `sys.path`; or "
    "install each checkout with `runner.setup`."
)
_ENOUGH_TASKS = 4


@dataclass
class HarnessFileCheck:
    """Stops a command whose runner answers several tasks without opening any harness file."""

    project: Project
    runner: Runner
    warn: Callable[[str], None]
    has_failed: bool = False
    _since: int = field(default_factory=lambda: int(time.time()))
    _read: set[str] = field(default_factory=set)
    _answers: list[tuple[str, Trial]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._is_settled = not self.runner.check_files

    def see(self, watch: ReadWatch | None, key: str, trial: Trial) -> None:
        """Records one more answer, and sets `has_failed` if the command should stop."""
        if self._is_settled:
            return
        self._answers.append((key, trial))
        if self.has_failed:
            return
        names = [name for name in watch.files if name in self.project.harness] if watch else []
        if watch is None or watch.has_used_git or not names:
            self._is_settled = True
            return
        self._read |= watch.read.intersection(names)
        code = [name for name in names if name.endswith(CODE)]
        self._is_settled = any(name.endswith(CODE) or not code for name in self._read)
        if self._is_settled or len({seen.task for _, seen in self._answers}) < _ENOUGH_TASKS:
            return
        # Text may rightly lie unread for a few tasks, so that alone stops nothing.
        self.has_failed = not self._read and (bool(code) or self._names_the_checkout())
        self._is_settled = not self.has_failed
        if self._is_settled:
            unread = (code or names)[0]
            self.warn(f"The runner has not opened {unread}, or any file like it, so far. {FIX}")

    def _names_the_checkout(self) -> bool:
        repo, root = self.project.repo, str(self.project.repo.root)
        given = [as_shell(self.runner.command), *named_environment(self.runner.env).values()]
        in_files = repo.files_with(self.project.commit, [root], but=[repo.config_file.path])
        return bool(in_files) or any(root in text for text in given)

    def refuse(self, results: Results) -> NoReturn:
        """Voids the trials so far, since they measured other files, and stops the command."""
        reason, at = "the runner opened no harness file", time.time_ns() // 1000
        until = max(at // 10**6, *(trial.at for _, trial in self._answers))
        keys = tuple(sorted({key for key, _ in self._answers}))
        results.void(Void(at, "wrong_files", reason, until, self._since, keys=keys))
        raise ConfigError(
            f"Stopped, because {reason} in {counted(len(self._answers), 'rollout')}, so no change "
            f"to the harness could score differently. Those rollouts are void.\n{FIX} If it needs "
            "those files for only a few tasks, set `runner.check_files: false`."
        )
