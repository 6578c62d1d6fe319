"""The critic's first step: applying its fixed rules to a diff."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from git_evolve.config.paths import PathSet, modules_of, script_of
from git_evolve.critic import diff_checks
from git_evolve.critic.broken_files import check_braces, check_frozen, check_placeholders
from git_evolve.critic.diff_checks import repeats
from git_evolve.critic.example_pool import read_pool
from git_evolve.critic.gaming import OffLimits, check_gaming
from git_evolve.critic.inert import check_inert
from git_evolve.critic.leaks.index import LeakIndex
from git_evolve.diffs.edit_rules import check_size
from git_evolve.diffs.syntax import new_syntax_error
from git_evolve.diffs.words import strings
from git_evolve.project.base import Project
from git_evolve.project.task_files import is_task_file
from git_evolve.records import FileChange, Finding
from git_evolve.redaction import check_secrets, redact
from git_evolve.store.journal.waivers import read_waivers
from git_evolve.store.state.run_state import RunState

_IMPORT = re.compile(r"^\s*(?:from (\w+)|import ([\w., ]+))", re.MULTILINE)
_MAX_LINES_SEARCHED = 2000


@dataclass
class RuleReview:
    """Applies to a diff those of the critic's checks that need no model."""

    project: Project
    run: RunState | None = None
    """The run that the drafts belong to."""
    other_runs: Sequence[RunState] = ()

    def check(
        self, parent: str, commit: str, changes: Sequence[FileChange], max_lines: int
    ) -> list[Finding]:
        """Applies all the rules. A long diff is searched only if its size passes or is waived."""
        inside = self._inside(changes)
        limits = [*diff_checks.check_readable(inside), *check_size(inside, max_lines)]
        limits = [diff_checks.name_finding(finding, changes) for finding in limits]
        refusals = {finding.id for finding in limits if finding.kind == "size"}
        is_long = sum(len(change.added) for change in inside) > _MAX_LINES_SEARCHED
        is_long |= diff_checks.is_oversized(inside)
        if is_long and refusals - read_waivers(self.project.repo).keys():
            found = list(check_secrets(changes))
        else:
            found = self.search(parent, commit, changes) + self.check_intact(parent, commit)
        findings = [*diff_checks.check_scope(changes, self.project.harness), *found, *limits]
        return [diff_checks.name_finding(finding, changes) for finding in findings]

    def search(self, parent: str, commit: str, changes: Sequence[FileChange]) -> list[Finding]:
        """Applies the rules that read the diff's text, however long it is."""
        inside, content = self._inside(changes), self.check_content(parent, changes)
        return [
            *content,
            *self._check_spread(parent, commit, content),
            *check_inert(inside, partial(self._read, commit), partial(self._mentions, commit)),
            *self._check_reverted(inside),
        ]

    def check_intact(self, parent: str, commit: str) -> list[Finding]:
        """Finds what the change breaks: a frozen region, a file's syntax, or a template."""
        objects = self.project.repo.objects
        unusable = dict(self.project.inline.problems(parent, commit))
        findings = [Finding("scope", path, None, redact(why)) for path, why in unusable.items()]
        versions = objects.versions(parent, commit, self._inside(objects.changes(parent, commit)))
        versions = {path: texts for path, texts in versions.items() if path not in unusable}
        for path, (old, new) in versions.items():
            findings += check_frozen(path, old, new, may_freeze=self.run is None)
            if error := new_syntax_error(path, *(objects.read(c, path) for c in (parent, commit))):
                findings.append(Finding("review", path, None, f"does not parse: {redact(error)}"))
        mentions = partial(self._mentions, commit)
        return [*findings, *check_placeholders(versions), *check_braces(versions, mentions)]

    def check_content(self, parent: str, changes: Sequence[FileChange]) -> list[Finding]:
        """Finds what no harness may hold, whoever wrote it: secrets, leaks and gaming."""
        inside = self._inside(changes)
        findings = [
            *check_secrets(changes),
            *self._leaks(parent, inside),
            *check_gaming(inside, self._off_limits),
        ]
        return [diff_checks.name_finding(finding, changes) for finding in findings]

    def _inside(self, changes: Sequence[FileChange]) -> list[FileChange]:
        return [change for change in changes if change.path in self.project.harness]

    def _leaks(self, parent: str, changes: Sequence[FileChange]) -> list[Finding]:
        def before() -> list[FileChange]:
            return self.project.repo.objects.as_new(self.project.harness_files(parent))

        return self._index.search(changes, before) if changes else []

    def _check_spread(self, parent: str, commit: str, own: Sequence[Finding]) -> list[Finding]:
        """Finds a leak that only the run's edits together make, and this one completes."""
        if self.run is None or parent == self.run.start:
            return []
        start, changes = self.run.start, self.project.repo.objects.changes
        if not (now := self._leaks(start, self._inside(changes(start, commit)))):
            return []
        known = [*self._leaks(start, self._inside(changes(start, parent))), *own]
        tasks = {(finding.task, finding.split) for finding in known}
        return [
            replace(finding, message=f"with the edits before it, {finding.message}")
            for finding in now
            if (finding.task, finding.split) not in tasks
        ]

    def _check_reverted(self, changes: Sequence[FileChange]) -> Iterator[Finding]:
        objects = self.project.repo.objects
        for run in filter(None, (self.run, *self.other_runs)):
            for candidate in run.withdrawn:
                commits = dict.fromkeys(edit.commit for edit in candidate.reverted_edits)
                if any(
                    repeats(changes, objects.changes(objects.parents_of(c)[0], c)) for c in commits
                ):
                    name = f"{run.name}/{candidate.number}"
                    message = f"repeats candidate {name}, which a person reverted; try another idea"
                    yield Finding("review", None, None, message)

    def _read(self, commit: str, path: str) -> str:
        return (self.project.repo.objects.read(commit, path) or b"").decode(errors="replace")

    def _mentions(self, commit: str, words: Sequence[str]) -> dict[str, str]:
        tree, tasks = self.project.overlay(commit), self.project.config.tasks
        paths = self.project.repo.files_with(tree, words, but=[*tasks.paths, *tasks.examples])
        return {path: self._read(tree, path) for path in paths}

    @cached_property
    def _index(self) -> LeakIndex:
        return LeakIndex(self.project.suite.all, self._examples())

    def _examples(self) -> Iterator[str]:
        unseen = self.project.task_files - {self.project.config.tasks.evolve}
        return strings([entries for _, entries, _ in read_pool(self.project, unseen)])

    @cached_property
    def _off_limits(self) -> OffLimits:
        project, config = self.project, self.project.config
        command = config.grader.command if config.grader else None
        grader = script_of(command, project.files, project.folder) if command else None
        harness = project.harness_files(project.commit)
        pool = PathSet(config.tasks.examples)
        readable = [*harness, *(p for p in project.files if p in pool and p != config.tasks.evolve)]
        # A tool's other files have names, such as task.py, that honest code uses too.
        named = [path for path in config.tasks.paths if path in project.files]
        is_data = config.runner.kind in ("inspect", "promptfoo", "pydantic_evals")
        files = sorted({*named, *filter(is_task_file, project.task_files if is_data else ())})
        homes = {*map(posixpath.dirname, files), *set(config.tasks.paths) - set(named)}
        folders = {f for f in homes if f and not any(p.startswith(f"{f}/") for p in readable)}
        folders = set(map(project.repo.config_file.local, folders)) - {"."}
        files += [*filter(None, [grader]), *(p for p in project.inline.paths if p not in files)]
        tasks = project.suite.all if config.runner.kind == "promptfoo" else ()
        filled = sorted({name for task in tasks for name in task.private} - {"assert"})
        return OffLimits(files, folders, config.private, self._trusted_imports(), filled)

    def _trusted_imports(self) -> dict[str, set[str]]:
        """The modules that protected scripts import, by the folder that Python searches first."""
        imports: dict[str, set[str]] = defaultdict(set)
        for command, start in self.project.trusted_commands:
            script, modules = script_of(command, self.project.files, start), modules_of(command)
            if modules or (script and script.endswith(".py")):
                folder = (start if modules else posixpath.dirname(str(script))) or "."
                source = self._read(self.project.commit, script) if script else ""
                names = (n for found in _IMPORT.findall(source) for n in "".join(found).split(","))
                imports[folder] |= {re.split(r"[ .]", n.strip())[0] for n in (*names, *modules)}
        for folder in self.project.import_folders:  # they come before Python's own modules
            imports.setdefault(folder, set())
        return imports
