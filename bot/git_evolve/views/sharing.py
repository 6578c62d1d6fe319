"""What `sync` and `pr` have done, and the command to run next."""

from collections.abc import Mapping
from typing import Any

from git_evolve.records import counted
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.git.remote import Remote
from git_evolve.store.state.run_log import RunLog, read_logs


def describe_sync(remote: Remote, done: Mapping[str, list[str]]) -> str:
    lines = [
        f"Fetched the run '{name}': git log --notes=evolve {EVOLUTION}{name}"
        for name in done["fetched"]
    ]
    if done["pushed"]:
        branches = (ref for ref in done["pushed"] if ref.startswith("refs/heads/"))
        names = "".join(f", and updated {ref.removeprefix('refs/heads/')}" for ref in branches)
        lines.append(f"Pushed the records to {remote.name}{names}.")
    if done["refused"]:
        return "\n".join(lines or ["Nothing was pushed."])
    if done["held_back"]:
        again = f"Next: push your own commits, then `git evolve sync{_flag(remote)}`."
        return "\n".join([*(lines or ["The records are up to date."]), again])
    return "\n".join([*(lines or ["Up to date."]), f"Next: {_after_sync(remote, done)}"])


def _after_sync(remote: Remote, done: Mapping[str, list[str]]) -> str:
    runs = read_logs(remote.repo, "runs", of_any_config=True)
    for run in runs:
        if f"refs/heads/{run.branch}" in done["pushed"] and run.line(run.incumbent):
            return f"`git evolve pr{run.flags}{_flag(remote)}` opens or updates its pull request."
    own = (run for run in runs if remote.repo.config_file.owns(run.name))
    if shown := next((run for run in runs if run.name in done["fetched"]), next(own, None)):
        return f"`git evolve status{shown.flags}` shows where the run stands."
    return f"`git evolve run{remote.repo.config_file.flag}` starts a run."


def describe_offer(remote: Remote, offer: Mapping[str, Any], base: str) -> str:
    state = RunLog(remote.repo, offer["run"]).state
    run = f"`git evolve run{state.flags} --remote {remote.name}`"
    lines = []
    if offer["number"]:
        lines.append(f"Pull request {offer['number']} offers {state.branch} to {base}.")
    if singles := offer["candidates"]:
        lines.append(f"Offered {counted(len(singles), 'candidate')} separately.")
    if lines:
        return "\n".join([*lines, f"Next: merge or close it; {run} then goes on from your answer."])
    return f"Next: {run} looks for more edits."


def _flag(remote: Remote) -> str:
    return "" if remote.name == "origin" else f" --remote {remote.name}"
