"""What the benchmarks share: a clean environment, small repositories, and tables."""

import json
import os
import shlex
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean, stdev

OUTPUT = Path(__file__).parents[2] / "build" / "bench"
KEYS = ("ANTHROPIC", "CLAUDE", "OPENAI")


class Quiet:
    """Shows no progress."""

    def __getattr__(self, name):
        return lambda *arguments: None


@contextmanager
def clean_environment():
    """No model key, and nobody's git settings. Yields a scratch folder."""
    for name in [name for name in os.environ if name.startswith(KEYS)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        Path(home, ".gitconfig").write_text("[user]\nname = bench\nemail = bench@example.invalid\n")
        yield Path(home)


def commit(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    identity = "-c user.name=bench -c user.email=bench@example.invalid"
    for command in ("init -q", "add -A", f"{identity} commit -qm World"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)


@contextmanager
def served(answer):
    """A shell command that sends its input to `answer`, here, and prints the reply.

    A simulation starts its runner hundreds of times, and `cat` starts ten times faster than Python.
    Confining `cat` would double the time, and protect nothing.
    """
    os.environ["GIT_EVOLVE_SANDBOX"] = "none"
    with tempfile.TemporaryDirectory() as folder:
        requests, replies = Path(folder, "in"), Path(folder, "out")
        os.mkfifo(requests)
        os.mkfifo(replies)

        def serve():
            while (text := requests.read_text()) != "stop":
                reply = ""
                try:
                    reply = answer(text)
                finally:
                    replies.write_text(reply)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield f"(cat > {shlex.quote(str(requests))}; exec cat {shlex.quote(str(replies))})"
        finally:
            if thread.is_alive():
                requests.write_text("stop")
                thread.join()


@contextmanager
def served_by_line(answer):
    """The same for many persistent runners at once. `answer` gets the first line and a request."""

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):
                opening = self.rfile.readline().decode().strip()
                for line in self.rfile:
                    self.wfile.write(json_lines([answer(opening, json.loads(line))]).encode())

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size, daemon_threads = 64, True

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            address = f"/dev/tcp/127.0.0.1/{server.server_address[1]}"
            yield f"bash -c 'exec 3<>{address}; cat <&3 & exec cat >&3'"
        finally:
            server.shutdown()


def journal_bytes(root):
    """As packed: its commits, trees and files, and the candidates that it keeps alive."""
    command = ["git", "rev-list", "--objects", "--disk-usage", "refs/evolve/journal", "^HEAD"]
    return int(subprocess.check_output(command, cwd=root))


def json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def standard_error(values):
    return stdev(values) / len(values) ** 0.5 if len(values) > 1 else float("nan")


def summary(values, places=3):
    return f"{fmean(values):.{places}f} ± {standard_error(values):.{places}f}"


def print_table(header, rows):
    """As Markdown, so that it can be pasted into the docs."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print(f"| {' | '.join(map(str.ljust, line, widths))} |", flush=True)
    print()


def bar_chart(panels, title, path):
    """A panel for each of {title: {name: values}}, with means and standard errors."""
    from matplotlib.figure import Figure

    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure((3.4 * columns + 1, 2.3 * rows + 0.4), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (name, bars) in zip(grid.flat, panels.items(), strict=False):
        axes.barh(
            list(bars),
            [fmean(values) for values in bars.values()],
            xerr=[standard_error(values) for values in bars.values()],
            color=["#1f6feb" if label == "default" else "#afb8c1" for label in bars],
        )
        axes.set_title(name, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].invert_yaxis()
    figure.suptitle(title)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None})
    print(f"The chart is {path}")
