"""An aligned input on the reference's clock, in its own format where that can be written."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from strode.data import Floats
from strode.data.table import BLOCK_CELLS, listed, spans
from strode.errors import StrodeError
from strode.io.channels import Channels
from strode.io.formats.xdf_writer import XdfWriter, write_restamped
from strode.io.registry import writer_for
from strode.io.tables import check_table_name, table_ending, write_back, write_blocks, write_table, writer_back
from strode.io.writer import DeviceWriter, EvenRecording, TableBlock, TableWriter
from strode.sync.aligning import Alignment
from strode.sync.streams import CONTAINER_TIME, ClockedStream

Output = Callable[[Path], list[str] | None]
"""Writes one file, and gives notes for the user."""
MAP_ENDING = ".times.csv"
RETIMED_FILMS = (".mp4", ".m4v", ".mov")
"""Their edit lists let a film begin before time 0."""


def stem_of(source: Path) -> str:
    name = source.absolute().name
    return name if source.is_dir() else name.removesuffix(_ending(source))


def outputs(result: Alignment, source: Path) -> dict[str, Output]:
    """By the file's name. Those that are no tables have a table beside them, which gives the intervals."""
    streams, stem, writer = result._devices[1].streams, stem_of(source), writer_for(source)
    stems = {name: ".".join(filter(None, [stem, re.sub(r"[^\w+-]+", "_", name).strip("_")])) for name in streams}
    if (first := next(iter(streams.values()))).stream.frames is not None:
        found: dict[str, Output] = {stem + MAP_ENDING: partial(_write_rows, result, "", source)}
        if CONTAINER_TIME in first.stream.columns and source.suffix.lower() in RETIMED_FILMS:
            found[source.name] = partial(_write_film, result, source)
        return found
    if isinstance(writer, XdfWriter):
        found = {source.name: partial(write_restamped, source, result.estimates)}
    elif isinstance(writer, DeviceWriter):
        found = {stems[name] + _ending(source): partial(_write_even, result, name, writer) for name in streams}
    else:
        is_table = isinstance(writer_back(source, source), TableWriter)
        ending = _ending(source) if is_table and [*streams] == [""] else table_ending(source) or ".parquet"
        return {stems[name] + ending: partial(_write_rows, result, name, source) for name in streams}
    return found | {stem + MAP_ENDING: partial(_write_map, result)}


def _ending(source: Path) -> str:
    return "".join(source.suffixes[-2 if source.suffix.lower() == ".gz" else -1 :])


def _write_rows(result: Alignment, name: str, source: Path, path: Path) -> list[str]:
    """The stream's rows as they were, with their times on the reference's clock."""
    stream = result._devices[1].streams[name].stream
    if clashes := [column for column in result.to_frame(0, 0, name) if column in stream.columns]:
        raise StrodeError(f"it has a column {clashes[0]!r}, which is also an output column; rename it")
    if table_ending(path):
        check_table_name(path, stream.rows, len(stream.columns) + 4)
    blocks = (
        TableBlock(np.arange(*span), stream.cells(*span), result.to_frame(*span, name))
        for span in spans(0, stream.rows, BLOCK_CELLS // (2 * len(stream.columns) + 20))
    )
    if not name:
        return write_back(source, stream, blocks, path)
    write_blocks((block.whole() for block in blocks), path, source)
    return []


def _write_map(result: Alignment, path: Path) -> None:
    """A row for each second of the input's own clock, and for its end."""
    start, stop = result._devices[1].extent
    times = np.append(np.arange(start, stop), stop)
    write_table(pd.concat([pd.DataFrame({"time": times}), result.to_reference(times)], axis=1), path)


def _write_film(result: Alignment, source: Path, path: Path) -> list[str]:
    from strode.io.video.retiming import write_retimed

    origin = result._devices[0].extent[0]
    write_retimed(source, lambda times: result.estimates(times) - origin, path)
    early = origin - result.estimates(np.array(result._devices[1].extent))[0]
    return [f"players skip its first {early:,.3f} s, from before the reference's start"] * bool(early > 0)


def _write_even(result: Alignment, name: str, writer: DeviceWriter, path: Path) -> list[str]:
    """Such a format holds only a rate, so the samples move to where the reference's clock puts them."""
    reference, own = result._devices[0], result._devices[1].streams[name]
    rate, origin = own.stream.rate or 1 / own.step, reference.extent[0]

    def seconds(places: Floats) -> Floats:
        return result.estimates(own.times_at(places)) - origin

    gaps: list[tuple[float, float, str]] = []
    channels = Channels(_nearest_samples(own, lambda times: (result.estimates(times) - origin) * rate, gaps))
    marks = [(start / rate, stop / rate, text) for start, stop, text in gaps]
    for timed in own.stream.annotations.values():
        marks += zip(*(seconds(timed[end].to_numpy(float)) for end in ("start", "stop")), timed.text, strict=True)
    rows = [(max(start, 0), stop - max(start, 0), text) for start, stop, text in sorted(marks) if stop >= 0]
    markers = tuple(marker for marker in own.dataset.markers if marker in channels.names)
    header = own.stream.header._replace(start=reference.start_date)
    recording = EvenRecording(
        channels, rate, pd.DataFrame(rows, columns=["onset", "duration", "text"]), header, markers
    )
    notes = writer.limits(recording, path)
    writer.write(recording, path)
    early = -seconds(np.zeros(1))[0]
    notes += [f"its first {early:,.3f} s, from before the reference's start, are left out"] * bool(early * rate > 1)
    left_out = [words for words in header.details if words not in writer.details]
    return notes + [f"{path.name} is written without {listed(left_out)}"] * bool(left_out)


def _nearest_samples(
    own: ClockedStream, to_slots: Callable[[Floats], Floats], gaps: list[tuple[float, float, str]]
) -> Iterator[pd.DataFrame]:
    """Each slot from 0 takes the sample nearest it, so no value changes. `gaps` gains the runs that have none."""
    names = [name for name in own.stream.columns if name in own.stream.header.channels]
    is_marker = np.isin(names, own.dataset.markers)
    size, written = BLOCK_CELLS // (len(names) + 20), 0
    for span in spans(0, own.rows, size):
        # Where the reference lost a stretch, the samples from that stretch have no slots.
        slots = np.maximum.accumulate(np.rint(to_slots(own.times(*span))).astype(int))
        slots, firsts = np.unique(slots, return_index=True)
        values = own.stream.read(*span, names).to_numpy(float)
        # Of two samples in one slot, either may hold a trigger.
        values = np.where(is_marker, np.maximum.reduceat(values, firsts), values[firsts])
        before = np.append(written - 1, slots[:-1]).clip(min=written - 1)
        gaps += [(last + 1, slot - 1, "BAD_outage") for last, slot in np.c_[before, slots][slots - before > 2]]
        for block in spans(written, slots[-1] + 1, size):
            wanted = np.arange(*block)
            following = np.searchsorted(slots, wanted)
            yield pd.DataFrame(values[following] * (slots[following] - wanted <= 1)[:, None], columns=names)
        written = max(written, slots[-1] + 1)
