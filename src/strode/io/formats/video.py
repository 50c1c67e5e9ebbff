"""Frames as input: a video file, a folder of images, or an array."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from strode.data import FRAMES, Stream, Table
from strode.data.table import unique_names
from strode.errors import StrodeError
from strode.io.arrays import SEQUENCE_COLUMN, arranged, axis_names
from strode.io.columns import NO_COLUMNS
from strode.io.formats.npy import NumpyReader, read_array
from strode.io.reader import Reader, ReadOptions
from strode.support.extras import require_video
from strode.support.tensors import untensored

if TYPE_CHECKING:
    import torch

    from strode.io.video.source import Source

STACK_ENDINGS = (".tif", ".tiff")
_FILM_ENDINGS = """.mp4 .m4v .mov .mkv .webm .avi .wmv .asf .flv .f4v .mpg .mpeg .m2v .vob .ts .mts .m2ts .mxf .ogv .3gp
.3g2 .dv .mj2 .h264 .264 .h265 .265 .hevc .ivf .mjpeg .mjpg .y4m .nut .gif .apng .cine .ser"""
VIDEO_ENDINGS = frozenset([*_FILM_ENDINGS.split(), *STACK_ENDINGS])


class Video:
    """A video or TIFF file, a folder of images, or an array with its `axes` named, such as "time,y,x,colour".

    `crop` is X, Y, width and height, in pixels from the top left. `table` has one row for each frame, with any
    columns for hints. Frames are read as they are needed, so a file must stay in place.
    """

    def __init__(
        self,
        source: "str | os.PathLike[str] | ArrayLike | torch.Tensor",
        *,
        axes: str | Sequence[str] | None = None,
        crop: str | Sequence[int] | None = None,
        table: pd.DataFrame | None = None,
    ) -> None:
        require_video()
        from strode.io.video.container import VideoFile
        from strode.io.video.images import ImageArray, ImageFolder, ImageStack
        from strode.io.video.source import Crop

        region, self._given, self._sequences = None if crop is None else Crop.of(crop), table, 0
        self._source: Source
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            if path.suffix.lower() not in NumpyReader.endings:
                if axes is not None:
                    raise StrodeError(f"--axes applies to arrays, and {path} is not one")
                as_file = ImageStack if path.suffix.lower() in STACK_ENDINGS else VideoFile
                self._source = ImageFolder(path, region) if path.is_dir() else as_file(path, region)
                return
            source = read_array(path)
        if axes is None or "x" not in (names := axis_names(axes)):
            raise StrodeError("name the axes of an array of frames, as in --axes time,y,x or sequence,time,y,x,colour")
        try:
            array = np.asarray(untensored(source))
        except ValueError as error:
            raise StrodeError("the array has frames of mixed sizes, or sequences of mixed lengths") from error
        array = arranged(array, names)
        self._source, self._sequences = ImageArray(array, region), len(array) * (SEQUENCE_COLUMN in names)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each frame: its number from 0, where it came from, and the columns that were given."""
        count = len(self._source.changes)
        sequence, frame = np.divmod(np.arange(count), count // (self._sequences or 1))
        ours = pd.DataFrame({**({SEQUENCE_COLUMN: sequence} if self._sequences else {}), "frame": frame})
        ours = ours.assign(**self._source.columns)
        if self._given is None:
            return ours
        given = pd.DataFrame(self._given).reset_index(drop=True)
        if len(given) != count:
            counts = f"{len(given):,} rows for {count:,} frames"
            raise StrodeError(f"--table has {counts}; if frames are lost, use --missing")
        # The user's columns keep their names, and ours give way.
        names = unique_names([*given.columns, *ours.columns])[given.shape[1] :]
        return pd.concat([ours.set_axis(names, axis=1), given], axis=1)

    @property
    def rate(self) -> float | None:
        """The frames a second that the container states, or that most of its frames keep to."""
        return self._source.rate if len(self._source.changes) else None


class VideoReader(Reader):
    endings, gives, options = VIDEO_ENDINGS, FRAMES, ("axes", "crop")

    def claims(self, path: Path, options: ReadOptions) -> bool:
        has_pixels = options.axes is not None and "x" in axis_names(options.axes)
        return path.is_dir() or super().claims(path, options) or has_pixels

    def read(self, path: Path, options: ReadOptions) -> Stream:
        if options.columns is not None:
            raise StrodeError(NO_COLUMNS)
        table = options.table.cells() if options.table else None
        video = Video(path, axes=options.axes, crop=options.crop, table=table)
        return replace(video_stream(video, options.by), notes=options.table.notes if options.table else ())


def video_stream(video: Video, by: Hashable | None) -> Stream:
    if by is not None and video._sequences:
        raise StrodeError("--by does not apply to an array with a sequence axis")
    by = video.table.columns[0] if video._sequences else by
    return Stream(Table.of(video.table), by, video.rate, frames=video._source)
