"""Repositories that hold a real tool's evals, configured as that tool's page in the docs says."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import yaml

from support import in_process
from support.isolation import NO_MODEL
from support.needs import need
from support.project import ROOT, json_lines

SAMPLES = ROOT / "tests" / "samples"
WORDS = ["ox", "quiet", "quill", "quota", "quart", "maple", "river", "stone"]
WORDS += ["cloud", "tiger", "lemon", "piano", "candle", "garden", "pencil", "window"]
TASKS = [{"id": f"w {n}", "word": word, "answer": word[::-1]} for n, word in enumerate(WORDS)]
CAREFUL = {"agent/prompt.txt": "Reverse the word, letter by letter.\n"}


def use_tool(monkeypatch, name):
    """Puts the tool's own environment first on PATH."""
    folder = ROOT / "build" / "tools" / name / "bin"
    need(folder.is_dir(), f"needs {name}; see .ci/eval-tools")
    if name in ("inspect", "promptfoo") and os.environ.get("OPENAI_BASE_URL") == NO_MODEL:
        # Or the bot would start the tool once more, to see whether it calls the gateway.
        monkeypatch.delenv("OPENAI_BASE_URL")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    path = [folder, Path(sys.base_prefix, "bin"), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    return folder


def documented_config(page):
    text = (ROOT / "docs" / page).read_text()
    return re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1]


def lay_out(project, sample, page=None):
    """Replaces the project's files with the sample's, and commits them."""
    project.git("rm", "-rq", ".")
    for name in ("common", sample):
        litter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(SAMPLES / name, project.root, dirs_exist_ok=True, ignore=litter)
    files = {".gitignore": "__pycache__/\n"} | _task_files(sample)
    if page:
        files["evolve.yaml"] = documented_config(page)
        project.config = yaml.safe_load(files["evolve.yaml"])
    project.commit(files)
    for script in project.root.glob("evals/tasks/*/tests/test.sh"):
        script.chmod(0o755)
    project.commit({})


def _task_files(sample):
    if sample == "promptfoo":
        tests = [
            {
                "description": task["id"],
                "vars": {"word": task["word"]},
                "assert": [{"type": "equals", "value": f"replied {task['answer']}"}],
            }
            for task in TASKS
        ]
        return {"evals/tests.jsonl": json_lines(tests)}
    if sample != "harbor":
        return {"evals/tasks.jsonl": json_lines(TASKS)}
    files = {}
    for number, task in enumerate(TASKS):
        check = f'[ "$(cat reply.txt)" = {task["answer"]} ] && r=1 || r=0'
        own = {
            "task.toml": '[metadata]\ncategory = "words"\n',
            "instruction.md": f"Reverse this: {task['word']}\n",
            "environment/Dockerfile": "FROM scratch\n",
            "tests/test.sh": f"#!/bin/bash\n{check}\necho $r > logs/verifier/reward.txt\n",
        }
        files |= {f"evals/tasks/w-{number}/{name}": text for name, text in own.items()}
    return files


def words_asked():
    return (Path.home() / "meter/calls.log").read_text().split()


def stored_trials(project):
    listed = project.git("ls-tree", "-r", "--name-only", "refs/evolve/journal", "trials")
    texts = (project.git("show", f"refs/evolve/journal:{path}") for path in listed.splitlines())
    return [json.loads(line) for text in texts for line in text.splitlines()]


def stored_traces(project):
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/evolve-traces").split()
    return project.reachable_text(*refs)


def start_afresh(project, files):
    """Replaces the project's files with these, which hold no config."""
    project.git("rm", "-rq", ".")
    project.commit({".gitignore": "__pycache__/\n"} | files)


def initialised(project, *flags, folder="."):
    """Runs `init` there, commits what it wrote, and returns that config."""
    done = in_process.call(["init", *flags], project.root / folder)
    assert done.returncode == 0, done.stderr
    project.commit({})
    return yaml.safe_load((project.root / re.search(r"Wrote (.*)\.\n", done.stdout)[1]).read_text())
