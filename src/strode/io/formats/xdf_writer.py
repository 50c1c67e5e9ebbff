"""An XDF file written back. Only the samples and the footer of a repaired stream change, or only the times."""

import gzip
import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from typing import BinaryIO

import numpy as np

from strode.data import Floats, Ints
from strode.io.coding import Coding
from strode.io.formats.xdf import ENDINGS, Recorded, recorded_streams
from strode.io.formats.xdf_chunks import MAGIC, STAMP, Chunk, ChunkReader, Tag, as_xml, pack, pack_count, pack_header
from strode.io.writer import Repaired, RepairedBlock, Rewriter

GZIP_LEVEL = 6
"""As the gzip command has it. Python's default is several times as slow, and gains little."""


class XdfWriter(Rewriter):
    endings = ENDINGS

    def claims(self, path: Path) -> bool:
        return path.name.lower().endswith(ENDINGS)

    def rewrite(self, source: Path, repaired: Mapping[str, Repaired], path: Path) -> list[str]:
        recorded, _ = recorded_streams(source)
        streams = {recorded[name].key: _RepairedStream(recorded[name], repaired[name]) for name in repaired}
        chunks = ChunkReader(source)
        with _opened(path) as output:
            for chunk in chunks:
                output.writelines(streams[chunk.key].replacing(chunk) if chunk.key in streams else [chunk.packed])
            free_keys = (key for number in count(1) if (key := struct.pack("<I", number)) not in chunks.headers)
            notes = []
            for name, stream in zip(repaired, streams.values(), strict=True):
                if stream.has_zeros:
                    notes.append(f"{name!r} holds integers, which cannot be empty, so its outages hold 0")
                if len(repaired[name].marks):
                    output.writelines(stream.marker_stream(next(free_keys), f"{name} repairs"))
                    notes.append(f"the new marker stream '{name} repairs' says where {name!r} was repaired")
        return notes


def write_restamped(source: Path, mapped: Callable[[Floats], Floats], path: Path) -> None:
    """With every stream's stamps taken to the recorder's clock, and through `mapped`. Its clock offsets become 0."""
    streams = {recorded.key: recorded for recorded in recorded_streams(source)[0].values()}
    stamps = {key: mapped(recorded.synchronized.stamps) for key, recorded in streams.items()}
    written = dict.fromkeys(streams, 0)
    with _opened(path) as output:
        for chunk in ChunkReader(source):
            if chunk.key not in streams or chunk.tag == Tag.STREAM_HEADER:
                output.write(chunk.packed)
                continue
            times, start = stamps[chunk.key], written[chunk.key]
            if chunk.tag == Tag.SAMPLES:
                stop = written[chunk.key] = min(start + len(chunk.stamps), len(times))
                content = pack_count(stop - start) + _samples(streams[chunk.key], times, start, stop)
            elif chunk.tag == Tag.CLOCK_OFFSET:
                content = struct.pack("<dd", times[min(start, len(times) - 1)], 0)
            else:
                content = as_xml(first_timestamp=times[0], last_timestamp=times[-1], sample_count=len(times))
            output.write(pack(chunk.tag, chunk.key, content))


def _samples(recorded: Recorded, stamps: Floats, start: int, stop: int) -> bytes:
    values = recorded.values(start, stop)
    if recorded.header.is_text:
        return b"".join(map(_text_sample, stamps[start:stop], values))
    samples = np.zeros(stop - start, recorded.header.sample)
    samples["stamp_bytes"], samples["stamp"], samples["values"] = STAMP.size, stamps[start:stop], values
    return samples.tobytes()


def _text_sample(stamp: float, texts: Sequence[str]) -> bytes:
    cells = (pack_count(len(text)) + text for text in map(str.encode, texts))
    return struct.pack("<Bd", STAMP.size, stamp) + b"".join(cells)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO | gzip.GzipFile]:
    with path.open("wb") as file:
        is_packed = path.suffix.lower() != ".xdf"
        with gzip.GzipFile("", "wb", GZIP_LEVEL, file, mtime=0) if is_packed else nullcontext(file) as output:
            output.write(MAGIC)
            yield output


class _RepairedStream:
    """Gives out the repaired samples as the input's chunks go by, so that the streams stay interleaved."""

    def __init__(self, recorded: Recorded, repaired: Repaired) -> None:
        self.recorded = recorded
        self.repaired = repaired
        self.has_zeros = False
        self._samples = self._all_samples()
        self._waiting = np.zeros(0, recorded.header.sample)
        self._read = 0
        self._written = 0
        self._ends: list[float] = []
        self._mark_times = np.zeros(len(repaired.marks))

    def replacing(self, chunk: Chunk) -> Iterator[bytes]:
        if chunk.tag == Tag.SAMPLES:
            self._read += len(chunk.stamps)
            is_last = self._read == len(self.recorded.stamps)
            yield from self._chunks_until(
                np.inf if is_last else self._read * self.repaired.rows // self.repaired.stream.rows
            )
        elif chunk.tag == Tag.STREAM_FOOTER:
            yield pack(chunk.tag, chunk.key, self._footer(chunk.content))
        else:
            yield chunk.packed

    def _chunks_until(self, stop: float) -> Iterator[bytes]:
        while self._written < stop:
            if not len(self._waiting):
                if (samples := next(self._samples, None)) is None:
                    return
                self._waiting = samples
                continue
            due, self._waiting = np.split(self._waiting, [int(min(len(self._waiting), stop - self._written))])
            self._written += len(due)
            yield pack(Tag.SAMPLES, self.recorded.key, pack_count(len(due)) + due.tobytes())

    def _all_samples(self) -> Iterator[np.ndarray]:
        mark_rows = self.repaired.marks.start.to_numpy(float).round().clip(0, self.repaired.rows - 1).astype(np.int64)
        start = 0
        for block in self.repaired.blocks():
            if not len(block.source):
                continue
            samples, times = self._block_samples(block, start)
            is_here = (mark_rows >= start) & (mark_rows < start + len(times))
            self._mark_times[is_here] = times[mark_rows[is_here] - start]
            self._ends = [(self._ends or samples["stamp"])[0], samples["stamp"][-1]]
            start += len(times)
            yield samples
        # pyxdf knows a false last clock offset by these samples, which the footer does not count.
        yield self._real(np.arange(self.repaired.stream.rows, len(self.recorded.stamps)))

    def _real(self, rows: Ints) -> np.ndarray:
        samples = np.zeros(len(rows), self.recorded.header.sample)
        if len(rows):
            samples["stamp_bytes"] = STAMP.size
            samples["stamp"] = self.recorded.stamps[rows]
            samples["values"] = self.recorded.values(rows.min(), rows.max() + 1)[rows - rows.min()]
        return samples

    def _block_samples(self, block: RepairedBlock, start: int) -> tuple[np.ndarray, Floats]:
        """With their times on the recorder's clock."""
        header, is_new = self.recorded.header, block.source < 0
        samples = np.zeros(len(is_new), header.sample)
        samples[~is_new] = self._real(block.source[~is_new])
        stamps = block.cells.iloc[:, 0].to_numpy(float, na_value=np.nan)
        times = np.where(np.isnan(stamps), block.times, stamps)
        if is_new.any():
            cells = block.cells.iloc[is_new, 1 : 1 + header.channels]
            self.has_zeros |= not Coding().has_empty(header.dtype) and bool(cells.isna().any(axis=None))
            samples["stamp_bytes"] = STAMP.size
            samples["stamp"][is_new] = self._on_stream_clock(times[is_new], start + np.flatnonzero(is_new))
            for place in range(header.channels):
                samples["values"][is_new, place] = Coding().stored(cells.iloc[:, place], header.dtype)
        return samples, times

    def _on_stream_clock(self, times: Floats, rows: Ints) -> Floats:
        """Undoes the clock offsets, which are a line between resets. A row takes the line of the nearest real one."""
        stamps, (synchronized, firsts) = self.recorded.stamps, self.recorded.synchronized
        lasts = np.append(firsts[1:], len(synchronized)) - 1
        resets = (self.repaired.places(lasts[:-1].astype(float)) + self.repaired.places(firsts[1:].astype(float))) / 2
        segment = np.searchsorted(resets, rows)
        first, last = firsts[segment], lasts[segment]
        span = synchronized[last] - synchronized[first]
        speed = np.divide(stamps[last] - stamps[first], span, out=np.ones(len(rows)), where=span != 0)
        return np.asarray(stamps[first] + speed * (times - synchronized[first]))

    def _footer(self, content: bytes) -> bytes:
        fields: dict[str, float] = {"sample_count": self.repaired.rows}
        stamps = self.recorded.stamps[[0, self.repaired.stream.rows - 1]]
        for name, was, end in zip(("first_timestamp", "last_timestamp"), stamps, self._ends, strict=False):
            if end != was:
                fields[name] = float(end)
        for name, value in fields.items():
            content = re.sub(f"(?<=<{name}>)[^<]*".encode(), str(value).encode(), content, count=1)
        return content

    def marker_stream(self, key: bytes, name: str) -> Iterator[bytes]:
        """On the recorder's clock, with a marker at the start of each loss, outage and break."""
        marks, times = self.repaired.marks, self._mark_times
        lengths = (marks.stop - marks.start).round().astype(int)
        texts = [[f"{text} {length}"] for text, length in zip(marks.text, lengths, strict=True)]
        samples = [*map(_text_sample, times, texts)]
        yield pack_header(key, name=name, type="Markers", channel_count=1, nominal_srate=0, channel_format="string")
        yield pack(Tag.SAMPLES, key, pack_count(len(samples)) + b"".join(samples))
        yield pack(Tag.CLOCK_OFFSET, key, struct.pack("<dd", times[0], 0))
        footer = as_xml(first_timestamp=times[0], last_timestamp=times[-1], sample_count=len(times))
        yield pack(Tag.STREAM_FOOTER, key, footer)
