"""The comment on a reviewed pull request, and the description of the bot's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from git_evolve.config.location import ConfigFile
from git_evolve.github.markdown import document, table, text
from git_evolve.records import Finding, counted
from git_evolve.views.log import interval

Entry = Mapping[str, Any]
_LISTED = 30


def review_comment(entry: Entry, config: ConfigFile) -> str:
    score, cost = entry["score"], entry["cost"]
    rows = []
    if score:
        rows.append(["Score", f"{score['base']:.3f} → {score['candidate']:.3f}", _change(entry)])
    if cost["tokens"] is not None:
        rows.append(["Tokens", "", _tokens(entry)])
    more = entry.get("more_rollouts")
    dollars = "" if cost["usd"] is None else f", ${cost['usd']:,.2f}"
    return document(
        [
            f"### git-evolve: {entry['verdict']}",
            _sentence(entry["reason"]),
            table(["", "Base → this", "Change (90% interval)"], rows),
            _names("Fixed", entry["fixed"]),
            _names("Broken", entry["broken"]),
            _findings([Finding(**finding) for finding in entry["findings"]]),
            _bullets("Look at this", entry.get("flags", ())),
            _bullets("Sensitive", entry.get("sensitive", ())),
            _names("Outside the harness, and not measured", entry.get("not_measured", ())),
            f"About {more:,} more rollouts could settle it." if more else "",
            f"{entry['commit'][:7]} against {entry['reviewed_against'][:7]}: "
            f"{counted(cost['rollouts'], 'rollout')}{dollars}.",
        ]
    )


def failure(heading: str, error: Exception) -> str:
    """The cause may quote a runner's log, which stays in the job's own."""
    return document([f"### git-evolve: {heading}", text(str(error).partition("\n")[0], 1500)])


def unmeasured(heading: str, sentences: Sequence[str], findings: Sequence[Finding]) -> str:
    return document([f"### git-evolve: {heading}", *map(text, sentences), _findings(findings)])


def bundle_advice(artifact: str, file: str) -> str:
    return (
        "What this job paid for could not be pushed, so it is left in an artifact. Before the next "
        f"job, run `gh run download --name {artifact}` and `git evolve sync --bundle {file}` "
        "in a clone."
    )


def _change(entry: Entry) -> str:
    score = entry["score"]
    return f"{(score['candidate'] - score['base']) * 100:+.1f} ({interval(score)})"


def _tokens(entry: Entry) -> str:
    if (change := entry["cost"]["tokens"]) is None:
        return ""
    bounds = entry.get("token_interval")
    return f"{change:+z.0%}" + (
        f" ({bounds['low']:+z.0%} to {bounds['high']:+z.0%})" if bounds else ""
    )


def _sentence(reason: str) -> str:
    return f"{text(reason[:1].upper() + reason[1:], 2000)}."


def _names(title: str, names: Sequence[str]) -> str:
    more = f", and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    listed = ", ".join(text(name, 80) for name in names[:_LISTED])
    return f"**{title}:** {listed}{more}" if names else ""


def _bullets(title: str, items: Sequence[str]) -> str:
    lines = (f"- {text(item)}" for item in items[:_LISTED])
    return "\n".join([f"**{title}:**", *lines]) if items else ""


def _findings(findings: Sequence[Finding]) -> str:
    rows = (
        [f.kind, text(":".join(str(p) for p in (f.path, f.line) if p)), text(f.message), f.id]
        for f in findings
    )
    return table(["Finding", "Where", "What", "Id, for `git evolve waive`"], rows)
