"""What outside scripts rely on. Lines are added to `interface.txt`, and never changed."""

import json
from pathlib import Path

import pytest

from support import interface

OFFERED = Path(__file__).with_name("interface.txt").read_text().splitlines()


def offered(start):
    lines = {line for line in OFFERED if line.startswith(start)}
    assert lines
    return lines


def test_the_commands_and_their_flags():
    assert set(interface.flags()) == offered("command ")


def test_every_config_value_is_still_taken_and_no_further_key_is_required(project):
    """The default policy's constants may be tuned anew. Only their names are promised."""
    today = set(interface.config_values(json.loads(project.evolve("schema").stdout)))
    tuned = {line for line in offered("config evolve.yaml.policy.mixes.") if " defaults " in line}

    assert offered("config ") - today - tuned == set()
    assert {line for line in today if line.endswith("is required")} <= offered("config ")


@pytest.mark.parametrize("command", interface.JSON_COMMANDS)
def test_the_keys_of_json(finished, command):
    assert offered(f"json {command}: ") - interface.json_keys(finished, command) == set()
