"""Where no eval tool is used: a task file, and a script or a function that can run its tasks."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from git_evolve.config.paths import PathSet
from git_evolve.errors import ConfigError
from git_evolve.project.detection.answers import answer_fields, grader_for, private_fields
from git_evolve.project.detection.folder import EVALS, NOT_HARNESS, Folder, Found, module_of
from git_evolve.project.identity import input_columns
from git_evolve.project.python_source import Function, last_name, parse_or_empty
from git_evolve.project.task_files import is_task_file
from git_evolve.records import as_text
from git_evolve.records.field_paths import field_of, field_paths, without_fields

Record = dict[str, Any]

_NAMED = re.compile(r"(?i)tasks|cases|dataset|questions")
_ELSEWHERE = re.compile(r"(^|/)(\.|node_modules/|logs/)")
_ONLY_FOR_DATA = (".jsonl", ".ndjson", ".csv", ".tsv")
_ENTRY = re.compile(r"answer|solve|respond|run_agent|predict|run")
_LIKE_AN_ENTRY = re.compile(
    r"(?:answer|solve|respond|predict|ask|reply|classify|chat|route|agent|generate|infer)(?:_\w+)?"
)
_WHOLE = ("task", "row", "record", "example", "item", "sample", "case", "data", "request")
_MESSAGES = ("messages", "conversation", "history", "chat")
_OF_A_MAPPING = ("get", "items", "keys", "values")


def _find_tasks(folder: Folder, given: str) -> tuple[Found, list[Record]]:
    """Finds the likeliest task file, by its name or its answer fields, and returns its records."""
    harness = PathSet(path.rstrip("/") for path in folder.usual_harness)
    files = (p for p in folder.files if is_task_file(p) and not _ELSEWHERE.search(p))
    paths = [given] if given else [p for p in files if _is_named(p) or p not in harness]
    best: tuple[tuple[int, ...], Found, list[Record]] = (), Found(), []
    problems = []
    for path in paths:
        try:
            records = folder.records(path)
        except ConfigError as error:
            if (given or path.endswith(_ONLY_FOR_DATA)) and folder.read(path):
                problems.append(str(error))
            continue
        answers, stem = answer_fields(records), PurePosixPath(path).stem.lower()
        # Settings in JSON or YAML may well have a `label` or a `target` too.
        is_data = path.endswith(_ONLY_FOR_DATA) or any(map(input_columns, records[:1]))
        is_sure = bool(answers or (EVALS.search(path) and _NAMED.search(path)))
        by_name = ("train" not in stem, stem == "test")
        rank = (is_sure, _is_named(path), bool(answers), *by_name, len(records))
        if (given or _is_named(path) or (answers and is_data)) and rank > best[0]:
            best = rank, _describe(path, records), records
    if problems and not best[0]:
        best[1].problem = problems[0]
    return best[1:]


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


def own_runner(folder: Folder, tasks: str) -> Found:
    found, records = _find_tasks(folder, tasks)
    for script, _ in folder.matches(r"(sys\.stdin)", '"trial"'):
        found.runner, found.programs = {"command": f"python -m {module_of(script)}"}, [script]
        found.harness = folder.usual_harness or folder.harness_for([script], [script])
        return found
    for path, function in sorted(_entries(folder), key=_rank) if found.grader else ():
        arguments = _arguments(function, without_fields(records[0], found.private))
        if arguments is not None or _ENTRY.fullmatch(function.name):
            found.programs = [path]
            found.runner = {"function": f"{module_of(path)}:{function.name}"}
            found.runner |= {"arguments": arguments} if arguments else {}
            found.harness = folder.harness_for([path], [found.tasks]) or [path]
            break
    return found


def _entries(folder: Folder) -> Iterator[tuple[str, Function]]:
    for path in (path for path in folder.sources if not NOT_HARNESS.search(path)):
        body = parse_or_empty(folder.sources[path]).body
        public = [node for node in body if isinstance(node, Function) and node.name[0] != "_"]
        is_agent = len(public) == 1 and "agent" in path and not EVALS.search(path)
        for function in (function for function in public if _parameters(function)):
            if is_agent or any(name.fullmatch(function.name) for name in (_ENTRY, _LIKE_AN_ENTRY)):
                yield path, function


def _rank(entry: tuple[str, Function]) -> tuple[bool, ...]:
    name = entry[1].name
    return not _ENTRY.fullmatch(name), name == "run", not _LIKE_AN_ENTRY.fullmatch(name)


def _parameters(function: Function) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def _arguments(function: Function, task: Record) -> dict[str, str] | None:
    """The fields for parameters that are not named after one. None if some would get nothing."""
    parameters = _parameters(function)
    optional = len(function.args.defaults) + len(function.args.kwonlyargs)
    needed = parameters[: len(parameters) - optional]
    nested = {path.rpartition(".")[2]: path for path in reversed([*field_paths(task)])}
    arguments = {}
    for parameter in dict.fromkeys([parameters[0], *needed]):
        if (name := parameter.arg) in (*task, "seed", "trial"):
            continue
        if name in nested and name != "task":
            arguments[name] = nested[name]
        elif parameter is not parameters[0]:
            return None
        elif path := _input_for(parameter, function, task):
            arguments[name] = path
    return arguments


def _input_for(parameter: ast.arg, function: Function, task: Record) -> str | None:
    """The field that a first parameter plainly wants. None if it may want the whole task."""
    others = [name for name in task if name.lower() not in ("id", "name", "metadata")]
    if (name := next(iter(input_columns(task) or others[: len(others) == 1]), None)) is None:
        return None
    value, kind = field_of(task, name), last_name(parameter.annotation or parameter)
    keys, is_text = _keys_read(parameter.arg, function), kind == "str"
    if keys is not None or kind.lower() in ("dict", "mapping"):
        is_inner = isinstance(value, dict) and keys and keys <= value.keys() - task.keys()
        return name if is_inner else None
    if parameter.arg in _WHOLE and not is_text:
        return None
    if isinstance(value, dict) and len(value) == 1 and (is_text or not kind):
        return f"{name}.{next(iter(value))}"
    wants_text = is_text or not (kind or parameter.arg in _MESSAGES)
    if wants_text and isinstance(value, list) and field_of(task, last := f"{name}.-1.content"):
        return last
    return name


def _keys_read(name: str, function: Function) -> set[object] | None:
    """Returns the keys that the function reads from a parameter. None if it is not a mapping."""
    uses: list[ast.expr] = []
    for node in ast.walk(function):
        match node:
            case ast.Subscript(value=ast.Name(id=owner), slice=ast.Constant(value=str())):
                uses += [node.slice] * (owner == name)
            case ast.Call(func=ast.Attribute(value=ast.Name(id=owner), attr=method)):
                uses += (node.args[:1] or [node]) * (owner == name and method in _OF_A_MAPPING)
            case ast.keyword(arg=None, value=ast.Name(id=owner)):
                uses += [node.value] * (owner == name)
    return {use.value for use in uses if isinstance(use, ast.Constant)} if uses else None
