"""Cheap questions to the content, which need no network: does the signal run on here, and where might it not?"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strode.data import Flags, Floats, Ints
from strode.data.events import widened

COMPARED_GAPS = 1_000
FAR_TICKS = 500
"""An outage this long is as good as any longer one."""
BREAK_MARGIN = 0.3
"""In nats for each channel, beyond the worst of the ordinary gaps."""
RARE_SHARE = 0.05
NEARBY_GAPS = 16
MOST_CHANNELS = 16
ORDER = 10
FITTED_STRETCHES, STRETCH_ROWS = 8, 1_000
LEVEL_ROWS = 250
"""A row's surprise is measured against that of the rows around it."""
HIDDEN_EVERY = 50
MISSED_SHARE = 0.01
MOST_OPEN_SHARE = 1 / 4_000
"""Of the gaps, where the screen cannot tell a loss from the signal's own habits. Each costs 160 rows of reading."""
PLAIN_FACTOR = 5.0


class Continuity(NamedTuple):
    """For each gap that was asked about. Where neither holds, the signal does not say."""

    runs_on: Flags
    """The signal moves as it does over the supposed gap, and seldom would so little over the longer one."""
    breaks: Flags
    """It moves further than it ever does over the supposed gap."""


def continuity(values: Floats, ticks: Ints, rows: Ints, supposed: Ints, longer: Ints) -> Continuity:
    """Judge the gap before each of `rows` against gaps of `supposed` and of `longer` ticks elsewhere in the signal.

    `values` is (row, channel), and `ticks` is each row's tick.
    """
    answer = Continuity(*np.zeros((2, len(rows)), bool))
    values = values[:, :MOST_CHANNELS]
    if not values.shape[1]:
        return answer
    origins = np.unique(np.linspace(0, len(values) - 1, COMPARED_GAPS).astype(np.int64))

    def misses(before: Ints, after: Ints, lag: int) -> Floats:
        """The change over each gap, and what is left of it after the motion on either side."""
        change = values[after] / 4 - values[before] / 4
        motion = (values[before] - values[(before - 1).clip(min=0)]) / 8
        motion += (values[(after + 1).clip(max=len(values) - 1)] - values[after]) / 8
        return np.nan_to_num(np.hstack([change, change - lag * motion]))

    def elsewhere(span: int, lag: int) -> Floats:
        ends = np.searchsorted(ticks, ticks[origins] + span).clip(max=len(ticks) - 1)
        # An ordinary gap must not hold or touch one that is asked about.
        is_clear = np.searchsorted(np.sort(rows), origins) == np.searchsorted(np.sort(rows), ends + 2)
        is_whole = (ticks[ends] - ticks[origins] == span) & ((span > lag) | is_clear)
        return misses(origins[is_whole], ends[is_whole], lag)

    lags = np.c_[supposed, np.minimum(longer, np.maximum(min(FAR_TICKS, len(values) // 3), 2 * supposed))]
    kinds, kind = np.unique(lags, axis=0, return_inverse=True)
    for index, (lag, far) in enumerate(kinds.tolist()):
        asked, ordinary = kind.ravel() == index, elsewhere(lag, lag)
        if len(ordinary) < 1 / RARE_SHARE or not len(outages := elsewhere(far, lag)):
            continue
        scale = np.abs(ordinary).mean(0) + 1e-300
        after, reach = rows[asked], min(far, NEARBY_GAPS * lag)
        before, later = (after - 1 - reach).clip(min=0), (after + reach).clip(max=len(values) - 1)
        usual, unusual, found, leading, following = (
            np.log1p(np.abs(part) / scale).mean(1)
            for part in (
                ordinary,
                outages,
                misses(after - 1, after, lag),
                misses(before, after - 1, lag),
                misses(after, later, lag),
            )
        )
        answer.breaks[asked] = found > np.quantile(usual, 0.998) + BREAK_MARGIN
        # A signal that rests would be where it was after a gap of any length.
        moves = np.maximum(leading, following) > found + BREAK_MARGIN
        answer.runs_on[asked] = ~answer.breaks[asked] & moves & (found < np.quantile(unusual, RARE_SHARE))
    return answer


class Screen(NamedTuple):
    """A short autoregression on each channel's steps, whose errors leap where a sample is lost."""

    taps: Floats
    """(channel, lag), newest first: they turn steps into errors of unit size."""
    hidden: Floats
    """The surprise at gaps in which a row was hidden."""

    @classmethod
    def fit(cls, values: Floats) -> "Screen":
        """`values` is (row, channel), with more rows than `ORDER` many times over."""
        length = min(STRETCH_ROWS, len(values))
        starts = np.linspace(0, len(values) - length, min(FITTED_STRETCHES, len(values) // length)).astype(np.int64)
        stretches = values[starts[:, None] + np.arange(length)][..., _channels(values)]
        steps = np.nan_to_num(np.diff(stretches, axis=1)).transpose(2, 0, 1)
        size = np.abs(steps).mean((1, 2)) + 1e-300
        lags = sliding_window_view(steps / size[:, None, None], ORDER + 1, axis=2)[..., ::-1]
        lags = lags.reshape(len(steps), -1, ORDER + 1)
        weights = np.ones(lags.shape[:2])
        for _ in range(3):
            moments = (lags * weights[..., None]).mT @ lags + 1e-9 * np.eye(ORDER + 1)
            taps = np.insert(-np.linalg.solve(moments[:, 1:, 1:], moments[:, 1:, :1])[..., 0], 0, 1, axis=1)
            errors = np.abs(lags @ taps[..., None])[..., 0]
            # The losses that are already there must not set the scale.
            usual = np.quantile(errors, 0.8, axis=1, keepdims=True) + 0.1 * errors.mean(1, keepdims=True) + 1e-6
            weights = 1 / (1 + (errors / (3 * usual)) ** 2)
        screen = cls(taps / usual / size[:, None], np.zeros(0))
        kept = np.flatnonzero(np.arange(length) % HIDDEN_EVERY != HIDDEN_EVERY // 2)
        after = np.flatnonzero(np.diff(kept, prepend=0) > 1)
        return screen._replace(hidden=np.concatenate([screen._surprise(part[kept])[after] for part in stretches]))

    def surprise(self, values: Floats) -> Floats:
        """How badly the rows before each gap predict the two after it, as a multiple of what is usual nearby."""
        return self._surprise(values[:, _channels(values)])

    def _surprise(self, values: Floats) -> Floats:
        energy = np.zeros(len(values) + 1)
        for channel, taps in zip(values.T, self.taps, strict=True):
            on_values = np.convolve(taps, [1, -1])
            # fmax reads an empty cell as no surprise. The first rows have no past, and are predicted backwards.
            energy[ORDER + 1 : -1] += np.fmax(np.convolve(channel, on_values, "valid") ** 2, 0)
            energy[1 : ORDER + 1] += np.fmax(np.correlate(channel[: 2 * ORDER + 1], on_values) ** 2, 0)
        energy = energy[:-1] + energy[1:]
        groups = max(1, len(energy) // LEVEL_ROWS)
        usual = np.median(energy[: len(energy) // groups * groups].reshape(groups, -1)[:, ::5], axis=1)
        usual = np.maximum(usual, 0.1 * len(self.taps)).repeat(len(energy) // groups)
        return np.asarray(energy / np.pad(usual, (0, len(energy) - len(usual)), "edge"))

    def open_gaps(self, values: Floats) -> tuple[Flags, float]:
        """The gaps that could hold a loss, and the share of losses that would be among them."""
        surprise = self.surprise(values)
        usual, (faint, plain) = np.quantile(surprise, 0.9), np.quantile(self.hidden, [MISSED_SHARE, 0.5])
        # However many gaps look just like a loss, they all stay open, and leave the allowance to the fainter ones.
        clear = max(plain / 2, PLAIN_FACTOR * usual) if plain > PLAIN_FACTOR * usual else np.inf
        others = surprise[~widened(surprise > clear, ORDER + 2)]
        least = max(faint / 2, min(clear, np.quantile(others, 1 - MOST_OPEN_SHARE) if len(others) else np.inf))
        return surprise > least, float(np.mean(self.hidden > least))


def _channels(values: Floats) -> slice:
    return slice(None, None, -(-values.shape[1] // MOST_CHANNELS))
