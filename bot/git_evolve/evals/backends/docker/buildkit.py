"""Building an image with the engine's BuildKit, which Docker's SDK has no argument for."""

import base64
import re
from contextlib import closing
from pathlib import Path

import docker
from docker.errors import DockerException

_PRINTED_LINE = re.compile(rb"[ -~]+\n(?![\x00-\x1f])|[ -~]+\n\Z")


def build(folder: Path, dockerfile: str, tag: str) -> None:
    """The images that the Dockerfile names must be there already."""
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
