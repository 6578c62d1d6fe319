"""The default policy: run random merges of candidates, estimate their effects, prove the best."""

from functools import partial

from git_evolve.config.policy import Mixes
from git_evolve.search.failure_patterns import pattern_keys
from git_evolve.search.methods.mixes.gate import MixGate
from git_evolve.search.methods.mixes.leaders import Leaders
from git_evolve.search.methods.mixes.study import Study
from git_evolve.search.methods.mixes.survey import Survey
from git_evolve.search.offers import CurriculumOffer, GateOffer, PromoterOffer, Supplies

_SURVEY = "a survey of which tasks fail"
_UNMEASURED = "candidates that are still to be mixed and proved"
_GATE_KEYS = ("error_rate", "margin", "max_rollouts", "free_token_growth", "token_growth_per_gain")
_PROMOTER_KEYS = (
    *("gate.run_error_rate", "stack.proof_share"),
    *(f"mixes.{key}" for key in Mixes.model_fields),
)


def _survey(given: Supplies, *, keeps_patterns: bool) -> Survey:
    return Survey(given.shared(Study), given.pattern_keeper(keeps_patterns=keeps_patterns))


def _promoter(name: str, *, drafts_on_leaders: bool) -> PromoterOffer:
    return PromoterOffer(
        name,
        lambda given: Leaders(given.shared(Study), drafts_on_leaders),
        needs=_UNMEASURED,
        reads=lambda policy: _PROMOTER_KEYS,
        carries_waiting=True,
    )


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
        lambda given: MixGate(given.project, given.policy),
        needs=_SURVEY,
        gives=_UNMEASURED,
        reads=lambda policy: ["edits.anneal", *(f"gate.{key}" for key in _GATE_KEYS)],
    ),
    _promoter("leaders", drafts_on_leaders=True),
    _promoter("stack", drafts_on_leaders=True),  # an older name
    _promoter("incumbent", drafts_on_leaders=False),
)
