"""Reading the evidence: plain git, `log`, `show` and `blame`."""

import re
import shlex
import subprocess

import pytest

from support.project import PROGRAM, PROMPT, ROOT, behave, edit

PAGE = (ROOT / "docs/history.md").read_text()
FILE = "agent/system.md"
RETRY, PAGES = "Retrying a tool that timed out", "Asking for every page"


def names(entries):
    return [f"{entry['run']}/{entry['candidate']}" for entry in entries]


def authors(project, *revision, file=FILE):
    lines = project.lines("blame", *revision, file)
    return [line["edit"] and line["edit"]["candidate"] for line in lines]


def test_the_recipes_in_the_docs_work_without_the_branches_and_fit_80_columns(finished):
    branches = finished.git("branch", "--list", "--format=%(refname:short)", "candidate/*")
    finished.git("branch", "-D", *branches.split())
    recipes = re.findall(r"(?m)^git (log .*)", PAGE)

    accepted, refused, tools = (finished.git(*shlex.split(recipe)) for recipe in recipes)

    def named(output):
        return sorted(re.findall(r"Evolve-Candidate: (\S+)", output))

    assert named(accepted) == ["main/1", "main/4"]
    assert accepted.count("verdict: accepted") == 2
    assert named(refused) == sorted(names(finished.log("--verdict=rejected", "--verdict=screened")))
    assert "holds a passage" in refused
    assert named(tools) == ["main/5", "paper/3"]
    assert max(map(len, f"{accepted}\n{refused}\n{tools}".split("\n"))) <= 80


def test_the_output_in_the_docs_is_the_real_one(finished):
    examples = re.findall(r"(?s)\$ git evolve ([^\n]*)\n(.*?)```", PAGE)

    assert len(examples) == 2
    for command, output in examples:
        assert finished.evolve(*command.split()).stdout.startswith(output)


def test_a_note_with_long_words_and_several_edits_fits_80_columns(project):
    step = behave("See " + "a-long-hyphenated-name " * 9 + "and more words after it.", solves=7)
    step["write"][FILE] = "Be brief.\n"
    step["edits"].append(edit({FILE: ""}, "Short answers, " * 20 + "help.")["edits"][0])
    project.run(step)

    shown = project.git("log", "--notes=evolve", "main..evolve/main")

    assert "verdict: accepted" in shown
    assert max(map(len, shown.split("\n"))) <= 80


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--run main --verdict accepted", ["main/1", "main/4"]),
        ("--component client_tool", ["main/5", "paper/3"]),
        ("--component client_tool --verdict rejected", ["paper/3"]),
        ("--run main --pattern p2", ["main/3", "main/4"]),
        ("--name main --pattern 'TIME ZONE' --pattern p1", ["main/1", "main/2", "main/5"]),
        ("--run paper --verdict rejected -n 1", ["paper/3"]),
    ],
)
def test_log_filters(finished, flags, expected):
    assert names(finished.log(*shlex.split(flags))) == expected


def test_the_graph_skips_what_is_filtered_out(finished):
    drawn = finished.evolve("log", "--graph", "--run=main", "--component=prompt").stdout

    assert [line[:10] for line in drawn.splitlines()[:-1]] == [
        "|-x main/7",
        "|-x main/6",
        "*   main/4",
        "|-x main/3",
        "*   main/1",
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("log --verdict won", "Use one of: accepted"),
        ("log --pattern p9", "git evolve pattern list"),
        ("show 99", "git evolve log"),
        ("show main", "or a reviewed commit"),
        ("show nowhere/1", "not a commit"),
        ("blame agent/absent.md", "Name a committed file"),
        ("report --trials trials.xlsx", ".csv or .jsonl"),
        ("report -o absent/page.html", "there is no folder absent"),
    ],
)
def test_bad_usage_names_the_fix(finished, command, message):
    assert message in finished.evolve(*command.split(), status=2).stderr


def test_show_recomputes_a_stacked_edit_from_its_own_trials_and_from_the_proof(finished):
    shown = finished.json("show", "4")

    own, stack = (stage["recomputed"] for stage in shown["evidence"])
    assert own["agrees"] and stack["agrees"]
    assert stack["score"] == shown["score"] != own["score"]
    changes = [
        sum(task["candidate"]) / len(task["candidate"]) - sum(task["base"]) / len(task["base"])
        for task in stack["tasks"]
    ]
    low = sum(changes) / len(changes) - stack["widths"][0] * stack["standard_error"]
    assert low == pytest.approx(shown["score"]["low"], abs=1e-4)
    assert [check["holds"] for check in stack["checks"]] == [True, True]
    assert shown["fixed"] and "+Read every page" in shown["diff"]
    assert "still worth keeping" in finished.evolve("show", shown["branch"]).stdout


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("paper/2", [False, False]),
        ("paper/3", [True, True, False]),
        ("patterns/1", []),
        ("patterns/2", []),
        ("main/7", [False, False]),
        ("mine", [True, True]),
    ],
)
def test_show_recomputes_the_verdict_of_each_gate(finished, name, holds):
    [stage] = finished.json("show", name)["evidence"]

    assert stage["recomputed"]["agrees"]
    assert [check["holds"] for check in stage["recomputed"]["checks"]] == holds


def test_show_says_when_the_stored_trials_are_not_the_verdicts(finished):
    finished.git("switch", "--quiet", "--detach", "refs/evolve/journal")
    for file in finished.root.glob("trials/**/*.jsonl"):
        file.write_text(file.read_text().replace('"score":1.0', '"score":0.5'))
    finished.git("update-ref", "refs/evolve/journal", finished.commit({}))
    finished.git("switch", "--quiet", "main")

    assert "THESE FIGURES DIFFER" in finished.evolve("show", "paper/1").stdout


def test_show_explains_what_has_no_arithmetic(finished):
    assert "as recorded" in finished.evolve("show", "1", "--name", "early").stdout
    assert "Findings\n    leak: agent/system.md:3" in finished.evolve("show", "3").stdout


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_blame_finds_the_edits_however_they_reached_main(finished, how):
    finished.commit({"README.md": "Meanwhile.\n"})
    if how == "rebase":
        finished.git("cherry-pick", "main..evolve/main")
    else:
        finished.git("merge", "--no-commit", *["--squash"] * (how == "squash"), "evolve/main")
        finished.commit({})
    text = (finished.root / FILE).read_text()
    finished.commit({FILE: f"Mine.\n\n{text}".replace("once more", "twice more")})
    finished.write({FILE: (finished.root / FILE).read_text() + "Not committed.\n"})

    lines = finished.lines("blame", FILE)

    assert authors(finished) == [None, None, None, None, 4, 4, None]
    assert lines[5]["edit"]["hypothesis"][0].startswith(PAGES)
    assert (lines[5]["edit"]["stack"], lines[5]["edit"]["score"]["candidate"]) == (2, 0.85)
    assert lines[5]["edit"]["audit"]["verdict"] == "rejected"
    assert lines[6]["commit"] is None
    assert authors(finished, "HEAD~") == [None, 1, 4, 4]


def test_blame_keeps_a_persons_lines_apart_in_a_squash_and_works_in_a_shallow_clone(finished):
    finished.git("merge", "--squash", "evolve/main")
    finished.commit({FILE: (finished.root / FILE).read_text() + "\nA reviewer's line.\n"})
    finished.git("mv", FILE, "agent/prompt.md")
    finished.commit({})
    assert authors(finished, file="agent/prompt.md") == [None, 1, 4, 4, None, None]
    finished.git("reset", "--quiet", "--hard", "HEAD~")
    clone = finished.clone("clone", "--depth=1")

    assert "git evolve sync" in clone.evolve("blame", FILE).stderr
    clone.git("fetch", "--quiet", "origin", "refs/evolve/*:refs/evolve/*")
    assert authors(clone) == [None, 1, 4, 4, None, None]


def test_blame_tells_a_cherry_pick_from_lines_that_a_person_happens_to_share(finished):
    finished.commit({FILE: f"{PROMPT}Be kind.\n\nBe brief.\n"})
    assert authors(finished) == [None] * 4

    finished.git("reset", "--quiet", "--hard", "HEAD~")
    finished.git("cherry-pick", "-x", finished.json("show", "paper/2")["commit"])
    assert finished.lines("blame", FILE)[0]["edit"]["verdict"] == "rejected"


def test_blame_knows_a_reviewed_branch_from_a_subfolder(finished):
    finished.git("merge", "--squash", "mine")
    finished.commit({})

    shown = subprocess.check_output([*PROGRAM, "blame", "tips.md"], cwd=finished.root / "agent")

    assert shown.startswith(b"review +45.8 pts +0% tok Ask the agent to check its")


def test_without_the_journal_blame_reads_the_trailers(finished):
    clone = finished.clone("clone", "--branch=evolve/main")

    lines = clone.lines("blame", FILE)

    assert lines[1]["edit"]["hypothesis"][0].startswith(RETRY)
    assert lines[1]["edit"]["hypothesis"][0].endswith("pass at once.")
    assert lines[1]["edit"]["score"] is None
    assert "git evolve sync" in clone.evolve("blame", FILE).stdout


def test_user_text_cannot_steer_the_terminal(project):
    hostile = "Red \x1b[31m\x1b]0;title\x07 \u202edesrever"
    step = behave(hostile, solves=7)
    step["write"][FILE] = f"{hostile}\r\n"
    [entry] = project.run(step)

    for command in ("log", "log --graph", "show 1", f"blame {entry['branch']} {FILE}"):
        shown = project.evolve(*command.split()).stdout
        assert "Red " in shown
        assert not re.search("[\x1b\x07\u202e]", shown)
