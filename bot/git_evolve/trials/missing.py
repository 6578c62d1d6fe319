"""The errors for trials that have no result: the candidate's own fault, or an outage."""

from git_evolve.errors import OutageError
from git_evolve.records import Measurement, Verdict, shorten


class UnmeasurableError(Exception):
    """The candidate cannot be measured, although its parent can."""

    @property
    def verdict(self) -> Verdict:
        return Verdict("invalid", shorten(" ".join(str(self).split()), 400), "unmeasured")


def outage(name: str, measurement: Measurement) -> OutageError:
    return OutageError(
        f"Could not measure {name}: {measurement.missing} of {measurement.expected} trials have "
        f"no result. The first is {measurement.problem}\n"
        "Nothing was scored 0 for this. Fix the cause, then run the same command to resume. "
        "The runner sees only the variables listed under `runner.env`."
    )
