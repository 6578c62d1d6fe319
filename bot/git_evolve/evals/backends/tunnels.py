"""Carrying connections to the gateway, from a container or a worker that has no way to it."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from git_evolve.config.programs import Program

LOOPBACK = "127.0.0.1"
BACKLOG = 1024
_CHUNK_BYTES = 1 << 20


class GatewayAccess(Protocol):
    """What a backend needs to know of the gateway that a runner's model calls go through."""

    @property
    def port(self) -> int:
        """On the loopback address of the bot's machine."""

    @property
    def withheld(self) -> Mapping[str, str]:
        """By real key, what stands for it in a copied file."""

    def setting_up(self) -> AbstractContextManager[Program]:
        """The runner's settings, with a token that works until the block ends."""


class End(Protocol):
    """One end of a connection. Empty bytes mean that nothing more will come in that direction."""

    def receive(self) -> bytes: ...

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class SocketEnd:
    """A connection that fails is taken to have ended."""

    connection: socket.socket

    @classmethod
    def to(cls, port: int) -> "SocketEnd":
        connection = socket.socket()
        connection.connect_ex((LOOPBACK, port))
        return cls(connection)

    def __post_init__(self) -> None:
        with suppress(OSError):
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def receive(self) -> bytes:
        with suppress(OSError):
            return self.connection.recv(_CHUNK_BYTES)
        return b""

    def send(self, data: bytes) -> None:
        with suppress(OSError):
            if data:
                self.connection.sendall(data)
            else:
                self.connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.connection.close()


def join(one: End, other: End) -> None:
    """Carries bytes both ways in the background, until both directions have ended."""

    def carry(source: End, target: End) -> None:
        while data := source.receive():
            target.send(data)
        target.send(b"")

    def carry_both() -> None:
        back = in_background(lambda: carry(other, one))
        carry(one, other)
        back.join()
        one.close()
        other.close()

    in_background(carry_both)


@contextmanager
def forwarding(listener: socket.socket, connect: Callable[[], End]) -> Iterator[None]:
    """Joins each connection that arrives to a new one, and closes the listener at the end."""

    def accept() -> None:
        with suppress(OSError):
            while True:
                join(SocketEnd(listener.accept()[0]), connect())

    with listener:
        in_background(accept)
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # closing alone would not end the wait


def in_background(work: Callable[[], None]) -> threading.Thread:
    (thread := threading.Thread(target=work, daemon=True)).start()
    return thread


def readdressed(env: Mapping[str, str], port: int, address: str) -> dict[str, str]:
    """The same variables, with this host and port in place of the gateway's own."""
    own = f"//{LOOPBACK}:{port}/"
    return {name: value.replace(own, f"//{address}/") for name, value in env.items()}
