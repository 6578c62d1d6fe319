"""A method that aims at the first failing task, and keeps the first edit that fixes it."""

from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.records import Verdict
from git_evolve.search.judging.fixed_trials import FixedTrialsGate
from git_evolve.search.offers import SCORES, CurriculumOffer, GateOffer, PromoterOffer
from git_evolve.search.parts import Assessment, Curriculum, Focus, GatePlan, Promoter
from git_evolve.stats import statistics
from git_evolve.store.state import publishing

ONCE = range(1)


@dataclass
class FirstFailure(Curriculum):
    tasks: list

    def choose(self, parent):
        scores = parent.require(self.tasks, ONCE)
        failing = [task for task in self.tasks if scores.task_score(task) < 1][:1]
        return Focus(failing, ONCE, parent.stored(failing, ONCE), needs_edit=bool(failing))

    def describe(self, opened):
        return "aiming at the first failure"


class FixesIt(FixedTrialsGate):
    @property
    def plan(self):
        return GatePlan(self.suite.evolve, ONCE, 1, self.policy.rounds)

    def noise_sd(self, unchanged):
        return 0

    def try_in_round(self, case, background):
        before, after = case.focus.seen, self.measure(case, case.focus.tasks, ONCE)
        outcome, reason = ("accepted", "fixed it") if after.score else ("rejected", "missed it")
        comparison = statistics.compare_as_sample(before, after)
        return Assessment(Verdict(outcome, reason, "toy", comparison), (before, after))


@dataclass
class FirstComeFirstServed(Promoter):
    log: object

    def close(self, opened, measure):
        kept = [c for c in self.log.state.in_round(opened.round) if c.is_kept]
        verdicts = [
            events.Judged(c.number, replace(c.verdict, outcome="lost" if place else "accepted"))
            for place, c in enumerate(kept)
        ]
        tip = kept[0].commit if kept else opened.parent
        publishing.record(
            self.log, [*verdicts, events.RoundClosed(opened.round, tip, opened.score)]
        )
        return bool(kept)

    def salvage(self, opened):
        self.close(opened, None)


PARTS = (
    CurriculumOffer(
        "first_failure", lambda given: FirstFailure(given.project.suite.evolve), "one task"
    ),
    GateOffer(
        "fixes_it", lambda given: FixesIt(given.policy, given.project.suite), "one task", SCORES
    ),
    PromoterOffer("first_come", lambda given: FirstComeFirstServed(given.log), SCORES),
)
