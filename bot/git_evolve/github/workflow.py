"""What a step of a workflow is told, and how it answers."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from git_evolve.errors import ConfigError
from git_evolve.records import Finding

Outsider = Literal["fork", "dependabot"]


@dataclass(frozen=True)
class Change:
    """What the job's event asks to have reviewed."""

    head: str
    base: str
    """A commit, or a ref of the remote."""
    number: int | None = None
    branch: str | None = None
    outsider: Outsider | None = None
    is_queued: bool = False


def variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ConfigError(f"{name} is not set. This command is for the action, inside a workflow.")
    return value


def outsider() -> Outsider | None:
    """Whose job this is, if it has no secrets. A fork's token only reads, whatever it asks for."""
    event = _event()
    if pull := event.get("pull_request"):
        source = (pull["head"].get("repo") or {}).get("full_name")
        if source != variable("GITHUB_REPOSITORY"):
            return "fork"
    is_dependabot = os.environ.get("GITHUB_ACTOR") == "dependabot[bot]"
    return "dependabot" if is_dependabot and "merge_group" not in event else None


def _event() -> Any:
    return json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())


def change_to_review() -> Change:
    name, event = variable("GITHUB_EVENT_NAME"), _event()
    if name in ("pull_request_target", "workflow_run", "issue_comment"):
        raise ConfigError(
            f"A review runs the branch's code, and under `{name}` a stranger's would get your "
            "secrets. Use `on: pull_request`."
        )
    if pull := event.get("pull_request"):
        head = pull["head"]
        return Change(head["sha"], pull["base"]["sha"], pull["number"], head["ref"], outsider())
    if group := event.get("merge_group"):
        return Change(group["head_sha"], group["base_sha"], is_queued=True)
    default = f"refs/heads/{event.get('repository', {}).get('default_branch', 'main')}"
    is_on_default = os.environ.get("GITHUB_REF") == default
    before = event.get("before", "") if is_on_default else ""
    base = before if before.strip("0") else default
    return Change(variable("GITHUB_SHA"), base, outsider=outsider())


def set_outputs(outputs: Mapping[str, object]) -> None:
    lines = (f"{name}={' '.join(str(v).split())}\n" for name, v in outputs.items() if v is not None)
    _append("GITHUB_OUTPUT", "".join(lines))


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def error_command(finding: Finding) -> str:
    """The workflow command that annotates a line. It needs no token."""

    def escaped(value: object, also: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{also}" else c for c in str(value))

    facts = {"file": finding.path, "line": finding.line, "title": finding.kind}
    properties = ",".join(f"{key}={escaped(value, ':,')}" for key, value in facts.items() if value)
    return f"::error {properties}::{escaped(finding.message)}".replace("##[", "## [")


def _append(name: str, content: str) -> None:
    if path := os.environ.get(name):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(content)
