"""The examples that a harness may quote, as the trusted base has them: a draft cannot add any."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from git_evolve.config.paths import PathSet
from git_evolve.critic.leaks.corpus import label_fields
from git_evolve.diffs.words import strings
from git_evolve.errors import ConfigError
from git_evolve.project.base import Project
from git_evolve.project.task_files import read_rows

_TELLING_CHARACTERS = 12
"""The shortest value that identifies a task. A shorter one may occur in an example by chance."""


def read_pool(project: Project, but: Collection[str]) -> Iterator[tuple[str, list[Any], bool]]:
    """Yields each example file's path, its rows or else its lines, and whether they are rows."""
    pool = PathSet(project.config.tasks.examples)
    for path in (path for path in project.files if path in pool and path not in but):
        content = project.read(path) or b""
        try:
            yield path, [row.record for row in read_rows(path, content)], True
        except ConfigError:
            yield path, content.decode(errors="replace").splitlines(), False


def shareable_examples(project: Project) -> Iterator[tuple[str, str]]:
    """Yields the example files for a proposer, without any example that is also a task."""
    if not project.config.tasks.examples:
        return
    own = _particular_values(project)
    for path, entries, are_rows in read_pool(project, project.task_files):
        if are_rows:
            kept = (row for row in entries if own.isdisjoint(map(_plain, strings(row))))
            lines = [json.dumps(row, ensure_ascii=False, default=str) for row in kept]
            yield f"{path.removesuffix('.jsonl')}.jsonl", "".join(f"{line}\n" for line in lines)
        else:
            whole = _plain(" ".join(entries))
            quoted = [value for value in own if value in whole]
            text = "".join(f"{ln}\n" for ln in entries if not any(v in _plain(ln) for v in quoted))
            if not any(value in _plain(text) for value in quoted):  # it may span several lines
                yield path, text


def _particular_values(project: Project) -> set[str]:
    """The values that few tasks have, unlike a label or a policy that they all repeat."""
    tasks = project.suite.all
    labels, counts = label_fields(tasks), Counter[str]()
    for task in tasks:
        values = (
            v for name, v in task.parts.items() if name not in labels and name.lower() != "id"
        )
        counts.update(set(map(_plain, strings(list(values)))))
    few = max(2, len(tasks) // 10)
    return {text for text, n in counts.items() if n <= few and len(text) >= _TELLING_CHARACTERS}


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
