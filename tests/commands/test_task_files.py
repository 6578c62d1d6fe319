"""Task files as people save them, and the limits on what is read."""

import codecs
import csv
import io
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from git_evolve.config.parsing import Document
from git_evolve.errors import ConfigError
from git_evolve.project.suite import TaskSource
from support.project import json_lines

CLEAN = [("007", {"q": "a, é"}), ("8", {"q": "b"})]
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 30)
)


def read(name, content):
    content = content.encode() if isinstance(content, str) else content
    return [(task.id, task.fields) for task in TaskSource(()).read(name, content, "evolve")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", '\ufeff{"id": "007", "q": "a, é"}\r\n\r\n{"ID": 8, "q": "b"}'),
        ("t.json", '{"name": "x", "tasks": [{"id": "007", "q": "a, é"}, {"id": 8, "q": "b"}]}'),
        ("t.yaml", '- {id: 007, q: "a, é"}\n- {id: 8, q: b}'),
        ("t.yml", 'tasks:\n- {id: 007, q: "a, é"}\n- {id: 8, q: b}'.encode("utf-16")),
        ("t.csv", 'id,q\n007,"a, é"\n,\n8,b'.encode("cp1252")),
        ("t.csv", "ID;q\r\n007;a, é\r\n\r\n8;b\r\n"),
        ("t.csv", 'id, q,\n007, "a, é",\n8, b,'),
        ("t.csv", "sep=;\nid;q\n007;a, é\n8;b"),
        ("t.csv", 'Our tasks,\n,\nid,q\n007,"a, é"\n8,b'),
        ("t.csv", "Tasks, as of May, 2026\nid;q\n007;a, é\n8;b"),
        ("t.csv", 'Tasks, May\n\nid,q\n007,"a, é"\n8,b'),
        ("t.TSV", "Title\nid\tq\n007\ta, é\n8\tb\n".encode("utf-16")),
        ("t", {"007.yaml": "q: a, é".encode(), "8.json": b'{"q": "b"}', "README.md": b"Hello"}),
        ("t", {"a.jsonl": '{"id": "007", "q": "a, é"}'.encode(), "b.csv": b"id,q\n8,b"}),
    ],
)
def test_every_spelling_gives_the_clean_tasks(name, content):
    assert read(name, content) == CLEAN


def test_yaml_keeps_what_it_would_misread_as_text():
    text = "- {id: 1.10, zip: 01234, at: 12:30, n: 12, ok: true}\n- {id: no}\n- {id: 1.1}"

    [first, second, third] = read("t.yaml", text)

    assert first == ("1.10", {"zip": "01234", "at": "12:30", "n": 12, "ok": True})
    assert (second[0], third[0]) == ("no", "1.1")


def test_a_cell_that_says_id_is_no_header():
    tasks = read("t.csv", "language,text\nid,Halo\nen,Hello")

    assert [fields["language"] for _, fields in tasks] == ["id", "en"]


def test_a_subfolder_is_a_task_that_changes_with_any_of_its_files():
    files = {"a/question.md": b"Why?\r\n", "a/task.yaml": b"level: 2", "a/repo/x.py": b"1"}

    [(name, fields)] = read("t", files)

    assert (name, fields["question"], fields["level"], fields["path"]) == ("a", "Why?", 2, "t/a")
    assert read("t", files | {"a/repo/x.py": b"2"}) != [(name, fields)]


def test_a_task_without_an_id_is_named_by_its_content():
    first, second = read("t.jsonl", '{"a": 1, "b": 2}\n{"a": 2}\n{"b": 2, "a": 1}')

    assert first[0] != second[0]


MISTAKES = [
    ("t.jsonl", '{"id": 1}\n{"id": 2', "t.jsonl:2: not valid JSON"),
    ("t.jsonl", '{"id": 1}\n{"id": 1, "q": 2}', "t.jsonl:2: the id '1' is also used at t.jsonl:1"),
    ("t.jsonl", '{"q": 1, "q": 2}', "t.jsonl:1: q: given twice"),
    ("t.jsonl", "{}\n[1]", "t.jsonl:2: a task should be a record"),
    ("t.jsonl", '{"q": ' + "[" * 101 + "]" * 101 + "}", "t.jsonl:1: is nested more than 100"),
    ("t.json", "[" * 100_000, "t.json: is nested more than 100"),
    ("t.yaml", "[" * 100_000, "t.yaml:1: is nested more than 100"),
    ("t.yaml", BOMB, "t.yaml:6: its aliases stand for more than 1,000,000 values"),
    ("t.yaml", "- &a {q: *a}", r"t.yaml:1: not valid YAML: \*a names no finished anchor"),
    ("t.yaml", "- id: 1\n- id: 2\n  q: a\n  q: b", "t.yaml:4: q: given twice"),
    ("t.yaml", "- id: 1\n- {id: 1, q: 2}", "t.yaml:2: the id '1' is also used at t.yaml:1"),
    ("t.yaml", " " * 20_000_001, "t.yaml: is 20 MB, and the limit is 20 MB"),
    ("t.csv", "id,q\n1,a,b", "t.csv:2: has 3 cells"),
    ("t.csv", 'id,q\n1,"a\n2,b', "t.csv:2: unexpected end of data"),
    ("t.csv", "id,q\n1,a\nid,q\n2,b", "t.csv:3: repeats the header"),
    ("t.csv", b"id,q\n1,\xc3\xa9\n2,\xe9", "t.csv:3: this line is not UTF-8, although other"),
    ("t.jsonl", codecs.BOM_UTF8 + b'{"q": "\x93a\x94"}', "t.jsonl:1: this line is not UTF-8"),
    ("t.csv", "id,q\n1,a".encode("utf-16")[:-1], "t.csv: is not text"),
    ("t.csv", "id,q\n1,a".encode("utf-16-le"), "t.csv:1: holds a null character"),
    ("t.csv", "```csv\nid,q\n1,a\n```", "t.csv: starts with ```. Delete the Markdown fence"),
    ("t.yaml", "- id:\xa01\n  q: a", "Line 1 has a no-break space after a colon"),
    ("t.csv", "", "holds no tasks"),
    ("t.xlsx", "", "unknown kind of task file"),
]


@pytest.mark.parametrize(("name", "content", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_named_with_its_line(name, content, message):
    with pytest.raises(ConfigError, match=message):
        read(name, content)


def test_the_config_has_the_same_limits_and_may_use_aliases():
    assert Document.parse("e", b"a: &x {k: 1}\nb: {<<: *x, j: 2}").data["b"] == {"k": 1, "j": 2}
    with pytest.raises(ConfigError, match="aliases"):
        Document.parse("evolve.yaml", BOMB.encode())


def test_a_folder_of_tasks_is_run_protected_and_kept_from_the_proposer(project):
    tasks = {f"agent/tasks/{n}.json": json.dumps({"n": n, "q": f"q{n}"}) for n in range(8)}
    project.write(tasks)
    project.config.pop("tasks")
    project.configure(tasks="agent/tasks")

    project.run()

    assert {call["id"] for call in project.calls} < set("01234567")
    assert "agent/tasks/" not in json.dumps(project.briefs)
    [finding] = project.screen({"agent/tasks/new.json": '{"n": 0}'})
    assert finding["kind"] == "scope"


def test_a_runner_finds_id_however_the_header_spells_it(project):
    project.write({"evals/evolve.jsonl": json_lines([{"ID": "007", "n": 1}])})

    project.evolve("check")

    assert project.calls[0]["task"] == {"ID": "007", "id": "007", "n": 1}


cells = st.text(
    st.characters(codec="cp1252", exclude_categories=["Cc"]) | st.just("\n"), max_size=12
)
tables = st.lists(st.tuples(cells, cells).map(lambda row: [c.strip() for c in row]), min_size=1)


@pytest.mark.slow
@given(
    rows=tables,
    form=st.sampled_from([".jsonl", ".json", ".yaml", ",", ";", "\t"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "My tasks\r\n", "Tasks; May, 2026\r\n\r\n"]),
)
def test_what_is_written_is_read_back(rows, form, encoding, title):
    records = [{"id": f"0{n}", "a": a, "b": b} for n, (a, b) in enumerate(rows)]
    writers = {".jsonl": json_lines, ".json": json.dumps, ".yaml": yaml.safe_dump}
    if form in writers:
        name, text = f"t{form}", writers[form](records)
    else:
        table = io.StringIO(title)
        table.seek(len(title))
        csv.writer(table, delimiter=form).writerows([records[0], *map(dict.values, records)])
        name, text = "t.csv", table.getvalue()

    assert read(name, text.encode(encoding)) == [(r.pop("id"), r) for r in records]


pieces = [*"[]{}:,;\"'\n\r\t -*&!|>?#", "id", "1", "007", "é", "\0", "!!int ", "<<", "2026-13-01"]


@given(
    name=st.sampled_from(["t.jsonl", "t.json", "t.yaml", "t.csv", "t.tsv"]),
    content=st.lists(st.sampled_from(pieces)).map("".join).map(str.encode)
    | st.binary().map(codecs.BOM_UTF16_LE.__add__)
    | st.binary(),
)
def test_any_bytes_give_tasks_or_a_message_that_names_the_file(name, content):
    try:
        assert json.dumps(read(name, content)) != "[]"
    except ConfigError as error:
        assert str(error).startswith(name)


@pytest.mark.parametrize(
    "text",
    [
        '"Which of these, if any, is prime?",4,6,7,9,C\nWhat is 2 + 2?,4,5,6,7,A\n',
        "Pick the odd one out.,input,cat,dog,cow,A\nPick the largest one.,ox,ant,fly,bee,A\n",
        "Which is true?,Both,Both,I,II,B\nWhich is false?,I,II,Both,None,D\n",
        "What is the capital of Norway?;Oslo\nWhat is the capital of Peru?;Lima\n",
        "where is my card,card_arrival\ncard not here,card_arrival\nclose it,close\n",
        "Is it even?,no\nIs it odd?,yes\nIs it prime?,no\n",
        "t1\tox\txo\nt2\tmaple\telpam\n",
        "zebra,5\nox,2\n",
    ],
)
def test_a_table_without_a_header_is_refused_with_one_to_add(project, text):
    project.write({"t.csv": text})

    said = project.evolve("tasks", "t.csv", status=2).stderr

    assert "t.csv:1: looks like a task, so the file has no header" in said
    assert ("such as: question,A,B,C,D,answer" in said) == (text.count(",") > 9)


@pytest.mark.parametrize(
    "text",
    [
        "question,A,B,C,D,answer\nWhich letter?,A,B,C,D,A\nWhich one?,A,B,C,D,B\n",
        "Frage,1,2,Lösung\nWie viel?,4,6,1\nWie weit?,7,9,2\n",
        "Time,What is your question?,What answer do you expect?\n9:30,Why is it late?,It rains\n",
        "word,letters\nword,4\nox,2\n",
        "0,1\nox,2\nzebra,5\n",
        "turn1,turn2\nhello,bye\nhi,ciao\n",
        "input,output\ninput,tupni\noutput,output\n",
    ],
)
def test_a_header_that_resembles_a_task_is_a_header(text):
    assert len(read("t.csv", text)) == text.count("\n") - 1


RECORDS = [{"id": name, **fields} for name, fields in CLEAN]


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"tasks": RECORDS}, indent=2),
        json_lines(RECORDS),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=["array", "indented array", "mapping", "lines", "indented records"],
)
def test_json_is_read_by_its_content_whatever_its_name(project, name, text):
    project.write({name: text})

    assert [(task["id"], task["task"]) for task in project.lines("tasks", name)] == CLEAN
