"""A remote's copy of the bot's refs, and why a fetch or a push has failed."""

import base64
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from git_evolve.errors import ConfigError, GitError, OutageError
from git_evolve.records import shorten
from git_evolve.redaction import redact
from git_evolve.store.git import refs
from git_evolve.store.git.refs import TRACES
from git_evolve.store.git.repository import Repository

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
# Globs, since an exact refspec for a ref that is missing fails the whole fetch.
_FETCHED = ("refs/evolve/*", "refs/notes/evolve*", "refs/heads/evolve/*")
_TIMEOUT_SECONDS = 5
_NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


class RefusalError(OutageError):
    """The remote rejected a request, and will do so again until a person changes something."""


class RuleError(RefusalError):
    """A rule on the remote, such as a branch protection, rejected a push."""

    @property
    def is_about_secret(self) -> bool:
        return "cannot contain secrets" in str(self)


def _is_temporary(stderr: str) -> bool:
    return bool(_OUTAGE.search(stderr)) and not (_NO_ACCESS.search(stderr) or _RULE.search(stderr))


def _refusal(stderr: str, remote: str, ref: str | None = None) -> RefusalError | None:
    """Turns git's message into an error with the fix, if a retry cannot help."""
    if ref and (rule := _RULE.search(stderr)):
        name = ref.removeprefix("refs/heads/")
        lines = (line.strip(" -") for line in re.findall(r"(?m)^remote:(.*\w.*)$", stderr))
        quoted = _one_line(" ".join([f"{rule[1]}.", *lines]))
        return RuleError(f"'{remote}' refused {name}: {quoted}. {_advice_on_rule(ref, rule[1])}")
    if _NO_ACCESS.search(stderr):
        return RefusalError(
            f"'{remote}' refused the credentials: {_one_line(stderr)}. Check your access to it. In "
            "GitHub Actions, the job needs `contents: write`, and an app's token expires after an "
            "hour: use the job's own token, or set `minutes: 50`."
        )
    return None


def _advice_on_rule(ref: str, reason: str) -> str:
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


@dataclass
class Remote:
    """Fetches and pushes the bot's refs, without overwriting the local ones."""

    repo: Repository
    name: str = "origin"
    with_traces: bool = False
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Credentials, which only git's own processes get."""
    waits: Sequence[float] = ()
    """The seconds between attempts, while the remote is down."""

    def __post_init__(self) -> None:
        if self.name not in (known := self.repo.git("remote").split()):
            fix = f"Choose from: {', '.join(known)}." if known else "Add it with `git remote add`."
            raise ConfigError(f"There is no remote named '{self.name}'. {fix}")

    @property
    def url(self) -> str:
        return self.repo.git("remote", "get-url", self.name)

    def theirs(self, ref: str) -> str | None:
        """Where the remote had `ref` when it was last fetched or pushed."""
        return self.repo.objects.ref(self._tracking_ref(ref))

    def refs_under(self, prefix: str) -> list[str]:
        copies = self.repo.objects.refs_under(self._tracking_ref(prefix))
        return [prefix + name.removeprefix(self._tracking_ref(prefix)) for name in copies]

    def fetch(self, *commits: str) -> None:
        """Fetches the bot's refs and `commits`. It deepens a shallow clone, to know ancestry."""
        patterns = (*_FETCHED, *([f"{TRACES}/*"] if self.with_traces else []))
        options = ["--prune", "--no-tags", "--no-filter", "--no-recurse-submodules", "--refmap="]
        wanted = [*(f"+{pattern}:{self._tracking_ref(pattern)}" for pattern in patterns), *commits]
        if self.repo.is_shallow():
            options.append("--unshallow")
            wanted.append("HEAD")  # so that there is something to deepen
        try:
            self._git("fetch", "--quiet", *options, self.name, *wanted)
        except GitError as error:
            raise OutageError(
                f"{redact(str(error))}\nCheck the remote '{self.name}' and your access to it; in "
                "GitHub Actions, the job needs `contents: read`."
            ) from None

    def commit_of(self, wanted: str) -> str:
        """Fetches a commit, or the remote's ref of that name, and returns the commit."""
        if not wanted.startswith("refs/"):
            self.fetch(wanted)
            return wanted
        self.fetch(f"+{wanted}:{self._tracking_ref(wanted)}")
        return str(self.theirs(wanted))

    def last_seen(self) -> list[str]:
        """The commits that the remote's refs were at when this clone last fetched or pushed."""
        prefixes = (f"refs/remotes/{self.name}/", self._tracking_ref(""))
        return self.repo.git("for-each-ref", "--format=%(objectname)", *prefixes).split()

    def known_tips(self) -> Iterator[list[str]]:
        """Yields ever fuller lists of local commits that the remote has. Each costs more.

        Call it after `fetch`. Remote-tracking branches are no evidence, since the remote may have
        deleted or rewritten its branch.
        """
        exists = self.repo.objects.exists
        urls = self.repo.git("remote", "get-url", "--push", "--all", self.name).splitlines()
        if urls == [self.url]:
            urls = [self.name]
            copies = map(self._tracking_ref, _FETCHED)
            yield self.repo.git("for-each-ref", "--format=%(objectname)", *copies).split()
        listings = {url: self._ls_remote(url) for url in urls}
        yield self._common_commits(listings.values())
        for url, tips in listings.items():
            branches = {tip for ref, tip in tips.items() if ref.startswith("refs/heads/")}
            if unknown := [tip for tip in branches if not exists(tip)]:
                options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--stdin")
                self._git("fetch", *options, url, stdin="\n".join(unknown).encode())
        yield self._common_commits(listings.values())

    def _ls_remote(self, url: str) -> dict[str, str]:
        rows = self._git("ls-remote", url).splitlines()
        return {ref: tip for tip, ref in (row.split("\t") for row in rows)}

    def _common_commits(self, listings: Iterable[Mapping[str, str]]) -> list[str]:
        """Returns the commits that all of the remote's URLs have, since a push goes to each."""
        first, *others = (set(filter(self.repo.objects.exists, e.values())) for e in listings)
        if not others:
            return list(first)
        histories = (self.repo.describe_commits("", stdin=tips) for tips in (first, *others))
        return list(set.intersection(*map(set, histories)))

    def push(self, moves: Mapping[str, str | None], forced: Sequence[str] = ()) -> None:
        """Moves refs atomically. None deletes one, and a `forced` one must be where it was fetched.

        A GitError may be a lost race, whereas a RefusalError would come again.
        """
        leases = (f"--force-with-lease={ref}:{self.theirs(ref) or ''}" for ref in forced)
        refspecs = (f"{commit or ''}:{ref}" for ref, commit in moves.items())
        options = ("--quiet", "--atomic", "--no-follow-tags", "--recurse-submodules=no", *leases)
        tips = [commit for ref, commit in moves.items() if commit and ref.startswith("refs/heads/")]
        if tips and any(self.repo.local.parent.glob("lfs/objects/*/*/*")):
            # Git LFS would do this in its pre-push hook, and no hook runs here.
            self._git("lfs", "push", self.name, *tips)
        self._git("push", *options, self.name, *refspecs, ref=next(iter(moves)))
        for ref, commit in moves.items():
            if commit:
                refs.swap(self.repo, self._tracking_ref(ref), commit, self.theirs(ref))
            elif old := self.theirs(ref):
                refs.delete(self.repo, self._tracking_ref(ref), old)

    def _git(self, *arguments: str, ref: str | None = None, stdin: bytes = b"") -> str:
        waits = iter(self.waits)
        while True:
            try:
                return self.repo.git(*arguments, stdin=stdin, env=self._env)
            except GitError as error:
                if refused := _refusal(str(error), self.name, ref):
                    raise refused from None
                if not _is_temporary(str(error)) or (wait := next(waits, None)) is None:
                    raise
            time.sleep(wait)

    @property
    def _env(self) -> dict[str, str]:
        return {**self.env, "GIT_TERMINAL_PROMPT": "0"} if self.env else {}

    def _tracking_ref(self, ref: str) -> str:
        return f"refs/evolve-remote/{self.name}/{ref.removeprefix('refs/')}"


def remote_ahead_of(repo: Repository, ref: str) -> str | None:
    """Names a remote whose `ref` has commits that ours lacks. Skips those that answer slowly."""
    ours = repo.objects.ref(ref)
    for name in sorted(repo.git("remote").split(), key=lambda name: name != "origin"):
        # With no terminal, neither git nor ssh can ask for a password.
        with subprocess.Popen(
            ["git", "-C", repo.root, "ls-remote", name, ref],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _NO_PROMPTS,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                theirs = process.communicate(timeout=_TIMEOUT_SECONDS)[0].partition("\t")[0]
            except subprocess.TimeoutExpired:
                continue
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if theirs and not (ours and repo.objects.exists(theirs) and repo.is_ancestor(theirs, ours)):
            return name
    return None


def token_environment(server_url: str, token: str) -> dict[str, str]:
    """Lets git use a token for one server, without writing it to any file."""
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{server_url.rstrip('/')}/.extraheader",
        "GIT_CONFIG_VALUE_0": f"Authorization: basic {credentials}",
    }
