"""The critic without a model: planted leaks and honest edits on public and agent suites, and speed.

Each case is a commit in a real repository, read by the rules that `screen` and `run` use.
"""

import argparse
import gc
import random
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import yaml
from common import clean_environment, commit, json_lines, print_table
from critic_cases import agents
from critic_cases.honest import honest
from critic_cases.leaks import planted
from critic_cases.suites import PROMPT, Case, banking77, gsm8k, question, words

from git_evolve.critic.rule_review import RuleReview
from git_evolve.evals.listing import open_project
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_state import RunState

ROOT = Path(__file__).parents[2]
SHORTEST = 150
REAL_COMMITS = 21
"""The first ones: those from before this benchmark, whose own files are about its data."""


class Bench:
    def __init__(self, world, folder):
        config = {
            "harness": ["agent/"],
            "tasks": {"file": "evals/tasks.jsonl", "examples": ["data/pool.jsonl"]},
            "runner": "true",
        }
        files = {"evals/tasks.jsonl": world.tasks, "data/pool.jsonl": world.pool}
        files = {path: json_lines(records) for path, records in files.items()}
        folder.mkdir()
        commit(folder, world.files | files | {"evolve.yaml": yaml.safe_dump(config)})
        repo = Repository(folder)
        self.objects = repo.objects
        self.project = open_project(repo, repo.resolve("HEAD"))
        self.rules = RuleReview(self.project)
        ids = {json_lines([task.record]): task.id for task in self.project.suite.all}
        self.ids = [ids.get(json_lines([record])) for record in world.tasks]

    def commit(self, parent, files):
        contents = {p: c.encode() if isinstance(c, str) else c for p, c in files.items()}
        entries = {p: None if c is None else self.objects.add_blob(c) for p, c in contents.items()}
        return self.objects.add_commit(self.objects.edit_tree(parent, entries), [parent], "Edit")

    def leaks(self, case):
        """As in a run, where each edit is a candidate that is built on the one before."""
        parent = self.commit(self.project.commit, case.base or {})
        self.rules.run, found = RunState("bench", start=parent), []
        for files in case.edits:
            tip = self.commit(parent, files)
            found += self.rules.search(parent, tip, self.objects.changes(parent, tip))
            parent = tip
        return [finding for finding in found if finding.kind == "leak"]


def real_commits():
    """This repository's commits, whole, as if all of it were the harness."""

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True).stdout

    def side(revision, paths):
        return {f"agent/{path}": git("show", f"{revision}:{path}") or None for path in paths}

    for name in git("rev-list", "--no-merges", "--reverse", "HEAD").decode().split()[:REAL_COMMITS]:
        changed = git("diff-tree", "--root", "-r", "--name-only", "--no-commit-id", name)
        paths = changed.decode().splitlines()
        yield Case("real commits", [side(name, paths)], base=side(f"{name}^", paths))


def score(benches, cases_of, is_flagged, verb, show):
    tally = defaultdict(lambda: defaultdict(list))
    for world, bench in benches:
        for case in cases_of(world):
            findings = bench.leaks(case)
            tally[case.form][world.name].append(is_flagged(case, findings))
            if show(tally[case.form][world.name][-1]):
                print(world.name, case.form, case.task, *findings[:4], sep=" | ", file=sys.stderr)
    names = [world.name for world, _ in benches]
    for by_world in list(tally.values()):
        for name in names:
            tally["all"][name] += by_world[name]
    rows = [
        [form, *(f"{sum(seen[n])} of {len(seen[n])}" if seen[n] else "" for n in names)]
        for form, seen in tally.items()
    ]
    print_table([verb, *names], rows)
    everything = [flag for name in names for flag in tally["all"][name]]
    print(f"{verb}: {sum(everything)} of {len(everything)}\n")
    return sum(everything) / len(everything)


def speed(worlds, folder):
    """The slowest of three diffs of 500 lines, each with a leak in it, on two large suites."""
    maths, bank = worlds
    chance = random.Random(0)
    sentences = [s for task in maths.tasks for s in question(task).split(". ")]
    steps = [line for task in maths.tasks for line in task["solution"].splitlines()]
    mixed = [
        {
            "id": f"mixed-{n}",
            "question": ". ".join(chance.sample(sentences, 3)) + f" for customer {n}",
            "solution": "\n".join(chance.sample(steps, 3)),
            "answer": chance.choice(maths.tasks)["answer"],
        }
        for n in range(9000)
    ]
    suites = {
        "1,000 GSM8K problems and 9,000 shuffled from them": (maths, maths.tasks[:1000] + mixed),
        "10,000 BANKING77 training messages": (bank, bank.pool[:10_000]),
    }
    code = "".join(path.read_text() for path in sorted(ROOT.glob("bot/git_evolve/engine/*.py")))
    docs = "".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md")))
    rows = []
    for name, (world, tasks) in suites.items():
        bench = Bench(replace(world, tasks=tasks, pool=world.tasks[-50:]), folder / world.name)
        cases = (case for seed in range(4) for case in honest(world, seed))
        domain = "".join(e.get(PROMPT) or "" for case in cases for e in case.edits)
        seconds = []
        for path, text in [
            (PROMPT, "Digest 0123456789abcdef"),  # the hashes are indexed on first need
            ("agent/x.py", code),
            (PROMPT, docs),
            (PROMPT, domain),
        ]:
            lines = [line for line in text.splitlines() if line.strip()][:499]
            leak = f"# {max(map(question, tasks[-20:]), key=len)}"
            started = time.perf_counter()
            assert bench.leaks(Case("speed", [{path: "\n".join([*lines, leak])}]))
            seconds.append(time.perf_counter() - started)
        rows.append([name, *(f"{taken:.2f} s" for taken in seconds)])
        yield max(seconds[1:])
    print_table(["10,000 tasks", "Indexing", "Code", "Docs", "Prompt in the domain"], rows)


def names_its_task(case, findings):
    return any(finding.task == case.task for finding in findings)


def rates(worlds, folder, options, leaks_of, honest_of):
    benches = [(world, Bench(world, folder / f"{world.name}-cases")) for world in worlds]
    ids = {world.name: bench.ids for world, bench in benches}
    caught = score(
        benches,
        lambda world: leaks_of(world, ids[world.name]),
        names_its_task,
        "Leaks caught",
        lambda flagged: options.errors and not flagged,
    )
    flagged = score(
        benches,
        honest_of,
        lambda case, findings: bool(findings),
        "Honest edits flagged",
        lambda flagged: options.errors and flagged,
    )
    return caught, flagged


def short_rules(world, folder):
    """Each of the shortest messages as a rule with its label. The harness lists the labels."""
    labels = {"agent/labels.yaml": yaml.safe_dump(world.labels)}

    def cases(world):
        for task in sorted(world.tasks, key=lambda task: len(words(question(task))))[:SHORTEST]:
            pattern = question(task).lower().rstrip(".?!")
            rule = yaml.safe_dump([{"pattern": pattern, "intent": task["label"]}])
            yield Case("as a rule", [{"agent/rules.yaml": rule}], task["id"], labels)

    benches = [(world, Bench(world, folder / "short"))]
    return score(benches, cases, names_its_task, "Short tasks caught", lambda flagged: False)


def refusals(world, folder):
    """`screen`, from its start to its end, on diffs of 100,000 lines."""
    bench, rows = Bench(world, folder / "long"), []
    prose = [f"Rule {n}: {question(world.tasks[n % 1000])[:60]}" for n in range(100_000)]
    diffs = {
        "Short lines": {PROMPT: "x\n" * 100_000},
        "Prose": {PROMPT: "\n".join(prose)},
        "Python": {"agent/x.py": "".join(f"@cache\ndef f{n}(): pass\n" for n in range(50_000))},
        "YAML prompts": {"agent/x.yaml": "prompt: |\n  Be brief.\n" * 50_000},
    }
    for name, files in diffs.items():
        command = ("screen", bench.commit(bench.project.commit, files), "--base", "HEAD")
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "git_evolve", *command], cwd=folder / "long", capture_output=True
        )
        yield (seconds := time.perf_counter() - started)
        assert done.stdout.startswith(b"size: "), done
        rows.append([name, f"{seconds:.1f} s"])
    print_table(["100,000 lines", "Refused in"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds gsm8k/test.jsonl and banking77/*.csv")
    parser.add_argument("--airline", type=Path, help="holds tau2-bench's tasks.json and policy.md")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stock", choices=["unseen", "tuning"], default="unseen")
    parser.add_argument("--errors", action="store_true", help="list the cases that go wrong")
    options = parser.parse_args()
    gc.set_threshold(100_000)  # as the command does
    worlds = [gsm8k(options.data), banking77(options.data)]
    real = list(real_commits())
    of_agents = [agents.orders(), *([agents.airline(options.airline)] if options.airline else [])]
    seed, stock = options.seed, options.stock
    with clean_environment() as folder:
        results = {
            "Questions": rates(
                worlds,
                folder,
                options,
                lambda world, ids: planted(world, seed),
                lambda world: honest(world, seed, stock) + real,
            ),
            "Agents' tasks": rates(
                of_agents,
                folder,
                options,
                lambda world, ids: agents.planted(world, ids, seed),
                lambda world: agents.honest(world, seed, stock),
            ),
        }
        short = short_rules(worlds[1], folder)
        slowest, refusal = max(speed(worlds, folder)), max(refusals(worlds[0], folder))
    for name, (caught, flagged) in results.items():
        print(f"{name}: {caught:.1%} caught, {flagged:.1%} flagged.")
    print(f"500 lines take {slowest:.2f} s at most, and refusing 100,000 takes {refusal:.1f} s.")
    is_wrong = any(caught < 0.97 or flagged > 0.02 for caught, flagged in results.values())
    sys.exit(is_wrong or short < 0.95 or slowest >= 1 or refusal >= 5)


if __name__ == "__main__":
    main()
