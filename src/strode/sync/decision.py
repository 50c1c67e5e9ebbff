"""Whether the best alignment is the true one, judged by the alignments that lost to it."""

from typing import NamedTuple

import numpy as np

from strode.data import Floats, Ints

RIVALS = 16
SURE = 0.99
"""The probability from which two inputs are called aligned."""
MOST_SPEED_ERROR = 0.005
"""Two clocks' speeds are sought within this share of each other."""


class Pairs(NamedTuple):
    """Moments that both devices saw, in seconds on each one's clock, in rising order."""

    other: Floats
    reference: Floats
    segment: Ints
    """Counts the steps before each."""
    resolution: float
    """The seconds to which the pairs' errors may all be alike, however many there are."""
    bias: float = 0.0
    """The standard deviation, in seconds, of a further error that they share, from the shapes of unlike signals."""
    least_step: float = 0.0
    """Seconds. A smaller change of the offset may be one in the signals' shapes."""
    cuts: tuple[tuple[float, float], ...] = ()
    """Where the content places the steps more closely than the pairs do: the other's times between which each lies."""

    def swapped(self) -> "Pairs":
        offsets, lasts = self.reference - self.other, np.flatnonzero(np.diff(self.segment))
        moved = (np.add(cut, offsets[last : last + 2]) for cut, last in zip(self.cuts, lasts, strict=False))
        cuts = tuple((min(cut), max(cut)) for cut in moved)
        return self._replace(other=self.reference, reference=self.other, cuts=cuts)

    def take(self, kept: np.ndarray) -> "Pairs":
        segment = np.unique(self.segment[kept], return_inverse=True)[1]
        return self._replace(other=self.other[kept], reference=self.reference[kept], segment=segment)


class Match(NamedTuple):
    """The best that one kind of evidence offers."""

    chance: float
    """How often unrelated recordings would give so clear a winner."""
    pairs: Pairs | None
    alternatives: list[float]
    """The offsets that fit best, in order: seconds to add to the other's clock."""

    def swapped(self) -> "Match":
        return Match(self.chance, self.pairs and self.pairs.swapped(), [-offset for offset in self.alternatives])


NO_MATCH = Match(1.0, None, [])


def chance_of_lead(best: float, rivals: Floats, least_scale: float) -> float:
    """The chance of so large a lead, if the best score were one more draw from its rivals' distribution.

    In an exponential tail, the k-th gap between sorted scores, times k, is exponential with one scale for every k
    (Rényi, 1953). The rivals' gaps measure that scale, so a gait or a heartbeat, whose wrong cycles score well and
    unevenly, must win by more.
    """
    scores = np.sort(np.append(rivals, np.zeros(RIVALS + 1)))[::-1][: RIVALS + 1]
    scale = max(float(np.mean(-np.diff(scores) * np.arange(2, RIVALS + 2))), least_scale)
    return float((1 + max(best - scores[0], 0) / (scale * RIVALS)) ** -RIVALS)


def probability_of(chance: float) -> float:
    """From even odds, by the Bayes factor of a p-value that is Beta(1/4, 1) for a true match."""
    factor = 0.25 * max(chance, 1e-300) ** -0.75
    return factor / (1 + factor) if chance < 1 else 0.0
