"""`init --github`: the two workflows."""

import json
import re
from importlib import metadata, resources
from string import Template

from git_evolve.errors import ConfigError
from git_evolve.store.git.repository import Repository

_LOCAL_ACTION = "./.github/actions/git-evolve"


def write_workflows(repo: Repository, action: str | None) -> list[str]:
    """Returns what was done, in words. An existing workflow is left as it is."""
    action = action or _installed_from() or _LOCAL_ACTION
    if not re.fullmatch(r"\./[\w./-]*|[\w.-]+/[\w./-]+@[\w./-]+", action):
        raise ConfigError(f"--action: '{action}' is neither OWNER/REPO@COMMIT nor a ./path.")
    # The newer `$/path` is not known to actionlint, nor to every server.
    uses = f"{action} # zizmor: ignore[self-repository]" if action.startswith("./") else action
    done = []
    for source in sorted(resources.files(__package__).joinpath("workflows").iterdir(), key=str):
        path = f".github/workflows/{source.name}"
        if (target := repo.root / path).exists():
            done.append(f"{path} exists, and is left as it is.")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(source.read_text("utf-8")).safe_substitute(action=uses), "utf-8")
        done.append(f"Wrote {path}.")
    if action == _LOCAL_ACTION:
        done.append(
            f"They use the action at {action}: copy git-evolve's files there, or change `uses` to "
            "OWNER/REPO@COMMIT."
        )
    return [
        *done,
        "Add your agent's setup and secrets to both, and let Actions open pull requests.",
    ]


def _installed_from() -> str | None:
    """The very commit that this copy was installed from, if that is on GitHub."""
    origin = json.loads(metadata.distribution("git-evolve").read_text("direct_url.json") or "{}")
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin.get("url", ""))
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"{found[1]}@{commit}" if found and commit else None
