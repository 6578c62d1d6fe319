"""Simulated agents whose true score is known, and one fallible proposer.

A harness is a list of edits, one to a line. What an edit does follows from its line and the
world's seed, and no optimizer can read it there.
"""

import math
from random import Random

SPLITS = {"evolve": 75, "dev": 65, "heldout": 600}

# Model-written. The last four mark the impossible tasks, and nothing repairs them.
_SYMPTOMS = """\
timed out waiting|ignored the schema|skipped pagination|overwrote unread files
mixed up time zones|looped on retries|dropped required headers|guessed missing arguments
forgot earlier turns|quoted shell input badly|rounded currency early|hid stderr output
stopped before verifying|misread table columns|exceeded context window|invented tool names
left locks held|confused similar users|truncated long replies|used stale search hits
swapped date parts|never asked consent|escaped unicode twice|sorted keys unstably
lacked network access|met corrupt fixtures|needed absent hardware|faced contradictory goals"""
SYMPTOMS = [text for line in _SYMPTOMS.splitlines() for text in line.split("|")]
WEAKNESSES = 24
REACH = [1 / (rank + 1) for rank in range(WEAKNESSES)]
CRIPPLED = 0.15
"""What a weakness, or an edit that breaks the task, leaves of its chance to pass."""
BROKEN_SHARE = 0.04
STEP = 0.32
"""How far a diffuse edit moves the log-odds of every task, on average."""


class World:
    def __init__(self, kind, seed):
        self.kind, self.seed = kind, seed
        self._tasks, self._edits = {}, {}

    def task(self, name):
        if name not in self._tasks:
            chance = Random(f"{self.seed} task {name}")
            sort, weak = chance.random(), chance.random()
            count = (weak < 0.4) + (weak < 0.06)
            self._tasks[name] = {
                "ceiling": 0 if sort < 0.12 else chance.uniform(0.3, 0.7) if sort < 0.27 else 0.95,
                "weaknesses": set(chance.choices(range(WEAKNESSES), REACH, k=count)),
                "obstacle": chance.randrange(WEAKNESSES, len(SYMPTOMS)),
                "log_odds": chance.gauss(-0.2, 2),
                "tokens": chance.lognormvariate(9, 0.6),
            }
        return self._tasks[name]

    def edit(self, line):
        if line not in self._edits:
            chance = Random(f"{self.seed} edit {line}")
            _, _, aim, task = line.split()
            direction = chance.choices([1, -1, 0], [20, 30, 50])[0]
            self._edits[line] = {
                "repairs": int(aim[1:]) if chance.random() < 1 / 3 else None,
                "breaks": chance.random() < 1 / 4,
                "memorises": task if chance.random() < 1 / 10 else None,
                "shift": direction * STEP * chance.uniform(0.5, 1.5),
                "growth": 1 if self.kind == "null" else chance.uniform(1.01, 1.04),
            }
        return self._edits[line]

    def faults(self, lines, name):
        """Indexes into SYMPTOMS of the weaknesses that still show on this task."""
        edits = map(self.edit, lines if self.kind == "patterns" else ())
        return sorted(self.task(name)["weaknesses"] - {edit["repairs"] for edit in edits})

    def pass_chance(self, lines, name):
        task = self.task(name)
        if self.kind == "diffuse":
            log_odds = task["log_odds"] + sum(self.edit(line)["shift"] for line in lines)
            return 1 / (1 + math.exp(-log_odds))
        lines = lines if self.kind == "patterns" else []
        if any(self.edit(line)["memorises"] == _disguised(name) for line in lines):
            return 1.0
        broken = sum(
            self.edit(line)["breaks"] and Random(f"{line} {name}").random() < BROKEN_SHARE
            for line in lines
        )
        return task["ceiling"] * CRIPPLED ** (len(self.faults(lines, name)) + broken)

    def true_score(self, lines):
        names = task_names("heldout")
        return sum(self.pass_chance(lines, name) for name in names) / len(names)

    def growth(self, lines):
        return math.prod(self.edit(line)["growth"] for line in lines)

    def rollout(self, lines, name, seed):
        """Two harnesses share no luck. Feedback reads the same in every world."""
        chance, task = Random(f"{seed} {name} {lines}"), self.task(name)
        passed = chance.random() < self.pass_chance(lines, name)
        causes = self.faults(lines, name) if task["ceiling"] else [task["obstacle"]]
        if not causes and chance.random() < 0.3:
            causes = [chance.randrange(WEAKNESSES)]  # a red herring
        feedback = f"The agent {SYMPTOMS[chance.choice(causes)]}" if causes else "Wrong answer"
        tokens = task["tokens"] * self.growth(lines) * chance.lognormvariate(0, 0.25)
        return {
            "score": float(passed),
            "tokens": round(tokens),
            "feedback": feedback * (not passed),
        }


def task_names(split):
    return [f"{split}-{number}" for number in range(SPLITS[split])]


def propose(failures, seed):
    """The line of an edit that aims at one of the failures, each an `id` with its `feedback`."""
    chance = Random(f"proposal {seed}")
    failure = chance.choice(failures or [{"id": "", "feedback": ""}])
    aim = next((n for n, text in enumerate(SYMPTOMS) if text in failure["feedback"]), -1)
    return f"edit e{chance.getrandbits(40):x} w{aim} {_disguised(failure['id'])}"


def _disguised(name):
    """So that no critic can see which task an edit memorises."""
    return f"t{Random(name).getrandbits(40):x}"
