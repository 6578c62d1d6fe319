"""Finding the task file, and what the config should say about it."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from git_evolve.config.paths import PathSet
from git_evolve.errors import ConfigError
from git_evolve.project.detection.answers import answer_fields, grader_for, private_fields
from git_evolve.project.detection.folder import EVALS, Folder, Found
from git_evolve.project.identity import input_columns
from git_evolve.project.task_files import is_task_file, read_rows
from git_evolve.records import as_text

Record = dict[str, Any]

_NAMED = re.compile(r"(?i)tasks|cases|dataset|questions")
_ELSEWHERE = re.compile(r"(^|/)(\.|node_modules/|logs/)")
_ONLY_FOR_DATA = (".jsonl", ".ndjson", ".csv", ".tsv")


def find_tasks(folder: Folder, given: str) -> tuple[Found, list[Record]]:
    """Also returns its records. A file whose name says nothing is known by its answers."""
    harness = PathSet(path.rstrip("/") for path in folder.usual_harness)
    files = (p for p in folder.files if is_task_file(p) and not _ELSEWHERE.search(p))
    paths = [given] if given else [p for p in files if _is_named(p) or p not in harness]
    best: tuple[tuple[int, ...], Found, list[Record]] = (), Found(), []
    for path in paths:
        records = records_of(folder, path)
        answers, stem = answer_fields(records), PurePosixPath(path).stem.lower()
        # Settings in JSON or YAML may well have a `label` or a `target` too.
        is_data = path.endswith(_ONLY_FOR_DATA) or any(map(input_columns, records[:1]))
        is_sure = bool(answers or (EVALS.search(path) and _NAMED.search(path)))
        by_name = ("train" not in stem, stem == "test")
        rank = (is_sure, _is_named(path), bool(answers), *by_name, len(records))
        if records and (given or _is_named(path) or (answers and is_data)) and rank > best[0]:
            best = rank, _describe(path, records), records
    if not best[0]:
        likely = (p for p in paths if (given or p.endswith(_ONLY_FOR_DATA)) and folder.read(p))
        best[1].problem = next(filter(None, (_problem(folder, path) for path in likely)), "")
    return best[1:]


def records_of(folder: Folder, path: str) -> list[Record]:
    try:
        return _read(folder, path)
    except ConfigError:
        return []


def _problem(folder: Folder, path: str) -> str:
    try:
        _read(folder, path)
    except ConfigError as error:
        return str(error)
    return ""


def _read(folder: Folder, path: str) -> list[Record]:
    inside = () if path in folder.files else (p for p in folder.files if p.startswith(f"{path}/"))
    content = {p.removeprefix(f"{path}/"): folder.read(p) for p in inside} or folder.read(path)
    return [row.record for row in read_rows(path, content)]


def _is_named(path: str) -> bool:
    return bool(EVALS.search(path) or _NAMED.search(path))


def _describe(path: str, records: Sequence[Record]) -> Found:
    found = Found(tasks=path, task_count=len(records), private=private_fields(records))
    found.fields = list(dict.fromkeys(name for record in records for name in record))
    if found.private:
        found.grader = grader_for(found.private[0], records)
    if all("inputs" in record for record in records):  # the cases of pydantic-evals
        found.private += ["evaluators"] * any("evaluators" in record for record in records)
        names = {as_text(record.get("name")).strip() for record in records}
        is_named = len(names - {""}) == len(records) and "id" not in records[0]
        found.id_field = "name" * is_named
    return found
