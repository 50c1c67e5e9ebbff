"""The error and the warning that users are meant to see."""

import re

TORCH_MEMORY = "^OutOfMemoryError|DefaultCPUAllocator|std::bad_alloc"
"""Known by their words, since torch's allocator has no error class on the CPU."""


class StrodeError(ValueError):
    """Input that Strode cannot use. The message is one line and names the cause."""


class NoClock(StrodeError):
    """The column that was given to a `hint` does not behave as a clock."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class NoSignal(StrodeError):
    """A stream has neither a signal nor a clock."""


class WeakTimingWarning(UserWarning):
    """The content says too little about timing for the result to differ from the prior."""


class HintWarning(UserWarning):
    """A hint was followed, though the content and the other hints make it hard to believe."""


class Caution(str):
    """A note that is also to be given as a `HintWarning`."""


def reason_for(error: Exception) -> str:
    return known_reason(error) or f"a fault in Strode itself, {error!r}"


def known_reason(error: Exception) -> str | None:
    """For an error that the input or the machine caused."""
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and re.search(TORCH_MEMORY, repr(error))):
        return "out of memory; split the recording"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot use {error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, StrodeError) else None


class NewestFirst(StrodeError):
    """The stamps fall from row to row."""
