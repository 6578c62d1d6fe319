"""What the journal keeps of a reviewed branch: its harness before and after, and no history."""

from collections.abc import Mapping
from itertools import islice

from git_evolve.events import Reviewed
from git_evolve.rules.screening.secrets import secret_lines
from git_evolve.store import journal
from git_evolve.store.git import refs
from git_evolve.store.git.objects import BOT_EMAIL, Entry
from git_evolve.store.git.repository import Repository

LOCAL = "refs/evolve-local"
"""Keeps here the branches that were taken out of the journal. Nothing pushes these refs."""
_COPY = "Reviewed harness"
_MOST_PARENTS = 32


def copy_harnesses(
    repo: Repository, commit: str, before: Mapping[str, Entry], after: Mapping[str, Entry]
) -> str | None:
    """A commit of `after`, whose only ancestor holds `before`. None if either has a secret."""
    objects = repo.objects
    trees = [objects.edit_tree(None, files) for files in (before, after)]
    for tree, files in zip(trees, (before, dict(after.items() - before.items())), strict=True):
        if any(secret_lines(path, objects.read(tree, path) or b"") for path in files):
            return None
    when = objects.time_of(commit)  # `blame` takes no line from a version that came later
    base = objects.add_commit(trees[0], [], f"{_COPY}: the base\n", when)
    return objects.add_commit(trees[1], [base], f"{_COPY}: {commit}\n", when)


def versions_of(repo: Repository, review: Reviewed) -> tuple[str, str] | None:
    """Commits with the harness before and after: the branch's own, or else their copies."""
    objects = repo.objects
    if objects.exists(review.base) and objects.exists(review.commit):
        return review.base, review.commit
    return (objects.parents_of(review.kept)[0], review.kept) if review.kept else None


def drop_branches(repo: Repository, theirs: str | None, public: str) -> list[str]:
    """Rebuild the journal since `theirs` without the branches that old reviews kept whole.

    Its files stay as they are. A branch stays if the remote named `public` has it anyway.
    Returns those that were dropped.
    """
    objects = repo.objects
    while ours := objects.ref(journal.REF):
        span = (ours, "--not", *filter(None, [theirs]), f"--remotes={public}")
        unpushed = repo.describe_commits("%ae %s", *span)
        reviews = {c for c, said in unpushed.items() if said.endswith(": reviewed")}
        whole = {
            parent
            for review in reviews
            if _is_journal(repo, review, ours)
            for parent in objects.parents_of(review)
            if not unpushed.get(parent, BOT_EMAIL).startswith(BOT_EMAIL)
        }
        if not whole:
            break
        for commit in whole:
            refs.swap(repo, f"{LOCAL}/{commit}", commit, None)
        own = {commit for commit in unpushed if _is_journal(repo, commit, ours)}
        kept = {
            parent
            for commit in own
            for parent in objects.parents_of(commit)
            if parent not in own and not (commit in reviews and parent in whole)
        }
        if refs.swap(repo, journal.REF, _joined(repo, ours, theirs, sorted(kept - {theirs})), ours):
            return sorted(whole - kept)
    return []


def _is_journal(repo: Repository, commit: str, tip: str) -> bool:
    """The journal only grows, so each of its commits has some of the folders of its tip."""
    names, known = (set(repo.objects.names(each)) for each in (commit, tip))
    return "version" in names and names <= known


def _joined(repo: Repository, ours: str, theirs: str | None, kept: list[str]) -> str:
    tree, tip, waiting = repo.objects.tree_of(ours), theirs, iter(kept)
    while (some := list(islice(waiting, _MOST_PARENTS))) or tip == theirs:
        parents = [*filter(None, [tip]), *some]
        tip = repo.objects.add_commit(tree, parents, "The journal, without reviewed branches")
    return str(tip)
