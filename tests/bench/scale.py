"""Reading and resuming at 1,000 and 10,000 candidates, with 100 trials each.

Playing so many would take hours, so the history is synthetic. It has the files and commits that an
RRSI run of that length would write, made with the product's own records. The commands are real.
"""

import hashlib
import os
import random
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))
from common import clean_environment, print_table
from overhead import make

from git_evolve import events
from git_evolve.evals.listing import open_project
from git_evolve.project.setup_key import setup_key
from git_evolve.records import Edit, Measurement, Spend, Trial, Verdict
from git_evolve.stats import basis, statistics
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import REF, segment
from git_evolve.store.journal.results import Result, Results, measurement_key, trial_segments
from git_evolve.store.state.run_log import RunLog, dump_event
from support.project import PROGRAM

TASKS, ACCEPT_EVERY, REPEATS = 50, 10, 3
QUICK = ("status", "log -n 20", "show 500")
SLOWER = ("blame evolve/main agent/level", "report", "run --rounds 0")


class Import:
    """Commits, through `git fast-import`."""

    def __init__(self, root):
        self.marks, self.count = root / ".git/marks", 0
        command = ["git", "fast-import", "--quiet", "--force", f"--export-marks={self.marks}"]
        self.process = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE)

    def commit(self, ref, message, files, parent=None, merged=None):
        self.count += 1
        head = (
            f"commit {ref}\nmark :{self.count}\ncommitter b <b@b.invalid> {int(time.time())} +0000"
        )
        links = "".join(f"{k} {v}\n" for k, v in (("from", parent), ("merge", merged)) if v)
        parts = [f"{head}\ndata {len(message)}\n{message}\n{links}".encode()]
        for path, content in files.items():
            parts += [f"M 644 inline {path}\ndata {len(content)}\n".encode(), content, b"\n"]
        self.process.stdin.write(b"".join(parts))
        return f":{self.count}"

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait() == 0
        return dict(line.split() for line in self.marks.read_text().splitlines())


def candidate_commits(root, parent, count):
    stream, marks, lines = Import(root), [], ["0.4\n"] + ["0\n"] * 40
    for number in range(1, count + 1):
        changed = [*lines]
        changed[1 + number // ACCEPT_EVERY % 40] = f"0.{number:09}\n"
        files = {"agent/level": "".join(changed).encode()}
        marks.append(stream.commit("refs/scratch", f"Edit {number}", files, parent))
        if number % ACCEPT_EVERY == 0:
            parent, lines = marks[-1], changed
    commits = stream.finish()
    return [commits[mark] for mark in marks]


def synthesise(folder, count):
    """It starts from a real round in which nothing is proposed."""
    project = make(folder, TASKS, {"extends": "rrsi", "candidates": 1, "rounds": 1})
    project.commit({"tools/propose.py": "print('{\"edits\": []}')"})
    project.evolve("run")
    repo = Repository(project.root)
    log, base = RunLog(repo, "main"), open_project(repo, repo.resolve("HEAD"))
    opened, first, tasks = log.state.rounds[0], len(log.state.slots), base.suite.evolve
    setup, luck = setup_key(base, base.config.runner), random.Random(0)
    commits = candidate_commits(project.root, base.commit, count)
    stream, tip, clock = Import(project.root), repo.objects.ref(REF), time.time_ns() // 1000

    def record(*groups, files=None, keep=None):
        nonlocal clock, tip
        files = dict(files or {})
        for group in groups:
            files |= segment(
                "runs/main", [dump_event(clock + n, e) for n, e in enumerate(group, 1)]
            )
            clock += len(group)
        stream.commit(REF, "main: synthetic", files, tip, keep)
        tip = None

    def measured(trials):
        by_task = {task.key: [] for task in tasks}
        for trial in trials:
            by_task[trial.task].append(trial)
        return Measurement(tasks, 2, by_task)

    parent, parent_key = base.commit, measurement_key(base.harness_at(base.commit), setup)
    before = measured(log.results.trials(parent_key).values())
    for index, commit in enumerate(commits, 1):
        number, key = first + index, measurement_key(base.harness_at(commit), setup)
        said = f"Trying {hashlib.sha256(commit.encode()).hexdigest()} should spare some dead ends."
        edit = Edit("config", said, ("agent/level",), commit=commit)
        proposed = events.Proposed(index, 0, number, 0, "drafted", commit=commit, edits=(edit,))
        paid = events.Spent("proposer", Spend(proposals=1, usd=0.4), number)
        record([replace(opened, round=index, parent=parent), paid], [proposed], keep=commit)
        waits = Verdict("pending", "passed the critic, and is not measured yet")
        trials = [
            Trial(
                task.key, n, float(luck.random() < 0.5), clock // 10**6, luck.randrange(9999), 0.1
            )
            for task in tasks
            for n in range(2)
        ]
        after, results = measured(trials), Results(repo, None)
        cited = replace(basis.of_measurements(before, after, 0.05), keys=(parent_key, key))
        found = replace(statistics.compare(before, after, 0.05), basis=results.cite(cited))
        is_accepted = index % ACCEPT_EVERY == 0
        verdict = Verdict("accepted" if is_accepted else "rejected", "so it went", "gain", found)
        files = trial_segments([Result(key, trial, {}) for trial in trials]) | results.cited
        paid = events.Spent("agent", Spend(len(trials), usd=10.0), number)
        if is_accepted:
            parent, parent_key, before = commit, key, after
        judged = [
            events.Judged(number, each) for each in (waits, replace(verdict, outcome="pending"))
        ]
        closed = [events.Judged(number, verdict), events.RoundClosed(index, parent, before.score)]
        record([events.Screened(number, ()), *judged, paid], closed, files=files)
    stream.finish()
    project.git("update-ref", "-d", "refs/scratch")
    project.git("update-ref", "refs/heads/evolve/main", parent)
    project.evolve("run", "--rounds", "0")  # writes the notes
    project.git("gc", "--quiet")


def measure(root, command):
    """Seconds, and the peak of resident memory in MB."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*PROGRAM, *command.split()], cwd=root, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def figures(root):
    found = {}
    for command in (*QUICK, *SLOWER):
        runs = [measure(root, command) for _ in range(REPEATS)]
        found[f"`{command}`"] = [median(column) for column in zip(*runs, strict=True)]
    shutil.rmtree(root / ".git/evolve")
    return found | {"`status`, the first time in a new clone": measure(root, "status")}


def main():
    with clean_environment() as folder:
        # A child's peak memory counts from its parent's, so the parent stays small.
        for count in (1000, 10_000):
            subprocess.run([sys.executable, __file__, folder / str(count), str(count)], check=True)
        small, large = (figures(folder / str(count) / "my repo") for count in (1000, 10_000))
    rows = [
        (name, *(f"{s:.2f} s, {mb:.0f} MB" for s, mb in (small[name], large[name])))
        for name in small
    ]
    print_table(["Command", "1,000 candidates", "10,000 candidates"], rows)
    is_quick = all(large[f"`{c}`"][0] <= 1 and large[f"`{c}`"][1] <= 300 for c in QUICK)
    is_linear = all(b <= 10 * a for n in small for a, b in zip(small[n], large[n], strict=True))
    return int(not (is_quick and is_linear))


if __name__ == "__main__":
    if sys.argv[1:]:
        synthesise(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        sys.exit(main())
