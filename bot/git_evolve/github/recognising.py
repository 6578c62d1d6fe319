"""Recognising a run's own work in a change, whatever its branch and its commits are called.

A second opinion would cost rollouts, and could turn a hold into a pass.
"""

from typing import Literal

from git_evolve.project.base import Project
from git_evolve.store.state.run_log import has_commits, read_logs

_NEWEST = 50


def verdict_of_run(project: Project, head: str) -> tuple[Literal["accepted", "held"], str] | None:
    """With the run's name, if `head` does to the base's harness just what a run has judged."""
    for state in read_logs(project.repo, "runs"):
        if not has_commits(project.repo, state):
            continue
        if any(_is_same_change(project, head, str(c.commit)) for c in state.held):
            return "held", state.name
        line = (str(candidate.commit) for candidate in state.line(state.incumbent))
        judged = list(dict.fromkeys([*line, *state.tips[1:]]))
        if head in judged or any(_is_same_change(project, head, c) for c in judged[::-1][:_NEWEST]):
            return "accepted", state.name
    return None


def _is_same_change(project: Project, head: str, commit: str) -> bool:
    repo = project.repo
    fork, own_fork = (repo.merge_base(project.commit, each) for each in (head, commit))
    merged = repo.objects.carry(own_fork, project.with_harness_of(own_fork, commit), fork)
    return merged is not None and project.same_harness(merged, head)
