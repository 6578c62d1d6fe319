"""Which tasks a stack has changed, and which of its candidates changed them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

from git_evolve.records import Comparison, Step, Task, Verdict, counted
from git_evolve.rules.acceptance.rulings import exceeds
from git_evolve.rules.steering.pool import in_random_order
from git_evolve.search.judging.pairing import Pairing
from git_evolve.search.methods.stacking import estimates, tryouts
from git_evolve.search.methods.stacking.expected_scores import ExpectedScores
from git_evolve.search.offers import Supplies
from git_evolve.store.state.candidate import Candidate
from git_evolve.trials.evaluator import Evaluator, MeasuredHarness

_AT_ONCE = 40
_ENOUGH_CHANGED = 8
"""With so many found, the rest of the suite is left for the next check."""
_TOLERATED = 2 / 3
"""A candidate stays if it breaks fewer tasks than this share of those that it fixes."""
_SAMPLE_PER_BROKEN = 6
_FORGIVEN_MISSES = 1


@dataclass
class StackCheck:
    """Finds which tasks a series of edits has broken or fixed, and which edit did it."""

    context: Supplies
    evaluator: Evaluator
    stack: Sequence[Candidate]
    step: Step
    first_trial: int
    most_tasks: int
    """How many tasks the budget lets it look at."""

    def find_harm(self) -> tuple[dict[Candidate, Verdict], bool]:
        """The candidates to drop, and whether the rest has been checked in full."""
        with self._ends() as (base, tip):
            expected = self._expected_scores(base)
            passing = [task for task in self._tasks if expected.chance(task) >= self._pass_score]
            passing, broken, seen = passing[: self.most_tasks], list[Task](), 0
            while seen < len(passing) and len(broken) < _ENOUGH_CHANGED:
                part = passing[seen : seen + _AT_ONCE]
                broken += self._changed(base, tip, part, expected, worse=True)
                seen += len(part)
        blamed: dict[Candidate, list[Task]] = defaultdict(list)
        for task in broken[:_ENOUGH_CHANGED]:
            blamed[self._bisect(task, expected.chance(task), worse=True)].append(task)
        scale = len(passing) / (seen or 1) * max(len(broken) / _ENOUGH_CHANGED, 1)
        verdicts = {c: self._weigh(c, tasks, scale) for c, tasks in blamed.items()}
        dropped = {candidate: verdict for candidate, verdict in verdicts.items() if verdict}
        return dropped, not dropped or scale == 1

    def find_narrow(self) -> dict[Candidate, Verdict]:
        """Those that fixed one task that they were shown, and no other, like a memorised answer."""
        claims = {c: claim for c in self.stack if (claim := estimates.held_claim(c))}
        narrow = [c for c, claim in claims.items() if len(claim.fixed) == 1 and self._is_suspect(c)]
        if not narrow:
            return {}
        with self._ends() as (base, tip):
            before, after = self._expected_scores(base), self._expected_scores(tip)
            maybe_fixed = [
                task
                for task in self._unclaimed(claims.values())
                if before.chance(task) <= self._pass_score <= after.chance(task)
            ]
            if len(maybe_fixed) > self.most_tasks:
                return {}
            also_fixed = self._changed(tip, base, maybe_fixed, after, worse=True)
        if len(also_fixed) > 2 * _ENOUGH_CHANGED:
            return {}  # too many to trace, and a stack that gains so much can carry a few
        credited = {self._bisect(task, after.chance(task), worse=False) for task in also_fixed}
        reason = "helped only the one task that it aimed at, which does not pay for its tokens"
        return {
            c: Verdict("rejected", reason, "narrow", claims[c]) for c in narrow if c not in credited
        }

    def _is_suspect(self, candidate: Candidate) -> bool:
        """Not if its pattern had no other task to fix, and gave way to one of the first patches."""
        state = self.context.log.state
        aim = state.batches[state.versions(candidate)[0].round]
        misses = sum(
            b.pattern == aim.pattern and b.round < aim.round for b in state.batches.values()
        )
        return aim.pattern is None or len(aim.tasks) > 1 or misses > _FORGIVEN_MISSES

    def _changed(
        self,
        base: MeasuredHarness,
        tip: MeasuredHarness,
        tasks: Sequence[Task],
        expected: ExpectedScores,
        *,
        worse: bool,
    ) -> list[Task]:
        """The tip runs each task once. Only where it surprises do both sides run again."""
        sign, pairing = -1 if worse else 1, Pairing(base, tip)
        first_look = pairing.run_candidate(tasks, self.first_trial)
        suspects = [
            task
            for task, trial in first_look.items()
            if exceeds(sign * ((trial.score or 0) - expected.chance(task)), 0.25)
        ]
        for number in range(self.first_trial + 1, self.first_trial + 1 + tryouts.HARM_WINS):
            before = pairing.run_base(suspects, number)
            # The side that was expected to differ must do so, or there is nothing to confirm.
            suspects = [
                task
                for task, trial in before.items()
                if exceeds(sign * ((first_look[task].score or 0) - (trial.score or 0)), 0.25)
            ]
            pairs = pairing.pair(before, pairing.run_candidate(suspects, number))
            suspects = [pair.task for pair in pairs if exceeds(sign * pair.change, 0.25)]
        return suspects

    def _bisect(self, task: Task, passing: float, *, worse: bool) -> Candidate:
        """The first candidate with which the task fails, or passes. A step is best of three."""
        before, after = -1, len(self.stack) - 1
        while after - before > 1:
            middle = (before + after) // 2
            with self._open(self.stack[middle].commit) as measured:
                for trials in (2, 3):
                    numbers = range(self.first_trial, self.first_trial + trials)
                    scores = measured.measure([task], numbers).scores(task)
                    if (passes := sum(score >= passing - 0.25 for score in scores)) != 1:
                        break
            before, after = (middle, after) if (passes > 1) == worse else (before, middle)
        return self.stack[after]

    def _weigh(self, candidate: Candidate, broken: Sequence[Task], scale: float) -> Verdict | None:
        """Its claim showed only a few tasks, so a sample of the other failing ones has its say."""
        if (claim := estimates.held_claim(candidate)) is None:
            return None  # a race has weighed its losses against its gains already
        fixed = float(len(claim.fixed))
        if len(broken) * scale < _TOLERATED * fixed:
            return None
        with self._open(candidate.parent) as base, self._open(candidate.commit) as measured:
            expected = self._expected_scores(base)
            failing = [t for t in self._unclaimed([claim]) if expected.chance(t) < self._pass_score]
            sample = failing[: _SAMPLE_PER_BROKEN * len(broken)]
            if more := len(self._changed(base, measured, sample, expected, worse=False)):
                fixed += 1 + (more - 1) * len(failing) / len(sample)  # one may be luck
        if len(broken) * scale < _TOLERATED * fixed:
            return None
        about = "" if scale == 1 else "about "
        reason = (
            f"fixed {len(claim.fixed)} of the tasks that it aimed at, but broke {about}"
            f"{counted(round(len(broken) * scale), 'task')} that passed before"
        )
        names = tuple(task.id for task in broken if task.split == "evolve")
        return Verdict("rejected", reason, "harm_check", replace(claim, broken=names))

    @contextmanager
    def _ends(self) -> Iterator[tuple[MeasuredHarness, MeasuredHarness]]:
        with (
            self._open(self.stack[0].parent) as base,
            self._open(self.stack[-1].commit) as tip,
        ):
            yield base, tip

    def _expected_scores(self, measured: MeasuredHarness) -> ExpectedScores:
        return estimates.expected_scores_of(self.context.log.state, measured, self.first_trial)

    def _unclaimed(self, claims: Iterable[Comparison]) -> list[Task]:
        claimed = {task for claim in claims for task in claim.fixed}
        return [task for task in self._tasks if task.split != "evolve" or task.id not in claimed]

    def _open(self, commit: str | None) -> AbstractContextManager[MeasuredHarness]:
        return self.evaluator.open(str(commit), "the stack", step=self.step)

    @property
    def _tasks(self) -> list[Task]:
        return in_random_order(
            self.context.project.suite.judged, self.context.seed, self.first_trial
        )

    @property
    def _pass_score(self) -> float:
        return self.context.policy.curriculum.pass_score
