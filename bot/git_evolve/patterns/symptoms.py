"""Finding what went wrong without a model: the statements that set a failure apart.

A symptom separates failures from passes. One that most failures share is boilerplate if something
else separates those failures from each other.

It needs trials to compare: a failure that was filed early is not filed again until it is run again.

A trace also quotes data, such as retrieved messages and the agent's answer, and hard tasks share
their data as they share a cause. So in a field whose text varies from pass to pass, only an error
counts.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from git_evolve.patterns.labels import Label, Labeller, Words
from git_evolve.patterns.statements import Place, Statement, gist, in_feedback, in_trace

_MAX_SYMPTOMS = 5
_COMMON = 2 / 3
"""A statement that more than this share of the failures make may be boilerplate."""
_STATED_RATIO, _UNSTATED_RATIO = 2, 10
"""How much likelier a symptom is in a failure than in a pass: if it claims a fault, and if not."""
_USUAL, _ODD_PASSES = 1 / 3, 0.1
"""A field varies if over a tenth of the passes have a line there that under a third have."""


class Outcome(NamedTuple):
    """What one trial of a task left to read."""

    task: str
    input: Any
    passed: bool
    feedback: str
    trace: Any


class Symptom(NamedTuple):
    """What went wrong in a failure, and the statement that tells of it."""

    label: Label
    statement: Statement


def symptoms(
    failures: Sequence[Outcome],
    context: Sequence[Outcome],
    own_words: Mapping[str, Collection[str]],
    registered: Collection[str] = (),
) -> list[list[Symptom]]:
    """Finds each failure's symptoms. `context` is only contrast, and `registered` are labels."""
    reader = _Reader([*failures, *context], own_words, registered)
    return [reader.symptoms(trial) for trial in range(len(failures))]


class _Tally:
    """Which tasks make each statement, in their feedback or else in their traces."""

    def __init__(self, trials: Sequence[Outcome], said: Sequence[Sequence[Symptom]]) -> None:
        self.said = said
        self.failed: dict[Hashable, set[str]] = defaultdict(set)
        self.passed: dict[Hashable, set[str]] = defaultdict(set)
        for trial, found in zip(trials, said, strict=True):
            tasks = self.passed if trial.passed else self.failed
            for label, statement in found:
                tasks[label.gist].add(trial.task)
                if statement.names:
                    tasks["any tool", statement.shape].add(trial.task)
        self.failures = len({trial.task for trial in trials if not trial.passed})
        self.passes = len({trial.task for trial in trials if trial.passed})

    def separates(self, key: Hashable, ratio: float) -> bool:
        """Whether failures say it `ratio` times as often."""
        return len(self.failed[key]) * self.passes >= ratio * len(self.passed[key]) * self.failures

    def support(self, symptom: Symptom) -> int:
        """How many failures say the same, of this tool or of any. 0 if passes say so too."""
        keys: list[Hashable] = [symptom.label.gist]
        if not self.separates(keys[0], _UNSTATED_RATIO):
            return 0
        if symptom.statement.names:
            keys.append(("any tool", symptom.statement.shape))
        distinctive = (key for key in keys if self.separates(key, _UNSTATED_RATIO))
        return max(len(self.failed[key]) for key in distinctive)


class _Reader:
    """Finds the symptoms of trials, which it knows by index. It reads traces only if needed."""

    def __init__(
        self,
        trials: Sequence[Outcome],
        own_words: Mapping[str, Collection[str]],
        registered: Collection[str],
    ) -> None:
        self._trials, self._own_words, self._registered = trials, own_words, registered
        self._failed = [place for place, trial in enumerate(trials) if not trial.passed]
        self._feedback = tally = self._tally([in_feedback(trial.feedback) for trial in trials])
        self._stated = {
            trial: [s for s in tally.said[trial] if tally.separates(s.label.gist, _STATED_RATIO)]
            for trial in self._failed
        }
        self._explained = len({trials[trial].task for trial, said in self._stated.items() if said})
        """How many failing tasks have any symptom in their feedback."""
        self._boilerplate: dict[Words, bool] = {}
        self._from_trace = cache(self._best_line)

    def symptoms(self, trial: int) -> list[Symptom]:
        stated = [s for s in self._stated[trial] if not self._is_boilerplate(s)]
        found = self._without_follow_ups(list({s.label.gist: s for s in stated}.values()))
        traced = None if self._distinctive(trial) else self._from_trace(trial)
        if traced and all(traced.label.gist != symptom.label.gist for symptom in found):
            found.insert(0, traced)
        return found[:_MAX_SYMPTOMS]

    def _tally(self, said: Sequence[Sequence[Statement]]) -> _Tally:
        tasks = [trial.task for trial in self._trials]
        inputs = {trial.task: trial.input for trial in self._trials}
        label = Labeller(zip(tasks, said, strict=True), inputs, self._own_words, self._registered)
        labelled = [[Symptom(label.label(each), each) for each in found] for found in said]
        return _Tally(self._trials, [[s for s in found if s.label.gist] for found in labelled])

    def _is_common(self, symptom: Symptom) -> bool:
        return len(self._feedback.failed[symptom.label.gist]) > _COMMON * self._explained

    def _distinctive(self, trial: int) -> list[Symptom]:
        return [symptom for symptom in self._stated[trial] if not self._is_common(symptom)]

    def _is_boilerplate(self, symptom: Symptom) -> bool:
        key = symptom.label.gist
        if key not in self._boilerplate:
            self._boilerplate[key] = self._is_common(symptom) and self._have_other_causes(symptom)
        return self._boilerplate[key]

    def _have_other_causes(self, symptom: Symptom) -> bool:
        """Whether most failures that make this statement have other symptoms, and not all one.

        An item in a list of faults is more likely a fault itself, so it takes three kinds.
        """
        key, text = symptom.label.gist, symptom.statement.text
        tasks = self._feedback.failed[key]
        trials = [trial for trial in self._failed if self._trials[trial].task in tasks]
        others = {trial: self._distinctive(trial) for trial in trials}
        feedback = "\n".join(self._trials[trial].feedback for trial in trials)
        fewest = 3 if f"; {text}" in feedback or f"{text}; " in feedback else 2

        def are_enough() -> bool:
            kinds = {found[0].label.gist for found in others.values() if found}
            return len(kinds) >= fewest and 2 * sum(map(bool, others.values())) > len(others)

        if not are_enough():
            for trial in trials:
                if not others[trial] and (traced := self._from_trace(trial)):
                    others[trial] = [traced] if traced.label.gist != key else []
        return are_enough()

    def _without_follow_ups(self, stated: Sequence[Symptom]) -> list[Symptom]:
        """Drops a sentence that always follows another, such as advice: it is no second cause."""
        tasks = self._feedback.failed
        return [
            symptom
            for earlier, symptom in zip([None, *stated], stated, strict=False)
            if earlier is None
            or not earlier.statement.text.endswith(".")
            or tasks[earlier.label.gist] != tasks[symptom.label.gist]
            or not 1 < len(tasks[symptom.label.gist]) < self._explained
        ]

    @cached_property
    def _traces(self) -> _Tally:
        return self._tally([in_trace(trial.trace) for trial in self._trials])

    @cached_property
    def _varying(self) -> set[Place]:
        """The fields that are not routine. Without any pass, the failures have to tell."""
        traces, odd = self._traces, defaultdict[Place, set[str]](set)
        saying, peers = traces.passed, traces.passes
        if not peers:
            saying, peers = traces.failed, traces.failures
        for label, statement in (line for lines in traces.said for line in lines):
            if len(saying[label.gist]) < max(_USUAL * peers, 2):
                odd[statement.place] |= saying[label.gist]
        return {place for place, tasks in odd.items() if len(tasks) > _ODD_PASSES * peers}

    @cached_property
    def _in_use(self) -> set[Words]:
        return set(map(gist, self._registered))

    def _best_line(self, trial: int) -> Symptom | None:
        """The line of this failure's trace that most likely tells of the cause, if any does."""
        if not self._trials[trial].trace:
            return None
        traces = self._traces
        lines = traces.said[trial]

        def is_common(line: Symptom) -> bool:
            return len(traces.failed[line.label.gist]) > _COMMON * traces.failures

        answers = set(re.findall(r"[\w-]+", self._trials[trial].feedback))
        telling = [
            line
            for line in lines
            if line.statement.place not in self._varying
            if line.statement.text.rpartition(": ")[2] not in answers
        ]
        if traces.passes:
            distinctive = {line for line in telling if traces.support(line)}
        else:
            rest = {line.label.gist: line for line in telling if not is_common(line)}
            distinctive = set(rest.values() if len(rest) == 1 else ())
        claimed = {
            line
            for line in lines
            if (line.label.gist in self._in_use or line.statement.is_error)
            and traces.separates(line.label.gist, _STATED_RATIO)
        }

        def rank(line: Symptom) -> tuple[bool, bool, bool, bool, int]:
            return (
                not is_common(line),
                line in distinctive,
                line.label.gist in self._in_use,
                line in claimed,
                traces.support(line) if line in distinctive else 0,
            )

        found = (line for line in reversed(lines) if line in distinctive or line in claimed)
        return max(found, key=rank, default=None)
