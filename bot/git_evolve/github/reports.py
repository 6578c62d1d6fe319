"""The comment on a reviewed pull request, and the description of the bot's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from git_evolve.github.markdown import document, table, text
from git_evolve.records import Finding, counted
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.views.log import candidate_entry, describe_effect, interval

Entry = Mapping[str, Any]
_LISTED = 30
_FORK = (
    "A pull request from a fork gets no secrets, so this one was only checked for leaked answers "
    "and cheating. To measure it, push its commits to a branch of this repository."
)


def review_comment(entry: Entry) -> str:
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


def failure(error: Exception) -> str:
    """The cause may quote a runner's log, which stays in the job's own."""
    return document(["### git-evolve: not measured", text(str(error).partition("\n")[0])])


def fork_summary(findings: Sequence[Finding]) -> str:
    heading = f"### git-evolve: {'screened' if findings else 'not measured'}"
    return document([heading, _FORK, _findings(findings) or "The checks found nothing."])


def run_description(state: RunState, kept: Sequence[Candidate]) -> str:
    """`kept` are the candidates that the pull request would bring."""
    entries = {c: candidate_entry(state, c) for c in state.candidates}
    merged = (candidate for candidate in state.line(state.incumbent) if candidate not in kept)
    since = max((candidate.number for candidate in merged), default=0)
    refused = ("rejected", "screened", "inconclusive", "invalid")
    tried = [e for c, e in entries.items() if c.number > since and e["verdict"] in refused]
    name = state.flags
    flags = dict.fromkeys(flag for c in kept for flag in entries[c].get("flags", ()))
    caveat = (
        "Edits that were tested together show the same score and tokens, which are for all of them "
        "at once. An edit's own effect is estimated from runs with it and without it. "
        "The figures come from the tasks that the run used; "
        f"`git evolve test{name}` scores unseen tasks."
    )
    return document(
        [
            f"### git-evolve: {counted(len(kept), 'kept change') if kept else 'nothing to merge'}",
            table(
                ["Hypothesis", "Score (90% interval)", "Own effect", "Tokens", "Patterns repaired"],
                (_kept_row(state, candidate, entries[candidate]) for candidate in kept),
            ),
            caveat if kept else "",
            _bullets("Look at this", list(flags)),
            _bullets(
                f"Held until `git evolve approve{name} N`",
                [f"{c.number}: {'; '.join(entries[c]['sensitive'])}" for c in state.held],
            ),
            f"**Spent** by the run `{state.name}` in all: {text(state.spent)}."
            + (f" It stopped: {text(state.stopped)}." if state.stopped else ""),
            "#### Tried and turned down" if tried else "",
            table(
                ["Hypothesis", "Verdict", "Why"],
                ([_hypotheses(e, 240), e["verdict"], text(e["reason"], 240)] for e in tried[::-1]),
            ),
        ]
    )


def _kept_row(state: RunState, candidate: Candidate, entry: Entry) -> list[str]:
    first = state.versions(candidate)[0].number
    repaired = [
        pattern.label + ("" if pattern.status == "retired" else " (in part)")
        for pattern in state.registry.patterns.values()
        if any(seen.candidate == first and seen.cleared for seen in pattern.observations)
    ]
    remarks = [
        f"{key.replace('_', ' ')} {entry[key]}"
        for key in ("approved_by", "reverted")
        if key in entry
    ]
    remarks += ["held"] if entry["verdict"] == "held" else []
    return [
        _hypotheses(entry, 600) + "".join(f" ({text(remark)})" for remark in remarks),
        _change(entry) if entry["score"] else text(entry["reason"]),
        describe_effect(entry["effect"]) if "effect" in entry else "",
        _tokens(entry),
        text("; ".join(repaired)),
    ]


def _hypotheses(entry: Entry, limit: int) -> str:
    given = entry["hypothesis"]
    return text(given if isinstance(given, str) else " ".join(given), limit)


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
