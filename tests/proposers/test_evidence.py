"""What a proposer can find out: the evidence folder, its history, and trying its draft."""

import json

import pytest

from support.model_server import calls
from support.project import behave, edit, json_lines, make_tasks
from support.proposing import BEHAVIOUR, IMPROVE, settings, submit

UNSEEN = ("dev-", "held-", "dev0a", "dev1a", "held3a", "held5a", "-answer-")
EXAMPLE = {"question": "How many boxes fit on a barge?", "answer": "Nine hundred boxes."}


@pytest.fixture
def reading(project):
    """The command proposer logs the whole folder with each brief."""
    (project.outside / "read_evidence").touch()
    return project


@pytest.fixture
def by_model(project, server):
    project.configure(proposer={"command": None, "model": settings(server)})
    return project


def rows(brief, name):
    return [json.loads(line) for line in brief["evidence_files"][name].splitlines()]


def add_pool(project):
    """It repeats a task of each split, as a public set's training file may."""
    repeated = [make_tasks(split, 4)[number] for split, number in (("dev", 1), ("held", 3))]
    rewritten = [{"text": task["question"].upper()} for task in repeated]
    pool = json_lines([EXAMPLE, *repeated, *rewritten, make_tasks("task", 1)[0]])
    notes = f"A barge is large.\nQ: {repeated[0]['question']}\n"
    project.write({"evals/pool.jsonl": pool, "evals/notes.md": notes})
    project.configure(tasks={"examples": ["evals/*.jsonl", "evals/notes.md"]})


def test_a_command_gets_traces_examples_edits_and_instructions(reading):
    add_pool(reading)
    reading.configure(instructions="Work on the tools first.", policy={"rounds": 2})
    reading.world(trace=["called the tool with sk-ant-api03-" + "aB3x" * 20])

    reading.run(behave("Reach further.", solves=6), behave(solves=7))

    brief = reading.briefs[1]
    files, index = brief["evidence_files"], rows(brief, "traces.jsonl")
    assert brief["instructions"] == "Work on the tools first."
    assert {row["id"] for row in index} == {f"task-{n}" for n in range(10)}
    assert {(tuple(r["candidates"]), r["score"]) for r in index if r["id"] == "task-5"} == {
        ((), 0),
        ((1,), 1),
    }
    trace = json.loads(files[index[0]["file"]])
    assert trace["trace"][0].startswith("called the tool") and "aB3x" not in json.dumps(files)
    [past] = rows(brief, "edits.jsonl")
    assert (past["hypothesis"], past["score_change"]) == ("Reach further.", 0.2)
    assert '+{"solves": 6}' in files[past["diff"]]
    assert rows(brief, "examples/evals/pool.jsonl") == [EXAMPLE]
    assert files["examples/evals/notes.md"] == "A barge is large.\n"
    assert brief["writable"] == []


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["default", "rrsi", "activesaddler"])
def test_no_unseen_task_or_private_value_is_in_the_folder_or_a_request(reading, server, policy):
    add_pool(reading)
    reading.write({"evals/dev.jsonl": json_lines(make_tasks("dev", 12))})
    reading.configure(policy=policy, model=settings(server), budget={"rollouts": 260})
    leak = edit({"agent/system.md": f"Mind this: {make_tasks('held', 6)[5]['question']}"})
    on_dev_only = {"crashes": [10, 11], "last_words": "cannot parse the dev1a crates"}
    reading.world(**{"with": {"brittle": on_dev_only}})
    steps = (behave(solves=7, noise=0.1), leak, {"edits": []}, behave(solves=9, brittle=True))

    reading.run(*steps, flags=("--rounds", "5"))

    briefs = reading.briefs
    assert any(call["id"].startswith("dev") for call in reading.calls) or policy == "rrsi"
    assert rows(briefs[-1], "traces.jsonl") and rows(briefs[-1], "edits.jsonl")
    # The one draft that quotes a task is back in the proposer's folder, for its repair.
    given = [
        {k: v for k, v in b.items() if k not in ("directory", "beside_script")} for b in briefs
    ]
    everything = json.dumps([given, server.requests]).lower()
    assert [hidden for hidden in UNSEEN if hidden in everything] == []


def test_history_says_how_few_trials_a_change_rests_on(project):
    project.configure(policy="activesaddler")

    project.run(behave(solves=0), behave(solves=1), flags=("--rounds", "4"))

    [past] = project.briefs[1]["history"]
    assert (past["trials"], past["tasks"]) == (3, 3)
    assert past["low"] < past["score_change"] < past["high"]


@pytest.mark.slow
def test_history_gives_an_effect_with_its_interval_and_trials(project):
    project.use_default_policy(noise=0.1)
    steps = (edit({f"agent/{n}.json": json.dumps({f"fixes{n}": [n + 5]})}) for n in range(4))

    project.run(*steps, flags=("--rounds", "4"))

    past = project.briefs[3]["history"][0]
    assert past["low"] < past["score_change"] < past["high"]
    assert 0 < past["tasks"] <= past["trials"] <= sum("fixes0" in c["agent"] for c in project.calls)


def test_the_model_lists_searches_and_reads_and_the_critic_sees_what_it_read(by_model, server):
    by_model.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 80))})
    few = {"gate": {"trials": 1, "noise_band": 0.01}, "curriculum": {"failures": 1}}
    by_model.configure(model=settings(server), instructions="Be brief.", policy=few)

    def read_the_hit(request):
        hit = server.tool_results(-1)[1]["content"].splitlines()[1].partition(":")[0]
        outside = ("read_evidence", {"path": "../../evals/dev.jsonl"})
        return calls(("read_evidence", {"path": hit}), outside)

    server.will(
        "proposer",
        calls(("list_evidence", {}), ("search_evidence", {"text": "ON TASK-7"})),
        read_the_hit,
        calls(IMPROVE, submit(BEHAVIOUR)),
    )

    by_model.run()

    listed, found = (result["content"] for result in server.tool_results(1))
    trace, refused = server.tool_results(2)
    assert {"traces/", "traces.jsonl", "edits.jsonl", "README.md"} <= set(listed.split())
    assert found.startswith("11 of 80 files hold it.")
    assert json.loads(trace["content"])["trace"] == ["worked on task-7"] and refused["is_error"]
    assert "<instructions>\\nBe brief." in json.dumps(server.requests["proposer"][0])
    review = json.dumps(server.requests["critic"])
    assert all(f"task{n}a crates" in review for n in (7, *range(70, 80)))
    assert review.count("<task id") == 30
    assert [hidden for hidden in UNSEEN if hidden in json.dumps(server.requests)] == []


def test_a_tried_draft_is_screened_first_and_booked_and_is_no_evidence(by_model, server):
    by_model.configure(proposer={"max_rollouts": 3})
    leak = ("write_file", {"path": "agent/system.md", "content": "For task-5, guess."})
    restore = ("restore_file", {"path": "agent/system.md"})

    def trying(*numbers, split="task"):
        return ("try_draft", {"ids": [f"{split}-{number}" for number in numbers]})

    server.will(
        "proposer",
        calls(leak, trying(5), restore, trying(0, split="dev")),
        calls(IMPROVE, trying(5, 8), trying(6, 7)),
        calls(submit(BEHAVIOUR)),
    )

    [entry] = by_model.run()

    _, screened, _, unseen = (result["content"] for result in server.tool_results(1))
    _, tried, too_many = (result["content"] for result in server.tool_results(2))
    assert "the critic objects" in screened and "You have not seen" in unseen
    assert "# task-5\nScore: 1.0" in tried and "Feedback: expected [private]" in tried
    assert "1 run left" in too_many
    on_draft = [call for call in by_model.calls if call["agent"]["solves"] == 7]
    assert (len(on_draft), entry["cost"]["rollouts"]) == (22, 22)
    assert len({call["seed"] for call in on_draft}) == 22
    status = by_model.json("status")
    assert (status["rollouts_by_step"], status["spent"]["rollouts"]) == ({"try": 2}, 42)
    by_model.evolve("report", "--trials", "trials.jsonl")
    assert len((by_model.root / "trials.jsonl").read_text().splitlines()) == 40


def test_a_try_leaves_the_budget_for_measuring_and_reports_a_crash(by_model, server):
    by_model.configure(budget={"rollouts": 42})
    crash = ("write_file", {"path": "agent/crash.json", "content": '{"crashes": "all"}'})
    tries = [("try_draft", {"ids": ids}) for ids in (["task-4", "task-5", "task-6"], ["task-5"])]
    server.will("proposer", calls(crash, *tries))

    by_model.run()

    _, refused, crashed = (result["content"] for result in server.tool_results(1))
    assert "needed for measuring" in refused and "the agent fell over" in crashed
