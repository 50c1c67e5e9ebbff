"""The header's fields as they are spelled, so that they can be written back."""

from dataclasses import dataclass, replace
from typing import BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from strode.data import Floats
from strode.errors import StrodeError

FILE_FIELDS = {
    **{"version": 8, "patient": 80, "recording": 80, "date": 8, "time": 8},
    **{"header_bytes": 8, "reserved": 44, "records": 8, "duration": 8, "signals": 4},
}
SIGNAL_FIELDS = {
    **{"label": 16, "transducer": 80, "unit": 8, "physical_min": 8, "physical_max": 8},
    **{"digital_min": 8, "digital_max": 8, "prefiltering": 80, "samples": 8, "reserved": 32},
}
"""Each field's width in bytes."""
RANGE_FIELDS = ("physical_min", "physical_max", "digital_min", "digital_max")
BDF_VERSION = "\xffBIOSEMI"
Signal = dict[str, str]


@dataclass(frozen=True)
class EdfHeader:
    fields: dict[str, str]
    signals: list[Signal]

    @classmethod
    def read(cls, file: BinaryIO) -> Self:
        def text(width: int) -> str:
            return file.read(width).decode("latin-1").rstrip(" ")

        fields = {name: text(width) for name, width in FILE_FIELDS.items()}
        signals: list[Signal] = [{} for _ in range(int(fields["signals"]))]
        for name, width in SIGNAL_FIELDS.items():
            for signal in signals:
                signal[name] = text(width)
        return cls(fields, signals)

    def to_bytes(self, records: int) -> bytes:
        counts = {"header_bytes": self.size, "records": records, "signals": len(self.signals)}
        fields = self.fields | {name: str(count) for name, count in counts.items()}
        texts = [(name, fields.get(name, ""), width) for name, width in FILE_FIELDS.items()]
        texts += [
            (name, signal.get(name, ""), width) for name, width in SIGNAL_FIELDS.items() for signal in self.signals
        ]
        for name, text, width in texts:
            if len(text) > width:
                raise StrodeError(f"{self.format} has {width} characters for {name}, and this one is {text}")
        return "".join(text.ljust(width) for _, text, width in texts).encode("latin-1")

    @property
    def size(self) -> int:
        return sum(FILE_FIELDS.values()) + sum(SIGNAL_FIELDS.values()) * len(self.signals)

    @property
    def format(self) -> str:
        return "BDF" if self.fields["version"] == BDF_VERSION else "EDF"

    @property
    def sample_bytes(self) -> int:
        return 3 if self.format == "BDF" else 2

    @property
    def full_range(self) -> tuple[int, int]:
        half = 1 << (8 * self.sample_bytes - 1)
        return -half, half - 1

    @property
    def duration(self) -> float:
        """Of a record, in seconds."""
        return float(self.fields["duration"])

    @property
    def samples(self) -> list[int]:
        """Of each signal in a record."""
        return [int(signal["samples"]) for signal in self.signals]

    @property
    def record_bytes(self) -> int:
        return sum(self.samples) * self.sample_bytes

    @property
    def annotation_places(self) -> list[int]:
        label = f"{self.format} Annotations"
        return [place for place, signal in enumerate(self.signals) if signal["label"].strip() == label]

    def bytes_of(self, place: int) -> slice:
        """Where that signal lies in a record."""
        start = sum(self.samples[:place]) * self.sample_bytes
        return slice(start, start + self.samples[place] * self.sample_bytes)

    def is_status(self, place: int) -> bool:
        """BioSemi's triggers and flags are the bits of this channel, whatever scale the header gives it."""
        return self.format == "BDF" and self.signals[place]["label"].strip() == "Status"

    def with_annotation_bytes(self, size: int) -> Self:
        """The first annotation signal gets that size in a record. It is added if there is none."""
        signals = [*self.signals]
        if not self.annotation_places:
            ranges = dict(zip(RANGE_FIELDS, map(str, self.full_range * 2), strict=True))
            signals.append({"label": f"{self.format} Annotations", **ranges})
        place = next(iter(self.annotation_places), -1)
        signals[place] = signals[place] | {"samples": str(-(-size // self.sample_bytes))}
        return replace(self, signals=signals)

    def scale(self, place: int) -> tuple[float, float]:
        """The gain and offset in physical = gain * (digital + offset). The gain may be negative."""
        physical_min, physical_max, digital_min, digital_max = (float(self.signals[place][key]) for key in RANGE_FIELDS)
        if self.is_status(place) or physical_min == physical_max or digital_min == digital_max:
            return 1.0, 0.0
        gain = (physical_max - physical_min) / (digital_max - digital_min)
        return gain, physical_max / gain - digital_max

    def physical_range(self, place: int) -> tuple[float, float]:
        """The lowest and highest values that the signal may have."""
        gain, offset = self.scale(place)
        stated = [float(self.signals[place][key]) for key in RANGE_FIELDS[2:]]
        is_void = self.is_status(place) or stated[0] == stated[1]
        ends = [gain * (end + offset) for end in (self.full_range if is_void else stated)]
        return min(ends), max(ends)

    def encoded(self, place: int, values: Floats) -> NDArray[np.uint8]:
        """Little-endian bytes for each value."""
        gain, offset = self.scale(place)
        digital = (values / gain - offset).round().clip(*self.full_range).astype("<i4")
        return digital.view(np.uint8).reshape(-1, 4)[:, : self.sample_bytes]
