"""Ctrl-C, SIGTERM and SIGHUP, held back while results that were paid for are being saved."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_depth = 0
_requested = False


def install() -> None:
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under `nohup`
        signal.signal(signal.SIGHUP, _handle)


def requested() -> bool:
    """Whether an interrupt waits for the current `deferred` block to end."""
    return _requested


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
    if not _depth:
        raise KeyboardInterrupt
    _requested = True
