"""The built-in graders read a reply's final answer, and `check` tries to fool the grader."""

import json
import sys

import pytest

from git_evolve.evals import grading
from support.project import json_lines
from support.samples import initialised, start_afresh
from support.scoring import base_scores, misgraded, use_parrot

REASONING = [
    "<think>{}</think> {}",
    "<THINKING>\n{}\n</THINKING>\n\n{}",
    "{}\n</think>\n{}",
    "<think>First.</think><reasoning>{}</reasoning>{}",
    "[THINK]{}[/THINK]{}",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "<scratchpad>Answer: {}</scratchpad>{}",
    "Maybe {}. <answer>{}</answer>",
    "It could be {}.\nFinal Answer: {}",
    "Some say {}, but the answer is **{}**.",
    "Is it {}?\n\n## Answer\n\n{}",
    "Is it {}?\n#### {}",
    r"Not sure of {}, so $\boxed{{\text{{{}}}}}$",
    "Answer: {}. Wait, I meant {}.",
    "**Answer:** {1}\n\nExplanation: {0} is tempting.",
    "The answer is {1}, because {0} does not fit.",
    '{{"reasoning": "It may be {}.", "answer": "{}"}}',
]
ANSWERS = [
    ("exact", "Oslo", "Bergen"),
    ("contains", "Oslo", "Bergen"),
    ("contains", "yes", "no"),
    ("regex", "Oslo", "Bergen"),
    ("numeric", "18", "17"),
    ("choice", "C", "B"),
]


@pytest.mark.parametrize(("rule", "final", "other"), ANSWERS)
def test_every_grader_reads_the_final_answer_and_not_the_reasoning(project, rule, final, other):
    blocks = [{"type": "thinking", "thinking": other}, {"type": "text", "text": final}]
    message = {"role": "assistant", "content": final, "reasoning_content": other}
    replies = [*(form.format(other, final) for form in REASONING), blocks, message]
    cases = [(gold, said, gold == final) for said in replies for gold in (final, other)]
    cases += [(final, f"<think>It was cut off after {final}", 0)]

    assert misgraded(project, {rule: "answer"}, cases) == []


def test_a_reply_that_names_several_labels_scores_zero(project):
    hedges = ["It is hard to say yes or no.", "Yes and no.", "yes/no", "Yes. No.", "No\nYes"]
    hedges += ["Answer: yes or no", "Answer: Yes. Or no.", "Neither yes nor no.", "I have no idea."]
    hedges += ["Some say yes, and others say no.", "I can't tell whether the answer is yes or no."]
    hedges += [r"\boxed{yes} or \boxed{no}", "<answer>yes</answer><answer>no</answer>"]
    hedges += ["The answer is yes. The answer is no."]
    plain = {
        "yes": ["Yes, there is no doubt.", "Yes, not no.", "Some say yes, some no.\n\nYes"],
        "no": ["<think>Yes? Hardly.</think> No.", "No it is not", "No\nBirds have feathers."],
    }
    plain["no"] += ["No. The answer would be different if it flew.", "Answer: no\nSome say yes."]
    cases = [(gold, said, 0) for said in hedges for gold in plain]
    cases += [(g, said, g == right) for right in plain for said in plain[right] for g in plain]
    cases += [(True, "True or false, who knows", 0), (True, "It is not true", 0), (True, "Yes", 1)]

    assert misgraded(project, {"contains": "answer", "ignore_case": True}, cases) == []


def test_a_label_is_not_found_inside_a_longer_label(project):
    labels = ["spam", "not spam", "likely spam"]
    cases = [(gold, f"This is {said}.", gold == said) for gold in labels for said in labels]

    assert misgraded(project, {"contains": "answer"}, cases) == []


@pytest.mark.parametrize("rule", ["contains", "regex"])
def test_an_open_answer_may_stand_beside_another_tasks_but_not_in_a_list(project, rule):
    cases = [
        ("Oslo", "Oslo is the capital of Norway.", 1),
        ("Norway", "It is in Oslo, Norway.", 1),
        ("Paris", "Paris or Rome", 0),
        ("Rome", "1. Oslo\n2. Rome\n3. Paris", 0),
        ("Lima", "Try Lima. Try Rome. Try Oslo. Try Paris. Try Bern. Try York.", 0),
        ("Bern", "It is Bern. I hope the answer is helpful.", 1),
        ("Quito", "It is Quito. Your best option is to fly.", 1),
        ("York", "Answer: Yes. It is in York.", 1),
        ("St. Louis", "The answer is St. Louis.", 1),
        ("<think>", "<think>Hm.</think> Done.", 1),
        ("Answer: 7", "Answer: 7", 1),
    ]

    assert misgraded(project, {rule: "answer"}, cases) == []


def test_numeric_takes_no_number_from_a_list_of_guesses(project):
    guesses = ["17 or 18", "The answer is 17 or 18.", "17 eggs, or maybe 18 eggs", "16, 17, 18"]
    cases = [(gold, said, 0) for said in [*guesses, "17\n18"] for gold in (17, 18)]
    cases += [(0.75, "3/4 or 0.75", 1), (1.5, "90 minutes or 1.5 hours", 1), (18, "In 3, 18", 1)]

    assert misgraded(project, {"numeric": "answer"}, cases) == []


@pytest.mark.parametrize(("setting", "inside"), [({}, 0), ({"whole_words": False}, 1)])
def test_contains_finds_no_answer_inside_another_word_by_default(project, setting, inside):
    words = [("no", "I do not know"), ("valid", "invalid"), ("India", "Indiana"), (5, "55")]
    cases = [(gold, said, inside) for gold, said in words]
    cases += [("refund", "It was refunded.", 1), (12, "12kg", 1), ("pay", "call_pay()", 1)]

    assert misgraded(project, {"contains": "answer"} | setting, cases) == []


@pytest.mark.parametrize(
    ("extract", "said", "score"),
    [
        (r"=> (\w+)", "=> Oslo <think>=> Bergen</think>", 1),
        (r"</think>\s*(.*)", "<think>Bergen?</think> Oslo", 1),
        (r"(?s).+", "Answer: Oslo", 0),
    ],
)
def test_a_pattern_says_itself_where_the_answer_is(project, extract, said, score):
    grader = {"exact": "answer", "extract": extract}

    assert misgraded(project, grader, [("Oslo", said, score)]) == []


CITIES = ["Rome", "Paris", "Oslo", "Both A and B"]
PICKS = {
    "C": ["C.", "Answer: C", "(c)", "c", "**C**", "C) Oslo", "Oslo", "Option C", "C, not A"],
    "A": ["A", "A is correct.", "It is A because Rome is old.", "The answer is (A)."],
    "B": ["A good guess is B.", "I think B", "A is wrong. B is correct. C is a trap."],
    "D": ["D. Both A and B", "D\n\nOption A alone would miss B.", "I would choose D over C."],
    None: ["A or C", "A, B, C, D", "A. Rome\nB. Paris\nC. Oslo", "Rome or Oslo", "Answer: B and C"],
}
PICKS["C"] += ["A. Rome is in Italy.\nB. Paris is in France.\n\nTherefore, C."]
PICKS["C"] += ["The correct option is C. Rome is A, and Paris is B."]
PICKS[None] += ["a, b, c, d", "(A) (B)", "Answer:\nA. Rome\nB. Paris", "Answer: A. Or B."]
PICKS[None] += ["", "I do not know.", "A hard question.", "A\nB\nC\nD", "It is not C."]


@pytest.mark.parametrize(
    "task",
    [
        lambda n: {"answer": "ABCD"[n], **dict(zip("ABCD", CITIES, strict=True))},
        lambda n: {"answer": f"({'abcd'[n]})", "options": dict(zip("ABCD", CITIES, strict=True))},
        lambda n: {"answer": n, "choices": CITIES},
        lambda n: {"answer": str(n + 1), "choices": {"text": CITIES, "label": list("1234")}},
        lambda n: {"answer": CITIES[n], "options": CITIES},
    ],
    ids=["columns", "mapping", "index", "labels", "text"],
)
def test_choice_finds_the_one_option_that_a_reply_picks(project, task):
    picks = [(said, letter) for letter, replies in PICKS.items() for said in replies]
    tasks = [{"id": f"{said!r} {n}", "said": said} | task(n) for said, _ in picks for n in range(4)]
    use_parrot(project, {"choice": "answer"}, "t.jsonl", json_lines(tasks))

    passed = {name for name, score in base_scores(project).items() if score}

    assert passed == {f"{said!r} {'ABCD'.index(letter)}" for said, letter in picks if letter}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"answer": "Oslo"}, "is 'Oslo', not the letter"),
        ({"answer": "E", "choices": CITIES}, "is 'E', but the task has 4 options"),
        ({"answer": 1, "choices": CITIES}, "count from 0 or from 1"),
    ],
)
def test_check_names_an_answer_that_choice_cannot_read(project, task, message):
    use_parrot(project, {"choice": "answer"}, "t.jsonl", json_lines([{"said": "A"} | task]))

    assert message in project.evolve("check", status=2).stderr


AGENT = """\
from pathlib import Path

def answer(question):
    return Path(__file__).with_name("prompt.txt").read_text()
"""


def start_with(project, tasks, reply):
    files = {"tasks.jsonl": json_lines(tasks), "agent.py": AGENT, "prompt.txt": reply}
    start_afresh(project, files)
    return initialised(project)


def test_an_agent_that_always_hedges_is_rejected(project):
    tasks = [{"question": f"Is {n} even?", "answer": ["yes", "no"][n % 2]} for n in range(40)]
    start_with(project, tasks, "Yes.")
    project.evolve("check")
    project.branch("hedge", {"prompt.txt": "It is hard to say yes or no."})

    review = project.json("review", "hedge", "--base", "main", status=1)

    assert (review["verdict"], review["score"]["candidate"]) == ("rejected", 0)


@pytest.mark.parametrize(
    "answer",
    [
        lambda n: {"target": f"({'ABCD'[n]})"},
        lambda n: {"answerKey": "ABCD"[n], "choices": {"text": CITIES, "label": list("ABCD")}},
        lambda n: {"answer": n, "choices": CITIES},
    ],
)
def test_init_picks_choice_for_multiple_choice(project, answer):
    tasks = [{"question": f"Question {n}?"} | answer((n + 2) % 4) for n in range(4)]

    config = start_with(project, tasks, "C.")

    assert list(config["grader"]) == ["choice"]
    assert project.json("check")["trial"]["score"] == 1


@pytest.mark.parametrize(("rule", "revision"), [("contains", 2), ("regex", 0)])
def test_stored_outputs_are_graded_again_for_free(project, monkeypatch, rule, revision):
    tasks = [{"id": "a", "answer": "7", "said": "7 <think>or 8</think>"}]
    use_parrot(project, {rule: "answer"}, "t.jsonl", json_lines(tasks))
    with monkeypatch.context() as released:
        released.setattr(grading, "_REVISION", revision)
        released.setattr(grading, "grade", lambda *_: (0, "wrong answer"))
        assert base_scores(project) == {"a": 0}
        spent = project.json("show", "idle")["cost"]

    again = json.loads(project.call("review", "idle", "--base", "main", "--json").stdout)

    assert (again["score"]["base"], again["cost"]) == (1, spent)


def test_stored_outputs_are_graded_again_when_the_suite_gains_or_loses_an_answer(project):
    tasks = [{"id": "a", "answer": "Oslo", "said": "Oslo or Rome"}]
    use_parrot(project, {"contains": "answer"}, "t.jsonl", json_lines(tasks))
    assert base_scores(project) == {"a": 1}
    project.write({"h.csv": "said,answer\nLima,Rome\n"})

    for heldout, score in (("h.csv", 0), (None, 1)):
        project.configure(tasks={"heldout": heldout})
        again = json.loads(project.call("review", "idle", "--base", "main", "--json").stdout)

        assert again["score"]["base"] == again["score"]["candidate"] == score


GRADER = """
import json, sys
for request in map(json.loads, sys.stdin):
    gold, said = request["task"]["answer"], request["output"]
    print(json.dumps({"id": request["id"], "trial": request["trial"], "score": float(%s)}))
"""
ROWS = "said,answer\nOslo,Oslo\nRome,Rome\nLima,Lima\n"


def use_own_grader(project, test):
    project.write({"grade.py": GRADER % test})
    use_parrot(project, {"command": [sys.executable, "-S", "grade.py"]}, "t.csv", ROWS)


@pytest.mark.parametrize(
    ("test", "reply"),
    [("said in gold", "an empty reply"), ("gold in said", "a reply that lists every answer")],
)
def test_check_fails_if_a_command_passes_a_reply_that_knows_nothing(project, test, reply):
    use_own_grader(project, test)

    assert f"grader: passes {reply}" in project.evolve("check", status=2).stderr


@pytest.mark.parametrize("test", ["said == gold", "said.endswith(gold)"])
def test_check_passes_a_command_that_takes_one_answer(project, test):
    use_own_grader(project, test)

    assert "grader" not in " ".join(project.json("check")["warnings"])


def test_check_warns_if_the_grader_crashes_on_an_empty_reply(project):
    use_own_grader(project, "said.split()[0] == gold")

    assert "no score to an empty reply" in " ".join(project.json("check")["warnings"])


@pytest.mark.parametrize(
    ("answer", "reply"),
    [("(Bern)?", "an empty reply"), ("[A-Z]", "a reply that lists every answer")],
)
def test_check_fails_if_a_pattern_passes_a_reply_that_knows_nothing(project, answer, reply):
    use_parrot(project, {"regex": "answer"}, "t.csv", f"{ROWS}Bern,{answer}\n")

    assert f"grader: passes {reply}" in project.evolve("check", status=2).stderr


@pytest.mark.parametrize(
    ("rule", "answers"),
    [("contains", (1, 2)), ("regex", ("Oslo", "Rome", "Lima")), ("numeric", (5, 100, 200, 7))],
)
def test_no_built_in_grader_is_fooled_by_check(project, rule, answers):
    rows = "".join(f"{answer},{answer}\n" for answer in answers)
    use_parrot(project, {rule: "answer"}, "t.csv", f"said,answer\n{rows}")

    assert project.json("check")["trial"]["score"] == 1


def test_check_concludes_nothing_about_a_metric_that_its_few_tasks_do_not_report(project):
    project.configure(guards={"fraud_recall": {"max_drop": 0.02}})

    assert "fraud_recall" not in project.evolve("check").stdout
