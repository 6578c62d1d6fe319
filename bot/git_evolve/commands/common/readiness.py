"""Whether the config's models and coding agent could be called, told without calling them."""

import os
import shutil
from collections.abc import Iterator

from git_evolve.budget.ledger import Ledger
from git_evolve.llm.client import Model
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.proposers.coding_agent import PRESETS


def require_credentials(project: Project, ledger: Ledger, progress: Progress) -> None:
    config, proposer = project.config, project.config.proposer
    drafter = proposer.model if proposer and not proposer.agent else None
    for settings in filter(None, (drafter, config.model)):
        Model(settings, ledger, progress).require_credentials()
    is_in_docker = config.proposer_sandbox and config.proposer_sandbox.is_docker
    if not proposer or not proposer.agent or proposer.command or is_in_docker:
        return
    if not shutil.which(program := PRESETS[proposer.agent].program):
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
