"""A steady clock that loses samples."""

import numpy as np

from strode.data import Floats, Grid
from strode.data.grid import pmf_from_survival
from strode.data.types import LEVELS
from strode.priors.law import Chain, GapLaw, RenewalLaw, logit
from strode.support.numerics import sigmoid

OUTAGE_SHARE = 0.02
"""This share of losses has P(at least n lost) = 1 / n, so that no length is ruled out."""
PRIOR_SINGLES = 10
"""Before bursts are taken to be a recording's habit, they must outweigh so many single losses."""


class Drops(RenewalLaw):
    """A loss follows a row with chance `loss`, and takes each further sample with chance `burst`."""

    name = "drops"

    def __init__(self, loss: float = 0.1, burst: float = 0.2) -> None:
        super().__init__([logit(loss), logit(burst)], prior_sd=[4.0, 1.0])

    def pmf(self, grid: Grid) -> Floats:
        loss, burst = sigmoid(self.raw)
        return _pmf(loss, burst, grid)

    def describe(self) -> dict[str, float]:
        return dict(zip(("loss", "burst"), sigmoid(self.raw).tolist(), strict=True))


class DropsInSpells(GapLaw):
    """Drops whose chance switches between calm and lossy spells, as on a radio link.

    After each row a lossy spell begins with chance `onset`, or ends with chance `recovery`.
    """

    name = "drops"

    def __init__(
        self, calm: float = 0.01, lossy: float = 0.2, burst: float = 0.2, onset: float = 0.001, recovery: float = 0.003
    ) -> None:
        start = [logit(chance) for chance in (calm, lossy, burst, onset, recovery)]
        # Spells must be long: one loss that could be at either of two rows looks like a very short one.
        super().__init__(start, prior_sd=[4.0, 0.7, 1.0, 0.6, 0.4])

    def chain(self, grid: Grid) -> Chain:
        calm, lossy, burst, onset, recovery = sigmoid(self.raw)
        pmf = np.array([_pmf(calm, burst, grid), _pmf(lossy, burst, grid)])
        moves = np.array([[1 - onset, onset], [recovery, 1 - recovery]])
        return Chain(np.array([recovery, onset]) / (onset + recovery), pmf[..., None] * moves[:, None])

    def describe(self) -> dict[str, float]:
        calm, lossy, burst, _, recovery = sigmoid(self.raw).tolist()
        return {"calm loss": calm, "spell loss": lossy, "burst": burst, "spell rows": 1 / recovery}


def _pmf(loss: float, burst: float, grid: Grid) -> Floats:
    lost = grid.points[2:] - 1
    at_least = (1 - OUTAGE_SHARE) * burst ** (lost - 1) + OUTAGE_SHARE / lost
    return pmf_from_survival(np.concatenate([np.ones(2), loss * at_least]))


def longest_excess(counts: Floats) -> float:
    """The samples by which a loss in the last bin may pass it, with 95% chance. `counts` are the losses in each bin.

    That is finite only if the measured losses are bursts so long that one in the last bin is surely another.
    An outage could be of any length.
    """
    most, measured = len(counts), counts[:-1].sum()
    samples = counts @ np.arange(1, most + 1) - counts[-1]
    burst = 1 - (measured + PRIOR_SINGLES) / (samples + PRIOR_SINGLES + 1e-9)
    are_bursts = 2 * LEVELS[0] * burst ** (most - 1) > OUTAGE_SHARE / most
    is_usual = counts[2:-1].sum() > max(counts[-1], measured / 2)
    return float(np.ceil(np.log(LEVELS[0]) / np.log(burst))) if are_bursts and is_usual else np.inf
