"""A WAV file's chunks, and the marks that they hold."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from strode.data import Floats
from strode.errors import StrodeError

HEAD = struct.Struct("<4sI")
CUE = np.dtype([("id", "<u4"), ("position", "<u4"), ("chunk", "S4"), ("starts", "<u4", 2), ("sample", "<u4")])
UNKNOWN_SIZE = 2**32 - 1
"""In RF64, the real size is then in `ds64`."""
STALE = (b"MD5 ", b"levl", b"PEAK")
"""Sums and summaries of the samples, which a repair would make wrong."""
SAMPLER_HEAD, SAMPLER_LOOP = 36, 24
SYNC_POINT = re.compile(rb"(?<=>RELATIVE<)((?:(?!</SYNC_POINT>).)*?<SYNC_POINT_LOW>\s*)([0-9]+)", re.DOTALL)
Chunk = tuple[bytes, bytes]
Move = Callable[[Floats], Floats]


class Mark(NamedTuple):
    """In samples."""

    start: int
    length: int
    text: str


@dataclass(frozen=True)
class Wave:
    form: bytes
    chunks: list[Chunk]
    """Each one's name and content. The `data` chunk has its place among them, and no content."""
    data: range = range(0)
    """The bytes of the samples, as far as the file has them."""
    is_as_stated: bool = True

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None unless the file is a little-endian WAV."""
        chunks, data, is_as_stated, file_size = list[Chunk](), range(0), True, path.stat().st_size
        with path.open("rb") as file:
            start = file.read(12)
            if start[:4] not in (b"RIFF", b"RF64", b"BW64") or start[8:] != b"WAVE":
                return None
            while _is_chunk(head := file.read(HEAD.size)):
                name, size = HEAD.unpack(head)
                here = file.tell()
                if name == b"data":
                    if size == UNKNOWN_SIZE and b"ds64" in dict(chunks):
                        size = int.from_bytes(dict(chunks)[b"ds64"][8:16], "little")
                    # A recorder that crashed never came back to write the size.
                    is_unfinished = not size and here < file_size and not _is_chunk(file.read(HEAD.size))
                    data = range(here, file_size if is_unfinished else min(here + size, file_size))
                    is_as_stated, size = len(data) == size, len(data)
                if here + size <= file_size:
                    chunks.append((name, b"" if name == b"data" else file.read(size)))
                file.seek(here + size)
                # Some writers leave out the byte that pads a chunk of odd size.
                if size % 2 and file.read(1) not in (b"\0", b""):
                    file.seek(here + size)
        return cls(start[:4], chunks, data, is_as_stated) if b"data" in dict(chunks) else None

    def marks(self) -> list[Mark]:
        texts, lengths = {}, {}
        for name, content in self.chunks:
            for kind, body in _subchunks(content) if _holds_labels(name, content) else ():
                if kind == b"labl":
                    texts[body[:4]] = body[4:].partition(b"\0")[0].decode(errors="replace")
                elif kind == b"ltxt":
                    lengths[body[:4]] = int.from_bytes(body[4:8], "little")
        points = [(point["id"].tobytes(), int(point["sample"])) for point in self._points()]
        return [Mark(start, lengths.get(key, 0), texts.get(key) or "cue") for key, start in points]

    def moved(self, move: Move) -> Self:
        """With every sample number put through `move`."""

        def to(samples: object) -> np.ndarray:
            given = np.asarray(samples, float)
            return move(given.ravel()).round().clip(0, UNKNOWN_SIZE).astype("<u4").reshape(given.shape)

        starts = {point["id"].tobytes(): int(point["sample"]) for point in self._points()}
        chunks = []
        for name, content in self.chunks:
            if name == b"cue ":
                points = self._points().copy()
                points["position"], points["sample"] = to(points["position"]), to(points["sample"])
                content = content[:4] + points.tobytes()
            elif _holds_labels(name, content):
                parts = []
                for kind, body in _subchunks(content):
                    if kind == b"ltxt" and body[:4] in starts:
                        first, last = to(np.array([0, int.from_bytes(body[4:8], "little")]) + starts[body[:4]])
                        body = body[:4] + (last - first).tobytes() + body[8:]
                    parts.append(_packed(kind, body))
                content = b"adtl" + b"".join(parts)
            elif name == b"smpl" and len(content) >= SAMPLER_HEAD:
                count = min(int.from_bytes(content[28:32], "little"), (len(content) - SAMPLER_HEAD) // SAMPLER_LOOP)
                loops = np.frombuffer(content, "<u4", 6 * count, SAMPLER_HEAD).reshape(-1, 6).copy()
                loops[:, 2:4] = to(loops[:, 2:4])
                content = content[:SAMPLER_HEAD] + loops.tobytes() + content[SAMPLER_HEAD + loops.nbytes :]
            elif name == b"iXML":
                content = SYNC_POINT.sub(lambda found: found[1] + b"%d" % to(int(found[2])), content)
            chunks += [(name, content)] * (name not in STALE)
        return type(self)(self.form, chunks)

    def with_marks(self, marks: Sequence[Mark]) -> Self:
        """Each is a cue point with a label, and a region if it has a length."""
        if not marks:
            return self
        old, new = self._points(), np.zeros(len(marks), CUE)
        new["id"] = np.setdiff1d(np.arange(1, len(old) + len(new) + 1), old["id"])[: len(new)]
        new["position"] = new["sample"] = np.clip([mark.start for mark in marks], 0, UNKNOWN_SIZE)
        new["chunk"] = b"data"
        labels = [content[4:] for name, content in self.chunks if _holds_labels(name, content)]
        for key, mark in zip(new["id"].tolist(), marks, strict=True):
            labels.append(_packed(b"labl", struct.pack("<I", key) + mark.text.encode() + b"\0"))
            labels += [_packed(b"ltxt", struct.pack("<II4s8x", key, mark.length, b"rgn "))] * bool(mark.length)
        cues = struct.pack("<I", len(old) + len(new)) + old.tobytes() + new.tobytes()
        others = [chunk for chunk in self.chunks if chunk[0] != b"cue " and not _holds_labels(*chunk)]
        return type(self)(self.form, [*others, (b"cue ", cues), (b"LIST", b"adtl" + b"".join(labels))])

    def write(self, path: Path, frames: int, frame_bytes: int, samples: Iterable[bytes]) -> None:
        """Past 4 GB the file becomes RF64."""
        data_size = frames * frame_bytes
        count = struct.pack("<I", min(frames, UNKNOWN_SIZE))
        chunks = [(name, count + content[4:] if name == b"fact" else content) for name, content in self.chunks]
        chunks = [chunk for chunk in chunks if chunk[0] != b"ds64"]
        size = len(b"WAVE") + sum(len(_packed(*chunk)) for chunk in chunks) + data_size + data_size % 2
        form = b"RF64" if self.form == b"RIFF" and size >= UNKNOWN_SIZE else self.form
        if is_long := form != b"RIFF":
            sizes = struct.Struct("<QQQ4x")
            chunks.insert(0, (b"ds64", sizes.pack(size + HEAD.size + sizes.size, data_size, frames)))
        with path.open("wb") as file:
            file.write(HEAD.pack(form, UNKNOWN_SIZE if is_long else size) + b"WAVE")
            for name, content in chunks:
                if name != b"data":
                    file.write(_packed(name, content))
                    continue
                file.write(HEAD.pack(name, UNKNOWN_SIZE if is_long else data_size))
                if sum(map(file.write, samples)) != data_size:
                    raise StrodeError("the input changed while it was being read")
                file.write(bytes(data_size % 2))

    def _points(self) -> np.ndarray:
        content = dict(self.chunks).get(b"cue ", b"")[4:]
        return np.frombuffer(content, CUE, len(content) // CUE.itemsize)


def _is_chunk(head: bytes) -> bool:
    return len(head) == HEAD.size and bool(re.match(b"[ -~]{4}", head))


def _holds_labels(name: bytes, content: bytes) -> bool:
    return name == b"LIST" and content.startswith(b"adtl")


def _subchunks(content: bytes) -> Iterator[Chunk]:
    place = len(b"adtl")
    while place + HEAD.size <= len(content):
        name, size = HEAD.unpack_from(content, place)
        yield name, content[place + HEAD.size : place + HEAD.size + size]
        place += HEAD.size + size + size % 2


def _packed(name: bytes, content: bytes) -> bytes:
    return HEAD.pack(name, len(content)) + content + bytes(len(content) % 2)
