"""Reads what earlier releases stored, so that the rest of the code knows only today's format.

The journal is append-only, so nothing is converted in place. Where an earlier release left a fact
unrecorded, a function here works it out from what that release did record.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import TypeVar

from git_evolve.config.location import FILE_NAME, ConfigFile
from git_evolve.config.programs import DEFAULT_TIMEOUT, Grader, Runner
from git_evolve.config.schema import Config, read_config
from git_evolve.errors import ConfigError, GitError
from git_evolve.events import Configured
from git_evolve.records import Task
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Fact, Results, key_suffix, suffix_of
from git_evolve.store.state.run_log import read_logs, run_names
from git_evolve.store.state.run_state import RunState

ProgramT = TypeVar("ProgramT", Runner, Grader)
RETIRED_RULES = {
    "claim": "did not fix what they aimed at",
    "narrow": "helped one task only",
    "race": "did no better than the harness that they were built on",
}
"""What the verdicts of rules that no longer exist said of the candidates that they turned down."""
RETIRED_STEPS = {
    "claim": "checking claims",
    "race": "races",
    "harm": "checks for harm",
    "prune": "pruning",
}
"""What rollouts were spent on in steps that no longer exist."""
UNTIL_WATCHED = "unwatched files"
"""The fact that no file has changed. It lapses once the runner's loading has been watched."""


def followed_branches(settings: Configured) -> list[str]:
    """Returns the branch that a run follows or, if it recorded none, the usual main branches."""
    return [settings.follows] if settings.follows else ["main", "master"]


def unplaced_suites(
    repo: Repository, tasks_at: Callable[[str, Config], list[Task]], today: Sequence[Task]
) -> list[list[Task]]:
    """Returns each version of the tasks that was used without recording splits, oldest first.

    The first release split tasks by id, and took an id only from a field named `id`. The tasks
    come back under those ids.
    """
    if not _has_logs(repo):
        return []
    runs, file = read_logs(repo, "runs", with_discarded=True), repo.config_file
    bases = dict.fromkeys(base for run in runs for base in run.measured_commits)
    suites: list[Sequence[Task]] = []
    for base in sorted(filter(repo.objects.exists, bases), key=repo.objects.time_of):
        with suppress(ConfigError, GitError):
            config, _ = read_config(file, repo.objects.read(base, file.path) or b"")
            suites.append(tasks_at(base, config))
    used = list(filter(None, suites)) or [today]
    return [[replace(task, id=task.filed_as) for task in tasks] for tasks in used]


def released_setup_keys(
    file: ConfigFile,
    runner: Runner,
    grader: Grader | None,
    hash_settings: Callable[[Runner, Grader | None], str],
    canonical: str,
) -> list[str]:
    """Returns the setup keys that these settings had before conditions were recorded.

    The first release hashed settings as they were written, so 1800 and 1800.0 differed.
    `canonical` is their hash in today's spelling.
    """
    graders = _spellings(grader) if grader else [None]
    written = [hash_settings(*pair) for pair in product(_spellings(runner), graders)]
    return [key + released_suffix(file) for key in dict.fromkeys([written[0], canonical, *written])]


def adoptable_keys(
    repo: Repository, released: Sequence[str], recorded: Collection[str]
) -> list[str]:
    """Returns those `released` setup keys whose trials this config may take for its own.

    All configs of a folder once had the same keys, so a config that is new adopts none.
    """
    is_shared = released_suffix(repo.config_file) != key_suffix(repo.config_file)
    if is_shared and (recorded or not _has_logs(repo)):
        return []
    return [key for key in released if key not in recorded]


def assumed_facts(
    repo: Repository,
    today: Callable[[str], Fact],
    settings: Iterable[Fact],
    loaded_at: Callable[[str], Iterable[Fact]],
) -> tuple[Fact, ...]:
    """Returns the conditions that a release's trials are taken to have had, since it recorded none.

    They are today's `settings` and files. A change from before the upgrade is found in the files
    that the scripts named, `loaded_at` the latest base of each run and of the latest review.
    """
    bases = [run.settings.base for run in read_logs(repo, "runs") if run.settings]
    reviews = sorted(read_logs(repo, "reviews"), key=lambda state: state.updated_at)
    bases += [state.review.base for state in reviews if state.review][-1:]
    loaded = (fact for base in set(bases) for fact in loaded_at(base))
    return tuple(sorted({*settings, today(UNTIL_WATCHED), *loaded}))


def released_suffix(file: ConfigFile) -> str:
    """Returns the key suffix that earlier releases gave to all configs in this one's folder."""
    return key_suffix(ConfigFile(file.rooted(FILE_NAME)))


class Ownership:
    """Tells this config's measurement keys from those of the repository's other configs.

    Today a key's suffix says whose it is. A key with a `released_suffix` belongs to the config
    whose verdicts used it.
    """

    def __init__(self, repo: Repository) -> None:
        config, results = repo.config_file, Results(repo, Journal(repo))
        self.suffix = key_suffix(config)
        own, others = set[str](), set[str]()
        for state in _logs_sharing_keys(repo):
            (own if state.config_file == config else others).update(_keys_used(state, results))
        self.also = {key for key in own if suffix_of(key) != self.suffix}
        """Its keys that have another suffix."""
        self.but = {key for key in others - own if suffix_of(key) == self.suffix}
        """Other configs' keys that have its suffix."""

    def owns(self, key: str) -> bool:
        return key in self.also or (suffix_of(key) == self.suffix and key not in self.but)


def _logs_sharing_keys(repo: Repository) -> list[RunState]:
    """Returns the logs of all configs, or none if this one's suffix has always been its own."""
    config = repo.config_file
    names = (n for kind in ("runs", "reviews") for n in run_names(repo, kind, of_any_config=True))
    if key_suffix(config) == released_suffix(config) and all(map(config.owns, names)):
        return []
    runs = read_logs(repo, "runs", of_any_config=True, with_discarded=True)
    return [*runs, *read_logs(repo, "reviews", of_any_config=True)]


def _keys_used(state: RunState, results: Results) -> Iterator[str]:
    yield from (mixed.key for mixed in state.mixes)
    verdicts = [v for c in state.candidates for v in (c.verdict, c.trial_verdict)]
    verdicts += [proof.verdict for proof in state.proofs]
    verdicts += [state.review.verdict] if state.review else []
    names = {v.comparison.basis for v in verdicts if v and v.comparison}
    yield from (key for basis in filter(None, map(results.basis, names)) for key in basis.keys)


def _has_logs(repo: Repository) -> bool:
    return bool(run_names(repo) or run_names(repo, "reviews"))


def _spellings(program: ProgramT) -> list[ProgramT]:
    spellings = [program]
    if program.timeout_seconds == DEFAULT_TIMEOUT:
        for same in (DEFAULT_TIMEOUT, float(DEFAULT_TIMEOUT)):
            spellings.append(program.model_copy(update={"timeout_seconds": same}))
    return spellings
