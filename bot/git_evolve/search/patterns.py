"""`pattern`: a person at the registry's desk."""

from contextlib import nullcontext
from typing import Any

from git_evolve.config.policy import Curriculum
from git_evolve.records import Sighting
from git_evolve.roles.curriculum.desk import READING, Desk
from git_evolve.store.repository import Repository
from git_evolve.store.run_log import RunLog
from git_evolve.trials.listing import open_project


def use_registry(repo: Repository, name: str, command: str, **arguments: Any) -> Any:
    """A change takes the run's lock, so no role of a live run can make one this way."""
    read = RunLog(repo, name).require_started()
    with nullcontext(read) if command in READING else RunLog.writing(repo, name) as log:
        state = log.state
        assert state.settings is not None
        taggable = open_project(repo, state.settings.base).suite.evolve if command == "tag" else ()
        desk = Desk(
            state.registry,
            "person",
            Curriculum.model_validate(state.settings.policy["curriculum"]),
            # A round that has its batch is past deciding and rating.
            state.round + (state.round in state.batches),
            {task.id: Sighting(task.id, state.parent) for task in taggable},
        )
        result = desk.run(command, **arguments)
        if desk.events:
            log.record(*desk.events)
        return result
