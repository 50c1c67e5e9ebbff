"""The places in a recording that deserve a look. Rows are in the recording's order, sequence by sequence."""

import numpy as np
import pandas as pd

from strode.data import FRAMES, Ints, Timing, basis_of

LEAST_SUSPICION = 0.05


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


def telling_channels(timing: Timing, rows: slice = slice(None)) -> list[int]:
    """The channels, from the one that moves most smoothly for its range over these rows. The eye sees timing there."""
    if basis_of(timing).recording.kind == FRAMES:
        return [0]
    values = pd.DataFrame(basis_of(timing).recording.values[rows])
    values = values / values.abs().max()
    motion, roughness = values.diff().abs().mean(), values.diff().diff().abs().median()
    return [*np.argsort(-(motion / (roughness + 0.05 * motion)).fillna(0).to_numpy(), kind="stable").tolist()]
