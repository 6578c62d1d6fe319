"""Making the demo's repository, and serving its model."""

import importlib.util
import json
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from string import Template

from git_evolve.config.location import FILE_NAME
from git_evolve.config.parsing import Document
from git_evolve.config.policy import load_policy
from git_evolve.demo import data, server
from git_evolve.errors import ConfigError
from git_evolve.progress import Progress
from git_evolve.store.git.objects import BOT_EMAIL, BOT_NAME
from git_evolve.store.git.repository import Repository, run_git

_LOCAL_EXTRA = ("ctranslate2", "huggingface_hub", "ml_dtypes", "safetensors", "tokenizers")
_ROUNDS, _MIX_ROUNDS, _BATCH_ROUNDS = 6, 12, 30
_MIX_ROLLOUTS = 300
_MARK = ".git/evolve/demo"
"""Holds the model's port, which must not change: stored trials apply only to the same address."""


@dataclass(frozen=True)
class DemoPlan:
    """The options of `git evolve demo`, from which its sample repository is made."""

    tasks: Path | None
    sample: int
    model: str | None
    policy: str
    rounds: int | None
    seed: int


def prepare(folder: Path | None, plan: DemoPlan, progress: Progress) -> Repository:
    if folder and (folder / _MARK).exists():
        progress.say(f"Resuming the demo in {folder}, with the tasks and settings it has.")
    else:
        if folder and folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise ConfigError(f"{folder} is not empty. Name a new folder, or none.")
        with socket.create_server((server.HOST, 0)) as free:
            port = free.getsockname()[1]
        files = _files(plan, port)
        folder = folder or Path(tempfile.mkdtemp(prefix="evolve-demo-"))
        _create(folder, files, port)
        progress.say(f"Made a sample repository in {folder}.")
    return Repository(folder)


def port_of(repo: Repository) -> int:
    return int((repo.root / _MARK).read_text() or 0)


def serve_model(repo: Repository, progress: Progress) -> AbstractContextManager[str]:
    """Loads the model, and serves it where the repository's agent looks for it."""
    if not all(map(importlib.util.find_spec, _LOCAL_EXTRA)):
        raise ConfigError(
            "The demo's model needs the extra `local`. "
            "In git-evolve's folder, run `pip install '.[local]'` or `make demo`."
        )
    from git_evolve.demo.model import Model

    progress.doing("loading the model (a download of 270 MB, the first time)")
    return server.serving(Model().complete, port_of(repo))


def _files(plan: DemoPlan, port: int) -> dict[str, str]:
    policy = load_policy(Document("--policy", plan.policy, None), lambda path: None)
    in_batches = policy.gate.kind == "batch"
    rounds = {"batch": _BATCH_ROUNDS, "sequential": _MIX_ROUNDS}.get(policy.gate.kind, _ROUNDS)
    package = resources.files("git_evolve.demo")
    files = dict(_read_tree(package.joinpath("sample"), ""))
    proposer = package.joinpath("search.yaml").read_text("utf-8").strip()
    if plan.model:
        proposer = f"proposer: {{model: {json.dumps(plan.model)}}}\nbudget: {{proposals: 30}}"
    elif policy.gate.kind == "sequential" and not plan.tasks:
        proposer += f"\nbudget: {{rollouts: {_MIX_ROLLOUTS}}}"
    files[FILE_NAME] = Template(files[FILE_NAME]).substitute(
        python=json.dumps(sys.executable),
        url=server.base_url(port),
        dev="evals/dev.jsonl" if in_batches or not plan.tasks else "null",
        proposer=proposer,
        policy=plan.policy,
        rounds=plan.rounds or rounds,
    )
    if plan.tasks:
        messages = data.load(plan.tasks, plan.sample, plan.seed, in_batches)
    else:
        messages = data.generate(plan.seed)
    splits = {"evolve": messages.evolve, "dev": messages.dev, "heldout": messages.heldout}
    labels = {message["label"] for part in (messages.memory, *splits.values()) for message in part}
    files["agent/tools.txt"] = "".join(f"{label}\n" for label in sorted(labels))
    files["agent/memory/examples.jsonl"] = _json_lines(messages.memory)
    for split, tasks in splits.items():
        if numbered := [{"id": f"{split}-{n}", **task} for n, task in enumerate(tasks, 1)]:
            files[f"evals/{split}.jsonl"] = _json_lines(numbered)
    return files | {".gitignore": "__pycache__/\n"}


def _read_tree(folder: Traversable, prefix: str) -> Iterator[tuple[str, str]]:
    for child in folder.iterdir():
        if child.is_file():
            yield f"{prefix}{child.name}", child.read_text("utf-8")
        elif child.name != "__pycache__":
            yield from _read_tree(child, f"{prefix}{child.name}/")


def _json_lines(records: list[data.Message]) -> str:
    return "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)


def _create(folder: Path, files: dict[str, str], port: int) -> None:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")
    run_git(folder, "init", "--quiet", "--initial-branch=main", "--object-format=sha1")
    settings = {"user.name": BOT_NAME, "user.email": BOT_EMAIL, "commit.gpgSign": "false"}
    for name, value in settings.items():
        run_git(folder, "config", name, value)
    run_git(folder, "add", "--all", "--force")
    run_git(folder, "commit", "--quiet", "--message", "A tool-routing agent and its tasks")
    (folder / _MARK).parent.mkdir()
    (folder / _MARK).write_text(str(port))
