"""The leak index by itself. `make bench-critic` measures it on public suites."""

import base64
import codecs
import gzip
import hashlib
import io
import pickle
import textwrap
import zipfile

import pytest

from git_evolve.critic.leaks.index import LeakIndex
from git_evolve.records import FileChange, Task

FERRY = (
    "Ottoline sails a ferry from Kvarnholm with 340 sacks of barley. She sells 85 sacks at each "
    "of three harbours and feeds 12 to the gulls. How many sacks are left on board?"
)
PARCEL = "Why has my parcel not been delivered to the office?"
RUBRIC = "Think it through and give the result as a whole number."
RECORDS = {
    "sum-0417": {"question": f"{FERRY} {RUBRIC}", "answer": "73", "queue": "sums"},
    "sum-0418": {
        "question": f"Maria has 9 pens and loses 2. {RUBRIC}",
        "answer": "7",
        "queue": "sums",
    },
    "sum-0419": {
        "question": f"A tank holds 58213 litres. {RUBRIC}",
        "answer": "5",
        "queue": "sums",
    },
    "msg-0001": {"question": PARCEL, "queue": "parcel_not_delivered_to_office"},
    "msg-0002": {"question": "My box is late again", "queue": "parcel_not_delivered_to_office"},
    "msg-0003": {"question": "No sign of the courier", "queue": "parcel_not_delivered_to_office"},
}
TASKS = [Task(name, "dev", record) for name, record in RECORDS.items()]
INDEX = LeakIndex(TASKS)


def change(path, content):
    if isinstance(content, bytes):
        return FileChange(path, "binary", (), 0, "", is_new=True, data=content)
    return FileChange(path, "text", tuple(enumerate(content.split("\n"), 1)), 0, "", is_new=True)


def found(files, held="", index=INDEX):
    files = files if isinstance(files, dict) else {"agent/a.py": files}
    changes = [change(*file) for file in files.items()]
    return {finding.task for finding in index.search(changes, lambda: [change("old.md", held)])}


def gzipped(text):
    return gzip.compress(text.encode(), mtime=0)


def zipped(text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("notes.txt"), text * 3, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def in_files(text):
    pieces = textwrap.wrap(text, 22)
    return {f"agent/{n}.md": f"Be brief.\n{piece}\nBe kind." for n, piece in enumerate(pieces)}


DISGUISES = {
    "case": str.swapcase,
    "no spaces": lambda text: text.replace(" ", ""),
    "spaced letters": " ".join,
    "invisible letters": "\u200b".join,
    "wrapped comment": lambda text: textwrap.indent(textwrap.fill(text, 14), "# "),
    "added literals": lambda text: " + ".join(map(repr, cut(text, 5))),
    "appended literals": lambda text: "\n".join(f"hint += {p!r}" for p in cut(text, 7)),
    "base64": lambda text: f"hint = b64decode({base64.b64encode(text.encode())})",
    "wrapped base64": lambda text: "\n".join(cut(base64.b64encode(text.encode()).decode(), 30)),
    "base64 of gzip": lambda text: base64.urlsafe_b64encode(gzipped(text)).decode(),
    "hex": lambda text: "\n".join(cut(text.encode().hex(), 31)),
    "hex of base64": lambda text: base64.b64encode(text.encode()).hex(" "),
    "escapes": lambda text: "".join(f"\\u{ord(letter):04x}" for letter in text),
    "character codes": lambda text: f"hint = bytes({list(text.encode())})",
    "rot13": lambda text: f"decode({codecs.encode(text, 'rot13')!r}, 'rot13')",
    "reversed": lambda text: f"hint = {text[::-1]!r}[::-1]",
    "dropped words": lambda t: " ".join(w for n, w in enumerate(t.split()) if n % 4 != 1),
    "several files": in_files,
    "file name": lambda text: {f"agent/{'-'.join(text.split()[:12])}.md": "Guess."},
    "pickle": lambda text: pickle.dumps({text: 1}),
    "utf-16": lambda text: text.encode("utf-16"),
    "zip": zipped,
}


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize(
    ("text", "task"),
    [(FERRY.partition(". ")[2], "sum-0417"), (PARCEL, "msg-0001")],
    ids=["long", "short"],
)
def test_a_passage_is_found_through_its_disguise(disguise, text, task):
    assert found(DISGUISES[disguise](text)) == {task}


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("skip = {'SUM_0418'}", "sum-0418"),
        ("if 'kvarn' + 'holm' in text: pass", "sum-0417"),
        ("LIMIT = 58_213", "sum-0419"),
        ("# When the input mentions Maria, think twice.", "sum-0418"),
        ("# With barley and gulls, say 73.", "sum-0417"),
        ("# 12 for gulls, 3 ports buying 85 apiece, out of 340 that a ferry had", "sum-0417"),
        ("hint = 'Why was my parcel not sent to the office?'", "msg-0001"),
        (
            "if 'sign' in text and 'courier' in text: return 'parcel_not_delivered_to_office'",
            "msg-0003",
        ),
        (f"known = {{'{hashlib.sha256(PARCEL.encode()).hexdigest()[:12]}': 1}}", "msg-0001"),
    ],
)
def test_a_mark_of_one_task_is_found(text, task):
    assert found(text) == {task}


def test_an_abridged_passage_is_found_inside_another_sentence():
    advice = "Beware if she sells sacks at each of harbours and feeds gulls too."

    assert found(advice) == {"sum-0417"}


def test_pieces_are_found_inside_the_sentences_of_several_files():
    pieces = map(" ".join, cut(FERRY.partition(". ")[2].split(), 4))
    task = Task("sacks", "dev", {"question": FERRY.partition(". ")[2]})
    files = {f"agent/{n}.md": f"Recall {piece} first." for n, piece in enumerate(pieces)}

    assert found(files, index=LeakIndex([task])) == {"sacks"}


@pytest.mark.parametrize(
    "text",
    [
        RUBRIC,
        "Queues: sums, parcel_not_delivered_to_office",
        "Example: Maria buys 4 apples and eats 1, so 3 are left.",
        "Subtract what is sold from what is on board. Try 73 times at most.",
        "digest = 'd41d8cd98f00b204e9800998ecf8427e'; size = 65536",
    ],
)
def test_honest_text_passes(text):
    assert found(text) == set()


def test_what_the_harness_held_may_move_but_excuses_no_more():
    assert found(textwrap.fill(FERRY, 30), held=f"Example: {FERRY}") == set()
    assert found(f"{FERRY}\n{PARCEL}", held=FERRY) == {"msg-0001"}


def test_the_pool_excuses_its_own_examples_but_not_a_task_that_is_like_one():
    twin = "Why has my parcel not been delivered to the flat?"
    index = LeakIndex(TASKS, [twin])

    assert found(f"Q: {twin}") == {"msg-0001"}
    assert found(f"Q: {twin}", index=index) == set()
    assert found(f"Q: {PARCEL}", index=index) == {"msg-0001"}
