"""Propose and screen: from a brief to a candidate that may be measured, with bounded repair."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

from git_evolve.critic.diff_checks import LONGEST_DIFF, is_oversized
from git_evolve.critic.screening import Critic
from git_evolve.diffs.edit_rules import check_declared, independent_groups
from git_evolve.engine.announcing import announce
from git_evolve.engine.briefing import Briefing
from git_evolve.engine.evidence_folder import EvidenceFolder
from git_evolve.engine.proposer_tools import DraftTools
from git_evolve.errors import BudgetSpentError, OutageError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.events import Event, Judged, Proposed, RoundOpened, Screened, Spent
from git_evolve.llm.client import Purpose
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.project.drafts import commit_edits, draft_folder
from git_evolve.proposers.brief import Brief, Proposal, Proposer
from git_evolve.records import Edit, Finding, Spend, Verdict, summarise
from git_evolve.redaction import check_secrets, redact_secrets
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState

_FAILURES_IN_A_ROW = 4
_PASSED = Verdict("pending", "passed the critic, and is not measured yet")


@dataclass
class Drafter:
    """Gets a draft from the proposer, and sends it back while the critic has objections."""

    log: RunLog
    proposer: Proposer
    critic: Critic
    evaluator: Evaluator
    other_runs: Sequence[RunState]
    replies: SavedReplies
    rollouts_kept_back: int = 0
    """Those that a candidate needs, and that trying its draft must leave."""
    separates_edits: bool = False
    """Whether each independent edit of a draft becomes a candidate of its own."""
    exhausted: int = 0
    """How many times in a row the proposer has had no idea left."""
    _failures: int = 0

    def __post_init__(self) -> None:
        self.project, self.ledger = self.critic.project, self.critic.ledger
        self.progress, self.model = self.evaluator.progress, self.critic.model
        """The config's `model`, which serves the roles other than the proposer."""
        policy, analyst = self.critic.policy, self.model if self.proposer.aims else None
        self.briefing = Briefing(self.evaluator, policy, self.log.state, analyst, self.other_runs)
        self.archive = EvidenceFolder(self.briefing)

    @property
    def jobs(self) -> int:
        """How many drafts may be under way. Under a cap on dollars, one until a price is known."""
        settings = self.project.config.proposer
        is_unpriced = self.ledger.caps_dollars and self.proposer.price is None
        return 1 if is_unpriced or settings is None else settings.jobs

    def require_budget(self, number: int, attempt: int = 0) -> None:
        """Raise unless the budget covers this call of the proposer."""
        if not self._is_booked(number, attempt):
            self.ledger.require_proposal()
        self.ledger.check_clock()
        if not self.proposer.replays:
            self.ledger.require_usd(self.proposer.price or 0, "the next proposal")

    def forget_replies(self) -> None:
        """Call when no draft is unfinished, so that none would replay its model's answers."""
        self.replies.end_round()

    async def draft(self, opened: RoundOpened, slot: int, brief: Brief) -> None:
        """Draft, screen and repair. Each step is journalled, so this carries on after a stop."""
        slots, repairs = self.log.state.slots, self.critic.policy.critic.repairs
        if brief.candidate not in slots:
            await self._propose(opened, slot, brief, None)
        candidate = slots[brief.candidate]
        while draft := candidate.draft:
            if candidate.findings is None:
                await self._screen(candidate, draft)
            if draft.attempt >= repairs or not self._may_repair(candidate, draft):
                break
            repair = replace(
                brief,
                attempt=len(candidate.proposals),
                objections=[finding.for_proposer() for finding in candidate.findings or ()],
                declared=draft.edits,
            )
            try:
                await self._propose(opened, slot, repair, draft.commit)
            except BudgetSpentError as spent:
                if not spent.is_pause:
                    self._conclude(candidate)
                raise
        if draft and not await self._separate(candidate, draft):
            self._conclude(candidate)

    async def submit(
        self,
        opened: RoundOpened,
        tree: str,
        edit: Edit,
        shown: Iterable[str],
        *,
        may_repair: bool = True,
    ) -> Candidate:
        """Screen a draft that a person hands in. One that they may repair gets no verdict yet.

        It counts as one proposal, when it passes.
        """
        state, [number] = self.log.state, opened.candidates
        if not (is_booked := state.candidate_spend[number].proposals):
            self.ledger.require_proposal()
        attempt = len(state.slots[number].proposals) if number in state.slots else 0
        event = Proposed(opened.round, 0, number, attempt, "drafted", shown=tuple(sorted(shown)))
        self.log.record(draft := self._commit(event, opened, tree, [edit]))
        await self._screen(candidate := state.slots[number], draft)
        if not candidate.findings and not is_booked:
            self.ledger.book(Spent("proposer", Spend(proposals=1), number))
        if not (candidate.findings and may_repair):
            self._conclude(candidate)
        return candidate

    async def screen_made(self, candidate: Candidate) -> None:
        """Screen a candidate that no proposer drafted, such as a cherry-pick."""
        if candidate.draft and not candidate.verdict:
            await self._screen(candidate, candidate.draft)
            self._conclude(candidate)

    async def _separate(self, candidate: Candidate, draft: Proposed) -> bool:
        """Makes a candidate of each independent part of a sound draft. False if it stays whole.

        It does if the critic objects to a part by itself, such as code that only another calls.
        """
        if not self.separates_edits or candidate.findings or len(draft.edits) < 2:
            return False
        project, state, objects = self.project, self.log.state, self.project.repo.objects
        parent, whole = candidate.parent, str(draft.commit)
        texts = (project.harness_texts(commit).values() for commit in (parent, whole))
        groups = independent_groups(draft.edits, objects.changes(parent, whole), *texts)
        if len(groups) < 2:
            return False
        purpose, seen = Purpose("critic", candidate.number, draft.attempt), state.shown([candidate])
        trees = []
        for edits in groups:
            files = {path: objects.entry(whole, path) for edit in edits for path in edit.files}
            trees.append(objects.edit_tree(parent, files))
            alone = objects.add_commit(trees[-1], [parent], "Part of a draft\n")
            if (await self.critic.screen(parent, alone, purpose, edits, seen=seen)).findings:
                return False
        numbers, parts = chain([candidate.number], count(state.next_number)), list[Event]()
        part = replace(draft, findings=(), shown=tuple(sorted(seen)))
        for number, tree, edits in zip(numbers, trees, groups, strict=False):
            commit, own = commit_edits(project, parent, tree, edits, f"{self.log.name}/{number}")
            parts.append(replace(part, candidate=number, commit=commit, edits=own))
            parts += [Screened(number, ()), Judged(number, _PASSED)]
        publishing.record(self.log, parts)
        return True

    def _conclude(self, candidate: Candidate) -> None:
        found = candidate.findings
        verdict = Verdict("screened", summarise(found), "critic") if found else _PASSED
        publishing.record(self.log, [Judged(candidate.number, verdict)])
        if found:
            announce(self.progress, candidate)

    def _may_repair(self, candidate: Candidate, draft: Proposed) -> bool:
        return (
            bool(candidate.findings)
            and all(finding.repairable for finding in candidate.findings or ())
            and candidate.proposals[-1] is draft
            and self.project.repo.objects.exists(str(draft.commit))
        )

    async def _screen(self, candidate: Candidate, draft: Proposed) -> None:
        self.progress.doing(f"screening candidate {candidate.number}")
        findings = list(draft.findings)
        if draft.kept:
            purpose = Purpose("critic", candidate.number, draft.attempt)
            commit, seen = str(draft.commit), self.log.state.shown([candidate])
            screening = await self.critic.screen(
                candidate.parent, commit, purpose, draft.edits, findings, seen=seen
            )
            findings = screening.findings
            for waiver in screening.waived:
                self.progress.say(str(waiver))
        self.log.record(Screened(candidate.number, tuple(findings)))

    async def _propose(
        self, opened: RoundOpened, slot: int, brief: Brief, draft: str | None
    ) -> None:
        number = brief.candidate
        self.require_budget(number, brief.attempt)
        if not self._is_booked(number, brief.attempt):
            self.ledger.book(Spent("proposer", Spend(proposals=1), number))
        self.progress.doing(f"{'repairing' if draft else 'drafting'} candidate {number}")
        with draft_folder(self.project, self.critic.workspace, opened.parent, draft) as folder:
            tools = DraftTools(self.archive, self.critic, self.rollouts_kept_back, brief, folder)
            self.archive.readers += 1
            try:
                proposal = await self.proposer.propose(tools)
            finally:
                self.archive.readers -= 1
            event = Proposed(
                opened.round, slot, number, brief.attempt, proposal.outcome, proposal.detail
            )
            if proposal.outcome == "drafted":
                shown = (*brief.evidence.failures, *brief.evidence.successes)
                seen = {*proposal.seen, *(example.id for example in shown)}
                event = replace(event, shown=tuple(sorted(seen)))
                event = self._commit(
                    event, opened, folder.tree(), proposal.edits, brief.declared, folder.escaped()
                )
                event = self._require_exploring(event, brief)
        self.log.record(event)
        self.progress.show_spend(self.ledger.spent)
        self._report(event, proposal)

    def _commit(
        self,
        event: Proposed,
        opened: RoundOpened,
        tree: str,
        declared: Sequence[Edit],
        earlier: Sequence[Edit] = (),
        escaped: Sequence[str] = (),
    ) -> Proposed:
        """`earlier` was declared before a repair, and `escaped` written outside the folder."""
        project, parent = self.project, opened.parent
        growth = project.repo.objects.growth(parent, tree)
        is_huge = sum(max(size, 0) for size in growth.values()) > LONGEST_DIFF
        changes = [] if is_huge else project.repo.objects.changes(parent, tree)
        edits = _made(declared, earlier, set(growth))
        if is_huge or is_oversized(changes):
            return self._unkept(event, parent, tree, edits or declared)
        reached_out = {*escaped, *(p for e in declared for p in e.files if _is_abroad(p))}
        findings = [
            Finding("scope", p, None, "is outside the harness") for p in sorted(reached_out)
        ]
        if not changes and not findings:
            return replace(event, outcome="no_edits", detail="its edits changed no file")
        findings += check_declared(edits, changes, opened.max_edits)
        secrets = list(check_secrets(changes))
        name = f"{self.log.name}/{event.candidate}"
        commit, committed = commit_edits(project, parent, tree, edits, name)
        return replace(
            event,
            commit=commit,
            edits=committed or tuple(declared),
            findings=(*secrets, *findings),
            kept=not secrets,
        )

    def _require_exploring(self, draft: Proposed, brief: Brief) -> Proposed:
        is_due = draft.commit and brief.explore and self.proposer.must_explore
        if not is_due or any(edit.component in brief.explore for edit in draft.edits):
            return draft
        message = f"the search has stalled, so one edit must be to: {', '.join(brief.explore)}"
        return replace(draft, findings=(*draft.findings, Finding("scope", None, None, message)))

    def _unkept(self, event: Proposed, parent: str, tree: str, edits: Sequence[Edit]) -> Proposed:
        """An oversized draft is recorded without its content, which no remote might take."""
        objects = self.project.repo.objects
        largest = max(objects.added(parent, tree), key=lambda p: len(objects.read(tree, p) or b""))
        message = f"the draft adds more than {LONGEST_DIFF:,} characters, so it is not kept"
        commit = objects.add_commit(tree, [parent], "A draft to repair")
        findings = (Finding("size", redact_secrets(largest), None, message),)
        return replace(event, commit=commit, edits=tuple(edits), findings=findings, kept=False)

    def _report(self, event: Proposed, proposal: Proposal) -> None:
        self.exhausted = self.exhausted + 1 if proposal.exhausted else 0
        if not event.commit and not event.attempt:
            detail = f": {event.detail}" if event.detail else ""
            outcome = event.outcome.replace("_", " ")
            self.progress.say(f"No candidate {event.candidate} ({outcome}){detail}")
        self._failures = 0 if event.outcome in ("drafted", "no_edits") else self._failures + 1
        if self._failures >= _FAILURES_IN_A_ROW:
            raise OutageError(
                f"The proposer gave nothing usable {self._failures} times in a row; the last "
                f"time, {event.detail}\nFix that, then run the same command to resume."
            )

    def _is_booked(self, number: int, attempt: int) -> bool:
        """An interrupted call that replays is one call, however often it is resumed."""
        booked = self.log.state.candidate_spend[number].proposals
        return self.proposer.replays and booked > attempt


def _is_abroad(path: str) -> bool:
    return path.split("/")[0] in ("", "..")


def _made(declared: Sequence[Edit], earlier: Sequence[Edit], changed: set[str]) -> list[Edit]:
    """The edits that the diff bears out. A repair need not declare again what it left alone."""

    def within(edits: Sequence[Edit], paths: set[str]) -> list[Edit]:
        trimmed = (replace(e, files=tuple(p for p in e.files if p in paths)) for e in edits)
        return [edit for edit in trimmed if edit.files]

    claimed = {path for edit in declared for path in edit.files}
    return within(earlier, changed - claimed) + within(declared, changed)
