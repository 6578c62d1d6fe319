"""A task stays in its split, whatever is done to its file."""

import csv
import io

import pytest

from git_evolve.records import digest
from support.project import json_lines, make_tasks

TASKS = [{k: v for k, v in task.items() if k != "id"} for task in make_tasks("task", 24)]
NEW = {"n": 99, "question": "Which question came in last?", "answer": "this one"}


def table(records):
    text = io.StringIO()
    csv.writer(text).writerows([records[0], *map(dict.values, records)])
    return text.getvalue()


def numbered(records, column, form="{}"):
    return [{column: form.format(n)} | record for n, record in enumerate(records)]


def use_file(project, name="all.jsonl", **keys):
    project.config["tasks"] = {"file": name, "private": ["answer"]} | keys
    project.configure(policy={"gate": {"trials": 1}})


def splits(project, records, name="all.jsonl"):
    project.write({name: (table if name.endswith(".csv") else json_lines)(records)})
    return {int(entry["task"]["n"]): entry["split"] for entry in project.lines("tasks")}


@pytest.mark.parametrize("column", ["id", "idx", "", "task_id", None])
def test_a_new_row_and_a_new_column_move_no_task(project, column):
    def saved(records):
        return records if column is None else numbered(records, column)

    use_file(project, "all.csv")
    before = splits(project, saved(TASKS), "all.csv")

    edited = [{"note": f"Added by reviewer {t['n']}"} | t for t in [NEW, *TASKS[1:]]]
    after = splits(project, saved(edited), "all.csv")

    assert set(before.values()) == {"evolve", "dev", "heldout"}
    assert after == {n: before[n] for n in range(1, 24)} | {99: after[99]}


@pytest.mark.parametrize("column", ["task_id", "instance_id", "Question ID", "_id", "ticket"])
def test_an_id_column_is_found_or_named(project, column):
    use_file(project, **({"id": column} if column == "ticket" else {}), must_pass=["Set/3"])
    tasks = numbered(TASKS, column, "Set/{}")
    before = splits(project, tasks)

    assert splits(project, [t | {"question": f"And {t['n']}?", "x": 1} for t in tasks]) == before
    assert {entry["id"] for entry in project.lines("tasks")} == {t[column] for t in tasks}


def test_must_pass_takes_only_the_id_that_a_task_has_now(project):
    tasks = numbered(TASKS, "task_id", "Set/{}")
    project.write({"all.jsonl": json_lines(tasks)})
    use_file(project, must_pass=[digest(tasks[3])[:12]])

    assert "`git evolve tasks` lists the ids" in project.evolve("tasks", status=2).stderr


def test_a_column_that_repeats_or_is_private_is_no_id(project):
    use_file(project, private=["answer", "item_id"])

    splits(project, [t | {"question_id": t["n"] // 2, "item_id": f"i{t['n']}"} for t in TASKS])

    assert {len(entry["id"]) for entry in project.lines("tasks")} == {12}


def test_a_missing_id_is_named_by_its_line(project):
    project.write({"all.jsonl": json_lines([{"ticket": "a"}, {"tickt": "b"}])})
    use_file(project, id="ticket")

    assert "all.jsonl:2: has no 'ticket'" in project.evolve("tasks", status=2).stderr


def test_after_a_run_neither_renumbering_nor_rewording_moves_a_task_in_any_clone(project):
    use_file(project)
    before = splits(project, numbered(TASKS, "id", "q{}"))
    project.commit({})
    project.run()
    clone = project.clone("twin")
    clone.evolve("sync")

    renumbered = splits(clone, numbered([NEW, *TASKS], "id", "q{}"))
    reworded = [task | {"question": f"Reworded {task['n']}?"} for task in TASKS]

    assert renumbered == before | {99: renumbered[99]}
    assert splits(clone, numbered(reworded, "id", "q{}")) == before
    use_file(project, split={"dev": 0, "heldout": 0})
    assert {entry["split"] for entry in project.lines("tasks")} == {"evolve"}


def test_after_a_run_tasks_without_any_text_outlast_a_new_column(project):
    tasks = [{"n": n, "answer": n % 3} for n in range(24)]
    use_file(project)
    before = splits(project, tasks)
    project.commit({})
    project.run()

    assert splits(project, [task | {"level": 1} for task in tasks]) == before


def forget_placements(project):
    """Leaves the journal as the first release would have, which kept none."""
    journal = "refs/evolve/journal"
    project.git("read-tree", journal)
    project.git("rm", "-rqf", "--cached", "placements")
    tip = project.git("commit-tree", project.git("write-tree"), "-p", journal, "-m", "Older")
    project.git("update-ref", journal, tip)
    project.git("read-tree", "HEAD")


@pytest.mark.parametrize("column", ["id", "task_id"])
def test_a_run_of_the_first_release_keeps_its_ids_splits_and_trials(project, column):
    tasks = numbered(TASKS, column)
    use_file(project)
    project.commit({"all.jsonl": json_lines(tasks)})
    project.run()
    forget_placements(project)
    ids = [task.get("id") or digest(task)[:12] for task in tasks]
    quarters = [int(digest("split", each)[0], 16) // 4 for each in ids]
    released = {n: ["heldout", "dev", "evolve", "evolve"][q] for n, q in enumerate(quarters)}

    assert splits(project, tasks) == released
    assert {entry["id"] for entry in project.lines("tasks")} == set(ids)
    project.commit({"all.jsonl": json_lines(numbered([NEW, *TASKS], column))})
    project.run(flags=["--rounds", "1"])
    after = splits(project, [t | {"x": 1} for t in numbered([*TASKS, NEW], column)])
    assert after == released | {99: after[99]}
    assert "crates" not in project.reachable_text("refs/evolve/journal:placements")


HEADER = "id,question,answer,weight\n"
ROWS = "a,How far is it?,1200,1.5\nb,How much is it?,35,2.25\nc,How many?,4,0.5\n"


@pytest.mark.parametrize(
    ("units", "totals"),
    [
        (",,-,-\n", "Total,,1239,4.25\n"),
        (",(text),km,kWh\n", ',Grand total:,"1,239",\nAverage,,413,1.42\n'),
        ("#,text,[m],kg\n", ",,1239,4.25\n"),
        (",,USD,\n", "Total,3\n"),
    ],
)
def test_a_row_of_units_or_totals_is_refused_with_its_line(project, units, totals):
    project.write({"units.csv": HEADER + units + ROWS, "totals.csv": HEADER + ROWS + totals})

    for name, line in (("units.csv", 2), ("totals.csv", 4 + totals.count("\n"))):
        said = project.evolve("tasks", name, status=2).stderr
        assert f"{name}:{line}: looks like a row of units or totals" in said


@pytest.mark.parametrize(
    "text",
    [
        "distance,time\nkm,h\n5,1\n10,2\n",
        "id,question,answer\n,,-\na,How far is it?,1\nb,How long is it?,2\n,,3\n",
        "name,answer\nAda,1\nBob,2\nTotal,3\n",
        "name,question,answer\nada,How far is it?,1\nbob,How long is it?,2\ntotal,,3\n",
    ],
)
def test_a_row_that_may_be_no_task_is_never_run_in_silence(project, text):
    project.write({"t.csv": text})

    assert "a row of units or totals" in project.evolve("tasks", "t.csv", status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "word,letters\nzebra,5\nox,2\nmaple,5\ntotal,5\n",
        "word,letters\nzebra,5\nowl,3\nmean,4\n",
        "word,letters\nox,2\nowl,3\ntotal,5\n",
        "word,letters\na,1\nox,2\nto,2\nsum,3\n",
        "word,letters,note\nzebra,5,animal\nowl,3,bird\ntotal,5,\n",
        "english,german\ndate,date\nox,ochse\nowl,eule\n",
        "unit,symbol\nhours,h\nseconds,s\ndollars,$\n",
        "question,answer\nWho knows?,n/a\nHow many?,4\nHow far?,3\nWhat is the total?,7\n",
        "id,a,b\n0,1,2\n1,5,6\n2,9,\n",
    ],
)
def test_a_task_that_resembles_such_a_row_is_kept(project, text):
    project.write({"t.csv": text})

    assert len(project.lines("tasks", "t.csv")) == text.count("\n") - 1
