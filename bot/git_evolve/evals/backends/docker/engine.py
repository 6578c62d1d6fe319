"""The Docker engine: reaching it, getting the image, and clearing what a crash left."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

import docker
import psutil
from docker.errors import APIError, DockerException, ImageNotFound
from docker.models.images import Image

from git_evolve.config import schema
from git_evolve.errors import OutageError
from git_evolve.evals.backends.docker.buildkit import build
from git_evolve.evals.backends.docker.dockerfile import base_images
from git_evolve.progress import Progress
from git_evolve.records import digest, shorten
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


def get_image(
    client: docker.DockerClient,
    settings: schema.Sandbox,
    name: str,
    context: AbstractContextManager[Path],
    progress: Progress,
) -> str:
    """The image's id, so that a tag which moves in the middle of a run changes nothing."""
    if settings.image:
        return str(_pulled(client, name, progress).id)
    with context as folder:
        dockerfile = str(settings.dockerfile)
        # BuildKit pulls only through Docker's own client. A base that has moved needs a new build.
        names = base_images((folder / dockerfile).read_bytes())
        bases = [_pulled(client, base, progress).id for base in names]
        name = f"{name}-{digest(bases)}"
        with engine_errors(f"build {dockerfile}", "Correct it and commit"):
            if not client.images.list(name):
                progress.say(f"Building the sandbox from {dockerfile}.")
                build(folder, dockerfile, name)
            return str(client.images.get(name).id)


def image_versions(names: Iterable[str], progress: Progress) -> list[str]:
    """What each name stands for now."""
    with closing(connect()) as client:
        images = [_pulled(client, name, progress) for name in names]
    return list(map(_version, images))


def _version(image: Image) -> str:
    """A registry's digest is the same on every kind of machine, which an id is not."""
    digests = (name.partition("@")[2] for name in image.attrs.get("RepoDigests") or ())
    return min(digests, default=str(image.id))


def _pulled(client: docker.DockerClient, name: str, progress: Progress) -> Image:
    with engine_errors(f"get the image {name}", "Pull it yourself, or correct its name"):
        with suppress(ImageNotFound):
            return client.images.get(name)
        progress.say(f"Pulling {name}.")
        return client.images.pull(name)
