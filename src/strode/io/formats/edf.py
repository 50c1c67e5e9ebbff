"""EDF and BDF, with their annotations. The channels of each sampling rate are one stream."""

import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.data import Floats, Ints, Stream, Table
from strode.data.stream import Header, Roles
from strode.data.table import BLOCK_CELLS, spans, unique_names
from strode.errors import StrodeError
from strode.io.annotations import annotated
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.io.writer import DeviceWriter, EvenRecording
from strode.support.extras import require_device_library

KIND = "an EDF or BDF"
KEPT_FIELDS = ("transducer_type", "prefiltering", "physical_range", "digital_range")
STAMPS = "time"
LENGTH_NOTE = "the file's length is not what its header says, and its whole records were read"
FIELD_WIDTH, LABEL_WIDTH = 8, 16
FIXED_HEADER = SIGNAL_HEADER = 256
RECORD_COUNT, SIGNAL_COUNT = slice(236, 244), slice(252, 256)
BEFORE_SAMPLE_COUNT = 216
"""Of each signal's bytes in the header, those that come before its count of samples in a record."""
MOST_RECORDS = 100_000
MOST_RATE_ROUNDING = 2e-6


class EdfReader(Reader):
    endings = (".edf", ".bdf")

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("EDF and BDF files", "edfio")
        with parsing(path, KIND):
            records = _Records(path)
            rates = sorted({signal.sampling_frequency for signal in records.first.signals}, reverse=True)
        return {f"{rate:g}Hz" * (len(rates) > 1): partial(_stream, records, rate) for rate in rates}


class _Records:
    """edfio reads BDF only whole, and maps EDF into memory. So it is given a few records at a time, as a short file."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.is_bdf = path.suffix.lower() == ".bdf"
        with path.open("rb") as file:
            fixed = file.read(FIXED_HEADER)
            signals = int(fixed[SIGNAL_COUNT])
            fields = file.read(SIGNAL_HEADER * signals)
        self._header = fixed + fields
        samples = np.frombuffer(fields, f"S{FIELD_WIDTH}", signals, BEFORE_SAMPLE_COUNT * signals).astype(int)
        sizes = samples * (3 if self.is_bdf else 2)
        labels = np.frombuffer(fields, f"S{LABEL_WIDTH}", signals)
        self._annotation_bytes = [
            slice(end - size, end)
            for label, size, end in zip(labels, sizes, sizes.cumsum(), strict=True)
            if label.strip() == (b"BDF Annotations" if self.is_bdf else b"EDF Annotations")
        ]
        self.samples = int(samples.sum())
        self._size = int(sizes.sum())
        self.count, remainder = divmod(path.stat().st_size - len(self._header), self._size)
        self.is_as_stated = not remainder and self.count == int(fixed[RECORD_COUNT])
        self.first = self.read(0, min(1, self.count))

    def read(self, start: int, stop: int) -> Any:
        return self._as_file(self._bytes(start, stop))

    @cached_property
    def timeline(self) -> tuple[Floats, list[tuple[float, float, str]]]:
        """Each record's onset, and each annotation's onset, duration and text, in seconds from the first record."""
        onsets, annotations = [], []
        is_discontinuous = self.first.reserved.endswith("+D")
        for span in spans(0, self.count, 1 + BLOCK_CELLS // self.samples) if self._annotation_bytes else ():
            records = self._bytes(*span)
            # A record's annotations begin with its time. edfio counts from the first that it is given.
            timed = records[: None if is_discontinuous else 1, self._annotation_bytes[0]]
            stated = [float(record.tobytes().partition(b"\x14")[0]) for record in timed]
            onsets += stated
            notes = self._as_file(records).annotations if stated else ()
            annotations += [(note.onset + stated[0] - onsets[0], note.duration or 0, note.text) for note in notes]
        if onsets and is_discontinuous:
            return np.array(onsets, float) - onsets[0], annotations
        return np.arange(self.count, dtype=np.float64) * float(self.first.data_record_duration), annotations

    def _bytes(self, start: int, stop: int) -> NDArray[np.uint8]:
        offset = len(self._header) + start * self._size
        records = np.fromfile(self.path, np.uint8, (stop - start) * self._size, offset=offset)
        records = records.reshape(stop - start, self._size)
        for letters in (records[:, place] for place in self._annotation_bytes):
            try:
                letters.tobytes().decode()
            except UnicodeDecodeError:
                # The format asks for UTF-8, and edfio reads nothing else.
                letters[letters > 127] = ord("?")
        return records

    def _as_file(self, records: NDArray[np.uint8]) -> Any:
        import edfio

        content = bytearray(self._header)
        content[RECORD_COUNT] = str(len(records)).ljust(FIELD_WIDTH).encode()
        content += records.data
        return (edfio.read_bdf if self.is_bdf else edfio.read_edf)(content, header_encoding="latin-1")


def _stream(records: _Records, rate: float) -> Stream:
    places = [place for place, signal in enumerate(records.first.signals) if signal.sampling_frequency == rate]
    signals = [records.first.signals[place] for place in places]
    names = unique_names(signal.label for signal in signals)
    per_record = signals[0].samples_per_data_record
    rows = per_record * records.count
    # BioSemi's triggers are the low 16 bits of this channel, and have no physical scale.
    status = [name for name in names if name == "Status" and records.is_bdf]

    def samples(start: int, stop: int) -> pd.DataFrame:
        first, skipped = divmod(start, max(1, per_record))
        with parsing(records.path, KIND):
            block = records.read(first, -(-stop // max(1, per_record))).signals
            chosen = zip(names, (block[place] for place in places), strict=True)
            columns = {name: signal.digital if name in status else signal.data for name, signal in chosen}
        return pd.DataFrame(columns, copy=False)[skipped : skipped + stop - start]

    def times(rows: Ints) -> Floats:
        return np.asarray(onsets[rows // per_record] + rows % per_record / rate)

    with parsing(records.path, KIND):
        onsets, annotations = records.timeline
        channels = {
            name: {"unit": signal.physical_dimension, **{field: getattr(signal, field) for field in KEPT_FIELDS}}
            for name, signal in zip(names, signals, strict=True)
        }
    stream = Stream(
        Table.in_blocks(names, rows, samples, records.samples // max(1, per_record)),
        rate=rate,
        notes=() if records.is_as_stated else (LENGTH_NOTE,),
        roles=Roles(markers=status),
        header=Header(_start(records.first), channels),
    )
    if rows and np.ptp(onsets - np.arange(records.count) * records.first.data_record_duration) > 0.5 / rate:
        name = unique_names([*names, STAMPS])[-1]
        source = stream.source.beside(Table.in_blocks([name], rows, lambda *span: times(np.arange(*span))))
        stream = replace(stream, source=source, hints={"stamps": name, "time_unit": "s"}, monotonic=True)
    if not (annotations and rows):
        return stream
    ends = np.add.outer(np.arange(0, rows, per_record), [0, per_record - 1]).ravel()
    return annotated(stream, "annotations", pd.Series(times(ends), ends), *zip(*annotations, strict=True))


def _start(edf: Any) -> datetime | None:
    """An anonymised file has no date."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        return datetime.combine(edf.startdate, edf.starttime)
    return None


class EdfWriter(DeviceWriter):
    endings = EdfReader.endings

    def write(self, recording: EvenRecording, path: Path) -> list[str]:
        """A channel from such a file keeps its scale, and so its real samples keep every bit."""
        require_device_library("EDF and BDF files", "edfio")
        import edfio

        kinds: dict[str, Any] = {".edf": (edfio.Edf, edfio.EdfSignal, 16), ".bdf": (edfio.Bdf, edfio.BdfSignal, 24)}
        file_type, signal_type, bits = kinds[path.suffix.lower()]
        _, rate, annotations, header, _ = recording
        channels = recording.whole()
        per_record, duration = _record_size(len(channels), rate)
        padding, notes, timed = -len(channels) % per_record, [], annotations.to_numpy().tolist()
        if padding:
            timed.append([len(channels) / rate, padding / rate, "BAD_padding"])
            notes.append(f"the last record is padded with {padding:,} samples")
        timed = [edfio.EdfAnnotation(round(onset, 6), round(length, 6) or None, text) for onset, length, text in timed]
        start = header.start if header.start and 1985 <= header.start.year <= 2084 else None
        dated = {"recording": edfio.Recording(startdate=start.date()), "starttime": start.time()} if start else {}
        try:
            signals = []
            for name, cells in channels.items():
                values = np.pad(cells.to_numpy(float), (0, padding), "edge")
                values = values % 2**16 if name == "Status" and bits == 16 and np.abs(values).max() >= 2**16 else values
                fields = _signal_fields(str(name), values, header.channels.get(str(name), {}), bits, notes)
                values = np.nan_to_num(values).clip(*sorted(fields["physical_range"]))
                signals.append(signal_type(values, per_record / duration, **fields))
            file_type(signals, data_record_duration=duration, annotations=timed, **dated).write(path)
        except ValueError as error:
            raise StrodeError(f"this recording does not fit {path.suffix[1:].upper()}: {error}") from error
        return [*dict.fromkeys(notes), *["empty cells are written as 0"] * bool(channels.isna().any(axis=None))]


def _signal_fields(name: str, values: Floats, stated: Mapping[str, Any], bits: int, notes: list[str]) -> dict[str, Any]:
    kept = {key: stated[key] for key in KEPT_FIELDS if key in stated}
    fields: dict[str, Any] = {key: _ascii(value) if isinstance(value, str) else value for key, value in kept.items()}
    if "digital_range" not in fields or np.abs(fields["digital_range"]).max() > 2 ** (bits - 1):
        fields |= _scale(name, values, bits)
        is_exact = fields["physical_range"] == fields["digital_range"]
        notes += [f"values are rounded to {bits} bits of each channel's range"] * (not is_exact)
    elif name == "Status" and bits == 24:
        fields["physical_range"] = fields["digital_range"]
    # edfio rounds the range outwards, and by floating-point error would widen one that is round already.
    low, high = fields["physical_range"]
    fields["physical_range"] = low + 1e-12 * abs(low) * (low % 1 > 0), high - 1e-12 * abs(high) * (high % 1 > 0)
    label, unit = _ascii(name)[-LABEL_WIDTH:], _ascii(stated.get("unit", ""))[:FIELD_WIDTH]
    return fields | {"label": label, "physical_dimension": unit}


def _scale(name: str, values: Floats, bits: int) -> dict[str, tuple[float, float]]:
    """Whole numbers that fit are stored as they are. Other ranges are rounded outwards to fit the header."""
    digital, known = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1), values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    if not (known % 1).any() and digital[0] <= low and high <= digital[1]:
        return {"physical_range": digital, "digital_range": digital}
    if (size := max(abs(low), abs(high))) < 1e-6:
        raise ValueError(f"the values of {name!r} are too small for its header")
    unit = 10.0 ** max(-4, math.floor(math.log10(size)) - 3)
    ends = round(math.floor(low / unit) * unit, 4), round((math.floor(high / unit) + 1) * unit, 4)
    return {"physical_range": ends, "digital_range": digital}


def _record_size(rows: int, rate: float) -> tuple[int, float]:
    """The samples in a record, and its seconds, which must fit 8 characters. One that divides the rows comes first."""
    sizes = np.arange(max(1, round(rate)), 0, -1)
    dividing = sizes[(rows % sizes == 0) & (rows <= MOST_RECORDS * sizes)]
    for size in [*dividing.tolist(), int(sizes[0])]:
        duration = round(size / rate, FIELD_WIDTH - 1 - len(str(int(size / rate))))
        if abs(duration * rate / size - 1) < MOST_RATE_ROUNDING:
            break
    return size, duration


def _ascii(text: str) -> str:
    return re.sub("[^ -~]", "?", text.replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u"))
