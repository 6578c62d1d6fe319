"""Getting the objects that pygit2 writes onto the disk before anything leads to them.

After a power cut, a file that was not forced to disk may be empty, and git never writes an object
again whose file exists. So an object gets its place only once it is on disk. Forcing each by itself
would take longer than all else that the bot does, so they wait in a folder and are forced together.
"""

import secrets
import shutil
import weakref
from contextlib import suppress
from pathlib import Path

import pygit2

from git_evolve.store.locks import force_to_disk

_BEFORE_OTHER_BACKENDS = 10
_FAST_COMPRESSION = 1


class Staging:
    """Holds a repository's new objects, which only this process sees until `publish`."""

    def __init__(self, repository: pygit2.Repository, objects: Path) -> None:
        self._objects = objects
        # `git gc` removes a folder of such a name that a crash has left.
        self._folder = objects / f"tmp_objdir-evolve-{secrets.token_hex(6)}"
        backend = pygit2.OdbBackendLoose(str(self._folder), _FAST_COMPRESSION, False)
        repository.odb.add_backend(backend, _BEFORE_OTHER_BACKENDS)
        self._make_folder()
        self.close = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        """Drops the objects that nothing came to need."""

    def publish(self) -> None:
        """Moves staged objects into the repository. Call it before a ref moves or git starts."""
        self._make_folder()  # `git gc --prune=now` may have removed it
        if not (staged := list(self._folder.glob("??/*"))):
            return
        force_to_disk(*staged)
        targets = {file.parent: self._objects / file.parent.name for file in staged}
        for file in staged:
            targets[file.parent].mkdir(exist_ok=True)
            file.replace(targets[file.parent] / file.name)
        force_to_disk(self._objects, *targets.values())
        for emptied in targets:
            emptied.rmdir()

    def _make_folder(self) -> None:
        with suppress(OSError):  # reading must work on a disk that is full or read-only
            self._folder.mkdir(exist_ok=True)
