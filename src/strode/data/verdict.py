"""Whether a recording is sound, and on what grounds."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data.types import Floats

SOUND, FAULTY, UNSURE, UNUSABLE = "sound", "faulty", "unsure", "unusable"
LEAST_NOTICED = 0.75
MOST_SUSPECTED = 0.5
WEAK = 0.05
"""With less information, the content says next to nothing."""


class Grounds(NamedTuple):
    """What would have shown a single lost sample."""

    clocks: tuple[str, ...]
    """The hints that would."""
    noticed: float | None
    """The share of places at which the content would, by the hidden-row test. None if there was no test."""
    given: tuple[str, ...]
    """All the hints that there were."""
    steady: bool
    """Without a steady clock, a loss cannot be told from a long gap."""
    information: float | None
    """What the content tells of timing, from 0 to 1. None if the clock left it nothing to answer."""
    suspected: float = 0.0
    """The places at which samples are expected to have been lost, whether or not any is sure."""


class Findings(NamedTuple):
    events: pd.DataFrame
    """Those that count towards the verdict."""
    grounds: Grounds

    @property
    def lost(self) -> int:
        """A loss that nothing could measure counts as one sample."""
        return int(np.nan_to_num(self.sizes("loss"), nan=1).sum())

    def sizes(self, kind: str) -> Floats:
        return np.asarray(self.events["size"].to_numpy()[self.events["kind"].to_numpy() == kind])

    @property
    def verdict(self) -> str:
        if len(self.events):
            return FAULTY
        grounds = self.grounds
        is_cleared = (grounds.noticed or 0) >= LEAST_NOTICED and grounds.suspected < MOST_SUSPECTED
        return SOUND if grounds.steady and (grounds.clocks or is_cleared) else UNSURE
