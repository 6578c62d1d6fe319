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
from git_evolve.evals.listing import load_redaction
from git_evolve.evals.trial_index import TrialIndex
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
TrialId = tuple[str, str, int]
"""A trial's measurement key, its task's key and its number."""


@dataclass(frozen=True)
class Selection:
    """The conditions that a trial must all meet to be voided, as the person gave them."""

    since: str | None = None
    before: str | None = None
    commits: Sequence[str] = ()
    tasks: Sequence[str] = ()

    def __str__(self) -> str:
        flags = [("since", self.since), ("before", self.before)]
        flags += [("commit", c) for c in self.commits] + [("task", t) for t in self.tasks]
        return " ".join(f"--{flag} {value}" for flag, value in flags if value is not None)


def forget(repo: Repository, chosen: Selection, reason: str, *, is_dry: bool) -> dict[str, Any]:
    """Voids the trials that match, and returns the record with the verdicts that used them."""
    load_redaction(repo)
    since, until = _time_range(chosen)
    commit_leftovers(repo)
    results, states = Results(repo, Journal(repo)), _states(repo)
    keys, tasks = _keys(repo, states, chosen) if chosen.commits or chosen.tasks else (set(), set())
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
        chosen=redact_secrets(str(chosen)),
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


def _keys(repo: Repository, states: list[RunState], chosen: Selection) -> tuple[set[str], set[str]]:
    """The measurement keys of the chosen commits, and every key that the chosen tasks have had."""
    trial_index = TrialIndex(repo, states, repo.resolve("HEAD"))
    keys = {key for commit in chosen.commits for key in trial_index.all_keys(repo.resolve(commit))}
    if chosen.commits and not keys:
        raise ConfigError("--commit: no evolve.yaml says which files are the harness. Commit one.")
    named = trial_index.task_ids() if chosen.tasks else []
    ids = dict.fromkeys(name for _, name in named)
    for unknown in (name for name in chosen.tasks if name not in ids):
        raise ConfigError(
            f"--task: no task has the id '{unknown}'. {suggest(unknown, list(ids)[:2000])} "
            "`git evolve tasks` lists them."
        )
    return keys, {key for key, name in named if name in chosen.tasks}


def _states(repo: Repository) -> list[RunState]:
    return [*read_logs(repo, "runs", with_discarded=True), *read_logs(repo, "reviews")]


def _covered(results: Results, void: Void, earlier: Sequence[Void]) -> dict[TrialId, int]:
    """The trials that `void` covers and no `earlier` void does, each with its time."""

    def is_new(key: str, trial: Trial) -> bool:
        return void.covers(key, trial) and not any(each.covers(key, trial) for each in earlier)

    return {
        (key, trial.task, trial.number): trial.at
        for key in void.keys or results.keys()
        for trial in results.journalled(key)
        if is_new(key, trial)
    }


def _entry(
    void: Void, trials: dict[TrialId, int], states: Sequence[RunState], results: Results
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


def _time_range(chosen: Selection) -> tuple[int, int]:
    """The first and the last second of the chosen period, in Unix time."""
    since = 0 if chosen.since is None else math.floor(_parse_time("--since", chosen.since))
    if chosen.before is None or chosen.before.strip().lower() == "now":
        return since, 2**53
    if since >= (before := math.ceil(_parse_time("--before", chosen.before))):
        raise ConfigError("No time is both after --since and before --before. Check their order.")
    return since, before - 1


def _parse_time(flag: str, text: str) -> float:
    """Parses a time. Git's own parser is no use here, as it reads any unknown word as "now"."""
    if ago := _AGO.fullmatch("0s" if text.strip().lower() == "now" else text.strip()):
        return max(time.time() - float(ago[1]) * _SECONDS[ago[2][0].lower()], 0)
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{flag}: '{text}' is not a time. Write 2026-12-01, 2026-12-01T14:30, an age such as "
            "90m, 2h or 3d, or `now`."
        ) from None


def _trials_behind(verdict: Verdict, state: RunState, results: Results) -> set[TrialId]:
    """The trials that a verdict came from, as far as the journal lists them."""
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
    trials: Mapping[TrialId, int], before: float, states: Sequence[RunState], results: Results
) -> Iterator[dict[str, Any]]:
    """The verdicts from before the time `before` that used any of these trials."""
    for state in states:
        for entry, at, verdicts in _verdicts_of(state):
            used = {each for v in verdicts for each in _trials_behind(v, state, results)}
            # A new trial may be dated a little ahead, to come after a void of the same second.
            hit = [each for each in used if each in trials and trials[each] <= at + 2]
            if hit and at < before:
                yield entry | {"voided": len(hit), "trials": len(used)}


def _verdicts_of(state: RunState) -> Iterator[tuple[dict[str, Any], float, set[Verdict]]]:
    if review := state.review:
        entry = {"run": None, "candidate": None, "commit": review.commit}
        yield entry | {"verdict": review.verdict.outcome}, state.updated_at, {review.verdict}
    for each in state.candidates:
        assert each.verdict is not None
        named = {"run": state.name, "candidate": each.number, "commit": each.commit}
        verdicts = {each.verdict, each.trial_verdict or each.verdict}
        yield named | {"verdict": each.verdict.outcome}, each.judged_at, verdicts
