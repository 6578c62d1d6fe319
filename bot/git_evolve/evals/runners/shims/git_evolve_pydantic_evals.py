"""Is imported in place of `pydantic_evals`, and hands over to it with `Dataset.evaluate` changed.

That then lists the cases, or runs those in `wanted.json` and reports each as it ends.
"""

from __future__ import annotations

import asyncio
import atexit
import functools
import hashlib
import importlib
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from git_evolve_report import causes, report

_SCRATCH = Path(os.environ["GIT_EVOLVE_SCRATCH"])
_WANTED = _SCRATCH / "wanted.json"
_waiting = set(json.loads(_WANTED.read_text())) if _WANTED.exists() else None
_seen: dict[str, dict[str, Any]] = {}

sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _SCRATCH.resolve()]
del sys.modules["pydantic_evals"]
_library = importlib.import_module("pydantic_evals")
_evaluate = _library.Dataset.evaluate


async def evaluate(dataset: Any, task: Any, **options: Any) -> Any:
    cases = dict(_new_cases(dataset))
    options = {name: value for name, value in options.items() if name != "repeat"}
    run = functools.partial(_evaluate, task=task, **{**options, "progress": False})
    if _waiting is None:
        for name in cases:
            report({**_seen[name], "id": name})
        atexit.register(os._exit, 0)  # the script may well fail on a report without cases
        return await run(_with_cases(dataset, []))
    limit = asyncio.Semaphore(options.get("max_concurrency") or len(cases) or 1)

    async def run_case(name: str) -> Any:
        async with limit:
            try:
                done = await run(_with_cases(dataset, [cases[name]]))
            except Exception as error:
                report({"id": name, "error": _error(causes(error), traceback.format_exc())})
                return []
        report({"id": name, **_outcome(done)})
        return done.cases

    asked = [name for name in cases if name in _waiting]
    ended = await asyncio.gather(*map(run_case, asked))
    _waiting.difference_update(asked)
    if not _waiting:
        os._exit(0)  # what the script does with its report is meant for the whole dataset
    whole = await run(_with_cases(dataset, []))
    whole.cases.extend(case for own in ended for case in own)
    return whole


def _with_cases(dataset: Any, cases: list[Any]) -> Any:
    return dataset.model_copy(update={"cases": cases, "report_evaluators": []})


def _new_cases(dataset: Any) -> Iterator[tuple[str, Any]]:
    """By id. A case that the script evaluates again, as when it compares agents, counts once."""
    for case in dataset.cases:
        fields = {key: getattr(case, key) for key in ("inputs", "metadata", "expected_output")}
        fields["evaluators"] = [_described(each) for each in case.evaluators] or None
        content = {key: _plain(value) for key, value in fields.items() if value is not None}
        hashed = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
        name = (case.name or "").strip() or hashed
        if _seen.get(name, content) != content:
            name = f"{name} {hashed}"
        if name not in _seen:
            _seen[name] = content
            yield name, case


def _described(evaluator: Any) -> Any:
    with suppress(Exception):
        return _plain(evaluator.as_spec())
    return type(evaluator).__name__


def _plain(value: Any) -> Any:
    """An object's `repr` may hold its address, which would make it a new task each time."""
    convert = importlib.import_module("pydantic_core").to_jsonable_python
    return convert(value, bytes_mode="base64", fallback=lambda each: type(each).__name__)


def _outcome(done: Any) -> dict[str, Any]:
    if not done.cases:
        return {"error": _error(done.failures[0].error_message, done.failures[0].error_stacktrace)}
    [case] = done.cases
    results = {**case.assertions, **case.scores}
    evaluations = {name: {"value": r.value, "reason": r.reason} for name, r in results.items()}
    if not results and case.expected_output is not None:
        evaluations["EqualsExpected"] = {"value": bool(case.output == case.expected_output)}
    labels = {name: result.value for name, result in case.labels.items()}
    broken = getattr(case, "evaluator_failures", [])
    output = _plain(case.output)
    return {
        "output": output,
        "seconds": case.task_duration,
        "evaluations": evaluations,
        "metrics": case.metrics,
        "trace": {**_plain(case.attributes), **labels, "output": output},
        "error": next((_error(each.error_message, each.error_stacktrace) for each in broken), None),
    }


def _error(cause: str, told: str) -> dict[str, str]:
    """Without the worktree's path, so that one fault always reads the same."""
    return {"cause": cause, "traceback": told.replace(f"{_SCRATCH.parent}/", "")}


def _count_usage(agent_class: Any) -> None:
    """The library counts it only if Logfire is set up. Outside a task, as in a judge, none is."""
    run, add = agent_class.run, _library.increment_eval_metric

    @functools.wraps(run)
    async def counting(*arguments: Any, **options: Any) -> Any:
        result = await run(*arguments, **options)
        for reply in (each for each in result.new_messages() if each.kind == "response"):
            add("git_evolve_tokens", reply.usage.total_tokens or 0)
            with suppress(Exception):  # its price list lacks the model
                add("git_evolve_usd", float(reply.cost().total_price))
        return result

    agent_class.run = counting


_library.Dataset.evaluate = evaluate
with suppress(ImportError, AttributeError):
    _count_usage(importlib.import_module("pydantic_ai").Agent)
