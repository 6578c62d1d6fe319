"""What a run's history adds to a verdict on one of its candidates."""

from collections.abc import Sequence
from dataclasses import replace

from git_evolve.events import AUDIT_ROUND
from git_evolve.records import Edit, digest
from git_evolve.rules.acceptance.novelty import novelty
from git_evolve.search.parts import Background, GatePlan
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.trials.evaluator import Evaluator


def background_in_run(
    state: RunState, base: str, candidates: Sequence[Candidate], suite: str | None = None
) -> Background:
    """For `candidates`, built on `base`. Given `suite`, scores on any other are left out."""
    edits = [edit for candidate in candidates for edit in candidate.edits]
    found = Background(
        growth=state.growth(base),
        novelty=novelty(edits, standing_edits(state, base)),
        shown=state.shown(candidates),
    )
    index = candidates[-1].round
    if index == AUDIT_ROUND or index in state.batches:
        return found  # its round has no score on the whole suite
    opened = state.rounds[index]
    if suite not in (None, opened.suite):
        return found
    return replace(found, best=max(state.scores(opened)), noise_sd=opened.noise_sd)


def standing_edits(state: RunState, commit: str) -> list[Edit]:
    """Those that the run built `commit` from, and that no person has reverted."""
    undoing = {c.reverted.undo for c in state.withdrawn if c.reverted}
    line = (c for c in state.line(commit) if not c.reverted and c.number not in undoing)
    return [edit for candidate in line for edit in candidate.edits]


def suite_name(evaluator: Evaluator, plan: GatePlan) -> str:
    """Names the tasks, runner and grader. Scores compare only within one suite."""
    tasks = (*evaluator.project.suite.evolve, *plan.tasks, *plan.other_tasks)
    return digest(evaluator.setup_key, sorted({task.key for task in tasks}), len(plan.trials))
