"""Whether the config's coding agent and programs could be started, told without starting them."""

import os
import shutil
from collections.abc import Iterator

from git_evolve.config.programs import AGENT_PROGRAMS
from git_evolve.evals.runners.coding_agents import PRESETS
from git_evolve.project.base import Project


def require_agent(project: Project) -> None:
    config, proposer = project.config, project.config.proposer
    is_in_docker = config.proposer_sandbox and config.proposer_sandbox.is_docker
    if not proposer or not proposer.agent or proposer.command or is_in_docker:
        return
    if not shutil.which(program := AGENT_PROGRAMS[proposer.agent]):
        problem = f"`{program}` is not on PATH. Install it, or give `proposer.command`."
        raise project.document.error(("proposer", "agent"), problem)


def missing_variables(project: Project) -> Iterator[str]:
    """Warn of unset variables. A program may have its own login, so they are no error."""
    config, proposer = project.config, project.config.proposer
    wanted = {"runner.env": config.runner.env, "proposer.env": proposer.env if proposer else []}
    if proposer and proposer.agent:
        keys = [name for name in PRESETS[proposer.agent].env if name.endswith("_KEY")]
        wanted[f"`agent: {proposer.agent}`"] = [] if proposer.env else keys
    for place, names in wanted.items():
        unset = [name for name in names if name.isidentifier() and name not in os.environ]
        unset = [name for name in unset if not name.endswith("_BASE_URL")]  # each has a default
        if unset and not (place == "runner.env" and config.runner.copied):
            yield f"{place} needs {', '.join(unset)}, which your environment does not set."
