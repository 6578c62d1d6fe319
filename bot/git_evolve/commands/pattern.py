"""`pattern`: lets a person read and correct a run's failure patterns."""

from contextlib import nullcontext
from typing import Any

from git_evolve.commands.common.loading import load_project
from git_evolve.config.policy import Curriculum
from git_evolve.patterns.pattern_commands import READING, PatternCommands
from git_evolve.records import Sighting
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import RunLog


def use_registry(repo: Repository, name: str, command: str, **arguments: Any) -> Any:
    """Runs one subcommand. One that writes takes the run's lock, so it fails during a run."""
    read = RunLog(repo, name).require_started()
    with nullcontext(read) if command in READING else RunLog.writing(repo, name) as log:
        state = log.state
        assert state.settings is not None
        taggable = load_project(repo, state.settings.base).suite.evolve if command == "tag" else ()
        commands = PatternCommands(
            state.registry,
            "person",
            Curriculum.model_validate(state.settings.policy["curriculum"]),
            # A round that has its batch is past deciding and rating.
            state.round + (state.round in state.batches),
            {task.id: Sighting(task.id, state.parent) for task in taggable},
        )
        result = commands.run(command, **arguments)
        if commands.events:
            log.record(*commands.events)
        return result
