"""What passes through the gateway: the real SDKs' calls, and requests of other kinds."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from git_evolve.records import digest
from support.agents_provider import KEY, AgentsProvider, Handler
from support.calling import booked, stored_traces, stored_trials, tools, use_provider
from support.project import HERE, json_lines, wait_until
from support.samples import use_tool
from support.sdk_provider import SdkProvider

RELAY = """\
import json, os, socket, sys
open("agent/tools.py").read()
agent = socket.create_connection(("127.0.0.1", int(os.environ["AGENT_PORT"]))).makefile("rw")
print(json.dumps(dict(os.environ)), file=agent, flush=True)
for line in sys.stdin:
    print(line, end="", file=agent, flush=True)
    print(agent.readline(), end="")
"""
WHOLE = {
    "openai": "chat chat-streamed chat-streamed-usage responses responses-streamed",
    "anthropic": "messages messages-streamed",
    "litellm": "chat chat-streamed messages messages-streamed",
}
CUT_SHORT = {
    "openai": "chat-streamed-breaks chat-streamed-errs responses-streamed-breaks "
    "responses-streamed-errs chat-streamed-left",
    "anthropic": "messages-streamed-breaks messages-streamed-errs messages-streamed-left",
    "litellm": "chat-streamed-breaks messages-streamed-errs",
}
CONVERSATION = [
    ("system", "Find the number.", []),
    ("user", "Task: {}", []),
    ("assistant", "Let me look.", [("look_up", {"room": "café"})]),
    ("tool", "it is 417", []),
    ("assistant", "The number is 417.", []),
]


def review_of_no_change(project, tasks, **runner):
    suite = json_lines({"id": task} for task in tasks)
    project.write({"evals/evolve.jsonl": suite, "evals/dev.jsonl": None})
    project.configure(
        tasks={"dev": None, "private": None},
        runner={"check_files": False} | runner,
        policy={"gate": {"trials": 1}, "critic": {"smoke_tasks": 0}},
    )
    project.branch("same", {"agent/tools.py": tools("never")})
    return project.call("review", "same", "--base", "main")


@contextmanager
def sdk_agent(python, sdk, tasks):
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    env["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    command = [python, "-P", HERE / "sdk_agent.py", sdk, *tasks]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, process_group=0) as agent:
        try:
            yield json.loads(agent.stdout.readline())
        finally:
            os.killpg(agent.pid, signal.SIGKILL)


def plain(message):
    calls = [(c["name"], json.loads(c["arguments"])) for c in message.get("tool_calls", ())]
    return message["role"], message["content"], calls


@pytest.mark.parametrize(
    "sdk", ["openai", "anthropic", pytest.param("litellm", marks=pytest.mark.slow)]
)
def test_an_sdk_gets_what_it_gets_directly_and_the_dollars_are_the_providers(
    project, monkeypatch, sdk
):
    python = use_tool(monkeypatch, "mini") / "python" if sdk == "litellm" else sys.executable
    whole, cut_short = WHOLE[sdk].split(), CUT_SHORT[sdk].split()
    with ExitStack() as stack:
        provider = stack.enter_context(SdkProvider())
        use_provider(project, provider, monkeypatch)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url.removesuffix("/v1"))
        port, direct = stack.enter_context(sdk_agent(python, sdk, whole + cut_short))
        provider.asked.clear()
        provider.bills.clear()
        project.write({"evals/run.py": RELAY})
        env = [*project.config["runner"]["env"], "ANTHROPIC_*", f"AGENT_PORT={port}"]

        done = review_of_no_change(project, whole + cut_short, env=env)

    assert done.returncode in (0, 1), done.stderr
    assert [task for task in direct if isinstance(direct[task][-1], str)] == cut_short
    got = sorted(map(json.loads, (project.outside / "got").read_text().splitlines()), key=str)
    assert got == sorted(([task, direct[task]] for task in [*direct] * 2), key=str)
    # A whole conversation's two calls are replayed, and so is a stream that the agent has left.
    # Each side pays for one that the provider cuts short.
    assert provider.asked == {task: 1 if "left" in task else 2 for task in direct}
    ids = {digest(task, {"id": task}): task for task in direct}
    trials = [trial | {"task": ids[trial["task"]]} for trial in stored_trials(project)]
    prices = [(trial["task"], trial["usd"]) for trial in trials if trial["task"] in whole]
    assert sorted(prices) == [
        (task, pytest.approx(provider.bills[task])) for task in sorted(whole * 2)
    ]
    cut = (trial for trial in trials if trial["task"] in cut_short)
    estimated = sum(trial["usd"] / 2 * provider.asked[trial["task"]] for trial in cut)
    assert 0 < estimated < sum(map(provider.bills.get, cut_short))
    assert booked(project)["usd"] == pytest.approx(sum(map(provider.bills.get, whole)) + estimated)
    traces = [list(map(plain, trace)) for trace in stored_traces(project) if len(trace) > 3]
    expected = [[(r, text.format(task), c) for r, text, c in CONVERSATION] for task in whole * 2]
    assert sorted(traces) == sorted(expected)


OTHER = """\
import http.client, json, os

def send(method, path, body=None, **headers):
    _, _, address, prefix = os.environ["OPENAI_BASE_URL"].split("/", 3)
    connection = http.client.HTTPConnection(address)
    headers["Authorization"] = "Bearer " + os.environ["OPENAI_API_KEY"]
    connection.request(method, f"/{prefix}/{path}", body, headers)
    return connection

def note(connection):
    reply = connection.getresponse()
    seen = [reply.status, reply.headers["location"], reply.read().decode("latin-1")]
    print(json.dumps(seen), file=open(os.environ["OUTSIDE"] + "/got", "a"), flush=True)

CALL = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]})

def solve(task, prompt):
    exec(open("evals/steps.py").read())
    return {"score": 0.5}
"""


@pytest.fixture
def provider(project, monkeypatch):
    """It echoes whatever is no chat, or redirects it to `provider.moved_to`."""

    class Echo(Handler):
        def do_POST(self):
            if self.path.endswith("/chat/completions") and not provider.moved_to:
                return super().do_POST()
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            provider.others.append((self.command, self.path, self.headers["x-mine"], body))
            self.send_response(307 if provider.moved_to else 200)
            self.send_header("location", provider.moved_to)
            self.send_header("content-length", str(len(body) + 1))
            self.end_headers()
            return self.wfile.write(b"\xff" + body)

        do_GET = do_PUT = do_POST

    with AgentsProvider() as provider:
        provider.RequestHandlerClass, provider.others, provider.moved_to = Echo, [], ""
        use_provider(project, provider, monkeypatch, OTHER)
        yield provider


def got_by(project, *steps, **runner):
    """What the agent notes on each side, for one task."""
    project.write({"evals/steps.py": "\n".join(steps), project.outside / "got": ""})
    done = review_of_no_change(project, ["only"], **runner)
    assert done.returncode in (0, 1), done.stderr
    return list(map(json.loads, (project.outside / "got").read_text().splitlines()))


def test_a_request_that_is_no_model_call_passes_unchanged_and_a_websocket_is_refused(
    project, provider
):
    got = got_by(
        project,
        "note(send('POST', 'chat/completions', CALL))",
        "note(send('PUT', 'files/a%2Fb?x=1%202&x=', b'\\x00\\xfe', **{'X-Mine': 'kept'}))",
        "note(send('GET', 'responses', Connection='Upgrade', Upgrade='websocket'))",
    )

    assert provider.others == [("PUT", "/v1/files/a%2Fb?x=1%202&x=", "kept", b"\x00\xfe")] * 2
    assert got[1] == [200, "", "\xff\x00\xfe"]
    assert got[2][0] == 426 and "runner.gateway: false" in got[2][2]
    assert booked(project)["usd"] == pytest.approx(provider.bill)


def test_a_paid_request_of_another_kind_is_not_replayed_and_its_price_is_not_zero(
    project, provider
):
    got = got_by(project, """note(send('POST', 'audio/speech', '{"model": "gpt-4o"}'))""")

    assert got == [[200, "", '\xff{"model": "gpt-4o"}']] * 2
    assert len(provider.others) == 2  # the try that found the gateway in use was not paid for
    assert [(t["score"], t.get("usd")) for t in stored_trials(project)] == [(0.5, None)] * 2


def test_a_redirect_is_not_followed(project, provider):
    with AgentsProvider() as elsewhere:
        provider.moved_to = f"{elsewhere.url}/chat/completions"

        got = got_by(project, "note(send('POST', 'chat/completions', CALL))")

    assert [seen[:2] for seen in got] == [[307, provider.moved_to]] * 2
    assert (elsewhere.requests, booked(project)["usd"]) == ([], 0)


def test_one_call_serves_two_sides_that_ask_at_once(project, provider):
    def answer(request):
        wait_until(lambda: len(list(project.outside.glob("sent-*"))) == 2)
        return {"content": f"{provider.chance.random()}"}

    provider.answer = answer
    one, other = got_by(
        project,
        "waiting = send('POST', 'chat/completions', CALL)",
        "side = 'never' in open('agent/tools.py').read()",
        "open(f'{os.environ[\"OUTSIDE\"]}/sent-{side}', 'w')",
        "note(waiting)",
        jobs=2,
    )

    assert one == other and len(provider.requests) == 1
    assert booked(project)["usd"] == booked(project)["saved"] == pytest.approx(provider.bill)


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ("gpt-4o", {"total_tokens": 1300}, 0.0025 + 0.003),
        ("gpt-4o", {"service_tier": "priority"}, 0.00425 + 0.0017),
        ("any", {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 3),
        ("any", {"cost": 1, "is_byok": False, "cost_details": {"upstream_inference_cost": 2}}, 1),
    ],
    ids=["thinking-only-in-the-total", "tier", "own-key-at-openrouter", "openrouter"],
)
def test_all_that_a_reply_says_of_its_price_is_booked(project, provider, model, usage, usd):
    provider.charge = lambda *call: {"prompt_tokens": 1000, "completion_tokens": 100} | usage

    got_by(project, f"note(send('POST', 'chat/completions', CALL.replace('gpt-4o', {model!r})))")

    assert booked(project)["usd"] == pytest.approx(usd)


def test_a_history_that_is_trimmed_is_not_shown_again_at_each_call(project, provider):
    provider.answer = lambda request: {"content": f"After {request['messages'][-1]['content']} "}

    got_by(
        project,
        "from chat import chat",
        "messages = []",
        "for step in range(6):",
        "    messages.append({'role': 'user', 'content': str(step)})",
        "    reply = chat(messages[-7:])",
        "    messages.append(reply | {'content': reply['content'].strip()})",
    )

    said = [message["content"] for message in stored_traces(project)[0]]
    assert [text for text in said if "After" in text] == [f"After {step} " for step in range(6)]
