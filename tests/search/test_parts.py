"""A policy is any curriculum, gate and promoter that fit; a method is one folder of them."""

from itertools import product

import pytest

from support.project import behave, make_tasks

FITTING = {
    *product(["whole_suite"], ["rrsi", "greedy"], ["incumbent"]),
    *product(["patterns", "epochs", "easy_to_hard"], ["batch"], ["incumbent", "evolve"]),
    *product(["survey", "whole_suite"], ["sequential"], ["incumbent", "leaders"]),
}


def use(project, curriculum, gate, promoter, **more):
    parts = {"curriculum": {"kind": curriculum}, "gate": {"kind": gate}, "parent": promoter}
    project.configure(policy=parts | more)


@pytest.mark.slow
@pytest.mark.parametrize("parts", sorted(FITTING), ids="-".join)
def test_parts_that_fit_promote_a_clear_gain(project, parts):
    project.write_suite(make_tasks("task", 10))
    project.commit({"agent/behaviour.json": '{"solves": 0}'})
    project.configure(budget={"rollouts": 400})
    use(project, *parts)
    project.will_propose(behave(solves=10))

    project.evolve("run")

    assert project.git("show", "evolve/main:agent/behaviour.json") == '{"solves": 10}'


@pytest.mark.slow
def test_all_others_are_refused_by_name_before_anything_runs(project):
    misfits = set(product(*map(set, zip(*FITTING, strict=True)))) - FITTING
    assert len(misfits) == 48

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
            "mine.yaml:2: gate.kind: should be 'sequential', 'rrsi', 'greedy' or 'batch'",
        ),
        (
            "extends: rrsi\ngate: {kind: batch}",
            "mine.yaml:2: gate.kind: `curriculum.kind: whole_suite` does not work with "
            "`gate.kind: batch`. Set curriculum.kind to patterns or epochs or easy_to_hard",
        ),
    ],
)
def test_the_refusal_points_at_the_line_that_the_user_wrote(project, policy, message):
    project.write({"mine.yaml": policy})

    assert message in project.evolve("run", "--policy", "mine.yaml", status=2).stderr
    project.configure(policy="mine.yaml")
    assert message in project.evolve("tasks", status=2).stderr
