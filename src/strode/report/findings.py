"""The places in a recording that deserve a look. Rows are in the recording's order, sequence by sequence."""

import numpy as np
import pandas as pd

from strode.data import FRAMES, Recording, Timing, basis_of

LEAST_SUSPICION = 0.05
WINDOW_ROWS = 80


def in_order(timing: Timing, first: int = 0) -> pd.DataFrame:
    """The output columns, with each row's number in the input and its sequence. `first` is where a part begins."""
    recording = basis_of(timing).recording
    rows = timing.to_frame().iloc[recording.input_rows].set_axis(pd.RangeIndex(first, first + len(timing)))
    return rows.assign(row=first + recording.input_rows + 1, sequence=recording.sequence)


def ranked_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """Under drops the suspected losses, surest first. Otherwise every gap, longest first."""
    is_listed = rows.p_lost.isna() | (rows.p_lost >= LEAST_SUSPICION) | (rows.lost_est > 0)
    return surest_first(rows[is_listed & rows.gap_est.notna()])


def surest_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.round({"p_lost": 3}).sort_values(["p_lost", "gap_est"], ascending=False)


def most_uneven(rows: pd.DataFrame, step: float, longest_sequence: int) -> tuple[slice, float]:
    """The window of one sequence with the most gaps that differ from the usual one, and how many: an outage is one."""
    width = min(WINDOW_ROWS, longest_sequence)
    uneven = ((rows.gap_est / step - 1).abs().clip(upper=1).fillna(0) ** 2 + rows.filler).rolling(width).sum()
    score = uneven.where(rows.sequence.diff(width - 1) == 0, -1).round(2).to_numpy()
    # Of a run of equal windows, the middle one has a lone loss at its centre.
    best = np.flatnonzero(score == score.max())
    last = int(np.median(best[best - best[0] == np.arange(len(best))]))
    return slice(last + 1 - width, last + 1), float(score.max())


def telling_channels(recording: Recording, rows: slice = slice(None)) -> list[int]:
    """The channels, from the one that moves most smoothly for its range over these rows. The eye sees timing there."""
    if recording.kind == FRAMES:
        return [0]
    values = pd.DataFrame(recording.values[rows])
    values = values / values.abs().max()
    motion, roughness = values.diff().abs().mean(), values.diff().diff().abs().median()
    return [*np.argsort(-(motion / (roughness + 0.05 * motion)).fillna(0).to_numpy(), kind="stable").tolist()]
