"""Markdown for comments and descriptions, with text from tasks and models escaped."""

import re
from collections.abc import Iterable, Sequence

from git_evolve.config.location import ConfigFile
from git_evolve.records import Finding, join_first, shorten
from git_evolve.views.log import (
    Entry,
    cost_rows,
    describe_spent,
    fixed_and_broken,
    score_change,
)

_JOINER = "\u2060"
"""Invisible. It breaks up `@name`, `#12` and URLs, which GitHub links even if escaped."""
_AUTOLINK = re.compile(r"(?<=[@#])|(?<=\bGH)(?=-)|(?<=:)(?=//|\w+:)|(?<=www)(?=\.)", re.IGNORECASE)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_LISTED = 30


def text(value: object, limit: int = 600) -> str:
    """Escape a value to one line, with no markup, mention, reference or link."""
    line = shorten(" ".join(re.sub(r"[\x00-\x1f\x7f]", " ", str(value)).split()), limit)
    line = re.sub(r"[\\`*_\[\]|~$]|^[-+#=]", r"\\\g<0>", _AUTOLINK.sub(_JOINER, line))
    return re.sub("[&<>]", lambda found: _ENTITIES[found[0]], line)


def code(command: str) -> str:
    """Make a code span that no path within it can end."""
    longest = max(map(len, re.findall("`+", command)), default=0)
    fence, space = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{space}{' '.join(command.splitlines())}{space}{fence}"


def with_commands(sentence: str) -> str:
    """Escape a sentence of the bot's own, and keep the commands that it has in backticks."""
    spans = r"`([^`]*)`|[^`\s](?:[^`]*[^`\s])?"
    return re.sub(spans, lambda found: code(found[1]) if found[1] else text(found[0]), sentence)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], most: int = 40) -> str:
    """Make a table of cells that are Markdown already, or nothing if there are no rows."""
    if not (body := list(rows)):
        return ""
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body[:most])]
    more = f"\n\nAnd {len(body) - most:,} more, in `git evolve log`." if len(body) > most else ""
    return "\n".join(lines) + more


def document(parts: Iterable[str], limit: int = 60_000) -> str:
    """Join paragraphs, and cut at a line's end. GitHub takes 65,535, and may count bytes."""
    whole = "\n\n".join(filter(None, parts)).encode(errors="replace")
    if len(whole) <= limit:
        return f"{whole.decode()}\n"
    kept = whole[:limit].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThis is cut short; `git evolve log` has the rest.\n"


def review_comment(entry: Entry, config: ConfigFile) -> str:
    more, commit, reason = entry.get("more_rollouts"), entry["commit"][:7], entry["reason"]
    return document(
        [
            heading(config, entry["verdict"]),
            f"{text(reason[:1].upper() + reason[1:], 2000)}.",
            figures(entry),
            *task_lists(entry["changed_tasks"], entry["fixed"], entry["broken"]),
            findings_table([Finding(**finding) for finding in entry["findings"]]),
            bullets("Look at this", entry.get("flags", ())),
            bullets("Sensitive", entry.get("sensitive", ())),
            _names("Outside the harness, and measured with it", entry.get("included", ())),
            _names("Outside the harness, and not measured", entry.get("not_measured", ())),
            f"About {more:,} more rollouts could settle it." if more else "",
            f"{commit} against {entry['reviewed_against'][:7]}: {describe_spent(entry['cost'])}.",
            how_to_look(commit + config.flag) if entry["changed_tasks"] else "",
        ]
    )


def failure(config: ConfigFile, title: str, error: Exception) -> str:
    """Report an error by its first line. The rest may quote a runner's log."""
    return document([heading(config, title), text(str(error).partition("\n")[0], 1500)])


def check_name(config: ConfigFile) -> str:
    return "git-evolve" if config.is_root else f"git-evolve ({config.label})"


def heading(config: ConfigFile, title: str) -> str:
    return f"### {text(check_name(config))}: {title}"


def figures(entry: Entry) -> str:
    """The score, each cost of a rollout, and the runner's metrics, side by side."""
    if not (score := entry["score"]):
        return ""
    rows = [["Score", f"{score['base']:.3f} → {score['candidate']:.3f}", score_change(score)]]
    for name, means, change in cost_rows(entry):
        title = name if name in entry.get("metrics", ()) else name.capitalize()
        rows.append([text(title, 80), means.replace("$", "\\$"), change])
    return table(["", "Base → this", "Change (90% interval)"], rows, most=200)


def task_lists(changed: Sequence[Entry], fixed: Sequence[str], broken: Sequence[str]) -> list[str]:
    """List the fixed and broken tasks. The plain lists serve if the journal names no trials."""
    if changed:
        fixed, broken = fixed_and_broken(changed)
    return [_names("Fixed", fixed), _names("Broken", broken)]


def how_to_look(what: str) -> str:
    show = code(f"git evolve show {what} --task ID")
    return f"After `git evolve sync`, {show} prints what both sides did on a task."


def bullets(title: str, items: Sequence[str]) -> str:
    lines = (f"- {text(item)}" for item in items[:_LISTED])
    return "\n".join([f"**{title}:**", *lines]) if items else ""


def _names(title: str, names: Sequence[str]) -> str:
    return (
        f"**{title}:** {join_first([text(name, 80) for name in names], _LISTED)}" if names else ""
    )


def findings_table(findings: Sequence[Finding]) -> str:
    rows = (
        [f.kind, text(":".join(str(p) for p in (f.path, f.line) if p)), text(f.message), f.id]
        for f in findings
    )
    return table(["Finding", "Where", "What", "Id, for `git evolve waive`"], rows)
