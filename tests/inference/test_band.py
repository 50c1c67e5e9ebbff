import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strode.clock.hints.base import Hints
from strode.clock.hints.total import Total
from strode.data import Lattice
from strode.inference import band as band_module
from strode.inference.band import Band
from strode.inference.position_model import PositionModel
from strode.inference.positions import PositionTransitions
from strode.inference.timeline import timeline_from_positions

LAST, TAIL = 2, 3.0


def tiny_band(seed):
    rng = np.random.default_rng(seed)
    first = np.array([True, False, False, False, seed % 2 == 0, False])
    low = np.cumsum(rng.integers(0, 3, 6))
    high = np.maximum.accumulate(low + rng.integers(0, 4, 6))
    scores = rng.normal(size=(6, high.max() + 1))
    steps = rng.dirichlet(np.ones(LAST + 1), 6)
    return Band(steps, TAIL, rng.random(6) < 0.5, first, low, high, lambda rows, at: scores[rows, at])


def step_chance(band, row, step):
    opened = band.open[row] or band.high[row] - band.high[row - 1] > LAST
    if step < 0 or (step > LAST and not opened):
        return 0.0
    if step < LAST or not opened:
        return band.steps[row, step]
    beyond = TAIL + step - LAST
    return band.steps[row, LAST] * (TAIL / beyond - TAIL / (beyond + 1))


def enumerate_paths(band):
    paths = np.array(list(itertools.product(*map(range, band.low, band.high + 1))))
    chances = [
        np.exp(band.weigh(np.arange(6), path).sum())
        * np.prod([step_chance(band, row, path[row] - path[row - 1]) for row in np.flatnonzero(~band.first)])
        for path in paths
    ]
    return paths, chances / np.sum(chances), np.log(np.sum(chances))


@pytest.mark.parametrize("block_cells", [2_000_000, 7])
@given(st.integers(0, 10_000))
def test_the_band_agrees_with_brute_force(block_cells, seed):
    band = tiny_band(seed)
    paths, chances, log_likelihood = enumerate_paths(band)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(band_module, "BLOCK_CELLS", block_cells)
        (positions, steps), likeliest = band.marginals(), band.likeliest()
        total, by_cell = band.posterior()
    rows, cells = band.cells()
    assert total == pytest.approx(log_likelihood)
    np.testing.assert_allclose(by_cell, chances @ (paths[:, rows] == cells), atol=1e-12)
    rises = np.diff(paths, prepend=0) * ~band.first
    np.testing.assert_allclose(positions.mean, chances @ paths)
    np.testing.assert_allclose(steps.mean, chances @ rises, atol=1e-12)
    np.testing.assert_allclose(steps.least, chances @ (rises == 0), atol=1e-12)
    assert (chances @ (paths < positions.low) < 0.05).all() and (chances @ (paths <= positions.low) >= 0.05).all()
    assert (chances @ (paths < positions.high) < 0.95).all() and (chances @ (paths <= positions.high) >= 0.95).all()
    assert chances[(paths == likeliest).all(1)] == pytest.approx(chances.max())


def vague_content_with_one_long_gap(missing):
    """3,000 gaps that are each 5% likely to hold a loss, and one that surely holds ten or more."""
    chances = np.zeros((3001, 17))
    chances[:, 1:3], chances[1000] = [0.95, 0.05], (np.arange(17) > 10) / 6
    transitions = PositionTransitions.of(chances, np.zeros(3001, int), Lattice.of())
    gaps = SimpleNamespace(information=1.0, too_long=np.arange(3001) == 1000)
    model = Total().weigh(PositionModel(transitions, gaps, np.arange(3001)), Hints.of({"missing": missing}))
    return timeline_from_positions(model)


def test_a_long_gap_takes_up_an_outage_but_not_a_small_miscount():
    miscounted, outage = vague_content_with_one_long_gap(220), vague_content_with_one_long_gap(900)
    assert miscounted.gaps.value[1000] < 20 and outage.gaps.value[1000] > 700
    assert miscounted.lost_est.sum() == 220 and np.count_nonzero(miscounted.lost_est) > 150
