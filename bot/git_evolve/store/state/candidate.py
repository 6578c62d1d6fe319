"""One candidate, as built from its run's events."""

from dataclasses import dataclass, field
from enum import Enum
from typing import cast

from git_evolve import events
from git_evolve.records import Comparison, Edit, Finding, Outcome, Verdict


class Stage(Enum):
    """Where a candidate stands. Users see the coarser `verdict`, in which three are `pending`."""

    UNJUDGED = "unjudged"
    """It is being drafted or screened, or it never got a draft."""
    AWAITS_MEASUREMENT = "awaits measurement"
    KEPT = "kept"
    """It was measured and is still in the search, but is not on the evolution branch."""
    OFFERED = "offered"
    """A removal that `audit` found worthwhile, and leaves to a person."""
    HELD = "held"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    INCONCLUSIVE = "inconclusive"
    LOST = "lost"
    SCREENED = "screened"
    INVALID = "invalid"

    @property
    def verdict(self) -> Outcome | None:
        if self in (Stage.AWAITS_MEASUREMENT, Stage.KEPT, Stage.OFFERED):
            return "pending"
        return None if self is Stage.UNJUDGED else cast(Outcome, self.value)


@dataclass(eq=False)
class Candidate:
    """One proposed change, with all that has happened to it from draft to verdict.

    It exists from the proposer's first answer on, even if that gave no `draft`.
    """

    number: int
    round: int
    slot: int
    parent: str
    proposals: list[events.Proposed] = field(default_factory=list)
    findings: tuple[Finding, ...] | None = None
    """The critic's findings on `draft`, or None until it has been screened."""
    verdict: Verdict | None = None
    trial_verdict: Verdict | None = None
    """The verdict on its own edits alone. `verdict` may be on a set that was tested together."""
    former_commits: list[str] = field(default_factory=list)
    """Its tips from before it was committed again on another parent, oldest first."""
    judged_at: float = 0
    approval: events.Approved | None = None
    reverted: events.Reverted | None = None
    dropped: frozenset[str] = frozenset()
    """The commits of its edits that were dropped, as they conflict with a person's changes."""

    @property
    def stage(self) -> Stage:
        """Derived, since the journal stores only the coarser verdict."""
        if self.verdict is None:
            return Stage.UNJUDGED
        if self.verdict.outcome != "pending":
            return Stage(self.verdict.outcome)
        if self.round == events.AUDIT_ROUND:
            return Stage.OFFERED
        return Stage.KEPT if self.comparison else Stage.AWAITS_MEASUREMENT

    @property
    def comparison(self) -> Comparison | None:
        return self.verdict.comparison if self.verdict else None

    @property
    def own_comparison(self) -> Comparison | None:
        return self.trial_verdict.comparison if self.trial_verdict else None

    @property
    def effect(self) -> Comparison | None:
        own = self.own_comparison
        return own if own and own.is_effect else None

    @property
    def draft(self) -> events.Proposed | None:
        return next((p for p in reversed(self.proposals) if p.commit), None)

    @property
    def commit(self) -> str | None:
        """The draft's tip. None without a draft, or if that was not stored or is empty."""
        draft = self.draft
        return draft.commit if draft and draft.kept and draft.commit != self.parent else None

    @property
    def edits(self) -> tuple[Edit, ...]:
        return (self.draft or self.proposals[0]).edits

    @property
    def commits(self) -> list[str]:
        """The commits of its edits and of any undeclared changes, less those that were dropped."""
        own = dict.fromkeys([*(edit.commit for edit in self.edits), self.commit or ""])
        return [commit for commit in own if commit and commit not in self.dropped]

    @property
    def is_dropped(self) -> bool:
        return bool(self.dropped) and all(edit.commit in self.dropped for edit in self.edits)

    @property
    def reverted_edits(self) -> tuple[Edit, ...]:
        if self.reverted is None:
            return ()
        return tuple(e for e in self.edits if e.commit in (self.reverted.only or [e.commit]))

    @property
    def standing_edits(self) -> tuple[Edit, ...]:
        kept = (edit for edit in self.edits if edit.commit not in self.dropped)
        return tuple(edit for edit in kept if edit not in self.reverted_edits)

    @property
    def origin(self) -> int | None:
        """The candidate that this one cherry-picks or reverts."""
        return self.proposals[0].picks or self.proposals[0].reverts

    @property
    def is_kept(self) -> bool:
        """Whether it was measured, and is still in the search or on the evolution branch."""
        return self.stage in (Stage.KEPT, Stage.ACCEPTED) and self.comparison is not None

    @property
    def is_pending(self) -> bool:
        return self.stage.verdict == "pending"
