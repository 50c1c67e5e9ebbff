import numpy as np
import pytest
import torch
from recordings import signal_of

from strode.data import Grid, Lattice
from strode.data.grid import summed_pmfs
from strode.priors.drops import Drops
from strode.priors.jitter import Jitter
from strode.priors.neural import Neural
from strode.training import losses, thinning
from strode.training.holdout import held_out_rows
from strode.training.thinning import hide_rows


def test_the_hidden_row_test_asks_only_about_held_out_rows_and_knows_its_answers():
    signal = signal_of(np.arange(3000.0)[:, None], [1000, 1999, 1])
    held = held_out_rows(signal)
    test = hide_rows(signal, held, seed=0, gaps=4000)
    rows = test.signal.values[:, 0].astype(int)
    assert held[rows[test.asked]].all()
    np.testing.assert_array_equal(rows[test.asked] - rows[test.asked - 1], test.spans)
    np.testing.assert_array_equal(signal.sequence[rows[test.asked]], signal.sequence[rows[test.asked - 1]])
    assert (test.spans > 1).mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("seed", [0, 2**40 + 5])
def test_rows_are_drawn_as_torch_draws_them(seed):
    chances = thinning.span_chances(0.4)
    expected = torch.multinomial(torch.from_numpy(chances), 3000, True, generator=torch.Generator().manual_seed(seed))
    np.testing.assert_array_equal(thinning._draws(chances, 3000, seed), expected)


def test_the_span_score_and_its_gradients_agree_with_autograd():
    rng = np.random.default_rng(0)
    evidence, spans = 3 * rng.standard_normal((40, 17)), rng.integers(1, 5, 40)
    chances, prior = thinning.span_chances(0.2), Drops().pmf(Lattice.of())
    sums = summed_pmfs(prior, thinning.MOST_SPANNED)
    score = thinning.span_score(evidence, spans, chances, sums)

    leaves = [torch.tensor(part, requires_grad=True) for part in (evidence, sums)]
    joint = leaves[0].exp() @ leaves[1].T * torch.from_numpy(chances)
    expected = (joint[range(40), spans - 1] / joint.sum(1)).log()
    for ours, theirs in zip(score, [expected.detach(), *torch.autograd.grad(expected.sum(), leaves)], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    for_training = losses.span_log_chance(*map(torch.from_numpy, (evidence, spans, chances)), prior)
    np.testing.assert_allclose(for_training, score.log_chances)


def test_the_bump_is_the_same_in_training_and_in_reading():
    outputs, grid = 3 * np.random.default_rng(0).standard_normal((50, 2), np.float32), Grid.up_to(8, 64)
    expected = losses.one_bump(torch.from_numpy(outputs), grid)
    np.testing.assert_allclose(thinning.one_bump(outputs, grid), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("law", [Jitter(), Neural()])
def test_a_law_in_a_network_has_the_gradient_of_its_chances(law):
    raw = torch.tensor(law.raw + 0.1, requires_grad=True)
    assert torch.autograd.gradcheck(lambda raw: losses.law_pmf(law, raw, Grid.up_to(3, 6)), raw)
