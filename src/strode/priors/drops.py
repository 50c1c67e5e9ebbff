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

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        loss, burst = sigmoid(self.raw).tolist()
        return _sample(np.full(count, loss), burst, rng)

    def describe(self) -> dict[str, float]:
        return dict(zip(("loss", "burst"), sigmoid(self.raw).tolist(), strict=True))


class DropsInBursts(Drops):
    """Drops that are expected to take several samples at once. A prior about single ones would resist that."""

    def __init__(self) -> None:
        super().__init__(burst=0.85)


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

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        calm, lossy, burst, onset, recovery = sigmoid(self.raw).tolist()
        chances = np.empty(count)
        in_spell = rng.random() < onset / (onset + recovery)
        for index, draw in enumerate(rng.random(count)):
            chances[index] = lossy if in_spell else calm
            in_spell = draw >= recovery if in_spell else draw < onset
        return _sample(chances, burst, rng)

    def describe(self) -> dict[str, float]:
        calm, lossy, burst, _, recovery = sigmoid(self.raw).tolist()
        return {"calm loss": calm, "spell loss": lossy, "burst": burst, "spell rows": 1 / recovery}


def _pmf(loss: float, burst: float, grid: Grid) -> Floats:
    lost = grid.points[2:] - 1
    at_least = (1 - OUTAGE_SHARE) * burst ** (lost - 1) + OUTAGE_SHARE / lost
    return pmf_from_survival(np.concatenate([np.ones(2), loss * at_least]))


def _sample(chances: Floats, burst: float, rng: np.random.Generator) -> Floats:
    count = len(chances)
    outage = np.floor(1 / (1 - rng.random(count)))
    lost = np.where(rng.random(count) < OUTAGE_SHARE, outage, rng.geometric(1 - burst, count))
    return np.where(rng.random(count) < chances, 1.0 + lost, 1.0)
