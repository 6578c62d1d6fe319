"""Full slots, fair pairs and caps that hold, through the real command."""

import json
import signal
import time
from collections import Counter, defaultdict

import psutil
import pytest

from support.project import behave, json_lines, make_tasks, wait_until

GATHERING = """
import asyncio, json, os, sys
async def one(request):
    with open(os.environ["OUTSIDE"] + "/started", "a") as log:
        print(request["id"], file=log)
    await asyncio.sleep(0)
    assert request["task"]["n"] != 7
    return {"id": request["id"], "trial": request["trial"], "score": request["task"]["n"] % 2}
async def main():
    for result in await asyncio.gather(*map(one, map(json.loads, sys.stdin))):
        print(json.dumps(result))
asyncio.run(main())
"""
LIMITED = """
import json, os, sys, time
outside = os.environ["OUTSIDE"]
for request in map(json.loads, sys.stdin):
    reply = {"id": request["id"], "trial": request["trial"], "score": request["task"]["n"] % 2}
    with open(outside + "/times", "a+") as log:
        print(now := time.time(), file=log, flush=True)
        log.seek(0)
        is_limited = now - float(log.readline()) < 1
    time.sleep(0 if is_limited else 0.1)
    print(json.dumps(reply | {"error": "429 Too Many Requests"} if is_limited else reply))
"""


def review(project, *flags, status=0, **behaviour):
    if not project.git("branch", "--list", "mine"):
        project.branch("mine", {"agent/z.json": json.dumps({"mine": True} | behaviour)})
    return project.call("review", "mine", "--base", "main", "--json", *flags)


def verdict_of(done):
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def pairs(calls):
    """The places in which each pair's two trials started, the base's first."""
    places = defaultdict(dict)
    for place, call in enumerate(calls):
        places[call["id"], call["trial"]]["mine" in call["agent"]] = place
    return [(both[False], both[True]) for both in places.values() if len(both) == 2]


@pytest.mark.slow
def test_the_trials_of_a_pair_run_close_together_in_random_order(project):
    project.use_default_policy(solves=10, noise=0.2)
    project.configure(budget={"rollouts": 64})

    review(project)

    found = pairs(project.calls)
    assert len(found) == 32
    assert max(abs(base - mine) for base, mine in found) < 12
    assert 8 <= sum(base < mine for base, mine in found) <= 24


@pytest.mark.slow
@pytest.mark.parametrize("runner", [{"jobs": 6}, {"jobs": 6, "persistent": True}])
def test_a_verdict_is_the_same_with_many_slots_and_all_that_ran_is_counted(project, runner):
    project.use_default_policy(solves=10, noise=0.1, seconds=0.02)
    alone = project.clone("alone")
    expected = verdict_of(review(alone, solves=24))
    before = len(project.calls)
    project.configure(runner=runner)

    entry = verdict_of(review(project, solves=24))

    calls = project.calls[before:]
    assert (entry["verdict"], entry["score"]) == ("accepted", expected["score"])
    assert before <= len(calls) == entry["cost"]["rollouts"] <= before + 32
    assert not any(psutil.pid_exists(call["pid"]) for call in calls)


@pytest.mark.slow
def test_later_pairs_run_while_a_slow_one_is_waited_for(project):
    project.use_default_policy(solves=10, noise=0.2)
    project.configure(runner={"jobs": 4, "persistent": True}, budget={"rollouts": 120})
    project.commit(
        {
            "evals/run.py": (project.root / "evals/run.py")
            .read_text()
            .replace("calls >= agent.get(key", "calls == agent.get(key")
        }
    )
    project.branch("mine", {"agent/z.json": '{"mine": true}'})
    project.world(stall_at_call=6)

    process = project.start("review", "mine", "--base", "main")
    try:
        wait_until(lambda: len(project.calls) > 48)
    finally:
        (project.outside / "released").touch()

    assert "inconclusive" in process.communicate()[0]


def test_a_persistent_runner_is_started_once_for_each_harness_and_again_after_a_crash(project):
    project.configure(runner={"persistent": True})

    [entry] = project.run(behave(solves=9, crashes=[7]))

    assert (entry["verdict"], entry["score"]["candidate"]) == ("accepted", 0.8)
    assert len({call["pid"] for call in project.calls}) == 1 + 3
    assert project.json("status")["spent"]["rollouts"] == len(project.calls) == 40


def test_a_persistent_runner_may_exit_when_it_likes(project):
    script = (project.root / "evals/run.py").read_text() + "    break\n"
    project.commit({"evals/run.py": script})
    project.configure(runner={"persistent": True}, policy={"gate": {"trials": 1, "noise_band": 0}})

    status = project.json("run")

    assert status["score"]["start"] == 0.4
    assert status["spent"]["rollouts"] == len(project.calls) == 10


@pytest.mark.parametrize(("runner", "processes"), [({}, 1), ({"batch_size": 5}, 4)])
def test_a_function_is_kept_running_unless_batches_are_asked_for(project, runner, processes):
    code = "import os, sys\ndef solve(n):\n    assert not sys.stdin.read()\n"
    code += "    print(os.getpid(), file=open(os.environ['OUTSIDE'] + '/pids', 'a'))\n"
    code += "    return n % 2\n"
    project.write({"evals/solver.py": code})
    project.configure(runner={"function": "evals.solver:solve", "command": None, **runner})

    assert project.json("run")["score"]["start"] == 0.5
    assert len(set((project.outside / "pids").read_text().split())) == processes


def test_a_candidates_trials_run_while_the_next_is_drafted(project):
    project.configure(runner={"jobs": 2}, policy={"candidates": 2})
    wait = (
        "timeout 20 sh -c 'until [ $(wc -l < \"$OUTSIDE/calls.jsonl\") = 40 ]; do sleep 0.05; done'"
    )

    entries = project.run(behave(solves=6), behave(solves=9) | {"shell": f"{wait} || rm agent/*"})

    assert [entry["verdict"] for entry in entries] == ["lost", "accepted"]


def test_cheap_tasks_that_are_listed_first_do_not_release_the_dear_ones(project):
    tasks = [task | {"usd": 0.02 if task["n"] < 150 else 2} for task in make_tasks("task", 300)]
    project.write({"evals/evolve.jsonl": json_lines(tasks)})
    project.configure(budget={"usd": 100}, policy={"gate": {"trials": 1, "noise_band": 0}})

    done = project.call("run")

    assert "budget.usd" in done.stdout + done.stderr
    assert sum(call["task"]["usd"] for call in project.calls) <= 100


@pytest.mark.slow
def test_whatever_a_crashed_runner_may_have_started_is_booked(project):
    project.write(
        {"evals/run.py": GATHERING, "evals/evolve.jsonl": json_lines(make_tasks("task", 40))}
    )
    project.configure(budget={"rollouts": 200})
    project.will_propose(*[behave(solves=n) for n in range(5)])

    status = project.json("run", "--rounds", "5")

    started = (project.outside / "started").read_text().split()
    assert len(started) == status["spent"]["rollouts"] <= 200
    assert status["score"]["start"] == 19 / 40


@pytest.mark.slow
def test_a_pair_that_an_outage_has_split_is_no_evidence(project):
    project.use_default_policy(solves=30)
    project.configure(budget={"rollouts": 60})
    project.world(degraded_until_call=11, errors_from_call=12)
    assert review(project).returncode == 3
    before = len(project.calls)
    halves = Counter((call["id"], call["trial"]) for call in project.calls[:11])
    project.world()

    entry = verdict_of(review(project))

    assert (entry["verdict"], entry["score"]["base"]) == (
        "inconclusive",
        entry["score"]["candidate"],
    )
    assert 1 in halves.values()
    assert not halves.keys() & {(call["id"], call["trial"]) for call in project.calls[before:]}


@pytest.mark.slow
def test_a_rollout_that_a_rule_has_graded_is_never_paid_for_again(project):
    project.configure(grader={"exact": "answer"})
    project.write(
        {"agent/z.json": '{"ungraded": true, "solves": 0, "output": "ask jo@example.com"}'}
    )
    project.commit({})
    process = project.stalled_run(12)

    process.terminate()
    process.communicate()
    project.world()
    project.evolve("run")

    assert len(project.calls) == 21


def test_a_hang_up_ends_the_runners(project, request):
    # Under `nohup`, the command would inherit that hang-ups are ignored.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, inherited))
    project.branch("mine", {"agent/z.json": "{}"})
    project.world(stall_at_call=3)
    process = project.start("review", "mine", "--base", "main")
    wait_until((project.outside / "stalled").exists)

    process.send_signal(signal.SIGHUP)
    process.communicate()

    assert process.returncode == 130
    assert not any(psutil.pid_exists(call["pid"]) for call in project.calls)


@pytest.mark.slow
def test_two_reviews_at_once_pay_for_the_bases_trials_once(project):
    for name in "ab":
        project.branch(name, {"agent/z.json": json.dumps({"mine": name, "solves": 9})})
    project.world(stall_at_call=1)
    reviews = [project.start("review", name, "--base", "main", "--json") for name in "ab"]
    wait_until(lambda: len(project.calls) == 2)
    (project.outside / "released").touch()

    printed = [process.communicate() for process in reviews]

    assert [process.returncode for process in reviews] == [0, 0], printed
    entries = [json.loads(output) for output, _ in printed]

    assert [entry["score"]["base"] for entry in entries] == [0.4, 0.4]
    assert sum(entry["cost"]["rollouts"] for entry in entries) == len(project.calls) == 60


@pytest.mark.parametrize("slow", ["setup", "proposer"])
def test_the_clock_bounds_what_is_no_rollout(project, slow):
    project.configure(runner={"setup": "sleep 25" if slow == "setup" else None})
    project.will_propose(behave(solves=9) | {"shell": 'sleep 25; touch "$OUTSIDE/waited"'})
    start = time.monotonic()

    assert "minutes" in project.json("run", "--minutes", "0.03")["stopped"]
    assert time.monotonic() - start < 25


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_with_fewer_rollouts_at_once(project):
    project.write(
        {"evals/run.py": LIMITED, "evals/evolve.jsonl": json_lines(make_tasks("task", 30))}
    )
    project.configure(runner={"jobs": 8, "persistent": True, "backoff_seconds": 0.02})

    done = project.evolve("run", "--json")

    times = [float(line) for line in (project.outside / "times").read_text().split()]
    answered = [at for at in times if at - times[0] >= 1]
    at_once = [sum(at - 0.09 < other <= at for other in answered) for at in answered]
    assert json.loads(done.stdout)["score"]["start"] == 0.5
    assert "limiting the rate" in done.stderr
    assert len(answered) == 60 and len(times) < 60 + 40
    assert max(at_once[:4]) <= 2 < max(at_once)


def test_signing_that_fails_is_found_before_any_rollout(project):
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", "false")

    assert "git cannot sign here" in project.evolve("run", status=2).stderr
    assert project.calls == []


def test_a_review_that_could_say_nothing_is_refused_before_any_rollout(project):
    project.use_default_policy()
    project.configure(budget={"rollouts": 10})

    done = review(project)

    assert (done.returncode, project.calls) == (2, [])
    assert "too small to review: a comparison needs 16 rollouts" in done.stderr


@pytest.mark.slow
def test_a_suite_that_passes_already_ends_the_run_unless_more_is_asked_for(project):
    project.use_default_policy(solves=30)
    project.will_propose(behave(solves=30, tokens=50))

    for _ in range(2):
        assert "every task that is scored passes already" in project.json("run")["stopped"]

    assert (len(project.calls), project.briefs) == (34, [])
    assert "no edit can raise the score" in project.evolve("run", "--rounds", "1").stderr
    assert len(project.briefs) == 1
