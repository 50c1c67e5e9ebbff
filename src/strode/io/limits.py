"""The largest input that is accepted."""

from strode.errors import StrodeError

MOST_ROWS = 2_000_000
MOST_CHANNELS = 512
MOST_BYTES = 1_000_000_000
"""Of a table, once it is unpacked."""


def check_size(rows: int = 0, channels: int = 0, unpacked: int = 0) -> None:
    if unpacked > MOST_BYTES:
        raise StrodeError(f"the table is over the limit of {MOST_BYTES / 1e9:g} GB, unpacked; split the recording")
    if rows > MOST_ROWS:
        raise StrodeError(f"about {rows:,} rows, and the limit is {MOST_ROWS:,}; split the recording")
    if channels > MOST_CHANNELS:
        raise StrodeError(
            f"more signal columns than the limit of {MOST_CHANNELS}; choose some with --columns, "
            "and check that time runs down the rows"
        )
