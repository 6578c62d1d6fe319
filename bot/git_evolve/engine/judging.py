"""The one way to a verdict: a method's own rule, then the limits that hold under every method."""

from collections.abc import Awaitable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from git_evolve.config.policy import Policy
from git_evolve.engine.pairing import Pairing
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.harness import open_harness
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.events import ProofOpened
from git_evolve.project.base import Project
from git_evolve.records import Measurement, Task, Trial, Verdict
from git_evolve.stats import paired
from git_evolve.stats.limits import check_growth, check_guards, check_must_pass
from git_evolve.stats.overfit import seen_only
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import Ruling


@dataclass(frozen=True)
class Background:
    """What a verdict depends on besides the trials of the two sides."""

    growth: float = 0
    """How far the base's tokens are above the run's start."""
    best: float = 0
    """The best score that the run has had on these tasks."""
    noise_sd: float | None = None
    """As the run calibrated it. Without it, the base's own trials must tell."""
    cost: float | None = None
    """That of one rollout of the base, for a rule that sees no trials."""
    novelty: int = 0
    """How many structural components the change brings that no accepted edit has."""
    shown: Collection[str] = ()
    """Ids of the tasks that the change's author saw."""
    peaks: Sequence[str] = ()
    """Earlier commits that a saving must also hold against, so that margins do not add up."""


@dataclass(frozen=True)
class Assessment:
    """What a method's own rule makes of a candidate. `Judge` then applies the user's limits."""

    verdict: Verdict
    """`accepted` if the rule would keep the candidate."""
    sides: tuple[Measurement, Measurement] | None = None
    """The base's and the candidate's trials, to check the guards and the cap on cost with. None if
    the rule has checked both as it went, allowing for noise."""
    caveat: str = ""
    """Ends the reason, whichever rule decides."""


class Comparer(Protocol):
    """How a method compares two harnesses on new trials."""

    @property
    def most_rollouts(self) -> int | None:
        """Where it stops if no budget does. None if it takes a fixed number of trials."""

    @property
    def least_rollouts(self) -> int:
        """With fewer, a comparison could say nothing."""

    async def compare(
        self, sides: Pairing, terms: ProofOpened, background: Background
    ) -> Assessment:
        """Its choices follow from the terms, so a second go reads the same trials for free."""

    def reread(
        self, pairs: Sequence[Pair], background: Background, proof: ProofOpened | None = None
    ) -> Assessment:
        """Assess trials that are all in hand, on the terms of the `proof` that ran them, if any."""


@dataclass(frozen=True)
class Judge:
    """Gives the verdicts of `run`, `review`, `approve`, `audit` and `rejudge`."""

    policy: Policy
    project: Project
    comparer: Comparer

    async def on_new_trials(
        self,
        evaluator: Evaluator,
        terms: ProofOpened,
        background: Background,
        name: str,
        payer: int | None = None,
    ) -> Verdict:
        """`name` is what messages call the candidate. A review has no candidate as its `payer`."""
        base = "the current harness" if payer else "the base"
        async with (
            open_harness(
                evaluator, terms.base, base, candidate=payer, step="proof", is_shared=not payer
            ) as before,
            open_harness(evaluator, terms.commit, name, candidate=payer, step="proof") as after,
        ):
            sides = Pairing(before, after)
            assessing = self.comparer.compare(sides, terms, background)
            return await self.conclude(assessing, sides, background, terms.first_trial)

    async def conclude(
        self,
        assessing: Awaitable[Assessment],
        sides: Pairing,
        background: Background,
        first_trial: int,
        *,
        reads_all_trials: bool = False,
    ) -> Verdict:
        """The must-pass tasks come last, since their trials may have to be paid for."""
        try:
            found = await assessing
            refusal = self._check_limits(found, background)
            if found.verdict.outcome == "accepted" and not refusal:
                refusal = await sides.check_safety(self.policy, first_trial)
        except UnmeasurableError as error:
            return error.verdict
        tasks, first = self.project.suite.judged, 0 if reads_all_trials else first_trial
        pairs = paired.from_history(tasks, sides.base.history(), sides.candidate.history())
        pairs = [pair for pair in pairs if pair.candidate.number >= first]
        return _verdict(found, refusal, pairs, background)

    def on_stored_trials(
        self,
        pairs: Sequence[Pair],
        safety: Iterable[tuple[Task, Trial]],
        background: Background,
        proof: ProofOpened | None,
    ) -> Verdict:
        found = self.comparer.reread(pairs, background, proof)
        refusal = self._check_limits(found, background)
        refusal = refusal or check_must_pass(safety, self.policy.curriculum.pass_score)
        return _verdict(found, refusal, pairs, background)

    def _check_limits(self, found: Assessment, background: Background) -> Ruling | None:
        if found.sides is None or (comparison := found.verdict.comparison) is None:
            return None
        refusal = check_guards(self.project.config.guards, *found.sides)
        return refusal or check_growth(background.growth, comparison.cost, self.policy.gate)


def _verdict(
    found: Assessment, refusal: Ruling | None, pairs: Sequence[Pair], background: Background
) -> Verdict:
    verdict = found.verdict
    if verdict.outcome == "accepted" and refusal:
        verdict = refusal.verdict(verdict.comparison)
    is_gain = verdict.outcome == "accepted" and verdict.comparison and verdict.comparison.gain > 0
    if is_gain and (flag := seen_only(pairs, background.shown)):
        verdict = replace(verdict, flags=(flag,))
    before = {model for pair in pairs for model in pair.base.models}
    if before and (new := {model for pair in pairs for model in pair.candidate.models} - before):
        flag = f"it asks for {', '.join(sorted(new))}, and its base for {', '.join(sorted(before))}"
        verdict = replace(verdict, flags=(*verdict.flags, flag))
    return replace(verdict, reason="; ".join(filter(None, (verdict.reason, found.caveat))))
