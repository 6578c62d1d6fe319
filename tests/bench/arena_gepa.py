"""The released `gepa` package in an arena world, with the arena's proposer and limits."""

import gepa
from arena_world import START, edits_in
from common import Quiet
from gepa.strategies.proposal_sampling import IndependentSampling

AT_ONCE = 4
SETTINGS = {
    "gepa": {},
    "gepa current_best": {"candidate_selection_strategy": "current_best"},
    "gepa use_merge": {"use_merge": True},
    "gepa parallel": {"sampling_strategy": IndependentSampling(AT_ONCE)},
}
MINIBATCH, MERGE_BATCH = 3, 5
PARTS = 3
"""GEPA merges only whole components, so with `use_merge` it gets the harness in so many."""


class Adapter:
    def __init__(self, world):
        self.world = world
        self.rollouts = self.proposals = 0

    def evaluate(self, batch, candidate, capture_traces=False):
        lines, results = edits_in("".join(candidate.values())), []
        for name in batch:
            self.rollouts += 1
            results.append({"id": name, **self.world.rollout(lines, name, self.rollouts)})
        scores = [result["score"] for result in results]
        return gepa.EvaluationBatch(results, scores, results if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        results = eval_batch.trajectories
        failures = [result for result in results if result["score"] < 0.5]
        return dict.fromkeys(components_to_update, failures or results)

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        [part] = components_to_update
        self.proposals += 1
        return {part: self.world.propose(candidate[part], reflective_dataset[part], self.proposals)}


def optimize(world, setting):
    """The edits of GEPA's result, and the rollouts and proposals that it used."""
    adapter, traits, options = Adapter(world), world.traits, SETTINGS[setting]
    # It runs every kept edit on all of these, so a large suite would leave it no search.
    validation = (world.tasks("dev") or world.tasks("evolve"))[: traits.rollouts // 10]
    at_once = AT_ONCE if "sampling_strategy" in options else 1
    iteration = at_once * (2 * MINIBATCH + len(validation)) + MERGE_BATCH
    lines, count = START.splitlines(keepends=True), PARTS if "use_merge" in options else 1
    size = len(lines) // count
    parts = {f"part{n}": "".join(lines[n * size : (n + 1) * size]) for n in range(count)}

    def is_spent(state):
        # Its own cap is checked only between iterations, and so would overshoot.
        is_last = adapter.rollouts + iteration > traits.rollouts
        return is_last or adapter.proposals + at_once > traits.proposals

    result = gepa.optimize(
        parts,
        world.tasks("evolve"),
        validation,
        adapter=adapter,
        stop_callbacks=is_spent,
        logger=Quiet(),
        seed=world.seed,
        **options,
    )
    return edits_in("".join(result.best_candidate.values())), adapter.rollouts, adapter.proposals
