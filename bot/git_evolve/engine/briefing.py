"""Turning a round's evidence and the run's history into a proposer's brief."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

from git_evolve.config.policy import Policy
from git_evolve.critic.leaks.corpus import label_fields
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.events import RoundOpened
from git_evolve.llm.client import Model
from git_evolve.proposers import exploration
from git_evolve.proposers.analyst import analyse_by_rule, analyse_with_model
from git_evolve.proposers.brief import Brief, Evidence, Example
from git_evolve.proposers.evidence import hide_private, pick_trials
from git_evolve.records import Edit, Measurement, PastEdit, Task, Trial, derive_seed, summarise
from git_evolve.redaction import redact_json
from git_evolve.store.journal.results import measurement_key
from git_evolve.store.state.history import history, tasks_in_mixes
from git_evolve.store.state.run_state import RunState

_FEEDBACK = 10


@dataclass
class Briefing:
    """Decides what the proposer is told."""

    evaluator: Evaluator
    policy: Policy
    state: RunState
    analyst: Model | None
    other_runs: Sequence[RunState]
    _started: float = field(default_factory=time.time)
    _counted: dict[str, Counter[str]] = field(default_factory=dict)
    _diffs: dict[tuple[str, tuple[str, ...]], str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.project, self.results = self.evaluator.project, self.evaluator.results

    def example(self, key: str, task: Task, trial: Trial) -> Example:
        """A trial that is stored under this measurement key, as a proposer may see it."""
        trace = self.results.details(key, trial).get("trace")
        feedback, trace = hide_private([trial.feedback, trace], task, self._labels)
        public, feedback = redact_json([task.public, feedback])
        if trial.at <= self._started:  # it may have been stored under fewer rules for redaction
            trace = redact_json(trace)
        return Example(task.id, public, trial.score or 0, feedback, trace)

    def without_private(self, text: str, tasks: Sequence[Task]) -> str:
        for task in tasks:
            text = hide_private(text, task, self._labels)
        return text

    def gather(self, parent: MeasuredHarness, measurement: Measurement) -> Evidence:
        example = partial(self.example, parent.key)
        curriculum = self.policy.curriculum
        worst, best = pick_trials(measurement, curriculum.failures, curriculum.successes)
        return Evidence([example(*pair) for pair in worst], [example(*pair) for pair in best])

    async def analysed(
        self, opened: RoundOpened, evidence: Evidence, *, by_model: bool
    ) -> RoundOpened:
        """The round with what all its briefs share. No model is paid to read trials twice."""
        opened = replace(opened, budget_left=self._budget_left())
        if self.analyst is None or not by_model:
            return replace(opened, analysis=analyse_by_rule(evidence))
        for earlier in self.state.rounds[-1:]:
            if (earlier.parent, earlier.suite) == (opened.parent, opened.suite):
                return replace(opened, analysis=earlier.analysis)
        self.evaluator.progress.doing("analysing traces")
        analysis = await analyse_with_model(self.analyst, evidence, self.project.config.about)
        return replace(opened, analysis=analysis)

    def _budget_left(self) -> dict[str, float]:
        budget, spent = self.evaluator.ledger.budget, self.evaluator.ledger.spent
        caps = budget.model_dump(include={"rollouts", "proposals", "usd"}, exclude_none=True)
        return {name: max(round(cap - getattr(spent, name), 2), 0) for name, cap in caps.items()}

    def brief(
        self, opened: RoundOpened, slot: int, number: int, evidence: Evidence, stalled: bool
    ) -> Brief:
        policy, state = self.policy, self.state
        rules = policy.steering
        earlier = [past for past in self._history(state) if past.candidate < number]
        settled = [past for past in earlier if past.round < opened.round]
        explores = stalled and slot >= policy.candidates - rules.explore_slots
        window, band = rules.prune_window, round(opened.noise_band, 6)
        return Brief(
            candidate=number,
            parent=opened.parent,
            seed=derive_seed(self.evaluator.seed, "proposal", number),
            max_edits=opened.max_edits,
            max_changed_lines=policy.edits.max_changed_lines,
            noise_band=band,
            evidence=evidence,
            analysis=opened.analysis,
            history=earlier if rules.history else [],
            explore=exploration.untried_components(settled) if explores else [],
            prune=exploration.prune_targets(settled, opened.round, window, band) if window else [],
            diff_of=self.diff_of,
            standing=self._standing(opened),
            about=self.project.config.about,
            instructions=self.project.config.instructions,
            cost=policy.gate.cost,
            feedback=state.feedback[-_FEEDBACK:],
            inherited=self._inherited if rules.history else [],
        )

    def _standing(self, opened: RoundOpened) -> dict[str, Any]:
        guards = self.project.config.guards.items()
        incumbent = self.project.harness_at(self.state.incumbent)
        trials = self.results.trials(measurement_key(incumbent, opened.setup))
        return {
            "score": round(opened.score, 4),
            "guards": {name: guard.model_dump(exclude_defaults=True) for name, guard in guards},
            "max_cost_growth": self.policy.gate.max_token_growth,
            "cost_growth": round(self.state.growth(self.state.incumbent), 4),
            "budget_left": opened.budget_left,
            "replay": any(trial.calls for trial in trials.values()),
        }

    @cached_property
    def _inherited(self) -> list[tuple[str, PastEdit]]:
        """Found by the harness's content, since a squash merge keeps no commit of the run."""
        project, start = self.project, self.state.start
        return [
            (run.name, past)
            for run in self.other_runs
            if any(run.line(tip) and project.same_harness(tip, start) for tip in run.tips)
            for past in self._history(run)
        ]

    def diff_of(self, edit: Edit) -> str:
        if (key := (edit.commit, edit.files)) not in self._diffs:
            parent = self.project.repo.objects.parents_of(edit.commit)[0]
            changes = self.project.shown_changes(parent, edit.commit)
            self._diffs[key] = "".join(c.patch for c in changes if c.path in edit.files)
        return self._diffs[key]

    @cached_property
    def _labels(self) -> set[str]:
        return label_fields(self.project.suite.all)

    def _history(self, state: RunState) -> Iterator[PastEdit]:
        """With what each figure rests on, and with no word of a task that is not to be seen."""
        in_mixes = tasks_in_mixes(state)
        for past in history(state):
            candidate, found = state.slots[past.candidate], past.comparison
            reason, trials = past.reason, None
            if past.outcome == "screened":
                reason = summarise([finding.for_proposer() for finding in candidate.findings or ()])
            elif past.outcome == "invalid" and candidate.verdict and candidate.verdict.is_private:
                reason = f"{reason.partition(':')[0]}, on a task that you are not shown"
            elif past.outcome == "invalid":
                reason = self._hidden(reason)
            if found:
                trials = in_mixes[past.candidate] if found.is_effect else self._cited(found.basis)
            counts = (trials.total(), len(trials)) if trials else (None, None)
            yield replace(past, reason=reason, trials=counts[0], tasks=counts[1])

    @cached_property
    def _hidden(self) -> Callable[[str], str]:
        return cache(partial(self.without_private, tasks=self.project.suite.evolve))

    def _cited(self, name: str) -> Counter[str] | None:
        """By task, how many of the candidate's trials a comparison used."""
        if name not in self._counted and (basis := self.results.basis(name)):
            self._counted[name] = Counter({row.task: len(row.candidate) for row in basis.rows})
        return self._counted.get(name)
