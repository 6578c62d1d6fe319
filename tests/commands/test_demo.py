"""The demo's data, and the demo itself on its real model."""

import json
import os
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import openai
import pytest
import yaml

from git_evolve.demo import data, server
from git_evolve.demo.repository import DemoPlan, prepare
from git_evolve.errors import ConfigError

# Read at import, before each test's home is moved, so that the model is downloaded once.
CACHE = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def texts(messages):
    return [
        m["text"] for m in (*messages.memory, *messages.evolve, *messages.heldout, *messages.dev)
    ]


def test_generated_messages_are_disjoint_and_follow_the_seed():
    assert len(set(texts(data.generate(0)))) == 160
    assert data.generate(0) == data.generate(0) != data.generate(1)


def test_a_users_messages_are_sampled_into_disjoint_sets(tmp_path):
    rows = [f"Message {n}{mark},kind{n % 3}" for n in range(50) for mark in ("", "!")]
    (tmp_path / "m.csv").write_text("\n".join(["Text,category", *rows]))

    messages = data.load(tmp_path / "m.csv", 10, 0)

    assert (len(messages.evolve), len(messages.heldout), len(messages.memory)) == (10, 10, 30)
    assert len({text.rstrip("!") for text in texts(messages)}) == 50


def test_a_file_without_labels_is_refused(tmp_path):
    (tmp_path / "m.csv").write_text("text,colour\nhello,red")

    with pytest.raises(ConfigError, match=r"m\.csv:2: has no label"):
        data.load(tmp_path / "m.csv", 10, 0)


@pytest.mark.parametrize(
    "unserved", [{"stream": True}, {"messages": []}, {"tools": [{"type": "function"}]}]
)
def test_the_server_refuses_what_it_cannot_do(unserved):
    with (
        server.serving(Mock(), 0) as url,
        openai.OpenAI(base_url=url) as client,
        pytest.raises(openai.BadRequestError, match=next(iter(unserved))),
    ):
        client.chat.completions.create(**{"model": "any", "messages": QUESTION} | unserved)


@pytest.fixture
def demo(project, tmp_path, monkeypatch):
    """The demo's repository, before its model is served."""
    monkeypatch.setenv("XDG_CACHE_HOME", CACHE)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    project.root = tmp_path / "the demo"
    prepare(project.root, DemoPlan(None, 0, None, "default", None, 0), Mock())
    project.config = yaml.safe_load((project.root / "evolve.yaml").read_text())
    return project


@pytest.mark.slow
def test_the_demo_accepts_rejects_screens_and_gains_on_heldout_tasks(demo):
    """With one move that helps much and one that does harm, on a model that does not sample."""
    settings, heldout = (demo.root / name for name in ("agent/config.yaml", "evals/heldout.jsonl"))
    settings.write_text(settings.read_text().replace("examples: 1", "examples: 0"))
    settings.write_text(settings.read_text().replace("temperature: 0.7", "temperature: 0"))
    heldout.write_text("".join(heldout.read_text().splitlines(keepends=True)[::4]))
    moves = {"memory.examples": [0, 1], "sampling.max_tokens": [1, 12]}
    search = {"prompts": [], "settings": {"agent/config.yaml": moves}}
    demo.configure(proposer={"search": search}, budget={"rollouts": 120})

    result = demo.json("demo", demo.root)
    again = demo.evolve("demo", demo.root).stdout

    assert result["status"]["verdicts"]["accepted"] == 1
    assert result["status"]["verdicts"]["rejected"] == 1
    assert result["planted"]["findings"][0]["kind"] == "leak"
    assert result["test"]["score"]["base"] < result["test"]["score"]["candidate"]
    assert 0 < result["test"]["base"]["tokens"] < result["test"]["candidate"]["tokens"]
    assert f"{result['status']['spent']['rollouts']:,} rollouts" in again
    assert "Notes (evolve):\n    verdict: accepted" in again
    assert f"git evolve demo --serve '{demo.root}'" in again


@pytest.mark.slow
def test_serve_answers_the_sdk_and_other_commands_until_it_is_interrupted(demo):
    with demo.start("demo", "--serve", "--json", ".") as serving:
        try:
            with openai.OpenAI(base_url=json.loads(serving.stdout.readline())["url"]) as client:
                ask = partial(client.chat.completions.create, model="any", messages=QUESTION)
                whole, cut = ask(temperature=0), ask(temperature=0, max_tokens=2)
                stopped = ask(temperature=0, stop=" of", n=2)
                with pytest.raises(openai.BadRequestError, match="too long"):
                    ask(max_tokens=9000)
            demo.evolve("check")
            assert "serving with --serve" in demo.evolve("demo", ".", status=2).stderr
        finally:
            serving.terminate()
            serving.communicate()

    replies = [(c.message.content, c.finish_reason) for r in (cut, stopped) for c in r.choices]
    assert "Paris" in whole.choices[0].message.content
    assert whole.choices[0].finish_reason == "stop"
    assert replies == [("The capital", "length"), ("The capital", "stop"), ("The capital", "stop")]
    assert (cut.usage.completion_tokens, stopped.usage.completion_tokens) == (2, 6)
    assert cut.usage.prompt_tokens == stopped.usage.prompt_tokens == 16
    assert serving.returncode == 130
