"""EDF and BDF, with their annotations. The channels of each sampling rate are one stream."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from strode.data import Floats, Stream, Table
from strode.data.events import NEAR_LOSS
from strode.data.stream import Header, Roles
from strode.data.table import listed, unique_names
from strode.io.annotations import annotated
from strode.io.channels import BIOSEMI_STATUS
from strode.io.edf.conversion import DESCRIPTION, SUBJECT, TRIGGER_CODES, converted
from strode.io.edf.records import Annotation, Records, write_records
from strode.io.edf.rewriting import PADDING, copy_records, rewrite_records
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.io.row_queue import RowQueue
from strode.io.writer import DeviceWriter, EvenRecording, Repaired, Rewriter
from strode.support.extras import require_device_library

KIND = "an EDF or BDF"
STAMPS = "time"
LENGTH_NOTE = "the file's length is not what its header says, and its whole records were read"
LABEL_TYPE = re.compile(r"(EEG|ECG|EOG|EMG|Temp|Resp)\b", re.IGNORECASE)
"""EDF+ begins a label with the signal's type."""
UNFILLED = re.compile(r"(Startdate \S+)?[X \x00]*")


class EdfReader(Reader):
    endings = (".edf", ".bdf")

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("EDF and BDF files", "edfio")
        with parsing(path, KIND):
            records = Records(path)
            return {name: partial(_stream, records, places) for name, places in _places_by_stream(records).items()}


def _places_by_stream(records: Records) -> dict[str, list[int]]:
    """The fastest comes first."""
    samples = records.header.samples
    sizes = sorted({samples[place] for place in records.places} - {0}, reverse=True)
    names = [f"{size / records.header.duration:g}Hz" * (len(sizes) > 1) for size in sizes]
    return {name: [n for n in records.places if samples[n] == size] for name, size in zip(names, sizes, strict=True)}


def _stream(records: Records, places: list[int]) -> Stream:
    header = records.header
    names = dict(zip(unique_names(header.signals[place]["label"] for place in places), places, strict=True))
    per_record = header.samples[places[0]]
    rows = per_record * records.count

    def samples(start: int, stop: int) -> pd.DataFrame:
        first, skipped = divmod(start, per_record)
        with parsing(records.path, KIND):
            signals = records.signals(first, -(-stop // per_record))
            columns = {
                name: signals[n].digital if header.is_status(n) else signals[n].data for name, n in names.items()
            }
        return pd.DataFrame(columns, copy=False)[skipped : skipped + stop - start]

    with parsing(records.path, KIND):
        onsets, annotations = records.timeline
        rate = records.signals(0, min(1, records.count))[places[0]].sampling_frequency
        start = records.start()
    channels = {name: _described(records, place) for name, place in names.items()}
    details = {SUBJECT: header.fields["patient"], DESCRIPTION: header.fields["recording"]}
    stream = Stream(
        Table.in_blocks([*names], rows, samples, sum(header.samples) // per_record),
        rate=rate,
        notes=() if records.is_as_stated else (LENGTH_NOTE,),
        roles=Roles(markers=[name for name, place in names.items() if header.is_status(place)]),
        header=Header(
            start, channels, details={key: text for key, text in details.items() if not UNFILLED.fullmatch(text)}
        ),
    )
    if rows and np.ptp(onsets - np.arange(records.count) * header.duration) > 0.5 / rate:
        name = unique_names([*names, STAMPS])[-1]
        stamps = Table.in_blocks([name], rows, lambda *span: records.times(np.arange(*span), per_record) - onsets[0])
        source = stream.source.beside(stamps)
        stream = replace(stream, source=source, hints={"stamps": name, "time_unit": "s"}, monotonic=True)
    if not (annotations and rows):
        return stream
    edges = records.edges(per_record)
    # The format asks for UTF-8, and older recorders wrote their own code page.
    texts = [note.text.decode(errors="replace").replace("\N{REPLACEMENT CHARACTER}", "?") for note in annotations]
    timed = [(note.onset, note.duration or 0, text) for note, text in zip(annotations, texts, strict=True)]
    clock = pd.Series(records.times(edges, per_record), edges)
    return annotated(stream, "annotations", clock, *zip(*sorted(timed), strict=True))


def _described(records: Records, place: int) -> dict[str, object]:
    signal = records.header.signals[place]
    if records.header.is_status(place):
        return {"unit": "", "type": BIOSEMI_STATUS, "edf": signal}
    named = LABEL_TYPE.match(signal["label"]) or LABEL_TYPE.fullmatch(signal["transducer"])
    return {"unit": signal["unit"].strip(), "type": named[1] if named else "", "edf": signal}


class EdfWriter(DeviceWriter, Rewriter):
    endings = EdfReader.endings
    details = (SUBJECT, DESCRIPTION)

    def limits(self, recording: EvenRecording, path: Path) -> list[str]:
        header, *_, notes = converted(recording, path.suffix.lower() == ".bdf")
        padding = -recording.channels.rows % header.samples[0]
        return notes + [f"the last record is padded with {padding:,} samples, which are marked"] * bool(padding)

    def write(self, recording: EvenRecording, path: Path) -> None:
        """A channel from such a file keeps its scale, and so its real samples keep every bit."""
        header, factors, wrapped, _ = converted(recording, path.suffix.lower() == ".bdf")
        rows, size = recording.channels.rows, header.samples[0]
        timed = [*recording.annotations.itertuples(index=False, name=None)]
        timed += [(rows / recording.rate, -rows % size / recording.rate, PADDING.decode())] * bool(rows % size)
        # The header's time has whole seconds.
        first = recording.header.start.microsecond / 1e6 if recording.header.start else 0
        annotations = [
            Annotation(round(first + onset, 6), round(length, 6) or None, re.sub("[\0\x14\x15]", " ", text).encode())
            for onset, length, text in timed
        ]
        queue = RowQueue(recording.channels.blocks())

        def samples(start: int, stop: int) -> dict[int, Floats]:
            values = queue.read(start * size, stop * size) * factors
            values[:, wrapped] %= TRIGGER_CODES
            return {place: column.clip(*header.physical_range(place)) for place, column in enumerate(values.T)}

        write_records(path, header, first + np.arange(-(-rows // size)) * header.duration, annotations, samples)

    def rewrite(self, source: Path, repaired: Mapping[str, Repaired], path: Path) -> list[str]:
        records = Records(source)
        streams = _places_by_stream(records)
        if not repaired:
            copy_records(records, path)
            return []
        # One that only has marks to add moves no samples, so one that lost some leads.
        lead = max(
            (name for name in streams if name in repaired),
            key=lambda name: repaired[name].rows != repaired[name].stream.rows,
        )
        marked = {
            name: stream.marks.start[stream.marks.text != NEAR_LOSS].to_numpy(float) / (stream.rate or 1)
            for name, stream in repaired.items()
        }
        apart = [
            name
            for name, times in marked.items()
            if len(times) != len(marked[lead]) or (abs(times - marked[lead]) > records.header.duration).any()
        ]
        notes = [f"{listed(apart)} showed other losses than {lead!r}, whose losses alone are inserted"] * bool(apart)
        return rewrite_records(records, streams[lead], repaired[lead], path) + notes
