"""Tracing a mix's fault, such as a crash or a leak, to the candidate or the pair behind it."""

from collections.abc import Callable
from dataclasses import dataclass

from git_evolve import events
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.missing import UnmeasurableError, outage
from git_evolve.progress import Progress
from git_evolve.records import Measurement, Verdict
from git_evolve.search.announcing import announce
from git_evolve.search.mixing.merging import Merger
from git_evolve.search.mixing.running import MixRun
from git_evolve.search.mixing.sets import Mix, culprits
from git_evolve.store.state import publishing
from git_evolve.store.state.run_log import RunLog

Probe = Callable[[Mix, str], Verdict | None]
"""Given a mix and its commit, the verdict on it if it has the fault."""


@dataclass
class Tracer:
    """Drops the candidate that has a fault, or keeps apart those that have it only together."""

    log: RunLog
    evaluator: Evaluator
    progress: Progress
    merger: Merger

    def trace(self, mix: Mix, probe: Probe) -> bool:
        """False if the fault does not come again, or if the base has it too."""
        merger = self.merger

        def fault(part: Mix) -> Verdict | None:
            tree = merger.tree(whole := merger.links.closed(part))
            return probe(whole, merger.commit(whole, tree)) if tree else None

        found = culprits(mix, lambda part: fault(part) is not None)
        if not found or (verdict := fault(found)) is None:
            return False
        if len(found) > 1:
            self.keep_apart(found, verdict)
            return True
        candidate = self.log.state.slots[min(found)]
        below = Mix(merger.below(candidate))
        may_lack = verdict.outcome == "invalid" and below and merger.tree(below | found)
        if may_lack and fault(below | found) is None:
            needed = culprits(below, lambda part: fault(part | found) is None)
            self._learn(events.Needs(candidate.number, tuple(sorted(needed))))
            return True
        publishing.record(self.log, [events.Judged(candidate.number, verdict)])
        announce(self.progress, candidate)
        return True

    def keep_apart(self, mix: Mix, verdict: Verdict) -> None:
        self._learn(events.Clashed(tuple(sorted(mix)), verdict.reason))
        names = " and ".join(map(str, sorted(mix)))
        self.progress.say(f"Candidates {names} are kept apart. Together: {verdict.reason}")

    def trace_missing(self, run: MixRun, measured: Measurement) -> None:
        """Raises if nothing runs any more, so that an outage is blamed on no candidate."""
        lacking = (task for task in run.tasks if not measured.scores(task))
        task = min(lacking, key=lambda task: task.split != "evolve")

        def probe(mix: Mix, commit: str) -> Verdict | None:
            name = "a mix of candidates" if mix else "the current harness"
            with self.evaluator.open(commit, name, step="trace") as harness:
                found = harness.measure([task], run.numbers)
                if found.missing and not mix and not harness.is_working():
                    raise outage(name, found)
            crash = next((trial.feedback for trial in found.all_trials if trial.crashed), None)
            if crash is None and not found.missing:
                return None
            return UnmeasurableError(f"has no result: {crash or found.problem}", [task]).verdict

        self.trace(run.mix, probe)

    def _learn(self, fault: events.Clashed | events.Needs) -> None:
        self.log.record(fault)
        self.merger.learn(fault)
