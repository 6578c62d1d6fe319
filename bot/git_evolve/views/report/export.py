"""A run's trials, as a file for a spreadsheet or a script."""

import csv
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from git_evolve.errors import ConfigError
from git_evolve.records import as_text, without_controls
from git_evolve.store.locks import writing_whole
from git_evolve.store.state.run_log import RunLog
from git_evolve.views.measured import Measured

_COLUMNS = ("run", "candidate", "commit", "task", "split", "trial", "score", "tokens", "usd")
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
            writer.writerow((*_COLUMNS, "time", "feedback", "metrics", "mix", "seconds"))
            writer.writerows(map(_cell, row.values()) for row in _rows(log))
        else:
            file.writelines(f"{json.dumps(row)}\n" for row in _rows(log))


def require_folder(path: Path) -> Path:
    if not path.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    return path


def _rows(log: RunLog) -> Iterator[dict[str, Any]]:
    measured = Measured(log)
    for commit, mix, trial in measured.everything():
        candidate = None if mix else log.state.by_commit.get(commit)
        whose = (log.name, candidate and candidate.number, commit)
        task = measured.task(trial.task) or (trial.task, None)
        values = (*whose, *task, trial.number, trial.score, trial.tokens, trial.usd)
        yield dict(zip(_COLUMNS, values, strict=True)) | {
            "time": datetime.fromtimestamp(trial.at, UTC).isoformat(),
            "feedback": trial.feedback,
            "metrics": dict(trial.metrics),
            "mix": list(mix),
            "seconds": trial.seconds,
        }


def _cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    text = without_controls(as_text(value or None).replace("\r\n", "\n"))
    return f"'{text}" if _FORMULA.match(text) else text
