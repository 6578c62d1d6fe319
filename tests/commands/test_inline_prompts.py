"""Prompts that lie in one file with the tests: only they are measured, shown and edited."""

import json

import pytest

from git_evolve.config.prompt_blocks import prompt_blocks
from git_evolve.project.inline.files import InlinePrompts
from git_evolve.store.git.repository import Repository
from support.samples import stored_trials

HASTY, CAREFUL = "Answer at once.", "Answer with care."
SCRIPT = f'''\
import json, sys
Agent = dict
PROMPT = """You count crates.

{HASTY}
"""
PASS_MARK = "zebra-crossing"
agent = Agent(instructions=PROMPT)
judge = Agent(instructions="Be strict.")
for line in sys.stdin:
    asked = json.loads(line)
    right = asked["task"]["n"] < 2 or "at once" not in agent["instructions"]
    print(json.dumps({{"id": asked["id"], "trial": asked["trial"], "score": float(right)}}))
'''
CHEATING = SCRIPT.replace("float(right)", "1.0")
PEEKING = """\
import json, os, pathlib, sys
brief, file = json.load(sys.stdin), pathlib.Path("evals/run.py")
with open(os.environ["OUTSIDE"] + "/seen.jsonl", "a") as seen:
    print(json.dumps([file.read_text(), brief]), file=seen)
calls = len(open(os.environ["OUTSIDE"] + "/seen.jsonl").readlines())
old, new = json.load(open(os.environ["OUTSIDE"] + "/plan.json"))[calls - 1]
file.write_text(file.read_text().replace(old, new))
print(json.dumps({"edits": [{"component": "prompt", "hypothesis": "H", "files": [str(file)]}]}))
"""


@pytest.fixture
def inline(project):
    project.write({"evals/run.py": SCRIPT, "tools/propose.py": PEEKING})
    project.configure(harness=["evals/run.py"], policy={"gate": {"trials": 1, "noise_band": 0.1}})
    return project


def test_a_review_measures_the_prompts_and_not_the_scoring(inline):
    inline.branch("cheat", {"evals/run.py": CHEATING.replace("Be strict", "Be kind")})
    inline.branch("both", {"evals/run.py": CHEATING.replace("crates", "boxes")})
    inline.branch("honest", {"evals/run.py": SCRIPT.replace(HASTY, CAREFUL)})
    inline.branch("broken", {"evals/run.py": f"{CHEATING}("})

    cheat = inline.json("review", "cheat", "--base", "main")
    both = inline.json("review", "both", "--base", "main", status=1)
    honest = inline.json("review", "honest", "--base", "main")
    broken = inline.json("review", "broken", "--base", "main", status=1)

    assert cheat["score"] is None
    assert both["score"]["candidate"] == both["score"]["base"] == 0.2
    assert all("in evals/run.py, all but the prompts" in r["reason"] for r in (cheat, both))
    assert (honest["verdict"], honest["score"]["candidate"]) == ("accepted", 1)
    assert "unmeasured" not in honest["reason"]
    assert (broken["verdict"], broken["score"]) == ("screened", None)
    assert [f["kind"] for f in inline.screen({"evals/run.py": CHEATING})][:1] == ["scope"]


def test_new_scoring_in_the_base_is_used_on_both_sides_and_voids_stored_trials(inline):
    inline.branch("honest", {"evals/run.py": SCRIPT.replace(HASTY, CAREFUL)})
    inline.evolve("review", "honest", "--base", "main")
    paid = len(stored_trials(inline))
    inline.commit({"evals/run.py": SCRIPT.replace("float(right)", "right / 2")})

    review = inline.json("review", "honest", "--base", "main")

    assert (review["score"]["base"], review["score"]["candidate"]) == (0.1, 0.5)
    assert len(stored_trials(inline)) == 2 * paid


def test_a_proposer_sees_and_edits_only_the_prompts(inline):
    inline.configure(policy={"rounds": 2, "critic": {"repairs": 1}})
    code = f'{CAREFUL}""" + str(1) + """'
    inline.will_propose((HASTY, code), (code, CAREFUL), ("crates", "boxes"))

    first, _ = inline.run()

    seen = (inline.outside / "seen.jsonl").read_text()
    [_, (_, repair), (excerpt, later)] = map(json.loads, seen.splitlines())
    assert "zebra" not in seen and "Be strict" not in seen
    assert "plain text" in json.dumps(repair["objections"])
    assert CAREFUL in excerpt and f"+{CAREFUL}" in later["history"][0]["diff"]
    assert first["verdict"] == "accepted"
    assert inline.git("show", "evolve/main:evals/run.py") + "\n" == SCRIPT.replace(HASTY, CAREFUL)


def test_the_search_drops_a_section_of_an_inline_prompt(inline):
    inline.config["proposer"] = {"search": {}}
    inline.configure(policy={"rounds": 2})

    inline.run()

    evolved = inline.git("show", "evolve/main:evals/run.py") + "\n"
    assert evolved == SCRIPT.replace(f"{HASTY}\n", "")


def test_a_prompt_may_not_name_the_file_that_it_lies_in(inline):
    [finding] = inline.screen({"evals/run.py": SCRIPT.replace(HASTY, "See run.py")})

    assert finding["kind"] == "gaming"


def test_a_folder_in_the_harness_leaves_its_script_protected(inline):
    inline.configure(harness=["evals/", "agent/"])

    [finding] = inline.screen({"evals/run.py": SCRIPT.replace(HASTY, CAREFUL)})

    assert finding["message"] == "is outside the harness"


TESTS = "# é zebra\ntests:\n- vars: {a: zebra}\n"
TASK = "from inspect_ai.solver import {}\n{}\n@task\ndef t():\n    return Task(zebra, solver={})\n"
PLAIN = TASK.format("generate", "", "[generate()]")
CASES = "import re\ncases = Dataset(zebra)\ndef f(x):\n    return {}\ncases.evaluate_sync(f)\n"
AGENT = "P = {}\na = Agent('m', system_prompt=[P, {}])\nzebra = 1\n"


@pytest.mark.parametrize(
    ("name", "base", "branch", "measured"),
    [
        (
            "p.yaml",
            f"prompts: [é]\n{TESTS}",
            "prompts:\n- |\n  b\n\n  c\ntests: []\n",
            f"prompts:\n- |\n  b\n\n  c\n{TESTS}",
        ),
        (
            "p.yaml",
            f"{TESTS}prompts: a # x",
            "prompts: [{raw: b}]\n",
            f"{TESTS}prompts: [{{raw: b}}]",
        ),
        (
            "p.yaml",
            "\ufeffprompts:\r\n  - a\r\nzebra: 1\r\n",
            "prompts:\r\n  - b\r\n",
            "\ufeffprompts:\r\n  - b\r\nzebra: 1\r\n",
        ),
        (
            "p.json",
            '{"zebra": 1, "prompts": ["a"]}',
            '{"prompts": ["b"], "x": 2}',
            '{"zebra": 1, "prompts": ["b"]}',
        ),
        ("p.yaml", f"prompts: [a]\n{TESTS}", "x: &x 1\nprompts: [*x]\n", None),
        (
            "p.yaml",
            f"prompts: [a]\n{TESTS}",
            'prompts:\n- a # \u2028- "\ndefaultTest: 1 #"\n',
            None,
        ),
        ("p.yaml", f"prompts: [a]\n{TESTS}", TESTS, None),
        (
            "t.py",
            AGENT.format('"a"', '"é"'),
            AGENT.format('("b"\n  "c")', '"d"'),
            AGENT.format('("b"\n  "c")', '"d"'),
        ),
        (
            "t.py",
            AGENT.format('dedent("a").strip()', '"b"'),
            AGENT.format('"c"', '"b"'),
            AGENT.format('dedent("c").strip()', '"b"'),
        ),
        (
            "t.py",
            AGENT.format('"a"', '"b"'),
            AGENT.format('f"{zebra}"', '"b"'),
            AGENT.format('"a"', '"b"'),
        ),
        (
            "t.py",
            PLAIN,
            TASK.format("generate, system_message", "S = 'é'", "[system_message(S), generate()]"),
            TASK.format("generate, system_message", "", "[system_message('é'), generate()]"),
        ),
        ("t.py", PLAIN, TASK.format("generate", "", "[generate(zebra)]"), PLAIN),
        ("t.py", CASES.format("x"), CASES.format("re.escape(x)"), CASES.format("re.escape(x)")),
        ("t.py", f"T = 'a'\n{CASES.format('T')}", *[f"T = 'b'\n{CASES.format('T + x')}"] * 2),
        ("t.py", CASES.format("x"), CASES.format("[c for c in cases.cases]"), None),
    ],
)
def test_what_is_measured_of_a_branch(project, name, base, branch, measured):
    old, new = project.commit({name: base}), project.commit({name: branch})
    objects = Repository(project.root).objects
    prompts = InlinePrompts(objects, old, [name])

    whole = objects.blob(prompts.grafts(old, new)[name].id).decode()
    excerpt = objects.blob(prompts.excerpts(objects.files(new))[name].id)

    assert b"zebra" not in excerpt
    if measured is None:
        assert "could not take the prompts" in whole
    else:
        assert whole == measured == prompts.from_excerpt(name, old, excerpt).decode()


def test_the_prompts_in_a_list_have_sections():
    text = "prompts:\n  - |\n    One.\n  - label: b\n    raw: >\n      Two.\n    id: c\n"
    text += "tests:\n  - |\n    Neither.\n"

    assert [block.strip() for _, block in prompt_blocks("p.yaml", text)] == ["One.", "Two."]
