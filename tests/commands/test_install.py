"""Installed outside the checkout, the program completes a run."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from support.project import PIP_ENV, ROOT, behave, source_repository

pytestmark = pytest.mark.slow


def call(*command, check=True):
    done = subprocess.run(command, env=PIP_ENV, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    return source_repository(tmp_path)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_completes_a_run(project, source, tmp_path, monkeypatch, way):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    install = [sys.executable, "-m", "pip", "--python", tmp_path / "venv", "install", "--quiet"]
    if way == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
        call(*install, *(tmp_path / "dist").glob("*.whl"))
    else:  # the wheel shows that the dependencies install, so these are borrowed
        call(*install, "--no-deps", f"git+file://{source}")
        [packages] = (tmp_path / "venv").glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    monkeypatch.setenv("PATH", f"{tmp_path / 'venv/bin'}{os.pathsep}{os.environ['PATH']}")
    project.will_propose(behave(solves=7))

    assert "1 accepted" in project.git("evolve", "run")
    assert project.note("evolve/main")["verdict"] == "accepted"
    [package] = (tmp_path / "venv").glob("lib/*/site-packages/git_evolve")
    for data in (
        "llm/prompts/critic.md",
        "demo/sample/agent/system.md",
        "config/template.yaml",
        "commands/SKILL.md",
    ):
        assert (package / data).is_file()
    if way == "wheel":
        said = follow_getting_started(project.outside)
        assert "review accepted" in said and "fixed: " in said and "my-branch is better" in said


def follow_getting_started(folder):
    """Every command of the page, word for word, up to where it needs a model."""
    page = (ROOT / "docs/getting-started.md").read_text().partition("## 3.")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_checkout_without_symlinks_fails_to_build(source, tmp_path):
    link = source / "bot/git_evolve/policies"
    link.unlink()
    link.write_text("../../policies")

    done = call(sys.executable, "-m", "build", "--wheel", source, check=False)

    assert done.returncode
    assert "core.symlinks=true" in done.stdout + done.stderr
