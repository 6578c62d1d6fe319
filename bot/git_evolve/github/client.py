"""GitHub's REST API, for one repository."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx2

from git_evolve.errors import ConfigError, OutageError
from git_evolve.progress import Progress
from git_evolve.records import shorten
from git_evolve.redaction import redact
from git_evolve.store.git.remote import Remote

_ATTEMPTS = 4
_LONGEST_WAIT_SECONDS = 300
_SECONDS_BETWEEN_WRITES = 1
_PERMISSIONS = {
    "pulls": ("pull-requests", "Pull requests"),
    "issues": ("pull-requests", "Pull requests"),
    "check-runs": ("checks", "Commit statuses"),  # only an app may make a check
}
"""By resource, the permission that a job or an app needs, and that of a person's token."""

Pull = dict[str, Any]
_REMOTE_URL = re.compile(
    r"(?:(https?)://|ssh://)?(?:[^@/]+@)?([^:/]+)(:\d+)?[:/](.+/.+?)(?:\.git)?/?"
)


class RefusedError(ConfigError):
    """GitHub rejected a request, and would reject it again, so it is not retried."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Client:
    """Sends requests to GitHub's REST API for one repository, and retries temporary failures."""

    api_url: str
    repository: str
    """`owner/name`."""
    token: str = field(repr=False)
    progress: Progress
    _last_write: float = -_SECONDS_BETWEEN_WRITES
    _writers: dict[str, bool] = field(default_factory=dict)

    def pages(self, path: str, **query: str) -> Iterator[Any]:
        """Each item of a list. A later page is asked for only when it is needed."""
        url: str | None = str(httpx2.URL(self._url(path), params=query | {"per_page": "100"}))
        while url:
            response = self._send("GET", url)
            yield from response.json()
            url = response.links.get("next", {}).get("url")
            if url and not url.startswith(f"{self.api_url}/"):
                raise OutageError(f"GitHub's next page is not under {self.api_url}. Correct that.")

    def pulls_from(self, branch: str, state: str = "all") -> Iterator[Pull]:
        """A branch's pull requests, newest first. Some servers ignore the filter on `head`."""
        head = f"{self.repository.partition('/')[0]}:{branch}"
        for pull in self.pages("/pulls", state=state, head=head):
            source = (pull["head"].get("repo") or {}).get("full_name", "")
            if pull["head"]["ref"] == branch and source.lower() == self.repository.lower():
                yield pull

    def may_write(self, login: str) -> bool:
        """Whether a user has write access. Read access says nothing on a public repository."""
        if login not in self._writers:
            url = self._url(f"/collaborators/{quote(login, safe='')}/permission")
            try:
                level = self._send("GET", url).json().get("permission")
            except RefusedError as refusal:
                if refusal.status not in (403, 404):
                    raise
                level = None
            self._writers[login] = level in ("admin", "write")
        return self._writers[login]

    def write(self, method: str, path: str, body: Mapping[str, Any]) -> Any:
        time.sleep(max(self._last_write + _SECONDS_BETWEEN_WRITES - time.monotonic(), 0))
        try:
            return self._send(method, self._url(path), body).json()
        finally:
            self._last_write = time.monotonic()

    @cached_property
    def login(self) -> str | None:
        """The token's user. None for an app's token, such as a job's, which has no user."""
        try:
            return str(self._send("GET", f"{self.api_url}/user").json()["login"])
        except RefusedError:
            return None

    def _url(self, path: str) -> str:
        return f"{self.api_url}/repos/{self.repository}{path}"

    @cached_property
    def _http(self) -> httpx2.Client:
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": "git-evolve",
        }
        return httpx2.Client(headers=headers, timeout=30, follow_redirects=True)

    def _send(self, method: str, url: str, body: object = None) -> httpx2.Response:
        for attempt in range(_ATTEMPTS):
            try:
                response = self._http.request(method, url, json=body)
            except httpx2.HTTPError as error:
                cause, wait = str(error), None
            else:
                if response.is_success and "json" in response.headers.get("content-type", ""):
                    return response
                cause = f"{response.status_code} {_error_message(response)}"
                wait = _rate_limit_wait(response, attempt)
                if wait is None and response.status_code < 500:
                    raise RefusedError(response.status_code, self._explain(method, url, response))
            # A POST that met no limit may have been carried out, and must not be made twice.
            is_last = attempt == _ATTEMPTS - 1 or (wait is None and method == "POST")
            if is_last or (wait or 0) > _LONGEST_WAIT_SECONDS:
                break
            wait = 2**attempt if wait is None else wait
            self.progress.warn(f"GitHub: {cause}; trying again in {wait:.0f} seconds.")
            time.sleep(wait)
        raise OutageError(f"GitHub is not answering: {cause}. Nothing is lost; try again later.")

    def _explain(self, method: str, url: str, response: httpx2.Response) -> str:
        """Say what GitHub refused, and what to do about it."""
        path, said = url.removeprefix(self._url("")).partition("?")[0], _error_message(response)
        status = response.status_code
        if "not permitted to create" in said:
            setting = "Allow GitHub Actions to create and approve pull requests"
            fix = f'Turn on Settings > Actions > General > "{setting}".'
        elif status == 401:
            fix = "The token is wrong or has expired; give another."
        elif status in (403, 404) and (part := re.match(r"/([\w-]+)", path)):
            of_app, of_person = _PERMISSIONS.get(part[1], (part[1], None))
            fix = f"Give the job's `permissions`, or the app, `{of_app}: write`."
            if of_person:
                mine = f'A fine-grained token needs "{of_person}: Read and write" here.'
                is_personal = self.token.startswith("github_pat_") or "personal access" in said
                fix = mine if is_personal else f"{fix} {mine}"
        elif status == 422:
            fix = "Check that both branches are there, and differ."
        else:
            fix = f"Check that {self.api_url} is the API of {self.repository}."
        return f"GitHub refused {method} {path}: {status} {said}. {fix}"


def _rate_limit_wait(response: httpx2.Response, attempt: int) -> float | None:
    """How many seconds to wait, or None if this is no rate limit."""
    if response.status_code not in (403, 429):
        return None
    if (after := response.headers.get("retry-after", "")).isdecimal():
        return float(after)
    reset = response.headers.get("x-ratelimit-reset", "")
    if reset.isdecimal() and response.headers.get("x-ratelimit-remaining") == "0":
        return max(float(reset) - time.time(), 0) + 1
    is_limit = response.status_code == 429 or "rate limit" in _error_message(response)
    return 60 * 2.0**attempt if is_limit else None


def _error_message(response: httpx2.Response) -> str:
    try:
        reply = response.json()
        said = " ".join([reply["message"], *map(str, reply.get("errors") or ())])
    except (ValueError, KeyError, TypeError):
        said = "(not a reply of the API)"
    return shorten(redact(said), 300).rstrip(".")


def client_for(remote: Remote, token: str | None, progress: Progress) -> Client:
    """Make a client for the repository that a job's variables name, or else the remote's URL."""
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
