"""Applying candidates again on today's evolution branch, and judging them there on new trials."""

from collections.abc import Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.concurrency import run_async
from git_evolve.engine.background import background_in_run
from git_evolve.engine.reapplying import reapply, slot_between_rounds
from git_evolve.errors import ConfigError, GitError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.records import Verdict, counted
from git_evolve.stats.power import FEWEST_TASKS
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
    suite, number = context.method.suite_name(evaluator), again.number
    background = background_in_run(state, terms.base, state.ahead(terms.commit), suite)
    return run_async(
        context.method.judge.on_new_trials(
            evaluator, terms, background, f"candidate {number}", number
        )
    )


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
    state, ledger = context.log.state, evaluator.ledger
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
    gate, unused = context.policy.gate, evaluator.first_unused_trial([state.incumbent, tip])
    rollouts = int(min(ledger.rollouts_left, gate.max_rollouts))
    unseen = context.method.unseen(state)
    if unseen is not None and len(unseen) < FEWEST_TASKS:
        raise ConfigError(
            f"Only {counted(len(unseen), 'task')} played no part in this run's search, and a test "
            f"takes {FEWEST_TASKS}. Add dev tasks, or judge the branch with `git evolve review`."
        )
    terms = events.ProofOpened(state.incumbent, tip, "", unused, rollouts, gate.error_rate)
    terms = replace(terms, tasks=tuple(task.id for task in unseen or ()))
    context.log.record(*first, *picks, terms)
    return state.slots[picks[-1].candidate]
