"""EyeLink's text, as edf2asc writes it. Each recording block is a sequence, so a pause between two is no loss.

MNE's reader needs the header lines, and fills every gap with rows, which would hide what is being looked for.
"""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.stream import Header, Roles
from strode.errors import StrodeError
from strode.io.annotations import annotated
from strode.io.limits import check_size
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, Streams, parsing
from strode.io.text.decoding import Lines

HEAD_BYTES = 1 << 16
TYPICAL_LINE = re.compile(
    rb"^(\*\* CONVERTED FROM|(MSG|START)\s+\d|[\d.]+([ \t]+-?\d*\.\d*){3,}[ \t]+[.A-Z]{3,5}(?!\S))", re.MULTILINE
)
SAMPLE = re.compile(rb"\d+(\.\d+)?([ \t]+-?\d*\.\d*){3}")
NUMBER = re.compile(rb"\.|-?\d[\d.e+-]*")
MESSAGE = re.compile(r"MSG\s+(\d+\.?\d*)\s+(?:(-?\d+)\s+(?=\S))?(.*)")
"""Its time, an offset to subtract from that, and its text."""
BINOCULAR_FLAGS = 5
HALF_MILLISECOND_RATE = 2000
STAMPS = "time"
BLOCK = "block"


@dataclass
class _Samples:
    """Of all the blocks that have one rate and the same columns."""

    rate: float | None
    fields: dict[int, str]
    """The name of each number in a line, by its place."""
    is_gaze: bool
    text: io.BytesIO = field(default_factory=io.BytesIO)
    """The lines, each after the number of its block."""


class EyeLinkReader(Reader):
    endings = (".asc",)

    def claims(self, path: Path, options: ReadOptions) -> bool:
        """Other text has this ending too."""
        if super().claims(path, options) and options.separator is None:
            with suppress(OSError), path.open("rb") as file:
                return bool(TYPICAL_LINE.search(file.read(HEAD_BYTES)))
        return False

    def read(self, path: Path, options: ReadOptions) -> Stream | Streams:
        check_size(unpacked=path.stat().st_size)
        with parsing(path, "an EyeLink"):
            groups, others, is_cut = _sorted_lines(path)
        if not groups:
            raise StrodeError(f"{path} holds no samples; run edf2asc again without -e or -ns")
        opened = {name: partial(_stream, path, samples, others, is_cut, options) for name, samples in groups.items()}
        return opened if len(opened) > 1 else opened.popitem()[1]()


def _sorted_lines(path: Path) -> tuple[dict[str, _Samples], list[str], bool]:
    """The samples by their stream's name, the lines of messages and of the header, and whether the end is missing."""
    groups: dict[str, _Samples] = {}
    others, settings = list[str](), list[str]()
    samples, block = None, 0
    is_open = is_cut = False
    for line in (line for lines in Lines(path) for line in lines.splitlines(keepends=True)):
        if line[:1].isdigit() and not line.endswith(b"\n"):
            is_cut = not (samples and len(line.split()) > max(samples.fields) + 1)
        if SAMPLE.match(line) and not is_cut:
            if samples is None:
                name, samples = _layout(settings, line.split())
                while (kept := groups.setdefault(name, samples)).fields != samples.fields:
                    name += "'"
                samples = kept
                block += 1
            samples.text.write(b"%d %b" % (block, line))
        elif line.startswith((b"START", b"SAMPLES")):
            settings = line.decode().split()
            samples = None
            is_open = True
        elif line.startswith(b"END"):
            is_open = False
        elif line.startswith((b"MSG", b"** DATE:")):
            others.append(line.decode().strip())
    return groups, others, is_cut or is_open


def _layout(settings: list[str], words: list[bytes]) -> tuple[str, _Samples]:
    """From the words of a block's SAMPLES line, if it has one, and those of its first sample."""
    places = [place for place, word in enumerate(words) if NUMBER.fullmatch(word)]
    flags = next((word for word in words if not NUMBER.fullmatch(word)), b"")
    eyes = [f"_{eye.lower()}" for eye in ("LEFT", "RIGHT") if eye in settings]
    eyes = eyes or (["_left", "_right"] if len(flags) == BINOCULAR_FLAGS else [""])
    names = [STAMPS, *(name + eye for eye in eyes for name in ("x", "y", "pupil"))]
    extras = [name + eye for eye in eyes for name in ("x_velocity", "y_velocity") if "VEL" in settings]
    extras += ["x_resolution", "y_resolution"] * ("RES" in settings) + ["input"] * ("INPUT" in settings)
    targets = ["target_x", "target_y", "target_distance"] * ("HTARGET" in settings)
    # The SAMPLES line may list what was recorded and not exported.
    unnamed = [f"column{place + 1}" for place in places[len(names) :]]
    names += next(option for option in (extras + targets, extras, targets, unnamed) if len(option) == len(unnamed))
    rate = float(settings[settings.index("RATE") + 1]) if "RATE" in settings else None
    name = "+".join(eye[1:] for eye in eyes) + (f" {rate:g}Hz" if rate else "")
    return name, _Samples(rate, dict(zip(places, names, strict=False)), "GAZE" in settings)


def _stream(path: Path, samples: _Samples, others: list[str], is_cut: bool, options: ReadOptions) -> Stream:
    samples.text.seek(0)
    with parsing(path, "an EyeLink"):
        places = [0, *(place + 1 for place in samples.fields)]
        cells = pd.read_csv(samples.text, sep=r"\s+", header=None, usecols=places, na_values=".", quoting=3)
        cells = cells.set_axis([BLOCK, *samples.fields.values()], axis=1).apply(pd.to_numeric)
    has_blocks = cells[BLOCK].nunique() > 1
    cells = cells if has_blocks else cells.drop(columns=BLOCK)
    values = cells.copy(deep=False)
    if samples.rate == HALF_MILLISECOND_RATE:
        # Unless edf2asc is given -ftime, two samples share each millisecond.
        values[STAMPS] = cells[STAMPS] + 0.5 * cells[STAMPS].diff().eq(0)
    units = {name: {"unit": "px"} for name in cells if samples.is_gaze and re.fullmatch("[xy]_(left|right)", str(name))}
    stream = Stream(
        Table.of(cells, values),
        BLOCK if has_blocks and options.by is None else None,
        samples.rate,
        {"stamps": STAMPS, "time_unit": "ms"},
        (CUT_SHORT,) * is_cut,
        monotonic=True,
        roles=Roles(markers=["input"] * ("input" in cells), not_signal=[BLOCK]),
        header=Header(_start(others), {STAMPS: {"unit": "ms"}, **units}),
    )
    messages = [match.groups("0") for line in others if (match := MESSAGE.match(line))]
    onsets = np.array([float(time) - int(offset) for time, offset, _ in messages])
    return annotated(stream, "messages", values[STAMPS], onsets, 0 * onsets, [text for *_, text in messages])


def _start(lines: list[str]) -> datetime | None:
    for line in lines[:1]:
        with suppress(ValueError):
            return datetime.strptime(line, "** DATE: %a %b %d %H:%M:%S %Y")
    return None
