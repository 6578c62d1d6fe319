"""Any test tool that writes JUnit XML."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from git_evolve.trials.protocol import Request
from git_evolve.trials.runners.cases import Case
from git_evolve.trials.runners.script import SCRATCH, Call, Transcript
from git_evolve.trials.runners.scripted import Results, ScriptedTool

_BEST_FIRST = ("skipped", "passed", "failed", "raised")
_ASSERTION = re.compile(r"assert|expect|compar", re.IGNORECASE)
_JOINTS = (".", "::", "#", " ")


class JUnit(ScriptedTool):
    """Runs tasks through any test tool that writes JUnit XML."""

    def call(self, requests: Sequence[Request]) -> Call:
        ids = [request.task.id for request in requests]
        # Not `re.escape`, whose "\ " some regular expression engines refuse.
        escaped = (re.sub(r"[][\\^$.*+?(){}|/]", r"\\\g<0>", name) for name in ids)
        report = self.runner.report or f"{SCRATCH}/junit.xml"
        env = {
            "JUNIT_REPORT": report,
            "TASK_IDS": "\n".join(ids),
            "TASK_PATTERN": f"^({'|'.join(escaped)})$",
        }
        return Call(self.runner.command, env=env, outputs=[report], clears_outputs=True)

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        wanted = {request.task.id for request in requests}
        found: dict[str, list[Case]] = {}
        for text in transcript.files.values():
            for case in read_cases(text, wanted):
                found.setdefault(case.id, []).append(case)
        # Those that were asked for come first: one that was not is reported as a mistake.
        for name in sorted(found, key=lambda name: name not in wanted):
            worst = max(found[name], key=lambda case: _BEST_FIRST.index(case.outcome))
            if name in wanted or worst.outcome != "skipped":
                yield name, worst.result()


def read_cases(text: str, wanted: set[str]) -> Iterator[Case]:
    try:
        root = ElementTree.fromstring(text.lstrip("\ufeff \t\r\n"))
    except (ParseError, ValueError) as error:
        raise ValueError(f"wrote a report that is not JUnit XML ({error})") from None
    for element in root.iter("testcase"):
        name, group = element.get("name", ""), element.get("classname", "")
        spellings = (f"{group}{joint}{name}" for joint in _JOINTS)
        yield _case(next((each for each in spellings if each in wanted), name), element)


def _case(name: str, element: Element) -> Case:
    endings = (child for tag in ("error", "failure", "skipped") for child in element.findall(tag))
    ending = next(endings, Element("passed"))
    kind, details = ending.get("type", ""), (ending.text or "").strip()
    message = ending.get("message") or details.partition("\n")[0]
    outcome = {"failure": "raised", "error": "raised"}.get(ending.tag, ending.tag)
    # Some tools call any exception a failure, so its words decide.
    is_assertion = ending.tag == "failure" and _ASSERTION.search(f"{kind} {message[:80]} {details}")
    if is_assertion or kind == "pytest.xfail":
        outcome = "failed"
    output = (element.findtext(tag) or "" for tag in ("system-out", "system-err"))
    return Case.model_validate(
        {
            "id": name,
            "outcome": outcome,
            "message": f"{kind}: {message}" if outcome == "raised" and kind else message,
            "details": details,
            "output": "\n".join(output).strip(),
            "properties": {p.get("name", ""): p.get("value") for p in element.iter("property")},
        }
    )
