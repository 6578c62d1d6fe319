"""The conditions that only rollouts show: who counts the tokens, and which model answers.

When one has changed, the setup key gets a fact that never holds, so the next command begins anew.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from git_evolve.budget.ledger import Ledger
from git_evolve.errors import ConditionsChangedError
from git_evolve.evals.protocol import Answer, Served
from git_evolve.store.journal.results import Conditions, Fact, Results

SEEN, ENDED = "seen ", "ended "
"""How the names of these facts begin. The first kind always holds, and the second never."""
BY_GATEWAY = (f"{SEEN}usage", "gateway")
"""Without it, a key's trials have the tokens that the runner reported."""
_MODEL = f"{SEEN}model "
_ESTABLISHED = 20
"""After this many rollouts, a command is taken to have seen a router's usual names."""
_PROOF = 6
"""It takes this many rollouts, and calls under new names, with none under an old one."""
_MOST_NAMES = 4
"""A name that has been answered with this many is no longer watched."""


@dataclass
class _Doubt:
    since: float
    names: Counter[str] = field(default_factory=Counter)
    rollouts: int = 0


@dataclass
class ObservedConditions:
    """Keeps the trials of one setup key comparable."""

    config: str
    setup: str
    results: Results
    ledger: Ledger
    warn: Callable[[str], None]
    has_trials: bool
    change: ConditionsChangedError | None = None
    """For whoever waits for a rollout to raise."""

    def __post_init__(self) -> None:
        recorded = self.results.conditions(self.config).get(self.setup, set())
        self.facts = {fact for fact in recorded if fact[0].startswith(SEEN)}
        """New ones are saved with the next trial."""
        self.is_by_gateway = BY_GATEWAY in recorded if self.has_trials else None
        """None until a trial has a cost."""
        self._rollouts = Counter({name.removeprefix(_MODEL): _ESTABLISHED for name, _ in recorded})
        self._doubts: dict[str, _Doubt] = {}

    def admits(self, answer: Answer) -> bool:
        """Whether this answer may be stored beside the key's other trials."""
        metered = answer.metered
        is_by_gateway = metered is not None and metered.calls is not None
        if is_by_gateway or answer.tokens or answer.usd:
            self.see_counting(is_by_gateway=is_by_gateway)
        if metered:
            self._see_models(metered.served)
        return self.change is None

    def see_counting(self, *, is_by_gateway: bool) -> None:
        """Two ways of counting would show a saving or a growth where there is none."""
        if self.is_by_gateway not in (None, is_by_gateway):
            counter = "the gateway" if is_by_gateway else "the runner"
            self._end(f"who counts the tokens (now {counter})", starts_over=True)
            return
        self.is_by_gateway = is_by_gateway
        self.facts.update([BY_GATEWAY] if is_by_gateway else [])

    def _see_models(self, calls: tuple[Served, ...]) -> None:
        for call in sorted(calls, key=lambda call: call.started):
            self._see_model(call)
        self._rollouts.update({call.asked for call in calls})
        for asked, doubt in self._doubts.items():
            doubt.rollouts += 1
            if min(doubt.rollouts, doubt.names.total()) >= _PROOF:
                names = f"{', '.join(doubt.names)}, no longer {', '.join(self._usual(asked))}"
                seen = [(_MODEL + asked, name) for name in doubt.names]
                self._end(f"the model behind {asked} (now {names})", *seen)

    def _see_model(self, call: Served) -> None:
        """A router goes on using its old names too, and a changed model does not."""
        asked, usual, doubt = call.asked, self._usual(call.asked), self._doubts.get(call.asked)
        if call.answered in usual:
            if doubt and call.started > doubt.since:
                self.facts.update((_MODEL + asked, name) for name in self._doubts.pop(asked).names)
        elif call.answered and len(usual) < _MOST_NAMES:
            if usual:
                self.warn(
                    f"The provider has answered for {asked} with {call.answered}, where other "
                    f"trials had {', '.join(usual)}."
                )
            if usual and self._rollouts[asked] >= _ESTABLISHED and not self._has_returned(call):
                self._doubts.setdefault(asked, _Doubt(call.started)).names[call.answered] += 1
            else:
                self.facts.add((_MODEL + asked, call.answered))

    def _usual(self, asked: str) -> list[str]:
        return sorted(answered for name, answered in self.facts if name == _MODEL + asked)

    def _has_returned(self, call: Served) -> bool:
        """Whether the same names have ended a key before, as a router's would again and again."""
        names = {(_MODEL + call.asked, name) for name in (*self._usual(call.asked), call.answered)}
        return any(names <= facts for facts in self.results.conditions(self.config).values())

    def _end(self, what: str, *seen: Fact, starts_over: bool = False) -> None:
        if self.change is None:
            facts = (*sorted(self.facts), *seen, (ENDED + what, ""))
            self.results.note(Conditions(self.config, self.setup, facts))
            self.change = ConditionsChangedError(
                f"Stopped, because this has changed: {what}. New trials would not compare with "
                "the stored ones, so the same command now measures anew.",
                starts_over,
                self.ledger.job_usd_left,
            )
