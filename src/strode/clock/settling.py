"""What a block's stamps and counter settle by themselves, and where they leave doubt. No content is read here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.clock.counts import Counts
from strode.clock.envelope import find_envelope
from strode.clock.lines import GROUP_ROWS
from strode.clock.quantised import is_thinned, quantised_gaps
from strode.clock.sampling import MOST_WANDER_ROWS, is_irregular, rate_changes, wanders
from strode.clock.stamps import NEARLY_ALL, spacing
from strode.clock.ticks import Ticks, counted_ticks, rounded_ticks, spanned
from strode.data import Flags, Floats, Ints, Readings, known_pairs
from strode.data.grid import LONGEST_COUNTED_GAP
from strode.data.types import IRREGULAR, STEADY
from strode.inference.position_model import MOST_RATE_ERROR
from strode.io.times import is_unix_time

ZONE_SECONDS, MOST_ZONE_STEPS = 1800, 48
"""Time zones and summer time differ by whole half hours."""
MOST_ABSORBED_LOSS = 0.005
"""Noisy stamps can pass regular losses off as a lower rate. So the nominal rate may be only this much higher."""
NO_ROWS = np.zeros(0, np.int64)


class Settlement(NamedTuple):
    sampling: str | None
    """None if the clock does not say."""
    ticks: Ticks
    witnesses: tuple[str, ...] = ()
    """Which of the stamps and the counter would show a single lost sample."""
    period: float | None = None
    """In seconds, where stamps measure it."""
    seconds: Floats | None = None
    """The stamps, with NaN for those that were held up."""
    group_rows: int = GROUP_ROWS
    lowest: bool = False
    """With `group_rows`, how the stamps are averaged: see `Envelope`."""
    precise: bool = False
    outages: Ints = NO_ROWS
    """The rows after a long gap that the stamps count, unless the signal runs on across it."""
    jumps: Ints = NO_ROWS
    """The rows after one that is as likely to be a step of their clock, unless the signal breaks there."""
    skips: Ints = NO_ROWS
    """The rows after a skip of a counter that wraps, where no stamp rules out whole turns."""
    unwitnessed: Flags | None = None
    """The rows among which the clock would not show a loss."""
    notes: tuple[str, ...] = ()

    @classmethod
    def nothing(cls, first: Flags, sampling: str | None = None) -> "Settlement":
        return cls(sampling, Ticks.of_rows(first)._replace(doubt=np.ones(len(first), bool)))

    def doubting(self, places: Flags | Ints) -> "Settlement":
        doubt = self.ticks.doubt.copy()
        doubt[places] = True
        return self._replace(ticks=self.ticks._replace(doubt=doubt))


def settle(
    stamps: Readings | None, counts: Counts | None, lengths: Ints, sampling: str | None, nominal: float | None
) -> Settlement:
    """For sequences of the given `lengths`. The `sampling` and the `nominal` period may be known already."""
    first = np.zeros(lengths.sum(), bool)
    first[np.cumsum(lengths) - lengths] = True
    counted = counted_ticks(counts, first) if counts else None
    if stamps is None:
        if counts is None or counted is None or sampling == IRREGULAR:
            return Settlement.nothing(first, sampling)
        skips = np.flatnonzero((counted.gaps > 1) & bool(counts.modulus))
        return Settlement(STEADY, counted, ("counter",), skips=skips)
    if sampling == IRREGULAR:
        return _as_irregular(stamps, first, counted)

    unsettled = Settlement.nothing(first, STEADY if counted else sampling)
    # A counter that neither skips nor wraps may count the rows that were written, and so contradicts no stamp.
    is_binding = bool(counts and counted and (counts.modulus or counted.gaps.max() > 1 or counted.doubt.any()))
    found = None if is_binding or len(lengths) > 1 else _by_level(stamps, first, nominal)
    found = found or _by_rounding(stamps, first, counted if is_binding else None, counts.modulus if counts else 0)
    if found and found.precise and sampling is None and not counted and is_thinned(found.ticks.gaps):
        return _as_irregular(stamps, first, None)
    if found and found.precise and sampling is None and found.period and found.seconds is not None:
        misfits = np.diff(found.seconds[:MOST_WANDER_ROWS]) / found.period - found.ticks.gaps[1:MOST_WANDER_ROWS]
        if wanders(misfits[np.isfinite(misfits) & ~(first | found.ticks.doubt)[1:MOST_WANDER_ROWS]]):
            return _as_irregular(stamps, first, counted)
    if found is None:
        sequence = np.cumsum(first) - 1
        earlier, later = known_pairs(stamps.seconds, sequence)
        ticks = counted or Ticks.of_rows(first)
        elapsed = np.cumsum(ticks.gaps)
        periods = (stamps.seconds[later] - stamps.seconds[earlier]) / (elapsed[later] - elapsed[earlier])
        if len(rate_changes(periods)[0]):
            return unsettled
        if sampling is None and len(periods) > NEARLY_ALL * (len(first) - len(lengths)) and is_irregular(periods):
            return _as_irregular(stamps, first, counted)
        found = _by_envelope(stamps, lengths, counted, ticks, spacing(stamps.seconds, sequence), nominal)
    if found is None or (nominal and found.period and abs(nominal / found.period - 1) > MOST_RATE_ERROR):
        return unsettled
    return found


def _as_irregular(stamps: Readings, first: Flags, counted: Ticks | None) -> Settlement:
    """The stamps stand, except where they are missing or fall. Only a counter can show a loss."""
    rises = np.diff(stamps.seconds, prepend=np.nan)
    is_sound, ticks = (rises >= 0) & ~first, counted or Ticks.of_rows(first)
    if not rises[is_sound].any():
        return Settlement.nothing(first, IRREGULAR)
    period = float(rises[is_sound].sum() / ticks.gaps[is_sound].sum())
    return Settlement(IRREGULAR, ticks._replace(doubt=~is_sound & ~first), (), period, stamps.seconds, precise=True)


def _by_level(stamps: Readings, first: Flags, nominal: float | None) -> Settlement | None:
    """For stamps that are nearly as coarse as the period, unless the `nominal` period is their very step."""
    if (found := quantised_gaps(stamps)) is None:
        return None
    gaps, period, group_rows = found
    if nominal and abs(nominal - stamps.resolution) < abs(nominal - period):
        return None
    settled = _by_rounding(replace(stamps, seconds=np.asarray(period * np.cumsum(gaps)), resolution=0.0), first, None)
    return settled and settled._replace(seconds=stamps.seconds, precise=False, group_rows=group_rows)


def _by_rounding(stamps: Readings, first: Flags, counted: Ticks | None, modulus: int = 0) -> Settlement | None:
    is_binding = counted is not None
    if (rounded := rounded_ticks(stamps.seconds, first, counted, modulus, stamps.monotonic)) is None:
        return None
    ticks, period = rounded.ticks, rounded.period
    seconds = stamps.seconds if rounded.usable.all() else np.where(rounded.usable, stamps.seconds, np.nan)
    found = Settlement(STEADY, ticks, ("counter",) * is_binding + ("stamps",), period, seconds, precise=True)

    rises = np.diff(seconds)
    # After a change of rate, half the gaps may pass for losses. So it is the rises that are compared.
    is_usual = np.isfinite(rises) & ~first[1:] & (ticks.gaps[1:] < LONGEST_COUNTED_GAP)
    usual = np.flatnonzero(is_usual)
    in_a_run = (ticks.gaps[1:] == ticks.gaps[:-1]) & (ticks.gaps[1:] == np.append(ticks.gaps[2:], 0)) & (not is_binding)
    earlier, later = rate_changes((rises / np.where(in_a_run, 1, ticks.gaps[1:].clip(min=1)))[usual])
    found = found.doubting(spanned(usual[earlier], usual[later], len(first)))
    if stamps.monotonic or (is_binding and not len(rounded.turns)):
        return found
    if is_binding:
        return found._replace(outages=rounded.turns)

    long = np.flatnonzero((ticks.gaps >= LONGEST_COUNTED_GAP) & ~ticks.doubt)
    zones = (ticks.gaps[long] - 1) * period / ZONE_SECONDS
    is_zone = (np.abs(zones - zones.round()) * ZONE_SECONDS < period) & (zones.round() <= MOST_ZONE_STEPS)
    is_jump = (is_zone & (zones > 0.5)) | np.isin(long, rounded.off_tick)
    is_schedule = rounded.exact and is_scheduled(stamps, period)
    return found._replace(jumps=long[is_jump], outages=NO_ROWS if is_schedule else long[~is_jump])


def _by_envelope(
    stamps: Readings, lengths: Ints, counted: Ticks | None, ticks: Ticks, period: float, nominal: float | None
) -> Settlement | None:
    if (envelope := find_envelope(stamps.seconds, ticks, lengths, period, counted is not None)) is None:
        return None
    if not counted and nominal and envelope.period / nominal - 1 > MOST_ABSORBED_LOSS:
        return None
    # A stamp that falls may be a wild one, or belong to a row that is out of order.
    falls = np.diff(stamps.seconds, prepend=np.nan) < -max(1, envelope.size / 2) * envelope.period
    return Settlement(
        STEADY,
        ticks._replace(doubt=ticks.doubt | envelope.doubt | (falls & (ticks.gaps > 0))),
        ("counter",) * bool(counted) + ("stamps",) * envelope.shows_losses,
        envelope.period,
        stamps.seconds,
        envelope.size,
        envelope.lowest,
        unwitnessed=None if counted else envelope.unwitnessed,
    )


def is_scheduled(stamps: Readings, period: float) -> bool:
    """Whether these are dates on a round schedule. A logger reads those off its clock, and does not compute them."""
    return (stamps.date is not None or is_unix_time(stamps.origin)) and period >= 1 - 1e-9 and stamps.resolution >= 1
