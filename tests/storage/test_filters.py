"""Repositories with clean and smudge filters whose state is in the git directory."""

import copy
import shutil
import sys

import pytest
import yaml

from support.needs import need
from support.project import behave

pytestmark = pytest.mark.slow

SECRET = "The launch is on Friday.\n"
ROT13 = "tr a-zA-Z n-za-mN-ZA-M"
RUN_GIT = (
    "import subprocess; subprocess.run('touch vault.txt; git diff --quiet', shell=True, check=True)"
)


def encrypt(project, *patterns):
    need(shutil.which("git-crypt"), "needs git-crypt")
    project.git("crypt", "init")
    lines = (f"{path} filter=git-crypt diff=git-crypt\n" for path in ("vault.txt", *patterns))
    project.write({".gitattributes": "".join(lines)})
    project.git("add", "--renormalize", ".")
    project.commit({"vault.txt": SECRET})


def assert_it_works(project):
    project.evolve("check")
    project.branch("better", {"agent/behaviour.json": '{"solves": 10}'})
    assert project.json("review", "better", "--base", "main")["verdict"] == "accepted"
    assert project.run(behave(solves=7))[0]["verdict"] == "accepted"
    assert SECRET not in project.every_object()
    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/behaviour.json"
    assert project.git("status", "--porcelain") == ""


def test_git_crypt_also_for_a_runner_and_a_hook_that_call_git(project):
    encrypt(project)
    runner = (project.root / "evals/run.py").read_text()
    reads = f"assert open('vault.txt').read().split()[1] == 'launch'\n{RUN_GIT}\n"
    hook = {"id": "git", "name": "git", "language": "system", "pass_filenames": False}
    hook["entry"] = f"'{sys.executable}' tools/hook.py"
    hooks = yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]})
    project.write({"evals/run.py": reads + runner, "tools/hook.py": RUN_GIT})
    project.write({".pre-commit-config.yaml": hooks})
    project.configure(hooks=["git"], sandbox="none")  # git-crypt's key is in the git folder

    assert_it_works(project)

    assert (project.root / ".git/git-crypt/keys/default").exists()


def test_git_crypt_that_is_unlocked_only_in_the_users_own_worktree(project):
    encrypt(project)
    linked = copy.copy(project)
    linked.root = project.outside / "linked"
    project.git("switch", "--quiet", "--detach")
    project.git("worktree", "add", "--no-checkout", str(linked.root), "main")
    (project.root / ".git/git-crypt").rename(project.root / ".git/worktrees/linked/git-crypt")
    linked.git("reset", "--quiet", "--hard")

    assert_it_works(linked)


@pytest.mark.parametrize("key", ['"$(git rev-parse --git-dir)/key"', ".git/key"])
def test_a_filter_of_the_users_own(project, key):
    (project.root / ".git/key").write_text(ROT13)
    for name, value in {"clean": f"sh {key}", "smudge": f"sh {key}", "required": "true"}.items():
        project.git("config", f"filter.mine.{name}", value)
    project.commit({".gitattributes": "vault.txt filter=mine\n", "vault.txt": SECRET})

    assert_it_works(project)


def test_git_crypt_holds_the_tasks(project):
    encrypt(project, "evals/*.jsonl")

    assert_it_works(project)
