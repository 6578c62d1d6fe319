"""Why a fetch or a push failed: the credentials, a rule of the remote, or a passing outage."""

import re

from git_evolve.errors import OutageError
from git_evolve.records import shorten
from git_evolve.redaction import redact

_NO_ACCESS = re.compile(
    r"returned error: 40[13]|HTTP 40[13]|Authentication failed|could not read (Username|Password)"
    r"|Permission denied \(|Permission to \S+ denied|[Rr]epository (\S+ )?not found"
)
_RULE = re.compile(
    r"\[remote rejected\].*?\((.*(?:declined|refusing|denied|deny|protected|prohibited).*)\)"
)
_OUTAGE = re.compile(
    r"(returned error:|HTTP) (5\d\d|429)|Internal Server Error|Could not resolve host"
    r"|Failed to connect|Connection (reset|refused|closed)|timed out|Empty reply|early EOF"
    r"|RPC failed|hung up unexpectedly"
)


class RefusalError(OutageError):
    """The remote has said no, and will say so again until a person changes something."""


class AccessError(RefusalError):
    """The remote does not take these credentials, or no longer does."""


class RuleError(RefusalError):
    """A rule of the remote keeps a ref from moving."""

    @property
    def is_about_secret(self) -> bool:
        return "cannot contain secrets" in str(self)


def is_passing(said: str) -> bool:
    return bool(_OUTAGE.search(said)) and not (_NO_ACCESS.search(said) or _RULE.search(said))


def refusal(said: str, remote: str, ref: str | None = None) -> RefusalError | None:
    """What git `said`, as one line with the fix. `ref` is the one that was pushed."""
    if ref and (rule := _RULE.search(said)):
        name = ref.removeprefix("refs/heads/")
        lines = (line.strip(" -") for line in re.findall(r"(?m)^remote:(.*\w.*)$", said))
        quoted = _one_line(" ".join([f"{rule[1]}.", *lines]))
        return RuleError(f"'{remote}' refused {name}: {quoted}. {_fix(ref, rule[1])}")
    if _NO_ACCESS.search(said):
        return AccessError(
            f"'{remote}' refused the credentials: {_one_line(said)}. Check your access to it. In "
            "GitHub Actions, the job needs `contents: write`, and an app's token expires after an "
            "hour: use the job's own token, or set `minutes: 50`."
        )
    return None


def _fix(ref: str, reason: str) -> str:
    if "workflow" in reason:
        return "Give the action a `token` that may write workflows, or push once from your clone."
    if not ref.startswith("refs/heads/"):
        return f"Have the remote's owner allow pushes to {ref}."
    return (
        f"Exclude `{ref.split('/')[2]}/**/*` from that rule, or let the token's owner bypass it. "
        "On GitHub it is under Settings > Rules > Rulesets, or Settings > Branches."
    )


def _one_line(text: str) -> str:
    return shorten(" ".join(redact(text).split()), 700).rstrip(".")
