import itertools

import numpy as np
import pytest
import torch

from strode.content.flow.alignment import gap_likelihoods, log_likelihood


def test_alignment_matches_a_sum_over_every_placement():
    rng, size = np.random.default_rng(0), 5
    scores, weights, prior = rng.standard_normal((2, 3, size)), np.array([0.3, 0.7]), rng.dirichlet(np.ones(size))
    marginals = np.zeros((3, size))
    for mode, gaps in itertools.product(range(2), itertools.product(range(size), repeat=3)):
        elapsed = np.cumsum(gaps).clip(max=size - 1)
        weight = weights[mode] * prior[list(gaps)].prod() * np.exp(scores[mode, range(3), elapsed].sum())
        marginals[range(3), gaps] += weight
    arguments = torch.tensor(scores[None]), torch.tensor(np.log(weights)[None]), torch.tensor(prior)
    assert log_likelihood(*arguments).item() == pytest.approx(np.log(marginals[0].sum()))
    np.testing.assert_allclose(gap_likelihoods(*arguments)[0] * arguments[2], marginals / marginals[0].sum())
