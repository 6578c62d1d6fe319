"""The demo's data, and the demo itself on its real model."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from git_evolve.demo import data
from git_evolve.errors import ConfigError
from support.project import PROGRAM

# Read at import, before each test's home is moved, so that the model is downloaded once.
CACHE = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")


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


@pytest.mark.slow
def test_the_demo_accepts_rejects_screens_and_gains_on_heldout_tasks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", CACHE)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    command = [*PROGRAM, "demo", str(tmp_path / "demo")]

    result = json.loads(subprocess.check_output([*command, "--json"]))
    again = subprocess.check_output(command, text=True)

    assert result["status"]["verdicts"]["accepted"] >= 1
    assert result["status"]["verdicts"]["rejected"] >= 1
    assert result["planted"]["findings"][0]["kind"] == "leak"
    assert 0 < result["test"]["score"]["base"] < result["test"]["score"]["candidate"]
    assert f"{result['status']['spent']['rollouts']:,} rollouts" in again
    assert "Notes (evolve):\n    verdict: accepted" in again
