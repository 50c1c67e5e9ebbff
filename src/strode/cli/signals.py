"""Ctrl-C and a kill end the command quietly. Only the standard library is imported, so that this can come first."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

RETRY_SECONDS = 0.01
LONGEST_WAIT_SECONDS = 20
"""An import that hangs must not make the command unstoppable."""


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """As an exception, a signal takes unfinished drafts away with it."""
    status, deadline = 0, 0.0

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal status, deadline
        status, deadline = 128 + number, deadline or time.monotonic() + LONGEST_WAIT_SECONDS
        if not _is_importing(frame) or time.monotonic() > deadline:
            sys.exit(status)
        # An extension such as torch's aborts on an exception in its import, or turns it into another error.
        retry = threading.Timer(RETRY_SECONDS, _thread.interrupt_main, [number])
        retry.daemon = True
        retry.start()

    # A shell's background jobs are meant to ignore Ctrl-C.
    numbers = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        # No draft is left, and an exception while Python shuts down would be printed.
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if status:
            sys.exit(status)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
        frame = frame.f_back
    return frame is not None
