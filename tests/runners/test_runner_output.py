"""Whatever a runner or a tool writes, it is read as a valid result, or named as a failure."""

import json
import math
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from git_evolve.budget.pricing import Usage, list_price
from git_evolve.config.programs import Runner
from git_evolve.evals.protocol import Answer, Failure, Request, as_outage, read_result
from git_evolve.evals.runners import tool_for
from git_evolve.records import Task

REQUEST = Request(Task("t", "evolve", {"id": "t"}), 0, {"seed": 1, "task": {"id": "t"}})
COMMAND = "tool -p tasks"
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_cost": 0.5}
ROW = {"testCase": {"metadata": {"gitEvolveId": "t"}}, "score": 1, "response": {"cost": 1}}
STEP = {"source": "agent", "message": [{"type": "text", "text": "hi"}], "metrics": {"cost_usd": 1}}
GOOD = {
    "jsonl": {"id": "t", "trial": 0, "score": 1, "tokens": 3, "usd": 0.5, "metrics": {"a": 1}},
    "per_task": {"score": 1, "tokens": 3, "trace": ["a"]},
    "function": {"id": "t", "value": {"score": 1, "usd": 0.5}},
    "pytest": {"id": "t", "outcome": "passed", "properties": {"tokens": 3, "score": "1"}},
    "inspect": {"id": "t", "scores": {"a": {"value": "C"}}, "model_usage": {"x/y": USAGE}},
    "promptfoo": {"results": {"results": [ROW]}},
    "harbor": {
        "id": "t",
        "result": {"verifier_result": {"rewards": {"reward": 1}}, "agent_result": {"cost_usd": 1}},
        "trajectories": [json.dumps({"steps": [STEP]})],
    },
}


def outcomes(kind, text):
    """Plays `text` back as that kind's process would deliver it."""
    settings = {"kind": kind, "command": COMMAND} | (
        {"function": "a:b"} if kind == "function" else {}
    )
    tool = tool_for(Runner(**settings), is_graded=False)
    exchange = tool.begin([REQUEST])
    mark = f"{tool.command}{exchange.stdin.decode()}".partition("$PWD/.")[2].partition('"')[0]
    ending = f"{mark} status 0", f"{mark} end"
    lines = {
        "jsonl": [text],
        "per_task": [text, *ending],
        "promptfoo": [ending[0], f"{mark} file out", text, ending[1]],
        "junit": [ending[0], f"{mark} file out", text, ending[1]],
    }.get(kind, [f"{mark} record {text}", *ending])
    replies = [reply for line in lines for reply in exchange.read(line) or ()]
    results = (reply.result for reply in [*replies, *exchange.conclude("")])
    read = (r if isinstance(r, Failure) else read_result(r, "score", print) for r in results)
    return [as_outage(outcome, outcome.sign) for outcome in read]


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.just(10**400),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@st.composite
def damaged(draw, value):
    """`value`, with one part of it replaced."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 4)) == 0:
        return draw(values)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = draw(damaged(value[key]))
    return changed


def check(kind, text):
    try:
        found = outcomes(kind, text)
    except ValueError as error:
        assert str(error)
        return
    for outcome in found:
        amounts = [amount for amount in (outcome.tokens, outcome.usd) if amount is not None]
        assert all(math.isfinite(amount) and amount >= 0 for amount in amounts)
        assert 0 <= outcome.score <= 1 if isinstance(outcome, Answer) else outcome.message


@pytest.mark.parametrize("kind", GOOD)
def test_a_sound_result_scores(kind):
    [answer] = outcomes(kind, json.dumps(GOOD[kind]))

    assert answer.score == 1


@pytest.mark.parametrize("kind", GOOD)
@given(data=st.data())
def test_a_damaged_result_is_valid_or_is_a_failure(kind, data):
    text = json.dumps(data.draw(damaged(GOOD[kind])))

    check(kind, text)
    check(kind, text[: data.draw(st.integers(0, len(text)))])


@given(
    ending=st.sampled_from(["", "<failure/>", "<error type='X'>a</error>", "<skipped/>", "<"]),
    name=st.sampled_from(["score", "tokens", "usd", "trace", "other"]),
    value=values.map(json.dumps) | st.text(max_size=5),
)
def test_a_junit_report_is_valid_or_is_a_failure(ending, name, value):
    properties = f"<properties><property name='{name}' value={quoteattr(value)}/></properties>"

    check("junit", f"<testsuite><testcase name='t'>{properties}{ending}</testcase></testsuite>")


def test_a_junit_report_cannot_expand_entities():
    report = (
        '<!DOCTYPE a [<!ENTITY b "c">]><testsuite><testcase name="t">&b;</testcase></testsuite>'
    )

    with pytest.raises(ValueError, match="not JUnit XML"):
        outcomes("junit", report)


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        ("RateLimitError: slow down", "error"),
        ("APIStatusError: Error code: 529 - overloaded", "error"),
        ("HTTPError: HTTP Error 503: unavailable", "error"),
        ("KeyError: 429", "crash"),
        ("BadRequestError: prompt is too long", "crash"),
        ("TimeoutError: the tool took 500 seconds", "crash"),
    ],
)
def test_an_outage_is_told_from_a_failure(cause, kind):
    [failure] = outcomes("function", json.dumps({"id": "t", "cause": cause}))

    assert failure.kind == kind


@pytest.mark.parametrize(
    ("kind", "message", "reward", "score"),
    [
        ("OverloadedError", "Overloaded", 0, None),
        ("APITimeoutError", "Request timed out.", 0, None),
        ("ConnectError", "All connection attempts failed", 0, None),
        ("NonZeroAgentExitCodeError", "exit 1\nstdout: Credit balance is too low", 0, None),
        ("NonZeroAgentExitCodeError", "exit 1\nstdout: curl: Connection refused", 0, 0),
        ("AgentTimeoutError", "Agent execution timed out after 500 seconds", 0, 0),
        ("OverloadedError", "Overloaded", 1, 1),
    ],
)
def test_an_outage_that_harbor_has_graded_is_no_score(kind, message, reward, score):
    raised = {"exception_type": kind, "exception_message": message}
    result = {"verifier_result": {"rewards": {"reward": reward}}, "exception_info": raised}

    [outcome] = outcomes("harbor", json.dumps({"id": "t", "result": result}))

    assert outcome.kind == "error" if score is None else outcome.score == score


@pytest.mark.parametrize(
    ("ending", "is_outage"),
    [
        ("<error type='ReadTimeout'/>", True),
        ("<failure message='no'>assert ask()\nE   openai.RateLimitError: slow</failure>", True),
        ("<error type='a.Stop'>a.Stop\nCaused by: com.RateLimitException: 429</error>", True),
        ("<failure message='assert 1 == 2'>with raises(RateLimitError):</failure>", False),
    ],
)
def test_an_outage_in_a_junit_report_is_no_score(ending, is_outage):
    [outcome] = outcomes("junit", f"<testsuite><testcase name='t'>{ending}</testcase></testsuite>")

    assert outcome.kind == "error" if is_outage else outcome.score == 0


def test_an_outage_that_inspect_has_wrapped_is_no_score():
    traceback = (
        "Traceback (most recent call last):\n  File 'a.py'\nhttpx.ReadTimeout\n\n"
        "The above exception was the direct cause of the following exception:\n\n"
        "Traceback (most recent call last):\n" + "  File 'b.py'\n" * 500 + "RuntimeError: gave up"
    )
    error = {"message": "RuntimeError('gave up')", "traceback": traceback}

    [failure] = outcomes("inspect", json.dumps({"id": "t", "error": error}))

    assert (failure.kind, failure.message) == ("error", "httpx.ReadTimeout")


def inspect_price(model, usage, calls=()):
    used = {"model_usage": {model: usage}, "calls": [{model: call} for call in calls]}
    return outcomes("inspect", json.dumps(GOOD["inspect"] | used))[0].usd


@pytest.mark.parametrize(
    ("model", "provider", "name"),
    [
        ("anthropic/bedrock/{}", "aws", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        ("anthropic/vertex/{}", "google", "claude-sonnet-4-5@20250929"),
        ("google/vertex/{}", "google", "gemini-2.5-pro"),
        ("openai/azure/{}", "azure", "gpt-4o"),
        ("azureai/{}", "azure", "gpt-4o"),
        ("grok/{}", "x-ai", "grok-4"),
        ("openai-api/deepseek/{}", "deepseek", "deepseek-chat"),
        ("openrouter/{}", "openrouter", "openai/gpt-4o"),
    ],
)
def test_inspect_is_priced_on_each_cloud(model, provider, name):
    price = inspect_price(model.format(name), {"input_tokens": 1000, "output_tokens": 100})

    assert price == list_price(provider, name, Usage(1000, 100)) > 0


def test_only_a_long_call_of_inspect_pays_for_a_long_context():
    short, whole = ({"input_tokens": n * 50_000, "output_tokens": n * 1000} for n in (1, 10))

    prices = [inspect_price("openai/gpt-5.5", whole, c) for c in ([short] * 10, [], [whole])]

    assert prices == pytest.approx([2.80, 2.80, 5.45])


@pytest.mark.slow
def test_a_huge_trace_is_cut_and_its_score_kept():
    warnings = []

    answer = read_result({"score": 1, "trace": ["x " * 5_000_000]}, "score", warnings.append)

    assert answer.score == 1
    assert len(answer.trace) < 4_000_000
    assert "over 8 MB" in warnings[0]
