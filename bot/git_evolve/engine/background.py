"""What history adds to a verdict: the best score so far, growth in tokens, and novelty."""

from collections.abc import Sequence
from dataclasses import replace

from git_evolve.diffs.edit_rules import novelty
from git_evolve.engine.judging import Background
from git_evolve.events import AUDIT_ROUND
from git_evolve.project.base import Project
from git_evolve.records import Edit
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.history import versions_of
from git_evolve.store.state.run_log import read_logs
from git_evolve.store.state.run_state import RunState


def background_in_run(
    state: RunState, base: str, candidates: Sequence[Candidate], suite: str | None = None
) -> Background:
    """For `candidates`, built on `base`. Given `suite`, scores on any other are left out."""
    edits = [edit for candidate in candidates for edit in candidate.edits]
    found = Background(
        growth=state.growth(base),
        novelty=novelty(edits, _standing_edits(state, base)),
        shown=state.shown(candidates),
    )
    index = candidates[-1].round
    if index == AUDIT_ROUND or index in state.batches:
        return found  # its round has no score on the whole suite
    opened = state.rounds[index]
    if suite not in (None, opened.suite):
        return found
    return replace(found, best=max(state.scores(opened)), noise_sd=opened.noise_sd)


def background_of_branch(
    project: Project, fork: str, commit: str, edits: Sequence[Edit], suite: str
) -> Background:
    """For a review. A run's own candidates are judged as their run judges them."""
    runs, reviews = (
        read_logs(project.repo, "runs", with_discarded=True),
        read_logs(project.repo, "reviews"),
    )
    shown = [task.id for task in project.suite.evolve]  # a person may have read them all
    for run in runs:
        line = run.line(commit)
        for index, candidate in enumerate(line):
            if project.same_harness(candidate.parent, fork):
                return replace(
                    background_in_run(run, candidate.parent, line[index:], suite), shown=shown
                )
    here = (run for run in runs if project.repo.objects.exists(run.start))
    accepted = [(run.start, _standing_edits(run, run.incumbent)) for run in here]
    accepted += [
        (versions[0], list(review.edits))
        for log in reviews
        if (review := log.review) and review.verdict.outcome == "accepted"
        if (versions := versions_of(project.repo, review))
    ]
    entry = project.repo.objects.entry
    # A squash keeps no commit of what it merged, so the files must tell what the base has taken.
    winners = [
        edit
        for before, own in accepted
        for edit in own
        if edit.structural and any(entry(before, path) != entry(fork, path) for path in edit.files)
    ]
    return Background(novelty=novelty(edits, winners), shown=shown)


def _standing_edits(state: RunState, commit: str) -> list[Edit]:
    """Those that the run built `commit` from, and that no person has reverted."""
    undoing = {c.reverted.undo for c in state.withdrawn if c.reverted}
    line = (c for c in state.line(commit) if not c.reverted and c.number not in undoing)
    return [edit for candidate in line for edit in candidate.edits]
