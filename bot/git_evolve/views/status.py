"""Where a run stands, for `status`, and where all runs stand, for `runs`."""

from collections import Counter
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

from git_evolve.config.location import own_name
from git_evolve.events import AUDIT_ROUND, Stopped
from git_evolve.patterns.curriculum import failures_later_fixed
from git_evolve.records import Comparison, Spend, counted
from git_evolve.stats.power import describe_smallest_gain
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.notes import describe_score
from git_evolve.store.state.publishing import branch_of
from git_evolve.store.state.run_log import read_logs
from git_evolve.store.state.run_state import RunState
from git_evolve.store.upgrade import RETIRED_RULES
from git_evolve.views.headline import describe_headline, headline, headline_details
from git_evolve.views.log import in_columns

COMMITS_ARE_ELSEWHERE = (
    "this clone has only the run's records, because it is built on commits that were not pushed. "
    "Push them from the clone that ran it, and run `git evolve sync` there and here."
)
_REJECTIONS = {
    "floor": "scored clearly below the best so far",
    "cost": "gained too little for the added cost",
    "total_cost": "passed the cap on growth in cost",
    "within_noise": "gained no more than chance could explain",
    "greedy": "scored no higher",
    "batch": "did not improve on the tasks of their round",
    "mixes": "did harm, or were not shown to be worth keeping",
    "harm": "lost more score than chance could explain",
    "harm_check": "broke other tasks",
    "no_variance": "changed too few tasks to tell from luck",
    "margin": "cost less, but could lose too much score together with earlier savings",
    "must_pass": "failed a must-pass task",
    "conflict": "conflicted",
    "guard": "broke a limit under `guards`",
    "critic": "did not pass the critic's checks",
    "unmeasured": "could not be measured",
    **RETIRED_RULES,
}
_SHARED_WITH_STATUS = ("run", "branch", "incumbent", "start", "policy", "score", "spent", "stopped")


def status(repo: Repository, state: RunState) -> dict[str, Any]:
    return {"headline": headline(repo, state)} | run_facts(state)


def run_facts(state: RunState) -> dict[str, Any]:
    """All of `status` that follows from the journal alone."""
    assert state.settings is not None
    verdicts = [c.verdict for c in state.candidates if c.verdict and c.round != AUDIT_ROUND]
    outcomes = (proposal.outcome for slot in state.slots.values() for proposal in slot.proposals)
    fine = ("accepted", "pending", "lost", "held")
    turned_down = (verdict.rule for verdict in verdicts if verdict.outcome not in fine)
    accounts = state.accounts()
    spent = sum(accounts.values(), Spend())
    agent = sum((s for name, s in accounts.items() if name in ("agent", "grader")), Spend())
    return {
        "run": state.name,
        "incumbent": state.incumbent,
        "spent": _spend(spent),
        "replayed": {"usd": round(spent.saved, 6), "rollouts": spent.replayed},
        "branch": state.branch,
        "start": state.start,
        "policy": state.settings.policy_name,
        "budget": state.settings.budget,
        "rounds": len(state.closed_at),
        "score": _scores(state),
        "noise_band": state.rounds[-1].noise_band if state.rounds else None,
        "smallest_gain": state.settings.smallest_gain,
        "verdicts": dict(Counter(verdict.outcome for verdict in verdicts)),
        "turned_down": dict(Counter(turned_down)),
        "proposals": dict(Counter(outcomes)),
        "accounts": {name: _spend(spend) for name, spend in accounts.items()},
        "usd": {"agent": _spend(agent)["usd"], "optimizer": round(spent.usd - agent.usd, 6)},
        "rollouts_by_step": _steps(state),
        "curriculum": _diagnostics(state),
        "stack": _stack(state),
        "held": [
            {
                "candidate": c.number,
                "commit": c.commit,
                "branch": branch_of(state.name, c),
                "sensitive": list(c.verdict.sensitive if c.verdict else ()),
            }
            for c in state.held
        ],
        "flags": _flags(state),
        "spent_on_tests": _spend(sum(state.accounts(test=True).values(), Spend())),
        "stopped": state.stopped,
    }


def describe_status(state: RunState, facts: dict[str, Any]) -> str:
    rows = {"Run": f"{state.name}, policy {facts['policy']}, {counted(facts['rounds'], 'round')}"}
    rows["Branch"] = f"{state.branch} at {state.incumbent[:7]}"
    if (
        (score := facts["score"])
        and score["incumbent"] is not None
        and not facts["headline"]["score"]
    ):
        rows["Score"] = f"{score['incumbent']:.3f} on the {scored_tasks(state)} tasks"
    if stack := facts["stack"]:
        rows["Pending"] = f"{counted(len(stack['candidates']), 'candidate')} on {stack['branch']}"
    rows["Candidates"] = _tally(facts["verdicts"]) or "none"
    unused = {k.replace("_", " "): n for k, n in facts["proposals"].items() if k != "drafted"}
    if unused:
        rows["No draft"] = _tally(unused)
    caps = ", ".join(f"{name} {cap}" for name, cap in facts["budget"].items())
    rows["Spent"] = f"{state.spent}{f' (budget: {caps})' if caps else ''}"
    if facts["spent"]["usd"]:
        rows["Of which"] = ", ".join(
            f"${usd:.2f} on the {part}" for part, usd in facts["usd"].items()
        )
    if facts["rollouts_by_step"]:
        rows["Rollouts"] = _tally(facts["rollouts_by_step"])
    rows |= _curriculum_rows(facts["curriculum"])
    rows["Stopped"] = state.stopped or "no; it is running, or was interrupted"
    table = "\n".join(f"{name:<11} {text}" for name, text in rows.items())
    parts = (part(state, facts) for part in (conclusion, _describe_pending, _needs_attention))
    details = (f"  {line}" for line in headline_details(facts["headline"]))
    lead = "\n".join([*describe_headline(facts["headline"]), *details])
    return "\n\n".join(filter(None, (table, lead, *parts)))


def is_by_proof(state: RunState) -> bool:
    """Whether the run scores only sets of candidates on the whole suite, and never each alone."""
    return state.settings is not None and state.settings.policy["gate"]["kind"] == "sequential"


def _flags(state: RunState) -> list[dict[str, Any]]:
    """The warnings on accepted and held candidates. Edits that were tested together share one."""
    standing = (c for c in (*state.line(state.incumbent), *state.held) if not c.reverted)
    flags = {flag: c.number for c in standing if c.verdict for flag in c.verdict.flags}
    return [{"candidate": number, "flag": flag} for flag, number in flags.items()]


def _needs_attention(state: RunState, facts: dict[str, Any]) -> str:
    name = state.flags
    lines = [f"Look at candidate {each['candidate']}: {each['flag']}." for each in facts["flags"]]
    for held in facts["held"]:
        lines += [
            f"Candidate {held['candidate']} is held: {'; '.join(held['sensitive'])}.",
            f"  Read `git diff {state.branch}...{held['branch']}`, then "
            f"`git evolve approve {held['candidate']}{name}`.",
        ]
    return "\n".join(lines)


def conclusion(state: RunState, facts: dict[str, Any]) -> str:
    if state.rounds and state.score is None:
        return "The branch has not been measured since a person changed it."
    if state.line(state.incumbent):
        caveat = "The run's own score is optimistic, since the same tasks chose the edits."
        return "" if _is_on_unseen_tasks(state) else caveat
    if not state.rounds or state.held:
        return ""
    if is_by_proof(state) and not state.proofs and state.round > state.conclusion.rounds:
        return "Nothing is accepted yet, since the search has not come to its final test."
    causes = {_REJECTIONS.get(rule, rule): count for rule, count in facts["turned_down"].items()}
    if waiting := sum(candidate.is_kept for candidate in state.candidates):
        causes["kept in the search but not promoted"] = waiting
    why = _tally(causes)
    gain = facts["smallest_gain"]
    power = "" if gain is None else f"\n{describe_smallest_gain(gain)}"
    return f"Nothing was accepted: {why or 'no candidate was measured'}.{power}"


def _describe_pending(state: RunState, facts: dict[str, Any]) -> str:
    if not (stack := facts["stack"]):
        return ""
    if state.stopped == Stopped.NO_DRAFTS:
        return f"The edits on {stack['branch']} look best so far, and are not proved."
    is_passed_over = stack["score"] is None and state.conclusion.rounds == state.round
    if is_passed_over and all(c.verdict and c.verdict.flags for c in state.stack):
        return (
            f"The edits on {stack['branch']} take out some of your text, and are not shown to "
            f"gain score.\nIf you can do without it, take them with `git merge {stack['branch']}`."
        )
    if is_passed_over:
        return (
            f"The edits on {stack['branch']} look best, but there were too few rollouts or tasks "
            "left to test them.\nRaise the budget or add dev tasks and run again, "
            f"or take them as they are with `git merge {stack['branch']}`."
        )
    if stack["score"] is None:
        return (
            f"The edits on {stack['branch']} have not had their final test yet. "
            f"`git evolve run{state.flags}` continues with them."
        )
    return (
        f"The pending edits are not shown to help: {stack['reason']}.\n"
        "Raise the budget and run again to test them further, "
        f"or take them as they are with `git merge {stack['branch']}`."
    )


def _stack(state: RunState) -> dict[str, Any] | None:
    """The leaders that wait for a proof, with the estimate of the last one that they had."""
    if not is_by_proof(state) or not (stack := state.stack):
        return None
    tried = (
        p.verdict
        for p in reversed(state.proofs)
        if state.waiting_in(p.terms.commit) == stack and p.terms.base == state.incumbent
    )
    verdict = next(tried, None)
    return {
        "candidates": [candidate.number for candidate in stack],
        "commit": state.parent,
        "branch": branch_of(state.name, stack[-1]),
        "score": describe_score(verdict.comparison if verdict else None),
        "reason": verdict and verdict.reason,
    }


def _promotions(state: RunState) -> list[Comparison]:
    """The comparisons that moved the branch, as far as they were made on today's tasks."""
    proofs = (p for p in state.promotions if p.terms.suite == state.rounds[-1].suite)
    return [p.verdict.comparison for p in proofs if p.verdict and p.verdict.comparison]


def _scores(state: RunState) -> dict[str, float | None] | None:
    if not state.rounds:
        return None
    first, last = state.rounds[0], state.rounds[-1]
    # A score on tasks that have since changed is nothing to compare with.
    start = next((found.base for found in _promotions(state)), first.score)
    return {"start": start if first.suite == last.suite else None, "incumbent": state.score}


def _steps(state: RunState) -> dict[str, int]:
    steps = Counter[str]()
    for _, spent in state.payments:
        if spent.step and not spent.test:
            steps[spent.step] += spent.spend.rollouts
    return dict(steps)


def _is_on_unseen_tasks(state: RunState) -> bool:
    return any(proof.terms.tasks for proof in state.promotions[-1:])


def scored_tasks(state: RunState) -> str:
    if _is_on_unseen_tasks(state):
        return "unseen"
    if is_by_proof(state):
        return "evolve and dev" if _promotions(state) else "evolve"
    return "dev" if state.batches else "evolve"


def _diagnostics(state: RunState) -> dict[str, Any] | None:
    """ActiveSaddler's measures of how well the batches were aimed."""
    if not state.examined or is_by_proof(state):
        return None
    fixed, failed = failures_later_fixed(state.examined, state.reflections)
    pulls = [batch.open_arms for batch in state.batches.values() if batch.pattern]
    draws = [batch.open_arms for batch in state.batches.values() if not batch.pattern]
    return {
        "failure_hit_rate": fmean(bool(exam.failed) for exam in state.examined.values()),
        "failures": failed,
        "failures_later_fixed": fixed,
        "pulls": len(pulls),
        "draws": len(draws),
        "open_arms_at_pulls": fmean(pulls) if pulls else None,
        "open_arms_at_draws": fmean(draws) if draws else None,
    }


def _curriculum_rows(facts: dict[str, Any] | None) -> dict[str, str]:
    if facts is None:
        return {}
    choices = (
        f"{facts[f'{kind}s']:,} on {subject} "
        f"({facts[f'open_arms_at_{kind}s']:.1f} patterns open on average)"
        for kind, subject in (("pull", "a known failure pattern"), ("draw", "unseen tasks"))
        if facts[f"{kind}s"]
    )
    return {
        "Batches": ", ".join(choices),
        "Failures": f"in {facts['failure_hit_rate']:.0%} of batches; "
        f"{facts['failures_later_fixed']} of {counted(facts['failures'], 'task')} later fixed",
    }


def _spend(spend: Spend) -> dict[str, float]:
    return {
        "rollouts": spend.rollouts,
        "proposals": spend.proposals,
        "usd": round(spend.usd, 6),
        "unpriced": spend.unpriced,
        "tokens": spend.tokens,
    }


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def list_runs(repo: Repository, *, of_any_config: bool) -> list[RunState]:
    """Returns the runs, including discarded ones, newest first."""
    states = read_logs(repo, "runs", of_any_config=of_any_config, with_discarded=True)
    return sorted((state for state in states if state.start), key=lambda state: -state.updated_at)


def run_entry(state: RunState) -> dict[str, Any]:
    facts, discard = run_facts(state), state.discard
    return {key: facts[key] for key in _SHARED_WITH_STATUS} | {
        "name": own_name(state.name),
        "config": state.config_file.path,
        "accepted": len(state.applied(state.incumbent)),
        "updated": datetime.fromtimestamp(int(state.updated_at), UTC).isoformat(),
        "discarded": discard and {"by": discard.by, "reason": discard.reason},
    }


def describe_runs(states: list[RunState]) -> str:
    rows = [["Run", "Config", "Accepted", "Score", "Spent", "Last used", "State"]]
    for state in states:
        entry = run_entry(state)
        score = (entry["score"] or {}).get("incumbent")
        standing = "discarded" if state.discard else "stopped" if state.stopped else "unfinished"
        rows.append(
            [
                *(entry["name"], entry["config"], str(entry["accepted"])),
                *("-" if score is None else f"{score:.3f}", str(state.spent)),
                entry["updated"][:10],
                "waits for approval" if state.held and not state.discard else standing,
            ]
        )
    return in_columns(rows)
