"""Expected errors. The command line prints them without a traceback."""


class EvolveError(Exception):
    """The base of all errors that are shown to the user without a traceback.

    The message says what happened, where, and what to try.
    """

    exit_status = 2


class ConfigError(EvolveError):
    """Bad usage, config, policy or task file."""


class GitError(EvolveError):
    """The repository is not in a state that the bot can work with."""


class OutageError(EvolveError):
    """Something that the bot depends on is down. No verdict follows from it."""

    exit_status = 3


class ConditionsChangedError(EvolveError):
    """A rollout has shown that the stored trials no longer apply."""

    exit_status = 3

    def __init__(self, message: str, starts_over: bool, job_usd_left: float) -> None:
        super().__init__(message)
        self.starts_over, self.job_usd_left = starts_over, job_usd_left


def folder_deleted(folder: object) -> OutageError:
    return OutageError(
        f"{folder} was deleted while it was in use. Nothing was scored for this, and the same "
        "command carries on."
    )


class BudgetSpentError(EvolveError):
    """The next step would pass a cap. For a run this is an ordinary ending."""

    def __init__(self, cap: str, message: str) -> None:
        super().__init__(message)
        self.cap = cap

    @property
    def is_pause(self) -> bool:
        """Only this invocation's cap is reached, so the next carries on."""
        return self.cap in ("minutes", "job_usd", "round limit")
