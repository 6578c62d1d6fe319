"""The list of a repository's runs."""

from datetime import UTC, datetime
from typing import Any

from git_evolve.config.location import own_name
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import read_logs
from git_evolve.store.state.run_state import RunState
from git_evolve.views.status import status

_SHARED_WITH_STATUS = ("run", "branch", "incumbent", "start", "policy", "score", "spent", "stopped")


def list_runs(repo: Repository, *, of_any_config: bool) -> list[RunState]:
    """The newest first."""
    states = read_logs(repo, "runs", of_any_config=of_any_config, with_discarded=True)
    return sorted((state for state in states if state.start), key=lambda state: -state.updated_at)


def run_entry(state: RunState) -> dict[str, Any]:
    facts, discard = status(state), state.discard
    return {key: facts[key] for key in _SHARED_WITH_STATUS} | {
        "name": own_name(state.name),
        "config": state.config_file.path,
        "accepted": len(state.applied(state.incumbent)),
        "updated": datetime.fromtimestamp(int(state.updated_at), UTC).isoformat(),
        "discarded": discard and {"by": discard.by, "reason": discard.reason},
    }


def describe_runs(states: list[RunState]) -> str:
    rows = [["Run", "Config", "Accepted", "Score", "Spent", "Last used", "State"]]
    for state in states:
        entry = run_entry(state)
        score = (entry["score"] or {}).get("incumbent")
        standing = "discarded" if state.discard else "stopped" if state.stopped else "unfinished"
        rows.append(
            [
                *(entry["name"], entry["config"], str(entry["accepted"])),
                *("-" if score is None else f"{score:.3f}", str(state.spent)),
                entry["updated"][:10],
                "waits for approval" if state.held and not state.discard else standing,
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
