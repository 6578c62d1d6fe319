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
from openai import OpenAI

HERE = Path(__file__).parent
MODEL = "SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Routing:
    """The tool chosen for one message, with the model's reply and the examples' tools."""

    tool: str | None
    reply: str
    shown: list[str]


class Router:
    """The sample agent: asks a model which tool should handle a message."""

    def __init__(self) -> None:
        self.client = OpenAI()  # reads OPENAI_BASE_URL and OPENAI_API_KEY
        self.config = yaml.safe_load((HERE / "config.yaml").read_text("utf-8"))
        self.tools = (HERE / "tools.txt").read_text("utf-8").splitlines()
        prompt = (HERE / "system.md").read_text("utf-8")
        self.system = prompt.replace("{tools}", ", ".join(self.tools)).strip()
        lines = (HERE / "memory/examples.jsonl").read_text("utf-8").splitlines()
        self.examples = [json.loads(line) for line in lines]
        self.features = [self.split(example["text"]) for example in self.examples]
        counts = Counter(feature for features in self.features for feature in features)
        self.rarity = {f: math.log(1 + len(self.examples) / n) for f, n in counts.items()}

    def route(self, message: str) -> Routing:
        examples = self.recall(message)
        turns = [("system", self.system)]
        for example in examples:
            turns += [("user", example["text"]), ("assistant", example["label"])]
        messages: Any = [{"role": r, "content": text} for r, text in [*turns, ("user", message)]]
        completion = self.client.chat.completions.create(
            model=MODEL,
            messages=messages,
            n=self.config["voting"]["samples"],
            temperature=self.config["sampling"]["temperature"],
            max_completion_tokens=self.config["sampling"]["max_tokens"],
            stop=[" "],  # a tool's name is one word
        )
        replies = [choice.message.content or "" for choice in completion.choices]
        shown = [example["label"] for example in examples]
        return Routing(self.vote(replies, shown), replies[0].strip(), shown)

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
