"""Which trials the analyst and the proposer get to see."""

import re
from collections.abc import Collection
from typing import Any

from git_evolve.records import Measurement, Task, Trial, as_text
from git_evolve.redaction import map_strings


def pick_trials(
    measurement: Measurement, failures: int, successes: int
) -> tuple[list[tuple[Task, Trial]], list[tuple[Task, Trial]]]:
    """The worst trial of the lowest tasks, and the best trial of the highest (RRSI).

    A task that always got full marks is no failure, and one that always got 0 is no success.
    """

    def score(trial: Trial) -> float:
        return trial.score or 0

    trials = measurement.trials
    # Ties go by key, which is a hash: a file sorted by topic does not show only its first topic.
    ranked = sorted(
        (task for task in measurement.tasks if trials.get(task.key)),
        key=lambda task: (measurement.task_score(task), task.key),
    )
    worst = [(task, min(trials[task.key], key=score)) for task in ranked]
    best = [(task, max(trials[task.key], key=score)) for task in reversed(ranked)]
    return (
        [pair for pair in worst if score(pair[1]) < 1][:failures],
        [pair for pair in best if score(pair[1]) > 0][:successes],
    )


def hide_private(value: Any, task: Task, labels: Collection[str]) -> Any:
    """Mask the task's private values where a runner repeats them in feedback or a trace.

    Class labels stay: they say nothing of one task, and the trace is unreadable without them.
    """
    values = [task.value(name) for name in task.private if name not in labels]
    # A list of texts offers several answers, and a runner may repeat any one.
    offered = (each for v in values if isinstance(v, list) for each in v if isinstance(each, str))
    texts = {as_text(each).strip() for each in (*values, *offered)}
    if not (secrets := sorted(filter(None, texts), key=len, reverse=True)):
        return value
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, secrets))})(?!\w)")
    return map_strings(_drop(value, task.private), lambda text: pattern.sub("[private]", text))


def _drop(value: Any, fields: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {
            key: "[private]" if key in fields else _drop(inner, [*fields, *_inside(key, fields)])
            for key, inner in value.items()
        }
    return [_drop(item, fields) for item in value] if isinstance(value, list) else value


def _inside(key: str, fields: Collection[str]) -> set[str]:
    return {path.removeprefix(f"{key}.") for path in fields if path.startswith(f"{key}.")}
