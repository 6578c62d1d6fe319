"""The trusted base: one commit that supplies the config, tasks, runner, grader and hooks."""

import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

from git_evolve import redaction
from git_evolve.config import paths
from git_evolve.config.parsing import Document, Location, suggest
from git_evolve.config.policy import Policy, load_policy
from git_evolve.config.safety import Sandbox
from git_evolve.config.schema import FILE_NAME, Config, Program
from git_evolve.config.suite import Suite, load_suite
from git_evolve.errors import ConfigError
from git_evolve.records import Harness, digest
from git_evolve.store.objects import Entry
from git_evolve.store.repository import Repository

HOOK_STAGE = "manual"


class Project:
    def __init__(self, repo: Repository, commit: str) -> None:
        self.repo = repo
        self.commit = commit
        self.files = repo.objects.files(commit)
        if (content := self.read(FILE_NAME)) is None:
            raise ConfigError(self._no_config())
        self.document = Document.parse(FILE_NAME, content)
        self.config = self.document.validate(Config)
        redaction.configure(**self.config.redact.model_dump())
        self._policy_files: set[str] = set()
        source = self.document.inside("policy", self.config.policy)
        self.policy = load_policy(source, self._read_policy)
        self.harness = _Editable(paths.PathSet(self.config.harness), self._protected())
        self._harness_files: dict[str, dict[str, Entry]] = {}
        self._check_paths()

    def read(self, path: str) -> bytes | None:
        return self.repo.objects.read(self.commit, path)

    def named_policy(self, name: str) -> Policy:
        """The policy for `--policy`, which may also be a file that is not committed."""

        def read(path: str) -> bytes | None:
            return self.read(path) or (Path(path).read_bytes() if Path(path).is_file() else None)

        return load_policy(Document("--policy", name, None), read)

    @cached_property
    def suite(self) -> Suite:
        def read(key: str, path: str) -> bytes:
            if (content := self.read(path)) is None:
                raise self._not_committed(("tasks", key) if key != "file" else ("tasks",), path)
            return content

        suite = load_suite(self.config.tasks, read)
        fields = {field for task in suite.all for field in task.record}
        for name in self.config.tasks.private:
            if name not in fields:
                problem = f"no task has the field '{name}'. {suggest(name, fields)}"
                raise self.document.error(("tasks", "private"), problem)
        return suite

    @cached_property
    def hooks_config(self) -> dict[str, Any] | None:
        """The base's pre-commit config, cut down to the pre-evaluation hooks."""
        if (hooks := self.config.hooks) is None:
            return None
        if (content := self.read(hooks.config)) is None:
            raise self._not_committed(("hooks",), hooks.config)
        config = Document.parse(hooks.config, content).data
        try:
            known = {hook["id"] for repo in config["repos"] for hook in repo["hooks"]}
        except (KeyError, TypeError):
            fix = "Check it with `pre-commit validate-config`."
            raise ConfigError(f"{hooks.config}: not a pre-commit config. {fix}") from None
        for hook_id in set(hooks.ids) - known:
            problem = f"{hooks.config} has no hook '{hook_id}'. {suggest(hook_id, known)}"
            raise self.document.error(("hooks",), problem)
        repos = [
            repo | {"hooks": [hook | {"stages": [HOOK_STAGE]} for hook in chosen]}
            for repo in config["repos"]
            if (chosen := [hook for hook in repo["hooks"] if hook["id"] in hooks.ids])
        ]
        return {**config, "repos": repos}

    @cached_property
    def trusted_commands(self) -> list[str | list[str]]:
        """Those that decide the score, or what is measured."""
        config = self.config
        # With a separate grader the runner scores nothing, and may well be the agent itself.
        commands = [(config.grader or config.runner).command]
        if config.proposer and config.proposer.command:
            commands.append(config.proposer.command)
        repos = self.hooks_config["repos"] if self.hooks_config else []
        return commands + [shlex.split(h.get("entry", "")) for r in repos for h in r["hooks"]]

    @property
    def sandboxes(self) -> dict[Location, Sandbox]:
        proposer = self.config.proposer
        own = proposer.sandbox if proposer else None
        given = {("sandbox",): self.config.sandbox, ("proposer", "sandbox"): own}
        return {location: sandbox for location, sandbox in given.items() if sandbox}

    def harness_files(self, commit: str) -> dict[str, Entry]:
        if commit not in self._harness_files:
            files = self.repo.objects.files(commit).items()
            self._harness_files[commit] = {p: entry for p, entry in files if p in self.harness}
        return self._harness_files[commit]

    def harness_texts(self, commit: str) -> dict[str, str]:
        contents = {p: self.repo.objects.read(commit, p) for p in self.harness_files(commit)}
        return {
            path: content.decode(errors="replace")
            for path, content in contents.items()
            if content is not None and b"\0" not in content
        }

    def harness_at(self, commit: str) -> Harness:
        return Harness(commit, digest(self.harness_files(commit)))

    def same_harness(self, first: str, second: str) -> bool:
        return first == second or self.harness_files(first) == self.harness_files(second)

    def with_harness_of(self, commit: str, other: str) -> str:
        """The tree of `commit`, with the harness of `other` in place of its own."""
        files = dict.fromkeys(self.harness_files(commit)) | self.harness_files(other)
        return self.repo.objects.edit_tree(commit, files)

    def harness_change(self, old: str, new: str) -> str:
        """A child of `old` with only what `new` changes in the harness. No ref leads to it."""
        return self.repo.objects.add_commit(
            self.with_harness_of(old, new), [old], "Harness changes"
        )

    def overlay(self, commit: str, parent: str | None = None) -> str:
        """What is measured: the base's tree with the harness of `commit` laid over it."""
        objects, tree = self.repo.objects, self.with_harness_of(self.commit, commit)
        if parent is None and tree == objects.tree_of(commit):
            return commit
        return objects.add_commit(tree, [parent or self.commit], f"Harness of {commit}")

    def setup_key(self, runner: Program) -> str:
        """Changes when stored results stop applying. Pacing, such as `jobs`, plays no part."""
        described: list[object] = []
        for program in filter(None, (runner, self.config.grader)):
            named = paths.PathSet(paths.named_paths(program.command, self.files) + program.depends)
            files = {p: e for p, e in self.files.items() if p in named and p not in self.harness}
            files.pop(FILE_NAME, None)
            described += [program.command, sorted(program.env), program.timeout_seconds, files]
        if sandbox := self.config.sandbox:
            limits = sandbox.model_dump(exclude_defaults=True)
            described += [limits, self.files.get(sandbox.dockerfile or "")]
        return digest(described, sorted(self.config.tasks.private) if self.config.grader else [])

    def _protected(self) -> set[str]:
        """Files that stay the base's even inside `harness`, since they decide the score."""
        config = self.config
        scorer = config.grader or config.runner
        scripts = filter(None, (paths.script_of(c, self.files) for c in self.trusted_commands))
        hooks = [config.hooks.config] if config.hooks else []
        # Where `depends` and `harness` overlap, the narrower of the two has the file.
        harness = paths.PathSet(config.harness)
        needed = paths.PathSet(
            p for p in scorer.depends if p in harness and p not in config.harness
        )
        depends = (path for path in self.files if path in needed)
        dockerfiles = filter(None, (sandbox.dockerfile for sandbox in self.sandboxes.values()))
        fixed = {FILE_NAME, *config.tasks.paths, *self._policy_files, *dockerfiles}
        return {*fixed, *scripts, *hooks, *depends}

    def _check_paths(self) -> None:
        config = self.config
        if not any(path in self.harness for path in self.files):
            raise self.document.error(
                ("harness",),
                f"{', '.join(config.harness)} matches no committed file that the bot may edit. "
                "Name the agent's prompts, tools or config, and commit them.",
            )
        named: dict[Location, list[str]] = {
            ("runner", "depends"): config.runner.depends,
            ("grader", "depends"): config.grader.depends if config.grader else [],
            ("tasks", "examples"): config.tasks.examples,
        }
        for place, sandbox in self.sandboxes.items():
            named[*place, "hide"] = sandbox.hide
            named[*place, "dockerfile"] = [sandbox.dockerfile] if sandbox.dockerfile else []
        for location, patterns in named.items():
            for pattern in patterns:
                if not any(map(paths.PathSet([pattern]).__contains__, self.files)):
                    raise self._not_committed(location, pattern)
        for key in ("runner", "grader", "proposer"):
            command = getattr(getattr(config, key), "command", None)
            if command and (script := paths.missing_script(command, self.files)):
                raise self._not_committed((key, "command"), script)

    def _read_policy(self, path: str) -> bytes | None:
        self._policy_files.add(path)
        return self.read(path)

    def _not_committed(self, location: Location, path: str) -> ConfigError:
        fix = "Commit it." if (self.repo.root / path).exists() else "Correct the path, or add it."
        return self.document.error(location, f"{path} is not in the repository. {fix}")

    def _no_config(self) -> str:
        if (self.repo.root / FILE_NAME).exists():
            return f"{FILE_NAME} is not in commit {self.commit[:7]}, the trusted base. Commit it."
        return f"There is no {FILE_NAME} at the repository's root. `git evolve init` writes one."


class _Editable:
    def __init__(self, harness: paths.PathSet, protected: set[str]) -> None:
        self._harness = harness
        self._protected = protected

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and path in self._harness and path not in self._protected
