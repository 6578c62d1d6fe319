"""The default policy: survey the tasks, stack edits after cheap tryouts, and prove the stack."""

from functools import partial

from git_evolve.search.failure_patterns import pattern_keys
from git_evolve.search.methods.stacking.merge_queue import MergeQueue
from git_evolve.search.methods.stacking.survey import Survey
from git_evolve.search.methods.stacking.tryout_gate import TryoutGate
from git_evolve.search.offers import CurriculumOffer, GateOffer, PromoterOffer, Supplies

_SURVEY = "a survey of which tasks fail"
_SURVIVORS = "candidates that still need a proof"
_GATE_KEYS = ("error_rate", "margin", "max_rollouts", "free_token_growth", "token_growth_per_gain")
_PROOF_KEYS = ("gate.run_error_rate", "stack.proof_share")


def _survey(given: Supplies, *, keeps_patterns: bool) -> Survey:
    return Survey(given, given.pattern_keeper(keeps_patterns=keeps_patterns))


PARTS = (
    CurriculumOffer(
        "survey",
        partial(_survey, keeps_patterns=True),
        gives=_SURVEY,
        reads=lambda policy: ["curriculum.batch", *pattern_keys(policy)],
    ),
    CurriculumOffer("whole_suite", partial(_survey, keeps_patterns=False), gives=_SURVEY),
    GateOffer(
        "sequential",
        lambda given: TryoutGate(given.project, given.policy, aims=given.proposer_aims),
        needs=_SURVEY,
        gives=_SURVIVORS,
        reads=lambda policy: ["edits.anneal", *(f"gate.{key}" for key in _GATE_KEYS)],
    ),
    PromoterOffer(
        "stack",
        partial(MergeQueue, is_stacking=True),
        needs=_SURVIVORS,
        reads=lambda policy: [*_PROOF_KEYS, "stack.check_every", "stack.max_size"],
        carries_waiting=True,
    ),
    PromoterOffer(
        "incumbent",
        partial(MergeQueue, is_stacking=False),
        needs=_SURVIVORS,
        reads=lambda policy: _PROOF_KEYS,
        carries_waiting=True,
    ),
)
