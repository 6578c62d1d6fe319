"""Branches that the remote lacks because a push failed, and not because a person deleted them."""

import time
from collections.abc import Mapping

from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment

_FOLDER = "owed"


def owed_refs(repo: Repository) -> set[str]:
    records = sorted(Journal(repo).read(_FOLDER), key=lambda record: record["at"])
    latest = {record["ref"]: record["owed"] for record in records}
    return {ref for ref, is_owed in latest.items() if is_owed}


def record_owed(repo: Repository, now: Mapping[str, bool]) -> bool:
    """False if the journal said so already."""
    before, at = owed_refs(repo), time.time_ns() // 1000
    news = [
        {"at": at, "ref": ref, "owed": is_owed}
        for ref, is_owed in sorted(now.items())
        if is_owed != (ref in before)
    ]
    if news:
        Journal(repo).append(segment(_FOLDER, news), "Branches that are owed to the remote")
    return bool(news)
