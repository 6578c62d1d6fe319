"""Telling the user what has changed since a run last went on, and which evidence outlives that."""

from collections.abc import Iterator

from git_evolve.commands.common.invocation import Invocation
from git_evolve.errors import ConfigError, GitError
from git_evolve.evals.listing import saved_listing
from git_evolve.project.base import Project
from git_evolve.project.setup_key import known_keys
from git_evolve.records import counted


def what_still_applies(context: Invocation, base: str, incumbent: str) -> Iterator[str]:
    """Say what has changed since the run had this `base` and `incumbent`, if that matters."""
    project, state = context.project, context.log.state
    is_edited = not project.same_harness(incumbent, state.incumbent)
    if base == project.commit and not is_edited:
        return
    try:
        earlier = Project(project.repo, base, saved_listing)
    except (ConfigError, GitError):
        return
    evaluator = context.evaluator()
    if evaluator.setup_key not in known_keys(earlier, earlier.config.runner):
        yield (
            "The runner, the grader or a file that they depend on has changed since this run last "
            "went on, so the trials from before do not apply."
        )
        if state.applied(state.incumbent):
            yield f"Its accepted edits stay. `git evolve audit{state.flags}` measures them again."
        return
    changes = [*["your edits to the harness"] * is_edited, *_changed_tasks(earlier, project)]
    if not changes:
        return
    tasks = {task.key for task in project.suite.judged}
    own = sum(len(t) for key, t in evaluator.history(state.incumbent).items() if key in tasks)
    keys = {mixed.key for mixed in state.mixes if mixed.setup == evaluator.setup_key}
    keys.discard(evaluator.key_of(state.incumbent))
    mixed = sum(task in tasks for key in keys for task, _ in evaluator.results.trials(key))
    effects = f", and {mixed:,} of other versions for each edit's own effect" if mixed else ""
    yield (
        f"New since this run last went on: {', '.join(changes)}. Still in use: "
        f"{counted(own, 'stored trial')} of the current harness{effects}. Whatever else is needed "
        "is measured anew."
    )


def _changed_tasks(earlier: Project, project: Project) -> list[str]:
    try:
        before, now = ({t.id: t.key for t in each.suite.judged} for each in (earlier, project))
    except ConfigError:  # its tool has not listed the earlier tasks in this clone
        return []
    counts = {
        "added": len(now.keys() - before.keys()),
        "edited": sum(before.get(name, key) != key for name, key in now.items()),
        "removed": len(before.keys() - now.keys()),
    }
    return [f"{counted(count, 'task')} {what}" for what, count in counts.items() if count]
