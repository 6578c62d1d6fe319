"""Traces, under one ref for each measurement key. A ref has no history, so git can free them."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from git_evolve.records import Trial
from git_evolve.store.git import refs
from git_evolve.store.git.refs import TRACES
from git_evolve.store.git.repository import Repository

_SINCE = "Traces since "
"""Starts a commit message that dates its oldest trace, so that expiry can skip most refs."""


def read(repo: Repository, key: str, trial: Trial) -> dict[str, Any]:
    """Returns a trial's trace and output, or nothing if they expired or were never fetched."""
    content = repo.objects.read(repo.objects.ref(f"{TRACES}/{key}"), _path(trial))
    return json.loads(content) if content else {}


def save(repo: Repository, key: str, details: Iterable[tuple[Trial, Mapping[str, Any]]]) -> None:
    objects, oldest, texts = repo.objects, int(time.time()), {}
    for trial, content in details:
        texts[_path(trial)] = json.dumps(content).encode()
        oldest = min(oldest, trial.at)

    def build(tip: str | None) -> str:
        tree = objects.edit_tree(tip, {p: objects.add_blob(text) for p, text in texts.items()})
        return _commit(repo, tree, min(oldest, _oldest_time(repo, tip)) if tip else oldest)

    refs.update(repo, f"{TRACES}/{key}", build)


def merge(repo: Repository, ref: str, theirs: str) -> None:
    """Merges another clone's traces into ours."""
    objects, ours = repo.objects, repo.objects.ref(ref)
    if ours and objects.added(theirs, ours):
        tree = objects.edit_tree(theirs, objects.files(ours))
        theirs = _commit(repo, tree, min(_oldest_time(repo, ours), _oldest_time(repo, theirs)))
    refs.swap(repo, ref, theirs, ours)


def expire(
    repo: Repository,
    before: float,
    trials: Callable[[str], Iterable[Trial]],
    wanted: Callable[[str], bool],
) -> int:
    """Deletes traces older than `before` under the `wanted` keys, and returns how many."""
    objects, dropped = repo.objects, 0
    for ref in objects.refs_under(TRACES):
        key = ref.rpartition("/")[2]
        if not wanted(key) or (tip := objects.ref(ref)) is None or _oldest_time(repo, tip) > before:
            continue
        times = {_path(trial): trial.at for trial in trials(key)}
        # One that the journal does not know yet was saved with the commit.
        ages = {path: times.get(path, objects.time_of(tip)) for path in objects.files(tip)}
        old = [path for path, at in ages.items() if at <= before]
        if kept := [at for at in ages.values() if at > before]:
            tree = objects.edit_tree(tip, dict.fromkeys(old))
            done = refs.swap(repo, ref, _commit(repo, tree, min(kept)), tip)
            # With core.logAllRefUpdates=always, a reflog would keep the old commits alive.
            (repo.local.parent / "logs" / ref).unlink(missing_ok=True)
        else:
            done = refs.delete(repo, ref, tip)
        dropped += len(old) * done
    return dropped


def _commit(repo: Repository, tree: str, oldest: int) -> str:
    return repo.objects.add_commit(tree, [], f"{_SINCE}{oldest}")


def _oldest_time(repo: Repository, commit: str) -> int:
    stamp = repo.objects.message_of(commit).removeprefix(_SINCE).strip()
    return int(stamp) if stamp.isdecimal() else 0


def _path(trial: Trial) -> str:
    return f"{trial.task[:2]}/{trial.task[2:]}-{trial.number}.json"
