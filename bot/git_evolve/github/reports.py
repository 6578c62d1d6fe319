"""The comment on a reviewed pull request, and the parts that the bot's own description shares."""

from collections.abc import Mapping, Sequence
from typing import Any

from git_evolve.config.location import ConfigFile
from git_evolve.github.markdown import code, document, table, text
from git_evolve.github.verdicts import check_name
from git_evolve.records import Finding
from git_evolve.views.costs import cost_rows, describe_spent
from git_evolve.views.log import interval

Entry = Mapping[str, Any]
_LISTED = 30


def review_comment(entry: Entry, config: ConfigFile) -> str:
    more, commit = entry.get("more_rollouts"), entry["commit"][:7]
    return document(
        [
            heading(config, entry["verdict"]),
            _sentence(entry["reason"]),
            figures(entry),
            *task_lists(entry["changed_tasks"], entry["fixed"], entry["broken"]),
            _findings([Finding(**finding) for finding in entry["findings"]]),
            bullets("Look at this", entry.get("flags", ())),
            bullets("Sensitive", entry.get("sensitive", ())),
            _names("Outside the harness, and not measured", entry.get("not_measured", ())),
            f"About {more:,} more rollouts could settle it." if more else "",
            f"{commit} against {entry['reviewed_against'][:7]}: {describe_spent(entry['cost'])}.",
            how_to_look(commit + config.flag) if entry["changed_tasks"] else "",
        ]
    )


def failure(config: ConfigFile, title: str, error: Exception) -> str:
    """The cause may quote a runner's log, which stays in the job's own."""
    return document([heading(config, title), text(str(error).partition("\n")[0], 1500)])


def unmeasured(
    config: ConfigFile, title: str, sentences: Sequence[str], findings: Sequence[Finding]
) -> str:
    return document([heading(config, title), *map(text, sentences), _findings(findings)])


def bundle_advice(artifact: str, file: str) -> str:
    return (
        "What this job paid for could not be pushed, so it is left in an artifact. Before the next "
        f"job, run `gh run download --name {artifact}` and `git evolve sync --bundle {file}` "
        "in a clone."
    )


def heading(config: ConfigFile, title: str) -> str:
    return f"### {text(check_name(config))}: {title}"


def figures(entry: Entry) -> str:
    """The score, each cost of a rollout, and the runner's metrics, side by side."""
    if not (score := entry["score"]):
        return ""
    rows = [["Score", f"{score['base']:.3f} → {score['candidate']:.3f}", score_change(entry)]]
    for name, means, change in cost_rows(entry):
        title = name if name in entry.get("metrics", ()) else name.capitalize()
        rows.append([text(title, 80), means.replace("$", "\\$"), change])
    return table(["", "Base → this", "Change (90% interval)"], rows)


def score_change(entry: Entry) -> str:
    score = entry["score"]
    return f"{(score['candidate'] - score['base']) * 100:+.1f} ({interval(score)})"


def task_lists(changed: Sequence[Entry], fixed: Sequence[str], broken: Sequence[str]) -> list[str]:
    """The plain lists stand in where the journal does not name a comparison's trials."""
    if changed:
        named = [(t, t["id"] + (" (dev)" if t["split"] == "dev" else "")) for t in changed]
        fixed = [name for task, name in named if task["candidate"] > task["base"]]
        broken = [name for task, name in named if task["candidate"] < task["base"]]
    return [_names("Fixed", fixed), _names("Broken", broken)]


def how_to_look(what: str) -> str:
    show = code(f"git evolve show {what} --task ID")
    return f"After `git evolve sync`, {show} prints what both sides did on a task."


def bullets(title: str, items: Sequence[str]) -> str:
    lines = (f"- {text(item)}" for item in items[:_LISTED])
    return "\n".join([f"**{title}:**", *lines]) if items else ""


def _sentence(reason: str) -> str:
    return f"{text(reason[:1].upper() + reason[1:], 2000)}."


def _names(title: str, names: Sequence[str]) -> str:
    more = f", and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    listed = ", ".join(text(name, 80) for name in names[:_LISTED])
    return f"**{title}:** {listed}{more}" if names else ""


def _findings(findings: Sequence[Finding]) -> str:
    rows = (
        [f.kind, text(":".join(str(p) for p in (f.path, f.line) if p)), text(f.message), f.id]
        for f in findings
    )
    return table(["Finding", "Where", "What", "Id, for `git evolve waive`"], rows)
