"""Trying each configured model, so that one that cannot work costs cents and not a survey."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel, ConfigDict

from git_evolve.budget.ledger import Ledger
from git_evolve.commands.common.invocation import Invocation
from git_evolve.concurrency import run_async
from git_evolve.config import programs
from git_evolve.config.schema import Config
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.evals.backends.environment import given_values
from git_evolve.events import Reserved
from git_evolve.llm.client import Model, Purpose
from git_evolve.llm.messages import Unusable
from git_evolve.llm.tool_loop import converse, tool
from git_evolve.progress import Progress
from git_evolve.records import Account, digest, dollars

_WITH_TOOLS = "You test your tools. Call `look_up`, and then pass what it returns to `report`."
_IN_JSON = 'You test a format. Reply with one JSON object, such as {"sums": [{"total": 7}]}.'
_TURNS, _NUMBER = 3, 417
_PACING = {"price", "timeout_seconds", "retries", "backoff_seconds"}


class _LookUp(BaseModel):
    """Returns the number of a room."""

    room: str


class _Report(BaseModel):
    """Reports the number that you looked up."""

    number: int


class _Sum(BaseModel):
    model_config = ConfigDict(extra="forbid")

    total: int


class _Sums(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sums: list[_Sum]  # nested, as the roles' answers are


def check_models(
    config: Config, ledger: Ledger, progress: Progress
) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns what each model's try cost, and warnings. Raises for a model that cannot work."""
    costs, warnings = [], []
    for account, settings in _models(config).items():
        model = Model(settings, ledger, progress)
        try:
            warnings += _try(model, account, config)
        except BudgetSpentError as spent:
            warnings.append(f"The budget left no room to try {settings.name}: {spent}.")
        spend = ledger.account(account)
        costs.append({"name": settings.name, "tokens": spend.tokens, "usd": spend.known_usd})
    return costs, warnings


def check_new_models(context: Invocation) -> None:
    """Try the models that this run has not tried with today's settings.

    The journal tells which those are, so a fresh clone does not try the others again.
    """
    config, log = context.project.config, context.log
    for account, settings in _models(config).items():
        marker = f"tried {account} {digest(settings.model_dump(exclude=_PACING))}"
        if marker in log.state.reserved:
            continue
        with suppress(BudgetSpentError):  # the run stops by itself, and says why
            model = Model(settings, context.ledger, context.progress)
            for warning in _try(model, account, config):
                context.progress.warn(warning)
            log.record(Reserved(marker, 0))


def _models(config: Config) -> dict[Account, programs.Model]:
    """Each model once, under the account of its first role."""
    roles: dict[Account, programs.Model | None]
    roles = {"proposer": config.drafter, "analyst": config.model, "grader": config.judge}
    models: dict[Account, programs.Model] = {}
    for account, settings in roles.items():
        if settings and settings not in models.values():
            models[account] = settings
    return models


def _try(model: Model, account: Account, config: Config) -> list[str]:
    name, before = model.settings.name, model.ledger.account(account)
    model.progress.doing(f"trying {name}")
    # A judge is given no tools, and runs with the variables that `grader.env` sets.
    is_judge = account == "grader"
    only_drafts = model.settings not in (config.model, config.judge)
    with _variables(given_values(config.grader.env) if is_judge and config.grader else {}):
        uses_tools = model.settings.tools and not is_judge
        of_tools = run_async(_call_tools(model, Purpose(account))) if uses_tools else None
        if of_tools and of_tools.outcome == "failed":
            raise ConfigError(f"{name} cannot work with tools: {of_tools.detail}.")
        of_json = run_async(_answer(model, Purpose(account)))
    if of_json and not (only_drafts and uses_tools and not of_tools):
        raise ConfigError(f"{name} cannot answer in JSON: {of_json.detail}.")
    after = model.ledger.account(account)
    price = "an unknown price" if after.unpriced > before.unpriced else None
    model.progress.say(
        f"Tried {name}: {after.tokens - before.tokens:,.0f} tokens, "
        f"at {price or dollars(after.usd - before.usd)}."
    )
    if of_tools:
        return [f"{name} made no tool call that worked: {of_tools.detail}. Set `tools: false`."]
    return []


async def _call_tools(model: Model, purpose: Purpose) -> Unusable | None:
    """The second turn shows whether the server takes back what it said in the first."""
    numbers: list[int] = []

    def report(call: _Report) -> str:
        numbers.append(call.number)
        return "Reported." if call.number == _NUMBER else "Report what `look_up` returns."

    tools = {"look_up": tool(_LookUp, lambda _: str(_NUMBER)), "report": tool(_Report, report)}
    asked = ["What is the number of the library?"]
    return await converse(
        model, purpose, _WITH_TOOLS, asked, tools, lambda: _NUMBER in numbers, _TURNS
    )


async def _answer(model: Model, purpose: Purpose) -> Unusable | None:
    answer = await model.ask_for(_Sums, purpose, _IN_JSON, "Add 2 and 3.")
    if isinstance(answer, Unusable) and answer.outcome != "failed":  # it may be a mishap
        answer = await model.ask_for(_Sums, purpose, _IN_JSON, "Add 4 and 5.")
    return answer if isinstance(answer, Unusable) else None


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
