"""Asking an eval tool for its tasks, and opening a project that knows how to."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from git_evolve.concurrency import run_async
from git_evolve.errors import ConfigError, GitError
from git_evolve.evals.backends.children import run_to_end
from git_evolve.evals.backends.choice import runner_backend
from git_evolve.evals.backends.environment import Deployment
from git_evolve.evals.runners import tool_at
from git_evolve.evals.runners.scripted import ScriptedTool, Transcript
from git_evolve.progress import Progress, Silent
from git_evolve.project.base import Project
from git_evolve.project.suite import Listing
from git_evolve.records import shorten
from git_evolve.redaction import configure, redact
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import open_workspace
from git_evolve.store.locks import write_whole

_KEPT = 8
_FORMAT = 2
"""Increase it when a listing gains a field, so that saved listings are made again."""


def open_project(
    repo: Repository, commit: str, progress: Progress | None = None, *, fresh: bool = False
) -> Project:
    """Opens the project that a command works on, and applies its `redact` settings.

    Its tool's list of tasks is saved for each tree, and is asked for again if `fresh`.
    """
    project = Project(repo, commit, partial(_listing, progress=progress or Silent(), fresh=fresh))
    configure(**project.config.redact.model_dump())
    return project


def earlier_project(repo: Repository, commit: str) -> Project | None:
    """Opens a project that a run or a review had, without running anything of the user's.

    Returns None if its config cannot be read, or if another clone has held its commit back.
    """
    try:
        return Project(repo, commit, _saved_listing) if repo.objects.exists(commit) else None
    except (ConfigError, GitError):
        return None


def load_redaction(repo: Repository) -> None:
    """Applies the committed `redact` settings, for a command that opens no project."""
    if project := earlier_project(repo, repo.resolve("HEAD")):
        configure(**project.config.redact.model_dump())


def _saved_listing(project: Project) -> Listing | None:
    saved = _saved_at(project)
    return Listing(**json.loads(saved.read_bytes())) if saved.exists() else None


def _saved_at(project: Project) -> Path:
    repo = project.repo
    tree = repo.objects.tree_of(project.commit)
    return repo.local / "listings" / repo.config_file.label / f"{tree}.json"


def _listing(project: Project, progress: Progress, fresh: bool) -> Listing | None:
    if not fresh and (listing := _saved_listing(project)) and listing.format == _FORMAT:
        return listing
    if listing := run_async(_ask(project, progress)):
        folder = _saved_at(project).parent
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink(missing_ok=True)
        write_whole(_saved_at(project), json.dumps(asdict(listing)).encode())
    return listing


async def _ask(project: Project, progress: Progress) -> Listing | None:
    runner = project.config.runner
    tool = tool_at(project, runner, project.commit)
    if not isinstance(tool, ScriptedTool) or (call := tool.listing()) is None:
        return None
    progress.doing(f"asking {runner.kind} for its tasks")
    transcript = Transcript(call)
    with open_workspace(project.repo) as workspace:
        backend = runner_backend(project, workspace, progress)
        async with backend.open(Deployment(runner, tool.command, project.commit)) as launch:
            finished = await run_to_end(launch, transcript.script, runner.timeout_seconds)
    try:
        lines = finished.output.split("\n")
        reported = [record for line in lines if (record := transcript.take(line))]
        listing = tool.listed(reported, transcript)
        cause = finished.ending if finished.status != 0 else "" if listing.records else "found none"
    except ValueError as error:
        cause = f"gave what cannot be read ({error})"
    if cause:
        said = shorten(redact(f"{transcript.printed}\n{finished.log}").strip(), 3000)
        raise ConfigError(
            f"evolve.yaml: runner.command: asked to list its tasks, {runner.kind} {cause}:\n"
            f"{said}\nIt works in a fresh checkout, with only what `runner.env`, `runner.copy` and "
            "`runner.setup` provide."
        )
    return replace(listing, format=_FORMAT)
