"""A remote's copy of the bot's refs. It is fetched beside ours, and never over them."""

import base64
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from git_evolve.errors import ConfigError, GitError, OutageError
from git_evolve.redaction import redact
from git_evolve.store.git import refs
from git_evolve.store.git.objects import BOT_EMAIL
from git_evolve.store.git.refs import TRACES
from git_evolve.store.git.remote_errors import is_passing, refusal
from git_evolve.store.git.repository import Repository

# Globs, since an exact refspec for a ref that is missing fails the whole fetch.
_FETCHED = ("refs/evolve/*", "refs/notes/evolve*", "refs/heads/evolve/*")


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
        return self.repo.objects.ref(self._copy(ref))

    def refs_under(self, prefix: str) -> list[str]:
        copies = self.repo.objects.refs_under(self._copy(prefix))
        return [prefix + name.removeprefix(self._copy(prefix)) for name in copies]

    def fetch(self, *commits: str) -> None:
        """A shallow clone is deepened, since git gives wrong ancestry in one."""
        patterns = (*_FETCHED, *([f"{TRACES}/*"] if self.with_traces else []))
        options = ["--prune", "--no-tags", "--no-filter", "--no-recurse-submodules", "--refmap="]
        wanted = [*(f"+{pattern}:{self._copy(pattern)}" for pattern in patterns), *commits]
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
        """Fetch one commit, or the remote's ref of that name."""
        if not wanted.startswith("refs/"):
            self.fetch(wanted)
            return wanted
        self.fetch(f"+{wanted}:{self._copy(wanted)}")
        return str(self.theirs(wanted))

    def lacks_by_people(self, tips: Iterable[str]) -> list[str]:
        """The commits that a push of `tips` would send, but for the bot's own."""

        def unknown(revisions: Iterable[str]) -> list[str]:
            seen = (f"--remotes={self.name}", f"--glob={self._copy('*')}")
            authors = self.repo.describe_commits("%ae", "--not", *seen, stdin=revisions)
            return [commit for commit, author in authors.items() if author != BOT_EMAIL]

        if not (commits := unknown(tips)):
            return []
        # A clone need not track every branch that the remote has.
        advertised = self._git("ls-remote", self.name).splitlines()
        theirs = [f"^{row[:40]}" for row in advertised if self.repo.objects.exists(row[:40])]
        return unknown([*commits, *theirs])

    def push(self, moves: Mapping[str, str | None], forced: Sequence[str] = ()) -> None:
        """All or nothing. None deletes a ref; one that is `forced` must be where it was fetched.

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
                refs.swap(self.repo, self._copy(ref), commit, self.theirs(ref))
            elif old := self.theirs(ref):
                refs.delete(self.repo, self._copy(ref), old)

    def _git(self, *arguments: str, ref: str | None = None) -> str:
        waits = iter(self.waits)
        while True:
            try:
                return self.repo.git(*arguments, env=self._env)
            except GitError as error:
                if refused := refusal(str(error), self.name, ref):
                    raise refused from None
                if not is_passing(str(error)) or (wait := next(waits, None)) is None:
                    raise
            time.sleep(wait)

    @property
    def _env(self) -> dict[str, str]:
        return {**self.env, "GIT_TERMINAL_PROMPT": "0"} if self.env else {}

    def _copy(self, ref: str) -> str:
        return f"refs/evolve-remote/{self.name}/{ref.removeprefix('refs/')}"


def token_environment(server_url: str, token: str) -> dict[str, str]:
    """Lets git use a token for one server, without writing it to any file."""
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{server_url.rstrip('/')}/.extraheader",
        "GIT_CONFIG_VALUE_0": f"Authorization: basic {credentials}",
    }
