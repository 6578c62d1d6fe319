"""The folder in which a proposer finds the run's traces, patterns, examples and earlier edits."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

from git_evolve.critic.example_pool import shareable_examples
from git_evolve.engine.briefing import Briefing
from git_evolve.llm.client import prompt
from git_evolve.proposers.brief import Brief, EvidenceFiles
from git_evolve.records import Task, Trial, clipped, digest
from git_evolve.redaction import redact

_OF_ONE_KIND = 10
"""So many of a task's passes are kept, and as many of its failures."""
_HARNESSES = 2000
_FEEDBACK_CHARACTERS = 200
_OF_A_PATTERN = ("id", "label", "status", "tasks", "causes")


@dataclass(frozen=True)
class _Stored:
    key: str
    candidates: tuple[int, ...]
    task: Task
    trial: Trial

    @property
    def path(self) -> str:
        name = re.sub(r"[^\w-]+", "_", self.task.id, flags=re.ASCII)[:60]
        return f"traces/{name}-{self.task.key[:6]}/{self.key[:8]}-{self.trial.number}.json"


@dataclass
class EvidenceFolder:
    """Keeps one folder for a whole invocation, and writes to it only what is new."""

    briefing: Briefing
    _files: dict[str, str | None] = field(default_factory=dict)
    """By path, the task that each file shows."""
    _index: dict[str, str] = field(default_factory=dict)
    """By path, each trace's line of the index."""
    readers: int = 0
    """How many proposers are at work. No file is taken away from under another of them."""

    def __post_init__(self) -> None:
        self._state, self._project = self.briefing.state, self.briefing.project
        self.evaluator = self.briefing.evaluator
        self._key_of = cache(self.evaluator.key_of)

    def prepare(self, brief: Brief) -> EvidenceFiles:
        if not self._files:
            self._write("README.md", prompt("evidence"))
            for path, text in shareable_examples(self._project):
                self._write(f"examples/{path}", redact(text))
        traces = {stored.path: stored for stored in self._traces()}
        for path in self._index.keys() - traces.keys() if self.readers <= 1 else ():
            self._remove(path)
        for path in (path for path in traces if path not in self._index):
            self._write_trace(traces[path])
        self._write("traces.jsonl", "".join(self._index[path] for path in sorted(traces)))
        self._write("patterns.jsonl", _lines(self._patterns()))
        self._write("edits.jsonl", _lines(self._edits(brief)))
        return EvidenceFiles(self._root, self._files)

    @cached_property
    def _root(self) -> Path:
        return self.evaluator.workspace.new_folder() / "evidence"

    def _traces(self) -> Iterator[_Stored]:
        tasks = {t.key: t for t in self._project.suite.evolve}
        found = [
            _Stored(key, candidates, tasks[trial.task], trial)
            for key, candidates in self._harnesses().items()
            for trial in self.evaluator.results.trials(key).values()
            if trial.task in tasks and trial.score is not None
        ]
        counts, bar = Counter[object](), self.briefing.policy.curriculum.pass_score
        for stored in sorted(found, key=lambda s: (-s.trial.at, -s.trial.number, s.key)):
            counts[kind := (stored.task.key, (stored.trial.score or 0) < bar)] += 1
            if counts[kind] <= _OF_ONE_KIND:
                yield stored

    def _harnesses(self) -> dict[str, tuple[int, ...]]:
        """By measurement key, the candidates that each holds."""
        state, setup = self._state, self.evaluator.setup_key
        line: Callable[[str], tuple[int, ...]] = cache(
            lambda commit: tuple(candidate.number for candidate in state.line(commit))
        )
        measured = (c.commit for c in state.candidates if c.commit and c.trial_verdict)
        commits = [*state.tips, *measured, state.parent][-_HARNESSES:]
        mixes = (mixed for mixed in state.mixes[-_HARNESSES:] if mixed.setup == setup)
        own = ((self._key_of(commit), line(commit)) for commit in commits)
        return dict(chain(own, ((m.key, line(m.base) + m.candidates) for m in mixes)))

    def _write_trace(self, stored: _Stored) -> None:
        example = self.briefing.example(stored.key, stored.task, stored.trial)
        whole = {"candidates": stored.candidates} | vars(example)
        del whole["other_harness"]  # the file outlasts the brief that it was written for
        self._write(stored.path, json.dumps(whole, indent=1, ensure_ascii=False), example.id)
        row = {"file": stored.path, "id": example.id, "score": example.score}
        row["feedback"] = clipped(example.feedback, _FEEDBACK_CHARACTERS)
        self._index[stored.path] = _lines([row | {"candidates": stored.candidates}])

    def _patterns(self) -> Iterator[dict[str, object]]:
        for pattern in self._state.registry.patterns.values():
            if pattern.sightings and pattern.status != "merged":
                yield {key: getattr(pattern, key) for key in _OF_A_PATTERN}

    def _edits(self, brief: Brief) -> Iterator[dict[str, object]]:
        for run, past in brief.inherited:
            yield brief.describe(past, with_diff=False) | {"run": run}
        for past in brief.history:
            name = digest(past.edit.commit, past.edit.files)[:7]
            path = None if past.outcome == "screened" else f"edits/{past.candidate}-{name}.diff"
            if path and path not in self._files:
                self._write(path, brief.diff_of(past.edit))
            yield brief.describe(past, with_diff=False) | {"diff": path}

    def _write(self, path: str, text: str, task: str | None = None) -> None:
        file = self._root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        new = self._root.with_name("next-file")  # so that no reader finds it half written
        new.write_bytes(text.encode(errors="backslashreplace"))
        new.chmod(0o444)
        new.replace(file)
        self._files[path] = task

    def _remove(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)
        del self._files[path], self._index[path]


def _lines(records: Iterable[object]) -> str:
    return "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)
