"""A steady clock that loses samples."""

import numpy as np

from strode.data import Floats, Grid
from strode.data.grid import pmf_from_survival
from strode.priors.law import Chain, GapLaw, RenewalLaw, logit
from strode.support.numerics import sigmoid

OUTAGE_SHARE = 0.02
"""This share of losses has P(at least n lost) = 1 / n, so that no length is ruled out."""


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
