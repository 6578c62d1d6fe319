"""Which tasks a change fixed and broke, and what each side did on one of them."""

import textwrap
from collections import defaultdict
from statistics import fmean
from typing import Any

import yaml

from git_evolve.evals.filing import Filing
from git_evolve.records import as_text, counted
from git_evolve.store.journal.task_changes import Keyed, TaskChange, compared_tasks, largest_first
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog

_CLEAR_IN_MIXES = 0.5
"""Other edits come and go between mixes, so only so large a difference is put down to this one."""


def tasks_of(log: RunLog, candidate: Candidate) -> tuple[list[TaskChange], list[TaskChange]]:
    """The tasks that a candidate was compared on, and those of them that changed.

    Its mixes are used only if it had no direct comparison.
    """
    for found in (candidate.comparison, candidate.own_comparison):
        if compared := compared_tasks(log.results, found):
            return compared, largest_first(task for task in compared if task.change)
    compared = _in_mixes(log, candidate.number) if candidate.effect else []
    return compared, largest_first(t for t in compared if abs(t.change) > _CLEAR_IN_MIXES)


def _in_mixes(log: RunLog, number: int) -> list[TaskChange]:
    own = [mixed for mixed in log.state.mixes if number in mixed.candidates]
    places = {(mixed.base, mixed.setup) for mixed in own[-1:]}
    keys = {m.key: number in m.candidates for m in log.state.mixes if (m.base, m.setup) in places}
    sides: dict[str, tuple[list[Keyed], list[Keyed]]] = defaultdict(lambda: ([], []))
    for key, is_on in keys.items():
        for trials in log.results.history(key).values():
            sides[trials[0].task][is_on].extend((key, trial) for trial in trials)
    filing = Filing.of_run(log)
    named = ((filing.task(task), two) for task, two in sides.items() if all(two))
    return [TaskChange(*task, *two) for task, two in named if task and task[1] != "heldout"]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def readable(value: object) -> str:
    """Text as it is, and anything else as YAML, in which long strings keep their lines."""
    if not isinstance(value, dict | list):
        return as_text(value)
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100).rstrip()


def describe_sides(task: dict[str, Any]) -> str:
    parts = [f"Task {task['id']} ({task['split']})"]
    for name, title in (("base", "Without the change"), ("candidate", "With the change")):
        side = task[name]
        mean = f"{fmean(side['scores']):.2f} in {counted(len(side['scores']), 'trial')}"
        lines = [f"{title}: {mean}. This one scored {side['score']:g}."]
        for key in ("feedback", "output", "trace"):
            if side[key] not in (None, ""):
                lines += [f"  {key}:", textwrap.indent(readable(side[key]), " " * 4)]
        if side["output"] is None and side["trace"] is None:
            lines.append(
                "  No output or trace is here: the runner gave none, it has expired, or another "
                "clone has it (`git evolve sync --traces`)."
            )
        parts.append("\n".join(lines))
    return "\n\n".join(parts)
