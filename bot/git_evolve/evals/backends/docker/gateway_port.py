"""Opening the gateway's port on a container's own loopback, which needs no network.

Before its command starts, the container opens that port and hands the listening socket to the bot.
Its image may have no program that can do so, so it gets a few files of the bot's own Python.
"""

import _socket
import encodings
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from git_evolve.evals.backends.tunnels import (
    BACKLOG,
    LOOPBACK,
    SocketEnd,
    forwarding,
    in_background,
)

PYTHON, INBOX = "/evolve/gateway/python", "/evolve/gateway/inbox"
"""Where a container finds them."""
_HAND_OVER = f"""
import sys
from _socket import *
listener = socket()
listener.bind((b"{LOOPBACK}", int(sys.argv[1])))
listener.listen({BACKLOG})
rights = SOL_SOCKET, SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder)
socket(AF_UNIX, SOCK_DGRAM).sendmsg([b"."], [rights], 0, b"{INBOX}")
"""
_FAILED = (
    "The gateway's port could not be opened in the container. Use an engine on this machine's "
    "own kernel, or set `runner.gateway: false`"
)


def copy_python(folder: Path) -> None:
    """Just enough of it to open a socket, with its own C library and loader."""
    files = {"bin/python": Path(sys.executable).resolve()}
    if module := getattr(_socket, "__file__", None):  # or else it is built in
        files["lib/_socket.so"] = Path(module)
    linked = subprocess.run(["ldd", *files.values()], capture_output=True, text=True).stdout
    for path in map(Path, re.findall(r"(?m)(?:^\t|=> )(/[^=\n]*) \(0x", linked)):
        files["bin/loader" if path.name.startswith("ld-") else f"lib/{path.name}"] = path
    for name in ("__init__.py", "aliases.py", "utf_8.py"):
        files[f"lib/encodings/{name}"] = Path(encodings.__file__).with_name(name)
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    # With this file, Python looks nowhere else and ignores the image's variables.
    (folder / "bin/python._pth").write_text("../lib\n")


def opening_command(port: int) -> str:
    """For the container's shell."""
    python = f"LD_PRELOAD= {PYTHON}/bin/loader --library-path {PYTHON}/lib {PYTHON}/bin/python"
    complain = f"{{ echo {shlex.quote(_FAILED)} >&2; false; }}"
    return f"{{ {python} -X utf8 -c {shlex.quote(_HAND_OVER)} {port} || {complain}; }}"


@contextmanager
def awaiting_listener(path: Path, port: int) -> Iterator[None]:
    """Makes the inbox at `path`. The first socket that arrives there leads to the gateway."""
    with ExitStack() as stack:
        inbox = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
        inbox.bind(f"/proc/self/fd/{folder}/{path.name}")  # its own path may be too long
        path.chmod(0o666)

        def receive() -> None:
            for descriptor in socket.recv_fds(inbox, 1, 1)[1]:
                listener = socket.socket(fileno=descriptor)
                stack.enter_context(forwarding(listener, lambda: SocketEnd.to(port)))

        waiting = in_background(receive)
        try:
            yield
        finally:
            inbox.shutdown(socket.SHUT_RDWR)
            waiting.join()
