"""The last lines of a command: what happened, what it cost, and what to type next."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from git_evolve.config.location import own_name
from git_evolve.events import Stopped
from git_evolve.records import Spend, counted
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Stage
from git_evolve.store.state.run_state import RunState

Entry = Mapping[str, Any]
_MEANINGS = {
    "accepted": "is better",
    "rejected": "is rejected",
    "inconclusive": "is not shown to be better or worse",
    "screened": "did not pass the checks for leaks and cheating, so it was not measured",
    "held": "is better, and waits for your approval",
    "invalid": "could not be measured",
}


def ending(happened: str, paid: Spend | None, advice: str) -> str:
    """Joins the three parts. `paid` is None for a command that never costs anything."""
    cost = (
        "" if paid is None else " It cost nothing." if paid == Spend() else f" Spent now: {paid}."
    )
    return f"{happened}{cost}\nNext: {advice}"


def of_check(repo: Repository, paid: Spend) -> str:
    config = repo.config_file
    changed = repo.git(
        "--no-optional-locks", "status", "--porcelain", "--", f":(literal){config.path}"
    )
    base = shlex.quote(repo.git("branch", "--show-current") or "HEAD")
    advice = (
        f"`git evolve run{config.flag}` searches, and "
        f"`git evolve review BRANCH --base {base}{config.flag}` judges a change of yours."
    )
    return ending(
        "The config works.", paid, f"commit {config.path}. Then " * bool(changed) + advice
    )


def of_run(repo: Repository, state: RunState, since: float, paid: Spend) -> str:
    new = sum(c.stage is Stage.ACCEPTED and c.judged_at >= since for c in state.candidates)
    happened = (
        f"{state.branch} gained {counted(new, 'candidate')}."
        if new
        else "Nothing new was accepted."
    )
    return ending(happened, paid, next_for_run(repo, state))


def next_for_run(repo: Repository, state: RunState) -> str:
    flags = state.flags
    if state.discard:
        return f"`git evolve log{flags}` lists what this discarded run tried."
    if state.held:
        number = state.held[0].number
        return f"read `git evolve show {number}{flags}`, then `git evolve approve {number}{flags}`."
    if state.stopped == Stopped.NO_DRAFTS and any(c.is_pending for c in state.candidates):
        return (
            f"`git evolve brief{flags}` opens another draft. When you have no more ideas, "
            f"`git evolve run --finish{flags}` tests the best edits and gives the verdict."
        )
    if _has_unmerged_edits(repo, state):
        merge = f"`git merge {state.branch}` takes the accepted edits."
        is_tested = any(test.result["commit"] == state.incumbent for test in state.tests)
        return merge if is_tested else f"`git evolve test{flags}` scores unseen tasks, and {merge}"
    config = state.config_file.path
    remedies = {
        "budget": f"raise `budget` in {config} and commit",
        "no_ideas": f"change `proposer` or `instructions` in {config} and commit",
        "all_pass": "add harder tasks and commit",
        "no_drafts": f"`git evolve brief{flags}` opens a draft for you to edit and submit",
    }
    first = remedies.get(state.stop_cause or "", f"`git evolve log{flags}` lists what was tried")
    return f"{first}, and `git evolve run{flags}` goes on."


def _has_unmerged_edits(repo: Repository, state: RunState) -> bool:
    """Whether HEAD lacks accepted edits. It compares files, since a squash keeps no commit."""
    objects, taken = repo.objects, {c for tip in state.taken for c in state.line(tip)}
    line = (candidate for candidate in state.line(state.incumbent) if candidate not in taken)
    files = {path for candidate in line for edit in candidate.edits for path in edit.files}
    differs = any(
        objects.entry(objects.head, p) != objects.entry(state.incumbent, p) for p in files
    )
    return differs and not (objects.head and repo.is_ancestor(state.incumbent, objects.head))


def of_review(entry: Entry, head: str, flag: str, paid: Spend) -> str:
    """The ending of `review`. `flag` is the `--config` flag that advised commands need."""
    commit, verdict = entry["commit"][:7], entry["verdict"]
    name = commit if head == "HEAD" else head
    advice = _advice_to_inspect(entry, f"{commit}{flag}")
    if verdict == "accepted":
        advice = f"`git merge {shlex.quote(name)}` takes it."
    elif not entry["harness_changed"]:
        return ending(
            f"{name} leaves the harness as it is.", paid, "merge it when your other checks pass."
        )
    elif more := entry.get("more_rollouts"):
        total = entry["cost"]["rollouts"] + more
        advice = f"to settle it, commit `budget: {{rollouts: {total}}}` and review again. {advice}"
    return ending(f"{name} {_MEANINGS[verdict]}.", paid, advice)


def of_candidate(repo: Repository, state: RunState, entry: Entry, paid: Spend) -> str:
    number, verdict = entry["candidate"], entry["verdict"]
    if verdict == "accepted":
        return ending(f"Candidate {number} is on {state.branch}.", paid, next_for_run(repo, state))
    advice = _advice_to_inspect(entry, f"{number}{state.flags}")
    advice = next_for_run(repo, state) if verdict == "held" else advice
    return ending(f"Candidate {number} {_MEANINGS.get(verdict, f'is {verdict}')}.", paid, advice)


def _advice_to_inspect(entry: Entry, name: str) -> str:
    if entry["verdict"] == "screened":
        return _advice_on_findings(entry["findings"])
    tasks = sorted(entry.get("changed_tasks", ()), key=lambda t: t["candidate"] - t["base"])
    if not tasks:
        return f"`git evolve show {name}` prints the evidence."
    task = shlex.quote(tasks[0]["id"])
    return f"`git evolve show {name} --task {task}` prints what both sides did on a task."


def _advice_on_findings(findings: Sequence[Entry]) -> str:
    if waivable := next((finding["id"] for finding in findings if "id" in finding), None):
        waive = f"`git evolve waive {waivable} --reason TEXT`"
        return f"correct the change or, if a finding is wrong, {waive}; then ask again."
    return "correct the change, and ask again."


def of_screen(findings: Sequence[Entry], head: str, base: str, flag: str) -> str:
    if findings:
        return ending("No rollout was run.", None, _advice_on_findings(findings))
    review = f"git evolve review {shlex.join([head, '--base', base])}{flag}"
    return ending("No rollout was run.", None, f"`{review}` measures it.")


def of_test(state: RunState, result: Entry, paid: Spend) -> str:
    score, flags = result["score"], state.flags
    if score["base"] is None:
        as_it_is = f"`git evolve test {state.branch}{flags}` scores the harness as it is."
        advice = f"`git evolve run{flags}` searches; {as_it_is}"
        return ending("Nothing was measured.", paid, advice)
    if "reason" in result:
        return ending("Only the start was scored.", paid, f"`git evolve run{flags}` searches.")
    tested = state.branch if result["commit"] == state.incumbent else result["commit"][:7]
    merge = f"`git merge {tested}`"
    if score["low"] > 0:
        return ending("The gain holds on unseen tasks.", paid, f"{merge} takes it.")
    if score["high"] < 0:
        return ending(
            "It does worse on unseen tasks.",
            paid,
            f"`git evolve revert{flags}` undoes the last change.",
        )
    return ending(
        "These tasks show no change.",
        paid,
        f"add unseen tasks to narrow the interval, or take it with {merge}.",
    )


def of_audit(state: RunState, removals: Sequence[Entry], paid: Spend) -> str:
    if offers := [removal for removal in removals if removal["verdict"] == "pending"]:
        happened = f"Worth removing: {len(offers)} of {counted(len(removals), 'edit')}."
        return ending(happened, paid, f"`git merge {offers[0]['branch']}` removes one.")
    happened = f"None of {counted(len(removals), 'audited edit')} is worth removing."
    happened = happened if removals else "Nothing was audited."
    return ending(happened, paid, f"`git evolve run{state.flags}` looks for more.")


def of_discard(old: RunState) -> str:
    name = own_name(old.name).partition("@")[0]
    kept = f" Its edits stay on {old.branch}." if old.incumbent != old.start else ""
    happened = (
        f"The run '{name}' is set aside as '{own_name(old.name)}', having spent {old.spent}.{kept} "
        "Its stored trials are still reused."
    )
    return ending(
        happened, None, f"`git evolve run{old.config_file.flags_for(name)}` starts afresh."
    )
