"""Jumps that the dates themselves show to be the setting of a clock: summer time, or a logger's first contact."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from strode.clock.ticks import thinned
from strode.data import Floats, Readings
from strode.io.times import UNIX_TIMES

HOUR = 3600.0
ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "Europe/Moscow", "America/New_York", "America/Mexico_City"),
    *("America/Santiago", "America/Sao_Paulo", "Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem"),
    *("Asia/Tehran", "Africa/Cairo"),
)
"""One for each widely used rule. With every zone, too many lost hours would pass for a change."""
SLACK_SECONDS = 2.0
DAY = 24 * HOUR
LEAST_SETTING = 30 * DAY
FROM_NEW_YEAR, FROM_ANY_DATE = 10, 1000
"""How many times longer than all the rest a jump must be. A clock that is not yet set mostly counts from a new year."""


def summer_time_steps(stamps: Readings, pauses: Sequence[float]) -> Floats | None:
    """The seconds by which the clock was set before each row. None if it never was. `pauses` are in seconds."""
    if stamps.date is None or stamps.date.tzinfo is not None:
        return None
    rises = np.diff(stamps.seconds)
    if not len(known := rises[np.isfinite(rises)]):
        return None
    period = float(np.median(thinned(known)))
    moves = np.zeros(len(rises))
    for usual in (*(period + pause for pause in pauses), period):
        is_off = np.abs(np.abs(rises - usual) - HOUR) < max(min(usual, HOUR) / 2, SLACK_SECONDS)
        moves[is_off] = np.copysign(HOUR, rises[is_off] - usual)
    rows = np.flatnonzero(moves)
    befores, afters = (stamps.dates(stamps.seconds[rows + side]) for side in (0, 1))
    assert befores is not None and afters is not None
    steps = np.zeros(len(stamps.seconds))
    for row, before, after in zip(rows, befores.to_pydatetime(), afters.to_pydatetime(), strict=True):
        step = moves[row]
        # In the hour that comes twice, `fold` says which is meant.
        lapses = (
            after.replace(fold=1, tzinfo=zone).timestamp() - before.replace(tzinfo=zone).timestamp()
            for zone in map(ZoneInfo, ZONES)
        )
        steps[row + 1] = step * any(abs(rises[row] - step - lapse) < 1 for lapse in lapses)
    return steps if steps.any() else None


def first_setting(stamps: Readings) -> tuple[int, float] | None:
    """If logging began before the clock was set: the first row after that, and the seconds by which it moved."""
    seconds = stamps.seconds
    if stamps.monotonic or not np.fmax.reduce(seconds) - np.fmin.reduce(seconds) > LEAST_SETTING:
        return None
    rises = np.nan_to_num(np.diff(seconds))
    row = int(rises.argmax())
    is_dated = stamps.date is not None or UNIX_TIMES[0] < stamps.origin + seconds[row + 1] < UNIX_TIMES[1]
    if not is_dated or rises[row] < LEAST_SETTING or len(rises) - row < 3:
        return None
    start = stamps.date or pd.Timestamp(0) + pd.Timedelta(seconds=np.clip(stamps.origin, 0, UNIX_TIMES[1]))
    if rises[row] < (FROM_NEW_YEAR if start.day_of_year <= 7 else FROM_ANY_DATE) * (np.abs(rises).sum() - rises[row]):
        return None
    others = np.delete(rises, row)
    return row + 1, float(rises[row] - others[np.abs(others) <= 1.5 * np.quantile(np.abs(others), 0.9)].mean())
