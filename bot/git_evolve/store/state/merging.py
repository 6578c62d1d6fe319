"""Merging another clone's journal and notes into ours.

Journals merge by union. But a run is one sequence of decisions, so where both sides have continued
one, the remote's decisions stand. Ours are set aside: their files stay, their trials and spend
count, and their candidates stay on record, but they move nothing. A bundle is the other way round:
its decisions never reached the remote, so ours stand.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from git_evolve import events
from git_evolve.store import journal
from git_evolve.store.git import refs
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment
from git_evolve.store.state import notes
from git_evolve.store.state.run_log import ASIDE, RunLog, dump_event, run_lock, set_aside_paths
from git_evolve.store.state.run_state import RunState

_OVERTAKEN = "another clone had moved the run on"
_NO_DECISION = {"configured", "stopped", *events.FACTS}

_Records = dict[str, dict[str, list[dict[str, object]]]]
"""Journal records by run, and then by the file's path."""


class OvertakenError(Exception):
    """Another clone has continued the run that this process is working on."""


@dataclass
class Merged:
    """Which runs changed when another clone's journal was merged into ours."""

    moved: set[str] = field(default_factory=set)
    """The runs that the other clone has continued."""
    overtaken: dict[str, RunState] = field(default_factory=dict)
    """The runs whose local decisions were set aside, each in its state before the merge."""
    too_late: set[str] = field(default_factory=set)
    """The runs whose decisions in a bundle were set aside."""


def merge_journal(
    repo: Repository, theirs: str | None, own: str | None = None, *, is_bundle: bool = False
) -> Merged:
    """Merges the journal at `theirs` into ours. This process is working on the run `own`.

    If `theirs` has continued that run, it raises OvertakenError and merges nothing, since only
    decisions that are already in the journal can be set aside.
    """
    objects = repo.objects
    while True:
        ours, merged = objects.ref(journal.REF), Merged()
        if theirs is None or (ours and repo.is_ancestor(theirs, ours)):
            return merged
        Journal(repo, theirs).require_readable()
        incoming = objects.added(ours, theirs)
        new, local = _by_run(repo, incoming), _by_run(repo, objects.added(theirs, ours))
        marks: dict[str, Entry] = {}
        with ExitStack() as locks:
            for name, files in new.items():
                known = set_aside_paths(Journal(repo), name)
                aside = known | set_aside_paths(Journal(repo, theirs), name)
                if name != own:
                    locks.enter_context(run_lock(repo, name))
                before, after = RunLog(repo, name).state, RunLog(repo, name, tip=theirs).state
                has_other_start = before.first_start not in ("", after.first_start)
                if _has_decisions(files, aside) or before.first_start != after.first_start:
                    if name == own:
                        raise OvertakenError
                    is_contested = has_other_start or _has_decisions(local[name], aside)
                    if is_contested and is_bundle:
                        merged.too_late.add(name)
                        marks |= _set_aside(repo, after, before, set(files) - aside)
                        continue
                    merged.moved.add(name)
                    if is_contested:
                        merged.overtaken[name] = before
                        marks |= _set_aside(repo, before, after, set(local[name]) - aside)
                    elif aside - known - files.keys():  # ours reached it late, in a bundle
                        merged.overtaken[name] = before
            tip = theirs
            if ours and not repo.is_ancestor(ours, theirs):
                tree = objects.edit_tree(ours, incoming | marks)
                tip = objects.add_commit(tree, [ours, theirs], "Merge a remote's journal")
            if refs.swap(repo, journal.REF, tip, ours):
                return merged


def _by_run(repo: Repository, files: Mapping[str, Entry]) -> _Records:
    found: _Records = defaultdict(dict)
    for path, entry in files.items():
        if path.startswith("runs/"):
            found[path.split("/")[1]][path] = journal.parse(path, repo.objects.blob(entry.id))
    return found


def _has_decisions(files: Mapping[str, list[dict[str, object]]], aside: set[str]) -> bool:
    standing = (
        record for path, records in files.items() if path not in aside for record in records
    )
    return any(record["kind"] not in _NO_DECISION for record in standing)


def _set_aside(
    repo: Repository, ours: RunState, theirs: RunState, paths: set[str]
) -> dict[str, Entry]:
    at = int(ours.updated_at * 1e6)
    files = segment(f"{ASIDE}/{ours.name}", ({"path": path} for path in sorted(paths)))
    if kept := [dump_event(at, event) for event in _candidates_only_in(ours, theirs)]:
        files |= segment(f"runs/{ours.name}", kept)
    return {path: repo.objects.add_blob(content) for path, content in files.items()}


def _candidates_only_in(ours: RunState, theirs: RunState) -> Iterator[events.SetAside]:
    known = {c.commit for run in (*theirs.discarded, theirs) for c in run.slots.values()}
    for candidate in ours.candidates:
        if (verdict := candidate.verdict) and candidate.commit and candidate.commit not in known:
            if verdict.outcome in ("accepted", "pending", "held"):
                reason = f"{verdict.reason}; but {_OVERTAKEN}"
                verdict = replace(verdict, outcome="lost", reason=reason)
            spend = ours.candidate_spend[candidate.number]
            yield events.SetAside(candidate.commit, candidate.edits, verdict, spend)


def merge_notes(repo: Repository, theirs: str | None) -> None:
    """Merges the notes at `theirs` into ours. Where both sides changed a note, ours wins."""
    objects = repo.objects
    while theirs and not ((ours := objects.ref(notes.REF)) and repo.is_ancestor(theirs, ours)):
        tip = theirs
        if ours and not repo.is_ancestor(ours, theirs):
            fork = repo.git("merge-base", ours, theirs, allowed_status=1) or None
            placed = {path.replace("/", ""): path for path in objects.files(theirs)}
            changed = objects.added(fork, ours)
            # Git files a note at any depth, so theirs may be at another path.
            older = (placed.get(path.replace("/", "")) for path in changed)
            tree = objects.edit_tree(theirs, dict.fromkeys(filter(None, older)) | changed)
            tip = objects.add_commit(tree, [ours, theirs], "Merge a remote's notes")
        refs.swap(repo, notes.REF, tip, ours)
