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
    for item in items:
        if item.config.pluginmanager.hasplugin("rerunfailures"):  # nobody would count their cost
            item.add_marker(pytest.mark.flaky(reruns=0), append=False)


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
def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    outcome = yield
    made = outcome.get_result()
    if call.excinfo:
        error = call.excinfo.value
        made.evolve_asserted = isinstance(error, (AssertionError, pytest.fail.Exception))
        made.evolve_message = call.excinfo.exconly()
        made.evolve_causes = causes(error)
    # A plug-in that reruns a test hides or renames its failure, so later reports carry it.
    if made.failed and not hasattr(item, "evolve_failure"):
        item.evolve_failure = _ending(made)
    made.evolve_failure = getattr(item, "evolve_failure", None)


def pytest_runtest_logreport(report: Any) -> None:
    if "PYTEST_XDIST_WORKER" not in os.environ and report.nodeid not in _reported:
        _phases[report.nodeid].append(report)
        if report.when not in ("setup", "call"):
            _reported.add(report.nodeid)
            _report_test(_phases.pop(report.nodeid))


def _ending(phase: Any) -> dict[str, Any]:
    outcome = phase.outcome
    if phase.failed and not getattr(phase, "evolve_asserted", False):
        outcome = "raised"
    elif phase.skipped and hasattr(phase, "wasxfail"):
        outcome = "failed"
    return {
        "outcome": outcome,
        "message": getattr(phase, "evolve_message", ""),
        "causes": getattr(phase, "evolve_causes", ""),
        "details": phase.longreprtext,
    }


def _report_test(phases: list[Any]) -> None:
    last = phases[-1]
    ending = next((p for p in phases if p.failed), next((p for p in phases if p.skipped), last))
    report(
        {
            "id": last.nodeid.strip(),
            **(getattr(last, "evolve_failure", None) or _ending(ending)),
            "output": f"{last.capstdout}{last.capstderr}{last.caplog}",
            "seconds": next((p.duration for p in phases if p.when == "call"), None),
            "properties": dict(last.user_properties),
        }
    )
