"""`init --github`: the two workflows."""

import json
import re
from importlib import metadata, resources
from string import Template

from git_evolve.config.location import ConfigFile
from git_evolve.config.schema import Config, read_config
from git_evolve.errors import ConfigError
from git_evolve.evals.runners.coding_agents import PRESETS
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.git.repository import Repository

_LOCAL_ACTION = "./.github/actions/git-evolve"
_USUAL_KEY = "ANTHROPIC_API_KEY"
_USUAL_USD = 50
_ACTION_FILES = ("action.yml", "action.sh", "pyproject.toml", "bot")


def write_workflows(repo: Repository, action: str | None) -> list[str]:
    """Write the workflows that do not exist yet. Returns what was done, in words."""
    action = action or _installed_from() or _LOCAL_ACTION
    if not re.fullmatch(r"\./[\w./-]*|[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise ConfigError(f"--action: '{action}' is neither OWNER/REPO@COMMIT nor a ./path.")
    config, done = repo.config_file, []
    file = repo.root / config.path
    settings = read_config(config, file.read_bytes())[0] if file.is_file() else None
    usd = (settings and settings.budget.usd) or _USUAL_USD
    blanks = _blanks(config, action) | {"usd": f"{usd:g}"}
    for source in sorted(resources.files(__package__).joinpath("workflows").iterdir(), key=str):
        name = source.name if config.is_root else source.name.replace(".", f".{config.label}.")
        if (target := repo.root / (path := f".github/workflows/{name}")).exists():
            done.append(f"{path} exists, and is left as it is.")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        env = _environment(_keys(settings, drafts=source.name == "evolve.yml") if settings else [])
        text = Template(source.read_text("utf-8")).safe_substitute(blanks, env=env)
        target.write_text(text, "utf-8")
        done.append(f"Wrote {path}.")
    return [
        *done,
        *filter(None, [_what_is_missing(repo, action)]),
        f"Each job stops at ${usd:g}, its `usd`. That needs a price for each rollout: if your "
        "runner reports none, set `runner.usd_per_rollout`.",
        "Add your agent's setup and secrets to both, and let Actions open pull requests.",
    ]


def _blanks(config: ConfigFile, action: str) -> dict[str, str]:
    if "${{" in config.path:
        raise ConfigError(f"A workflow would evaluate the path {config.path}. Rename its folder.")
    # The newer `$/path` is not known to actionlint, nor to every server.
    uses = f"{action} # zizmor: ignore[self-repository]" if action.startswith("./") else action
    own = {
        "title": f" ({config.label})",
        "group": f"/{config.label}",
        "config": f", config: {json.dumps(config.path, ensure_ascii=False)}",
    }
    branch = EVOLUTION + config.qualified("main")
    return {"action": uses, "branch": branch} | (dict.fromkeys(own, "") if config.is_root else own)


def _keys(config: Config, *, drafts: bool) -> list[str]:
    """The variables that hold the keys of the config's models, and of its coding agent."""
    models = (config.drafter if drafts else None, config.model, config.judge)
    names = [model.key_variable or "" for model in models if model]
    if drafts and config.proposer and config.proposer.agent:
        given = (*PRESETS[config.proposer.agent].env, *config.proposer.env)
        names += [name for name in given if name.isidentifier() and name.endswith("_KEY")]
    return sorted(set(filter(None, names)))


def _environment(keys: list[str]) -> str:
    """With no key to pass, it shows the way in a comment."""
    lines = ["env:", *(f"  {key}: ${{{{ secrets.{key} }}}}" for key in keys or [_USUAL_KEY])]
    return "\n        ".join(line if keys else f"# {line}" for line in lines)


def _what_is_missing(repo: Repository, action: str) -> str | None:
    """Whatever would keep a job from finding the action."""
    if not action.startswith("./"):
        return (
            f"They use {action}. If that repository is private, share it with this one under its "
            "Settings > Actions > General > Access."
        )
    folder = repo.root / action
    if absent := [name for name in _ACTION_FILES if not (folder / name).exists()]:
        return (
            f"They cannot run yet: they use the action at {action}, which lacks "
            f"{', '.join(absent)}. Copy git-evolve's files there and commit them, or change `uses` "
            "to OWNER/REPO@COMMIT."
        )
    if folder.resolve() != repo.root.resolve() and (folder / ".git").exists():
        return (
            f"{action} is a repository of its own, which a job's checkout leaves empty. Delete its "
            ".git, or make it a submodule and give actions/checkout `submodules: true`."
        )
    return None


def _installed_from() -> str | None:
    """The very commit that this copy was installed from, if that is on GitHub."""
    origin = json.loads(metadata.distribution("git-evolve").read_text("direct_url.json") or "{}")
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin.get("url", ""))
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"{found[1]}@{commit}" if found and commit else None
