"""The cheap questions that a settled clock still has for the content. A bad answer puts the place in doubt."""

import numpy as np

from strode.clock.hints.base import listed_rows
from strode.clock.settling import Settlement
from strode.content.screen import FAR_TICKS, Screen, continuity
from strode.data import TABLE, Flags, Floats, Readings, Recording
from strode.data.events import run_edges
from strode.data.filler import BRIEF_ROWS, suspected_filler
from strode.data.types import IRREGULAR
from strode.inference.filler import MOST_DUPLICATES
from strode.training.holdout import FEWEST_GAPS

MOST_NATURAL = 1e-3
"""The chance that the signal itself made a run, below which it could not have."""
SLOW_SECONDS = 0.99
"""Between rows so far apart, what is measured can be switched off. So lasting zeros are readings."""


def questioned(clock: Settlement, recording: Recording) -> Settlement:
    """Is a long jump an outage or a step? Did the counter go round whole turns? Does a loss show near an end?"""
    if clock.ticks.doubt.all():
        return clock
    values, gaps = _values(recording), clock.ticks.gaps
    if len(rows := np.r_[clock.outages, clock.jumps]):
        runs_on, breaks = continuity(values, np.cumsum(gaps), rows, np.ones_like(rows), gaps[rows])
        clock = clock.doubting(rows[np.where(np.isin(rows, clock.jumps), ~breaks, runs_on)])
    if len(rows := clock.skips):
        runs_on, breaks = continuity(values, np.cumsum(gaps), rows, gaps[rows], gaps[rows] + FAR_TICKS)
        clock = clock.doubting(rows[breaks])
        if len(silent := recording.input_rows[rows[~runs_on & ~breaks]]):
            note = f"the content cannot tell whether whole turns were lost before {listed_rows(silent)}"
            clock = clock._replace(notes=(*clock.notes, note))
    if clock.unwitnessed is not None and values.size and len(values) > FEWEST_GAPS:
        surprise = Screen.fit(values).surprise(values) * (gaps > 0)
        clock = clock.doubting(clock.unwitnessed & (surprise > surprise[~clock.unwitnessed].max()))
    return clock


def standing_in(clock: Settlement, recording: Recording, stamps: Readings | None) -> Flags:
    """The rows that fill a settled tick with no reading of their own.

    A row with a stamp or a count of its own is real, unless the signal could not have made it. An empty one hides
    nothing. A long run after which the signal goes on where it stopped is a real pause.
    """
    filler = np.zeros(len(recording.values), bool)
    # A log of messages has no ticks to fill.
    if clock.sampling == IRREGULAR or (stamps and stamps.monotonic) or not recording.suspected_filler.any():
        return filler
    # One slow reading, such as a set point, may well stand still.
    if len(recording.columns) == 1 and (clock.period or 0) > 1:
        return filler
    if recording.kind != TABLE:
        filler = recording.suspected_filler
    else:
        filler = suspected_filler(recording.values, recording.sequence, MOST_NATURAL)
        filler &= ~(np.isnan(recording.values).all(1) & ("stamps" in clock.witnesses))
        zeros = (recording.values == 0).all(1)
        if (clock.period or 0) > SLOW_SECONDS and (np.diff(run_edges(zeros)) > BRIEF_ROWS).any():
            filler &= ~zeros
    if not filler.any():
        return filler
    starts, stops = run_edges(filler).T
    is_held = recording.repeats(np.maximum.accumulate(np.where(filler, 0, np.arange(len(filler)))))[starts]
    may_pause = is_held & (stops - starts > MOST_DUPLICATES) & (stops < len(filler))
    starts, stops = starts[may_pause], stops[may_pause]
    after = np.cumsum(~filler)[stops] - 1
    values = _values(recording.without(filler))
    pauses = continuity(values, np.arange(len(values)), after, np.ones_like(after), stops - starts + 1).runs_on
    filler = filler.copy()
    for start, stop in zip(starts[pauses], stops[pauses], strict=True):
        filler[start:stop] = False
    return filler


def _values(recording: Recording) -> Floats:
    """A video's channels only summarise its frames, and say nothing of continuity."""
    return recording.values if recording.kind == TABLE else recording.values[:, :0]
