"""An outage is never stored as a score, and an agent's own failure always is."""

import json
import random
import sys
import traceback

import pytest

from git_evolve.evals.outages import signs
from git_evolve.evals.outages.zeros import ScoreHistory
from git_evolve.records import Trial
from support.project import BARE_PYTEST, behave, json_lines, wait_until
from support.refusals import IN_STREAM, REFUSALS, RefusingServer
from support.samples import stored_trials

RUNNERS = {
    "function": {"function": "evals.function:run", "command": sys.executable},
    "pytest": {"kind": "pytest", "command": f"{BARE_PYTEST} evals/test_it.py"},
    "command": {"command": [sys.executable, "-m", "evals.command"]},
    "catching": {"command": [sys.executable, "-m", "evals.catching"]},
    "per_task": {"kind": "per_task", "command": [sys.executable, "-m", "evals.one"]},
}
FILES = {
    "evals/function.py": "from agent.main import act\ndef run(task):\n    return act(task)\n",
    "evals/one.py": "import json\nfrom agent.main import act\nact(json.loads(input()))\n",
    "evals/test_it.py": """
import json, pytest
from agent.main import act
@pytest.mark.parametrize("task", map(json.loads, open("evals/all.jsonl")), ids=lambda t: t["name"])
def test_it(task):
    assert act(task)
""",
    "evals/command.py": """
import json, sys
from agent.main import act
for r in map(json.loads, sys.stdin):
    print(json.dumps({"id": r["id"], "trial": r["trial"], "score": act(r["task"])}), flush=True)
""",
    "evals/catching.py": """
import json, sys
from agent.main import act
for r in map(json.loads, sys.stdin):
    try:
        result = {"score": act(r["task"])}
    except Exception as error:
        result = {"score": 0, "feedback": f"{type(error).__name__}: {error}"}
    print(json.dumps({"id": r["id"], "trial": r["trial"], **result}), flush=True)
""",
}
RAISING = """
import os, types
class ClientError(Exception): pass
class BadRequestError(Exception): pass
class ReadTimeout(Exception): pass
class RemoteProtocolError(Exception): pass
class APIStatusError(Exception): pass
class AgentError(Exception): pass
class HTTPError(Exception): pass
def fail(error):
    raise error
def handled(inner, outer):
    try:
        raise inner
    except Exception:
        raise outer
def hidden(inner):
    try:
        raise inner
    except Exception:
        raise AgentError("the step failed") from None
def having(kind=AgentError, **parts):
    error = kind("the call failed")
    vars(error).update(parts)
    return error
def act(task):
    if not os.path.exists(os.environ["OUTSIDE"] + "/mended"):
        eval(task["does"])
    return 1
"""
QUOTA = "ClientError('429 RESOURCE_EXHAUSTED. Try later.')"
PRINTED = [
    f"fail({QUOTA})",
    "fail(ClientError('503 UNAVAILABLE'))",
    "fail(ClientError('403 PERMISSION_DENIED'))",
    "fail(BadRequestError('Error code: 400 - Your credit balance is too low'))",
    "fail(APIStatusError(str({'type': 'error', 'error': {'type': 'api_error'}})))",
    f"handled({QUOTA}, AgentError('x' * 5000))",
    f"fail(ExceptionGroup('unhandled errors in a TaskGroup', [ValueError(), {QUOTA}]))",
    "os.environ['OPENAI_API_KEY']",
]
NETWORK = ["fail(ReadTimeout())", "fail(RemoteProtocolError('peer closed connection'))"]
INSIDE = [
    f"hidden({QUOTA})",
    f"handled({QUOTA}, AssertionError('the agent gave no answer'))",
    "fail(having(APIStatusError, status_code=403))",
    "fail(having(HTTPError, code=503, url='https://llm.example/v1/chat/completions'))",
    f"fail(having(last_attempt=types.SimpleNamespace(_exception={QUOTA})))",
]
OWN = [
    "{}[429]",
    "RateLimitError",
    "task.rate_limit_error",
    "fail(ValueError('503 apples do not fit'))",
    "fail(AssertionError('HTTP 429 is not the answer'))",
    "fail(having(APIStatusError, status_code=400))",
    "fail(having(HTTPError, code=503, url='https://shop.example/refunds'))",
    "fail(RuntimeError('refund tool returned error 403'))",
    "print('RateLimitError: 429, retrying', file=os.sys.stderr) or 1 / 0",
]
WITH_SDKS = """
import atexit, gc, os
gc.disable()  # an SDK then takes a third less to import
atexit.register(gc.freeze)
def act(task):
    if not task["does"]:
        return 1
    provider = task["does"].partition("/")[0]
    url, asked = os.environ["PROVIDER"] + "/" + task["does"], [{"role": "user", "content": "Hi"}]
    if provider == "anthropic":
        import anthropic
        client = anthropic.Anthropic(api_key="dummy", base_url=url, max_retries=0)
        client.messages.create(model="claude-sonnet-5-5", max_tokens=9, messages=asked)
    elif provider == "stream":
        import openai
        client = openai.OpenAI(api_key="dummy", base_url=url, max_retries=0)
        list(client.chat.completions.create(model="gpt-5.5", messages=asked, stream=True))
    elif provider == "openai":
        import openai
        client = openai.OpenAI(api_key="dummy", base_url=url, max_retries=0)
        client.chat.completions.create(model="gpt-5.5", messages=asked)
    else:
        from google import genai
        options = {"base_url": url, "retry_options": {"attempts": 1}}
        client = genai.Client(api_key="dummy", http_options=options)
        client.models.generate_content(model="gemini-2.5-pro", contents="Hi")
"""


def lay_out(project, runner, agent, doings, *env):
    """A task for each of `doings`. Each comes after one that passes, so none is given up on."""
    tasks = [
        {"name": f"{name}{n}", "does": does}
        for n, doing in enumerate(doings)
        for name, does in (("fine", "" if agent is WITH_SDKS else "1"), ("case", doing))
    ]
    name = "evals/test_it.py::test_it[{}]" if runner == "pytest" else "{}"
    tasks = [task | {"id": name.format(task["name"])} for task in tasks]
    project.write(FILES | {"agent/main.py": agent, "evals/all.jsonl": json_lines(tasks)})
    project.config |= {"tasks": {"evolve": "evals/all.jsonl"}, "runner": {}}
    project.configure(
        runner=RUNNERS[runner]
        | {"env": [f"OUTSIDE={project.outside}", *env], "retries": 1, "backoff_seconds": 0},
        policy={"gate": {"trials": 1, "noise_band": 0}},
    )


def zeros(project):
    return [trial for trial in stored_trials(project) if trial["score"] == 0]


@pytest.mark.parametrize(
    ("runner", "outages"),
    [
        ("function", PRINTED + NETWORK + INSIDE),
        ("pytest", PRINTED + NETWORK + INSIDE),
        ("command", PRINTED[5:7]),
        ("per_task", PRINTED[5:7]),
    ],
)
def test_outages_stop_the_run_and_only_own_failures_score_0(project, runner, outages):
    own = OWN if len(outages) > 2 else OWN[-2:]
    lay_out(project, runner, RAISING, own + outages)
    project.configure(runner={"retries": int(runner != "pytest")})

    assert "Nothing was scored 0 for this" in project.evolve("run", status=3).stderr
    assert len(zeros(project)) == len(own)

    (project.outside / "mended").touch()
    tasks = 2 * len(own + outages)
    assert project.json("run")["score"]["start"] == pytest.approx(1 - len(own) / tasks)


@pytest.mark.parametrize("doing", PRINTED + NETWORK + OWN)
def test_a_printed_traceback_tells_an_outage_from_a_failure(doing):
    exec(RAISING, names := {"task": {}})
    with pytest.raises(Exception) as raised:
        eval(doing.replace("OPENAI", "UNSET"), names)

    assert bool(signs.in_log("".join(traceback.format_exception(raised.value)))) != (doing in OWN)


@pytest.mark.parametrize(
    ("error", "is_outage"),
    [
        ("RuntimeError: refund tool returned error 403", False),
        ("RuntimeError: search returned status 429: rate limit exceeded", False),
        ("ToolError: 503 Service Unavailable", False),
        ("RefundAPIError: 401 Unauthorized", False),
        ("ValueError: insufficient funds", False),
        ("urllib.error.HTTPError: HTTP Error 403: Forbidden", False),
        ("requests.exceptions.HTTPError: 429 Client Error: x for url: http://a/refunds", False),
        (
            "ConnectionError: HTTPConnectionPool(host='db'): Max retries exceeded with url: /q",
            False,
        ),
        ("requests.exceptions.HTTPError: 429 Client Error: x for url: http://a/v1/messages", True),
        ("httpx.HTTPStatusError: Server error '503 x' for url 'http://a/chat/completions'", True),
        ("urllib.error.HTTPError: HTTP Error 429: Too Many Requests", True),
        ("ConnectionRefusedError: [Errno 111] Connection refused", True),
        ("ClientError: An error occurred (ExpiredToken) when calling the Converse operation", True),
        (
            "ClientError: An error occurred (AccessDenied) when calling the GetObject operation",
            False,
        ),
        ("litellm.exceptions.ServiceUnavailableError: try later", True),
        ("pydantic_ai.exceptions.ModelHTTPError: status_code: 402, model_name: a", True),
        ("ollama._types.ResponseError: server busy (status code: 503)", True),
    ],
)
def test_an_error_of_the_agents_own_tool_is_a_failure(error, is_outage):
    assert bool(signs.in_exception(error)) == bool(signs.in_log(error)) == is_outage


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "provider"),
    [
        *((runner, provider) for runner in ("function", "catching") for provider in REFUSALS),
        ("command", "anthropic"),
    ],
)
def test_an_sdk_that_is_refused_stores_no_zero(project, runner, provider):
    with RefusingServer() as server:
        refusals = [f"{provider}/{refusal}" for refusal in REFUSALS[provider]]
        lay_out(project, runner, WITH_SDKS, refusals, f"PROVIDER={server.url}", "no_proxy")
        # A command that crashes takes the rest of its batch with it.
        project.configure(runner={"retries": 0, "batch_size": 2 if runner == "command" else None})

        assert "4 of 10 trials have no result" in project.evolve("run", status=3).stderr

    assert server.refused == {(provider, refusal) for refusal in REFUSALS[provider]}
    [own] = zeros(project)
    assert REFUSALS[provider]["own"][1]["error"]["message"] in own["feedback"]


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["function", "command", "catching"])
def test_an_error_in_openais_stream_stores_no_zero(project, runner):
    # A runner that catches the error prints neither its module nor its type.
    errors = [name for name in IN_STREAM if (runner, name) != ("catching", "terse")]
    with RefusingServer() as server:
        doings = [f"stream/{name}" for name in errors]
        lay_out(project, runner, WITH_SDKS, doings, f"PROVIDER={server.url}", "no_proxy")
        project.configure(runner={"retries": 0, "batch_size": 2 if runner == "command" else None})

        project.evolve("run", status=3)

    [own] = zeros(project)
    assert "The input is too long." in own["feedback"]


def caught(**result):
    """What a runner prints for every task when it has caught an error."""
    ids = [f"task-{n}" for n in range(10)] + [f"dev-{n}" for n in range(4)]
    lines = {name: json.dumps({"id": name, "trial": 0.5, "score": 0, **result}) for name in ids}
    return {name: line.replace("0.5", "TRIAL") for name, line in lines.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "result",
    [
        {"tokens": 0, "feedback": "the call failed with status 503"},
        {"tokens": 900, "feedback": "agent failed: Error code: 500 - {'type': 'error'}"},
    ],
)
def test_an_error_that_the_runner_caught_is_named_and_not_kept(project, result):
    project.branch("better", {"agent/behaviour.json": '{"solves": 7}'})
    project.world(raw=caught(**result))

    done = project.evolve("review", "better", "--base", "main", status=3)

    assert result["feedback"] in done.stderr
    assert stored_trials(project) == []
    project.world()
    assert project.json("review", "better", "--base", "main")["score"]["base"] == 0.4


@pytest.mark.slow
def test_a_candidate_cannot_win_by_passing_off_its_failures_as_outages(project):
    project.configure(policy={"candidates": 2})

    few, many = project.run(
        behave(solves=4, crashes=[9], last_words="Error code: 403"),
        behave(solves=4, crashes=[4, 5, 6, 7, 8, 9], last_words="Error code: 403"),
    )

    assert (few["verdict"], few["score"]["candidate"]) == ("rejected", 0.4)
    assert (many["verdict"], many["score"]) == ("invalid", None)


@pytest.mark.parametrize(
    "feedback",
    [
        "search gave HTTP 429",
        "expected 'Error code: 429', got 'fine'",
        "The agent ignored the tool's RateLimitError and made up a result.",
        "FAILED test_login - AuthenticationError: wrong password",
        "AssertionError: 'Error code: 401' != 'ok'",
        "the total is 503 and not 429",
    ],
)
def test_feedback_that_only_mentions_an_error_is_a_failure(feedback):
    assert not signs.in_zero(feedback)


@pytest.mark.parametrize(
    ("log", "is_outage"),
    [
        ("RateLimitError: 429 slow\n    at generate (e.js:1)\n{\n  status: 429\n}\nNode.js", True),
        ("TypeError: fetch failed\n    at node:internal\n  [cause]: Error: ECONNREFUSED\n}", True),
        (
            'Exception in thread "main" a.Stop\n\tat a.B\nCaused by: com.openai.Down: 503\n at a',
            True,
        ),
        ("curl: (22) The requested URL returned error: 429", True),
        ("\x1b[31mlitellm.InternalServerError\x1b[0m: AnthropicException - Overloaded", True),
        (
            "RateLimitError: 429\n    at a.js\nTypeError: x is undefined\n    at b.js\nNode.js",
            False,
        ),
        ("got HTTP 429, retrying\nSegmentation fault", False),
        ("FAIL: expected status 200, got status 500", False),
        ("error: 500.25 is too much", False),
    ],
)
def test_a_dead_process_is_judged_by_its_last_error(log, is_outage):
    assert bool(signs.in_log(log)) == is_outage


def test_an_empty_balance_is_not_waited_out(project):
    project.world(errors="all", error="Error code: 429 - insufficient_quota")

    assert "limiting the rate" not in project.evolve("run", status=3).stderr


def review(project, *flags, status=0):
    return project.evolve("review", "better", "--base", "main", "--json", *flags, status=status)


@pytest.mark.slow
def test_a_collapse_stops_the_command_and_none_of_its_zeros_is_stored(project):
    project.branch("better", {"agent/behaviour.json": '{"solves": 7}'})
    review(project)
    before = stored_trials(project)
    project.world(solves=0)

    assert "used to pass" in review(project, "--seed", "1", status=3).stderr

    assert stored_trials(project) == before
    [void] = project.lines("forget")
    assert (void["cause"], void["verdicts"]) == ("collapse", [])
    project.world()
    score = json.loads(review(project, "--seed", "1").stdout)["score"]
    assert (score["base"], score["candidate"]) == (0.4, 0.7)


@pytest.mark.slow
def test_a_harness_that_has_really_got_worse_is_measured_once_its_past_is_voided(project):
    project.branch("better", {"agent/fix.json": '{"fixes": [7, 8, 9]}'})
    review(project)
    project.world(solves=0)
    assert "forget --before now" in review(project, "--seed", "1", status=3).stderr

    project.evolve("forget", "--before", "now")

    assert json.loads(review(project, "--seed", "1").stdout)["score"]["base"] == 0


@pytest.mark.slow
def test_zeros_in_doubt_are_not_kept_when_the_check_is_interrupted(project):
    project.branch("better", {"agent/behaviour.json": '{"solves": 7}'})
    project.branch("new", {"agent/behaviour.json": '{"solves": 8}'})
    review(project)
    before = stored_trials(project)
    project.world(solves=0, stall_at_call=len(project.calls) + 41)
    process = project.start("review", "new", "--base", "main")
    wait_until(lambda: (project.outside / "stalled").exists() or process.poll() is not None)

    process.terminate()
    process.communicate()

    assert process.returncode == 130
    assert stored_trials(project) == before


def test_a_new_harness_that_fails_everything_costs_no_check(project):
    [entry] = project.run(behave(solves=0))

    assert (entry["verdict"], entry["score"]["candidate"]) == ("rejected", 0)
    assert len(project.calls) == 40


def test_zeros_without_tokens_are_the_candidates_own_only_if_its_parent_still_works(project):
    silence = f"echo '{json.dumps({'solves': 0, 'tokens': 0})}' > '{project.outside}/world.json'"
    project.configure(policy={"candidates": 2})
    project.will_propose(behave(solves=0, tokens=0), behave(solves=7) | {"shell": silence})

    assert "without a token" in project.evolve("run", status=3).stderr

    project.world()
    broken, sound = project.run()
    assert (broken["verdict"], broken["score"]["candidate"]) == ("rejected", 0)
    assert (sound["verdict"], sound["score"]["candidate"]) == ("accepted", 0.7)


def test_a_first_measurement_that_never_reaches_a_model_is_not_kept(project):
    project.world(raw=caught(tokens=0))
    assert "without using a token" in project.evolve("run", status=3).stderr
    assert stored_trials(project) == []

    project.world(tokens=0)
    project.will_propose(behave(solves=0, also={"feedback": "no reply"}))
    assert project.json("run")["score"]["start"] == 0.4
    assert [entry["verdict"] for entry in project.log()] == ["rejected"]


def false_stops(rates, runs):
    """In runs of 1,000 trials of one unchanged harness, whose tasks pass at these rates."""
    stops = checks = 0
    for seed in range(runs):
        chance, record, tasks = (
            random.Random(seed),
            ScoreHistory(),
            list(map(str, range(len(rates)))),
        )
        for number in range(1000):
            task = tasks[number % len(tasks)]
            if record.is_in_doubt:
                task, checks = record.best_probe(tasks), checks + 1
            record.add(Trial(task, number, float(chance.random() < rates[int(task)]), 1))
            if record.has_collapsed:
                stops += 1
                break
    return stops, checks / runs


@pytest.mark.parametrize("rates", [[0.1] * 100, [0.5] * 50, [0.9, 0.9, 0.5, 0.1, 0] * 10])
def test_luck_is_seldom_taken_for_a_collapse(rates):
    stops, checks = false_stops(rates, 50)

    assert stops <= 1
    assert checks < 3
