"""The results of `check`, `test`, `review`, `rejudge` and `audit`, in words."""

from typing import Any

from git_evolve.records import Finding, as_text, counted, shorten
from git_evolve.views.costs import describe_costs, describe_spent
from git_evolve.views.log import describe_entry, interval, name_of
from git_evolve.views.task_changes import describe_changes, some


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
            f"Expected spend: {counted(expected['rollouts'], 'rollout')}, {dollars}.",
            f"  {expected['baseline']} to score the harness as it is{proof}, and {about}"
            f"{expected['per_candidate']} for each of up to "
            f"{counted(expected['candidates'], 'candidate')}. Model calls come on top.",
            f"Smallest detectable gain: at most {result['smallest_gain'] * 100:.1f} points; "
            "less if your agent's results vary little between repeats.",
            *_describe_reach(result),
            *(f"Warning: {warning}" for warning in result["warnings"]),
        ]
    )


def _describe_reach(result: dict[str, Any]) -> list[str]:
    reach, tasks = result["reach"], result["tasks"]
    judged = counted(tasks["evolve"] + tasks["dev"], "task")
    review = (
        f"{reach['review']['smallest_gain'] * 100:.0f} points ({describe_spent(reach['review'])})"
    )
    lines = [f"That is for a whole run. On these {judged}, one review can show {review}."]
    if reach["test"]:
        gain, heldout = (
            reach["test"]["smallest_gain"] * 100,
            counted(tasks["heldout"], "held-out task"),
        )
        lines.append(f"On the {heldout}, `test` can show {gain:.0f} points.")
    for each in reach["gains"]:
        trials = f"{counted(each['trials'], 'trial')} of each task, or " if each["trials"] else ""
        lines.append(
            f"  To show {each['gain'] * 100:2.0f} points: {trials}{each['tasks']:,} tasks run once "
            f"({describe_spent(each)})."
        )
    if result["repeats_vary"]:
        return [*lines, "More trials speak only of these tasks; more tasks, of unseen ones too."]
    return [*lines, "As repeats do not vary, fixing about six tasks and breaking none is enough."]


def describe_task(entry: dict[str, Any]) -> str:
    split = f"{entry['split']:<8}" if entry["split"] else ""
    return f"{split}{entry['id']}  {shorten(as_text(entry['task']), 100)}"


def describe_test(result: dict[str, Any]) -> str:
    score = result["score"]
    if score["base"] is None:
        return f"{result['reason'].capitalize()}."
    suite = "held-out tasks" if result["suite"] == "heldout" else f"tasks of {result['suite']}"
    lines = [f"{result['tasks']} {suite}, {counted(result['trials'], 'trial')} each; 90% intervals"]
    for label, side, commit in (("before", "base", "start"), ("after", "candidate", "commit")):
        facts = result[side]
        line = f"  {label:<6} {result[commit][:7]}  {score[side]:.3f}"
        line += f" ({facts['low']:.3f} to {facts['high']:.3f})"
        line += "" if facts["tokens"] is None else f", {facts['tokens']:,.0f} tokens a trial"
        line += f", {facts['missing']} missing and counted as 0" if facts["missing"] else ""
        lines.append(line)
    meaning = "the interval includes zero, so this shows no change"
    if score["low"] > 0 or score["high"] < 0:
        meaning = f"a {'gain' if score['low'] > 0 else 'loss'} whose interval excludes zero"
    change = (score["candidate"] - score["base"]) * 100
    if "reason" in result:
        lines[2:] = [f"{result['reason'].capitalize()}, and there is nothing to compare."]
    else:
        lines.append(f"  change {change:+.1f} ({interval(score)}): {meaning}")
        lines += [f"  {line}" for line in describe_costs(result)]
    if (twice := result["base_twice"]) and "reason" not in result:
        lines += [
            f"Running the 'before' harness twice and keeping each task's better result scores "
            f"{twice['score']:.3f}, for twice the tokens. Compared with that, 'after' is "
            f"{(score['candidate'] - twice['score']) * 100:+.1f} "
            f"({interval(twice)}).",
            f"The two 'before' runs differed by {abs(twice['rerun_change']) * 100:.1f} points.",
        ]
    looks = f"The {suite} have been looked at {counted(result['looks'], 'time')}"
    wear = (
        "; each choice that you base on them makes their score more optimistic"
        if result["looks"] > 1
        else ""
    )
    return "\n".join([*lines, f"{looks}{wear}."])


def describe_review(entry: dict[str, Any]) -> str:
    cost, lines = entry["cost"], [describe_entry(entry)]
    if bounds := entry.get("token_interval"):
        lines.append(f"tokens: {bounds['low']:+z.0%} to {bounds['high']:+z.0%}")
    lines += describe_changes(entry["changed_tasks"])
    if left_out := entry.get("not_measured"):
        lines.append(f"not measured: {some(left_out)}")
    findings = [Finding(**finding) for finding in entry["findings"]]
    lines += map(str, findings[1:])
    if waivable := [finding.id for finding in findings if finding.id]:
        lines.append(f"ids, for `git evolve waive`: {some(waivable)}")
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
        "pending": "The harness is better off without this edit. "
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
