"""The trusted base: one commit that supplies the config, tasks, runner, grader and hooks."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from git_evolve.config import paths
from git_evolve.config.fields import Command
from git_evolve.config.location import configs_among
from git_evolve.config.parsing import Document, suggest
from git_evolve.config.policy import Layer, Policy, merge_layers, read_layers
from git_evolve.config.schema import Budget, Config, read_config
from git_evolve.errors import ConfigError
from git_evolve.project import tool_files
from git_evolve.project.checks import NO_TASKS, ConfigChecks
from git_evolve.project.identity import Placements
from git_evolve.project.inline.files import InlinePrompts
from git_evolve.project.python_source import import_folders
from git_evolve.project.suite import Listing, Suite, TaskSource, load_suite
from git_evolve.project.task_files import Content, is_task_file
from git_evolve.records import FileChange, Harness, Task, digest
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.repository import Repository

HOOK_STAGE = "manual"
_COMMITS_CACHED = 64


class Project:
    """The user's config, tasks and harness files, read from one commit that no edit can change."""

    def __init__(
        self,
        repo: Repository,
        commit: str,
        lister: "Callable[[Project], Listing | None]",
        included: Sequence[str] = (),
    ) -> None:
        """`lister` asks a tool that holds its own tasks. See `evals.listing.open_project`."""
        self.repo = repo
        self.commit = commit
        self._lister = lister
        self.included = included
        """Files that count as part of the harness for one review. See `including`."""
        self.files = repo.objects.files(commit)
        self.folder = repo.config_file.folder
        """Where the config's commands run. All other paths here start at the repository's root."""
        if (content := self.read(repo.config_file.path)) is None:
            raise ConfigError(self._no_config())
        self.config, self.document = read_config(repo.config_file, content)
        self.checks = ConfigChecks(self.config, self.document, repo.root)
        self.policy_files: set[str] = set()
        source = self.document.inside("policy", self.config.policy)
        self._own_layers = read_layers(source, self._read_policy)
        cost, worth = self.config.cost, self.config.point_worth
        self.policy = merge_layers(self._own_layers).paying_in(cost, worth)
        folders = [path for path in self.config.tasks.paths if path not in self.files]
        protected = self._protected()
        self.inline = InlinePrompts(repo.objects, commit, self._with_prompts(protected))
        protected.difference_update(self.inline.paths)
        self.harness = _Editable(paths.PathSet(self.config.harness), protected, folders, included)
        self._own_harness = {p: entry for p, entry in self.files.items() if p in self.harness}
        self.harness_files = lru_cache(_COMMITS_CACHED)(self._harness_files_at)
        self._harnesses: dict[str, Harness] = {}
        self.placements = Placements(repo, self._tasks_at)
        self.checks.check_parts_fit()
        self.checks.check_paths(self.files, self.harness)

    def including(self, files: Iterable[str]) -> "Project":
        """This project with these files in its harness, but for those that may decide the score.

        Without a grader, the runner scores, so all code outside the harness is such a file.
        """
        grader = self.config.grader
        graders_own = paths.PathSet(grader.depends if grader else [])
        added = sorted(
            path
            for path in files
            if self.harness.could_add(path) and path not in graders_own
            if grader or not path.endswith(paths.CODE)
        )
        return Project(self.repo, self.commit, self._lister, added) if added else self

    def read(self, path: str, commit: str | None = None) -> bytes | None:
        return self.repo.read(commit or self.commit, path)

    def read_tasks(self, path: str, commit: str | None = None) -> Content | None:
        """A task file, or the files of a folder of tasks."""
        if (content := self.read(path, commit)) is not None:
            return content
        inside = self.repo.objects.files(commit or self.commit, path)
        files = {name.removeprefix(f"{path}/"): self.read(name, commit) or b"" for name in inside}
        return files or None

    def _tasks_at(self, commit: str, config: Config) -> list[Task]:
        if config.runner.holds_tasks:  # only running the tool at that commit would tell
            return []
        source = TaskSource(
            config.private, None, None, config.graded_as_text, self.repo.config_file
        )
        files = {path: self.read_tasks(path, commit) for path in config.tasks.paths}
        return [
            t
            for path, content in files.items()
            for t in source.read(path, content or b"", "evolve")
        ]

    @cached_property
    def task_files(self) -> set[str]:
        """Every file that holds tasks, whether `tasks` names it or the runner's tool keeps it."""
        named = paths.PathSet(self.config.tasks.paths)
        kept = tool_files.suite_files(self.config.runner, self.files, self.read, self.folder)
        return kept | {path for path in self.files if path in named}

    @cached_property
    def task_source(self) -> TaskSource:
        config = self.config
        listing = self._lister(self) if config.runner.holds_tasks else None
        if not (listing or config.tasks.file or config.tasks.evolve):
            problem = f"{NO_TASKS}. A {config.runner.kind} runner cannot list its own."
            raise self.document.error(("tasks",), problem)
        return TaskSource(
            config.private, listing, config.tasks.id, config.graded_as_text, self.repo.config_file
        )

    def policy_layers(self, name: str | None) -> list[Layer]:
        """Reads the config's policy or that of `--policy`, which may name an uncommitted file."""

        def read(path: str) -> bytes | None:
            committed = self.read(self.repo.config_file.rooted(path))
            return committed or (Path(path).read_bytes() if Path(path).is_file() else None)

        return read_layers(Document("--policy", name, None), read) if name else self._own_layers

    def budget(self, policy: Policy) -> Budget:
        """The user's budget, with the policy's cap on rollouts where they set none."""
        budget, suite = self.config.budget, self.suite
        if budget.rollouts is None and policy.rollouts_per_task:
            rollouts = policy.rollouts_per_task * (len(suite.evolve) + len(suite.dev))
            return budget.model_copy(update={"rollouts": rollouts})
        return budget

    @cached_property
    def suite(self) -> Suite:
        def read(key: str, path: str) -> Content:
            if (content := self.read_tasks(path)) is None:
                raise self.checks.not_committed(
                    ("tasks", key) if key != "file" else ("tasks",), path
                )
            return content

        suite = load_suite(self.config.tasks, self.task_source, read, self.placements)
        self.checks.check_fields(suite)
        return suite

    def remember_splits(self) -> None:
        """Saves each new task's split. Call it before recording anything that depends on one."""
        if self.suite.all:
            self.placements.save()

    @cached_property
    def hooks_config(self) -> dict[str, Any] | None:
        """The base's pre-commit config, cut down to the pre-evaluation hooks."""
        if (hooks := self.config.hooks) is None:
            return None
        if (content := self.read(hooks.config)) is None:
            raise self.checks.not_committed(("hooks",), hooks.config)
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
    def import_folders(self) -> list[str]:
        return import_folders(self.files, self._own_harness, self.folder)

    @cached_property
    def trusted_commands(self) -> list[tuple[Command, str]]:
        """The commands that decide the score or what is measured, each with its working folder."""
        config = self.config
        # With a separate grader the runner scores nothing, and may well be the agent itself.
        scorer = config.grader.command if config.grader else tool_files.what_runs(config.runner)
        given = (scorer, config.proposer.command if config.proposer else None)
        commands = [(command, self.folder) for command in given if command]
        repos = self.hooks_config["repos"] if self.hooks_config else []
        entries = (shlex.split(hook.get("entry", "")) for repo in repos for hook in repo["hooks"])
        return [*commands, *((entry, "") for entry in entries)]

    def files_at(self, commit: str) -> list[str]:
        """The paths of a commit's files. It reads only what differs from the base."""
        files = self.files | self.repo.objects.differences(self.commit, commit)
        return [path for path, entry in files.items() if entry]

    def _harness_files_at(self, commit: str) -> dict[str, Entry]:
        """Lists a commit's harness files. A file with inline prompts is given by its excerpt."""
        changed = self.repo.objects.differences(self.commit, commit)
        files = sorted((self._own_harness | changed).items())
        own = {p: entry for p, entry in files if entry and (p not in changed or p in self.harness)}
        return own | self.inline.excerpts(own)

    def harness_texts(self, commit: str) -> dict[str, str]:
        objects = self.repo.objects
        contents = {
            path: objects.blob(entry.id)
            if path in self.inline.paths
            else objects.read(commit, path)
            for path, entry in self.harness_files(commit).items()
        }
        return {
            path: content.decode(errors="replace")
            for path, content in contents.items()
            if content is not None and b"\0" not in content
        }

    def harness_at(self, commit: str) -> Harness:
        if commit not in self._harnesses:
            self._harnesses[commit] = Harness(commit, digest(self.harness_files(commit)))
        return self._harnesses[commit]

    def same_harness(self, first: str, second: str) -> bool:
        return first == second or self.harness_files(first) == self.harness_files(second)

    def with_harness_of(self, commit: str, other: str) -> str:
        """The tree of `commit`, with the harness of `other` in place of its own."""
        files = dict.fromkeys(self.harness_files(commit)) | self.harness_files(other)
        return self.repo.objects.edit_tree(commit, files | self.inline.grafts(commit, other))

    def shown_changes(self, old: str, new: str) -> list[FileChange]:
        """Returns the diff for a proposer or a model, without the tests beside inline prompts."""
        objects = self.repo.objects

        def shown(commit: str) -> str:
            files = self.harness_files(commit)
            return objects.edit_tree(commit, {path: files.get(path) for path in self.inline.paths})

        return objects.changes(*(map(shown, (old, new)) if self.inline.paths else (old, new)))

    def harness_change(self, old: str, new: str) -> str:
        """A child of `old` with only what `new` changes in the harness. No ref leads to it."""
        return self.repo.objects.add_commit(
            self.with_harness_of(old, new), [old], "Harness changes"
        )

    def overlay(self, commit: str, parent: str | None = None) -> str:
        """Returns the commit to measure: the base's tree with the harness of `commit` in it."""
        objects, tree = self.repo.objects, self.with_harness_of(self.commit, commit)
        if parent is None and tree == objects.tree_of(commit):
            return commit
        return objects.add_commit(tree, [parent or self.commit], f"Harness of {commit}")

    def _protected(self) -> set[str]:
        """Files that stay the base's even inside `harness`, since they decide the score."""
        config = self.config
        scorer = config.grader or config.runner
        scripts = filter(
            None, (paths.script_of(c, self.files, at) for c, at in self.trusted_commands)
        )
        hooks = [config.hooks.config] if config.hooks else []
        # Where `depends` and `harness` overlap, the narrower of the two has the file.
        harness = paths.PathSet(config.harness)
        needed = paths.PathSet(
            p for p in scorer.depends if p in harness and p not in config.harness
        )
        depends = (path for path in self.files if path in needed)
        dockerfiles = filter(None, (sandbox.dockerfile for sandbox in config.sandboxes.values()))
        fixed = {
            self.repo.config_file.path,
            *config.tasks.paths,
            *self.task_files,
            *self.policy_files,
            *dockerfiles,
        }
        return {*fixed, *scripts, *hooks, *depends}

    def _with_prompts(self, protected: set[str]) -> list[str]:
        """The protected files that `harness` names outright, of a kind that may hold prompts."""
        runner = self.config.runner
        named = [path for path in self.config.harness if path in protected]
        if named and runner.kind == "promptfoo":
            configs = tool_files.promptfoo_configs(runner, self.files, self.folder)
            return [path for path in named if path in configs and is_task_file(path)]
        return [] if self.config.grader else [path for path in named if path.endswith(".py")]

    def _read_policy(self, path: str) -> bytes | None:
        self.policy_files.add(path := self.repo.config_file.rooted(path))
        return self.read(path)

    def _no_config(self) -> str:
        file = self.repo.config_file
        if (self.repo.root / file.path).exists():
            return (
                f"{file.path} is not in commit {self.commit[:7]}, "
                "from which the config is read. Commit it."
            )
        where = f"{file.path} at the repository's root" if file.is_root else file.path
        if others := ", ".join(other.path for other in configs_among(self.files)):
            return (
                f"There is no {where}. Run this in an agent's folder, or pass --config with one "
                f"of: {others}."
            )
        return f"There is no {where}. `git evolve init` writes one."


class _Editable:
    def __init__(
        self, harness: paths.PathSet, protected: set[str], folders: list[str], also: Iterable[str]
    ) -> None:
        self._harness, self._also = harness, set(also)
        self._protected = protected
        self._folders = tuple(f"{folder}/" for folder in folders)

    def __contains__(self, path: object) -> bool:
        if not isinstance(path, str) or self._is_protected(path):
            return False
        return path in self._also or path in self._harness

    def could_add(self, path: str) -> bool:
        return path not in self and not self._is_protected(path)

    def _is_protected(self, path: str) -> bool:
        return path in self._protected or path.startswith(self._folders)
