"""Grading a coding agent's change with the tests of the commit that a task was made from."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from tempfile import TemporaryDirectory

from pydantic import BaseModel, ValidationError

from git_evolve.config.paths import as_shell, named_paths
from git_evolve.errors import ConfigError, GitError
from git_evolve.evals.backends.children import Launch, tail_of
from git_evolve.evals.backends.confined.confinement import built_in
from git_evolve.evals.backends.environment import Deployment
from git_evolve.evals.backends.new_repositories import FOLDER, NewRepositories
from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.in_new_repository import InNewRepository
from git_evolve.evals.runners.junit import cases_in
from git_evolve.evals.runners.pytest import Case
from git_evolve.evals.runners.scripted import SCRATCH, Call, Results, Transcript
from git_evolve.project.base import Project
from git_evolve.project.file_roles import decides_tests, tests_to_run
from git_evolve.records import as_text, clipped, counted
from git_evolve.store.git.workspace import Workspace

_ENDS_WITH_PYTEST = re.compile(r"(?<![\w-])pytest\b[^|&;<>()\n]*\Z")
_PYTEST_FLAGS = '--junitxml="$JUNIT_REPORT" --continue-on-collection-errors --maxfail=0 --tb=short'
_PYTHON_LOADS = re.compile(r"\.(?:py[cd]?|so|pth)$|-info\b|(?:^|/)\w+$")
"""A name without a suffix may be a link to a package."""
_NOT_STARTED = 125


class Solution(BaseModel):
    """The private part of a mined task."""

    commit: str
    added: str = ""
    """The lines of code that the commit adds, so that the critic finds them in a harness."""
    fixes: list[str] = []
    """The tests that fail without the commit's code, and pass with it."""
    ignored: list[str] = []
    """The tests that fail even with it. No other may."""
    tests: int = 0
    """How many tests were reported."""

    def fault_in(self, cases: Mapping[str, Case]) -> str:
        """Says why these results do not solve the task, or nothing if they do."""
        passed = {name for name, case in cases.items() if case.outcome == "passed"}
        broken = [name for name in failures(cases) if name not in self.ignored]
        if not cases:
            return "The tests did not finish."
        if unfixed := [name for name in self.fixes if name not in passed]:
            fault = f"Still failing: {len(unfixed)} of {counted(len(self.fixes), 'test')} to fix."
        elif broken:
            fault = f"The change breaks {counted(len(broken), 'test')}."
        else:
            return "Some tests no longer run." if len(cases) < self.tests else ""
        said = (cases[name].message for name in (*unfixed, *broken) if name in cases)
        return f"{fault} {clipped(next(said, ''), 500)}".strip()


def failures(cases: Mapping[str, Case]) -> list[str]:
    return sorted(name for name, case in cases.items() if case.outcome in ("failed", "raised"))


class CommitTests(InNewRepository):
    """Runs a commit's tests on the code before it, with a request's `output`, a diff, applied."""

    grace_seconds = 60  # tests that hang are a result, and no fault of the grader

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        assert project.config.grader and project.config.grader.tests
        self.grader, self._tests = project.config.grader, as_shell(project.config.grader.tests)

    def open(self, workspace: Workspace) -> AbstractAsyncContextManager[Launch]:
        project = self.project
        backend = NewRepositories(project, workspace, built_in(project.config.sandbox))
        return backend.open(Deployment(self.grader, self.command, project.commit))

    def tree(self, request: Request) -> str:
        objects = self.project.repo.objects
        start, commit = self._commits(request)
        counts = self._counts(start, commit)
        diff = as_text(request.payload["output"])
        changed = self._applied(diff, start) if diff.strip() else start
        agents = {p: entry for p, entry in objects.differences(start, changed).items() if counts(p)}
        tests = {p: e for p, e in objects.differences(start, commit).items() if not counts(p)}
        return objects.edit_tree(objects.edit_tree(start, agents), tests)

    def call(self, requests: Sequence[Request]) -> Call:
        project, command = self.project, self._tests
        changed = project.repo.objects.added(*self._commits(requests[0]))
        files = [project.repo.config_file.local(path) for path in tests_to_run(changed)]
        if _ENDS_WITH_PYTEST.search(command):
            given = [] if "TEST_FILES" in command else [f for f in files if f.endswith(".py")]
            command += f" {_PYTEST_FLAGS} {shlex.join(given)}"
        report, seconds = f"{SCRATCH}/junit.xml", self.grader.timeout_seconds
        env = {"JUNIT_REPORT": report, "TEST_FILES": "\n".join(files)}
        if command == self._tests:  # it may be a script that runs pytest
            env["PYTEST_ADDOPTS"] = _PYTEST_FLAGS.replace("$JUNIT_REPORT", report)
        lines = [
            f"cd ./{shlex.quote(project.folder)} || exit",
            f"(eval {shlex.quote(command)}) >&2 & tests=$!",
            f"(sleep {seconds:g}; kill -9 $tests) >/dev/null 2>&1 &",
            f"wait $tests; case $? in 126|127) exit {_NOT_STARTED};; esac",
        ]
        if self.grader.report:
            report = f"{FOLDER}/{project.repo.config_file.rooted(self.grader.report)}"
        return Call("\n".join(lines), env=env, outputs=[report], clears_outputs=True)

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        [request] = requests
        if transcript.status == _NOT_STARTED and not transcript.files:
            yield request.task.id, {"error": f"the tests did not start: {tail_of(log)}"}
        else:
            fault = solution_of(request).fault_in(self.cases(transcript))
            yield request.task.id, {"score": float(not fault), "feedback": fault}

    def cases(self, transcript: Transcript) -> dict[str, Case]:
        """Returns none for a report that was cut off."""
        try:
            return cases_in(transcript.files.values())
        except ValueError:
            return {}

    def real_change(self, request: Request) -> str:
        """Returns the commit's own change, as an agent's output would have it."""
        diff = self.project.repo.git("diff-tree", "--patch", "--binary", *self._commits(request))
        return diff.encode(errors="surrogateescape").decode(errors="replace") + "\n"

    def _commits(self, request: Request) -> tuple[str, str]:
        start = self.require_commit(request, "start")
        return start, self.require_commit(request, "solution.commit")

    def _counts(self, start: str, commit: str) -> Callable[[str], bool]:
        """Returns whether an agent's change to a path is graded. If not, the commit's is taken."""
        project, objects = self.project, self.project.repo.objects
        scripts = named_paths(self._tests, objects.files(start), project.folder)
        importable = list(dict.fromkeys([*project.import_folders, project.folder or ".", "."]))

        def could_replace_a_tool(path: str) -> bool:
            """A new module at the top, such as `pytest.py`, is imported before an installed one."""
            home = next(f for f in importable if f == "." or path.startswith(f"{f}/"))
            top = "/".join(path.split("/")[: 1 if home == "." else home.count("/") + 2])
            return not (objects.entry(start, top) or objects.entry(commit, top))

        def counts(path: str) -> bool:
            is_python = _PYTHON_LOADS.search(path)
            is_settled = decides_tests(path) or path in scripts
            return not (is_settled or (is_python and could_replace_a_tool(path)))

        return counts

    def _applied(self, diff: str, start: str) -> str:
        """Returns the tree of `start` with the diff, or without one that does not apply."""
        repo = self.project.repo
        with TemporaryDirectory() as folder, suppress(GitError):
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            repo.git("-c", "core.sparseCheckout=false", "read-tree", start, env=env)
            repo.git("apply", "--cached", "--whitespace=nowarn", stdin=diff.encode(), env=env)
            return repo.git("write-tree", env=env)
        return start


def solution_of(request: Request) -> Solution:
    try:
        return Solution.model_validate(request.task.value("solution"))
    except ValidationError:
        problem = "has no `solution` that `grader.tests` can use. `git evolve mine` writes one."
        raise ConfigError(f"The task '{request.task.id}' {problem}") from None
