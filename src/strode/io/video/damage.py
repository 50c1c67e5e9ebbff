"""Signs of a damaged video. FFmpeg skips what it cannot read, and a frame lost so would pass for a real loss."""

from collections.abc import Iterator
from contextlib import contextmanager

import av
import av.logging
import pandas as pd
from av.container import InputContainer

from strode.errors import StrodeError

SHORTFALL_FRAMES = 3.5
TRANSPORT_PACKETS = (188, 192, 204)
# FFmpeg hides the size in an FLV header unless asked. Other formats ignore the option.
SHOW_STATED_SIZE = {"flv_full_metadata": "1"}


class Complaints:
    """The errors that FFmpeg logs and then carries on from.

    The container's are fatal. A decoder's get a note, since some cameras' healthy files draw them on every frame.
    """

    def __init__(self) -> None:
        self._logs: list[tuple[int, str, str]] = []
        self._first: str | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture(local=False) as self._logs:
                yield
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips)

    def forget_probing(self, container: InputContainer) -> None:
        """Opening a file tries out the decoders of all its streams."""
        self._logs[:] = [log for log in self._logs if log[1] == container.format.name]

    def check(self, container: InputContainer, name: str, frame: int) -> None:
        for _, origin, words in self._logs:
            where = f"near frame {frame:,} ({' '.join(words.split())})"
            if origin == container.format.name:
                raise StrodeError(f"{name} is truncated or damaged {where}")
            self._first = self._first or where
        self._logs.clear()

    def notes(self) -> list[str]:
        return [f"the file may be damaged {self._first}, and frames skipped there look like losses"] * bool(self._first)


def check_length(container: InputContainer, name: str, last: float, rate: float) -> None:
    """`last` is the time of the last frame."""
    if container.format.name == "mpegts" and all((container.size or 0) % size for size in TRANSPORT_PACKETS):
        raise StrodeError(f"{name} is truncated: it ends in the middle of a packet")
    size = container.metadata.get("filesize", "")
    if container.format.name == "flv" and size.isdecimal() and (container.size or 0) < int(size):
        raise StrodeError(f"{name} is truncated: it should have {int(size):,} bytes, and has {container.size:,}")
    if (declared := _declared_end(container)) - last > (1 + SHORTFALL_FRAMES) / rate:
        raise StrodeError(f"{name} is truncated: it should last {declared:.2f} s, and its frames end at {last:.2f} s")


def _declared_end(container: InputContainer) -> float:
    """In seconds, or 0 if the header does not say. The whole file's length may be that of its sound."""
    stream = container.streams.video[0]
    if container.format.name == "avi" and stream.time_base:
        return float(stream.frames * stream.time_base)
    if stream.duration and stream.time_base:
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base)
    tagged = pd.to_timedelta(stream.metadata.get("DURATION", "0"), errors="coerce")
    return 0.0 if pd.isna(tagged) else tagged.total_seconds()
