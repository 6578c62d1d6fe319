"""A Harbor environment without containers: its absolute paths lead into a temporary folder."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


class Environment(BaseEnvironment):
    @staticmethod
    def type():
        return "local"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp())
        for name in ("logs/agent", "logs/verifier", "logs/artifacts", "tests"):
            (self.root / name).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self.root)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        inside = re.sub(r"(?<![\w.])/(?=(?:logs|tests|solution)\b)", f"{self.root}/", command)
        done = subprocess.run(["bash", "-c", inside], cwd=self.root, capture_output=True, text=True)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, f"{self.root}{target_path}")

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, f"{self.root}{target_dir}", dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(f"{self.root}{source_path}", target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(f"{self.root}{source_dir}", target_dir, dirs_exist_ok=True)
