"""The last lines of a command: what happened, what it cost, and what to type next."""

import shlex
from collections.abc import Sequence

from git_evolve.config.location import own_name
from git_evolve.events import Stopped
from git_evolve.records import Spend, counted
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Stage
from git_evolve.store.state.run_state import RunState
from git_evolve.views.headline import headline, is_harmful
from git_evolve.views.log import Entry

_MEANINGS = {
    "rejected": "is rejected",
    "inconclusive": "is not shown to be better or worse",
    "screened": "did not pass the checks for leaks and cheating, so it was not measured",
    "held": "has passed, and waits for your approval",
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


def of_run(state: RunState, merge: Entry, since: float, paid: Spend) -> str:
    new = sum(c.stage is Stage.ACCEPTED and c.judged_at >= since for c in state.candidates)
    happened = (
        f"{state.branch} gained {counted(new, 'candidate')}."
        if new
        else "Nothing new was accepted."
    )
    return ending(happened, paid, next_for_run(state, merge))


def next_for_run(state: RunState, merge: Entry) -> str:
    """`merge` is the run's headline."""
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
    takes = f"`git merge {state.branch}` takes the accepted edits."
    if merge["state"] == "conflict":
        return f"`{merge['command']}` resolves the conflict."
    if is_harmful(merge):
        return _advice_on_harm(state)
    if "command" in merge:
        tasks = "the held-out" if merge["score"] else "unseen"
        return f"`{merge['command']}` measures this merge on {tasks} tasks, and {takes}"
    if merge["state"] == "measured":
        return takes
    config = state.config_file.path
    remedies = {
        "budget": f"raise `budget` in {config} and commit",
        "no_ideas": f"change `proposer` or `instructions` in {config} and commit",
        "all_pass": "add harder tasks and commit",
        "no_drafts": f"`git evolve brief{flags}` opens a draft for you to edit and submit",
    }
    first = remedies.get(state.stop_cause or "", f"`git evolve log{flags}` lists what was tried")
    return f"{first}, and `git evolve run{flags}` goes on."


def _advice_on_harm(state: RunState) -> str:
    return f"`git evolve revert{state.flags}` undoes the last change. Do not merge it as it is."


def of_review(entry: Entry, head: str, flag: str, paid: Spend) -> str:
    """The ending of `review`. `flag` is the `--config` flag that advised commands need."""
    commit, verdict = entry["commit"][:7], entry["verdict"]
    name = commit if head == "HEAD" else head
    advice = _advice_to_inspect(entry, f"{commit}{flag}")
    if verdict == "accepted":
        advice = f"`git merge {shlex.quote(name)}` takes it."
    elif not entry["harness_changed"]:
        advice = "merge it when your other checks pass."
        if entry.get("not_measured"):
            advice += " If your agent reads a data file that it changes, add `--include PATH`."
        return ending(f"{name} leaves the harness as it is.", paid, advice)
    elif more := entry.get("more_rollouts"):
        total = entry["cost"]["rollouts"] + more
        advice = f"to settle it, commit `budget: {{rollouts: {total}}}` and review again. {advice}"
    return ending(f"{name} {_meaning(entry)}.", paid, advice)


def of_candidate(repo: Repository, state: RunState, entry: Entry, paid: Spend) -> str:
    number, verdict = entry["candidate"], entry["verdict"]
    advice = _advice_to_inspect(entry, f"{number}{state.flags}")
    if verdict in ("accepted", "held"):
        advice = next_for_run(state, headline(repo, state))
    meaning = f"is on {state.branch}" if verdict == "accepted" else _meaning(entry)
    return ending(f"Candidate {number} {meaning}.", paid, advice)


def _meaning(entry: Entry) -> str:
    """A saving is accepted even if its score is a little lower, so it is not called better."""
    verdict, score = entry["verdict"], entry["score"]
    if verdict != "accepted":
        return _MEANINGS.get(verdict, f"is {verdict}")
    if entry["rule"] == "saving":
        return "costs less, and loses no more score than the margin allows"
    return "is better" if score["low"] > 0 else "is accepted, but is not shown to score higher"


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
        if state.line(state.incumbent):
            whole = f"git evolve test{flags} --base {state.start[:7]}"
            as_it_is = f"`{whole}` compares with where the run started."
        advice = f"`git evolve run{flags}` searches; {as_it_is}"
        return ending("Nothing was measured.", paid, advice)
    if "reason" in result:
        return ending("Only one harness was scored.", paid, f"`git evolve run{flags}` searches.")
    tested = state.branch if result["commit"] == state.incumbent else result["commit"][:7]
    merge = f"`git merge {tested}`"
    if score["low"] > 0:
        return ending("The gain holds on unseen tasks.", paid, f"{merge} takes it.")
    if score["high"] < 0:
        return ending("It does worse on unseen tasks.", paid, _advice_on_harm(state))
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
