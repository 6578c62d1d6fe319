"""The description of the bot's own pull request: what the merge adds, and then the details."""

from collections.abc import Iterator, Sequence
from typing import Any

from git_evolve.github import markdown
from git_evolve.github.markdown import code, document, table, text
from git_evolve.records import Comparison, counted
from git_evolve.store.journal.task_changes import changed_tasks
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState
from git_evolve.views.front import Member, front_note, front_table
from git_evolve.views.headline import describe_headline
from git_evolve.views.log import Entry, candidate_entry, describe_effect, score_change

_Steps = dict[Comparison, list[Candidate]]
"""The candidates that each comparison judged together, oldest first."""
_REFUSED = ("rejected", "screened", "inconclusive", "invalid")
_ANSWERING = (
    "To turn down one edit, revert or drop its commit on this branch. To turn down all, close this "
    "pull request. Either way the proposer is told, and they are not offered again."
)


def run_description(
    log: RunLog, kept: Sequence[Candidate], merge: Entry, front: Sequence[Member]
) -> str:
    """Describe a pull request that would bring the candidates `kept`, with its headline `merge`."""
    state = log.state
    title = counted(len(kept), "kept change") if kept else "nothing to merge"
    waiting = [f"{c.number}: {'; '.join(c.verdict.sensitive)}" for c in state.held if c.verdict]
    tried = table(["Hypothesis", "Verdict", "Why"], _tried_rows(state, kept))
    return document(
        [
            markdown.heading(state.config_file, title),
            *(_headline(merge) if kept else ()),
            *(_evidence(log, kept) if kept else ()),
            *(_front(state, front) if front else ()),
            markdown.bullets(f"Held until {code(f'git evolve approve N{state.flags}')}", waiting),
            f"**Spent** by the run `{state.name}` in all: {text(state.spent)}."
            + (f" It stopped: {text(state.stopped)}." if state.stopped else ""),
            "#### Tried and turned down" if tried else "",
            tried,
        ]
    )


def _headline(merge: Entry) -> list[str]:
    first, *rest = map(markdown.with_commands, describe_headline(merge))
    return [f"**{first}**", *rest, markdown.figures(merge)]


def _front(state: RunState, front: Sequence[Member]) -> list[str]:
    header, *rows = front_table(front)
    note = markdown.with_commands(front_note(state))
    return [
        "#### The front: harnesses that no other beats on both score and cost",
        table(header, rows),
        note,
    ]


def _evidence(log: RunLog, kept: Sequence[Candidate]) -> list[str]:
    state, steps = log.state, _Steps()
    for candidate in kept:
        if candidate.comparison:
            steps.setdefault(candidate.comparison, []).append(candidate)
    flags = dict.fromkeys(flag for c in kept if c.verdict for flag in c.verdict.flags)
    rows = (row for candidate in kept for row in _edit_rows(state, candidate))
    header = ["Edit", "Own effect (90% interval)", "Patterns repaired", "Candidate", "Commit"]
    return [
        markdown.bullets("Look at this", list(flags)),
        table(header, rows),
        *_tasks(log, steps),
        "The edits' own effects and the lists of tasks come from the search, so they need not add "
        "up to what the merge changes. " + markdown.how_to_look(f"CANDIDATE{state.flags}"),
        _ANSWERING,
    ]


def _edit_rows(state: RunState, candidate: Candidate) -> Iterator[list[str]]:
    entry, first = candidate_entry(state, candidate), state.versions(candidate)[0].number
    repaired = [
        pattern.label + ("" if pattern.status == "retired" else " (in part)")
        for pattern in state.registry.patterns.values()
        if any(seen.candidate == first and seen.cleared for seen in pattern.observations)
    ]
    remarks = [f"approved by {entry['approved_by']}"] if "approved_by" in entry else []
    remarks += ["held"] if entry["verdict"] == "held" else []
    for edit in candidate.standing_edits:
        yield [
            text(edit.hypothesis) + "".join(f" ({text(remark)})" for remark in remarks),
            _effect(state, candidate, entry),
            text("; ".join(repaired)),
            str(candidate.number),
            edit.commit[:7],
        ]


def _effect(state: RunState, candidate: Candidate, entry: Entry) -> str:
    if not entry["score"]:
        return text(entry["reason"])
    if "effect" in entry:
        effect = describe_effect(entry["effect"])
    elif sum(other.comparison == candidate.comparison for other in state.candidates) == 1:
        effect = score_change(entry["score"])
    else:
        return "measured only with the others"
    return effect + (f", for {len(candidate.edits)} edits together" * (len(candidate.edits) > 1))


def _tasks(log: RunLog, steps: _Steps) -> list[str]:
    """List the tasks that changed, from before the first comparison to after the last."""
    net: dict[tuple[str, str], dict[str, Any]] = {}
    for step in steps:
        for task in changed_tasks(log.results, step):
            entry = net.setdefault((task.split, task.id), task.as_json())
            entry["candidate"] = round(task.candidate, 4)
    changed = sorted(net.values(), key=lambda task: -abs(task["candidate"] - task["base"]))
    fixed = dict.fromkeys(task for step in steps for task in step.fixed)
    broken = dict.fromkeys(task for step in steps for task in step.broken)
    return markdown.task_lists(changed, [*fixed], [*broken])


def _tried_rows(state: RunState, kept: Sequence[Candidate]) -> Iterator[list[str]]:
    """The candidates turned down since the last one that was merged, newest first."""
    undoing = {c.reverted.undo for c in state.withdrawn if c.reverted}
    line = (c for c in state.line(state.incumbent) if not c.reverted and c.number not in undoing)
    since = max((candidate.number for candidate in line if candidate not in kept), default=0)
    for candidate in (c for c in reversed(state.candidates) if c.number > since):
        if undone := candidate.reverted:
            edits, verdict = candidate.reverted_edits, "reverted"
            why = f"by {undone.by}. {undone.reason}"
        elif (verdict := str(candidate.stage.verdict)) in _REFUSED and candidate.verdict:
            edits, why = candidate.edits, candidate.verdict.explanation
        else:
            continue
        yield [text(" ".join(edit.hypothesis for edit in edits), 240), verdict, text(why, 240)]
