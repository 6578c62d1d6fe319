"""The released `gepa` package in an arena world, with the arena's proposer and limits."""

import arena_world
import gepa
from common import Quiet

MINIBATCH = 3


class Adapter:
    def __init__(self, world):
        self.world = world
        self.rollouts = self.proposals = 0

    def evaluate(self, batch, candidate, capture_traces=False):
        lines, results = candidate["edits"].splitlines(), []
        for name in batch:
            self.rollouts += 1
            seed = f"{self.world.seed} {self.rollouts}"
            results.append({"id": name, **self.world.rollout(lines, name, seed)})
        scores = [result["score"] for result in results]
        return gepa.EvaluationBatch(results, scores, results if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"edits": [result for result in eval_batch.trajectories if result["score"] < 1]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        self.proposals += 1
        seed = f"{self.world.seed} {self.proposals}"
        line = arena_world.propose(reflective_dataset["edits"], seed)
        return {"edits": f"{candidate['edits']}{line}\n"}


def optimize(world, selection, rollouts, proposals):
    """The edits of GEPA's result, and the rollouts and proposals that it used."""
    adapter = Adapter(world)
    iteration = 2 * MINIBATCH + arena_world.SPLITS["dev"]

    def is_spent(state):
        # Its own cap is checked only between iterations, and so would overshoot.
        return adapter.rollouts + iteration > rollouts or adapter.proposals >= proposals

    result = gepa.optimize(
        {"edits": ""},
        arena_world.task_names("evolve"),
        arena_world.task_names("dev"),
        adapter=adapter,
        candidate_selection_strategy=selection,
        stop_callbacks=is_spent,
        logger=Quiet(),
        seed=world.seed,
    )
    return result.best_candidate["edits"].splitlines(), adapter.rollouts, adapter.proposals
