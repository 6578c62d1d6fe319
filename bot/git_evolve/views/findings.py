"""What the critic found, and what a person can do about it."""

from typing import Any

from git_evolve.store.journal.waivers import Screening


def screening_entry(screening: Screening) -> dict[str, Any]:
    entry = {"findings": [finding.as_json() for finding in screening.findings]}
    waived = [waiver.as_json() for waiver in screening.waived]
    return entry | ({"waived": waived} if waived else {})


def describe_screening(screening: Screening) -> str:
    lines = [f"{found} [{found.id}]" if found.id else str(found) for found in screening.findings]
    if any(finding.id for finding in screening.findings):
        lines.append("If a finding is wrong: git evolve waive ID --reason TEXT")
    return "\n".join([*map(str, screening.waived), *(lines or ["No findings."])])
