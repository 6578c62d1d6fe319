"""Runs the steps of the repository's composite action as GitHub's runner does."""

import base64
import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from signal import SIGINT

import yaml

from support.github.server import REPOSITORY
from support.project import BORROWED, PIP_ENV, ROOT

ACTION = ROOT / "action.yml"
_BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail"]
_STEP_SECONDS = 600
_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")


def pull_event(server, pull, fork=False):
    server.follow_branches()
    pull, repository = copy.deepcopy(pull), server.repository
    if fork:
        pull["head"]["repo"] = repository | {"full_name": "stranger/agent", "fork": True}
        pull["head"]["repo"]["owner"] = {"login": "stranger"}
        pull["head"]["label"] = f"stranger:{pull['head']['ref']}"
    event = {"action": "opened", "number": pull["number"], "pull_request": pull}
    return event | {"repository": copy.deepcopy(repository)}


class Job:
    def __init__(
        self,
        server,
        folder,
        event_name,
        event,
        *,
        ref="main",
        token=None,
        actor="maintainer",
        install=False,
        **inputs,
    ):
        self.action, self.install = yaml.safe_load(ACTION.read_text()), install
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="job-", dir=folder)).resolve()
        self.root, self.temp = self.folder / "agent", self.folder / "temp"
        self.root.mkdir()
        self.temp.mkdir()
        if not install:
            (self.temp / "git-evolve").symlink_to(sys.prefix)
        token = token or server.token
        self.context = {"github.token": token}
        declared = self.action.get("inputs", {})
        given = {name.replace("_", "-"): value for name, value in inputs.items()}
        assert set(given) <= set(declared), f"unknown inputs: {set(given) - set(declared)}"
        for name, details in declared.items():
            default = self._expand(details.get("default", ""))
            self.context[f"inputs.{name}"] = _text(given.get(name, default))
        full_ref = self._check_out(server, ref, token)
        if event_name == "pull_request":
            full_ref = f"refs/pull/{event['number']}/merge"
        (self.temp / "event.json").write_text(json.dumps(event))
        self.env = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SERVER_URL": server.url,
            "GITHUB_API_URL": server.api_url,
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            "GITHUB_SHA": self._git("rev-parse", "HEAD"),
            "GITHUB_REF": full_ref,
            "GITHUB_REF_NAME": full_ref.split("/", 2)[2],
            "GITHUB_ACTOR": actor,
            "GITHUB_RUN_ID": str(time.time_ns() // 10**6),
            "GITHUB_WORKSPACE": str(self.root),
            "RUNNER_TEMP": str(self.temp),
            # A runner has no git identity, and the test's home has one.
            "GIT_CONFIG_GLOBAL": str(self.folder / "gitconfig"),
        }

    def run(self, cancel_when=None, signal=SIGINT):
        self.status, self.log, self.summary, self.cancelled = 0, "", "", False
        self._paths, self.artifacts = [], {}
        for index, step in enumerate(self.action["runs"]["steps"]):
            stopped = bool(self.status or self.cancelled)
            due = {"": not stopped, "always()": True, "cancelled() || failure()": stopped}
            if output := re.fullmatch(r"(always\(\) && )?(\S+) != ''", step.get("if", "")):
                due[output[0]] = (output[1] or not stopped) and self.context.get(output[2])
            if not due[step.get("if", "").strip("${} ")]:
                continue
            if "uses" in step:
                assert step["uses"].startswith("actions/upload-artifact@")
                name, path = (self._expand(step["with"][key]) for key in ("name", "path"))
                self.artifacts[name] = Path(path).read_text(errors="replace")
            else:
                assert step["shell"] == "bash"
                self._step(index, step, cancel_when, signal)
        outputs = self.action.get("outputs", {})
        self.outputs = {name: self._expand(output["value"]) for name, output in outputs.items()}
        return self

    def _step(self, index, step, cancel_when, signal):
        files = {name: self.temp / f"{name.lower()}-{index}" for name in (*_FILES, "script", "log")}
        for file in files.values():
            file.write_text("")
        files["script"].write_text(self._expand(step["run"]))
        machine = PIP_ENV if self.install and index == 0 else os.environ
        machine = machine | BORROWED if self.install else machine
        env = {**machine, **self.env, **{name: str(files[name]) for name in _FILES}}
        env["PATH"] = os.pathsep.join([*reversed(self._paths), env["PATH"]])
        env |= {name: self._expand(value) for name, value in step.get("env", {}).items()}
        with files["log"].open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen([*_BASH, files["script"]], cwd=self.root, env=env, **streams)
        deadline = time.monotonic() + _STEP_SECONDS
        try:
            while process.poll() is None:
                assert time.monotonic() < deadline, files["log"].read_text(errors="replace")
                if cancel_when and not self.cancelled and cancel_when():
                    self.cancelled = True
                    process.send_signal(signal)
                time.sleep(0.02)
        finally:
            process.kill()
            status = process.wait()
        self.status = self.status or (status if status >= 0 else 128 - status)
        self.log += files["log"].read_text(errors="replace")
        self.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        self.env |= _assignments(files["GITHUB_ENV"])
        self._paths += files["GITHUB_PATH"].read_text().splitlines()
        for name, value in _assignments(files["GITHUB_OUTPUT"]).items():
            self.context[f"steps.{step.get('id')}.outputs.{name}"] = value

    def _expand(self, value):
        def evaluate(match):
            if re.fullmatch(r"steps\.[\w-]+\.outputs\.[\w-]+", match[1]):
                return self.context.get(match[1], "")
            return self.context[match[1]]

        return re.sub(r"\$\{\{\s*(.*?)\s*\}\}", evaluate, _text(value))

    def _check_out(self, server, ref, token):
        secret = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        header = f"http.extraheader=AUTHORIZATION: basic {secret}"
        fetch = ("-c", header, "fetch", "--no-tags", "--depth=1", "origin")
        self._git("init")
        self._git("remote", "add", "origin", server.clone_url)
        branch = ref.removeprefix("refs/heads/")
        if branch.startswith("refs/") or re.fullmatch(r"[0-9a-f]{40}", ref):
            self._git(*fetch, ref)
            self._git("checkout", "--detach", "FETCH_HEAD")
            return ref if ref.startswith("refs/") else "refs/heads/main"
        self._git(*fetch, f"+refs/heads/{branch}:refs/remotes/origin/{branch}")
        self._git("checkout", "-B", branch, f"refs/remotes/origin/{branch}")
        return f"refs/heads/{branch}"

    def _git(self, *arguments):
        env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
        command = ["git", "-C", self.root, *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout.strip()


def _text(value):
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _assignments(file):
    values, lines = {}, iter(file.read_text().split("\n"))
    for line in filter(None, lines):
        match = re.fullmatch(r"(.+?)(=|<<)(.*)", line)
        assert match, f"invalid line in {file.name}: {line}"
        name, form, value = match.groups()
        if form == "<<":
            block = []
            while (text := next(lines, None)) != value:
                assert text is not None, f"{name} has no closing delimiter"
                block.append(text)
            value = "\n".join(block)
        values[name] = value
    return values
