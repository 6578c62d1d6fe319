"""What `brief` and `submit` print."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from git_evolve.records import COMPONENTS, as_text, clipped
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState

_EDITS_SHOWN, _LINE_CHARACTERS = 10, 200


def describe_brief(brief: Mapping[str, Any]) -> str:
    """The part that a reader needs first. The draft's `brief.json` has it all."""
    guards = (f"{name} {as_text(guard)}" for name, guard in brief["guards"].items())
    cap = brief["max_cost_growth"]
    growth = [] if cap is None else [f"{cap:.0%} more {brief['cost']} than at the run's start"]
    rows = {
        "Edit in": brief["folder"],
        "About": brief["about"],
        "Advice": brief["instructions"],
        "Score": f"{brief['score']:.3f}",
        "Limits": ", ".join([f"{brief['max_changed_lines']} changed lines", *growth, *guards]),
        "Budget left": ", ".join(f"{name} {left:g}" for name, left in brief["budget_left"].items()),
        "Aim at": brief["target"],
        "Full brief": Path(brief["folder"]).with_name("brief.json"),
        "All traces": brief["evidence"],
        "Also open": ", ".join(f"draft {name}" for name in brief["other_drafts"]),
    }
    lines = [f"Draft {brief['id']} is open."]
    lines += [f"{name:<12} {value}" for name, value in rows.items() if value]
    lines += ["", "Failures:"] if brief["failures"] else []
    for each in brief["failures"]:
        older = " (on another version of the harness)" * each["other_harness"]
        lines.append(f"  {each['id']}{older}: {_line(each['task'])}")
        lines += [f"    {_line(each['feedback'])}"] if each["feedback"] else []
    lines += ["", "Earlier edits:"] if brief["history"] else []
    for past in brief["history"][-_EDITS_SHOWN:]:
        lines.append(f"  {past['candidate']} {_line(past['hypothesis'])}")
        lines.append(f"    {past['verdict']}: {past['reason']}")
    return "\n".join(lines)


def after_brief(state: RunState, brief: Mapping[str, Any]) -> str:
    command = f"git evolve submit {brief['id']} --hypothesis TEXT --component NAME{state.flags}"
    return (
        f"make one change in that folder, then `{command}`. NAME is one of {', '.join(COMPONENTS)}."
    )


def submission_entry(candidate: Candidate) -> dict[str, Any]:
    """Its findings name no task that a proposer may not see."""
    return {
        "candidate": candidate.number,
        "verdict": candidate.stage.verdict,
        "commit": candidate.commit,
        "findings": [finding.for_proposer().as_json() for finding in candidate.findings or ()],
    }


def describe_submission(candidate: Candidate) -> str:
    if candidate.findings:
        return "\n".join(str(finding.for_proposer()) for finding in candidate.findings)
    assert candidate.verdict is not None
    return (
        f"Candidate {candidate.number} {candidate.verdict.outcome}: {candidate.verdict.explanation}"
    )


def after_submission(state: RunState, candidate: Candidate) -> tuple[str, str]:
    """What happened, and the next step."""
    if candidate.findings:
        kept = "" if candidate.verdict else " The draft is still open."
        return f"The critic refused it.{kept}", "remove each cause, and submit it again."
    run = f"`git evolve run{state.flags}` measures it"
    return "It is submitted.", f"{run}, together with any others that you submit first."


def _line(value: object) -> str:
    return clipped(as_text(value), _LINE_CHARACTERS)
