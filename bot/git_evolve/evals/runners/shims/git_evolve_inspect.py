"""An Inspect hook that lists the samples, or reports each as it ends."""

from __future__ import annotations

import importlib
import os
from contextlib import suppress
from typing import Any

from git_evolve_report import report
from inspect_ai import Task
from inspect_ai.hooks import Hooks, hooks

_IS_LISTING = "GIT_EVOLVE_LISTING" in os.environ
_made: list[Any] = []

# Inspect runs `git status` for its log, after which the bot could not tell what the eval has read.
with suppress(ImportError):
    importlib.import_module("inspect_ai._eval.task.log").git_context = lambda: None  # type: ignore[attr-defined]

if _IS_LISTING:
    # No hook is shown a dataset before its samples start, and that starts their sandboxes.
    _initialise = Task.__init__

    def _remember(self: Any, *args: Any, **kwargs: Any) -> None:
        _initialise(self, *args, **kwargs)
        _made.append(self)

    Task.__init__ = _remember


@hooks(name="git_evolve", description="Reports to git-evolve.")
class Reporter(Hooks):  # type: ignore[misc]
    """Tells the bot which samples an Inspect eval has, or the result of each as it ends."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._name_of_eval: dict[str, str] = {}

    async def on_run_start(self, data: Any) -> None:
        self._names = data.task_names
        if _IS_LISTING:
            self._list()
            os._exit(0)  # Inspect catches whatever a hook raises

    async def on_task_start(self, data: Any) -> None:
        self._name_of_eval[data.eval_id] = data.spec.task

    async def on_sample_end(self, data: Any) -> None:
        fields = {"scores", "model_usage", "messages", "error", "working_time"}
        sample = data.sample.model_dump(mode="json", include=fields)
        sample["output"] = data.sample.output.completion
        sample["calls"] = [
            {event.model: event.output.usage.model_dump(mode="json")}
            for event in data.sample.events
            if event.event == "model" and event.output.usage and event.cache != "read"
        ]
        report({**sample, "id": self._id(self._name_of_eval[data.eval_id], data.sample.id)})

    def _list(self) -> None:
        for task in {task.name: task for task in _made if task.name in self._names}.values():
            for position, sample in enumerate(task.dataset, 1):
                given = sample.input
                labels = (sample.metadata or {}).items()
                content = {
                    **{key: value for key, value in labels if isinstance(value, (str, int))},
                    "input": given if isinstance(given, str) else [m.text for m in given],
                    "choices": sample.choices,
                    "target": sample.target,
                    "id": self._id(task.name, position if sample.id is None else sample.id),
                }
                report({key: value for key, value in content.items() if value is not None})

    def _id(self, task: str, sample: object) -> str:
        return f"{task}:{sample}" if len(self._names) > 1 else str(sample)
