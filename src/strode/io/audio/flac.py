"""A FLAC file's metadata blocks: its tags, pictures and cue sheet."""

import shutil
from pathlib import Path
from typing import BinaryIO

import numpy as np

from strode.io.audio.wav import Move

MAGIC = b"fLaC"
STREAM_INFO, PADDING, SEEK_TABLE, COMMENTS, CUE_SHEET = 0, 1, 3, 4, 5
IS_LAST = 0x80
ID3_HEAD = 10
SHEET_HEAD, TRACK_BYTES, INDEX_BYTES, IS_CD_BYTE = 396, 36, 12, 136
Block = tuple[int, bytes]


def has_tags(path: Path) -> bool:
    with path.open("rb") as file:
        blocks = _metadata(file)[1]
    return any(
        b"=" in content if kind == COMMENTS else kind not in (STREAM_INFO, PADDING, SEEK_TABLE)
        for kind, content in blocks
    )


def join(source: Path, encoded: BinaryIO, move: Move, path: Path) -> None:
    """The frames of `encoded` under the metadata of `source`. Its seek table would be wrong, and is left out."""
    with source.open("rb") as file:
        prefix, old = _metadata(file)
    blocks = [block for block in _metadata(encoded)[1] if block[0] == STREAM_INFO]
    blocks += [
        (kind, _moved_sheet(content, move) if kind == CUE_SHEET else content)
        for kind, content in old
        if kind not in (STREAM_INFO, SEEK_TABLE)
    ]
    with path.open("wb") as file:
        file.write(prefix + MAGIC)
        for place, (kind, content) in enumerate(blocks, 1):
            file.write(bytes([kind | IS_LAST * (place == len(blocks))]) + len(content).to_bytes(3) + content)
        shutil.copyfileobj(encoded, file)


def _metadata(file: BinaryIO) -> tuple[bytes, list[Block]]:
    """Any ID3 tag before the stream, and the blocks. The file is left at its first frame."""
    file.seek(0)
    head = file.read(ID3_HEAD)
    # ID3 gives its size in four bytes of seven bits.
    size = ID3_HEAD + sum(byte << 7 * n for n, byte in enumerate(head[:5:-1])) if head.startswith(b"ID3") else 0
    file.seek(0)
    prefix, blocks = file.read(size), list[Block]()
    is_last = file.read(len(MAGIC)) != MAGIC
    while not is_last and (head := file.read(4)):
        blocks.append((head[0] & ~IS_LAST, file.read(int.from_bytes(head[1:]))))
        is_last = bool(head[0] & IS_LAST)
    return prefix, blocks


def _moved_sheet(content: bytes, move: Move) -> bytes:
    """A track has its first sample, and then indices that count from it."""
    sheet, track = bytearray(content), SHEET_HEAD
    while track + TRACK_BYTES <= len(sheet):
        end = track + TRACK_BYTES + INDEX_BYTES * sheet[track + TRACK_BYTES - 1]
        places = [track, *range(track + TRACK_BYTES, end, INDEX_BYTES)]
        first, *indices = (int.from_bytes(sheet[place : place + 8]) for place in places)
        moved = move(np.array([0, *indices], float) + first).round().astype(np.int64)
        moved[1:] -= moved[0]
        for place, sample in zip(places, moved.tolist(), strict=True):
            sheet[place : place + 8] = sample.to_bytes(8)
        track = end
    # A CD's tracks must begin on its sectors, and moved ones do not.
    if sheet != content:
        sheet[IS_CD_BYTE] = 0
    return bytes(sheet)
