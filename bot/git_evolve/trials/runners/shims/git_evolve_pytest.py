"""A pytest plug-in that lists the tests, or runs those in `wanted.json` and reports each."""

from __future__ import annotations

import inspect
import json
import os
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from git_evolve_report import causes, report

_WANTED = Path(os.environ["GIT_EVOLVE_SCRATCH"], "wanted.json")
_phases: dict[str, list[Any]] = defaultdict(list)
_reported: set[str] = set()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    if _WANTED.exists():
        wanted = set(json.loads(_WANTED.read_text()))
        items[:] = [item for item in items if item.nodeid.strip() in wanted]


def pytest_collection_finish(session: Any) -> None:
    for item in () if _WANTED.exists() else session.items:
        conditions = (c for mark in item.iter_markers("skipif") for c in mark.args)
        if not item.get_closest_marker("skip") and not any(c is True for c in conditions):
            report({**_content(item), "id": item.nodeid})


def _content(item: Any) -> dict[str, Any]:
    """The source of a parametrized test holds the other tasks, so only its own values are given."""
    content = {}
    if hasattr(item, "callspec"):
        for name, value in item.callspec.params.items():
            with suppress(TypeError, ValueError):
                plain = json.loads(json.dumps(value, default=vars))
                content.update(plain if isinstance(plain, dict) else {name: plain})
    else:
        with suppress(AttributeError, OSError, TypeError):
            content["source"] = inspect.getsource(item.function)
    return content


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call: Any) -> Generator[None, Any, None]:
    outcome = yield
    if call.excinfo:
        made, error = outcome.get_result(), call.excinfo.value
        made.evolve_asserted = isinstance(error, (AssertionError, pytest.fail.Exception))
        made.evolve_message = call.excinfo.exconly()
        made.evolve_causes = causes(error)


def pytest_runtest_logreport(report: Any) -> None:
    if "PYTEST_XDIST_WORKER" not in os.environ:
        _phases[report.nodeid].append(report)
        if report.when not in ("setup", "call"):
            _report_test(_phases.pop(report.nodeid))


def _report_test(phases: list[Any]) -> None:
    last = phases[-1]
    ending = next((p for p in phases if p.failed), next((p for p in phases if p.skipped), last))
    outcome = ending.outcome
    if ending.failed and not getattr(ending, "evolve_asserted", False):
        outcome = "raised"
    elif ending.skipped and hasattr(ending, "wasxfail"):
        outcome = "failed"
    report(
        {
            "id": last.nodeid.strip(),
            "outcome": outcome,
            "message": getattr(ending, "evolve_message", ""),
            "causes": getattr(ending, "evolve_causes", ""),
            "details": ending.longreprtext,
            "output": f"{last.capstdout}{last.capstderr}{last.caplog}",
            "properties": dict(last.user_properties),
        }
    )
