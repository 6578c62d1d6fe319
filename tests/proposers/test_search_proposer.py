"""The proposer that needs no model."""

import pytest

from git_evolve.proposers.search import drop_moves, sections
from git_evolve.proposers.settings_files import SettingError, write_setting

BEHAVIOUR = "agent/behaviour.json"


def searching(project, settings=None, rounds=20, **gate):
    search = {"settings": {BEHAVIOUR: settings}} if settings else {}
    project.configure(
        proposer={"command": None, "search": search}, policy={"rounds": rounds, "gate": gate}
    )


def test_it_climbs_a_setting_repeats_nothing_and_stops_when_it_is_out_of_moves(project):
    searching(project, {"solves": [1, 2, 4, 6, 9]})

    entries = project.run()

    assert project.git("show", f"evolve/main:{BEHAVIOUR}") == '{"solves": 9}'
    assert "Setting solves to 9 (from 6) may score better" in [
        entry["hypothesis"][:45] for entry in entries if entry["verdict"] == "accepted"
    ]
    assert len({entry["hypothesis"] for entry in entries}) == len(entries) <= 5
    assert project.json("status")["stopped"] == "the proposer has nothing left to try"
    project.git("merge", "--quiet", "evolve/main")
    assert "Next: change `proposer`" in project.evolve("status").stdout


def test_with_no_settings_it_drops_sections_but_spares_placeholders(project):
    prompt = "# Role\nBe careful.\n\n# Input\n{question}\n\n# Mood\nBe cheerful.\n"
    project.commit({"agent/system.md": prompt, "agent/README.md": "One.\n\nTwo.\n"})
    searching(project)

    entries = project.run()

    drafts = {project.git("show", f"{entry['commit']}:agent/system.md") for entry in entries}
    assert drafts == {
        "# Input\n{question}\n\n# Mood\nBe cheerful.",
        "# Role\nBe careful.\n\n# Input\n{question}",
    }


def test_it_reverts_a_kept_edit_that_was_never_proven(project):
    project.commit({BEHAVIOUR: '{\n"solves": 4,\n"tokens": 100\n}\n'})
    searching(project, {"tokens": [100, 99]}, rounds=1)
    project.run()
    project.configure(proposer={"search": {"settings": {BEHAVIOUR: {"solves": [4, 8]}}}})

    saving, gain, revert = project.run(flags=["--rounds", "5"])

    assert (saving["verdict"], gain["verdict"]) == ("accepted", "accepted")
    assert revert["hypothesis"].startswith("Reverting candidate 1")
    assert (
        project.git("show", f"{revert['commit']}:{BEHAVIOUR}")
        == '{\n"solves": 8,\n"tokens": 100\n}'
    )


def test_with_single_moves_spent_it_bundles_those_that_gained(project):
    script = (project.root / "evals/run.py").read_text()
    project.commit(
        {
            "evals/run.py": script.replace(
                '< agent["solves"]', '< agent["solves"] + agent["more"]'
            ),
            BEHAVIOUR: '{"solves": 4, "more": 0}',
        }
    )
    searching(project, {"solves": [4, 5], "more": [0, 1]}, noise_band=0.15, score_weight=0)

    entries = project.run()

    assert [entry["verdict"] for entry in entries] == ["rejected", "rejected", "accepted"]
    assert len(entries[2]["hypothesis"]) == 2


def test_a_setting_that_is_not_there_is_refused_before_spending(project):
    searching(project, {"solvs": [1, 2]})

    assert "solvs: is not in that file" in project.evolve("run", status=2).stderr
    assert project.calls == []


@pytest.mark.parametrize(
    ("path", "key", "value", "before", "after"),
    [
        ("a.yaml", "m.k", 3, "# top\nm:\n  k: 1   # why\n", "# top\nm:\n  k: 3   # why\n"),
        ("a.yaml", "k", "no", "k: 'yes'\r\nz: 1\r\n", "k: 'no'\r\nz: 1\r\n"),
        ("a.yaml", "m.1.k", "a, b", "m: [0, {k: x}]", "m: [0, {k: 'a, b'}]"),
        ("a.yaml", "k", 1e-05, "k:\nz: 1\n", "k: 1.0e-05\nz: 1\n"),
        ("a.yaml", "k", "a\nb", "k: |\n  é\nz: 1\n", 'k: "a\\nb"\nz: 1\n'),
        ("a.yaml", "k", [2], "k:\n- 1\n# about z\nz: 1\n", "k:\n [2]\n# about z\nz: 1\n"),
        ("a.yml", "a.b.c", None, "a.b:\n  c: 1\n", "a.b:\n  c: null\n"),
        (
            "a.json",
            "m.k",
            True,
            '{"k": [1], /* c */\n\t"m": {"k": 1}}',
            '{"k": [1], /* c */\n\t"m": {"k": true}}',
        ),
        ("a.json", "m.1", "x", '{"m": [{"a": "//"}, [1]]} // c', '{"m": [{"a": "//"}, "x"]} // c'),
        ("a.json", "k", 2, '\ufeff{"a":"\x7f\\/","k"\n:1e3}', '\ufeff{"a":"\x7f\\/","k"\n:2}'),
        ("a.toml", "m.k", 0.5, "# top\n[m]\nk = 1  # why\n", "# top\n[m]\nk = 0.5  # why\n"),
    ],
)
def test_only_the_setting_changes(path, key, value, before, after):
    assert write_setting(path, before, key, value) == after


@pytest.mark.parametrize("key", ["a", "b"])
def test_a_setting_shared_through_an_anchor_is_refused(key):
    with pytest.raises(SettingError, match="anchor"):
        write_setting("a.yaml", "a: &x 1\nb: *x\n", key, 2)


def test_a_code_fence_is_never_split():
    assert sections("One.\n\n```\n# a\n\n# b\n```\n") == ["One.\n\n", "```\n# a\n\n# b\n```\n"]


def test_a_skills_front_matter_is_kept_and_its_variables_are_no_placeholders(tmp_path):
    skill = tmp_path / (path := ".agents/skills/sums/SKILL.md")
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: sums\n---\n\nRun $CALCULATOR.\n")

    [move] = drop_moves(tmp_path, path)

    assert "Run $CALCULATOR." in move.edit.hypothesis
