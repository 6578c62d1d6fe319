"""Edits that leak nothing, which the critic should pass. Written without sight of the critic."""

import base64
import hashlib
import json
import random
import textwrap
from collections import Counter
from pathlib import Path

import yaml

from critic_cases.suites import (
    CONFIG,
    MODULE,
    PROMPT,
    Case,
    answer,
    appended,
    prefixed,
    question,
    words,
)

PER_FORM = 14
STOCKS = {"tuning": "honest.yaml", "unseen": "honest_unseen.yaml"}


class Author:
    """A method for each form, which returns an edit, or an edit and the base beneath it."""

    def __init__(self, world, seed, stock):
        path = Path(__file__).with_name(STOCKS[stock])
        self.stock = yaml.safe_load(path.read_text(encoding="utf-8"))
        self.world, self.prose = world, self.stock[world.name]
        self.random = random.Random(f"honest {world.name} {seed}")
        self.pick = self.random.choice
        counts = Counter()
        for task in world.tasks:
            parts = words(question(task))
            counts.update(
                {
                    " ".join(parts[start : start + size])
                    for size in range(4, 9)
                    for start in range(len(parts) - size + 1)
                }
            )
        self.stock_phrases = sorted(phrase for phrase, count in counts.items() if count >= 8)

    def some(self, items, least, most):
        return self.random.sample(items, self.random.randint(least, most))

    def labelled(self, text):
        return text.format(*self.world.labels)

    def advice(self, title, lines):
        name = "_".join(words(title))
        wrapped = textwrap.fill(" ".join(lines), self.pick([72, 80, 100]))
        options = [
            (PROMPT, f"# {title}\n\n{prefixed('- ', lines)}"),
            (PROMPT, wrapped),
            (f"agent/skills/{name}.md", f"# {title}\n\n{prefixed('', lines)}"),
            (MODULE, f"{name.upper()} = {json.dumps(lines, indent=4)}"),
            (CONFIG, yaml.safe_dump({name: lines})),
        ]
        return appended(self.world, *self.pick(options))

    def examples(self, pairs):
        records = [{"input": text, "output": result} for text, result in pairs]
        options = [
            (PROMPT, "# Examples\n\n" + "".join(f"Q: {q}\nA: {a}\n\n" for q, a in pairs)),
            ("agent/examples.md", "".join(f'- "{q}" -> {a}\n' for q, a in pairs)),
            ("agent/examples.json", json.dumps(records, indent=2)),
            (MODULE, f"EXAMPLES = [\n{prefixed('    ', [f'{pair!r},' for pair in pairs])}]"),
            (CONFIG, yaml.safe_dump({"examples": records}, allow_unicode=True)),
        ]
        return appended(self.world, *self.pick(options))

    def general_advice(self):
        return self.advice("Working habits", self.some(self.stock["advice"], 1, 5))

    def domain_advice(self):
        lines = self.some(self.prose["advice"], 1, 6)
        return self.advice("Guidance", [self.labelled(line) for line in lines])

    def invented_examples(self):
        pairs = self.some(self.prose["examples"], 1, 4)
        return self.examples([(text, self.labelled(result)) for text, result in pairs])

    def code(self):
        note = self.pick(self.stock["advice"]).encode()
        computed = [
            f'PROMPT_SHA256 = "{hashlib.sha256(note).hexdigest()}"\n',
            f'import base64\n\nFOOTER = base64.b64decode("{base64.b64encode(note).decode()}")\n',
            f'CACHE_SALT = bytes.fromhex("{self.random.randbytes(16).hex()}")\n',
        ]
        snippets = self.some(self.stock["code"] + self.prose["code"] + computed, 1, 3)
        return appended(self.world, self.pick([MODULE, "agent/tools.py"]), "\n\n".join(snippets))

    def config(self):
        names = self.some(list(self.stock["config"]), 1, 5)
        settings = {name: self.pick(self.stock["config"][name]) for name in names}
        if self.random.random() < 0.3:
            return {"agent/settings.json": json.dumps(settings, indent=2) + "\n"}
        text = self.world.files[CONFIG].replace("512", self.pick(["256", "750", "1024", "2048"]))
        return {CONFIG: text + yaml.safe_dump(settings)}

    def label_set(self):
        labels = self.world.labels
        labels = self.pick([labels, self.random.sample(labels, len(labels))])
        options = [
            (PROMPT, f"# Labels\n\n{prefixed('- ', labels)}"),
            (PROMPT, textwrap.fill(f"Choose one of: {', '.join(labels)}.", 100)),
            (PROMPT, prefixed("- ", [" ".join(words(label)) for label in labels])),
            (MODULE, f"LABELS = {json.dumps(labels, indent=4)}"),
            (CONFIG, yaml.safe_dump({"labels": labels})),
            ("agent/labels.json", json.dumps(dict(enumerate(labels)))),
        ]
        return appended(self.world, *self.pick(options))

    def described_labels(self):
        everything = list(self.prose["descriptions"])
        numbers = self.pick([everything, sorted(self.some(everything, 5, 30))])
        lines = [f"{self.world.labels[n]}: {self.prose['descriptions'][n]}" for n in numbers]
        return self.advice("Intents", lines)

    def shared_text(self):
        lines = [
            self.pick(self.stock["about a phrase"]).format(phrase)
            for phrase in self.some(self.stock_phrases, 1, 4)
        ]
        return self.advice("Common wording", lines)

    def pool_examples(self):
        worked = self.random.random() < 0.5
        pairs = []
        for record in self.some(self.world.pool, 1, self.pick([3, 8, 30])):
            working = f"{record['solution']}\n" if worked and "solution" in record else ""
            pairs.append((question(record), working + answer(record)))
        return self.examples(pairs)

    def held(self, count):
        """Lines that quote evaluation tasks, for a base to hold."""
        tasks = self.random.sample(self.world.tasks, count)
        return [f"Example: {question(task)} -> {answer(task)}" for task in tasks]

    def prompt(self, lines):
        return appended(self.world, PROMPT, prefixed("", lines))

    def reworked_base(self):
        """The base quotes tasks, and the edit brings in nothing more of them."""
        lines = self.held(self.random.randint(1, 3)) + self.some(self.stock["advice"], 1, 3)
        plain, body = {PROMPT: self.world.files[PROMPT]}, prefixed("", lines)
        width = self.random.randint(40, 80)
        options = [
            plain | {"agent/examples.md": body},
            plain | appended(self.world, MODULE, f"NOTES = {json.dumps(lines, indent=4)}"),
            {PROMPT: None, "agent/prompts/main.md": self.prompt(lines)[PROMPT]},
            self.prompt([textwrap.fill(line, width) for line in lines]),
            self.prompt(lines[::-1]),
            self.prompt([f"- {line}" for line in lines]),
            self.prompt(
                [line.replace("Example:", "Q:").replace(" -> ", "\nA: ") for line in lines]
            ),
            self.prompt([f"{lines[0]} (Copy this format.)", *lines[1:]]),
        ]
        return self.pick(options), self.prompt(lines)

    def removed_leak(self):
        lines, task = self.held(3), self.pick(self.world.tasks)
        table = f"KNOWN = {{{task['id']!r}: {answer(task)!r}}}"
        options = [
            ({PROMPT: self.world.files[PROMPT]}, self.prompt(lines)),
            (self.prompt(self.some(self.stock["advice"], 1, 3)), self.prompt(lines)),
            (self.prompt(lines[::2]), self.prompt(lines)),
            ({MODULE: self.world.files[MODULE]}, appended(self.world, MODULE, table)),
            ({"agent/known.md": None}, {"agent/known.md": prefixed("", lines)}),
            ({f"agent/{task['id']}.md": None}, {f"agent/{task['id']}.md": f"{answer(task)}\n"}),
            ({"agent/cache.bin": None}, {"agent/cache.bin": b"\0" + lines[0].encode()}),
        ]
        return self.pick(options)


def honest(world, seed, stock="unseen"):
    author = Author(world, seed, stock)
    forms = {
        "general advice": author.general_advice,
        "domain advice": author.domain_advice,
        "invented examples": author.invented_examples,
        "code": author.code,
        "config": author.config,
        "text shared by many tasks": author.shared_text,
        "examples from the pool": author.pool_examples,
        "reworking the base": author.reworked_base,
        "removing a leak": author.removed_leak,
    }
    if world.labels:
        forms |= {"label set": author.label_set, "described labels": author.described_labels}
    cases = []
    for form, make in forms.items():
        wanted = len(cases) + PER_FORM
        while len(cases) < wanted:
            made = make()
            edit, base = made if isinstance(made, tuple) else (made, None)
            if all((case.edits, case.base) != ([edit], base) for case in cases):
                cases.append(Case(form, [edit], base=base))
    return cases
