"""Proving that the candidate's files are what runs, and not a copy that is installed elsewhere."""

from collections.abc import Collection
from dataclasses import dataclass

from git_evolve.config.paths import CODE
from git_evolve.errors import ConfigError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.file_check import FIX
from git_evolve.evals.harness import MeasuredHarness, open_harness
from git_evolve.records import Task, Trial, as_text
from git_evolve.store.git.objects import Entry

_MARK = "git_evolve_canary"
_LINK = 0o120000


@dataclass
class FilesInUse:
    """Checks that the runner uses the harness files under test, and not another copy.

    Sees which files a rollout reads. Where that cannot be seen, it breaks them and looks.
    """

    evaluator: Evaluator
    measured: MeasuredHarness

    def __post_init__(self) -> None:
        project, launch = self.evaluator.project, self.measured.services[0].launch
        self._files = project.harness_files(project.commit)
        self._reads = launch.reads

    async def check(self, task: Task, trial: Trial, *, is_deterministic: bool) -> list[str]:
        """Call after a rollout of `task`. Returns warnings, or raises if no file had an effect."""
        read = self._reads.read & self._files.keys() if self._reads else set()
        code = {name for name in self._files if name.endswith(CODE)}
        if code & read or (code and await self._matters(code, task, trial, is_deterministic)):
            return []
        rest = self._files.keys() - code
        if not read and not (rest and await self._matters(rest, task, trial, is_deterministic)):
            if not (trial.score or trial.tokens):
                return [
                    f"Task '{task.id}' scores 0 with the harness's files whole or broken, so it "
                    "cannot show that they are what runs. List first a task that the agent solves."
                ]
            raise ConfigError(
                f"The harness's files had no effect: task '{task.id}' ran as before with them "
                f"broken, so no candidate could score differently. {FIX}"
            )
        return [f"The harness's code, such as {min(code)}, had no effect. {FIX}"] if code else []

    async def _matters(
        self, names: Collection[str], task: Task, before: Trial, is_deterministic: bool
    ) -> bool:
        project = self.evaluator.project
        objects = project.repo.objects
        broken = {name: self._broken(name) for name in names}
        commit = objects.add_commit(objects.edit_tree(project.commit, broken), [], "A broken copy")
        async with open_harness(
            self.evaluator, commit, "a broken copy, which should fail"
        ) as measured:
            after = next(iter((await measured.measure([task], range(1))).all_trials), None)
            if after is None or _MARK in after.feedback + as_text(measured.details(after)):
                return True
        if is_deterministic:
            return after.outcome != before.outcome
        return bool(before.score and not after.score) or bool(before.tokens and not after.tokens)

    def _broken(self, name: str) -> Entry:
        """Code does not parse, since an import passes over a missing file. Others do not open."""
        objects = self.evaluator.project.repo.objects
        if name.endswith(CODE):
            return Entry(objects.add_blob(f"){_MARK}(\n".encode()).id, self._files[name].mode)
        return Entry(objects.add_blob(name.rpartition("/")[2].encode()).id, _LINK)
