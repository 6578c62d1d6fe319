"""The description of the bot's own pull request."""

from collections.abc import Sequence

from git_evolve.github.markdown import document, table, text
from git_evolve.github.reports import Entry, _bullets, _change, _tokens
from git_evolve.records import counted
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.views.log import candidate_entry, describe_effect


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
