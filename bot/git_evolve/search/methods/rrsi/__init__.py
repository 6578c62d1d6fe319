"""RRSI (Xia et al., arXiv 2609.24972): each candidate runs the whole suite; the best one wins."""

from git_evolve.search.methods.rrsi.curriculum import WholeSuite
from git_evolve.search.methods.rrsi.gates import GreedyGate, NoiseBandGate
from git_evolve.search.offers import SCORES, WHOLE_SUITE, CurriculumOffer, GateOffer, PromoterOffer
from git_evolve.search.round_winner import RoundWinner

_GREEDY_KEYS = ("critic.smoke_tasks", "gate.noise_band")
_TOKEN_KEYS = ("gate.free_token_growth", "gate.token_growth_per_gain")
_WEIGHTS = ("gate.score_weight", "gate.cost_weight", "gate.novelty_weight")

PARTS = (
    CurriculumOffer(
        "whole_suite",
        lambda given: WholeSuite(given.project.suite.evolve, range(given.policy.gate.trials)),
        gives=WHOLE_SUITE,
    ),
    GateOffer(
        "rrsi",
        lambda given: NoiseBandGate(given.policy, given.project.suite),
        needs=WHOLE_SUITE,
        gives=SCORES,
        reads=lambda policy: (*_GREEDY_KEYS, *_TOKEN_KEYS, *_WEIGHTS),
    ),
    GateOffer(
        "greedy",
        lambda given: GreedyGate(given.policy, given.project.suite),
        needs=WHOLE_SUITE,
        gives=SCORES,
        reads=lambda policy: _GREEDY_KEYS,
    ),
    PromoterOffer(
        "incumbent",
        lambda given: RoundWinner(given.project, given.log, given.progress),
        needs=SCORES,
    ),
)
