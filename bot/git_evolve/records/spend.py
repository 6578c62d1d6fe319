"""Rollouts, calls and dollars."""

from dataclasses import dataclass, replace
from typing import Literal

from git_evolve.records.values import counted, dollars

Account = Literal["agent", "grader", "proposer", "analyst", "critic", "curriculum"]
Step = Literal["try", "aim", "mix", "trace", "replay", "proof", "claim", "race", "harm", "prune"]
"""What a rollout is spent on. The last four are only in older journals."""


@dataclass(frozen=True)
class Spend:
    """An amount of rollouts, proposals, tokens and dollars, to add up and compare with a budget."""

    rollouts: int = 0
    proposals: int = 0
    usd: float = 0.0
    """Dollars that are known. `unpriced` counts the rollouts and calls that this leaves out."""
    unpriced: int = 0
    tokens: float = 0
    dearest: float = 0.0
    """The price of the dearest single rollout or call."""
    saved: float = 0.0
    """What the model calls that were replayed would have cost."""
    replayed: int = 0
    """Rollouts whose calls were all replayed. They are not among `rollouts`."""

    @classmethod
    def of(cls, usd: float | None, *, rollouts: int = 0, tokens: float | None = None) -> "Spend":
        """One rollout or call; None is an unknown price."""
        return cls(rollouts, 0, usd or 0.0, int(usd is None), tokens or 0, usd or 0.0)

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.rollouts + other.rollouts,
            self.proposals + other.proposals,
            round(self.usd + other.usd, 12),
            self.unpriced + other.unpriced,
            self.tokens + other.tokens,
            max(self.dearest, other.dearest),
            round(self.saved + other.saved, 12),
            self.replayed + other.replayed,
        )

    def without(self, part: "Spend") -> "Spend":
        """Less the rollouts and dollars of `part`, down to none."""
        return replace(
            self,
            rollouts=max(self.rollouts - part.rollouts, 0),
            usd=max(round(self.usd - part.usd, 12), 0),
            unpriced=max(self.unpriced - part.unpriced, 0),
        )

    @property
    def known_usd(self) -> float | None:
        """None where nothing had a price: unknown is not zero."""
        return None if self.unpriced >= max(self.rollouts, 1) and not self.usd else self.usd

    def __str__(self) -> str:
        price = "cost unknown" if self.known_usd is None else f"${self.usd:.2f}"
        if self.unpriced and self.known_usd is not None:
            price += f" and {self.unpriced} unpriced"
        proposals = f", {counted(self.proposals, 'proposal')}" if self.proposals else ""
        saving = f" ({self.saving})" if self.saving else ""
        return f"{counted(self.rollouts, 'rollout')}{proposals}, {price}{saving}"

    @property
    def saving(self) -> str:
        """What replay has saved, in words. Empty if nothing."""
        parts = (
            dollars(self.saved) if self.saved else "",
            counted(self.replayed, "whole rollout") if self.replayed else "",
        )
        return f"replay saved {', with '.join(filter(None, parts))}" if any(parts) else ""
