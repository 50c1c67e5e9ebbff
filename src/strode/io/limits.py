"""The largest input that is accepted. Formats that are read in blocks have no limit on their length."""

from strode.errors import StrodeError

MOST_FRAMES = 2_000_000
MOST_CHANNELS = 512
MOST_HELD_ROWS, MOST_HELD_CELLS = 10_000_000, 200_000_000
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


def check_held(rows: int, columns: int, cause: str) -> None:
    """For the few things that need a whole stream in memory."""
    if rows > MOST_HELD_ROWS or rows * columns > MOST_HELD_CELLS:
        raise StrodeError(
            f"{cause} needs the whole stream in memory, and the limit for that is {MOST_HELD_ROWS:,} rows "
            f"or {MOST_HELD_CELLS:,} cells; it has {rows:,} rows of {columns:,} columns, so split the recording"
        )
