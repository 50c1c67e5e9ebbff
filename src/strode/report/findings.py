"""The places in a recording that deserve a look. Rows are in the recording's order, sequence by sequence."""

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from strode.recording import Ints
from strode.timing import Timing, basis_of

LEAST_SUSPICION = 0.05
SILENT_ROWS = 31
SILENT_SHARE = 0.8


def in_order(timing: Timing) -> pd.DataFrame:
    """The output columns, with each row's number in the input and its sequence."""
    recording = basis_of(timing).recording
    rows = timing.to_frame().iloc[recording.input_rows].reset_index(drop=True)
    return rows.assign(row=recording.input_rows + 1, sequence=recording.sequence)


def ranked_gaps(timing: Timing) -> Ints:
    """Under drops the suspected losses, surest first. Otherwise every gap, longest first."""
    rows = in_order(timing).dropna(subset="gap_est")
    if timing.p_lost is not None:
        rows = rows[(rows.p_lost >= LEAST_SUSPICION) | (rows.lost_est > 0)]
    ranked = rows.round({"p_lost": 3}).sort_values(["p_lost", "gap_est"], ascending=False)
    return ranked.index.to_numpy(dtype=np.int64)


def silent_stretches(timing: Timing) -> Ints:
    """The first and last row of each stretch whose content says next to nothing about its gaps."""
    vague = basis_of(timing).vague
    silent = uniform_filter1d(vague.astype(float), SILENT_ROWS) > SILENT_SHARE
    stretches = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2)
    return np.asarray(stretches[np.diff(stretches)[:, 0] >= min(SILENT_ROWS, len(vague))] - [0, 1])


def silence_note(timing: Timing) -> list[str]:
    """For a video, whose frames count from 0."""
    stretches = silent_stretches(timing)
    if not len(stretches):
        return []
    lengths = np.diff(stretches)[:, 0] + 1
    first, last = stretches[lengths.argmax()]
    what = "a loss cannot be located" if timing.p_lost is not None else "gaps cannot be measured"
    return [
        f"{what} in {lengths.sum() / len(timing):.0%} of the frames, which are too still or too unruly; "
        f"the longest such stretch is frames {first:,} to {last:,}"
    ]


def telling_channel(timing: Timing, rows: slice = slice(None)) -> int:
    """The channel that moves most smoothly, for its range, over these rows. The eye sees timing best there."""
    if basis_of(timing).recording.frames is not None:
        return 0
    values = pd.DataFrame(basis_of(timing).recording.values[rows])
    values = values / values.abs().max()
    motion, roughness = values.diff().abs().mean(), values.diff().diff().abs().median()
    return int((motion / (roughness + 0.05 * motion)).fillna(0).to_numpy().argmax())
