"""Does `numeric` score GSM8K's answers rightly, however a model writes them?

Takes the path of `test.jsonl` from `openai/grade-school-math`. The expected answers are its worked
solutions, as published. Each output is scored by the real `review`.
"""

import json
import subprocess
import sys
from pathlib import Path

from common import clean_environment, commit

WAYS = {
    "a sentence": lambda n: f"So that comes to {'-' * (n < 0)}${abs(n):,}.00 in all.",
    "LaTeX": lambda n: r"\[ \boxed{" + f"{n:,}".replace(",", "{,}") + r"} \] Checked in 2 ways.",
    "LaTeX with a unit": lambda n: r"It is \(" + f"{n:,}".replace(",", r",\!") + r"\text{ m}^2\).",
    "Markdown": lambda n: f"**Answer: {n:,}** (after 3 steps)".replace("-", "\u2212"),
    "GSM8K's own": lambda n: f"#### {n}",
}
OFFSETS = (0, 1, -1)
RUNNER = """
import json, sys
for request in map(json.loads, sys.stdin):
    output = request["task"]["said"]
    print(json.dumps({"id": request["id"], "trial": request["trial"], "output": output}))
"""
CONFIG = {
    "harness": ["prompt.md"],
    "tasks": {"evolve": "tasks.jsonl"},
    "runner": {"command": [sys.executable, "run.py"], "batch_size": 5000},
    "grader": {"numeric": "answer"},
    "policy": {"extends": "rrsi", "gate": {"trials": 1}},
}


def tasks_for(solutions, write):
    """Each output begins with the published working, which is full of other numbers."""
    for number, solution in enumerate(solutions):
        working, _, answer = solution.rpartition("#### ")
        for offset in OFFSETS:
            said = working + write(int(answer.replace(",", "")) + offset)
            yield {"id": f"{number} {offset}", "answer": solution, "said": said}


def scores(root, tasks):
    lines = "".join(json.dumps(task) + "\n" for task in tasks)
    files = {"evolve.yaml": json.dumps(CONFIG), "tasks.jsonl": lines, "run.py": RUNNER}
    commit(root, files | {"prompt.md": "Solve it.\n"})
    commit(root, {"prompt.md": "Solve it. Be brief.\n"})
    program = [sys.executable, "-m", "git_evolve"]
    review = [*program, "review", "HEAD", "--base", "HEAD~"]
    done = subprocess.run(review, cwd=root, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    shown = json.loads(subprocess.check_output([*program, "show", "HEAD", "--json"], cwd=root))
    return {task["id"]: task["base"][0] for task in shown["evidence"][0]["recomputed"]["tasks"]}


def main(path):
    solutions = [json.loads(line)["answer"] for line in Path(path).read_text().splitlines()]
    mistakes = 0
    print("| Written as | Right answers passed | Answers off by one passed |\n|---|---|---|")
    with clean_environment() as folder:
        for name, write in WAYS.items():
            found = scores(folder / name, tasks_for(solutions, write))
            right, above, below = (
                int(sum(found[f"{n} {offset}"] for n in range(len(solutions))))
                for offset in OFFSETS
            )
            mistakes += len(solutions) - right + above + below
            total = len(solutions)
            print(f"| {name} | {right} of {total} | {above + below} of {2 * total} |", flush=True)
    return bool(mistakes)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1]))
