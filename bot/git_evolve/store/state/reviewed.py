"""What the journal keeps of a reviewed branch: its harness before and after, and no history."""

from collections.abc import Mapping

from git_evolve.events import Reviewed
from git_evolve.redaction import secret_lines
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.repository import Repository

_COPY = "Reviewed harness"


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
