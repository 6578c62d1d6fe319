"""Building the loop from a policy and a project."""

from functools import partial

from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.scope import keep_to_harness
from git_evolve.critic.rule_review import RuleReview
from git_evolve.critic.screening import Critic
from git_evolve.proposers.choice import make_proposer
from git_evolve.search import catalogue
from git_evolve.search.judging.background import suite_name
from git_evolve.search.loop import Loop
from git_evolve.search.offers import Supplies
from git_evolve.search.proposing.briefing import Briefing
from git_evolve.search.proposing.drafting import Drafter
from git_evolve.search.proposing.evidence_folder import EvidenceFolder
from git_evolve.store.state.run_log import has_commits, read_logs


def build_loop(context: Invocation) -> Loop:
    project, policy, log, ledger = context.project, context.policy, context.log, context.ledger
    config, workspace, progress = project.config, context.workspace, context.progress
    proposer = make_proposer(project, workspace, ledger, progress, context.replies)
    model = context.model(config.model)
    runs = read_logs(project.repo, "runs", but=log.name)
    others = [run for run in runs if has_commits(project.repo, run)]
    critic = Critic(
        project, policy, workspace, ledger, model, RuleReview(project, log.state, others)
    )
    analyst = model if proposer.reads_analysis else None
    briefing = Briefing(
        project, policy, log.state, context.seed, progress, analyst, others, log.results
    )
    gate = catalogue.build_gate(project, policy)
    evaluator = context.evaluator()
    drafter = Drafter(
        project,
        workspace,
        log,
        ledger,
        progress,
        policy.critic.repairs,
        proposer,
        critic,
        EvidenceFolder(briefing, evaluator),
        gate.plan.rollouts_per_candidate + gate.plan.rollouts_for_proof,
    )
    suite = suite_name(evaluator, gate.plan)
    _ = evaluator.backend  # a missing sandbox stops the run before it pays for a proposal
    supplies = Supplies(
        project,
        policy,
        proposer.aims,
        context.seed,
        log,
        evaluator,
        progress,
        model,
        briefing,
        critic,
        suite,
    )
    choice = catalogue.choose(policy)
    return Loop(
        choice.curriculum.build(supplies),
        gate,
        choice.promoter.build(supplies),
        briefing,
        drafter,
        context.judge,
        evaluator,
        policy,
        suite,
        log,
        progress,
        context.replies,
        partial(keep_to_harness, context),
    )
