"""`revert`: a person undoes a promotion, with a new commit. It measures nothing."""

from collections.abc import Sequence

from git_evolve import events
from git_evolve.commands.common.moving import move_branch, open_started
from git_evolve.commands.common.withdrawing import standing
from git_evolve.engine.reapplying import reapply, slot_between_rounds
from git_evolve.errors import ConfigError, GitError
from git_evolve.progress import Progress
from git_evolve.records import Verdict
from git_evolve.redaction import redact_secrets
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.history import find_candidate
from git_evolve.store.state.run_state import RunState


def revert(
    repo: Repository, name: str, given: Sequence[str], reason: str, progress: Progress
) -> tuple[RunState, list[Candidate]]:
    """Revert these candidates, or the last promotion that stands. Returns the reverts."""
    with open_started(repo, name, progress) as context:
        state, reason = context.log.state, redact_secrets(reason)
        named = [_in_force(state, find_candidate(repo, state, each)) for each in given]
        targets = sorted(set(named or _last_promotion(state)), key=lambda c: -c.number)
        person, tip = repo.person(), state.incumbent
        verdict = Verdict("accepted", f"reverted by {person}{f': {reason}' if reason else ''}")
        decisions: list[events.Event] = []
        for taken, target in enumerate(targets):
            slot = slot_between_rounds(state, taken)
            undo = reapply(context.project, state.name, slot, target, tip, reverse=True)[0]
            if not (tip := undo.commit or ""):
                raise _conflict(state, target)
            decisions += [undo, events.Judged(undo.candidate, verdict)]
            decisions.append(events.Reverted(target.number, undo.candidate, person, reason))
        move_branch(context, tip, None, decisions)
        undos = (each for each in decisions if isinstance(each, events.Proposed))
        return state, [state.slots[undo.candidate] for undo in undos]


def _in_force(state: RunState, candidate: Candidate) -> Candidate:
    if found := standing(state).get(state.versions(candidate)[0].number):
        return found
    numbers = ", ".join(str(c.number) for c in standing(state).values()) or "none"
    why = "is reverted already" if candidate.reverted else f"is not in force on {state.branch}"
    raise ConfigError(f"Candidate {candidate.number} {why}. These can be reverted: {numbers}.")


def _last_promotion(state: RunState) -> list[Candidate]:
    in_force = standing(state).values()
    for older, newer in zip(state.tips[-2::-1], state.tips[::-1], strict=False):
        gained = set(state.line(newer)) - set(state.line(older))
        if found := [candidate for candidate in in_force if candidate in gained]:
            return found
    raise ConfigError(f"{state.branch} holds no promotion to revert. `git evolve log` shows why.")


def _conflict(state: RunState, target: Candidate) -> GitError:
    files = {path for edit in target.edits for path in edit.files}
    later = (
        str(c.number)
        for c in standing(state).values()
        if c.number > target.number and any(files & set(edit.files) for edit in c.edits)
    )
    return GitError(
        f"Later edits have changed the lines of candidate {target.number}, so nothing was "
        f"reverted. Revert them with it: git evolve revert {' '.join([str(target.number), *later])}"
    )
