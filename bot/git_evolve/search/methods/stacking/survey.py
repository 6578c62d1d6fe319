"""The default curriculum: run every task once, then aim at the widest open failure pattern."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.records import Measurement, Task, counted, digest
from git_evolve.roles.brief import Brief
from git_evolve.rules.steering import arms
from git_evolve.search.failure_patterns import PatternKeeper
from git_evolve.search.judging.pairing import Pairing
from git_evolve.search.methods.stacking import estimates
from git_evolve.search.methods.stacking.expected_scores import ExpectedScores
from git_evolve.search.offers import Supplies
from git_evolve.search.parts import Curriculum, Focus
from git_evolve.store.state.candidate import Candidate
from git_evolve.trials.evaluator import MeasuredHarness

_AIMS = 6
"""How often a round aims again when the failures turn out to have been luck."""
_EXTRACTED_AT_ONCE = 8
"""By a model. The rules take them all at once."""
_IDLE_ROUNDS = 10


class Survey(Curriculum):
    """Runs every task once, then aims each edit at the most widespread failure pattern.

    Without patterns, or with a proposer that cannot aim, it asks for broad gains instead.
    """

    def __init__(self, context: Supplies, keeper: PatternKeeper) -> None:
        self._context, self._keeper = context, keeper
        self._state, self._settings = context.log.state, keeper.settings
        self._aims = context.proposer_aims and keeper.keeps_patterns
        self._first_round = self._state.round

    def is_spent(self, exhausted: int) -> bool:
        """A round may cost no rollout, so a proposer that yields nothing would go on for ever."""
        measured = (c.round + 1 for c in self._state.candidates if c.trial_verdict)
        idle = self._state.round - max([self._first_round, *measured])
        return exhausted > 0 or idle >= _IDLE_ROUNDS

    def choose(self, parent: MeasuredHarness) -> Focus:
        state, suite = self._state, digest(self._context.suite, parent.key)
        if (chosen := state.batches.get(state.round)) is None or chosen.suite != suite:
            self._extract_survey(parent.spend_on("aim"))
            chosen = self._aim(parent, events.Chosen(state.round, suite, (), 0))
        tasks = [self._keeper.tasks[task] for task in chosen.tasks]
        first, is_broad = chosen.first_trial, not self._keeper.keeps_patterns
        seen = self._seen(parent, tasks, first)
        return Focus(tasks, range(first, first + 1), seen, wants_analysis=is_broad)

    def aim(self, brief: Brief) -> Brief:
        return self._keeper.aim(brief)

    def _seen(self, parent: MeasuredHarness, aimed: Sequence[Task], below: int) -> Measurement:
        everything = self._latest(parent, list(self._keeper.tasks.values()), below)
        passing = [task for task in everything.tasks if everything.task_score(task) == 1]
        tasks = list(dict.fromkeys([*aimed, *passing]))
        return self._latest(parent, tasks, below)

    def describe(self, opened: events.RoundOpened) -> str:
        chosen = self._state.batches[opened.round]
        aim = f"aiming at {counted(len(chosen.tasks), 'failing task')}"
        if chosen.pattern:
            aim += f' of {chosen.pattern} ("{self._state.registry.resolve(chosen.pattern).label}")'
        stack = f"the stack holds {counted(len(self._state.stack), 'candidate')}"
        return f"{aim if chosen.is_claim else 'looking for a broad gain'}; {stack}"

    def learn(self, parent: MeasuredHarness, focus: Focus, candidates: Sequence[Candidate]) -> None:
        index, chosen = self._state.round, self._state.batches[self._state.round]
        patch = max((c for c in candidates if c.comparison), key=lambda c: c.is_kept, default=None)
        if index in self._state.reflections or not (chosen.is_claim and patch and patch.comparison):
            return
        fixed = set(patch.comparison.fixed if patch.is_kept else ())
        with parent.evaluator.open(str(patch.commit), "the patch") as child:
            seen = self._latest(child, focus.tasks)
            exam = self._state.examined[index]
            reflection = self._keeper.reflect(exam, patch, seen, self._keeper.failures(child, seen))
        updates: list[events.RegistryEvent] = []
        if chosen.pattern:
            pattern, batch = self._state.registry.resolve(chosen.pattern), set(chosen.tasks)
            updates.append(self._keeper.observe(pattern, batch, [batch, batch - fixed], patch, 0))
            if fixed and pattern.unrepaired <= fixed:
                reason = f"repaired by candidate {patch.number}"
                updates.append(events.PatternMoved(pattern.id, "retired", reason))
        self._context.log.record(*updates, reflection)

    def _extract_survey(self, parent: MeasuredHarness) -> None:
        marker = f"survey of {self._context.suite}"
        if marker in self._state.reserved:
            return
        seen = self._latest(parent, list(self._keeper.tasks.values()))
        failed = [self._keeper.tasks[task] for task in self._keeper.sort(seen)[1]]
        tagged = {s.task for p in self._state.registry.patterns.values() for s in p.sightings}
        failed = [task for task in failed if task.id not in tagged]
        size = _EXTRACTED_AT_ONCE if self._context.model else len(failed) or 1
        for start in range(0, len(failed), size):
            part = replace(seen, tasks=failed[start : start + size])
            if tags := self._keeper.extract(parent, part).events:
                self._context.log.record(*tags)
        self._context.log.record(events.Reserved(marker, 0))

    def _aim(self, parent: MeasuredHarness, chosen: events.Chosen) -> events.Chosen:
        self._keeper.reopen_lost_repairs()
        if self._aims and estimates.claims_of(self._state).worth_trying(chosen.round):
            for _ in range(_AIMS):
                expected = estimates.expected_scores_of(self._state, parent)
                pattern, batch, stakes = self._best_arm(expected)
                chosen = replace(chosen, stakes=stakes)
                if failed := self._examine(parent, batch, expected):
                    chosen = replace(chosen, tasks=failed, pattern=pattern, is_claim=True)
                    break
        if not chosen.is_claim:
            seen = self._latest(parent, list(self._keeper.tasks.values()))
            imperfect = [task.id for task in seen.tasks if seen.task_score(task) < 1]
            if not imperfect and self._aims:
                expected = estimates.expected_scores_of(self._state, parent)
                imperfect = list(self._examine(parent, self._best_arm(expected)[1], expected))
            chosen = replace(chosen, tasks=tuple(imperfect))
        chosen = replace(chosen, first_trial=parent.next_trial(self._context.project.suite.judged))
        self._context.log.record(chosen, events.Examined(chosen.round, (), chosen.tasks))
        return chosen

    def _best_arm(
        self, expected: ExpectedScores
    ) -> tuple[str | None, list[Task], dict[str, float]]:
        """A pattern with its batch; or failures that no pattern explains; or tasks not yet run.

        Then what each pattern has at stake.
        """
        state, tasks, size = self._state, self._keeper.tasks, self._settings.batch
        chances = {
            name: expected.chance(task) for name, task in tasks.items() if expected.scores(task)
        }
        failing = {name: 1 - p for name, p in chances.items() if p < self._settings.pass_score}
        held = {
            c.round
            for c in state.candidates
            if c.trial_verdict and c.trial_verdict.outcome == "pending"
        }
        misses = [b for b in state.batches.values() if b.is_claim and b.round not in held]
        by_arm = Counter(state.registry.resolve(b.pattern).id for b in misses if b.pattern)
        by_task = Counter(task for batch in misses for task in batch.tasks)
        choices = arms.choices(state.registry.arms, failing, by_arm, by_task)
        choice = max(choices, key=lambda choice: choice.value)
        stakes = {c.pattern: round(c.value / len(tasks), 4) for c in choices if c.pattern}
        unseen = [task for name, task in tasks.items() if name not in chances]
        if unseen and choice.value < arms.WORTH_MORE_THAN_A_DRAW:
            return None, unseen[:size], stakes
        return choice.pattern, [tasks[name] for name in choice.tasks[:size]], stakes

    def _examine(
        self, parent: MeasuredHarness, batch: Sequence[Task], expected: ExpectedScores
    ) -> tuple[str, ...]:
        """The ids that the parent itself fails. One failure may be luck, so it takes two trials."""
        own = parent.history()
        doubtful = [task for task in batch if task.key not in own or len(expected.scores(task)) < 2]
        Pairing(parent, parent).run_base(
            doubtful, parent.next_trial(self._context.project.suite.judged)
        )
        if tags := self._keeper.extract(parent, self._latest(parent, doubtful)).events:
            self._context.log.record(*tags)
        return self._keeper.sort(self._latest(parent, batch))[1]

    def _latest(
        self, measured: MeasuredHarness, tasks: Sequence[Task], below: float = float("inf")
    ) -> Measurement:
        history = measured.history(below)
        tasks = [task for task in tasks if task.key in history]
        return Measurement(tasks, 1, {task.key: history[task.key][-1:] for task in tasks})
