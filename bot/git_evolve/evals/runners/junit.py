"""Any test tool that writes JUnit XML."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from git_evolve.config.fields import Command
from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.pytest import Case
from git_evolve.evals.runners.scripted import SCRATCH, Call, Results, ScriptedTool, Transcript

_RANK = {"skipped": 0, "passed": 1, "failed": 2, "raised": 2}
_FIRST_ATTEMPTS = {"flakyFailure": "failure", "flakyError": "error"}
_ASSERTION = re.compile(r"assert|expect|compar", re.IGNORECASE)
_JOINTS = (".", "::", "#", " ")
_NESTING = re.compile(" [>\u203a] ")
"""Vitest and Jest show it between a `describe` and its tests, but select tests by a space."""
_SCRIPT_FILE = re.compile(r"^\S+\.(?:test|spec|eval)\.[cm]?[jt]sx?(?: [>\u203a] |::|[#. ])")


class JUnit(ScriptedTool):
    """Runs tasks through any test tool that writes JUnit XML."""

    def call(self, requests: Sequence[Request]) -> Call:
        ids = [request.task.id for request in requests]
        report = self.runner.report or f"{SCRATCH}/junit.xml"
        env = {
            "JUNIT_REPORT": report,
            "TASK_IDS": "\n".join(ids),
            "TASK_PATTERN": _pattern_for(ids, self.runner.command),
        }
        return Call(self.runner.command, env=env, outputs=[report], clears_outputs=True)

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        wanted = {request.task.id for request in requests}
        found: dict[str, list[Case]] = {}
        elements = [each for text in transcript.files.values() for each in _read_cases(text)]
        names = [(each.get("classname", ""), each.get("name", "")) for each in elements]
        for name, element in zip(_ids_of(names, wanted), elements, strict=True):
            found.setdefault(name, []).append(_case(name, element))
        # Those that were asked for come first: one that was not is reported as a mistake.
        for name in sorted(found, key=lambda name: name not in wanted):
            worst = max(found[name], key=lambda case: _RANK[case.outcome])  # the first of them
            if name in wanted or worst.outcome != "skipped":
                yield name, worst.result()


def cases_in(reports: Iterable[str]) -> dict[str, Case]:
    """Returns each test by its class and name. Of several that share both, the worst counts."""
    elements = (each for text in reports for each in _read_cases(text))
    cases = (_case(f"{e.get('classname', '')}::{e.get('name', '')}", e) for e in elements)
    return {case.id: case for case in sorted(cases, key=lambda case: _RANK[case.outcome])}


def _read_cases(text: str) -> Iterator[Element]:
    try:
        root = ElementTree.fromstring(text.lstrip("\ufeff \t\r\n"))
    except (ParseError, ValueError) as error:
        raise ValueError(f"wrote a report that is not JUnit XML ({error})") from None
    for suite in (each for each in root.iter("testsuite") if each.get("name") == "pytest"):
        _mark_reruns(suite)
    return root.iter("testcase")


def _mark_reruns(suite: Element) -> None:
    """Marks the earlier attempts at a rerun test as failed, which pytest's report leaves out."""
    for attempt, following in pairwise(suite.iter("testcase")):
        is_same = all(attempt.get(key) == following.get(key) for key in ("classname", "name"))
        if is_same and all(attempt.find(tag) is None for tag in ("failure", "error", "skipped")):
            failure = following.find("failure")
            said = {"type": "AssertionError", "message": "failed, and was run again"}
            attempt.append(Element("failure", said) if failure is None else failure)


def _seconds(text: str) -> float | None:
    """Parses a duration, which Java's tools write as 1,234.5 or, in some locales, as 0,5."""
    text = text.strip().replace(",", "" if "." in text else ".")
    return float(text) if re.fullmatch(r"[0-9]*\.?[0-9]+(?:[eE]-?[0-9]+)?", text) else None


def _case(name: str, element: Element) -> Case:
    flaky = (child for child in element if child.tag in _FIRST_ATTEMPTS)
    endings = (child for tag in ("error", "failure", "skipped") for child in element.findall(tag))
    ending = next(chain(flaky, endings), Element("passed"))
    # Such an attempt holds its own output.
    attempt = ending if ending.tag in _FIRST_ATTEMPTS else element
    ending.tag = _FIRST_ATTEMPTS.get(ending.tag, ending.tag)
    kind = ending.get("type", "")
    details = (ending.findtext("stackTrace") or ending.text or "").strip()
    message = ending.get("message") or details.partition("\n")[0]
    outcome = {"failure": "raised", "error": "raised"}.get(ending.tag, ending.tag)
    # Some tools call any exception a failure, so its words decide.
    is_assertion = ending.tag == "failure" and _ASSERTION.search(f"{kind} {message[:80]} {details}")
    if is_assertion or kind == "pytest.xfail":
        outcome = "failed"
    output = (attempt.findtext(tag) or "" for tag in ("system-out", "system-err"))
    return Case.model_validate(
        {
            "id": name,
            "outcome": outcome,
            "message": f"{kind}: {message}" if outcome == "raised" and kind else message,
            "details": details,
            "output": "\n".join(output).strip(),
            "seconds": _seconds(element.get("time", "")),
            "properties": {p.get("name", ""): p.get("value") for p in element.iter("property")},
        }
    )


def _pattern_for(ids: Sequence[str], command: Command) -> str:
    """A regular expression by which the tool selects just these tests."""
    # Not `re.escape`, whose "\ " some regular expression engines refuse.
    names = (re.sub(r"[][\\^$.*+?(){}|/]", r"\\\g<0>", _SCRIPT_FILE.sub("", n)) for n in ids)
    choices = "|".join(_NESTING.sub("( | > | \u203a )", name) for name in names)
    describes = "(.* )?" if re.search(r"\b(?:jest|vitest)\b", str(command)) else ""
    return f"^{describes}({choices})$"


def _ids_of(tests: Sequence[tuple[str, str]], wanted: Collection[str]) -> list[str]:
    """For each test's class and name, the id that means it, or else its name.

    A tool may spell a test one way to run it, and another way to report it.
    """
    ids = {_flat(each): each for each in wanted} | {each: each for each in wanted}
    found: dict[tuple[str, str], str] = {}
    for group, name in tests:
        spellings = [*(f"{group}{joint}{name}" for joint in _JOINTS), name]
        if known := [each for each in (*spellings, *map(_flat, spellings)) if each in ids]:
            found[group, name] = ids[known[0]]
    # An id may add the file or omit `describe` blocks, if one test fits. The longest picks first.
    for each in sorted(set(wanted) - set(found.values()), key=len, reverse=True):
        ending = f" {_flat(_SCRIPT_FILE.sub('', each))}"
        fitting = {t for t in tests if t not in found and f" {_flat(t[1])}".endswith(ending)}
        if len(fitting) == 1:
            found[fitting.pop()] = each
    return [found.get(test, test[1]) for test in tests]


def _flat(name: str) -> str:
    return " ".join(_NESTING.sub(" ", name).split())
