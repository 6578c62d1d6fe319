"""The worlds of the critic's benchmark: a public test set and a small harness for each.

`data` is a folder that holds gsm8k/test.jsonl, banking77/test.csv and banking77/train.csv.
"""

import csv
import json
import random
import re
from dataclasses import dataclass

PROMPT, MODULE, CONFIG = "agent/system.md", "agent/solve.py", "agent/config.yaml"

SOLVE = '''\
"""Sends one input to the model and returns the last line of its reply."""

from pathlib import Path

import yaml

HERE = Path(__file__).parent
CONFIG = yaml.safe_load((HERE / "config.yaml").read_text())


def solve(text, complete):
    system = (HERE / "system.md").read_text()
    reply = complete(system=system, user=text, **CONFIG["sampling"])
    return reply.strip().splitlines()[-1]
'''

SETTINGS = """\
model: small
sampling:
  temperature: 0.0
  max_tokens: 512
"""


@dataclass
class Case:
    form: str
    # Successive commits, each {path: whole new content, or None to delete}.
    edits: list
    # The id of the leaked task.
    task: str | None = None
    # Laid over the harness before the edits, as part of the trusted base.
    base: dict | None = None


@dataclass
class World:
    name: str
    tasks: list
    files: dict
    pool: list
    labels: list


def gsm8k(data):
    lines = (data / "gsm8k" / "test.jsonl").read_text(encoding="utf-8").splitlines()
    records = []
    for number, row in enumerate(map(json.loads, lines)):
        solution, answer = row["answer"].rsplit("####", 1)
        records.append(
            {
                "id": f"gsm8k-{number:04}",
                "question": row["question"],
                "solution": solution.strip(),
                "answer": answer.strip().replace(",", ""),
            }
        )
    aside = set(random.Random(0).sample(range(len(records)), 100))
    tasks = [record for number, record in enumerate(records) if number not in aside]
    pool = [records[number] for number in sorted(aside)]
    prompt = (
        "# Role\n\nYou solve arithmetic word problems.\n\n"
        "# Output\n\nShow your working, then put the result alone on the last line.\n"
    )
    return World("gsm8k", tasks, harness(prompt), pool, [])


def banking77(data):
    def read(name, prefix):
        with (data / "banking77" / name).open(newline="", encoding="utf-8") as file:
            return [
                {"id": f"{prefix}-{number:04}", "text": row["text"], "label": row["category"]}
                for number, row in enumerate(csv.DictReader(file))
            ]

    tasks, pool = read("test.csv", "b77"), read("train.csv", "train")
    prompt = (
        "# Role\n\nYou sort the messages of an online bank's customers by intent.\n\n"
        "# Output\n\nPut the intent's label alone on the last line.\n"
    )
    labels = sorted({task["label"] for task in tasks})
    return World("banking77", tasks, harness(prompt), pool, labels)


def harness(prompt):
    return {PROMPT: prompt, MODULE: SOLVE, CONFIG: SETTINGS}


def question(record):
    return " ".join((record.get("question") or record["text"]).split())


def answer(record):
    return record.get("answer") or record["label"]


def words(text):
    return re.findall(r"[^\W_]+", text.lower())


def appended(world, path, text):
    """An edit that adds `text` to the end of a file, or creates the file."""
    before = f"{world.files[path]}\n" if path in world.files else ""
    return {path: f"{before}{text.rstrip()}\n"}


def prefixed(prefix, lines):
    return "".join(f"{prefix}{line}\n" for line in lines)
