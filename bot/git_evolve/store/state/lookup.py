"""Finding a candidate by what a person calls it, and what else the run knows of it."""

from git_evolve.errors import ConfigError
from git_evolve.events import AUDIT_ROUND
from git_evolve.records import Edit
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def as_number(given: str) -> int | None:
    """Seven digits may be a commit."""
    return int(given) if given.isdecimal() and len(given) < 7 else None


def find_candidate(repo: Repository, state: RunState, given: str) -> Candidate:
    """By its number, as `7` or `main/7`, or by its branch or one of its commits."""
    number = as_number(given.removeprefix(f"{state.name}/"))
    found = owner_of(state, repo.resolve(given)) if number is None else state.slots.get(number)
    if found is None or found.verdict is None:
        raise ConfigError(
            f"'{given}' is no candidate of the run '{state.name}', exactly as the bot made it. "
            "`git evolve log` lists them; `git evolve review` judges a branch of your own."
        )
    return found


def owner_of(state: RunState, commit: str) -> Candidate | None:
    commit = state.merges.get(commit, commit)
    owners = (
        c
        for c in state.candidates
        if commit in (c.commit, *c.former_commits, *(edit.commit for edit in c.edits))
    )
    return next(owners, None)


def patterns_of(state: RunState, candidate: Candidate) -> list[str]:
    """The one that its edits were aimed at, and those that they were tried on."""
    first = state.versions(candidate)[0]
    batch = None if first.origin else state.batches.get(first.round)
    named = filter(None, (batch.pattern if batch else None, *state.met.get(first.number, ())))
    return list(dict.fromkeys(state.registry.resolve(pattern).id for pattern in named))


def last_audit(state: RunState, candidate: Candidate, edit: Edit) -> Candidate | None:
    """The last removal of this edit that `audit` measured."""
    removals = (
        removal
        for removal in reversed(state.by_round.get(AUDIT_ROUND, ()))
        if removal.origin == candidate.number and removal.comparison
    )
    matching = (r for r in removals if any(e.hypothesis.endswith(edit.hypothesis) for e in r.edits))
    return next(matching, None)
