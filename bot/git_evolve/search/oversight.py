"""What a verdict leaves to a person: a hold on a sensitive change, and a flag on a narrow gain."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from git_evolve.records import Edit, Verdict
from git_evolve.rules import paired
from git_evolve.rules.overfit import seen_only
from git_evolve.rules.sensitivity import sensitive_reasons
from git_evolve.store.project import Project
from git_evolve.store.state import RunState
from git_evolve.trials.evaluator import Subject


def sensitive(project: Project, base: str, commit: str, edits: Sequence[Edit]) -> tuple[str, ...]:
    changes = [c for c in project.repo.objects.changes(base, commit) if c.path in project.harness]
    config = project.config
    return tuple(sensitive_reasons(changes, edits, config.sensitive, config.components))


def hold(project: Project, state: RunState, commit: str, verdict: Verdict) -> Verdict | None:
    """The verdict as `held`, if moving the branch to `commit` needs a person's word."""
    edits = [edit for candidate in state.ahead(commit) for edit in candidate.edits]
    reasons = sensitive(project, state.incumbent, commit, edits)
    return replace(verdict, outcome="held", sensitive=reasons) if reasons else None


def flagged(
    verdict: Verdict, base: Subject, candidate: Subject, seen: Collection[str], first_trial: int = 0
) -> Verdict:
    """From stored trials; it spends nothing, and changes no outcome."""
    is_kept = verdict.outcome in ("accepted", "pending")
    if not (is_kept and verdict.comparison and verdict.comparison.gain > 0):
        return verdict
    tasks = base.evaluator.project.suite.judged
    pairs = paired.from_history(tasks, base.history(), candidate.history())
    flag = seen_only([pair for pair in pairs if pair.candidate.number >= first_trial], seen)
    return replace(verdict, flags=(flag,)) if flag else verdict
