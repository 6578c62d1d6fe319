"""A scripted command proposer. Call n follows step n of `plan.json`, and logs what it saw."""

import fcntl
import json
import os
import sys
from pathlib import Path

outside = Path(os.environ["OUTSIDE"])
brief = json.load(sys.stdin)
log = outside / "briefs.jsonl"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text(errors="replace") for path in files}


seen = {"directory": contents(Path.cwd()), "beside_script": contents(Path(__file__).parents[1])}
if (outside / "read_evidence").exists():
    folder = Path(brief["evidence"])
    seen["evidence_files"] = contents(folder)
    seen["writable"] = [p.name for p in folder.rglob("*.*") if p.stat().st_mode & 0o222]
with log.open("a") as file:
    fcntl.flock(file, fcntl.LOCK_EX)  # several drafts may be under way
    index = len(log.read_text().splitlines())
    file.write(json.dumps(brief | seen) + "\n")

plan = json.loads((outside / "plan.json").read_text())
step = plan[index] if index < len(plan) else {"edits": []}
if step.get("memorises"):
    name, shown = f"agent/patch-{index}.json", [each["task"]["n"] for each in brief["failures"]]
    declared = {"component": "prompt", "hypothesis": f"Rule {index} helps.", "files": [name]}
    step = {"write": {name: json.dumps({f"fixes {index}": shown})}, "edits": [declared]}
for name, text in step.get("write", {}).items():
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).unlink() if text is None else Path(name).write_text(text, encoding="utf-8")
if "shell" in step:
    os.system(step["shell"])
print("drafting...")
print(step.get("raw") or json.dumps({k: step[k] for k in ("edits", "usd") if k in step}))
sys.exit(step.get("exit", 0))
