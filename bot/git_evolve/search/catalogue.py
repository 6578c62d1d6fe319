"""The parts that the folders in `methods/` offer, and which three of them a policy names."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TypeVar

from git_evolve.config.parsing import suggest
from git_evolve.config.policy import Policy
from git_evolve.errors import ConfigError
from git_evolve.project.base import Project
from git_evolve.search import methods
from git_evolve.search.offers import CurriculumOffer, GateOffer, GateSupplies, PromoterOffer
from git_evolve.search.parts import Gate

Offer = CurriculumOffer | GateOffer | PromoterOffer
OfferT = TypeVar("OfferT", CurriculumOffer, GateOffer, PromoterOffer)
_CURRICULUM, _GATE, _PROMOTER = "curriculum.kind", "gate.kind", "parent"


class MisfitError(ConfigError):
    """A policy names a part that does not exist, or parts that do not work together."""

    def __init__(self, problem: str, *keys: str) -> None:
        super().__init__(problem)
        self.keys = keys


@dataclass(frozen=True)
class Choice:
    """The three parts of a policy, not yet built."""

    curriculum: CurriculumOffer
    gate: GateOffer
    promoter: PromoterOffer

    def reads(self, policy: Policy) -> set[str]:
        """The policy's keys that have an effect on any of the three."""
        return {
            key
            for part in (self.curriculum, self.gate, self.promoter)
            for key in part.reads(policy)
        }


def choose(policy: Policy) -> Choice:
    """Two methods may offer one name, such as `incumbent`. The gate then decides between them."""
    [gate] = _named(GateOffer, _GATE, policy.gate.kind)
    curricula = _named(CurriculumOffer, _CURRICULUM, policy.curriculum.kind)
    promoters = _named(PromoterOffer, _PROMOTER, policy.parent)
    feeding = [offer for offer in _offers(CurriculumOffer) if offer.gives == gate.needs]
    fed = [offer for offer in _offers(PromoterOffer) if offer.needs == gate.gives]
    return Choice(
        _fitting(curricula, feeding, _CURRICULUM, gate.name, f"needs {gate.needs}"),
        gate,
        _fitting(promoters, fed, _PROMOTER, gate.name, f"gives {gate.gives}"),
    )


def build_gate(project: Project, policy: Policy) -> Gate:
    return choose(policy).gate.build(GateSupplies(project, policy))


def names() -> dict[str, list[str]]:
    """The values that each of the three keys can take."""
    return {
        _CURRICULUM: _names(_offers(CurriculumOffer)),
        _GATE: _names(_offers(GateOffer)),
        _PROMOTER: _names(_offers(PromoterOffer)),
    }


def _named(kind: type[OfferT], key: str, name: str) -> list[OfferT]:
    if found := [offer for offer in _offers(kind) if offer.name == name]:
        return found
    raise MisfitError(f"there is no '{name}'. {suggest(name, names()[key])}", key)


def _fitting(named: list[OfferT], fitting: list[OfferT], key: str, gate: str, why: str) -> OfferT:
    if found := [offer for offer in named if offer in fitting]:
        return found[0]
    raise MisfitError(
        f"`{key}: {named[0].name}` does not work with `{_GATE}: {gate}`, which {why}. "
        f"Set {key} to {' or '.join(_names(fitting))}, or choose another gate.",
        key,
        _GATE,
    )


def _names(offers: Sequence[Offer]) -> list[str]:
    return sorted({offer.name for offer in offers})


def _offers(kind: type[OfferT]) -> list[OfferT]:
    return [offer for offer in _everything() if isinstance(offer, kind)]


@cache
def _everything() -> list[Offer]:
    found = pkgutil.iter_modules(methods.__path__, f"{methods.__name__}.")
    return [offer for method in found for offer in import_module(method.name).PARTS]
