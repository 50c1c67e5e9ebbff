"""A link or timer that runs at its own pace makes the delay a sawtooth, whose teeth look like regular losses."""

from dataclasses import replace

import numpy as np

from strode.clock.fitting import Fit
from strode.clock.search import JUMP, LONG
from strode.data import Floats, Ints

FEWEST_TEETH = 12
REGULAR = 0.3
"""The median log ratio of one spacing to the next. For losses at random it is 1.1."""
CONFIRMING_NATS = 3.0


def beat_jitter(fit: Fit) -> float:
    """The jitter, in ticks, that takes in the sawtooth, or 0 if the story's losses and steps are real."""
    seen, gaps = fit.seen, fit.story.gaps
    # Content that rules losses out leaves the teeth to be told as steps, and no clock is set so regularly.
    if _regular(rows := np.flatnonzero((fit.story.faults & JUMP > 0) & (gaps == 1))):
        after = np.searchsorted(fit.heard, rows).clip(1, len(fit.heard) - 1)
        early, late = fit.heard[after - 1], fit.heard[after]
        return _jitter(fit, rows, np.abs(seen.stamps[late] - seen.stamps[early] - fit.period * (late - early)))
    rows = np.flatnonzero((gaps > 1) & (gaps < LONG) & np.isnan(seen.counts))
    if not _regular(rows) or seen.content.shape[1] == 1:
        return 0.0
    # Stamps are in units of the mean spacing, so the period is 1 if nothing was lost.
    period = len(gaps) / (len(gaps) + (gaps[rows] - 1).sum())
    nominal = 0 < fit.nominal < (1 + period) / 2
    exact = len(fit.heard) > 0.9 * len(gaps) and fit.noise.scale < 1.5 * fit.least_jitter
    if nominal or exact:
        return 0.0
    # Either way the stamps are as likely, so the content alone weighs losses against none.
    blind = replace(fit, seen=seen._replace(content=np.ones_like(seen.content))).searched()
    lossless = np.log(seen.content[~seen.first, 0], dtype=float).sum()
    if fit.story.log_likelihood - blind.story.log_likelihood - lossless > CONFIRMING_NATS:
        return 0.0
    return _jitter(fit, rows, gaps[rows] - 1)


def _regular(teeth: Ints) -> bool:
    return len(teeth) >= FEWEST_TEETH and bool(np.median(np.abs(np.diff(np.log(np.diff(teeth))))) <= REGULAR)


def _jitter(fit: Fit, teeth: Ints, sizes: Floats) -> float:
    """The stamps along one tooth err together, so they count as few."""
    stamps = max(np.median(np.diff(np.searchsorted(fit.heard, teeth))), FEWEST_TEETH)
    return float(np.median(sizes) * np.sqrt(stamps / 48))
