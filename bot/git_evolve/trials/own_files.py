"""Seeing from a command's first answers that the files under test are what runs.

An agent that is installed, or that is loaded from the user's checkout, would give every
candidate the same scores. Watching which files are opened costs no rollout.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from git_evolve.errors import ConfigError
from git_evolve.records import Trial, counted
from git_evolve.store.journal.results import Results
from git_evolve.store.journal.voids import Void
from git_evolve.trials.backends.reads import ReadWatch

CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh", ".go", ".rs", ".java")
FIX = (
    "The runner probably uses a copy that is installed, or that lies in your checkout. Load code "
    "and files by relative paths, and take absolute ones out of PYTHONPATH and `sys.path`; or "
    "install each checkout with `runner.setup`."
)
_ENOUGH_TASKS = 4


@dataclass
class OwnFiles:
    """Stops a command whose runner answers several tasks without opening any harness file."""

    warn: Callable[[str], None]
    is_settled: bool = False
    _read: set[str] = field(default_factory=set)
    _answers: list[tuple[str, Trial]] = field(default_factory=list)

    def see(self, watch: ReadWatch | None, key: str, trial: Trial) -> None:
        if self.is_settled:
            return
        if watch is None or watch.has_used_git or not watch.names:
            self.is_settled = not self.is_refuted
            return
        self._answers.append((key, trial))
        self._read |= watch.read
        if not self._read:
            return
        code = [name for name in watch.names if name.endswith(CODE)]
        self.is_settled = not code or any(name.endswith(CODE) for name in self._read)
        if not self.is_settled and self._has_seen_enough:
            self.is_settled = True
            self.warn(f"The harness's code, such as {code[0]}, has not been read so far. {FIX}")

    @property
    def is_refuted(self) -> bool:
        return not self.is_settled and not self._read and self._has_seen_enough

    @property
    def _has_seen_enough(self) -> bool:
        return len({trial.task for _, trial in self._answers}) >= _ENOUGH_TASKS

    def refuse(self, results: Results) -> NoReturn:
        """Their trials are of other files, so they must not be found again under these keys."""
        reason, times = "the runner opened no harness file", [t.at for _, t in self._answers]
        slots = tuple((key, trial.task, trial.number) for key, trial in self._answers)
        at = time.time_ns() // 1000
        results.void(Void(at, "wrong_files", reason, max(times), min(times), trials=slots))
        raise ConfigError(
            f"Stopped, because {reason} in {counted(len(slots), 'rollout')}, so no change to the "
            f"harness could score differently. Those rollouts are void.\n{FIX} If it needs those "
            "files for only a few tasks, set `runner.check_files: false`."
        )
