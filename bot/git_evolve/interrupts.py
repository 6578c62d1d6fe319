"""Ctrl-C, SIGTERM and SIGHUP, held back while results that were paid for are being saved."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_depth = 0
_requested = False
_takers: list[Callable[[], bool]] = []


def install() -> None:
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under `nohup`
        signal.signal(signal.SIGHUP, _handle)


@contextmanager
def offered_to(taker: Callable[[], bool]) -> Iterator[None]:
    """Inside the block, an interrupt is raised only if `taker` returns False."""
    _takers.append(taker)
    try:
        yield
    finally:
        _takers.remove(taker)


@contextmanager
def deferred() -> Iterator[None]:
    """Raise an interrupt that arrives inside the block only when the block ends."""
    global _depth, _requested
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        if _requested and not _depth:
            _requested = False
            raise KeyboardInterrupt


def _handle(number: int, frame: FrameType | None) -> None:
    global _requested
    if any(taker() for taker in _takers):
        return
    if not _depth:
        raise KeyboardInterrupt
    _requested = True
