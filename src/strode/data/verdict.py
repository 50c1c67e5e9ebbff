"""Whether a recording is sound, and on what grounds."""

from typing import NamedTuple

import pandas as pd

SOUND, FAULTY, UNSURE = "sound", "faulty", "unsure"
LEAST_NOTICED = 0.75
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


class Findings(NamedTuple):
    events: pd.DataFrame
    """Those that are more likely than not. Where a clock counts a loss, it is here even if its row is in doubt."""
    grounds: Grounds

    @property
    def lost(self) -> int:
        """A loss that nothing could measure counts as one sample."""
        return int(self.events["size"][self.events.kind == "loss"].fillna(1).sum())

    @property
    def verdict(self) -> str:
        if len(self.events):
            return FAULTY
        clocks, noticed, _, steady = self.grounds
        return SOUND if steady and (clocks or (noticed or 0) >= LEAST_NOTICED) else UNSURE
