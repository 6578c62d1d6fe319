"""A user who works on their branch at random between runs, and remembers what they removed."""

import ast
import configparser
import shlex
import subprocess
import tomllib
from random import Random

import yaml

from support.project import PROMPT, fixing, json_lines, make_tasks

BOT = "bot@git-evolve.invalid"
KEYS = ("depth", "retries", "width")
FILES = {
    "system.md": (PROMPT, "{value} {key}"),
    "settings.toml": ("first = 1\n", "{key} = '{value}'"),
    "settings.yaml": ("first: 1\n", "{key}: {value}"),
    "settings.ini": ("[agent]\n", "{key} = {value}"),
    "settings.env": ("FIRST=1\n", "{key}={value}"),
    "steps.py": ("import os\n", "def {key}(): return '{value}'"),
}
"""Each file's first line, which stays, and the form of the lines that both sides add."""
POLICIES = [
    {"extends": "rrsi", "candidates": 1},
    {"extends": "rrsi", "candidates": 2},
    {"extends": "default"},
    {"extends": "activesaddler"},
    {"extends": "rrsi", "candidates": 1},
    {"extends": "rrsi", "candidates": 1},
]
_DRAFTS, _TASKS, _FIXED_BY_EACH = 12, 46, 7


def names_in(name, text):
    """The top-level names, as often as they are defined. Raises if the file does not parse."""
    if name.endswith(".toml"):
        return list(tomllib.loads(text))
    if name.endswith(".yaml"):
        return [key.value for key, _ in yaml.compose(text).value]
    if name.endswith(".py"):
        return [node.name for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    if name.endswith(".md"):
        return text.splitlines()
    parser = configparser.ConfigParser()
    parser.read_string(text if name.endswith(".ini") else f"[agent]\n{text}")
    return list(parser["agent"])


class User:
    """Every line that the user or the bot writes holds a token that no other line has."""

    def __init__(self, project, seed):
        self.project, self.git, self.chance = project, project.git, Random(seed)
        self.steps, self.count = [], 0
        self.had, self.ever_had, self.seen_by_bot, self.pushed = set(), set(), set(), []
        project.write({f"agent/{name}": first for name, (first, _) in FILES.items()})
        project.write(
            {
                f"evals/{file}.jsonl": json_lines(make_tasks(prefix, _TASKS))
                for file, prefix in (("evolve", "task"), ("dev", "dev"))
            }
        )
        project.config["policy"] = POLICIES[seed % len(POLICIES)]
        self.policy = project.config["policy"]["extends"]
        self.first = project.configure(budget={"rollouts": 1500}, sensitive=["agent/bot3.json"])
        project.will_propose(*map(self._draft, range(_DRAFTS)))
        self.remote = project.add_remote()
        self.push()

    def _draft(self, number):
        """It fixes tasks with a file of its own, and mostly adds a line to a shared file too."""
        first = 4 + _FIXED_BY_EACH * number
        step = fixing(f"bot{number}", range(first, first + _FIXED_BY_EACH))
        if number % 3:
            name, key = self.chance.choice(list(FILES)), self.chance.choice(KEYS)
            line = shlex.quote(FILES[name][1].format(key=key, value=f"bot{number}x"))
            step["shell"] = f"grep -q {key} agent/{name} || echo {line} >> agent/{name}"
            step["edits"][0]["files"].append(f"agent/{name}")
        return step

    def lines(self, revision="HEAD"):
        found = self.git("grep", "--no-color", "", revision, "--", "agent", "notes")
        return {line.removeprefix(f"{revision}:") for line in found.splitlines()}

    @property
    def removed(self):
        return self.had - self.lines("main")

    def work(self):
        moves = [self.commit] * 3 + [self.amend] * 2 + [self.reset, self.squash, self.rebase]
        moves += [self.side_branch, self.merge_side_branch, self.push]
        move = self.chance.choice(moves)
        self.steps.append(move.__name__)
        move()
        self._remember()

    def commit(self):
        self.project.commit(self._change())

    def amend(self):
        self.project.write(self._change())
        self.git("add", "--all")
        is_first = self.git("rev-parse", "HEAD") == self.first
        self.git("commit", "--quiet", "--allow-empty", "--amend", "--no-edit")
        self.first = self.git("rev-parse", "HEAD") if is_first else self.first

    def reset(self):
        self.git("reset", "--quiet", "--hard", self._earlier())
        self._forget_unseen_merges()

    def squash(self):
        self.git("reset", "--quiet", "--soft", self._earlier())
        self.project.commit({})
        self._forget_unseen_merges()

    def rebase(self):
        """Drops one commit."""
        if (dropped := self._earlier()) != self.first:
            self._try("rebase", "--onto", f"{dropped}~", dropped)
            self._forget_unseen_merges()

    def side_branch(self):
        self.git("switch", "--quiet", "--force-create", "side")
        self.project.commit(self._change())
        self.project.commit({f"notes/{self._token()}": f"{self._token()}\n"})
        self.run()
        self.git("switch", "--quiet", "main")

    def merge_side_branch(self):
        if self.git("branch", "--list", "side") and self._try("merge", "--no-edit", "side"):
            self._undo_if_broken()

    def push(self):
        self.git("push", "--quiet", "--force", "origin", "main")
        self.pushed.append(self.git("rev-parse", "main"))

    def take_edits(self):
        how = self.chance.choice(["--ff", "--no-ff", "--squash", "pick", "none", "none"])
        self.steps.append(f"take {how}")
        if how == "pick":
            picked = self.git("rev-list", "--no-merges", "-1", "main..evolve/main")
            if picked and self._try("cherry-pick", picked):
                self._undo_if_broken()
        elif how != "none":
            self.git("merge", "--quiet", "--no-edit", how, "evolve/main")
            if how == "--squash":
                self.project.commit({})
        self._remember()

    def run(self):
        flags = ["--rounds", str(self.chance.choice([0, 1, 1, 2]))]
        flags += self.chance.choice([[], ["--remote", "origin"]])
        self.steps.append(f"run {' '.join(flags)}")
        self.project.evolve("run", *flags)
        if self.git("branch", "--show-current") == "main":
            self._remember()
            self.seen_by_bot |= self.lines()

    def decide(self):
        """The command may refuse, as when the candidate is not held, but it may not crash."""
        log = self.project.log()
        wanted = {"approve": "held", "revert": "accepted", "remeasure": "lost"}
        command = self.chance.choice([*wanted, "sync"])
        numbers = [str(each["candidate"]) for each in log if each["verdict"] == wanted.get(command)]
        if command in ("sync", "approve") or self.chance.random() < 0.5:
            arguments = [command, *self.chance.sample(numbers, min(len(numbers), 1))]
            self.steps.append(" ".join(arguments))
            done = self.project.call(*arguments)
            assert done.returncode in (0, 1, 2) and "Traceback" not in done.stderr, done.stderr
            if command == "remeasure":  # asking for an edit again takes back its removal
                self.seen_by_bot &= self.lines()
                self._forget_unseen_merges()

    def _change(self):
        """Adds, rewords or deletes one line, which may be the bot's."""
        name, key = self.chance.choice([*FILES, "note"]), self.chance.choice(KEYS)
        if name == "note":
            return {f"notes/{self._token()}": f"{self._token()}\n"}
        first, *lines = (self.project.root / "agent" / name).read_text().splitlines()
        if lines and self.chance.random() < 0.4:
            lines.pop(self.chance.randrange(len(lines)))
        else:
            lines = [line for line in lines if key not in line]
            new = FILES[name][1].format(key=key, value=self._token())
            lines.insert(self.chance.randint(0, len(lines)), new)
        return {f"agent/{name}": "".join(f"{line}\n" for line in (first, *lines))}

    def _remember(self):
        self.had |= self.lines()
        self.ever_had |= self.had

    def _token(self):
        self.count += 1
        return f"user{self.count}x"

    def _earlier(self):
        recent = self.git("rev-list", "--first-parent", "-3", "HEAD", f"^{self.first}~").split()
        return self.chance.choice(recent[1:] or recent)

    def _forget_unseen_merges(self):
        """A merge that is undone before the next run leaves no trace, so it is offered again."""
        self.had = {line for line in self.had if "bot" not in line or line in self.seen_by_bot}

    def _try(self, command, *arguments):
        try:
            self.git(command, *arguments)
        except subprocess.CalledProcessError:
            self.git(command, "--abort")
            return False
        return True

    def _undo_if_broken(self):
        """Git may define a key twice when the user merges their own work."""
        for name in FILES:
            text = (self.project.root / "agent" / name).read_text()
            if any(text.count(key) > 1 for key in KEYS):
                self.git("reset", "--quiet", "--hard", "HEAD@{1}")
                return
