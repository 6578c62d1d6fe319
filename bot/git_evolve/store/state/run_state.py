"""The state of a run, as a fold over its events."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby

from git_evolve import events
from git_evolve.config.location import ConfigFile
from git_evolve.records import FROM_MIXES, Account, CostMeasure, Spend, Verdict
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.lineage import Lineage
from git_evolve.store.state.registry import Registry

DISCARDED = "@"
"""The first run named `main` to be discarded is known as `main@1` from then on."""


@dataclass
class Proof:
    """One test of whether the waiting edits beat the evolution branch, with its verdict if any."""

    terms: events.ProofOpened
    at: float
    verdict: Verdict | None = None
    closed_at: float = 0

    @property
    def can_promote(self) -> bool:
        """Whether it is a search's own test, which moves the branch if it passes.

        Only those use up a run's error rate. `approve`, `audit` and `review` record tests too.
        """
        return self.terms.stake > 0

    @property
    def has_succeeded(self) -> bool:
        return self.verdict is not None and self.verdict.outcome in ("accepted", "held")


@dataclass(frozen=True)
class Conclusion:
    """Where a run stood when its last search ended, which is where the next one starts."""

    funds: str = ""
    spent: Spend = field(default_factory=Spend)
    rounds: int = 0
    proofs: int = 0


@dataclass
class RunState(Lineage):
    """Where a run stands (its candidates, branch and spend), rebuilt from its events."""

    name: str
    start: str = ""
    followed: list[str] = field(default_factory=list)
    """Each commit that the run has merged from the user's branch, oldest first."""
    pushed_by_people: list[str] = field(default_factory=list)
    """Each commit at which a person had put the remote's evolution branch."""
    abandoned: set[str] = field(default_factory=set)
    """Former tips that the branch no longer descends from, because the user rewrote their own."""
    rebuilt: set[str] = field(default_factory=set)
    """The tips that replaced the abandoned ones."""
    settled: set[str] = field(default_factory=set)
    """Commits that are not to be replayed when the branch merges a person's commits."""
    squashed: set[str] = field(default_factory=set)
    """The settled commits whose content the user's branch has."""
    taken: list[str] = field(default_factory=list)
    """Tips whose content the user's branch has, although not their commits."""
    feedback: list[events.Feedback] = field(default_factory=list)
    offered: dict[int, str] = field(default_factory=dict)
    """By its number, the tip that each pull request from the evolution branch was last given."""
    last_offered: str | None = None
    """The newest offered tip, until a person's change to the remote's branch is merged."""
    set_aside: list[events.SetAside] = field(default_factory=list)
    score: float | None = None
    """The incumbent's score."""
    registry: Registry = field(default_factory=Registry)
    batches: dict[int, events.Chosen] = field(default_factory=dict)
    examined: dict[int, events.Examined] = field(default_factory=dict)
    reflections: dict[int, events.Reflected] = field(default_factory=dict)
    """These three are by round."""
    settings: events.Configured | None = None
    measured_commits: dict[str, set[str]] = field(default_factory=dict)
    """For each commit that supplied the run's config, the commits measured under it."""
    met: dict[int, list[str]] = field(default_factory=dict)
    """By candidate, the patterns that showed in the batch that it was tried on."""
    rounds: list[events.RoundOpened] = field(default_factory=list)
    closed_at: list[float] = field(default_factory=list)
    """When each finished round ended, in Unix time."""
    by_round: dict[int, list[Candidate]] = field(default_factory=dict)
    payments: list[tuple[float, events.Spent]] = field(default_factory=list)
    totals: dict[tuple[bool, Account], Spend] = field(default_factory=lambda: defaultdict(Spend))
    """The sums of `payments`, by whether they were for a test, and by account."""
    candidate_spend: dict[int, Spend] = field(default_factory=lambda: defaultdict(Spend))
    first_test_trials: dict[str, int] = field(default_factory=dict)
    tests: list[events.Tested] = field(default_factory=list)
    reserved: dict[str, int] = field(default_factory=dict)
    split_pairs: set[tuple[str, str, str, int]] = field(default_factory=set)
    """By the measurement keys of the two sides, the task's key and the trial's number."""
    mixes: list[events.Mixed] = field(default_factory=list)
    replays: list[events.Replayed] = field(default_factory=list)
    clashes: list[events.Clashed] = field(default_factory=list)
    needs: dict[int, tuple[int, ...]] = field(default_factory=dict)
    proofs: list[Proof] = field(default_factory=list)
    searched: set[str] = field(default_factory=set)
    """Ids of the tasks that a proposer or a model role may have seen, or that mixes may run."""
    conclusion: Conclusion = field(default_factory=Conclusion)
    next_number: int = 1
    """The number of the next candidate."""
    newest: int | None = None
    """The candidate that last got its first verdict, until the run stops cleanly."""
    review: events.Reviewed | None = None
    stopped: str | None = None
    stop_cause: events.StopCause | None = None
    updated_at: float = 0
    restarts: list[int] = field(default_factory=lambda: [0])
    """The rounds before which a person changed the harness, so that older scores do not count."""
    discarded: list["RunState"] = field(default_factory=list)
    """The earlier runs of this name, oldest first."""
    discard: events.Discarded | None = None

    def apply(self, event: events.Event, at: float) -> None:
        self.updated_at = at
        match event:
            case events.Configured():
                self.settings = event
                self.start = self.start or event.base
                self.tips, self.followed = self.tips or [event.base], self.followed or [event.base]
                self._note_measured(self.start, self.incumbent, self.parent)
            case events.Spent():
                self.payments.append((at, event))
                self.totals[event.test, event.account] += event.spend
                if event.candidate is not None:
                    self.candidate_spend[event.candidate] += event.spend
            case events.RoundOpened():
                self._open(event)
                self.closed_at += [at] * bool(event.candidates)
            case events.Proposed():
                self._propose(event)
            case events.Screened():
                self.slots[event.candidate].findings = event.findings
            case events.Judged():
                judged = self.slots[event.candidate]
                self.newest = self.newest if judged.verdict else judged.number
                judged.verdict, judged.judged_at = event.verdict, at
                if event.verdict.rule == FROM_MIXES or (
                    judged.comparison and not judged.trial_verdict
                ):
                    judged.trial_verdict = event.verdict
            case events.RoundClosed():
                self.closed_at.append(at)
                self._move(event.incumbent, event.score, event.next_parent)
                if event.merged:
                    self.merges[event.incumbent] = event.merged
            case events.Chosen():
                self.batches[event.round] = event
                self.searched.update(event.tasks)
                self.examined.pop(event.round, None)
                self.reflections.pop(event.round, None)
            case events.Examined():
                self.examined[event.round] = event
            case events.Reflected():
                self.reflections[event.round] = event
            case events.TestOpened():
                self.first_test_trials[event.comparison] = event.first_trial
            case events.Tested():
                self.tests.append(event)
            case events.Reserved():
                self.reserved[event.purpose] = event.first_trial
            case events.PairsSplit():
                self.split_pairs |= {(*event.keys, *trial) for trial in event.trials}
            case events.Restacked():
                self.next_parent = self.leaders_tip = event.tip
                if event.leaders and event.tip not in self.by_commit:
                    self.leaders_at[event.tip] = event.leaders
                    self.bridges[event.tip] = self.incumbent
            case events.Mixed():
                self.mixes.append(event)
            case events.Replayed():
                self.replays.append(event)
            case events.PatternTagged():
                self.searched.add(event.sighting.task)
            case events.TasksOpened():
                self.searched.update(event.tasks)
            case events.Concluded():
                self.conclusion = Conclusion(event.funds, self.spent, self.round, len(self.proofs))
            case events.Clashed():
                self.clashes.append(event)
            case events.Needs():
                self.needs[event.candidate] = event.others
            case events.Reapplied():
                self._reapply(event)
            case events.ProofOpened():
                self.proofs.append(Proof(event, at))
                self._note_measured(event.base, event.commit)
            case events.ProofClosed():
                self._close_proof(event, at)
            case events.PatternObserved(candidate=int(number)) if event.result != "absent":
                self.met.setdefault(number, []).append(event.pattern)
            case events.Reviewed():
                self.review = event
            case events.Approved():
                self.slots[event.candidate].approval = event
            case events.Reverted():
                self.slots[event.candidate].reverted = event
            case events.Moved():
                self._move(event.incumbent, event.score)
                if event.score is None:
                    self.restarts.append(len(self.rounds))
            case events.Followed():
                self._follow(event)
            case events.Offered() if event.commit in self.tips:
                self.offered[event.number] = self.last_offered = event.commit
            case events.Feedback():
                self.feedback.append(event)
            case events.SetAside():
                self.set_aside.append(event)
            case events.Stopped():
                self.stopped, self.stop_cause, self.newest = event.reason, event.cause, None
            case events.Discarded():
                name = f"{self.name}{DISCARDED}{len(self.discarded) + 1}"
                old = replace(self, name=name, discarded=[], discard=event)
                vars(self).update(vars(RunState(self.name, discarded=[*self.discarded, old])))
        if isinstance(event, events.RegistryEvent):
            self.registry.apply(event)

    def _open(self, event: events.RoundOpened) -> None:
        self.stopped, self.stop_cause, self.score = None, None, event.score
        self.rounds[event.round :] = [event]
        self.next_number = max([self.next_number, *(number + 1 for number in event.candidates)])
        self._note_measured(self.incumbent, event.parent)
        # A round opens a second time when its suite changed; its candidates then start over.
        for candidate in self.in_round(event.round):
            if candidate.is_pending:
                candidate.findings = candidate.verdict = candidate.trial_verdict = None

    def _note_measured(self, *commits: str) -> None:
        if self.settings:
            self.measured_commits.setdefault(self.settings.base, set()).update(commits)

    def _close_proof(self, event: events.ProofClosed, at: float) -> None:
        proof = next(p for p in reversed(self.proofs) if p.terms.commit == event.commit)
        proof.verdict, proof.closed_at = event.verdict, at
        if proof.can_promote and event.verdict.outcome == "accepted" and event.verdict.comparison:
            self._move(event.commit, event.verdict.comparison.candidate)

    def _move(self, tip: str, score: float | None, next_parent: str | None = None) -> None:
        self.score, self.next_parent = score, next_parent
        self.abandoned.discard(tip)
        if tip != self.incumbent:
            self.tips.append(tip)

    def _propose(self, event: events.Proposed) -> None:
        parent = event.parent or self.rounds[event.round].parent
        if (candidate := self.slots.get(event.candidate)) is None:
            candidate = Candidate(event.candidate, event.round, event.slot, parent)
            self.slots[candidate.number] = candidate
            self.by_round.setdefault(event.round, []).append(candidate)
        else:
            self.by_commit.pop(candidate.commit or "", None)
        candidate.proposals.append(event)
        self.next_number = max(self.next_number, event.candidate + 1)
        self.searched.update(event.shown)
        if event.commit:
            candidate.findings = None
        if candidate.commit:
            self.by_commit[candidate.commit] = candidate
            self._note_measured(candidate.commit)

    def _reapply(self, event: events.Reapplied) -> None:
        candidate = self.slots[event.candidate]
        assert candidate.draft is not None and candidate.commit is not None
        if candidate in self.line(self.incumbent):
            self._leave_behind(candidate, event)
        else:
            held = (*self.waiting_in(candidate.parent), candidate)
            self.leaders_at[candidate.commit] = tuple(each.number for each in held)
            self.bridges[candidate.commit] = candidate.parent
            self.by_commit.pop(candidate.commit, None)
        candidate.former_commits.append(candidate.commit)
        at = candidate.proposals.index(candidate.draft)
        candidate.proposals[at] = replace(candidate.draft, commit=event.commit, edits=event.edits)
        candidate.parent, self.by_commit[event.commit] = event.parent, candidate
        self._note_measured(event.commit)

    def _leave_behind(self, candidate: Candidate, event: events.Reapplied) -> None:
        """Keeps the lineage of a commit that a rebuild replaces, since trials refer to it."""
        line = self.lines[str(candidate.commit)] = self.line(str(candidate.commit))
        self._set_line(event.parent, line[:-1])
        # A copy that is made in the same second, on the same parent, has the same id.
        for marked in (self.settled, self.squashed):
            marked -= {event.commit, *(edit.commit for edit in event.edits)} - candidate.dropped
        if candidate.reverted:
            copies = {a.commit: b.commit for a, b in zip(candidate.edits, event.edits, strict=True)}
            only = tuple(copies[commit] for commit in candidate.reverted.only)
            candidate.reverted = replace(candidate.reverted, only=only)

    def _follow(self, event: events.Followed) -> None:
        line = self.line(self.incumbent if event.keeps_edits else event.made_from or "")
        for candidate in line:
            candidate.dropped |= set(candidate.commits).intersection(event.dropped)
        self._set_line(event.tip, line)
        self.settled.update(event.settled, event.dropped)
        self.taken += [event.taken] if event.taken else []
        if event.is_own_branch:
            self.pushed_by_people.append(event.theirs)
        else:
            self.followed.append(event.theirs)
            self.squashed.update(event.settled)
        if event.is_own_branch or event.abandoned:
            self.last_offered = None
        if event.abandoned:
            self.abandoned.update(event.abandoned)
            self.rebuilt.add(event.tip)
            self.restarts.append(len(self.rounds))

    def _set_line(self, commit: str, line: Iterable[Candidate]) -> None:
        """Sets a commit's candidates, unless the run knows it already, as after a reset to it."""
        if commit not in self.by_commit and commit not in self.tips:
            self.lines.setdefault(commit, [c for c in line if not c.is_dropped])

    @property
    def config_file(self) -> ConfigFile:
        recorded = self.settings or self.review
        return ConfigFile(recorded.config) if recorded else ConfigFile()

    @property
    def flags(self) -> str:
        """The flags that select this run on the command line, with a leading space."""
        return self.config_file.flags_for(self.name)

    @property
    def cost(self) -> CostMeasure:
        return self.settings.cost if self.settings else "tokens"

    @property
    def first_start(self) -> str:
        """The start of the first run that had this name."""
        return self.discarded[0].start if self.discarded else self.start

    @property
    def discarded_tips(self) -> set[str]:
        return {tip for old in self.discarded for tip in old.tips}

    @property
    def branch(self) -> str:
        return EVOLUTION + self.name

    @property
    def round(self) -> int:
        """The index of the round that is under way, or else of the next."""
        return len(self.closed_at)

    def growth(self, commit: str) -> float:
        """The relative change in cost from the run's start to `commit`."""
        # The candidates of a proved stack share its comparison, which counts once.
        steps = (found for found, _ in groupby(c.comparison for c in self.line(commit)) if found)
        return math.prod(1 + (step.change_in(self.cost) or 0) for step in steps) - 1

    @property
    def promotions(self) -> list[Proof]:
        """The search's tests that moved the branch, at once or when a person approved."""
        tips = set(self.tips)
        return [
            p for p in self.proofs if p.can_promote and p.has_succeeded and p.terms.commit in tips
        ]

    @property
    def open_round(self) -> events.RoundOpened | None:
        return self.rounds[-1] if len(self.rounds) > len(self.closed_at) else None

    def in_round(self, index: int) -> list[Candidate]:
        return list(self.by_round.get(index, ()))

    @property
    def first_comparable_round(self) -> int:
        return self.restarts[-1]

    def scores(self, last: events.RoundOpened) -> list[float]:
        """The incumbent's score at the start of each round that compares with `last`, up to it."""
        first = max(index for index in self.restarts if index <= last.round)
        return [r.score for r in self.rounds[first : last.round + 1] if r.suite == last.suite]

    def accounts(self, *, since: float = 0, test: bool = False) -> dict[Account, Spend]:
        if not since:
            return {
                name: spend for (is_test, name), spend in self.totals.items() if is_test == test
            }
        totals: dict[Account, Spend] = defaultdict(Spend)
        for at, spent in self.payments:
            if at >= since and spent.test == test:
                totals[spent.account] += spent.spend
        return dict(totals)

    @property
    def spent(self) -> Spend:
        return sum(self.accounts().values(), Spend())
