"""Tracing a mix's fault, such as a crash or a leak, to the candidate or the pair behind it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from git_evolve import events
from git_evolve.critic.screening import Critic
from git_evolve.engine.announcing import announce
from git_evolve.engine.core import Engine
from git_evolve.evals.missing import UnmeasurableError, outage
from git_evolve.llm.client import Purpose
from git_evolve.methods.mixes.merging import Merger
from git_evolve.methods.mixes.sets import Mix, find_culprits
from git_evolve.records import Measurement, Verdict, summarise
from git_evolve.stats.limits import check_must_pass

Probe = Callable[[Mix, str], Awaitable[Verdict | None]]
"""Given a mix and its commit, the verdict on it if it has the fault."""


@dataclass
class Tracer:
    """Drops the candidate that has a fault, or keeps apart those that have it only together."""

    engine: Engine
    merger: Merger
    _screened: dict[Mix, Verdict | None] = field(default_factory=dict)

    async def trace_missing(self, mix: Mix, measured: Measurement, numbers: range) -> None:
        """Raises if nothing runs any more, so that an outage is blamed on no candidate."""
        lacking = (task for task in measured.tasks if not measured.scores(task))
        task = min(lacking, key=lambda task: task.split != "evolve")

        async def probe(mix: Mix, commit: str) -> Verdict | None:
            name = "a mix of candidates" if mix else "the current harness"
            async with self.engine.open(commit, name, "trace") as harness:
                found = await harness.measure([task], numbers)
                if found.missing and not mix and not await harness.is_working():
                    raise outage(name, found)
            crash = next((trial.feedback for trial in found.all_trials if trial.crashed), None)
            if crash is None and not found.missing:
                return None
            return UnmeasurableError(f"has no result: {crash or found.problem}", [task]).verdict

        await self._trace(mix, probe)

    async def finds_leak(self, critic: Critic, leaders: Mix, commit: str) -> bool:
        """Screen the leaders as a whole, since several edits may leak an answer only together."""
        state = self.engine.state

        async def screen(mix: Mix, commit: str) -> Verdict | None:
            if not mix or (len(mix) == 1 and state.slots[min(mix)].parent == state.incumbent):
                return None  # it was screened as it stands
            if mix not in self._screened:
                edits = [edit for number in sorted(mix) for edit in state.slots[number].edits]
                purpose, seen = (
                    Purpose("critic", max(mix)),
                    state.shown(state.slots[n] for n in mix),
                )
                screening = await critic.screen(
                    state.incumbent, commit, purpose, edits, candidates=len(mix), seen=seen
                )
                found = screening.findings
                self._screened[mix] = (
                    Verdict("screened", summarise(found), "critic") if found else None
                )
            return self._screened[mix]

        if (verdict := await screen(leaders, commit)) and not await self._trace(leaders, screen):
            self._keep_apart(leaders, verdict)
        return verdict is not None

    async def finds_unsafe(self, leaders: Mix, commit: str, first_trial: int) -> bool:
        """Run the must-pass tasks. False also if the incumbent fails too; the proof says so."""
        policy, suspects = self.engine.policy, self.engine.project.suite.must_pass

        async def probe(mix: Mix, commit: str) -> Verdict | None:
            async with self.engine.open(commit, "the leaders", "trace") as harness:
                for number in range(first_trial, first_trial + policy.gate.trials):
                    seen = await harness.measure(suspects, range(number, number + 1))
                    for task in suspects:
                        trials = ((task, trial) for trial in seen.trials[task.key])
                        if refusal := check_must_pass(trials, policy.curriculum.pass_score):
                            suspects[:] = [task]
                            return refusal.verdict(None)
            return None

        return bool(suspects and await probe(leaders, commit) and await self._trace(leaders, probe))

    async def _trace(self, mix: Mix, probe: Probe) -> bool:
        """False if the fault does not come again, or if the base has it too."""
        merger = self.merger

        async def fault(part: Mix) -> Verdict | None:
            tree = merger.tree(whole := merger.links.closed(part))
            return await probe(whole, merger.commit(whole, tree)) if tree else None

        async def works_with(part: Mix) -> bool:
            return await fault(part | found) is None

        found = await find_culprits(mix, fault)
        if not found or (verdict := await fault(found)) is None:
            return False
        if len(found) > 1:
            self._keep_apart(found, verdict)
            return True
        candidate = self.engine.state.slots[min(found)]
        below = Mix(merger.below(candidate))
        may_lack = verdict.outcome == "invalid" and below and merger.tree(below | found)
        if may_lack and await works_with(below):
            needed = await find_culprits(below, works_with)
            self._learn(events.Needs(candidate.number, tuple(sorted(needed))))
            return True
        self.engine.record(events.Judged(candidate.number, verdict))
        announce(self.engine.progress, candidate)
        return True

    def _keep_apart(self, mix: Mix, verdict: Verdict) -> None:
        self._learn(events.Clashed(tuple(sorted(mix)), verdict.reason))
        names = " and ".join(map(str, sorted(mix)))
        self.engine.progress.say(f"Candidates {names} are kept apart. Together: {verdict.reason}")

    def _learn(self, fault: events.Clashed | events.Needs) -> None:
        self.engine.record(fault)
        self.merger.learn(fault)
