"""One contract for both providers, through their real SDKs against a stand-in on loopback."""

import json

import pytest

from support.model_server import PRICE, calls, fails, says
from support.project import behave
from support.proposing import BEHAVIOUR, IMPROVE, one_change, settings, submit

INVALID = "invalid_request_error"
only_openai = pytest.mark.parametrize("provider", ["openai"], indirect=True)


@pytest.fixture(params=["anthropic", "openai"])
def provider(request):
    return request.param


@pytest.fixture
def model(server, provider):
    return settings(server, provider)


@pytest.fixture
def proposing(project, model):
    project.configure(proposer={"command": None, "model": model})
    return project


@pytest.mark.slow
def test_a_draft_is_analysed_made_reviewed_and_priced(proposing, server, model):
    proposing.configure(model=model)
    proposing.world(usd=0)
    missing = ("read_file", {"path": "agent/none.md"})
    server.will("proposer", calls(missing, ("read_trace", {"id": "task-5"})))
    server.will("proposer", calls(IMPROVE, submit(BEHAVIOUR)))

    [entry] = proposing.run()

    assert entry["verdict"] == "accepted"
    failed, trace = server.tool_results(1)
    assert failed.get("is_error") or failed["content"].startswith('{"error":')
    assert "worked on task-5" in trace["content"]
    assert "Gives up early." in json.dumps(server.requests["proposer"][0])
    assert "objections" in json.dumps(server.requests["critic"][0]).partition("json_schema")[2]
    assert proposing.json("status")["spent"]["usd"] == pytest.approx(4 * PRICE)


@pytest.mark.slow
@only_openai
def test_a_judge_is_asked_in_words_too_and_may_answer_among_words(project, server, model):
    grader = {"judge": "Is it right?", "model": model | {"api_key_env": "ITS_KEY"}}
    project.configure(grader=grader | {"env": ["ITS_KEY=for-the-judge"]})
    project.world(ungraded=True)
    chatty = 'My grade is {"reason": "Close.", "score": 0.75}, all in all.'
    server.will("judge", says(chatty), *[says({"reason": "No.", "score": 0})] * 9)

    assert project.json("check")["trial"]["score"] == 0.75
    assert "Reply with one JSON object" in server.requests["judge"][0]["messages"][0]["content"]
    assert server.requests["judge"][0]["response_format"]["type"] == "json_schema"
    assert not server.requests["tool_test"] and server.keys == {"Bearer for-the-judge"}


def test_an_empty_turn_after_a_tools_result_is_dropped_and_the_model_carries_on(proposing, server):
    server.will("proposer", calls(IMPROVE), says(""), calls(submit(BEHAVIOUR)))

    [entry] = proposing.run()

    assert entry["verdict"] == "accepted"
    before, after = (request["messages"] for request in server.requests["proposer"][1:])
    assert len(after) == len(before) + 1 and "Carry on" in json.dumps(after[-1])


def test_the_same_question_is_paid_for_once_unless_its_answer_was_unusable(project, server, model):
    project.configure(model=model, policy={"rounds": 3})
    server.will("critic", says("Looks fine!"))

    entries = project.run(*[behave(solves=3)] * 3)

    assert [entry["verdict"] for entry in entries] == ["rejected"] * 3
    assert len(server.requests["critic"]) == 2
    project.evolve("gc", "--days", "0")
    assert not list((project.root / ".git/evolve/runs/main/replies").rglob("*.json"))


def test_each_proposal_is_a_new_sample(proposing, server):
    proposing.configure(policy={"candidates": 2})

    proposing.evolve("run")

    first, second = server.requests["proposer"]
    assert first == second


@pytest.mark.slow
def test_a_model_that_calls_no_tool_drafts_in_one_reply_from_then_on(proposing, server):
    server.will("proposer", says("I would raise it."), says("As I said."))
    wrong, broken = one_change(old_line="Nothing like it."), one_change(new_text='{"solves": ')
    rough = one_change(old_line='{ "solves": 4 }')
    added = one_change("agent/system.md", "", "Check twice.")
    server.will("one_reply", *map(says, (wrong, broken, rough, added)))

    first, second = proposing.run(flags=("--rounds", "2"))

    assert first["verdict"] == "accepted"
    assert proposing.git("show", f"{first['commit']}:{BEHAVIOUR}") == '{"solves": 7}'
    assert proposing.git("show", f"{second['commit']}:agent/system.md").endswith("\nCheck twice.")
    told = json.dumps(server.requests["one_reply"][2])
    assert "it has no line" in told and "does not parse" in told
    assert len(server.requests["proposer"]) == 2
    assert '"enum": ["", "You are a careful assistant.", ' in told


@pytest.mark.slow
def test_a_change_in_one_reply_that_crashes_or_repeats_another_is_asked_for_again(
    proposing, server, model
):
    proposing.configure(proposer={"model": model | {"tools": False}})
    worse, crash = one_change(new_text='{"solves": 3}'), one_change(new_text='{"crashes": "all"}')
    server.will("one_reply", *map(says, (worse, worse, crash, one_change())))

    entries = proposing.run(flags=("--rounds", "2"))

    assert [entry["verdict"] for entry in entries] == ["rejected", "accepted"]
    told = json.dumps(server.requests["one_reply"][-1])
    assert "has been tried" in told and "the agent fell over" in told and "More reach" not in told


@pytest.mark.slow
def test_a_model_that_only_talks_until_it_is_cut_off_is_asked_in_the_other_way(proposing, server):
    server.will("proposer", *[says("Well, first", "max_tokens")] * 3)
    server.will("one_reply", says(one_change()))

    status = proposing.json("run", "--rounds", "4")

    assert status["proposals"] == {"truncated": 3, "drafted": 1}


@only_openai
def test_a_server_that_takes_no_tools_still_yields_edits(proposing, server):
    server.will("proposer", fails(500, "server_error", message="tools param requires --jinja flag"))
    server.will("one_reply", says(f"<think>Hm.</think>{json.dumps(one_change())}"))

    assert "Set `tools: false`" in proposing.evolve("run").stderr
    assert proposing.log()[0]["verdict"] == "accepted"


@only_openai
def test_the_ways_in_which_compatible_servers_differ(proposing, server, model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    proposing.configure(proposer={"model": model | {"price": None, "effort": "low"}})
    renamed = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    billed = {"usage": {"prompt_tokens": 9, "prompt_tokens_details": None, "cost": 0.25}}
    server.will(
        "proposer",
        fails(400, INVALID, "unsupported_parameter", renamed),
        fails(200, "provider_error", message="Upstream fell over."),
        calls(("edit_file", '{"path": "agent/'), stop="stop") | billed,
        calls(IMPROVE, submit(BEHAVIOUR), stop="stop") | billed,
    )

    [entry] = proposing.run()

    assert entry["verdict"] == "accepted"
    first, *_, last = server.requests["proposer"]
    assert (first["max_tokens"], last["max_completion_tokens"]) == (16_000, 16_000)
    assert "max_tokens" not in last and last["reasoning_effort"] == "low"
    assert "not a valid JSON object" in server.tool_results(3)[0]["content"]
    assert proposing.json("status")["accounts"]["proposer"]["usd"] == 0.5


@only_openai
def test_a_refusal_and_a_list_price(proposing, server, model):
    listed = model | {"name": "gpt-4o", "price": None}
    proposing.configure(proposer={"model": listed}, budget={"usd": 5})
    proposing.world(usd=0)
    server.will("proposer", says("", refusal="I cannot help with that."))

    status = proposing.json("run")

    assert status["proposals"] == {"refused": 1}
    assert status["spent"]["usd"] == pytest.approx((2000 * 2.5 + 1000 * 1.25 + 1000 * 10) / 1e6)


@pytest.mark.slow
def test_the_model_roles_serve_the_default_policy(proposing, server, model):
    proposing.use_default_policy()
    proposing.configure(model=model, budget={"proposals": 1})
    widen = ("edit_file", {"path": BEHAVIOUR, "old": "4", "new": "25"})
    server.will("proposer", calls(widen), calls(submit(BEHAVIOUR)))

    [entry] = proposing.run()

    assert entry["verdict"] == "accepted"
    assert all(server.requests[role] for role in ("symptoms", "critic"))
    for hidden in ("dev-", "held-", "task-answer"):
        assert hidden not in json.dumps(server.requests)


@pytest.mark.slow
def test_a_cut_off_refused_or_empty_reply_makes_no_candidate_but_is_paid_for(
    proposing, server, provider
):
    nothing = calls(("submit", {"edits": []}))
    # Only Anthropic reports an overflow in a reply, which is then paid for.
    outgrown, paid = says("Half", "model_context_window_exceeded"), 11
    if provider == "openai":
        outgrown, paid = fails(413, "request_too_large"), 10
    server.will(
        "proposer",
        calls(IMPROVE),
        calls(submit(BEHAVIOUR), stop="max_tokens"),
        says("", "refusal", stop_details={"type": "refusal", "category": "frontier_llm"}),
        says(""),
        nothing,
        outgrown,
        says("{", "schema_enforcement_failed"),
        nothing,
        calls(IMPROVE),
        says("Done."),
        says("Really done.", "stop_sequence"),
    )

    done = proposing.evolve("run", "--rounds", "8", "--json")

    status = json.loads(done.stdout)
    assert status["proposals"] == {
        "truncated": 2,
        "refused": 1,
        "empty": 1,
        "no_edits": 2,
        "unreadable": 1,
        "unfinished": 1,
    }
    category = " (frontier_llm)" if provider == "anthropic" else ""
    assert f"the model refused{category}" in done.stderr
    assert status["spent"]["usd"] == pytest.approx(paid * PRICE)
    assert proposing.git("branch", "--list", "candidate/*") == ""


@pytest.mark.slow
def test_rate_limits_overload_and_broken_streams_are_retried(proposing, server):
    server.will(
        "proposer",
        fails(429, "rate_limit_error", retry_after_ms="20"),
        fails(529, "overloaded_error"),
        says("Half a", breaks_with="overloaded_error"),
        says("Half a", breaks_with=None),
        calls(IMPROVE, submit(BEHAVIOUR)),
    )

    [entry] = proposing.run()

    assert entry["verdict"] == "accepted"
    assert PRICE < entry["cost"]["usd"] < 3 * PRICE  # the broken streams' input is billed too


@pytest.mark.slow
def test_after_an_outage_no_finished_model_call_is_paid_for_again(proposing, server, model):
    proposing.configure(model=model, budget={"proposals": 1})
    server.will("proposer", calls(IMPROVE), *[fails(529, "overloaded_error")] * 6)
    assert "is not answering" in proposing.evolve("run", status=3).stderr
    server.will("proposer", calls(submit(BEHAVIOUR)))
    server.will("critic", fails(429, "rate_limit_error", retry_after="86400"))
    proposing.evolve("run", status=3)
    assert proposing.log() == []

    [entry] = proposing.run()

    assert entry["verdict"] == "accepted"
    assert (len(server.requests["proposer"]), len(server.requests["analyst"])) == (8, 1)
    assert proposing.json("status")["spent"]["usd"] == pytest.approx(4 * PRICE)


@pytest.mark.parametrize(
    ("reply", "status", "advice"),
    [
        (fails(401, "authentication_error"), 2, "was refused (401"),
        (fails(404, "not_found_error"), 2, "Check the model's `name`"),
        ({"status": 400, "body": {"error": {"message": "Odd.", "metadata": "x"}}}, 0, "Odd. x"),
        (fails(402, "billing_error"), 3, "cannot pay"),
        (fails(429, "rate_limit_error", "enforced_spend_limit_reached"), 3, "cannot pay"),
        (fails(429, "insufficient_quota"), 3, "cannot pay"),
        (fails(429, "requests", "credit_balance_exhausted"), 3, "cannot pay"),
        (fails(400, INVALID, message="Your credit balance is too low to access"), 3, "cannot pay"),
        (
            fails(400, INVALID, message="Input is too long for requested model."),
            0,
            "context window",
        ),
        (fails(400, INVALID, message="Unknown effort."), 0, "Unknown effort.). Check the model's"),
        (fails(400, "exceed_context_size_error"), 0, "context window"),
        (fails(400, INVALID, "context_length_exceeded"), 0, "context window"),
    ],
)
def test_a_lasting_error_is_not_retried(proposing, server, reply, status, advice):
    server.will("proposer", reply)

    assert advice in proposing.evolve("run", status=status).stderr
    assert len(server.paths) == 1


@pytest.mark.slow
def test_the_dollar_cap_needs_a_price_and_reserves_before_each_call(proposing, server, model):
    proposing.world(usd=0)
    unknown = model | {"name": "unheard-of", "price": None, "max_tokens": 1000}
    proposing.configure(proposer={"model": unknown}, budget={"usd": 3.5})
    assert "price: {input: 2, output: 10}" in proposing.evolve("run", status=2).stderr
    assert proposing.calls == server.headers == []

    proposing.configure(proposer={"model": unknown | {"price": {"input": 0, "output": 1000}}})
    server.will("proposer", *[calls(("read_file", {"path": BEHAVIOUR}))] * 9)
    status = proposing.json("run")

    assert (status["spent"]["usd"], len(server.paths)) == (3, 3)
    assert "budget.usd" in status["stopped"]
