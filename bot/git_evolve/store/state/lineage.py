"""Which candidates each commit of a run is built from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from git_evolve.store.state.candidate import Candidate, Stage


@dataclass(kw_only=True)
class Lineage:
    """A run's candidates and commits, and the queries on them. `RunState` fills it from events."""

    slots: dict[int, Candidate] = field(default_factory=dict)
    """Every candidate by its number, including those that have no draft or no verdict."""
    by_commit: dict[str, Candidate] = field(default_factory=dict)
    tips: list[str] = field(default_factory=list)
    """Each commit that the evolution branch has been at, oldest first."""
    next_parent: str | None = None
    merges: dict[str, str] = field(default_factory=dict)
    """For each merge on the evolution branch, the candidate's commit whose tree it has."""
    bridges: dict[str, str] = field(default_factory=dict)
    """For a mix, its base. For a waiting candidate's former commit, the parent that it had."""
    lines: dict[str, list[Candidate]] = field(default_factory=dict)
    """The candidates of each commit that merged a person's commits, or that a rebuild replaced."""
    leaders_at: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For each commit that the search has built on, the waiting candidates that it holds."""
    leaders_tip: str | None = None
    """The last commit that a search put together from its leading candidates."""

    @property
    def incumbent(self) -> str:
        return self.tips[-1] if self.tips else ""

    @property
    def parent(self) -> str:
        """The commit that the next candidate is built on."""
        return self.next_parent or self.incumbent

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates that have a verdict, oldest first."""
        return [candidate for candidate in self.slots.values() if candidate.verdict]

    def top(self, commit: str) -> Candidate | None:
        """The last candidate that `commit` is built from."""
        return next(self._newest_first(commit), None)

    def line(self, commit: str) -> list[Candidate]:
        """The candidates that `commit` is built from, oldest first."""
        return list(self._newest_first(commit))[::-1]

    def _newest_first(self, commit: str) -> Iterator[Candidate]:
        while (commit := self.merges.get(commit, commit)) not in self.lines:
            if candidate := self.by_commit.get(commit):
                yield candidate
                commit = candidate.parent
            elif commit in self.bridges:
                commit = self.bridges[commit]
            else:
                return
        yield from reversed(self.lines[commit])

    def ahead(self, commit: str, of: str | None = None) -> list[Candidate]:
        """The candidates that `commit` has beyond `of` or the evolution branch, oldest first."""
        there = set(self.line(of or self.incumbent))
        return [c for c in self.line(commit) if c not in there and not c.is_dropped]

    def waiting_in(self, commit: str) -> list[Candidate]:
        """The candidates that `commit` has and the evolution branch lacks, merged or in a line."""
        if commit in self.leaders_at and commit not in self.by_commit:
            held = (self.slots[number] for number in self.leaders_at[commit])
            return [c for c in held if c.stage is not Stage.ACCEPTED and not c.is_dropped]
        return self.ahead(commit)

    @property
    def stack(self) -> list[Candidate]:
        """The pending candidates that the next one is built on, oldest first."""
        return [candidate for candidate in self.waiting_in(self.parent) if candidate.is_pending]

    @property
    def leaders(self) -> list[Candidate]:
        """The `stack`, if the search chose its candidates as a set."""
        return self.stack if self.parent == self.leaders_tip else []

    @property
    def held(self) -> list[Candidate]:
        """The candidates that wait for approval. Of a set that was tested together, the last."""
        held = [c for c in self.candidates if c.stage is Stage.HELD]
        below = {(candidate.parent, candidate.verdict) for candidate in held}
        return [c for c in held if (c.commit, c.verdict) not in below]

    @property
    def withdrawn(self) -> list[Candidate]:
        """The candidates that a person has reverted."""
        return [candidate for candidate in self.slots.values() if candidate.reverted]

    def versions(self, candidate: Candidate) -> list[Candidate]:
        """The candidate that first made these edits, then each that applied them again."""
        picks = candidate.proposals[0].picks
        return [*(self.versions(self.slots[picks]) if picks else ()), candidate]

    def applied(self, commit: str) -> list[int]:
        """The candidates whose edits are in force at `commit`, oldest first."""
        by_revert = {e.revert_move: c.number for c in self.slots.values() for e in c.edits}
        applied: list[int] = []
        undid: dict[int, set[int]] = {}
        for candidate in self.line(commit):
            first = self.versions(candidate)[0]
            moves = (by_revert.get(edit.move) for edit in first.edits)
            reverted = filter(None, (first.proposals[0].reverts, *moves))
            undone = {self.versions(self.slots[number])[0].number for number in reverted}
            undid[first.number] = undone
            if undone:
                applied = [number for number in applied if number not in undone]
                # Undoing an undo brings back what that undid.
                applied += sorted(n for number in undone for n in undid.get(number, ()))
            else:
                applied.append(first.number)
        return applied

    def shown(self, candidates: Iterable[Candidate]) -> set[str]:
        """Ids of the tasks that the proposers of these candidates saw."""
        drafts = (draft for c in candidates for draft in self.versions(c)[0].proposals)
        return {task for draft in drafts for task in draft.shown}
