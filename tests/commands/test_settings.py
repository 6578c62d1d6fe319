"""A setting takes effect or is named in a warning, and equal settings share their trials."""

import re
import shlex

import pytest
import yaml

from git_evolve.config.policy import shipped_policies
from support.project import behave
from support.releases import RELEASES, open_stored, paid

MODEL = "claude-sonnet-5-5"
AGENT = {"agent": "claude-code"}


def warnings_of(project, *flags, **changes):
    """`rejudge` loads the config as the other commands do, and runs nothing."""
    if not project.git("branch", "--list", "evolve/main"):
        project.evolve("run", "--rounds", "0")
    project.commit({"evolve.yaml": yaml.safe_dump(project.config | changes)})
    said = project.evolve("rejudge", *flags).stderr
    return set(re.findall(r"\S+:\d+: ([\w.]+): has no effect", said))


IDLE = [
    ({"tasks": {"evolve": "evals/evolve.jsonl", "split": {"dev": 0.1}}}, "tasks.split"),
    ({"tasks": {"file": "evals/evolve.jsonl", "split": {"dev": 0.1}}}, ""),
    (
        {
            "proposer": {
                "model": MODEL,
                "env": ["A"],
                "timeout_seconds": 9,
                "usd_per_call": 1,
                "max_turns": 3,
            }
        },
        "proposer.env proposer.timeout_seconds proposer.usd_per_call",
    ),
    ({"proposer": {"command": "true", "max_turns": 3, "env": ["A"]}}, "proposer.max_turns"),
    ({"proposer": {"search": {}, "timeout_seconds": 3}}, "proposer.timeout_seconds"),
    (
        {
            "proposer": AGENT
            | {
                "model": {"name": MODEL, "provider": "vertex", "base_url": "http://127.0.0.1:9"},
                "max_turns": 3,
            }
        },
        "proposer.model.provider proposer.model.base_url",
    ),
    (
        {
            "proposer": {
                "agent": "codex",
                "model": {"name": "m", "price": {"input": 1, "output": 1}},
                "max_turns": 3,
            }
        },
        "proposer.max_turns",
    ),
    ({"model": {"name": MODEL, "region": "eu", "project": "p"}}, "model.region model.project"),
    (
        {"model": {"name": MODEL, "provider": "bedrock", "region": "eu", "project": "p"}},
        "model.project",
    ),
    (
        {
            "grader": {
                "exact": "answer",
                "jobs": 2,
                "batch_size": 2,
                "env": ["A"],
                "ignore_case": True,
            }
        },
        "grader.jobs grader.batch_size grader.env",
    ),
    (
        {"grader": {"judge": "Polite.", "jobs": 2, "model": {"name": MODEL, "region": "eu"}}},
        "grader.model.region",
    ),
    ({"runner": {"kind": "per_task", "command": "true", "batch_size": 2}}, "runner.batch_size"),
]


def test_a_warning_names_each_setting_without_effect_and_no_other(project):
    found = [warnings_of(project, **changes) for changes, _ in IDLE]

    assert found == [set(keys.split()) for _, keys in IDLE]


def test_no_shipped_policy_draws_a_warning_nor_a_whole_copy_of_one(project):
    project.write({"mine.yaml": shipped_policies()["rrsi"].replace(b"kind: rrsi", b"kind: greedy")})

    for name in [*shipped_policies(), "mine.yaml"]:
        assert warnings_of(project, "--policy", name) == set()


def test_a_run_goes_on_despite_such_a_setting_and_check_lists_it(project):
    project.configure(proposer={"max_turns": 3})
    project.will_propose(behave(solves=9))
    warning = "proposer.max_turns: has no effect for a `command` proposer."

    assert warning in project.evolve("run").stderr
    assert project.log()[0]["verdict"] == "accepted"
    assert warning in project.json("check")["warnings"][0]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("gate: {noise_band: 0.1}", "gate.noise_band: has no effect with `gate.kind: sequential`"),
        ("extends: rrsi\nmixes: {luck: 1}", "mixes: has no effect with `gate.kind: rrsi`"),
        ("stack: {proof_share: 0.1}", "stack: unknown key"),
        ("parent: stack", "parent: should be 'incumbent', 'leaders' or 'evolve'"),
        ("gate: {kind: greedy}", "or start from `extends: rrsi-capped`"),
    ],
)
def test_a_key_of_another_method_is_refused_with_the_fix(project, policy, message):
    project.write({"mine.yaml": policy})

    assert message in project.evolve("run", "--policy", "mine.yaml", status=2).stderr
    assert project.calls == []


@pytest.mark.slow
def test_settings_that_mean_the_same_share_their_trials(project):
    runner = project.config["runner"]
    project.run(behave(solves=6), *[behave(solves=5)] * 9, flags=["--rounds", "1"])
    project.evolve("test")

    for same in (
        {"timeout_seconds": 1800},
        {"command": shlex.join(runner["command"])},
        {"env": runner["env"] * 2},
    ):
        project.configure(runner=same)
        project.evolve("run", "--rounds", "1")
        project.evolve("test")

    assert project.repeats == 0
    project.configure(runner={"timeout_seconds": 1799})
    project.evolve("run", "--rounds", "1")
    assert project.repeats > 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "timeout"), [("rrsi", 1800), ("activesaddler", None)])
def test_so_do_the_trials_that_the_first_release_stored(project, monkeypatch, name, timeout):
    stored = open_stored(project, monkeypatch, RELEASES[0] / f"{name}.bundle")
    project.config = yaml.safe_load((project.root / "evolve.yaml").read_text())
    assert project.config["runner"].get("timeout_seconds") != timeout
    project.configure(runner={"timeout_seconds": timeout})

    for command in stored["goes_on_with"]:
        project.evolve(*command)

    assert project.calls
    assert set(paid(project.calls)) & set(stored["paid"].split()) == set()
