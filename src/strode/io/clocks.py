"""Telling clocks, row numbers and counters from signals. A model would happily learn time from them."""

import re

import numpy as np

from strode.data import Floats, Ints

TIME_WORDS = {
    *("t", "ts", "time", "times", "timestamp", "timestamps", "stamp", "stamps", "clock", "date", "datetime", "epoch"),
    *("elapsed", "utc", "ms", "millis", "micros", "sec", "seconds", "hour", "day", "year", "tick", "ticks", "timer"),
    "uptime",
}
COUNT_WORDS = {"index", "idx", "row", "id", "frame", "sample", "seq", "packet", "counter"}
ANGLE_WORDS = {"heading", "hdg", "yaw", "roll", "pitch", "azimuth", "bearing", "course", "cog", "angle", "phase"}
ANGLE_WORDS |= {"direction", "dir", "wd", "wdir", "winddir", "euler", "theta", "phi", "psi", "lon", "longitude"}
LEAST_FORWARD = 0.58
STRAIGHTNESS = 0.9995


def spaced(name: str) -> str:
    """With a space where a capital begins a word, as in UnixTimeMillis."""
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name)


def words_in(name: str) -> set[str]:
    """T1 is a tariff or a thermometer, so a capital letter keeps its digits."""
    plain = re.sub(r"(?<![A-Za-z])[A-Z][0-9]+", " ", spaced(name))
    return set(re.findall("[a-z]+", plain.lower()))


def is_clock(name: str, values: Floats, sequence: Ints) -> bool:
    """A column that only rises or only falls is still a signal, unless it does so as a clock does."""
    # A steady turn looks like a counter that wraps.
    if words_in(name) & ANGLE_WORDS and not words_in(name) & (TIME_WORDS | COUNT_WORDS):
        return False
    rows = np.flatnonzero(np.isfinite(values))
    if len(rows) < len(values):
        values, sequence = values[rows], sequence[rows]
    values = values / (np.abs(values).max(initial=0) or 1)
    steps = (values[1:] - values[:-1])[sequence[1:] == sequence[:-1]]
    moving = steps[steps != 0]
    # Most signals go down about as often as up.
    if len(moving) < 2 or 1 - LEAST_FORWARD <= np.count_nonzero(moving > 0) / len(moving) <= LEAST_FORWARD:
        return False
    usual = np.median(moving)
    forward = np.mean(np.sign(moving) == np.sign(usual))
    if words_in(name) & (TIME_WORDS | COUNT_WORDS) and usual > 0 and forward >= 0.9:
        return True
    # Equal steps between rare wraps or restarts. A quantised signal takes as many steps back as forward.
    if forward >= 0.85 and np.mean(np.abs(steps - usual) <= 1e-3 * abs(usual)) >= 0.6:
        return True
    # Even a counter that wraps every few rows goes up far more often than down.
    if forward > LEAST_FORWARD and _is_wrapping_counter(values, steps):
        return True
    if forward < 0.99:
        return False
    counts = np.bincount(sequence).clip(min=1)
    centred = [series - (np.bincount(sequence, series) / counts)[sequence] for series in (values, rows.astype(float))]
    straightness = abs(np.corrcoef(*centred)[0, 1])
    # Random gaps are unrelated to their neighbours, where a rising signal's steps are alike.
    wobble = steps - steps.mean()
    unrelated = abs(wobble[1:] @ wobble[:-1]) < 0.15 * (wobble @ wobble)
    return bool(straightness >= STRAIGHTNESS or (straightness >= 0.99 and unrelated))


def _is_wrapping_counter(values: Floats, steps: Floats) -> bool:
    """Modulo its range, such a counter often goes up by one and seldom down by one."""
    levels = np.unique(values)
    spacing = np.diff(levels).min()
    if len(levels) < 3 or np.ptp(levels) > 2**32 * spacing:
        return False
    period = round(np.ptp(levels) / spacing) + 1
    moves = np.round(steps / spacing) % period
    return bool(np.mean(moves == 1) >= 0.45 and np.mean((moves == 0) | (moves == period - 1)) < 0.1)
