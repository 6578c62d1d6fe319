"""The results of commands such as `check`, `test`, `review`, `forget` and `sync`, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from git_evolve.records import Finding, as_text, counted, join_first, shorten
from git_evolve.stats.power import describe_smallest_gain
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.git.remote import Remote
from git_evolve.store.journal.waivers import Screening
from git_evolve.store.state.run_log import RunLog, read_logs
from git_evolve.views.headline import describe_suite
from git_evolve.views.log import (
    cost_lines,
    describe_changes,
    describe_entry,
    describe_spent,
    fixed_and_broken,
    interval,
    name_of,
    score_change,
)


def describe_check(result: dict[str, Any]) -> str:
    trial, expected = result["trial"], result["expected"]
    tokens = "" if trial["tokens"] is None else f", {trial['tokens']:,.0f} tokens"
    dollars = "at a cost that the runner does not report"
    if expected["usd"] is not None:
        dollars = f"about ${expected['usd']:,.2f} at that task's price"
    proof = f", up to {expected['proof']} for the final test" if expected["proof"] else ""
    about = "about " if proof else ""
    tasks = ", ".join(f"{count} {split}" for split, count in result["tasks"].items())
    return "\n".join(
        [
            f"{result['config']} is valid: {counted(result['harness_files'], 'harness file')}; "
            f"tasks: {tasks}.",
            f"Tried task '{trial['id']}': score {trial['score']:g}{tokens}.",
            *_describe_gateway(result["gateway"], has_tokens=bool(trial["tokens"])),
            f"Expected spend: {counted(expected['rollouts'], 'rollout')}, {dollars}.",
            f"  {expected['baseline']} to score the harness as it is{proof}, and {about}"
            f"{expected['per_candidate']} for each of up to "
            f"{counted(expected['candidates'], 'candidate')}. Model calls come on top.",
            describe_smallest_gain(result["smallest_gain"]),
            *_describe_power(result),
            *(f"Warning: {warning}" for warning in result["warnings"]),
        ]
    )


def _describe_gateway(seen: dict[str, Any] | None, *, has_tokens: bool) -> Iterator[str]:
    if seen is None:
        if has_tokens:
            yield (
                "The agent bypasses the gateway. So no call is replayed, edited code holds the "
                "real key, costs are the runner's word, and outages are guessed from errors."
            )
    elif seen["replayed"] is None:
        yield f"The gateway saw {counted(seen['calls'], 'model call')} for that task."
    else:
        calls = counted(seen["calls"], "model call")
        yield f"In a second run of that task, the gateway replayed {seen['replayed']} of {calls}."
        if seen["first_difference"]:
            yield f"  The first difference: {seen['first_difference']}."


def _describe_power(result: dict[str, Any]) -> list[str]:
    reach, tasks = result["reach"], result["tasks"]
    judged = counted(tasks["evolve"] + tasks["dev"], "task")
    review, test = reach["review"], reach["test"]
    gain = f"{review['smallest_gain'] * 100:.0f} points ({describe_spent(review)})"
    lines = [f"On these {judged}, one review can show {gain}."]
    if test:
        heldout = counted(tasks["heldout"], "held-out task")
        lines.append(f"On the {heldout}, `test` can show {test['smallest_gain'] * 100:.0f} points.")
    for each in reach["gains"]:
        trials = f"{counted(each['trials'], 'trial')} of each task, or " if each["trials"] else ""
        lines.append(
            f"  To show {each['gain'] * 100:2.0f} points: {trials}{each['tasks']:,} tasks run once "
            f"({describe_spent(each)})."
        )
    if result["repeats_vary"]:
        return [*lines, "More trials speak only of these tasks; more tasks, of unseen ones too."]
    return [*lines, "As repeats do not vary, only more tasks can show a smaller gain."]


def describe_task(entry: dict[str, Any]) -> str:
    split = f"{entry['split']:<8}" if entry["split"] else ""
    return f"{split}{entry['id']}  {shorten(as_text(entry['task']), 100)}"


def describe_test(result: dict[str, Any]) -> str:
    score = result["score"]
    if score["base"] is None:
        return f"{_capital(result['reason'])}."
    suite = describe_suite(result["suite"], result["tasks"])
    lines = [f"{suite}, {counted(result['trials'], 'trial')} each; 90% intervals"]
    for label, side, commit in (("before", "base", "start"), ("after", "candidate", "commit")):
        facts = result[side]
        line = f"  {label:<6} {result[commit][:7]}  {score[side]:.3f}"
        line += f" ({facts['low']:.3f} to {facts['high']:.3f})"
        line += "" if facts["tokens"] is None else f", {facts['tokens']:,.0f} tokens a trial"
        line += f", {facts['missing']} missing and counted as 0" if facts["missing"] else ""
        lines.append(line)
    if "reason" in result:
        lines[2:] = [f"{_capital(result['reason'])}, and there is nothing to compare."]
    else:
        lines += _describe_test_change(result)
    looks = f"These tasks have been looked at {counted(result['looks'], 'time')}"
    if result["looks"] > 1:
        looks += "; each choice that you base on them makes their score more optimistic"
    return "\n".join([*lines, f"{looks}."])


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _describe_test_change(result: dict[str, Any]) -> Iterator[str]:
    score, meaning = result["score"], "the interval includes zero, so this shows no change"
    if score["low"] > 0 or score["high"] < 0:
        meaning = f"a {'gain' if score['low'] > 0 else 'loss'} whose interval excludes zero"
    yield f"  change {score_change(score)}: {meaning}"
    yield from (f"  {line}" for line in cost_lines(result))
    if twice := result["base_twice"]:
        yield (
            f"Running the 'before' harness twice and keeping each task's better result scores "
            f"{twice['score']:.3f}, for twice the tokens. Compared with that, 'after' is "
            f"{(score['candidate'] - twice['score']) * 100:+.1f} ({interval(twice)})."
        )
        yield f"The two 'before' runs differed by {abs(twice['rerun_change']) * 100:.1f} points."


def describe_review(entry: dict[str, Any]) -> str:
    cost, lines = entry["cost"], [describe_entry(entry)]
    if bounds := entry.get("token_interval"):
        lines.append(f"tokens: {bounds['low']:+z.0%} to {bounds['high']:+z.0%}")
    lines += describe_changes(*fixed_and_broken(entry["changed_tasks"]))
    if entry["included"]:
        lines.append(f"included: {join_first(entry['included'])}")
    if left_out := entry.get("not_measured"):
        lines.append(f"not measured: {join_first(left_out)}")
    findings = [Finding(**finding) for finding in entry["findings"]]
    lines += map(str, findings[1:])
    if waivable := [finding.id for finding in findings if finding.id]:
        lines.append(f"ids, for `git evolve waive`: {join_first(waivable)}")
    return "\n    ".join([*lines, f"spent: {describe_spent(cost)}"])


def describe_rejudged(entry: dict[str, Any]) -> str:
    return (
        f"{entry['commit'][:7]} {entry['candidate']} was {entry['was']}, would be "
        f"{entry['verdict']}, on {counted(entry['pairs'], 'pair')}\n    {entry['reason']}"
    )


def describe_removal(entry: dict[str, Any]) -> str:
    return f"{describe_entry(entry)}\n    {_advice(entry)}"


def describe_audit(removal: dict[str, Any]) -> str:
    return f"{_advice(removal)}\nWithout it ({name_of(removal)}): {removal['reason']}"


def _advice(removal: dict[str, Any]) -> str:
    advice = {
        "pending": "This edit does harm, or gains less than it costs. "
        f"To remove it: git merge {removal['branch']}",
        "rejected": "The edit is still worth keeping.",
        "inconclusive": "The edit is not shown to help, nor to be safe to remove.",
    }
    return advice.get(removal["verdict"], "It was not measured.")


def describe_collected(result: dict[str, Any]) -> str:
    branches = f"{result['branches']:,} branch{'' if result['branches'] == 1 else 'es'}"
    lines = [f"Expired {counted(result['traces'], 'trace')} and {branches}."]
    if result["containers"]:
        lines.append(f"Removed {counted(result['containers'], 'leftover container')}.")
    return "\n".join(
        [*lines, "Git frees the disk space later.\nNext: `git gc --prune=now` frees it at once."]
    )


def screening_entry(screening: Screening) -> dict[str, Any]:
    entry = {"findings": [finding.as_json() for finding in screening.findings]}
    waived = [waiver.as_json() for waiver in screening.waived]
    return entry | ({"waived": waived} if waived else {})


def describe_screening(screening: Screening) -> str:
    lines = [f"{found} [{found.id}]" if found.id else str(found) for found in screening.findings]
    if any(finding.id for finding in screening.findings):
        lines.append("If a finding is wrong: git evolve waive ID --reason TEXT")
    return "\n".join([*map(str, screening.waived), *(lines or ["No findings."])])


def describe_new_void(entry: dict[str, Any]) -> str:
    if not entry["trials"]:
        return "No stored trial that still counts matches, so nothing was recorded."
    done = "Voided" if entry["recorded"] else "This would void"
    text = f"{done} {counted(entry['trials'], 'trial')}.\n{_affected_verdicts(entry)}"
    if entry["verdicts"] and entry["recorded"]:
        text += (
            "\nNo verdict or branch has changed.\nNext: repeat a `git evolve review` to judge it "
            "anew; `git evolve audit` measures a run's accepted edits again."
        )
    return text


def describe_void(entry: dict[str, Any]) -> str:
    who = f"{entry['by']} ({entry['chosen']})" if entry["by"] else "the bot"
    why = entry["reason"] and f": {entry['reason']}"
    head = f"{entry['at']}  {counted(entry['trials'], 'trial')} voided by {who}{why}"
    return f"{head}\n{_affected_verdicts(entry)}"


def _affected_verdicts(entry: dict[str, Any]) -> str:
    lines = (
        f"  {name_of(each) if each['run'] else 'The review'} "
        f"({(each['commit'] or 'no commit')[:9]}, {each['verdict']}) rested on "
        f"{each['voided']:,} of them, among its {each['trials']:,}."
        for each in entry["verdicts"]
    )
    return "\n".join(lines) or "  No verdict lists any of them among its trials."


def describe_sync(remote: Remote, done: Mapping[str, list[str]]) -> str:
    lines = [
        f"Fetched the run '{name}': git log --notes=evolve {EVOLUTION}{name}"
        for name in done["fetched"]
    ]
    if done["pushed"]:
        branches = (ref for ref in done["pushed"] if ref.startswith("refs/heads/"))
        names = "".join(f", and updated {ref.removeprefix('refs/heads/')}" for ref in branches)
        lines.append(f"Pushed the records to {remote.name}{names}.")
    if done["refused"]:
        return "\n".join(lines or ["Nothing was pushed."])
    if done["held_back"]:
        again = f"Next: push your own commits, then `git evolve sync{_flag(remote)}`."
        return "\n".join([*(lines or ["The records are up to date."]), again])
    return "\n".join([*(lines or ["Up to date."]), f"Next: {_after_sync(remote, done)}"])


def _after_sync(remote: Remote, done: Mapping[str, list[str]]) -> str:
    runs = read_logs(remote.repo, "runs", of_any_config=True)
    for run in runs:
        if f"refs/heads/{run.branch}" in done["pushed"] and run.line(run.incumbent):
            return f"`git evolve pr{run.flags}{_flag(remote)}` opens or updates its pull request."
    own = (run for run in runs if remote.repo.config_file.owns(run.name))
    if shown := next((run for run in runs if run.name in done["fetched"]), next(own, None)):
        return f"`git evolve status{shown.flags}` shows where the run stands."
    return f"`git evolve run{remote.repo.config_file.flag}` starts a run."


def describe_offer(remote: Remote, offer: Mapping[str, Any], base: str) -> str:
    state = RunLog(remote.repo, offer["run"]).state
    run = f"`git evolve run{state.flags} --remote {remote.name}`"
    lines = []
    if offer["number"]:
        lines.append(f"Pull request {offer['number']} offers {state.branch} to {base}.")
    if singles := offer["candidates"]:
        lines.append(f"Offered {counted(len(singles), 'candidate')} separately.")
    if lines:
        return "\n".join([*lines, f"Next: merge or close it; {run} then goes on from your answer."])
    return f"Next: {run} looks for more edits."


def _flag(remote: Remote) -> str:
    return "" if remote.name == "origin" else f" --remote {remote.name}"
