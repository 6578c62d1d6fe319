"""One candidate or review in full: its verdict, the evidence for it, and its diff."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import dropwhile
from statistics import fmean
from typing import Any

import yaml

from git_evolve.config.parsing import suggest
from git_evolve.errors import ConfigError
from git_evolve.evals.listing import load_redaction
from git_evolve.evals.trial_index import TrialIndex
from git_evolve.records import Finding, Verdict, as_text, counted
from git_evolve.redaction import redact_secrets
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal.task_changes import (
    Keyed,
    TaskChange,
    changed_tasks,
    compared_tasks,
    largest_first,
)
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.history import (
    as_number,
    find_candidate,
    last_audit,
    owner_of,
    versions_of,
)
from git_evolve.store.state.run_log import RunLog, read_logs, run_names
from git_evolve.store.state.run_state import DISCARDED, RunState
from git_evolve.views.arithmetic import arithmetic, describe_arithmetic
from git_evolve.views.log import (
    candidate_entry,
    describe_changes,
    describe_effect,
    describe_entry,
    describe_spent,
    fixed_and_broken,
    reviewed_entry,
)
from git_evolve.views.reports import describe_audit

_STAGES = {
    "own": "Its own trials",
    "effect": "Its own effect",
    "stack": "Later trials, together with the other edits that it was tested with",
    "review": "The review's trials",
}
_CLEAR_IN_MIXES = 0.5
"""The least change in a task that is credited to one edit, since mixes differ in others too."""


def show(repo: Repository, name: str | None, given: str) -> dict[str, Any]:
    log, candidate = _find(repo, name, given)
    return _of_candidate(log, candidate) if candidate else _of_review(log)


def show_task(repo: Repository, name: str | None, given: str, task: str) -> dict[str, Any]:
    """Both sides' trials of one task. `ID (dev)` names a dev task whose id is taken."""
    log, candidate = _find(repo, name, given)
    if candidate:
        compared = _tasks_of(log, candidate)[0] + _in_replays(log, candidate.number)
    else:
        assert log.state.review is not None
        compared = compared_tasks(log.results, log.state.review.verdict.comparison)
    by_id = {f"{each.id} (dev)": each for each in compared if each.split == "dev"}
    by_id |= {each.id: each for each in sorted(compared, key=lambda each: each.split)}
    if task not in by_id:
        fix = suggest(task, {each.id for each in compared}) if by_id else "It was compared on none."
        raise ConfigError(f"--task: {given} has no trials of both sides on a task '{task}'. {fix}")
    return by_id[task].with_trials(log.results)


def _find(repo: Repository, name: str | None, given: str) -> tuple[RunLog, Candidate | None]:
    """Look a number up in the run `name`, and a commit in every run and then in the reviews."""
    qualified, (run, _, number) = repo.config_file.qualified, given.rpartition("/")
    known = run_names(repo, of_any_config=True)
    named = [each for each in (qualified(run), run) if each.partition(DISCARDED)[0] in known]
    if as_number(number) is not None and (named or not run):
        log = RunLog(repo, named[0] if named else name or qualified("main")).require_started()
        return log, find_candidate(repo, log.state, number)
    runs = read_logs(repo, "runs", of_any_config=True, with_discarded=True)
    names = [state.name for state in runs if state.start]
    reviews = read_logs(repo, "reviews", of_any_config=True)
    commit = _resolve(repo, given, (state.review.commit for state in reviews if state.review))
    for each in [name] if name else names:
        log = RunLog(repo, each).require_started()
        if candidate := owner_of(log.state, commit):
            return log, candidate
    if own := [state for state in reviews if state.review and state.review.commit == commit]:
        newest = max(own, key=lambda state: (repo.config_file.owns(state.name), state.updated_at))
        return RunLog(repo, newest.name, "reviews"), None
    raise ConfigError(
        f"'{given}' is not a candidate or a reviewed commit. `git evolve log` lists them, and "
        "`git evolve sync` fetches those of other clones. After a squash, try `git evolve blame`."
    )


def _resolve(repo: Repository, given: str, reviewed: Iterable[str]) -> str:
    """Resolve a revision, or the start of a reviewed commit that this clone lacks."""
    try:
        return repo.resolve(given)
    except ConfigError:
        if len(given) >= 7 and len(known := {c for c in reviewed if c.startswith(given)}) == 1:
            return known.pop()
        raise


def _of_candidate(log: RunLog, candidate: Candidate) -> dict[str, Any]:
    state, own, last = log.state, candidate.trial_verdict, candidate.verdict
    stages, found = {"effect" if candidate.effect else "own": own}, candidate.own_comparison
    if candidate.effect and candidate.comparison not in (None, found):
        alone = sum(c.comparison == candidate.comparison for c in state.candidates) == 1
        stages["own" if alone else "stack"] = last
        found = candidate.comparison if alone else found
    elif candidate.comparison and not candidate.effect:
        stages["own" if candidate.comparison == found else "stack"] = last
    audits = dict.fromkeys(last_audit(state, candidate, edit) for edit in candidate.edits)
    entry = candidate_entry(state, candidate)
    return entry | {
        "fixed": list(found.fixed if found else ()),
        "broken": list(found.broken if found else ()),
        "changed_tasks": [task.as_json() for task in _tasks_of(log, candidate)[1]],
        "evidence": _evidence(log, stages),
        "mixes": _mixes(state, candidate),
        "firing": entry.get("firing"),
        "audits": [candidate_entry(state, removal) for removal in audits if removal],
        "diff": _diff(log.repo, candidate.parent, candidate.commit),
    }


def _of_review(log: RunLog) -> dict[str, Any]:
    review = log.state.review
    assert review is not None
    versions = versions_of(log.repo, review)
    changed = changed_tasks(log.results, review.verdict.comparison)
    return (
        {"firing": None}
        | reviewed_entry(log.state)
        | {
            "changed_tasks": [task.as_json() for task in changed],
            "evidence": _evidence(log, {"review": review.verdict}),
            "mixes": None,
            "audits": [],
            "diff": _diff(log.repo, *versions) if versions else None,
        }
    )


def _mixes(state: RunState, candidate: Candidate) -> dict[str, int] | None:
    """How many trials the search asked for with it, and without it, from its first mix on."""
    later = list(dropwhile(lambda mixed: candidate.number not in mixed.candidates, state.mixes))
    counts = Counter[bool]()
    for mixed in (mixed for mixed in later if mixed.base == later[0].base):
        counts[candidate.number in mixed.candidates] += len(mixed.tasks)
    return {"with": counts[True], "without": counts[False]} if candidate.effect else None


def _evidence(log: RunLog, stages: dict[str, Verdict | None]) -> list[dict[str, Any]]:
    return [
        {"of": stage} | arithmetic(log.results, verdict)
        for stage, verdict in stages.items()
        if verdict and verdict.comparison
    ]


def _diff(repo: Repository, parent: str, commit: str | None) -> str | None:
    if commit is None or not repo.objects.exists(commit):  # another clone may have held it back
        return None
    load_redaction(repo)
    return redact_secrets("".join(change.patch for change in repo.objects.changes(parent, commit)))


def describe_shown(entry: dict[str, Any]) -> str:
    facts = {
        "branch": entry["branch"],
        "built on": entry["parent"] and f"candidate {entry['parent']}",
        "origin": entry.get("origin"),
        "patterns": ", ".join(entry["patterns"]),
        "fires": entry["firing"] is not None and f"in {entry['firing']:.0%} of rollouts",
    }
    stages = {stage["of"] for stage in entry["evidence"]}
    whose = "with the edits that it was tested with, " * ("stack" in stages)
    whose = "in mixes, " if stages == {"effect"} else whose
    lines = [f"{key}: {text}" for key, text in facts.items() if text]
    lines += [whose + text for text in describe_changes(*fixed_and_broken(entry["changed_tasks"]))]
    parts = [describe_entry(entry) + _indented([*lines, f"spent: {describe_spent(entry['cost'])}"])]
    if entry["findings"]:
        parts.append("Findings" + _indented(str(Finding(**each)) for each in entry["findings"]))
    for stage in entry["evidence"]:
        said = [] if entry["reason"].startswith(stage["reason"]) else [stage["reason"]]
        lines = _describe_mixes(entry) if stage["of"] == "effect" else describe_arithmetic(stage)
        parts.append(_STAGES[stage["of"]] + _indented([*said, *lines]))
    if entry["audits"]:
        parts.append("Last audit" + _indented(map(describe_audit, entry["audits"])))
    absent = "This clone lacks the commit." if entry["commit"] else "No commit was kept."
    diff = entry["diff"] or absent
    return "\n\n".join([*parts, diff.replace("\r\n", "\n").rstrip("\n")])


def _describe_mixes(entry: dict[str, Any]) -> list[str]:
    counts = entry["mixes"]
    return [
        f"effect    {describe_effect(entry['effect'])}",
        f"mixes     {counted(counts['with'], 'trial')} with it, and {counts['without']:,} without",
        "A regression over these and the run's other trials gave the estimate.",
    ]


def _indented(lines: Iterable[str]) -> str:
    return "".join(f"\n{textwrap.indent(line, '    ')}" for line in lines)


def _tasks_of(log: RunLog, candidate: Candidate) -> tuple[list[TaskChange], list[TaskChange]]:
    """The tasks that a candidate was compared on, and those of them that changed.

    Its mixes are used only if it had no direct comparison.
    """
    for found in (candidate.comparison, candidate.own_comparison):
        if compared := compared_tasks(log.results, found):
            return compared, largest_first(task for task in compared if task.change)
    compared = _in_mixes(log, candidate.number) if candidate.effect else []
    return compared, largest_first(t for t in compared if abs(t.change) > _CLEAR_IN_MIXES)


def _in_mixes(log: RunLog, number: int) -> list[TaskChange]:
    own = [mixed for mixed in log.state.mixes if number in mixed.candidates]
    places = {(mixed.base, mixed.setup) for mixed in own[-1:]}
    keys = {m.key: number in m.candidates for m in log.state.mixes if (m.base, m.setup) in places}
    sides: dict[str, tuple[list[Keyed], list[Keyed]]] = defaultdict(lambda: ([], []))
    for key, is_on in keys.items():
        for trials in log.results.history(key).values():
            sides[trials[0].task][is_on].extend((key, trial) for trial in trials)
    return _named(log, sides)


def _in_replays(log: RunLog, number: int) -> list[TaskChange]:
    """The stored rollouts that it has been run on to their end."""
    sides: dict[str, tuple[list[Keyed], list[Keyed]]] = defaultdict(lambda: ([], []))
    own = {(r.source, r.key, r.trial): None for r in log.state.replays if r.candidate == number}
    for source, key, trial in own:
        for (task, each), after in log.results.trials(key).items():
            if each == trial and (before := log.results.trials(source).get((task, trial))):
                sides[task][0].append((source, before))
                sides[task][1].append((key, after))
    return _named(log, sides)


def _named(log: RunLog, sides: dict[str, tuple[list[Keyed], list[Keyed]]]) -> list[TaskChange]:
    trial_index = TrialIndex.of_run(log)
    named = ((trial_index.task(task), two) for task, two in sides.items() if all(two))
    return [TaskChange(*task, *two) for task, two in named if task and task[1] != "heldout"]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def readable(value: object) -> str:
    """Text as it is, and anything else as YAML, in which long strings keep their lines."""
    if not isinstance(value, dict | list):
        return as_text(value)
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100).rstrip()


def describe_sides(task: dict[str, Any]) -> str:
    parts = [f"Task {task['id']} ({task['split']})"]
    if step := task.get("parted_at"):
        parts.append(f"The two sides below got the same replies, and parted at model call {step}.")
    elif "parted_at" in task:
        parts.append("The two sides below made the very same model calls.")
    for name, title in (("base", "Without the change"), ("candidate", "With the change")):
        side = task[name]
        mean = f"{fmean(side['scores']):.2f} in {counted(len(side['scores']), 'trial')}"
        lines = [f"{title}: {mean}. This one scored {side['score']:g}."]
        for key in ("feedback", "output", "trace"):
            if side[key] not in (None, ""):
                lines += [f"  {key}:", textwrap.indent(readable(side[key]), " " * 4)]
        if side["output"] is None and side["trace"] is None:
            lines.append(
                "  No output or trace is here: the runner gave none, it has expired, or another "
                "clone has it (`git evolve sync --traces`)."
            )
        parts.append("\n".join(lines))
    return "\n\n".join(parts)
