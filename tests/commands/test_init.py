"""What `init` makes of a repository, and that its config works as it is written."""

import pytest
import yaml

from support import in_process
from support.project import json_lines
from support.samples import WORDS, initialised, start_afresh, use_tool

SUMS = [
    {
        "question": f"A farm packs {n} crates of {250 * n} eggs. How many eggs are packed?",
        "answer": f"It packs {n} * {250 * n} = <<{n}*{250 * n}={250 * n * n}>>{250 * n * n} eggs.\n"
        f"#### {250 * n * n:,}",
    }
    for n in range(1, 25)
]
SOLVER = """\
import re
from pathlib import Path

def answer(q):
    crates, eggs = map(int, re.findall(r"\\d+", q))
    right = "Multiply" in Path(__file__).with_name("prompt.txt").read_text()
    return f"There are {crates} crates.\\n#### {crates * eggs if right else eggs - 1}"
"""


@pytest.mark.parametrize("rule", [None, "numeric", "exact", "contains"])
def test_worked_solutions_as_gsm8k_publishes_them(project, rule):
    data = {"data/test.jsonl": json_lines(SUMS), "data/train.jsonl": json_lines(SUMS * 2)}
    start_afresh(project, data | {"solver.py": SOLVER, "prompt.txt": "Guess.\n"})
    project.config = initialised(project)
    assert project.config["tasks"]["file"] == "data/test.jsonl"
    if rule:
        project.configure(grader={"numeric": None} | {rule: "answer", "extract": "#### (.*)"})
    project.evolve("check")
    project.branch("right", {"prompt.txt": "Multiply.\n"})

    review = project.json("review", "right", "--base", "main")

    assert review["verdict"] == "accepted"
    assert (review["score"]["base"], review["score"]["candidate"]) == (0, 1)


def rows(shape):
    return [shape(word, word[::-1]) for word in WORDS]


CHAT = json_lines(rows(lambda q, a: {"input": [{"role": "user", "content": q}], "ideal": [a, "-"]}))
NESTED = json_lines(rows(lambda q, a: {"text": q, "meta": {"level": 1, "gold": a}}))
CASES = rows(lambda q, a: {"name": q, "inputs": {"word": q}, "expected_output": a})
DATASET = yaml.safe_dump({"cases": CASES, "evaluators": [{"IsInstance": "str"}, "EqualsExpected"]})
TABLE = "input,ideal\n" + "".join(rows(lambda q, a: f"{q},{a}\n"))


@pytest.mark.parametrize(
    ("file", "content", "function", "answer"),
    [
        ("data/samples.jsonl", CHAT, "answer(prompt): return prompt[::-1]", "ideal"),
        ("samples.jsonl", CHAT, "chat(messages): return messages[0]['content'][::-1]", "ideal"),
        ("words.csv", TABLE, "answer(t): return t['input'][::-1]", "ideal"),
        ("words.csv", TABLE, "solve(task: str): return task[::-1]", "ideal"),
        ("data.jsonl", NESTED, "predict(text, level): return text[::-level]", "meta.gold"),
        ("set.yaml", DATASET, "reverse(word): return word[::-1]", "expected_output"),
        ("set.yaml", DATASET, "run(x): return x['word'][::-1]", "expected_output"),
    ],
    ids=lambda value: value[:16],
)
def test_a_task_file_and_a_function_that_is_always_right(project, file, content, function, answer):
    start_afresh(project, {file: content, "agent.py": f"def {function}\n"})

    config = initialised(project)

    assert (config["harness"], config["grader"]) == (["agent.py"], {"exact": answer})
    assert project.json("check")["trial"]["score"] == 1


def test_a_named_task_file_gets_its_grader_and_the_agent_its_variables(project):
    agent = "import os\ndef answer(q):\n    return os.getenv('MY_MODEL', 'openai/small')\n"
    files = {"agent.py": agent, "evals/large.jsonl": json_lines(SUMS), "few.csv": "q,label\na,b\n"}
    start_afresh(project, files)

    config = initialised(project, "--tasks", "./few.csv")

    assert (config["tasks"]["file"], config["grader"]) == ("few.csv", {"exact": "label"})
    assert config["runner"]["env"] == ["OPENAI_API_KEY", "OPENAI_BASE_URL", "MY_MODEL"]
    assert project.json("check")["tasks"] == {"evolve": 1, "dev": 0, "heldout": 0}


def test_cases_of_pydantic_evals_in_a_test_are_the_tasks(project):
    test = "import pydantic_evals, speller\ndef test_all():\n    cases.evaluate_sync(speller.f)\n"
    start_afresh(project, {"speller.py": "f = str\n", "tests/test_evals.py": test})

    config = initialised(project)

    assert (config["harness"], config["runner"]["kind"]) == (["speller.py"], "pydantic_evals")
    assert config["runner"]["command"] == "pytest -s tests/test_evals.py"


def test_a_test_that_reads_the_task_file_is_the_eval(project):
    test = "import solver\ndef test_sums():\n    open('sums.jsonl')\n"
    tests = {"tests/test_sums.py": test, "tests/test_units.py": "def test_it(): pass\n"}
    menu = '[{"label": "Open"}, {"label": "Close"}]'
    start_afresh(
        project,
        tests | {"solver.py": SOLVER, "sums.jsonl": json_lines(SUMS[:1]), "menu.json": menu},
    )

    config = initialised(project)

    assert (config["harness"], config["runner"]["command"]) == (
        ["solver.py"],
        "pytest tests/test_sums.py",
    )


ALPHA = {
    "pyproject.toml": "",
    "src/alpha/__init__.py": "",
    "src/alpha/core.py": "def reverse(word):\n    return word[::-1]\n",
    "src/alpha/prompts/system.md": "Reverse it.\n",
    "tests/helpers.py": "",
    "tests/test_units.py": "def test_nothing():\n    assert False\n",
    "tests/test_evals.py": "import pytest, helpers\nfrom alpha.core import reverse\n\n"
    f"@pytest.mark.parametrize('word', {WORDS})\n"
    "def test_it(word):\n    assert reverse(reverse(word)) == word\n",
}
BETA = {"solver.py": SOLVER, "prompt.txt": "Multiply.\n", "evals/sums.jsonl": json_lines(SUMS)}


@pytest.fixture
def two_agents(project):
    folders = {"services/alpha": ALPHA, "services/beta": BETA}
    files = {f"{at}/{path}": text for at, own in folders.items() for path, text in own.items()}
    start_afresh(project, files | {"docs/index.md": "Hello\n"})
    return project


@pytest.mark.slow
def test_each_agent_in_a_subfolder_gets_its_own_config(two_agents, monkeypatch):
    use_tool(monkeypatch, "pytest")

    alpha = initialised(two_agents, folder="services/alpha")
    said = two_agents.evolve("init", "--config", "services/beta/evolve.yaml").stdout

    assert alpha["harness"] == ["src/alpha/"]
    assert alpha["runner"]["command"] == "pytest tests/test_evals.py"
    assert "Tasks: evals/sums.jsonl\nWrote services/beta/evolve.yaml." in said
    assert "`git evolve check --config services/beta/evolve.yaml`" in said.splitlines()[-1]
    assert not (two_agents.root / "evolve.yaml").exists()
    for folder in ("services/alpha", "services/beta"):
        assert two_agents.json("check", "--config", folder)["trial"]["score"] == 1


@pytest.mark.parametrize(
    ("folder", "flags", "said"),
    [
        ("docs", [], "Wrote evolve.yaml."),
        ("services/beta/evals", [], "services/beta/evolve.yaml exists"),
        ("services/alpha/tests", [], "Wrote evolve.yaml."),
        ("services/alpha/src", ["--harness", "alpha/"], "Wrote services/alpha/src/evolve.yaml."),
        ("docs", ["--harness", "services/alpha/src/"], "Wrote evolve.yaml."),
        (
            ".",
            ["--config", "services/alpha/b.yaml", "--harness", "services/alpha/src/"],
            ": src/\n",
        ),
    ],
)
def test_which_config_a_subfolder_gets(two_agents, folder, flags, said):
    initialised(two_agents, folder="services/beta")

    done = in_process.call(["init", *flags], two_agents.root / folder)

    assert said in done.stdout
    assert "beta/solver" not in done.stdout


@pytest.mark.parametrize(
    ("public", "private"),
    [
        ("Type,Question,Source", "Best Answer,Correct Answers,Incorrect Answers"),
        ("question,answer_format,possible_answers,target_language", "expectedResult,explanation"),
        ("prompt,entry_point", "canonical_solution"),
        ("text", "category"),
        ("instruction,input", "output"),
    ],
)
def test_init_makes_the_answers_private_whatever_they_are_called(project, public, private):
    names = f"{public},{private}".split(",")
    lines = [names, *([f"{word} {len(name) * word}" for name in names] for word in WORDS)]
    table = "".join(",".join(line) + "\n" for line in lines)
    start_afresh(project, {"evals/t.csv": table, "agent.py": "def answer(task): return task\n"})

    config = initialised(project)

    assert config["tasks"]["private"] == private.split(",")
    assert config["grader"] == {"exact": private.split(",")[0]}


def test_init_and_check_name_the_fields_that_the_proposer_will_see(project):
    tasks = [{"n": n, "frage": f"Wie viel ist {n}?", "ergebnis": n} for n in range(12)]
    project.commit({"evolve.yaml": None, "evals/aufgaben.jsonl": json_lines(tasks)})
    said = "No field is private, so the proposer will see n, frage, ergebnis."

    assert said in project.evolve("init", "--tasks", "evals/aufgaben.jsonl").stdout
    project.config["tasks"] = {"evolve": "evals/aufgaben.jsonl"}
    project.configure()
    assert said in project.evolve("check").stdout


def test_check_names_an_answer_that_is_not_private_beside_one_that_is(project):
    project.write({"t.jsonl": json_lines([{"n": 1, "answer": "a", "Correct Answers": "a; b"}])})
    project.configure(tasks={"evolve": "t.jsonl"})

    assert "The proposer will see Correct Answers," in project.evolve("check").stdout


def test_init_says_why_it_cannot_read_a_task_file(project):
    start_afresh(project, {"data/test.csv": "What is 2 + 2?,4,5,6,7,A\nWhat is 3 + 3?,4,5,6,7,C\n"})

    assert "data/test.csv:1: looks like a task" in project.evolve("init").stdout
