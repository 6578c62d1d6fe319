"""The oldest git that the bot supports, and the formats of the newest."""

import os
import shutil

import pytest

from support.needs import need
from support.project import PROMPT, ROOT, fixing

BETTER = fixing("better", range(4, 9), **{"system.md": f"{PROMPT}Count twice.\n"})


def use_git(monkeypatch, version):
    folder = ROOT / f"build/tools/git-{version}/bin"
    need(folder.exists(), "needs `.ci/git-versions`")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def assert_it_evolves_and_syncs(project, *clone_flags):
    remote = project.add_remote()
    project.evolve("check")
    assert project.run(BETTER, flags=["--remote", "origin"])[0]["verdict"] == "accepted"
    assert project.note("evolve/main")["verdict"] == "accepted"
    project.branch("mine", {"agent/behaviour.json": '{"solves": 10}'})
    assert project.json("review", "mine", "--base", "main")["verdict"] == "accepted"
    project.commit({"agent/more.md": "Be brief."})
    project.evolve("run")
    project.git("merge", "--quiet", "evolve/main")
    assert project.lines("blame", "agent/system.md")[1]["edit"]["candidate"] == 1
    assert project.json("sync", "--traces")["held_back"]
    assert project.json("gc", "--days", "0")["traces"]
    project.git("fsck")
    teammate = project.clone("teammate", *clone_flags, source=remote.as_uri())
    teammate.evolve("sync")
    assert teammate.log() == project.log()


@pytest.mark.slow
def test_the_oldest_git(project, monkeypatch):
    use_git(monkeypatch, "2.31")

    assert_it_evolves_and_syncs(project)


@pytest.mark.slow
def test_refs_in_a_reftable(project, monkeypatch):
    use_git(monkeypatch, "2.56")
    project.git("refs", "migrate", "--ref-format=reftable")

    assert_it_evolves_and_syncs(project, "--ref-format=reftable")


def test_an_older_git_is_told_which_version_is_needed(project, monkeypatch):
    old = project.outside / "git"
    old.write_text(
        '#!/bin/sh\n[ "$1" = version ] && exec echo git version 2.30.2\n'
        f'exec "{shutil.which("git")}" "$@"\n'
    )
    old.chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.outside}{os.pathsep}{os.environ['PATH']}")

    for command in ("status", "init", "run"):
        said = project.evolve(command, status=2).stderr
        assert "needs git 2.31 or later, and this is 2.30.2" in said


@pytest.mark.slow
def test_a_git_that_knows_no_reftable_is_told_how_to_convert_it(project, monkeypatch):
    project.git("config", "core.repositoryFormatVersion", "1")
    project.git("config", "extensions.refStorage", "reftable")
    use_git(monkeypatch, "2.31")

    assert "git refs migrate --ref-format=files" in project.evolve("status", status=2).stderr


def test_the_advice_for_sha_256_leads_to_a_repository_that_works(project):
    shutil.rmtree(project.root / ".git")
    project.git("init", "--quiet", "--initial-branch=main", "--object-format=sha256")
    project.commit({})

    said = project.evolve("check", status=2).stderr

    commands = " && ".join(said.split("`")[1::2]).replace("COPY", "../copy")
    project.git("-c", f"alias.follow=!{commands}", "follow")
    project.root = project.root.with_name("copy")
    project.git("switch", "--quiet", "main")
    project.evolve("check")
