"""Ordinary ways to install an agent's packages work in the built-in sandbox, with no config."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.needs import need
from support.probes import with_code
from support.project import ROOT
from support.samples import use_tool

pytestmark = pytest.mark.slow


def verdict_with(project, command, code=""):
    with_code(project, code)
    project.configure(runner={"command": command})
    project.branch("mine", {"agent/behaviour.json": '{"solves": 10}'})
    return project.json("review", "mine", "--base", "main")["verdict"]


def put_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def test_an_environment_inside_the_checkout_with_editable_installs(project, monkeypatch, tmp_path):
    libraries = {"libs/own/own.py": "", "libs/found/found/__init__.py": ""}
    project.commit({".gitignore": ".venv/\n", **libraries})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=project.root)
    [packages] = project.root.glob(".venv/lib/*/site-packages")
    finder = f"MAPPING: dict[str, str] = {{'found': '{project.root}/libs/found/found'}}"
    project.write({packages / "helper.py": "", tmp_path / "sibling/sibling.py": ""})
    project.write({packages / "own.pth": f"{project.root}/libs/own\n{tmp_path}/sibling\n"})
    project.write({packages / "__editable___found_finder.py": finder})
    put_on_path(monkeypatch, project.root / ".venv/bin")

    code = "import helper, sibling, own, found"
    assert verdict_with(project, "python evals/run.py", code) == "accepted"


def test_pyenv_and_the_users_own_packages(project, monkeypatch):
    """The shim has the layout of pyenv's: it reads its root to find the version."""
    root, version = Path.home() / ".pyenv", "{}.{}".format(*sys.version_info)
    shim = f'#!/bin/sh\nexec "{root}/versions/$(cat "{root}/version")/bin/python3" "$@"\n'
    project.write({root / "version": "3", root / "shims/python": shim, root / "versions/x": ""})
    (root / "versions/3").symlink_to(sys.base_prefix)
    (root / "shims/python").chmod(0o755)
    project.write({Path.home() / f".local/lib/python{version}/site-packages/helper.py": ""})
    put_on_path(monkeypatch, root / "shims")

    assert verdict_with(project, "python evals/run.py", "import helper") == "accepted"


@pytest.mark.parametrize("how", ["synced", "not synced", "setup"])
def test_uv(project, monkeypatch, how):
    use_tool(monkeypatch, "uv")
    settings = '[project]\nname = "agent"\nversion = "1"\nrequires-python = ">=3.11"\n'
    project.write({Path.home() / ".config/uv/uv.toml": "offline = true\n"})
    project.commit({".gitignore": ".venv/\n", "pyproject.toml": settings})
    if how == "synced":
        subprocess.run(["uv", "sync", "--quiet"], cwd=project.root, check=True)
        project.write({next(project.root.glob(".venv/lib/*/site-packages")) / "helper.py": ""})
    project.configure(runner={"setup": "uv sync" if how == "setup" else None})

    code = "import helper" if how == "synced" else ""
    assert verdict_with(project, "uv run evals/run.py", code) == "accepted"


def test_a_conda_environment(project, monkeypatch):
    found = need(sorted(ROOT.glob("build/tools/*/ssl/cacert.pem")), "needs .ci/eval-tools")
    put_on_path(monkeypatch, found[0].parents[1] / "bin")

    assert verdict_with(project, "python3 evals/run.py", f"open('{found[0]}')") == "accepted"


def test_the_checkouts_node_modules(project, monkeypatch):
    use_tool(monkeypatch, "promptfoo")  # for its Node
    modules = project.root / "node_modules"
    project.commit({".gitignore": "node_modules\n"})
    project.write({modules / "tool/cli.js": "#!/usr/bin/env node\nrequire('helper');\n"})
    project.write({modules / "helper/index.js": "", modules / ".bin/.keep": ""})
    (modules / "tool/cli.js").chmod(0o755)
    (modules / ".bin/tool").symlink_to("../tool/cli.js")
    put_on_path(monkeypatch, modules / ".bin")

    assert verdict_with(project, "tool && python3 evals/run.py") == "accepted"


def test_downloaded_models_can_be_read_but_not_the_token_beside_them(project):
    cache = Path.home() / ".cache/huggingface"
    project.write({cache / "hub/model.bin": "weights", cache / "token": "secret"})
    code = "cache = pathlib.Path.home() / '.cache/huggingface'\n"
    code += "(cache / 'hub/model.bin').read_text()\nassert not (cache / 'token').exists()\n"
    code += "import multiprocessing\nmultiprocessing.Lock()\nopen('/dev/stderr', 'a')\n"

    assert verdict_with(project, "python3 evals/run.py", code) == "accepted"


def test_a_setup_that_fetches_submodules(project):
    library = project.clone("library")
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("submodule", "--quiet", "add", str(library.root), "vendor")
    project.configure(runner={"setup": "git submodule update --init && ! git log && touch built"})

    code = "open('vendor/agent/system.md'), open('built')"
    assert verdict_with(project, "python3 evals/run.py", code) == "accepted"
