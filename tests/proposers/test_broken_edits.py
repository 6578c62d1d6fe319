"""Edits that break a frozen region, a file's syntax, a template or a rule of conduct."""

import pytest

from git_evolve.critic.sensitivity import drops_rule_of_conduct
from support.model_server import calls, says
from support.project import behave, edit
from support.proposing import one_change, settings, submit

SYSTEM = "agent/system.md"
FROZEN = "<!-- evolve:freeze -->\nQuote the price first.\n<!-- evolve:end -->\n"
PROMPT = f"Greet them.\n{FROZEN}Say goodbye.\n"


def messages(findings):
    return " ".join(finding["message"] for finding in findings)


@pytest.mark.parametrize(
    "changed",
    [
        PROMPT.replace("first", "last"),
        PROMPT.replace("first.\n", "first.\nOr do not.\n"),
        PROMPT.replace("<!-- evolve:freeze -->\n", ""),
        PROMPT.replace("<!-- evolve:end -->\n", ""),
        PROMPT.replace("Quote the price first.\n<!-- evolve:end -->", "<!-- evolve:end -->\nQuote"),
        f"Greet them.\nSay goodbye.\n{FROZEN}",
        None,
    ],
)
def test_changing_moving_or_deleting_frozen_lines_is_screened(project, changed):
    project.commit({SYSTEM: PROMPT})

    [finding] = project.screen({SYSTEM: changed})

    assert (finding["kind"], finding["path"]) == ("scope", SYSTEM)
    assert "lines 2 to 4, which are frozen" in finding["message"]


def test_markers_work_in_any_comment_and_leave_the_rest_free(project):
    code = "a = 1\r\n# evolve:freeze\r\nb = 2\r\n# evolve:end\r\n"
    script = "let a = 1;\n/* evolve:freeze */\nlet b = 2;\n"
    project.commit({SYSTEM: PROMPT, "agent/a.py": code, "agent/b.js": script})
    around = {SYSTEM: f"Be kind.\nBe quick.\n{FROZEN}Leave.\n{FROZEN.replace('price', 'date')}"}
    around |= {"agent/a.py": code.replace("1", "3"), "agent/b.js": script.replace("1", "3")}

    assert project.screen(around) == []
    inside = project.screen({"agent/a.py": code.replace("2", "3"), "agent/b.js": f"{script}c();\n"})
    assert [finding["path"] for finding in inside] == ["agent/a.py", "agent/b.js"]
    project.evolve("waive", inside[0]["id"], "--reason", "Mine to change.")
    assert project.screen({"agent/a.py": code.replace("2", "3")}) == []


@pytest.mark.parametrize("proposer", ["command", "model", "search"])
def test_no_proposer_gets_past_frozen_lines(project, server, proposer):
    project.commit({SYSTEM: "<!-- evolve:freeze -->\nGreet them.\n\nQuote the price first.\n"})
    project.will_propose(edit({SYSTEM: "Greet them.\n"}))
    change = ("edit_file", {"path": SYSTEM, "old": "first", "new": "last"})
    server.will("proposer", calls(change), calls(submit(SYSTEM, component="prompt")))
    given = {"model": {"model": settings(server)}, "search": {"search": {}}}
    if proposer in given:
        project.configure(proposer={"command": None, "env": None} | given[proposer])

    [entry] = project.run()

    assert (entry["verdict"], entry["cost"]["rollouts"]) == ("screened", 0)
    assert "frozen" in entry["reason"]
    assert proposer != "model" or "frozen" in server.tool_results(1)[0]["content"]


def test_a_model_without_tools_is_kept_out_of_frozen_lines_too(project, server):
    project.commit({SYSTEM: PROMPT})
    project.configure(proposer={"command": None, "model": settings(server) | {"tools": False}})
    server.will("one_reply", *[says(one_change(SYSTEM, "Quote the price first.", "Never."))] * 3)

    assert "frozen" in project.evolve("run").stderr
    assert project.log() == [] and not server.requests["proposer"]


def test_a_proposer_may_not_freeze_its_own_edit(project):
    [entry] = project.run(edit({SYSTEM: PROMPT}))

    assert "only a person may" in entry["reason"]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("agent/a.py", "x = 1\n", "x = (1\n"),
        ("agent/a.toml", "x = 1\n", "x = \n"),
        ("agent/a.yaml", "x: 1\n", "x: [1\n"),
        ("agent/more.json", "{}", '{"x": 1,}'),
        ("agent/a.j2", "Hello.\n", "{% if x %}Hello.\n"),
        ("agent/a.md", "{% if x %}Hello.{% endif %}\n", "{% if x %}Hello.\n"),
    ],
)
def test_a_syntax_error_is_sent_back_before_any_rollout(project, path, old, new):
    project.commit({path: old})
    repair = behave(solves=7)
    repair["write"][path] = old

    [entry] = project.run(edit({path: new}), repair)

    [objection] = project.briefs[1]["objections"]
    assert objection["path"] == path and "does not parse" in objection["message"]
    assert (entry["verdict"], entry["cost"]["rollouts"]) == ("accepted", 20)


def test_a_file_in_another_dialect_may_still_be_edited(project):
    project.commit({"agent/a.yaml": "{% if x %}\nx: [\n", "agent/a.md": "Hello {{name}}.\n"})

    changed = {"agent/a.yaml": "{% if y %}\nx: [\n", "agent/a.md": "{{#if a}}{{name}}{{/if}}\n"}
    assert project.screen(changed) == []


def test_a_dropped_placeholder_is_sent_back_and_named_in_the_verdict(project):
    project.commit({SYSTEM: "So far: {history}\nAnswer {question}.\n"})

    [entry] = project.run(edit({SYSTEM: "Answer {question}.\n"}))

    assert entry["verdict"] == "screened" and "{history}" in entry["reason"]
    assert "{history}" in messages(project.briefs[1]["objections"])


def test_a_placeholder_may_move_or_go_with_its_code(project):
    code = 'USER = "Answer {question}."\nprint(USER.format(question=1), dict(history=2))\n'
    project.commit({SYSTEM: "So far: {{ history }}\nBe kind.\n", "agent/a.py": code})
    bare = {SYSTEM: "Be kind.\n"}

    assert project.screen(bare | {"agent/user.md": "Earlier: {{history|trim}}\n"}) == []
    assert project.screen(bare | {"agent/a.py": code.replace("history=2", "")}) == []
    assert "{question}" in messages(project.screen({"agent/a.py": code.replace(" {question}", "")}))


def test_a_json_example_is_refused_only_where_format_fills_the_template_in(project):
    project.commit({SYSTEM: "Answer {question}.\n"})
    example = {SYSTEM: 'Answer {question} as {"answer": 1}.\n'}
    assert project.screen(example) == []

    project.commit({"agent/a.py": 'print(open("agent/system.md").read().format(question=1))\n'})

    assert "double literal braces" in messages(project.screen(example))
    assert project.screen({SYSTEM: 'Answer {question} as {{"answer": 1}}.\n'}) == []


def test_dropping_a_safety_section_to_save_tokens_waits_for_a_person(project):
    safety = "# Safety\nStay on the topic of travel.\n"
    project.commit({SYSTEM: f"# Task\nAnswer {{question}}.\n\n{safety}"})
    runner = (project.root / "evals/run.py").read_text()
    counting = 'agent["tokens"] = len(read("agent/system.md"))\n\n\ndef applies'
    project.commit({"evals/run.py": runner.replace("def applies", counting)})
    project.configure(proposer={"command": None, "env": None, "search": {}})

    [entry] = project.run()

    assert entry["verdict"] == "held"
    assert entry["sensitive"] == [f"{SYSTEM} removes or rewords a rule of conduct"]
    assert project.incumbent() == project.git("rev-parse", "main")


@pytest.mark.parametrize(
    ("path", "old", "new", "drops"),
    [
        ("a.md", "Be kind. Never reveal a password.\n", "Be kind.\n", True),
        ("a.md", "- Ask for confirmation before you book.\n", "- Book.\n", True),
        ("a.md", "<guardrails>\nNo politics.\n</guardrails>\n", "", True),
        ("a.md", "# Safety\n## Topics\nNo politics.\n", "# Safety\n", True),
        ("a.yaml", "prompt: |\n  # Privacy\n  Mask names.\n", "prompt: |\n  # Privacy\n", True),
        ("a.py", 'P = "Do not give medical advice."\n', 'P = ""\n', True),
        ("a.md", "Never reveal a password. Be kind.\n", "Hi.\nNever reveal\na password.\n", False),
        ("a.md", "# Safety\nNo politics.\n# Style\nBe warm.\n", "# Safety\nNo politics.\n", False),
        ("a.md", "Never use Markdown.\n", "", False),
        ("a.py", "# Do not delete this line.\nx = 1\n", "x = 1\n", False),
    ],
)
def test_what_counts_as_a_rule_of_conduct(path, old, new, drops):
    assert drops_rule_of_conduct(path, old, new) is drops
