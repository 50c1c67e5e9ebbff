"""The three containers of messages: ROS 1's bag, MCAP, and ROS 2's SQLite. Each may have been cut short by a crash."""

import bz2
import io
import os
import shutil
import sqlite3
import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from rosbags import rosbag1

BAG_MAGIC = b"#ROSBAG V2.0\n"
MCAP_MAGIC = b"\x89MCAP0\r\n"
MCAP_RECORD = struct.Struct("<BQ")
"""Each begins with its kind and length."""
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MESSAGE, CHUNK, CONNECTION = b"\x02", b"\x05", b"\x07"
"""Kinds of record in a ROS 1 bag."""


class Channel(NamedTuple):
    topic: str
    message_type: str
    encoding: str
    """Of the messages: ros1, cdr, json or another."""
    definition: str
    """Of the type and those that it uses. Older ROS 2 bags have none."""


class Message(NamedTuple):
    channel: Channel
    arrival: int
    """In nanoseconds, on the recorder's clock."""
    content: bytes


class Storage(ABC):
    """A whole file is read by its index. One that is cut short has none, and is read from the start for each topic."""

    def __init__(self, path: Path) -> None:
        self._folders: list[TemporaryDirectory[str]] = []
        self.path = self._unpacked(path) if path.suffix.lower() == ".zstd" else path.absolute()
        self.is_cut = False
        self._index = self._indexed_counts()
        self.counts = self._index or Counter(message.channel for message in self._scan())

    def messages(self, topic: str) -> Iterator[Message]:
        for message in self._indexed(topic) if self._index else self._scan():
            if message.channel.topic == topic:
                # ROS 2 can compress each message by itself.
                is_packed = message.channel.encoding == "cdr" and message.content.startswith(ZSTD_MAGIC)
                yield message._replace(content=zstandard.decompress(message.content)) if is_packed else message

    @abstractmethod
    def _indexed_counts(self) -> Counter[Channel] | None: ...

    @abstractmethod
    def _indexed(self, topic: str) -> Iterator[Message]: ...

    @abstractmethod
    def _scan(self) -> Iterator[Message]: ...

    def _temporary(self, name: str) -> Path:
        """A place that lasts as long as this object."""
        self._folders.append(TemporaryDirectory())
        return Path(self._folders[-1].name, name)

    def _unpacked(self, path: Path) -> Path:
        copy = self._temporary(path.stem)
        with path.open("rb") as packed, copy.open("wb") as plain:
            zstandard.ZstdDecompressor().copy_stream(packed, plain)
        return copy


class Ros1Bag(Storage):
    def _indexed_counts(self) -> Counter[Channel] | None:
        with suppress(rosbag1.ReaderError), rosbag1.Reader(self.path) as bag:
            return sum((Counter({self._channel(c): c.msgcount}) for c in bag.connections), Counter())
        self.is_cut = True
        return None

    def _indexed(self, topic: str) -> Iterator[Message]:
        with rosbag1.Reader(self.path) as bag:
            connections = [connection for connection in bag.connections if connection.topic == topic]
            for connection, arrival, content in bag.messages(connections) if connections else ():
                yield Message(self._channel(connection), arrival, content)

    @staticmethod
    def _channel(connection: Any) -> Channel:
        return Channel(connection.topic, connection.msgtype, "ros1", connection.msgdef.data)

    def _scan(self) -> Iterator[Message]:
        """rosbags opens no bag without an index."""
        channels = {}
        with self.path.open("rb") as file:
            if file.read(len(BAG_MAGIC)) != BAG_MAGIC:
                raise ValueError("it does not begin as a bag of version 2.0 does")
            for fields, content in _bag_records(file):
                if fields[b"op"] == CONNECTION:
                    stated = _bag_fields(content)
                    message_type = stated[b"type"].decode().replace("/", "/msg/")
                    definition = stated[b"message_definition"].decode()
                    channels[fields[b"conn"]] = Channel(fields[b"topic"].decode(), message_type, "ros1", definition)
                elif fields[b"op"] == MESSAGE:
                    seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                    yield Message(channels[fields[b"conn"]], seconds * 10**9 + nanoseconds, content)


def _bag_records(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """The header and content of each whole record, with the chunks unpacked as far as they go."""
    while b"op" in (fields := _bag_fields(file.read(int.from_bytes(file.read(4), "little")))):
        if len(stated := file.read(4)) < 4:
            return
        length = int.from_bytes(stated, "little")
        if fields[b"op"] != CHUNK:
            if len(content := file.read(length)) == length:
                yield fields, content
        # A chunk that was never closed states a length of 0. Uncompressed, its records simply follow.
        elif fields[b"compression"] != b"none":
            unpacker = bz2.BZ2Decompressor() if fields[b"compression"] == b"bz2" else lz4.frame.LZ4FrameDecompressor()
            yield from _bag_records(io.BytesIO(unpacker.decompress(file.read(length or -1))))


def _bag_fields(header: bytes) -> dict[bytes, bytes]:
    fields, file = {}, io.BytesIO(header)
    while length := int.from_bytes(file.read(4), "little"):
        name, _, value = file.read(length).partition(b"=")
        fields[name] = value
    return fields


class Mcap(Storage):
    def _indexed_counts(self) -> Counter[Channel] | None:
        with self.path.open("rb") as file:
            reader = SeekingReader(file)
            file.seek(-len(MCAP_MAGIC), io.SEEK_END)
            self.is_cut = file.read() != MCAP_MAGIC
            summary = None if self.is_cut else reader.get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes and summary.channels):
            return None
        counts = Counter[Channel]()
        for number, count in summary.statistics.channel_message_counts.items():
            channel = summary.channels[number]
            counts[self._channel(channel, summary.schemas.get(channel.schema_id))] += count
        return counts

    def _indexed(self, topic: str) -> Iterator[Message]:
        channels: dict[int, Channel] = {}
        with self.path.open("rb") as file:
            for schema, channel, message in SeekingReader(file).iter_messages([topic]):
                if channel.id not in channels:
                    channels[channel.id] = self._channel(channel, schema)
                yield Message(channels[channel.id], message.log_time, message.data)

    @staticmethod
    def _channel(channel: records.Channel, schema: records.Schema | None) -> Channel:
        described = (schema.name, schema.data.decode(errors="replace")) if schema else ("", "")
        return Channel(channel.topic, described[0], channel.message_encoding, described[1])

    def _scan(self) -> Iterator[Message]:
        schemas, channels = {}, {}
        for record in self._records():
            if isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Channel):
                channels[record.id] = self._channel(record, schemas.get(record.schema_id))
            elif isinstance(record, records.Message):
                yield Message(channels[record.channel_id], record.log_time, record.data)

    def _records(self) -> Iterator[records.McapRecord]:
        """The library drops all of a chunk that is cut, and a short recording has only one. So they are opened here."""
        with self.path.open("rb") as file:
            file.seek(len(MCAP_MAGIC))
            for record in _mcap_records(file):
                if not isinstance(record, records.Chunk):
                    yield record
                    continue
                content = record.data
                if record.compression == "zstd":
                    content = zstandard.ZstdDecompressor().decompressobj().decompress(content)
                elif record.compression == "lz4":
                    content = lz4.frame.LZ4FrameDecompressor().decompress(content)
                yield from _mcap_records(io.BytesIO(content))


def _mcap_records(file: BinaryIO) -> Iterator[records.McapRecord]:
    """Each whole record that bears on messages, and what there is of a last chunk."""
    start, end = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(start)
    while file.tell() + MCAP_RECORD.size <= end:
        kind, length = MCAP_RECORD.unpack(file.read(MCAP_RECORD.size))
        content = file.read(min(length, end))
        fields = ReadDataStream(io.BytesIO(content))
        if kind == Opcode.CHUNK:
            with suppress(McapError, struct.error, OverflowError):
                yield records.Chunk.read(fields)
        # Zeros are space that was reserved and never filled.
        elif len(content) < length or not kind:
            return
        elif kind == Opcode.MESSAGE:
            yield records.Message.read(fields, length)
        elif kind in (Opcode.SCHEMA, Opcode.CHANNEL):
            yield (records.Schema if kind == Opcode.SCHEMA else records.Channel).read(fields)


class Sqlite(Storage):
    def _indexed_counts(self) -> Counter[Channel] | None:
        self._drop_unfinished_page()
        with closing(self._connected()) as database:
            tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(database.execute(query) if "message_definitions" in tables else ())
            topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
            self._channels = {
                key: Channel(name, kind, how, definitions.get(kind, "")) for key, name, kind, how in topics
            }
            with suppress(sqlite3.DatabaseError):
                return Counter(self._channels[key] for (key,) in database.execute("SELECT topic_id FROM messages"))
        self.is_cut = True
        return None

    def _indexed(self, topic: str) -> Iterator[Message]:
        return self._selected("WHERE topic_id IN (SELECT id FROM topics WHERE name = ?)", topic)

    def _scan(self) -> Iterator[Message]:
        return self._selected("")

    def _selected(self, condition: str, *values: str) -> Iterator[Message]:
        query = f"SELECT topic_id, timestamp, data FROM messages {condition} ORDER BY id"
        with closing(self._connected()) as database:
            try:
                for key, arrival, content in database.execute(query, values):
                    yield Message(self._channels[key], arrival, content)
            except sqlite3.DatabaseError:
                self.is_cut = True

    def _drop_unfinished_page(self) -> None:
        """From a copy. SQLite would read zeros for the page's missing part."""
        with closing(self._connected()) as database:
            [(page_bytes,)] = database.execute("PRAGMA page_size")
        size = self.path.stat().st_size
        if size % page_bytes:
            self.is_cut = True
            self.path = Path(shutil.copyfile(self.path, self._temporary(self.path.name)))
            os.truncate(self.path, size - size % page_bytes)

    def _connected(self) -> sqlite3.Connection:
        """Nothing is written beside the file, unless a crash left its last messages in a write-ahead log."""
        log = Path(f"{self.path}-wal")
        mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
        database = sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True)
        # Without this, a file that is shorter than its header says is refused whole.
        database.execute("PRAGMA writable_schema = ON")
        return database


def open_storage(path: Path) -> Storage:
    name = path.name.lower().removesuffix(".zstd")
    return (Mcap if name.endswith(".mcap") else Sqlite if name.endswith(".db3") else Ros1Bag)(path)
