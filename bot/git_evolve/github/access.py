"""Which repository on which server, and keeping its token from the code that is measured."""

import ctypes
import os
import re
import sys
from urllib.parse import urlsplit

from git_evolve import redaction
from git_evolve.errors import ConfigError
from git_evolve.github.client import Client
from git_evolve.progress import Progress
from git_evolve.store.git.remote import Remote
from git_evolve.store.git.repository import Repository

_PR_SET_DUMPABLE = 4
_REMOTE_URL = re.compile(
    r"(?:(https?)://|ssh://)?(?:[^@/]+@)?([^:/]+)(:\d+)?[:/](.+/.+?)(?:\.git)?/?"
)


def client_for(remote: Remote, token: str | None, progress: Progress) -> Client:
    """A job's variables say where; elsewhere, the remote's URL does."""
    if not (token := token or os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")):
        raise ConfigError("GitHub needs a token. Set GITHUB_TOKEN, say to `$(gh auth token)`.")
    api_url, repository = os.environ.get("GITHUB_API_URL"), os.environ.get("GITHUB_REPOSITORY")
    if found := _REMOTE_URL.fullmatch(remote.url):
        scheme, host, port, path = found.groups()
        server = f"{scheme}://{host}{port or ''}" if scheme else f"https://{host}"
        is_hosted = host == "github.com" or host.endswith(".ghe.com")
        api_url = api_url or (f"https://api.{host}" if is_hosted else f"{server}/api/v3")
        repository = repository or "/".join(path.split("/")[-2:])
    if not (api_url and repository):
        raise ConfigError(
            f"'{remote.name}' is not on GitHub. Set GITHUB_API_URL and GITHUB_REPOSITORY."
        )
    return Client(api_url.rstrip("/"), repository, token, progress)


def take_token(repo: Repository) -> str:
    """From standard input, since a process's environment can be read by its children."""
    token = sys.stdin.readline().strip()
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    if not token:
        raise ConfigError(
            "The action's `token` is empty. Leave it out, or give a secret that is set."
        )
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes /proc/PID/mem to them too
    redaction.add_variables({"GIT_EVOLVE_TOKEN": token})
    _refuse_stored_credentials(repo)
    return token


def _refuse_stored_credentials(repo: Repository) -> None:
    pattern = r"^(http\..*extraheader|remote\..*url)$"
    settings = repo.git("config", "--local", "--includes", "--get-regexp", pattern, also_fine=1)
    for name, _, value in (line.partition(" ") for line in settings.splitlines()):
        if "authorization" in value.lower() or (name.endswith("url") and urlsplit(value).password):
            raise ConfigError(
                "The checkout has stored its credentials, where a candidate could read them. "
                "Give actions/checkout `persist-credentials: false`."
            )
