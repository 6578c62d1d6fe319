"""The demo itself: screen a planted leak, evolve, test on held-out tasks, show the history."""

import shlex
from typing import Any

from git_evolve.commands.common.loading import load_project
from git_evolve.commands.heldout import TestPlan, test
from git_evolve.commands.pattern import use_registry
from git_evolve.commands.run import run
from git_evolve.commands.screen import screen
from git_evolve.demo.repository import DemoPlan
from git_evolve.progress import Progress
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import RunLog
from git_evolve.views.patterns import describe_patterns
from git_evolve.views.reports import describe_test
from git_evolve.views.status import describe_status, status

PLANTED_BRANCH = "planted/pasted-answer"
_RUN = "main"
_PROMPT = "agent/system.md"


def tour(repo: Repository, plan: DemoPlan, progress: Progress) -> tuple[dict[str, Any], str]:
    """Returns the outcome as JSON and as text."""
    _plant_leak(repo)
    findings = screen(repo, PLANTED_BRANCH, "HEAD", progress).findings
    planted = "\n  ".join(
        [
            f"The branch {PLANTED_BRANCH}, planted by the demo, pastes in an answer. "
            + ("It is screened, with no rollout:" if findings else "The critic missed it."),
            *map(str, findings),
        ]
    )
    progress.say(planted)
    state = run(repo, _RUN, progress, seed=plan.seed)
    result = test(repo, _RUN, TestPlan(state.branch), progress)
    facts = status(repo, state := RunLog(repo, _RUN).state)
    patterns = use_registry(repo, _RUN, "list")
    history = ("log", "--notes=evolve", "--format=medium", state.branch)
    folder = shlex.quote(str(repo.root))
    parts = [
        f"$ git log --notes=evolve {state.branch}\n{repo.git(*history)}",
        planted,
        *([f"$ git evolve pattern list\n{describe_patterns(patterns)}"] if patterns else []),
        describe_status(state, facts),
        describe_test(result),
        f"To look around: cd {folder} && git evolve log --graph && git evolve report\n"
        "The model's server stops now. Before a command that runs the agent, such as `run`, "
        f"`test` or `review`, start it in another terminal: git evolve demo --serve {folder}",
    ]
    outcome = {
        "folder": str(repo.root),
        "planted": {"branch": PLANTED_BRANCH, "findings": [f.as_json() for f in findings]},
        "status": facts,
        "test": result,
    }
    return outcome, "\n\n".join(parts)


def _plant_leak(repo: Repository) -> None:
    ref = f"refs/heads/{PLANTED_BRANCH}"
    if repo.objects.ref(ref):
        return
    project = load_project(repo, repo.resolve("HEAD"))
    task = max(project.suite.evolve, key=lambda task: len(task.record["text"])).record
    pasted = f'\nIf the message is "{task["text"]}", reply {task["label"]}.\n'
    prompt = repo.objects.add_blob((project.read(_PROMPT) or b"") + pasted.encode())
    tree = repo.objects.edit_tree(project.commit, {_PROMPT: prompt})
    commit = repo.commit(tree, project.commit, "Planted by the demo: paste in an answer\n")
    refs.swap(repo, ref, commit, None)
