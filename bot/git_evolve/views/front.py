"""The front: the few harnesses of a run that no other beats on both score and cost."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from git_evolve.errors import ConfigError
from git_evolve.evals.conditions.current import setups_that_apply
from git_evolve.evals.listing import earlier_project
from git_evolve.methods.mixes.choices import Choices
from git_evolve.methods.mixes.sets import Mix
from git_evolve.project.base import Project
from git_evolve.project.merged_commits import users_branch
from git_evolve.records import COST_NOUNS, CostMeasure
from git_evolve.stats.front import ORIGIN, Figure, Point
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results
from git_evolve.store.state.notes import describe_score
from git_evolve.store.state.run_log import has_commits
from git_evolve.store.state.run_state import RunState
from git_evolve.views.headline import headline
from git_evolve.views.log import Entry


@dataclass(frozen=True)
class Member:
    """One harness that is worth choosing, against the user's branch."""

    commit: str
    candidates: Mix
    point: Point
    measure: CostMeasure
    is_measured: bool
    """Its figures are the headline's: one comparison on unseen tasks. Otherwise a regression's."""
    is_proved: bool
    """That comparison has shown a gain or a saving."""
    is_tip: bool
    """It is the evolution branch."""

    @property
    def id(self) -> str:
        return self.commit[:7]

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "commit": self.commit,
            "candidates": sorted(self.candidates),
            "is_proved": self.is_proved,
            "score": _as_json(self.point.score),
            "cost": _as_json(self.point.cost),
        }

    def cells(self) -> list[str]:
        """Under the headings of `front_table`."""
        score, cost = self.point.score, self.point.cost
        evidence = "measured, not proved" if self.is_measured else "estimated"
        return [
            self.id + " (accepted)" * self.is_tip,
            f"{score.change * 100:+z.1f} ({score.low * 100:+z.1f} to {score.high * 100:+z.1f})",
            f"{cost.change:+z.0%} ({cost.low:+z.0%} to {cost.high:+z.0%})" if cost else "unknown",
            "proved" if self.is_proved else evidence,
            ", ".join(map(str, sorted(self.candidates))),
        ]


def front(repo: Repository, state: RunState, branch: str | None = None) -> list[Member]:
    """The strongest first, against `branch`, by default the user's. It runs nothing.

    It is empty if nothing looks better than that branch, or if this clone cannot tell. The members'
    commits are lost with the process unless `repo.staging` is published.
    """
    repo = repo.for_config(state.config_file)
    branch = branch or users_branch(repo, state)
    is_readable = state.start and has_commits(repo, state)
    if project := earlier_project(repo, repo.resolve(branch)) if is_readable else None:
        with suppress(ConfigError):  # its tool has not listed its tasks in this clone
            members = list(_members(project, state, branch))
            return sorted(members, key=lambda member: -member.point.score.change)
    return []


def _members(project: Project, state: RunState, branch: str) -> Iterator[Member]:
    results, measure = Results(project.repo, Journal(project.repo)), project.config.cost
    applying = setups_that_apply(project, results)
    used = [*(r.setup for r in state.rounds), *(mixed.setup for mixed in state.mixes)]
    setup = next((s for s in (*reversed(used), *applying) if s in applying), "")
    choices = Choices(project, state, results, setup)
    effects, tip, commits = choices.effects, choices.tip, choices.few()
    found = {mix: headline(project.repo, state, branch, c) for mix, c in commits.items()}
    found = {m: f for m, f in found.items() if _may_be_merged(f)}
    points = {mix: _point(each, measure) for mix, each in found.items() if each["score"]}
    proved = {mix for mix, point in points.items() if _is_proved(state, found[mix], point)}
    if effects:
        known = {mix: point for mix, point in points.items() if mix <= set(effects.numbers)}
        rest = (m for m in found if m not in points and m <= set(effects.numbers))
        points |= {mix: effects.point(mix, known) for mix in rest}

    def is_beaten(mix: Mix, other: Mix) -> bool:
        """What is proved does not give way to an estimate."""
        return (mix not in proved or other in proved) and points[other].beats(points[mix])

    for mix, point in points.items():
        if not ORIGIN.beats(point) and not any(is_beaten(mix, other) for other in points):
            is_measured = bool(found[mix]["score"])
            yield Member(commits[mix], mix, point, measure, is_measured, mix in proved, mix == tip)


def _may_be_merged(found: Entry) -> bool:
    is_new = found["state"] in ("measured", "unmeasured")
    return is_new and all(guard["holds"] for guard in found.get("guards", ()))


def _point(measured: Entry, measure: CostMeasure) -> Point:
    score, cost = measured["score"], measured.get("per_rollout", {}).get(measure)
    if measure == "tokens" and measured["cost"]["tokens"] is not None:
        cost = {"change": measured["cost"]["tokens"], **measured.get("token_interval", {})}
    return Point(
        Figure(score["candidate"] - score["base"], score["low"], score["high"]),
        Figure(*(cost.get(key, cost["change"]) for key in ("change", "low", "high")))
        if cost
        else None,
    )


def _is_proved(state: RunState, measured: Entry, point: Point) -> bool:
    """The interval of a proof that only just passed may reach below zero."""
    passed = (p.verdict.comparison for p in state.proofs if p.verdict and p.has_succeeded)
    is_accepted = any(describe_score(each) == measured["score"] for each in passed)
    return is_accepted or point.score.low > 0 or bool(point.cost and point.cost.high < 0)


def _as_json(figure: Figure | None) -> dict[str, float | None]:
    if figure is None:
        return dict.fromkeys(("change", "low", "high"))
    return {key: round(value, 4) + 0.0 for key, value in asdict(figure).items()}


def front_table(members: Sequence[Member]) -> list[list[str]]:
    """The headings, and a row for each member."""
    cost = COST_NOUNS[members[0].measure].capitalize()
    return [["Harness", "Points", cost, "Evidence", "Candidates"], *(m.cells() for m in members)]


def front_note(state: RunState) -> str:
    """How to read the table, and what to do with a row of it."""
    return (
        "The changes are against your branch, with 90% intervals. A proved harness showed a gain "
        "or a saving in one comparison on unseen tasks. An estimated one is added up from its "
        f"edits' effects, and may never have run. After `git evolve front{state.flags}`, "
        f"`git evolve test HARNESS{state.flags}` proves one, and "
        f"`git evolve front --branch HARNESS{state.flags}` gives it a branch."
    )
