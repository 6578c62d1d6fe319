"""ActiveSaddler's stories, end to end."""

import json
from collections import Counter

import pytest

from git_evolve import events
from git_evolve.records import Sighting
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import RunLog
from support.model_server import calls, says
from support.project import HERE, edit, json_lines

NOTHING = {"edits": []}


def saddle(project, evolve, dev, policy="activesaddler", **curriculum):
    """`evolve` and `dev` name each task's weakness."""

    def tasks(prefix, weaknesses):
        return json_lines(
            {"id": f"{prefix}-{n}", "n": n, "weakness": name, "category": name}
            for n, name in enumerate(weaknesses.split())
        )

    project.commit(
        {
            "evals/evolve.jsonl": tasks("task", evolve),
            "evals/dev.jsonl": tasks("dev", dev),
            "evals/run.py": (HERE / "weak_runner.py").read_text(),
        }
    )
    project.config["policy"] = {"extends": policy, "curriculum": curriculum}
    project.configure(tasks={"private": None, "heldout": None})


def patch(name, *lines):
    return edit({f"agent/{name}.txt": "\n".join(lines) + "\n"}, f"Patch {name}.", "control_flow")


def play(project, rounds, *steps):
    return project.run(*steps, flags=["--rounds", str(rounds)])


def rows(project, *arguments):
    output = project.evolve("pattern", *arguments, "--json").stdout
    return [json.loads(line) for line in output.splitlines()]


def batches(project):
    return list(RunLog(Repository(project.root), "main").state.batches.values())


def harness(project, ref="evolve/main"):
    names = project.git("ls-tree", "--name-only", f"{ref}:agent").split()
    return {name.removesuffix(".txt") for name in names if name.endswith(".txt")}


@pytest.mark.slow
def test_a_first_repair_misses_the_arm_is_pulled_again_and_the_second_lands(project):
    saddle(project, "timeout timeout fine", "timeout fine")

    missed, landed = play(project, 3, NOTHING, patch("a", "tries"), patch("b", "repairs timeout"))

    assert (missed["verdict"], missed["cost"]["rollouts"]) == ("rejected", 2)
    assert (landed["verdict"], landed["cost"]["rollouts"]) == ("accepted", 2 + 2)
    assert (landed["score"]["base"], landed["score"]["candidate"]) == (0.5, 1)
    [pattern] = rows(project, "list")
    assert pattern["label"] == "The tool … timed out after … s in …"
    assert sorted(pattern["tasks"]) == ["task-0", "task-1"]
    assert (pattern["status"], pattern["repaired_by"]) == ("retired", project.incumbent())
    history = [(r["pulled"], r["result"], r["intents"]) for r in rows(project, "history", "p1")]
    assert history[:2] == [(True, "repaired", ["Patch b."]), (True, "missed", ["Patch a."])]
    first, _, last = project.briefs
    assert (first["target"], first["phase"]) == (None, "capability")
    assert (last["target"], last["phase"]) == (pattern["label"], "steering")
    assert last["lessons"] == ["Candidate 2 did not fix 2 tasks: Patch a."]
    assert "dev-" not in json.dumps(project.briefs)
    status = project.json("status")
    assert status["curriculum"] == {
        "failure_hit_rate": 1,
        "failures": 2,
        "failures_later_fixed": 2,
        "pulls": 2,
        "draws": 1,
        "open_arms_at_pulls": 1,
        "open_arms_at_draws": 0,
    }
    assert status["usd"] == {"agent": pytest.approx(len(project.calls) / 100), "optimizer": 0}
    assert "2 of 2 tasks later fixed" in project.evolve("status").stdout


@pytest.mark.slow
def test_a_lucky_pass_with_no_patch_does_not_retire_an_arm(project):
    saddle(project, "timeout", "timeout")
    project.world(lucky=[1])

    play(project, 2, NOTHING, patch("b", "repairs timeout"))

    [pattern] = rows(project, "list")
    assert (pattern["status"], pattern["activity"]) == ("open", 0.1)
    assert len(project.briefs) == 1  # a batch that passes needs no patch
    assert play(project, 1)[0]["verdict"] == "accepted"


@pytest.mark.slow
def test_an_arm_that_keeps_passing_is_retired_and_wakes_when_rediscovered(project):
    saddle(project, "timeout", "timeout")
    project.world(lucky=[1, 2, 3])

    play(project, 4)
    assert rows(project, "list")[0]["status"] == "retired"
    play(project, 1)

    assert rows(project, "show", "p1")[0]["reason"] == "seen again in task-0"


@pytest.mark.slow
def test_a_repair_that_is_later_lost_is_found_again(project):
    saddle(project, "timeout parsing", "timeout parsing", batch=1)
    play(project, 1)
    first = project.briefs[0]["failures"][0]["task"]["weakness"]
    other = "parsing" if first == "timeout" else "timeout"
    overwrite = patch("a", f"repairs {other}")

    play(project, 2, NOTHING, patch("a", f"repairs {first}"), overwrite)
    assert [pattern["status"] for pattern in rows(project, "list")] == ["retired", "retired"]
    play(project, 3)

    assert rows(project, "show", "p1")[0]["status"] == "open"
    assert any(batch.refill for batch in batches(project))


def stage_slip(project, second, policy_rounds=2):
    """Candidate 1 repairs timeouts but loses on dev; candidate 2 is built on it."""
    saddle(project, "timeout parsing dates", "parsing dates x x x y", "autosaddler")
    return play(project, policy_rounds, patch("a", "repairs timeout", "breaks x"), *second)


def test_dev_does_not_veto_and_a_good_edit_is_picked_off_a_bad_line(project):
    slip, good, picked = stage_slip(project, [patch("b", "repairs parsing")])

    assert [e["verdict"] for e in (slip, good, picked)] == ["pending", "pending", "accepted"]
    assert project.git("rev-parse", f"{good['commit']}^") == slip["commit"]
    assert project.note("evolve/main")["origin"] == "cherry-pick of candidate 2"
    assert harness(project) == {"b"}


def test_a_conflict_costs_a_candidate_and_never_the_run(project):
    rewrites = patch("a", "repairs timeout", "breaks x", "repairs parsing")

    *_, conflict, onward = stage_slip(project, [rewrites, patch("c", "repairs dates")], 3)

    assert (conflict["verdict"], conflict["commit"]) == ("invalid", None)
    assert "conflicts" in conflict["reason"]
    assert onward["verdict"] == "accepted"
    assert harness(project) == {"c"}


@pytest.mark.slow
def test_a_second_slip_switches_back_to_the_best(project):
    stage_slip(project, [patch("b", "repairs parsing", "breaks y"), patch("c", "repairs dates")], 3)

    assert harness(project) == {"c"}


def step(action, candidate=None):
    return says({"action": action, "candidate": candidate})


@pytest.mark.usefixtures("analysed")
@pytest.mark.slow
def test_a_new_best_from_another_line_lands_as_a_merge_with_exactly_its_tree(project, server):
    saddle(project, "timeout parsing dates", "parsing dates dates dates x", "autosaddler")
    server.will("evolver", step("switch"), step("switch", 1))

    slip, best, _, winner = play(
        project,
        4,
        patch("a", "repairs timeout", "breaks x"),
        patch("b", "repairs parsing"),
        patch("c", "repairs timeout", "breaks x"),
        patch("d", "repairs dates"),
    )

    assert project.git("rev-parse", "evolve/main^1", "evolve/main^2").split() == [
        best["commit"],
        winner["commit"],
    ]
    assert project.git("diff", "evolve/main", winner["commit"]) == ""
    assert project.note(slip["commit"])["verdict"] == "accepted"
    assert project.note("evolve/main")["hypothesis"] == "Patch d."


@pytest.mark.slow
@pytest.mark.usefixtures("analysed")
def test_reverting_a_repair_reopens_its_pattern(project, server):
    saddle(project, "timeout", "x x", "activesaddler")
    server.will("symptoms", says("", "refusal"))
    server.will("evolver", step("revert", 1))

    slip, revert = play(project, 1, patch("a", "repairs timeout", "breaks x"))
    assert rows(project, "list")[0]["repaired_by"] == slip["commit"]
    assert revert["origin"] == "revert of candidate 1"
    assert harness(project, revert["commit"]) == set()
    play(project, 1)

    [pattern] = rows(project, "show", "p1")
    assert (pattern["status"], pattern["repaired_by"]) == ("open", None)
    assert pattern["reason"] == f"its repair, {slip['commit'][:7]}, is gone"


@pytest.mark.usefixtures("analysed")
@pytest.mark.slow
def test_the_model_roles_work_through_their_manifests_and_nothing_else(project, server):
    saddle(project, "timeout timeout timeout timeout timeout", "timeout", batch=2)
    worded = {"task": "x", "symptom": "Waits for a dead tool.", "cause": "No deadline."}
    rating = {"severity": 1, "fixability": 1, "breadth": 1, "side_effect": 0}
    tags = [
        ("pattern_tag", {"pattern": p, "task": f"task-{n}"}) for p in ("p1", "p2") for n in range(5)
    ]
    server.will("symptoms", says({"symptoms": [worded]}))
    server.will(
        "extractor",
        calls(
            *(("pattern_register", {"label": label}) for label in ("Waits.", "Never retries.")),
            ("pattern_rate", {"pattern": "p1", **rating}),
            ("pattern_merge", {"pattern": "p1", "into": "p2"}),
            ("pattern_tag", {"pattern": "p1", "task": "dev-0"}),
            *tags,
        ),
    )
    server.will(
        "controller",
        calls(("pattern_register", {"label": "Mine."}), ("pattern_decide", {"action": "pull"})),
    )
    server.will("prioritizer", calls(("pattern_rate", {"pattern": "p2", **rating})))
    server.will("reflector", says({"lessons": ["The retry was never reached."]}))

    play(project, 3, NOTHING, patch("a", "tries"))

    assert "Waits" not in json.dumps(server.requests["symptoms"])
    offered = {tool["name"] for tool in server.requests["extractor"][0]["tools"]}
    assert {"pattern_register", "pattern_tag"} <= offered
    assert not offered & {"pattern_rate", "pattern_decide", "pattern_merge"}
    results = server.requests["extractor"][1]["messages"][-1]["content"]
    assert [result["is_error"] for result in results[:5]] == [False, False, True, True, True]
    patterns = rows(project, "list")
    assert sorted(pattern["label"] for pattern in patterns) == ["Never retries.", "Waits."]
    assert [len(pattern["tasks"]) for pattern in patterns] == [2, 2]  # only the batch's failures
    registry = RunLog(Repository(project.root), "main").state.registry
    assert [registry.patterns[p].ratings[1].severity == 1 for p in ("p1", "p2")] == [False, True]
    assert 0 not in registry.patterns["p1"].ratings
    assert project.briefs[-1]["lessons"] == ["The retry was never reached."]
    assert project.json("status")["usd"]["optimizer"] > 0


@pytest.mark.slow
@pytest.mark.usefixtures("analysed")
def test_a_roles_prompt_does_not_grow_with_the_registry(project, server):
    saddle(project, "timeout timeout timeout timeout", "timeout", batch=1)
    project.configure(proposer={"command": None, "model": project.config["model"]})
    sizes = {}
    for name, count in (("few", 10), ("many", 500)):
        project.evolve("run", "--name", name, "--rounds", "0")
        with RunLog.writing(Repository(project.root), name) as log:
            for kind in (
                lambda n: events.PatternRegistered(f"p{n}", f"The agent mishandles situation {n}"),
                lambda n: events.PatternTagged(f"p{n}", 0, Sighting("task-0", log.state.start)),
            ):
                log.record(*map(kind, range(1, count + 1)))
        server.requests.clear()
        server.will("symptoms", says({"symptoms": [{"task": "t", "symptom": "s", "cause": "c"}]}))
        for role in ("extractor", "controller", "prioritizer", "proposer"):
            server.will(role, calls(("pattern_list", {}), ("pattern_score", {})))
        project.evolve("run", "--name", name, "--rounds", "1")
        sizes[name] = {role: len(json.dumps(sent[-1])) for role, sent in server.requests.items()}

    assert set(sizes["many"]) >= {"symptoms", "extractor", "controller", "prioritizer", "proposer"}
    for role, size in sizes["many"].items():
        assert size <= 2 * sizes["few"][role]


@pytest.mark.slow
def test_a_person_corrects_the_registry(project):
    saddle(project, "timeout timeout timeout timeout timeout", "timeout", batch=1)
    play(project, 1)

    assert rows(project, "register", "Hangs on a tool")[0]["id"] == "p2"
    project.evolve("pattern", "tag", "p2", "task-4", "--cause", "No deadline.")
    numbers = ["--severity=.95", "--fixability=.55", "--breadth=.8", "--side-effect=.55"]
    project.evolve("pattern", "rate", "p2", *numbers)
    assert {r["id"]: r["priority"] for r in rows(project, "score")}["p2"] == 0.6875
    project.evolve("pattern", "merge", "p2", "p1")
    project.evolve("pattern", "decide", "draw")
    journal = project.git("rev-parse", "refs/evolve/journal")
    for refused in (["tag", "p1", "dev-0"], ["show", "p9"], ["merge", "p1", "p2"]):
        project.evolve("pattern", *refused, status=2)
    assert project.git("rev-parse", "refs/evolve/journal") == journal
    play(project, 1)

    assert batches(project)[1].pattern is None
    assert "cause: No deadline." in project.evolve("pattern", "show", "p2").stdout
    for command in (["list"], ["score"], ["scenarios", "p1"], ["history", "p1"]):
        assert project.evolve("pattern", *command).stdout.strip()
    assert rows(project, "retire", "p1")[0]["status"] == "retired"


@pytest.mark.slow
def test_the_default_budget_is_ten_rollouts_a_task_and_a_catch_all_is_no_arm(project):
    saddle(project, "vague vague fine", "vague")

    status = project.json("run")

    assert status["budget"] == {"rollouts": 40}
    assert 40 - 7 < len(project.calls) <= 40
    assert rows(project, "list") == []
    assert project.json("check")["expected"]["rollouts"] <= 40


@pytest.mark.parametrize("at_call", [4, 7, 10])
@pytest.mark.slow
def test_a_round_resumes_after_an_outage_at_any_step(project, at_call):
    saddle(project, "timeout timeout fine", "timeout fine")
    project.configure(runner={"retries": 0})
    project.will_propose(patch("b", "repairs timeout"))
    project.world(errors_from_call=at_call - 1)
    project.evolve("run", "--rounds", "1", status=3)
    project.world()

    [entry] = play(project, 1)

    assert entry["verdict"] == "accepted"
    assert len(rows(project, "scenarios", "p1")) == 2
    assert project.json("status")["spent"]["rollouts"] == 2 + 3 + 3 + 2


@pytest.mark.slow
def test_shuffled_epochs_see_every_task_once_in_each(project):
    saddle(project, "fine " * 7, "fine", "autosaddler")

    play(project, 6)

    seen = [task for batch in batches(project) for task in batch.tasks]
    assert len(set(seen[:7])) == len(set(seen[7:])) == 7
    assert seen[:7] != seen[7:]


@pytest.mark.parametrize("policy", ["autosaddler-easy-tasks", "autosaddler-easy-categories"])
@pytest.mark.slow
def test_the_passes_that_find_an_easy_to_hard_order_are_paid_for(project, policy):
    saddle(project, "timeout fine timeout fine", "fine", policy, batch=2)

    play(project, 2)

    assert [set(b.tasks) for b in batches(project)] == [{"task-1", "task-3"}, {"task-0", "task-2"}]
    assert project.json("status")["spent"]["rollouts"] == 1 + 5 * 4 + 4


@pytest.mark.parametrize(
    ("arms", "labels"),
    [("category", ["timeout", "vague"]), ("task", ["task-0", "task-1", "task-2"])],
)
@pytest.mark.slow
def test_category_and_task_arms(project, arms, labels):
    saddle(project, "timeout timeout vague", "fine", f"activesaddler-{arms}-arms")

    play(project, 1)

    assert sorted(pattern["label"] for pattern in rows(project, "list")) == labels


@pytest.mark.slow
def test_uniform_priority_and_a_fixed_schedule(project):
    weaknesses = "timeout " * 9 + "parsing dates dates"
    saddle(project, weaknesses, "fine", "activesaddler-fixed-draws", priority="uniform", batch=5)

    play(project, 7)

    assert [b.round for b in batches(project) if b.pattern is None] == [0, 5]
    chances = Counter(row["chance"] for row in rows(project, "score"))
    assert len(chances) == 1 < chances.total()


def test_the_policy_names_what_it_lacks(project):
    project.config["policy"] = "activesaddler-category-arms"
    project.configure()
    assert "has no 'category'" in project.evolve("run", status=2).stderr

    project.configure(tasks={"dev": None})
    assert "has no dev tasks" in project.evolve("run", status=2).stderr
