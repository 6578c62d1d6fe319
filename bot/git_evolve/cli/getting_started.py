"""Setting a repository up: `demo`, `init`, `check`, `tasks`, `schema` and the git hooks."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from git_evolve.cli.options import EXISTING_FILE, POSITIVE_COUNT, command, option
from git_evolve.cli.terminal import Terminal

group = click.Group()
hook = click.Group("hook", help="Run as a git hook.")
group.add_command(hook)


@command(group, config=False)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@option("--tasks FILE", "Your own messages, with a text and a label field.", type=EXISTING_FILE)
@option(
    "--sample N",
    "With --tasks: learn from at most N messages, and keep as many for the final test.",
    type=click.IntRange(4),
    default=200,
    show_default=True,
)
@option("--model NAME", "Have this Claude model draft the edits. Needs an API key.")
@option("--policy P", "The search policy to use.", default="default")
@option(
    "--rounds N", "How many rounds. Default: 12, or what suits the policy.", type=POSITIVE_COUNT
)
@option("--seed N", "The random seed for the tasks and the run.", default=0)
@option("--serve", "Only serve the model, so that you can run other commands in DIR.")
def demo(terminal: Terminal, folder: Path | None, serve: bool, **options: Any) -> None:
    """Improve a sample agent that runs on a local model.

    The sample repository is made in DIR, or else in a new temporary folder. Give the same DIR
    again to resume.
    """
    from git_evolve.demo.repository import DemoPlan, prepare, serve_model
    from git_evolve.demo.tour import tour

    plan = DemoPlan(**options)
    repo = prepare(folder, plan, terminal.progress)
    if not serve:
        terminal.how_to_resume = f"`git evolve demo {repo.root}` resumes."
    with serve_model(repo, terminal.progress) as url:
        if serve:
            serving = {"folder": str(repo.root), "url": url}
            terminal.report(serving, f"Serving the model at {url}. Press Ctrl-C to stop.")
            threading.Event().wait()
        terminal.report(*tour(repo, plan, terminal.progress))


@command(group, json=False)
@option("--harness PATH", "A file or folder that the bot may edit.", multiple=True)
@option("--tasks FILE", "The task file or folder.", default="")
@option("--runner COMMAND", "The command that runs your agent on the tasks.", default="")
@option("--github", "Also write GitHub workflows that run the bot and review pull requests.")
@option("--action OWNER/REPO@COMMIT", "Where those workflows find the git-evolve action.")
@option("--skill", "Install a skill with which your coding agent sets up and drives the bot.")
def init(terminal: Terminal, github: bool, action: str | None, skill: bool, **options: Any) -> None:
    """Find your evals and harness, and write evolve.yaml.

    A subfolder that holds an agent of its own gets its own evolve.yaml. It also sets up `git log`
    to show the bot's notes.
    """
    from git_evolve.commands.init import Overrides, initialise, install_skill, place_config
    from git_evolve.github.setup import write_workflows

    if skill:
        terminal.echo("\n".join(install_skill(terminal.repo)))
    if skill and not (github or action or any(options.values())):
        terminal.echo('Next: ask your coding agent to "improve this agent with git-evolve".')
        return
    given = Overrides(**options)
    repo = terminal.repo if terminal.config else place_config(terminal.repo, Path.cwd(), given)
    workflows = write_workflows(repo, action) if github or action else []
    done, advice = initialise(repo, Path.cwd(), given)
    terminal.echo("\n".join([*done, *workflows, advice]))


@command(group)
@option(
    "--test COMMAND",
    "Runs the tests: pytest, or any tool that writes $JUNIT_REPORT.",
    required=True,
)
@option(
    "--commits N", "How many commits to read.", type=POSITIVE_COUNT, default=200, show_default=True
)
@click.option(
    "--agent",
    type=click.Choice(["claude-code", "codex", "mini-swe-agent"]),
    help="The coding agent to measure.  [default: the first that is installed]",
)
@option("--model NAME", "That agent's model.")
@option("--report GLOB", "Where the tests write JUnit XML, if not to $JUNIT_REPORT.")
@option("--copy PATH", "A file that git ignores and the tests need.", multiple=True)
@option("--fresh", "Try every commit again, and drop tasks that no longer work.")
def mine(terminal: Terminal, commits: int, fresh: bool, **options: Any) -> None:
    """Make tasks for a coding agent from past commits.

    A commit becomes a task if its tests fail without its code and pass with it. The evolve.yaml
    that is written measures your instruction files and skills on those tasks.
    """
    from git_evolve.commands.mine import Choices, describe, mine

    terminal.how_to_resume = "The same command resumes."
    result = mine(terminal.repo, Choices(**options), commits, terminal.progress, fresh=fresh)
    terminal.report(result, describe(result))
    flag = terminal.repo.config_file.flag
    terminal.advise(f"read the prompts, run `git evolve check{flag}`, and commit the new files.")


@command(group)
def check(terminal: Terminal) -> None:
    """Check evolve.yaml, try one task, and estimate a run's cost.

    It uses your files as they are now, committed or not.
    """
    from git_evolve.commands.check import check
    from git_evolve.views import next_steps, reports

    result = check(terminal.repo, terminal.progress)
    terminal.report(result, reports.describe_check(result))
    terminal.conclude(next_steps.of_check(terminal.repo, terminal.progress.cost))


@command(group)
@click.argument("file", required=False, type=click.Path(exists=True, path_type=Path))
def tasks(terminal: Terminal, file: Path | None) -> None:
    """List your tasks, or show how FILE is read as tasks.

    Without FILE, each task is shown with the set that it is in, such as evolve, dev or heldout.
    """
    from git_evolve.commands.check import list_tasks
    from git_evolve.views.reports import describe_task

    terminal.report_each(list_tasks(file or terminal.repo, terminal.progress), describe_task)


@command(group, json=False, config=False)
def schema(terminal: Terminal) -> None:
    """Print the JSON Schema of evolve.yaml."""
    from git_evolve.commands.init import json_schema

    terminal.echo(json.dumps(json_schema(), indent=2))


@command(hook, json=False)
def pre_commit(terminal: Terminal) -> None:
    """Check staged harness changes for leaked answers and cheating."""
    from git_evolve.commands.hook import staged

    index = os.environ.get("GIT_INDEX_FILE")  # opening the repository clears it
    span = staged(terminal.repo, Path(index).resolve() if index else None)
    sys.exit(1 if span and _has_findings(terminal, *span) else 0)


@command(hook, json=False)
@click.argument("remote", required=False)
@click.argument("url", required=False)
def pre_push(terminal: Terminal, remote: str | None, url: str | None) -> None:
    """Check pushed branches for leaked answers, and protect evolve/*."""
    from git_evolve.commands.hook import pushed, refusal

    repo, is_refused = terminal.repo, False
    remote = remote or os.environ.get("PRE_COMMIT_REMOTE_NAME", "origin")
    for ref, new, old in _pushes(terminal):
        if problem := refusal(repo, ref, new, old):
            terminal.echo(f"{problem} `git push --no-verify` skips this check.", err=True)
            is_refused = True
        if new and (span := pushed(repo, remote, ref, new, old)):
            is_refused |= _has_findings(terminal, *span)
    sys.exit(int(is_refused))


def _pushes(terminal: Terminal) -> Iterator[tuple[str, str | None, str | None]]:
    """Each remote ref, with its new and its old commit. pre-commit keeps git's lines to itself."""
    if ref := os.environ.get("PRE_COMMIT_REMOTE_BRANCH"):
        new = os.environ.get("PRE_COMMIT_TO_REF") or os.environ["PRE_COMMIT_LOCAL_BRANCH"]
        yield ref, terminal.repo.resolve(new), os.environ.get("PRE_COMMIT_FROM_REF")
        return
    for line in sys.stdin:
        if len(fields := line.rsplit(maxsplit=3)) != 4:
            raise click.UsageError("Run this as a pre-push hook: it reads what git sends.")
        _, new, ref, old = fields
        yield ref, new if new.strip("0") else None, old if old.strip("0") else None


def _has_findings(terminal: Terminal, base: str, tree: str) -> bool:
    """Screens a change, and prints what is found."""
    from git_evolve.cli.progress import PlainProgress
    from git_evolve.commands.hook import screen
    from git_evolve.views.reports import describe_screening

    only = terminal.repo.config_file if terminal.config else None
    screening = screen(terminal.repo, base, tree, only, PlainProgress().warn)
    if screening.findings:
        terminal.echo(describe_screening(screening), err=True)
    return bool(screening.findings)
