"""Under the default policy, a draft's independent edits are measured and judged one by one."""

import pytest

from git_evolve.diffs.edit_rules import independent_groups
from git_evolve.records import Edit, FileChange
from support.patches import TIMEOUTS, patch, patches, play, with_three_weaknesses
from support.project import PROMPT, edit


def together(*steps):
    files = {path: text for step in steps for path, text in step["write"].items()}
    return {"write": files, "edits": [each for step in steps for each in step["edits"]]}


def test_a_good_edit_is_not_tied_to_a_bad_one_of_the_same_draft(project):
    with_three_weaknesses(project).configure(budget={"rollouts": 170})
    draft = together(patch("bad", breaks=range(5, 20)), patch("good", TIMEOUTS))

    bad, good = play(project, draft)

    assert bad["verdict"] != good["verdict"] == "accepted"
    assert patches(project, bad["branch"]) == ["bad"]
    assert patches(project) == ["good"]
    assert project.json("status")["spent"]["proposals"] == 1


def test_edits_that_need_each_other_stay_one_candidate(project):
    project.commit({"agent/tools.py": "TOOLS = []\n", "agent/main.py": "import tools\n"})
    with_three_weaknesses(project)
    tool = edit({"agent/tools.py": "def weigh():\n    pass\nTOOLS = [weigh]\n"}, "A tool.")
    told = edit({"agent/system.md": f"{PROMPT}Call weigh first.\n"}, "Its description.")
    # These share no name, but without the second edit nothing would call the function.
    unused = edit({"agent/tools.py": "def verify():\n    pass\n"}, "A check.")
    caller = edit({"agent/main.py": "import tools\ngetattr(tools, input())()\n"}, "Its call.")
    drafts = together(tool, patch("a"), told), together(unused, caller)

    entries = project.run(*drafts, flags=["--rounds", "2"])

    assert [entry["hypothesis"] for entry in entries] == [
        "Patch a helps.",
        ["A tool.", "Its description."],
        ["A check.", "Its call."],
    ]


@pytest.mark.parametrize(
    ("before", "code", "prose", "groups"),
    [
        ("", '+{"name": "find_order"}', "+Use find_order.", 1),
        ("find_order", "-def find_order():", "-Use find_order.", 1),
        ("find_order", "+    check(find_order)", "+Use find_order.", 2),
        ("", "+    # no refund", "+Never promise a refund.", 2),
    ],
)
def test_only_a_name_that_comes_or_goes_ties_two_edits(before, code, prose, groups):
    lines = {"tools.py": code, "system.md": prose}
    added = {path: [line[1:]] * line.startswith("+") for path, line in lines.items()}
    changes = [
        FileChange(path, "text", tuple(enumerate(added[path])), 0, f"\n@@\n{line}")
        for path, line in lines.items()
    ]
    edits = [Edit("prompt", "It helps.", (path,)) for path in lines]
    after = [text for texts in added.values() for text in texts]

    assert len(independent_groups(edits, changes, [before], after)) == groups
