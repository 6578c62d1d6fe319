"""How kept candidates reach the evolution branch. In the papers, each round has a winner."""

from dataclasses import dataclass, replace
from typing import Protocol

from git_evolve import events
from git_evolve.progress import Progress
from git_evolve.records import Verdict
from git_evolve.search.context import RunContext
from git_evolve.search.gates import RoundGate
from git_evolve.search.lineage import Lineage
from git_evolve.search.oversight import hold
from git_evolve.store import derived
from git_evolve.store.candidate import Candidate

UNMEASURED = Verdict("inconclusive", "its round ended before it was measured", "unmeasured")


class Promotion(Protocol):
    def prepare(self) -> None:
        """Do what is due before a round, or raise if the search must stop."""

    def close(self, opened: events.RoundOpened, next_parent: str | None) -> bool:
        """End the round. True if the search has moved on."""

    def salvage(self, opened: events.RoundOpened) -> None:
        """End a round that the budget cut short, if leaving it open would lose something."""

    def finish(self, *, is_final: bool) -> None:
        """The search has stopped: for good, or only for this invocation."""


@dataclass
class RoundWinner:
    context: RunContext
    gate: RoundGate
    lineage: Lineage

    def prepare(self) -> None:
        """Nothing happens between rounds."""

    def finish(self, *, is_final: bool) -> None:
        """Each round has settled its own candidates."""

    def salvage(self, opened: events.RoundOpened) -> None:
        if self._contenders(opened):
            self.close(opened, None)

    def close(self, opened: events.RoundOpened, next_parent: str | None) -> bool:
        log, state = self.context.log, self.context.log.state
        pending = [c for c in state.in_round(opened.round) if c.is_pending]
        contenders, project = self._contenders(opened), self.context.project
        holds = {c: hold(project, state, str(c.commit), c.verdict) for c in contenders if c.verdict}
        winner = max((c for c in contenders if not holds[c]), key=_standing, default=None)
        if any(holds[c] and c.commit == next_parent for c in contenders):
            next_parent = None
        # Candidates that were waiting in the winner's line reach the branch with it.
        line = state.line(str(winner.commit)) if winner else []
        changed = [*(c for c in line if c.is_pending and c not in pending), *pending]
        verdicts = [
            events.Judged(c.number, holds.get(c) or self._final(c, winner, line)) for c in changed
        ]
        closed = events.RoundClosed(opened.round, state.incumbent, opened.score, next_parent)
        if winner:
            tip = self.lineage.land(winner)
            onward = None if next_parent == winner.commit else next_parent
            merged = None if tip == winner.commit else winner.commit
            closed = events.RoundClosed(opened.round, tip, _standing(winner)[0], onward, merged)
        # The journal moves first, and in one commit; the branch and the notes follow from it.
        log.record(*verdicts, closed)
        derived.publish(log, changed)
        for candidate in pending:
            announce(self.context.progress, candidate)
        return bool(contenders)

    def _contenders(self, opened: events.RoundOpened) -> list[Candidate]:
        return [
            c
            for c in self.context.log.state.in_round(opened.round)
            if c.is_kept and c.comparison and self.gate.wins(c.comparison, opened)
        ]

    def _final(
        self, candidate: Candidate, winner: Candidate | None, line: list[Candidate]
    ) -> Verdict:
        assert candidate.verdict is not None
        if not candidate.is_kept:
            return UNMEASURED
        if candidate not in line:
            return self.gate.passed_over(candidate.verdict, winner)
        carried = "" if candidate is line[-1] else f"; it landed under candidate {line[-1].number}"
        return replace(
            candidate.verdict, outcome="accepted", reason=candidate.verdict.reason + carried
        )


def announce(progress: Progress, candidate: Candidate) -> None:
    assert candidate.verdict is not None
    verdict = candidate.verdict
    if verdict.outcome == "accepted" and verdict.comparison:
        progress.show_best(verdict.comparison.candidate)
    heading = f"Candidate {candidate.number} {verdict.outcome}: {verdict.explanation}"
    hypotheses = (edit.hypothesis for edit in candidate.edits)
    progress.say("\n  ".join([heading, *hypotheses, *verdict.sensitive, *verdict.flags]))


def _standing(candidate: Candidate) -> tuple[float, float]:
    """The higher score wins; between equals, the fewer tokens."""
    assert candidate.comparison is not None
    return round(candidate.comparison.candidate, 9), -(candidate.comparison.tokens or 0)
