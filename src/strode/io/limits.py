"""The largest input that is accepted."""

from strode.errors import StrodeError

MOST_ROWS = 2_000_000
MOST_CHANNELS = 512
MOST_TEXT_BYTES = 1_000_000_000


def check_size(rows: int = 0, channels: int = 0) -> None:
    if rows > MOST_ROWS:
        raise StrodeError(f"about {rows:,} rows, and the limit is {MOST_ROWS:,}; split the recording")
    if channels > MOST_CHANNELS:
        raise StrodeError(
            f"more signal columns than the limit of {MOST_CHANNELS}; choose some with --columns, "
            "and check that time runs down the rows"
        )
