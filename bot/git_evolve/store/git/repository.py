"""The user's repository: git's own commands for refs and files, pygit2 for objects."""

import copy
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Self

import git
import pygit2
from pygit2.enums import AttrCheck, Option, RepositoryOpenFlag

from git_evolve.config.location import FILE_NAME, ConfigFile, configs_among
from git_evolve.errors import ConfigError, GitError, OutageError
from git_evolve.records import plain_text
from git_evolve.redaction import redact
from git_evolve.store.git.diffing import LFS_POINTER, DiffingObjects
from git_evolve.store.git.filters import Filters
from git_evolve.store.git.objects import BOT_EMAIL, BOT_NAME
from git_evolve.store.git.reftable import ReftableObjects
from git_evolve.store.git.staging import Staging

# Set when a git hook calls us. Left in place, they would aim our commands at the user's index.
_LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_MIN_FREE_BYTES = 1 << 20
_OLDEST_GIT = (2, 31)
_EXTENSIONS = ["refstorage", "partialclone"]
"""Formats that pygit2 would refuse, and that are handled here."""


def run_git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    allowed_status: int = 0,
) -> str:
    """Runs git without the repository's hooks, which could execute a candidate's files."""
    options = _options(os.environ.get("PATH"))
    with tempfile.TemporaryFile() as source:
        source.write(stdin)
        source.seek(0)
        status, output, error = git.Git().execute(
            # With -C, a folder that is gone is an error. GitPython would run in the current one.
            ["git", "-C", str(folder), *options, *arguments],
            istream=source,
            env=env,
            with_extended_output=True,
            with_exceptions=False,
        )
    if status not in (0, allowed_status):
        _raise_if_disk_full(error, folder)
        named = dropwhile(lambda word: word.startswith("-") or "=" in word, arguments)
        raise GitError(f"`git {' '.join(islice(named, 3))}` failed: {error.strip()}")
    return str(output)


@cache
def _options(search_path: str | None) -> list[str]:
    """Returns the options of every git command. Raises if the git on `search_path` is too old."""
    version = git.Git().version_info
    if version < _OLDEST_GIT:
        found, needed = (".".join(map(str, each)) for each in (version, _OLDEST_GIT))
        raise ConfigError(
            f"git-evolve needs git {needed} or later, and this is {found}. Upgrade git."
        )
    settings = [
        f"core.hooksPath={os.devnull}",
        # By default, git forces neither its loose objects nor its refs to disk.
        "core.fsync=loose-object,reference" if version >= (2, 36) else "core.fsyncObjectFiles=true",
        "reftable.lockTimeout=10000",  # in milliseconds; one lock covers all refs
    ]
    return [word for setting in settings for word in ("-c", setting)]


def _raise_if_disk_full(error: str, folder: Path) -> None:
    """Raises ENOSPC if a full disk made git fail, which git does not always say."""
    full = os.strerror(errno.ENOSPC)
    for place in filter(Path.is_dir, (folder, Path(tempfile.gettempdir()))):
        if "write" in error and shutil.disk_usage(place).free < _MIN_FREE_BYTES:
            raise OSError(errno.ENOSPC, full, str(place))
    if full in error:
        raise OSError(errno.ENOSPC, full)


class Repository:
    """The user's git repository, through which the bot runs git's commands."""

    def __init__(self, folder: Path, config: Path | None = None) -> None:
        """Opens the repository for the given config, or else for the nearest from `folder` up."""
        try:
            where = ("--path-format=absolute", "--show-toplevel", "--git-common-dir")
            root, common = run_git(folder, "rev-parse", *where).splitlines()
        except GitError as error:
            fix = _advice_on_format(str(error)) or "Run this inside a git checkout."
            raise GitError(f"{fix} {error}") from None
        for variable in _LOCATING_VARIABLES:
            os.environ.pop(variable, None)
        self.root = Path(root)
        self._settings: dict[tuple[str, ...], str] = {}
        self.local = Path(common, "evolve")
        """The bot's folder in `.git`, for locks, caches and write-ahead files."""
        try:
            opened = _open_without_index(root, self.local / "no-index")
        except pygit2.GitError as error:
            raise GitError(
                f"Cannot open {root}: {error}. {_advice_on_format(str(error))}"
            ) from None
        self._opened = opened
        self.staging = Staging(opened, Path(common, "objects"))
        self.filters = Filters(opened.config, self.root, [Path(opened.path), Path(common)])
        fetch = partial(self._fetch, name) if (name := _promisor(opened.config)) else None
        if Path(common, "reftable").is_dir():
            self.objects: DiffingObjects = ReftableObjects(opened, fetch, self.git, Path(common))
        else:
            self.objects = DiffingObjects(opened, fetch)
        self.config_file = self._named(folder, config) if config else self._nearest(folder)

    def for_config(self, config_file: ConfigFile) -> Self:
        other = copy.copy(self)
        other.config_file = config_file
        return other

    def configs_at(self, commit: str) -> list[ConfigFile]:
        return configs_among(self.git("ls-tree", "-rz", "--name-only", commit).split("\0"))

    def _nearest(self, folder: Path) -> ConfigFile:
        here = folder.resolve()
        places = (place for place in (here, *here.parents) if self.root in place.parents)
        paths = ((place / FILE_NAME).relative_to(self.root).as_posix() for place in places)
        return ConfigFile(next(filter(self._has, paths), FILE_NAME))

    def _named(self, folder: Path, given: Path) -> ConfigFile:
        """Finds `--config` from the working directory or else, as advice spells it, the root."""
        places = [(start / given).resolve() for start in (folder, self.root)]
        files = [place / FILE_NAME if place.is_dir() else place for place in places]
        if not files[0].is_relative_to(self.root):
            raise ConfigError(f"--config: {given} is outside this repository. Run this in its own.")
        paths = [f.relative_to(self.root).as_posix() for f in files if f.is_relative_to(self.root)]
        return ConfigFile(next(filter(self._has, paths), paths[0]))

    def _has(self, path: str) -> bool:
        """Whether the file is on disk or committed, since a sparse checkout may lack it."""
        return (self.root / path).is_file() or bool(self.objects.entry(self.objects.head, path))

    def git(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        allowed_status: int = 0,
    ) -> str:
        self.staging.publish()
        command = (*self.filters.options, *arguments)
        return run_git(self.root, *command, stdin=stdin, env=env, allowed_status=allowed_status)

    def resolve(self, revision: str) -> str:
        try:
            return self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except GitError:
            fix = "Commit your files first" if revision == "HEAD" else "Fetch it, or check its name"
            raise ConfigError(f"'{revision}' is not a commit in this repository. {fix}.") from None

    def merge_base(self, first: str, second: str) -> str:
        try:
            return self.git("merge-base", first, second)
        except GitError:
            raise GitError(
                f"{first[:7]} and {second[:7]} share no history here. "
                "In a shallow clone, run `git fetch --unshallow`."
            ) from None

    def is_ancestor(self, older: str, newer: str) -> bool:
        return not self.git("rev-list", "-1", older, f"^{newer}")

    def describe_commits(self, form: str, *span: str, stdin: Iterable[str] = ()) -> dict[str, str]:
        """Maps each commit of a `git rev-list` to `form`, a one-line `--format`.

        `span` has the options and revisions, and `stdin` has further revisions.
        """
        revisions = "".join(f"{revision}\n" for revision in stdin).encode()
        listed = self.git("rev-list", f"--format=%H {form}", "--stdin", *span, stdin=revisions)
        rows = (row.partition(" ") for row in listed.split("\n")[1::2])
        return {commit: description for commit, _, description in rows}

    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def files_with(self, commit: str, words: Iterable[str], *, but: Iterable[str]) -> list[str]:
        """The files that contain any of these whole words, except the paths in `but`."""
        # Git matches one pattern far faster than many.
        either = "|".join(re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", word) for word in words)
        search = ("grep", "-lwEz", "--no-color", "-f", "-", commit, "--")
        left_out = (f":(exclude){path}" for path in but)
        pattern = either.encode(errors="surrogateescape")
        found = self.git(*search, *left_out, stdin=pattern, allowed_status=1)
        return [entry.partition(":")[2] for entry in found.split("\0") if entry]

    def read(self, commit: str, path: str) -> bytes | None:
        """Returns a file's content, also if Git LFS keeps it or a filter encodes it."""
        content = self.objects.read(commit, path)
        if not content or not (content.startswith(LFS_POINTER) or self._has_filter(commit, path)):
            return content
        with tempfile.TemporaryDirectory() as folder:
            env, tree = {"GIT_INDEX_FILE": f"{folder}/index"}, f"--work-tree={folder}"
            self.git("read-tree", commit, env=env)
            self.git(tree, "checkout-index", "--prefix=file/", "--", path, env=env)
            return Path(folder, "file", path).read_bytes()

    def _has_filter(self, commit: str, path: str) -> bool:
        if not self.filters.options:
            return False
        flags = AttrCheck.INCLUDE_COMMIT
        return isinstance(self._opened.get_attr(path, "filter", flags, commit), str)

    def setting(self, *arguments: str) -> str:
        if arguments not in self._settings:
            self._settings[arguments] = self.git("config", "--default=", *arguments)
        return self._settings[arguments]

    def person(self) -> str:
        """The name under which a person's decision is recorded."""
        name, email = self.setting("user.name"), self.setting("user.email")
        if who := os.environ.get("GITHUB_ACTOR") or (f"{name} <{email}>" if email else name):
            return who.strip()
        raise ConfigError("This is recorded with your name. Set `git config user.name NAME`.")

    def has_uncommitted_work(self) -> bool:
        return bool(self.git("--no-optional-locks", "status", "--porcelain"))

    def commit(self, tree: str, parent: str, message: str, merged: str | None = None) -> str:
        """Writes a commit by the bot, signed if the user's commits are. It moves no ref."""
        identity = {"GIT_AUTHOR_NAME": BOT_NAME, "GIT_AUTHOR_EMAIL": BOT_EMAIL}
        if not (self.setting("user.name") and self.setting("user.email")):
            identity |= {"GIT_COMMITTER_NAME": BOT_NAME, "GIT_COMMITTER_EMAIL": BOT_EMAIL}
        text = plain_text(message).encode()
        options = ["-S"] if self.setting("--type=bool", "commit.gpgSign") == "true" else []
        options += ["-p", parent, "-p", merged] if merged else ["-p", parent]
        return self.git("commit-tree", *options, tree, stdin=text, env=identity)

    def require_signing(self, commit: str) -> None:
        """Raises if commits must be signed and git cannot sign, before anything is paid for."""
        if self.setting("--type=bool", "commit.gpgSign") == "true":
            try:
                self.commit(self.objects.tree_of(commit), commit, "A trial of signing\n")
            except GitError as error:
                raise GitError(
                    f"`commit.gpgSign` is set, and git cannot sign here: {error}\nMake the key "
                    "available, or run `git config commit.gpgSign false` in this clone."
                ) from None

    def tidy(self) -> None:
        """Runs `git gc --auto`, since a run leaves thousands of loose objects."""
        with suppress(GitError):
            self.git("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")

    def _fetch(self, remote: str, object_ids: Collection[str]) -> None:
        options = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--stdin")
        command = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--filter=blob:none", *options)
        try:
            self.git(*command, remote, stdin="\n".join(object_ids).encode())
        except GitError as error:
            raise OutageError(
                f"This partial clone lacks files, and '{remote}' did not send them. "
                f"{redact(str(error))}\nFix that, then run the same command to resume."
            ) from None


def _open_without_index(root: str, absent: Path) -> pygit2.Repository:
    """Opens the repository with an empty index, since libgit2 cannot read a sparse or split one."""
    # Git has just checked `safe.directory`, and libgit2 would not see it in the environment.
    pygit2.option(Option.SET_OWNER_VALIDATION, False)
    pygit2.option(Option.SET_EXTENSIONS, _EXTENSIONS, len(_EXTENSIONS))
    os.environ["GIT_INDEX_FILE"] = str(absent)
    try:
        opened = pygit2.Repository(root, RepositoryOpenFlag.FROM_ENV)
        _ = opened.index  # which it keeps from here on
    finally:
        del os.environ["GIT_INDEX_FILE"]
    # libgit2 keeps this option for refs from their first use on. Left on, it would force objects.
    pygit2.option(Option.ENABLE_FSYNC_GITDIR, True)
    _ = opened.refdb
    pygit2.option(Option.ENABLE_FSYNC_GITDIR, False)
    return opened


def _advice_on_format(error: str) -> str:
    if "refstorage" in error.lower():
        return (
            "This git cannot read the repository's refs. Upgrade git, or convert them with a "
            "newer one: `git refs migrate --ref-format=files`."
        )
    if "sha256" in error:
        return (
            "pygit2 cannot read SHA-256 objects yet. Work in a SHA-1 copy: make it with "
            "`git init --object-format=sha1 COPY`, and fill it with "
            "`git fast-export --all | git -C COPY fast-import`."
        )
    return ""


def _promisor(config: pygit2.Config) -> str | None:
    """The remote that a partial clone fetches from."""
    for entry in config:
        if entry.name == "extensions.partialclone":
            return str(entry.value)
        if (found := re.fullmatch(r"remote\.(.+)\.promisor", entry.name)) and entry.value == "true":
            return found[1]
    return None
