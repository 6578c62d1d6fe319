"""Keeping a push from publishing a secret in the user's own commits.

A run builds on the user's commit, so pushing its branch or its journal pushes that history too.
"""

from collections.abc import Iterable, Iterator

from git_evolve.errors import ConfigError
from git_evolve.records import Finding, digest
from git_evolve.redaction import redact_secrets
from git_evolve.rules.screening.secrets import secret_lines
from git_evolve.store.git.remote import Remote
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import waivers

_LISTED = 10


def refuse_secrets(remote: Remote, tips: Iterable[str]) -> None:
    repo = remote.repo
    if not (commits := remote.lacks_by_people(tips)):
        return
    waived = waivers.read_waivers(repo)
    found = {f.id: f for c in commits for f in _added_secrets(repo, c) if f.id not in waived}
    if found:
        waivers.remember(repo, found.values())
        listed = "".join(f"\n  {f} [{f.id}]" for f in list(found.values())[:_LISTED])
        raise ConfigError(
            f"Nothing was pushed. A run rests on commits of yours that '{remote.name}' lacks, and "
            f"pushing the run would publish them:{listed}\nRevoke each key that is real. Then let "
            "it pass with `git evolve waive ID --reason TEXT`, or push those commits yourself."
        )


def _added_secrets(repo: Repository, commit: str) -> Iterator[Finding]:
    objects = repo.objects
    parents = list(filter(objects.exists, objects.parents_of(commit)))
    for path in objects.added(parents[0] if parents else None, commit):
        lines = secret_lines(path, objects.read(commit, path) or b"")
        for parent in parents if lines else ():
            for old in secret_lines(path, objects.read(parent, path) or b""):
                lines.pop(old, None)
        if lines:
            message = f"commit {commit[:7]} adds a key or token"
            finding = Finding("secret", redact_secrets(path), next(iter(lines.values())), message)
            yield finding.named(digest("pushed", commit, path))
