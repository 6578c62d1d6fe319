"""`init` writes `evolve.yaml`, and `schema` gives the JSON Schema with which editors check it.

No other command writes to the user's git config, or to files that git would commit.
"""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import yaml

from git_evolve.config.location import FILE_NAME, ConfigFile, configs_among
from git_evolve.config.policy import Policy, shipped_policies
from git_evolve.config.programs import SELF_SCORING
from git_evolve.config.schema import Config
from git_evolve.project.detection import detect
from git_evolve.project.detection.answers import exposure
from git_evolve.project.detection.folder import Folder, Found
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import notes

_TOO_FEW_TO_SPLIT = 8
_LARGEST_READ = 50_000_000
_PROTOCOL = """\
# Reads lines like   {"id": "t7", "trial": 0, "seed": 5121, "task": {...}}
# and writes         {"id": "t7", "trial": 0, "score": 1.0}
"""
_SKILL_FOLDERS = (".agents/skills/git-evolve/", ".claude/skills/git-evolve/")
"""Claude Code looks in the second, and most other coding agents in the first."""
_TEXT = {"type": "string"}


@dataclass(frozen=True)
class Overrides:
    """The flags of `init`, which replace what it would detect."""

    harness: Sequence[str] = ()
    tasks: str = ""
    runner: str = ""


def place_config(repo: Repository, here: Path, given: Overrides) -> Repository:
    """Chooses the config to write. A folder that holds an agent of its own gets its own."""
    folder = here.resolve().relative_to(repo.root)
    own = repo.for_config(ConfigFile((folder / FILE_NAME).as_posix()))
    if own.config_file == repo.config_file:
        return repo
    if paths := [path for path in (*given.harness, given.tasks) if path]:
        return own if all(_exists(here, path) for path in paths) else repo
    found = _detect(own, given)
    kind = found.runner.get("kind")
    if kind in (None, "pytest") and re.fullmatch(r"tests?|evals?|evaluations?", folder.name):
        return repo  # the modules beside the tests are their helpers
    return own if found.harness and (found.private or kind) else repo


def initialise(repo: Repository, here: Path, given: Overrides) -> tuple[list[str], str]:
    """Returns what was done and what to do next, in words. An existing config is left as it is."""
    file = repo.config_file
    target, schema = repo.root / file.path, repo.local / "evolve.schema.json"
    repo.local.mkdir(exist_ok=True)
    schema.write_text(json.dumps(json_schema()), "utf-8")
    done, missing = [f"{file.path} exists, and is left as it is."], []
    if not target.exists():
        found = _detect(repo, _from_folder(given, here, target.parent))
        facts = _facts(found)
        missing = [name.lower() for name, text in facts.items() if not text]
        done = [f"{name}: {text or 'none found; fill it in'}" for name, text in facts.items()]
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(_render(found, os.path.relpath(schema, target.parent)), "utf-8")
        if found.problem:
            done.append(found.problem)
        if found.fields and not found.private:
            done.append(exposure(found.fields))
        done.append(f"Wrote {file.path}.")
    if f"notes.displayref={notes.REF}" not in repo.git("config", "--list").splitlines():
        repo.git("config", "--add", "notes.displayRef", notes.REF)
        done.append("Set notes.displayRef, so that `git log` shows the bot's notes.")
    flag = "" if Repository(here).config_file == file else f" --config {shlex.quote(file.path)}"
    first = f"fill in its {' and '.join(missing)}, then run " if missing else ""
    return done, f"Next: {first}`git evolve check{flag}`, which tries it on one task."


def install_skill(repo: Repository) -> list[str]:
    """Returns what was done, in words. It needs no config, since the skill leads to one."""
    skill, done = resources.files("git_evolve.commands").joinpath("SKILL.md").read_bytes(), []
    for path in (f"{folder}SKILL.md" for folder in _SKILL_FOLDERS):
        if (file := repo.root / path).exists() and file.read_bytes() != skill:
            done.append(f"{path} differs, and is left as it is. Delete it to get this version.")
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(skill)
        done.append(f"Wrote {path}.")
    return done


def _exists(folder: Path, path: str) -> bool:
    """Whether the path exists or, for a glob, the folder that it starts in."""
    return (folder / (posixpath.dirname(path.partition("*")[0]) if "*" in path else path)).exists()


def _from_folder(given: Overrides, here: Path, folder: Path) -> Overrides:
    """Respells paths that were typed from the working directory to start at the config's folder."""

    def respelled(path: str) -> str:
        if not path or not _exists(here, path) or (_exists(folder, path) and path[0] != "/"):
            return path
        return os.path.relpath(here.resolve() / path, folder) + "/" * path.endswith("/")

    return Overrides([*map(respelled, given.harness)], respelled(given.tasks), given.runner)


def _detect(repo: Repository, given: Overrides) -> Found:
    file = repo.config_file

    def read(name: str) -> bytes:
        path = repo.root / file.rooted(name)
        return path.read_bytes() if path.is_file() and path.stat().st_size < _LARGEST_READ else b""

    listed = repo.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    start = posixpath.join(file.folder, "")
    inside = [name.removeprefix(start) for name in listed if name and name.startswith(start)]
    others = tuple(f"{other.folder}/" for other in configs_among(inside) if other.folder)
    others += _SKILL_FOLDERS
    files = [n for n in inside if "/site-packages/" not in n and not n.startswith(others)]
    found = detect(Folder(files, read), given.tasks and posixpath.normpath(given.tasks), os.environ)
    found.harness = list(given.harness) or found.harness
    found.runner = {"command": given.runner} if given.runner else found.runner
    secrets = ((place / ".env").as_posix() for place in Path(file.path).parents)
    found.copy = [file.local(p) for p in secrets if (repo.root / p).is_file() and p not in listed]
    return found


def _lists_tasks(found: Found) -> bool:
    return found.runner.get("kind") in SELF_SCORING


def _facts(found: Found) -> dict[str, str]:
    runner = found.runner.get("command") or found.runner.get("function")
    runner = runner or found.runner.get("agent") or ""
    facts = {"Harness": ", ".join(found.harness), "Runner": str(runner)}
    facts |= {} if _lists_tasks(found) else {"Tasks": found.tasks}
    return facts | ({"Environment passed on": ", ".join(found.env)} if found.env else {})


def _render(found: Found, schema: str) -> str:
    kind, runner = found.runner.get("kind"), found.runner or {"command": "python evals/run.py"}
    lines = ["runner:", *(f"  {key}: {_inline(value)}" for key, value in runner.items())]
    grader = (
        f"grader: {_inline(found.grader)}   # exact, contains, regex, numeric, choice or judge\n"
    )
    template = resources.files("git_evolve.config").joinpath("template.yaml").read_text("utf-8")
    return Template(template).substitute(
        schema=schema,
        harness=_inline(found.harness or ["agent/"]),
        tasks="\n".join(_tasks_section(found)),
        runner=_PROTOCOL * (list(runner) == ["command"]) + "\n".join(lines),
        jobs="1   # it runs tasks in parallel itself" if kind and kind != "pytest" else 4,
        env=f"env: {_inline(found.env)}" if found.env else "# env: [OPENAI_API_KEY]",
        copy=f"copy: {_inline(found.copy)}" if found.copy else "# copy: [.env]",
        grader=grader if "function" in runner or "judge" in found.grader else "",
    )


def _tasks_section(found: Found) -> Iterator[str]:
    is_listed = _lists_tasks(found) and not found.tasks
    is_small = 0 < found.task_count < _TOO_FEW_TO_SPLIT
    if is_listed:
        yield f"# {found.runner['kind']} lists its own tasks, which are split by a stable hash."
    if is_small or not is_listed:
        yield "tasks:"
    if not is_listed:
        file = _inline(found.tasks or "evals/tasks.jsonl")
        yield f"  file: {file}   # split by a stable hash; or give evolve, dev and heldout files"
        private = f"private: {_inline(found.private)}" if found.private else "# private: [answer]"
        yield f"  {private}   # fields that never reach a proposer"
    if found.id_field:
        yield f"  id: {found.id_field}"
    if is_small:
        yield "  split: {dev: 0, heldout: 0}   # there are too few to set any aside"


def _inline(value: object) -> str:
    text = yaml.safe_dump(
        [value], sort_keys=False, default_flow_style=True, allow_unicode=True, width=10**6
    )
    return text.strip()[1:-1]


def json_schema() -> dict[str, Any]:
    schema, policy = Config.model_json_schema(), Policy.model_json_schema()
    sections = schema["$defs"] | policy.pop("$defs")
    for section in (*_policy_sections(policy, sections), policy):
        section.pop("required", None)  # the rest comes from the policy that it extends
    names = {"anyOf": [{"enum": sorted(shipped_policies())}, _TEXT]}
    policy["properties"]["extends"] = {"anyOf": [*names["anyOf"], {"type": "null"}]}
    schema["properties"]["policy"] = {"anyOf": [*names["anyOf"], policy]}
    runner = sections["Runner"]["anyOf"][0]
    runner.pop("required")
    runner["anyOf"] = [
        {"required": ["command"]},
        {"required": ["function"]},
        {"required": ["agent"]},
    ]
    sections["Proposer"]["properties"]["search"]["anyOf"].append({"const": True})
    schema["properties"]["proposer"]["anyOf"].extend([{"const": "search"}, {"const": "external"}])
    schema |= {"$defs": sections, "title": "evolve.yaml"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_described(schema)}


def _policy_sections(policy: dict[str, Any], sections: dict[str, Any]) -> list[dict[str, Any]]:
    references = (key.get("$ref") for key in policy["properties"].values())
    return [sections[reference.rpartition("/")[2]] for reference in references if reference]


def _described(part: Any) -> Any:
    """Turns each field's example, a line of YAML, into a description for tooltips."""
    if isinstance(part, list):
        return list(map(_described, part))
    if not isinstance(part, dict):
        return part
    described = {key: _described(value) for key, value in part.items() if key != "default"}
    if isinstance(part.get("default"), str | int | float):
        described["default"] = part["default"]
    if isinstance(part.get("examples"), list):
        described["description"] = f"For example: {described.pop('examples')[0]}"
    return described
