"""`rejudge`: judges a run's stored trials by another policy's gate. It changes nothing."""

from collections.abc import Callable, Iterator
from typing import Any

from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.engine.background import background_in_run
from git_evolve.engine.judging import Background
from git_evolve.evals.conditions.current import CurrentConditions, key_in_use
from git_evolve.evals.regrading import regrade
from git_evolve.events import ProofOpened
from git_evolve.methods import method_for
from git_evolve.progress import Silent
from git_evolve.records import Task, Trial, Verdict
from git_evolve.stats import paired
from git_evolve.stats.paired import Pair
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal.results import measurement_key
from git_evolve.store.state import notes
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog

_NO_TRIALS = Verdict("inconclusive", "no stored trial applies to today's tasks and runner")
_ONLY_MIXED = Verdict("inconclusive", "it ran only in mixes, so a gate has no pairs to read")


def rejudge(
    repo: Repository, name: str, policy: str | None, warn: Callable[[str], None]
) -> Iterator[dict[str, Any]]:
    log = RunLog(repo, name).require_started()
    log.require_commits()
    project = load_project(repo, repo.resolve("HEAD"))
    judge = method_for(project, choose_policy(project, policy, warn)).judge
    present = CurrentConditions(project, project.config.runner, Silent())
    for candidate in log.state.candidates:
        if candidate.verdict and candidate.comparison:
            pairs, safety, background, proof = _evidence(present, log, candidate)
            verdict = _NO_TRIALS
            if candidate.comparison.is_effect:
                pairs, verdict = [], _ONLY_MIXED
            if pairs:
                verdict = judge.on_stored_trials(pairs, safety, background, proof)
            yield {
                "candidate": candidate.number,
                "commit": candidate.commit,
                "was": candidate.verdict.outcome,
                "verdict": verdict.outcome,
                "reason": verdict.reason,
                "score": notes.describe_score(verdict.comparison),
                "pairs": len(pairs),
            }


def _evidence(
    present: CurrentConditions, log: RunLog, candidate: Candidate
) -> tuple[list[Pair], list[tuple[Task, Trial]], Background, ProofOpened | None]:
    """The trials of the proof that its verdict came from, or else its own beside its parent's.

    The last value has that proof's terms.
    """
    state, base, commit, first = log.state, candidate.parent, str(candidate.commit), 0
    terms = None
    for proof in state.proofs:
        if proof.verdict and proof.verdict.comparison == candidate.comparison:
            base, commit, first = proof.terms.base, proof.terms.commit, proof.terms.first_trial
            terms = proof.terms
    project = present.project
    setup = key_in_use(present, log.results, [commit], project.suite.judged)
    keys = [measurement_key(project.harness_at(c), setup) for c in (base, commit)]
    for key in keys:  # in memory only, since nothing here commits
        regrade(log.results, key, project.config.grader, project.suite.all, lambda text: None)
    before, after = map(log.results.history, keys)
    unseen = terms.tasks if terms else ()
    tasks = [task for task in project.suite.judged if task.id in unseen or not unseen]
    pairs = paired.from_history(tasks, before, after)
    safety = (
        (task, trial) for task in project.suite.must_pass for trial in after.get(task.key, ())
    )
    pairs = [p for p in pairs if (*keys, p.task.key, p.candidate.number) not in log.split_pairs]
    return (
        [pair for pair in pairs if pair.candidate.number >= first],
        [(task, trial) for task, trial in safety if trial.number >= first],
        background_in_run(state, base, state.ahead(commit, of=base) or [candidate]),
        terms,
    )
