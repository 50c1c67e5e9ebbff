"""Local dates that jump by an hour when summer time starts or ends."""

from zoneinfo import ZoneInfo

import numpy as np

from strode.clock.ticks import thinned
from strode.data import Floats, Readings

HOUR = 3600.0
ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "Europe/Moscow", "America/New_York", "America/Mexico_City"),
    *("America/Santiago", "America/Sao_Paulo", "Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem"),
    *("Asia/Tehran", "Africa/Cairo"),
)
"""One for each widely used rule. With every zone, too many lost hours would pass for a change."""
SLACK_SECONDS = 2.0


def summer_time_steps(stamps: Readings) -> Floats | None:
    """The seconds by which the clock was set before each row. None if it never was."""
    if stamps.date is None or stamps.date.tzinfo is not None:
        return None
    rises = np.diff(stamps.seconds)
    if not len(known := rises[np.isfinite(rises)]):
        return None
    period = float(np.median(thinned(known)))
    rows = np.flatnonzero(np.abs(np.abs(rises - period) - HOUR) < max(min(period, HOUR) / 2, SLACK_SECONDS))
    befores, afters = (stamps.dates(stamps.seconds[rows + side]) for side in (0, 1))
    assert befores is not None and afters is not None
    steps = np.zeros(len(stamps.seconds))
    for row, before, after in zip(rows, befores.to_pydatetime(), afters.to_pydatetime(), strict=True):
        step = np.copysign(HOUR, rises[row] - period)
        # In the hour that comes twice, `fold` says which is meant.
        shifts = (zone.utcoffset(after.replace(fold=1)) - zone.utcoffset(before) for zone in map(ZoneInfo, ZONES))
        steps[row + 1] = step * any(shift.total_seconds() == step for shift in shifts)
    return steps if steps.any() else None
