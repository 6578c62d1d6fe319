"""What a round's patch fixed and broke, as lessons and as observations of the failure patterns."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from git_evolve import events
from git_evolve.engine.failure_patterns import PatternKeeper
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.llm.client import Purpose, prompt, tagged
from git_evolve.llm.messages import Unusable
from git_evolve.methods.rounds import Focus
from git_evolve.patterns import curriculum
from git_evolve.proposers.analyst import render_example
from git_evolve.proposers.brief import Example
from git_evolve.records import Edit, Measurement, Sighting, as_text, counted, shorten
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.registry import Pattern

_TRACE_CHARACTERS = 20_000


class _Lessons(BaseModel, extra="forbid"):
    lessons: list[str]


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
    if model := keeper.model:
        diff = "".join(dict.fromkeys(map(keeper.briefing.diff_of, patch.edits)))
        question = _question(reflection, patch.edits, diff, keeper.failures(child, seen))
        purpose = Purpose("curriculum", patch.number)
        answer = await model.ask_for(_Lessons, purpose, prompt("reflector"), question)
        if not isinstance(answer, Unusable):
            lessons = tuple(shorten(lesson, 500) for lesson in answer.lessons[:3])
            return replace(reflection, lessons=lessons)
    return replace(reflection, lessons=_lessons_by_rule(reflection, patch.edits))


def _question(
    reflection: events.Reflected, edits: Sequence[Edit], diff: str, runs: Sequence[Example]
) -> str:
    keys = ("fixed", "regressed", "still_failing", "still_passing")
    parts = [
        tagged("hypotheses", [edit.hypothesis for edit in edits]),
        tagged("diff", diff),
        tagged("outcome", {key: getattr(reflection, key) for key in keys}),
        *(render_example("failure", r, shorten(as_text(r.trace), _TRACE_CHARACTERS)) for r in runs),
    ]
    return "\n\n".join(parts)


def _lessons_by_rule(reflection: events.Reflected, edits: Sequence[Edit]) -> tuple[str, ...]:
    effects = {
        "fixed": reflection.fixed,
        "broke": reflection.regressed,
        "did not fix": reflection.still_failing,
    }
    told = " and ".join(f"{verb} {counted(len(t), 'task')}" for verb, t in effects.items() if t)
    tried = " ".join(edit.hypothesis for edit in edits)
    return (f"Candidate {reflection.candidate} {told or 'changed nothing'}: {tried}",)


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
