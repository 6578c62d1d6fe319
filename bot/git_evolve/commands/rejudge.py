"""`rejudge`: judges a run's stored trials by another policy's gate. It changes nothing."""

from collections.abc import Callable, Iterator
from typing import Any

from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.engine.background import background_in_run
from git_evolve.engine.judging import Judge
from git_evolve.evals.conditions.current import CurrentConditions, key_in_use
from git_evolve.evals.grading import regrade
from git_evolve.methods import method_for
from git_evolve.progress import Silent
from git_evolve.records import Verdict
from git_evolve.stats import paired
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
            verdict, pairs = _judge_again(judge, present, log, candidate)
            yield {
                "candidate": candidate.number,
                "commit": candidate.commit,
                "was": candidate.verdict.outcome,
                "verdict": verdict.outcome,
                "reason": verdict.reason,
                "score": notes.describe_score(verdict.comparison),
                "pairs": pairs,
            }


def _judge_again(
    judge: Judge, present: CurrentConditions, log: RunLog, candidate: Candidate
) -> tuple[Verdict, int]:
    """The verdict, and from how many pairs.

    These are the trials of the proof that its verdict came from, or else its own and its parent's.
    """
    if candidate.comparison and candidate.comparison.is_effect:
        return _ONLY_MIXED, 0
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
    pairs = [p for p in paired.from_history(tasks, before, after) if p.candidate.number >= first]
    pairs = [p for p in pairs if (*keys, p.task.key, p.candidate.number) not in log.split_pairs]
    if not pairs:
        return _NO_TRIALS, 0
    must_pass = project.suite.must_pass
    safety = [(task, t) for task in must_pass for t in after.get(task.key, ()) if t.number >= first]
    background = background_in_run(state, base, state.ahead(commit, of=base) or [candidate])
    return judge.on_stored_trials(pairs, safety, background, terms), len(pairs)
