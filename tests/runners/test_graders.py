"""The built-in graders agree with a careful reader."""

import time

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from git_evolve.config.programs import Grader
from git_evolve.graders import grade
from git_evolve.records import Task
from support.project import json_lines
from support.scoring import base_scores, misgraded, use_parrot

NUMBERS = [
    # An output, the number that it gives, and one that it could be mistaken for.
    (r"\boxed{12{,}500}", 12500, 500),
    (r"12,\!500", 12500, 500),
    (r"12\,500", 12500, 500),
    ("12\u202f500 kr", 12500, 500),
    ("Rs.1,25,000", 125000, 0),
    ("It costs 1.234,5 €", 1234.5, 5),
    (r"-\$40", -40, 40),
    ("so \u2212$5", -5, 5),
    ("negative 5", -5, 5),
    ("pages 10-5", 5, -5),
    ("3/4", 0.75, 4),
    (r"\frac{3}{4}", "3/4", 4),
    (r"$-\dfrac12$", -0.5, 0.5),
    (r"\boxed{2\frac{1}{2}}", 2.5, 0.5),
    ("1½ cups", "1 1/2", 1),
    ("1/3", 1 / 3, 0.33),
    ("0.75", r"\frac{3}{4}", 75),
    ("36 cm^2", 36, 2),
    ("36 m² of CO2", "36 m^2", 2),
    (r"\(9.8\,\text{m s}^{-2}\)", 9.8, -2),
    (r"\boxed{36 \text{ cm}^2}", 36, 1296),
    (r"1.2 \times 10^{3}", 1200, 3),
    ("1.2e-3", 0.0012, 3),
    ("2^10", 1024, 10),
    ("$1.5 million", "1,500,000", 1.5),
    (r"\boxed{25\%}", 25, 2500),
    ("25%", 0.25, "0.25%"),
    ("about .4", 0.4, 4),
    ("2 x 617.25 = $1234.5.", "1,234.50", 617.25),
    ("She has eighteen eggs.", 18, 8),
    ("答案是18。", 18, 8),
    ("\uff11\uff18", 18, 8),
    (r"\boxed{x = 18}, as step 3 shows", 18, 3),
    (r"\boxed{17}. No: \boxed{\$18.00}", 18, 17),
    ("#### 18\nThat took 3 steps.", "9 * 2 = <<9*2=18>>18\n#### 18", 3),
    ("#### 1. Add\n9 + 9 = 18", 18, 1),
    ("**Final answer:** $18 for 9 eggs", 18, 9),
    ('{"answer": 18, "confidence": 0.9}', 18, 0.9),
    ("The answer is 9 + 9 = 18", 18, 9),
    ("The answer is 17. Wait, I meant 18.", 18, 17),
    ("She makes **$18** in 2 days.", 18, 2),
    ("**Step 2:** she has 18", 18, 2),
    ("**Step 2** gives 18", 18, 2),
    ("She makes 18 dollars (9 eggs at $2).", 18, 2),
    ("9007199254740993", 9007199254740993, 9007199254740992),
]
NO_NUMBERS = [
    (r"\boxed{2\sqrt{3}}", 2),
    (r"\boxed{3 + 4}", 4),
    (r"\boxed{3, 4}", 3),
    (r"\frac{\pi}{2}", 2),
    (r"3\pi", 3),
    ("3/4/2026", 2026),
    ("1/0", 0),
    ("No one knows.", 1),
    ("9e99999999", 9),
]


def test_numeric_reads_numbers_as_models_write_them(project):
    cases = [(right, said, 1) for said, right, _ in NUMBERS]
    cases += [(wrong, said, 0) for said, *_, wrong in NUMBERS + NO_NUMBERS]

    assert misgraded(project, {"numeric": "answer"}, cases) == []


def test_exact_takes_equal_values_and_text_that_looks_the_same(project):
    trip, names = {"city": "Oslo", "days": 2}, ["Oslo", "Christiania"]
    cases = [
        (trip, {"days": 2.0, "city": "Oslo"}, 1),
        (trip, '{"days":2,"city":"Oslo"}', 1),
        (trip, '```json\n{"days": 2, "city": "Oslo"}\n```', 1),
        ('{"city": "Oslo", "days": 2}', {"days": 2, "city": "Oslo"}, 1),
        (trip, {"city": "Oslo", "days": 3}, 0),
        (trip, {"city": "Oslo"}, 0),
        (trip, trip | {"more": None}, 0),
        ({"ok": True}, {"ok": 1}, 0),
        *((gold, said, 1) for gold in (3, 3.0, "3", "3.0") for said in (3, 3.0, "3", "3.0")),
        ("3.10", "3.1", 0),
        ("007", "7", 0),
        (1, True, 0),
        (names, "Oslo", 1),
        (names, names, 1),
        (names, '["Oslo", "Christiania"]', 1),
        (names, names[::-1], 0),
        (names, "Bergen", 0),
        ("caf\u00e9", "cafe\u0301", 1),
        ("caf\u00e9", "cafe", 0),
        ("it's 5-6 km", "it\u2019s \uff15\u20136\u00a0km\u200b", 1),
        ("102", "10²", 0),
        ("New York", " New  York\n", 1),
        ("New York", "new york", 0),
        (False, "No", 1),
        (False, "Not at all", 0),
    ]

    assert misgraded(project, {"exact": "answer"}, cases) == []


def test_contains_can_ask_for_whole_words(project):
    cases = [
        ("no", "I know", 0),
        ("no", "No, it is not.", 1),
        ("can", "It can\u2019t.", 0),
        ("C++", "Use C++17.", 1),
        ("Oslo", "Oslo's fjord", 1),
        ("北京", "首都是北京。", 1),
        *((5, said, 0) for said in ("15", "5.5", "0.5", "5,000", "it is -5")),
        (5, "It is 5.", 1),
    ]
    grader = {"contains": "answer", "whole_words": True, "ignore_case": True}

    assert misgraded(project, grader, cases) == []


def test_a_pattern_without_a_mark_does_not_make_half_an_answer_right(project):
    cases = [("New York", "It is York", 0), ("Think of a city.\nYork", "It is York", 1)]

    assert misgraded(project, {"exact": "answer", "extract": r"(\w+)$"}, cases) == []


@pytest.mark.parametrize(
    ("answers", "grader"),
    [
        (["yes", "no"], {"contains": "answer", "whole_words": True, "ignore_case": True}),
        (["9 + 9 = 18\n#### 18", "#### 1,200"], {"numeric": "answer"}),
        (["007", "8"], {"exact": "answer"}),
    ],
)
def test_init_chooses_the_grader_by_the_answers(project, answers, grader):
    tasks = [{"question": f"Q{n}?", "answer": answers[n % 2]} for n in range(30)]
    files = {"evolve.yaml": None, "evals/run.py": None, "evals/tasks.jsonl": json_lines(tasks)}
    project.commit(files | {"agent/main.py": "def answer(question):\n    return 'I know'\n"})

    project.evolve("init")

    assert yaml.safe_load((project.root / "evolve.yaml").read_text())["grader"] == grader


TYPED = ["3.10", "19.90", "on", "off", "0x1F", "1_000", "2026-01-02T03:04:05Z"]


def test_answers_in_yaml_are_graded_as_typed(project):
    cases = [(gold, f"'{gold}'", 1) for gold in (*TYPED, "no")]
    cases += [("3.10", "'3.1'", 0), ("on", "'true'", 0), ("[off, 1.50]", "'1.50'", 1)]
    cases += [("{price: 19.90, lit: on}", "{lit: true, price: 19.9}", 1)]
    lines = (f"- {{id: c{n}, answer: {c[0]}, said: {c[1]}}}\n" for n, c in enumerate(cases))
    use_parrot(project, {"exact": "answer"}, "t.yaml", "".join(lines))

    assert base_scores(project) == {f"c{n}": case[2] for n, case in enumerate(cases)}


def test_a_runner_that_scores_gets_yamls_values_and_check_warns(project):
    project.write({"t.yaml": "- {id: a, n: 1, answer: 3.10}\n"})
    project.configure(tasks={"evolve": "t.yaml"})

    said = project.json("check")["warnings"]

    assert project.calls[0]["task"]["answer"] == 3.1
    assert "t.yaml:1: YAML reads 'answer' as 3.1. If it is the text 3.10, quote it" in said[0]


@pytest.mark.parametrize("answer", ["about forty", "1,5", "3 or 4", r"2\sqrt{3}", "12:30", "2x"])
def test_check_names_an_answer_that_numeric_cannot_read(project, answer):
    tasks = [{"id": "a", "said": "1", "answer": 1}, {"id": "b", "said": "2", "answer": answer}]
    use_parrot(project, {"numeric": "answer"}, "t.jsonl", json_lines(tasks))

    said = project.evolve("check", status=2).stderr

    assert f"'answer' of the task 'b' is {answer!r}, not a number" in said


def test_check_refuses_a_point_that_may_mark_thousands(project):
    use_parrot(project, {"numeric": "answer"}, "t.csv", "id;said;answer;kg\na;1200;1.200;2,5\n")

    assert "its point may mark thousands" in project.evolve("check", status=2).stderr
    project.write({"t.csv": "id;said;answer;kg\na;1.2;1.200;2.5\n"})
    assert project.json("check")["trial"]["score"] == 1


def score(grader, expected, output):
    return grade(grader, Task("t", "evolve", {"a": expected}), output)[0]


@pytest.mark.parametrize(
    ("grader", "expected", "right", "wrong"),
    [
        ({"exact": "a", "ignore_case": True}, ["NYC", "New York"], "new york", "York"),
        ({"exact": "a", "extract": r"Answer: (\w+)"}, "B", "Answer: A. No, Answer: B", "B"),
        ({"contains": "a"}, "Paris", "It is Paris.", "It is paris."),
        ({"regex": "a"}, r"^\d{3}$", "123", "1234"),
        ({"numeric": "a"}, "1,234.50", "The answer is 1234.5", "The answer is 1234.5 or 3"),
        ({"numeric": "a", "tolerance": 0.1}, 0.3, "about .4", "0.41"),
        ({"numeric": "a", "extract": r"=> (\S+)"}, "2 + 2 => 4", "=> 4 of 5", "4"),
    ],
)
def test_the_options(grader, expected, right, wrong):
    assert [score(Grader(**grader), expected, text) for text in (right, wrong)] == [1, 0]


pieces = [*'019.,/^-{}()$% \n*e=²½٣"[', r"\frac", r"\boxed{", "answer is", "####", "9" * 5000]
pieces += ["<think>", "</think>", "<answer>", '"answer": ', "Wait,", " or ", "A", "no"]
RULES = ["numeric", "exact", "contains", "regex", "choice"]


@given(st.lists(st.sampled_from(pieces)).map("".join), st.sampled_from(RULES))
def test_any_output_gets_a_score(output, rule):
    assert score(Grader(**{rule: "a"}), "C" if rule == "choice" else 7, output) == 0


@pytest.mark.parametrize("piece", ["1", "1,", "111 ", "1 (", r"\boxed{", "**", " ", "1/", "one "])
def test_an_output_that_repeats_itself_is_graded_quickly(piece):
    began = time.process_time()

    assert score(Grader(numeric="a"), 7, piece * 20_000) == 0
    assert time.process_time() - began < 2
