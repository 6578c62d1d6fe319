"""Simulated agents whose true score is known, and one fallible proposer.

Every world is drawn at random from its family and its seed. A family pins a trait or two, and
leaves the rest to chance. A harness is a text with an edit on each line. What an edit does follows
from its line and the world's seed, and no optimizer can read it there.
"""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from random import Random
from statistics import NormalDist, fmean

FAMILIES = {
    "shared causes": {"nudge": 0},
    "small edits": {"fixing": 0},
    "airline": {"fixing": 0, "harming": 0, "flaky": 1, "is_graded": False},
    "small suite": {},
    "temperature 0": {"is_frozen": True},
    "judge": {"is_graded": True},
    "hidden cause": {},
    "cap on cost": {"nudge": 0.3, "growth": 0.09, "proposals": 70},
    "uneven costs": {"uneven": 0.1},
}
NULL_FAMILIES = {
    "no effect": {"is_frozen": False},
    "no effect, temperature 0": {"is_frozen": True},
    "memorising": {"memorising": 1},
}
CALLING_FAMILY = {"model calls": {"is_frozen": False, "is_graded": False}}
"""Its worlds are in `arena_calls.py`."""

# Model-written.
FAULTS = ["timed out", "got a malformed argument", "was never called", "returned a stale page"]
TOOLS = ["search_flights", "get_user", "book_seat", "cancel_order", "send_email", "read_ledger"]
CAUSES = [f"{tool} {fault}" for fault in FAULTS for tool in TOOLS]
ROUTINE = ["read the request", "made a plan", "asked the user to confirm", "wrote the summary"]
SETTINGS = 6
START = "".join(f"setting{n} as shipped\n\n" for n in range(SETTINGS))
HELD_OUT = 500
SURE = 4.5
"""The log-odds of a task that is not flaky."""


@dataclass(frozen=True)
class Traits:
    evolve: int
    dev: int
    rollouts: int
    proposals: int
    is_graded: bool
    is_frozen: bool
    """Temperature 0: a repeat is identical, but each edit stirs some of the luck."""
    stirring: float
    flaky: float
    cause_in: str
    causes: int
    weak: float
    """The share of tasks that a cause makes fail."""
    fixing: float
    """This and the next are shares of the edits."""
    harming: float
    memorising: float
    rewriting: float
    nudge: float
    """The standard deviation of what an edit adds to every task's log-odds."""
    interacting: float
    """The share of pairs of edits."""
    growth: float
    uneven: float = 1
    """The share of tasks on which an edit's whole cost falls."""


def draw_traits(family, seed):
    chance = Random(f"{family} {seed}")

    def between(low, high):
        return round(math.exp(chance.uniform(math.log(low), math.log(high))))

    is_small = family == "small suite"
    tasks = between(20, 40 if is_small else 300)
    dev = round(tasks * chance.uniform(0.3, 0.5)) if chance.random() < 0.5 else 0
    places = ["trace", "nowhere"] + ["feedback"] * (0 if family == "hidden cause" else 3)
    drawn = Traits(
        evolve=tasks - dev,
        dev=dev,
        rollouts=between(300, 600 if is_small else 3000),
        proposals=between(10, 80),
        is_graded=chance.random() < 0.2,
        is_frozen=chance.random() < 0.1,
        stirring=chance.uniform(0.1, 0.4),
        flaky=chance.choice([chance.uniform(0.1, 0.25), chance.uniform(0.6, 0.9)]),
        cause_in=chance.choice(places),
        causes=chance.randint(6, len(CAUSES)),
        weak=chance.uniform(0.25, 0.5),
        fixing=chance.uniform(0.15, 0.45),
        harming=chance.uniform(0.1, 0.3),
        memorising=chance.uniform(0, 0.15),
        rewriting=chance.uniform(0, 0.3),
        nudge=chance.uniform(0.15, 0.4) if family == "small edits" else chance.uniform(0, 0.25),
        interacting=chance.uniform(0, 0.04),
        growth=chance.uniform(0.005, 0.03),
    )
    return replace(drawn, **(FAMILIES | NULL_FAMILIES | CALLING_FAMILY)[family])


@cache
def read_airline(path):
    """The seed harness's score on each task; and each edit's mean change, and its spread.

    The spread over tasks is what is left after the noise of ten trials.
    """
    scores, parents = defaultdict(list), {}
    with path.open() as file:
        for row in csv.DictReader(file):
            scores[row["harness"]].append(float(row["mean_of_10"]))
            parents[row["harness"]] = row["parent"]
    edits = []
    for name, parent in parents.items():
        if pairs := list(zip(scores.get(parent, ()), scores[name], strict=False)):
            mean = fmean(b - a for a, b in pairs)
            excess = fmean((b - a - mean) ** 2 - (a - a * a + b - b * b) / 9 for a, b in pairs)
            edits.append((mean, math.sqrt(max(excess, 0))))
    return scores["seed"], edits


@dataclass(frozen=True)
class Task:
    log_odds: float
    causes: dict
    """By index into CAUSES, what each takes from the log-odds."""
    tokens: float


@dataclass(frozen=True)
class Edit:
    fixes: int | None = None
    reach: float = 1
    """The share of that cause's tasks that it mends."""
    breaks: float = 0
    memorises: tuple = ()
    shift: float = 0
    spread: float = 0
    growth: float = 1
    luck: dict = field(default_factory=dict)


class World:
    def __init__(self, family, seed, airline=None):
        self.name, self.seed, self.traits = f"{family} {seed}", seed, draw_traits(family, seed)
        self._is_null = family in NULL_FAMILIES
        self._airline = read_airline(airline) if family == "airline" else None
        self._causes = Random(self.name).sample(range(len(CAUSES)), self.traits.causes)
        for name in ("task", "edit", "_interaction", "_together"):
            setattr(self, name, cache(getattr(self, name)))

    def tasks(self, split):
        count = HELD_OUT if split == "heldout" else getattr(self.traits, split)
        return [f"{split}-{number}" for number in range(count)]

    def task(self, name):
        chance, traits = Random(f"{self.name} task {name}"), self.traits
        tokens = chance.lognormvariate(9, 0.6)
        if self._airline:
            score = (10 * chance.choice(self._airline[0]) + 0.5) / 11
            return Task(math.log(score / (1 - score)), {}, tokens)
        is_flaky, sure = chance.random() < traits.flaky, SURE * chance.choice([1, 1, 1, 1, -1])
        weak = chance.random()
        count = (weak < traits.weak) + (weak < traits.weak / 6)
        reach = [1 / rank for rank in range(1, traits.causes + 1)]
        causes = chance.choices(self._causes, reach, k=count)
        log_odds = chance.gauss(0.6, 1) if is_flaky else sure
        weight = chance.uniform(1.5, 4) if is_flaky else chance.uniform(6, 9)
        return Task(log_odds, dict.fromkeys(causes, weight), tokens)

    def edit(self, line):
        chance, traits = Random(f"{self.name} edit {line}"), self.traits
        *_, aim, task = line.split()
        if self._is_null:
            return Edit(memorises=tuple(task.split(",")) if traits.memorising == 1 else ())
        shift, spread = traits.nudge * chance.gauss(-0.15, 1), traits.nudge
        if self._airline:
            slope = fmean(p * (1 - p) for p in ((10 * x + 0.5) / 11 for x in self._airline[0]))
            shift, spread = (size / slope for size in chance.choice(self._airline[1]))
        rare = chance.choices([1, 0.85, 1.25], [90, 5, 5])[0]
        return Edit(
            fixes=int(aim[1:]) if chance.random() < traits.fixing else None,
            reach=chance.choice([1, 0.5]),
            breaks=chance.uniform(0.02, 0.08) * (chance.random() < traits.harming),
            memorises=(task,) if chance.random() < traits.memorising else (),
            shift=shift,
            spread=spread,
            growth=rare * (1 + 2 * traits.growth * chance.random()),
        )

    def _luck(self, line, name):
        """Two uniform and two normal numbers, which are this edit's on this task for ever."""
        if name not in (known := self.edit(line).luck):
            chance = Random(f"{self.name} {line} {name}")
            known[name] = chance.random(), chance.random(), chance.gauss(), chance.gauss()
        return known[name]

    def _interaction(self, first, second):
        chance = Random(f"{self.name} {first} {second}")
        is_linked = chance.random() < self.traits.interacting and not self._is_null
        return chance.gauss(-0.15, 0.3) if is_linked else 0

    def _together(self, lines):
        return sum(self._interaction(a, b) for a in lines for b in lines if a < b)

    def faults(self, lines, name):
        """The causes that still show on this task."""
        edits = ((self.edit(line), self._luck(line, name)[0]) for line in lines)
        fixed = {edit.fixes for edit, luck in edits if luck < edit.reach}
        return {cause: w for cause, w in self.task(name).causes.items() if cause not in fixed}

    def log_odds(self, lines, name):
        total = self.task(name).log_odds - sum(self.faults(lines, name).values())
        for line in lines:
            edit, (_, harm, own, _) = self.edit(line), self._luck(line, name)
            if _disguised(name) in edit.memorises:
                return SURE
            total += edit.shift + edit.spread * own - 7 * (harm < edit.breaks)
        return total + self._together(tuple(lines))

    def true_score(self, lines):
        return fmean(self._mean(self.log_odds(lines, name)) for name in self.tasks("heldout"))

    def _mean(self, log_odds):
        if not self.traits.is_graded:
            return _logistic(log_odds)
        return fmean(_grade(log_odds, NormalDist().inv_cdf((n + 0.5) / 12)) for n in range(12))

    def growth(self, lines):
        return math.prod(self.edit(line).growth for line in lines)

    def _growth_on(self, lines, name):
        """Over many tasks, its mean is `growth`."""
        factor, share = 1, self.traits.uneven
        for line in lines:
            growth = self.edit(line).growth
            if growth > 1 and share < 1:
                is_hit = Random(f"{self.name} cost {line} {name}").random() < share
                growth = 1 + is_hit * (growth - 1) / share
            factor *= growth
        return factor

    def rollout(self, lines, name, seed):
        """Two harnesses share no luck, unless the world is at temperature 0."""
        traits = self.traits
        chance = Random(f"{self.name} {'' if traits.is_frozen else seed} {name} {sorted(lines)}")
        luck = chance.gauss()
        if traits.is_frozen:
            stirred = [self._luck(line, name)[3] for line in lines] + [luck] * bool(lines)
            luck = Random(f"{self.name} frozen {name}").gauss() + traits.stirring * sum(stirred)
            luck /= math.sqrt(1 + traits.stirring**2 * len(stirred))
        log_odds = self.log_odds(lines, name)
        score = float(NormalDist().cdf(-luck) < _logistic(log_odds))
        score = _grade(log_odds, luck) if traits.is_graded else score
        tokens = self.task(name).tokens * self._growth_on(lines, name)
        tokens *= chance.lognormvariate(0, 0.25)
        return {
            "score": score,
            "tokens": round(tokens),
            **self._account(lines, name, score, chance),
        }

    def _account(self, lines, name, score, chance):
        """The feedback and the trace."""
        trace = [f"Step {n}: {text}" for n, text in enumerate(ROUTINE)]
        if score >= 0.5:
            return {"feedback": "", "trace": trace}
        feedback, causes = "Wrong answer.", list(self.faults(lines, name))
        if not causes and chance.random() < 0.3:
            causes = [chance.choice(self._causes)]  # a red herring
        if causes and self.traits.cause_in != "nowhere":
            said = f"The tool {CAUSES[chance.choice(causes)]} in call {chance.randrange(99)}."
            if self.traits.cause_in == "trace":
                trace.insert(2, said)
            else:
                feedback += f" {said}"
        return {"feedback": feedback, "trace": trace}

    def propose(self, text, failures, seed):
        """The harness with an edit that aims at one of the failures.

        Where no text names the cause, the proposer guesses it half of the time.
        """
        chance = Random(f"{self.name} proposal {seed}")
        failure = chance.choice(failures or [{"id": "", "feedback": "", "trace": ""}])
        said = f"{failure['feedback']} {failure['trace']}"
        named = [n for n, cause in enumerate(CAUSES) if cause in said]
        if not named and chance.random() < 0.5:
            named = list(self.faults(edits_in(text), failure["id"]))
        aim = chance.choice(named or [-1])
        shown = failures if failures and self.traits.memorising == 1 else [failure]
        tasks = ",".join(_disguised(each["id"]) for each in shown)
        line = f"edit e{chance.getrandbits(40):x} w{aim} {tasks}"
        lines = text.splitlines()
        settings = [n for n, old in enumerate(lines) if old.startswith("setting")]
        if settings and chance.random() < self.traits.rewriting:
            at = chance.choice(settings)
            lines[at] = f"{lines[at].split()[0]} {line}"
        else:
            lines.append(line)
        return "".join(f"{each}\n" for each in lines)


def edits_in(text):
    return [line for line in text.splitlines() if "edit " in line]


def _logistic(log_odds):
    return 1 / (1 + math.exp(-log_odds))


def _grade(log_odds, luck):
    """A judge's mark out of ten."""
    return round(_logistic(log_odds / 1.5 + 0.8 * luck), 1)


@cache
def _disguised(name):
    """So that no critic can see which task an edit memorises."""
    return f"t{Random(name).getrandbits(40):x}"
