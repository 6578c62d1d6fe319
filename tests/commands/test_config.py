"""A mistake gets one message with the file, the key and the fix."""

import pytest
import yaml

from git_evolve.config.schema import Tasks
from git_evolve.project.suite import TaskSource, load_suite
from support.project import json_lines, make_tasks

VALID = """\
harness: [agent/]
tasks: evals/evolve.jsonl
runner: {command: python evals/run.py}
proposer: {search: {}}
"""


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (VALID.replace("runner", "runer"), ":3: runer: unknown key. Did you mean 'runner'?"),
        (VALID.replace("harness: [agent/]", ""), ": harness: is missing. For example: harness: ["),
        (
            VALID.replace("py}", "py, jobs: many}"),
            "runner.jobs: should be an integer, but is 'many'. For example: jobs: 4",
        ),
        (VALID + "budget:\n  usd: -5", ":6: budget.usd: should be greater than or equal to 0"),
        (VALID + "budget: {rollouts: yes}", "rollouts: should be an integer, but is True"),
        (VALID + "budget: {rollouts: '1.5'}", "rollouts: should be an integer, but is '1.5'"),
        (VALID + "budget: {usd: '-5'}", "budget.usd: should be greater than or equal to 0"),
        (VALID + "budget: 100", "budget: should be a mapping, but is 100. For example: budget: {"),
        (
            VALID + "policy: rsi",
            "'rsi' is neither a shipped policy nor a committed file. Did you mean 'rrsi'?",
        ),
        (
            VALID + "policy:\n  gate:\n    noise_bnad: 1",
            ":7: policy.gate.noise_bnad: unknown key. Did you mean 'noise_band'?",
        ),
        (VALID + "policy: {edits: {min: 9}}", "policy.edits: min (9) is above max (4). Lower min."),
        (VALID + "harness: [x]", ":5: harness: given twice. Keep one."),
        (VALID + "budget: {usd: 1\n\tx", "not valid YAML"),
        (VALID.replace("agent/", "agnet/"), "harness: agnet matches no committed file"),
        (VALID.replace("agent/", "../agent"), "harness.0: '../agent' is not in the repository"),
        (
            VALID.replace("evolve.jsonl", "all.csv"),
            ":2: tasks: evals/all.csv is not in the repository",
        ),
        (
            VALID.replace("run.py", "rnu.py"),
            "runner.command: evals/rnu.py is not in the repository",
        ),
        (
            VALID.replace("evals/evolve.jsonl", "{file: evals/evolve.jsonl, private: [anser]}"),
            "Did you mean 'answer'?",
        ),
        (VALID.replace("{}}", "{}, command: x}"), "proposer: give exactly one of"),
        (VALID.replace("proposer: {search: {}}", ""), "proposer: is missing, and `run` needs one"),
        (VALID + "hooks: [lint]", "hooks: .pre-commit-config.yaml is not in the repository"),
        ("", "should be a mapping, but is empty. Its keys: harness, tasks"),
    ],
)
def test_a_mistake_in_the_config(project, config, message):
    project.commit({"evolve.yaml": config})

    done = project.evolve("run", status=2)

    [line] = done.stderr.splitlines()
    assert line.startswith("error: evolve.yaml")
    assert message in line
    assert done.stdout == ""
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_policy_file_extends_another_and_is_named_in_its_mistakes(project):
    project.commit({"a.yaml": "extends: b.yaml\nrounds: 2", "b.yaml": "extends: rrsi\nround: 3"})
    project.configure(policy="a.yaml")
    assert "b.yaml:2: round: unknown key" in project.evolve("run", status=2).stderr

    project.commit({"b.yaml": "extends: a.yaml"})
    assert "extends itself" in project.evolve("run", status=2).stderr

    project.commit({"b.yaml": "candidates: 3"})
    assert project.json("run")["spent"]["proposals"] == 6


@pytest.mark.parametrize("new_id", ["task-3", "another"])
def test_splits_that_share_a_task_are_refused(project, new_id):
    project.commit({"evals/dev.jsonl": json_lines([make_tasks("task", 10)[3] | {"id": new_id}])})

    assert f"overlap: both hold the task '{new_id}'" in project.evolve("run", status=2).stderr


def test_one_file_is_split_by_a_stable_hash():
    def splits(tasks):
        suite = load_suite(
            Tasks(file="all.jsonl"), TaskSource(()), lambda key, path: json_lines(tasks).encode()
        )
        return {task.id: task.split for task in suite.all}

    few, many = splits(make_tasks("t", 100)), splits(make_tasks("t", 400)[::-1])

    assert few.items() <= many.items()
    assert 170 < list(many.values()).count("evolve") < 230
    assert 75 < list(many.values()).count("heldout") < 125


def test_quoted_numbers_and_empty_keys_are_read_as_they_were_meant(project):
    project.configure(runner={"jobs": 2}, budget={"rollouts": 1000}, policy={"candidates": None})
    plain = project.json("check")

    project.config |= dict.fromkeys(["about", "guards", "cost", "redact", "components"])
    project.config |= {"instructions": 2026, "budget": {"rollouts": "1e3", "period": None}}
    project.config["runner"] |= {"jobs": "2", "check_files": "true", "depends": None}
    project.config["policy"] |= {"candidates": None, "gate": {"trials": None}, "edits": None}
    project.write({"evolve.yaml": yaml.safe_dump(project.config)})

    assert project.json("check") == plain
