"""Where the search goes next in the graph of kept candidates (AutoSaddler's evolution step)."""

from dataclasses import asdict, dataclass

from pydantic import BaseModel

from git_evolve import events
from git_evolve.engine.core import Engine
from git_evolve.engine.reapplying import reapply
from git_evolve.llm.client import Model, Purpose, prompt, tagged
from git_evolve.llm.messages import Unusable
from git_evolve.patterns.curriculum import Action, Node, Step, next_step
from git_evolve.stats.rulings import exceeds
from git_evolve.store.state.candidate import Candidate

_SHOWN_NODES = 30


class _Step(BaseModel, extra="forbid"):
    action: Action
    candidate: int | None


@dataclass
class Evolver:
    """Chooses the next parent: it continues, switches, reverts or cherry-picks."""

    engine: Engine
    model: Model | None

    async def evolve(self, opened: events.RoundOpened) -> Candidate | str | None:
        """A commit to build on next, None for the incumbent, or a candidate to measure first."""
        state = self.engine.state
        candidates = state.in_round(opened.round)
        if made := next((candidate for candidate in candidates if candidate.origin), None):
            return made
        nodes = self._nodes()
        kept = [nodes[candidate.number] for candidate in candidates if candidate.number in nodes]
        if not kept:
            return opened.parent
        head = max(kept, key=lambda node: node.score)
        step = await self._step(head, opened.score, nodes)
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
        state = self.engine.state
        return {
            c.number: Node(c.number, found.candidate, found.gain, state.applied(str(c.commit)))
            for c in state.candidates
            if c.is_kept and (found := c.comparison) and c.round >= state.first_comparable_round
        }

    async def _step(self, head: Node, best: float, nodes: dict[int, Node]) -> Step:
        state = self.engine.state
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
            purpose = Purpose("curriculum", head.candidate)
            step = await self.model.ask_for(
                _Step, purpose, prompt("evolver"), tagged("graph", graph)
            )
            possible: dict[str, list[int | None]] = {
                "continue": [None],
                "switch": [None, *nodes],
                "revert": [number for number in head.applied if number in nodes],
                "cherry_pick": [number for number in nodes if number not in in_best],
            }
            if not isinstance(step, Unusable) and step.candidate in possible[step.action]:
                return Step(step.action, step.candidate)
        return next_step(head, best, in_best, nodes)

    def _carry(
        self, opened: events.RoundOpened, origin: Candidate, onto: str, reverse: bool
    ) -> Candidate:
        """Cherry-pick or revert `origin` onto a commit. A conflict costs this candidate only."""
        engine, state = self.engine, self.engine.state
        number, place = state.next_number, engine.policy.candidates
        slot = events.Proposed(opened.round, place, number, 0, "drafted")
        engine.record(*reapply(engine.project, state.name, slot, origin, onto, reverse=reverse))
        made = state.slots[number]
        if made.verdict:
            engine.progress.say(f"Candidate {number} invalid: {made.verdict.reason}")
        return made
