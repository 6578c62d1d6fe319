"""A user's repository, driven through the real command."""

import copy
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from support import in_process

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PROGRAM = [sys.executable, "-m", "git_evolve"]
BARE_PYTEST = f"'{sys.executable}' -m pytest --disable-plugin-autoload"
"""Loading our own plug-ins would take most of its time."""
PROMPT = "You are a careful assistant.\n"
# Read at import, before each test's home is moved: pip needs the machine's index settings.
PIP_ENV = {n: os.environ[n] for n in os.environ if not n.startswith(("ANTHROPIC", "CLAUDE"))}
PIP_ENV["PIP_COMPILE"] = "0"  # compiling every dependency takes most of an installation
BORROWED = {"PYTHONPATH": sysconfig.get_path("purelib")}
"""Lends a new environment the dependencies, but not git-evolve, which only a .pth file leads to.

`test_install.py` shows that they install.
"""


def make_tasks(prefix, count):
    return [
        {
            "id": f"{prefix}-{n}",
            "n": n,
            "question": f"How many {prefix}{n}a crates fit in {prefix}{n}b vans on {prefix}{n}c?",
            "answer": f"{prefix}-answer-{7001 + 13 * n}",
        }
        for n in range(count)
    ]


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def edit(files, hypothesis="It should help.", component="prompt", **declared):
    """A proposer's step that writes `files` and declares them as one edit."""
    declaration = {"component": component, "hypothesis": hypothesis, "files": list(files)}
    return {"write": files, "edits": [declaration | declared]}


def behave(hypothesis="A better setting helps.", component="config", **agent):
    """A step after which the scripted agent behaves so."""
    return edit({"agent/behaviour.json": json.dumps(agent)}, hypothesis, component)


def fixing(name, tasks, **files):
    """A step that fixes these tasks with a file of its own, so that it conflicts with no other."""
    own = {f"agent/{name}.json": json.dumps({f"fixes_{name}": list(tasks)})}
    return edit(own | {f"agent/{path}": text for path, text in files.items()}, f"{name} helps.")


@contextmanager
def a_month_ago(monkeypatch, folder):
    """Sets back the clock of the commands that start meanwhile."""
    (folder / "sitecustomize.py").write_text(
        "import time\n"
        "now = time.time_ns\n"
        "time.time_ns = lambda: now() - 32 * 86400 * 10**9\n"
        "time.time = lambda: time.time_ns() / 1e9\n"
    )
    with monkeypatch.context() as earlier:
        earlier.setenv("PYTHONPATH", str(folder))
        earlier.setattr(Project, "program", PROGRAM)
        yield


def source_repository(folder):
    """A repository that holds this checkout's files as they are now."""
    copy = folder / "source"
    litter = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "build", "dist")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=litter)
    for command in ("init --quiet", "add --all", "commit --quiet --message Source"):
        subprocess.run(["git", *command.split()], cwd=copy, check=True)
    return copy


def allow_writing(path):
    """For the rest of the test, the sandbox lets runners and proposers write there."""
    name = "GIT_EVOLVE_SANDBOX_WRITE"
    os.environ[name] = os.pathsep.join([os.environ.get(name, ""), str(path)])


def request_of(call):
    agent = {key: value for key, value in call["agent"].items() if not key.startswith("stall")}
    return json.dumps([agent, call["id"], call["trial"]], sort_keys=True)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Project:
    """Ten evolve tasks, of which the agent at first solves four."""

    program = None
    """The fixture `own_process` sets it, where the process itself is what a test is about."""

    def __init__(self, folder):
        self.root = folder / "my repo"
        self.outside = folder / "outside"
        self.root.mkdir(parents=True)
        self.outside.mkdir()
        allow_writing(self.outside)
        self.world()
        self.will_propose()
        env = [f"OUTSIDE={self.outside}"]
        self.config = {
            "harness": ["agent/"],
            "tasks": {
                "evolve": "evals/evolve.jsonl",
                "dev": "evals/dev.jsonl",
                "heldout": "evals/heldout.jsonl",
                "private": ["answer"],
            },
            "runner": {
                "command": [sys.executable, "-S", "evals/run.py"],
                "env": env,
                "backoff_seconds": 0.01,
            },
            "proposer": {"command": f"'{sys.executable}' -S tools/propose.py", "env": env},
            "policy": {"extends": "rrsi", "candidates": 1, "rounds": 1},
        }
        self.git("init", "--quiet", "--initial-branch=main")
        self.commit(
            {
                "agent/system.md": PROMPT,
                "agent/behaviour.json": '{"solves": 4}',
                "evals/evolve.jsonl": json_lines(make_tasks("task", 10)),
                "evals/dev.jsonl": json_lines(make_tasks("dev", 4)),
                "evals/heldout.jsonl": json_lines(make_tasks("held", 12)),
                "evals/run.py": (HERE / "runner.py").read_text(),
                "tools/propose.py": (HERE / "proposer.py").read_text(),
                "evolve.yaml": yaml.safe_dump(self.config),
            }
        )

    def git(self, *arguments):
        return subprocess.run(
            ["git", *arguments], cwd=self.root, check=True, capture_output=True, encoding="utf-8"
        ).stdout.strip()

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def configure(self, **changes):
        """Merge into `evolve.yaml`, one level deep, and commit. None removes a key."""
        for key, value in changes.items():
            old = self.config.get(key)
            merged = old | value if isinstance(old, dict) and isinstance(value, dict) else value
            self.config[key] = merged
        self.config = _without_none(self.config)
        return self.commit({"evolve.yaml": yaml.safe_dump(self.config)})

    def use_default_policy(self, tasks=30, **agent):
        """With a suite that is large enough to prove something on."""
        self.write({"evals/evolve.jsonl": json_lines(make_tasks("task", tasks))})
        self.write({"agent/behaviour.json": json.dumps({"solves": 4} | agent)})
        self.configure(policy="default")

    def write_suite(self, tasks):
        """These as the evolve tasks, and a twin of two in every three of them as the dev tasks."""
        twins = zip(tasks, make_tasks("dev", len(tasks)), strict=True)
        dev = [task | twin for task, twin in twins if task["n"] % 3 != 2]
        self.write({"evals/evolve.jsonl": json_lines(tasks), "evals/dev.jsonl": json_lines(dev)})

    def branch(self, name, files):
        self.git("switch", "--quiet", "--create", name)
        self.commit(files)
        self.git("switch", "--quiet", "main")

    def world(self, **overrides):
        (self.outside / "world.json").write_text(json.dumps(overrides))

    def will_propose(self, *steps):
        (self.outside / "plan.json").write_text(json.dumps(steps))

    def call(self, *arguments):
        if not self.program:
            return in_process.call(arguments, self.root)
        command = [*self.program, *arguments]
        return subprocess.run(
            command, cwd=self.root, capture_output=True, encoding="utf-8", timeout=120
        )

    def evolve(self, *arguments, status=0):
        done = self.call(*arguments)
        assert "git_evolve/" not in done.stderr, f"a traceback:\n{done.stderr}"
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def start(self, *arguments):
        return subprocess.Popen(
            [*PROGRAM, *arguments],
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def json(self, *arguments, status=0):
        return json.loads(self.evolve(*arguments, "--json", status=status).stdout)

    def run(self, *steps, flags=()):
        """Run with these proposals, and return the candidates, oldest first."""
        if steps:
            self.will_propose(*steps)
        self.evolve("run", *flags)
        return self.log()

    def lines(self, *arguments, status=0):
        printed = self.evolve(*arguments, "--json", status=status).stdout
        return [json.loads(line) for line in printed.splitlines()]

    def log(self, *flags):
        return self.lines("log", *flags)[::-1]

    def clone(self, name, *flags, source=None):
        """It shares the runner's log and the proposer's plan."""
        twin = copy.copy(self)
        twin.root = self.outside / name
        self.git("clone", "--quiet", *flags, source or self.root.as_uri(), twin.root)
        return twin

    def copy_to(self, folder):
        """A second agent like this one in the same repository, with its commands given there."""
        twin = copy.copy(self)
        twin.root, twin.config = self.root / folder, copy.deepcopy(self.config)
        for name in self.git(
            "ls-tree", "--name-only", self.git("rev-list", "--max-parents=0", "HEAD")
        ).split():
            source = self.root / name
            twin.root.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, twin.root / name)
        twin.commit({})
        return twin

    def screen(self, files):
        name = f"change-{len(self.git('branch').splitlines())}"
        self.branch(name, files)
        done = self.call("screen", name, "--base", "main", "--json")
        assert done.stdout, done.stderr
        findings = json.loads(done.stdout)["findings"]
        assert done.returncode == (1 if findings else 0)
        return findings

    def note(self, commit):
        return yaml.safe_load(self.git("notes", "--ref=evolve", "show", commit))

    def incumbent(self):
        return self.git("rev-parse", "evolve/main")

    def reachable_text(self, *refs):
        """Every object that these refs, or all refs, lead to."""
        listed = self.git("rev-list", "--objects", "--no-object-names", *(refs or ["--all"]))
        command = ["git", "cat-file", "--batch"]
        output = subprocess.check_output(command, cwd=self.root, input=listed.encode())
        return output.decode(errors="replace")

    def every_object(self, repository=None):
        """Reachable or not."""
        command = ["git", "cat-file", "--batch-all-objects", "--batch"]
        output = subprocess.check_output(command, cwd=repository or self.root)
        return output.decode(errors="replace")

    def add_remote(self):
        """A bare `origin` that has `main`."""
        path = self.outside / "remote.git"
        self.git("init", "--quiet", "--bare", "--initial-branch=main", str(path))
        self.git("remote", "add", "origin", f"file://{path}")
        self.git("push", "--quiet", "origin", "main")
        return path

    @property
    def calls(self):
        return self._logged("calls.jsonl")

    @property
    def repeats(self):
        """How many requests the same agent had been sent before."""
        requests = [request_of(call) for call in self.calls]
        return len(requests) - len(set(requests))

    def stalled_run(self, at_call, *flags):
        self.world(stall_at_call=at_call)
        process = self.start("run", *flags)
        wait_until((self.outside / "stalled").exists)
        return process

    @property
    def briefs(self):
        return self._logged("briefs.jsonl")

    def _logged(self, name):
        path = self.outside / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _without_none(config):
    return {
        key: {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value
        for key, value in config.items()
        if value is not None
    }
