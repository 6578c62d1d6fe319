"""Holding a change for a person's approval, where its score cannot show that it is safe."""

from collections.abc import Sequence
from dataclasses import replace

from git_evolve.critic.sensitivity import removed_passages, sensitive_reasons
from git_evolve.project.base import Project
from git_evolve.records import Edit, Verdict
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def sensitive(project: Project, base: str, commit: str, edits: Sequence[Edit]) -> tuple[str, ...]:
    objects, config = project.repo.objects, project.config
    changes = [c for c in objects.changes(base, commit) if c.path in project.harness]
    versions = objects.versions(base, commit, changes)
    return tuple(sensitive_reasons(changes, edits, config.sensitive, config.components, versions))


def removed_text(project: Project, state: RunState, candidate: Candidate) -> tuple[str, ...]:
    """The reasons to ask before taking out the user's own text, if that has gained no score."""
    objects, parent, commit = project.repo.objects, candidate.parent, str(candidate.commit)
    own = objects.changes(parent, commit)
    if not any(change.removed for change in own):
        return ()
    versions = objects.versions(parent, commit, own)
    earlier = (objects.changes(each.parent, str(each.commit)) for each in state.line(parent))
    bots_own = {text.strip() for changes in earlier for c in changes for _, text in c.added}
    return tuple(
        f"takes out your text in {passage}, and is not shown to gain score; as far as the trials "
        "show, no task depends on those lines, so only you can tell whether they are needed"
        for passage in removed_passages(versions, bots_own)
    )


def hold(
    project: Project, state: RunState, commit: str, verdict: Verdict, also: Sequence[str] = ()
) -> Verdict | None:
    """The verdict as `held`, if moving the branch to `commit` needs a person's word."""
    edits = [edit for candidate in state.ahead(commit) for edit in candidate.edits]
    reasons = (*sensitive(project, state.incumbent, commit, edits), *also)
    return replace(verdict, outcome="held", sensitive=reasons) if reasons else None
