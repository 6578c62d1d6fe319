"""A runner of another package, found through its entry point. It deals in plain data only."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

from git_evolve.config.parsing import suggest
from git_evolve.config.programs import GIVEN_TASKS, SELF_SCORING, Runner
from git_evolve.errors import ConfigError
from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.scripted import Call, Results, ScriptedTool, Transcript
from git_evolve.project.suite import Listing
from git_evolve.records import as_text

GROUP = "git_evolve.runners"


class Plugin(ScriptedTool):
    """Runs tasks through a runner that another installed package provides."""

    def __init__(self, runner: Runner, is_graded: bool) -> None:
        super().__init__(runner, is_graded)
        installed = entry_points(group=GROUP)
        if runner.kind not in installed.names:
            known = suggest(runner.kind, [*GIVEN_TASKS, *SELF_SCORING, *installed.names])
            raise ConfigError(
                f"evolve.yaml: runner.kind: '{runner.kind}' is neither built in nor a plug-in "
                f"that is installed beside git-evolve. {known}"
            )
        with self._reporting_errors():
            self._plugin = installed[runner.kind].load()(dict(runner.options))

    def call(self, requests: Sequence[Request]) -> Call:
        lines = "".join(request.line().decode() for request in requests)
        with self._reporting_errors():
            arguments = self._plugin.arguments([json.loads(r.line()) for r in requests])
            return Call(self.runner.command, [str(word) for word in arguments], stdin=lines)

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        try:
            for result in self._plugin.results(transcript.printed):
                yield as_text(result["id"]), dict(result)
        except Exception as error:
            raise ValueError(f"printed what its plug-in cannot read ({error!r})") from None

    def listing(self) -> Call | None:
        if not hasattr(self._plugin, "listing_arguments"):
            return None
        with self._reporting_errors():
            return Call(self.runner.command, [str(w) for w in self._plugin.listing_arguments()])

    def listed(self, records: list[Any], transcript: Transcript) -> Listing:
        with self._reporting_errors():
            return Listing([dict(task) for task in self._plugin.tasks(transcript.printed)])

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise ConfigError(
                f"The runner plug-in '{self.runner.kind}' raised {error!r}. "
                "Check runner.options, or tell its authors."
            ) from None
