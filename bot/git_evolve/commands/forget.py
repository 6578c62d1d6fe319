"""`forget`: a person voids stored trials, on the record."""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from git_evolve.config.parsing import suggest
from git_evolve.errors import ConfigError
from git_evolve.evals.filing import Filing
from git_evolve.records import FROM_MIXES, Trial, Verdict
from git_evolve.redaction import redact_secrets
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results, Void, void_segment
from git_evolve.store.state.run_log import commit_leftovers, read_logs
from git_evolve.store.state.run_state import RunState
from git_evolve.store.upgrade import Ownership

_AGO = re.compile(
    r"(\d+(?:\.\d+)?) *(s|seconds?|m|min|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?", re.I
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
Place = tuple[str, str, int]
"""A trial's measurement key, its task's key and its number."""


@dataclass(frozen=True)
class Choice:
    """The conditions that a trial must all meet to be voided, as the person gave them."""

    since: str | None = None
    before: str | None = None
    commits: Sequence[str] = ()
    tasks: Sequence[str] = ()

    def __str__(self) -> str:
        flags = [("since", self.since), ("before", self.before)]
        flags += [("commit", c) for c in self.commits] + [("task", t) for t in self.tasks]
        return " ".join(f"--{flag} {value}" for flag, value in flags if value is not None)


def forget(repo: Repository, choice: Choice, reason: str, *, is_dry: bool) -> dict[str, Any]:
    """Void the trials that match, and name the verdicts that rested on them."""
    since, until = _span(choice)
    commit_leftovers(repo)
    results, states = Results(repo, Journal(repo)), _states(repo)
    keys, tasks = _keys(repo, states, choice) if choice.commits or choice.tasks else (set(), set())
    at, own = time.time_ns() // 1000, Ownership(repo)
    void = Void(
        at,
        "person",
        redact_secrets(reason),
        until,
        since,
        "" if is_dry else repo.person(),
        tuple(sorted(keys)),
        tuple(sorted(tasks)),
        chosen=redact_secrets(str(choice)),
        suffix=own.suffix,
        also=tuple(sorted(own.also)),
        but=tuple(sorted(own.but | {key for key in keys if not own.owns(key)})),
    )
    trials = _covered(results, void, results.voids)
    # Later trials must stand, but a stored one may be dated ahead by a faster clock.
    void = replace(void, until=min(until, max([at // 10**6, *trials.values()])))
    if trials and not is_dry:
        Journal(repo).append(void_segment(void), "Forget stored trials")
    return _entry(void, trials, states, results) | {"recorded": bool(trials) and not is_dry}


def forgotten(repo: Repository) -> Iterator[dict[str, Any]]:
    """Every void on record, oldest first, also those that the bot has made."""
    results, states = Results(repo, Journal(repo)), _states(repo)
    for index, void in enumerate(results.voids):
        # The zeros of a collapse are seldom committed, so only the record itself names them.
        trials = dict.fromkeys(void.trials, void.since)
        trials = trials or _covered(results, void, results.voids[:index])
        yield _entry(void, trials, states, results) | {"recorded": True}


def _keys(repo: Repository, states: list[RunState], choice: Choice) -> tuple[set[str], set[str]]:
    """The measurement keys of the chosen commits, and every key that the chosen tasks have had."""
    filing = Filing(repo, states, repo.resolve("HEAD"))
    keys = {key for commit in choice.commits for key in filing.all_keys(repo.resolve(commit))}
    if choice.commits and not keys:
        raise ConfigError("--commit: no evolve.yaml says which files are the harness. Commit one.")
    named = filing.task_ids() if choice.tasks else []
    ids = dict.fromkeys(name for _, name in named)
    for unknown in (name for name in choice.tasks if name not in ids):
        raise ConfigError(
            f"--task: no task has the id '{unknown}'. {suggest(unknown, list(ids)[:2000])} "
            "`git evolve tasks` lists them."
        )
    return keys, {key for key, name in named if name in choice.tasks}


def _states(repo: Repository) -> list[RunState]:
    return [*read_logs(repo, "runs", with_discarded=True), *read_logs(repo, "reviews")]


def _covered(results: Results, void: Void, earlier: Sequence[Void]) -> dict[Place, int]:
    """The times of the trials that `void` is the first to cover."""

    def is_new(key: str, trial: Trial) -> bool:
        return void.covers(key, trial) and not any(each.covers(key, trial) for each in earlier)

    return {
        (key, trial.task, trial.number): trial.at
        for key in void.keys or results.keys()
        for trial in results.journalled(key)
        if is_new(key, trial)
    }


def _entry(
    void: Void, trials: dict[Place, int], states: Sequence[RunState], results: Results
) -> dict[str, Any]:
    return {
        "at": datetime.fromtimestamp(void.at // 10**6, UTC).isoformat(),
        "cause": void.cause,
        "by": void.by or None,
        "reason": void.reason,
        "chosen": void.chosen or None,
        "trials": len(trials),
        "verdicts": list(_verdicts_on(trials, void.at / 1e6, states, results)),
    }


def _span(choice: Choice) -> tuple[int, int]:
    """The first second and the last."""
    since = 0 if choice.since is None else math.floor(_moment("--since", choice.since))
    if choice.before is None or choice.before.strip().lower() == "now":
        return since, 2**53
    if since >= (before := math.ceil(_moment("--before", choice.before))):
        raise ConfigError("No time is both after --since and before --before. Check their order.")
    return since, before - 1


def _moment(flag: str, text: str) -> float:
    """Parse a time. Git's own parser would take any word that it does not know for now."""
    if ago := _AGO.fullmatch("0s" if text.strip().lower() == "now" else text.strip()):
        return max(time.time() - float(ago[1]) * _SECONDS[ago[2][0].lower()], 0)
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{flag}: '{text}' is not a time. Write 2026-12-01, 2026-12-01T14:30, an age such as "
            "90m, 2h or 3d, or `now`."
        ) from None


def _rests_on(verdict: Verdict, state: RunState, results: Results) -> set[Place]:
    """The trials that a verdict of this run or review came from, as far as the journal lists."""
    if verdict.comparison and verdict.comparison.basis == FROM_MIXES:
        keys = {mixed.key for mixed in state.mixes}
        return {(key, t.task, t.number) for key in keys for t in results.journalled(key)}
    basis = verdict.comparison and results.basis(verdict.comparison.basis)
    if not basis:
        return set()
    return {
        (key, row.task, number)
        for row in basis.rows
        for key, cited in zip(basis.keys, (row.base, row.candidate), strict=True)
        for number in cited
        if isinstance(number, int)
    }


def _verdicts_on(
    trials: Mapping[Place, int], before: float, states: Sequence[RunState], results: Results
) -> Iterator[dict[str, Any]]:
    """The verdicts given `before` that rest on any of these trials, which come with their times."""
    for state in states:
        for entry, at, verdicts in _given(state):
            places = set[Place]().union(*(_rests_on(each, state, results) for each in verdicts))
            # A new trial may be dated a little ahead, to come after a void of the same second.
            hit = [place for place in places if place in trials and trials[place] <= at + 2]
            if hit and at < before:
                yield entry | {"voided": len(hit), "trials": len(places)}


def _given(state: RunState) -> Iterator[tuple[dict[str, Any], float, set[Verdict]]]:
    if review := state.review:
        entry = {"run": None, "candidate": None, "commit": review.commit}
        yield entry | {"verdict": review.verdict.outcome}, state.updated_at, {review.verdict}
    for each in state.candidates:
        assert each.verdict is not None
        named = {"run": state.name, "candidate": each.number, "commit": each.commit}
        verdicts = {each.verdict, each.trial_verdict or each.verdict}
        yield named | {"verdict": each.verdict.outcome}, each.judged_at, verdicts
