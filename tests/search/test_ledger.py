"""Whatever the prices, crashes and slots, the real scheduler keeps to the ledger's caps.

The runner here is a stand-in for a process, so that hundreds of seeded runs are quick.
"""

import asyncio
import json
import os
from random import Random

import pytest

from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Runner
from git_evolve.config.schema import Budget
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.backends.children import Child
from git_evolve.evals.file_check import HarnessFileCheck
from git_evolve.evals.pool.jobs import JobGroup, Service
from git_evolve.evals.pool.pool import Pool
from git_evolve.evals.rollouts import Rollouts
from git_evolve.evals.runners.exchange import JsonLines
from git_evolve.events import Spent
from git_evolve.progress import Silent
from git_evolve.records import Spend, Task
from git_evolve.store.journal.results import Results


class Provider:
    """Bills each request when it is handed out, as if the runner started them all at once."""

    role, reads = "runner", None

    def __init__(self, chance):
        self.chance, self.crashes = chance, chance.choice([0, 0.02, 0.3])
        self.prices = chance.choice([[0.25], [0.02, 2], [0.01] * 20 + [3], [0.1, 0.2, 0.4]])
        self.billed, self.in_flight, self.last_in_flight = [], [], 0

    def start(self, stdin, keep_open, env=None):
        return Process(self, stdin, keep_open)

    def bill(self):
        self.billed.append(price := self.chance.choice(self.prices))
        self.in_flight.append(price)
        self.last_in_flight = sum(self.in_flight)
        return price


class Process(Child):
    status = None

    def __init__(self, provider, stdin, keep_open):
        reading, writing = os.pipe()
        os.close(writing)  # so that the event loop always finds it readable
        super().__init__("runner", reading)
        self.provider, self.open, self.is_fed = provider, [], keep_open
        self.send(stdin)

    def send(self, more):
        self.is_fed &= more is not None
        for request in map(json.loads, (more or b"").splitlines()):
            self.open.append(request | {"score": 1, "usd": self.provider.bill()})

    def _read(self):
        chance = self.provider.chance
        if not self.open:
            self.status = None if self.is_fed else 0
        elif chance.random() < 0.5:
            if chance.random() < self.provider.crashes:
                self.status = 1
                return b""
            answer = self.open.pop(chance.randrange(len(self.open)))
            self.provider.in_flight.remove(answer["usd"])
            return f"{json.dumps(answer)}\n".encode()
        return b""

    def stop(self):
        os.close(self.fileno())
        return b""

    def require_started(self):
        pass

    require_intact = require_started


async def run_waves(chance, provider, ledger, runner):
    changed, groups = asyncio.Event(), []
    pool = Pool(runner, ledger, lambda text: None, changed.set)
    tool = JsonLines("x", chance.random() < 0.3)
    for wave in range(6):
        jobs = []
        for harness in range(chance.choice([1, 2, 3])):
            files, charge = HarnessFileCheck(None, runner, Silent().warn), Spent("agent", Spend())
            shared = (pool, pool, ledger, Silent(), 0, [], Results(None, None), lambda *trial: None)
            own = Rollouts(f"{wave}{harness}", charge, None, *shared, files, {}, False)
            groups.append(
                JobGroup(Service(provider, tool, "score", own.take, own.finish, own.admit))
            )
            for n in range(chance.choice([2, 10, 40])):
                jobs.append(own.plan(groups[-1], (Task(str(n), "evolve", {}), 0)))
                pool.submit(jobs[-1])
        while not all(job.is_done for job in jobs):
            await changed.wait()
            changed.clear()
            assert pool.crash is None
        pool.abort(None, None)
    return groups


def play(seed, budget, crashes=None):
    chance = Random(seed)
    provider, ledger = Provider(chance), Ledger(budget)
    provider.crashes = provider.crashes if crashes is None else crashes
    runner = Runner(command="x", jobs=chance.choice([1, 3, 16, 64]), backoff_seconds=0.0)
    groups = asyncio.run(run_waves(chance, provider, ledger, runner))
    assert (ledger.planned, ledger.reserved) == (0, 0)
    assert all(isinstance(group.fault, BudgetSpentError | None) for group in groups)
    return provider, ledger, any(group.fault for group in groups)


@pytest.mark.slow
def test_the_cap_on_rollouts_is_never_passed_and_all_that_started_is_booked():
    stopped = 0
    for seed in range(150):
        provider, ledger, was_stopped = play(seed, Budget(rollouts=(cap := seed + 10)))
        stopped += was_stopped

        assert len(provider.billed) == ledger.spent.rollouts <= cap, seed
    assert stopped > 100


@pytest.mark.slow
@pytest.mark.parametrize("crashes", [0, None])
def test_the_cap_on_dollars_is_passed_by_no_more_than_what_was_in_flight(crashes):
    """What a crashed process was billed is never reported, so it stays in flight for good."""
    stopped = 0
    for seed in range(150):
        provider, ledger, was_stopped = play(seed, Budget(usd=(cap := 2.0 + seed % 30)), crashes)
        stopped += was_stopped

        assert sum(provider.billed) - provider.last_in_flight <= cap + 1e-9, seed
        if len(provider.prices) == 1 and crashes == 0:
            assert ledger.spent.usd == sum(provider.billed) <= cap, seed
    assert stopped > 75
