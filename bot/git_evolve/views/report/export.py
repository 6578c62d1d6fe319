"""A run's trials, as a file for a spreadsheet or a script."""

import csv
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from git_evolve.errors import ConfigError
from git_evolve.evals.trial_index import TrialIndex
from git_evolve.records import as_text, without_controls
from git_evolve.store.locks import writing_whole
from git_evolve.store.state.run_log import RunLog

_COLUMNS = (
    *("run", "candidate", "commit", "task", "split", "trial", "score", "tokens", "usd"),
    *("time", "feedback", "metrics", "mix", "seconds"),
)
_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\n]")
"""How a cell starts that a spreadsheet would evaluate; some do so with the full-width signs too."""


def write_trials(log: RunLog, path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise ConfigError(f"--trials: the name of {path} must end in .csv or .jsonl.")
    is_csv = path.suffix.lower() == ".csv"
    # Without the byte-order mark, Excel takes the file for its own code page.
    with (
        writing_whole(require_folder(path)) as partial,
        partial.open("w", encoding="utf-8-sig" if is_csv else "utf-8", newline="") as file,
    ):
        if is_csv:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(_COLUMNS)
            writer.writerows(map(_cell, row) for row in _rows(log))
        else:
            records = (dict(zip(_COLUMNS, row, strict=True)) for row in _rows(log))
            file.writelines(f"{json.dumps(record)}\n" for record in records)


def require_folder(path: Path) -> Path:
    if not path.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    return path


def _rows(log: RunLog) -> Iterator[tuple[Any, ...]]:
    """Each trial once, with the first commit that had its harness, or else its mix's base."""
    state, trial_index = log.state, TrialIndex.of_run(log)
    keys, owners = trial_index.keys_by_commit(state), dict[str, tuple[str, tuple[int, ...]]]()
    for commit in (state.start, *state.by_commit, *sorted(keys)):
        for key in keys.get(commit, ()):
            owners.setdefault(key, (commit, ()))
    for mixed in state.mixes:
        owners.setdefault(mixed.key, (mixed.base, mixed.candidates))
    for key, (commit, mix) in owners.items():
        candidate = None if mix else state.by_commit.get(commit)
        for trial in trial_index.trials(key):
            time = datetime.fromtimestamp(trial.at, UTC).isoformat()
            yield (
                *(log.name, candidate and candidate.number, commit),
                *(trial_index.task(trial.task) or (trial.task, None)),
                *(trial.number, trial.score, trial.tokens, trial.usd),
                *(time, trial.feedback, dict(trial.metrics), list(mix), trial.seconds),
            )


def _cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    text = without_controls(as_text(value or None).replace("\r\n", "\n"))
    return f"'{text}" if _FORMULA.match(text) else text
