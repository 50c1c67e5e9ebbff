"""Stamps as a hint: times that may be coarse, late, shared by a packet, or jumping."""

from dataclasses import replace

import numpy as np
import pandas as pd

from strode.data import Ints, Readings
from strode.errors import StrodeError
from strode.hints.base import Hint, Hints, listed_rows
from strode.hints.stamps.fitting import PRECISE_SPREAD, apply_stamps
from strode.hints.times import parse_times
from strode.inference.position_model import PositionModel, TimeScale
from strode.inference.timeline import Timeline
from strode.io.columns import Columns


class Stamps(Hint):
    def parse(self, cells: pd.Series, table: Columns, hints: Hints, notes: list[str]) -> Readings:
        return parse_times(cells, "stamps", table, hints, notes)

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        found = apply_stamps(hints["stamps"], model)
        if hints["missing"] is not None and hints["counter"] is None:
            _check_total(int(hints["missing"]), hints["stamps"], replace(model, likelihoods=(), counted=False))
        slack = next((float(np.nanmedian(own.high - own.low)) for own in found.likelihoods), None)
        scale = TimeScale(found.period, found.offset, found.doubt, slack, found.jumps)
        return model.adding(*found.likelihoods, notes=found.notes, scale=scale, counted=True)

    def describe(self, line: Timeline, hints: Hints, input_rows: Ints) -> list[str]:
        stamps, back = hints["stamps"], line.jumps < 0
        zero = back & (np.abs(stamps.origin + stamps.seconds) <= 0.05 * np.minimum(-line.jumps, -line.jumps.cumsum()))
        return [
            f"the stamps' clock {words} at {listed_rows(input_rows[rows])}; time goes on from before"
            for words, rows in (
                ("restarts at zero", zero),
                ("jumps back", back & ~zero),
                ("jumps forward", line.jumps > 0),
            )
            if rows.any()
        ]


def _check_total(missing: int, stamps: Readings, without_total: PositionModel) -> None:
    """A wrong total can pass for sloppy stamps at another rate, but not if they are precise without it."""
    alone = apply_stamps(stamps, without_total)
    if alone.likelihoods and alone.spread < PRECISE_SPREAD:
        positions = without_total.adding(*alone.likelihoods).posterior.positions
        if not positions.low[-1] - positions.high[0] <= missing <= positions.high[-1] - positions.low[0]:
            lost = positions.mean[-1] - positions.mean[0]
            raise StrodeError(
                f"--missing and --stamps contradict each other: the stamps skip {lost:,.0f} samples, not {missing:,}"
            )
