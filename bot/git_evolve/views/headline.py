"""The headline: what merging a run's branch adds to the user's branch as that is now.

It is one measurement of exactly those two harnesses, on tasks that no proposer saw, or else it has
no figure. Figures from different comparisons are never added up.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from git_evolve.errors import ConfigError
from git_evolve.evals.conditions.current import setups_that_apply
from git_evolve.evals.listing import earlier_project
from git_evolve.events import Tested
from git_evolve.project.base import Project
from git_evolve.project.merged_commits import merged_tree, users_branch
from git_evolve.records import counted, digest
from git_evolve.stats import paired
from git_evolve.stats.basis import sides_of
from git_evolve.stats.limits import describe_guards, guard_limits
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results, measurement_key
from git_evolve.store.state import notes
from git_evolve.store.state.run_log import has_commits
from git_evolve.store.state.run_state import RunState
from git_evolve.views.log import Entry, cost_lines, interval

_Keys = set[tuple[str, str]]
"""The measurement keys of the two sides, under each setup that applies."""
_BEST_FIRST = ("heldout", "kept_back")
_FIGURES = ("suite", "tasks", "score", "cost", "token_interval", "per_rollout", "metrics", "slices")
_SLICES_LISTED = 10


def headline(
    repo: Repository, state: RunState, branch: str | None = None, commit: str | None = None
) -> dict[str, Any]:
    """What merging `commit`, by default the run's tip, adds to `branch`, by default the user's.

    Its `state` is `measured`, `unmeasured`, `nothing`, `conflict` or `unknown`. It has a `command`
    if that would give it a figure, or one from held-out tasks.
    """
    repo, commit = repo.for_config(state.config_file), commit or state.incumbent
    own = users_branch(repo, state)
    base = repo.resolve(branch := branch or own)
    found: dict[str, Any] = {"branch": branch, "base": base, "commit": commit, "score": None}
    project = earlier_project(repo, base) if has_commits(repo, state) else None
    if project is None:
        return found | {"state": "unknown"}
    if (tree := merged_tree(project, state, base, commit)) is None:
        command = f"git evolve run{state.flags} --rounds 0"
        return found | {"state": "conflict", "command": command}
    if project.same_harness(base, tree):
        return found | {"state": "nothing"}
    results, has_heldout = Results(repo, Journal(repo)), _has_heldout(project)
    words = [
        f"git evolve test{state.flags}",
        *([commit[:7]] if commit != state.incumbent else []),
        *([f"--base {branch}"] if branch != own else []),
        *([] if has_heldout or any(p.terms.tasks for p in state.proofs) else ["--tasks FILE"]),
    ]
    to_test = {"command": " ".join(words)}
    if (measured := _best_measurement(project, results, state, tree)) is None:
        return found | {"state": "unmeasured"} | to_test
    found |= {key: measured[key] for key in _FIGURES if key in measured}
    found |= to_test if has_heldout and measured["suite"] != "heldout" else {}
    return found | {
        "state": "measured",
        "guards": list(_guards(project, results, measured["basis"])),
    }


def _best_measurement(
    project: Project, results: Results, state: RunState, tree: str
) -> Entry | None:
    """The newest on held-out tasks, or else on kept-back tasks, or else on a file of tasks."""
    before, after = project.harness_at(project.commit), project.harness_at(tree)
    keys = {
        (measurement_key(before, setup), measurement_key(after, setup))
        for setup in setups_that_apply(project, results)
    }
    tests = [t for t in reversed(state.tests) if _is_test_of(project, results, t, keys)]
    found = [*(t.result | {"basis": t.basis} for t in tests), *_proofs_of(results, state, keys)]
    preferred = (each for suite in _BEST_FIRST for each in found if each["suite"] == suite)
    return next(preferred, found[0] if found else None)


def _is_test_of(project: Project, results: Results, test: Tested, keys: _Keys) -> bool:
    if test.basis:
        return _rests_on(results, test.basis, keys)
    with suppress(ConfigError):  # earlier releases named a test only by this digest
        tasks = sorted(task.key for task in project.suite.heldout)
        return test.comparison in (digest(*two, tasks, test.result["trials"]) for two in keys)
    return False


def _proofs_of(results: Results, state: RunState, keys: _Keys) -> Iterator[Entry]:
    for proof in reversed(state.proofs):
        found = proof.verdict.comparison if proof.verdict and proof.terms.tasks else None
        if (
            found
            and _rests_on(results, found.basis, keys)
            and (cited := results.basis(found.basis))
        ):
            tasks = {"suite": "kept_back", "tasks": len(cited.rows), "basis": found.basis}
            yield tasks | notes.describe_comparison(found)


def _rests_on(results: Results, name: str, keys: _Keys) -> bool:
    """Whether this basis compares these keys, and none of its trials has been voided."""
    if (basis := results.basis(name)) is None or basis.keys not in keys:
        return False
    if not results.voids:  # which spares reading the trials
        return True
    before, after = (results.voided(key).keys() - results.trials(key).keys() for key in basis.keys)
    return not any(
        (row.task, number) in voided
        for row in basis.rows
        for voided, numbers in ((before, row.base), (after, row.candidate))
        for number in numbers
    )


def _has_heldout(project: Project) -> bool:
    with suppress(ConfigError):  # its tool has not listed its tasks in this clone
        return bool(project.config.tasks.heldout or project.suite.heldout)
    return True


def _guards(project: Project, results: Results, cited: str) -> Iterator[dict[str, Any]]:
    """How the trials of this basis stand against each of today's guards that they report."""
    pairs = []
    if project.config.guards and (basis := results.basis(cited)):
        with suppress(ConfigError, KeyError):  # this clone lacks its tasks
            by_key = {task.key: task for task in project.suite.all}
            tasks = [by_key[row.task] for row in basis.rows]
            pairs = paired.from_sides(tasks, sides_of(basis, *map(results.trials, basis.keys)))
    for name, guard in project.config.guards.items():
        for limit in guard_limits({name: guard}, pairs):
            [reason] = (
                [limit.refusal.reason] if limit.refusal else describe_guards({name: guard}, pairs)
            )
            yield {"name": name, "holds": not limit.refusal, "reason": reason}


def is_harmful(found: Entry) -> bool:
    return bool(found["score"] and found["score"]["high"] < 0)


def describe_headline(found: Entry) -> list[str]:
    """Its first sentence, then how it was measured, and how each guard stands."""
    branch, score = found["branch"], found["score"]
    if found["state"] == "unknown":
        return [f"This clone cannot tell what a merge would add to {branch}."]
    if found["state"] == "nothing":
        return [f"There is nothing to merge into {branch}."]
    if found["state"] == "conflict":
        return [
            f"This merge conflicts with {branch}, so what it adds is not known.",
            f"`{found['command']}` takes {branch} in, and drops the edits that conflict.",
        ]
    if found["state"] == "unmeasured":
        return [
            "What this merge adds has not been measured.",
            f"No one comparison on unseen tasks sets all its edits against {branch} as it is now. "
            f"`{found['command']}` does that.",
        ]
    change = (score["candidate"] - score["base"]) * 100
    meaning = "" if score["low"] > 0 else " That does not show a gain."
    if is_harmful(found):
        meaning = f" It does worse than {branch}."
    return [
        f"This merge changes the score by {change:+.1f} points (90% interval {interval(score)}).",
        f"It scores {score['candidate']:.3f} and {branch} {score['base']:.3f}, in one measurement "
        f"on {describe_suite(found['suite'], found['tasks'])}.{meaning}",
        *(f"Guard{'' if g['holds'] else ' broken'}: {g['reason']}." for g in found["guards"]),
    ]


def headline_details(found: Entry) -> list[str]:
    """A line for each cost and metric, and for the slices that did worst."""
    lines = cost_lines(found) if found["score"] else []
    if (more := len(found.get("slices", ())) - _SLICES_LISTED) > 0:
        lines[-more:] = [f"and {counted(more, 'slice')} that did better, in `git evolve report`"]
    return lines


def describe_suite(suite: str, tasks: int) -> str:
    if suite == "heldout":
        return counted(tasks, "held-out task")
    whose = "that no proposer saw" if suite == "kept_back" else f"of {suite}"
    return f"{counted(tasks, 'task')} {whose}"
