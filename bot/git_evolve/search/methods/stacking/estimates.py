"""What a run already knows without a rollout: likely scores, claims, tokens and funds."""

import math
from collections.abc import Sequence

from git_evolve.config.policy import Policy
from git_evolve.records import Comparison, Trial
from git_evolve.rules.acceptance import limits
from git_evolve.rules.acceptance.rulings import Ruling
from git_evolve.rules.stats import paired
from git_evolve.search.methods.stacking.expected_scores import ExpectedScores, Generation, History
from git_evolve.search.methods.stacking.tryouts import Claims
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.trials.evaluator import MeasuredHarness
from git_evolve.trials.ledger import Ledger

_DROPPED_FROM_STACK = ("harm_check", "narrow")
_SMALL_PROOF = 120
_TASKS_FOR_TOKENS = 3


def expected_scores_of(
    state: RunState, measured: MeasuredHarness, below: float = math.inf, *, offspring: bool = False
) -> ExpectedScores:
    """From the measured's trials with lower numbers, and from all those of its ancestors."""
    history, commit = measured.evaluator.history, measured.harness.commit
    line, project = state.line(commit), measured.evaluator.project
    dropped = (c for c in state.candidates if c.verdict and c.verdict.rule in _DROPPED_FROM_STACK)
    touched = {t for c in dropped if c.comparison for t in c.comparison.fixed + c.comparison.broken}
    stale = {task.key for task in project.suite.evolve if task.id in touched}

    def generation(commit: str, earlier: Sequence[Candidate]) -> Generation:
        # Its earlier versions ran with edits that have since been dropped.
        own: dict[str, Sequence[Trial]] = {}
        for version in earlier:
            own |= {k: v for k, v in history(str(version.commit)).items() if k not in stale}
        own |= measured.history(below) if commit == last else history(commit)
        return Generation(own, _offspring(state, measured, commit) if offspring else [])

    members = [(state.start, []), *((str(c.commit), state.versions(c)[:-1]) for c in line)]
    if not project.same_harness(members[-1][0], commit):
        members.append((commit, []))  # a person's edits have come in since
    last = members[-1][0]
    return ExpectedScores([generation(*member) for member in members])


def claims_of(state: RunState) -> Claims:
    """Of the finished rounds."""
    claiming = {index for index, batch in state.batches.items() if batch.is_claim} - {state.round}
    tried = [
        c for c in state.candidates if c.round in claiming and c.trial_verdict and not c.origin
    ]
    return Claims(len(tried), sum(held_claim(candidate) is not None for candidate in tried))


def held_claim(candidate: Candidate) -> Comparison | None:
    """What its claim showed, if that is how it got onto the stack."""
    verdict = candidate.trial_verdict
    return verdict.comparison if verdict and verdict.rule == "claim_held" else None


def tokens_since_promotion(state: RunState, measured: MeasuredHarness) -> paired.Estimate | None:
    """Against the incumbent's, from stored trials. None if too few tasks have them."""
    evaluator = measured.evaluator
    tasks, incumbent = evaluator.project.suite.judged, evaluator.history(state.incumbent)
    pairs = paired.from_history(tasks, incumbent, measured.history())
    enough = len({pair.task for pair in pairs}) >= min(_TASKS_FOR_TOKENS, len(tasks))
    return paired.tokens(pairs) if enough else None


def check_growth(
    state: RunState, measured: MeasuredHarness, cap: float | None, z: float
) -> Ruling | None:
    """Refuses tokens that are above the cap by more than z standard errors."""
    if (tokens := tokens_since_promotion(state, measured)) is None:
        return None
    earlier = state.growth(state.incumbent)
    return limits.check_growth(earlier, tokens.change, cap, z * tokens.error)


def proof_reserve(ledger: Ledger, policy: Policy) -> int:
    """The rollouts that the search leaves for the proof."""
    total = ledger.spent.rollouts + ledger.rollouts_left
    return 0 if math.isinf(total) else proof_size(total, policy)


def proof_size(total: float, policy: Policy) -> int:
    return int(max(policy.stack.proof_share * total, min(total / 2, _SMALL_PROOF)))


def _offspring(state: RunState, measured: MeasuredHarness, commit: str) -> list[History]:
    """One that scored nothing at all was broken, and says nothing of its parent."""
    return [
        measured.evaluator.history(str(c.commit))
        for c in state.candidates
        if c.parent == commit and not c.origin and c.round < state.round
        if c.trial_verdict and c.trial_verdict.outcome == "rejected"
        if c.comparison and c.comparison.candidate > 0
    ]
