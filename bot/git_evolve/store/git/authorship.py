"""Finds which known commit wrote each line of a file, even after a squash or a rebase."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from git_evolve.errors import ConfigError, GitError
from git_evolve.store.git.repository import Repository

_HEADER = re.compile(r"([0-9a-f]{40}) (\d+) \d+")
UNCOMMITTED = "0" * 40


@dataclass(frozen=True)
class Line:
    """One line of a file, with the commit that wrote it and its path and number there."""

    commit: str
    path: str
    number: int
    text: str


def blame(repo: Repository, revision: str | None, path: str) -> list[Line]:
    """Runs `git blame` on a revision or, without one, on the working copy."""
    arguments = ("-c", "core.quotePath=false", "blame", "--porcelain", "--no-textconv")
    try:
        listed = repo.git(*arguments, *filter(None, [revision]), "--", path)
    except GitError as error:
        fix = "Name a committed file; for one on another branch, `git evolve blame BRANCH FILE`."
        raise ConfigError(f"Cannot blame {path}: {error}. {fix}") from None
    lines: list[Line] = []
    paths: dict[str, str] = {}
    commit, number = "", 0
    for row in listed.split("\n"):
        if row.startswith("\t"):
            lines.append(Line(commit, paths[commit], number, row[1:].removesuffix("\r")))
        elif found := _HEADER.match(row):
            commit, number = found[1], int(found[2])
        elif row.startswith("filename "):
            name = row.removeprefix("filename ")
            paths[commit] = path if name.startswith('"') else name
    return lines


class Tracer:
    """Finds which of the bot's commits wrote a line, even after a squash or a rebase.

    A squash or a rebase leaves no link to the commits that it took in, so content must tell.
    """

    def __init__(
        self, repo: Repository, known: Collection[str], versions: dict[str, list[str]]
    ) -> None:
        """`versions` has, by path, the commits that a person may have merged, likeliest last."""
        self._repo = repo
        self._known = known
        self._versions = versions
        self._traced: dict[tuple[str, str], dict[int, Line]] = {}

    def origin(self, line: Line) -> str | None:
        """Returns the known commit that wrote this line, if any did."""
        seen = {UNCOMMITTED}
        while line.commit not in self._known:
            if line.commit in seen:
                return None
            seen.add(line.commit)
            if (place := (line.commit, line.path)) not in self._traced:
                self._traced[place] = self._trace(*place)
            line = self._traced[place].get(line.number, line)
        return line.commit

    def _trace(self, commit: str, path: str) -> dict[int, Line]:
        """Maps the numbers of a commit's lines to the same lines in the version that it merged."""
        if (source := self._source(commit, path)) is None:
            return {}
        earlier = blame(self._repo, source, path)
        matcher = SequenceMatcher(None, self._lines(commit, path), self._lines(source, path), False)
        return {
            ours + step + 1: earlier[theirs + step]
            for ours, theirs, size in matcher.get_matching_blocks()
            for step in range(size)
        }

    def _source(self, commit: str, path: str) -> str | None:
        """The earlier version that has most of what `commit` added. Ties go to the most similar."""
        objects = self._repo.objects
        ours = Counter(self._lines(commit, path))
        added = ours.copy()
        for parent in filter(objects.exists, objects.parents_of(commit)):
            added -= Counter(self._lines(parent, path))
        when = objects.time_of(commit)
        here = filter(objects.exists, self._versions.get(path, ()))
        versions = [version for version in here if objects.time_of(version) <= when]
        objects.require(entry.id for v in versions if (entry := objects.entry(v, path)))

        def likeness(version: str) -> tuple[int, int]:
            theirs = Counter(self._lines(version, path))
            return _words((added & theirs).elements()), -((ours - theirs) + (theirs - ours)).total()

        best = max(reversed(versions), key=likeness, default=None)
        return best if best and likeness(best)[0] else None

    def _lines(self, commit: str, path: str) -> Sequence[bytes]:
        content = self._repo.objects.read(commit, path)
        lines = content.removesuffix(b"\n").split(b"\n") if content else []
        return [line.removesuffix(b"\r") for line in lines]


def _words(lines: Iterable[bytes]) -> int:
    """Counts words, since a shared blank line or bracket is no sign of a common origin."""
    return sum(len(re.findall(rb"[\w\x80-\xff]+", line)) for line in lines)
