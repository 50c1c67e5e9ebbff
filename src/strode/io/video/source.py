"""What every source of frames shares: the crop, the working size, and one pass that checks every frame."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from strode.data import Floats, Frames, Ints, Picture
from strode.data.frames import CELL, SMALLEST_SIDE
from strode.errors import StrodeError
from strode.io.limits import check_size

WORKING_PIXELS = 320 * 180
LONGEST_SIDE = 640
SMALLEST_CROP = 8


class Crop(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def of(cls, given: str | Sequence[int]) -> "Crop":
        try:
            crop = cls(*(int(str(part)) for part in (given.split(",") if isinstance(given, str) else given)))
        except (TypeError, ValueError) as error:
            raise StrodeError(f"--crop must be four whole numbers, X,Y,W,H; got {given!r}") from error
        if min(crop) < 0 or min(crop.width, crop.height) < SMALLEST_CROP:
            raise StrodeError(f"--crop needs a corner from 0,0 and sides of {SMALLEST_CROP} or more; got {given!r}")
        return crop


class Source(Frames):
    """`columns` describe the frames in the output. Like `notes`, they are complete once `changes` is read."""

    def __init__(self, name: str, crop: Crop | None) -> None:
        self.name, self.crop = name, crop
        self.columns: dict[str, Any] = {}
        self.notes: list[str] = []
        self.rate: float | None = None

    @abstractmethod
    def pictures(self, rows: Ints | None, colour: bool) -> Iterator[Picture]:
        """Whole frames, or all of them if `rows` is None. Without `colour` they may still have it."""

    def label(self, row: int) -> str:
        return f"frame {row:,}"

    def colour(self, rows: Ints, cropped: bool = False) -> Iterator[Picture]:
        for picture in self.pictures(rows, colour=True):
            picture = self._cropped(picture) if cropped else picture
            yield np.ascontiguousarray(picture if picture.ndim == 3 else np.dstack([picture] * 3))

    def grey(self, rows: Ints) -> Iterator[Picture]:
        return map(self._working, self.pictures(rows, colour=False))

    @cached_property
    def changes(self) -> Floats:  # type: ignore[override]
        return self.scan()

    def scan(self) -> Floats:
        """For every frame, its mean change in grey level from the one before, and that in the liveliest cell."""
        changes, size, previous = list[tuple[float, float]](), None, None
        for row, picture in enumerate(self.pictures(None, colour=False)):
            check_size(frames=row + 1)
            if (size := size or picture.shape[:2]) != picture.shape[:2]:
                raise StrodeError(
                    f"{self.name} has frames of mixed sizes: {self.label(row)} is {picture.shape[1]} by "
                    f"{picture.shape[0]}, and those before it are {size[1]} by {size[0]}"
                )
            working = self._working(picture)
            change = cv2.absdiff(working, working if previous is None else previous).astype(np.float32)
            cells = cv2.resize(change, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
            changes.append((float(cells.mean()), float(cells.max())))
            previous = working
        if not changes:
            raise StrodeError(f"{self.name} has no frames")
        return np.array(changes)

    def _cropped(self, picture: Picture) -> Picture:
        x, y, width, height = self.crop or (0, 0, *picture.shape[1::-1])
        if x + width > picture.shape[1] or y + height > picture.shape[0]:
            raise StrodeError(f"--crop reaches outside the frames, which are {picture.shape[1]} by {picture.shape[0]}")
        return picture[y : y + height, x : x + width]

    def _working(self, picture: Picture) -> Picture:
        part = np.ascontiguousarray(self._cropped(picture))
        grey = cv2.cvtColor(part, cv2.COLOR_RGB2GRAY) if part.ndim == 3 else part
        sides = np.array(grey.shape[::-1]) * min(1.0, (WORKING_PIXELS / grey.size) ** 0.5)
        width, height = (sides // CELL * CELL).clip(SMALLEST_SIDE, LONGEST_SIDE).astype(int).tolist()
        # Averaging over areas is several times quicker by a whole factor, so a first step takes one.
        factor = max(1, min(grey.shape[1] // width, grey.shape[0] // height))
        grey = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)


class Levels:
    """Turns deep or fractional pixels into bytes, by the range of a few sampled frames."""

    def __init__(self, sample: Iterable[NDArray[Any]]) -> None:
        extremes = np.array([_range_without_specks(picture) for picture in sample])
        self.low, self.high = extremes.min(), extremes.max()

    def as_bytes(self, picture: NDArray[Any], label: str) -> Picture:
        """Grey or RGB. Any alpha is left out."""
        if picture.ndim == 3:
            picture = picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0]
        if picture.dtype == np.uint8:
            return picture
        if not np.isfinite(picture).all():
            raise StrodeError(f"{label} holds missing or infinite values")
        with np.errstate(invalid="ignore"):
            scaled = np.nan_to_num((picture - self.low) * (255 / (self.high - self.low or 1)))
        return np.asarray(scaled.clip(0, 255).round(), np.uint8)


def _range_without_specks(picture: NDArray[Any]) -> tuple[float, float]:
    """One hot pixel would leave the scene only a few grey levels."""
    if picture.dtype == np.uint8 or not np.isfinite(picture).all():
        return 0.0, 255.0
    low = float(picture.min())
    planes = np.moveaxis(np.atleast_3d(picture.astype(float) - low), 2, 0)
    smooth = np.array([cv2.medianBlur(np.ascontiguousarray(plane, np.float32), 3) for plane in planes], float) + low
    return (smooth.min(), smooth.max()) if np.ptp(smooth) else (low, float(picture.max()))
