import json
from pathlib import Path

import pytest
from agent import answer

TASKS = [json.loads(line) for line in Path(__file__).with_name("tasks.jsonl").open()]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task["id"])
def test_reverses(task, record_property):
    reply = answer(task["word"])
    print(f"replied {reply}")
    record_property("tokens", 100)
    record_property("usd", 0.01)
    assert reply == task["answer"]


@pytest.mark.skip(reason="not a task")
def test_skipped():
    raise AssertionError
