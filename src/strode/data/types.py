"""Names for kinds of array, and for the two kinds of recording."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

TABLE, FRAMES = "a table", "frames"

LEVELS = (0.05, 0.95)
"""The quantiles that bound every interval."""

STEADY, BURSTS, IRREGULAR = "steady", "bursts", "irregular"
"""The kinds of sampling."""
