"""Stamps that rise too evenly to be measured: computed from the row number, or straightened by a loader."""

from dataclasses import replace

import numpy as np
import pandas as pd

from strode.clock.search import LONG
from strode.data import Floats, Ints, Readings, known_pairs
from strode.inference.position_model import MOST_RATE_ERROR, PositionModel, TimeScale, choose_period
from strode.inference.positions import PositionLikelihood

SAME_RATE, FEWEST_ROWS = 1e-4, 8
FINE = 0.6
"""A resolution below this share of a period rounds the stamps. A coarser one is their step."""
PROBED_ROWS = 128
LONG_PIECE = 100
"""Rows, from which a piece's slope is well measured."""


def straight_pieces(stamps: Readings, sequence: Ints) -> Ints | None:
    """A label for each row's piece, if the stamps are a straight line between long breaks. Otherwise None."""
    if _is_plainly_uneven(stamps):
        return None
    earlier, later = known_pairs(stamps.seconds, sequence)
    steps = (stamps.seconds[later] - stamps.seconds[earlier]) / (later - earlier)
    if len(steps) < 3 or np.mean(later - earlier) > 1.5 or (usual := np.median(steps)) <= 0:
        return None
    cuts = np.diff(sequence, prepend=-1) > 0
    cuts[later[np.abs(steps / usual - 1) > LONG]] = True
    piece = np.cumsum(cuts) - 1
    rounding = stamps.resolution if stamps.resolution < FINE * usual else 0.0
    # Any few stamps may lie on a line by chance.
    if len(piece) < FEWEST_ROWS * (piece[-1] + 1) and np.ptp(steps) > SAME_RATE * usual + 2 * rounding:
        return None
    slope, line = _lines(stamps.seconds, piece)
    if np.nanmax(np.abs(stamps.seconds - line)) > 1.01 * rounding + 1e-4 * usual + 4 * np.spacing(abs(stamps.origin)):
        return None
    # A loader fits each piece its own slope. A true clock keeps one across its outages.
    long = np.bincount(piece)[piece] > LONG_PIECE
    differ = long.any() and np.ptp(slope[long]) > SAME_RATE * usual + 4 * rounding / LONG_PIECE
    return piece if piece[-1] == sequence[-1] or differ else None


def _is_plainly_uneven(stamps: Readings) -> bool:
    """Measured stamps show it in their first few steps, which is far quicker than fitting lines."""
    steps = np.sort(np.diff(stamps.seconds[:PROBED_ROWS]))
    if len(steps := steps[np.isfinite(steps)]) < PROBED_ROWS // 2:
        return False
    low, high = steps[len(steps) // 4], steps[-len(steps) // 4]
    return bool(high - low > 4.1 * stamps.resolution + 4e-4 * high + 16 * np.spacing(abs(stamps.origin)))


def _lines(seconds: Floats, piece: Ints) -> tuple[Floats, Floats]:
    """The slope and the value, at each row, of the line through its piece's first and last stamps."""
    table = pd.DataFrame({"row": np.arange(len(seconds)) + 0 * seconds, "seconds": seconds}).groupby(piece)
    (row, start), (last_row, end) = table.transform("first").to_numpy().T, table.transform("last").to_numpy().T
    slope = (end - start) / np.maximum(last_row - row, 1)
    return slope, start + slope * (np.arange(len(seconds)) - row)


def _period(model: PositionModel, per_row: float, rounding: float) -> tuple[float, bool]:
    """The seconds in a cell, and whether the line was fitted to true times, losses and all.

    `rounding` is the share by which the stamps' resolution leaves `per_row` in doubt.
    """
    transitions = model.transitions
    elapsed = model.elapsed
    rate = 1 / (model.nominal or per_row)
    # A line computed from the row number has the nominal rate, which is a round number.
    rate, tolerance = (rate, SAME_RATE) if model.nominal else (float(f"{rate:.4g}"), 1e-6)
    if abs(per_row * rate - 1) < tolerance + rounding:
        return model.nominal or per_row / elapsed.unit(transitions), False
    cells = np.diff(elapsed.cells)[~transitions.first[1:]]
    return choose_period(
        per_row / cells.mean(), (elapsed.doubt + 0.02 * (cells - 1).sum() + 2) / cells.sum(), model.nominal
    ), True


def with_straight_stamps(model: PositionModel, stamps: Readings) -> PositionModel:
    """One line in each sequence gives a start and a rate, and says nothing of where samples were lost."""
    transitions = model.transitions
    cells = model.elapsed.cells
    earlier, later = known_pairs(stamps.seconds, transitions.sequence)
    span = float((stamps.seconds[later] - stamps.seconds[earlier]).sum())
    per_row = span / float((later - earlier).sum())
    period, fitted = _period(model, per_row, stamps.resolution / span * (stamps.resolution < FINE * per_row))
    residuals = pd.Series(stamps.seconds - period * cells).groupby(transitions.sequence)
    how = "a loader had straightened them" if fitted else "computed from the row number"
    note = f"the stamps rise evenly, as if {how}, so they give only the start and the rate"
    offset = residuals.transform("mean" if fitted else "first").fillna(0).to_numpy()
    model = model.adding(notes=[note], scale=TimeScale(period, offset))
    rows = transitions.running(np.ones(len(cells))) - 1
    ticks = rows * per_row / period
    if not (fitted and period == model.nominal and not model.likelihoods and per_row > period * (1 - MOST_RATE_ERROR)):
        return model
    # Against the nominal rate, the line's slope also counts the losses, roughly.
    spread = 1 + np.sqrt(np.abs(ticks - rows))
    last = np.roll(transitions.first, -1)
    centre = np.where(last, ticks, np.nan)
    total = PositionLikelihood(
        centre,
        centre - 4 * spread,
        centre + 4 * spread,
        lambda at, cells: -2 * np.log1p(((cells - centre[at]) / spread[at]) ** 2 / 3),
    )
    return model.adding(PositionLikelihood.exactly(np.where(transitions.first, 0.0, np.nan)), total)


def unstraightened(model: PositionModel, stamps: Readings, piece: Ints) -> tuple[Readings, float]:
    """A few stamps for each piece, laid out by the content about the piece's middle, and their error in cells."""
    cells = model.elapsed.cells
    slope, _ = _lines(stamps.seconds, piece)
    within = np.diff(piece, prepend=-1) == 0
    ratio = np.nansum(slope[within]) / np.diff(cells, prepend=0)[within].sum()
    period = choose_period(float(ratio), (model.elapsed.doubt + 2) / within.sum() + 0.002, model.nominal)
    seconds = period * cells + pd.Series(stamps.seconds - period * cells).groupby(piece).transform("mean").to_numpy()
    place = np.arange(len(piece)) - np.searchsorted(piece, piece)
    size = np.bincount(piece)[piece]
    kept = (place % np.maximum(size // 4, 1) == 0) | (place == size - 1)
    error = 1 + model.elapsed.doubt / (piece[-1] + 1) ** 0.5
    return replace(stamps, seconds=np.where(kept, seconds, np.nan), resolution=0.0), error
