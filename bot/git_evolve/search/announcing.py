"""Telling the user what became of a candidate."""

from git_evolve.progress import Progress
from git_evolve.store.state.candidate import Candidate


def announce(progress: Progress, candidate: Candidate) -> None:
    assert candidate.verdict is not None
    verdict = candidate.verdict
    if verdict.outcome == "accepted" and verdict.comparison:
        progress.show_best(verdict.comparison.candidate)
    heading = f"Candidate {candidate.number} {verdict.outcome}: {verdict.explanation}"
    hypotheses = (edit.hypothesis for edit in candidate.edits)
    progress.say("\n  ".join([heading, *hypotheses, *verdict.sensitive, *verdict.flags]))
