"""Promoting the best candidate on dev, and where the search goes next in the graph of them."""

from dataclasses import asdict, dataclass

from git_evolve import events
from git_evolve.llm.client import Model
from git_evolve.patterns.parents import Node, Step, next_step
from git_evolve.patterns.reflector import step_with_model
from git_evolve.records import Comparison, Verdict
from git_evolve.search.parts import Measure
from git_evolve.search.reapplying import reapply
from git_evolve.search.round_winner import RoundWinner
from git_evolve.stats.rulings import exceeds
from git_evolve.store.state.candidate import Candidate

_SHOWN_NODES = 30


class BestOnDev(RoundWinner):
    """Moves the branch only for a new best on the dev tasks. Other kept candidates wait."""

    def wins(self, comparison: Comparison, opened: events.RoundOpened) -> bool:
        return exceeds(comparison.candidate, opened.score)

    def passed_over(self, verdict: Verdict, winner: Candidate | None) -> Verdict:
        return verdict


@dataclass
class Evolving(BestOnDev):
    """Also chooses the next parent: it continues, switches, reverts or cherry-picks."""

    model: Model | None
    slot: int
    """The first of a round's slots that no proposer fills."""

    def next_parent(self, opened: events.RoundOpened, measure: Measure) -> str | None:
        made = self._evolve(opened)
        if not isinstance(made, Candidate):
            return made
        measure(made)
        return made.commit if made.is_kept else None

    def _evolve(self, opened: events.RoundOpened) -> Candidate | str | None:
        """A commit to build on next, None for the incumbent, or a candidate to measure first."""
        state = self.log.state
        candidates = state.in_round(opened.round)
        if made := next((candidate for candidate in candidates if candidate.origin), None):
            return made
        nodes = self._nodes()
        kept = [nodes[candidate.number] for candidate in candidates if candidate.number in nodes]
        if not kept:
            return opened.parent
        head = max(kept, key=lambda node: node.score)
        step = self._step(head, opened.score, nodes)
        if step.action == "continue":
            return state.slots[head.candidate].commit
        if step.candidate is None:
            return None
        if step.action == "switch":
            return state.slots[step.candidate].commit
        onto = (
            str(state.slots[head.candidate].commit) if step.action == "revert" else state.incumbent
        )
        return self._carry(opened, state.slots[step.candidate], onto, step.action == "revert")

    def _nodes(self) -> dict[int, Node]:
        """Not those from before a person's edit, which going back to one would undo."""
        state = self.log.state
        return {
            c.number: Node(c.number, found.candidate, found.gain, state.applied(str(c.commit)))
            for c in state.candidates
            if c.is_kept and (found := c.comparison) and c.round >= state.first_comparable_round
        }

    def _step(self, head: Node, best: float, nodes: dict[int, Node]) -> Step:
        state = self.log.state
        in_best = state.applied(state.incumbent)
        if self.model and exceeds(best, head.score):
            graph = {
                "head": head.candidate,
                "incumbent": {"score": best, "applied": in_best},
                "candidates": [
                    asdict(node) | {"edits": [e.hypothesis for e in state.slots[number].edits]}
                    for number, node in list(nodes.items())[-_SHOWN_NODES:]
                ],
            }
            step = step_with_model(self.model, head.candidate, graph)
            possible: dict[str, list[int | None]] = {
                "continue": [None],
                "switch": [None, *nodes],
                "revert": [number for number in head.applied if number in nodes],
                "cherry_pick": [number for number in nodes if number not in in_best],
            }
            if step and step.candidate in possible[step.action]:
                return step
        return next_step(head, best, in_best, nodes)

    def _carry(
        self, opened: events.RoundOpened, origin: Candidate, onto: str, reverse: bool
    ) -> Candidate:
        """Cherry-pick or revert `origin` onto a commit. A conflict costs this candidate only."""
        log, number = self.log, len(self.log.state.slots) + 1
        slot = events.Proposed(opened.round, self.slot, number, 0, "drafted")
        log.record(*reapply(self.project, log.name, slot, origin, onto, reverse=reverse))
        made = log.state.slots[number]
        if made.verdict:
            self.progress.say(f"Candidate {number} invalid: {made.verdict.reason}")
        return made
