"""Replies that are kept on this machine, so that no answer is paid for twice."""

import json
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from git_evolve.llm.messages import Reply
from git_evolve.store.locks import write_whole


@dataclass(frozen=True)
class SavedReplies:
    """Holds a run's replies: all of them until their round ends, and the lasting ones after it."""

    folder: Path

    @classmethod
    def of(cls, run_folder: Path) -> "SavedReplies":
        return cls(run_folder / "replies")

    def find(self, name: str, *, is_lasting: bool) -> Reply | None:
        file = self._file(name, is_lasting)
        return Reply(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self, name: str, reply: Reply, *, is_lasting: bool) -> None:
        file = self._file(name, is_lasting)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, json.dumps(asdict(reply)).encode())

    def end_round(self) -> None:
        shutil.rmtree(self.folder / "round", ignore_errors=True)

    def expire(self, days: float) -> None:
        """They may quote traces, so they are kept no longer than those."""
        for file in self.folder.rglob("*.json"):
            if file.stat().st_mtime <= time.time() - days * 86_400:
                file.unlink(missing_ok=True)

    def _file(self, name: str, is_lasting: bool) -> Path:
        return self.folder / ("lasting" if is_lasting else "round") / f"{name}.json"
