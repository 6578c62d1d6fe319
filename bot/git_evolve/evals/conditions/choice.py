"""Choosing the setup key, which says whether a stored trial still applies.

Every command finds trials, and files new ones, under that key. Trials that ran under other
conditions stay under their own key, and apply again if those conditions return.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, product

from git_evolve.errors import ConfigError, GitError
from git_evolve.evals.conditions.files import fact_name
from git_evolve.evals.conditions.present import ALL_FILES, UNTIL_WATCHED, Present
from git_evolve.evals.listing import saved_listing
from git_evolve.project.base import Project
from git_evolve.project.setup_key import released_keys
from git_evolve.records import Task, digest
from git_evolve.store import upgrade
from git_evolve.store.journal.results import Conditions, Fact, Results, measurement_key, suffix_of

_MOST_NAMED = 3


def key_in_use(
    present: Present,
    results: Results,
    commits: Sequence[str],
    tasks: Sequence[Task],
) -> str:
    """The key whose conditions hold now, preferring one with trials of `tasks` for `commits[0]`.

    If none holds, it begins a new one. What it records waits in `results` for the next commit.
    """
    project, config, wanted = present.project, present.config_key, {task.key for task in tasks}

    def first_with_trials(keys: Sequence[str]) -> str | None:
        for commit, key in product(commits, keys):
            stored = results.trials(measurement_key(project.harness_at(commit), key))
            if any(task in wanted for task, _ in stored):
                return key
        return None

    recorded = results.conditions(config)
    former = released_keys(project, present.runner)
    if released := first_with_trials(upgrade.adoptable_keys(project.repo, former, recorded)):
        results.note(Conditions(config, released, tuple(_assumed_facts(present))))
    changes = {key: present.changed(facts) for key, facts in sorted(recorded.items())}
    if true := [key for key, changed in changes.items() if not changed]:
        return first_with_trials(true) or true[0]
    if stale := [changes[key] for key in changes if first_with_trials([key])]:
        named = ", ".join(map(present.describe, min(stale, key=len)[:_MOST_NAMED]))
        present.progress.say(f"The stored trials do not apply, since this has changed: {named}.")
    # Two clones that begin a key at the same time get the same one only if they can share it.
    start = (config, present.given, present.fact(ALL_FILES))
    keys = (digest(start, number) + suffix_of(config) for number in count())
    key = next(key for key in keys if key not in recorded)
    results.note(Conditions(config, key, tuple(present.given)))
    return key


def _assumed_facts(present: Present) -> list[Fact]:
    """A release's trials are taken to have had today's settings, and count as stale if any change.

    Their commits are on record, so an earlier change is found in the files that the scripts name.
    """
    facts = {*present.given, present.fact(UNTIL_WATCHED)}
    for earlier in _earlier_bases(present):
        if earlier.config_key == present.config_key:
            names = (fact_name("file", path) for path in earlier.files.likely_loaded())
            facts.update(map(earlier.fact, names))
    return sorted(facts)


def _earlier_bases(present: Present) -> Iterator[Present]:
    repo = present.project.repo
    for base in upgrade.last_bases(repo):
        with suppress(ConfigError, GitError):
            yield Present(Project(repo, base, saved_listing), present.runner, present.progress)
