"""Route each message to one tool: recall examples, ask the model, parse, vote."""

import difflib
import json
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Routing:
    """The tool chosen for one message, with the tokens used and the conversation."""

    tool: str | None
    tokens: int
    trace: list[dict[str, str]]


class Router:
    """The sample agent: asks a model which tool should handle a message."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.config = yaml.safe_load((HERE / "config.yaml").read_text("utf-8"))
        self.tools = (HERE / "tools.txt").read_text("utf-8").splitlines()
        prompt = (HERE / "system.md").read_text("utf-8")
        self.system = prompt.replace("{tools}", ", ".join(self.tools)).strip()
        lines = (HERE / "memory/examples.jsonl").read_text("utf-8").splitlines()
        self.examples = [json.loads(line) for line in lines]
        self.features = [self.split(example["text"]) for example in self.examples]
        counts = Counter(feature for features in self.features for feature in features)
        self.rarity = {f: math.log(1 + len(self.examples) / n) for f, n in counts.items()}

    def route(self, messages: list[str]) -> list[Routing]:
        conversations = [self.conversation(message) for message in messages]
        completions = self.model.chat(
            self.system,
            conversations,
            samples=self.config["voting"]["samples"],
            temperature=self.config["sampling"]["temperature"],
            max_tokens=self.config["sampling"]["max_tokens"],
        )
        routings = []
        for turns, completion in zip(conversations, completions, strict=True):
            replies = [("assistant", reply) for reply in completion.replies]
            trace = [{"role": role, "content": text} for role, text in turns + replies]
            shown = [text for role, text in turns if role == "assistant"]
            routings.append(Routing(self.vote(completion.replies, shown), completion.tokens, trace))
        return routings

    def conversation(self, message: str) -> list[tuple[str, str]]:
        turns = []
        for example in self.recall(message):
            turns += [("user", example["text"]), ("assistant", example["label"])]
        return [*turns, ("user", message)]

    def recall(self, message: str) -> list[dict[str, str]]:
        """The examples to show, the best match last, where a small model heeds it most."""
        wanted = self.split(message)

        def likeness(index: int) -> float:
            features = self.features[index]
            shared = sum(self.rarity[feature] for feature in sorted(wanted & features))
            return shared / math.sqrt(len(features) or 1)

        ranked = sorted(range(len(self.examples)), key=likeness, reverse=True)
        return [self.examples[i] for i in reversed(ranked[: self.config["memory"]["examples"]])]

    def split(self, text: str) -> set[str]:
        words = re.findall(r"\w+", text.lower())
        if self.config["memory"]["retrieval"] == "words":
            return set(words)
        padded = [f" {word} " for word in words]
        return {word[i : i + 4] for word in padded for i in range(len(word) - 2)}

    def parse(self, reply: str, shown: list[str]) -> str | None:
        reply, mode = reply.strip(), self.config["parsing"]
        if reply in self.tools:
            return reply
        if mode == "nearest":
            return difflib.get_close_matches(reply.lower(), self.tools, n=1, cutoff=0)[0]
        return shown[-1] if mode == "recalled" and shown else None

    def vote(self, replies: list[str], shown: list[str]) -> str | None:
        votes = Counter(tool for reply in replies if (tool := self.parse(reply, shown)))
        return votes.most_common(1)[0][0] if votes else None
