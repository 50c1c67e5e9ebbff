import numpy as np
import pytest
from recordings import lossy, signal_of
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

from pretraining.network import INVERTED
from strode.content.pretrained.arrays import running_mean
from strode.content.pretrained.context import Context
from strode.content.pretrained.features import features_of
from strode.content.pretrained.filters import GapFilters, regress, windows
from strode.content.pretrained.memory import Memory


def log_density(taps, before, after, missing):
    """Of the rows `after`, by running the autoregression on from `before` as an affine map of its errors."""
    dimensions, order, total = len(taps), len(before), missing + len(after)
    noise, size = np.linalg.inv(taps[:, -dimensions:]), total * dimensions
    rows = [np.c_[row, np.zeros((dimensions, size))] for row in before]
    for error in np.eye(size, size + 1, 1).reshape(total, dimensions, -1):
        steps = np.diff(rows[-order:], axis=0).reshape(-1, size + 1)
        rows.append(rows[-1] + noise @ (error - taps[:, :-dimensions] @ steps))
    seen = np.concatenate(rows[-len(after) :])
    return multivariate_normal.logpdf(after.ravel(), seen[:, 0], seen[:, 1:] @ seen[:, 1:].T)


@pytest.mark.parametrize(("dimensions", "order"), [(1, 2), (1, 5), (3, 3)])
def test_the_ratios_are_those_of_the_gaussian_with_the_missing_samples_integrated_out(dimensions, order):
    rng, counts = np.random.default_rng(0), [0, 1, 2, 7]
    taps = np.c_[0.2 * rng.standard_normal((dimensions, dimensions * (order - 1))), np.tri(dimensions)]
    values = rng.standard_normal((2 * order, dimensions)).cumsum(0)
    filters = GapFilters.of(taps[None], counts)
    around = filters.around(np.diff(values, axis=0, prepend=values[:1]).T.astype(np.float32)[None])
    ratios = filters.log_ratios(filters.energies(around), np.ones((1, 1, 1)))[0, :, order]
    exact = np.array([log_density(taps, values[:order], values[order:], count) for count in counts])
    np.testing.assert_allclose(ratios, exact[1:] - exact[0], atol=1e-3)


def test_regression_recovers_a_known_filter():
    steps = lfilter([0.5], [1, -1.2, 0.6], np.random.default_rng(0).standard_normal(20_000))
    taps = regress(windows(steps[None, None], 3, 0), np.ones((1, len(steps))), 1, used=2)
    np.testing.assert_allclose(taps[0, 0], np.array([0, 0.6, -1.2, 1]) / 0.5, atol=0.04)


def test_a_running_mean_is_the_mean_of_its_window():
    values = np.random.default_rng(0).random((2, 40))
    np.testing.assert_allclose(running_mean(values, -5, -1)[:, 20], values[:, 15:20].mean(1))
    np.testing.assert_allclose(running_mean(values, 2, 9)[:, 20], values[:, 22:30].mean(1))


@pytest.mark.parametrize("lost", [0, 1, 9])
def test_the_memory_counts_a_loss_in_a_cycle_that_no_filter_could_predict(lost):
    rng = np.random.default_rng(0)
    values = np.delete(np.tile(rng.standard_normal(150), 8), range(500, 500 + lost))
    steps = np.diff(values + 0.05 * rng.standard_normal(len(values)), prepend=0)[None]
    matches = Memory.of(steps).match(steps, np.arange(len(values)), len(values))
    assert matches.distances[:, 500].argmin() - 1 == lost


def test_negating_a_component_changes_its_features_as_training_assumes():
    signal = signal_of(lossy(300)[0][:, :1])
    context, rows = Context.of(signal), np.arange(300)
    remembered = context.remembered * np.float32([-1, -1, 1, 1, 1, 1])
    other = context._replace(projection=-context.projection, extremes=-context.extremes[::-1], remembered=remembered)
    expected = features_of(signal, context, rows).components * np.array(INVERTED)[:, None]
    np.testing.assert_allclose(features_of(signal, other, rows).components, expected, atol=1e-5)
