"""`gc` expires traces and branches, and `discard` sets a run aside. The records of both stay."""

import time

from git_evolve import events
from git_evolve.commands.common.loading import load_project
from git_evolve.errors import OutageError
from git_evolve.evals.gateway.replies import Replies
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.redaction import redact_secrets
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal.results import expire_traces
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Stage
from git_evolve.store.state.run_log import RunLog, commit_leftovers, read_logs
from git_evolve.store.state.run_state import RunState
from git_evolve.store.upgrade import Ownership


def collect(repo: Repository, days: float | None, progress: Progress) -> dict[str, float]:
    project = load_project(repo, repo.resolve("HEAD"))
    days = project.config.retention.days if days is None else days
    commit_leftovers(repo)  # they hold traces too
    for kind in ("runs", "reviews"):
        for folder in (repo.local / kind).glob("*/"):
            if repo.config_file.owns(folder.name):
                SavedReplies.of(folder).expire(days)
    Replies.of(repo).expire(days)
    return {
        "days": days,
        "traces": expire_traces(repo, days, Ownership(repo).owns),
        "branches": _delete_branches(repo, time.time() - days * 86_400),
        "containers": _remove_containers(project, progress),
    }


def _delete_branches(repo: Repository, before: float) -> int:
    """Deletes finished candidates' branches, unless checked out or added to by a person."""
    deleted, in_use = 0, refs.checked_out(repo)
    for state in read_logs(repo, "runs"):
        for candidate in state.candidates:
            branch = publishing.branch_of(state.name, candidate)
            waits = (
                candidate.is_pending
                or candidate.stage is Stage.HELD
                or candidate.round == state.round
            )
            if waits or candidate.judged_at > before or branch in in_use or not candidate.commit:
                continue
            if repo.objects.ref(ref := f"refs/heads/{branch}") == candidate.commit:
                deleted += refs.delete(repo, ref, candidate.commit)
    return deleted


def _remove_containers(project: Project, progress: Progress) -> int:
    if not any(sandbox.is_docker for sandbox in project.config.sandboxes.values()):
        return 0
    from git_evolve.evals.backends.docker import engine

    try:
        return engine.remove_leftovers(engine.connect())
    except OutageError:
        progress.warn("Docker cannot be reached, so no leftover container was removed.")
        return 0


def discard(repo: Repository, name: str, reason: str) -> RunState:
    """Sets a run aside, and returns it under its new name, such as `main@1`."""
    RunLog(repo, name).require_started()
    with RunLog.writing(repo, name) as log:
        refs.refuse_if_checked_out(repo, log.state.branch)
        # This mends a crash, and refuses a branch that has commits which the journal lacks.
        publishing.publish(log, log.state.candidates)
        log.record(events.Discarded(repo.person(), redact_secrets(reason)))
        publishing.publish(log, [])
        SavedReplies.of(log.local).expire(0)
        return log.state.discarded[-1]
