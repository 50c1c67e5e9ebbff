import numpy as np
import pytest
import torch

from strode.gaps.drops import Drops
from strode.gaps.grid import Grid
from strode.recording import Signal
from strode.timeline.blend import KEY_FRAME_SHARE, Blend
from strode.timeline.blend_fitting import fit_blend
from strode.training.setting import seeded
from strode.training.thinning import make_quiz


@pytest.mark.parametrize("loss", [0.01, 0.2, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_perfect_evidence_is_trusted_at_any_loss_rate(loss, seed):
    grid = Grid.whole_steps()
    masses = Drops(loss).masses(grid).detach()
    with seeded(seed):
        ticks = torch.multinomial(masses, 1000, replacement=True).cumsum(0)
        values = ticks[:, None].double().numpy()
        quiz = make_quiz(Signal(values, values > 0, torch.tensor([1000]).numpy()), values[:, 0] > 0)
    gaps = (ticks[quiz.origins] - ticks[quiz.origins - quiz.spans.numpy()]).clamp(max=grid.size - 1)
    evidence = -60.0 * (grid.points - gaps[:, None]).abs().float()
    blend = fit_blend({"linear": evidence, "recognition": evidence / 6}, quiz, grid, masses)
    assert blend.carried > 0.8 and abs(blend.bias) < 1


def test_lookalikes_bound_the_odds_of_a_loss_and_more_so_amid_faint_motion():
    grid = Grid.whole_steps()
    certain = -1e6 * (grid.points <= 1).float().repeat(2, 1)
    evidence = Blend({"motion": 1.0}, lookalikes=0.01).apply({"motion": certain}, grid, 2, np.array([False, True]))
    np.testing.assert_allclose((evidence[:, 1] - evidence[:, 2]).exp(), [0.01, 0.01 + KEY_FRAME_SHARE], rtol=1e-3)
