"""What a run has that the user's branch has not."""

from git_evolve.commands.common.merged_commits import taken_commits
from git_evolve.project.base import Project
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def unmerged(project: Project, state: RunState, commit: str) -> list[Candidate]:
    """The candidates of `commit` that the project's own commit lacks, oldest first."""
    if not commit or project.same_harness(commit, project.commit):
        return []
    repo, there = project.repo, {c for tip in state.taken for c in state.line(tip)}
    line = [c for c in state.line(commit) if c not in there and not c.is_dropped]
    line = [c for c in line if not repo.is_ancestor(str(c.commit), project.commit)]
    commits = [each for c in line for each in c.commits if each not in state.squashed]
    rest = set(commits) - taken_commits(repo, commits, commit, project.commit)
    return [candidate for candidate in line if rest.intersection(candidate.commits)]


def to_merge(project: Project, state: RunState, commit: str) -> list[Candidate]:
    """The same, but a reverted candidate and its undo cancel out."""
    line = unmerged(project, state, commit)
    reverted = {candidate.number for candidate in line if candidate.reverted}
    return [c for c in line if c.standing_edits and c.proposals[0].reverts not in reverted]
