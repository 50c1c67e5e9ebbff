"""Frames that are images in a folder, or in an array."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from strode.errors import StrodeError
from strode.frames import Picture, Rows
from strode.io.columns import listed
from strode.io.limits import check_size
from strode.io.video.source import Crop, Levels, Source, sampled_rows

IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
MOST_COLOURS = 4


class ImageFolder(Source):
    def __init__(self, folder: Path, crop: Crop | None) -> None:
        super().__init__(str(folder), crop)
        try:
            entries = sorted((path for path in folder.resolve().iterdir() if path.name[0] != "."), key=_natural_order)
        except OSError as error:
            raise StrodeError(f"cannot read {folder}: {error.strerror}") from error
        self.paths = [path for path in entries if path.suffix.lower() in IMAGE_ENDINGS]
        if not self.paths:
            raise StrodeError(f"{folder} holds no images; their names should end in {', '.join(IMAGE_ENDINGS)}")
        check_size(rows=len(self.paths))
        if others := [path.name for path in entries if path.suffix.lower() not in IMAGE_ENDINGS]:
            self.notes.append(f"left out {listed(others)}: not images")
        self.columns = {"file": [path.name for path in self.paths]}
        self.levels = Levels(map(self._read, sampled_rows(len(self.paths)).tolist()))

    def label(self, row: int) -> str:
        return self.paths[row].name

    def pictures(self, rows: Rows | None, colour: bool) -> Iterator[Picture]:
        for row in range(len(self.paths)) if rows is None else rows.tolist():
            yield self.levels.as_bytes(self._read(row), self.label(row))

    def _read(self, row: int) -> NDArray[Any]:
        try:
            with Image.open(self.paths[row]) as image:
                pages = getattr(image, "n_frames", 1) if image.format != "MPO" else 1
                pixels = np.asarray(image if image.mode[0] in "IF" or image.mode == "L" else image.convert("RGB"))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise StrodeError(f"{self.label(row)} in {self.name} is truncated, or is not an image: {error}") from error
        if pages > 1:
            raise StrodeError(f"{self.label(row)} holds {pages} frames; save one to a file, or all as a NumPy array")
        return pixels


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """frame2 comes before frame10."""
    parts = re.split("([0-9]+)", path.stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name


class ImageArray(Source):
    def __init__(self, array: NDArray[Any], crop: Crop | None) -> None:
        """`array` is (sequence, time, y, x, colour), and may be mapped from a file."""
        super().__init__("the array", crop)
        if array.dtype.kind not in "biuf" or array.size == 0:
            raise StrodeError(f"an array of frames must hold real numbers; got {array.size:,} of {array.dtype}")
        if array.shape[4] > MOST_COLOURS:
            raise StrodeError(f"the colour axis has {array.shape[4]} entries, and the limit is 4; check --axes")
        self.array, self.count = array, array.shape[0] * array.shape[1]
        check_size(rows=self.count)
        self.levels = Levels(map(self._read, sampled_rows(self.count).tolist()))

    def pictures(self, rows: Rows | None, colour: bool) -> Iterator[Picture]:
        for row in range(self.count) if rows is None else rows.tolist():
            yield self.levels.as_bytes(self._read(row), self.label(row))

    def _read(self, row: int) -> NDArray[Any]:
        return np.asarray(self.array[divmod(row, self.array.shape[1])])
