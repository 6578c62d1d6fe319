"""`brief` opens a draft for a person or their coding agent, and `submit` hands it in.

An open draft is a round in the journal, and a folder in the user's checkout that git ignores.
It is there because that is where a coding agent may write.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from git_evolve import events
from git_evolve.commands.common.invocation import open_run
from git_evolve.commands.common.loading import load_project
from git_evolve.commands.run import start
from git_evolve.concurrency import run_async
from git_evolve.engine.core import Engine, NothingFailsError
from git_evolve.engine.drafting import Drafter
from git_evolve.errors import BudgetSpentError, ConfigError, GitError
from git_evolve.methods.mixes.submissions import SubmittedSearch
from git_evolve.progress import Progress
from git_evolve.project.drafts import DraftFolder, declared_edits
from git_evolve.proposers.choice import require_mixes
from git_evolve.proposers.declaration import DeclaredEdit
from git_evolve.records import COMPONENTS, Edit
from git_evolve.store.git.repository import Repository
from git_evolve.store.locks import locked, write_whole
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.history import as_number
from git_evolve.store.state.run_log import run_lock
from git_evolve.store.state.run_state import DISCARDED, RunState

DRAFTS = ".git-evolve"


class _Shown(BaseModel):
    id: str


class _SavedBrief(BaseModel):
    """What `submit` reads back from a draft's `brief.json`."""

    harness_files: list[str]
    failures: list[_Shown]
    successes: list[_Shown]


def brief(repo: Repository, name: str, progress: Progress) -> tuple[RunState, dict[str, Any]]:
    with _open_desk(repo, name, progress, needs_external=True) as desk:
        return desk.engine.state, desk.open_draft()


def submit(
    repo: Repository, name: str, given: str, hypothesis: str, component: str, progress: Progress
) -> tuple[RunState, Candidate]:
    """`given` is a draft's id or a branch. The candidate has `findings` if it was refused."""
    with _open_desk(repo, name, progress, needs_external=False) as desk:
        components = [*dict.fromkeys([*COMPONENTS, *desk.engine.project.config.components])]
        if component and component not in components:
            raise ConfigError(
                f"'{component}' is no component. Choose from: {', '.join(components)}."
            )
        if (number := as_number(given)) is None:
            return desk.engine.state, desk.submit_branch(given, hypothesis, component)
        return desk.engine.state, desk.submit_draft(number, hypothesis, component)


@dataclass
class _Desk:
    """A run that is open for handing drafts out and taking them in."""

    engine: Engine
    drafter: Drafter
    search: SubmittedSearch

    def open_draft(self) -> dict[str, Any]:
        others, made = self._open_drafts(), run_async(self.search.open_draft())
        home = self._home / str(made.candidate)
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(self.drafter.archive.prepare(made).root, home / "evidence")
        # With `*`, tools that heed it would not search a draft even when asked to.
        (self.engine.project.repo.root / DRAFTS / ".gitignore").write_text("/*\n")
        folder = self._folder(made.candidate, made.parent)
        folder.fill(made.parent)
        facts = {
            "id": str(made.candidate),
            "folder": str(folder.root),
            "evidence": str(home / "evidence"),
            "harness_files": folder.files(),
            "other_drafts": others,
            **made.as_json(),
        }
        write_whole(home / "brief.json", json.dumps(facts, indent=1).encode())
        return facts

    def submit_draft(self, number: int, hypothesis: str, component: str) -> Candidate:
        state, home = self.engine.state, self._home / str(number)
        if (known := state.slots.get(number)) and known.verdict:
            if home.exists():
                self.engine.progress.warn(f"It was submitted before, so {home} is not read.")
            return known
        opened = next((each for each in state.rounds if number in each.candidates), None)
        if opened is None or str(number) not in self._open_drafts():
            listed = ", ".join(self._open_drafts()) or "none"
            raise ConfigError(
                f"There is no draft {number} in {self._home}. Open drafts: {listed}. "
                f"`git evolve brief{state.flags}` opens one."
            )
        saved, folder = _read_brief(home / "brief.json"), self._folder(number, opened.parent)
        # A file that the config has added to the harness since then was not deleted by the draft.
        lacking = self.engine.project.harness_files(opened.parent).keys() - saved.harness_files
        for path in lacking.difference(folder.files()):
            folder.restore(path)
        tree = folder.tree()
        if not (paths := self.engine.project.repo.objects.differences(opened.parent, tree)):
            raise ConfigError(f"The draft changes nothing. Edit the files in {folder.root}.")
        edit = _declared(hypothesis, component, sorted(paths))
        shown = {each.id for each in (*saved.failures, *saved.successes)} & state.searched
        candidate = run_async(self.drafter.submit(opened, tree, edit, shown))
        if candidate.verdict:
            shutil.rmtree(home, ignore_errors=True)
        return candidate

    def submit_branch(self, branch: str, hypothesis: str, component: str) -> Candidate:
        """What it changes in the harness becomes one candidate, on the evolution branch's tip."""
        project, state = self.engine.project, self.engine.state
        objects, commit = project.repo.objects, project.repo.resolve(branch)
        fork = project.repo.merge_base(state.incumbent, commit)
        change = project.harness_change(fork, commit)
        if (tree := objects.carry(fork, change, state.incumbent)) is None:
            raise ConfigError(f"{branch} conflicts with {state.branch}. Rebase it on that branch.")
        if not (paths := sorted(objects.differences(state.incumbent, tree))):
            raise ConfigError(f"{branch} changes nothing in the harness of {state.branch}.")
        if outside := sorted(objects.differences(change, commit)):
            self.engine.progress.warn(f"Left out, as not in the harness: {', '.join(outside)}.")
        for known in (candidate for candidate in state.candidates if candidate.is_pending):
            if objects.carry(known.parent, str(known.commit), state.incumbent) == tree:
                return known
        own = declared_edits(project, fork, commit, paths)
        edit = _declared(
            hypothesis or " ".join(each.hypothesis for each in own),
            component or next((each.component for each in own), ""),
            paths,
        )
        opened = run_async(self.search.open_unaimed())
        return run_async(self.drafter.submit(opened, tree, edit, (), may_repair=False))

    @property
    def _home(self) -> Path:
        """A run that starts afresh numbers its drafts anew, so it has a folder of its own."""
        state = self.engine.state
        life = f"{DISCARDED}{len(state.discarded) + 1}" if state.discarded else ""
        return self.engine.project.repo.root / DRAFTS / f"{state.name}{life}"

    def _folder(self, number: int, parent: str) -> DraftFolder:
        root = self._home / str(number) / "harness"
        return DraftFolder(self.engine.project, self.engine.evaluator.workspace, parent, root)

    def _open_drafts(self) -> list[str]:
        judged = {str(candidate.number) for candidate in self.engine.state.candidates}
        found = {file.parent.name for file in self._home.glob("*/brief.json")}
        return sorted(found - judged, key=lambda name: (len(name), name))


@contextmanager
def _open_desk(
    repo: Repository, name: str, progress: Progress, *, needs_external: bool
) -> Iterator[_Desk]:
    """Waits for any other `brief` or `submit`, but not for a `run`, which may take hours."""
    project = load_project(repo, repo.resolve("HEAD"), progress)
    if needs_external and not project.config.has_external_proposer:
        problem = "must be `external` for `brief`. Write `proposer: external`, and commit."
        raise project.document.error(("proposer",), problem)
    with ExitStack() as stack:
        stack.enter_context(locked(repo.local / "submissions.lock"))
        try:
            with run_lock(repo, name):
                pass
        except GitError:
            raise GitError(
                f"The run '{name}' is busy with another command, such as `git evolve run`. Your "
                "drafts are kept. Give this command again when that one has stopped."
            ) from None
        context = stack.enter_context(open_run(project, name, progress))
        require_mixes(project, context.policy)
        # Asking for a brief is like `--rounds 1`: if every task passes, it may be for a saving.
        engine, drafter, _ = start(context, None, rounds=1)
        try:
            yield _Desk(engine, drafter, SubmittedSearch(context.method, engine, drafter))
        except NothingFailsError:
            raise ConfigError(f"No draft: {events.Stopped.ALL_PASS}. Add harder ones.") from None
        except BudgetSpentError as spent:
            raise ConfigError(
                f"No further draft: {spent}. `git evolve run{engine.state.flags}` judges those "
                f"that were submitted. For more, raise `budget` in {repo.config_file.path}."
            ) from None
        if not engine.state.stopped:
            engine.record(events.Stopped("it goes on with the next `git evolve run`"))


def _read_brief(file: Path) -> _SavedBrief:
    try:
        return _SavedBrief.model_validate_json(file.read_bytes())
    except ValidationError:
        raise ConfigError(f"{file} was changed. Open a new draft, and copy your edits.") from None


def _declared(hypothesis: str, component: str, paths: list[str]) -> Edit:
    try:
        return DeclaredEdit(hypothesis=hypothesis, component=component, files=paths).as_edit()
    except ValidationError:
        raise ConfigError(
            "Give --hypothesis, with why the edit should help, and --component, such as prompt."
        ) from None
