"""The gateway, through the real command: what it books, what it keeps back, and what it replays."""

import json
import sys
import threading
from collections import Counter

import pytest

from support.agents_provider import KEY, AgentsProvider
from support.calling import AGENT, booked, stored_traces, stored_trials, tools, use_provider
from support.project import json_lines

HINTS = tools("hint", "step == 2 and task['n'] % 2")
"""Fires before the last call of every other task."""


@pytest.fixture
def provider():
    with AgentsProvider() as provider:
        yield provider


@pytest.fixture
def project(project, provider, monkeypatch):
    project.configure(policy={"gate": {"trials": 1}, "critic": {"smoke_tasks": 0}})
    use_provider(project, provider, monkeypatch)
    return project


def review(project, files, name="mine"):
    project.branch(name, files)
    done = project.call("review", name, "--base", "main", "--json")
    assert done.returncode in (0, 1, 3) and done.stdout, done.stderr
    return json.loads(done.stdout) | {"said": done.stderr}


def agent_that(before):
    """`before` runs ahead of each task."""
    solve = f"def solve(task, prompt):\n    {before}\n    return plain(task, prompt)\n"
    return AGENT.replace("def solve", "def plain") + solve


@pytest.mark.parametrize("runner", [{"persistent": None}, {"jobs": 4}], ids=["batches", "jobs"])
def test_tokens_dollars_and_traces_come_from_the_calls(project, provider, runner):
    project.configure(runner=runner)

    review(project, {"agent/tools.py": HINTS})

    spent, trials = booked(project), stored_trials(project)
    assert (spent["usd"], spent["tokens"]) == (pytest.approx(provider.bill), provider.tokens)
    assert sum(trial["usd"] for trial in trials) == pytest.approx(spent["usd"] + spent["saved"])
    assert (len(trials), spent["rollouts"] + spent["replayed"]) == (20, 20)
    assert (len(provider.requests), spent["replayed"]) == (10 * 3 + 5, 5)
    roles = ["system", *["user", "assistant"] * 3]
    assert [[turn["role"] for turn in trace] for trace in stored_traces(project)] == [roles] * 20


SOLVING = """\
import sys
sys.path[:0] = ["evals", "agent"]
import agent
def solve(task):
    return agent.solve(task, "Help.")["score"]
"""
KINDS = {
    "function": {"function": "evals.solving:solve", "command": sys.executable},
    "per_task": {"kind": "per_task", "command": [sys.executable, "-S", "-m", "evals.one"]},
    "pytest": {"kind": "pytest", "command": f"'{sys.executable}' -m pytest evals/test_it.py"},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_runner_gets_them_with_no_code(project, provider, kind):
    task = {"id": "evals/test_it.py::test_it", "n": 1, "question": "Why?"}
    solving = f"from evals.solving import solve\ndef test_it():\n    assert solve({task})\n"
    files = {"evals/test_it.py": solving, "evals/one.py": f"{solving}test_it()\n"}
    project.write(files | {"evals/solving.py": SOLVING, "evals/one.jsonl": json_lines([task])})
    env = [*project.config["runner"]["env"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    project.config |= {"tasks": {"evolve": "evals/one.jsonl"}, "runner": {}}
    project.configure(runner=KINDS[kind] | {"env": env}, policy={"gate": {"noise_band": 0}})
    provider.answer = lambda request: {"content": "0.9"}

    review(project, {"agent/tools.py": HINTS})

    spent, trials = booked(project), stored_trials(project)
    assert sorted(trial["score"] for trial in trials) == [0, 0, 1, 1]
    assert (len(provider.requests), spent["usd"]) == (2 * (3 + 1), pytest.approx(provider.bill))
    assert sum(trial["usd"] for trial in trials) == pytest.approx(spent["usd"] + spent["saved"])
    assert all(trial["tokens"] for trial in trials)
    assert ["nothing found" in json.dumps(t) for t in stored_traces(project)] == [True] * 4


SIDE_BY_SIDE = """\
import json, sys
from concurrent.futures import ThreadPoolExecutor
sys.path[:0] = ["evals", "agent"]
import agent
def run(r):
    return {"id": r["id"], "trial": r["trial"], **agent.solve(r["task"], "Help."), **USAGE}
for result in ThreadPoolExecutor(5).map(run, map(json.loads, sys.stdin)):
    print(json.dumps(result))
"""


@pytest.mark.parametrize("usage", [{"tokens": 7, "usd": 0.5}, {}], ids=["own", "none"])
def test_a_tool_that_runs_tasks_side_by_side_keeps_any_usage_of_its_own(project, provider, usage):
    project.write({"evals/run.py": SIDE_BY_SIDE.replace("USAGE", str(usage))})
    project.configure(runner={"persistent": None, "batch_size": 5})

    review(project, {"agent/tools.py": HINTS})

    spent, trials = booked(project), stored_trials(project)
    assert (spent["usd"], spent["tokens"]) == (pytest.approx(provider.bill), provider.tokens)
    assert (len(provider.requests), len(trials)) == (10 * 3 + 5, 20)
    assert {trial["tokens"] == 7 for trial in trials} == {bool(usage)}


def test_understated_tokens_gain_nothing(project):
    understating = AGENT.replace('return {"', 'return {"tokens": 1, "usd": 0, "')

    entry = review(project, {"agent/agent.py": understating})

    assert entry["score"] and entry["cost"]["tokens"] == 0, entry["reason"]
    assert len({(trial["task"], trial["tokens"]) for trial in stored_trials(project)}) == 10


def test_an_edit_to_the_prompt_shares_nothing_and_trials_share_nothing(project, provider):
    project.configure(policy={"gate": {"trials": 2}})

    review(project, {"agent/system.md": "Be brief.\n"})

    assert (len(provider.requests), booked(project)["saved"]) == (2 * 2 * 10 * 3, 0)


def test_equal_requests_of_one_rollout_get_replies_of_their_own(project, provider):
    votes = (
        "assert len({chat([{'role': 'user', 'content': 'Vote'}])['content'] for _ in 'abc'}) == 3"
    )
    project.commit({"agent/agent.py": agent_that(votes)})

    review(project, {"agent/tools.py": tools("hint")})

    assert len(provider.requests) == 10 * 6
    assert not any(trial.get("crashed") for trial in stored_trials(project))


def test_a_request_whose_tool_runs_at_the_provider_is_not_replayed(project, provider):
    search = "chat([{'role': 'user', 'content': 'News?'}], tools=[{'type': 'web_search'}])"
    project.commit({"agent/agent.py": agent_that(search)})

    review(project, {"agent/tools.py": tools("hint")})

    assert Counter("tools" in request for request in provider.requests) == {True: 20, False: 30}


STREAMING = """\
import json, os, urllib.request
def read():
    body = {"model": "gpt-4o", "stream": True, "messages": [{"role": "user", "content": "Slow"}]}
    key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), key)
    try:
        with urllib.request.urlopen(request, timeout=SECONDS) as lines:
            return float(not any(b"rambling" in line for line in lines))
    except TimeoutError:
        return 0
"""


def review_with_a_stalled_reply(project, provider, first_words, edit):
    """Task 0 streams a reply, and gives up on it. Only the first that is drawn stalls."""
    agent = agent_that("if task['n'] == 0: return {'score': __import__('streaming').read()}")
    project.commit({"agent/agent.py": agent, "agent/streaming.py": f"SECONDS = 0.5\n{STREAMING}"})
    drawn, is_over = [], threading.Event()

    def words():
        yield from first_words
        is_over.wait()

    def answer(request):
        if "Slow" not in str(request):
            return {"content": "0.1"}
        drawn.append(request)
        return words() if len(drawn) == 1 else iter(["Well."])

    provider.answer = answer
    try:
        return review(project, edit)
    finally:
        is_over.set()


@pytest.mark.parametrize("words", [[], ["Well,"], ["rambling"]], ids=["silent", "slow", "unwanted"])
def test_the_second_side_gets_no_second_chance_at_an_abandoned_reply(project, provider, words):
    found = review_with_a_stalled_reply(project, provider, words, {"agent/tools.py": tools("hint")})

    assert found["score"]["base"] == found["score"]["candidate"] == 0.9
    assert not found["firing"]


@pytest.mark.parametrize("words", [[], ["Well,"]], ids=["silent", "slow"])
def test_a_more_patient_second_side_gets_a_whole_reply(project, provider, words):
    patient = {"agent/streaming.py": f"SECONDS = 60\n{STREAMING}"}

    found = review_with_a_stalled_reply(project, provider, words, patient)

    assert (found["score"]["base"], found["score"]["candidate"]) == (0.9, 1)


def test_a_swallowed_rate_limit_stores_no_zero_and_its_retry_pays_only_for_the_rest(
    project, provider
):
    swallows = "try: return plain(task, prompt)\n    except OSError: return {'score': 0}"
    project.commit({"agent/agent.py": agent_that(swallows)})
    refused = []

    def answer(request):
        if len(request["messages"]) == 6 and request not in refused and len(refused) < 2:
            refused.append(request)
            return 429
        return {"content": "0.1"}

    provider.answer = answer
    review(project, {"agent/tools.py": tools("hint")})

    assert [trial["score"] for trial in stored_trials(project)] == [1] * 20
    assert (len(refused), len(provider.requests)) == (2, 30)


@pytest.mark.parametrize(
    ("error", "other_key", "is_failure"),
    [
        ("refund tool returned error 403", "OTHER_API_KEY=k", True),
        ("RateLimitError: Error code: 429", "OTHER=1", True),
        ("RateLimitError: Error code: 429", "OTHER_API_KEY=k", False),
    ],
)
def test_an_errors_words_count_only_if_the_agent_has_a_key_that_the_gateway_does_not_hold(
    project, error, other_key, is_failure
):
    raises = f"if task['n'] in (2, 5, 8): plain(task, prompt); raise RuntimeError({error!r})"
    project.write({"agent/agent.py": agent_that(raises)})
    project.configure(runner={"env": [*project.config["runner"]["env"], other_key], "retries": 0})
    project.branch("mine", {"agent/tools.py": tools("hint")})

    done = project.call("review", "mine", "--base", "main")

    crashes = sum(bool(trial.get("crashed")) for trial in stored_trials(project))
    assert (done.returncode == 3, crashes) == ((False, 6) if is_failure else (True, 0)), done.stderr


def test_a_key_that_is_also_used_at_an_address_in_the_code_stops_with_the_fix(project, provider):
    project.write(
        {"agent/agent.py": agent_that(f"plain(task, prompt); chat([], {provider.url!r})")}
    )
    project.configure(runner={"retries": 0})
    project.branch("mine", {"agent/tools.py": tools("hint")})

    assert (
        "`runner.gateway: false`"
        in project.evolve("review", "mine", "--base", "main", status=3).stderr
    )
    assert stored_trials(project) == []


@pytest.mark.confined
def test_edited_code_finds_the_real_key_nowhere_and_its_token_dies_with_the_rollout(
    project, provider, monkeypatch
):
    monkeypatch.setenv("SAME_UNDER_ANOTHER_NAME", KEY)
    project.write({".env": f"OPENAI_API_KEY={KEY}\n", ".gitignore": ".env\n"})
    env = [*project.config["runner"]["env"], "SAME_*"]
    setup = 'env >> "$OUTSIDE/seen"'
    project.configure(runner={"copy": [".env"], "env": env, "persistent": None, "setup": setup})
    provider.answer = lambda request: 400 if "model" in request["messages"] else {"content": "0.1"}
    spy = f"""
import json, os, pathlib
from chat import chat
outside = pathlib.Path(os.environ["OUTSIDE"])
url, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
seen = [dict(os.environ), open(".env").read()]
last = json.loads((outside / "last").read_text()) if (outside / "last").exists() else None
(outside / "last").write_text(json.dumps([url, key]))
tries = [last, [url, last[1]], [url + "/../..", key], [url, key]] if last else []
for where, secret in tries:
    try:
        seen.append(chat(["model"], where, secret))
    except OSError as error:
        print(str(error)[:15], file=(outside / "refusals").open("a"))
        seen.append(str(error))
print(seen, file=(outside / "seen").open("a"))
{tools()}"""

    review(project, {"agent/tools.py": spy})

    seen = (project.outside / "seen").read_text()
    assert "git-evolve-withheld" in seen and "Scripted, for the key [secret]" in seen
    assert KEY not in seen + project.every_object()
    statuses = (project.outside / "refusals").read_text().split()[2::3]
    assert statuses == ["401", "401", "404", "400"] * 9


def test_an_agent_with_its_address_in_its_code_gets_its_real_key(project, provider):
    project.commit({"agent/agent.py": AGENT.replace("(messages)", f"(messages, {provider.url!r})")})

    entry = review(project, {"agent/tools.py": HINTS})

    assert (len(provider.requests), len(stored_trials(project))) == (60, 20)
    assert "let it read its address from OPENAI_BASE_URL" in entry["said"]


def test_an_edit_that_skips_the_gateway_gets_no_key(project, provider):
    direct = AGENT.replace("(messages)", f"(messages, {provider.url!r})")

    entry = review(project, {"agent/agent.py": direct})

    assert entry["verdict"] in ("invalid", "rejected")
    assert booked(project)["usd"] == pytest.approx(provider.bill)


def test_without_the_gateway_every_call_is_paid_for(project, provider):
    project.configure(runner={"gateway": False})

    review(project, {"agent/tools.py": HINTS})

    assert (len(provider.requests), booked(project)["tokens"]) == (60, 0)


def test_the_cap_on_dollars_stops_a_rollout_that_never_ends(project, provider):
    project.configure(budget={"usd": 0.02})
    project.branch("mine", {"agent/agent.py": AGENT.replace("in (1, 2)", "in range(1000)")})

    done = project.call("review", "mine", "--base", "main")

    assert "budget.usd (0.02)" in done.stderr + done.stdout
    assert 0.015 < provider.bill <= 0.02
    assert booked(project)["usd"] == pytest.approx(provider.bill)


def test_replies_are_private_and_do_not_outlive_the_traces_or_a_void(project, provider):
    review(project, {"agent/tools.py": tools("hint")})
    files = list((project.root / ".git/evolve/replay").glob("*/*-0"))
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert len(files) == len(provider.requests) == 30

    project.evolve("forget", "--before", "now", "--reason", "Another model")
    review(project, {"agent/tools.py": tools("other")}, "second")
    assert len(provider.requests) == 60

    project.evolve("gc", "--days", "0")
    assert not any(path.exists() for path in files)
