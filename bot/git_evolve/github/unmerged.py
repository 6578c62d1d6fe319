"""What a run has that the user's branch has not."""

from git_evolve.commands.common.following import taken_tip
from git_evolve.project.base import Project
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def unmerged(project: Project, state: RunState, commit: str) -> list[Candidate]:
    """The candidates of `commit` that the project's own commit lacks, oldest first."""
    if not commit or project.same_harness(commit, project.commit):
        return []
    taken = [*state.taken, taken_tip(project, state, project.commit)]
    there = {candidate for tip in filter(None, taken) for candidate in state.line(tip)}
    line = (candidate for candidate in state.line(commit) if candidate not in there)
    return [c for c in line if not project.repo.is_ancestor(str(c.commit), project.commit)]


def to_merge(project: Project, state: RunState, commit: str) -> list[Candidate]:
    """The same, but a reverted candidate and its undo cancel out."""
    line = unmerged(project, state, commit)
    reverted = {candidate.number for candidate in line if candidate.reverted}
    return [c for c in line if c.standing_edits and c.proposals[0].reverts not in reverted]
