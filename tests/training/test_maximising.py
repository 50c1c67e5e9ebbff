import pytest
import torch
from threadpoolctl import ThreadpoolController

from strode.training.maximising import maximise

BOUNDS = torch.tensor([[-1.0, 1.0], [-1.0, 1.0]])


def test_the_maximum_is_found_within_the_bounds():
    point = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    best = maximise(lambda: -(point - torch.tensor([0.5, 3.0])).square().sum(), [point], BOUNDS)
    assert point.tolist() == pytest.approx([0.5, 1.0], abs=1e-4) and best == pytest.approx(-4)


def test_blas_has_one_thread_during_the_search_and_the_callers_count_after():
    blas, point = ThreadpoolController().select(user_api="blas"), torch.ones(2, dtype=torch.float64, requires_grad=True)
    if not len(blas):
        pytest.skip("this BLAS has no thread control")
    during = set()

    def objective():
        during.update(library["num_threads"] for library in blas.info())
        return -point.square().sum()

    with blas.limit(limits=2):
        before = [library["num_threads"] for library in blas.info()]
        maximise(objective, [point], BOUNDS)
        assert during == {1} and 2 in before and [library["num_threads"] for library in blas.info()] == before
