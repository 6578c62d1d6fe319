"""The private Docker engine that `.ci/docker-engine` starts, and a busybox image on it."""

import io
import os
import subprocess
import tarfile

from support.needs import need

IMAGE = "git-evolve-tests:busybox"
_BUSYBOX = "/bin/busybox"


def connect():
    """Never the machine's own engine."""
    address = need(os.environ.get("GIT_EVOLVE_TEST_DOCKER"), "needs Docker; see .ci/docker-engine")
    import docker

    client = docker.DockerClient(base_url=address)
    if not client.images.list(IMAGE):
        client.api.import_image_from_data(_root_file_system(), *IMAGE.split(":"))
    return address, client


def _root_file_system():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, mode in (("bin", 0o755), ("tmp", 0o1777), ("home", 0o1777)):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, mode
            archive.addfile(folder)
        archive.add(_BUSYBOX, "bin/busybox")
        for program in set(subprocess.getoutput(f"{_BUSYBOX} --list").split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{program}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    return packed.getvalue()
