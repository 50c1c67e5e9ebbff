import numpy as np
import pandas as pd
import pytest
from recordings import tones

from strode.io.columns import Columns


@pytest.mark.parametrize("stand_in", ["repeat", "zeros"])
def test_filler_takes_the_time_of_its_slot(drops_model, stand_in):
    rows, filled = tones(np.arange(900.0)), [100, 250, 251, 252, 600, 777]
    for row in filled:
        rows[row] = rows[row - 1] if stand_in == "repeat" else 0
    timing = drops_model.infer(rows)
    assert list(np.flatnonzero(timing.filler)) == filled and "6 rows standing in" in timing.summary()
    np.testing.assert_allclose(timing.time_est, np.arange(900), atol=0.1)


def test_a_row_sent_twice_comes_just_after_its_twin(drops_model):
    order = np.sort([*range(900), 100, 400, 650])
    timing = drops_model.infer(tones(np.arange(900.0))[order])
    assert list(np.flatnonzero(timing.filler)) == [101, 402, 653] and (np.diff(timing.time_est) > 0).all()
    np.testing.assert_allclose(timing.time_est, order, atol=0.1)


@pytest.mark.parametrize("shape", [lambda x: (3 * x).round(), lambda x: x.clip(min=0), lambda x: x.clip(-0.8, 0.8)])
def test_a_signal_that_repeats_its_values_is_not_filler(shape):
    values = shape(tones(np.arange(3000.0))[:, 0])
    assert np.mean(np.diff(values) == 0) > 0.2
    assert not Columns(pd.DataFrame(values), None).choose(None).suspected_filler.any()
