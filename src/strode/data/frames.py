"""A source of frames that can be read again and again, so that no video need be held in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from strode.data.types import Floats, Ints

CELL = 8
"""Pixels to a side of the cells over which change and motion are averaged."""
SMALLEST_SIDE = 32
"""The optical flow's patches need this much room."""

Picture = NDArray[np.uint8]


class Frames(ABC):
    """`rows` are frame numbers, which must rise."""

    paths: Sequence[Path] = ()
    """The files that it reads."""
    pixel_aspect = Fraction(1)
    """A pixel's width over its height."""

    changes: Floats
    """(frame, 2): the mean change in grey level from the frame before, and that in the liveliest cell."""
    notes: list[str]

    @abstractmethod
    def grey(self, rows: Ints) -> Iterator[Picture]:
        """Cropped and scaled to the size at which timing is read."""

    @abstractmethod
    def colour(self, rows: Ints, cropped: bool = False) -> Iterator[Picture]:
        """At full size, as (y, x, RGB)."""


def picture_pairs(
    read: Callable[[Ints], Iterator[Picture]], earlier: Ints, later: Ints
) -> Iterator[tuple[Picture, Picture]]:
    """The frames are read once, in order, and kept only while they are needed. `later` must not fall."""
    needed, needed_from = np.union1d(earlier, later), np.minimum.accumulate(earlier[::-1])[::-1]
    pictures, kept = zip(needed.tolist(), read(needed), strict=True), dict[int, Picture]()
    for one, other, first in zip(earlier.tolist(), later.tolist(), needed_from.tolist(), strict=True):
        while other not in kept:
            kept = {number: picture for number, picture in kept.items() if number >= first} | dict([next(pictures)])
        yield kept[one], kept[other]


class JoinedFrames(Frames):
    """Some rows of each of several sources, numbered on from one source to the next."""

    def __init__(self, parts: Sequence[tuple[Frames, Ints]]) -> None:
        self._parts = parts

    def grey(self, rows: Ints) -> Iterator[Picture]:
        return (picture for frames, own in self._split(rows) for picture in frames.grey(own))

    def colour(self, rows: Ints, cropped: bool = False) -> Iterator[Picture]:
        return (picture for frames, own in self._split(rows) for picture in frames.colour(own, cropped))

    def _split(self, rows: Ints) -> Iterator[tuple[Frames, Ints]]:
        for frames, own in self._parts:
            if len(inside := rows[(rows >= 0) & (rows < len(own))]):
                yield frames, own[inside]
            rows = rows - len(own)
