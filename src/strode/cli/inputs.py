"""From the command's input to the data that Python callers would pass."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.cli.options import Job
from strode.errors import StrodeError
from strode.io.arrays import as_table
from strode.io.axes import arranged, axis_names
from strode.io.files import read_data
from strode.io.numbers import with_decimal_mark
from strode.video import NO_COLUMNS, VIDEO_ENDINGS, Video

LEAST_PICTURE_SIDE = 16


class Input(NamedTuple):
    table: pd.DataFrame
    """The user's columns, as they are to come back."""
    data: pd.DataFrame | Video
    by: str | None
    notes: list[str]


def holds_frames(source: Path, axes: str | None) -> bool:
    return source.is_dir() or source.suffix.lower() in VIDEO_ENDINGS or (axes is not None and "x" in axis_names(axes))


def mostly_frames(job: Job) -> bool:
    return 2 * sum(holds_frames(source, job.axes) for source in job.sources) > len(job.sources)


def read_input(job: Job, source: Path) -> Input:
    if not holds_frames(source, job.axes):
        if (job.crop or job.table) and source.exists():
            raise StrodeError(f"{'--crop' if job.crop else '--table'} applies to frames, and {source} is a table")
        return read_table(source, job.by, job.axes, job.sheet, job.decimal)
    if job.columns is not None:
        raise StrodeError(NO_COLUMNS)
    beside = read_table(job.table, None, None, job.sheet, job.decimal) if job.table else None
    return _read_frames(source, job.by, job.axes, job.crop, beside)


def read_table(source: Path, by: str | None, axes: str | None, sheet: str | None, decimal: str | None) -> Input:
    data, notes = read_data(source, sheet)
    if axes is not None:
        if not isinstance(data, np.ndarray):
            raise StrodeError(f"--axes applies to arrays, and {source} is not one")
        data = arranged(data, names := axis_names(axes))[:, :, 0, 0][slice(None) if "sequence" in names else 0]
    elif isinstance(data, np.ndarray) and data.ndim == 3 and min(data.shape[1:]) >= LEAST_PICTURE_SIDE:
        notes = [*notes, "read the array as sequences of rows; if it holds images, give --axes time,y,x"]
    table, label = as_table(data, by)
    plain = table if decimal is None else with_decimal_mark(table, decimal)
    return Input(table, plain, None if label is None else str(label), notes)


def _read_frames(source: Path, by: str | None, axes: str | None, crop: str | None, beside: Input | None) -> Input:
    """`beside` is the table with a row for each frame."""
    if beside is None:
        video = Video(source, axes=axes, crop=crop)
        return Input(video.table, video, by, [])
    assert isinstance(beside.data, pd.DataFrame)
    video = Video(source, axes=axes, crop=crop, table=beside.data)
    own = video.table.iloc[:, : -beside.table.shape[1]]
    return Input(pd.concat([own, beside.table.reset_index(drop=True)], axis=1), video, by, beside.notes)
