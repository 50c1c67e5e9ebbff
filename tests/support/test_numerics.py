import numpy as np
import pytest
from scipy import ndimage, special

from strode.data.events import widened
from strode.support import numerics


@pytest.mark.parametrize("rows", [1, 5, 200])
@pytest.mark.parametrize("reach", [0, 3, 15])
def test_moving_windows_agree_with_scipy(rows, reach):
    values, width = np.random.default_rng(rows).standard_normal(rows), 2 * reach + 1
    np.testing.assert_allclose(numerics.moving_mean(values, reach), ndimage.uniform_filter1d(values, width))
    np.testing.assert_array_equal(widened(values > 1, reach), ndimage.maximum_filter1d(values > 1, width))


def test_exponentials_agree_with_scipy_and_do_not_overflow():
    values = np.array([[0.0, 1.0, -3.0], [2000.0, 1999.0, -np.inf]])
    np.testing.assert_allclose(numerics.logsumexp(values), special.logsumexp(values, -1))
    np.testing.assert_allclose(numerics.softmax(values), special.softmax(values, -1))
    np.testing.assert_allclose(numerics.sigmoid(values), special.expit(values))
