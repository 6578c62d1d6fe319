"""The Docker engine: reaching it, and clearing what a crash left."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import docker
import psutil
from docker.errors import APIError, DockerException

from git_evolve.errors import OutageError
from git_evolve.records import shorten
from git_evolve.redaction import redact

OWNER = "git-evolve.owner"
_CONNECTIONS = 128


@contextmanager
def engine_errors(doing: str, fix: str = "Check the Docker engine") -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        cause = shorten(redact(str(getattr(error, "explanation", None) or error)), 600)
        raise OutageError(
            f"The sandbox could not {doing}: {cause}\nNothing runs outside it. {fix}; "
            "then the same command carries on."
        ) from None


def connect() -> docker.DockerClient:
    with engine_errors("reach Docker", "Start Docker, or set DOCKER_HOST to its socket"):
        client = docker.from_env(max_pool_size=_CONNECTIONS)
        client.ping()
    return client


def owner() -> dict[str, str]:
    """Labels that tell, later, whether the process that made a container still lives."""
    return {OWNER: f"{socket.gethostname()} {os.getpid()} {psutil.Process().create_time():.0f}"}


def remove_leftovers(client: docker.DockerClient) -> int:
    """Those of a git-evolve on this machine that has died. A living one keeps its own."""
    with engine_errors("clear old containers"):
        labelled = client.api.containers(all=True, filters={"label": OWNER})
        orphans = [found["Id"] for found in labelled if _is_dead(found["Labels"][OWNER])]
        for container in orphans:
            try:
                client.api.remove_container(container, force=True, v=True)
            except APIError as error:
                if error.status_code not in (404, 409):  # it is gone, or is being removed
                    raise
    return len(orphans)


def _is_dead(label: str) -> bool:
    host, pid, born = label.rsplit(" ", 2)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(pid))
        # The start time shifts a little when the clock is set.
        is_another = abs(process.create_time() - float(born)) > 60
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
