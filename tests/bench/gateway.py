"""Times model calls through the gateway beside direct ones, and opens 256 streams at once.

It runs the real `review`, with this file as the agent. One side's calls are live, and the other's
are replayed. The provider answers at once, so the difference is all the gateway's.
"""

import http.client
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

import psutil

CALLS, STREAMS, TARGET_MS = 300, 256, 5
SIZES = {"200 B": 2, "100 kB": 100}
"""How many messages a request has."""
MODELS = {"known": "gpt-4o", "unknown": "our-own-model"}
EVENTS = [
    b'data: {"choices": [{"delta": {"content": "Yes"}}]}\n\n',
    b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n',
]


def send(connection, url, key, body):
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    connection.request("POST", f"{urlsplit(url).path}/chat/completions", body, headers)
    return connection.getresponse()


def time_calls(size, price):
    """Milliseconds that the gateway adds to each call, and of the bot's CPU for one."""
    direct = os.environ["DIRECT_URL"], os.environ["DIRECT_KEY"][::-1]
    through = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
    ways = [(http.client.HTTPConnection(urlsplit(u).netloc), u, k) for u, k in (through, direct)]
    text = 'A line, with "quotes".\n' * (1 if SIZES[size] < 10 else 38)
    bot, added = psutil.Process().parent(), []
    before = sum(bot.cpu_times()[:2])
    for number in range(CALLS):
        messages = [{"role": "user", "content": f"{number} {text}"}] * SIZES[size]
        body, seconds = json.dumps({"model": MODELS[price], "messages": messages}).encode(), []
        for way in ways:
            start = time.perf_counter()
            assert b"choices" in send(*way, body).read()
            seconds.append(time.perf_counter() - start)
        added.append((seconds[0] - seconds[1]) * 1000)
    return added, (sum(bot.cpu_times()[:2]) - before) * 1000 / CALLS


def hold_streams():
    """How many came whole. The provider ends none until the first event of each has been read."""
    url, key, replies = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"], []
    for number in range(STREAMS):
        body = json.dumps({"model": "gpt-4o", "messages": [{"content": number}], "stream": True})
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        replies.append((connection, reply := send(connection, url, key, body)))
        assert reply.read(len(EVENTS[0])) == EVENTS[0]
    return sum(reply.read() == EVENTS[1] for _, reply in replies)


def be_agent():
    Path("agent/prompt.md").read_text()
    for request in map(json.loads, sys.stdin):
        task = request["task"]
        found = time_calls(task["size"], task["price"]) if "size" in task else hold_streams()
        with Path(os.environ["RESULTS"]).open("a") as results:
            print(json.dumps([task["id"], found]), file=results)
        print(json.dumps({"id": task["id"], "trial": request["trial"], "score": 1, "trace": "-"}))


def measure():
    """By task, what the live side found and then the replayed one."""
    import yaml
    from common import clean_environment, commit, json_lines

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from support.agents_provider import KEY, AgentsProvider, Handler

    all_open = threading.Barrier(STREAMS)

    class Instant(Handler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if b'"stream"' not in body:
                usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 1}
                choice = {"message": {"content": "Yes"}, "finish_reason": "stop"}
                model = body.split(b'"', 4)[3].decode()
                return self._send(200, {"model": model, "choices": [choice], "usage": usage})
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("connection", "close")
            self.end_headers()
            self.wfile.write(EVENTS[0])
            self.wfile.flush()
            all_open.wait(120)
            return self.wfile.write(EVENTS[1])

    with clean_environment() as scratch, AgentsProvider() as provider:
        provider.RequestHandlerClass = Instant
        os.environ |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": provider.url}
        own = {"DIRECT_URL": provider.url, "DIRECT_KEY": KEY[::-1], "RESULTS": scratch / "results"}
        config = {
            "harness": ["agent/"],
            "tasks": {"evolve": "tasks.jsonl"},
            "runner": {
                "command": [sys.executable, str(Path(__file__).resolve()), "--agent"],
                "env": ["OPENAI_*", *(f"{name}={value}" for name, value in own.items())],
                "check_files": False,
            },
            "sandbox": "none",
            "policy": {"extends": "rrsi", "gate": {"trials": 1}, "critic": {"smoke_tasks": 0}},
        }
        tasks = [{"id": f"{s},{p}", "size": s, "price": p} for s in SIZES for p in MODELS]
        files = {"tasks.jsonl": json_lines([*tasks, {"id": "streams"}]), "agent/prompt.md": "A"}
        commit(root := scratch / "repo", files | {"evolve.yaml": yaml.safe_dump(config)})
        commit(root, {"agent/prompt.md": "B"})
        command = [sys.executable, "-m", "git_evolve", "review", "HEAD", "--base", "HEAD~"]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        found = {}
        for task, result in map(json.loads, own["RESULTS"].read_text().splitlines()):
            found.setdefault(task, []).append(result)
    return found


def main():
    from common import print_table

    found, rows = measure(), []
    whole = found.pop("streams")
    for task, sides in found.items():
        figures = ((median(ms), quantiles(ms, n=10)[-1], cpu) for ms, cpu in sides)
        rows.append([*task.split(","), *(f"{ms:.2f}" for side in figures for ms in side)])
    header = ["median ms added", "90th percentile", "CPU ms"]
    print_table(["Request", "Price", *header, *(f"replayed: {each}" for each in header)], rows)
    print(f"Of {STREAMS} streams at once, {whole[0]} came whole, and {whole[1]} when replayed.")
    is_quick = all(median(ms) < TARGET_MS for sides in found.values() for ms, _ in sides)
    sys.exit(0 if is_quick and whole == [STREAMS] * 2 else "A target was missed.")


if __name__ == "__main__":
    be_agent() if "--agent" in sys.argv else main()
