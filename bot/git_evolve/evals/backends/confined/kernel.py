"""Asking the kernel to confine a new process: Landlock on Linux, and Seatbelt on macOS.

`nono` does that on both. On Linux it leaves two ways out, which are closed here: the powers of
root, and sockets in the file system, such as Docker's.
"""

import ctypes
import errno
import json
import os
import platform
import struct
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from git_evolve.errors import ConfigError

SWITCH = "GIT_EVOLVE_SANDBOX"

_libc = ctypes.CDLL(None, use_errno=True)
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_READ_FILE, _RESOLVE_UNIX, _REFER = 1 << 2, 1 << 16, 1 << 13
_ABI_WITH_SOCKETS = 9
_KEPT_CAPABILITIES = 0b100_1101_1011
"""The capabilities for file owners and modes, setuid, setgid and low ports. Installers use them."""
_SOCKET_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
"""For each architecture, its seccomp identifier and the number of the `socket` system call."""


def is_switched_off() -> bool:
    """Whether this machine's user has chosen to run edited code unconfined."""
    if (value := os.environ.get(SWITCH, "")) not in ("", "none"):
        raise ConfigError(f"{SWITCH} is '{value}'. Set it to `none`, or leave it unset.")
    return bool(value)


def docker_socket() -> Path:
    address = os.environ.get("DOCKER_HOST", "")
    return Path(address[7:] if address.startswith("unix://") else "/var/run/docker.sock")


def require_support() -> None:
    import nono_py

    if not nono_py.is_supported():
        raise ConfigError(
            "This machine cannot confine edited code, so nothing was run. That takes macOS, or "
            "Linux 5.13 or later with Landlock switched on. Use such a machine, or name a Docker "
            "image under `sandbox`. To run edited code with all of your permissions, set "
            f"{SWITCH}=none."
        )


def restriction(
    readable: Collection[Path],
    writable: Collection[Path],
    masked: Collection[Path] = (),
    ports: Collection[int] = (),
) -> Callable[[], None]:
    """Returns the function that confines a new process for good, between `fork` and `exec`.

    No file under `masked` can be read, whatever else allows it. Given `ports`, the process can
    use no others, if the kernel can tell ports apart.
    """
    import nono_py

    modes = ((readable, nono_py.AccessMode.READ), (writable, nono_py.AccessMode.READ_WRITE))
    is_linux = sys.platform == "linux"
    if ports and is_linux and not nono_py.detect_abi().has_network:
        ports = ()
    unmasked = [*_around([*readable, *writable], masked)] if masked and is_linux else []

    def restrict() -> None:
        # Only now, since a path that another program has deleted meanwhile would fail them all.
        grants = nono_py.CapabilitySet()
        for paths, mode in modes:
            for path in filter(os.path.exists, paths):
                (grants.allow_path if path.is_dir() else grants.allow_file)(str(path), mode)
        for path in () if is_linux else masked:
            grants.platform_rule(f"(deny file-read-data (subpath {json.dumps(str(path))}))")
        if ports:
            grants.block_network()
        for port in ports:
            grants.allow_localhost_port(port)
        nono_py.apply(grants)
        if unmasked:
            # A second set of rules, so that the folders around them can still be listed.
            _allow_only_in(_READ_FILE, unmasked)
        if is_linux:
            _drop_capabilities()
            _restrict_sockets(writable)

    return restrict


def _around(paths: Iterable[Path], masked: Collection[Path]) -> Iterator[Path]:
    """Yields these paths, with each that holds a masked one replaced by its other parts."""
    closed = {path.resolve() for path in masked}
    above = {folder for path in closed for folder in path.parents}
    waiting = [Path(os.path.realpath(path)) for path in paths]
    for path in waiting:
        if path in above:
            waiting += (part for part in path.iterdir() if not part.is_symlink())
        elif closed.isdisjoint([path, *path.parents]):
            yield path


def _drop_capabilities() -> None:
    """Drops capabilities, or root could read any process's environment in spite of Landlock."""
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    sets = (ctypes.c_uint32 * 6)()
    _checked(_libc.capget(header, sets))
    kept = [each & _KEPT_CAPABILITIES for each in sets[:3]]
    _checked(_libc.capset(header, (ctypes.c_uint32 * 6)(*kept)))


def _restrict_sockets(writable: Collection[Path]) -> None:
    """Restricts local sockets, since Docker's socket gives access to every file."""
    if _syscall(_CREATE_RULESET, 0, 0, 1) >= _ABI_WITH_SOCKETS:
        _allow_only_in(_RESOLVE_UNIX, writable)
    elif os.access(docker_socket(), os.W_OK) and not any(path.is_socket() for path in writable):
        _refuse_local_sockets()


def _allow_only_in(access: int, paths: Collection[Path]) -> None:
    # Every set of rules forbids moving a file between folders, unless it allows that by name.
    refer = _REFER if _syscall(_CREATE_RULESET, 0, 0, 1) > 1 else 0
    ruleset = _syscall(_CREATE_RULESET, struct.pack("Q", access | refer), 8, 0)
    for path in filter(os.path.exists, paths):
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", access | (refer if path.is_dir() else 0), descriptor)
        _syscall(_ADD_RULE, ruleset, 1, rule, 0)
        os.close(descriptor)
    _syscall(_RESTRICT_SELF, ruleset, 0)


def _refuse_local_sockets() -> None:
    """Refuses all local sockets with seccomp. Kernels before 7.1 cannot filter them by path.

    Pairs of sockets, which pipes and event loops use, can still be made.
    """
    processor, socket_call = _SOCKET_CALLS[platform.machine()]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    steps = [  # an instruction, how far to jump if it holds and if it does not, and its operand
        (load, 0, 0, 4),
        (if_equal, 0, 7, processor),
        (load, 0, 0, 0),
        (if_at_least, 5, 0, 1 << 30),  # the calls of x32
        (if_equal, 4, 0, 425),  # io_uring, which can make sockets too
        (if_equal, 0, 2, socket_call),
        (load, 0, 0, 16),
        (if_equal, 1, 0, 1),  # AF_UNIX
        (answer, 0, 0, 0x7FFF0000),
        (answer, 0, 0, 0x00050000 | errno.EACCES),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    _checked(_libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))))


def is_within(path: Path, folders: Collection[Path]) -> bool:
    """Whether it is one of them, or lies below one, once links are followed."""
    real = f"{os.path.realpath(path)}/"
    return any(real.startswith(_real_folder(each)) for each in folders)


@lru_cache(maxsize=1024)
def _real_folder(path: Path) -> str:
    return f"{os.path.realpath(path).rstrip('/')}/"


def _syscall(*arguments: int | bytes) -> int:
    whole = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return _checked(_libc.syscall(*whole))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
