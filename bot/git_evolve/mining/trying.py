"""Trying a commit as a task: its tests must fail without its code, and pass with it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from git_evolve.evals.backends.children import Launch, run_to_end
from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.commit_tests import CommitTests, Solution, failures
from git_evolve.evals.runners.pytest import Case
from git_evolve.mining.commits import Commit
from git_evolve.records import Task, shorten
from git_evolve.store.locks import write_whole

DOES_NOT_RUN = "does_not_run"
_LONGEST_ADDED = 20_000


@dataclass(frozen=True)
class Outcome:
    """What trying a commit gave: a task's `solution`, or why there is none."""

    solution: dict[str, Any] | None = None
    objection: str = ""
    log: str = ""


@dataclass(frozen=True)
class Trials:
    """Tries commits with the grader that rollouts will have, and keeps each outcome in `folder`."""

    tests: CommitTests
    launch: Launch
    folder: Path

    async def outcome_of(self, commit: Commit) -> Outcome:
        if (saved := self.folder / f"{commit.id}.json").exists():
            return Outcome(**json.loads(saved.read_bytes()))
        outcome = await self._try(commit)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(saved, json.dumps(asdict(outcome)).encode())
        return outcome

    def forget(self, commit: Commit) -> None:
        (self.folder / f"{commit.id}.json").unlink()

    async def _try(self, commit: Commit) -> Outcome:
        task = Task(commit.id, "evolve", {"start": commit.start, "solution": {"commit": commit.id}})
        change = self.tests.real_change(Request(task, 0, {}))
        after, log = await self._run(task, change)
        if not (passing := [name for name, case in after.items() if case.outcome == "passed"]):
            return Outcome(objection=DOES_NOT_RUN, log=log)
        before, _ = await self._run(task, "")
        fixes = [n for n in passing if n not in before or before[n].outcome != "passed"]
        if not fixes:
            return Outcome(objection="nothing_fixed")
        solution = Solution(
            commit=commit.id,
            added=shorten(commit.added_code, _LONGEST_ADDED),
            fixes=sorted(fixes),
            ignored=failures(after),
            tests=len(after),
        )
        for output, should_pass in ((change, True), ("", False)):
            cases, _ = await self._run(task, output)
            if bool(solution.fault_in(cases)) == should_pass:
                return Outcome(objection="flaky")
        return Outcome(solution.model_dump())

    async def _run(self, task: Task, output: str) -> tuple[dict[str, Case], str]:
        transcript, script = self.tests.transcript([Request(task, 0, {"output": output})])
        seconds = self.tests.grader.timeout_seconds + self.tests.grace_seconds
        finished = await run_to_end(self.launch, script, seconds)
        for line in finished.output.split("\n"):
            transcript.take(line)
        return self.tests.cases(transcript), finished.log
