"""Applying candidates again on today's evolution branch, and judging them there on new trials."""

from collections.abc import Sequence

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.errors import GitError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.records import Verdict, counted
from git_evolve.search.judging.background import background_in_run, suite_name
from git_evolve.search.judging.pairing import first_unused_trial
from git_evolve.search.parts import Match
from git_evolve.search.reapplying import reapply, slot_between_rounds
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def apply_again(
    context: Invocation, evaluator: Evaluator, group: Sequence[Candidate], *first: events.Event
) -> tuple[Candidate, events.ProofOpened]:
    """The new candidate that tops `group`, and the terms of its comparison with the branch.

    One that an interrupted command left is taken up. Otherwise `first` is recorded with it.
    """
    state = context.log.state
    again = _interrupted(state, group[-1]) or _pick(context, evaluator, group, first)
    return again, next(p.terms for p in reversed(state.proofs) if p.terms.commit == again.commit)


def judge_anew(
    context: Invocation, evaluator: Evaluator, again: Candidate, terms: events.ProofOpened
) -> Verdict:
    state = context.log.state
    context.progress.say(
        f"Candidate {again.origin} is applied to {state.branch} as candidate {again.number}, and "
        f"measured in at most {counted(terms.rollouts, 'rollout')}."
    )
    with (
        evaluator.open(terms.base, "the current harness", candidate=again.number) as base,
        evaluator.open(terms.commit, f"candidate {again.number}", candidate=again.number) as tip,
    ):
        suite = suite_name(evaluator, context.gate.plan)
        background = background_in_run(state, terms.base, state.ahead(terms.commit), suite)
        match = Match(terms, base, tip)
        return context.judge.on_new_trials(context.gate.comparer, match, background)


def _interrupted(state: RunState, origin: Candidate) -> Candidate | None:
    open_terms = {p.terms.commit for p in state.proofs if p.terms.base == state.incumbent}
    picks = (c for c in state.slots.values() if c.origin == origin.number and not c.verdict)
    return next((candidate for candidate in picks if candidate.commit in open_terms), None)


def _pick(
    context: Invocation,
    evaluator: Evaluator,
    group: Sequence[Candidate],
    first: Sequence[events.Event],
) -> Candidate:
    state, ledger = context.log.state, evaluator.billing.ledger
    picks, tip = list[events.Proposed](), state.incumbent
    for candidate in group:
        slot = slot_between_rounds(state, len(picks))
        picks.append(reapply(context.project, state.name, slot, candidate, tip)[0])
        if not (tip := picks[-1].commit or ""):
            raise GitError(
                f"Candidate {candidate.number} conflicts with what {state.branch} has gained, or "
                f"adds nothing to it. Merge {publishing.branch_of(state.name, group[-1])} into a "
                "branch of your own, and judge that with `git evolve review`."
            )
    ledger.require_rollouts(2, "a comparison")
    gate, unused = context.policy.gate, first_unused_trial(evaluator, [state.incumbent, tip])
    rollouts = int(min(ledger.rollouts_left, gate.max_rollouts))
    terms = events.ProofOpened(state.incumbent, tip, "", unused, rollouts, gate.error_rate)
    context.log.record(*first, *picks, terms)
    return state.slots[picks[-1].candidate]
