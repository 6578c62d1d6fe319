"""A short task together with its answer is a leak, though each alone is everyday text."""

import pytest

from support.project import json_lines

MESSAGES = {
    "order_physical_card": ["price of physical card", "Send me a real card", "plastic"],
    "lost_card": ["I lost my card", "I lost my card abroad", "Help, I lost my card today"],
    "exchange_via_app": ["Change currency", "Can I swap euros here?", "Exchange via app"],
}
RULES = "# The price of a physical card is listed in the app.\n"
RULES += "".join(f"{label}:\n  - keywords\n" for label in MESSAGES)


@pytest.fixture
def bank(project):
    pairs = ((text, label) for label, texts in MESSAGES.items() for text in texts)
    tasks = [
        {"id": f"m{n}", "text": text, "intent": label} for n, (text, label) in enumerate(pairs)
    ]
    project.write({"evals/all.jsonl": json_lines(tasks), "agent/rules.yaml": RULES})
    project.config["tasks"] = {"evolve": "evals/all.jsonl", "private": ["intent"]}
    project.configure()
    return project


def test_a_rule_that_is_a_whole_task_and_its_answer_is_screened(bank):
    rule = "rules:\n- {pattern: 'price of physical card', intent: order_physical_card}\n"
    files = {
        "agent/rules.yaml": f"{RULES}  - change currency\n{rule}",
        "agent/table.csv": "I lost my card,lost_card\n",
        "agent/routes.json": '[["^plastic$", "order_physical_card"]]\n',
    }

    leaks = {(found["path"], found["task"]) for found in bank.screen(files)}

    assert leaks == {
        ("agent/rules.yaml", "m0"),
        ("agent/rules.yaml", "m6"),
        ("agent/table.csv", "m3"),
        ("agent/routes.json", "m2"),
    }


def test_rules_and_advice_in_the_words_of_short_tasks_pass(bank):
    files = {
        "agent/rules.yaml": f"{RULES}  - exchange via app\n  - currency\n",
        "agent/advice.md": "Use exchange_via_app if they want to change currency in the app.\n"
        "- 'I lost my card at the beach' is lost_card.\n",
        "agent/menu.txt": "Change currency\n",
    }

    assert bank.screen(files) == []
