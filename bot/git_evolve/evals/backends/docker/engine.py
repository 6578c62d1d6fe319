"""The Docker engine: connecting to it, pulling or building an image, and clearing leftovers."""

import base64
import os
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import docker
import psutil
from docker.errors import APIError, DockerException, ImageNotFound
from docker.models.images import Image

from git_evolve.config.schema import Sandbox
from git_evolve.errors import OutageError
from git_evolve.evals.backends.visible_files import container_files, exported
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import digest, shorten
from git_evolve.redaction import redact
from git_evolve.store.git.workspace import Workspace

OWNER = "git-evolve.owner"
_CONNECTIONS = 128
_HERE_DOCUMENT = re.compile(r"""<<-?["']?(\w+)["']?.*?\n\t*\1$""", re.DOTALL | re.MULTILINE)
_SYNTAX = re.compile(r"#\s*syntax\s*=\s*(\S+)", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")
_PRINTED_LINE = re.compile(rb"[ -~]+\n(?![\x00-\x1f])|[ -~]+\n\Z")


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
    """Returns the labels that identify this process as a container's owner."""
    return {OWNER: f"{socket.gethostname()} {os.getpid()} {psutil.Process().create_time():.0f}"}


def remove_leftovers(client: docker.DockerClient) -> int:
    """Removes the containers of git-evolve processes on this machine that have died."""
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


def image_name(project: Project, settings: Sandbox) -> str:
    if settings.image:
        return settings.image
    files = {p: project.files[p] for p in container_files(project, settings, project.commit)}
    return f"git-evolve:{digest(settings.dockerfile, files)}"


def build_context(
    project: Project, settings: Sandbox, workspace: Workspace
) -> AbstractContextManager[Path | None]:
    """Exports any build context without the hidden files, so `COPY . .` copies no answers."""
    if not settings.dockerfile:
        return nullcontext()
    paths = {*container_files(project, settings, project.commit), settings.dockerfile}
    return exported(project, workspace, paths)


def get_image(
    client: docker.DockerClient, name: str, dockerfile: str, folder: Path | None, progress: Progress
) -> str:
    """Pulls the image, or builds it in `folder`. Returns its id, since a tag may move."""
    if folder is None:
        return str(_pulled(client, name, progress).id)
    # BuildKit pulls only through Docker's own client. A base that has moved needs a new build.
    names = base_images((folder / dockerfile).read_bytes())
    bases = [_pulled(client, base, progress).id for base in names]
    name = f"{name}-{digest(bases)}"
    with engine_errors(f"build {dockerfile}", "Correct it and commit"):
        if not client.images.list(name):
            progress.say(f"Building the sandbox from {dockerfile}.")
            _build(folder, dockerfile, name)
        return str(client.images.get(name).id)


def image_versions(names: Iterable[str], progress: Progress) -> list[str]:
    """Resolves each image's name to its present digest."""
    with closing(connect()) as client:
        images = [_pulled(client, name, progress) for name in names]
    return list(map(_version, images))


def _version(image: Image) -> str:
    """Prefers the registry's digest to the id, since it is the same on every architecture."""
    digests = (name.partition("@")[2] for name in image.attrs.get("RepoDigests") or ())
    return min(digests, default=str(image.id))


def _pulled(client: docker.DockerClient, name: str, progress: Progress) -> Image:
    with engine_errors(f"get the image {name}", "Pull it yourself, or correct its name"):
        with suppress(ImageNotFound):
            return client.images.get(name)
        progress.say(f"Pulling {name}.")
        return client.images.pull(name)


def _build(folder: Path, dockerfile: str, tag: str) -> None:
    """Builds with BuildKit, for which the SDK has no argument. The base images must be there."""
    with closing(docker.from_env()) as client:
        client.api.params = {"version": "2"}  # `requests` adds it to the query
        network = None if client.networks.list(names=["bridge"]) else "none"
        # BuildKit takes an uncompressed archive with PAX headers for a Dockerfile.
        progress = client.api.build(
            str(folder), tag, dockerfile=dockerfile, network_mode=network, gzip=True, decode=True
        )
        steps = list(progress)
    if errors := [step["error"] for step in steps if "error" in step]:
        traces = (step["aux"] for step in steps if step.get("id") == "moby.buildkit.trace")
        printed = (line for trace in traces for line in _printed(base64.b64decode(trace)))
        raise DockerException("\n".join([*errors, *printed]))


def _printed(trace: bytes) -> list[str]:
    """The lines of a step's output, from among the binary fields of a progress message."""
    is_output = trace.startswith(b"\x1a")  # its field 3, `logs`
    return [line.decode().strip() for line in _PRINTED_LINE.findall(trace) if is_output]


def base_images(dockerfile: bytes) -> list[str]:
    """Lists the images that a Dockerfile starts from, copies from, mounts or names as syntax."""
    text = dockerfile.decode(errors="replace").replace("\r\n", "\n")
    images = [syntax[1]] if (syntax := _SYNTAX.match(text)) else []
    stages: set[str] = set()
    defaults: dict[str, str] = {}
    for instruction, *words in _instructions(text):
        plain = [word for word in words if not word.startswith("--")]
        if instruction.upper() == "ARG" and not stages:
            pairs = (word.partition("=") for word in plain)
            defaults |= {name: _expanded(value.strip("\"'"), defaults) for name, _, value in pairs}
        flags = " ".join(word for word in words if word.startswith(("--from=", "--mount=")))
        is_stage = instruction.upper() == "FROM"
        sources = plain[:1] if is_stage else re.findall(r"\bfrom=([^,\s]+)", flags)
        images += [n for n in (_expanded(s, defaults) for s in sources) if n.lower() not in stages]
        if is_stage:
            stages |= {"scratch", *(name.lower() for name in plain[2:])}
    # A number names an earlier stage.
    return [name for name in dict.fromkeys(images) if name != "scratch" and not name.isdecimal()]


def _instructions(text: str) -> list[list[str]]:
    """Splits a Dockerfile into instructions, and each of those into words."""
    text = re.sub(r"(?m)^[ \t]*#.*\n?", "", _HERE_DOCUMENT.sub("", text))
    lines = re.sub(r"\\[ \t]*\n", " ", text).splitlines()
    return [line.split() for line in lines if line.strip()]


def _expanded(word: str, values: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda found: values.get(found[1] or found[3]) or found[2] or "", word)
