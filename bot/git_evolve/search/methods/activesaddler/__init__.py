"""ActiveSaddler (Park et al., arXiv 2610.00906), and the fixed orders that it is compared with."""

from git_evolve.config.policy import Policy
from git_evolve.search.failure_patterns import pattern_keys
from git_evolve.search.methods.activesaddler.batches import BatchChooser
from git_evolve.search.methods.activesaddler.curriculum import InBatches
from git_evolve.search.methods.activesaddler.gate import BatchGate
from git_evolve.search.methods.activesaddler.promoters import BestOnDev, Evolving
from git_evolve.search.offers import CurriculumOffer, GateOffer, PromoterOffer, Supplies

_BATCH = "a small batch that the parent has just run"
_DEV_SCORES = "a score on the dev tasks"
_BATCH_KEYS = ("curriculum.batch", "curriculum.phases")


def _in_batches(given: Supplies) -> InBatches:
    settings = given.policy.curriculum
    keeper = given.pattern_keeper(keeps_patterns=settings.kind == "patterns")
    if settings.kind == "easy_to_hard" and settings.order_by == "category":
        keeper.require_categories(given.project.document)
    chooser = BatchChooser(keeper, given.log, given.model, given.seed, given.suite)
    return InBatches(chooser, keeper, given.log, given.policy.gate.trials)


def _bandit_keys(policy: Policy) -> list[str]:
    keys = ["priority", "draw_every", "retire_after"]
    keys += ["temperature", "min_probability"] if policy.curriculum.priority == "rated" else []
    return [*_BATCH_KEYS, *pattern_keys(policy), *(f"curriculum.{key}" for key in keys)]


def _order_keys(policy: Policy) -> list[str]:
    keys = ["order_by", "order_passes"]
    keys += ["category_field"] if policy.curriculum.order_by == "category" else []
    return [*_BATCH_KEYS, *(f"curriculum.{key}" for key in keys)]


PARTS = (
    CurriculumOffer("patterns", _in_batches, gives=_BATCH, reads=_bandit_keys),
    CurriculumOffer("epochs", _in_batches, gives=_BATCH, reads=lambda policy: _BATCH_KEYS),
    CurriculumOffer("easy_to_hard", _in_batches, gives=_BATCH, reads=_order_keys),
    GateOffer(
        "batch",
        lambda given: BatchGate(given.policy, given.project.suite, given.project.document),
        needs=_BATCH,
        gives=_DEV_SCORES,
        reads=lambda policy: ["critic.smoke_tasks"],
    ),
    PromoterOffer(
        "incumbent",
        lambda given: BestOnDev(given.project, given.log, given.progress),
        needs=_DEV_SCORES,
    ),
    PromoterOffer(
        "evolve",
        lambda given: Evolving(
            given.project, given.log, given.progress, given.model, given.policy.candidates
        ),
        needs=_DEV_SCORES,
    ),
)
