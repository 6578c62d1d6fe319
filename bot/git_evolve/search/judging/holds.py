"""Holding a sensitive change for a person's approval, however well it scored."""

from collections.abc import Sequence
from dataclasses import replace

from git_evolve.project.base import Project
from git_evolve.records import Edit, Verdict
from git_evolve.rules.screening.sensitivity import sensitive_reasons
from git_evolve.store.state.run_state import RunState


def sensitive(project: Project, base: str, commit: str, edits: Sequence[Edit]) -> tuple[str, ...]:
    objects, config = project.repo.objects, project.config
    changes = [c for c in objects.changes(base, commit) if c.path in project.harness]
    versions = objects.versions(base, commit, changes)
    return tuple(sensitive_reasons(changes, edits, config.sensitive, config.components, versions))


def hold(project: Project, state: RunState, commit: str, verdict: Verdict) -> Verdict | None:
    """The verdict as `held`, if moving the branch to `commit` needs a person's word."""
    edits = [edit for candidate in state.ahead(commit) for edit in candidate.edits]
    reasons = sensitive(project, state.incumbent, commit, edits)
    return replace(verdict, outcome="held", sensitive=reasons) if reasons else None
