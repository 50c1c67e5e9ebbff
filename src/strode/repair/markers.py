"""Markers and labels on a repaired table's rows. None is interpolated, repeated or lost."""

import warnings

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Ints, Timing
from strode.io.numbers import EMPTY_WORDS, is_number
from strode.repair.even_rows import EvenRows, duplicates

LONGEST_PULSE_TRAIN = 3
"""Among markers that stand on one row each, so many equal ones in a row are separate too."""


def placed_markers(timing: Timing, rows: EvenRows) -> pd.DataFrame:
    basis, placed = timing._basis, {}
    for name in basis.markers:
        events = marker_events(timing, rows, name)
        if name in basis.stream.annotations:
            joined = events.text.groupby(_apart(events.start.to_numpy(), 0, len(rows.times), name)).agg("; ".join)
            placed[name] = joined.reindex(range(len(rows.times)), fill_value="").array
        else:
            cells = _cells(timing, name)
            placed[name] = cells.iloc[_sources(events, _at_rest(cells), timing, rows, name)].array
    return pd.DataFrame(placed, index=range(len(rows.times)))


def marker_events(timing: Timing, rows: EvenRows, name: str) -> pd.DataFrame:
    """Each marker's `text`, with its `start` and `stop` in output rows. One made during an outage stays inside it.

    A column's markers also have their `first` and `last` rows in the recording.
    """
    recording, annotations = timing._basis.recording, timing._basis.stream.annotations
    if name in annotations:
        slots = rows.slots[np.argsort(recording.input_rows)]
        moved = {end: np.interp(annotations[name][end], np.arange(len(slots)), slots) for end in ("start", "stop")}
        return annotations[name].assign(**moved).sort_values("start", kind="stable")
    cells = _cells(timing, name)
    codes, rests = pd.factorize(cells)[0], _at_rest(cells)
    # A packet that was sent twice brings its markers again.
    repeated = duplicates(timing)[recording.input_rows]
    if repeated.any():
        is_seen = np.isfinite(recording.values).any(1)
        repeated &= (pd.DataFrame(recording.values).assign(code=codes).duplicated().to_numpy() & is_seen) | rests
    kept = np.flatnonzero(~repeated)
    first, last = marker_runs(cells, kept, recording.sequence)
    texts = cells.iloc[first].astype(str).array
    return pd.DataFrame(
        {"start": rows.slots[first], "stop": rows.slots[last], "text": texts, "first": first, "last": last}
    )


def marker_runs(cells: pd.Series, kept: Ints, sequence: Ints) -> tuple[Ints, Ints]:
    """The first and last row of each marker among the `kept` rows."""
    codes, rests = pd.factorize(cells)[0], _at_rest(cells)
    begins = (np.diff(codes[kept], prepend=-2) != 0) | (np.diff(sequence[kept], prepend=-1) != 0)
    lengths, marks = np.diff(np.flatnonzero(begins), append=len(kept)), ~rests[kept[begins]]
    if marks.any() and np.median(lengths[marks]) == 1:
        begins |= (lengths <= LONGEST_PULSE_TRAIN).repeat(lengths)
    first, last = (kept[ends][~rests[kept[begins]]] for ends in (begins, np.roll(begins, -1)))
    return first, last


def between_markers(cells: pd.Series, before: Ints, after: Ints, is_same: Flags) -> Ints:
    """The row whose cell each inserted row takes. A label that is held goes on, and a marker is never repeated."""
    codes, rests = pd.factorize(cells)[0], _at_rest(cells)
    if not rests.any():
        return before
    starts = np.flatnonzero(np.diff(codes, prepend=-2))
    lengths, marks = np.diff(starts, append=len(cells)), ~rests[starts]
    are_pulses = marks.any() and np.median(lengths[marks]) == 1
    is_held = (lengths > (LONGEST_PULSE_TRAIN if are_pulses else 1)).repeat(lengths)
    goes_on = rests[before] | (before == after) | (is_held[before] & (is_same | (is_held & ~rests)[after]))
    return np.where(goes_on, before, np.argmax(rests))


def _cells(timing: Timing, name: str) -> pd.Series:
    return timing._basis.stream.cells(columns=[name]).iloc[:, 0].iloc[timing._basis.recording.input_rows]


def _at_rest(cells: pd.Series) -> Flags:
    """The cells that mark nothing: the empty ones, and unless those are most, zeros and any value that most hold."""
    text = cells.astype("string[pyarrow]").fillna("").str.strip().str.lower()
    if (is_empty := text.isin(EMPTY_WORDS).to_numpy(bool)).mean() > 0.5:
        return is_empty
    is_zero, is_usual = (
        text.str.fullmatch(r"[-+]?0+[.,]?0*|false").to_numpy(bool),
        (text == text.mode()[0]).to_numpy(bool),
    )
    # A word that most rows hold is a label like any other.
    is_code = is_usual.mean() > 0.5 and is_number(text.mode()[0]) and is_zero.mean() < is_usual.mean()
    return np.asarray(is_empty | (is_usual if is_code else is_zero))


def _sources(events: pd.DataFrame, rests: Flags, timing: Timing, rows: EvenRows, name: str) -> Ints:
    """The recording's row whose cell each output row takes.

    A marker that stands on one row gets one row. A label that is held keeps its start and its end.
    """
    sequence, nearest = timing._basis.recording.sequence, rows.real[rows.nearest]
    sources = np.where(rests[nearest] | ~rests.any(), nearest, np.argmax(rests))
    if events.empty:
        return sources
    first, last, texts = (events[key].to_numpy() for key in ("first", "last", "text"))
    edges = np.searchsorted(rows.sequence, np.arange(sequence[-1] + 2))
    starts = _apart(events.start.to_numpy(), edges[sequence[first]], edges[sequence[first] + 1], name)
    following = np.minimum(np.append(starts[1:], len(sources)), edges[sequence[first] + 1])
    # A label runs up to one that follows it at once. Two equal ones keep a row of rest between them.
    runs_on = (np.append(first[1:], -1) == last + 1) & ((last > first) | ~rests.any())
    is_repeated = np.append(texts[1:] == texts[:-1], False) & ~runs_on & rests.any()
    stops = np.where(runs_on, following, np.where(last > first, events.stop.round() + 1, 0))
    lengths = (np.minimum(stops, following - is_repeated) - starts).astype(np.int64).clip(min=1)
    sources[(starts - np.cumsum(lengths) + lengths).repeat(lengths) + np.arange(lengths.sum())] = first.repeat(lengths)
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
        return np.asarray(wanted)
    return np.asarray(rows)
