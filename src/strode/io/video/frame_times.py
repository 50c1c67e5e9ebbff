"""What a container's own timestamps say: when each frame is shown, and at what rate."""

import numpy as np

from strode.data import Floats

STEP_TOLERANCE = 0.25
"""In steps. How far from a whole number of them two frames may be, and still count towards the rate."""
LONGEST_COUNTED = 8
"""In steps. The frames lost in a longer gap could be miscounted."""


def shown_times(presented: Floats, decoded: Floats) -> Floats:
    """AVI stores no times of presentation, and with B-frames FFmpeg makes them up out of order.

    The times of decoding are then right but for a delay, and the last frames, which the decoder held back, have none.
    """
    known = decoded[np.isfinite(decoded)]
    if not (np.diff(presented) < 0).any() or (np.diff(known) < 0).any():
        return presented
    if len(known) < 2 or np.isnan(decoded[: len(known)]).any():
        return np.sort(presented)
    held_back = known[-1] + np.median(np.diff(known)) * np.arange(1, 1 + len(decoded) - len(known))
    return np.asarray(np.concatenate([known, held_back]) - known[0] + np.nanmin(presented))


def kept_rate(stated: float, steps: Floats, tick: float) -> float:
    """The stated rate, unless the steps between frames, whose times are rounded to `tick`, measurably differ."""
    if not (steps > 0).any():
        return stated
    # Where half of the frames are lost, the median is no single step.
    short = steps[(steps > 0) & (steps < 1.5 / stated + tick / 4)]
    usual = np.quantile(short if len(short) > len(steps) / 4 else steps[steps > 0], 0.5, method="lower")
    if usual < 3.5 * tick and abs(usual - 1 / stated) < 0.99 * tick:
        # With so coarse a tick, rounding and a lost frame look alike.
        return stated
    reach = max(STEP_TOLERANCE * usual, 1.01 * tick)
    single = np.abs(steps - usual) < reach
    step = steps[single].mean()
    counts = np.where(single, 1, np.round(steps / step))
    errors = steps - counts * step
    counted = single | ((np.abs(errors) < reach) & (counts > 1) & (counts <= LONGEST_COUNTED))
    # Within a run of counted steps the errors cancel, and only those at its ends remain.
    runs = np.count_nonzero(np.diff(counted.astype(int), prepend=0) == 1)
    seconds, frames = steps[counted].sum(), counts[counted].sum()
    doubt = runs * tick + 3 * np.sqrt(runs) * errors[counted].std()
    return float(frames / seconds) if abs(seconds - frames / stated) > doubt else stated
