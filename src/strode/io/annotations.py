"""Timed notes, such as EDF's annotations or a marker stream, as a column beside the samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from strode.data import Stream, Table
from strode.data.recording import counted
from strode.data.table import unique_names


def annotated(
    stream: Stream, name: str, clock: pd.Series, onsets: ArrayLike, durations: ArrayLike, texts: Sequence[str]
) -> Stream:
    """Notes that share a row are joined there.

    `clock` has the times of the first row, the last, and enough others that the rest lie evenly between them.
    It is indexed by row, and is on the clock of the `onsets`.
    """
    times = np.maximum.accumulate(clock.to_numpy())
    timed = pd.DataFrame({"start": onsets, "stop": np.add(onsets, durations), "text": texts})
    timed = timed.sort_values("start", kind="stable")
    step = (times[-1] - times[0]) / max(1, stream.rows - 1)
    inside = timed[(timed.stop >= times[0] - step) & (timed.start <= times[-1] + step)]
    if outside := len(timed) - len(inside):
        note = f"left out {counted(outside, 'marker')} of {name!r} from before the first row or after the last"
        stream = replace(stream, notes=(*stream.notes, note))
    if inside.empty:
        return stream
    notes = inside.assign(**{end: np.interp(inside[end], times, clock.index) for end in ("start", "stop")})
    name = unique_names([*stream.columns, name])[-1]
    cells = notes.text.groupby(notes.start.round().astype(int)).agg("; ".join)
    column = Table.in_blocks([name], stream.rows, lambda start, stop: cells.reindex(range(start, stop), fill_value=""))
    return replace(
        stream,
        source=stream.source.beside(column),
        roles=stream.roles._replace(markers=(*stream.roles.markers, name)),
        annotations={**stream.annotations, name: notes.reset_index(drop=True)},
    )
