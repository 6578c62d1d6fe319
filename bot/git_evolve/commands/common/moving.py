"""What `approve` and `revert` share: opening the run, and moving the branch between rounds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation, reopen_run
from git_evolve.engine.reapplying import UNMEASURED, lost
from git_evolve.progress import Progress
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.run_state import RunState

_MOVED = "a person's change moved the evolution branch"


@contextmanager
def open_started(repo: Repository, name: str, progress: Progress) -> Iterator[Invocation]:
    with reopen_run(repo, name, progress) as context:
        refs.refuse_if_checked_out(repo, context.log.state.branch)
        # This mends a crash, and refuses a branch that has commits which the journal lacks.
        publishing.publish(context.log, context.log.state.candidates)
        yield context


def move_branch(
    context: Invocation, tip: str, score: float | None, decisions: Sequence[events.Event]
) -> None:
    """One commit of the journal holds the decision and all that follows from it."""
    ended = _end_round(context.log.state, carries_waiting=tests_in_mixes(context))
    publishing.record(context.log, [*ended, *decisions, events.Moved(tip, score)])


def tests_in_mixes(context: Invocation) -> bool:
    """Whether the policy merges each waiting candidate's own edits onto the branch to test them."""
    return context.policy.gate.kind == "sequential"


def _end_round(state: RunState, *, carries_waiting: bool) -> list[events.Event]:
    """Its candidates are built on the old tip, so a winner among them would undo the decision."""
    if (opened := state.open_round) is None:
        return []
    pending = (c for c in state.in_round(opened.round) if c.is_pending and not carries_waiting)
    return [
        *(events.Judged(c.number, lost(c, _MOVED) if c.is_kept else UNMEASURED) for c in pending),
        events.RoundClosed(opened.round, state.incumbent, opened.score, state.next_parent),
    ]
