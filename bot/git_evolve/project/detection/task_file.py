"""Finding the task file, the field that holds its answers, and a grader for them."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from git_evolve.config.paths import PathSet
from git_evolve.errors import ConfigError
from git_evolve.project.detection.folder import EVALS, Folder, Found
from git_evolve.project.identity import input_columns
from git_evolve.project.task_files import is_task_file, read_rows
from git_evolve.records import as_text
from git_evolve.records.field_paths import field_of, field_paths

Record = dict[str, Any]

_ANSWERS = re.findall(
    r"\S+",
    """answer finalanswer correctanswer goldanswer expectedanswer expected expectedoutput ideal
    target label gold groundtruth reference referenceanswer answers solution""",
)
"""In lower case and without punctuation, the likeliest first."""
_NAMED = re.compile(r"(?i)tasks|cases|dataset|questions")
_ELSEWHERE = re.compile(r"(^|/)(\.|node_modules/|logs/)")
_QUANTITY = re.compile(r"(\A|#### ?)-?(0|[1-9]\d*(,\d{3})*)\Z|#### ?-?[\d,]*\.\d+\Z")
"""A whole number, or any number that closes a worked solution. 007 and 3.10 may be names."""
_ONLY_FOR_DATA = (".jsonl", ".ndjson", ".csv", ".tsv")
_ROWS_LOOKED_AT = 50


def find_tasks(folder: Folder, given: str) -> tuple[Found, list[Record]]:
    """Also returns its records. A file whose name says nothing is known by its answers."""
    harness = PathSet(path.rstrip("/") for path in folder.usual_harness)
    files = (p for p in folder.files if is_task_file(p) and not _ELSEWHERE.search(p))
    paths = [given] if given else [p for p in files if _is_named(p) or p not in harness]
    best: tuple[tuple[int, ...], Found, list[Record]] = (), Found(), []
    for path in paths:
        records = records_of(folder, path)
        answers, stem = _answer_fields(records), PurePosixPath(path).stem.lower()
        # Settings in JSON or YAML may well have a `label` or a `target` too.
        is_data = path.endswith(_ONLY_FOR_DATA) or any(map(input_columns, records[:1]))
        is_sure = bool(answers or (EVALS.search(path) and _NAMED.search(path)))
        by_name = ("train" not in stem, stem == "test")
        rank = (is_sure, _is_named(path), bool(answers), *by_name, len(records))
        if records and (given or _is_named(path) or (answers and is_data)) and rank > best[0]:
            best = rank, _describe(path, records, answers), records
    return best[1:]


def records_of(folder: Folder, path: str) -> list[Record]:
    inside = () if path in folder.files else (p for p in folder.files if p.startswith(f"{path}/"))
    content = {p.removeprefix(f"{path}/"): folder.read(p) for p in inside} or folder.read(path)
    try:
        return [row.record for row in read_rows(path, content)]
    except ConfigError:
        return []


def _is_named(path: str) -> bool:
    return bool(EVALS.search(path) or _NAMED.search(path))


def _describe(path: str, records: Sequence[Record], answers: list[str]) -> Found:
    found = Found(tasks=path, task_count=len(records), private=answers)
    if answers:
        graded = _graded_part(answers[0], records)
        found.grader = _grader_for(graded, [field_of(record, graded) for record in records])
    if all("inputs" in record for record in records):  # the cases of pydantic-evals
        found.private += ["evaluators"] * any("evaluators" in record for record in records)
        names = {as_text(record.get("name")).strip() for record in records}
        is_named = len(names - {""}) == len(records) and "id" not in records[0]
        found.id_field = "name" * is_named
    return found


def _answer_fields(records: Sequence[Record]) -> list[str]:
    """The likeliest first. Nested ones count only if no other is there."""
    paths = dict.fromkeys(p for record in records[:_ROWS_LOOKED_AT] for p in field_paths(record))
    bare = {path: re.sub(r"[^a-z]", "", path.rpartition(".")[2].lower()) for path in paths}
    named = [path for path in paths if bare[path] in _ANSWERS]
    depth = min((path.count(".") for path in named), default=0)

    def rank(path: str) -> tuple[bool, int]:
        return any(field_of(r, path) in (None, "") for r in records), _ANSWERS.index(bare[path])

    return sorted((path for path in named if path.count(".") == depth), key=rank)


def _graded_part(path: str, records: Sequence[Record]) -> str:
    """An answer may come with notes on it, as SQuAD's has its text beside its place."""
    value = field_of(records[0], path)
    names = value.keys() if isinstance(value, dict) and path != "expected_output" else set()
    return next((f"{path}.{name}" for name in ("answer", "text", "value") if name in names), path)


def _grader_for(name: str, answers: Sequence[object]) -> dict[str, str | bool]:
    """Models explain a yes or a no, and show their work on a number."""
    offered = (each for a in answers for each in (a if isinstance(a, list) and a else [a]))
    texts = {as_text(answer).strip().lower() for answer in offered}
    is_single = all(len(answer) == 1 for answer in answers if isinstance(answer, list))
    if is_single and texts <= {"yes", "no", "true", "false", "maybe"}:
        return {"contains": name, "whole_words": True, "ignore_case": True}
    return {"numeric" if is_single and all(map(_QUANTITY.search, texts)) else "exact": name}
