"""`approve`: a person releases a held candidate. Only a measured tree reaches the branch."""

from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.moving import move_branch, open_started
from git_evolve.errors import BudgetSpentError, ConfigError, GitError
from git_evolve.progress import Progress
from git_evolve.records import Verdict, counted
from git_evolve.redaction import redact_secrets
from git_evolve.search.judging.background import background_in_run, suite_name
from git_evolve.search.judging.holds import hold
from git_evolve.search.judging.pairing import check_safety, first_unused_trial
from git_evolve.search.parts import Match
from git_evolve.search.reapplying import lost, reapply, slot_between_rounds
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.lookup import find_candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.trials.evaluator import Evaluator
from git_evolve.trials.missing import UnmeasurableError


def approve(
    repo: Repository, name: str, given: str, reason: str, progress: Progress
) -> tuple[RunState, Candidate]:
    """Returns the candidate as it now stands: itself, or the one that applies it again."""
    with open_started(repo, name, progress) as context:
        state = context.log.state
        held = find_candidate(repo, state, given)
        if held.approval and held.stage is Stage.ACCEPTED:
            return state, held
        _require_held(state, held)
        commit = str(held.commit)
        tree = repo.objects.tree_of(commit)
        approval = events.Approved(held.number, tree, repo.person(), redact_secrets(reason))
        evaluator = context.evaluator_aside(context.project.config.runner)
        try:
            if not repo.is_ancestor(state.incumbent, commit):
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


def _release(
    context: Invocation, evaluator: Evaluator, held: Candidate, approval: events.Approved
) -> None:
    state, verdict = context.log.state, held.verdict
    assert verdict is not None and verdict.comparison is not None
    group = state.ahead(str(held.commit))
    if refusal := _check_new_safety_tasks(context, evaluator, held):
        publishing.record(context.log, [events.Judged(held.number, refusal)])
        return
    judged = [events.Judged(c.number, replace(verdict, outcome="accepted")) for c in group]
    move_branch(context, str(held.commit), verdict.comparison.candidate, [approval, *judged])


def _check_new_safety_tasks(
    context: Invocation, evaluator: Evaluator, held: Candidate
) -> Verdict | None:
    """An approval buys off no safety task, not even one that was added since."""
    commit, incumbent = str(held.commit), context.log.state.incumbent
    if all(task.key in evaluator.history(commit) for task in context.project.suite.must_pass):
        return None
    with (
        evaluator.open(incumbent, "the current harness") as base,
        evaluator.open(commit, f"candidate {held.number}", candidate=held.number) as measured,
    ):
        try:
            refusal = check_safety(base, measured, context.policy, 0)
        except UnmeasurableError as error:
            return error.verdict
    return refusal.verdict(held.comparison) if refusal else None


def _apply_again(
    context: Invocation, evaluator: Evaluator, held: Candidate, approval: events.Approved
) -> Candidate:
    """The branch has moved, so the approved tree would undo what it has gained."""
    state, group = context.log.state, context.log.state.ahead(str(held.commit))
    again = _interrupted(state, held) or _pick(context, evaluator, group, approval)
    terms = next(p.terms for p in reversed(state.proofs) if p.terms.commit == again.commit)
    verdict = _judge_again(context, evaluator, held, again, terms)
    if verdict.outcome == "accepted" and not _has_same_files(context, group, again):
        verdict = hold(context.project, state, terms.commit, verdict) or verdict
    fate = f"the branch had moved when it was approved, and it goes on as candidate {again.number}"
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
    if held.verdict and project.same_harness(str(held.commit), terms.commit):
        # Only files outside the harness have moved, so this is the harness that was measured.
        refusal = _check_new_safety_tasks(context, evaluator, held)
        return refusal or replace(held.verdict, outcome="accepted")
    context.progress.say(
        f"{state.branch} has moved since candidate {held.number} was measured. Applied again as "
        f"candidate {again.number}, it is measured in at most {counted(terms.rollouts, 'rollout')}."
    )
    with (
        evaluator.open(terms.base, "the current harness", candidate=again.number) as base,
        evaluator.open(terms.commit, f"candidate {again.number}", candidate=again.number) as tip,
    ):
        suite = suite_name(evaluator, context.gate.plan)
        background = background_in_run(state, terms.base, state.ahead(terms.commit), suite)
        match = Match(terms, base, tip)
        return context.judge.on_new_trials(context.gate.comparer, match, background)


def _interrupted(state: RunState, held: Candidate) -> Candidate | None:
    open_terms = {p.terms.commit for p in state.proofs if p.terms.base == state.incumbent}
    picks = (c for c in state.slots.values() if c.origin == held.number and not c.verdict)
    return next((candidate for candidate in picks if candidate.commit in open_terms), None)


def _pick(
    context: Invocation, evaluator: Evaluator, group: list[Candidate], approval: events.Approved
) -> Candidate:
    state, ledger = context.log.state, evaluator.billing.ledger
    picks, tip = list[events.Proposed](), state.incumbent
    for candidate in group:
        picks.append(
            reapply(
                context.project, state.name, slot_between_rounds(state, len(picks)), candidate, tip
            )[0]
        )
        if not (tip := picks[-1].commit or ""):
            raise GitError(
                f"Candidate {candidate.number} conflicts with what {state.branch} has gained, or "
                f"adds nothing to it. Merge {publishing.branch_of(state.name, group[-1])} into a "
                "branch of your own, and judge that with `git evolve review`."
            )
    ledger.require_rollouts(2, "a comparison")
    gate, first = context.policy.gate, first_unused_trial(evaluator, [state.incumbent, tip])
    rollouts = int(min(ledger.rollouts_left, gate.max_rollouts))
    terms = events.ProofOpened(state.incumbent, tip, "", first, rollouts, gate.error_rate)
    context.log.record(approval, *picks, terms)
    return state.slots[picks[-1].candidate]


def _has_same_files(context: Invocation, group: list[Candidate], again: Candidate) -> bool:
    """Whether every file that the person read the change of is, byte for byte, as they read it."""
    objects, approved = context.project.repo.objects, str(group[-1].commit)
    paths = (change.path for change in objects.changes(group[0].parent, approved))
    return all(objects.entry(approved, p) == objects.entry(again.commit, p) for p in paths)
