import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from strode.training.maximising import _thread_pools, maximise

BOUNDS = np.array([[-1.0, 1.0], [-1.0, 1.0]])


def test_the_maximum_is_found_within_the_bounds():
    peak = np.array([0.5, 3.0])
    point, best = maximise(lambda point: (-np.sum((point - peak) ** 2), 2 * (peak - point)), np.zeros(2), BOUNDS)
    assert point.tolist() == pytest.approx([0.5, 1.0], abs=1e-4) and best == pytest.approx(-4)


def test_blas_has_one_thread_during_the_search_and_the_callers_count_after():
    # An earlier test may have loaded another library's BLAS since the first search.
    _thread_pools.cache_clear()
    blas = ThreadpoolController().select(user_api="blas")
    if not len(blas):
        pytest.skip("this BLAS has no thread control")
    during = set()

    def objective(point):
        during.update(library["num_threads"] for library in blas.info())
        return -point @ point, -2 * point

    with blas.limit(limits=2):
        before = [library["num_threads"] for library in blas.info()]
        maximise(objective, np.ones(2), BOUNDS)
        assert during == {1} and 2 in before and [library["num_threads"] for library in blas.info()] == before
