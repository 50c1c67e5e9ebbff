import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import solve_triangular

from strode.content.linear import beam


def test_beam_search_matches_enumeration(monkeypatch):
    """With a steady volatility and nothing pruned, the filters and the lattice are exact."""
    monkeypatch.setattr(beam, "VOLATILITY_RATE", 0.0)
    monkeypatch.setattr(beam, "WIDTH", 16)
    taps, prior, rows = [1.2, -0.5, 0.1], np.array([0.7, 0.3]), np.array([0.0, 1.0, 3.5, 2.0, -1.5])
    marginals = np.zeros((4, 2))
    for skipped in itertools.product(range(2), repeat=4):
        slots = np.cumsum(np.add(skipped, 1)) - 1
        whiten = np.eye(8) - sum(tap * np.eye(8, k=-1 - lag) for lag, tap in enumerate(taps))
        response = solve_triangular(whiten, np.eye(8), lower=True)[slots]
        root = np.linalg.cholesky(beam.FIRST_VOLATILITY * response @ response.T)
        errors, student = solve_triangular(root, rows[1:], lower=True), stats.t(beam.DEGREES_OF_FREEDOM)
        densities = sum(chance * student.pdf(errors / factor**0.5) / factor**0.5 for chance, factor in beam.SHOCKS)
        marginals[range(4), skipped] += (densities / root.diagonal()).prod() * prior[list(skipped)].prod()

    bank = beam.filter_bank(np.array([taps]), np.zeros((1, beam.RANK, 3)), longest_gap=2)
    inputs, draws = (
        (rows[:, None].astype(np.float32), np.ones(5, bool), prior),
        np.random.default_rng(0).random((2000, 5)),
    )
    decoded = [beam.decode(bank, *inputs, uniform) for uniform in draws]
    np.testing.assert_allclose(decoded[0].posterior[1:], marginals / marginals[0].sum(), atol=1e-5)
    assert decoded[0].log_likelihood.sum() == pytest.approx(np.log(marginals[0].sum() / student.pdf(0) ** 4), abs=1e-4)
    np.testing.assert_allclose(np.mean([run.skipped for run in decoded], 0), decoded[0].posterior[:, 1], atol=0.04)
