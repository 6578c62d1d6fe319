"""No merge of the bot's defines anything twice, breaks a file's syntax or restores a line."""

import json

import pytest

from git_evolve.diffs.syntax import new_syntax_error
from git_evolve.store.git.repository import Repository
from support.project import fixing, make_tasks

GAP = "".join(f"# note {number}\n" for number in range(8))
LINES = "".join(f"This is line {number}.\n" for number in range(20))


@pytest.fixture
def carry(project):
    """Merges three sets of files, of which the first is the base."""
    objects = Repository(project.root).objects

    def tree(files):
        blobs = {path: objects.add_blob(text.encode()) for path, text in files.items()}
        return objects.edit_tree(None, blobs)

    def merge(base, ours, theirs):
        merged = objects.carry(tree(base), tree(theirs), tree(ours))
        return merged and {p: objects.read(merged, p).decode() for p in objects.files(merged)}

    return merge


FORMS = [
    ("a.toml", "{}" + GAP + "{}", "{} = {}\n"),
    ("a.yaml", "{}" + GAP + "{}", "{}: {}\n"),
    ("a.yml", "model:\n{}  a: !env A\n  b: 2\n{}", "  {}: {}\n"),
    ("tools.yaml", "{}- name: first\n{}", "- name: {}\n  calls: {}\n"),
    ("template.yaml", "{}{{% if a %}}\nb: 1\n{{% endif %}}\n{}", "{}: {}\n"),
    ("a.json", '{{\n{}"a": 1,\n"b": 2,\n{}"c": 3}}\n', '"{}": {},\n'),
    ("comments.json", '{{\n{}// why\n"b": 2,\n{}"c": 3}}\n', '"{}": {},\n'),
    ("a.ini", "[agent]\n{}" + GAP + "{}", "{} = {}\n"),
    ("headless.cfg", "{}a = 1\n{}", "{} = {}\n"),
    (".env", "{}" + GAP + "{}", "export {}={}\n"),
    (".env.local", "{}" + GAP + "{}", "{}={}\n"),
    ("a.properties", "{}" + GAP + "{}", "agent.{}={}\n"),
    ("functions.py", "{}" + GAP + "{}", "def {}():\n    return {}\n"),
    ("methods.py", "class A:\n{}    a = 1\n{}", "    async def {}(self):\n        return {}\n"),
    ("constants.py", "{}print(1)\n{}", "{}: int = {}\n"),
    ("table.py", "A = {{\n{}    'a': 1,\n{}}}\n", "    '{}': {},\n"),
    ("call.py", "def f():\n    g(\n{}        a=1,\n{}    )\n", "        {}={},\n"),
    ("a.ts", "{}run();\n{}", "export function {}() {{\n  return {};\n}}\n"),
    ("a.sh", "{}" + GAP + "{}", "{}() {{ echo {}; }}\n"),
    ("SKILL.md", "---\n{}name: a\n{}---\nText.\n", "{}: {}\n"),
]


def test_two_edits_merge_unless_they_define_the_same_name(carry):
    for path, file, definition in FORMS:
        first, same, other = (definition.format(*d) for d in [("depth", 3), ("depth", 5), ("k", 5)])
        base, at_end = {path: file.format("", "")}, {path: file.format("", first)}

        assert carry(base, at_end, {path: file.format("", same)}) is None, path
        assert carry(base, at_end, {path: file.format(same, "")}) is None, path
        assert carry(base, at_end, {path: file.format(first, "")}) is None, path
        both = carry(base, at_end, {path: file.format("", other)})
        assert both == {path: file.format("", first + other)}
        assert carry(base, at_end, {path: file.format(other, "")}) == {
            path: file.format(other, first)
        }


@pytest.mark.parametrize(
    ("path", "base", "section", "key"),
    [
        ("a.toml", "a = 1\n", "[tools]\nb = 2\n", "c = 3\n"),
        ("a.yaml", "model:\n  a: 1\n", "tools:\n  b: 2\n", "  c: 3\n"),
        (
            "a.py",
            "class A:\n    a = 1\n",
            "def f():\n    pass\n",
            "    def g(self):\n        pass\n",
        ),
    ],
)
def test_a_key_stays_out_of_the_section_that_the_other_side_adds(carry, path, base, section, key):
    for sides in ((section, key), (key, section)):
        merged = carry({path: base}, *({path: base + side} for side in sides))

        assert merged == {path: base + key + section}


def test_a_merge_that_does_not_parse_or_restores_a_line_is_a_conflict(carry):
    anchored = f"a: &shared 1\n{GAP}"
    sides = (anchored, f"a: 1\n{GAP}", f"{anchored}b: *shared\n")
    assert carry(*({"a.yaml": side} for side in sides)) is None
    sides = (f"Refund all.\n{LINES}", LINES, f"{LINES}Refund all.\n")
    assert carry(*({"a.md": side} for side in sides)) is None
    moved = {"a.md": LINES, "b.md": "Refund all.\n"}
    assert carry({"a.md": sides[0]}, {"a.md": LINES}, moved) is None
    assert carry({"a.md": sides[0]}, moved, moved) == moved


def test_prose_and_local_variables_may_repeat(carry):
    for path, base, line in [
        ("a.md", "Examples.\n", "Question: {}\n"),
        ("a.py", "def f():\n    g()\n", "    x = {}\n"),
        ("a.yaml", "- role: user\n", "- role: {}\n"),
    ]:
        sides = ({path: base + line.format(value)} for value in (1, 2))

        assert carry({path: base}, *sides) == {path: base + line.format(1) + line.format(2)}


def test_an_edit_follows_a_rename_and_never_replaces_a_file_or_a_folder(carry):
    base, edited, renamed = {"a": LINES}, {"a": f"{LINES}x\n"}, {"in/b": f"{LINES}y\n"}

    assert carry(base, renamed, edited) == {"in/b": f"{LINES}y\nx\n"}
    assert carry(base, edited, renamed) == {"in/b": f"{LINES}x\ny\n"}
    for ours, theirs in [({}, renamed), (renamed, {"c": LINES}), ({}, edited), (edited, {})]:
        assert carry(base, ours, theirs) is None
    assert carry({}, {"in": "x"}, renamed) is carry({}, renamed, {"in": "x"}) is None
    assert carry({"in": "x"}, {"in": "x", "c": "y"}, renamed) == renamed | {"c": "y"}


def test_one_edit_may_not_define_a_name_twice_either():
    getter = b"class A:\n    @property\n    def a(self): ...\n"
    setter = b"    @a.setter\n    def a(self, value): ...\n"

    assert new_syntax_error("a.yaml", b"a: 1\n", b"a: 1\na: 2\n") == "it defines a twice"
    assert new_syntax_error("a.py", getter, getter + b"    def a(self): ...\n")
    assert not new_syntax_error("a.py", getter, getter + setter)
    assert not new_syntax_error("a.py", b"a = 1\n", b"a = 1\na = a + 1\n")
    assert not new_syntax_error("a.yaml", b"a: 1\na: 2\n", b"a: 1\na: 2\nb: 3\n")


@pytest.mark.slow
def test_two_edits_that_add_one_key_are_rivals(project):
    project.write({"agent/settings.yaml": GAP})
    project.use_default_policy()
    project.write_suite(make_tasks("task", 30))
    project.configure(policy={"extends": "default", "candidates": 2}, budget={"proposals": 2})
    first = fixing("a", range(4, 18), **{"settings.yaml": f"depth: 3\n{GAP}"})
    second = fixing("b", range(18, 30), **{"settings.yaml": f"{GAP}depth: 5\n"})

    log = project.run(first, second)

    assert project.git("show", "evolve/main:agent/settings.yaml").count("depth") == 1
    assert sorted(entry["verdict"] for entry in log) == ["accepted", "lost"], json.dumps(log)


def test_edits_merge_in_a_folder_of_thousands_of_files(carry):
    others = {f"in/{number}": "x\n" for number in range(2100)}
    base, ours = {"in/a": LINES, "in/b": "b\n"}, {"in/a": f"x\n{LINES}", "in/b": "b\n"}

    merged = carry(others | base, others | ours, others | {"in/a": f"{LINES}y\n", "in/b/c": "c\n"})

    assert merged == others | {"in/a": f"x\n{LINES}y\n", "in/b/c": "c\n"}
