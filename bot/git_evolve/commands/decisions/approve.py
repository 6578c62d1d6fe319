"""`approve`: a person releases a held candidate. Only a measured tree reaches the branch."""

from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.moving import move_branch, open_started
from git_evolve.commands.common.scope import keep_to_harness
from git_evolve.commands.decisions.second_try import apply_again, judge_anew
from git_evolve.concurrency import run_async
from git_evolve.engine.holds import hold
from git_evolve.engine.pairing import Pairing
from git_evolve.engine.reapplying import lost
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.harness import open_harness
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.progress import Progress
from git_evolve.records import Verdict
from git_evolve.redaction import redact_secrets
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.history import find_candidate
from git_evolve.store.state.run_state import RunState


def approve(
    repo: Repository, name: str, given: str, reason: str, progress: Progress
) -> tuple[RunState, Candidate]:
    """Returns the candidate as it now stands: itself, or the one that applies it again."""
    with open_started(repo, name, progress) as context:
        state = context.log.state
        keep_to_harness(context)
        held = find_candidate(repo, state, given)
        if held.approval and held.stage is Stage.ACCEPTED:
            return state, held
        _require_held(state, held)
        commit = str(held.commit)
        tree = repo.objects.tree_of(commit)
        approval = events.Approved(held.number, tree, repo.person(), redact_secrets(reason))
        evaluator = context.evaluator_aside(context.project.config.runner)
        try:
            if not (repo.is_ancestor(state.incumbent, commit) and _is_still_true(evaluator, held)):
                return state, _apply_again(context, evaluator, held, approval)
            _release(context, evaluator, held, approval)
        except BudgetSpentError as spent:
            raise ConfigError(
                f"evolve.yaml: budget: {spent}. Raise it, and approve again."
            ) from None
        return state, held


def _require_held(state: RunState, candidate: Candidate) -> None:
    assert candidate.verdict is not None
    if candidate in state.held:
        return
    if above := next((c for c in state.held if candidate in state.line(str(c.commit))), None):
        raise ConfigError(
            f"Candidate {candidate.number} was measured only as part of candidate {above.number}. "
            f"Read that, and approve {above.number}."
        )
    waiting = ", ".join(str(c.number) for c in state.held) or "none"
    raise ConfigError(
        f"Candidate {candidate.number} is {candidate.verdict.outcome}, and only a held one can be "
        f"approved. Held now: {waiting}."
    )


def _is_still_true(evaluator: Evaluator, held: Candidate) -> bool:
    """Whether the trials that its verdict came from still apply."""
    commit = str(held.commit)
    basis = held.comparison and evaluator.results.basis(held.comparison.basis)
    key = evaluator.key_of(commit)
    return bool(evaluator.results.trials(key)) and (not basis or key in basis.keys)


def _release(
    context: Invocation, evaluator: Evaluator, held: Candidate, approval: events.Approved
) -> None:
    state, verdict = context.log.state, held.verdict
    assert verdict is not None and verdict.comparison is not None
    group = state.ahead(str(held.commit))
    if refusal := run_async(_check_new_safety_tasks(context, evaluator, held)):
        publishing.record(context.log, [events.Judged(held.number, refusal)])
        return
    judged = [events.Judged(c.number, replace(verdict, outcome="accepted")) for c in group]
    move_branch(context, str(held.commit), verdict.comparison.candidate, [approval, *judged])


async def _check_new_safety_tasks(
    context: Invocation, evaluator: Evaluator, held: Candidate
) -> Verdict | None:
    """An approval buys off no safety task, not even one that was added since."""
    commit, incumbent = str(held.commit), context.log.state.incumbent
    if all(task.key in evaluator.history(commit) for task in context.project.suite.must_pass):
        return None
    async with (
        open_harness(evaluator, incumbent, "the current harness") as base,
        open_harness(
            evaluator, commit, f"candidate {held.number}", candidate=held.number
        ) as measured,
    ):
        try:
            refusal = await Pairing(base, measured).check_safety(context.policy, 0)
        except UnmeasurableError as error:
            return error.verdict
    return refusal.verdict(held.comparison) if refusal else None


def _apply_again(
    context: Invocation, evaluator: Evaluator, held: Candidate, approval: events.Approved
) -> Candidate:
    """For a verdict that is stale, or a tree that would undo what the branch has gained since."""
    state, group = context.log.state, context.log.state.ahead(str(held.commit))
    again, terms = apply_again(context, evaluator, group, approval)
    verdict = _judge_again(context, evaluator, held, again, terms)
    if verdict.outcome == "accepted" and not _has_same_files(context, group, again):
        verdict = hold(context.project, state, terms.commit, verdict) or verdict
    has_moved = not context.project.repo.is_ancestor(state.incumbent, str(held.commit))
    why = "the branch had moved" if has_moved else "its trials no longer applied"
    fate = f"{why} when it was approved, and it goes on as candidate {again.number}"
    outcome: list[events.Event] = [
        *(events.Judged(c.number, lost(c, fate)) for c in group),
        *(events.Judged(c.number, verdict) for c in state.ahead(terms.commit)),
        events.ProofClosed(terms.commit, verdict),
    ]
    if verdict.outcome == "accepted" and verdict.comparison:
        carried = replace(approval, candidate=again.number)
        move_branch(context, terms.commit, verdict.comparison.candidate, [*outcome, carried])
    else:
        publishing.record(context.log, outcome)
    return again


def _judge_again(
    context: Invocation,
    evaluator: Evaluator,
    held: Candidate,
    again: Candidate,
    terms: events.ProofOpened,
) -> Verdict:
    state, project = context.log.state, context.project
    is_same = project.same_harness(str(held.commit), terms.commit)
    if held.verdict and is_same and _is_still_true(evaluator, held):
        # Only files outside the harness have moved, so this is the harness that was measured.
        refusal = run_async(_check_new_safety_tasks(context, evaluator, held))
        return refusal or replace(held.verdict, outcome="accepted")
    if not is_same:
        context.progress.say(
            f"{state.branch} has moved since candidate {held.number} was measured."
        )
    return judge_anew(context, evaluator, again, terms)


def _has_same_files(context: Invocation, group: list[Candidate], again: Candidate) -> bool:
    """Whether every file that the person read the change of is, byte for byte, as they read it."""
    objects, approved = context.project.repo.objects, str(group[-1].commit)
    paths = (change.path for change in objects.changes(group[0].parent, approved))
    return all(objects.entry(approved, p) == objects.entry(again.commit, p) for p in paths)
