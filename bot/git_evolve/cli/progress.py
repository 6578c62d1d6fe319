"""Progress on standard error: a live line on a terminal, plain lines anywhere else."""

import math
import os
import re
import time

import click

from git_evolve.progress import Progress
from git_evolve.records import Spend, counted, without_controls

_HEARTBEAT_SECONDS = 30
_WARNINGS = 40


def printable(text: str) -> str:
    """Remove what could steer a terminal or a workflow, since models and tasks are untrusted."""
    text = without_controls(text)
    if "GITHUB_ACTIONS" in os.environ:
        # Inside JSON, the escape reads back as it was.
        text = re.sub(r"(?m)^(\s*)::", r"\1: :", text).replace("##[", "#\\u0023[")
    return text


class PlainProgress(Progress):
    """Prints progress as plain lines, for a log file or a pipe."""

    def __init__(self) -> None:
        self.cost = Spend()
        """What this command has paid for."""
        self._warned: set[str] = set()
        self._activity = "starting"
        self._steps = self._done = 0
        self._slots = ""
        self._spend: Spend | None = None
        self._best: float | None = None
        self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        self._last_line = time.monotonic()
        click.echo(printable(text), err=True)

    def warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _WARNINGS:
            self._warned.add(text)
            last = "\nFurther warnings are not shown." if len(self._warned) == _WARNINGS else ""
            self.say(f"warning: {text}{last}")

    def doing(self, activity: str) -> None:
        self._activity = activity
        self._changed()

    def expect(self, rollouts: int) -> None:
        self._steps += rollouts

    def advance(self) -> None:
        self._done += 1
        if self._done >= self._steps:
            self._steps = self._done = 0

    def show_slots(self, busy: int, slots: int, seconds_left: float) -> None:
        self._slots = f"{busy} of {counted(slots, 'slot')} busy"
        if 0 < seconds_left < math.inf:
            self._slots += f" | about {_duration(seconds_left)} left"
        self._changed()

    def paid(self, spend: Spend) -> None:
        self.cost += spend

    def show_spend(self, spend: Spend) -> None:
        self._spend = spend

    def show_best(self, score: float) -> None:
        self._best = max(score, self._best or 0)

    def _line(self) -> str:
        parts = [self._activity + (f" {self._done}/{self._steps}" if self._steps else "")]
        if self._best is not None:
            parts.append(f"best {self._best:.3f}")
        if self._spend:
            parts.append(f"spent {self._spend}")
        return " | ".join(filter(None, (*parts, self._slots)))

    def _changed(self) -> None:
        if time.monotonic() - self._last_line > _HEARTBEAT_SECONDS:
            self.say(self._line())


class LiveProgress(PlainProgress):
    """Shows progress on a terminal, as one line that redraws itself."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        def render() -> Spinner:
            spinner.update(text=Text(self._line()))
            return spinner

        super().__init__()
        spinner = Spinner("line")
        self.live = Live(console=Console(stderr=True), transient=True, get_renderable=render)

    def say(self, text: str) -> None:
        self.live.console.out(printable(text), highlight=False)

    def _changed(self) -> None:
        """The live line redraws itself."""


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
