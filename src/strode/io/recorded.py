"""An evenly sampled recording, as the writers of device formats take it."""

from typing import NamedTuple

import pandas as pd

from strode.data.stream import Header


class EvenRecording(NamedTuple):
    channels: pd.DataFrame
    """Numbers, with NaN in an outage."""
    rate: float
    annotations: pd.DataFrame
    """`onset` and `duration` in seconds, and `text`."""
    header: Header
    markers: tuple[str, ...]
    """The channels that hold codes, and must not be rescaled."""
