"""What a round's patch fixed and broke, as lessons and as observations of the failure patterns."""

from dataclasses import replace

from git_evolve import events
from git_evolve.engine.failure_patterns import PatternKeeper
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.methods.rounds import Focus
from git_evolve.patterns import curriculum, reflector
from git_evolve.records import Measurement, Sighting
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.registry import Pattern


async def learn_from_round(keeper: PatternKeeper, parent: MeasuredHarness, focus: Focus) -> None:
    engine, state = keeper.engine, keeper.engine.state
    exam = state.examined[state.round]
    measured = [c for c in state.in_round(state.round) if c.comparison and not c.origin]
    patch = max(measured, key=lambda candidate: candidate.is_kept, default=None)
    before = keeper.sightings(parent, parent.stored(focus.tasks, focus.trials))
    reflection = events.Reflected(state.round, None, False, (), (), exam.failed, exam.passed)
    commands, after = keeper.commands("extractor"), before
    if patch:
        async with engine.open(str(patch.commit), "the patch") as child:
            seen = child.stored(focus.tasks, focus.trials)
            commands, after = await keeper.extract(child, seen), keeper.sightings(child, seen)
            reflection = await _reflect(keeper, patch, child, seen)
    updates: list[events.RegistryEvent] = []
    for pattern in state.registry.arms:
        if batch := set(pattern.tasks) & {task.id for task in focus.tasks}:
            latest = commands.registry.patterns[pattern.id]
            showing = _showing(latest, before), _showing(latest, after)
            observed = _observe(keeper, pattern, batch, showing, patch, len(reflection.regressed))
            commands.registry.apply(observed)
            updates.append(observed)
            if reason := curriculum.retirement(latest, keeper.settings.retire_after):
                updates.append(events.PatternMoved(pattern.id, "retired", reason))
    engine.record(*commands.events, *updates, reflection)


async def _reflect(
    keeper: PatternKeeper, patch: Candidate, child: MeasuredHarness, seen: Measurement
) -> events.Reflected:
    exam, (passed, _) = keeper.engine.state.examined[patch.round], keeper.sort(seen)
    reflection = events.Reflected(
        exam.round,
        patch.number,
        patch.is_kept,
        fixed=tuple(task for task in exam.failed if task in passed),
        regressed=tuple(task for task in exam.passed if task not in passed),
        still_failing=tuple(task for task in exam.failed if task not in passed),
        still_passing=tuple(task for task in exam.passed if task in passed),
    )
    if (model := keeper.model) is None:
        return replace(reflection, lessons=reflector.lessons_by_rule(reflection, patch.edits))
    diff = "".join(dict.fromkeys(map(keeper.briefing.diff_of, patch.edits)))
    failures = keeper.failures(child, seen)
    lessons = await reflector.lessons_with_model(model, reflection, patch.edits, diff, failures)
    return replace(reflection, lessons=lessons)


def _observe(
    keeper: PatternKeeper,
    pattern: Pattern,
    batch: set[str],
    showing: tuple[set[str], set[str]],
    patch: Candidate | None,
    regressed: int,
) -> events.PatternObserved:
    """`showing` has the tasks that showed the pattern before the patch, and those after it."""
    state, (before, after) = keeper.engine.state, showing
    is_kept = patch is not None and patch.is_kept
    still, pulled = (after if is_kept else before) & batch, state.batches[state.round].pattern
    observed = events.PatternObserved(
        pattern.id,
        state.round,
        pulled is not None and state.registry.resolve(pulled) is pattern,
        "unpatched" if before else "absent",
        curriculum.next_activity(
            pattern.activity, len(still) / len(batch), keeper.settings.activity_rate
        ),
        # With no patch to explain it, a pass may be luck, and clears nothing.
        cleared=tuple(sorted(batch - still)) if pattern.repair or (is_kept and before) else (),
    )
    if not before or patch is None:
        return observed
    return replace(
        observed,
        result="missed" if still else "repaired",
        candidate=patch.number,
        commit=patch.commit,
        intents=tuple(edit.hypothesis for edit in patch.edits),
        regressed=regressed,
    )


def _showing(pattern: Pattern, failures: dict[str, Sighting]) -> set[str]:
    """Those of these very failures that were tagged with the pattern."""
    return {
        s.task
        for s in pattern.sightings
        if s.task in failures and failures[s.task].trace == s.trace
    }
