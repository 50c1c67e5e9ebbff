"""Quaternions and angles. q and -q are one orientation, and 359 degrees lies next to 0."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Floats, Recording
from strode.io.clocks import ANGLE_WORDS, words_in

QUATERNION_NAME = re.compile(r"quat|orient|rot|(?<![a-z])q_?[wxyz0-4\[]", re.IGNORECASE)
TOLERANCE = 0.02
"""Of a norm or a range, for values that were rounded."""


class Orientations(NamedTuple):
    quaternions: list[slice]
    angles: dict[int, tuple[float, float]]
    """For a channel that wraps: its least value, and a whole turn."""

    @classmethod
    def of(cls, recording: Recording) -> "Orientations":
        values, names = recording.values, recording.columns
        quaternions: list[slice] = []
        for first in range(len(names)):
            # A component that never changes is no signal, so a named quaternion may have fewer than four.
            for width in (4, 3, 2) if first >= max((part.stop for part in quaternions), default=0) else ():
                part = slice(first, first + width)
                is_named = all(map(QUATERNION_NAME.search, names[part]))
                if part.stop <= len(names) and (width == 4 or is_named) and _has_unit_norm(values[:, part]):
                    quaternions.append(part)
                    break
        named = [place for place, name in enumerate(names) if words_in(name) & ANGLE_WORDS]
        return cls(quaternions, {place: turn for place in named if (turn := _turn(values[:, place]))})

    def continuous(self, recording: Recording) -> Recording:
        return replace(recording, values=self.unwrapped(recording.values)) if any(self) else recording

    def unwrapped(self, values: Floats) -> Floats:
        values = values.copy()
        for part in self.quaternions:
            held = pd.DataFrame(values[:, part]).ffill().to_numpy()
            values[1:, part] *= np.where(np.cumsum((held[1:] * held[:-1]).sum(1) < 0) % 2, -1, 1)[:, None]
        for place, (_, turn) in self.angles.items():
            known = np.isfinite(values[:, place])
            values[known, place] = np.unwrap(values[known, place], period=turn)
        return values

    def wrapped(self, values: Floats, nearest: Floats) -> Floats:
        """In the input's range, and with the sign of the `nearest` real rows."""
        values = values.copy()
        for part in self.quaternions:
            sign = np.where((values[:, part] * nearest[:, part]).sum(1) < 0, -1, 1)
            values[:, part] *= (sign / np.linalg.norm(values[:, part], axis=1).clip(min=TOLERANCE))[:, None]
        for place, (least, turn) in self.angles.items():
            values[:, place] = least + (values[:, place] - least) % turn
        return values


def _has_unit_norm(values: Floats) -> bool:
    """A tracker writes zeros, or nothing, while it has no fix. Flags of which one is set have a unit norm too."""
    with np.errstate(over="ignore"):
        norms = np.linalg.norm(values[:: 1 + len(values) // 1000], axis=1)
    norms = norms[norms > 0]
    return bool(len(norms) and np.mean(np.abs(norms - 1) < TOLERANCE) > 1 - TOLERANCE and (values % 1 > 0).any())


def _turn(values: Floats) -> tuple[float, float] | None:
    values = values[np.isfinite(values)]
    for turn in (2 * np.pi, 360.0) if len(values) > 1 else ():
        for least in (0.0, -turn / 2):
            if np.abs((values - least) / turn - 0.5).max() <= 0.5 + TOLERANCE / 10:
                return (least, turn) if np.ptp(values) > 0.75 * turn else None
    return None
