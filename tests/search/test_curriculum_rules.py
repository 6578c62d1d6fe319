"""ActiveSaddler's rules, and splits by group."""

import pytest

from git_evolve import events
from git_evolve.config.policy import Curriculum
from git_evolve.config.schema import Tasks
from git_evolve.errors import ConfigError
from git_evolve.patterns import curriculum
from git_evolve.patterns.pattern_commands import MANIFESTS, PatternCommands, PatternError
from git_evolve.project.suite import TaskSource, load_suite
from git_evolve.records import Rating, Sighting
from git_evolve.store.state.registry import Registry
from support.project import json_lines

RECORDED = [
    ((0.95, 0.55, 0.80, 0.55), 0.6875, 0.33585),
    ((0.90, 0.60, 0.70, 0.50), 0.6750, 0.30900),
    ((0.85, 0.70, 0.45, 0.45), 0.6375, 0.24065),
    ((0.70, 0.45, 0.35, 0.60), 0.4750, 0.08145),
    ((0.05, 0.20, 0.20, 0.35), 0.2750, 0.02147),
    ((0.03, 0.15, 0.10, 0.55), 0.1825, 0.01159),
]
SETTINGS = Curriculum(kind="patterns", failures=1, successes=0)


def registry_of(*tasks_by_pattern):
    registry = Registry()
    for number, tasks in enumerate(tasks_by_pattern, 1):
        registry.apply(events.PatternRegistered(f"p{number}", f"label {number}"))
        for task in tasks:
            registry.apply(events.PatternTagged(f"p{number}", 0, Sighting(task, "commit")))
    return registry


def test_the_papers_recorded_ratings_give_its_priorities_and_chances():
    registry = registry_of(*"abcdef")
    ratings = {f"p{n}": Rating(*numbers) for n, (numbers, _, _) in enumerate(RECORDED, 1)}
    registry.apply(events.PatternsRated(0, ratings))

    rows = PatternCommands(registry, "person", SETTINGS, 0).run("score")

    assert [row["priority"] for row in rows] == pytest.approx([r[1] for r in RECORDED], abs=1e-5)
    assert [row["chance"] for row in rows] == pytest.approx([r[2] for r in RECORDED], abs=1e-5)


def test_a_floor_keeps_every_arm_in_play():
    assert curriculum.probabilities([1, 0], 0.01, 0.1) == pytest.approx([0.9, 0.1])
    assert curriculum.probabilities([1, 0, 0], 0.01, 0.5) == pytest.approx([1 / 3] * 3)


def test_activity():
    assert curriculum.next_activity(1, 1 / 3, 0.9) == pytest.approx(0.4)


def test_the_rule_prefers_broad_recent_patterns_that_have_not_resisted_repair():
    registry = registry_of("abc", "a", "a")
    registry.apply(events.PatternObserved("p3", 0, True, "missed", 1))

    def priority(pattern, now=0):
        return curriculum.priority(curriculum.rate_by_rule(registry.patterns[pattern], now))

    assert priority("p1") > priority("p2") > priority("p3")
    assert priority("p2") > priority("p2", now=20)
    registry.apply(events.PatternTagged("p3", 0, Sighting("b", "commit")))
    assert priority("p3") > priority("p2")


@pytest.mark.parametrize("role", ["proposer", "extractor", "prioritizer", "controller"])
def test_a_command_outside_the_manifest_is_refused_and_changes_nothing(role):
    registry = registry_of("a", "b")
    commands = PatternCommands(registry, role, SETTINGS, 0)
    own = {"extractor": {"register", "tag"}, "prioritizer": {"rate"}, "controller": {"decide"}}
    writing = {"register", "tag", "rate", "decide", "merge", "retire"}

    assert writing & set(MANIFESTS[role]) == own.get(role, set())
    for command in writing - own.get(role, set()):
        with pytest.raises(PatternError, match=f"The {role} may not use '{command}'"):
            commands.run(command, pattern="p1")
    assert (commands.events, commands.registry) == ([], registry)


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([0.0], ("continue", None)),
        ([-0.2], ("continue", None)),
        ([-0.2, -0.1], ("switch", None)),
        ([-0.2, 0.1], ("cherry_pick", 2)),
        ([0.0, -0.2, 0.1], ("revert", 2)),
        ([-0.2, 0.3], ("continue", None)),
    ],
)
def test_the_next_parent(gains, expected):
    nodes = {
        n: curriculum.Node(n, 0.5 + sum(gains[:n]), gain, list(range(1, n + 1)))
        for n, gain in enumerate(gains, 1)
    }

    assert curriculum.next_step(nodes[len(gains)], 0.5, [], nodes) == curriculum.Step(*expected)


def grouped(**keys):
    tasks = [{"id": n, "repo": f"r{n % 20}"} for n in range(100)]
    files = {"all.jsonl": tasks, "a.jsonl": tasks[:10], "b.jsonl": tasks[10:21]}
    return load_suite(
        Tasks(**keys), TaskSource(()), lambda key, path: json_lines(files[path]).encode()
    )


def test_a_group_never_straddles_two_splits():
    suite = grouped(file="all.jsonl", group_by="repo")

    assert len({(task.record["repo"], task.split) for task in suite.all}) == 20
    assert {task.split for task in suite.all} == {"evolve", "dev", "heldout"}
    with pytest.raises(ConfigError, match="the group 'r0' has tasks in both evolve and dev"):
        grouped(evolve="a.jsonl", dev="b.jsonl", group_by="repo")
    with pytest.raises(ConfigError, match="has no 'rpeo'"):
        grouped(file="all.jsonl", group_by="rpeo")
