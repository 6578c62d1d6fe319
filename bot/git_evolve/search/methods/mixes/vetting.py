"""What the leaders must pass as a whole before their proof: the critic, and safety tasks."""

from dataclasses import dataclass, field

from git_evolve.llm.client import Purpose
from git_evolve.records import Task, Verdict, summarise
from git_evolve.search.methods.mixes.study import Study
from git_evolve.search.mixing.sets import Mix
from git_evolve.stats.limits import check_must_pass


@dataclass
class Vetting:
    """Finds a fault of the leaders, and has it traced, so that the rest of them can go on."""

    study: Study
    _screened: dict[Mix, Verdict | None] = field(default_factory=dict)

    def finds_leak(self, leaders: Mix, commit: str) -> bool:
        if (verdict := self._screen(leaders, commit)) is None:
            return False
        tracer = self.study.experiment.tracer
        if not tracer.trace(leaders, self._screen):
            tracer.keep_apart(leaders, verdict)
        return True

    def finds_unsafe(self, leaders: Mix, commit: str) -> bool:
        """False also if the incumbent fails as they do. The proof then says so."""
        given, experiment = self.study.given, self.study.experiment
        first, policy = experiment.next_trial, given.policy
        suspects: list[Task] = given.project.suite.must_pass

        def probe(mix: Mix, commit: str) -> Verdict | None:
            with given.evaluator.open(commit, "the leaders", step="trace") as harness:
                for number in range(first, first + policy.gate.trials):
                    seen = harness.measure(suspects, range(number, number + 1))
                    for task in suspects:
                        trials = ((task, trial) for trial in seen.trials[task.key])
                        if refusal := check_must_pass(trials, policy.curriculum.pass_score):
                            suspects[:] = [task]
                            return refusal.verdict(None)
            return None

        return bool(suspects and probe(leaders, commit) and experiment.tracer.trace(leaders, probe))

    def _screen(self, mix: Mix, commit: str) -> Verdict | None:
        state = self.study.state
        if not mix or (len(mix) == 1 and state.slots[min(mix)].parent == state.incumbent):
            return None  # it was screened as it stands
        if mix not in self._screened:
            edits = [edit for number in sorted(mix) for edit in state.slots[number].edits]
            purpose, seen = Purpose("critic", max(mix)), state.shown(state.slots[n] for n in mix)
            screening = self.study.given.critic.screen(
                state.incumbent, commit, purpose, edits, candidates=len(mix), seen=seen
            )
            found = screening.findings
            self._screened[mix] = Verdict("screened", summarise(found), "critic") if found else None
        return self._screened[mix]
