"""PhysioNet's WFDB records, of one segment or many. The signals of each sampling rate are one stream."""

from collections import Counter
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Floats, Stream, Table
from strode.data.stream import Header
from strode.data.table import unique_names
from strode.errors import StrodeError
from strode.io.annotations import annotated
from strode.io.companions import ANNOTATORS, Links, wfdb_files
from strode.io.limits import check_size
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, Streams, parsing
from strode.support.extras import require_extra

KIND = "a WFDB"
PACKING = {"8": (1, 1), "80": (1, 1), "16": (1, 2), "61": (1, 2), "160": (1, 2), "24": (1, 3), "32": (1, 4)}
PACKING |= {"212": (2, 3), "310": (3, 4), "311": (3, 4)}
"""For each format that is not compressed: so many samples take so many bytes."""
DIFFERENCES = "8"


class WfdbReader(Reader):
    endings = (".hea",)

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_extra("wfdb", "WFDB records need", "wfdb")
        with parsing(path, KIND):
            record = _Record(path)
        counts = sorted(set(record.layout.samps_per_frame or ()), reverse=True)
        return {f"{record.header.fs * n:g}Hz" * (len(counts) > 1): partial(_stream, record, n) for n in counts}


class _Record:
    """A frame holds one sample of the slowest signals, and several of the others."""

    def __init__(self, path: Path) -> None:
        import wfdb

        self.path = path
        self.files = wfdb_files(path)
        self._links = Links(path, self.files)
        self.name = str(self._links.path.with_suffix(""))
        self.header = wfdb.rdheader(self.name, rd_segments=True)
        segments = self.header.segments if isinstance(self.header, wfdb.MultiRecord) else [self.header]
        self.layout = next(filter(None, segments))
        self._is_read_whole = not self.header.sig_len or any(DIFFERENCES in s.fmt for s in segments if s and s.fmt)
        self.frames = 0
        self.is_cut = False
        for segment, stated in zip(segments, getattr(self.header, "seg_len", [self.header.sig_len]), strict=True):
            stored = self._stored_frames(segment) if segment and segment.n_sig and stated != 0 else None
            self.frames += min((count for count in (stated, stored) if count is not None), default=0)
            if stated and stored is not None and stored < stated:
                self.is_cut = True
                break

    def read(self, start: int, stop: int, channels: list[int]) -> list[Floats]:
        """The samples of those signals in those frames, in physical units."""
        if not self._is_read_whole:
            return self._read(sampfrom=start, sampto=stop, channels=channels)
        return [self._whole[channel].reshape(self.frames, -1)[start:stop].ravel() for channel in channels]

    @cached_property
    def _whole(self) -> list[Floats]:
        """wfdb cannot start within a file of differences, or one whose length is not stated."""
        check_size(unpacked=8 * self.frames * self.header.n_sig)
        return self._read(sampto=self.frames if self.header.sig_len else None)

    def _read(self, **part: Any) -> list[Floats]:
        import wfdb

        return list(wfdb.rdrecord(self.name, smooth_frames=False, **part).e_p_signal)

    def _stored_frames(self, segment: Any) -> int | None:
        samples_in_frame = Counter[str]()
        for name, count in zip(segment.file_name, segment.samps_per_frame, strict=True):
            samples_in_frame[name] += count
        frames = []
        for name, packing, offset in zip(segment.file_name, segment.fmt, segment.byte_offset, strict=True):
            if name not in self.files:
                raise StrodeError(f"{self.path} needs its samples, {name}, in the same folder")
            if packing in PACKING:
                samples, size = PACKING[packing]
                stored_bytes = max(0, self.files[name].stat().st_size - (offset or 0))
                frames.append(stored_bytes * samples // size // samples_in_frame[name])
        return min(frames, default=None)


def _stream(record: _Record, per_frame: int) -> Stream:
    import wfdb

    layout = record.layout
    channels = [place for place, count in enumerate(layout.samps_per_frame) if count == per_frame]
    names = unique_names(layout.sig_name[place] or f"ch{place + 1}" for place in channels)
    rows = record.frames * per_frame
    rate = float(record.header.fs * per_frame)

    def samples(start: int, stop: int) -> Floats:
        if start == stop:
            return np.zeros((0, len(names)))
        first, skipped = divmod(start, per_frame)
        with parsing(record.path, KIND):
            return np.column_stack(record.read(first, -(-stop // per_frame), channels))[skipped:][: stop - start]

    units = {name: {"unit": layout.units[place]} for name, place in zip(names, channels, strict=True)}
    stream = Stream(
        Table.in_blocks(names, rows, samples, sum(layout.samps_per_frame)),
        rate=rate,
        notes=(CUT_SHORT,) * record.is_cut,
        header=Header(record.header.base_datetime, units),
    )
    clock = pd.Series([0, (rows - 1) / rate], [0, rows - 1])
    for annotator in ANNOTATORS:
        name = f"{record.path.stem}.{annotator}"
        if name not in record.files or name in (layout.file_name or ()):
            continue
        try:
            with parsing(record.files[name], "a WFDB annotation"):
                marks = wfdb.rdann(record.name, annotator)
        except StrodeError as error:
            stream = replace(stream, notes=(*stream.notes, f"left out markers: {error}"))
            continue
        texts = [f"{symbol} {note}".strip(" \0") for symbol, note in zip(marks.symbol, marks.aux_note, strict=True)]
        onsets = marks.sample / (marks.fs or record.header.fs)
        stream = annotated(stream, annotator, clock, onsets, 0 * onsets, texts)
    return stream
