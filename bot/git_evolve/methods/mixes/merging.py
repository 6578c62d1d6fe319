"""Merging candidates into a base, and learning from that which of them go together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from git_evolve import events
from git_evolve.methods.mixes.sets import Links, Mix, culprits
from git_evolve.project.base import Project
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState

_REMEMBERED = 4096


@dataclass
class Merger:
    """Builds mixes on one base. Candidates go in by number, so a mix has only one tree."""

    project: Project
    state: RunState
    base: str
    links: Links = field(default_factory=Links)
    _applies: dict[int, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._kept = Mix(self.state.applied(self.base))
        self._carry = lru_cache(_REMEMBERED)(self.project.repo.objects.carry)
        for clash in self.state.clashes:
            self.learn(clash)

    def learn(self, fault: events.Clashed | events.Needs) -> None:
        if isinstance(fault, events.Clashed):
            self.links.clashes += filter(None, [Mix(fault.candidates) - self._kept])
        else:
            known = self.links.needs.get(fault.candidate, Mix())
            self.links.needs[fault.candidate] = known | Mix(fault.others) - self._kept

    def admits(self, candidate: Candidate) -> bool:
        """Whether it applies to the base, alone or with some of those that it was drafted on."""
        number = candidate.number
        if number not in self._applies:
            self._applies[number] = False
            below = self.below(candidate)

            def applies(others: Mix) -> bool:
                return self.tree(self.links.closed(others) | {number}) is not None

            if applies(Mix()) or applies(Mix(below)):
                self.links.needs[number] = culprits(below, applies)
                self.learn(events.Needs(number, self.state.needs.get(number, ())))
                self._applies[number] = True
        return self._applies[number]

    def below(self, candidate: Candidate) -> list[int]:
        """Those that it was drafted on, and that the base lacks."""
        return [c.number for c in self.state.waiting_in(candidate.parent) if self.admits(c)]

    def settle(self, choose: Callable[[Links], Mix]) -> tuple[Mix, str]:
        """The choice and its tree. If it does not merge, its rivals are noted and it is redone."""
        while (tree := self.tree(mix := choose(self.links))) is None:
            rivals = culprits(mix, lambda part: self.tree(self.links.closed(part)) is None)
            self.links.clashes.append(rivals)
        return mix, tree

    def in_order(self, mix: Iterable[int]) -> list[int]:
        return sorted(mix)

    def tree(self, mix: Iterable[int]) -> str | None:
        """None if a candidate conflicts or adds nothing."""
        objects = self.project.repo.objects
        tree = objects.tree_of(self.base)
        for candidate in (self.state.slots[number] for number in self.in_order(mix)):
            merged = self._carry(candidate.parent, str(candidate.commit), tree)
            if merged is None or merged == tree:
                return None
            tree = merged
        return tree

    def commit(self, mix: Mix, tree: str) -> str:
        """One that is made here has no branch, and never reaches one of the user's."""
        if not mix:
            return self.base
        if len(mix) == 1 and (only := self.state.slots[min(mix)]).parent == self.base:
            return str(only.commit)
        message = f"Mix of candidates {', '.join(map(str, sorted(mix)))}\n"
        return self.project.repo.objects.add_commit(tree, [self.base], message)
