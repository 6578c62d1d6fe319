"""`waive`: a person lets one of the critic's findings pass, on the record."""

import time

from git_evolve.errors import ConfigError
from git_evolve.records import Finding
from git_evolve.redaction import redact_secrets
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import waivers
from git_evolve.store.journal.waivers import Waiver
from git_evolve.store.state.run_log import read_logs


def waive(repo: Repository, name: str, reason: str, *, withdraw: bool) -> Waiver:
    standing = waivers.read_waivers(repo).get(name)
    if withdraw and not standing:
        raise ConfigError(f"No waiver has the id '{name}'. `git evolve waive` lists them.")
    if not withdraw and not reason.strip():
        raise ConfigError("A waiver goes on the record with its reason. Add --reason TEXT.")
    found = standing.finding if standing else waivers.recall(repo, name) or _journalled(repo, name)
    waiver = Waiver(time.time_ns() // 1000, found, repo.person(), redact_secrets(reason), withdraw)
    waivers.write_waiver(repo, waiver)
    return waiver


def _journalled(repo: Repository, name: str) -> Finding:
    runs = read_logs(repo, "runs", of_any_config=True)
    reviews = read_logs(repo, "reviews", of_any_config=True)
    findings = [f for run in runs for c in run.candidates for f in c.findings or ()]
    findings += [f for log in reviews if log.review for f in log.review.findings]
    for finding in findings:
        if name and finding.id == name:
            return finding
    raise ConfigError(
        f"No finding has the id '{name}' here. Run `git evolve screen BRANCH --base REF` in this "
        "clone, and give an id that it prints."
    )
