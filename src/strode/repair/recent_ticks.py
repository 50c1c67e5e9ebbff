"""The ticks of the last rows before a forecast, weighed again under the covariances that will make it.

One missed loss there shifts the phase of all that follows, and a recording's end is where losses are hardest to see.
"""

from collections.abc import Sequence

import numpy as np

from strode.data import Flags, Floats, Ints, Lattice, Signal
from strode.priors.drops import Drops
from strode.repair.covariance import LEAST_NOISE, LONGEST_FILLED, Covariance
from strode.repair.series import Series
from strode.support.numerics import log_chances, softmax

WEIGHED_ROWS = 96
MOST_CHANNELS = 4
"""Channels err together, so more of them would mostly count the same evidence again."""
LEAST_DOUBT = 1e-6
"""A gap stays as it is if its `p_lost` is this near to 0 or 1."""
WIDTH, HOPELESS_NATS = 8, 8.0
FREEDOM, SCALE_ROWS = 4.0, 12.0
"""Errors are Student's t, on the scale of about so many rows before."""
SPARE_TICKS = 2 * LONGEST_FILLED


def recent_clocks(series: Series, covariances: Sequence[Covariance], p_lost: Floats, levels: Floats) -> Floats:
    """(draw, row): equally likely clocks, one for each of `levels` unless all agree. `p_lost` is (row,)."""
    signal = series.signal
    clocks = np.tile(series.clock, (len(levels), 1))
    gaps = np.diff(series.clock, prepend=0).astype(np.int64)
    is_doubted = np.minimum(p_lost, 1 - p_lost) > LEAST_DOUBT
    starts = np.flatnonzero((signal.before == 0) | (gaps < 1) | (gaps > LONGEST_FILLED))
    # The channels that are predicted best show a loss most plainly.
    channels = np.argsort([-covariance(np.ones(1))[0] for covariance in covariances], stable=True)[:MOST_CHANNELS]
    for last in np.flatnonzero(signal.after == 0):
        first = max(starts[np.searchsorted(starts, last, "right") - 1], last + 1 - WEIGHED_ROWS)
        rows = np.arange(first + 1, last + 1)
        if is_doubted[rows].any():
            chances = _gap_chances(gaps[rows], p_lost[rows], is_doubted[rows])
            ticks, weights = likely_ticks(signal.part(np.append(first, rows)), covariances, channels, chances)
            clocks[:, first : last + 1] = series.clock[first] + ticks[np.searchsorted(weights.cumsum(), levels)]
    return clocks if (clocks != clocks[0]).any() else clocks[:1]


def _gap_chances(gaps: Ints, p_lost: Floats, is_doubted: Flags) -> Floats:
    """(gap, ticks - 1). A loss that the timing named most likely has the size that it was given."""
    named = np.eye(LONGEST_FILLED)[gaps - 1]
    sizes = Drops().pmf(Lattice.of())[2:]
    sizes = sizes / sizes.sum() + named[:, 1:]
    chances = np.c_[1 - p_lost, p_lost[:, None] * sizes / sizes.sum(1, keepdims=True)]
    return np.where(is_doubted[:, None], chances, named)


def likely_ticks(
    signal: Signal, covariances: Sequence[Covariance], channels: Ints, chances: Floats
) -> tuple[Ints, Floats]:
    """Patterns of ticks (hypothesis, row) and their probabilities, by beam search. `chances` is (gap, ticks - 1).

    Each hypothesis holds its prediction of every tick, and the columns of its Cholesky factor so far.
    """
    span = np.arange(int((chances.argmax(1) + 1).sum()) + SPARE_TICKS + chances.shape[1])
    curves = np.stack([covariances[channel](span * 1.0) + 1 + LEAST_NOISE * (span == 0) for channel in channels])
    ticks = np.zeros((1, 0), np.int64)
    factor = np.zeros((1, len(channels), 0, len(span)))
    mean = np.zeros((1, len(channels), len(span)))
    variance = mean + curves[:, :1]
    scale = np.ones((1, len(channels), 1))
    scores = np.zeros(1)
    for row, (values, seen) in enumerate(zip(signal.values[:, channels], signal.observed[:, channels], strict=True)):
        options = ticks[:, -1:] + 1 + span[: chances.shape[1]] if row else np.zeros((1, 1), np.int64)
        inside = options.clip(max=span[-1])[:, None]
        spread = np.sqrt(np.take_along_axis(variance, inside, 2).clip(min=LEAST_NOISE))
        errors = (values[:, None] - np.take_along_axis(mean, inside, 2)) / spread
        fits = -np.log(spread**2 * scale) / 2 - (FREEDOM + 1) / 2 * np.log1p(errors**2 / (FREEDOM * scale))
        totals = scores[:, None] + seen @ fits + (log_chances(chances[row - 1]) if row else 0)
        best = np.argsort(-totals, axis=None)[:WIDTH]
        parent, option = np.unravel_index(best[totals.flat[best] > totals.max() - HOPELESS_NATS], totals.shape)

        scores, tick, error = totals[parent, option], inside[parent, 0, option], errors[parent, :, option, None]
        ticks = np.c_[ticks[parent], options[parent, option]]
        at_tick = factor[parent, :, :, tick]
        factor = factor[parent]
        explained = (at_tick[:, :, None] @ factor)[:, :, 0]
        column = curves[:, np.abs(span - tick[:, None])].swapaxes(0, 1) - explained
        column *= (seen / spread[parent, :, option])[..., None]
        factor = np.concatenate([factor, column[:, :, None]], 2)
        mean, variance, scale = mean[parent] + column * error, variance[parent] - column**2, scale[parent]
        # As in the t's own fit, an outlier moves the scale only so far.
        scale = scale * (1 + seen[:, None] * ((FREEDOM + 1) * error**2 / (FREEDOM * scale + error**2) - 1) / SCALE_ROWS)
    return ticks, softmax(scores)
