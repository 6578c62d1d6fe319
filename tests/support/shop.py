"""A small library with a history of solved problems, and a coding agent that follows a script."""

import json
import os
import sys

FIXES = {
    "double": "quantity * 2  # twice as many crates leave the northern warehouse",
    "square": "quantity * quantity  # a pallet holds equal rows and columns of boxes",
    "negate": "-quantity  # refunds reverse whatever the ledger recorded yesterday",
    "halve": "quantity // 2  # partners split deliveries evenly, rounding downwards",
    "triple": "quantity * 3  # wholesale bundles contain three identical cartons",
    "follow": "quantity + 1  # invoice numbers advance without leaving any gaps",
}
INSTRUCTIONS = "# Style\n\nBe brief.\n\n# Lore\n\n" + "Our founder walked to ${HOME} daily. " * 20
REPORTER = """
import os, runpy, sys
cases = ""
for file in sys.argv[1:]:
    try:
        tests = runpy.run_path(file)
    except Exception:
        continue
    for name in (name for name in tests if name.startswith("test_")):
        try:
            tests[name]()
            cases += f'<testcase classname="{file}" name="{name}"/>'
        except Exception as error:
            cases += f'<testcase classname="{file}" name="{name}"><failure/></testcase>'
open(os.environ["JUNIT_REPORT"], "w").write(f"<testsuite>{cases}</testsuite>")
"""
"""A test tool that starts ten times as fast as pytest."""
QUICK_TESTS = f"{sys.executable} -S report.py $TEST_FILES"
_AGENT = """#!{python} -S
import json, os, pathlib, subprocess, sys
prompt, notes = sys.stdin.read(), {{}}
def sh(command):
    return subprocess.run(command, shell=True, capture_output=True, errors="replace").stdout
def write(name, text):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    with open(name, "a") as file:
        file.write(text)
def solve():
    name, body = next(each for each in {fixes!r}.items() if f"Add {{each[0]}}" in prompt)
    write("src/shop/__init__.py", f"def {{name}}(quantity):\\n    return {{body}}\\n")
instructions = sh("cat AGENTS.md")
{script}
write({log!r}, json.dumps({{"prompt": prompt, "arguments": sys.argv[1:], **notes}}) + "\\n")
usage = {{"input_tokens": 100 + len(instructions), "output_tokens": 1}}
said = {{"type": "agent_message", "text": "Done."}}
print(json.dumps({{"type": "item.completed", "item": said}}))
print(json.dumps({{"type": "turn.completed", "usage": usage}}))
print(json.dumps({{"subtype": "success", "result": "Done.", "total_cost_usd": 0.1}}))
"""


def commit(project, message, files):
    """Appends to each of the files, and commits them."""
    for name, text in files.items():
        file = project.root / name
        project.write({name: (file.read_text() if file.exists() else "") + text})
    project.git("add", "--all")
    project.git("commit", "--quiet", "--message", message)
    return project.git("rev-parse", "HEAD")


def start_shop(project):
    project.git("rm", "-rq", ".")
    project.git("update-ref", "-d", "HEAD")
    files = {
        "src/shop/__init__.py": "def same(quantity):\n    return quantity\n",
        "tests/test_shop.py": "import shop\ndef test_same():\n    assert shop.same(4) == 4\n",
        "pyproject.toml": "[tool.pytest.ini_options]\n",
        "report.py": REPORTER,
        "AGENTS.md": INSTRUCTIONS,
    }
    commit(project, "Open the shop", files)


def add_function(project, name, message=None):
    expected = eval(FIXES[name], {"quantity": 4})
    files = {
        "src/shop/__init__.py": f"def {name}(quantity):\n    return {FIXES[name]}\n",
        "tests/test_shop.py": f"def test_{name}():\n    assert shop.{name}(4) == {expected}\n",
    }
    return commit(project, message or f"Add {name}", files)


def install_agent(project, monkeypatch, script):
    """Puts a `codex` first on PATH that runs the script. Returns what it has been given so far.

    Only a script that calls `solve` holds the fixes.
    """
    program, log = project.outside.with_name("tools") / "bin/codex", project.outside / "agent.jsonl"
    program.parent.mkdir(parents=True, exist_ok=True)
    fixes = FIXES if "solve()" in script else {}
    program.write_text(
        _AGENT.format(python=sys.executable, script=script, log=str(log), fixes=fixes)
    )
    program.chmod(0o755)
    log.write_text("")
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]
