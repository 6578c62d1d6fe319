"""Showing what the gateway sees of one task, and how much of a second run of it is replayed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from git_evolve.errors import BudgetSpentError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.gateway.meter import Call
from git_evolve.evals.harness import open_harness
from git_evolve.records import Task, clipped
from git_evolve.redaction import redact_json

_FAR_MORE = 1.5
_CONTEXT, _LONGEST = 30, 90


@dataclass
class ReplayCheck:
    """Make it once a harness is prepared, and before its first rollout."""

    evaluator: Evaluator

    def __post_init__(self) -> None:
        self._seen: dict[tuple[Task, int], tuple[Sequence[Call], float | None]] = {}
        if gateway := self.evaluator.gateway:
            gateway.seen = self._seen

    async def check(self, task: Task) -> tuple[dict[str, Any] | None, list[str]]:
        """Call after trial 0 of `task`. Returns the facts, or None without a gateway; and warns."""
        if not self.evaluator.gateway:
            return None, []
        first, reported = self._seen.pop((task, 0))
        second = await self._again(task) if first else []
        facts = {
            "calls": len(second or first),
            "replayed": sum(not call.is_paid for call in second) if second else None,
            "first_difference": _first_difference(first, second),
        }
        if (reported or 0) <= _FAR_MORE * (tokens := sum(call.spend.tokens for call in first)):
            return facts, []
        return facts, [
            f"The runner reports {reported:,.0f} tokens for task '{task.id}', and the gateway saw "
            f"{tokens:,.0f}. If the agent also calls a model in another way, let that client read "
            "its address from a variable too, or set `runner.gateway: false`."
        ]

    async def _again(self, task: Task) -> Sequence[Call]:
        """In a checkout of its own, as a candidate would be, since its path may be in a prompt."""
        commit = self.evaluator.project.commit
        try:
            async with open_harness(self.evaluator, commit, "a replay", key="again") as again:
                await again.measure([task], range(1))
        except BudgetSpentError:
            return []
        return self._seen.get((task, 0), ([], None))[0]


def _first_difference(first: Sequence[Call], second: Sequence[Call]) -> str | None:
    """Why the first call that had to be paid for again was not replayed."""
    number = next((n for n, call in enumerate(second, 1) if call.is_paid), None)
    if number is None:
        return None
    question, repeated = second[number - 1].question, {call.question.name for call in second}
    if not question.is_replayable:
        return f"call {number} has the provider run a tool or keep a state, so it is never replayed"
    earlier = next((call.question for call in first if call.question.name not in repeated), None)
    if earlier is None:
        return f"call {number} had no reply in the first run"
    # Half a secret would not be recognised, so both are redacted before they are cut.
    before, after = (json.dumps(redact_json(each.content)) for each in (earlier, question))
    if before == after:
        return f"call {number} differs in its address, a header or a value that is redacted"
    parting = next(n for n, pair in enumerate(zip_longest(before, after)) if pair[0] != pair[1])
    start = max(parting - _CONTEXT, 0)
    before, after = (clipped(text[start:], _LONGEST) for text in (before, after))
    return f"call {number} had `{before}`, and then `{after}`"
