"""The errors for trials that have no result: the candidate's own fault, or an outage."""

from collections.abc import Iterable

from git_evolve.errors import OutageError
from git_evolve.records import Measurement, Task, Verdict, shorten


class UnmeasurableError(Exception):
    """The candidate cannot be measured, although its parent can."""

    def __init__(self, message: str, about: Iterable[Task] = ()) -> None:
        """The message may quote what the runner said of the tasks that it is `about`."""
        super().__init__(message)
        self._is_private = any(task.split != "evolve" for task in about)

    @property
    def verdict(self) -> Verdict:
        reason = shorten(" ".join(str(self).split()), 400)
        return Verdict("invalid", reason, "unmeasured", is_private=self._is_private)


def outage(name: str, measurement: Measurement) -> OutageError:
    return OutageError(
        f"Could not measure {name}: {measurement.missing} of {measurement.expected} trials have "
        f"no result. The first is {measurement.problem}\n"
        "Nothing was scored 0 for this. Fix the cause, then run the same command to resume. "
        "The runner sees only the variables listed under `runner.env`."
    )
