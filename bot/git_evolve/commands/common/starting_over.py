"""Repeating a command that finds, as it starts its first rollout, that no stored trial applies."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from git_evolve.commands.common.job import Job
from git_evolve.errors import ConditionsChangedError

P = ParamSpec("P")
T = TypeVar("T")


def starting_over(command: Callable[P, T]) -> Callable[P, T]:
    """The second go resumes under a new setup key, with what is left of the job's dollars."""

    @wraps(command)
    def repeated(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return command(*arguments, **options)
        except ConditionsChangedError as change:
            if not change.starts_over:
                raise
            left = max(change.job_usd_left, 0)

        def rest(given: Any) -> Any:
            is_capped = isinstance(given, Job) and given.usd is not None
            return replace(given, usd=min(given.usd, left)) if is_capped else given

        again: Callable[..., T] = command
        return again(*map(rest, arguments), **{name: rest(v) for name, v in options.items()})

    return repeated
