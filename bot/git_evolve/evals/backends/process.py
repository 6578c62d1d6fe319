"""Children that run on this machine, and are ended with all that they started."""

import os
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import psutil

from git_evolve.errors import ConfigError, OutageError, folder_deleted
from git_evolve.evals.backends.children import LOG_BYTES, POLL_SECONDS, Child, Feed, cannot_start
from git_evolve.evals.backends.confined.confinement import Confinement
from git_evolve.evals.backends.reads import ReadWatch


@dataclass(frozen=True)
class OnHost:
    """Starts a command as a process on this machine."""

    role: str
    command: str | list[str]
    folder: Path
    env: Mapping[str, str]
    reads: ReadWatch | None = None
    confinement: Confinement | None = None
    """Without one, it has the bot's own permissions."""

    def for_setup(self, setup: str | list[str], package_cache: Path) -> Self:
        """Starts `setup` in place of the command."""
        confinement = self.confinement and self.confinement.with_package_cache(package_cache)
        return replace(self, command=setup, confinement=confinement)

    def start(self, stdin: bytes, *, keep_open: bool = False) -> Child:
        return _Process(self, stdin, keep_open)


class _Process(Child):
    def __init__(self, launch: OnHost, stdin: bytes, keep_open: bool) -> None:
        self._role, self._folder = launch.role, launch.folder
        self._confinement = confinement = launch.confinement
        env, scratch, restrict = launch.env, None, None
        if confinement:
            own = {n: v for n, v in confinement.variables.items() if n not in confinement.given}
            env = {**env, **own}
            restrict = confinement.restrict
            # In a folder of its own, or it could not open /dev/stdin and /dev/stderr.
            scratch = confinement.scratch if confinement.scratch.is_dir() else None
        self._errors = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115  (closed by `end`)
        self._logged = 0
        self._descendants: set[psutil.Process] = set()
        self._looked_at = time.monotonic()
        # Input comes from a file, so a child that writes before it reads cannot block us.
        with tempfile.TemporaryFile(dir=scratch) as source:
            source.write(stdin)
            source.seek(0)
            try:
                self._process = subprocess.Popen(
                    launch.command,
                    shell=isinstance(launch.command, str),
                    cwd=launch.folder,
                    env=env,
                    stdin=subprocess.PIPE if keep_open else source,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    start_new_session=True,
                    preexec_fn=restrict,
                )
            except OSError as error:
                self._errors.close()
                self.require_intact()
                raise self._cannot_start(f"{error.filename}: {error.strerror}") from None
            except subprocess.SubprocessError:
                self._errors.close()
                raise OutageError(
                    f"The {self._role} could not be confined, so it was not started. Check that "
                    "the paths under `sandbox` can be opened."
                ) from None
        assert self._process.stdout is not None
        self._output = self._process.stdout
        super().__init__(self._output.fileno())
        pipe = self._process.stdin
        self._feed = Feed(pipe.fileno(), pipe.close) if pipe else None
        self.send(stdin)

    def send(self, more: bytes | None) -> None:
        if self._feed:
            self._feed.send(more)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def poll(self) -> bool:
        self.send(b"")
        if time.monotonic() - self._looked_at > 1:
            self._look_for_descendants()
        logged = os.fstat(self._errors.fileno()).st_size
        self.written, self._logged = self.written + logged - self._logged, logged
        was_open, has_line = not self.output_closed, super().poll()
        if was_open and self.output_closed:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(POLL_SECONDS)
        return has_line

    def require_started(self) -> None:
        """126 and 127 are how a shell says that it found nothing to run."""
        if self.status in (126, 127):
            raise self._cannot_start(self.log)

    def denials(self, said: str) -> list[str]:
        return self._confinement.explain_denials(said) if self._confinement else []

    def _cannot_start(self, cause: str) -> ConfigError:
        if denials := self.denials(cause):
            problem = f"could not be started. {denials[0]}"
            return ConfigError(f"evolve.yaml: {self._role}.command: {problem}")
        return cannot_start(self._role, cause, "on PATH")

    def require_intact(self) -> None:
        if not self._folder.is_dir():
            raise folder_deleted(self._folder)

    def _read(self) -> bytes:
        """A result that came about without the harness's files is none."""
        chunk = super()._read()
        return chunk if not chunk or self._folder.is_dir() else b""

    def stop(self) -> bytes:
        self._look_for_descendants()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._drain()
        holders = [] if self.output_closed else _pipe_writers(self.fileno())
        for process in [*self._descendants, *holders]:
            with suppress(psutil.Error):
                process.kill()
        self._output.close()
        if self._feed:
            self._feed.close()
        with self._errors:
            self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - LOG_BYTES, 0))
            return self._errors.read()

    def _look_for_descendants(self) -> None:
        """Those that leave the process group can be found only while their parent lives."""
        self._looked_at = time.monotonic()
        if self.status is None:
            with suppress(psutil.Error):
                self._descendants.update(psutil.Process(self._process.pid).children(recursive=True))


def _pipe_writers(descriptor: int) -> list[psutil.Process]:
    """Orphans that inherited the writing end of our pipe. Only Linux can tell."""
    pipe = f"pipe:[{os.fstat(descriptor).st_ino}]"
    writers = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, psutil.Error):
            for link in (folder / "fd").iterdir():
                if str(link.readlink()) == pipe and link.lstat().st_mode & stat.S_IWUSR:
                    writers.append(psutil.Process(int(folder.name)))
    return writers
