"""`init`: the only place that writes to the user's checkout or git config."""

import json
import os
from importlib import resources
from string import Template

import yaml

from git_evolve.commands.schema import json_schema
from git_evolve.config.location import FILE_NAME
from git_evolve.config.programs import SELF_SCORING
from git_evolve.project.detection import Detector, Found
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import notes

_LARGEST_READ = 50_000_000
_PROTOCOL = """\
# Reads lines like   {"id": "t7", "trial": 0, "seed": 5121, "task": {...}}
# and writes         {"id": "t7", "trial": 0, "score": 1.0, "tokens": 1830, "usd": 0.02}
"""


def initialise(repo: Repository, harness: list[str], tasks: str, runner: str) -> list[str]:
    """Returns what was done, in words. An existing config is left as it is."""
    target, schema = repo.root / FILE_NAME, repo.local / "evolve.schema.json"
    repo.local.mkdir(exist_ok=True)
    schema.write_text(json.dumps(json_schema()), "utf-8")
    done = [f"{FILE_NAME} exists, and is left as it is."]
    if not target.exists():
        found = _look_around(repo)
        found.harness = harness or found.harness
        if tasks and tasks != found.tasks:
            found.tasks, found.answer = tasks, ""
        found.runner = {"command": runner} if runner else found.runner
        done = [*_describe(found), f"Wrote {FILE_NAME}."]
        target.write_text(_render(found, os.path.relpath(schema, repo.root)), "utf-8")
    if f"notes.displayref={notes.REF}" not in repo.git("config", "--list").splitlines():
        repo.git("config", "--add", "notes.displayRef", notes.REF)
        done.append("Set notes.displayRef, so that `git log` shows the bot's notes.")
    return [*done, "Next: edit it, run `git evolve check`, commit it, and run `git evolve run`."]


def _look_around(repo: Repository) -> Found:
    def read(name: str) -> bytes:
        path = repo.root / name
        return path.read_bytes() if path.is_file() and path.stat().st_size < _LARGEST_READ else b""

    listed = repo.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    files = [name for name in listed if name and "/site-packages/" not in name]
    found = Detector(files, read).find()
    found.copy = [".env"] if (repo.root / ".env").is_file() and ".env" not in files else []
    return found


def _describe(found: Found) -> list[str]:
    runner = found.runner.get("command") or found.runner.get("function")
    facts = {"Harness": ", ".join(found.harness), "Runner": runner}
    if found.runner.get("kind") not in SELF_SCORING:
        facts["Tasks"] = found.tasks
    return [f"{name}: {text or 'none found; fill it in'}" for name, text in facts.items()]


def _render(found: Found, schema: str) -> str:
    kind, is_graded = found.runner.get("kind"), "function" in found.runner and found.answer
    runner = found.runner or {"command": "python evals/run.py"}
    tasks = f"# {kind} lists its own tasks, which are split by a stable hash of their ids."
    if found.tasks or not kind:
        tasks = (
            f"tasks:\n  file: {_inline(found.tasks or 'evals/tasks.jsonl')}"
            "   # split by a stable hash; or give evolve, dev and heldout files\n"
            f"  {'' if found.answer else '# '}private: {_inline([found.answer or 'answer'])}"
            "   # fields that never reach a proposer"
        )
    lines = ["runner:", *(f"  {key}: {_inline(value)}" for key, value in runner.items())]
    grader = f"grader: {_inline(found.grader)}   # exact, contains, regex, numeric or judge\n"
    template = resources.files("git_evolve.config").joinpath("template.yaml").read_text("utf-8")
    return Template(template).substitute(
        schema=schema,
        harness=_inline(found.harness or ["agent/"]),
        tasks=tasks,
        runner=_PROTOCOL * (list(runner) == ["command"]) + "\n".join(lines),
        jobs="1   # it runs tasks in parallel itself" if kind and kind != "pytest" else 4,
        env=f"env: {_inline(found.env)}" if found.env else "# env: [OPENAI_API_KEY]",
        copy=f"copy: {_inline(found.copy)}" if found.copy else "# copy: [.env]",
        grader=grader if is_graded else "",
    )


def _inline(value: object) -> str:
    text = yaml.safe_dump(
        [value], sort_keys=False, default_flow_style=True, allow_unicode=True, width=10**6
    )
    return text.strip()[1:-1]
