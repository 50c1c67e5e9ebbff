"""C3D, from motion capture. The streams are `points` and `analog`."""

import warnings
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.recording import counted
from strode.data.stream import Header
from strode.data.table import unique_names
from strode.errors import StrodeError
from strode.io.annotations import annotated
from strode.io.limits import check_size
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, Streams, parsing
from strode.support.extras import require_extra

KIND = "a C3D"
STAMPS = "time"
RESIDUAL = 3
"""After x, y and z. It is negative where a point was not seen."""
POINT_KINDS = ("ANGLE", "FORCE", "MOMENT", "POWER", "SCALAR")
"""A model's outputs are stored as points, with units of their own."""


class C3dReader(Reader):
    endings = (".c3d",)

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_extra("c3d", "C3D files need", "c3d")
        import c3d

        class Trial(c3d.Reader):  # type: ignore[misc]
            @property
            def analog_rate(self) -> np.float64:
                """The library wants an exact multiple, and in single precision 599.4 is none of 59.94."""
                return np.float64(self.point_rate) * int(self.header.analog_per_frame)

        check_size(unpacked=path.stat().st_size)
        # It warns of every optional parameter that is missing.
        with parsing(path, KIND), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            trial = Trial(file)
            frames = [*trial.read_frames()]
        if not trial.point_rate > 0:
            raise StrodeError(f"{path} is damaged: it states a rate of {trial.point_rate:g} frames a second")
        kinds = {"points": (_points, trial.point_used), "analog": (_analog, trial.analog_used)}
        return {name: partial(_stream, path, trial, read, frames) for name, (read, n) in kinds.items() if n and frames}


def _stream(path: Path, trial: Any, read: Any, frames: list[Any]) -> Stream:
    with parsing(path, KIND):
        values, labels, units = read(trial, frames)
        events = _events(trial)
    _, *names = unique_names([STAMPS, *labels])
    table = pd.DataFrame(values, columns=names)
    notes = [CUT_SHORT] * int(len(frames) < trial.frame_count)
    # Before the subject enters the cameras' view, and after it leaves, nothing is lost.
    in_view = table.loc[table.first_valid_index() : table.last_valid_index()]
    if unseen := len(table) - len(in_view):
        notes.append(f"left out {counted(unseen, 'frame')} at the ends, in which no point is seen")
    # Time counts from frame 1, which a trial that was cropped no longer has.
    per_frame = len(table) // len(frames)
    rate = float(str(trial.point_rate)) * per_frame
    times = pd.Series((max(0, trial.first_frame - 1) * per_frame + in_view.index) / rate)
    starts_late = bool(times[0])
    table = in_view.reset_index(drop=True)
    stream = Stream(
        Table.of(pd.concat([times.rename(STAMPS), table], axis=1) if starts_late else table),
        rate=rate,
        hints={"stamps": STAMPS, "time_unit": "s"} if starts_late else {},
        notes=tuple(notes),
        monotonic=starts_late,
        header=Header(channels={name: {"unit": unit} for name, unit in zip(names, units, strict=True)}),
    )
    onsets = np.array([time for time, _ in events])
    return annotated(stream, "events", times, onsets, 0 * onsets, [text for _, text in events])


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
