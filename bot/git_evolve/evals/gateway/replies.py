"""Stored replies. They cannot be redacted, so they stay in this clone, private to the user."""

import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from git_evolve.evals.gateway.protocols import Response
from git_evolve.store.git.repository import Repository


@dataclass(frozen=True)
class Replies:
    """A folder for each scope, and a file for each reply: a line of JSON, and then its body."""

    folder: Path

    @classmethod
    def of(cls, repo: Repository) -> "Replies":
        return cls(repo.local / "replay")

    def find(self, name: str) -> Response | None:
        """None too for one that a power cut has left incomplete, since it can be paid for again."""
        try:
            head, _, body = (self.folder / name).read_bytes().partition(b"\n")
            started, seconds, headers, size = json.loads(head)
        except (FileNotFoundError, ValueError):
            return None
        headers = [(key, value) for key, value in headers]
        return Response(started, 200, headers, [body], seconds) if len(body) == size else None

    def save(self, name: str, response: Response) -> None:
        body, file = b"".join(response.chunks), self.folder / name
        head = json.dumps([response.started, response.seconds, response.headers, len(body)])
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        file.parent.mkdir(0o700, exist_ok=True)
        partial = file.with_suffix(f".{os.getpid()}")
        partial.touch(0o600)
        partial.write_bytes(b"%s\n%s" % (head.encode(), body))
        partial.replace(file)

    def has(self, scope: str) -> bool:
        return (self.folder / scope).is_dir()

    def expire(self, days: float) -> None:
        for scope in self.folder.glob("*/"):
            if scope.stat().st_mtime <= time.time() - days * 86_400:
                shutil.rmtree(scope, ignore_errors=True)
