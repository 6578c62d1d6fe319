"""Notes: a candidate's verdict, for a person reading `git log --notes=evolve`."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import yaml

from git_evolve.config.location import FILE_NAME
from git_evolve.events import Reviewed, SetAside
from git_evolve.records import Comparison, Edit, Shift, Slice, Spend, Verdict
from git_evolve.store.git import refs
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Candidate

REF = "refs/notes/evolve"
_REVIEW_KEY = "reviewed_against"
_REMEMBERED = 1024
_COLUMNS = 76
"""`git log` indents by four."""
_WIDTHS = (64, 52, 40)
"""The dumper breaks a line only after passing its width, so a long word needs a smaller one."""


def describe(candidate: Candidate, spend: Spend) -> dict[str, Any]:
    """The keys of a note."""
    assert candidate.verdict is not None
    note = _describe(candidate.verdict, candidate.edits, spend)
    note["verdict"] = candidate.stage.verdict
    note.pop("firing", None)  # The verdict's may be that of a whole set.
    if (own := candidate.own_comparison) and own.firing is not None:
        note["firing"] = own.firing
    if effect := candidate.effect:
        figures = {"score": effect.gain, "low": effect.low, "high": effect.high}
        note["effect"] = {name: _rounded(value) for name, value in figures.items()}
    if candidate.origin:
        how = "revert" if candidate.proposals[0].reverts else "cherry-pick"
        note["origin"] = f"{how} of candidate {candidate.origin}"
    elif candidate.former_commits:
        drafted = candidate.former_commits[0][:7]
        note["origin"] = f"candidate {candidate.number}, drafted as {drafted}"
    if approval := candidate.approval:
        note |= {"approved_by": approval.by, "approved_tree": approval.tree}
        note |= {"approved_because": approval.reason} if approval.reason else {}
    if undone := candidate.reverted:
        how = f", with candidate {undone.undo}" if undone.undo else ""
        note["reverted"] = f"{'in part ' if undone.only else ''}by {undone.by}{how}"
    return note


def describe_set_aside(candidate: SetAside) -> dict[str, Any]:
    return _describe(candidate.verdict, candidate.edits, candidate.spend)


def describe_review(review: Reviewed, spend: Spend) -> dict[str, Any]:
    note = _describe(review.verdict, review.edits, spend) | {_REVIEW_KEY: review.base}
    note |= {} if review.config == FILE_NAME else {"config": review.config}
    return note | ({"not_measured": list(review.not_measured)} if review.not_measured else {})


def review_entry(review: Reviewed, spend: Spend) -> dict[str, Any]:
    """The note's keys, and what is too long for a note."""
    comparison = review.verdict.comparison
    return describe_review(review, spend) | {
        "commit": review.commit,
        "findings": [finding.as_json() for finding in review.findings],
        "fixed": list(comparison.fixed if comparison else ()),
        "broken": list(comparison.broken if comparison else ()),
    }


def write_review(repo: Repository, reviews: Sequence[tuple[Reviewed, Spend]]) -> bool:
    """Notes one commit's reviews, one for each config. False if a run's note is there already.

    A config whose harness the commit leaves alone is named only if that holds for all.
    """
    changing = [each for each in reviews if len(set(each[0].harnesses)) > 1] or reviews[-1:]
    (review, spend), *others = sorted(
        changing, key=lambda e: (e[0].config != FILE_NAME, e[0].config)
    )
    tip = repo.objects.ref(REF)
    old = b"".join(repo.objects.read(tip, path) or b"" for path in _places(review.commit))
    if old.startswith(b"verdict:") and f"\n{_REVIEW_KEY}:".encode() not in old:
        return False
    more = {"other_configs": [describe_review(*each) for each in others]} if others else {}
    write(repo, {review.commit: describe_review(review, spend) | more})
    return True


def describe_score(comparison: Comparison | None) -> dict[str, float | None] | None:
    names = ("base", "candidate", "low", "high")
    return {name: _rounded(getattr(comparison, name)) for name in names} if comparison else None


def describe_comparison(comparison: Comparison) -> dict[str, Any]:
    """The keys of a note that come from its comparison alone."""
    figures = {"score": describe_score(comparison), "cost": {"tokens": _rounded(comparison.tokens)}}
    return figures | describe_shifts(comparison)


def describe_shifts(comparison: Comparison) -> dict[str, Any]:
    """The costs but for the change in tokens, the metrics and the slices. No key is empty."""
    bounds = map(_rounded, comparison.token_interval or ())
    keys = {
        "token_interval": dict(zip(("low", "high"), bounds, strict=False)),
        "judged_by": None if comparison.measure == "tokens" else comparison.measure,
        "per_rollout": {shift.name: _describe_shift(shift) for shift in comparison.costs},
        "metrics": {shift.name: _describe_shift(shift) for shift in comparison.metrics},
        "slices": {each.name: _describe_slice(each) for each in comparison.slices},
    }
    firing = {} if comparison.firing is None else {"firing": comparison.firing}
    return {key: value for key, value in keys.items() if value} | firing


def _describe_slice(found: Slice) -> dict[str, float | None]:
    figures = {"base": found.base, "candidate": found.candidate}
    figures |= {"change": found.candidate - found.base, "low": found.low, "high": found.high}
    return {"tasks": found.tasks} | {name: _rounded(value) for name, value in figures.items()}


def _describe_shift(shift: Shift) -> dict[str, float]:
    figures = dict(zip(("base", "candidate"), shift.means or (), strict=False))
    figures["change"] = shift.change
    figures |= zip(("low", "high"), shift.interval or (), strict=False)
    return {name: float(f"{round(value, 9):z.4g}") for name, value in figures.items()}


def _describe(verdict: Verdict, edits: Sequence[Edit], spend: Spend) -> dict[str, Any]:
    comparison = verdict.comparison
    note: dict[str, Any] = {
        "verdict": verdict.outcome,
        "reason": verdict.explanation,
        "hypothesis": _one_or_all([edit.hypothesis for edit in edits]),
        "component": _one_or_all([edit.component for edit in edits]),
        "score": describe_score(comparison),
        "cost": {
            "tokens": _rounded(comparison.tokens if comparison else None),
            "rollouts": spend.rollouts,
            "usd": _rounded(spend.known_usd, 6),
        },
    }
    note |= describe_shifts(comparison) if comparison else {}
    extras = {
        "more_rollouts": verdict.more_rollouts,
        "flags": list(verdict.flags),
        "sensitive": list(verdict.sensitive),
    }
    return note | {key: value for key, value in extras.items() if value}


def write(repo: Repository, notes: Mapping[str, Mapping[str, Any]]) -> None:
    """Set the note of each commit. `git notes add` would lose notes to a concurrent writer."""
    objects = repo.objects
    texts = {commit: _render(note).encode() for commit, note in notes.items()}

    def changes(tip: str | None) -> dict[str, Entry | None]:
        files: dict[str, Entry | None] = {}
        for commit, text in texts.items():
            blob = objects.add_blob(text)
            # Git files a note at any depth, and reshapes the tree whenever a person adds one.
            found = {p: e for p in _places(commit) if (e := objects.entry(tip, p))}
            if list(found.values()) != [blob]:
                files |= dict.fromkeys(found) | {_places(commit)[1]: blob}
        return files

    refs.commit_files(repo, REF, changes, "Notes from the journal")


def _render(note: Mapping[str, Any]) -> str:
    return "".join(_as_yaml(key, json.dumps(value)) for key, value in note.items())


@lru_cache(_REMEMBERED)
def _as_yaml(key: str, as_json: str) -> str:
    """A note is rewritten with each new estimate, and most of its keys stay as they were."""
    value = json.loads(as_json)
    if isinstance(value, dict) or key == "other_configs":
        return yaml.safe_dump(
            {key: value}, allow_unicode=True, default_flow_style=None, sort_keys=False
        )
    for width in _WIDTHS:
        text = yaml.safe_dump({key: value}, allow_unicode=True, width=width)
        if max(map(len, text.split("\n"))) <= _COLUMNS:
            break
    return text


def _places(commit: str) -> list[str]:
    pairs = [commit[i : i + 2] for i in range(0, 8, 2)]
    return ["/".join([*pairs[:depth], commit[2 * depth :]]) for depth in range(4)]


def _one_or_all(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values


def _rounded(value: float | None, places: int = 4) -> float | None:
    return None if value is None else round(value, places) + 0.0  # never -0.0
