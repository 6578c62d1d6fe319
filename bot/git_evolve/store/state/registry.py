"""The registry of failure patterns (ActiveSaddler, arXiv 2610.00906), as the sum of its events."""

from dataclasses import dataclass, field, replace
from typing import Literal

from git_evolve import events
from git_evolve.records import Rating, Sighting


@dataclass
class Pattern:
    """One recurring kind of failure: where it was seen, and what was tried against it."""

    id: str
    label: str
    status: Literal["open", "retired", "merged"] = "open"
    reason: str = ""
    """Why its status last changed."""
    merged_into: str | None = None
    sightings: list[Sighting] = field(default_factory=list)
    last_seen: int = 0
    unrepaired: set[str] = field(default_factory=set)
    """Tasks that have shown it, and that no patch has cleared since."""
    activity: float = 1
    observations: list[events.PatternObserved] = field(default_factory=list)
    ratings: dict[int, Rating] = field(default_factory=dict)
    """By round."""
    repair: events.PatternObserved | None = None
    failed_repairs: int = 0
    """How many edits that were aimed at it have failed since a new task last showed it."""
    absences: int = 0
    """How many rounds in a row were aimed at it and did not show it."""

    former_labels: tuple[str, ...] = ()
    seen_in: dict[str, None] = field(default_factory=dict)
    """The tasks of its sightings, in order."""

    @property
    def tasks(self) -> list[str]:
        return list(self.seen_in)

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (sighting.cause for sighting in self.sightings))))

    @property
    def rating(self) -> Rating | None:
        return self.ratings[max(self.ratings)] if self.ratings else None


@dataclass
class Registry:
    """All the failure patterns of a run, rebuilt from its events."""

    patterns: dict[str, Pattern] = field(default_factory=dict)
    decisions: dict[int, events.Decided] = field(default_factory=dict)

    @property
    def next_id(self) -> str:
        return f"p{len(self.patterns) + 1}"

    @property
    def arms(self) -> list[Pattern]:
        """The open patterns that a round can be aimed at. Each is an arm of the bandit."""
        return [p for p in self.patterns.values() if p.status == "open" and p.sightings]

    def copy(self) -> "Registry":
        patterns = {
            name: replace(
                pattern,
                sightings=list(pattern.sightings),
                seen_in=dict(pattern.seen_in),
                unrepaired=set(pattern.unrepaired),
                observations=list(pattern.observations),
                ratings=dict(pattern.ratings),
            )
            for name, pattern in self.patterns.items()
        }
        return Registry(patterns, dict(self.decisions))

    def resolve(self, pattern_id: str) -> Pattern:
        """Returns the pattern with this id or, if that was merged, the one it was merged into."""
        pattern = self.patterns[pattern_id]
        return self.resolve(pattern.merged_into) if pattern.merged_into else pattern

    def apply(self, event: events.RegistryEvent) -> None:
        match event:
            case events.PatternRegistered():
                self.patterns[event.pattern] = Pattern(event.pattern, event.label)
            case events.PatternRelabelled():
                pattern = self.resolve(event.pattern)
                pattern.former_labels += (pattern.label,)
                pattern.label = event.label
            case events.PatternTagged():
                _tag(self.resolve(event.pattern), event)
            case events.PatternsRated():
                for pattern_id, rating in event.ratings.items():
                    self.resolve(pattern_id).ratings[event.round] = rating
            case events.PatternObserved():
                _observe(self.resolve(event.pattern), event)
            case events.PatternMoved():
                self._move(self.patterns[event.pattern], event)
            case events.Decided():
                self.decisions[event.round] = event

    def _move(self, pattern: Pattern, event: events.PatternMoved) -> None:
        if event.into:
            _absorb(self.resolve(event.into), pattern)
        if event.status == "open":
            pattern.repair, pattern.unrepaired = None, set(pattern.tasks)
            pattern.activity, pattern.absences = 1, 0
        pattern.status, pattern.reason, pattern.merged_into = event.status, event.reason, event.into


def _tag(pattern: Pattern, event: events.PatternTagged) -> None:
    if pattern.status == "retired":
        pattern.status, pattern.reason = "open", f"seen again in {event.sighting.task}"
        pattern.repair, pattern.activity = None, 1
    if event.sighting.task not in pattern.seen_in:
        pattern.activity, pattern.failed_repairs = 1, 0
    pattern.sightings.append(event.sighting)
    pattern.seen_in[event.sighting.task] = None
    pattern.unrepaired.add(event.sighting.task)
    pattern.last_seen, pattern.absences = event.round, 0


def _observe(pattern: Pattern, event: events.PatternObserved) -> None:
    pattern.observations.append(event)
    pattern.activity = event.activity
    pattern.unrepaired -= set(event.cleared)
    if event.result == "repaired":
        pattern.repair = event
    elif event.result == "absent":
        pattern.absences += event.pulled
    else:
        pattern.failed_repairs += event.pulled  # a drawn batch's patch was not aimed at it


def _absorb(target: Pattern, source: Pattern) -> None:
    target.sightings += source.sightings
    target.seen_in |= source.seen_in
    target.observations = sorted(target.observations + source.observations, key=lambda o: o.round)
    target.last_seen = max(target.last_seen, source.last_seen)
    if source.status == "open":
        target.status, target.absences = "open", 0
        target.unrepaired |= source.unrepaired
        target.activity = max(target.activity, source.activity)
