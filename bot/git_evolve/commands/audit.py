"""`audit`: reverts each accepted edit on a branch of its own, and measures whether it is needed."""

from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.following import follow_own_branch
from git_evolve.commands.common.invocation import Invocation, reopen_run
from git_evolve.commands.common.job import starting_over
from git_evolve.concurrency import run_async
from git_evolve.engine.core import Engine
from git_evolve.engine.reapplying import reapply
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.methods.mixes.audit import Auditor, require_budget
from git_evolve.progress import Progress
from git_evolve.records import Edit
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


@starting_over
def audit(repo: Repository, name: str, progress: Progress) -> tuple[RunState, list[Candidate]]:
    """Returns the removals that have a verdict. An interrupted audit resumes."""
    with reopen_run(repo, name, progress) as context:
        follow_own_branch(context)  # the model may be named in a harness file that has changed
        state, evaluator = context.log.state, context.evaluator()
        removals = _interrupted(state) or _make_removals(context, evaluator)
        try:
            run_async(Auditor(Engine(context.log, evaluator, context.policy), removals).run())
        except BudgetSpentError as spent:
            progress.warn(f"Stopped, as {spent}. The same command carries on.")
        publishing.publish(context.log, removals, new=True)
        return state, [removal for removal in removals if removal.verdict]


def _interrupted(state: RunState) -> list[Candidate]:
    removals = [c for c in state.in_round(events.AUDIT_ROUND) if c.parent == state.incumbent]
    last = [c for c in removals if c.slot == removals[-1].slot]
    return last if any(c.verdict is None for c in last) else []


def _make_removals(context: Invocation, evaluator: Evaluator) -> list[Candidate]:
    """Makes a candidate that reverts each commit in force. All of one audit share a `slot`."""
    state, objects = context.log.state, context.project.repo.objects
    in_force, first = state.applied(state.incumbent), state.next_number
    kept = {state.versions(c)[0].number: c for c in state.line(state.incumbent)}
    made: list[tuple[events.Proposed] | tuple[events.Proposed, events.Judged]] = []
    for candidate in (kept[number] for number in in_force):
        by_commit: dict[str, list[Edit]] = {}
        for edit in candidate.standing_edits:
            by_commit.setdefault(edit.commit, []).append(edit)
        for commit, edits in by_commit.items():
            draft = replace(candidate.proposals[0], commit=commit, edits=tuple(edits), kept=True)
            part = replace(candidate, parent=objects.parents_of(commit)[0], proposals=[draft])
            slot = events.Proposed(events.AUDIT_ROUND, first, first + len(made), 0, "drafted")
            made.append(
                reapply(context.project, state.name, slot, part, state.incumbent, reverse=True)
            )
    if not made:
        return []
    require_budget(evaluator, context.policy, sum(bool(group[0].commit) for group in made))
    context.log.record(*(event for group in made for event in group))
    return [state.slots[number] for number in range(first, first + len(made))]
