"""Markers and labels on a repaired table's rows. None is interpolated, repeated or lost."""

import warnings

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Ints, Timing
from strode.io.columns import columns_of
from strode.repair.even_rows import EvenRows, duplicates


def placed_markers(timing: Timing, rows: EvenRows) -> pd.DataFrame:
    basis, placed = timing._basis, {}
    stream, order = basis.stream, basis.recording.input_rows
    for name in basis.markers:
        if name in stream.annotations:
            notes = timed_annotations(timing, rows, name)
            joined = notes.text.groupby(_apart(notes.start.to_numpy(), 0, len(rows.times), name)).agg("; ".join)
            placed[name] = joined.reindex(range(len(rows.times)), fill_value="").array
        else:
            cells = columns_of(stream, as_typed=True).column(name).iloc[order]
            placed[name] = cells.iloc[_sources(cells, timing, rows, name)].array
    return pd.DataFrame(placed, index=range(len(rows.times)))


def timed_annotations(timing: Timing, rows: EvenRows, name: str) -> pd.DataFrame:
    """With `start` and `stop` in output rows. One that was made during an outage stays inside it."""
    notes, slots = timing._basis.stream.annotations[name], rows.slots[np.argsort(timing._basis.recording.input_rows)]
    moved = {end: np.interp(notes[end], np.arange(len(slots)), slots) for end in ("start", "stop")}
    return notes.assign(**moved).sort_values("start", kind="stable")


def at_rest(cells: pd.Series) -> Flags:
    """The cells that mark nothing: the empty ones, and zeros."""
    text = cells.astype("string[pyarrow]").fillna("").str.strip().str.lower()
    return text.str.fullmatch(r"[-+]?0*[.,]?0*|nan|na|none|false").to_numpy(bool)


def _sources(cells: pd.Series, timing: Timing, rows: EvenRows, name: str) -> Ints:
    """The recording's row whose cell each output row takes.

    A marker that stands on one row gets one row. A label that is held keeps its start and its end.
    """
    recording, codes, rests = timing._basis.recording, pd.factorize(cells)[0], at_rest(cells)
    # A packet that was sent twice brings its markers again.
    repeated = duplicates(timing)[recording.input_rows]
    if repeated.any():
        repeated &= pd.DataFrame(recording.values).assign(code=codes).duplicated().to_numpy() | rests
    kept = np.flatnonzero(~repeated)
    changes = (np.diff(codes[kept], prepend=-2) != 0) | (np.diff(recording.sequence[kept], prepend=-1) != 0)
    lengths = np.diff(np.flatnonzero(changes), append=len(kept))[~rests[kept[changes]]]
    is_held = not rests.any() or (len(lengths) > 0 and np.median(lengths) > 1)
    events = kept[changes] if is_held else kept[~rests[kept]]
    slots = rows.slots[events]
    if is_held:
        slots = np.where(rests[events] & (events > 0), rows.slots[events - 1].round() + 1, slots)

    edges, sequence = np.searchsorted(rows.sequence, np.arange(len(recording.lengths) + 1)), recording.sequence[events]
    starts = _apart(slots, edges[sequence], edges[sequence + 1], name)
    if is_held:
        return np.asarray(events[(np.searchsorted(starts, np.arange(len(rows.times)), "right") - 1).clip(min=0)])
    sources = np.where(rows.copied & rests[rows.real[rows.nearest]], rows.real[rows.nearest], np.argmax(rests))
    sources[starts] = events
    return sources


def _apart(slots: Floats, first: Ints | int, stop: Ints | int, name: str) -> Ints:
    """The nearest rows, from `first` up to `stop`. Markers that would share one keep their order, and move on."""
    wanted = pd.Series(slots.round().clip(first, np.subtract(stop, 1)).astype(np.int64))
    groups = wanted.groupby(np.zeros(len(wanted), int) + first)
    earlier, later = groups.cumcount(), groups.cumcount(ascending=False)
    rows = np.minimum(
        (wanted - earlier).groupby(np.zeros(len(wanted), int) + first).cummax() + earlier, stop - 1 - later
    )
    if (rows < first).any():
        warnings.warn(
            f"{name!r} has more markers than the output has rows, so some share a row or are lost", stacklevel=2
        )
        return wanted.to_numpy(np.int64)
    return np.asarray(rows)
