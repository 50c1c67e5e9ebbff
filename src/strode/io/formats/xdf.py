"""XDF, as LabRecorder writes it. Clock offsets are applied, and the stamps are otherwise left as they came."""

import io
import logging
import re
import tempfile
import threading
import weakref
from array import array
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from strode.data import Floats, Ints, Stream, Table
from strode.data.stream import Header
from strode.data.table import unique_names
from strode.io.annotations import annotated
from strode.io.formats import xdf_chunks
from strode.io.formats.xdf_chunks import Chunk, ChunkReader, StreamHeader, Tag
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.support.extras import require_device_library

KIND = "an XDF"
ENDINGS = (".xdf", ".xdfz", ".xdf.gz")
STAMPS = "time_stamps"
DAMAGE_NOTE = "the file is cut short or damaged in places, and what could not be read was left out"
HELD_BYTES = 16_000_000
"""Past this, a stream's values wait in a temporary file."""


class XdfReader(Reader):
    endings = ENDINGS

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("XDF files", "pyxdf")
        named, notes = recorded_streams(path)
        markers = {name: stream for name, stream in named.items() if _holds_markers(stream.header)}
        return {name: partial(_stream, path, named[name], markers, notes) for name in named if name not in markers}


class Synchronized(NamedTuple):
    stamps: Floats
    """On the recorder's clock. They lack any last samples that pyxdf takes for a known fault of LSL."""
    starts: Ints
    """The first row, and the first after each reset of the stream's clock."""


class Recorded:
    """What the chunks of one stream hold."""

    def __init__(self, key: bytes, header: StreamHeader) -> None:
        self.key = key
        self.header = header
        self._stamps = array("d")
        self._texts: list[list[str]] = []
        self._clock_chunks: list[bytes] = []
        self._numbers = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._numbers.close)

    def add(self, chunk: Chunk) -> None:
        if chunk.tag == Tag.SAMPLES:
            self._stamps.frombytes(chunk.stamps.astype(float).tobytes())
            (self._texts.extend if self.header.is_text else self._numbers.write)(chunk.values)
        elif chunk.tag == Tag.CLOCK_OFFSET:
            self._clock_chunks.append(chunk.packed)
        elif chunk.tag == Tag.STREAM_FOOTER and (count := re.search(rb"<sample_count>\s*(\d+)", chunk.content)):
            footer = xdf_chunks.as_xml(sample_count=int(count[1]))
            self._clock_chunks.append(xdf_chunks.pack(chunk.tag, self.key, footer))

    @property
    def stamps(self) -> Floats:
        """On the stream's own clock."""
        return np.frombuffer(self._stamps)

    def values(self, start: int, stop: int) -> Any:
        """A (rows, channels) array, or lists of texts."""
        if self.header.is_text:
            return self._texts[start:stop]
        width = self.header.channels * self.header.dtype.itemsize
        with self._lock:
            self._numbers.seek(start * width)
            block = self._numbers.read((stop - start) * width)
        return np.frombuffer(block, self.header.dtype).reshape(stop - start, self.header.channels)

    @cached_property
    def synchronized(self) -> Synchronized:
        """pyxdf fits the clock offsets. It parses samples slowly, so an empty chunk is filled with the stamps."""
        import pyxdf

        def all_stamps(values: Any, stamps: Floats, header: Any, number: int) -> tuple[Any, Floats, Any]:
            return np.zeros((len(self.stamps), 0)), self.stamps.copy(), header

        parts = [
            xdf_chunks.MAGIC,
            xdf_chunks.pack_header(self.key, name="clock", channel_count=0, nominal_srate=0, channel_format="int8"),
            xdf_chunks.pack(Tag.SAMPLES, self.key, xdf_chunks.pack_count(0)),
            *self._clock_chunks,
        ]
        # With no handler at all, its warnings about segments would be printed.
        logger, handler = logging.getLogger("pyxdf"), logging.NullHandler()
        logger.addHandler(handler)
        try:
            (stream,), _ = pyxdf.load_xdf(io.BytesIO(b"".join(parts)), on_chunk=all_stamps, dejitter_timestamps=False)
        finally:
            logger.removeHandler(handler)
        return Synchronized(
            stream[STAMPS], np.union1d(0, [first for first, _ in stream["info"]["clock_segments"]]).astype(np.int64)
        )


def recorded_streams(path: Path) -> tuple[dict[str, Recorded], tuple[str, ...]]:
    """Those that have samples, by name, and notes on the file."""
    chunks = ChunkReader(path)
    streams: dict[bytes, Recorded] = {}
    with parsing(path, KIND):
        for chunk in chunks:
            if chunk.tag == Tag.STREAM_HEADER:
                streams.setdefault(chunk.key, Recorded(chunk.key, chunks.headers[chunk.key]))
            elif chunk.key:
                streams[chunk.key].add(chunk)
    found = [stream for stream in streams.values() if len(stream.stamps)]
    names = unique_names(stream.header.field("name") for stream in found)
    return dict(zip(names, found, strict=True)), (DAMAGE_NOTE,) * chunks.is_damaged


def _stream(path: Path, recorded: Recorded, markers: dict[str, Recorded], notes: tuple[str, ...]) -> Stream:
    with parsing(path, KIND):
        stamps = pd.Series(recorded.synchronized.stamps, name=STAMPS, copy=False)
        onsets = {name: other.synchronized.stamps for name, other in markers.items()}
    channels = _channels(recorded.header)
    stream = Stream(
        Table.of(stamps.to_frame()).beside(Table.in_blocks([*channels], len(stamps), recorded.values)),
        rate=recorded.header.rate or None,
        hints={"stamps": STAMPS, "time_unit": "s"},
        notes=notes,
        steady=recorded.header.rate > 0,
        monotonic=True,
        header=Header(channels=channels),
    )
    for name, times in onsets.items():
        texts = [" ".join(map(str, sample)) for sample in markers[name].values(0, len(times))]
        stream = annotated(stream, name, stamps, times, np.zeros(len(texts)), texts)
    return stream


def _channels(header: StreamHeader) -> dict[str, dict[str, str]]:
    """The `unit` and `type` of each, by its label."""
    described = [
        {part.tag: (part.text or "").strip() for part in channel}
        for channel in header.info.findall("desc/channels/channel")
    ]
    channels = described if len(described) == header.channels else [{}] * header.channels
    labels = [channel.get("label") or f"ch{place}" for place, channel in enumerate(channels, 1)]
    _, *names = unique_names([STAMPS, *labels])
    return {
        name: {"unit": channel.get("unit", ""), "type": channel.get("type") or header.field("type")}
        for name, channel in zip(names, channels, strict=True)
    }


def _holds_markers(header: StreamHeader) -> bool:
    """Text, or codes that are sent only when something happens."""
    is_typed_so = header.field("type").lower().startswith(("marker", "event", "trigger"))
    return header.is_text or (is_typed_so and not header.rate)
