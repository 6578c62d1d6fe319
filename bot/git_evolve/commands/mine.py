"""`mine`: tasks from the repository's own commits, and a config that measures a coding agent."""

import json
import os
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from git_evolve.budget.ledger import Ledger
from git_evolve.commands.common.loading import load_project
from git_evolve.concurrency import run_async
from git_evolve.config.paths import as_shell
from git_evolve.config.schema import read_config
from git_evolve.errors import ConfigError
from git_evolve.evals.runners.commit_tests import CommitTests
from git_evolve.llm.client import Model
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.mining.commits import Commit
from git_evolve.mining.trying import DOES_NOT_RUN, Outcome, Trials
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.detection.coding_agent import agent_runner
from git_evolve.project.file_roles import instruction_paths
from git_evolve.project.task_files import read_rows
from git_evolve.records import clipped, counted, digest, shorten
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import Workspace, open_workspace
from git_evolve.store.locks import write_whole

Record = dict[str, Any]

_FOLDER = "evals/history"
_SPLITS = ("heldout", "dev", "evolve")
"""From the newest commits to the oldest, since today's instructions know most about the oldest."""
_OBJECTIONS = {
    "no_tests": "no test is changed",
    "no_code": "no code is changed",
    "too_large": "too many files are changed",
    "revert_or_release": "a revert or a release",
    "no_parent": "there is no earlier commit",
    DOES_NOT_RUN: "no test passes with the commit, so its dependencies may have moved on",
    "nothing_fixed": "no test goes from failing to passing",
    "flaky": "the tests' results change between runs",
}


@dataclass(frozen=True)
class Choices:
    """The flags of `mine` that go into the config."""

    test: str
    agent: str | None = None
    model: str | None = None
    report: str | None = None
    copy: Sequence[str] = ()


def mine(
    repo: Repository, choices: Choices, count: int, progress: Progress, *, fresh: bool
) -> dict[str, Any]:
    began, head = time.monotonic(), repo.resolve("HEAD")
    listed = repo.git("rev-list", "--first-parent", f"--max-count={count}", head).split()
    commits = [Commit(repo, commit) for commit in listed]
    is_new = not (repo.root / repo.config_file.path).exists()
    files = _new_files(repo, choices, _SPLITS) if is_new else {}
    with open_workspace(repo) as workspace:
        project = _open(repo, workspace, files, choices)
        outcomes = run_async(_try_all(project, workspace, commits, progress, fresh))
    left_out = {c.id: each.objection for c, each in outcomes.items() if each.objection}
    counts = dict(Counter(left_out.values()).most_common())
    if len(left_out) == len(commits):
        raise _no_tasks(outcomes, counts)
    splits = run_async(_with_new_tasks(project, outcomes, progress, fresh))
    if is_new:
        files = _new_files(repo, choices, [split for split in splits if splits[split]])
    for split, tasks in splits.items():
        if tasks:
            lines = (f"{json.dumps(task, ensure_ascii=False)}\n" for task in tasks)
            files = {getattr(project.config.tasks, split): "".join(lines)} | files
    for path, text in files.items():
        (repo.root / path).parent.mkdir(parents=True, exist_ok=True)
        write_whole(repo.root / path, text.encode(errors="replace"))
    return {
        "commits": len(commits),
        "tasks": sum(map(len, splits.values())),
        "splits": {split: len(tasks) for split, tasks in reversed(splits.items())},
        "left_out": counts,
        "reasons": left_out,
        "agent": project.config.runner.agent,
        "written": sorted(files),
        "seconds": round(time.monotonic() - began, 1),
    }


def describe(result: dict[str, Any]) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in result["splits"].items())
    return "\n".join(
        [
            f"Read {counted(result['commits'], 'commit')} in {result['seconds']:.0f} s. There are "
            f"{counted(result['tasks'], 'task')} for {result['agent']}: {splits}.",
            *_describe_left_out(result["left_out"]),
            f"Wrote {', '.join(result['written'])}.",
        ]
    )


def _describe_left_out(counts: dict[str, int]) -> list[str]:
    return [f"{count:5} left out: {_OBJECTIONS[name]}" for name, count in counts.items()]


def _new_files(repo: Repository, choices: Choices, splits: Sequence[str]) -> dict[str, str]:
    """Returns the config and, if the repository has no instructions yet, some to start from."""
    file, found = repo.config_file, agent_runner(os.environ, choices.agent, choices.model)
    listed = repo.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    # The bot's own skill is for the agent that drives the bot.
    harness = [p for p in instruction_paths(listed) if not p.endswith("/skills/git-evolve/")]
    files = {}
    if not harness:
        harness = ["CLAUDE.md" if found.runner["agent"] == "claude-code" else "AGENTS.md"]
        files[harness[0]] = "# Instructions\n\nRun the tests before you finish.\n"
    runner = {**found.runner, "env": found.env, "copy": list(choices.copy), "jobs": 4}
    grader = {"tests": choices.test, "report": choices.report, "timeout_seconds": 600}
    config = {
        "harness": [file.local(path) for path in harness],
        "tasks": {
            **{split: f"{_FOLDER}/{split}.jsonl" for split in reversed(splits)},
            "private": ["solution"],
        },
        "runner": {key: value for key, value in runner.items() if value},
        "grader": {key: value for key, value in grader.items() if value},
        "proposer": {"search": {}},
        "budget": {"rollouts": 600},
    }
    return files | {file.path: yaml.safe_dump(config, sort_keys=False, allow_unicode=True)}


def _open(
    repo: Repository, workspace: Workspace, files: dict[str, str], choices: Choices
) -> Project:
    """Opens the working copy as it will be with these files. An existing config must fit."""
    file, objects = repo.config_file, repo.objects
    content = files[file.path].encode() if files else (repo.root / file.path).read_bytes()
    config, document = read_config(file, content)
    if not (config.grader and config.grader.tests and config.tasks.evolve):
        raise ConfigError(
            f"{file.path} is for other tasks, and is left as it is. Give these a config of their "
            "own, as with `--config history.yaml`."
        )
    runner, test = config.runner, as_shell(config.grader.tests)
    held = {
        ("grader", "tests"): (choices.test.strip(), test),
        ("grader", "report"): (choices.report, config.grader.report),
        ("runner", "agent"): (choices.agent, runner.agent),
        ("runner", "model"): (choices.model, runner.model and runner.model.name),
        ("runner", "copy"): (choices.copy and True, runner.copied and True),
    }
    for location, (given, value) in held.items():
        if given and given != value:
            raise document.error(location, "differs from the flag. Change one of the two.")
    blobs = {path: objects.add_blob(text.encode()) for path, text in files.items()}
    tree = objects.edit_tree(workspace.working_copy(but=runner.copied), blobs)
    return load_project(repo, objects.add_commit(tree, [], "Working copy"))


async def _try_all(
    project: Project,
    workspace: Workspace,
    commits: Sequence[Commit],
    progress: Progress,
    fresh: bool,
) -> dict[Commit, Outcome]:
    outcomes = {commit: Outcome(objection=commit.objection) for commit in commits}
    worthy = [commit for commit in commits if not outcomes[commit].objection]
    tests = CommitTests(project)
    settings = digest(tests.grader.model_dump(), project.config.runner.copied, project.folder)
    folder = project.repo.local / "mined" / settings
    if fresh:
        shutil.rmtree(folder, ignore_errors=True)
    progress.say(f"Trying the {len(worthy)} of {len(commits)} commits that change code and tests.")
    progress.expect(len(worthy))
    async with tests.open(workspace) as launch:
        trials = Trials(tests, launch, folder)
        for number, commit in enumerate(worthy, 1):
            progress.doing(f"trying {commit.id[:7]}")
            outcome = outcomes[commit] = await trials.outcome_of(commit)
            verdict = _OBJECTIONS.get(outcome.objection, "a task")
            name = f"{commit.id[:7]} {clipped(commit.subject, 50)}"
            progress.say(f"{number}/{len(worthy)} {name}: {verdict}")
            progress.advance()
    for commit in worthy:
        if outcomes[commit].objection == DOES_NOT_RUN:
            trials.forget(commit)  # what it lacks may be installed before the next time
    return outcomes


def _no_tasks(outcomes: dict[Commit, Outcome], counts: dict[str, int]) -> ConfigError:
    lines = ["No commit makes a task, so nothing was written.", *_describe_left_out(counts)]
    stuck = next((c for c, each in outcomes.items() if each.objection == DOES_NOT_RUN), None)
    if stuck is None:
        return ConfigError("\n".join([*lines, "Read more of them with --commits."]))
    lines += [
        f"At {stuck.id[:7]}, the tests said:\n{shorten(outcomes[stuck].log, 1500)}",
        "They run in a fresh copy, with only the ignored files that --copy names. A tool other "
        "than pytest must write JUnit XML to $JUNIT_REPORT, or where --report says.",
    ]
    return ConfigError("\n".join(lines))


async def _with_new_tasks(
    project: Project, outcomes: dict[Commit, Outcome], progress: Progress, fresh: bool
) -> dict[str, list[Record]]:
    """Returns each split's tasks. An earlier one keeps its split, and a prompt that was edited."""
    repo, config = project.repo, project.config
    paths = {split: path for split in _SPLITS if (path := getattr(config.tasks, split))}
    splits: dict[str, dict[str, Record]] = {split: {} for split in paths}
    for split, path in paths.items():
        rows = read_rows(path, content) if (content := project.read(path)) else []
        splits[split] = {str(row.record.get("id")): row.record for row in rows}
    model = None
    if config.model:
        ledger = Ledger(config.budget, save=lambda spent, _: progress.paid(spent.spend))
        model = Model(config.model, ledger, progress, SavedReplies.of(repo.local / "mined"))
    kept = [commit for commit, outcome in outcomes.items() if outcome.solution]
    for commit in outcomes.keys() - kept if fresh else ():
        for tasks in splits.values():
            tasks.pop(commit.id[:12], None)
    for rank, commit in enumerate(kept):
        name, asked = commit.id[:12], commit.as_asked()
        by_age = _SPLITS[min(4 * rank // len(kept), 2)] if len(kept) > 1 else "evolve"
        split = next((s for s in splits if name in splits[s]), by_age)
        task = splits.get(split, splits["evolve"]).setdefault(name, {"id": name, "prompt": asked})
        if model and task["prompt"] == asked:
            progress.doing(f"wording {name}")
            task["prompt"] = await commit.as_reported(model) or asked
        task |= {"start": commit.start, "solution": outcomes[commit].solution}
    return {split: list(tasks.values()) for split, tasks in splits.items()}
