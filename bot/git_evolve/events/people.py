"""What people, and other clones, do to a run."""

from dataclasses import dataclass
from typing import Literal

from git_evolve.records import (
    Edit,
    Spend,
    Verdict,
)


@dataclass(frozen=True)
class Approved:
    """A person has read `tree`, and releases it."""

    candidate: int
    tree: str
    by: str
    reason: str
    kind: Literal["approved"] = "approved"


@dataclass(frozen=True)
class Reverted:
    """A person has undone `candidate` with the candidate `undo`. Its edits are never made again."""

    candidate: int
    undo: int | None
    """None if there was nothing to undo, as for a held candidate."""
    by: str
    reason: str
    only: tuple[str, ...] = ()
    """The commits of the edits that were undone, if the candidate has others that stay."""
    kind: Literal["reverted"] = "reverted"


@dataclass(frozen=True)
class Discarded:
    """A person sets the run aside. The events after this one are of a new run with its name."""

    by: str
    reason: str
    kind: Literal["discarded"] = "discarded"


@dataclass(frozen=True)
class Moved:
    """A person's decision moves the evolution branch forward, between rounds."""

    incumbent: str
    score: float | None
    """None if the new tip has not been measured."""
    kind: Literal["moved"] = "moved"


@dataclass(frozen=True)
class Followed:
    """The branch takes in the user's commit `theirs`, with its next move if `tip` is new."""

    theirs: str
    tip: str
    taken: str | None
    """The tip of the run whose content `theirs` had already, by a squash or a rebase."""
    keeps_edits: bool = True
    """False where an earlier release dropped all edits after a conflict."""
    is_own_branch: bool = False
    """`theirs` is where a person has put the remote's evolution branch."""
    made_from: str | None = None
    """Without `keeps_edits`, the tip whose edits that branch holds, and which therefore stay."""
    settled: tuple[str, ...] = ()
    """Commits that are not to be applied again, since `tip` has another version of them."""
    dropped: tuple[str, ...] = ()
    """Commits whose changes `tip` lacks, since they conflict with `theirs`."""
    abandoned: tuple[str, ...] = ()
    """Earlier tips that `tip` does not descend from, since the user removed commits below them."""
    kind: Literal["followed"] = "followed"


@dataclass(frozen=True)
class Offered:
    """This pull request has shown `commit`, so what it lacks later, a person has dropped."""

    number: int
    commit: str
    kind: Literal["offered"] = "offered"


@dataclass(frozen=True)
class Feedback:
    """What a reviewer did with a pull request of `commit`, whose edits had these `hypotheses`."""

    source: str
    verdict: Literal["closed", "changes_requested"]
    commit: str
    hypotheses: tuple[str, ...]
    said: str
    kind: Literal["feedback"] = "feedback"


@dataclass(frozen=True)
class SetAside:
    """A candidate of a clone whose decisions another clone's overtook."""

    commit: str
    edits: tuple[Edit, ...]
    verdict: Verdict
    spend: Spend
    kind: Literal["set_aside"] = "set_aside"
