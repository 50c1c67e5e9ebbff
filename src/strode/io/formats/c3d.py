"""C3D, from motion capture. The streams are `points` and `analog`."""

import warnings
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.stream import Header
from strode.data.table import unique_names
from strode.io.annotations import annotated
from strode.io.limits import check_size
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, Streams, parsing
from strode.support.extras import require_extra

KIND = "a C3D"
RESIDUAL = 3
"""After x, y and z. It is negative where a point was not seen."""
POINT_KINDS = ("ANGLE", "FORCE", "MOMENT", "POWER", "SCALAR")
"""A model's outputs are stored as points, with units of their own."""


class C3dReader(Reader):
    endings = (".c3d",)

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_extra("c3d", "C3D files need", "c3d")
        import c3d

        check_size(unpacked=path.stat().st_size)
        # It warns of every optional parameter that is missing.
        with parsing(path, KIND), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            trial = c3d.Reader(file)
            frames = [*trial.read_frames()]
        kinds = {"points": (_points, trial.point_used), "analog": (_analog, trial.analog_used)}
        return {name: partial(_stream, path, trial, read, frames) for name, (read, n) in kinds.items() if n and frames}


def _stream(path: Path, trial: Any, read: Any, frames: list[Any]) -> Stream:
    with parsing(path, KIND):
        values, labels, units = read(trial, frames)
        events = _events(trial)
    names = unique_names(labels)
    rate = float(str(trial.point_rate)) * (len(values) // len(frames))
    stream = Stream(
        Table.of(pd.DataFrame(values, columns=names)),
        rate=rate or None,
        notes=(CUT_SHORT,) * int(len(frames) < trial.frame_count),
        header=Header(channels={name: {"unit": unit} for name, unit in zip(names, units, strict=True)}),
    )
    if not (events and rate):
        return stream
    # Events count from frame 1, which a trial that was cropped no longer has.
    ends = np.array([0, len(values) - 1])
    clock = pd.Series((trial.first_frame - 1) / float(trial.point_rate) + ends / rate, ends)
    onsets, texts = zip(*events, strict=True)
    return annotated(stream, "events", clock, onsets, np.zeros(len(events)), texts)


def _points(trial: Any, frames: list[Any]) -> tuple[np.ndarray, list[str], list[str]]:
    points = np.stack([points for _, points, _ in frames])
    positions = np.where(points[..., RESIDUAL, None] < 0, np.nan, points[..., :RESIDUAL])
    labels = [label or f"point{n}" for n, label in enumerate(_texts(trial, "POINT:LABELS", trial.point_used), 1)]
    units = dict.fromkeys(labels, _texts(trial, "POINT:UNITS", 1)[0])
    for kind in POINT_KINDS:
        units |= dict.fromkeys(_texts(trial, f"POINT:{kind}S", len(labels)), _texts(trial, f"POINT:{kind}_UNITS", 1)[0])
    names = [f"{label}.{axis}" for label in labels for axis in "xyz"]
    return positions.reshape(len(frames), -1), names, [units[label] for label in labels for _ in "xyz"]


def _analog(trial: Any, frames: list[Any]) -> tuple[np.ndarray, list[str], list[str]]:
    labels = [label or f"ch{n}" for n, label in enumerate(_texts(trial, "ANALOG:LABELS", trial.analog_used), 1)]
    return np.hstack([analog for *_, analog in frames]).T, labels, _texts(trial, "ANALOG:UNITS", len(labels))


def _events(trial: Any) -> list[tuple[float, str]]:
    """Older files keep them in the header. The EVENT group gives each time as minutes and seconds."""
    times, used = trial.get("EVENT:TIMES"), trial.get("EVENT:USED")
    if times is None or not times.total_bytes:
        return [(float(time), str(label).strip(" \0")) for time, label in trial.header.events]
    seconds = (times.float_array.reshape(-1, 2) @ [60, 1])[: None if used is None else used.int16_value]
    words = [_texts(trial, f"EVENT:{name}", len(seconds)) for name in ("CONTEXTS", "LABELS")]
    return [(time, f"{context} {label}".strip()) for time, context, label in zip(seconds, *words, strict=True)]


def _texts(trial: Any, name: str, length: int) -> list[str]:
    """Just so many, and empty where there are too few. A list of over 255 goes on in LABELS2, and so on."""
    parts = takewhile(lambda part: part is not None, (trial.get(f"{name}{n if n > 1 else ''}") for n in count(1)))
    texts = [str(text).strip(" \0") for part in parts if part.total_bytes for text in np.ravel(part.string_array)]
    return (texts + [""] * length)[:length]
