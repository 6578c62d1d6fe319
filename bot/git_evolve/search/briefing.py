"""Turning a round's evidence and the run's history into a proposer's brief."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from git_evolve.config.policy import Policy
from git_evolve.events import RoundOpened
from git_evolve.llm.client import Model
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Analysis, Edit, Measurement, PastEdit, Task, Trial, derive_seed
from git_evolve.redaction import redact_json
from git_evolve.roles.analyst import analyse_by_rule, analyse_with_model
from git_evolve.roles.brief import Brief, Evidence, Example
from git_evolve.rules.screening.leaks.corpus import label_fields
from git_evolve.rules.steering import exploration
from git_evolve.rules.steering.evidence import hide_private, pick_trials
from git_evolve.search.drafting import summarise
from git_evolve.store.state.history import history
from git_evolve.store.state.run_state import RunState
from git_evolve.trials.evaluator import MeasuredHarness

_FEEDBACK = 10


@dataclass
class Briefing:
    """Decides what the proposer is told."""

    project: Project
    policy: Policy
    state: RunState
    seed: int
    progress: Progress
    analyst: Model | None
    other_runs: Sequence[RunState]

    def example(self, measured: MeasuredHarness, task: Task, trial: Trial) -> Example:
        return self.example_from(measured.details(trial), task, trial)

    def example_from(self, details: Mapping[str, Any], task: Task, trial: Trial) -> Example:
        trace = details.get("trace")
        feedback, trace = hide_private([trial.feedback, trace], task, self._labels)
        # What was stored before a pattern was added to the config is redacted now.
        public, feedback, trace = redact_json([task.public, feedback, trace])
        return Example(task.id, public, trial.score or 0, feedback, trace)

    def gather(self, parent: MeasuredHarness, measurement: Measurement) -> Evidence:
        example = partial(self.example, parent)
        curriculum = self.policy.curriculum
        worst, best = pick_trials(measurement, curriculum.failures, curriculum.successes)
        return Evidence([example(*pair) for pair in worst], [example(*pair) for pair in best])

    def analyse(self, parent: str, suite: str, evidence: Evidence, *, by_model: bool) -> Analysis:
        """The same trials are not analysed twice."""
        if self.analyst is None or not by_model:
            return analyse_by_rule(evidence)
        for earlier in self.state.rounds[-1:]:
            if (earlier.parent, earlier.suite) == (parent, suite):
                return earlier.analysis
        self.progress.doing("analysing traces")
        return analyse_with_model(self.analyst, evidence, self.project.config.about)

    def brief(
        self, opened: RoundOpened, slot: int, number: int, evidence: Evidence, stalled: bool
    ) -> Brief:
        policy, state = self.policy, self.state
        rules = policy.steering
        earlier = [_for_proposer(state, past) for past in history(state) if past.candidate < number]
        settled = [past for past in earlier if past.round < opened.round]
        explores = stalled and slot >= policy.candidates - rules.explore_slots
        window = rules.prune_window
        return Brief(
            candidate=number,
            parent=opened.parent,
            seed=derive_seed(self.seed, "proposal", number),
            max_edits=opened.max_edits,
            max_changed_lines=policy.edits.max_changed_lines,
            noise_band=round(opened.noise_band, 6),
            evidence=evidence,
            analysis=opened.analysis,
            history=earlier if rules.history else [],
            explore=exploration.untried_components(settled) if explores else [],
            prune=exploration.prune_targets(settled, opened.round, window) if window else [],
            diff_of=self.diff_of,
            feedback=state.feedback[-_FEEDBACK:],
            inherited=self._inherited if rules.history else [],
        )

    @cached_property
    def _inherited(self) -> list[tuple[str, PastEdit]]:
        """Found by the harness's content, since a squash merge keeps no commit of the run."""
        project, start = self.project, self.state.start
        return [
            (run.name, _for_proposer(run, past))
            for run in self.other_runs
            if any(run.line(tip) and project.same_harness(tip, start) for tip in run.tips)
            for past in history(run)
        ]

    def diff_of(self, edit: Edit) -> str:
        objects = self.project.repo.objects
        changes = objects.changes(objects.parents_of(edit.commit)[0], edit.commit)
        return "".join(change.patch for change in changes if change.path in edit.files)

    @cached_property
    def _labels(self) -> set[str]:
        return label_fields(self.project.suite.all)


def _for_proposer(state: RunState, past: PastEdit) -> PastEdit:
    if past.outcome != "screened":
        return past
    findings = state.slots[past.candidate].findings or ()
    return replace(past, reason=summarise([finding.for_proposer() for finding in findings]))
