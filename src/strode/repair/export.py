"""A resampled recording as the command writes it: with the user's other columns, or as a device file."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from strode.data import Floats, Timing
from strode.data.table import listed, unique_names
from strode.errors import StrodeError
from strode.io.clocks import is_clock
from strode.io.formats.audio import write_audio
from strode.io.formats.edf import write_edf
from strode.io.formats.fif import write_fif
from strode.io.numbers import to_numbers
from strode.io.recorded import EvenRecording
from strode.repair.even_rows import LONGEST_FILLED, EvenRows
from strode.repair.markers import marker_events

WRITERS: dict[str, Callable[[EvenRecording, Path], list[str]]] = {
    ".edf": write_edf,
    ".bdf": write_edf,
    ".wav": write_audio,
    ".flac": write_audio,
    ".fif": write_fif,
}


def with_other_columns(timing: Timing, even: pd.DataFrame, as_typed: bool) -> pd.DataFrame:
    """Columns that are neither signal nor markers stay with their real rows. `as_typed` keeps real cells' spelling."""
    cells = timing._basis.stream.cells()
    cells = cells.set_axis(unique_names(list(cells.columns)), axis=1).reset_index(drop=True)
    sources, is_real = even.index.fillna(-1).astype("int64"), np.asarray(even.index.notna())
    others = cells.drop(columns=even.columns, errors="ignore")
    # Whole numbers and flags must stay so beside the empty cells of invented rows. Arrow's already can.
    for name in [name for name, kind in others.dtypes.items() if not isinstance(kind, pd.ArrowDtype)]:
        others[name] = others[name].convert_dtypes(convert_floating=False)
    joined = others.reindex(sources).reset_index(drop=True).join(even.reset_index(drop=True))
    for name in (name for name in timing.columns if as_typed and name in cells):
        # Beside predicted numbers, a decimal comma would make the column unreadable.
        if pd.api.types.infer_dtype(cells[name]) == "string" and not cells[name].str.contains(",").any():
            typed = cells[name].reindex(sources).reset_index(drop=True)
            joined[name] = typed.where(is_real, joined[name][~is_real].dropna().map(repr)).fillna("")
    return joined[[*cells.columns, *even.columns.difference(cells.columns, sort=False)]]


def check_device_file(path: Path, has_scale: bool) -> None:
    if path.suffix.lower() in WRITERS and not has_scale:
        raise StrodeError(f"a {path.suffix} file needs a rate: give --rate, --duration, --stamps or --anchors")


def write_device_file(timing: Timing, even: pd.DataFrame, rows: EvenRows, rate: float | None, path: Path) -> list[str]:
    """Numeric columns become channels, and text markers and losses become annotations. Gives notes on what was lost."""
    basis, ending = timing._basis, path.suffix.lower()
    if rows.sequence[-1] > 0:
        raise StrodeError(f"one {ending} file cannot hold several sequences; write a table")
    table, rate = with_other_columns(timing, even, as_typed=False), float(f"{rate or timing.rate:.10g}")
    channels, notes, left_out = {}, [_losses(timing, rows, rate)], []
    for name in table.columns[: len(basis.stream.columns)]:
        values = None if name in basis.stream.annotations else _numbers(table[name], name)
        if values is None and name in basis.markers:
            notes.append(marker_events(timing, rows, name))
            left_out += [name] * (WRITERS[ending] is write_audio)
        elif values is not None and (name in timing.columns or name in basis.markers):
            channels[name] = values if name in timing.columns else np.nan_to_num(values)
        elif values is None or np.isnan(values).all() or is_clock(name, values, rows.sequence):
            left_out.append(name)
        else:
            channels[name] = np.asarray(pd.Series(values).ffill())
    spans = pd.concat(notes).sort_values("start", kind="stable")
    annotations = pd.DataFrame(
        {"onset": spans.start / rate, "duration": (spans.stop - spans.start) / rate, "text": spans.text}
    )
    written = WRITERS[ending](
        EvenRecording(pd.DataFrame(channels), rate, annotations, basis.stream.header, basis.markers), path
    )
    return written + [f"the {ending} file has no place for {listed(left_out)}"] * bool(left_out)


def _numbers(cells: pd.Series, name: str) -> Floats | None:
    """None for text, and for codes mixed with words."""
    with suppress(StrodeError):
        return to_numbers(cells, name)
    return None


def _losses(timing: Timing, rows: EvenRows, rate: float) -> pd.DataFrame:
    """The `start` and `stop`, in output rows, of each stretch that had no real samples."""
    slots, tick = rows.slots[rows.real], rate * timing._basis.step
    lengths = np.diff(rows.series.clock)
    is_empty = np.isin(np.arange(len(lengths)), rows.places.row[rows.in_outage]) | (lengths > LONGEST_FILLED + 1)
    after = np.flatnonzero((lengths > 1.5) & (timing.p_lost is not None) | is_empty)
    texts = np.where(is_empty[after], "BAD_outage", "BAD_loss")
    return pd.DataFrame(
        {"start": np.minimum(slots[after] + tick, slots[after + 1]), "stop": slots[after + 1], "text": texts}
    )
