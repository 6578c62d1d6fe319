"""Looking for what a stack has broken, and for the candidate that broke it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from git_evolve.records import Task, Verdict, counted
from git_evolve.rules import tryouts
from git_evolve.rules.acceptance import exceeds
from git_evolve.rules.outlook import Outlook
from git_evolve.rules.pool import in_random_order
from git_evolve.search import knowledge
from git_evolve.search.context import RunContext
from git_evolve.search.pairing import Pairing
from git_evolve.store.state import Candidate
from git_evolve.trials.evaluator import Evaluator, Subject

_AT_ONCE = 40
_ENOUGH_BROKEN = 8
"""With so many found, the rest of the suite is left for the next check."""
_TOLERATED = 2 / 3
"""A candidate stays if it breaks fewer tasks than this share of those that it fixes."""
_SAMPLE_PER_BROKEN = 6


@dataclass
class HarmCheck:
    context: RunContext
    evaluator: Evaluator
    unchecked: Sequence[Candidate]
    first_trial: int
    most_tasks: int
    """How many tasks the budget lets it look at."""

    def run(self) -> tuple[dict[Candidate, Verdict], bool]:
        """The candidates to drop, and whether the rest has been checked in full."""
        with (
            self._subject(self.unchecked[0].parent) as base,
            self._subject(self.unchecked[-1].commit) as tip,
        ):
            outlook = knowledge.outlook_of(self.context.log.state, base, self.first_trial)
            passing = [task for task in self._tasks if outlook.chance(task) >= self._pass_score]
            passing, broken, seen = passing[: self.most_tasks], list[Task](), 0
            while seen < len(passing) and len(broken) < _ENOUGH_BROKEN:
                part = passing[seen : seen + _AT_ONCE]
                broken += self._changed(base, tip, part, outlook, worse=True)
                seen += len(part)
        blamed: dict[Candidate, list[Task]] = defaultdict(list)
        for task in broken[:_ENOUGH_BROKEN]:
            blamed[self._bisect(task, outlook.chance(task))].append(task)
        scale = len(passing) / (seen or 1) * max(len(broken) / _ENOUGH_BROKEN, 1)
        verdicts = {c: self._weigh(c, tasks, scale) for c, tasks in blamed.items()}
        dropped = {candidate: verdict for candidate, verdict in verdicts.items() if verdict}
        return dropped, not dropped or scale == 1

    def _changed(
        self, base: Subject, tip: Subject, tasks: Sequence[Task], outlook: Outlook, *, worse: bool
    ) -> list[Task]:
        """The tip runs each task once. Only where it surprises do both sides run again."""
        sign, pairing = -1 if worse else 1, Pairing(base, tip)
        first_look = pairing.run_candidate(tasks, self.first_trial)
        suspects = [
            task
            for task, trial in first_look.items()
            if exceeds(sign * ((trial.score or 0) - outlook.chance(task)), 0.25)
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

    def _bisect(self, task: Task, usual: float) -> Candidate:
        """The first candidate with which the task fails, each step by the best of three."""
        sound, failing = -1, len(self.unchecked) - 1
        while failing - sound > 1:
            middle = (sound + failing) // 2
            with self._subject(self.unchecked[middle].commit) as subject:
                for trials in (2, 3):
                    numbers = range(self.first_trial, self.first_trial + trials)
                    scores = subject.measure([task], numbers).scores(task)
                    if (passes := sum(score >= usual - 0.25 for score in scores)) != 1:
                        break
            sound, failing = (middle, failing) if passes > 1 else (sound, middle)
        return self.unchecked[failing]

    def _weigh(self, candidate: Candidate, broken: Sequence[Task], scale: float) -> Verdict | None:
        """Its claim showed only a few tasks, so a sample of the other failing ones has its say."""
        claim = candidate.trial_verdict
        if claim is None or claim.comparison is None or claim.rule != "claim_held":
            return None  # a race has weighed its losses against its gains already
        fixed = float(len(claim.comparison.fixed))
        if len(broken) * scale < _TOLERATED * fixed:
            return None
        with self._subject(candidate.parent) as base, self._subject(candidate.commit) as subject:
            outlook = knowledge.outlook_of(self.context.log.state, base, self.first_trial)
            failing = [
                task
                for task in self._tasks
                if outlook.chance(task) < self._pass_score
                and not (task.split == "evolve" and task.id in claim.comparison.fixed)
            ]
            sample = failing[: _SAMPLE_PER_BROKEN * len(broken)]
            if more := len(self._changed(base, subject, sample, outlook, worse=False)):
                fixed += 1 + (more - 1) * len(failing) / len(sample)  # one may be luck
        if len(broken) * scale < _TOLERATED * fixed:
            return None
        about = "" if scale == 1 else "about "
        reason = (
            f"{claim.reason}, but broke {about}{counted(round(len(broken) * scale), 'task')} "
            "that passed before"
        )
        names = tuple(task.id for task in broken if task.split == "evolve")
        return Verdict("rejected", reason, "harm_check", replace(claim.comparison, broken=names))

    def _subject(self, commit: str | None) -> AbstractContextManager[Subject]:
        return self.evaluator.subject(str(commit), "the stack", step="harm")

    @property
    def _tasks(self) -> list[Task]:
        return in_random_order(
            self.context.project.suite.judged, self.context.seed, self.first_trial
        )

    @property
    def _pass_score(self) -> float:
        return self.context.policy.curriculum.pass_score
