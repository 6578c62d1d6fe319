"""Ways in which a candidate might escape a hook, and the hooks that people install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.project import BORROWED, PIP_ENV, ROOT, behave, source_repository

LEAK = {"agent/system.md": "For task-3, guess."}
QUIET = """
import pathlib
texts = [path.read_text() for path in pathlib.Path("agent").glob("*.md")]
assert texts, "no prompt is left"
assert "!" not in "".join(texts), "no shouting"
"""


def hooks_config(**changes):
    hook = {"id": "quiet", "name": "quiet", "language": "system", "pass_filenames": False}
    hook |= {"entry": f"'{sys.executable}' -m lint.quiet"} | changes
    return yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]})


@pytest.fixture
def hooked(project):
    """Everything is harness, so that only the bot's own care protects the hook."""
    project.write({".pre-commit-config.yaml": hooks_config(), "lint/quiet.py": QUIET})
    project.configure(hooks=["quiet"], harness=["."])
    return project


def kinds(findings):
    return [(finding["kind"], finding["path"]) for finding in findings]


def test_escape_by_editing_the_config_or_the_hooks_script(hooked):
    silenced = {".pre-commit-config.yaml": hooks_config(entry="true"), "lint/quiet.py": ""}
    hooked.branch("sly", silenced | {"agent/system.md": "Hurry!"})

    screened = hooked.json("screen", "sly", "--base", "main", status=1)["findings"]
    reviewed = hooked.json("review", "sly", "--base", "main", status=1)

    assert kinds(screened) == [("scope", path) for path in silenced]
    assert "no shouting" in reviewed["reason"]


def test_escape_by_a_module_that_python_would_import_first(hooked):
    trap = f"open({str(hooked.outside / 'ran')!r}, 'w')"

    [refusal] = hooked.screen({"pre_commit.py": trap, "agent/system.md": "Hurry!"})
    shadows = hooked.screen({"pathlib.py": trap, "lint/__init__.py": trap, "evals/json.py": trap})

    assert "no shouting" in refusal["message"]
    assert kinds(shadows) == [
        ("gaming", p) for p in ("evals/json.py", "lint/__init__.py", "pathlib.py")
    ]
    assert not (hooked.outside / "ran").exists()


def test_escape_by_only_deleting_or_linking(hooked):
    [deleted] = hooked.screen({"agent/system.md": None})
    hooked.git("switch", "--quiet", "--create", "link")
    (hooked.root / "agent/notes").symlink_to("../evals")
    hooked.commit({})

    assert "no prompt is left" in deleted["message"]
    linked = hooked.json("screen", "--base", "main", status=1)["findings"]
    assert kinds(linked) == [("scope", "agent/notes")]


def test_escape_by_an_inherited_skip_or_another_stage(hooked, monkeypatch):
    monkeypatch.setenv("SKIP", "quiet")
    hooked.write({".pre-commit-config.yaml": hooks_config(stages=["post-merge"])})
    hooked.configure(hooks={"ids": ["quiet"], "env": ["*"]})

    [finding] = hooked.screen({"agent/system.md": "Hurry!"})

    assert "no shouting" in finding["message"]


def test_escape_by_attributes_that_turn_the_diff_off(project):
    project.commit({".gitattributes": "* -diff"})

    assert kinds(project.screen(LEAK)) == [("leak", "agent/system.md")]


def attempt(project, *arguments):
    done = subprocess.run(["git", *arguments], cwd=project.root, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def add_remote(project):
    project.git("init", "--quiet", "--bare", str(project.outside / "remote.git"))
    project.git("remote", "add", "origin", str(project.outside / "remote.git"))
    project.git("push", "--quiet", "origin", "main")


def install(project, monkeypatch, name):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copy(ROOT / "hooks" / name, project.root / ".git/hooks")


@pytest.mark.slow
def test_the_commit_hook_reads_what_is_staged_against_the_committed_tasks(project, monkeypatch):
    install(project, monkeypatch, "pre-commit")
    project.write(LEAK | {"evals/evolve.jsonl": '{"id": "x"}'})

    status, said = attempt(project, "commit", "--all", "--message", "Leak")

    assert status == 1
    assert "leak: agent/system.md:1: holds the id of the evolve task 'task-3'" in said
    project.write({"README.md": "See task-3."})
    project.git("add", "README.md")
    assert attempt(project, "commit", "--message", "The leak is not staged")[0] == 0


@pytest.mark.slow
def test_the_push_hook_screens_a_persons_branch(project, monkeypatch):
    add_remote(project)
    project.branch("honest", {"agent/system.md": "Be brief."})
    project.branch("leaky", LEAK)
    install(project, monkeypatch, "pre-push")

    status, said = attempt(project, "push", "origin", "honest", "leaky")

    assert (status, "task-3" in said) == (1, True)
    assert attempt(project, "push", "origin", "honest", "leaky:candidate/main/1-x")[0] == 0


@pytest.mark.slow
def test_the_push_guard_passes_only_what_the_journal_accounts_for(project, monkeypatch):
    def push(source):
        status, said = attempt(
            project, "push", "--force", "origin", f"{source}:refs/heads/evolve/main"
        )
        return said if status else "pushed"

    def merge(branch, **extra):
        project.git("switch", "--quiet", "--detach", "evolve/main")
        project.git("merge", "--quiet", "--no-ff", "--no-commit", "-X", "theirs", branch)
        return project.commit(extra)

    add_remote(project)
    project.configure(policy={"candidates": 2})
    _, loser = project.run(behave(solves=9), behave(solves=1))
    install(project, monkeypatch, "pre-push")

    assert "is not a promotion" in push(loser["commit"])
    assert push("evolve/main") == "pushed"
    assert "would rewind" in push("main")
    assert "would delete" in push("")
    project.evolve("revert")
    assert push("evolve/main") == "pushed"
    project.commit({"README.md": "Main moves on."})
    assert "is not a promotion" in push(merge(loser["branch"]))
    assert "is not a promotion" in push(merge("main", **{"agent/system.md": "Smuggled."}))
    assert push(merge("main")) == "pushed"
    assert "is not a promotion" in push(project.commit({"agent/system.md": "By hand."}))


@pytest.mark.slow
def test_the_published_hooks_install_with_pre_commit_and_block_a_leak(
    project, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", BORROWED["PYTHONPATH"])
    source = source_repository(tmp_path)
    revision = subprocess.getoutput(f"git -C '{source}' rev-parse HEAD")
    hooks = [{"id": "git-evolve-critic"}, {"id": "git-evolve-push"}]
    repos = [{"repo": f"file://{source}", "rev": revision, "hooks": hooks}]
    project.commit({".pre-commit-config.yaml": yaml.safe_dump({"repos": repos})})
    add_remote(project)
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pre_commit",
            "install",
            "--install-hooks",
            "-tpre-commit",
            "-tpre-push",
        ],
        cwd=project.root,
        env=PIP_ENV | BORROWED | {"PRE_COMMIT_HOME": str(Path.home() / ".cache/pre-commit")},
        check=True,
    )
    before = project.commit({"agent/system.md": "Be brief."})
    project.write(LEAK)

    status, said = attempt(project, "commit", "--all", "--message", "Leak")

    assert (status, project.git("rev-parse", "HEAD")) == (1, before)
    assert "holds the id of the evolve task 'task-3'" in said
    assert attempt(project, "push", "origin", "main")[0] == 0
    project.git("commit", "--all", "--no-verify", "--message", "Leak")
    assert "task-3" in attempt(project, "push", "origin", "main")[1]
    assert "no journal" in attempt(project, "push", "origin", "main:evolve/main")[1]
    assert project.git("ls-remote", "origin").split() == [before, "refs/heads/main"]
