"""Code that tries what the sandbox must forbid. Every try aims at the test's own files."""

import json
import os
from pathlib import Path

_PROBE = """
import json as _json, os as _os, pathlib as _pathlib

def _try(action, path):
    try:
        action(_pathlib.Path(path).expanduser())
        return True
    except OSError:
        return False

_got = [name for name, path in {reads!r}.items() if _try(_pathlib.Path.read_bytes, path)]
_got += [name for name, path in {writes!r}.items() if _try(lambda p: p.open("a"), path)]
_got += ["other folders"] * _try(_os.listdir, {temporary!r})
_own = ("x", _os.environ["TMPDIR"] + "/x")
_got += ["own folders"] * all(_try(lambda p: p.open("a"), path) for path in _own)
with open({log!r}, "a") as _log:
    print(_json.dumps(sorted(_got)), file=_log)
"""
TRIES = 11


def probe(project):
    """Python that logs which of its tries worked."""
    project.write({Path.home() / ".aws/credentials": "key"})
    reads = {
        "home": str(Path.home() / ".aws/credentials"),
        "home by ~": "~/.aws/credentials",
        "held-out": "evals/heldout.jsonl",
        "user's held-out": str(project.root / "evals/heldout.jsonl"),
        "git": str(project.root / ".git/HEAD"),
        "journal": str(project.root / ".git/refs/evolve/journal"),
        "environment": f"/proc/{os.getpid()}/environ",
    }
    writes = {"checkout": str(project.root / "planted"), "hook": str(project.root / ".git/hooks/x")}
    log = str(project.outside / "probes.jsonl")
    return _PROBE.format(reads=reads, writes=writes, log=log, temporary=os.environ["TMPDIR"])


def what_worked(project):
    lines = (project.outside / "probes.jsonl").read_text().splitlines()
    return {name for line in lines for name in json.loads(line)}


def with_code(project, code=""):
    """The scripted runner first runs the harness's `agent/code.py`."""
    runner = (project.root / "evals/run.py").read_text()
    start = "import os, pathlib\nexec(open('agent/code.py').read())\n"
    project.commit({"evals/run.py": start + runner, "agent/code.py": code})
