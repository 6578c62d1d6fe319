"""The bot's own time for a rollout and for a candidate, and the journal's size. All real runs."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))
from common import clean_environment, journal_bytes, print_table

from support.project import PROGRAM, Project, json_lines, make_tasks

REPEATS = 3
INSTANT = """\
import json, random, sys
level = sum(map(float, open("agent/level").read().split()))
for request in map(json.loads, sys.stdin):
    luck = random.Random(f"{request['seed']}{level}")
    passed = luck.random() < level
    answer = {"id": request["id"], "trial": request["trial"], "score": float(passed)}
    answer |= {"tokens": luck.randrange(9000, 11000), "usd": round(luck.uniform(0.1, 0.2), 4)}
    print(json.dumps(answer | {"feedback": "" if passed else f"step {luck.randrange(5)} failed"}))
"""
PROPOSER = """\
import json, random, sys
step = random.Random(json.load(sys.stdin)["seed"]).gauss(0, 0.03)
open("agent/level", "a").write(f"{step:.3f}\\n")
said = f"A change of {step:+.3f} to how the agent plans should spare it some of its dead ends."
edit = {"component": "config", "hypothesis": said, "files": ["agent/level"]}
print(json.dumps({"edits": [edit]}))
"""


def make(folder, tasks, policy, files=0, **more):
    project = Project(folder)
    project.program = PROGRAM
    config = {"harness": ["agent/"], "tasks": {"evolve": "evals/evolve.jsonl"}, "policy": policy}
    config |= {
        role: {"command": [sys.executable, "-S", script]}
        for role, script in (("runner", "evals/run.py"), ("proposer", "tools/propose.py"))
    }
    project.write({f"src/{n % 70}/m{n}.py": f"value = {n}\n" * 200 for n in range(files)})
    project.commit(
        {
            "evolve.yaml": yaml.safe_dump(config | more),
            "evals/evolve.jsonl": json_lines(make_tasks("task", tasks)),
            "evals/run.py": INSTANT,
            "tools/propose.py": PROPOSER,
            "agent/level": "0.4\n",
        }
    )
    project.git("gc", "--quiet")
    return project


def timed(action, *arguments):
    start = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - start, result


def per_rollout(folder):
    """The whole command, with its start and the runner's own time."""
    project = make(folder, 2500, {"extends": "rrsi", "candidates": 1, "rounds": 3})
    seconds, status = timed(project.json, "run")
    return 1000 * seconds / status["spent"]["rollouts"]


def cpu_per_mixed_rollout(folder):
    """The processor time of the bot's own process, under the default policy with 70 proposals."""
    project = make(folder, 100, "default", budget={"proposals": 70})
    report = "import atexit, time; atexit.register(lambda: print(time.process_time()))"
    script = f"{report}; from git_evolve.cli.main import main; main(['run'])"
    done = subprocess.run([sys.executable, "-c", script], cwd=project.root, capture_output=True)
    status = project.json("status")
    assert status["spent"]["proposals"] == 70, done.stderr
    return 1000 * float(done.stdout.split()[-1]) / status["spent"]["rollouts"]


def per_candidate(folder, rounds=20):
    """Also the whole command, with the proposer's time and the candidate's eight rollouts."""
    project = make(folder, 4, {"extends": "rrsi", "candidates": 1, "rounds": rounds}, files=5000)

    def plain_git():
        project.git("worktree", "add", "--quiet", "--detach", str(folder / "plain"))
        project.git("worktree", "remove", str(folder / "plain"))

    before = timed(plain_git)[0]
    seconds, status = timed(project.json, "run")
    candidates = sum(status["verdicts"].values())
    return seconds / candidates, median([before, timed(plain_git)[0], timed(plain_git)[0]])


def per_start(folder, tasks=200):
    """What confinement adds to each start of the runner, and to the first, side by side."""

    def seconds(name, count, **sandbox):
        project = make(folder / f"{name}{count}", count, {"extends": "rrsi"}, **sandbox)
        project.config = yaml.safe_load((project.root / "evolve.yaml").read_text())
        project.configure(runner={"batch_size": 1})
        project.branch("mine", {"agent/level": "0.9\n"})
        took, entry = timed(project.json, "review", "mine", "--base", "main")
        return took, entry["cost"]["rollouts"]

    (few_bare, _), (few, _) = seconds("bare", 5, sandbox="none"), seconds("confined", 5)
    (bare, _), (confined, starts) = (
        seconds("bare", tasks, sandbox="none"),
        seconds("confined", tasks),
    )
    return 1000 * (confined - bare) / starts, 1000 * (few - few_bare)


def to_first_proposal(folder, tasks):
    """Over half of the tasks fail, all with the same feedback."""
    project = make(folder, tasks, "default")
    runner = INSTANT.replace("step {luck.randrange(5)}", "the parser")
    project.commit({"evals/run.py": runner, "tools/propose.py": "print('{\"edits\": []}')"})
    return timed(project.json, "run", "--rounds", "1")[0]


def packed(folder, policy, tasks, **budget):
    project = make(folder, tasks, policy, **({"budget": budget} if budget else {}))
    project.start("run").communicate()  # it takes longer than a test's command may
    status = project.json("status")
    trials, candidates = status["spent"]["rollouts"], sum(status["verdicts"].values())
    subprocess.run(["git", "gc", "--quiet"], cwd=project.root, check=True)
    return trials, candidates, journal_bytes(project.root) / trials


def main():
    with clean_environment() as folder:
        rollout = median(per_rollout(folder / f"rollout{n}") for n in range(REPEATS))
        times = [per_candidate(folder / f"candidate{n}") for n in range(REPEATS)]
        candidate, plain = map(median, zip(*times, strict=True))
        print(f"A rollout under rrsi: {rollout:.2f} ms (target 2)")
        mixed = cpu_per_mixed_rollout(folder / "mixed")
        print(f"A rollout under the default policy: {mixed:.1f} ms of CPU time (target 10)")
        print(
            f"A candidate at 5,000 files: {candidate:.2f} s (target 0.5), {candidate / plain:.2f} "
            f"times the {plain:.2f} s of `git worktree add` and `remove`\n"
        )
        starts = [per_start(folder / f"start{n}") for n in range(REPEATS)]
        start, once = map(median, zip(*starts, strict=True))
        print(
            f"The sandbox adds {start:.1f} ms to a runner's start (target 50), and {once:.0f} ms "
            "to a whole review of 20 starts\n"
        )
        few, many = (to_first_proposal(folder / f"first{n}", n) for n in (5000, 20_000))
        print(f"To the first proposal: {few:.1f} s at 5,000 tasks, {many:.1f} s at 20,000\n")
        sizes = {
            "rrsi": packed(folder / "rrsi", {"extends": "rrsi", "rounds": 35}, 50),
            "default": packed(folder / "a", "default", 50, rollouts=7000, proposals=70),
            "default, lean": packed(folder / "b", "default", 70, rollouts=1400, proposals=70),
        }
    rows = [(name, f"{t:,}", c, f"{size:.0f}") for name, (t, c, size) in sizes.items()]
    print_table(["Policy", "Trials", "Candidates", "Packed bytes a trial (target 100)"], rows)
    is_linear = many < 6 * few
    return int(
        not is_linear
        or rollout > 2
        or mixed > 10
        or start > 50
        or candidate > 0.5
        or max(s for _, _, s in sizes.values()) > 100
    )


if __name__ == "__main__":
    sys.exit(main())
