"""XDF, as LabRecorder writes it. Clock offsets are applied, and the stamps are otherwise left as they came."""

import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.stream import Header
from strode.data.table import unique_names
from strode.io.annotations import annotated
from strode.io.limits import check_size
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.support.extras import require_device_library

STAMPS = "time_stamps"
DAMAGE_NOTE = "the file is cut short or damaged in places, and what could not be read was left out"
Recorded = dict[str, Any]


class XdfReader(Reader):
    endings = (".xdf", ".xdfz", ".xdf.gz")

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("XDF files", "pyxdf")
        import pyxdf

        check_size(unpacked=path.stat().st_size)
        with parsing(path, "an XDF"), _logged_errors() as errors:
            found = [stream for stream in pyxdf.load_xdf(path, dejitter_timestamps=False)[0] if len(stream[STAMPS])]
        notes = (DAMAGE_NOTE,) if errors.getvalue() else ()
        named = dict(zip(unique_names(_field(stream["info"], "name") for stream in found), found, strict=True))
        markers = {name: stream for name, stream in named.items() if _holds_markers(stream["info"])}
        return {name: partial(_stream, named[name], markers, notes) for name in named if name not in markers}


def _stream(recorded: Recorded, markers: dict[str, Recorded], notes: tuple[str, ...]) -> Stream:
    info, values, stamps = recorded["info"], recorded["time_series"], recorded[STAMPS]
    described = _children(_field(_field(info, "desc"), "channels"), "channel")
    channels = described if len(described) == values.shape[1] else [{}] * values.shape[1]
    labels = [_field(channel, "label") or f"ch{place}" for place, channel in enumerate(channels, 1)]
    _, *names = unique_names([STAMPS, *labels])
    table = pd.DataFrame(values, columns=names)
    table.insert(0, STAMPS, stamps)
    facts = {
        name: {"unit": _field(channel, "unit"), "type": _field(channel, "type") or _field(info, "type")}
        for name, channel in zip(names, channels, strict=True)
    }
    rate = _nominal_rate(info)
    stream = Stream(
        Table.of(table),
        rate=rate or None,
        hints={"stamps": STAMPS, "time_unit": "s"},
        notes=notes,
        steady=rate > 0,
        monotonic=True,
        header=Header(channels=facts),
    )
    for name, other in markers.items():
        texts = [" ".join(map(str, sample)) for sample in other["time_series"]]
        stream = annotated(stream, name, table[STAMPS], other[STAMPS], np.zeros(len(texts)), texts)
    return stream


def _holds_markers(info: Any) -> bool:
    """Text, or codes that are sent only when something happens."""
    is_typed_so = _field(info, "type").lower().startswith(("marker", "event", "trigger"))
    return bool(_field(info, "channel_format") == "string" or (is_typed_so and not _nominal_rate(info)))


def _nominal_rate(info: Any) -> float:
    return float(_field(info, "nominal_srate") or 0)


def _children(node: Any, name: str) -> Sequence[Any]:
    """pyxdf gives each XML element as a dict of lists, and an empty one as None."""
    return node.get(name, []) if isinstance(node, dict) else []


def _field(node: Any, name: str) -> Any:
    return next(iter(_children(node, name)), None) or ""


@contextmanager
def _logged_errors() -> Iterator[io.StringIO]:
    """pyxdf logs damage, and reads on."""
    logger, handler = logging.getLogger("pyxdf"), logging.StreamHandler(io.StringIO())
    handler.setLevel(logging.ERROR)
    logger.addHandler(handler)
    try:
        yield handler.stream
    finally:
        logger.removeHandler(handler)
