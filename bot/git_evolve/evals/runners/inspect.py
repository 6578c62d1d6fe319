"""Inspect AI: each sample is a task."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from git_evolve.budget.pricing import Usage, price_of_calls
from git_evolve.evals.backends.environment import named_environment
from git_evolve.evals.protocol import Request, failure_of
from git_evolve.evals.runners.reports import Reported, total, turn
from git_evolve.evals.runners.scripted import SCRATCH, Call, Results, ScriptedTool, shims

_WORDS = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "true": 1, "no": 0, "false": 0}
_PRICE_LISTS = {
    "bedrock": "aws",
    "vertex": "google",
    "azure": "azure",
    "azureai": "azure",
    "grok": "x-ai",
    "moonshot": "moonshotai",
}
"""The price list for each of Inspect's names for a provider or a cloud."""
_RETRIES = "INSPECT_EVAL_MAX_RETRIES"
_WAITS_SECONDS = (3, 6, 12)
"""Inspect's waits before its first retries. After those, the bot's own retries take over."""
_PACKAGE = "git_evolve_hook-1.dist-info"
_EXTENSION = {
    f"{_PACKAGE}/METADATA": "Metadata-Version: 2.1\nName: git_evolve_hook\nVersion: 1\n",
    f"{_PACKAGE}/entry_points.txt": "[inspect_ai]\ngit_evolve = git_evolve_inspect\n",
}
"""Inspect loads hooks from the entry points of installed packages, so the scratch folder is one."""


class _Score(Reported):
    value: Any
    explanation: str | None = None


class _Usage(Reported):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    total_cost: float | None = None

    @property
    def counted(self) -> Usage:
        cached = (self.input_tokens_cache_read or 0, self.input_tokens_cache_write or 0)
        return Usage(self.input_tokens, self.output_tokens, *cached)

    def price(self, model: str, calls: Sequence[dict[str, "_Usage"]]) -> float | None:
        if self.total_cost is not None:
            return self.total_cost
        provider, _, name = model.partition("/")
        service, _, rest = name.partition("/")
        is_hosted = provider in ("anthropic", "google", "openai", "mistral")
        if rest and (provider == "openai-api" or (is_hosted and service in _PRICE_LISTS)):
            provider, name = service, rest
        own = [call[model].counted for call in calls if model in call]
        return price_of_calls(_PRICE_LISTS.get(provider, provider), name, self.counted, own)


class _ToolCall(Reported):
    function: str = ""
    arguments: Any = None


class _Message(Reported):
    role: str = ""
    content: Any = None
    tool_calls: tuple[_ToolCall, ...] | None = None


class _Error(Reported):
    message: str
    traceback: str = ""


class _Sample(Reported):
    id: str
    scores: dict[str, _Score] | None = None
    model_usage: dict[str, _Usage] | None = None
    calls: tuple[dict[str, _Usage], ...] = ()
    messages: tuple[_Message, ...] = ()
    error: _Error | None = None
    output: str = ""
    working_time: float | None = None
    """In seconds, without the time spent waiting for its turn or for a rate limit."""


class Inspect(ScriptedTool):
    """Runs the samples of an Inspect AI eval as tasks."""

    private = ("target",)

    def call(self, requests: Sequence[Request]) -> Call:
        # Inspect splits the list at commas, and reads each id as a glob.
        ids = ",".join(glob.escape(request.task.id).replace(",", "?") for request in requests)
        flags = ["--epochs=1", "--no-fail-on-error", "--retry-on-error=0", "--log-format=json"]
        return self._call([f"--sample-id={ids}", *flags], self._retries())

    def _retries(self) -> dict[str, str]:
        """Limits Inspect's retries, which would otherwise go on until the timeout scored 0.

        As a variable, the limit gives way to the user's own `--max-retries`.
        """
        if _RETRIES in named_environment(self.runner.env):
            return {}
        in_time = (wait for wait in _WAITS_SECONDS if wait <= self.runner.timeout_seconds / 10)
        return {_RETRIES: str(len(list(in_time)))}

    def streamed(self, record: Any) -> Results:
        sample = _Sample.model_validate(record)
        usage = sample.model_usage or {}
        tokens = total(each.counted.total for each in usage.values())
        prices = [each.price(model, sample.calls) for model, each in usage.items()]
        usd = None if None in prices else total(prices)
        if sample.error:
            yield sample.id, failure_of(sample.error.message, sample.error.traceback, tokens, usd)
            return
        values = _values(sample.scores or {})
        name = self.runner.score or next(iter(values), "")
        if name not in values:
            found = ", ".join(values) or "none"
            raise ValueError(f"gave the scores: {found}; name one in runner.score")
        explanations = (score.explanation for score in (sample.scores or {}).values())
        trace = [
            turn(m.role, m.content, calls=[{c.function: c.arguments} for c in m.tool_calls or ()])
            for m in sample.messages
        ]
        result = {"score": values.pop(name), "tokens": tokens, "usd": usd, "metrics": values}
        result |= {"output": sample.output, "seconds": sample.working_time}
        result |= {"feedback": "\n".join(filter(None, explanations)), "trace": trace}
        yield sample.id, result

    def listing(self) -> Call:
        return self._call(["--model=none"], {"GIT_EVOLVE_LISTING": "1"})

    def _call(self, arguments: list[str], env: dict[str, str]) -> Call:
        arguments = [*arguments, f"--log-dir={SCRATCH}/logs", "--display=none"]
        files = _EXTENSION | shims("git_evolve_inspect.py")
        return Call(self.runner.command, arguments, env, files)


def _values(scores: dict[str, _Score]) -> dict[str, Any]:
    """Returns the scores by their scorer's name or, if it gives several, by `scorer.key`."""
    values: dict[str, Any] = {}
    for name, score in scores.items():
        if isinstance(score.value, dict):
            values |= {f"{name}.{key}": _number(value) for key, value in score.value.items()}
        else:
            values[name] = _number(score.value)
    return values


def _number(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            return float(_WORDS.get(value.lower(), value))
    return value
