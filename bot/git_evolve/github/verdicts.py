"""Posting a verdict: one comment that is kept up to date, and a check that can be required."""

from collections.abc import Sequence
from typing import Any, Literal

from git_evolve.config.location import ConfigFile
from git_evolve.github.client import Client, RefusedError
from git_evolve.github.markdown import check_name
from git_evolve.records import Finding, shorten

_ANNOTATIONS_AT_ONCE, _ANNOTATIONS = 50, 500

Conclusion = Literal["success", "neutral", "failure"]


def post_comment(
    client: Client, config: ConfigFile, number: int, body: str, *, only_update: bool
) -> None:
    """Update our comment, or else make it. Anyone can paste the marker, so check the author."""
    marker = f"<!-- {check_name(config)} -->"
    body = f"{marker}\n{body}"
    for comment in client.pages(f"/issues/{number}/comments"):
        is_marked = (comment.get("body") or "").startswith(marker)
        if is_marked and _is_ours(client, comment["user"] or {}):
            if comment["body"].strip() != body.strip():
                client.write("PATCH", f"/issues/comments/{comment['id']}", {"body": body})
            return
    if not only_update:
        client.write("POST", f"/issues/{number}/comments", {"body": body})


def _is_ours(client: Client, user: dict[str, Any]) -> bool:
    return bool(user.get("login") == client.login if client.login else user.get("type") == "Bot")


def post_check(
    client: Client,
    config: ConfigFile,
    commit: str,
    conclusion: Conclusion,
    title: str,
    summary: str,
    findings: Sequence[Finding] = (),
) -> None:
    """Post a check, or a commit status of the same name if the token is not an app's."""
    marks = [_annotation(finding) for finding in findings[:_ANNOTATIONS] if finding.path]
    report, size = {"title": shorten(title, 200), "summary": summary}, _ANNOTATIONS_AT_ONCE
    starts = range(0, len(marks) or 1, size)
    first, *rest = (report | {"annotations": marks[start : start + size]} for start in starts)
    name = check_name(config)
    check = {"name": name, "head_sha": commit, "status": "completed", "conclusion": conclusion}
    try:
        made = client.write("POST", "/check-runs", check | {"output": first})
    except RefusedError as refusal:
        if refusal.status not in (403, 404, 405):
            raise
        state = "failure" if conclusion == "failure" else "success"
        status = {"state": state, "context": name, "description": title[:140]}
        try:
            client.write("POST", f"/statuses/{commit}", status)
        except RefusedError:
            raise refusal from None
        return
    for output in rest:
        client.write("PATCH", f"/check-runs/{made['id']}", {"output": output})


def _annotation(finding: Finding) -> dict[str, Any]:
    return {
        "path": finding.path,
        "start_line": max(finding.line or 1, 1),
        "end_line": max(finding.line or 1, 1),
        "annotation_level": "failure",
        "title": f"{finding.kind} {finding.id}".strip(),
        "message": shorten(finding.message, 4000),
    }
