"""The header for channels from any format."""

import math
import re
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import NamedTuple

import numpy as np

from strode.data.stream import UNKNOWN_DATE
from strode.data.table import listed
from strode.errors import StrodeError
from strode.io.channels import BIOSEMI_STATUS, volts_in
from strode.io.edf.header import BDF_VERSION, FILE_FIELDS, RANGE_FIELDS, SIGNAL_FIELDS, EdfHeader, Signal
from strode.io.edf.records import MOST_ANNOTATION_BYTES
from strode.io.edf.rewriting import MOST_SHORT_RECORDS
from strode.io.writer import EvenRecording

NUMBER_WIDTH = 8
PLAIN_NUMBERS = (1e-4, 9_999_999)
MOST_RECORD_BYTES = 61_440
"""The specification's advice, which some readers enforce."""
MOST_RATE_ROUNDING, MOST_SLIP = 2e-6, 0.1
"""A record's duration is rounded. This is by how much of the rate, and by how many samples over the file."""
REFUSED_RATE_ROUNDING = 1e-3
TRIGGER_CODES = 2**16
VOLT_UNITS = {"uV": 1e-6, "mV": 1e-3, "V": 1.0}
"""The spellings that readers know."""
SMALLER_UNITS = {"T": ("fT", 1e15), "T/m": ("fT/cm", 1e13)}
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
SUBJECT, DESCRIPTION = "the subject", "the recording's description"
"""Keys of `Header.details`."""


class Conversion(NamedTuple):
    header: EdfHeader
    factors: list[float]
    """From each channel's unit to the header's."""
    wrapped: list[int]
    """The places of channels that keep only their trigger codes."""
    notes: list[str]


def converted(recording: EvenRecording, is_bdf: bool) -> Conversion:
    channels, notes = recording.channels, list[str]()
    header = EdfHeader({"version": BDF_VERSION if is_bdf else "0"}, [])
    size, duration = _record_size(channels.rows, recording.rate, len(channels.names) * header.sample_bytes)
    header.fields.update(_identification(recording, notes), reserved=f"{header.format}+C", duration=duration)
    conversion = Conversion(header, [], [], notes)
    rounded = []
    for place, (name, label) in enumerate(zip(channels.names, _labels(channels.names), strict=True)):
        described, extent = recording.header.channels.get(name, {}), channels.extents[name]
        stated = described.get("edf", {})
        keeps_scale = bool(stated) and all(abs(float(stated[key])) <= -header.full_range[0] for key in RANGE_FIELDS[2:])
        unit, factor = _unit(described.get("unit") or "", extent.peak)
        low, high = extent.low * factor, extent.high * factor
        if described.get("type") == BIOSEMI_STATUS and not is_bdf:
            conversion.wrapped.append(place)
            notes.append(f"{name!r} keeps its trigger codes, and not the amplifier's flags above them")
            signal = _whole_ranges(0, TRIGGER_CODES - 1, header)
        elif keeps_scale and described.get("type") != BIOSEMI_STATUS:
            signal, factor = stated, 1.0
        elif not (signal := _whole_ranges(low, high, header) if extent.is_whole and factor == 1 else {}):
            if name in recording.markers and extent.is_whole:
                raise StrodeError(f"the codes of {name!r} do not fit {header.format}; write .fif or a table")
            if extent.has_empty_cells:
                low, high = min(low, 0), max(high, 0)
            ends = _number(low, ROUND_FLOOR), _number(high if high > low else low + (abs(low) or 1), ROUND_CEILING)
            signal = dict(zip(RANGE_FIELDS, (*ends, *map(str, header.full_range)), strict=True))
            step = (float(ends[1]) - float(ends[0])) / np.ptp(header.full_range) / factor
            channels.check_step(name, step, header.format, "write .fif" if is_bdf else "write .bdf or .fif")
            rounded.append(name)
        texts = {"unit": unit, "transducer": stated.get("transducer", described.get("type") or "")}
        texts = {key: _ascii(text)[: SIGNAL_FIELDS[key]] for key, text in texts.items()}
        header.signals.append(stated | texts | signal | {"label": label, "samples": str(size)})
        conversion.factors.append(factor)
        notes += [f"{name!r} is labelled {label!r}"] * (label != name)
        notes += [f"the unit {unit!r} is shortened to {texts['unit']!r}"] * (len(unit) > SIGNAL_FIELDS["unit"])
    notes += [f"values are rounded to {8 * header.sample_bytes} bits of the range in {listed(rounded)}"] * bool(rounded)
    bare = [name for name, signal in zip(channels.names, header.signals, strict=True) if not signal["unit"]]
    bare = [name for name in bare if name not in recording.markers]
    notes += [f"no unit is known for {listed(bare)}, and some readers then assume volts"] * bool(bare)
    bad = [name for name in channels.names if recording.header.channels.get(name, {}).get("bad")]
    notes += [f"{header.format} cannot mark {listed(bad)} as bad"] * bool(bad)
    return conversion


def _identification(recording: EvenRecording, notes: list[str]) -> dict[str, str]:
    start = recording.header.start or datetime.combine(UNKNOWN_DATE, datetime.min.time())
    # Two digits stand for these hundred years.
    if not 0 <= start.year - UNKNOWN_DATE.year < 100:
        notes.append(f"the date {start:%Y-%m-%d} is outside the years that the header can hold")
        start = datetime.combine(UNKNOWN_DATE, start.time())
    day = "X" if start.date() == UNKNOWN_DATE else f"{start:%d}-{MONTHS[start.month - 1]}-{start:%Y}"
    subject, description = (recording.header.details.get(key, "") for key in (SUBJECT, DESCRIPTION))
    # Free text from a plain file may follow the subfields that EDF+ requires.
    if not re.match(r"\S+ [MFX] \S+ \S+", subject):
        subject = f"X X X X {subject}"
    if not description.startswith("Startdate "):
        description = f"Startdate {day} X X X {description}"
    texts = {"patient": subject, "recording": description, "date": f"{start:%d.%m.%y}", "time": f"{start:%H.%M.%S}"}
    return {key: text[: FILE_FIELDS[key]] for key, text in texts.items()}


def _labels(names: list[str]) -> list[str]:
    """A long name keeps its end, which most often tells it from its neighbours."""
    labels = [_ascii(name)[-SIGNAL_FIELDS["label"] :] for name in names]
    return [
        f"{label}-{place + 1}"[-SIGNAL_FIELDS["label"] :] if label in labels[:place] else label
        for place, label in enumerate(labels)
    ]


def _unit(unit: str, peak: float) -> tuple[str, float]:
    """The unit to write, and the factor to it."""
    if (volts := volts_in(unit)) is None:
        return SMALLER_UNITS.get(unit, (unit, 1.0))
    spelling = next((name for name, size in VOLT_UNITS.items() if size == volts and (size < 1 or peak >= 1)), "uV")
    return spelling, volts / VOLT_UNITS[spelling]


def _whole_ranges(low: float, high: float, header: EdfHeader) -> Signal:
    """Ranges that store whole numbers exactly, or nothing if they do not fit."""
    least, most = header.full_range
    ends = (least, most) if least <= low and high <= most else (int(low), int(max(high, low + 1)))
    texts = [*map(str, (*ends, least, least + ends[1] - ends[0]))]
    fits = ends[1] - ends[0] <= most - least and max(map(len, texts)) <= NUMBER_WIDTH
    return dict(zip(RANGE_FIELDS, texts, strict=True)) if fits else {}


def _number(value: float, rounding: str) -> str:
    """In the header's width, with an exponent only where plain digits would keep too little of it."""
    form = "f" if value == 0 or PLAIN_NUMBERS[0] <= abs(value) <= PLAIN_NUMBERS[1] else "E"
    numbers = (Context(digits, rounding).normalize(Decimal(repr(value))) for digits in range(NUMBER_WIDTH, 0, -1))
    return next(text for number in numbers if len(text := format(number, form)) <= NUMBER_WIDTH)


def _record_size(rows: int, rate: float, row_bytes: int) -> tuple[int, str]:
    """The samples in a record, and its seconds. Of those that state the rate best, one that the rows fill is chosen."""
    largest = max(1, min(math.ceil(rate), (MOST_RECORD_BYTES - 2 * MOST_ANNOTATION_BYTES) // row_bytes))
    sizes = np.arange(largest, 0, -1)
    durations = [round(size / rate, max(0, NUMBER_WIDTH - 1 - len(str(int(size / rate))))) for size in sizes.tolist()]
    with np.errstate(divide="ignore"):
        errors = np.abs(sizes / durations / rate - 1)
    if errors.min() > REFUSED_RATE_ROUNDING:
        raise StrodeError(f"the header cannot state a rate of {rate:g} Hz; write .fif or a table")
    is_close = errors <= (errors.min() and max(errors.min(), min(MOST_RATE_ROUNDING, MOST_SLIP / max(1, rows))))
    is_filled = (rows % sizes == 0) & (rows <= MOST_SHORT_RECORDS * sizes)
    best = int(np.argmax(is_close * (1 + is_filled)))
    return int(sizes[best]), np.format_float_positional(durations[best], trim="-")


def _ascii(text: str) -> str:
    plain = (
        text.replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u").replace("\N{DEGREE SIGN}", "deg")
    )
    return re.sub("[^ -~]", "?", plain)
