"""Whatever the user does to their branch between runs, merging the run's branch is safe.

HISTORY_SEEDS=100:200 tries other seeds.
"""

import os
import re

import pytest

from support.histories import BOT, FILES, User, names_in

SEEDS = range(*map(int, os.environ.get("HISTORY_SEEDS", "4").split(":")))
RUNS = 5


def check_merge(user):
    """With git's own merge, on a detached HEAD, so that main stays. Returns the merged lines."""
    git, root = user.git, user.project.root
    git("switch", "--quiet", "--detach")
    git("merge", "--quiet", "--no-edit", "evolve/main")
    for name in FILES:
        names = names_in(name, (root / "agent" / name).read_text())
        assert len(names) == len(set(names)), name
    merged = user.lines()
    assert not merged & user.removed
    assert all("user" not in line for line in merged ^ user.lines("main"))
    assert set(git("log", "--format=%ae", "main..evolve/main").split()) <= {BOT}
    git("switch", "--quiet", "main")
    return merged


def check_other_edits_stay(user, merged):
    for entry in user.project.log():
        if found := re.fullmatch(r"bot(\d+) helps.", str(entry["hypothesis"])):
            is_there = any(line.startswith(f"agent/bot{found[1]}.json") for line in merged)
            was_taken = any(f"bot{found[1]}.json" in line for line in user.ever_had)
            is_dropped = "was dropped" in entry["reason"]
            if entry["verdict"] == "accepted" and "reverted" not in entry and not was_taken:
                assert is_there or user.policy == "activesaddler", entry
            if is_dropped and not was_taken:
                assert int(found[1]) % 3, "an edit of no shared file cannot conflict"


def check_remote(user):
    def tokens(text):
        return set(re.findall(r"user\d+x", text))

    project = user.project
    assert tokens(project.every_object(user.remote)) <= tokens(project.reachable_text(*user.pushed))


def check_reading(project):
    project.evolve("status")
    project.evolve("log", "--graph")
    for entry in project.log():
        project.evolve("show", str(entry["candidate"]))
    for name in FILES:
        project.evolve("blame", f"agent/{name}")
    page, trials = (str(project.outside / name) for name in ("report.html", "trials.csv"))
    project.evolve("report", "-o", page, "--trials", trials)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_merging_the_runs_branch_is_safe_after_any_history(project, seed, request):
    user = User(project, seed)
    request.addfinalizer(lambda: print(*user.steps, sep="\n"))
    user.commit()
    user.run()
    for _ in range(RUNS):
        user.take_edits()
        for _ in range(user.chance.randint(1, 3)):
            user.work()
        user.run()
        user.decide()

        check_other_edits_stay(user, check_merge(user))
        check_remote(user)
    check_reading(project)
    project.evolve("blame", "evolve/main", "agent/system.md")
    project.evolve("sync")
    check_remote(user)
    user.push()
    project.evolve("run", "--rounds", "0", "--remote", "origin")
    if project.git("rev-list", "main..evolve/main"):
        assert project.git("ls-remote", "origin", "evolve/main")[:40] == project.incumbent()
    teammate = project.clone("teammate", source=f"file://{user.remote}")
    teammate.evolve("sync")
    check_reading(teammate)
