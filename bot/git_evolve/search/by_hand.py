"""What `approve` and `revert` share: opening the run, and moving the branch between rounds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from git_evolve import events
from git_evolve.progress import Progress
from git_evolve.search.context import RunContext, reopen_run
from git_evolve.search.promotion import UNMEASURED
from git_evolve.search.reapplying import lost, restack
from git_evolve.store import derived, refs
from git_evolve.store.repository import Repository
from git_evolve.store.state import RunState

_MOVED = "a person's change moved the evolution branch"


@contextmanager
def open_started(repo: Repository, name: str, progress: Progress) -> Iterator[RunContext]:
    with reopen_run(repo, name, progress) as context:
        refs.refuse_if_checked_out(repo, context.log.state.branch)
        # This mends a crash, and refuses a branch that has commits which the journal lacks.
        derived.publish(context.log, context.log.state.candidates)
        yield context


def move_branch(
    context: RunContext, tip: str, score: float | None, decisions: Sequence[events.Event]
) -> None:
    """One commit of the journal holds the decision and all that follows from it."""
    state = context.log.state
    stack = state.stack if context.policy.gate.kind == "sequential" else []
    taken = sum(isinstance(event, events.Proposed) for event in decisions)
    moved = [*_end_round(state), *decisions, events.Moved(tip, score)]
    if stack:
        moved += restack(context, stack, tip, {}, _MOVED, checked=False, taken=taken)
    derived.record(context.log, moved)


def _end_round(state: RunState) -> list[events.Event]:
    """Its candidates are built on the old tip, so a winner among them would undo the decision."""
    if (opened := state.open_round) is None:
        return []
    pending = (candidate for candidate in state.in_round(opened.round) if candidate.is_pending)
    return [
        *(events.Judged(c.number, lost(c, _MOVED) if c.is_kept else UNMEASURED) for c in pending),
        events.RoundClosed(opened.round, state.incumbent, opened.score, state.next_parent),
    ]
