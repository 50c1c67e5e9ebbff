"""Frames as one more kind of recording. Its two channels only summarise how much each frame changed."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from strode.data.frames import Frames, JoinedFrames, Picture, picture_pairs
from strode.data.recording import Recording, Signal, counted
from strode.data.rests import silent_stretches
from strode.data.types import FRAMES, Flags, Floats, Ints

Measurement = TypeVar("Measurement")

SUMMARY_COLUMNS = ("change", "peak change")
PEAK = 1
"""The column of a video's summary that holds the change in its liveliest cell, in grey levels."""
CLEAR_CHANGE = 5.0
"""Compression alone seldom changes a cell by this much."""
REPEAT_SHARE = 0.1
"""A repeat that was compressed again still differs a little from its twin."""
LONGEST_RUN = 30
SHORTEST_SEQUENCE = 20
MOST_SHARE = 0.45
STILL_CHANGE = 1.0
STILL_FRAMES = 5


@dataclass(frozen=True, kw_only=True)
class VideoRecording(Recording):
    kind, can_reorder, most_pooled = FRAMES, False, 12_000
    frames: Frames

    @property
    def paths(self) -> Sequence[Path]:
        return self.frames.paths

    @property
    def layout(self) -> Hashable:
        return next(self.frames.grey(self.input_rows[:1])).shape

    def describe(self, rows: int, sequences: str) -> str:
        return counted(rows, "frame") + sequences

    def describe_row(self, row: int) -> str:
        return f"frame {row:,}"

    def describe_rate(self, rate: float) -> str:
        padded = ", as it should if slower footage was padded to that rate with repeats"
        note = f"seconds come from the container's rate of {rate:.6g} Hz; --rate overrides that"
        return note + padded * bool(self.suspected_filler.any())

    def describe_vague(self, vague: Flags, counts_losses: bool) -> list[str]:
        if not len(stretches := silent_stretches(vague)):
            return []
        lengths = np.diff(stretches)[:, 0] + 1
        first, last = stretches[lengths.argmax()]
        what = "a loss cannot be located" if counts_losses else "gaps cannot be measured"
        return [
            f"{what} in {lengths.sum() / len(vague):.0%} of the frames, which are too still or too unruly; "
            f"the longest such stretch is frames {first:,} to {last:,}"
        ]

    @cached_property
    def suspected_filler(self) -> Flags:
        """Runs of frames that barely change, between frames that clearly do. Real motion stops gradually."""
        peaks, repeats = self.values[:, PEAK], np.zeros(len(self.values), bool)
        entries = (peaks[:-1] > CLEAR_CHANGE) & (peaks[1:] < REPEAT_SHARE * peaks[:-1])
        for start in np.flatnonzero(entries & (self.lengths[self.sequence[1:]] >= SHORTEST_SEQUENCE)) + 1:
            run = peaks[start : start + LONGEST_RUN + 1]
            length = int(np.argmax(run >= REPEAT_SHARE * peaks[start - 1]))
            within = self.sequence[start - 1] == self.sequence[start + length]
            if length and within and run[length] > max(CLEAR_CHANGE, run[:length].max() / REPEAT_SHARE):
                repeats[start : start + length] = True
        return repeats if repeats.mean() <= MOST_SHARE else np.zeros_like(repeats)

    def repeats(self, earlier: Ints) -> Flags:
        return np.ones(len(earlier), bool)

    def scaling(self) -> tuple[Floats, Floats]:
        """None, since the summary is read in grey levels."""
        return np.zeros(len(self.columns)), np.ones(len(self.columns))

    def signal(self, centre: Floats, spread: Floats) -> "VideoSignal":
        return VideoSignal(self.values, np.isfinite(self.values), self.lengths, self.frames, self.input_rows)

    def followed_by(self, others: Sequence[Self]) -> Self:
        frames = JoinedFrames([(part.frames, part.input_rows) for part in (self, *others)])
        return replace(super().followed_by(others), frames=frames)


@dataclass(frozen=True)
class VideoSignal(Signal):
    kind, most_held_out = FRAMES, 2_000
    frames: Frames
    frame_numbers: Ints
    """The frame behind each row. They may repeat, and come in any order."""

    @cached_property
    def measurements(self) -> dict[str, list[Floats]]:
        """What one source measured across these very gaps, and leaves for the next."""
        return {}

    def take(self, rows: Ints, labels: Ints) -> Self:
        return replace(super().take(rows, labels), frame_numbers=self.frame_numbers[rows])

    def at_rest(self) -> Flags:
        """All that changes there is compression noise, whose rhythm was set after any loss."""
        from scipy.ndimage import maximum_filter1d

        return np.asarray(maximum_filter1d(self.values[:, PEAK], STILL_FRAMES) < STILL_CHANGE)

    def faint(self) -> Flags:
        from scipy.ndimage import median_filter

        return np.asarray(median_filter(self.values[:, PEAK], STILL_FRAMES) < CLEAR_CHANGE)

    def steps(self) -> Floats:
        """Frame differencing: the root mean square change in grey level."""
        sizes, pair_of = self.across_gaps(lambda one, other: np.sqrt(np.mean((one - other.astype(np.float32)) ** 2)))
        return np.fromiter(sizes, float)[pair_of, None]

    def across_gaps(self, measure: Callable[[Picture, Picture], Measurement]) -> tuple[Iterator[Measurement], Ints]:
        """`measure` of every distinct pair of successive frames, and each row's place among those pairs.

        A sequence's first frame is paired with itself.
        """
        rows = self.frame_numbers
        ends = np.stack([rows, np.where(self.before > 0, np.roll(rows, 1), rows)], 1)
        pairs, pair_of = np.unique(ends, axis=0, return_inverse=True)
        return starmap(measure, picture_pairs(self.frames.grey, pairs[:, 1], pairs[:, 0])), pair_of.ravel()
