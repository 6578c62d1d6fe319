"""`rejudge`: what another policy's gate makes of a run's stored trials. It changes nothing."""

from collections.abc import Iterator
from typing import Any

from git_evolve.config.policy import Policy
from git_evolve.events import AUDIT_ROUND
from git_evolve.records import Verdict
from git_evolve.rules import paired
from git_evolve.rules.novelty import novelty
from git_evolve.rules.paired import Pair
from git_evolve.rules.stored import judge_pairs
from git_evolve.store import notes
from git_evolve.store.candidate import Candidate
from git_evolve.store.history import history
from git_evolve.store.project import Project
from git_evolve.store.repository import Repository
from git_evolve.store.results import measurement_key
from git_evolve.store.run_log import RunLog
from git_evolve.store.state import RunState
from git_evolve.trials.listing import open_project

_NO_TRIALS = Verdict("inconclusive", "no stored trial applies to today's tasks and runner")


def rejudge(repo: Repository, name: str, policy: str | None) -> Iterator[dict[str, Any]]:
    log = RunLog(repo, name).require_started()
    project = open_project(repo, repo.resolve("HEAD"))
    chosen = project.named_policy(policy) if policy else project.policy
    for candidate in log.state.candidates:
        if candidate.verdict and candidate.comparison:
            base, pairs = _evidence(project, log, candidate)
            verdict = _judge(project, chosen, log.state, candidate, base, pairs)
            yield {
                "candidate": candidate.number,
                "commit": candidate.commit,
                "was": candidate.verdict.outcome,
                "verdict": verdict.outcome,
                "reason": verdict.reason,
                "score": notes.describe_score(verdict.comparison),
                "pairs": len(pairs),
            }


def _evidence(project: Project, log: RunLog, candidate: Candidate) -> tuple[str, list[Pair]]:
    """The trials of the proof that its verdict came from, or else its own beside its parent's."""
    base, commit, first = candidate.parent, str(candidate.commit), 0
    for proof in log.state.proofs:
        if proof.verdict and proof.verdict.comparison == candidate.comparison:
            base, commit, first = proof.terms.base, proof.terms.commit, proof.terms.first_trial
    setup = project.setup_key(project.config.runner)
    sides = (
        log.results.history(measurement_key(project.harness_at(c), setup)) for c in (base, commit)
    )
    pairs = paired.from_history(project.suite.judged, *sides)
    return base, [pair for pair in pairs if pair.candidate.number >= first]


def _judge(
    project: Project,
    policy: Policy,
    state: RunState,
    candidate: Candidate,
    base: str,
    pairs: list[Pair],
) -> Verdict:
    if not pairs:
        return _NO_TRIALS
    guards, growth = project.config.guards, state.growth(base)
    if candidate.round == AUDIT_ROUND or candidate.round in state.batches:
        return judge_pairs(policy, guards, pairs, growth=growth)
    # It was measured on the whole suite, so RRSI's floor and noise band are on record.
    opened = state.rounds[candidate.round]
    earlier = [r.score for r in state.rounds[: opened.round + 1] if r.suite == opened.suite]
    before = [past for past in history(state) if past.round < opened.round]
    return judge_pairs(
        policy,
        guards,
        pairs,
        growth=growth,
        best=max(earlier),
        noise_sd=opened.noise_sd,
        novelty=novelty(candidate.edits, before),
    )
