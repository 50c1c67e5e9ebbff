"""EDF and BDF, with their annotations. The channels of each sampling rate are one stream."""

import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Floats, Stream
from strode.data.stream import Header, Roles
from strode.errors import StrodeError
from strode.io.annotations import annotated
from strode.io.columns import unique_names
from strode.io.limits import check_size
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.io.recorded import EvenRecording
from strode.support.extras import require_device_library

KIND = "an EDF or BDF"
KEPT_FIELDS = ("transducer_type", "prefiltering", "physical_range", "digital_range")
STAMPS = "time"
FIELD_WIDTH, LABEL_WIDTH = 8, 16
MOST_RECORDS = 100_000
MOST_RATE_ROUNDING = 2e-6


class EdfReader(Reader):
    endings = (".edf", ".bdf")

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("EDF and BDF files", "edfio")
        import edfio

        with parsing(path, KIND), warnings.catch_warnings(record=True, action="always") as caught:
            if path.suffix.lower() == ".bdf":
                check_size(unpacked=path.stat().st_size)
            edf = (edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf)(path, header_encoding="latin-1")
            rates = sorted({signal.sampling_frequency for signal in edf.signals}, reverse=True)
        notes = ("the file's length is not what its header says, and its whole records were read",) * bool(caught)
        return {f"{rate:g}Hz" * (len(rates) > 1): partial(_stream, path, edf, rate, notes) for rate in rates}


def _stream(path: Path, edf: Any, rate: float, notes: tuple[str, ...]) -> Stream:
    signals = [signal for signal in edf.signals if signal.sampling_frequency == rate]
    per_record, names = signals[0].samples_per_data_record, unique_names([signal.label for signal in signals])
    check_size(rows=(rows := per_record * edf.num_data_records), unpacked=8 * rows * len(signals))
    # BioSemi's triggers are the low 16 bits of this channel, and have no physical scale.
    status = [name for name in names if name == "Status" and path.suffix.lower() == ".bdf"]
    with parsing(path, KIND):
        columns = {name: own.digital if name in status else own.data for name, own in zip(names, signals, strict=True)}
        annotations, onsets = _annotations(edf), _record_onsets(edf)
    channels = {
        name: {"unit": own.physical_dimension, **{field: getattr(own, field) for field in KEPT_FIELDS}}
        for name, own in zip(names, signals, strict=True)
    }
    header, times = Header(_start(edf), channels), np.add.outer(onsets, np.arange(per_record) / rate).ravel()
    stream = Stream(pd.DataFrame(columns), rate=rate, notes=notes, roles=Roles(markers=status), header=header)
    if rows and np.ptp(onsets - np.arange(len(onsets)) * edf.data_record_duration) > 0.5 / rate:
        name = unique_names([*names, STAMPS])[-1]
        stream = replace(
            stream, table=stream.table.assign(**{name: times}), hints={"stamps": name, "time_unit": "s"}, monotonic=True
        )
    if not (annotations and rows):
        return stream
    onset, duration, text = zip(*annotations, strict=True)
    return annotated(stream, "annotations", times, onset, [own or 0 for own in duration], text)


def _annotations(edf: Any) -> Any:
    """The format asks for UTF-8, and edfio reads nothing else. Other letters become question marks."""
    with suppress(UnicodeDecodeError):
        return edf.annotations
    for signal in edf._annotation_signals:
        letters = signal.digital.view(np.uint8)
        letters[letters > 127] = ord("?")
    return edf.annotations


def _record_onsets(edf: Any) -> Floats:
    """In a discontinuous file, each record's annotations begin with its time. edfio has no public way to those."""
    if not edf.reserved.endswith("+D") or not edf.num_data_records:
        return np.asarray(np.arange(edf.num_data_records) * edf.data_record_duration, float)
    records = edf._timekeeping_signal.digital.reshape(edf.num_data_records, -1)
    onsets = np.array([float(record.tobytes().partition(b"\x14")[0]) for record in records])
    return np.asarray(onsets - onsets[0])


def _start(edf: Any) -> datetime | None:
    """An anonymised file has no date."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        return datetime.combine(edf.startdate, edf.starttime)
    return None


def write_edf(recording: EvenRecording, path: Path) -> list[str]:
    """A channel from such a file keeps its scale, and so its real samples keep every bit."""
    require_device_library("EDF and BDF files", "edfio")
    import edfio

    kinds: dict[str, Any] = {".edf": (edfio.Edf, edfio.EdfSignal, 16), ".bdf": (edfio.Bdf, edfio.BdfSignal, 24)}
    (file_type, signal_type, bits), (channels, rate, annotations, header, _) = kinds[path.suffix.lower()], recording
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


def _signal_fields(name: str, values: Floats, own: Mapping[str, Any], bits: int, notes: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        key: _ascii(own[key]) if isinstance(own[key], str) else own[key] for key in KEPT_FIELDS if key in own
    }
    if "digital_range" not in fields or np.abs(fields["digital_range"]).max() > 2 ** (bits - 1):
        fields |= _scale(name, values, bits)
        is_exact = fields["physical_range"] == fields["digital_range"]
        notes += [f"values are rounded to {bits} bits of each channel's range"] * (not is_exact)
    elif name == "Status" and bits == 24:
        fields["physical_range"] = fields["digital_range"]
    # edfio rounds the range outwards, and by floating-point error would widen one that is round already.
    low, high = fields["physical_range"]
    fields["physical_range"] = low + 1e-12 * abs(low) * (low % 1 > 0), high - 1e-12 * abs(high) * (high % 1 > 0)
    label, unit = _ascii(name)[-LABEL_WIDTH:], _ascii(own.get("unit", ""))[:FIELD_WIDTH]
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
