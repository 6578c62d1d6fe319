"""What a step of a workflow is given, and how it answers."""

import ctypes
import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from git_evolve import redaction
from git_evolve.errors import ConfigError
from git_evolve.records import Finding
from git_evolve.store.git.repository import Repository

Outsider = Literal["fork", "dependabot"]
_PR_SET_DUMPABLE = 4


@dataclass(frozen=True)
class Inputs:
    """The action's inputs, which action.yml describes."""

    name: str
    each: Sequence[str]
    include: Sequence[str]
    minutes: float | None
    queue_minutes: float | None
    usd: float | None
    rounds: int | None
    traces: bool
    require_gain: bool
    reuse_hours: float
    push_seconds: float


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


def annotate(finding: Finding) -> None:
    """Show a finding on its line, with a workflow command, which needs no token."""

    def escaped(value: object, also: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{also}" else c for c in str(value))

    facts = {"file": finding.path, "line": finding.line, "title": finding.kind}
    properties = ",".join(f"{key}={escaped(value, ':,')}" for key, value in facts.items() if value)
    print(f"::error {properties}::{escaped(finding.message)}".replace("##[", "## ["), flush=True)


def _append(name: str, content: str) -> None:
    if path := os.environ.get(name):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(content)


def take_token(repo: Repository) -> str:
    """Read the token from standard input, and refuse a checkout that has stored credentials.

    It is not in the environment, since the code that is measured could read it there.
    """
    token = sys.stdin.readline().strip()
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    if not token:
        raise ConfigError(
            "The action's `token` is empty. Leave it out, or give a secret that is set."
        )
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes /proc/PID/mem to them too
    redaction.add_variables({"GIT_EVOLVE_TOKEN": token})

    pattern = r"^(http\..*extraheader|remote\..*url)$"
    settings = repo.git(
        "config", "--local", "--includes", "--get-regexp", pattern, allowed_status=1
    )
    for name, _, value in (line.partition(" ") for line in settings.splitlines()):
        if "authorization" in value.lower() or (name.endswith("url") and urlsplit(value).password):
            raise ConfigError(
                "The checkout has stored its credentials, where a candidate could read them. "
                "Give actions/checkout `persist-credentials: false`."
            )
    return token
