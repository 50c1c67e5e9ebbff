"""BrainVision: a header, a file of samples and a file of markers. MNE reads them."""

import re
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from strode.data import Floats, Stream, Table
from strode.data.table import unique_names
from strode.errors import StrodeError
from strode.io.companions import Links, brainvision_files, header_text
from strode.io.formats.fif import raw_stream
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, parsing
from strode.support.extras import require_extra

SAMPLE_BYTES = {"INT_16": 2, "INT_32": 4, "IEEE_FLOAT_32": 4}
SEGMENT = re.compile(r"^Mk\d+=New Segment,[^,]*,(\d+),[^,]*,[^,]*,([1-9]\d{19})", re.MULTILINE)
MARKER_POSITION = re.compile(r"^Mk\d+=[^,]*,[^,]*,(\d+)", re.MULTILINE)


class BrainVisionReader(Reader):
    endings = (".vhdr", ".ahdr")

    def read(self, path: Path, options: ReadOptions) -> Stream:
        require_extra("mne", "BrainVision files need", "mne")
        import mne

        files = brainvision_files(path)
        links = Links(path, files)

        def guard(_kept_alive: Links = links) -> AbstractContextManager[None]:
            return parsing(path, "a BrainVision")

        with guard():
            if not files:
                raise ValueError("it names no DataFile")
            data_file, *marker_files = files.values()
            if not data_file.is_file():
                raise StrodeError(f"{path} needs its samples, {next(iter(files))}, in the same folder")
            raw = mne.io.read_raw_brainvision(links.path, verbose="error")
            settings = {key: value.strip() for key, value in re.findall(r"^(\w+)=(.*)", header_text(path), re.M)}
            markers = "".join(header_text(file) for file in marker_files if file.is_file())
            stream = _with_units(raw_stream(raw, guard), raw, settings)
            is_cut = _is_cut(data_file, stream.rows, settings, markers)
            if is_cut and settings.get("DataOrientation") == "VECTORIZED":
                raise StrodeError(f"{data_file} is cut short, and holds one channel after another; copy it again")
            notes = [CUT_SHORT] * is_cut
            notes += [f"the marker file {file.name} is missing" for file in marker_files if not file.is_file()]
            return _with_pauses(replace(stream, notes=(*stream.notes, *notes)), raw.info["sfreq"], markers)


def _is_cut(data_file: Path, rows: int, settings: dict[str, str], markers: str) -> bool:
    """Only some headers state the length. A marker may lie one past the last sample."""
    last_marker = max(map(int, MARKER_POSITION.findall(markers)), default=0)
    is_binary = settings.get("DataFormat") == "BINARY"
    has_part_of_a_row = (
        is_binary and rows and data_file.stat().st_size % (rows * SAMPLE_BYTES[settings["BinaryFormat"]])
    )
    return bool(has_part_of_a_row) or rows < max(int(settings.get("DataPoints") or 0), last_marker - 1)


def _with_units(stream: Stream, raw: Any, settings: dict[str, str]) -> Stream:
    """Of the channels that are not in volts. Where MNE knows a unit's prefix, it has scaled that away."""
    channels = dict(stream.header.channels)
    for number, channel in enumerate(raw.info["chs"], 1):
        unit = "".join(settings.get(f"Ch{number}", "").split(",")[3:4])
        name = channel["ch_name"]
        if not channels[name]["unit"]:
            channels[name] = {**channels[name], "unit": unit if channel["range"] == 1 else unit[1:]}
    return replace(stream, header=stream.header._replace(channels=channels))


def _with_pauses(stream: Stream, rate: float, markers: str) -> Stream:
    """After a pause the recorder marks a new segment with its date, which gives the later rows their times."""
    dated = {int(position) - 1: date for position, date in SEGMENT.findall(markers)}
    firsts = np.array(sorted(dated))
    if len(firsts) < 2 or firsts[0]:
        return stream
    dates = [datetime.strptime(dated[row], "%Y%m%d%H%M%S%f") for row in firsts]
    paused = np.array([(date - dates[0]).total_seconds() for date in dates]) - firsts / rate
    if np.ptp(paused) < 0.5 / rate:
        return stream

    def times(start: int, stop: int) -> Floats:
        rows = np.arange(start, stop)
        return np.asarray(rows / rate + paused[np.searchsorted(firsts, rows, side="right") - 1])

    name = unique_names([*stream.columns, "time"])[-1]
    source = stream.source.beside(Table.in_blocks([name], stream.rows, times))
    return replace(stream, source=source, hints={"stamps": name, "time_unit": "s"}, monotonic=True)
