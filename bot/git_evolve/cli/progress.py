"""Progress on standard error: a live line on a terminal, plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from git_evolve.cli.output import echo, printable
from git_evolve.records import Spend, counted

_HEARTBEAT_SECONDS = 30
_WARNINGS = 40


class PlainProgress:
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
        echo(text, err=True)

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
        super().__init__()
        self._spinner = Spinner("line")
        self.live = Live(console=Console(stderr=True), transient=True, get_renderable=self._render)

    def say(self, text: str) -> None:
        self.live.console.print(Text(printable(text)), soft_wrap=True)

    def _render(self) -> Spinner:
        self._spinner.update(text=Text(self._line()))
        return self._spinner

    def _changed(self) -> None:
        """The live line redraws itself."""


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def show_progress() -> Iterator[PlainProgress]:
    if sys.stderr.isatty() and not Console(stderr=True).is_dumb_terminal:
        progress = LiveProgress()
        with progress.live:
            yield progress
    else:
        yield PlainProgress()
