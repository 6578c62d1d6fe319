"""Chooses what a push or a bundle may carry: the bot's work, and no unpushed commit of the user.

A commit cannot be sent without its ancestors. So a commit of the user's that the remote lacks is
held back, and so is every commit that is built on it. The journal has such commits as parents, to
keep them from `git gc`. It is then sent as a new commit with the same files and the other parents.

The local journal is never rewritten, so once the user has pushed their commits, the rest follows.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from git_evolve.errors import ConfigError, GitError, OutageError
from git_evolve.store import journal
from git_evolve.store.git import refs
from git_evolve.store.git.objects import BOT_EMAIL
from git_evolve.store.git.remote import Remote
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment
from git_evolve.store.locks import write_whole
from git_evolve.store.state import notes
from git_evolve.store.state.run_log import RunLog, run_names

_MOST_PARENTS = 32

Moves = dict[str, str | None]
"""By ref, the commit that the remote is to have there. None deletes the ref."""
_PENDING = "owed"
_BUNDLED = "refs/evolve-bundle/journal"


@dataclass(frozen=True)
class Outgoing:
    """What a push or a bundle may carry, and what stays in this clone."""

    moves: Moves
    held_back: list[str] = field(default_factory=list)
    """The branches that are built on `private` commits."""
    private: list[str] = field(default_factory=list)
    """The user's commits that the bot has used and the remote lacks, newest first."""


def without_private_commits(
    remote: Remote, wanted: Mapping[str, str | None], *, is_offline: bool = False
) -> Outgoing:
    """Cuts the `wanted` moves down to those that send no unpushed commit of the user.

    Every push and every bundle is made from the result. With `is_offline`, the remote is taken to
    have what it was last seen with.
    """
    repo = remote.repo
    # The notes lead to no other commit, and whoever adds one to this ref means to share it.
    tips = [commit for ref, commit in wanted.items() if commit and ref != notes.REF]
    given = _users_commits(repo)
    for there in [remote.last_seen()] if is_offline else remote.known_tips():
        unsent = _Unsent(repo, tips, there, given)
        if not unsent.private:
            return Outgoing(dict(wanted))
    moves = {ref: commit for ref, commit in wanted.items() if commit not in unsent.blocked}
    if (ours := wanted.get(journal.REF)) in unsent.blocked:
        theirs = remote.theirs(journal.REF)
        theirs = None if theirs in unsent.blocked else theirs  # as when it is pushed to another URL
        moves[journal.REF] = _journal_on(repo, str(ours), theirs, unsent.sendable_parents)
    return Outgoing(moves, [ref for ref in wanted if ref not in moves], unsent.private)


class _Unsent:
    """Classifies the commits that `tips` lead to and that the remote, which has `there`, lacks."""

    def __init__(
        self, repo: Repository, tips: list[str], there: Iterable[str], given: Collection[str]
    ) -> None:
        revisions = [*tips, *(f"^{commit}" for commit in there)]
        listed = repo.describe_commits("%P <%ae", "--topo-order", stdin=revisions)
        self.private: list[str] = []
        own: dict[str, list[str]] = {}
        reached = set(tips)
        for commit, description in listed.items():  # children come before their parents
            if commit not in reached:
                continue  # only a commit of the user's leads to it
            parents, _, author = description.partition("<")
            if commit in given or not (author == BOT_EMAIL or _is_journal(repo, commit)):
                self.private.append(commit)
            else:
                own[commit] = parents.split()
                reached.update(own[commit])
        self.blocked = set(self.private)
        """The private commits, and all that are built on them."""
        self.sendable_parents: set[str] = set()
        """The parents of the bot's blocked commits that may be sent."""
        for commit in reversed(own):
            if self.blocked.intersection(own[commit]):
                self.blocked.add(commit)
                self.sendable_parents |= set(own[commit]) - self.blocked


def _is_journal(repo: Repository, commit: str) -> bool:
    """Whether it has only the journal's folders, as when a person has repaired the journal."""
    names = set(repo.objects.names(commit))
    return "version" in names and names <= set(repo.objects.names(repo.objects.ref(journal.REF)))


def _users_commits(repo: Repository) -> set[str]:
    """Returns the user's commits that runs took in. An amended one may have the bot as author."""
    logs = (RunLog(repo, name) for name in run_names(repo, of_any_config=True))
    origins = [pair for log in logs for pair in log.origins.items()]
    made = {commit for commit, origin in origins if origin == "bot"}
    return {commit for commit, _ in origins} - made


def _journal_on(repo: Repository, ours: str, theirs: str | None, parents: Collection[str]) -> str:
    """Commits the files of `ours` on the remote's journal `theirs`, with further `parents`."""
    tree, tip = repo.objects.tree_of(ours), [theirs] if theirs else []
    unsent = repo.describe_commits("", stdin=[*parents, *(f"^{commit}" for commit in tip)])
    new = sorted(unsent.keys() & parents)
    if theirs and not new and tree == repo.objects.tree_of(theirs):
        return theirs
    for start in range(0, len(new) or 1, _MOST_PARENTS):
        some = new[start : start + _MOST_PARENTS]
        tip = [repo.objects.add_commit(tree, [*tip, *some], "Records, without unpushed commits")]
    return tip[0]


def pending_refs(repo: Repository) -> set[str]:
    records = sorted(Journal(repo).read(_PENDING), key=lambda record: record["at"])
    latest = {record["ref"]: record["owed"] for record in records}
    return {ref for ref, is_pending in latest.items() if is_pending}


def record_pending(repo: Repository, now: Mapping[str, bool]) -> bool:
    """Records which branches a failed push left off the remote. False if nothing is new.

    This tells them from branches that a person has deleted there.
    """
    before, at = pending_refs(repo), time.time_ns() // 1000
    news = [
        {"at": at, "ref": ref, "owed": is_pending}
        for ref, is_pending in sorted(now.items())
        if is_pending != (ref in before)
    ]
    if news:
        Journal(repo).append(segment(_PENDING, news), "Branches that are owed to the remote")
    return bool(news)


def has_unpushed(remote: Remote) -> bool:
    objects = remote.repo.objects
    added = objects.added(remote.theirs(journal.REF), objects.ref(journal.REF))
    return bool(added.keys() - {"version"})


def write_bundle(remote: Remote, path: Path) -> None:
    """Writes the records that the remote was last seen to lack into one file."""
    repo = remote.repo
    wanted = {journal.REF: repo.objects.ref(journal.REF)}
    tip = str(without_private_commits(remote, wanted, is_offline=True).moves[journal.REF])
    # Git bundles only what a ref leads to, and under the name of that ref.
    refs.swap(repo, _BUNDLED, tip, repo.objects.ref(_BUNDLED))
    own = filter(repo.objects.ref, (_BUNDLED, notes.REF))
    known = "".join(f"^{commit}\n" for commit in remote.last_seen()).encode()
    repo.git("bundle", "create", "--quiet", str(path), *own, "--stdin", stdin=known)
    refs.delete(repo, _BUNDLED, tip)
    header, gap, pack = path.read_bytes().partition(b"\n\n")
    write_whole(path, header.replace(_BUNDLED.encode(), journal.REF.encode()) + gap + pack)


def read_bundle(remote: Remote, path: Path) -> tuple[str, str | None]:
    """Stores a bundle's objects, and moves no ref. Returns the tips of its journal and notes."""
    repo, file = remote.repo, str(path.resolve())
    try:
        listed = repo.git("bundle", "list-heads", file)
    except GitError:
        listed = ""
    tips = {ref: commit for commit, ref in map(str.split, listed.splitlines())}
    if journal.REF not in tips:
        raise ConfigError(
            f"--bundle: {path} is not a bundle of git-evolve's records. If it is the artifact's "
            "zip file, unpack it first."
        )
    if missing := [commit for commit in _prerequisites(path) if not repo.objects.exists(commit)]:
        try:
            remote.fetch(*missing)
        except OutageError:
            raise ConfigError(
                f"--bundle: {path} builds on {missing[0][:7]}, which '{remote.name}' did not send. "
                "Run this in a clone of the repository whose job left it."
            ) from None
    try:
        repo.git("bundle", "unbundle", file)
    except GitError as error:
        raise ConfigError(f"--bundle: {path} is damaged. Download it again. {error}") from None
    return tips[journal.REF], tips.get(notes.REF)


def _prerequisites(path: Path) -> list[str]:
    with path.open("rb") as file:
        header = takewhile(bytes.strip, file)
        return [line[1:].split()[0].decode() for line in header if line.startswith(b"-")]
