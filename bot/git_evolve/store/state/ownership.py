"""Which stored trials are this config's, as against another's in the same repository."""

from collections.abc import Iterator

from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results, key_suffix, released_suffix, suffix_of
from git_evolve.store.state.run_log import read_logs, run_names
from git_evolve.store.state.run_state import RunState


class Ownership:
    """Tells a config's measurement keys by their suffix.

    Earlier releases gave one suffix to all configs of a folder, so for their keys it looks at
    which config's verdicts used them.
    """

    def __init__(self, repo: Repository) -> None:
        config, results = repo.config_file, Results(repo, Journal(repo))
        self.suffix = key_suffix(config)
        own, others = set[str](), set[str]()
        for state in _states(repo):
            (own if state.config_file == config else others).update(_keys(state, results))
        self.also = {key for key in own if suffix_of(key) != self.suffix}
        """Its keys that have another suffix."""
        self.but = {key for key in others - own if suffix_of(key) == self.suffix}
        """Other configs' keys that have its suffix."""

    def owns(self, key: str) -> bool:
        return key in self.also or (suffix_of(key) == self.suffix and key not in self.but)


def _states(repo: Repository) -> list[RunState]:
    """Empty where every config's keys have always had a suffix of their own."""
    config = repo.config_file
    names = (n for kind in ("runs", "reviews") for n in run_names(repo, kind, of_any_config=True))
    if key_suffix(config) == released_suffix(config) and all(map(config.owns, names)):
        return []
    runs = read_logs(repo, "runs", of_any_config=True, with_discarded=True)
    return [*runs, *read_logs(repo, "reviews", of_any_config=True)]


def _keys(state: RunState, results: Results) -> Iterator[str]:
    yield from (mixed.key for mixed in state.mixes)
    verdicts = [v for c in state.candidates for v in (c.verdict, c.trial_verdict)]
    verdicts += [proof.verdict for proof in state.proofs]
    verdicts += [state.review.verdict] if state.review else []
    names = {v.comparison.basis for v in verdicts if v and v.comparison}
    yield from (key for basis in filter(None, map(results.basis, names)) for key in basis.keys)
