"""Candidates and reviews as `--json` entries, and the formatting that all views share."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from git_evolve.errors import ConfigError
from git_evolve.events import AUDIT_ROUND
from git_evolve.records import COST_NOUNS, Outcome, counted, dollars, join_first
from git_evolve.store.state import notes
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.history import patterns_of
from git_evolve.store.state.publishing import branch_of
from git_evolve.store.state.run_state import RunState

_BY_HAND = ("approved_by", "reverted")
Entry = Mapping[str, Any]
"""A candidate or a review, as `--json` prints it."""


@dataclass(frozen=True)
class Filter:
    """Selects the entries that `git evolve log` lists.

    An entry must match one value of each kind that is given.
    """

    verdicts: Collection[str] = ()
    components: Collection[str] = ()
    patterns: Collection[str] = ()
    """Each an id, or words from a label."""

    def require_known(self, states: Collection[RunState]) -> None:
        for given in set(self.verdicts) - set(known := get_args(Outcome)):
            raise ConfigError(f"--verdict: '{given}' is unknown. Use one of: {', '.join(known)}.")
        for given in self.patterns:
            if not any(_named(state, given) for state in states):
                raise ConfigError(
                    f"--pattern: '{given}' matches no pattern's id or label. "
                    "`git evolve pattern list` shows them."
                )

    def entries(self, state: RunState) -> Iterator[dict[str, Any]]:
        patterns = {found for given in self.patterns for found in _named(state, given)}
        for entry in _entries(state):
            if (
                (not self.verdicts or entry["verdict"] in self.verdicts)
                and (not self.components or set(as_list(entry["component"])) & set(self.components))
                and (not self.patterns or patterns.intersection(entry["patterns"]))
            ):
                yield entry


def _named(state: RunState, given: str) -> set[str]:
    patterns = state.registry.patterns
    by_label = (name for name, each in patterns.items() if given.lower() in each.label.lower())
    names = [given] if given in patterns else by_label
    return {state.registry.resolve(name).id for name in names}


def _entries(state: RunState) -> Iterator[dict[str, Any]]:
    if state.review:
        yield reviewed_entry(state)
    for candidate in reversed(state.candidates):
        yield candidate_entry(state, candidate)
    for aside in reversed(state.set_aside):
        place = {"commit": aside.commit, "run": state.name, "findings": []}
        yield notes.describe_set_aside(aside) | _unnumbered() | place


def _unnumbered() -> dict[str, Any]:
    return dict.fromkeys(("run", "candidate", "round", "branch", "parent")) | {"patterns": []}


def reviewed_entry(state: RunState) -> dict[str, Any]:
    assert state.review is not None
    return notes.review_entry(state.review, state.spent) | _unnumbered()


def candidate_entry(state: RunState, candidate: Candidate) -> dict[str, Any]:
    parent = state.top(candidate.parent)
    return notes.describe(candidate, state.candidate_spend[candidate.number]) | {
        "commit": candidate.commit,
        "run": state.name,
        "candidate": candidate.number,
        "round": None if candidate.round == AUDIT_ROUND else candidate.round,
        "branch": candidate.commit and branch_of(state.name, candidate),
        "findings": [finding.as_json() for finding in candidate.findings or ()],
        "parent": parent and parent.number,
        "patterns": patterns_of(state, candidate),
    }


def name_of(entry: Entry) -> str:
    return f"{entry['run']}/{entry['candidate'] or '-'}" if entry.get("run") else "review"


def describe_edits(entry: Entry) -> list[str]:
    edits = zip(as_list(entry["component"]), as_list(entry["hypothesis"]), strict=False)
    return [f"{component}: {hypothesis}" for component, hypothesis in edits]


def describe_entry(entry: Entry) -> str:
    heading = f"{(entry['commit'] or '-' * 7)[:7]} {name_of(entry)} {entry['verdict']}"
    if score := entry["score"]:
        heading += f"  {score['base']:.3f} -> {score['candidate']:.3f} ({interval(score)})"
    if (tokens := entry["cost"]["tokens"]) is not None:
        heading += f", tokens {tokens:+z.0%}"
    lines = [*describe_edits(entry), entry["reason"]]
    if (effect := entry.get("effect")) and "its own effect" not in entry["reason"]:
        lines.append(f"its own effect: {describe_effect(effect)}")
    lines += describe_costs(entry)
    lines += [f"flag: {flag}" for flag in entry.get("flags", ())]
    lines += [f"sensitive: {reason}" for reason in entry.get("sensitive", ())]
    lines += [f"{key.replace('_', ' ')} {entry[key]}" for key in _BY_HAND if key in entry]
    return "\n    ".join([heading, *lines])


def interval(score: Entry) -> str:
    return f"{score['low'] * 100:+.1f} to {score['high'] * 100:+.1f} points"


def score_change(score: Entry) -> str:
    return f"{(score['candidate'] - score['base']) * 100:+.1f} ({interval(score)})"


def describe_effect(effect: Entry) -> str:
    return f"{effect['score'] * 100:+.1f} ({interval(effect)})"


def fixed_and_broken(tasks: Sequence[Entry]) -> tuple[list[str], list[str]]:
    """The names of the tasks whose score rose, and of those whose score fell."""
    named = [(task, task["id"] + (" (dev)" if task["split"] == "dev" else "")) for task in tasks]
    fixed = [name for task, name in named if task["candidate"] > task["base"]]
    return fixed, [name for task, name in named if task["candidate"] < task["base"]]


def describe_changes(fixed: Sequence[str], broken: Sequence[str]) -> list[str]:
    return [
        f"{kind}: {join_first(own)}" for kind, own in (("fixed", fixed), ("broken", broken)) if own
    ]


def in_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def cost_rows(entry: Entry) -> list[tuple[str, str, str]]:
    """For each cost, metric and slice: its name, both sides' means, and the change."""
    rows = []
    if (tokens := entry["cost"]["tokens"]) is not None:
        bounds = entry.get("token_interval", {})
        rows.append(("tokens", "", _relative({"change": tokens, **bounds})))
    for name, shift in entry.get("per_rollout", {}).items():
        means = _means(shift, dollars if name == "usd" else _plain)
        rows.append((COST_NOUNS[name], means, _relative(shift)))
    for name, shift in entry.get("metrics", {}).items():
        rows.append((name, _means(shift, _plain), f"{shift['change']:+z.3g}"))
    for name, part in entry.get("slices", {}).items():
        label = f"score on {name} ({counted(part['tasks'], 'task')})"
        rows.append((label, _means(part, "{:.3f}".format), score_change(part)))
    return rows


def cost_lines(entry: Entry) -> list[str]:
    rows = cost_rows(entry)
    lines = (f"{name}: {means}{', ' if means else ''}{change}" for name, means, change in rows)
    return [line.replace("→", "->") for line in lines]


def describe_costs(entry: Entry) -> list[str]:
    """A line for each cost, metric and slice, except tokens, which an entry's heading has."""
    return cost_lines(entry)[entry["cost"]["tokens"] is not None :]


def describe_spent(cost: Entry) -> str:
    price = "" if cost["usd"] is None else f", {dollars(cost['usd'])}"
    return counted(cost["rollouts"], "rollout") + price


def _means(shift: Entry, written: Callable[[float], str]) -> str:
    return " → ".join(written(shift[side]) for side in ("base", "candidate") if side in shift)


def _plain(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"


def _relative(shift: Entry) -> str:
    bounds = f" ({shift['low']:+z.0%} to {shift['high']:+z.0%})" if "low" in shift else ""
    return f"{shift['change']:+z.0%}{bounds}"
