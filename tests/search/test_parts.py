"""A policy is any curriculum, gate and promoter that fit; a method is one folder of them."""

import json
import shutil
from itertools import product
from pathlib import Path

import pytest

import git_evolve
from git_evolve.search import catalogue
from support.project import ROOT, behave, edit, fixing

FITTING = {
    *product(["whole_suite"], ["rrsi", "greedy"], ["incumbent"]),
    *product(["patterns", "epochs", "easy_to_hard"], ["batch"], ["incumbent", "evolve"]),
    *product(["survey", "whole_suite"], ["sequential"], ["incumbent", "leaders", "stack"]),
}


def use(project, curriculum, gate, promoter, **more):
    parts = {"curriculum": {"kind": curriculum}, "gate": {"kind": gate}, "parent": promoter}
    project.configure(policy=parts | more)


@pytest.mark.slow
@pytest.mark.parametrize("parts", sorted(FITTING), ids="-".join)
def test_parts_that_fit_promote_a_clear_gain(project, parts):
    project.commit({"agent/behaviour.json": '{"solves": 0}'})
    project.configure(budget={"rollouts": 400})
    use(project, *parts)
    project.will_propose(behave(solves=10))

    project.evolve("run")

    assert project.git("show", "evolve/main:agent/behaviour.json") == '{"solves": 10}'


@pytest.mark.slow
def test_all_others_are_refused_by_name_before_anything_runs(project):
    misfits = set(product(*catalogue.names().values())) - FITTING
    assert len(misfits) == 66

    for curriculum, gate, promoter in misfits:
        use(project, curriculum, gate, promoter)
        said = project.evolve("run", status=2).stderr

        assert f"does not work with `gate.kind: {gate}`" in said
        assert f"`curriculum.kind: {curriculum}`" in said or f"`parent: {promoter}`" in said
    assert project.calls == project.briefs == []


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (
            "gate:\n  kind: bach",
            "mine.yaml:2: gate.kind: there is no 'bach'. Did you mean 'batch'?",
        ),
        (
            "extends: rrsi\ngate: {kind: batch}",
            "mine.yaml:2: gate.kind: `curriculum.kind: whole_suite` does not work with "
            "`gate.kind: batch`, which needs a small batch that the parent has just run. "
            "Set curriculum.kind to easy_to_hard or epochs or patterns",
        ),
    ],
)
def test_the_refusal_points_at_the_line_that_the_user_wrote(project, policy, message):
    project.write({"mine.yaml": policy})

    assert message in project.evolve("run", "--policy", "mine.yaml", status=2).stderr
    project.configure(policy="mine.yaml")
    assert message in project.evolve("tasks", status=2).stderr


@pytest.fixture
def toy(project, own_process, monkeypatch, tmp_path):
    """A copy of the program with one more folder and one more policy, and no file changed."""
    package = tmp_path / "copy/git_evolve"
    shutil.copytree(Path(git_evolve.__file__).parent, package)
    shutil.copytree(ROOT / "tests/samples/toy_method", package / "search/methods/toy")
    parts = {"curriculum": {"kind": "first_failure"}, "gate": {"kind": "fixes_it"}}
    policy = {"extends": "rrsi", "rounds": 1, "candidates": 4, "parent": "first_come", **parts}
    (package / "policies/toy.yaml").write_text(json.dumps(policy))
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    unsafe = edit({"agent/unsafe.json": '{"fixes": [4], "breaks": [0]}'})
    project.configure(tasks={"must_pass": ["task-0"]})
    project.will_propose(
        unsafe,
        fixing("other", [5]),
        fixing("first", [4]),
        edit({"agent/cheaper.json": '{"fixes": [4], "tokens": 50}'}),
    )
    return project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("promoter", "last_two"),
    [("first_come", ["accepted", "lost"]), ("incumbent", ["lost", "accepted"])],
)
def test_a_new_method_needs_only_its_folder_and_its_policy(toy, promoter, last_two):
    toy.configure(policy={"extends": "toy", "candidates": 4, "parent": promoter})

    done = toy.evolve("run")

    log = toy.log()
    assert "aiming at the first failure" in done.stderr
    assert [failure["id"] for failure in toy.briefs[0]["failures"]] == ["task-4"]
    assert [entry["verdict"] for entry in log] == ["rejected", "rejected", *last_two]
    assert [entry["reason"] for entry in log[:2]] == [
        "failed the must-pass task 'task-0'",
        "missed it",
    ]
    assert toy.incumbent() == log[2 + last_two.index("accepted")]["commit"]
