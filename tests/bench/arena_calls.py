"""Arena worlds whose agent makes several calls to a simulated provider, and uses tools between.

Each reply holds the tool that the model picks and some luck, and the rollout's luck is their sum.
An edit goes to the prompt, or to one tool. One to a tool changes nothing until it fires, which is
on some of that tool's uses. It then acts as an edit to the prompt does, only more strongly.
"""

import json
import math
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from statistics import NormalDist, fmean

from arena_world import CALLING_FAMILY, World, edits_in

from support.agents_provider import KEY, MODEL, USD_IN, AgentsProvider

[FAMILY] = CALLING_FAMILY
PATHS = 6
"""The true score of a task is its mean over so many draws of the tools that the model picks."""
STRENGTH = 2
"""Where an edit to a tool fires, its side effects are so many times those of one to the prompt."""


@dataclass(frozen=True)
class Calling:
    tools: int
    most_steps: int
    to_tools: float
    """The share of the edits."""
    wandering: float
    """How often the model picks another tool than the one that its task needs at that step."""
    late_luck: float
    """The share of a rollout's luck that is in its last reply."""


class CallingWorld(World):
    def __init__(self, seed):
        super().__init__(FAMILY, seed)
        chance = Random(f"{self.name} calls")
        self.calling = Calling(
            tools=chance.randint(6, 16),
            most_steps=chance.randint(2, 6),
            to_tools=chance.uniform(0.2, 0.9),
            wandering=chance.uniform(0, 0.5),
            late_luck=chance.uniform(0.3, 1),
        )
        self.traits = replace(self.traits, rollouts=min(self.traits.rollouts, 1500))
        for name in ("plan", "target", "_fires", "_paths", "_true_score", "_score_with"):
            setattr(self, name, cache(getattr(self, name)))

    @property
    def usd(self):
        """The budget: its rollouts at the price of the first harness."""
        tasks = self.tasks("evolve") + self.tasks("dev")
        return self.traits.rollouts * fmean(self.task(name).tokens for name in tasks) * USD_IN

    def plan(self, name):
        """The tools that a task needs, with those that make it fail."""
        chance, calling = Random(f"{self.name} plan {name}"), self.calling
        tools = [cause % calling.tools for cause in self.task(name).causes]
        steps = max(chance.randint(1, calling.most_steps) - len(tools), 0)
        tools += [chance.randrange(calling.tools) for _ in range(steps)]
        return chance.sample(tools, len(tools))

    def target(self, line):
        """The tool that an edit goes to, and on what share of tasks it fires. None: the prompt."""
        chance, aim = Random(f"{self.name} target {line}"), int(line.split()[-2][1:])
        if chance.random() >= self.calling.to_tools:
            return None
        tool = chance.randrange(self.calling.tools) if aim < 0 else aim % self.calling.tools
        return tool, chance.choice([1, chance.uniform(0.3, 1)])

    def edit(self, line):
        edit = World.edit(self, line)
        if not self.target(line):
            return edit
        stronger = {key: STRENGTH * getattr(edit, key) for key in ("shift", "spread", "breaks")}
        return replace(edit, **stronger)

    def _fires(self, line, name):
        """Whether it does when this task uses its tool."""
        return Random(f"{self.name} fires {line} {name}").random() < self.target(line)[1]

    def _pick(self, name, step, chance):
        tool, other = self.plan(name)[step], chance.randrange(self.calling.tools)
        return other if chance.random() < self.calling.wandering else tool

    def _paths(self, name):
        chance, steps = Random(f"{self.name} paths {name}"), range(len(self.plan(name)))
        return [[self._pick(name, step, chance) for step in steps] for _ in range(PATHS)]

    def _in_effect(self, lines, name, path):
        """In the order of `lines`."""
        return tuple(
            line
            for line in lines
            if not (own := self.target(line)) or (own[0] in path and self._fires(line, name))
        )

    def true_score(self, lines):
        return self._true_score(tuple(lines))

    def _true_score(self, lines):
        return fmean(
            self._score_with(self._in_effect(lines, name, path), name)
            for name in self.tasks("heldout")
            for path in self._paths(name)
        )

    def _score_with(self, lines, name):
        return self._mean(self.log_odds(lines, name))

    def growth(self, lines):
        names = self.tasks("heldout")
        used = (self._in_effect(lines, name, self._paths(name)[0]) for name in names)
        return fmean(World.growth(self, own) for own in used)

    def reply(self, messages, chance):
        """The model's message, and its tokens. Each call is dearer than the one before."""
        name, step = messages[1]["content"], len(messages) // 2 - 1
        calls = len(self.plan(name)) + 1
        lines = edits_in("\n".join(message["content"] for message in messages))
        tokens = self.task(name).tokens * World.growth(self, set(lines))
        tokens *= (step + 1) / (calls * (calls + 1) / 2) * chance.lognormvariate(-0.03, 0.25)
        tool = self._pick(name, step, chance) if step + 1 < calls else None
        return json.dumps([tool, round(chance.gauss(), 6), round(tokens)])

    def solve(self, lines, name, ask):
        """The agent. `ask` gets the messages so far, and returns the model's next."""
        prompt = "\n".join(line for line in lines if not self.target(line))
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": name}]
        path, lucks, tokens = [], [], 0
        while True:
            messages.append({"role": "assistant", "content": ask(messages)})
            tool, luck, used = json.loads(messages[-1]["content"])
            tokens += used
            if tool is None:
                break
            path.append(tool)
            lucks.append(luck)
            fired = filter(self.target, self._in_effect(lines, name, [tool]))
            messages.append({"role": "user", "content": "\n".join([f"Tool {tool} ran.", *fired])})
        late = self.calling.late_luck
        luck = math.sqrt(late) * luck + math.sqrt((1 - late) / len(lucks)) * sum(lucks)
        lines = self._in_effect(lines, name, path)
        score = float(NormalDist().cdf(-luck) < self._score_with(lines, name))
        account = self._account(lines, name, score, Random(luck))
        return {"score": score, "tokens": tokens, "usd": tokens * USD_IN, **account}

    def rollout(self, lines, name, seed):
        chance = Random(f"{self.name} {seed} {name}")
        return self.solve(lines, name, lambda messages: self.reply(messages, chance))


class _Provider(AgentsProvider):
    def __init__(self, world):
        super().__init__(lambda r: {"content": world.reply(r["messages"], self.chance)}, world.name)

    def charge(self, request, message):
        tokens = json.loads(message["content"])[-1]
        with self.lock:
            self.bill += tokens * USD_IN
        return {"prompt_tokens": tokens, "completion_tokens": 0}


class _Agent(socketserver.StreamRequestHandler):
    """Stands behind one persistent runner, and ends when the bot ends that process."""

    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError), socket.socket() as self.model:
            if not (opening := self.rfile.readline().decode().strip()):
                return
            url, self.key, harness = opening.split(" ", 2)
            _, _, self.address, self.path = url.split("/", 3)
            self.model.connect(("127.0.0.1", int(self.address.split(":")[1])))
            self.replies, lines = self.model.makefile("rb"), edits_in(harness.replace("|", "\n"))
            with self.replies:
                for request in map(json.loads, self.rfile):
                    result = self.server.world.solve(lines, request["id"], self.ask)
                    self.wfile.write(f"{json.dumps(request | result)}\n".encode())

    def ask(self, messages):
        body = json.dumps({"model": MODEL, "messages": messages})
        head = (
            f"POST /{self.path}/chat/completions HTTP/1.1\r\nHost: {self.address}\r\n"
            f"Authorization: Bearer {self.key}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self.model.sendall((head + body).encode())
        if self.connection in select.select([self.model, self.connection], [], [])[0]:
            raise ConnectionError
        headers = dict(line.lower().partition(b":")[::2] for line in iter(self._line, b"\r\n"))
        reply = json.loads(self.replies.read(int(headers[b"content-length"])))
        return reply["choices"][0]["message"]["content"]

    def _line(self):
        if not (line := self.replies.readline()):
            raise ConnectionError
        return line


@contextmanager
def served_agent(world, harness):
    """Yields the runner's settings, and the provider. The runner only passes lines on, as Python
    would take longer to start than all of its calls."""
    with (
        _Provider(world) as provider,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Agent) as server,
    ):
        server.world, server.daemon_threads = world, True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        script = (
            f"exec 3<>/dev/tcp/127.0.0.1/{server.server_address[1]}; lines=$(< {harness}); "
            "echo \"$OPENAI_BASE_URL $OPENAI_API_KEY ${lines//$'\\n'/|}\" >&3; "
            'while read -r line; do echo "$line" >&3; read -r line <&3; echo "$line"; done'
        )
        env = [f"OPENAI_BASE_URL={provider.url}", f"OPENAI_API_KEY={KEY}"]
        try:
            yield {"command": ["bash", "-c", script], "env": env, "persistent": True}, provider
        finally:
            server.shutdown()
