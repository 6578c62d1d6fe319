"""Promoting each round's best candidate, as both papers do."""

from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Comparison, Verdict
from git_evolve.search.announcing import announce
from git_evolve.search.judging.holds import hold
from git_evolve.search.parts import Measure, Promoter
from git_evolve.search.reapplying import UNMEASURED
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog


@dataclass
class RoundWinner(Promoter):
    """The best of a round's kept candidates moves the branch, and the others lose."""

    project: Project
    log: RunLog
    progress: Progress

    def wins(self, comparison: Comparison, opened: events.RoundOpened) -> bool:
        """Whether a kept candidate may move the evolution branch."""
        return True

    def passed_over(self, verdict: Verdict, winner: Candidate | None) -> Verdict:
        """What becomes of a kept candidate that did not win its round."""
        assert winner is not None
        reason = f"{verdict.reason}; but candidate {winner.number} won the round"
        return replace(verdict, outcome="lost", reason=reason)

    def next_parent(self, opened: events.RoundOpened, measure: Measure) -> str | None:
        """The commit to build on next, or None for the incumbent."""
        return None

    def close(self, opened: events.RoundOpened, measure: Measure) -> bool:
        return self._promote(opened, self.next_parent(opened, measure))

    def salvage(self, opened: events.RoundOpened) -> None:
        if self._contenders(opened):
            self._promote(opened, None)

    def _promote(self, opened: events.RoundOpened, next_parent: str | None) -> bool:
        log, state = self.log, self.log.state
        pending = [c for c in state.in_round(opened.round) if c.is_pending]
        contenders, project = self._contenders(opened), self.project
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
            tip = self._land(winner)
            onward = None if next_parent == winner.commit else next_parent
            merged = None if tip == winner.commit else winner.commit
            closed = events.RoundClosed(opened.round, tip, _standing(winner)[0], onward, merged)
        # The journal moves first, and in one commit; the branch and the notes follow from it.
        log.record(*verdicts, closed)
        publishing.publish(log, changed)
        for candidate in pending:
            announce(self.progress, candidate)
        return bool(contenders)

    def _land(self, winner: Candidate) -> str:
        """The evolution branch's next tip. A winner from another line lands as a merge."""
        state, repo = self.log.state, self.project.repo
        commit = str(winner.commit)
        if repo.is_ancestor(state.incumbent, commit):
            return commit
        message = f"Take candidate {winner.number}, the new best, whole\n"
        tree = self.project.with_harness_of(state.incumbent, commit)
        return repo.commit(tree, state.incumbent, message, merged=commit)

    def _contenders(self, opened: events.RoundOpened) -> list[Candidate]:
        return [
            c
            for c in self.log.state.in_round(opened.round)
            if c.is_kept and c.comparison and self.wins(c.comparison, opened)
        ]

    def _final(
        self, candidate: Candidate, winner: Candidate | None, line: list[Candidate]
    ) -> Verdict:
        assert candidate.verdict is not None
        if not candidate.is_kept:
            return UNMEASURED
        if candidate not in line:
            return self.passed_over(candidate.verdict, winner)
        carried = "" if candidate is line[-1] else f"; it landed under candidate {line[-1].number}"
        return replace(
            candidate.verdict, outcome="accepted", reason=candidate.verdict.reason + carried
        )


def _standing(candidate: Candidate) -> tuple[float, float]:
    """The higher score wins; between equals, the cheaper."""
    assert candidate.comparison is not None
    return round(candidate.comparison.candidate, 9), -(candidate.comparison.cost or 0)
