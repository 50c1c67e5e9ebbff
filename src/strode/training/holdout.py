"""Which stretches of a recording stay out of training."""

import numpy as np

from strode.data import Flags, Signal

FEWEST_GAPS = 60
"""With fewer, too few rows can be held out to show whether the content carries timing."""
ONE_IN = 6
LONGEST_STRETCH = 128


def held_out_rows(signal: Signal) -> Flags:
    """Evenly spread stretches. Single rows would not do: their neighbours give them away."""
    length = int(np.clip(len(signal) // (5 * ONE_IN), 8, LONGEST_STRETCH))
    one_in = max(ONE_IN, len(signal) // signal.most_held_out)
    gaps_so_far = np.cumsum(signal.before > 0)
    return np.asarray(gaps_so_far // length % one_in == one_in // 2)
