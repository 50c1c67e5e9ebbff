"""The chunks of an XDF file. The reader and the writer share them, so that both number a damaged file's rows alike.

pyxdf alone will not do: it holds every value in memory, and pads a sample that was cut short with the one before.
"""

import gzip
import os
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from strode.data import Floats
from strode.io.limits import check_size

MAGIC = b"XDF:"
GZIP_MAGIC = b"\x1f\x8b"
BOUNDARY = bytes.fromhex("43a546dccbf5410fb30ed5467383cbe4")
FORMATS = {"int8": "i1", "int16": "<i2", "int32": "<i4", "int64": "<i8", "float32": "<f4", "double64": "<f8"}
STAMP = struct.Struct("<d")
BLOCK_BYTES = 1 << 20
MALFORMED = (ValueError, LookupError, ElementTree.ParseError)


class Tag(IntEnum):
    FILE_HEADER = 1
    STREAM_HEADER = 2
    SAMPLES = 3
    CLOCK_OFFSET = 4
    BOUNDARY = 5
    STREAM_FOOTER = 6


class Chunk(NamedTuple):
    tag: int
    key: bytes
    """The four bytes of its stream's number, if it is of a stream."""
    content: bytes
    packed: bytes
    """The whole chunk, as it is in the file."""
    stamps: Floats = np.zeros(0)
    """Of its samples, on the stream's own clock."""
    values: Any = b""
    """The bytes of those samples' numbers, or a list of texts for each sample."""


class StreamHeader:
    def __init__(self, content: bytes) -> None:
        self.info = ElementTree.fromstring(content.decode(errors="replace"))
        self.channels = int(self.field("channel_count"))
        self.rate = float(self.field("nominal_srate") or 0)
        self.is_text = self.field("channel_format") == "string"
        self.dtype = np.dtype(object if self.is_text else FORMATS[self.field("channel_format")])
        self.sample = np.dtype([("stamp_bytes", "u1"), ("stamp", "<f8"), ("values", self.dtype, (self.channels,))])

    def field(self, name: str) -> str:
        return self.info.findtext(name, "").strip()


class ChunkReader:
    """Goes through the chunks that are whole. After damage it takes up again at the next boundary."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.headers: dict[bytes, StreamHeader] = {}
        self.is_damaged = False
        self._last_stamps: dict[bytes, float] = {}

    def __iter__(self) -> Iterator[Chunk]:
        with self._unpacked() as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError("it does not begin with 'XDF:'")
            while (start := file.tell()) < size:
                chunk, is_whole = None, False
                with suppress(*MALFORMED):
                    length, head = _count_at(file.read(9), 0)
                    file.seek(start)
                    packed = file.read(min(head + length, size - start))
                    chunk, is_whole = self._parsed(packed, head, is_whole=len(packed) == head + length)
                if chunk:
                    yield chunk
                if not is_whole:
                    self.is_damaged = True
                    _skip_to_boundary(file, start)

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            if not file.peek().startswith(GZIP_MAGIC):
                yield file
                return
            with gzip.open(file) as packed, tempfile.TemporaryFile() as unpacked:
                try:
                    # Unlike `read`, this gives all that lies before a cut.
                    while block := packed.read1(BLOCK_BYTES):
                        unpacked.write(block)
                        check_size(unpacked=unpacked.tell())
                except (EOFError, zlib.error, gzip.BadGzipFile):
                    self.is_damaged = True
                yield unpacked

    def _parsed(self, packed: bytes, head: int, is_whole: bool) -> tuple[Chunk | None, bool]:
        tag = int.from_bytes(packed[head : head + 2], "little")
        is_of_stream = tag in (Tag.STREAM_HEADER, Tag.SAMPLES, Tag.CLOCK_OFFSET, Tag.STREAM_FOOTER)
        key = packed[head + 2 : head + 6] if is_of_stream else b""
        content = packed[head + 2 + len(key) :]
        if tag == Tag.SAMPLES:
            count, start = _count_at(content, 0)
            stamps, values, end = self._samples(key, content, start, count)
            if is_whole and (len(stamps), end) != (count, len(content)):
                return None, False
            if not is_whole:
                packed = pack(tag, key, pack_count(len(stamps)) + content[start:end])
            if len(stamps):
                self._last_stamps[key] = stamps[-1]
            return Chunk(tag, key, content, packed, stamps, values), is_whole
        if not (is_whole and tag) or (tag == Tag.CLOCK_OFFSET and len(content) != 2 * STAMP.size):
            return None, False
        if tag == Tag.STREAM_HEADER:
            self.headers[key] = StreamHeader(content)
        return (Chunk(tag, key, content, packed), True) if not key or key in self.headers else (None, False)

    def _samples(self, key: bytes, content: bytes, start: int, count: int) -> tuple[Floats, Any, int]:
        """The stamps and values of those that are whole, and where they end."""
        header = self.headers[key]
        if not header.is_text and len(content) - start == count * header.sample.itemsize:
            samples = np.frombuffer(content, header.sample, offset=start)
            if samples["stamp_bytes"].all():
                return samples["stamp"].copy(), samples["values"].tobytes(), len(content)
        stamps: list[float] = []
        values: list[Any] = []
        stamp = self._last_stamps.get(key, 0.0)
        step = 1 / header.rate if header.rate > 0 else 0.0
        width = header.channels * header.dtype.itemsize
        with suppress(struct.error, *MALFORMED):
            for _ in range(count):
                # A sample may leave its stamp out, where that is one step after the last.
                has_stamp = content[start] > 0
                stamp = STAMP.unpack_from(content, start + 1)[0] if has_stamp else stamp + step
                first = start + 1 + STAMP.size * has_stamp
                row, end = (
                    _texts_at(content, first, header.channels)
                    if header.is_text
                    else (content[first : first + width], first + width)
                )
                if end > len(content):
                    break
                stamps.append(stamp)
                values.append(row)
                start = end
        return np.array(stamps), values if header.is_text else b"".join(values), start


def _count_at(content: bytes, start: int) -> tuple[int, int]:
    """A number that comes after its own width in bytes, and where it ends."""
    end = start + 1 + content[start]
    if content[start] not in (1, 4, 8) or end > len(content):
        raise ValueError("a length is malformed")
    return int.from_bytes(content[start + 1 : end], "little"), end


def _texts_at(content: bytes, end: int, channels: int) -> tuple[list[str], int]:
    texts = []
    for _ in range(channels):
        length, start = _count_at(content, end)
        end = start + length
        texts.append(content[start:end].decode(errors="replace"))
    return texts, end


def _skip_to_boundary(file: IO[bytes], start: int) -> None:
    """To just after the next one, or else to the end."""
    file.seek(start)
    while len(block := file.read(BLOCK_BYTES)) >= len(BOUNDARY):
        if (found := block.find(BOUNDARY)) >= 0:
            file.seek(found + len(BOUNDARY) - len(block), os.SEEK_CUR)
            return
        file.seek(1 - len(BOUNDARY), os.SEEK_CUR)


def pack_count(count: int) -> bytes:
    width = next(width for width in (1, 4, 8) if count < 256**width)
    return bytes([width]) + count.to_bytes(width, "little")


def pack(tag: int, key: bytes, content: bytes) -> bytes:
    return pack_count(2 + len(key) + len(content)) + struct.pack("<H", tag) + key + content


def pack_header(key: bytes, **fields: object) -> bytes:
    return pack(Tag.STREAM_HEADER, key, as_xml(**fields))


def as_xml(**fields: object) -> bytes:
    info = ElementTree.Element("info")
    for name, value in fields.items():
        ElementTree.SubElement(info, name).text = str(value)
    return b'<?xml version="1.0"?>' + bytes(ElementTree.tostring(info))
