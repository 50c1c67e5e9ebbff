"""A whole file with its lost samples inserted. A record holds every rate, so all follow one stream's repair."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.edf.header import FILE_FIELDS, EdfHeader
from strode.io.edf.records import Annotation, Records, record_spans, write_records
from strode.io.row_queue import RowQueue
from strode.io.writer import Repaired

MOST_SHORT_RECORDS = 100_000
"""Records are made shorter to spare the last one its padding, but not to more than so many."""
PADDING = b"BAD_padding"
LEAST_PAUSE = 1.5
"""In samples. Less than this between records is left over from rounding a gap to whole samples."""
SAME_SAMPLE = 1e-6
PATIENT_SUBFIELDS = 4


def copy_records(records: Records, path: Path) -> None:
    """Byte for byte, but a file that was cut short gets a header that tells the truth."""
    with records.path.open("rb") as source, path.open("wb") as file:
        file.write(source.read(records.header.size) if records.is_as_stated else records.header.to_bytes(records.count))
        for span in record_spans(records.header, records.count):
            file.write(records.read(*span).data)


def rewrite_records(records: Records, places: Sequence[int], repaired: Repaired, path: Path) -> list[str]:
    """`places` are those of the repaired stream's signals."""
    per_record = records.header.samples[places[0]]
    rate = per_record / records.header.duration
    clock = _OutputClock(records, repaired, per_record)
    header = records.header if clock.has_pauses else _shortened(records.header, places[0], repaired.rows)
    onsets = clock.times(np.arange(0, repaired.rows, header.samples[places[0]]))
    annotations = clock.moved(records.timeline[1])
    for start, stop, text in repaired.marks[["start", "stop", "text"]].itertuples(index=False):
        annotations.append(Annotation(float(clock.times(start)), (stop - start) / rate or None, text.encode()))
    if padding := -repaired.rows % header.samples[places[0]]:
        annotations.append(Annotation(float(clock.times(repaired.rows)), padding / rate, PADDING))
    if annotations or records.is_discontinuous:
        header = _as_plus(header, clock.has_pauses)

    queues = [(places, RowQueue(_repaired_blocks(header, places, repaired)))]
    for place in records.places:
        if place not in places and header.samples[place]:
            queues.append(([place], RowQueue(_blocks_in_step(records, place, repaired, per_record))))

    def samples(start: int, stop: int) -> dict[int, Floats]:
        found: dict[int, Floats] = {}
        for held, queue in queues:
            size = header.samples[held[0]]
            found.update(zip(held, queue.read(start * size, stop * size).T, strict=True))
        return found

    write_records(path, header, onsets, annotations, samples)
    notes = [f"the last record is padded with {padding:,} samples, which are marked"] * bool(padding)
    notes += [f"records now last {header.duration:g} s, so that the last is full"] * (header.duration != clock.duration)
    return notes + [f"the other rates are kept in step with {rate:g} Hz, by interpolation"] * (len(queues) > 1)


class _OutputClock:
    """The times of the output's samples. Gaps between the input's records that were not filled stay as pauses."""

    def __init__(self, records: Records, repaired: Repaired, per_record: int) -> None:
        self._records = records
        self._repaired = repaired
        self._per_record = per_record
        self.duration = records.header.duration
        self._period = self.duration / per_record
        onsets = records.timeline[0]
        firsts = np.arange(1, records.count, dtype=float) * per_record
        landed = repaired.places(firsts)
        gaps = np.diff(onsets) - self.duration
        unfilled = gaps - (landed - repaired.places(firsts - 1) - 1).clip(min=0) * self._period
        is_pause = unfilled > LEAST_PAUSE * self._period
        self.has_pauses = bool(is_pause.any())
        self._resumes = landed[is_pause].round()
        self._offsets = onsets[0] + np.append(0, unfilled[is_pause].cumsum())
        if (self._resumes % per_record).any():
            raise StrodeError("the repair would move a pause inside a record, where EDF cannot hold it; write a table")

    def times(self, rows: Floats | np.ndarray | float) -> Floats:
        return np.asarray(rows * self._period + self._offsets[np.searchsorted(self._resumes, rows, "right")])

    def moved(self, annotations: Sequence[Annotation]) -> list[Annotation]:
        """Each end moves as the samples around it do."""
        edges = self._records.edges(self._per_record)
        clock = np.maximum.accumulate(self._records.times(edges, self._per_record))
        ends = np.array([(onset, onset + (duration or 0)) for onset, duration, _ in annotations]).ravel()
        inside = ends.clip(clock[0], clock[-1])
        rows = np.interp(inside, clock, edges)
        # A rounding error beside a gap would grow with the gap.
        places = self._repaired.places(np.where(np.abs(rows - rows.round()) < SAME_SAMPLE, rows.round(), rows))
        # Time runs on evenly through a pause, which has no rows.
        before = np.floor(places)
        times = self.times(before) + (places - before) * (self.times(before + 1) - self.times(before))
        shifts = (times - inside).round(8).reshape(-1, 2).tolist()
        return [
            Annotation(onset + first, duration and max(0, duration + last - first), text)
            for (onset, duration, text), (first, last) in zip(annotations, shifts, strict=True)
        ]


def _shortened(header: EdfHeader, place: int, rows: int) -> EdfHeader:
    """With records that the rows fill, if every rate and the header allow such."""
    ordinary = [n for n in range(len(header.signals)) if n not in header.annotation_places]
    parts = header.samples[place] // math.gcd(header.samples[place], rows)
    duration = format(Decimal(header.fields["duration"]) / parts, "f")
    is_many = rows * parts > MOST_SHORT_RECORDS * header.samples[place]
    if is_many or len(duration) > FILE_FIELDS["duration"] or any(header.samples[n] % parts for n in ordinary):
        return header
    signals = [
        signal | {"samples": str(header.samples[n] // parts)} if n in ordinary else signal
        for n, signal in enumerate(header.signals)
    ]
    return EdfHeader(header.fields | {"duration": duration}, signals)


def _as_plus(header: EdfHeader, has_pauses: bool) -> EdfHeader:
    """A plain file whose subject is free text stays plain, since EDF+ would forbid that text."""
    fields = header.fields
    conforms = fields["recording"].startswith("Startdate ") and len(fields["patient"].split()) >= PATIENT_SUBFIELDS
    if "+" not in fields["reserved"] and (fields["reserved"] or not conforms):
        return header
    reserved = f"{header.format}+{'D' if has_pauses else 'C'}{fields['reserved'][5:]}"
    return replace(header, fields=fields | {"reserved": reserved})


def _repaired_blocks(header: EdfHeader, places: Sequence[int], repaired: Repaired) -> Iterator[Floats]:
    """Only inserted samples are clipped, since a real one may lie outside the stated range."""
    lows, highs = np.transpose([header.physical_range(place) for place in places])
    for block in repaired.blocks():
        values = block.cells.iloc[:, : len(places)].to_numpy(float, copy=True, na_value=np.nan)
        values[block.source < 0] = np.nan_to_num(values[block.source < 0]).clip(lows, highs)
        yield values


def _blocks_in_step(records: Records, place: int, repaired: Repaired, per_record: int) -> Iterator[Floats]:
    """A signal at another rate, with as much time inserted or left out as the repaired stream had at each point."""
    header = records.header
    size = header.samples[place]
    last_slot, last_value = -1, 0.0
    outages = repaired.marks[repaired.marks.text == "BAD_outage"]
    outage_edges = outages[["start", "stop"]].to_numpy(float).ravel() * size / per_record
    for start, stop in record_spans(header, records.count):
        signal = records.signals(start, stop)[place]
        values = signal.digital if header.is_status(place) else signal.data
        rows = np.arange(start * size, stop * size)
        beside = (rows * per_record // size).astype(float)
        slots = rows + ((repaired.places(beside) - beside) * size / per_record).round().astype(np.int64)
        is_kept = slots > np.maximum.accumulate(np.append(last_slot, slots))[:-1]
        slots = np.append(last_slot, slots[is_kept])
        values = np.append(last_value if start else values[0], values[is_kept])
        for first in range(last_slot + 1, slots[-1] + 1, len(rows)):
            wanted = np.arange(first, min(first + len(rows), slots[-1] + 1))
            before = np.searchsorted(slots, wanted, "right") - 1
            filled = values[before] if header.is_status(place) else np.interp(wanted, slots, values)
            is_empty = (slots[before] != wanted) & (np.searchsorted(outage_edges, wanted, "right") % 2 == 1)
            yield np.where(is_empty, np.clip(0, *header.physical_range(place)), filled)[:, None]
        last_slot, last_value = slots[-1], values[-1]
