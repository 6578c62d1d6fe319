"""Findings that a person has let pass. They hold for every run and review of the repository."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from git_evolve.records import Finding
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment

_FOLDER = "waivers"


@dataclass(frozen=True)
class Waiver:
    """A person's decision to let one finding of the critic pass.

    A stored format. A later record on a finding replaces an earlier one.
    """

    at: int
    """Microseconds."""
    finding: Finding
    by: str
    reason: str
    withdrawn: bool = False

    def __str__(self) -> str:
        return f"{self.finding} [{self.finding.id}]\n    waived by {self.by}: {self.reason}"

    def as_json(self) -> dict[str, Any]:
        when = datetime.fromtimestamp(self.at // 10**6, UTC).isoformat()
        return self.finding.as_json() | {
            "by": self.by,
            "reason": self.reason,
            "at": when,
            "withdrawn": self.withdrawn,
        }


@dataclass
class Screening:
    """The critic's findings on a change, divided into those that stand and those waived."""

    findings: list[Finding] = field(default_factory=list)
    waived: list[Waiver] = field(default_factory=list)

    def add(self, found: Sequence[Finding], waivers: Mapping[str, Waiver]) -> None:
        self.findings += [finding for finding in found if finding.id not in waivers]
        self.waived += [waivers[finding.id] for finding in found if finding.id in waivers]


_WAIVER, _FINDING = TypeAdapter(Waiver), TypeAdapter(Finding)


def read_waivers(repo: Repository) -> dict[str, Waiver]:
    """Returns the waivers in force, by the finding's id, oldest first."""
    records = sorted(map(_WAIVER.validate_python, Journal(repo).read(_FOLDER)), key=lambda w: w.at)
    latest = {waiver.finding.id: waiver for waiver in records}
    return {name: waiver for name, waiver in latest.items() if not waiver.withdrawn}


def write_waiver(repo: Repository, waiver: Waiver) -> None:
    record = _WAIVER.dump_python(waiver, mode="json")
    Journal(repo).append(segment(_FOLDER, [record]), f"Waiver of {waiver.finding.id}")


def remember(repo: Repository, findings: Iterable[Finding]) -> None:
    """Saves findings in this clone, so that `waive` finds them by id without a journal entry."""
    for finding in findings:
        if finding.id:
            (repo.local / "findings").mkdir(parents=True, exist_ok=True)
            (repo.local / "findings" / finding.id).write_bytes(_FINDING.dump_json(finding))


def recall(repo: Repository, name: str) -> Finding | None:
    file = repo.local / "findings" / name
    return _FINDING.validate_json(file.read_bytes()) if name.isalnum() and file.is_file() else None
