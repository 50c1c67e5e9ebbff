"""A stream that is read in many blocks gives what it gives in one, wherever its faults lie."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from command import strode as command
from logs import RATE, listed, logged, lost_before
from recordings import without

import strode
from strode.analysis import clocking, content, dataset
from strode.data import segments
from strode.repair import inserting, resampling, table_rows

BLOCK, MARGIN_ROWS = 2_000, 256
ROWS = 3 * BLOCK
SEAM = BLOCK - MARGIN_ROWS - 1
"""The row at which the second block starts. The first is read on to `BLOCK`."""
NEAR_EDGES = [SEAM - 1, SEAM, SEAM + 1, BLOCK - 1, 2 * SEAM + 1]
CLOCKS = [("time", "counter"), ("time",), ("counter",)]
WRITTEN_ROWS = 18_000
"""Enough for a repair in two parts."""
TICKS = without(WRITTEN_ROWS, 500, SEAM + 2, range(3000, 3040), 2 * SEAM + 44, 8999, 9001)


@pytest.fixture
def in_blocks(monkeypatch):
    """Calls a function with blocks, margins and samples of about a tenth of their least size."""

    def call(function, *arguments, **options):
        starts, read = set(), dataset.Dataset.block
        with monkeypatch.context() as patch:
            patch.setattr(dataset, "BLOCK_ROWS", BLOCK)
            patch.setattr(dataset, "STRETCH_ROWS", 500)
            patch.setattr(clocking, "MARGIN_ROWS", MARGIN_ROWS)
            patch.setattr(resampling, "PART_CELLS", 7 * BLOCK)
            patch.setattr(table_rows, "WRITTEN_CELLS", 7 * BLOCK)
            patch.setattr(inserting, "BLOCK_ROWS", BLOCK)
            patch.setattr(
                dataset.Dataset, "block", lambda *given, **named: starts.add(given[1]) or read(*given, **named)
            )
            result = function(*arguments, **options)
        assert len(starts) >= 3
        return result

    return call


def timed_both_ways(in_blocks, table, events, **options):
    whole = strode.retime(table, effort=0, **options)
    parts = in_blocks(strode.retime, table, effort=0, **options)
    assert listed(whole.events) == events
    assert listed(parts.events) == events
    assert (parts.lost_est == whole.lost_est).all() and (parts.filler == whole.filler).all()
    np.testing.assert_allclose(parts.time_est, whole.time_est, atol=0.1 / (whole.rate or 1), rtol=0)
    assert parts.verdict == whole.verdict and parts.rate == (whole.rate and pytest.approx(whole.rate, rel=1e-4))
    return parts


@pytest.mark.parametrize("clocks", CLOCKS)
@pytest.mark.parametrize("row", NEAR_EDGES)
def test_a_loss(in_blocks, clocks, row):
    ticks = without(ROWS, range(row, row + 3))
    timing = timed_both_ways(in_blocks, logged(ticks, clocks), [("loss", row, 3)])
    np.testing.assert_allclose((timing.time_est - timing.time_est[0]) * (timing.rate or 1), ticks, atol=0.1, rtol=0)


@pytest.mark.parametrize("row", NEAR_EDGES)
def test_a_clock_that_is_set_back(in_blocks, row):
    table = logged(range(ROWS), ["time"])
    table.loc[row:, "time"] -= 7
    timing = timed_both_ways(in_blocks, table, [("step", row, -7)])
    np.testing.assert_allclose(np.diff(timing.time_est), 1 / RATE, rtol=0.1)


@pytest.mark.parametrize(("row", "clocks"), [*zip(NEAR_EDGES, cycle(CLOCKS))])
def test_a_row_that_was_sent_twice(in_blocks, clocks, row):
    ticks = np.insert(np.arange(ROWS), row, row - 1)
    timing = timed_both_ways(in_blocks, logged(ticks, clocks), [("duplicate", row, 1)])
    assert np.flatnonzero(timing.filler).tolist() == [row]


@pytest.mark.parametrize(("row", "clocks"), [*zip(NEAR_EDGES, cycle(CLOCKS[::-1]))])
def test_swapped_rows(in_blocks, clocks, row):
    ticks = np.arange(ROWS)
    ticks[[row, row + 1]] = row + 1, row
    timing = timed_both_ways(in_blocks, logged(ticks, clocks), [("order", row, 2)], reorder=True)
    np.testing.assert_allclose((timing.time_est - timing.time_est[0]) * (timing.rate or 1), ticks, atol=0.1, rtol=0)


@pytest.mark.parametrize(("row", "is_screened"), [(SEAM - 30, True), (SEAM, False), (SEAM + 1, True), (BLOCK, False)])
def test_losses_that_only_the_signal_shows(in_blocks, monkeypatch, row, is_screened):
    monkeypatch.setattr(content, "FEWEST_SCREENED_ROWS", 0 if is_screened else ROWS)
    events = [("loss", row, 1), ("loss", 5000, 1)]
    timed_both_ways(in_blocks, logged(without(ROWS, row, 5001), ()), events, gaps="drops")


@pytest.mark.parametrize("held_bytes", [segments.MOST_HELD_BYTES, 0])
def test_any_rows_of_the_frame_are_those_of_the_whole(in_blocks, monkeypatch, held_bytes):
    monkeypatch.setattr(segments, "MOST_HELD_BYTES", held_bytes)
    timing = in_blocks(strode.retime, logged(TICKS), effort=0)
    whole = timing.to_frame()
    assert (whole.lost_est == lost_before(TICKS)).all()
    for start, stop in [(0, 1), (SEAM, SEAM + 1), (SEAM + 1, 2 * BLOCK), (500, 500), (-5, None), (17_000, 10**9)]:
        pd.testing.assert_frame_equal(timing.to_frame(start, stop), whole.iloc[start:stop])


@pytest.mark.parametrize(
    ("verb", "ending"), [("retime", "csv"), ("resample", "csv"), ("resample --to-rate 30", "parquet")]
)
def test_what_is_written(in_blocks, folder, verb, ending):
    write, read = getattr(logged(TICKS), f"to_{ending}"), getattr(pd, f"read_{ending}")
    write(f"log.{ending}", index=False)
    assert command(*verb.split(), f"log.{ending}", "-o", f"whole.{ending}").exit_code == 0
    assert in_blocks(command, *verb.split(), f"log.{ending}", "-o", f"parts.{ending}").exit_code == 0
    whole, parts = read(f"whole.{ending}"), read(f"parts.{ending}")
    assert len(parts) == {"retime": len(TICKS), "resample": WRITTEN_ROWS}.get(verb, WRITTEN_ROWS * 30 // RATE)
    is_real = ~whole.get("invented", whole.index < 0)
    times = ["time", "time_est"] if "time" in whole else ["time_est"]
    np.testing.assert_allclose(parts[times], whole[times], atol=0.1 / RATE, rtol=0)
    # Each part learns its own covariance, which tells beside a gap. The signal's spread is about 1.
    pd.testing.assert_frame_equal(parts[is_real], whole[is_real], atol=0.05 if "--to-rate" in verb else 1e-3, rtol=0)
    if verb == "resample":
        assert np.flatnonzero(~parts.invented).tolist() == TICKS.tolist()
        np.testing.assert_allclose(
            parts[["x", "y", "z"]].iloc[[500, SEAM + 2]], whole[["x", "y", "z"]].iloc[[500, SEAM + 2]], atol=0.02
        )
