"""Empatica E4 exports. They have no header: the first line is the start, and the second is the rate."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from strode.data import Stream
from strode.data.stream import Header
from strode.io.formats.text import TITLE_BYTES, parse_text
from strode.io.reader import Reader, ReadOptions
from strode.io.text.decoding import Lines

_START = rb"(?P<start>[12][0-9]{9}(?:\.[0-9]+)?|20[0-9-]{8} [0-9:]{8}(?:\.[0-9]+)?)"
_HEAD = re.compile(
    _START + rb"(?:, ?IBI|(?P<axes>(?:, ?(?P=start)){2})?\r?\n"
    rb"(?P<rate>[1-9][0-9]{0,2}(?:\.0+)?)(?(axes)(?:, ?(?P=rate)){2}))\r?\n"
)
"""Acceleration has both in each of its three columns. Heartbeats have the word IBI, and no rate."""


class EmpaticaReader(Reader):
    options = ("separator",)

    def claims(self, path: Path, options: ReadOptions) -> bool:
        with suppress(OSError):
            return path.is_file() and _HEAD.match(_first_bytes(path)) is not None
        return False

    def read(self, path: Path, options: ReadOptions) -> Stream:
        lines = Lines(path)
        blocks = iter(lines)
        first = next(blocks)
        head = _HEAD.match(first)
        assert head is not None
        names = b"time,IBI" if not head["rate"] else b"x,y,z" if head["axes"] else b"value"
        stream = parse_text(
            chain([names + b"\n" + first[head.end() :]], blocks), ",", lambda: lines.is_cut, head[0].count(b"\n")
        )
        written = head["start"].decode()
        start = pd.Timestamp(written, tz="UTC") if "-" in written else pd.Timestamp(float(written), unit="s", tz="UTC")
        note = f"read as an Empatica export that starts at {start:%Y-%m-%d %H:%M:%S} UTC"
        stream = replace(stream, notes=(note, *stream.notes), header=Header(start.floor("us").to_pydatetime()))
        if head["rate"]:
            return replace(stream, rate=float(head["rate"]))
        return replace(stream, hints={"stamps": "time", "time_unit": "s"}, steady=False)


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(TITLE_BYTES)
