"""`remeasure`: a person gives a candidate a second chance, under today's config and waivers."""

from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.following import follow_own_branch
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.moving import move_branch, open_started
from git_evolve.commands.common.scope import keep_to_harness
from git_evolve.commands.decisions.second_try import apply_again, judge_anew
from git_evolve.concurrency import run_async
from git_evolve.critic.rule_review import RuleReview
from git_evolve.critic.screening import Critic
from git_evolve.engine.holds import hold
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.llm.client import Model, Purpose
from git_evolve.progress import Progress
from git_evolve.records import Verdict, summarise
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.history import find_candidate
from git_evolve.store.state.run_state import RunState


def remeasure(
    repo: Repository, name: str, given: str, progress: Progress
) -> tuple[RunState, Candidate]:
    """Returns the new candidate with its verdict, or the old one if the critic still refuses it."""
    with open_started(repo, name, progress) as context:
        state = context.log.state
        candidate = find_candidate(repo, state, given)
        _require_measurable(state, candidate)
        follow_own_branch(context)
        keep_to_harness(context)
        evaluator = context.evaluator_aside(context.project.config.runner)
        try:
            if not _passes_critic(context, evaluator, candidate):
                return state, candidate
            return state, _measure(context, evaluator, candidate)
        except BudgetSpentError as spent:
            raise ConfigError(f"evolve.yaml: budget: {spent}. Raise it, and ask again.") from None


def _require_measurable(state: RunState, candidate: Candidate) -> None:
    number, flags = candidate.number, state.flags
    if candidate.stage is Stage.HELD:
        fix = f"`git evolve approve {number}{flags}` releases it."
        raise ConfigError(f"Candidate {number} has passed already, and is held. {fix}")
    if state.versions(candidate)[0].number in state.applied(state.incumbent):
        fix = f"`git evolve audit{flags}` measures the accepted edits again."
        raise ConfigError(f"Candidate {number} is on {state.branch} already. {fix}")
    if candidate.commit is None:
        raise ConfigError(
            f"Candidate {number} has no commit, as its draft held a secret, was too large or did "
            "not apply. Make the edit on a branch of your own, and use `git evolve review`."
        )


def _passes_critic(context: Invocation, evaluator: Evaluator, candidate: Candidate) -> bool:
    project, state, ledger = context.project, context.log.state, evaluator.ledger
    settings = project.config.model
    model = Model(settings, ledger, context.progress) if settings else None
    rules = RuleReview(project, state)
    critic = Critic(project, context.policy, context.workspace, ledger, model, rules)
    purpose, seen = Purpose("critic", candidate.number), state.shown([candidate])
    screening = run_async(
        critic.screen(candidate.parent, str(candidate.commit), purpose, candidate.edits, seen=seen)
    )
    for waiver in screening.waived:
        context.progress.say(str(waiver))
    if findings := tuple(screening.findings):
        verdict = Verdict("screened", summarise(findings), "critic")
        refusal: list[events.Event] = [
            events.Screened(candidate.number, findings),
            events.Judged(candidate.number, verdict),
        ]
        publishing.record(context.log, refusal)
    return not findings


def _measure(context: Invocation, evaluator: Evaluator, candidate: Candidate) -> Candidate:
    state = context.log.state
    if state.open_round:  # the new candidate comes between two rounds
        move_branch(context, state.incumbent, state.score, [])
    again, terms = apply_again(context, evaluator, [candidate])
    verdict = judge_anew(context, evaluator, again, terms)
    if verdict.outcome == "accepted":
        verdict = hold(context.project, state, terms.commit, verdict) or verdict
    outcome: list[events.Event] = [
        events.Judged(again.number, verdict),
        events.ProofClosed(terms.commit, verdict),
    ]
    if candidate.verdict and verdict.outcome in ("accepted", "held"):
        reason = (
            f"{candidate.verdict.reason}; measured again, it goes on as candidate {again.number}"
        )
        moved_on = replace(candidate.verdict, outcome="lost", reason=reason, rule="")
        outcome.append(events.Judged(candidate.number, moved_on))
    if verdict.outcome == "accepted" and verdict.comparison:
        move_branch(context, terms.commit, verdict.comparison.candidate, outcome)
    else:
        publishing.record(context.log, outcome)
    return again
