"""A file's data records, read and written a few at a time."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from strode.data import Floats, Ints
from strode.data.stream import UNKNOWN_DATE
from strode.data.table import spans
from strode.io.edf.header import EdfHeader

BLOCK_BYTES = 1 << 20
MOST_ANNOTATION_BYTES = 1024
"""Every record is as large as the fullest. Past this size, annotations are spread over all the records."""
# edfio's own pattern passes over a text with a line break.
TIMED_LIST = re.compile(rb"([+-][0-9]+\.?[0-9]*)(?:\x15([0-9]*\.?[0-9]+)\.?)?\x14([^\x00]*)\x14(?:\x00|\Z)")


class Annotation(NamedTuple):
    """In seconds from the header's start time."""

    onset: float
    duration: float | None
    text: bytes

    def to_bytes(self) -> bytes:
        onset, duration = (f"{seconds or 0:+.9f}".rstrip("0").rstrip(".") for seconds in self[:2])
        timing = onset if self.duration is None else f"{onset}\x15{duration[1:]}"
        return timing.encode() + b"\x14" + self.text + b"\x14\x00"


class Records:
    """edfio reads BDF only whole, and maps EDF into memory. So it is given a few records at a time, as a short file."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with path.open("rb") as file:
            self.header = header = EdfHeader.read(file)
        if (stored := path.stat().st_size - header.size) < 0:
            raise EOFError("it ends inside its header")
        self.count, remainder = divmod(stored, header.record_bytes)
        self.is_as_stated = not remainder and self.count == int(header.fields["records"])
        self.is_discontinuous = header.fields["reserved"][3:].startswith("+D")
        self.places = [place for place in range(len(header.signals)) if place not in header.annotation_places]
        """Of the signals that hold samples."""

    def signals(self, start: int, stop: int) -> dict[int, Any]:
        """edfio's signals of those records, by place."""
        edf = self._parsed(self.header.to_bytes(stop - start) + self.read(start, stop).tobytes())
        return dict(zip(self.places, edf.signals, strict=True))

    def read(self, start: int, stop: int) -> NDArray[np.uint8]:
        size = self.header.record_bytes
        records = np.fromfile(self.path, np.uint8, (stop - start) * size, offset=self.header.size + start * size)
        return records.reshape(stop - start, size)

    @cached_property
    def timeline(self) -> tuple[Floats, list[Annotation]]:
        """Each record's onset in seconds from the header's start time, and the annotations."""
        onsets, annotations = [], []
        parts = [self.header.bytes_of(place) for place in self.header.annotation_places]
        for span in record_spans(self.header, self.count) if parts else ():
            for record in self.read(*span):
                lists = TIMED_LIST.findall(b"\x00".join(record[part].tobytes() for part in parts))
                # A record's first annotation has no text, and gives its time.
                onsets += [float(onset) for onset, _, _ in lists[:1]]
                annotations += [
                    Annotation(float(onset), float(duration) if duration else None, text)
                    for onset, duration, texts in lists
                    for text in texts.split(b"\x14")
                    if text
                ]
        if not (self.is_discontinuous and parts):
            return next(iter(onsets), 0) + np.arange(self.count) * self.header.duration, annotations
        if len(onsets) < self.count:
            raise ValueError("it is discontinuous, and some records have no time")
        return np.array(onsets, float), annotations

    def times(self, rows: Ints, per_record: int) -> Floats:
        """Of a signal's samples, on the clock of the annotations."""
        return np.asarray(self.timeline[0][rows // per_record] + rows % per_record * self.header.duration / per_record)

    def edges(self, per_record: int) -> Ints:
        """A signal's first and last sample in each record."""
        return np.unique(np.add.outer(np.arange(self.count) * per_record, [0, per_record - 1]))

    def start(self) -> datetime | None:
        """Of the first sample. An anonymised file keeps its time of day, on `UNKNOWN_DATE`."""
        edf = self._parsed(replace(self.header, signals=[self.header.signals[self.places[0]]]).to_bytes(0))
        day = UNKNOWN_DATE
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            day = edf.startdate
        with suppress(ValueError):
            return datetime.combine(day, edf.starttime) + timedelta(seconds=self.timeline[0][:1].sum())
        return None

    def _parsed(self, content: bytes) -> Any:
        import edfio

        return (edfio.read_bdf if self.header.format == "BDF" else edfio.read_edf)(content, header_encoding="latin-1")


def record_spans(header: EdfHeader, count: int) -> list[tuple[int, int]]:
    return [*spans(0, count, 1 + BLOCK_BYTES // header.record_bytes)]


def write_records(
    path: Path,
    header: EdfHeader,
    onsets: Floats,
    annotations: Sequence[Annotation],
    samples: Callable[[int, int], Mapping[int, Floats]],
) -> None:
    """There is a record for each of the `onsets`. `samples(start, stop)` gives those records' values, by place."""
    lists = []
    if annotations or header.annotation_places or "+" in header.fields["reserved"]:
        lists = _annotation_lists(onsets, annotations)
        header = header.with_annotation_bytes(max(map(len, lists)))
    with path.open("wb") as file:
        file.write(header.to_bytes(len(onsets)))
        for start, stop in record_spans(header, len(onsets)):
            records = np.zeros((stop - start, header.record_bytes), np.uint8)
            for place, values in samples(start, stop).items():
                records[:, header.bytes_of(place)] = header.encoded(place, values).reshape(stop - start, -1)
            if lists:
                part = records[:, header.bytes_of(header.annotation_places[0])]
                part[:] = np.array(lists[start:stop], f"S{part.shape[1]}").view(np.uint8).reshape(part.shape)
            file.write(records.data)


def _annotation_lists(onsets: Floats, annotations: Sequence[Annotation]) -> list[bytes]:
    """Each record's time, and then the annotations that begin in it."""
    ordered = sorted(annotations, key=lambda annotation: annotation.onset)
    encoded = [annotation.to_bytes() for annotation in ordered]
    homes = (np.searchsorted(onsets, [annotation.onset for annotation in ordered], "right") - 1).clip(min=0)
    if np.bincount(homes, [*map(len, encoded)], 1).max() > MOST_ANNOTATION_BYTES:
        homes = np.arange(len(ordered)) * len(onsets) // len(ordered)
    held = defaultdict(list)
    for home, content in zip(homes.tolist(), encoded, strict=True):
        held[home].append(content)
    return [b"".join([Annotation(onset, None, b"").to_bytes(), *held.get(n, ())]) for n, onset in enumerate(onsets)]
