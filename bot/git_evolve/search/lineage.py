"""Where the search goes next in the graph of candidates, by real git operations."""

from dataclasses import asdict, dataclass

from git_evolve import events
from git_evolve.roles.curriculum.reflector import step_with_model
from git_evolve.roles.model.client import Model
from git_evolve.rules.acceptance import exceeds
from git_evolve.rules.parents import Node, Step, next_step
from git_evolve.search.context import RunContext
from git_evolve.search.reapplying import reapply
from git_evolve.store.candidate import Candidate

_SHOWN_NODES = 30


@dataclass
class Lineage:
    context: RunContext
    model: Model | None

    def evolve(self, opened: events.RoundOpened) -> Candidate | str | None:
        """A commit to build on next, None for the incumbent, or a candidate to measure first."""
        state = self.context.log.state
        if self.context.policy.parent != "evolve":
            return None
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

    def land(self, winner: Candidate) -> str:
        """The evolution branch's next tip. A winner from another line lands as a merge."""
        state, repo = self.context.log.state, self.context.project.repo
        commit = str(winner.commit)
        if repo.is_ancestor(state.incumbent, commit):
            return commit
        message = f"Take candidate {winner.number}, the new best, whole\n"
        tree = self.context.project.with_harness_of(state.incumbent, commit)
        return repo.commit(tree, state.incumbent, message, merged=commit)

    def _nodes(self) -> dict[int, Node]:
        """Not those from before a person's edit, which going back to one would undo."""
        state = self.context.log.state
        return {
            c.number: Node(c.number, found.candidate, found.gain, state.applied(str(c.commit)))
            for c in state.candidates
            if c.is_kept and (found := c.comparison) and c.round >= state.first_comparable_round
        }

    def _step(self, head: Node, best: float, nodes: dict[int, Node]) -> Step:
        state = self.context.log.state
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
        log, number = self.context.log, len(self.context.log.state.slots) + 1
        slot = events.Proposed(opened.round, self.context.policy.candidates, number, 0, "drafted")
        log.record(*reapply(self.context, slot, origin, onto, reverse=reverse))
        made = log.state.slots[number]
        if made.verdict:
            self.context.progress.say(f"Candidate {number} invalid: {made.verdict.reason}")
        return made
