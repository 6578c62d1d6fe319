"""Finding out whether an agent calls the gateway, before any edited code could be given a key."""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from git_evolve.evals.backends.environment import Deployment
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.gateway.metering import Gateway, Metering
from git_evolve.evals.outages import signs
from git_evolve.evals.pool.jobs import Job, JobGroup, Service
from git_evolve.evals.protocol import Answer, Failure, Wanted
from git_evolve.evals.rollouts import request_for
from git_evolve.evals.runners import tool_at
from git_evolve.records import Spend, digest

_FEWEST_TASKS, _MOST_TASKS, _PATIENCE_SECONDS = 3, 20, 20
"""An agent may answer some tasks without a model, so several are tried while that is quick."""
_BYPASS = (
    "The agent's model calls do not come through the gateway, so it gets its real key, and nothing "
    "is replayed. To change that, let it read its address from {variables}. To skip this check, "
    "set `runner.gateway: false`."
)


async def gateway_in_use(evaluator: Evaluator, book: Callable[[Spend], None]) -> Gateway | None:
    """Only the user's own harness is asked, since an edit could skip the gateway to get the key.

    It is stopped at its first call, which is not paid for. A clear answer is remembered.
    """
    async with evaluator.probing:
        if not evaluator.has_probed:
            evaluator.gateway, evaluator.has_probed = await _decide(evaluator, book), True
    return evaluator.gateway


async def _decide(evaluator: Evaluator, book: Callable[[Spend], None]) -> Gateway | None:
    project = evaluator.project
    if not (gateway := Gateway.of(project.repo, evaluator.runner, evaluator.ledger)):
        return None
    gateway.replies = evaluator.replies or gateway.replies
    names = [route.name for route in gateway.routes]
    memo = gateway.replies.folder / "routes" / digest(evaluator.key_of(project.commit), names)
    route = memo.read_text() if memo.exists() else await _first_route(evaluator, gateway, book)
    if route is not None:
        gateway.replies.folder.mkdir(0o700, parents=True, exist_ok=True)
        memo.parent.mkdir(exist_ok=True)
        memo.write_text(route)
    by_gateway = evaluator.observed.is_by_gateway
    if route:
        gateway.routes = [each for each in gateway.routes if each.is_certain or each.name == route]
    elif route == "" or not by_gateway:  # or one error would hand out the key
        variables = " or ".join(route.variables[0] for route in gateway.routes)
        evaluator.progress.warn(_BYPASS.format(variables=variables))
        return None
    gateway.has_own_usage = True if by_gateway is False else None
    return gateway


async def _first_route(
    evaluator: Evaluator, gateway: Gateway, book: Callable[[Spend], None]
) -> str | None:
    """Empty if it works without the gateway, and None if it has shown neither."""
    project, ledger, outcomes = evaluator.project, evaluator.ledger, list[Answer | Failure]()
    metering = Metering(gateway, lambda request, is_tied: (), book, is_dry=True)
    tool = tool_at(project, evaluator.runner, project.commit)
    async with AsyncExitStack() as stack:
        with metering.setting_up() as runner:
            deployment = Deployment(runner, tool.command, project.commit, gateway=metering)
            launch = await stack.enter_async_context(evaluator.backend.open(deployment))
        wanted: Wanted = "output" if project.config.grader else "score"
        service = Service(launch, tool, wanted, lambda job, outcome: outcomes.append(outcome))
        service = replace(service, metering=metering)
        stack.callback(evaluator.abort, [service])
        tasks, start = evaluator.other_tasks or project.suite.evolve, time.monotonic()
        for tried, task in enumerate(sorted(tasks, key=lambda task: task.key)[:_MOST_TASKS]):
            if tried >= _FEWEST_TASKS and time.monotonic() - start > _PATIENCE_SECONDS:
                break
            ledger.require_rollouts(1, "the first rollout")
            request = request_for(task, 0, evaluator.seed, is_graded=bool(project.config.grader))
            job = Job(request, JobGroup(service), may_retry=False)
            evaluator.runners.submit(job)
            await evaluator.until(partial(getattr, job, "is_done"))
            if job.group.fault:
                raise job.group.fault
            outcome = outcomes[-1]
            if isinstance(outcome, Failure) and outcome.kind == "stopped":
                return outcome.message
            if outcome.tokens or outcome.usd:
                book(Spend.of(outcome.usd, rollouts=1, tokens=outcome.tokens))
                return ""
            if gateway.has_other_keys and isinstance(outcome, Answer):  # it may have been paid for
                book(Spend.of(ledger.usd_per_rollout, rollouts=1))
            if isinstance(outcome, Failure) and outcome.kind == "error":
                return "" if signs.is_wrong_key(outcome.message) else None
    return "" if any(isinstance(each, Answer) and each.score for each in outcomes) else None
