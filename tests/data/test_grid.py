import numpy as np
import pytest

from strode.data import Grid, Lattice


@pytest.mark.parametrize("grid", [Lattice.of(), Grid.up_to(4.0, 16)])
def test_a_grid_is_restored_as_its_own_kind(grid):
    assert (
        Grid.restore(grid.step, grid.size, grid.lattice) == grid != Grid.restore(grid.step, grid.size, not grid.lattice)
    )


def test_quantiles_are_whole_ticks_on_a_lattice_and_spread_over_a_cell_otherwise():
    pmfs = np.array([[0.0, 0.5, 0.5, 0.0]])
    assert [Lattice.of(3).quantile(pmfs, level).item() for level in (0.25, 0.6)] == [1, 2]
    np.testing.assert_allclose([Grid(1.0, 4).quantile(pmfs, level).item() for level in (0.25, 0.6)], [1, 1.7])
