"""`audit`: does each kept edit still earn its place? Revert it, and measure."""

from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation, reopen_run
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.progress import Progress
from git_evolve.records import Edit, counted
from git_evolve.search.announcing import announce
from git_evolve.search.judging.pairing import first_unused_trial
from git_evolve.search.judging.proof import SequentialTest
from git_evolve.search.parts import Background, Match
from git_evolve.search.reapplying import reapply
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.trials.evaluator import Evaluator
from git_evolve.trials.ledger import Ledger

_SMALLEST_COMPARISON = 16


def audit(repo: Repository, name: str, progress: Progress) -> tuple[RunState, list[Candidate]]:
    """The removals, each with its verdict. An interrupted audit goes on where it stopped."""
    with reopen_run(repo, name, progress) as context:
        project = context.project
        state, evaluator = context.log.state, context.evaluator_aside(project.config.runner)
        removals = _interrupted(state) or _make_removals(context, evaluator)
        try:
            for removal in removals:
                if removal.verdict is None:
                    _measure(context, evaluator, removal)
        except BudgetSpentError as spent:
            progress.warn(f"Stopped, as {spent}. The same command carries on.")
        publishing.publish(context.log, removals, new=True)
        return state, [removal for removal in removals if removal.verdict]


def _interrupted(state: RunState) -> list[Candidate]:
    removals = [c for c in state.in_round(events.AUDIT_ROUND) if c.parent == state.incumbent]
    last = [c for c in removals if c.slot == removals[-1].slot]
    return last if any(c.verdict is None for c in last) else []


def _make_removals(context: Invocation, evaluator: Evaluator) -> list[Candidate]:
    """One for each commit, since that is the least that can be reverted. They share a slot."""
    state, objects = context.log.state, context.project.repo.objects
    in_force, first = state.applied(state.incumbent), len(state.slots) + 1
    kept = {state.versions(c)[0].number: c for c in state.line(state.incumbent)}
    made: list[tuple[events.Proposed] | tuple[events.Proposed, events.Judged]] = []
    for candidate in (kept[number] for number in in_force):
        by_commit: dict[str, list[Edit]] = {}
        for edit in candidate.edits:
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
    commits = [group[0].commit for group in made if group[0].commit]
    rollouts = _share(context, evaluator.billing.ledger, len(commits))
    # The model may have changed under the same settings, so no stored trial is trusted. The
    # incumbent's new trials serve every comparison.
    trial, rate = (
        first_unused_trial(evaluator, [state.incumbent, *commits]),
        context.policy.gate.error_rate,
    )
    terms = [events.ProofOpened(state.incumbent, c, "", trial, rollouts, rate) for c in commits]
    context.log.record(*(event for group in made for event in group), *terms)
    context.progress.say(
        f"Auditing {counted(len(commits), 'edit')}, in at most "
        f"{counted(rollouts // 2 * (len(commits) + 1), 'rollout')}."
    )
    return [state.slots[number] for number in range(first, first + len(made))]


def _share(context: Invocation, ledger: Ledger, removals: int) -> int:
    share = min(2 * ledger.rollouts_left / (removals + 1), context.policy.gate.max_rollouts)
    if share < min(_SMALLEST_COMPARISON, context.policy.gate.max_rollouts):
        needed = _SMALLEST_COMPARISON // 2 * (removals + 1)
        raise ConfigError(
            f"evolve.yaml: budget: too small to audit {counted(removals, 'edit')}, which takes at "
            f"least {needed} rollouts. Raise it."
        )
    return int(share)


def _measure(context: Invocation, evaluator: Evaluator, removal: Candidate) -> None:
    state = context.log.state
    terms = next(p.terms for p in reversed(state.proofs) if p.terms.commit == removal.commit)
    with (
        evaluator.open(terms.base, "the current harness", candidate=removal.number) as base,
        evaluator.open(
            terms.commit, f"removal {removal.number}", candidate=removal.number
        ) as without,
    ):
        test = SequentialTest(context.policy, context.project.config.guards, context.project.suite)
        verdict = context.judge.on_new_trials(test, Match(terms, base, without), Background())
    offer = replace(verdict, outcome="pending") if verdict.outcome == "accepted" else verdict
    context.log.record(
        events.Judged(removal.number, offer), events.ProofClosed(terms.commit, verdict)
    )
    publishing.publish(context.log, [removal], new=True)
    announce(context.progress, removal)
