"""Timed notes, such as EDF's annotations or a marker stream, as a column beside the samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from strode.data import Floats, Stream
from strode.data.recording import counted
from strode.io.columns import unique_names


def annotated(
    stream: Stream, name: str, times: Floats, onsets: ArrayLike, durations: ArrayLike, texts: Sequence[str]
) -> Stream:
    """`times` are those of the rows, on the clock of the `onsets`. Notes that share a row are joined there."""
    times, rows = np.maximum.accumulate(times), np.arange(len(times))
    timed = pd.DataFrame({"start": onsets, "stop": np.add(onsets, durations), "text": texts}).sort_values(
        "start", kind="stable"
    )
    step = (times[-1] - times[0]) / max(1, len(times) - 1)
    inside = timed[(timed.stop >= times[0] - step) & (timed.start <= times[-1] + step)]
    if outside := len(timed) - len(inside):
        note = f"left out {counted(outside, 'marker')} of {name!r} from before the first row or after the last"
        stream = replace(stream, notes=(*stream.notes, note))
    if inside.empty:
        return stream
    notes = inside.assign(start=np.interp(inside.start, times, rows), stop=np.interp(inside.stop, times, rows))
    name = unique_names([*stream.table.columns, name])[-1]
    cells = notes.text.groupby(notes.start.round().astype(int)).agg("; ".join).reindex(rows, fill_value="")
    return replace(
        stream,
        table=stream.table.assign(**{name: cells.to_numpy()}),
        roles=stream.roles._replace(markers=(*stream.roles.markers, name)),
        annotations={**stream.annotations, name: notes.reset_index(drop=True)},
    )
