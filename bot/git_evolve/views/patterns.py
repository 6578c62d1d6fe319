"""The pattern registry, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from git_evolve.records import counted

Row = Mapping[str, Any]


def describe_patterns(rows: Sequence[Row]) -> str:
    return "\n".join(map(describe_pattern, rows))


def describe_pattern(row: Row) -> str:
    more = ", ..." if len(row["tasks"]) > 3 else ""
    facts = [counted(len(row["tasks"]), "task")]
    if row["tasks"]:
        facts[0] += f" ({', '.join(row['tasks'][:3])}{more})"
    if row["repaired_by"]:
        extent = "partly " if row["status"] == "open" else ""
        facts.append(f"{extent}repaired by {row['repaired_by'][:7]}")
    elif row["failed_repairs"]:
        facts.append(counted(row["failed_repairs"], "failed repair"))
    details = ["; ".join(facts), row.get("reason"), *(f"cause: {c}" for c in row.get("causes", ()))]
    heading = f"{row['id']:<4} {row['status']:<8} {row['label']}"
    return f"\n{'':<14}".join([heading, *filter(None, details)])


def describe_score(row: Row) -> str:
    parts = ("severity", "fixability", "breadth", "side_effect")
    rating = ", ".join(f"{part} {row[part]:.2f}" for part in parts)
    heading = f"{row['id']:<4} {row['chance']:>4.0%}  {row['label']}"
    return f"{heading}\n{'':<11}priority {row['priority']:.2f}: {rating}"


def describe_scenario(row: Row) -> str:
    return f"{row['task']} at {row['harness'][:7]}  {row['cause']}".strip()


def describe_attempt(row: Row) -> str:
    how = "aimed at" if row["pulled"] else "seen in passing"
    heading = f"round {row['round'] + 1}, {how}: {row['result']}"
    if row["commit"]:
        heading += f" by candidate {row['candidate']} ({row['commit'][:7]})"
    return "\n    ".join([heading, *row["intents"]])


def describe_decision(row: Row) -> str:
    plan = "try unseen tasks" if row["action"] == "draw" else "work on a known pattern"
    return f"Round {row['round'] + 1} will {plan}, if it can."


DESCRIBERS = {
    "score": describe_score,
    "scenarios": describe_scenario,
    "history": describe_attempt,
    "decide": describe_decision,
}
"""By command, for those whose rows are not patterns."""
