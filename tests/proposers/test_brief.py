"""What a brief tells a proposer of the run, through the real command."""

import re

from support.patches import PAGES, TIMEOUTS, patch, with_three_weaknesses


def tool(name, *tasks, **more):
    step = patch(name, *tasks, **more)
    step["edits"][0]["component"] = "client_tool"
    return step


def test_it_gives_the_score_limits_and_budget_and_never_asks_to_prune_the_best_edit(project):
    with_three_weaknesses(project).configure(
        about="It books vans.",
        guards={"valid": {"max_drop": 0.02}},
        budget={"rollouts": 400, "proposals": 4},
    )
    project.write({"agent/behaviour.json": '{"solves": 20, "metrics": {"valid": 1}}'})
    project.config["policy"] = {"steering": {"prune_window": 1}, "mixes": {"drafting_share": 0.6}}
    project.configure()

    invalid = patch("invalid", PAGES, metrics={"valid": 0.5})
    steps = tool("best", TIMEOUTS), tool("bad", breaks=range(20)), invalid

    project.run(*steps, flags=["--rounds", "4"])

    first, *_, last = project.briefs
    survey = [call for call in project.calls if call["trial"] == 0]
    assert first["about"] == "It books vans."
    assert first["score"] == round(sum(c["task"]["n"] < 20 for c in survey) / len(survey), 4)
    assert first["guards"] == {"valid": {"max_drop": 0.02}}
    assert (first["max_cost_growth"], first["cost_growth"]) == (0.5, 0)
    assert first["budget_left"] == {"rollouts": 400 - len(survey), "proposals": 4}
    assert last["budget_left"]["proposals"] == 1
    best, bad, guarded = last["history"]
    assert re.match(r"not in the lead for now \(.*valid.* 0\.[45]", guarded["reason"])
    assert best["won"] and bad["score_change"] < 0 < best["score_change"]
    assert last["prune"] == []
    # The survey ran without the best edit, which the last brief's files have.
    assert "agent/patch-best.json" in last["directory"]
    assert not any(each["other_harness"] for each in first["failures"])
    assert any(each["other_harness"] for each in last["failures"])
