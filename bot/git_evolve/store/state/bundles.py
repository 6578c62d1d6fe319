"""The records that a remote lacks, as one file that another clone can take in."""

from itertools import takewhile
from pathlib import Path

from git_evolve.errors import ConfigError, GitError, OutageError
from git_evolve.store import journal
from git_evolve.store.git import refs
from git_evolve.store.git.remote import Remote
from git_evolve.store.locks import write_whole
from git_evolve.store.state import notes
from git_evolve.store.state.outgoing import what_may_leave

_STAGED = "refs/evolve-bundle/journal"


def has_unpushed(remote: Remote) -> bool:
    objects = remote.repo.objects
    added = objects.added(remote.theirs(journal.REF), objects.ref(journal.REF))
    return bool(added.keys() - {"version"})


def write_bundle(remote: Remote, path: Path) -> None:
    """It leaves out what the remote was last seen to have."""
    repo = remote.repo
    wanted = {journal.REF: repo.objects.ref(journal.REF)}
    tip = str(what_may_leave(remote, wanted, is_offline=True).moves[journal.REF])
    # Git bundles only what a ref leads to, and under the name of that ref.
    refs.swap(repo, _STAGED, tip, repo.objects.ref(_STAGED))
    own = filter(repo.objects.ref, (_STAGED, notes.REF))
    known = "".join(f"^{commit}\n" for commit in remote.last_seen()).encode()
    repo.git("bundle", "create", "--quiet", str(path), *own, "--stdin", stdin=known)
    refs.delete(repo, _STAGED, tip)
    header, gap, pack = path.read_bytes().partition(b"\n\n")
    write_whole(path, header.replace(_STAGED.encode(), journal.REF.encode()) + gap + pack)


def read_bundle(remote: Remote, path: Path) -> tuple[str, str | None]:
    """Store its objects, and move no ref. Returns the tips of its journal and its notes."""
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
