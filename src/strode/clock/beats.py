"""A link or timer that runs at its own pace makes the delay a sawtooth, whose slips look like regular losses."""

from dataclasses import replace

import numpy as np

from strode.clock.fitting import Fit
from strode.clock.noise import ROUNDING_MARGIN
from strode.clock.search import JUMP, LONG
from strode.clock.stamps import NEARLY_ALL
from strode.data import Floats, Ints

FEWEST_SLIPS = 12
REGULAR = 0.3
"""The median log ratio of one spacing to the next. For losses at random it is 1.1."""
CONFIRMING_NATS = 3.0


def beat_jitter(fit: Fit) -> float:
    """The jitter, in ticks, that takes in the sawtooth, or 0 if the hypothesis's losses and steps are real."""
    observed = fit.observed
    gaps = fit.hypothesis.gaps
    # Content that rules losses out leaves the slips to be explained as steps, and no clock is set so regularly.
    if _regular(rows := np.flatnonzero((fit.hypothesis.faults & JUMP > 0) & (gaps == 1))):
        after = np.searchsorted(fit.stamp_rows, rows).clip(1, len(fit.stamp_rows) - 1)
        early, late = fit.stamp_rows[after - 1], fit.stamp_rows[after]
        return _jitter(fit, rows, np.abs(observed.stamps[late] - observed.stamps[early] - fit.period * (late - early)))
    rows = np.flatnonzero((gaps > 1) & (gaps < LONG) & np.isnan(observed.counts))
    if not _regular(rows) or observed.content.shape[1] == 1:
        return 0.0
    # Stamps are in units of the mean spacing, so the period is 1 if nothing was lost.
    period = len(gaps) / (len(gaps) + (gaps[rows] - 1).sum())
    nominal = 0 < fit.nominal < (1 + period) / 2
    exact = len(fit.stamp_rows) > NEARLY_ALL * len(gaps) and fit.noise.scale < ROUNDING_MARGIN * fit.least_jitter
    if nominal or exact:
        return 0.0
    # Either way the stamps are as likely, so the content alone weighs losses against none.
    blind = replace(fit, observed=observed._replace(content=np.ones_like(observed.content))).searched()
    lossless = np.log(observed.content[~observed.first, 0], dtype=float).sum()
    if fit.hypothesis.log_likelihood - blind.hypothesis.log_likelihood - lossless > CONFIRMING_NATS:
        return 0.0
    return _jitter(fit, rows, gaps[rows] - 1)


def _regular(slips: Ints) -> bool:
    return len(slips) >= FEWEST_SLIPS and bool(np.median(np.abs(np.diff(np.log(np.diff(slips))))) <= REGULAR)


def _jitter(fit: Fit, slips: Ints, sizes: Floats) -> float:
    """The stamps between two slips err together, so they count as few."""
    stamps = max(np.median(np.diff(np.searchsorted(fit.stamp_rows, slips))), FEWEST_SLIPS)
    return float(np.median(sizes) * np.sqrt(stamps / 48))
