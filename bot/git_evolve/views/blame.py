"""Beside each line of a file: why the bot wrote it, and what that was measured to gain and cost."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import Any

from git_evolve.project.merged_commits import parent_of
from git_evolve.records import Edit, clipped
from git_evolve.store.git import authorship
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.history import last_audit, versions_of
from git_evolve.store.state.run_log import read_logs
from git_evolve.store.state.run_state import RunState
from git_evolve.views import log
from git_evolve.views.reports import describe_audit

Entry = dict[str, Any]
_KEYS = ("run", "candidate", "commit", "verdict", "reason", "hypothesis", "component", "score")
_HYPOTHESIS_COLUMNS = 30
_MAY_BE_MERGED = ("accepted", "held", "pending")


def blame(repo: Repository, revision: str | None, path: str) -> list[Entry]:
    """An entry for each line. Its `edit` is None unless a run or a review knows the line.

    Its `removals` are the edits that only took lines out, at about this place.
    """
    if revision or not (repo.root / path).exists():  # as in a sparse checkout
        revision = repo.resolve(revision or "HEAD")
    lines = authorship.blame(repo, revision, path)
    known, versions = _known_commits(repo, {line.path for line in lines})
    tracer = authorship.Tracer(repo, known, versions)

    @cache
    def edit_of(origin: str | None, commit: str) -> Entry | None:
        if origin:
            return known[origin]()
        if commit == authorship.UNCOMMITTED or not (said := _from_trailers(repo, commit)):
            return None
        message = repo.objects.message_of(commit)
        here = filter(repo.objects.exists, known)  # another clone may have held some back
        picked = (c for c in here if message.startswith(repo.objects.message_of(c)))
        return known[source]() if (source := next(picked, None)) else said

    removals, committed = defaultdict[int, list[Entry]](list), revision or repo.resolve("HEAD")
    for commit, describe in known.items():
        place = _place_of_removal(repo, commit, committed, path)
        if place and (edit := describe())["verdict"] in _MAY_BE_MERGED:
            removals[min(place, len(lines))].append(edit)
    return [
        {
            "line": number,
            "text": line.text,
            "commit": None if line.commit == authorship.UNCOMMITTED else line.commit,
            "edit": edit_of(tracer.origin(line), line.commit),
            "removals": removals[number],
        }
        for number, line in enumerate(lines, 1)
    ]


def _place_of_removal(repo: Repository, commit: str, revision: str, path: str) -> int | None:
    """The line at which `revision` lacks what `commit` took out, if that added none to the file."""
    objects = repo.objects
    if not objects.exists(commit):
        return None
    parent = parent_of(objects, commit)
    before, after = (Counter((objects.read(c, path) or b"").split(b"\n")) for c in (parent, commit))
    if not after < before:
        return None
    only_here = objects.edit_tree(commit, {path: objects.entry(parent, path)})
    if not (restored := objects.carry(commit, only_here, revision)):
        return None
    now, then = ((objects.read(c, path) or b"").split(b"\n") for c in (revision, restored))
    differing = (n for n, (a, b) in enumerate(zip_longest(now, then), 1) if a != b)
    return next(differing, None)


def _known_commits(
    repo: Repository, paths: set[str]
) -> tuple[dict[str, Callable[[], Entry]], dict[str, list[str]]]:
    """How to describe each judged commit of these paths, and by path the tips that may be merged.

    Later ones take precedence: a run's over a review's, and what was kept over what was not.
    """
    known: dict[str, Callable[[], Entry]] = {}
    tips: dict[str, list[str]] = {path: [] for path in paths}

    def touched(edits: Sequence[Edit]) -> set[str]:
        return paths.intersection(path for edit in edits for path in edit.files)

    for state in sorted(read_logs(repo, "reviews", of_any_config=True), key=lambda s: s.updated_at):
        if not (review := state.review) or not review.verdict.comparison:
            continue
        if touched(review.edits) and (ends := versions_of(repo, review)):
            commits = repo.git("rev-list", "..".join(ends)).split()
            known |= dict.fromkeys(commits, partial(_edit, log.reviewed_entry(state)))
            for path in touched(review.edits):
                tips[path].append(ends[1])
    runs = read_logs(repo, "runs", of_any_config=True, with_discarded=True)
    made = [(state, c) for state in runs for c in state.candidates]
    stacks = Counter(candidate.comparison for _, candidate in made if candidate.is_kept)
    for state, c in sorted(made, key=lambda each: (each[1].is_kept, each[1].judged_at)):
        if c.commit and touched(c.edits):
            stack = stacks[c.comparison] if c.is_kept and c.comparison != c.own_comparison else 1
            known |= {e.commit: partial(_of_candidate, state, c, stack, e.commit) for e in c.edits}
            # A person who writes the line of a candidate that was turned down did not merge it.
            if c.is_pending or c.stage in (Stage.ACCEPTED, Stage.HELD):
                for path in touched(c.edits):
                    tips[path].append(c.commit)
    return known, tips


def _of_candidate(state: RunState, candidate: Candidate, stack: int, commit: str) -> Entry:
    entry, own = log.candidate_entry(state, candidate), candidate.own_comparison
    edits = [edit for edit in candidate.edits if edit.commit == commit]
    audit = last_audit(state, candidate, edits[0])
    return _edit(entry) | {
        "hypothesis": [edit.hypothesis for edit in edits],
        "component": [edit.component for edit in edits],
        "stack": stack,
        "own_tokens": own and own.tokens,
        "audit": audit and log.candidate_entry(state, audit),
    }


def _edit(entry: Entry) -> Entry:
    tokens = entry.get("cost", {}).get("tokens")
    edit = {key: entry.get(key) for key in _KEYS}
    edit |= {key: log.as_list(entry[key]) for key in ("hypothesis", "component")}
    edit |= {"effect": entry.get("effect"), "tokens": tokens, "own_tokens": tokens}
    return edit | {"stack": 1, "audit": None}


def _from_trailers(repo: Repository, commit: str) -> Entry | None:
    """Describe one of the bot's commits by its message, for a clone without the journal."""
    message = repo.objects.message_of(commit)
    last = message.strip().rpartition("\n\n")[2].replace("\n  ", " ")
    said = {k: re.findall(rf"(?m)^{k.title()}: (.+)", last) for k in ("hypothesis", "component")}
    named = re.search(r"(?m)^Evolve-Candidate: (.+)/(\d+)$", last)
    if not named or message.count("Evolve-Candidate:") > 1:  # a squash quotes many commits
        return None
    return _edit(said | {"run": named[1], "candidate": int(named[2]), "commit": commit})


def describe_blame(lines: Sequence[Entry]) -> str:
    cells = [_cells(line) for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = (
        " ".join(
            cell.rjust(width) if index in (1, 2, 4) else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(own, widths, strict=True))
            if width
        )
        + f" | {line['text']}".rstrip()
        for own, line in zip(cells, lines, strict=True)
    )
    edits = {(e["commit"], *e["hypothesis"]): e for line in lines if (e := line["edit"])}
    removals = (
        f"{_explain(edit)}\n    It only removed lines, at line {line['line']}."
        for line in lines
        for edit in line["removals"]
    )
    return "\n\n".join(["\n".join(rows), *map(_explain, edits.values()), *removals])


def _cells(line: Entry) -> list[str]:
    if (edit := line["edit"]) is None:
        return [(line["commit"] or "-")[:7], "", "", "", str(line["line"])]
    score, tokens = edit["score"], edit["own_tokens"]
    gain, shared = score and score["candidate"] - score["base"], "~" * (edit["stack"] > 1)
    if shared and edit["effect"]:
        gain, shared = edit["effect"]["score"], ""
    return [
        log.name_of(edit),
        f"{shared}{gain * 100:+.1f} pts" if score else "",
        "" if tokens is None else f"{tokens:+z.0%} tok",
        clipped(" ".join(edit["hypothesis"]), _HYPOTHESIS_COLUMNS),
        str(line["line"]),
    ]


def _explain(edit: Entry) -> str:
    lines = log.describe_edits(edit)
    lines.append(edit["reason"] or "This clone lacks its figures; `git evolve sync` fetches them.")
    if edit["score"]:
        mark = "" if edit["effect"] else " (~)"
        whose = f", shared{mark} by the {edit['stack']} edits" if edit["stack"] > 1 else ""
        lines.append(f"90% interval{whose}: {log.interval(edit['score'])}")
    if edit["effect"]:
        lines.append(f"Its own effect: {log.describe_effect(edit['effect'])}")
    elif edit["stack"] > 1 and edit["own_tokens"] is not None:
        lines.append(f"Alone, in a few trials, it changed tokens by {edit['own_tokens']:+z.0%}.")
    if edit["audit"]:
        lines += f"Last audit: {describe_audit(edit['audit'])}".split("\n")
    heading = f"{log.name_of(edit)} {edit['verdict'] or 'at'} {edit['commit'][:7]}"
    wrap = partial(textwrap.fill, width=80, initial_indent=" " * 4, subsequent_indent=" " * 6)
    return "\n".join([heading, *map(wrap, lines)])
