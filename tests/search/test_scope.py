"""What is promoted is byte for byte what was screened and measured."""

import pytest

from support.project import fixing

NOTES = "agent/notes.md"
NARROWER = ["agent/system.md", "agent/*.json"]


@pytest.fixture(autouse=True)
def notes(project):
    project.commit({NOTES: "The user's notes.\n"})


def with_notes(tasks):
    return fixing("first", tasks, **{"notes.md": "Never measured.\n"})


def promoted_notes(project):
    return project.git("show", f"evolve/main:{NOTES}")


@pytest.mark.slow
def test_a_waiting_candidate_whose_file_has_left_the_harness_is_not_promoted(project):
    project.use_default_policy(noise=0.1)
    project.configure(budget={"rollouts": 600})
    project.will_propose(with_notes(range(4, 16)), fixing("second", range(16, 30)))
    project.world(errors_from_call=75)
    project.evolve("run", status=3)
    assert project.log()[0]["verdict"] == "pending"
    project.world()
    project.configure(harness=NARROWER)

    first, second, *_ = project.run()

    assert (first["verdict"], second["verdict"]) == ("invalid", "accepted")
    assert NOTES in first["reason"]
    assert promoted_notes(project) == "The user's notes."


@pytest.mark.parametrize("policy", ["rrsi", "activesaddler"])
def test_nor_is_one_of_a_round_that_was_interrupted(project, policy):
    project.write({"agent/behaviour.json": '{"solves": 1}'})
    project.configure(policy={"extends": policy})
    project.configure(runner={"retries": 0})
    stop_once_drafted = f"echo '{{\"errors\": \"all\"}}' > '{project.outside}/world.json'"
    project.will_propose(with_notes(range(10)) | {"shell": stop_once_drafted})
    project.evolve("run", status=3)
    project.world()
    project.configure(harness=NARROWER)

    first, *_ = project.run()

    assert first["verdict"] == "invalid"
    assert promoted_notes(project) == "The user's notes."


def test_nor_can_a_held_one_be_approved(project):
    project.configure(sensitive=[NOTES])
    project.run(with_notes(range(10)))
    project.configure(harness=NARROWER, sensitive=None)

    said = project.evolve("approve", "1", status=2).stderr

    assert f"it changes {NOTES}" in said
    assert promoted_notes(project) == "The user's notes."


@pytest.mark.slow
def test_an_accepted_edit_of_such_a_file_leaves_the_branch_before_more_is_promoted(project):
    project.run(with_notes(range(4, 7)))
    project.configure(harness=NARROWER)
    project.will_propose(with_notes(range(4, 7)), fixing("second", range(7, 10)))

    *_, second = project.run(flags=["--rounds", "1"])

    assert second["verdict"] == "accepted"
    assert promoted_notes(project) == "The user's notes."
    assert project.git("diff", "--name-only", "main", "evolve/main", "--", "agent").split() == [
        "agent/first.json",
        "agent/second.json",
    ]
    for command in ("status", "log", "show 2", f"blame evolve/main {NOTES}", "report", "audit"):
        project.evolve(*command.split())
