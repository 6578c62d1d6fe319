"""Records of what stored trials depend on, beyond what the config says."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from git_evolve.store.journal import Journal, segment

_FOLDER = "conditions"

Fact = tuple[str, str]
"""What was looked at, such as `file evals/scoring.py`, and a hash of what was found."""


@dataclass(frozen=True)
class Conditions:
    """Facts that held while trials ran under a setup key. A stored format.

    Records are only added, so a key's facts are the union of all of its records.
    """

    config: str
    """The key of the config's settings. It has a setup key for each set of conditions."""
    setup: str
    facts: tuple[Fact, ...]


_CONDITIONS = TypeAdapter(Conditions)


def read_conditions(journal: Journal, config: str) -> list[Conditions]:
    return list(map(_CONDITIONS.validate_python, journal.read(f"{_FOLDER}/{config}")))


def conditions_segment(conditions: Conditions) -> dict[str, bytes]:
    return segment(f"{_FOLDER}/{conditions.config}", [_CONDITIONS.dump_python(conditions)])
