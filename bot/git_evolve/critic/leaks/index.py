"""The index of a suite's tasks, and the search of a diff against it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property

from git_evolve.critic.leaks.allowed import Examples, OldText, Restated
from git_evolve.critic.leaks.answers import Answers, Pairs
from git_evolve.critic.leaks.corpus import Corpus
from git_evolve.critic.leaks.disguises import readings
from git_evolve.critic.leaks.identifiers import Codes, Names
from git_evolve.critic.leaks.wording import Phrases, Wording
from git_evolve.diffs.words import Hit, Stream
from git_evolve.records import FileChange, Finding, Task, digest

_Finder = Wording | Phrases | Names | Codes | Answers


class LeakIndex:
    """Searches a diff for anything that was taken from the tasks, by all the leak checks."""

    def __init__(self, tasks: Sequence[Task], examples: Iterable[str] = ()) -> None:
        self._corpus = Corpus(tasks)
        self._finders: list[_Finder] = [
            kind(self._corpus) for kind in (Wording, Phrases, Names, Codes, Answers)
        ]
        self._pairs = Pairs(self._corpus)
        self._pool = examples

    def search(
        self, changes: Sequence[FileChange], before: Callable[[], Sequence[FileChange]]
    ) -> list[Finding]:
        """One finding for each file and task. `before` gives the old harness, as if all new."""
        stream = _stream(changes)
        old = cache(lambda: _stream(before()))
        pairs = list(self._pairs.search(stream, old))
        hits = [hit for finder in self._finders for hit in finder.search(stream)]
        if not (hits or pairs):
            return []
        held, restated = (
            OldText(old(), stream, self._examples.covered(stream)),
            Restated(old(), stream),
        )
        # A list of labels has the words of many a task, but no rule restates a task and its answer.
        hits = [*(hit for hit in hits if not restated.excuses(hit)), *pairs]
        grouped: dict[tuple[str, int], list[Hit]] = defaultdict(list)
        for hit in hits:
            if not held.excuses(hit):
                grouped[stream.lines[hit.positions[0]].path, hit.task].append(hit)
        findings = (self._describe(group, stream) for group in grouped.values())
        return sorted(findings, key=lambda found: (found.path, found.line or 0, found.task))

    def _describe(self, hits: Sequence[Hit], stream: Stream) -> Finding:
        task, line = self._corpus.tasks[hits[0].task], stream.lines[hits[0].positions[0]]
        message = f"holds {hits[0].what} of the {task.split} task '{task.id}'"
        lines = sorted({stream.lines[at].text.strip() for hit in hits for at in hit.positions})
        name = digest("leak", line.path, task.key, lines)
        return Finding("leak", line.path, line.number, message, task.id, task.split).named(name)

    @cached_property
    def _examples(self) -> Examples:
        tasks = range(len(self._corpus.tasks))
        return Examples([*self._pool, *(label for n in tasks for label in self._corpus.labels(n))])


def _stream(changes: Sequence[FileChange]) -> Stream:
    return Stream(reading for change in changes for reading in readings(change))
