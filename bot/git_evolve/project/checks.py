"""Mistakes in `evolve.yaml` that show only beside the repository's files or the tasks."""

import math
import re
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from git_evolve.config import paths
from git_evolve.config.parsing import Document, Location, suggest
from git_evolve.config.programs import SELF_SCORING
from git_evolve.config.schema import Config
from git_evolve.errors import ConfigError
from git_evolve.graders import accepted_answers
from git_evolve.project.suite import Suite
from git_evolve.records import Task, Trial, as_text
from git_evolve.records.field_paths import field_paths, has_field

NO_TASKS = "is missing. For example: tasks: evals/all.csv"


@dataclass(frozen=True)
class ConfigChecks:
    """Checks the config against the files and the tasks. An error gives the key and its line."""

    config: Config
    document: Document
    root: Path

    def check_parts_fit(self) -> None:
        config, error = self.config, self.document.error
        if not (config.tasks.file or config.tasks.evolve or config.runner.holds_tasks):
            raise error(("tasks",), NO_TASKS)
        if config.grader and config.runner.kind in SELF_SCORING:
            raise error(
                ("grader",), f"{config.runner.kind} scores its own tasks. Remove the grader."
            )
        if config.runner.agent and not config.grader:
            raise error(("grader",), "is missing, and a coding agent does not score itself.")
        if config.runner.agent and (config.docker or config.ray):
            problem = "runs only on this machine. Remove `ray`, and any Docker `sandbox`."
            raise error(("runner", "agent"), problem)
        if config.grader and config.grader.tests and not config.runner.agent:
            raise error(("grader", "tests"), "grades a coding agent. Set `runner.agent`.")
        if config.grader and config.grader.judge and not config.judge:
            raise error(
                ("grader", "judge"), "needs a model. Add `model: claude-sonnet-5-5` beside it."
            )

    def check_paths(self, files: Collection[str], harness: Container[str]) -> None:
        config = self.config
        if not any(path in harness for path in files):
            raise self.document.error(
                ("harness",),
                f"{', '.join(config.harness)} matches no committed file that the bot may edit. "
                "Name the agent's prompts, tools or config, and commit them. In a file that holds "
                "tests, only prompts in plain text can be edited, and only if it is named itself.",
            )
        named: dict[Location, list[str]] = {
            ("runner", "depends"): config.runner.depends,
            ("grader", "depends"): config.grader.depends if config.grader else [],
            ("tasks", "examples"): config.tasks.examples,
        }
        for place, sandbox in config.sandboxes.items():
            named[*place, "hide"] = sandbox.hide
            named[*place, "dockerfile"] = [sandbox.dockerfile] if sandbox.dockerfile else []
        for location, patterns in named.items():
            for pattern in patterns:
                if not any(map(paths.PathSet([pattern]).__contains__, files)):
                    raise self.not_committed(location, pattern)
        for key in ("runner", "grader", "proposer"):
            program = getattr(config, key)
            # What `setup` builds or `copy` brings is rightly not committed.
            is_provided = getattr(program, "setup", None) or getattr(program, "copied", None)
            command = None if is_provided else getattr(program, "command", None)
            if command and (script := paths.missing_script(command, files, self.document.folder)):
                raise self.not_committed((key, "command"), script)

    def check_fields(self, suite: Suite) -> None:
        config = self.config
        named: dict[str, Location] = {
            **{name: ("runner", "arguments", key) for key, name in config.runner.arguments.items()},
            **dict.fromkeys(config.private, ("grader",)),
            **dict.fromkeys(config.tasks.private, ("tasks", "private")),
            **{name: ("tasks", "slice_by") for name in [config.tasks.slice_by] if name},
            **{f: ("guards", name, "slice") for name, g in config.guards.items() for f in g.slice},
        }
        for name, location in named.items():
            if not any(has_field(task.record, name) for task in suite.all):
                fields = {path for task in suite.all for path in field_paths(task.record)}
                problem = f"no task has the field '{name}'. {suggest(name, fields)}"
                raise self.document.error(location, problem)
        for key, name in config.runner.arguments.items() if config.grader else ():
            if not any(has_field(task.public, name) for task in suite.all):
                problem = f"'{name}' is private, so only the grader gets it. Name another field."
                raise self.document.error(("runner", "arguments", key), problem)
        for name, guard in config.guards.items():
            if guard.slice and not any(map(guard.covers, suite.judged)):
                known = {v for task in suite.judged for f in guard.slice for v in task.slices(f)}
                fix = suggest(as_text(next(iter(guard.slice.values()))), known)
                problem = f"no evolve or dev task is in this slice. {fix}"
                raise self.document.error(("guards", name, "slice"), problem)
        self.check_answers(suite.all)

    def check_answers(self, tasks: Sequence[Task]) -> None:
        """Refuses an answer that the built-in grader cannot score, before any rollout."""
        grader = self.config.grader
        if grader is None or grader.rule is None:
            return
        kind, field = grader.rule
        for task in tasks:
            try:
                accepted_answers(grader, task)
            except ValueError as problem:
                raise self.document.error(
                    ("grader", kind),
                    f"'{field}' of the task '{task.id}' {problem}. Correct the task.",
                ) from None
        if grader.numeric and (unclear := _first_with(r"-?[1-9]\d{0,2}\.\d{3}", tasks, [field])):
            others = {name for task in tasks for name in field_paths(task.record)}
            if _first_with(r"-?\d+,\d\d?", tasks, others):
                raise self.document.error(
                    ("grader", kind),
                    f"'{field}' of the task '{unclear.id}' is {unclear.value(field)}, and other "
                    "fields have decimal commas, so its point may mark thousands. Remove the "
                    "point, or add a 0 at the end if it is a decimal point.",
                )

    def check_seconds(self, trials: Iterable[Trial]) -> None:
        """Refuses `cost: seconds` beside another time of that name, which would seem to count."""
        if self.config.cost == "seconds" and any(
            not math.isclose(trial.metrics["seconds"], trial.seconds or 0, rel_tol=0.001)
            for trial in trials
            if "seconds" in trial.metrics
        ):
            raise self.document.error(
                ("cost",),
                "the runner reports `seconds` under `metrics`, where it is no cost. Report it "
                "beside `score`, or give the metric another name.",
            )

    def not_committed(self, location: Location, path: str) -> ConfigError:
        fix = "Commit it." if (self.root / path).exists() else "Correct the path, or add it."
        return self.document.error(location, f"{path} is not in the repository. {fix}")


def _first_with(pattern: str, tasks: Iterable[Task], fields: Collection[str]) -> Task | None:
    texts = ((task, task.value(name)) for task in tasks for name in fields)
    return next((t for t, v in texts if isinstance(v, str) and re.fullmatch(pattern, v)), None)
