"""The largest input that is accepted. Formats that are read in blocks have no limit on their length."""

from strode.errors import StrodeError

MOST_FRAMES = 2_000_000
MOST_CHANNELS = 512
MOST_BYTES = 4_000_000_000
"""Of a file that its library can only read whole, once it is unpacked."""


def check_size(frames: int = 0, channels: int = 0, unpacked: int = 0) -> None:
    if unpacked > MOST_BYTES:
        raise StrodeError(
            f"this format is read whole, and the file is over the limit of {MOST_BYTES / 1e9:g} GB, unpacked; "
            "split the recording, or save it as Parquet"
        )
    if frames > MOST_FRAMES:
        raise StrodeError(f"about {frames:,} frames, and the limit is {MOST_FRAMES:,}; split the recording")
    if channels > MOST_CHANNELS:
        raise StrodeError(
            f"more signal columns than the limit of {MOST_CHANNELS}; choose some with --columns, "
            "and check that time runs down the rows"
        )
