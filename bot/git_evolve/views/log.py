"""Candidates and reviews, newest first, as `git log` would have them."""

from collections.abc import Iterator
from typing import Any

from git_evolve.events import AUDIT_ROUND
from git_evolve.store import notes
from git_evolve.store.candidate import Candidate
from git_evolve.store.derived import branch_of
from git_evolve.store.state import RunState

_BY_HAND = ("approved_by", "reverted")


def entries(state: RunState) -> Iterator[dict[str, Any]]:
    unnumbered = dict.fromkeys(("run", "candidate", "round", "branch"))
    if state.review:
        yield notes.review_entry(state.review, state.spent) | unnumbered
    for candidate in reversed(state.candidates):
        yield candidate_entry(state, candidate)
    for aside in reversed(state.set_aside):
        place = {"commit": aside.commit, "run": state.name, "findings": []}
        yield notes.describe_set_aside(aside) | unnumbered | place


def candidate_entry(state: RunState, candidate: Candidate) -> dict[str, Any]:
    return notes.describe(candidate, state.candidate_spend[candidate.number]) | {
        "commit": candidate.commit,
        "run": state.name,
        "candidate": candidate.number,
        "round": None if candidate.round == AUDIT_ROUND else candidate.round,
        "branch": candidate.commit and branch_of(state.name, candidate),
        "findings": [finding.as_json() for finding in candidate.findings or ()],
    }


def describe_entry(entry: dict[str, Any]) -> str:
    name = f"{entry['run']}/{entry['candidate'] or '-'}" if entry.get("run") else "review"
    heading = f"{(entry['commit'] or '-' * 7)[:7]} {name}"
    heading += f" {entry['verdict']}"
    if score := entry["score"]:
        heading += f"  {score['base']:.3f} -> {score['candidate']:.3f} ({interval(score)})"
    if (tokens := entry["cost"]["tokens"]) is not None:
        heading += f", tokens {tokens:+.0%}"
    edits = zip(_listed(entry["component"]), _listed(entry["hypothesis"]), strict=True)
    lines = [*(f"{component}: {hypothesis}" for component, hypothesis in edits), entry["reason"]]
    lines += [f"flag: {flag}" for flag in entry.get("flags", ())]
    lines += [f"sensitive: {reason}" for reason in entry.get("sensitive", ())]
    lines += [f"{key.replace('_', ' ')} {entry[key]}" for key in _BY_HAND if key in entry]
    return "\n    ".join([heading, *lines])


def interval(score: dict[str, float]) -> str:
    return f"{score['low'] * 100:+.1f} to {score['high'] * 100:+.1f} points"


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
