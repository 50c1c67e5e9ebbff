"""Input and output files, told apart by their endings."""

from pathlib import Path

import pandas as pd

from strode.errors import StrodeError
from strode.io.arrays import Data, read_array
from strode.io.delimited import parse_table
from strode.io.limits import MOST_TEXT_BYTES
from strode.timing import OUTPUT_COLUMNS, Timing

OUTPUT_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}


def read_data(path: Path) -> tuple[Data, list[str]]:
    """The file's table or array, and notes on how it was read."""
    try:
        if path.suffix.lower() in (".npy", ".npz"):
            return read_array(path), []
        if path.stat().st_size > MOST_TEXT_BYTES:
            raise StrodeError(f"{path} is over the limit of {MOST_TEXT_BYTES / 1e9:g} GB; split the recording")
        return parse_table(path.read_bytes())
    except OSError as error:
        raise StrodeError(f"cannot read {path}: {error.strerror or error}") from error


def output_separator(path: Path) -> str:
    if path.suffix.lower() not in OUTPUT_SEPARATORS:
        raise StrodeError(f"cannot write a {path.suffix} table; end the output's name in .csv or .tsv")
    return OUTPUT_SEPARATORS[path.suffix.lower()]


def check_room_for_timing(table: pd.DataFrame) -> None:
    for name in table.columns:
        if str(name).strip() in OUTPUT_COLUMNS:
            raise StrodeError(f"the input has a column {name!r}, which is also an output column; rename or remove it")


def write_table(table: pd.DataFrame, timing: Timing, path: Path, separator: str) -> None:
    """The user's columns as they came, then the timing."""
    joined = pd.concat([table, timing.to_frame()], axis=1)
    joined.to_csv(path, sep=separator, index=False, encoding="utf-8", lineterminator="\n")
