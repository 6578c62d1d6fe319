"""The demo's labelled messages: generated, or the user's own."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import yaml

from git_evolve.errors import ConfigError
from git_evolve.project.task_files import read_rows
from git_evolve.records import as_text

Message = dict[str, str]
"""`text` and `label`."""

_TEXT_FIELDS = ("text", "message", "input", "question", "query", "utterance", "prompt")
_LABEL_FIELDS = ("label", "category", "intent", "tool", "class", "answer", "target")
_MEMORY_PER_LABEL = 20


@dataclass(frozen=True)
class Messages:
    """The demo's messages, divided into the agent's examples and the three sets of tasks.

    No text is in two of these.
    """

    memory: list[Message]
    evolve: list[Message]
    heldout: list[Message]
    dev: list[Message]


def generate(seed: int) -> Messages:
    source = resources.files("git_evolve.demo").joinpath("requests.yaml").read_bytes()
    data, chance = yaml.safe_load(source), random.Random(seed)

    def fill(wordings: list[str], label: str) -> list[Message]:
        texts = (
            re.sub(r"{(\w+)}", lambda m: chance.choice(data["slots"][m[1]]), w) for w in wordings
        )
        return [{"text": text, "label": label} for text in texts]

    messages = Messages([], [], [], [])
    sets = [messages.memory, messages.evolve, messages.heldout, messages.dev]
    for tool, wordings in data["tools"].items():
        chance.shuffle(wordings)
        for start, dealt in enumerate(sets):
            dealt.extend(fill(wordings[start :: len(sets)], tool))
    return messages


def load(path: Path, sample: int, seed: int, with_dev: bool = False) -> Messages:
    """Draws the task sets at random; the agent's memory comes from what is left."""
    rows = read_rows(str(path), path.read_bytes())
    unique: dict[str, Message] = {}
    for row in rows:
        text = _field(row.record, _TEXT_FIELDS, row.place)
        label = _field(row.record, _LABEL_FIELDS, row.place)
        unique.setdefault(
            " ".join(re.findall(r"\w+", text.lower())), {"text": text, "label": label}
        )
    messages = list(unique.values())
    if len(messages) < 12:
        raise ConfigError(f"{path}: has {len(messages)} different messages. Give at least 12.")
    random.Random(seed).shuffle(messages)
    size = min(sample, len(messages) // (3 + with_dev))
    taken = 2 * size + (size // 2 if with_dev else 0)
    by_label: dict[str, list[Message]] = defaultdict(list)
    for message in messages[taken:]:
        by_label[message["label"]].append(message)
    memory = [message for group in by_label.values() for message in group[:_MEMORY_PER_LABEL]]
    return Messages(memory, messages[:size], messages[size : 2 * size], messages[2 * size : taken])


def _field(record: dict[str, object], names: tuple[str, ...], place: str) -> str:
    values = {key.lower(): " ".join(as_text(value).split()) for key, value in record.items()}
    if value := next((values[name] for name in names if values.get(name)), None):
        return value
    raise ConfigError(f"{place}: has no {names[0]}. Give it in a field named {', '.join(names)}.")
