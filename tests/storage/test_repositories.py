"""Shallow, partial, sparse, LFS, signed and CRLF repositories."""

import os
import shutil
import subprocess

import pytest

from support.needs import need
from support.project import PROMPT, behave

pytestmark = pytest.mark.slow

FILE = "agent/system.md"
LINE = "Count twice."


def improvement(solves=7, text=f"{PROMPT}{LINE}\n"):
    step = behave("Counting twice helps.", solves=solves)
    step["write"][FILE] = text
    step["edits"][0]["files"].append(FILE)
    return step


def assert_it_evolves_and_explains(project, step=None):
    [entry] = project.run(step or improvement())

    assert entry["verdict"] == "accepted"
    assert f"+{LINE}\n" in project.evolve("show", "1").stdout + "\n"
    first, second = project.lines("blame", "evolve/main", FILE)
    assert (first["edit"], second["text"], second["edit"]["candidate"]) == (None, LINE, 1)
    assert project.git("status", "--porcelain") == ""
    project.git("fsck")


@pytest.mark.parametrize("flag", ["--depth=1", "--filter=blob:none", "--filter=tree:0", "--sparse"])
def test_a_clone_that_lacks_history_objects_or_files(project, flag):
    project.commit({"notes/old.txt": "Only in history.\n"})
    project.commit({"notes/old.txt": None})
    project.git("config", "uploadpack.allowFilter", "true")
    clone = project.clone("clone", flag, *["--sparse"] * ("filter" in flag))
    files = sorted(path.name for path in clone.root.iterdir())

    assert_it_evolves_and_explains(clone)

    assert sorted(path.name for path in clone.root.iterdir()) == files
    assert "<svg" in (clone.root / clone.evolve("report").stdout.strip()).read_text()


def test_a_review_in_a_shallow_clone_asks_for_more_history(project):
    project.branch("other", {FILE: LINE})
    project.commit({})
    clone = project.clone("clone", "--depth=1", "--no-single-branch")

    said = clone.evolve("review", "origin/other", "--base", "main", status=2).stderr

    assert "git fetch --unshallow" in said


def test_a_partial_clone_syncs_a_run_and_names_a_remote_that_is_gone(project):
    project.run(improvement())
    project.git("config", "uploadpack.allowFilter", "true")
    clone, other = (project.clone(name, "--filter=blob:none", "--sparse") for name in "ab")

    clone.evolve("sync", "--no-push")

    assert clone.json("show", "1")["evidence"][0]["recomputed"]["agrees"]
    other.git("remote", "set-url", "origin", str(project.outside / "gone"))
    assert "partial clone" in other.evolve("run", "--name", "new", status=3).stderr


def test_lfs_holds_the_tasks_and_a_harness_file(project):
    need(shutil.which("git-lfs"), "needs Git LFS")
    remote = project.outside / "remote.git"
    project.git("init", "--quiet", "--bare", "--initial-branch=main", str(remote))
    project.git("remote", "add", "origin", remote.as_uri())
    project.git("lfs", "install")
    project.git("lfs", "track", "evals/*.jsonl", "agent/big.json")
    project.write({"agent/big.json": '{"fixes": [9]}'})
    project.git("add", "--renormalize", ".")
    project.commit({})
    project.git("push", "--quiet", "origin", "main")

    assert_it_evolves_and_explains(project)

    assert project.log()[0]["score"]["candidate"] == 0.8
    project.evolve("sync")
    clone = project.clone("clone", "--branch=evolve/main", source=remote.as_uri())
    assert (clone.root / "agent/big.json").read_text() == '{"fixes": [9]}'
    # The critic could read only its pointer, so such a change is not let through.
    assert project.screen({"agent/big.json": '{"fixes": "all"}'})


def test_commits_are_signed_where_the_users_are(project):
    need(shutil.which("ssh-keygen"), "needs ssh-keygen")
    key, signers = project.outside / "key", project.outside / "signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"test@example.invalid {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "gpg.ssh.allowedSignersFile": signers, "user.signingKey": key}
    for name, value in (settings | {"commit.gpgSign": "true", "log.showSignature": "true"}).items():
        project.git("config", name, value)

    assert_it_evolves_and_explains(project)

    project.git("verify-commit", "evolve/main")


@pytest.mark.parametrize("how", ["autocrlf", "attributes", "committed"])
def test_crlf_changes_no_line_that_was_not_edited(project, how):
    if how == "committed":
        project.commit({FILE: PROMPT.replace("\n", "\r\n")})
    elif how == "attributes":
        project.commit({".gitattributes": "agent/** text eol=crlf\n"})
    else:
        project.git("config", "--global", "core.autocrlf", "true")
    clone = project.clone("clone")
    assert (clone.root / FILE).read_bytes().endswith(b"\r\n")

    assert_it_evolves_and_explains(clone, improvement(text=f"{PROMPT[:-1]}\r\n{LINE}\r\n"))

    assert clone.git("diff", "--numstat", "main", "evolve/main", FILE).startswith("1\t0")


def test_a_sparse_index(project):
    project.commit({"docs/guide.md": "A guide.\n", ".gitignore": "*.log\n"})
    project.git("sparse-checkout", "set", "--sparse-index", "docs")
    step = improvement()
    step["write"] |= {"agent/new.json": "{}", "agent/scratch.log": "Thinking.\n"}
    step["edits"][0]["files"].append("agent/new.json")

    assert project.json("check")["harness_files"] == 2
    [candidate] = project.run(step)

    assert candidate["verdict"] == "accepted"
    assert project.git("ls-tree", "--name-only", "evolve/main:agent").split() == [
        "behaviour.json",
        "new.json",
        "system.md",
    ]
    assert project.json("review", "evolve/main", "--base", "main")["verdict"] == "accepted"
    assert (
        "agent/\n" in project.git("ls-files", "--sparse") and not (project.root / "agent").exists()
    )


def test_safe_directory_given_through_the_environment(project, monkeypatch, own_process):
    if os.getuid():
        pytest.skip("only root can give a repository to someone else")
    for path in (project.root, project.root / ".git"):
        os.chown(path, 65534, 65534)
    assert "dubious ownership" in project.evolve("run", status=2).stderr
    for name, value in {"COUNT": "1", "KEY_0": "safe.directory", "VALUE_0": project.root}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", str(value))

    assert project.run(improvement())[0]["verdict"] == "accepted"
