"""The setup key: a hash of how the config says that a harness is run and scored.

Pacing, such as `jobs`, plays no part, and neither does the way that a setting is spelled.
`evals.conditions` adds what the config does not say, such as the values of variables.
"""

from functools import partial
from typing import Any

from git_evolve.config import paths
from git_evolve.config.fields import Command
from git_evolve.config.programs import DEFAULT_TIMEOUT, Grader, Runner
from git_evolve.config.schema import Sandbox
from git_evolve.project import tool_files
from git_evolve.project.base import Project
from git_evolve.records import Harness, digest
from git_evolve.redaction import is_secret_variable
from git_evolve.store import upgrade
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results, key_suffix

_PACING = {"jobs", "batch_size", "retries", "backoff_seconds", "persistent"}
_NO_EFFECT_ON_SCORES = {*_PACING, "usd_per_rollout", "check_files", "gateway"}
_HASHED_APART = {"command", "env", "depends", "timeout_seconds", "model", "copied"}
BASE_PURPOSE = "base "


def setup_key(project: Project, runner: Runner) -> str:
    """Hashes the settings, ignoring their spelling and the values of secrets."""
    env = [_without_secret(entry, project.config.redact.variables) for entry in runner.env]
    runner = runner.model_copy(update={"env": env})
    return _canonical_key(project, runner) + key_suffix(project.repo.config_file)


def known_keys(project: Project, runner: Runner) -> list[str]:
    """Every key that trials with these settings may be filed under, stale or not."""
    recorded = Results(project.repo, Journal(project.repo)).conditions(setup_key(project, runner))
    return list(dict.fromkeys([*released_keys(project, runner), *recorded]))


def released_keys(project: Project, runner: Runner) -> list[str]:
    """Returns the keys that earlier releases gave to these settings."""
    config = project.config
    as_written = partial(_key, project, sandbox=config.docker)
    return upgrade.released_setup_keys(
        project.repo.config_file, runner, config.grader, as_written, _canonical_key(project, runner)
    )


def base_purpose(harness: Harness, setup: str, seed: int) -> str:
    """Names the trials that a review or a test reserves for its base, with their setup key."""
    return f"{BASE_PURPOSE}{harness.key} {setup} {seed}"


def _without_secret(entry: str, declared: list[str]) -> str:
    name, equals, value = entry.partition("=")
    return f"{name}=[secret]" if equals and is_secret_variable(name, value, declared) else entry


def _canonical_key(project: Project, runner: Runner) -> str:
    grader, sandbox = project.config.grader, project.config.docker
    sandbox = sandbox and sandbox.model_copy(update={"hide": sorted(set(sandbox.hide))})
    return _key(project, _canonical(runner), grader and _canonical(grader), sandbox)


def _canonical(program: upgrade.ProgramT) -> upgrade.ProgramT:
    plain: dict[str, Any] = {
        "command": program.command and paths.as_shell(program.command),
        "setup": program.setup and paths.as_shell(program.setup),
        # Of two values for one variable, the later counts.
        "env": list({entry.partition("=")[:2]: entry for entry in program.env}.values()),
    }
    if program.timeout_seconds == DEFAULT_TIMEOUT:
        plain["timeout_seconds"] = DEFAULT_TIMEOUT
    if isinstance(program, Grader) and program.rule:
        plain |= {"env": [], "timeout_seconds": DEFAULT_TIMEOUT}
    if isinstance(program, Runner) and (program.kind, program.score) == ("per_task", "status"):
        plain["score"] = None
    return program.model_copy(update=plain)


def _key(project: Project, runner: Runner, grader: Grader | None, sandbox: Sandbox | None) -> str:
    inputs = tool_files.other_inputs(runner, project.files, project.read, project.folder)
    described = _describe(project, runner, tool_files.what_runs(runner), inputs)
    if protected_hashes := project.inline.protected_hashes:
        described += [protected_hashes]
    if project.included:  # or a side that deletes one would pass for the plain harness
        described += [project.included]
    if grader:
        described += _describe(project, grader, grader.command or [], set())
    if judge := project.config.judge:
        described += [judge.name, judge.effort]
    if runner.model:
        described += [runner.model.name]
    if sandbox:
        limits = sandbox.model_dump(exclude_defaults=True)
        described += [limits, project.files.get(sandbox.dockerfile or "")]
    return digest(described, sorted(project.config.private) if grader else [])


def _describe(
    project: Project, program: Runner | Grader, runs: Command, more: set[str]
) -> list[object]:
    commands = (runs, program.setup or [])
    given = [
        path
        for command in commands
        for path in paths.named_paths(command, project.files, project.folder)
    ]
    named = paths.PathSet(given + program.depends)
    files = {
        path: entry
        for path, entry in project.files.items()
        if (path in more or path in named)
        and path not in project.harness
        and path != project.repo.config_file.path
    }
    described = [program.command, sorted(program.env), program.timeout_seconds, files]
    # Keys that are left at their defaults add nothing, so a new key voids no stored result.
    others = program.model_dump(exclude_defaults=True, exclude=_HASHED_APART | _NO_EFFECT_ON_SCORES)
    return [*described, others] if others else [*described]
