"""`init`'s look at a folder: which eval tool it uses, and where its tasks and its harness are."""

from collections.abc import Mapping

from git_evolve.project.detection import tools
from git_evolve.project.detection.environment import needed_variables
from git_evolve.project.detection.folder import Folder, Found
from git_evolve.project.detection.own_runner import own_runner


def detect(folder: Folder, tasks: str, environment: Mapping[str, str]) -> Found:
    """`tasks` is the task file, if the user has named it."""
    finders = (tools.promptfoo, tools.harbor, tools.inspect, tools.pydantic_evals, tools.pytest)
    found = next(filter(None, (finder(folder) for finder in finders)), None)
    if found is None:
        found = own_runner(folder, tasks)
        if not (tasks or "command" in found.runner) and (found.tasks or not found.runner):
            found = tools.other_tests(folder, found.tasks) or found
    found.tasks = tasks or found.tasks
    found.harness = found.harness or folder.usual_harness
    found.env = needed_variables(folder, found, environment)
    return found
