"""Telling the user what became of a candidate."""

from collections.abc import Sequence

from git_evolve.progress import Progress
from git_evolve.records import Verdict, counted
from git_evolve.stats.rulings import describe_effect
from git_evolve.store.state.candidate import Candidate


def announce(progress: Progress, candidate: Candidate) -> None:
    assert candidate.verdict is not None
    verdict = candidate.verdict
    if verdict.outcome == "accepted" and verdict.comparison:
        progress.show_best(verdict.comparison.candidate)
    heading = f"Candidate {candidate.number} {verdict.outcome}: {verdict.explanation}"
    hypotheses = (edit.hypothesis for edit in candidate.edits)
    progress.say("\n  ".join([heading, *hypotheses, *_details(verdict)]))


def announce_together(progress: Progress, leaders: Sequence[Candidate], proof: Verdict) -> None:
    """The proof speaks of the set, so each edit's own effect is given below it."""
    if len(leaders) == 1:
        announce(progress, leaders[0])
        return
    assert leaders[-1].verdict is not None
    if proof.outcome == "accepted" and proof.comparison:
        progress.show_best(proof.comparison.candidate)
    numbers = ", ".join(str(candidate.number) for candidate in leaders)
    lines = [f"Candidates {numbers} {leaders[-1].verdict.outcome}: together, {proof.explanation}"]
    for candidate in leaders:
        lines.append(f"{candidate.number}: {' '.join(e.hypothesis for e in candidate.edits)}")
        lines += [f"  {describe_effect(candidate.effect)}"] if candidate.effect else []
    progress.say("\n  ".join([*lines, *_details(proof)]))


def _details(verdict: Verdict) -> list[str]:
    slices = (
        f"score on {s.name} ({counted(s.tasks, 'task')}): {(s.candidate - s.base) * 100:+.1f} "
        f"({s.low * 100:+.1f} to {s.high * 100:+.1f} points)"
        for s in (verdict.comparison.slices if verdict.comparison else ())
    )
    return [*slices, *verdict.sensitive, *verdict.flags]
