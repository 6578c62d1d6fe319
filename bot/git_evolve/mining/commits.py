"""Which commits are worth trying as tasks, and how each is worded."""

import re
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel

from git_evolve.llm.client import Model, Purpose, prompt, tagged
from git_evolve.llm.messages import Unusable
from git_evolve.project.file_roles import is_code, is_test
from git_evolve.records import FileChange, shorten
from git_evolve.store.git.repository import Repository

_MOST_FILES = 15
_REVERT = re.compile(r"(?i)revert\b")
_RELEASE = re.compile(
    r"(?i)(?:\w+(?:\(\w+\))?: )?(?:(?:prepare|start|bump)\b.{0,20})?(?:release|version|v)?"
    r"\W*v?\d+\.\d+\S*(?: \(#\d+\))?$|(?:chore\()?release\)?:"
)
_NOT_THE_TASK = re.compile(
    r"(?im)^(?:Merge (?:pull request|branch|remote)\b|[\w-]+-by:|-{5,}|# Conflicts:|#\t).*\n?"
)
_NAME = re.compile(r"[A-Za-z_]\w{2,}")
_NAME_IN_CODE = re.compile(
    r"\b(?=\w*_|\w+[a-z][A-Z]|\w+ ?[(=]|\w+: )[A-Za-z_]\w{2,}|(?<=class )\w+"
)
"""Unlike most words of a comment, it is compound, or is called, assigned or declared."""
_LONGEST_MESSAGE, _LONGEST_DIFF, _MOST_NAMES = 4000, 40_000, 20


class _Report(BaseModel):
    report: str


@dataclass(frozen=True)
class Commit:
    """One commit of the current branch. A merge stands for all that it brings in."""

    repo: Repository
    id: str

    @property
    def subject(self) -> str:
        return self.repo.objects.message_of(self.id).partition("\n")[0]

    @property
    def start(self) -> str:
        return self.repo.objects.parents_of(self.id)[0]

    @property
    def objection(self) -> str:
        """Why it makes no task, as far as that shows without running anything."""
        objects = self.repo.objects
        if not objects.parents_of(self.id) or not objects.exists(self.start):
            return "no_parent"
        paths = objects.differences(self.start, self.id)
        objections = {
            "revert_or_release": _REVERT.match(self.subject) or _RELEASE.match(self.subject),
            "no_tests": not any(map(is_test, paths)),
            "no_code": not any(map(is_code, paths)),
            "too_large": len(paths) > _MOST_FILES,
        }
        return next((name for name, applies in objections.items() if applies), "")

    @property
    def added_code(self) -> str:
        return _added([change for change in self._changes if is_code(change.path)])

    def as_asked(self) -> str:
        """Returns a task's prompt that is made of the commit's message."""
        return self._with_names(f"Make this change to the repository.\n\n{self._message}")

    async def as_reported(self, model: Model) -> str | None:
        """Returns a prompt that gives only what a user would notice, if the model can write one."""
        diff = shorten("".join(change.patch for change in self._changes), _LONGEST_DIFF)
        question = f"{tagged('message', self._message)}\n\n{tagged('diff', diff)}"
        answer = await model.ask_for(_Report, Purpose("analyst"), prompt("task_writer"), question)
        if isinstance(answer, Unusable) or not answer.report.strip():
            return None
        return self._with_names(f"Resolve this issue.\n\n{answer.report.strip()}")

    @cached_property
    def _changes(self) -> list[FileChange]:
        return self.repo.objects.changes(self.start, self.id)

    @cached_property
    def _message(self) -> str:
        listed = self.repo.git("rev-list", "--topo-order", f"{self.start}..{self.id}").split()
        messages = (self.repo.objects.message_of(commit) for commit in listed)
        texts = dict.fromkeys(_NOT_THE_TASK.sub("", message).strip() for message in messages)
        return shorten("\n\n".join(filter(None, texts)), _LONGEST_MESSAGE) or self.subject

    def _with_names(self, asked: str) -> str:
        """Adds the names that the commit brings in and its tests use, which nobody could guess."""
        tests = _added([change for change in self._changes if is_test(change.path)])
        names = set(_NAME_IN_CODE.findall(self.added_code)) & set(_NAME.findall(tests))
        if names := names - set(_NAME.findall(asked)):
            search = ("grep", "-ohwIE", "--no-color", "--no-line-number", "--no-column", "-f", "-")
            pattern = "|".join(names).encode()
            names -= set(
                self.repo.git(*search, self.start, stdin=pattern, allowed_status=1).split()
            )
        listed = ", ".join(sorted(names)[:_MOST_NAMES])
        return f"{asked}\n\nThe tests expect these new names: {listed}" if names else asked


def _added(changes: list[FileChange]) -> str:
    return "\n".join(text for change in changes for _, text in change.added)
