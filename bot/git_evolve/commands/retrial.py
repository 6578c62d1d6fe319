"""`approve` and `remeasure`: a person sends a candidate to the evolution branch after its verdict.

Only a tree that was measured reaches the branch. So unless the candidate's trials still apply, it
is cherry-picked onto the branch as a new candidate, and judged there on new trials.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from git_evolve import events
from git_evolve.commands.common.following import follow_own_branch
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.job import starting_over
from git_evolve.commands.common.moving import keep_to_harness, move_branch, open_started
from git_evolve.concurrency import run_async
from git_evolve.critic.rule_review import RuleReview
from git_evolve.engine.background import background_in_run
from git_evolve.engine.holds import hold
from git_evolve.engine.pairing import Pairing
from git_evolve.engine.reapplying import lost, reapply, slot_between_rounds
from git_evolve.errors import BudgetSpentError, ConfigError, GitError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.harness import open_harness
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.llm.client import Model, Purpose
from git_evolve.progress import Progress
from git_evolve.records import Verdict, counted, summarise
from git_evolve.redaction import redact_secrets
from git_evolve.stats.power import FEWEST_TASKS
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.history import find_candidate
from git_evolve.store.state.run_state import RunState


@starting_over
def approve(
    repo: Repository, name: str, given: str, reason: str, progress: Progress
) -> tuple[RunState, Candidate]:
    """Releases a held candidate. Returns it, or the new candidate that applies it again."""
    with _open(repo, name, progress) as retrial:
        state = retrial.state
        keep_to_harness(retrial.context)
        held = find_candidate(repo, state, given)
        if held.approval and held.stage is Stage.ACCEPTED:
            return state, held
        _require_held(state, held)
        tree = repo.objects.tree_of(str(held.commit))
        approval = events.Approved(held.number, tree, repo.person(), redact_secrets(reason))
        return state, retrial.approve(held, approval)


def remeasure(
    repo: Repository, name: str, given: str, progress: Progress
) -> tuple[RunState, Candidate]:
    """Returns the new candidate with its verdict, or the old one if the critic still refuses it."""
    with _open(repo, name, progress) as retrial:
        candidate = find_candidate(repo, retrial.state, given)
        _require_measurable(retrial.state, candidate)
        follow_own_branch(retrial.context)
        keep_to_harness(retrial.context)
        if retrial.passes_critic(candidate):
            candidate = retrial.remeasure(candidate)
        return retrial.state, candidate


@contextmanager
def _open(repo: Repository, name: str, progress: Progress) -> Iterator["_Retrial"]:
    with open_started(repo, name, progress) as context:
        try:
            yield _Retrial(context)
        except BudgetSpentError as spent:
            path = repo.config_file.path
            raise ConfigError(f"{path}: budget: {spent}. Raise it, and ask again.") from None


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


class _Retrial:
    """Judges a candidate again under today's config, outside the run's budget."""

    def __init__(self, context: Invocation) -> None:
        self.context, self.project, self.state = context, context.project, context.log.state

    @cached_property
    def _evaluator(self) -> Evaluator:
        return self.context.evaluator()

    def approve(self, held: Candidate, approval: events.Approved) -> Candidate:
        """Returns `held`, or its copy if the branch has moved or its trials no longer apply."""
        state, commit = self.state, str(held.commit)
        group = state.ahead(commit)
        has_moved = not self.project.repo.is_ancestor(state.incumbent, commit)
        if not has_moved and self._trials_apply(held):
            verdict = self._confirm(held)
            is_accepted = verdict.outcome == "accepted"
            judged = [events.Judged(c.number, verdict) for c in (group if is_accepted else [held])]
            self._record(commit, verdict, [approval, *judged] if is_accepted else judged)
            return held
        copy, terms = self._cherry_pick(group, approval)
        if not self.project.same_harness(commit, terms.commit):
            self.context.progress.say(
                f"{state.branch} has moved since candidate {held.number} was measured."
            )
            verdict = self._judge(copy, terms)
        else:  # only files outside the harness have changed
            verdict = self._confirm(held) if self._trials_apply(held) else self._judge(copy, terms)
        if verdict.outcome == "accepted" and not self._has_approved_files(group, copy):
            verdict = hold(self.project, state, terms.commit, verdict) or verdict
        why = "the branch had moved" if has_moved else "its trials no longer applied"
        fate = f"{why} when it was approved, and it goes on as candidate {copy.number}"
        decisions: list[events.Event] = [
            *(events.Judged(c.number, lost(c, fate)) for c in group),
            *(events.Judged(c.number, verdict) for c in state.ahead(terms.commit)),
            events.ProofClosed(terms.commit, verdict),
        ]
        if verdict.outcome == "accepted":
            decisions.append(replace(approval, candidate=copy.number))
        self._record(terms.commit, verdict, decisions)
        return copy

    def remeasure(self, candidate: Candidate) -> Candidate:
        """Returns the copy of `candidate` on today's branch, with its verdict."""
        state = self.state
        if state.open_round:  # the copy comes between two rounds
            move_branch(self.context, state.incumbent, state.score, [])
        copy, terms = self._cherry_pick([candidate])
        verdict = self._judge(copy, terms)
        if verdict.outcome == "accepted":
            verdict = hold(self.project, state, terms.commit, verdict) or verdict
        decisions: list[events.Event] = [
            events.Judged(copy.number, verdict),
            events.ProofClosed(terms.commit, verdict),
        ]
        if (old := candidate.verdict) and verdict.outcome in ("accepted", "held"):
            reason = f"{old.reason}; measured again, it goes on as candidate {copy.number}"
            superseded = replace(old, outcome="lost", reason=reason, rule="")
            decisions.append(events.Judged(candidate.number, superseded))
        self._record(terms.commit, verdict, decisions)
        return copy

    def passes_critic(self, candidate: Candidate) -> bool:
        """Screens it under today's rules and waivers, and records a refusal."""
        context, settings = self.context, self.project.config.model
        # Without the saved replies, which would only repeat what the model said before.
        model = Model(settings, self._evaluator.ledger, context.progress) if settings else None
        critic = context.critic(RuleReview(self.project, self.state), model)
        purpose, seen = Purpose("critic", candidate.number), self.state.shown([candidate])
        ends = candidate.parent, str(candidate.commit)
        screening = run_async(critic.screen(*ends, purpose, candidate.edits, seen=seen))
        for waiver in screening.waived:
            context.progress.say(str(waiver))
        if findings := tuple(screening.findings):
            verdict = Verdict("screened", summarise(findings), "critic")
            refusal = events.Judged(candidate.number, verdict)
            publishing.record(context.log, [events.Screened(candidate.number, findings), refusal])
        return not findings

    def _record(self, commit: str, verdict: Verdict, decisions: Sequence[events.Event]) -> None:
        """Records the decisions, and moves the branch to `commit` if the verdict accepts it."""
        if verdict.outcome == "accepted" and verdict.comparison:
            move_branch(self.context, commit, verdict.comparison.candidate, decisions)
        else:
            publishing.record(self.context.log, decisions)

    def _trials_apply(self, held: Candidate) -> bool:
        """Whether the trials behind its verdict are still valid under today's runner."""
        results, key = self._evaluator.results, self._evaluator.key_of(str(held.commit))
        basis = held.comparison and results.basis(held.comparison.basis)
        return bool(results.trials(key)) and (not basis or key in basis.keys)

    def _confirm(self, held: Candidate) -> Verdict:
        """Accepts it on the trials that it has, unless it fails a safety task that is new."""
        assert held.verdict is not None
        return run_async(self._check_safety(held)) or replace(held.verdict, outcome="accepted")

    async def _check_safety(self, held: Candidate) -> Verdict | None:
        evaluator, commit, number = self._evaluator, str(held.commit), held.number
        if all(task.key in evaluator.history(commit) for task in self.project.suite.must_pass):
            return None
        async with (
            open_harness(evaluator, self.state.incumbent, "the current harness") as base,
            open_harness(evaluator, commit, f"candidate {number}", candidate=number) as measured,
        ):
            try:
                refusal = await Pairing(base, measured).check_safety(self.context.policy, 0)
            except UnmeasurableError as error:
                return error.verdict
        return refusal.verdict(held.comparison) if refusal else None

    def _has_approved_files(self, group: Sequence[Candidate], copy: Candidate) -> bool:
        """Whether each file that the approved change touched is identical in `copy`."""
        objects, approved = self.project.repo.objects, str(group[-1].commit)
        paths = objects.differences(group[0].parent, approved)
        return all(objects.entry(approved, p) == objects.entry(copy.commit, p) for p in paths)

    def _cherry_pick(
        self, group: Sequence[Candidate], *also: events.Event
    ) -> tuple[Candidate, events.ProofOpened]:
        """Copies `group` onto the branch. Returns the last copy, and the terms of its test.

        It resumes a copy that an interrupted command left. Otherwise it records `also` with it.
        """
        state, picks, tip = self.state, list[events.Proposed](), self.state.incumbent
        for terms in (p.terms for p in reversed(state.proofs) if p.terms.base == tip):
            copy = state.by_commit.get(terms.commit)
            if copy and copy.origin == group[-1].number and not copy.verdict:
                return copy, terms
        for candidate in group:
            slot = slot_between_rounds(state, len(picks))
            picks.append(reapply(self.project, state.name, slot, candidate, tip)[0])
            if not (tip := picks[-1].commit or ""):
                raise GitError(
                    f"Candidate {candidate.number} conflicts with what {state.branch} has gained, "
                    f"or adds nothing to it. Merge {publishing.branch_of(state.name, group[-1])} "
                    "into a branch of your own, and judge that with `git evolve review`."
                )
        self.context.log.record(*also, *picks, terms := self._terms(tip))
        return state.slots[picks[-1].candidate], terms

    def _terms(self, commit: str) -> events.ProofOpened:
        ledger, gate, base = self._evaluator.ledger, self.context.policy.gate, self.state.incumbent
        ledger.require_rollouts(2, "a comparison")
        unseen = self.context.method.unseen(self.state)
        if unseen is not None and len(unseen) < FEWEST_TASKS:
            raise ConfigError(
                f"Only {counted(len(unseen), 'task')} played no part in this run's search, and a "
                f"test takes {FEWEST_TASKS}. Add dev tasks, or judge the branch with "
                "`git evolve review`."
            )
        first = self._evaluator.first_unused_trial([base, commit])
        rollouts = int(min(ledger.rollouts_left, gate.max_rollouts))
        tasks = tuple(task.id for task in unseen or ())
        return events.ProofOpened(base, commit, "", first, rollouts, gate.error_rate, tasks=tasks)

    def _judge(self, copy: Candidate, terms: events.ProofOpened) -> Verdict:
        state, method, number = self.state, self.context.method, copy.number
        self.context.progress.say(
            f"Candidate {copy.origin} is applied to {state.branch} as candidate {number}, and "
            f"measured in at most {counted(terms.rollouts, 'rollout')}."
        )
        suite, name = method.suite_name(self._evaluator), f"candidate {number}"
        background = background_in_run(state, terms.base, state.ahead(terms.commit), suite)
        return run_async(
            method.judge.on_new_trials(self._evaluator, terms, background, name, number)
        )
