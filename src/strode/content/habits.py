"""Judging each gap against what the recording does by itself.

Hidden rows show what losses look like. They cannot show how often the signal looks like one unprompted, but most
gaps have lost nothing, so the gaps themselves can.
"""

import numpy as np

from strode.content.calibration import TRUSTED_NATS, evidence_of_loss
from strode.data import Floats, Grid, Singles

PLACE_ROWS = 16
"""Gaps so near each other share one odd moment."""
UPPER_RANK, LOWER_RANK = 10, 40
"""The places by which the tail is measured. The few above them may be real losses."""
FEWEST_PLACES = 4 * LOWER_RANK
MOST_STRETCH = 1.6
UNCLEAR_BURSTS = 0.7
"""With no loss, a true likelihood ratio has a mean of 1. At least the rest of that comes from rare, clear claims."""
MOST_UPDATES, FEWEST_UPDATES, USUAL_UPDATES = 0.2, 20, 0.9
"""As a share of the rows, in all, and the share of them that are taken to have lost nothing."""


def against_habits(evidence: Singles, values: Floats, grid: Grid) -> Singles:
    """`evidence` (row, bin) is on a lattice, and is changed in place. `values` (row, channel) are those rows."""
    _level_updates(evidence, values)
    if len(evidence) >= FEWEST_PLACES * PLACE_ROWS:
        _level_bursts(evidence)
        _stretch_tail(evidence, grid)
    return evidence


def _level_updates(evidence: Singles, values: Floats) -> None:
    """A slow channel holds its value, and then steps. So what most of its steps claim is no sign of a loss."""
    moves = np.abs(np.diff(values, axis=0, prepend=values[:1])) > 0
    updates = moves[:, moves.sum(0) < MOST_UPDATES * len(moves)].any(1)
    if updates.sum() >= FEWEST_UPDATES:
        usual = np.quantile(evidence[updates, 2:] - evidence[updates, 1:2], USUAL_UPDATES, axis=0)
        evidence[updates, 2:] -= usual.clip(min=0)


def _level_bursts(evidence: Singles) -> None:
    """Take out any lean towards bursts of some size that the gaps have on average, leaving aside clear cases.

    The hidden rows are nearly all single, so they cannot show such a lean. It would pass for a high rate of bursts.
    """
    ratios = np.exp((evidence[:, 3:] - evidence[:, 1:2]).clip(max=TRUSTED_NATS))
    evidence[:, 3:] -= np.log((ratios.mean(0) / UNCLEAR_BURSTS).clip(min=1))


def _stretch_tail(evidence: Singles, grid: Grid) -> None:
    """Where nothing is lost, a true log-likelihood ratio is e times rarer for each further nat.

    If this recording's claims thin out faster, then a high one is rarer than it says, and counts for more.
    """
    claims = np.maximum(evidence_of_loss(evidence, grid), evidence[:, 2:].mean(1)) - evidence[:, 1]
    peaks = -np.sort(-np.maximum.reduceat(claims, np.arange(0, len(claims), PLACE_ROWS)))
    upper, lower = peaks[UPPER_RANK - 1], peaks[LOWER_RANK - 1]
    stretch = np.clip(np.log(LOWER_RANK / UPPER_RANK) / max(upper - lower, 1e-6), 1, MOST_STRETCH)
    evidence[:, 2:] += ((stretch - 1) * (claims - max(upper, 0)).clip(min=0))[:, None]
