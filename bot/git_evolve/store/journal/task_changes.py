"""Each task's trials on the two sides of a comparison."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Any

from git_evolve.records import Comparison, Split, Trial
from git_evolve.redaction import redact_json
from git_evolve.stats.basis import Cited
from git_evolve.store.journal.results import Results

Keyed = tuple[str, Trial]
"""A trial with its measurement key."""


@dataclass(frozen=True)
class TaskChange:
    """One task's trials without a change and with it."""

    id: str
    split: Split
    before: Sequence[Keyed]
    after: Sequence[Keyed]

    @property
    def base(self) -> float:
        return fmean(trial.score or 0 for _, trial in self.before)

    @property
    def candidate(self) -> float:
        return fmean(trial.score or 0 for _, trial in self.after)

    @property
    def change(self) -> float:
        return round(self.candidate - self.base, 9)

    def as_json(self) -> dict[str, Any]:
        means = {"base": round(self.base, 4), "candidate": round(self.candidate, 4)}
        return {"id": self.id, "split": self.split} | means

    def with_trials(self, results: Results) -> dict[str, Any]:
        """Describes each side by the trial that best shows the change.

        Two trials that got the same replies show it best, with the model call at which they parted.
        """
        sign = 1 if self.change >= 0 else -1

        def clarity(pair: tuple[Keyed, Keyed]) -> tuple[bool, float, bool]:
            (_, before), (_, after) = pair
            change = sign * ((after.score or 0) - (before.score or 0))
            return _is_shared(before, after), change, after.calls != before.calls

        before, after = max(product(self.before, self.after), key=clarity)
        is_shared = _is_shared(before[1], after[1])
        return {
            "id": self.id,
            "split": self.split,
            "base": _side(results, self.before, before),
            "candidate": _side(results, self.after, after),
            **({"parted_at": after[1].parting_from(before[1])} if is_shared else {}),
        }


def _is_shared(before: Trial, after: Trial) -> bool:
    return before.number == after.number and bool(before.calls) and after.calls is not None


def compared_tasks(results: Results, comparison: Comparison | None) -> list[TaskChange]:
    """Returns the comparison's tasks, or none if the journal does not list its trials."""
    if not (basis := comparison and not comparison.is_effect and results.basis(comparison.basis)):
        return []

    def trials(key: str, task: str, cited: Iterable[Cited]) -> list[Keyed]:
        stored = results.trials(key)
        found = (
            stored.get((task, each)) if isinstance(each, int) else Trial(task, -1, each[0], 0)
            for each in cited
        )
        return [(key, trial) for trial in found if trial]

    base, candidate = basis.keys
    tasks = (
        TaskChange(
            r.id, r.split, trials(base, r.task, r.base), trials(candidate, r.task, r.candidate)
        )
        for r in basis.rows
    )
    return [task for task in tasks if task.before and task.after]


def changed_tasks(results: Results, comparison: Comparison | None) -> list[TaskChange]:
    """Returns the tasks whose score changed, with the largest change first."""
    return largest_first(task for task in compared_tasks(results, comparison) if task.change)


def largest_first(tasks: Iterable[TaskChange]) -> list[TaskChange]:
    return sorted(tasks, key=lambda task: (-abs(task.change), task.split != "evolve"))


def _side(results: Results, trials: Sequence[Keyed], shown: Keyed) -> dict[str, Any]:
    details, trial = results.details(*shown), shown[1]
    said = {
        "feedback": trial.feedback,
        "output": details.get("output", details.get("redacted_output")),
        "trace": details.get("trace"),
    }
    scores = [each.score for _, each in trials]
    return {"scores": scores, "trial": trial.number, "score": trial.score, **redact_json(said)}
