"""`discard`: a person sets a run aside, so that its name can start afresh. Nothing is deleted."""

from git_evolve import events
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.redaction import redact_secrets
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState


def discard(repo: Repository, name: str, reason: str) -> RunState:
    """Returns the run under the name that it has from now on."""
    RunLog(repo, name).require_started()
    with RunLog.writing(repo, name) as log:
        refs.refuse_if_checked_out(repo, log.state.branch)
        # This mends a crash, and refuses a branch that has commits which the journal lacks.
        publishing.publish(log, log.state.candidates)
        log.record(events.Discarded(repo.person(), redact_secrets(reason)))
        publishing.publish(log, [])
        SavedReplies.of(log.local).expire(0)
        return log.state.discarded[-1]
