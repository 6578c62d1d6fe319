"""Telling the registry of patterns what a promotion has repaired."""

from collections.abc import Iterator, Mapping, Sequence

from git_evolve import events
from git_evolve.config.policy import Curriculum
from git_evolve.patterns import arms
from git_evolve.records import Task
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def repairs(
    state: RunState,
    promoted: Sequence[Candidate],
    expected: Mapping[Task, float],
    settings: Curriculum,
) -> Iterator[events.RegistryEvent]:
    """Of several candidates that aimed at one pattern, the one with the largest effect counts."""
    passing = {task.id for task, score in expected.items() if score >= settings.pass_score}
    by_pattern: dict[str, Candidate] = {}
    for candidate in sorted(promoted, key=lambda c: c.effect.gain if c.effect else 0):
        if (aim := state.batches.get(state.versions(candidate)[0].round)) and aim.pattern:
            by_pattern[state.registry.resolve(aim.pattern).id] = candidate
    for name, candidate in by_pattern.items():
        pattern = state.registry.patterns[name]
        still = pattern.unrepaired - passing
        share = len(still) / (len(pattern.unrepaired) or 1)
        yield events.PatternObserved(
            name,
            candidate.round,
            pulled=True,
            result="missed" if still else "repaired",
            activity=arms.next_activity(pattern.activity, share, settings.activity_rate),
            cleared=tuple(sorted(pattern.unrepaired & passing)),
            candidate=candidate.number,
            commit=candidate.commit,
            intents=tuple(edit.hypothesis for edit in candidate.edits),
        )
        if not still:
            yield events.PatternMoved(name, "retired", f"repaired by candidate {candidate.number}")
