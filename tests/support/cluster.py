"""A real Ray cluster on loopback: a head that runs no batch, and workers with a disk each."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

RAY_ENV = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
}
_HOST = "127.0.0.2"
"""Ray would take 127.0.0.1 to mean the machine's outward address."""


def _free_port():
    with socket.create_server((_HOST, 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self, **env):
        # Not under a test's own folder, whose path is too long for Ray's sockets.
        self.folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
        # Without this file, the head asks each cloud's metadata address where it is running.
        (self.folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **RAY_ENV, **env}
        # Ray starts new Pythons for each command, and collecting garbage slows their imports.
        (site := self.folder / "site").mkdir()
        (site / "sitecustomize.py").write_text("import gc\ngc.set_threshold(200_000)\n")
        self.env["PYTHONPATH"] = str(site)
        # gRPC's fork handlers now and then kill the server that Ray starts for a `ray://` client.
        self.env["GRPC_ENABLE_FORK_SUPPORT"] = "0"
        port, client_port = _free_port(), _free_port()
        self.address, self.client_address = f"{_HOST}:{port}", f"ray://{_HOST}:{client_port}"
        self._nodes = {}
        self._start(
            "head",
            *("--head", f"--port={port}", f"--ray-client-server-port={client_port}"),
            *("--num-cpus=0", "--include-dashboard=false", f"--temp-dir={self.folder}"),
        )

    def add_worker(self, name, cpus):
        self._start(name, f"--address={self.address}", f"--num-cpus={cpus}")

    def _start(self, name, *flags):
        (disk := self.folder / name).mkdir()
        ports = ("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0")
        fixed = ("--block", "--disable-usage-stats", "--num-gpus=0", f"--node-ip-address={_HOST}")
        fixed += ("--include-log-monitor=false",)
        ray = Path(sys.executable).with_name("ray")
        command = [ray, "start", *flags, *ports, *fixed, "--object-store-memory=100000000"]
        env = self.env | {"TMPDIR": str(disk), "PYTHONUNBUFFERED": "1"}
        node = self._nodes[name] = subprocess.Popen(
            command, cwd=disk, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        said = ""
        while "Ray runtime started" not in said:
            said += (line := node.stdout.readline())
            assert line, said

    def freeze(self, name, script):
        """Whatever runs `script` on that node stops where it is."""
        for process in self._processes(name):
            with suppress(psutil.NoSuchProcess):
                if script in process.cmdline():
                    process.suspend()

    def kill(self, name):
        """The whole node, at once, with whatever it has started."""
        for process in self._processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._nodes.pop(name).communicate()

    def _processes(self, name):
        parent = psutil.Process(self._nodes[name].pid)
        return [parent, *parent.children(recursive=True)]

    def close(self):
        for name in reversed(list(self._nodes)):
            self.kill(name)
        shutil.rmtree(self.folder, ignore_errors=True)
