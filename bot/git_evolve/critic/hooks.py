"""The user's own pre-evaluation hooks, run through pre-commit."""

import sys
from copy import deepcopy
from typing import Any

import yaml

from git_evolve.errors import OutageError
from git_evolve.evals.backends.children import run_to_end
from git_evolve.evals.backends.environment import child_environment
from git_evolve.evals.backends.local import OnHost
from git_evolve.project.base import HOOK_STAGE, Project
from git_evolve.records import Finding, shorten
from git_evolve.redaction import redact
from git_evolve.store.git.workspace import Workspace

_PRE_COMMIT_CRASHED = 3


async def run_hooks(
    project: Project,
    workspace: Workspace,
    parent: str,
    commit: str,
) -> list[Finding]:
    """Runs the hooks on the base's tree with the candidate's harness, so their scripts are safe."""
    if (hooks := project.config.hooks) is None or (settings := project.hooks_config) is None:
        return []
    before = project.overlay(parent)
    after = project.overlay(commit, before)
    env = child_environment(["PRE_COMMIT_HOME", *hooks.env])
    env.pop("SKIP", None)
    findings = []
    with workspace.worktree(after) as tree, workspace.folder() as folder:
        config = folder / "pre-commit.yaml"
        deletes = project.harness_files(parent).keys() - project.harness_files(commit).keys()
        config.write_text(yaml.safe_dump(_for_deletions(settings) if deletes else settings))
        for hook in hooks.ids:
            # Without -I, a module named pre_commit in the candidate would be the one to run.
            command = [sys.executable, "-I", "-m", "pre_commit", "run", hook, "-c", str(config)]
            command += ["--hook-stage", HOOK_STAGE, "--from-ref", before, "--to-ref", after]
            launch = OnHost("hooks", command, tree, env)
            finished = await run_to_end(launch, b"", hooks.timeout_seconds)
            said = shorten(redact(f"{finished.output}\n{finished.log}").strip(), 2000)
            if finished.status == _PRE_COMMIT_CRASHED or said.startswith("An error has occurred"):
                raise OutageError(f"pre-commit could not run the hook {hook}:\n{said}")
            if finished.status != 0:
                how = "timed out" if finished.status is None else "failed"
                findings.append(Finding("review", None, None, f"the hook {hook} {how}:\n{said}"))
    return findings


def _for_deletions(settings: dict[str, Any]) -> dict[str, Any]:
    """Makes hooks that take no files always run, since pre-commit skips them for deletions."""
    settings = deepcopy(settings)
    for hook in (hook for repo in settings["repos"] for hook in repo["hooks"]):
        if hook.get("pass_filenames") is False:
            hook["always_run"] = True
    return settings
